"""Quotes that are not as the CSV standard has them."""

import csv
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbench.data.formats.cells import MISSING
from recbench.data.formats.header import IS_NUMBER
from recbench.data.formats.text_file import TextFile

LINE_BREAK = re.compile(r"\r\n|\r|\n")
SAMPLE_CHARACTERS = 2**20
SAMPLE_ROWS = 20


def escape_character(file: TextFile, sep: str) -> str | None:
    """A backslash if the file writes a quote within quotes as Spark does, and not as two."""
    with file.stream() as stream:
        if b'\\"' not in stream.read(SAMPLE_CHARACTERS):
            return None
    with file.text() as text:
        lines = text.readlines(SAMPLE_CHARACTERS)

    def lines_read(escape: str | None) -> int:
        reader = csv.reader(lines, delimiter=sep, escapechar=escape, strict=True)
        try:
            return len(lines) + bool(list(reader))
        except csv.Error:
            return reader.line_num

    return "\\" if lines_read(None) < len(lines) + 1 <= lines_read("\\") else None


def swallowing_row(batch: pa.RecordBatch, sep: str) -> int | None:
    """The first row in which a stray quote has made one cell of the rows that follow it.

    That is valid CSV, so it differs from a real cell of several lines only in that its lines
    look like rows: they have a cell for each column, and numbers where the other rows do.
    """
    width = batch.num_columns
    suspect = np.zeros(len(batch), bool)
    for texts in filter(_has_control_characters, batch.columns if width > 1 else []):
        has_break = pc.match_substring_regex(texts, LINE_BREAK.pattern)
        suspect |= np.asarray(has_break) & (np.asarray(pc.count_substring(texts, sep)) >= width - 1)
    if not suspect.any():
        return None
    others = batch.take(np.flatnonzero(~suspect)[:SAMPLE_ROWS]).to_pydict().values()
    numeric = [at for at, cells in enumerate(others) if cells and all(map(IS_NUMBER, cells))]
    # Two lines of an address can have the right number of commas by chance.
    fewest = 2 if numeric or sep == "\t" else 3
    for row, cells in zip(np.flatnonzero(suspect), batch.filter(suspect).to_pylist(), strict=True):
        lines = [line.split(sep) for line in LINE_BREAK.split(sep.join(cells.values())) if line]
        like_rows = sum(
            len(line) == width and all(_suits_numbers(line[at]) for at in numeric) for line in lines
        )
        if like_rows >= max(fewest, 0.75 * len(lines)):
            return int(row)
    return None


def _suits_numbers(cell: str) -> bool:
    return bool(IS_NUMBER(cell)) or cell.strip().lower() in MISSING


def _has_control_characters(texts: pa.Array) -> bool:
    """Looks at the column's bytes as a whole, which costs next to nothing."""
    return np.frombuffer(texts.buffers()[2] or b"", np.uint8).min(initial=255) <= ord("\r")
