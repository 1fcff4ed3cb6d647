"""Tables stored as text: CSV and its relatives, RecBole's atomic files and libfm."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recbench.data.formats.cells import refuse_any
from recbench.data.formats.text_table import TextTable, text_schema
from recbench.errors import RecbenchError

BLOCK_BYTES = 2**23
SAMPLE_BYTES = 2**22
SEPARATORS = (",", ";", "|")
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
ATOMIC_COLUMN = re.compile(r"(.+):(token|float)(_seq)?")
LIBFM_LINE = re.compile(r"[-+.\d]+([ \t]+\d+:[-+.\deE]+)+")


class TextFile:
    """A text file, compressed or not."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise RecbenchError(
                f"--encoding {encoding} is not a text encoding. Try latin-1, cp1252 or utf-16."
            ) from None
        self.encoding = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")

    @contextmanager
    def stream(self, raw: pa.NativeFile | None = None) -> Iterator[pa.NativeFile]:
        compression = COMPRESSIONS.get(self.path.suffix.lower())
        stream = pa.input_stream(raw or str(self.path), compression)
        try:
            yield stream
        except UnicodeError:
            raise self.not_text() from None
        except OSError as error:
            if error.errno or not compression:
                raise
            raise RecbenchError(
                f"{self.path} is cut short, or is not a {compression} file ({error}). "
                "Copy or download it again."
            ) from None

    def lines(self) -> Iterator[str]:
        with self.stream() as stream:
            encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
            yield from io.TextIOWrapper(stream, encoding, newline="")

    def first_line(self) -> str:
        line = next((line for line in self.lines() if line.strip()), "").strip("\r\n")
        if not line:
            raise RecbenchError(f"{self.path} is empty.")
        if "\0" in line:
            raise self.not_text()
        return line

    def estimated_lines(self) -> int:
        raw = pa.OSFile(str(self.path))
        with self.stream(raw) as stream:
            sample = stream.read(SAMPLE_BYTES)
            return round(max(sample.count(b"\n"), 1) * raw.size() / max(raw.tell(), 1))

    def not_text(self) -> RecbenchError:
        return RecbenchError(
            f"{self.path} is not {self.encoding.upper()} text. Name its encoding with --encoding, "
            "such as --encoding cp1252 or --encoding utf-16, or save it as UTF-8 CSV."
        )


class DelimitedTable(TextTable):
    """With `names`, the file has neither a header nor quoting."""

    def __init__(self, file: TextFile, sep: str | None, names: list[str] | None = None) -> None:
        self.file = file
        # Excel reads and writes a first line such as "sep=;".
        declared = re.fullmatch(r"sep=(.)", file.first_line())
        self.sep = sep or (declared[1] if declared else _separator(file.first_line()))
        self._quoted = names is None
        self._header_lines, self._header = 0, names or []
        if names is None:
            self._header_lines, self._header = next(
                islice(self._records(), bool(declared), None), (0, [])
            )
        names = [name.strip() for name in self._header]
        # A header typed as "a, b, c" shows that a space is part of the separator.
        self._spaced = len(names) > 1 and all(name[:1] == " " for name in self._header[1:])
        atomic = [ATOMIC_COLUMN.fullmatch(name) for name in names]
        typed = [match for match in atomic if match] if all(atomic) else []
        names = [match[1] for match in typed] or names
        # A column without a name is a data frame's index, or follows a separator at the line's end.
        super().__init__(file.path, [name for name in names if name])
        self._names = names
        self.is_atomic = bool(typed)
        self._quoted &= not typed
        self.lists = {match[1]: " " for match in typed if match[3]}
        self.numeric = {match[1] for match in typed if match[2] == "float"}

    def estimated_rows(self) -> int:
        return self.file.estimated_lines()

    def place(self, row: int) -> str:
        lines = (line for line, cells in self._records() if self._is_row(line, cells))
        line = next(islice(lines, row, None), None)
        return f"line {line}" if line else f"row {row + 1}"

    def stored(self) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        return text_schema(self._names), self._at(list(range(len(self._names))))

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        return self._at([self._names.index(name) for name in columns])

    def _at(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        keys = [str(position) for position in range(len(self._header))]
        reading = pa.csv.ReadOptions(
            column_names=keys,
            skip_rows=self._header_lines,
            block_size=BLOCK_BYTES,
            encoding=self.file.encoding,
            use_threads=False,
        )
        parsing = pa.csv.ParseOptions(
            delimiter=self.sep,
            quote_char='"' if self._quoted else False,
            newlines_in_values=self._quoted,
            invalid_row_handler=lambda row: "error" if row.text.strip(self.sep + " \t") else "skip",
        )
        as_text = pa.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()))
        if not any(self._is_row(*record) for record in self._records()):
            return
        last_cell = ""
        with self.file.stream() as stream:
            try:
                for batch in pa.csv.open_csv(stream, reading, parsing, as_text):
                    last_cell = batch[keys[-1]][-1].as_py() if len(batch) else last_cell
                    cells = self._without_filler(batch).select(positions).columns
                    if self._spaced:
                        cells = [pc.utf8_trim(texts, " ") for texts in cells]
                    yield pa.record_batch(cells, [self._names[at] for at in positions])
            except pa.ArrowInvalid as error:
                raise self._explain(str(error)) from None
        # pyarrow takes the rest of the file for one cell if a quote in the last column stays open.
        if "\n" in last_cell:
            for _ in self._records(strict=True):
                pass

    def _without_filler(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Drops a spreadsheet's empty rows, and the header repeated where files were joined."""
        for filler in ([""] * len(self._header), self._header):
            matches = np.ones(len(batch), bool)
            for column, text in zip(batch.columns, filler, strict=True):
                matches &= np.asarray(pc.equal(column, text))
                if not matches.any():
                    break
            else:
                batch = batch.filter(~matches)
        return batch

    def _records(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each record and the line it ends on. Slow: for the header, and to explain a fault."""
        quoting = csv.QUOTE_MINIMAL if self._quoted else csv.QUOTE_NONE
        reader = csv.reader(self.file.lines(), delimiter=self.sep, quoting=quoting, strict=strict)  # type: ignore[arg-type]
        line = 0
        try:
            for cells in reader:
                line = reader.line_num
                if "".join(cells).strip():
                    yield line, cells
        except csv.Error:
            raise RecbenchError(
                f"{self.path}, line {line + 1}: a quote is left open, or a cell is longer than "
                f'{csv.field_size_limit():,} characters. Write a quote in a quoted cell as "".'
            ) from None

    def _is_row(self, line: int, cells: list[str]) -> bool:
        return line > self._header_lines and cells != self._header

    def _explain(self, complaint: str) -> RecbenchError:
        if "UTF8" in complaint:
            return self.file.not_text()
        before = 0
        for line, cells in self._records(strict=True):
            if self._is_row(line, cells) and len(cells) != len(self._header):
                return RecbenchError(
                    f"{self.path}, line {before + 1 if _spans_lines(cells) else line}: expected "
                    f"{len(self._header)} cells separated by {self.sep!r} and found {len(cells)}, "
                    f"in {self.sep.join(cells)[:80]!r}. Mend or remove the line, put quotes around "
                    "a cell that holds the separator, or name the separator with --sep."
                )
            before = line
        return RecbenchError(f"{self.path} cannot be read as a table: {complaint[:200]}")

    def _header_advice(self) -> str:
        return (
            " The first line must be the header, with no title or comment above it; "
            "--sep names the separator."
        )


class LibfmTable(TextTable):
    """`label index:value ...` with one entry per field. A cell is the whole entry."""

    def __init__(self, file: TextFile) -> None:
        self.file = file
        entries = len(file.first_line().split()) - 1
        super().__init__(file.path, ["label", *(f"field_{n + 1}" for n in range(entries))])
        self._positions = {name: position for position, name in enumerate(self.columns)}
        self._lines = DelimitedTable(file, "\x1f", ["line"])

    def estimated_rows(self) -> int:
        return self._lines.estimated_rows()

    def place(self, row: int) -> str:
        return self._lines.place(row)

    def stored(self) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        return text_schema(list(self._positions)), self._batches(list(self._positions))

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        width = len(self.columns)
        problem = (
            f"which lacks the first line's {width - 1} entries. recbench reads libfm files with "
            "one entry per field on every line, not general sparse ones: save those as a table."
        )
        for start, batch in self._lines.numbered():
            cells = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(batch["line"]))
            ragged = pc.not_equal(pc.list_value_length(cells), width)
            with self.locating(start):
                refuse_any(ragged, batch["line"], "line", problem)
            yield pa.record_batch(
                {name: pc.list_element(cells, self._positions[name]) for name in columns}
            )


def _separator(header: str) -> str:
    unquoted = re.sub(r'"[^"]*"', "", header)
    return "\t" if "\t" in unquoted else max(SEPARATORS, key=unquoted.count)


def _spans_lines(cells: list[str]) -> bool:
    return any("\n" in cell for cell in cells)
