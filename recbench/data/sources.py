"""What a reader hands over: a description of its data, and a way to stream it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbench import progress
from recbench.data.clicks.table import TRAIN, Field
from recbench.data.formats.cells import refuse_any, stray_spaces
from recbench.data.formats.listing import list_parts, partition
from recbench.data.formats.text_table import TextTable
from recbench.data.spec import DataSpec
from recbench.errors import RecbenchError
from recbench.store.cache import file_digest
from recbench.store.files import digest
from recbench.store.records import DataInfo

LOWEST_LIKED_RATING = 4.0
NEEDS_ID = "but every row needs an id there. Fill it in or remove the row."


class Piece(NamedTuple):
    """Some rows of a click log."""

    columns: pa.RecordBatch
    labels: np.ndarray
    times: np.ndarray | None = None
    parts: np.ndarray | int = TRAIN
    true_rates: np.ndarray | None = None
    locating: AbstractContextManager = nullcontext()
    """Adds the file and line to an error about one of these rows."""


@dataclass
class ClickSource:
    """Cheap to make: rows are read by `pieces`, and only if the cache lacks them."""

    content: Any
    """JSON that changes whenever the rows would: digests of the files, and reading options."""
    fields: list[Field]
    pieces: Callable[[], Iterable[Piece]]
    estimated_rows: int
    item: str | None = None
    time: str | None = None
    """The column that the pieces' times come from."""
    split_by_time: bool = False
    full_rows: int = 0
    """How many rows the complete data set has, if that is known."""
    caveat: str = ""
    notes: list[str] = field(default_factory=list)
    roles: dict[str, str] | None = None
    """For a user's own data, what became of each column that is not a field."""


class LogSource(NamedTuple):
    """Interaction data, found but not yet read."""

    info: DataInfo
    stream: Callable[[], Iterable[tuple[pa.Array, pa.Array]]] = tuple
    folder: Path | None = None
    """Set for a ready split, which has no `pairs`."""

    def pairs(self) -> tuple[pa.DictionaryArray, pa.DictionaryArray]:
        """The user and the item of each row that passes the rating filter, in file order."""
        users, items = [], []
        for user, item in self.stream():
            users.append(pc.dictionary_encode(user))
            items.append(pc.dictionary_encode(item))
        if not any(map(len, users)):
            raise RecbenchError(
                f"{self.info.name} has no interactions. {' '.join(self.info.notes)}".strip()
            )
        user, item = (pa.chunked_array(pieces).combine_chunks() for pieces in (users, items))
        for role, ids in (("user", user), ("item", item)):
            if doubt := stray_spaces(ids.dictionary):
                progress.warn(f"The {role} column {doubt}")
        return user, item


def stream_pairs(
    table: TextTable, user: str, item: str, rating: str | None = None, lowest: float = 0
) -> Iterator[tuple[pa.Array, pa.Array]]:
    """The pairs rated `lowest` or more. A cell that is a list gives a pair for each element."""
    columns, unrated = [user, item, rating or item], 0
    table = table.exploded(*columns)
    with progress.task(f"Reading {table.path.name}", table.estimated_rows()) as advance:
        for start, batch in table.numbered(columns):
            with table.locating(start):
                for name in (user, item):
                    refuse_any(pc.equal(batch[name], ""), batch[name], name, NEEDS_ID)
            advance(len(batch))
            if rating:
                ratings = table.numbers(batch, rating, start)
                unrated += int(np.isnan(ratings).sum())
                batch = batch.filter(ratings >= lowest)
            yield batch[user], batch[item]
    if unrated:
        progress.warn(f"Rows of {table.path} left out for an empty {rating!r}: {unrated:,}.")


def digests(*paths: Path) -> list[str]:
    """Of files, and of the parts of folders with the names of their partitions."""
    return [found for path in paths for found in _digests(path)]


def _digests(path: Path) -> list[str]:
    if not path.is_dir():
        return [file_digest(path)]
    parts = list_parts(path).parts
    # Stored fingerprints count hidden Parquet files too, such as the ._ files of macOS.
    hidden = [file for at in {part.parent for part in parts} for file in at.glob("[._]*.parquet")]
    files = sorted([*parts, *filter(Path.is_file, hidden)])
    partitions = [partition(path, part) for part in parts]
    return [*map(file_digest, files), *([digest(partitions)] if any(partitions) else [])]


def categories(*names: str) -> list[Field]:
    return [Field(name=name, kind="category") for name in names]


def allow_flags(spec: DataSpec, allowed: Iterable[str], reason: str) -> None:
    """Refuse any other flag that was given, rather than ignore it."""
    for name in spec.model_dump(exclude={"source", *allowed}, exclude_defaults=True):
        raise RecbenchError(
            f"--{name.replace('_', '-')} does not apply here: {reason}. Leave it out."
        )


def partial(rows: int) -> str:
    return f"partial: {rows:,} rows"
