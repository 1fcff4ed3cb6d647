"""A click log as integer arrays in a cache folder, mapped into memory a piece at a time."""

from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from recbench.errors import unknown
from recbench.store.records import DataInfo

TRAIN, VALID, TEST = 0, 1, 2
PADDING = -1
CHUNK_ROWS = 2**19


class Field(BaseModel):
    """One input of a click model, and its columns in the matrix of codes.

    A category's code is the position of its text among the field's values. Tokens take `width`
    such codes, at least one, followed by PADDING. A number's code is its float32 bits, NaN if it
    is missing.
    """

    name: str
    kind: Literal["category", "tokens", "number"]
    start: int = 0
    width: int = 1
    size: int = 0
    """How many distinct values it has."""
    column: str | None = None
    """The input column that it is read from, if that has another name."""
    derive: str | None = None
    """The rule in `features.DERIVATIONS` that makes its text from the column's."""
    separator: str = "|"
    """What stands between tokens."""

    @property
    def source(self) -> str:
        return self.column or self.name

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.width)


class TableMeta(BaseModel):
    """table.json"""

    info: DataInfo
    fields: list[Field]
    item: str | None = None
    """The field that identifies the item, if one does."""
    drawn: list[int] = []
    """The parts, of VALID and TEST, that the data did not come with."""
    drawn_by_time: bool = False
    notices: list[str] = []
    warnings: list[str] = []
    """These two are shown each time the table is loaded."""


class ClickTable:
    """Codes only stand for texts. What a model may know of them is decided by `Encoder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        meta = TableMeta.model_validate_json((folder / "table.json").read_bytes())
        self.info, self.fields, self.item = meta.info, meta.fields, meta.item
        self.drawn, self.drawn_by_time = meta.drawn, meta.drawn_by_time
        self.notices, self.warnings = meta.notices, meta.warnings
        self.width = sum(field.width for field in self.fields)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def labels(self) -> np.ndarray:
        return np.fromfile(self.folder / "labels.bin", np.uint8)

    @cached_property
    def times(self) -> np.ndarray | None:
        return self._optional("times.bin", np.float64)

    @cached_property
    def true_rates(self) -> np.ndarray | None:
        """Each row's true click probability, which only a simulator knows."""
        return self._optional("true_rates.bin", np.float32)

    def part(self, which: int) -> np.ndarray:
        """The rows of TRAIN, VALID or TEST in the data set's own split."""
        parts = np.fromfile(self.folder / "parts.bin", np.uint8)
        return np.flatnonzero(parts == which).astype(np.int32)

    def field(self, name: str) -> Field:
        by_name = {field.name: field for field in self.fields}
        if name not in by_name:
            raise unknown("column", name, by_name)
        return by_name[name]

    def values(self, field: Field) -> pa.Array:
        """The texts that a field's codes stand for."""
        file = self.folder / f"values-{self.fields.index(field)}.parquet"
        return pq.read_table(file)["value"].combine_chunks()

    def codes(self, rows: np.ndarray) -> np.ndarray:
        # Mapping anew for each call keeps resident memory flat however large the file is.
        shape = (len(self), self.width)
        mapped = np.memmap(self.folder / "codes.bin", np.int32, "r", shape=shape)
        return np.asarray(mapped).take(rows, axis=0)

    def column(self, field: Field) -> np.ndarray:
        """One field's codes for every row, as a matrix of `field.width` columns."""
        pieces = chunked(np.arange(len(self), dtype=np.int32))
        return np.concatenate([self.codes(rows)[:, field.columns].copy() for rows in pieces])

    def _optional(self, name: str, dtype: type) -> np.ndarray | None:
        file = self.folder / name
        return np.memmap(file, dtype, "r") if file.exists() else None


def chunked(rows: np.ndarray, size: int = CHUNK_ROWS) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
