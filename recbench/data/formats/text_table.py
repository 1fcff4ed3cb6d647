"""What every kind of table file offers: named columns of text, a batch at a time."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from recbench.data.formats.cells import CellError, parse_labels, parse_numbers, parse_times
from recbench.errors import RecbenchError

MOST_COLUMNS_LISTED = 60

Batch: TypeAlias = pa.RecordBatch | pa.Table


class TextTable(ABC):
    """Cells are text, exactly as written. A missing value is the empty text, never null."""

    def __init__(self, path: Path, columns: list[str]) -> None:
        self.path, self.columns = path, columns
        self._as_written: dict[str, str] = {}
        self.lists: dict[str, str] = {}
        """The columns that the format declares multi-valued, each with its separator."""
        self.numeric: set[str] = set()
        """The columns that the format declares to be quantities."""
        self.float_lists: set[str] = set()
        """Those of `lists` that hold floats, such as an embedding, rather than ids."""
        self.empty_rows = 0
        """How many rows without any value the last pass over the table dropped."""
        for name, count in Counter(columns).items():
            if count > 1:
                raise RecbenchError(
                    f"{path} has {count} columns named {name!r}. Its first line must be a header "
                    "that gives each column a name of its own."
                )

    @abstractmethod
    def estimated_rows(self) -> int: ...

    @abstractmethod
    def place(self, row: int) -> str:
        """Where a row, counted from 0, stands in the file: "line 12"."""

    @abstractmethod
    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]: ...

    @abstractmethod
    def stored(self) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        """Every column, nameless ones too, under the file's own names and in its own types."""

    def exploded(self, *columns: str, keep_empty: bool = False) -> "TextTable":
        """This table with a row for each element of the lists among `columns`."""
        return self

    def respell(self, *names: str) -> None:
        """Let a column go by one of these names if the header differs from it only in case."""
        for name in names:
            alike = [column for column in self.columns if column.casefold() == name.casefold()]
            if len(alike) != 1 or alike[0] in names or alike[0] in self._as_written:
                continue
            written = self._as_written[name] = alike[0]
            self.columns = [name if column == written else column for column in self.columns]
            self.lists = {name if key == written else key: sep for key, sep in self.lists.items()}
            self.numeric = {name if column == written else column for column in self.numeric}

    def require(self, *names: str) -> None:
        self.respell(*names)
        require_columns(names, self.columns, str(self.path), self._header_advice())

    def columns_found(self) -> str:
        return f"Columns found: {listed(self.columns)}.{self._header_advice()}"

    def batches(self, columns: Iterable[str] | None = None) -> Iterator[pa.RecordBatch]:
        """The rows in file order. No batch is empty."""
        wanted = list(dict.fromkeys(self.columns if columns is None else columns))
        self.require(*wanted)
        batches = self._batches([self._as_written.get(name, name) for name in wanted])
        return (batch.rename_columns(wanted) for batch in batches if len(batch))

    def numbered(
        self, columns: Iterable[str] | None = None
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Each batch, after the number of rows before it: the `start` of the methods below."""
        start = 0
        for batch in self.batches(columns):
            yield start, batch
            start += len(batch)

    def read(self, columns: Iterable[str] | None = None) -> pa.Table:
        wanted = list(dict.fromkeys(self.columns if columns is None else columns))
        return pa.Table.from_batches(self.batches(wanted), text_schema(wanted))

    def numbers(
        self, batch: Batch, column: str, start: int = 0, required: bool = False
    ) -> np.ndarray:
        with self.locating(start):
            return parse_numbers(batch[column], column, required)

    def labels(self, batch: Batch, column: str, start: int = 0) -> np.ndarray:
        with self.locating(start):
            return parse_labels(batch[column], column)

    def times(self, batch: Batch, column: str, start: int = 0) -> np.ndarray:
        with self.locating(start):
            return parse_times(batch[column], column)

    @contextmanager
    def locating(self, start: int = 0) -> Iterator[None]:
        """Name the file and line of a bad value in the batch that begins at row `start`."""
        try:
            yield
        except CellError as error:
            raise RecbenchError(f"{self.path}, {self.place(start + error.row)}: {error}") from None

    def _header_advice(self) -> str:
        return ""


def text_schema(names: list[str]) -> pa.Schema:
    return pa.schema([(name, pa.string()) for name in names])


def require_columns(names: Iterable[str], found: list[str], owner: str, advice: str = "") -> None:
    for name in names:
        if name not in found:
            folded = {column.casefold(): column for column in found}
            nearest = get_close_matches(name.casefold(), folded, n=1)
            hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
            raise RecbenchError(
                f"{owner} has no column {name!r}.{hint} Columns found: {listed(found)}.{advice}"
            )


def listed(columns: list[str]) -> str:
    shown = ", ".join(repr(name[:200]) for name in columns[:MOST_COLUMNS_LISTED])
    return shown + (", ..." if len(columns) > MOST_COLUMNS_LISTED else "")
