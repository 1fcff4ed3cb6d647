"""JSON Lines: an object on each line, whose keys are the columns."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from recbench.data.formats.text_file import TextFile
from recbench.data.formats.typed import TypedTable, common_type, is_list
from recbench.errors import RecbenchError

BLOCK_CHARACTERS = 2**23
JSON_START = re.compile(r'\s*(\[\s*)?\{\s*(".*"\s*:|\}|$)|\s*\[\s*$')
LARGEST_EXACT_FLOAT = 2.0**53


class JsonLinesTable(TypedTable):
    """Opening reads the whole file, because a key may first appear on its last line."""

    def __init__(self, file: TextFile) -> None:
        self.file, self._rows = file, 0
        kinds = defaultdict(list)
        for block in self._blocks():
            self._rows += len(block)
            for field in block.schema:
                kinds[field.name].append(field.type)
        schema = pa.schema({name: common_type(found) for name, found in kinds.items()})
        super().__init__(file.path, schema)

    def estimated_rows(self) -> int:
        return self._rows

    def place(self, row: int) -> str:
        lines = (number for number, line in enumerate(self.file.lines(), 1) if line.strip())
        return f"line {next(islice(lines, row, None), row + 1)}"

    def typed_batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        for block in self._blocks():
            present, absent = set(block.column_names), pa.nulls(len(block))
            cells = {name: block[name] if name in present else absent for name in columns}
            yield from pa.table(cells).to_batches()

    def _blocks(self) -> Iterator[pa.Table]:
        first_line = 1
        with self.file.text() as text:
            while block := text.read(BLOCK_CHARACTERS) + text.readline():
                if not block.isspace():
                    table = _read_quickly(block.encode())
                    yield self._read_exactly(block, first_line) if table is None else table
                first_line += block.count("\n")

    def _read_exactly(self, block: str, first_line: int) -> pa.Table:
        rows = []
        for number, line in enumerate(block.split("\n"), first_line):
            if not line.strip():
                continue
            row = None
            with suppress(ValueError, RecursionError):
                row = json.loads(line)
            if not isinstance(row, dict):
                raise RecbenchError(
                    f"{self.file.path}, line {number}: {line.strip()[:60]!r} is not one whole JSON "
                    "object. recbench reads JSON Lines, with an object on each line; in pandas, "
                    'write them with to_json(orient="records", lines=True).'
                )
            rows.append(row)
        names = dict.fromkeys(name for row in rows for name in row)
        return pa.table({name: _column([row.get(name) for row in rows]) for name in names})


def _read_quickly(block: bytes) -> pa.Table | None:
    """None where pyarrow fails or would round: on ids such as 7 and "a7", or very long ones."""

    def read(texts: pa.Schema | None = None) -> pa.Table:
        reading = pa.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
        return pa.json.read_json(pa.BufferReader(block), reading, pa.json.ParseOptions(texts))

    try:
        table = read()
        table.validate(full=True)
    except pa.ArrowException:
        return None
    dates = {}
    for name, values in zip(table.column_names, table.columns, strict=True):
        elements = pc.list_flatten(values) if is_list(values.type) else values
        if pa.types.is_floating(elements.type):
            if (pc.max(pc.abs(elements)).as_py() or 0) >= LARGEST_EXACT_FLOAT:
                return None
        elif pa.types.is_timestamp(elements.type):
            dates[name] = pa.list_(pa.string()) if is_list(values.type) else pa.string()
    # pyarrow turns text that looks like a date into a time, and it should stay as written.
    return read(pa.schema(dates)).select(table.column_names) if dates else table


def _column(values: list[Any]) -> pa.Array:
    """In one type if the values allow it, or else as text."""
    if len({type(value) is bool for value in values if value is not None}) == 1:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(values)
    if any(isinstance(value, list) for value in values):
        lists = (value if isinstance(value, list | None) else [value] for value in values)
        return pa.array([cell and list(map(_text, cell)) for cell in lists], pa.list_(pa.string()))
    return pa.array(map(_text, values), pa.string())


def _text(value: Any) -> str | None:
    if value is None or value != value:
        return None
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")
