"""Streams a click source into the files of a ClickTable.

Each batch is coded against its own small dictionary and put aside on disk. A field's dictionaries
are then merged in one pass, so time is linear in the rows and only one field's hash table is ever
in memory.
"""

import tempfile
from collections import defaultdict
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recbench import progress
from recbench.data.clicks.features import field_numbers, field_texts, split_tokens
from recbench.data.clicks.table import Encoded, Field
from recbench.data.formats.cells import factorize
from recbench.data.sources import ClickSource, Piece
from recbench.errors import RecbenchError
from recbench.runtime import require_memory
from recbench.store.files import require_disk

MOST_ROWS = 2**31 - 1
MOST_TOKENS = 64
MEMORY_PER_ROW = 48
MEMORY_PER_VALUE = 40
DISK_PER_CELL = 8  # the finished code, and its share of what is put aside
DISK_PER_ROW = 10
SMALLER = "Use fewer rows, or leave out columns with --drop."
MORE_DISK = "Free some space, or set RECBENCH_CACHE to a folder on a larger disk."


class _Shelf:
    """Arrays put aside in a file, under a key."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._places: dict[tuple, tuple[int, int, pa.Schema]] = {}

    def put(self, key: tuple, array: pa.Array | np.ndarray) -> None:
        batch = pa.record_batch({"array": array})
        start = self._file.seek(0, 2)
        self._places[key] = start, self._file.write(batch.serialize()), batch.schema

    def get(self, key: tuple) -> pa.Array:
        start, size, schema = self._places[key]
        self._file.seek(start)
        return pa.ipc.read_record_batch(pa.py_buffer(self._file.read(size)), schema)["array"]


def build_arrays(source: ClickSource, name: str, folder: Path) -> None:
    _require_room(source, name, folder)
    with tempfile.TemporaryFile(dir=folder) as file:
        shelf = _Shelf(file)
        sizes, per_row = _read(source, name, shelf)
        for key in list(per_row):
            per_row.pop(key).tofile(folder / f"{key}.bin")
        fields: list[Field] = []
        for field in progress.track(source.fields, "Merging values", len(source.fields)):
            start = fields[-1].columns.stop if fields else 0
            values_file = folder / f"values-{len(fields)}.parquet"
            size, width = _merge(field, len(sizes), shelf, values_file)
            fields.append(field.model_copy(update={"start": start, "size": size, "width": width}))
        needed = 4 * sum(sizes) * fields[-1].columns.stop
        require_disk(folder, needed, f"Encoding {name}", MORE_DISK)
        _write_codes(fields, sizes, shelf, folder / "codes.bin")
    encoded = Encoded(fields=fields, rows=sum(sizes))
    (folder / "encoded.json").write_text(encoded.model_dump_json(), "utf-8")


def _require_room(source: ClickSource, name: str, folder: Path) -> None:
    rows = source.estimated_rows
    job = f"Encoding {name} (about {rows:,} rows)"
    if rows > MOST_ROWS:
        raise RecbenchError(f"{job} is past the limit of {MOST_ROWS:,} rows. Use fewer rows.")
    require_memory(MEMORY_PER_ROW * rows, job, "Use fewer rows.")
    require_disk(folder, rows * (DISK_PER_ROW + DISK_PER_CELL * len(source.fields)), job, MORE_DISK)


def _read(source: ClickSource, name: str, shelf: _Shelf) -> tuple[list[int], dict[str, np.ndarray]]:
    """Shelve the fields. Returns the size of each batch, and the arrays with one value a row."""
    sizes: list[int] = []
    per_row: dict[str, list[np.ndarray]] = defaultdict(list)
    with progress.task(f"Reading {name}", source.estimated_rows) as advance:
        for piece in source.pieces():
            with piece.locating:
                for field in source.fields:
                    _shelve(field, piece, len(sizes), shelf)
            sizes.append(len(piece.labels))
            per_row["labels"].append(piece.labels.astype(np.uint8))
            per_row["parts"].append(np.full(sizes[-1], piece.parts, np.uint8))
            if piece.times is not None:
                per_row["times"].append(piece.times.astype(np.float64))
            if piece.true_rates is not None:
                per_row["true_rates"].append(piece.true_rates.astype(np.float32))
            advance(sizes[-1])
    if not sizes:
        raise RecbenchError(f"{name} has no rows.")
    return sizes, {key: np.concatenate(per_row.pop(key)) for key in list(per_row)}


def _shelve(field: Field, piece: Piece, batch: int, shelf: _Shelf) -> None:
    if field.kind == "number":
        shelf.put((field.name, batch, "codes"), field_numbers(field, piece.columns).view(np.int32))
        return
    codes, distinct = factorize(field_texts(field, piece.columns))
    shelf.put((field.name, batch, "codes"), codes.astype(np.min_scalar_type(len(distinct))))
    shelf.put((field.name, batch, "texts"), distinct)


def _merge(field: Field, batches: int, shelf: _Shelf, values_file: Path) -> tuple[int, int]:
    """Shelve each batch's map from its own codes to the table's. Returns the size and width."""
    values, width = pa.array([], pa.string()), 1
    if field.kind != "number":
        texts = pa.chunked_array([shelf.get((field.name, n, "texts")) for n in range(batches)])
        job = f"Encoding the column {field.name!r}"
        tokens_memory = 12 * texts.nbytes if field.kind == "tokens" else 0
        require_memory(texts.nbytes + MEMORY_PER_VALUE * len(texts) + tokens_memory, job, SMALLER)
        if texts.nbytes >= 2**31:
            texts = texts.cast(pa.large_string())
        codes, values = factorize(texts)
        tokens = None
        if field.kind == "tokens":
            tokens, values = split_tokens(values, field.separator, MOST_TOKENS)
            width = tokens.shape[1]
        ends = np.cumsum([len(chunk) for chunk in texts.chunks])
        for batch, own in enumerate(np.split(codes, ends[:-1])):
            shelf.put((field.name, batch, "map"), own if tokens is None else tokens[own].ravel())
    pq.write_table(pa.table({"value": values}), values_file, use_dictionary=False)
    pa.default_memory_pool().release_unused()
    return len(values), width


def _write_codes(fields: list[Field], sizes: list[int], shelf: _Shelf, path: Path) -> None:
    with path.open("wb") as file:
        for batch, size in progress.track(enumerate(sizes), "Writing codes", len(sizes)):
            matrix = np.empty((size, fields[-1].columns.stop), np.int32)
            for field in fields:
                codes = shelf.get((field.name, batch, "codes")).to_numpy()
                if field.kind == "number":
                    matrix[:, field.start] = codes
                else:
                    mapping = shelf.get((field.name, batch, "map")).to_numpy()
                    matrix[:, field.columns] = mapping.reshape(-1, field.width).take(codes, axis=0)
            file.write(matrix.data)
