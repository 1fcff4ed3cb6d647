"""report.html: one file that fetches nothing."""

import base64
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from recbench.report import cast
from recbench.report.figures import Picture
from recbench.report.formats import chart, keys
from recbench.report.leaderboard import Leaderboard, one_line
from recbench.report.table import SECTIONS

SHORT_NAME = 14


def render(boards: Sequence[Leaderboard], pictures: Sequence[list[Picture]]) -> str:
    title = boards[0].title if len(boards) == 1 else "recbench report"
    sections = list(zip(boards, pictures, strict=True))
    helpers = {"charts": chart, "keys": keys, "casting": cast, "headings": SECTIONS}
    return _template().render(title=title, sections=sections, **helpers)


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("recbench.report"),
        autoescape=True,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
    )
    environment.filters["base64"] = lambda content: Markup(base64.b64encode(content).decode())
    environment.filters["breakable"] = _breakable
    return environment.get_template("report.html")


def _shown(value: Any) -> str:
    """All that a template prints passes here, so no control code reaches a page."""
    return value if isinstance(value, Markup) else one_line(str(value))


def _breakable(name: str) -> Markup:
    """A long name such as `pru:m=5:ridge=1e-4` wraps between its parts."""
    parts = re.split("(?<=[:_/])", one_line(name)) if name[SHORT_NAME:] else [one_line(name)]
    return Markup("<wbr>").join(parts)
