"""Writes a table a batch at a time, in the format that the file's name asks for."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from recbench.data.formats.typed import NAMELESS, as_text, is_list
from recbench.errors import RecbenchError
from recbench.report.formats import formulas
from recbench.store.destination import check_file
from recbench.store.files import atomic, open_bytes, real

SEPARATORS = {".csv": ",", ".tsv": "\t"}


def check_output(out: Path, file: Path, model: Path) -> None:
    """Refuse, before any work, an --out that cannot be written or would spoil an input."""
    if out.is_dir() or not (_separator(out) or out.suffix.lower() == ".parquet"):
        raise RecbenchError(
            f"--out {out} must name a file that ends in .csv, .tsv, .csv.gz, .tsv.gz or .parquet."
        )
    if real(out).is_relative_to(real(model)):
        raise RecbenchError(f"--out {out} is inside the model's folder. Choose another place.")
    check_file(out, [file, model])


@contextmanager
def writing(out: Path, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    """Yields the function that adds rows. The file appears only once the block has ended well."""
    separator = _separator(out)
    with atomic(out) as scratch:
        if separator is None:
            for position, field in enumerate(schema):
                name = field.name or f"{NAMELESS}{position}__"
                schema = schema.set(position, field.with_name(name))
            with open_bytes(scratch, "wb") as file, pq.ParquetWriter(file, schema) as writer:
                yield lambda rows: writer.write_table(rows.rename_columns(schema.names))
            return
        compression = "gzip" if out.suffix.lower() == ".gz" else None
        with pa.output_stream(open_bytes(scratch, "wb"), compression) as stream:
            names, count = formulas.quoted(pa.array(schema.names))
            header, counts = io.StringIO(), [count]
            csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names.to_pylist())
            stream.write(header.getvalue().encode())

            def write(rows: pa.Table) -> None:
                columns = (column.combine_chunks() for column in rows.columns)
                found = list(map(formulas.quoted, map(_as_cells, columns, rows.column_names)))
                counts.extend(count for _, count in found)
                texts = pa.table([cells for cells, _ in found], rows.column_names)
                stream.write(_lines(texts, separator))

            yield write
    formulas.warn_of(sum(counts), out.name)


def _separator(out: Path) -> str | None:
    return SEPARATORS.get(Path(out.name.lower().removesuffix(".gz")).suffix)


def _as_cells(values: pa.Array, column: str) -> pa.Array:
    """A warehouse's nested records become JSON."""
    inner = values.type.value_type if is_list(values.type) else values.type
    if not pa.types.is_nested(inner):
        return as_text(values, column)
    write = partial(json.dumps, ensure_ascii=False, default=str)
    return pa.array(["" if cell is None else write(cell) for cell in values.to_pylist()], "string")


def _lines(texts: pa.Table, separator: str) -> pa.Buffer:
    def written(quoting: str) -> pa.Buffer:
        sink = pa.BufferOutputStream()
        options = {"include_header": False, "delimiter": separator, "quoting_style": quoting}
        pa.csv.write_csv(texts, sink, pa.csv.WriteOptions(**options))
        return sink.getvalue()

    # pyarrow quotes every text or none, and refuses the latter if a cell needs quotes.
    try:
        return written("none")
    except pa.ArrowInvalid:
        return written("needed")
