"""Ids across files: 7, 7.0 and 7.00 are one id, typed three ways, while 007 is another."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbench.data.formats.cells import factorize

if TYPE_CHECKING:
    from recbench.data.formats.text_table import TextTable

DAY = r"\d{4}-\d\d-\d\d"
# What a column's type adds to a value when it is written out, and what is left without it.
RESPELLINGS = (
    (r"^(0|-?[1-9]\d*)\.0+$", r"\1"),
    (r"^(-?\d(?:\.\d+)?e-)0(\d)$", r"\1\2"),
    (r"^(?:True|TRUE)$", "true"),
    (r"^(?:False|FALSE)$", "false"),
    (rf"^({DAY})[ T](\d\d:\d\d:\d\d)(?:\.0+|(\.\d*[1-9])0*)?(?:Z| UTC|\+00:?00)?$", r"\1 \2\3"),
    (rf"^({DAY}) 00:00:00$", r"\1"),
)
# A large float as R writes it, 1e+05, or as Spark does, 1.2345678E7.
POWER = r"-?[1-9](?:\.\d+)?e\+(?:0\d|1[0-4])|-?[1-9]\.\d+E(?:[7-9]|1[0-4])"
# A whole number or a time and what its type adds to it, or a truth value.
TYPED = re.compile(
    rf"(?P<core>0|-?[1-9]\d*|{DAY}(?:.(?!00:00:00)\d\d:\d\d:\d\d)?)"
    r"(?P<extra>(?:[ T.+Z][ T.:0+ZUC]*)?)"
    rf"|(?P<word>(?i:true|false))|(?P<power>{POWER})"
)
THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.000")
SAMPLE_ROWS = 200
RESPELLABLE = "|".join([*(pattern for pattern, _ in RESPELLINGS), f"^(?:{POWER})$"])


def plain_ids(texts: pa.Array) -> pa.Array:
    """One spelling for each whole number, truth value and date. Other texts stay as they are."""
    if not pc.any(pc.match_substring_regex(texts, RESPELLABLE)).as_py():
        return texts
    codes, distinct = factorize(texts)
    for pattern, replacement in RESPELLINGS:
        distinct = pc.replace_substring_regex(distinct, pattern, replacement)
    is_power = pc.match_substring_regex(distinct, f"^(?:{POWER})$")
    in_digits = pa.array(map(_in_digits, distinct.filter(is_power).to_pylist()), distinct.type)
    return pc.replace_with_mask(distinct, is_power, in_digits).take(codes)


def _in_digits(power: str) -> str:
    return f"{float(power):.0f}" if float(power).is_integer() else power


class IdIndex:
    """Finds ids among the distinct `keys`: as written or, failing that, typed another way."""

    def __init__(self, keys: pa.Array) -> None:
        self.keys = keys

    def find(self, texts: pa.Array) -> np.ndarray:
        """Each text's position among the keys, or -1."""
        if len(texts) == 1 and (text := texts[0].as_py()) in self._exact:
            # A service's usual call, where building an index costs far more than the search.
            return np.array([self._exact.get_loc(text)])
        codes, distinct = factorize(texts)
        found = self._exact.get_indexer(_hashed(distinct))
        missed = np.flatnonzero(found < 0)
        if len(missed):
            plain = _hashed(plain_ids(distinct.take(missed)))
            respelt, positions = self._respelt
            exact = self._exact.get_indexer(plain)
            found[missed] = np.where(exact >= 0, exact, positions[respelt.get_indexer(plain)])
        return found[codes]

    @cached_property
    def _exact(self) -> Any:
        # pyarrow's `index_in` would hash all the keys again on each call.
        return _hashed(self.keys)

    @cached_property
    def _respelt(self) -> tuple[Any, np.ndarray]:
        """The plain spellings of the keys that have another, and their positions, then a -1."""
        plain = plain_ids(self.keys)
        changed = np.flatnonzero(np.asarray(pc.not_equal(plain, self.keys)))
        codes, spellings = factorize(plain.take(changed))
        return _hashed(spellings), np.append(changed[np.unique(codes, return_index=True)[1]], -1)


def _hashed(texts: pa.Array) -> Any:
    import pandas as pd

    return pd.Index(np.asarray(texts), dtype=object)


def align_ids(*tables: "TextTable") -> None:
    """Make tables that are read as one, such as training and test rows, spell their ids alike.

    They also come to agree on whether a non-click is 0 or -1.
    """
    if len(tables) < 2:
        return
    mixed = mixed_columns(table.first_rows(SAMPLE_ROWS) for table in tables)
    mixed |= {name.casefold() for table in tables for name in table.plain}
    for table in tables:
        table.plain |= {name for name in table.written(table.columns) if name.casefold() in mixed}
        table.conventions.non_clicks = tables[0].conventions.non_clicks


def mixed_columns(samples: Iterable[pa.Table]) -> set[str]:
    """The columns, in lower case, that the samples of several files type in different ways."""
    styles: dict[str, set[frozenset[str]]] = defaultdict(set)
    as_written = set()
    for sample in samples:
        for name, cells in sample.to_pydict().items():
            if typed := [match for text in set(cells) if (match := TYPED.fullmatch(text))]:
                style = frozenset(map(_style, typed))
                styles[name.casefold()].add(style)
                if _spelling_matters(typed):
                    as_written.add(name.casefold())
    return {name for name, found in styles.items() if len(found) > 1} - as_written


def _style(match: re.Match) -> str:
    return "power" if match["power"] else match["extra"] or match["word"] or ""


def _spelling_matters(typed: list[re.Match]) -> bool:
    """In a file that has both, 1 and 1.0 are two ids. And 1.000 may be a thousand."""
    values = {match["core"] or match[0].lower() for match in typed}
    return len(values) < len(typed) or any(THOUSANDS.fullmatch(match[0]) for match in typed)
