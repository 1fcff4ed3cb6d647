"""Tables for people, and sheets for programs. Their text is plain: renderers escape it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal, NamedTuple

Tone = Literal["bad", "good", "plain"]
Better = Literal["higher", "lower", "near 1", ""]


class Cell(NamedTuple):
    text: str
    value: float | None = None
    """The number behind the text, to sort by and for CSV."""
    bold: bool = False
    marks: str = ""
    """Such as `*`, set after the text."""
    detail: str = ""
    """Such as "[0.71, 0.74]". The page always shows it, and the rest with `shows_details`."""
    interval: tuple[float, float] | None = None


class Column(NamedTuple):
    title: str
    numeric: bool = True
    group: str = ""
    """A heading over this column and the neighbours that share it, such as a backbone."""
    better: Better = ""
    meaning: str = ""


class Row:
    """The first cell names the row. Text stands for a cell that has nothing else."""

    def __init__(
        self,
        cells: Sequence[Cell | str],
        tone: Tone = "plain",
        group: str = "",
        italic: bool = False,
    ) -> None:
        """`group` heads this row and the neighbours that share it, such as a data set."""
        self.cells = [Cell(cell) if isinstance(cell, str) else cell for cell in cells]
        self.tone, self.group, self.italic = tone, group, italic


@dataclass
class Table:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    name: str = ""
    """For LaTeX's label, and for the table's own CSV file."""
    caption: str = ""
    """What the table shows, in sentences fit to publish. For LaTeX; by default the title."""
    key: list[str] = field(default_factory=list)
    """What the columns and marks mean, and any other lines to set under the table."""
    group_title: str = ""
    """What the rows' groups are, such as "Data set"."""
    shows_details: bool = False
    folded: bool = False
    """Closed at first on the page, and never printed."""
    has_own_file: bool = False
    """Whether it is also written as CSV, in its own layout."""

    @property
    def row_groups(self) -> list[tuple[str, list[Row]]]:
        return [(name, list(rows)) for name, rows in groupby(self.rows, lambda row: row.group)]

    @property
    def column_groups(self) -> list[tuple[str, list[int]]]:
        """Each heading, with the positions of its columns."""
        runs = groupby(range(len(self.columns)), lambda at: self.columns[at].group)
        return [(name, list(positions)) for name, positions in runs]


def columns_of(titles: Sequence[str], numeric: Sequence[str] = ()) -> list[Column]:
    return [Column(title, title in numeric) for title in titles]


class Sheet(NamedTuple):
    """A CSV file, and the DataFrame that a Python function returns."""

    file: str
    columns: dict[str, type]
    rows: Sequence[Sequence[Any]]
    """None and NaN are written as empty cells."""
