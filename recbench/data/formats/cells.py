"""Columns of text to numbers, labels and times."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbench.errors import RecbenchError

NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
# 1,234 is left out: its comma may as well separate thousands.
DECIMAL_COMMA = r"^[+-]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+|\d,\d+[eE][+-]?\d+)$"
MISSING = ("", "na", "nan", "null")  # as R, pandas and databases write it, in lower case
LABEL_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0}
LABEL_NUMBERS = {1.0: 1, 0.0: 0, -1.0: 0}


class CellError(RecbenchError):
    """A value that cannot be read. `TextTable.locating` adds the file and the line."""

    def __init__(self, column: str, row: int, value: str, problem: str) -> None:
        self.row = row
        shown = f"holds {value[:60]!r}" if value else "is empty"
        super().__init__(f"column {column!r} {shown}, {problem}")

    def __reduce__(self) -> tuple:
        return RecbenchError, self.args


def refuse_any(bad: np.ndarray | pa.Array, texts: pa.Array, column: str, problem: str) -> None:
    rows = np.flatnonzero(np.asarray(bad))
    if len(rows):
        raise CellError(column, int(rows[0]), texts[rows[0]].as_py(), problem)


def parse_numbers(texts: pa.Array, column: str, required: bool = False) -> np.ndarray:
    """Finite float64 values. A missing one is NaN or, if a value is `required`, an error."""
    numbers, missing = _numbers(texts)
    remedy = "Write it like 1234.5" + ("." if required else ", or leave the cell empty.")
    bad = ~np.isfinite(numbers) & (required | ~missing)
    refuse_any(bad, texts, column, f"which is not a number. {remedy}")
    return numbers


def parse_labels(texts: pa.Array, column: str) -> np.ndarray:
    """1 for a click and 0 for none, as uint8."""
    codes, distinct = factorize(texts)
    words = pc.utf8_lower(pc.utf8_trim_whitespace(distinct)).to_pylist()
    meanings = [
        LABEL_WORDS.get(word, LABEL_NUMBERS.get(number, -1))
        for word, number in zip(words, _numbers(distinct)[0].tolist(), strict=True)
    ]
    labels = np.array(meanings, np.int8)[codes]
    problem = "which is not a label. Labels are 0/1, -1/1, true/false or yes/no."
    refuse_any(labels < 0, texts, column, problem)
    return labels.astype(np.uint8)


def parse_times(texts: pa.Array, column: str) -> np.ndarray:
    """Numbers as they are, or ISO 8601 dates as Unix seconds (in UTC unless they say otherwise)."""
    codes, distinct = factorize(texts)
    times = _numbers(distinct)[0]
    if len(times) and not np.isfinite(times[0]):
        import pandas as pd

        written = pc.replace_substring_regex(pc.utf8_trim_whitespace(distinct), " UTC$", "Z")
        dates = pd.to_datetime(written.to_pandas(), format="ISO8601", utc=True, errors="coerce")
        seconds = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
        # pandas also reads "now", and takes a bare number for a year.
        is_date = np.asarray(pc.match_substring_regex(written, r"^\d{4}\D|^\d{8}T"))
        times = np.where(is_date, seconds, np.nan)
    problem = (
        "which is not a time. Write all times as numbers, such as Unix seconds, or all with the "
        "year first, as in 2024-03-31 14:05:00."
    )
    refuse_any(~np.isfinite(times)[codes], texts, column, problem)
    return times[codes]


def stray_spaces(distinct: pa.Array) -> str | None:
    """The end of a warning, if some of a column's values have spaces around them."""
    padded = distinct.filter(pc.not_equal(distinct, pc.utf8_trim_whitespace(distinct)))
    if len(padded) == 0:
        return None
    example = padded[0].as_py()[:60]
    return f"has values with spaces around them: {example!r} is not read as {example.strip()!r}."


def factorize(texts: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each text's position among the distinct texts, and those, in order of first appearance."""
    encoded = pc.dictionary_encode(texts)
    if isinstance(encoded, pa.ChunkedArray):
        if len(encoded) == 0:
            return np.zeros(0, np.int32), pa.array([], texts.type)
        # The chunks share one dictionary, built in a single pass.
        indices = [chunk.indices.to_numpy() for chunk in encoded.chunks]
        return np.concatenate(indices), encoded.chunks[-1].dictionary
    return encoded.indices.to_numpy(), encoded.dictionary


def _numbers(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The values, NaN where there is no number, and which cells say that it is missing."""
    texts = pc.utf8_trim_whitespace(texts)
    missing = pc.is_in(pc.ascii_lower(texts), pa.array(MISSING))
    try:
        numbers = pc.if_else(missing, None, texts).cast(pa.float64())
    except pa.ArrowInvalid:
        has_comma = pc.match_substring_regex(texts, DECIMAL_COMMA)
        texts = pc.if_else(has_comma, pc.replace_substring(texts, ",", "."), texts)
        numbers = pc.if_else(pc.match_substring_regex(texts, NUMBER), texts, None)
    return np.array(numbers.cast(pa.float64())), np.asarray(missing)
