"""The one way in for users' tables, whatever their format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recbench.data.formats.delimited import LIBFM_LINE, DelimitedTable, LibfmTable, TextFile
from recbench.data.formats.text_table import TextTable, require_columns
from recbench.data.spec import DataSpec
from recbench.errors import RecbenchError

BATCH_ROWS = 2**16
NAMELESS = "__index_level_"  # how a column without a name begins in Parquet
SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " "}


def open_table(
    path: Path | str,
    sep: str | None = None,
    encoding: str | None = None,
    columns: Sequence[str] = (),
) -> TextTable:
    """A CSV, TSV, RecBole atomic or libfm file, compressed or not, or Parquet files."""
    path = Path(path).expanduser()
    if not path.exists():
        raise RecbenchError(f"There is no file {path}.")
    if path.is_dir() and not any(path.rglob("*.parquet")):
        raise RecbenchError(f"{path} is a folder. Name a file in it.")
    if not path.is_dir() and not path.is_file():
        raise RecbenchError(f"{path} is read more than once, so save it to a file first.")
    if path.is_dir() or _starts_with(path, b"PAR1"):
        return ParquetTable(path)
    if _starts_with(path, b"PK\3\4"):
        raise RecbenchError(f"{path} is a workbook or a zip archive. Save its table as CSV.")
    sep = SEPARATOR_NAMES.get(sep or "", sep)
    if sep is not None and (len(sep) != 1 or not sep.isascii() or sep in '"\r\n\0'):
        raise RecbenchError(
            f"--sep takes one character, such as ';', or the word tab; not {sep!r}."
        )
    file = TextFile(path, encoding)
    if sep is None and not columns and LIBFM_LINE.fullmatch(file.first_line().strip()):
        return LibfmTable(file)
    return DelimitedTable(file, sep, list(columns) or None)


def open_with(spec: DataSpec, path: Path | str | None = None) -> TextTable:
    """Open `path`, or else the spec's source, with the spec's --sep, --encoding and --columns."""
    return open_table(path or str(spec.source), spec.sep, spec.encoding, spec.columns)


def reading_options(spec: DataSpec) -> list[object]:
    """For a fingerprint. --columns counts only if given, so that stored fingerprints match."""
    return [spec.sep, spec.encoding, *([spec.columns] if spec.columns else [])]


def is_table(path: Path) -> bool:
    """Whether this is a file, or a folder whose files are the parts of one table."""
    return not path.is_dir() or any(path.rglob("*.parquet"))


def refuse_text_flags(tables: Iterable[TextTable], sep: str | None, encoding: str | None) -> None:
    if (sep or encoding) and all(isinstance(table, ParquetTable) for table in tables):
        raise RecbenchError("The data is Parquet, so leave out --sep and --encoding.")


class ParquetTable(TextTable):
    """One file, or a folder of files with the same columns."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = sorted(path.rglob("[!._]*.parquet")) if path.is_dir() else [path]
        with self._reading():
            self._schema = pq.read_schema(self.files[0])
        super().__init__(path, [name for name in self._schema.names if NAMELESS not in name])
        self.lists = {field.name: "|" for field in self._schema if _is_list(field.type)}
        self.float_lists = {
            name
            for name in self.lists
            if pa.types.is_floating(self._schema.field(name).type.value_type)
        }

    def estimated_rows(self) -> int:
        with self._reading():
            return sum(pq.read_metadata(file).num_rows for file in self.files)

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def stored(self) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        return self._schema, self._converted(self._schema.names, lambda b: b.cast(self._schema))

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        return self._converted(
            columns, lambda b: pa.record_batch({name: as_text(b[name], name) for name in columns})
        )

    def _converted(
        self, columns: list[str], convert: Callable[[pa.RecordBatch], pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        for file in self.files:
            with self._reading(), pq.ParquetFile(file, pre_buffer=False) as parquet:
                advice = " The files of a folder must have the same columns."
                require_columns(columns, parquet.schema_arrow.names, str(file), advice)
                for batch in parquet.iter_batches(BATCH_ROWS, columns=columns):
                    yield convert(batch.select(columns))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, KeyError, IndexError) as error:
            raise RecbenchError(
                f"{self.path} cannot be read as Parquet ({error}). Write or copy it again."
            ) from None


def as_text(values: pa.Array, column: str) -> pa.Array:
    """Typed values as a CSV file would hold them: missing is empty, and a list is a|b|c."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if _is_list(values.type):
        lists = values.cast(pa.list_(values.type.value_type))
        texts = pa.ListArray.from_arrays(lists.offsets, as_text(lists.values, column))
        return pc.binary_join(texts, "|")
    try:
        texts = values.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        raise RecbenchError(
            f"Column {column!r} holds {values.type} values, which have no text. Leave it out."
        ) from None
    if pa.types.is_floating(values.type):
        # pandas stores whole-number ids as floats once one is missing; keep 1e+10 in digits.
        values = values.cast(pa.float64())
        whole = pc.and_(pc.equal(values, pc.floor(values)), pc.less(pc.abs(values), 2.0**63))
        digits = pc.if_else(whole, values, None).cast(pa.int64()).cast(pa.string())
        texts = pc.if_else(pc.is_nan(values), "", pc.coalesce(digits, texts))
    return texts.fill_null("")


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _starts_with(path: Path, signature: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(signature)) == signature
