"""Writes a table a batch at a time, in the format that the file's name asks for."""

import csv
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from recbench.data.files import as_text
from recbench.errors import RecbenchError
from recbench.store.files import atomic

SEPARATORS = {".csv": ",", ".tsv": "\t"}


def check_output(out: Path, file: Path, model: Path) -> None:
    """Refuse, before any work, an --out that cannot be written or would spoil an input."""
    if out.is_dir() or not (_separator(out) or out.suffix.lower() == ".parquet"):
        raise RecbenchError(
            f"--out {out} must name a file that ends in .csv, .tsv, .csv.gz, .tsv.gz or .parquet."
        )
    same = out.exists() and file.exists() and out.samefile(file)
    if same or out.resolve().is_relative_to(file.resolve()):
        raise RecbenchError(f"--out {out} would overwrite the input {file}. Choose another name.")
    if out.resolve().is_relative_to(model.resolve()):
        raise RecbenchError(f"--out {out} is inside the model's folder. Choose another place.")


@contextmanager
def writing(out: Path, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    """Yields the function that adds rows. The file appears only once the block has ended well."""
    separator = _separator(out)
    with atomic(out) as scratch:
        if separator is None:
            with pq.ParquetWriter(scratch, schema) as writer:
                yield writer.write_table
            return
        compression = "gzip" if out.suffix.lower() == ".gz" else None
        with pa.output_stream(str(scratch), compression) as stream:
            header = io.StringIO()
            csv.writer(header, delimiter=separator, lineterminator="\n").writerow(schema.names)
            stream.write(header.getvalue().encode())
            yield lambda rows: stream.write(_lines(rows, separator))


def _separator(out: Path) -> str | None:
    return SEPARATORS.get(Path(out.name.lower().removesuffix(".gz")).suffix)


def _lines(rows: pa.Table, separator: str) -> pa.Buffer:
    texts = pa.table(
        {name: as_text(rows[name].combine_chunks(), name) for name in rows.schema.names}
    )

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
