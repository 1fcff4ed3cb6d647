"""A folder of parts as one table, with a column for each level of its partitions."""

from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from pathlib import Path

import pyarrow as pa

from recbench import progress
from recbench.data.formats.alignment import SAMPLE_ROWS, mixed_columns
from recbench.data.formats.json_lines import JsonLinesTable
from recbench.data.formats.listing import partition
from recbench.data.formats.text_table import TextTable, column_list, text_schema
from recbench.data.formats.typed import TypedTable, common_type
from recbench.errors import RecbenchError

BATCH_BYTES = 2**23
FEWEST_SAMPLE_ROWS = 20


class FolderTable(TypedTable):
    """A column that a part lacks is missing in its rows, as it would be in a warehouse."""

    def __init__(self, path: Path, parts: list[TextTable]) -> None:
        self.path, self.parts = path, parts
        self._partitions = [partition(path, part.path) for part in parts]
        self._check_columns()
        super().__init__(path, self._common_schema())
        for part in parts:
            self.lists |= part.lists
            self.numeric |= part.numeric
        # pandas writes the id 7 as 7.0, but only in the parts where one is missing.
        is_uniform = all(
            isinstance(part, TypedTable) and part.schema == _schema(parts[0]) for part in parts
        )
        rows = max(FEWEST_SAMPLE_ROWS, 10 * SAMPLE_ROWS // len(parts))
        mixed = set() if is_uniform else mixed_columns(part.first_rows(rows) for part in parts)
        self.plain = {name for name in self.columns if name.casefold() in mixed}

    def estimated_rows(self) -> int:
        return sum(part.estimated_rows() for part in self.parts)

    def place(self, row: int) -> str:
        for part in self.parts:
            rows = sum(map(len, _own_batches(copy(part), [])))
            if row < rows:
                break
            row -= rows
        return f"{self._name(part)}, {part.place(row)}"

    def typed_batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        self.empty_rows = 0
        for part, values in zip(map(copy, self.parts), self._partitions, strict=True):
            own = set(_schema(part).names)
            added = [name for name in columns if name in values and name not in own]
            for batch in _own_batches(part, [name for name in columns if name in own]):
                for name in added:
                    cell = pa.scalar(values[name], pa.string())
                    batch = batch.append_column(name, pa.repeat(cell, len(batch)))
                yield batch
            self.empty_rows += part.empty_rows

    def _list_batches(self, columns: list[str], lists: dict[str, str]) -> Iterator[pa.RecordBatch]:
        """Small parts are joined, since each batch costs its reader some time."""
        waiting: list[pa.RecordBatch] = []
        size = 0
        for batch in super()._list_batches(columns, lists):
            waiting.append(batch)
            size += batch.get_total_buffer_size()
            if size >= BATCH_BYTES:
                yield from _joined(waiting)
                waiting, size = [], 0
        yield from _joined(waiting)

    def _check_columns(self) -> None:
        """Refuse a folder of different tables."""
        names = [
            list(dict.fromkeys([*part.columns, *values]))
            for part, values in zip(self.parts, self._partitions, strict=True)
        ]
        widest, most = max(zip(self.parts, names, strict=True), key=lambda pair: len(pair[1]))
        every, lacking = set().union(*names), []
        for part, own in zip(self.parts, names, strict=True):
            # Typed parts may gain and lose columns over time. Two tables share at most their key.
            shared = set(part.columns).intersection(most)
            has_evolved = isinstance(part, TypedTable) and len(shared) > 1
            if part.columns and not (set(own) <= set(most) or has_evolved):
                raise RecbenchError(
                    f"The files of {self.path} are not the parts of one table: "
                    f"{self._name(widest)} has the columns {column_list(most)}, and "
                    f"{self._name(part)} has {column_list(own)}. Name one file or, if the parts "
                    "have no header, name their columns with --columns."
                )
            # JSON leaves out the key of a missing value.
            is_json = isinstance(part, JsonLinesTable)
            if len(own) < len(every) and not is_json and part.estimated_rows():
                lacking.append((part, sorted(every - set(own))))
        if lacking:
            part, absent = lacking[0]
            progress.warn(
                f"{len(lacking):,} of the {len(self.parts):,} files of {self.path} lack columns, "
                f"which are read as missing: {self._name(part)} has no {column_list(absent)}."
            )

    def _common_schema(self) -> pa.Schema:
        schemas = list(map(_schema, self.parts))
        if not any(self._partitions) and all(schema.equals(schemas[0]) for schema in schemas):
            return schemas[0]
        kinds: dict[str, dict[pa.DataType, list[TextTable]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for part, schema in zip(self.parts, schemas, strict=True):
            for field in schema:
                kinds[field.name][field.type].append(part)
        types = {name: _type_of_values(name, found) for name, found in kinds.items()}
        for values in self._partitions:
            types |= {name: pa.string() for name in values if name not in types}
        return pa.schema(types)

    def _name(self, part: TextTable) -> str:
        return part.path.relative_to(self.path).as_posix()

    def _header_advice(self) -> str:
        return self.parts[0]._header_advice()


def _schema(part: TextTable) -> pa.Schema:
    return part.schema if isinstance(part, TypedTable) else text_schema(part.written(part.columns))


def _own_batches(part: TextTable, columns: list[str]) -> Iterator[pa.RecordBatch]:
    # Some column must be read, to learn how many rows there are.
    columns = columns or _schema(part).names[:1]
    return part.typed_batches(columns) if isinstance(part, TypedTable) else part.batches(columns)


def _type_of_values(name: str, kinds: dict[pa.DataType, list[TextTable]]) -> pa.DataType:
    """A writer guesses the type of a column without values, so such a part has no say."""

    def has_values(part: TextTable) -> bool:
        missing = (batch[0].is_null(nan_is_null=True) for batch in _own_batches(part, [name]))
        return any(cells.false_count for cells in missing)

    if len(kinds) == 1:
        return next(iter(kinds))
    return common_type(
        [kind for kind, parts in kinds.items() if any(map(has_values, parts))] or kinds
    )


def _joined(batches: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    return pa.Table.from_batches(batches).combine_chunks().to_batches() if batches else []
