"""An interaction log on disk: every row as integer codes, before any protocol splits it."""

from collections import Counter
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel
from scipy.sparse import csr_array

from recbench.data.formats.cells import stray_spaces
from recbench.data.formats.ids import plain_ids
from recbench.data.interactions.matrices import binary_matrix, in_id_order
from recbench.data.interactions.source import LogSource, SplitFormat, unrated_note
from recbench.data.interactions.timeline import Timeline
from recbench.data.users import without_user
from recbench.errors import RecbenchError
from recbench.store.files import open_bytes
from recbench.store.records import DataInfo


class _Meta(BaseModel):
    info: DataInfo
    layout: SplitFormat | None
    parts: dict[str, int]
    warnings: list[str]
    is_sequences: bool


class InteractionLog:
    """The rows that pass the rating filter, in file order and with their repeats."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        meta = _Meta.model_validate_json((folder / "log.json").read_bytes())
        self.info, self.layout, self.warnings = meta.info, meta.layout, meta.warnings
        self.is_sequences = meta.is_sequences
        """Whether it has no times, but each user's rows are in the order in which they came."""
        ends = np.cumsum(list(meta.parts.values())).tolist()
        self.parts = {
            part: slice(end - size, end)
            for (part, size), end in zip(meta.parts.items(), ends, strict=True)
        }
        """For a ready split, the rows of each of its files."""

    @property
    def users(self) -> np.ndarray:
        """Each row's position in `all_user_ids`."""
        return np.load(self.folder / "users.npy")

    @property
    def items(self) -> np.ndarray:
        """Each row's position in `all_item_ids`."""
        return np.load(self.folder / "items.npy")

    @property
    def times(self) -> np.ndarray | None:
        path = self.folder / "times.npy"
        return np.load(path) if path.exists() else None

    @cached_property
    def all_user_ids(self) -> pa.Array:
        return read_ids(self.folder / "users.parquet")

    @cached_property
    def all_item_ids(self) -> pa.Array:
        return read_ids(self.folder / "items.parquet")

    def attributes(self, user_ids: pa.Array) -> dict[str, pa.Array]:
        """What is known of these users, as text that is empty where it is unknown."""
        path = self.folder / "attributes.parquet"
        if not path.exists():
            return {}
        table = _read(path)
        table = table.take(pc.index_in(plain_ids(user_ids), plain_ids(table[0].combine_chunks())))
        return {name: table[name].combine_chunks().fill_null("") for name in table.column_names[1:]}

    def matrix(self, rows: slice = slice(None)) -> csr_array:
        """Users by items, with a 1 for each pair among these rows."""
        shape = len(self.all_user_ids), len(self.all_item_ids)
        return binary_matrix(self.users[rows], self.items[rows], shape)

    def timeline(self) -> Timeline | None:
        """None if the log gives no order."""
        if (times := self.times) is None and not self.is_sequences:
            return None
        return Timeline.of(self.users, self.items, times)


def write_log(source: LogSource, folder: Path) -> None:
    sides: dict[str, list[pa.Array]] = {"user": [], "item": []}
    times, parts, unrated = [], Counter[str](), 0
    for pairs in source.stream():
        sides["user"].append(pc.dictionary_encode(pairs.users))
        sides["item"].append(pc.dictionary_encode(pairs.items))
        times.append(pairs.times)
        parts[pairs.part] += len(pairs.users)
        unrated += pairs.unrated
    if not parts.total():
        raise RecbenchError(
            f"{source.info.name} has no interactions. {' '.join(source.info.notes)}".strip()
        )
    codes, shape, warnings = [], [], unrated_note(unrated)
    columns = {role: pa.chunked_array(pieces).combine_chunks() for role, pieces in sides.items()}
    kept: np.ndarray | slice = slice(None)
    if source.layout is None:
        kept, notices = _rows_of_users(columns["user"], columns["item"])
        if notices:
            warnings += [
                *notices,
                "Rows without a user are left out: they would link unrelated items.",
            ]
            columns = {
                role: pc.dictionary_encode(column.filter(kept).dictionary_decode())
                for role, column in columns.items()
            }
            parts = Counter(dict.fromkeys(parts, len(columns["user"])))
    for role, column in columns.items():
        positions, ids = in_id_order(column)
        np.save(folder / f"{role}s.npy", positions)
        write_ids(folder / f"{role}s.parquet", ids)
        codes.append(positions)
        shape.append(len(ids))
        if warning := stray_spaces(ids):
            warnings.append(f"The {role} column {warning}")
    if all(piece is not None for piece in times):
        np.save(folder / "times.npy", np.concatenate(times)[kept])  # type: ignore[arg-type]
    if source.attributes and (attributes := source.attributes()) is not None:
        _write(folder / "attributes.parquet", attributes)
    distinct = binary_matrix(codes[0], codes[1], (shape[0], shape[1])).nnz
    counts = {"users": shape[0], "items": shape[1], "interactions": distinct}
    info = source.info.model_copy(update={"counts": counts})
    meta = _Meta(
        info=info,
        layout=source.layout,
        parts=parts,
        warnings=warnings,
        is_sequences=source.is_sequences,
    )
    (folder / "log.json").write_text(meta.model_dump_json(), "utf-8")


def _rows_of_users(
    users: pa.DictionaryArray, items: pa.DictionaryArray
) -> tuple[np.ndarray | slice, list[str]]:
    """The rows whose id is one person's, and a notice for each id that stands for many."""
    codes, shape = users.indices.to_numpy(), (len(users.dictionary), len(items.dictionary))

    def distinct_items() -> np.ndarray:
        return np.diff(binary_matrix(codes, items.indices.to_numpy(), shape).indptr)

    is_nobody, notices = without_user(np.bincount(codes), users.dictionary, distinct_items)
    return (~is_nobody[codes], notices) if notices and not is_nobody.all() else (slice(None), [])


def write_ids(path: Path, ids: pa.Array) -> None:
    _write(path, pa.table({"id": ids}))


def read_ids(path: Path) -> pa.Array:
    return _read(path)["id"].combine_chunks()


def _write(path: Path, table: pa.Table) -> None:
    with open_bytes(path, "wb") as file:
        pq.write_table(table, file)


def _read(path: Path) -> pa.Table:
    with open_bytes(path) as file:
        return pq.ParquetFile(file).read(use_threads=False)
