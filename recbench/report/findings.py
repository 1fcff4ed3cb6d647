"""The answer to one question: a verdict, figures, a table and notes, as a page, a CSV and text."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text
from tabulate import tabulate

from recbench.report.figures import Picture
from recbench.report.formats.markdown import escape
from recbench.report.formats.page import _template
from recbench.report.formats.sheets import sheet_text
from recbench.report.leaderboard import one_line
from recbench.store import destination

if TYPE_CHECKING:
    import pandas as pd

PAGE = "report.html"
MOST_LINES_PRINTED = 40
TERMINAL_STYLES = {"bad": "red", "good": "green", "plain": ""}

Tone = Literal["bad", "good", "plain"]


class Bar(NamedTuple):
    label: str
    value: float
    text: str
    """The value in words, such as "+52%"."""
    tone: Tone = "plain"
    interval: tuple[float, float] | None = None


class Bars(NamedTuple):
    """Bars that grow from `origin`. They are drawn by the browser, so they fit any screen."""

    title: str
    caption: str
    bars: Sequence[Bar]
    origin: float = 0
    line: float | None = None
    """A value to mark by a dashed line, such as a limit."""

    def place(self, value: float) -> float:
        """Where a value lies, in percent of the width. An infinite one lies at the edge."""
        ends = [self.origin, self.origin if self.line is None else self.line]
        ends += [end for bar in self.bars for end in (bar.value, *(bar.interval or ()))]
        ends = [end for end in ends if math.isfinite(end)]
        least, most = min(ends), max(ends)
        if least == most or math.isnan(value):
            return 50.0 if least == most else self.place(self.origin)
        return round(1 + 98 * min(max((value - least) / (most - least), 0), 1), 1)


class Square(NamedTuple):
    text: str
    """Shown when the pointer rests on it."""
    strength: float
    """From 0, blank, to 1."""
    tone: Tone = "plain"


class Grid(NamedTuple):
    """A row of squares for each label, such as one square a day."""

    title: str
    caption: str
    rows: dict[str, list[Square]]
    first: str
    last: str
    """What the first and the last square of a row stand for."""


class Line(NamedTuple):
    cells: Sequence[str]
    tone: Tone = "plain"


class Listing(NamedTuple):
    """A table for people. Its cells are plain text, and are escaped wherever they are shown."""

    title: str
    header: Sequence[str]
    lines: Sequence[Line]
    numeric: Sequence[str] = ()
    """The headings of the columns to align right."""
    folded: bool = False
    """Closed at first on the page, and not printed."""


class Sheet(NamedTuple):
    """The table for programs."""

    file: str
    columns: dict[str, type]
    rows: Sequence[Sequence[Any]]
    """None and NaN are written as empty cells."""


@dataclass
class Findings:
    title: str
    verdict: str
    """One plain sentence."""
    tone: Tone
    """`--fail` gives exit status 1 if it is bad."""
    sheet: Sheet
    figures: Sequence[Bars | Grid | Picture] = ()
    listings: Sequence[Listing] = ()
    notes: list[str] = field(default_factory=list)
    """What the reader must know to trust the verdict. Printed too."""
    method: list[str] = field(default_factory=list)
    """How it was measured. On the page only."""

    def frame(self) -> "pd.DataFrame":
        """The CSV's table, with the verdict and the notes in its `attrs`."""
        import pandas as pd

        frame = pd.DataFrame(list(self.sheet.rows), columns=list(self.sheet.columns))
        frame = frame.astype(self.sheet.columns)
        frame.attrs = {"verdict": self.verdict, "notes": self.notes}
        return frame

    def csv(self) -> str:
        rows = ([_sheet_cell(value) for value in row] for row in self.sheet.rows)
        return sheet_text([list(self.sheet.columns), *rows])

    def page(self, command: str = "") -> str:
        template = _template().environment.get_template("findings.html")
        return template.render(findings=self, command=command)

    def markdown(self) -> str:
        blocks = [f"# {escape(self.title)}", f"**{escape(self.verdict)}**"]
        for listing, rest in self._printed():
            lines = [[escape(cell) for cell in line.cells] for line in listing.lines]
            sides = ["right" if name in listing.numeric else "left" for name in listing.header]
            header = [escape(name) for name in listing.header]
            table = tabulate(lines, header, "pipe", disable_numparse=True, colalign=sides)
            blocks += [listing.title and f"## {escape(listing.title)}", table, rest]
        blocks.append("\n".join(f"- {escape(note)}" for note in self.notes))
        return "\n\n".join(filter(None, blocks))

    def show(self) -> None:
        """On a terminal as a table, and as Markdown when piped."""
        if not sys.stdout.isatty():
            print(self.markdown())
            return
        console = Console()
        console.print(Text(one_line(self.verdict), f"bold {TERMINAL_STYLES[self.tone]}"))
        for listing, rest in self._printed():
            console.print(Text(f"\n{one_line(listing.title)}", "bold cyan"))
            console.print(_terminal_table(listing))
            console.print(Text(rest, "dim"))
        for note in self.notes:
            console.print(Text(f"- {one_line(note)}", "dim"))

    def write(self, out: Path, command: str = "") -> None:
        """Into a folder that the caller has claimed with `destination.claim`."""
        files = {self.sheet.file: self.csv(), PAGE: self.page(command)}
        # A file's name need not be valid Unicode.
        destination.publish(out, {n: text.encode(errors="replace") for n, text in files.items()})

    def _printed(self) -> list[tuple[Listing, str]]:
        """The listings, cut to length, each with a sentence on what was cut."""
        printed = []
        for listing in self.listings:
            cut = len(listing.lines) - MOST_LINES_PRINTED
            rest = f"{cut:,} more are in {self.sheet.file}." if cut > 0 else ""
            if listing.lines and not listing.folded:
                printed.append((listing._replace(lines=listing.lines[:MOST_LINES_PRINTED]), rest))
        return printed


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def joined(names: Sequence[str], most: int) -> str:
    """Such as "a, b and c", or "a, b and 5 more" past `most`."""
    shown = [*names[: most - 1], f"{len(names) - most + 1:,} more"] if len(names) > most else names
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _terminal_table(listing: Listing) -> RichTable:
    table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False)
    for name in listing.header:
        side: Literal["left", "right"] = "right" if name in listing.numeric else "left"
        table.add_column(Text(one_line(name)), justify=side, overflow="fold")
    for line in listing.lines:
        first, *others = map(one_line, line.cells)
        table.add_row(Text(first, TERMINAL_STYLES[line.tone]), *map(Text, others))
    return table


def _sheet_cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return None if isinstance(value, float) and math.isnan(value) else value
