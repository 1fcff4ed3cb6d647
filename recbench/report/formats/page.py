"""report.html: one file that fetches nothing."""

import base64
from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from recbench.report.figures import Picture
from recbench.report.leaderboard import Leaderboard
from recbench.report.table import Entry, Table


def render(boards: Sequence[Leaderboard], pictures: Sequence[list[Picture]]) -> str:
    title = boards[0].title if len(boards) == 1 else "recbench report"
    return _template().render(title=title, sections=list(zip(boards, pictures, strict=True)))


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("recbench.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.globals |= {"whisker": _whisker, "glossary": _glossary}
    return environment.get_template("report.html")


def _whisker(table: Table, position: int, entry: Entry) -> tuple[float, ...] | None:
    """Where an entry's interval starts, centres and ends, in percent of its column's range."""
    if not (entry.metric.ranked and (entry.interval or entry.shows_spread)):
        return None
    ends = [end for row in table.rows for end in _extent(row.entries[position])]
    least, span = min(ends), max(ends) - min(ends) or 1
    return tuple(round(100 * (end - least) / span, 1) for end in _extent(entry))


def _extent(entry: Entry) -> tuple[float, ...]:
    if entry.mean is None:
        return ()
    spread = entry.spread or 0
    low, high = entry.interval or (entry.mean - spread, entry.mean + spread)
    return low, entry.mean, high


def _glossary(board: Leaderboard) -> dict[str, str]:
    return {column.title: column.meaning for table in board.tables for column in table.columns}
