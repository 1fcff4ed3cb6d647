"""Columns as a small code for each row. A slice or a segment is a few ranges of codes."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recbench.evaluation.columns import Categories, Column

MISSING = "(missing)"
MOST_VALUES, MOST_TOKENS = 2**15, 20
LEVELS = (0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97)
LEEWAY, QUANTILE_SAMPLE = 0.02, 2**18


class Dimension(NamedTuple):
    """A category's codes are its values, commonest first, and last one code for all rare ones.

    A number's codes are its bins, rising, and last one code for a missing value.
    """

    name: str
    codes: np.ndarray
    labels: Sequence[str]
    """A category's values, or the number with which each bin starts."""
    is_number: bool = False
    is_exact: bool = False
    """Each bin holds a single number."""

    @property
    def size(self) -> int:
        return len(self.labels) + 1

    def ranges(self) -> tuple[tuple[int, int], ...]:
        """Every run of a number's bins, and the missing values alone."""
        bins = len(self.labels)
        runs = [(low, high) for low in range(bins) for high in range(low + 1, bins + 1)]
        return (*runs, (bins, bins + 1))

    def describe(self, low: int, high: int) -> str:
        bins = len(self.labels)
        if low == bins:
            return f"{self.name}={MISSING}"
        if not self.is_number or (self.is_exact and high == low + 1):
            return f"{self.name}={self.labels[low] or MISSING}"
        if high == bins:
            return f"{self.name}>={self.labels[low]}"
        if low == 0:
            return f"{self.name}<{self.labels[high]}"
        return f"{self.name}=[{self.labels[low]}, {self.labels[high]})"


class Condition(NamedTuple):
    """The codes from `low` up to, but without, `high`."""

    dimension: int
    low: int
    high: int


Slice = tuple[Condition, ...]


def members(conditions: Slice, codes: Sequence[np.ndarray]) -> np.ndarray:
    """Which rows are in a slice, given each dimension's codes for them."""
    masks = [(codes[at] >= low) & (codes[at] < high) for at, low, high in conditions]
    return np.logical_and.reduce(masks)


def pairs_of(dimensions: Sequence[Dimension]) -> list[tuple[int, int]]:
    """By their positions. The values of one column of lists are not paired with each other."""
    every = combinations(range(len(dimensions)), 2)
    return [(a, b) for a, b in every if dimensions[a].name != dimensions[b].name]


def describe(conditions: Slice, dimensions: Sequence[Dimension]) -> str:
    return " & ".join(dimensions[at].describe(low, high) for at, low, high in conditions)


def dimensions_of(name: str, column: Column, fewest_rows: int) -> list[Dimension]:
    """None if no slice could come of the column, and one for each common value of a list."""
    if not isinstance(column, Categories):
        found = [_binned(name, column)]
    else:
        codes, values, starts = column
        counts = np.bincount(codes, minlength=len(values))
        common = np.flatnonzero(counts >= fewest_rows)
        common = common[np.argsort(-counts[common], kind="stable")[:MOST_VALUES]]
        labels = values.take(pa.array(common)).to_pylist()
        if starts is not None:
            lacks = (np.logical_and.reduceat(codes != code, starts[:-1]) for code in common)
            found = [
                Dimension(name, rows.astype(np.uint16), [label])
                for label, rows in zip(labels[:MOST_TOKENS], lacks, strict=False)
            ]
        else:
            ranks = np.full(len(values), len(common), np.uint16)
            ranks[common] = np.arange(len(common))
            found = [Dimension(name, ranks[codes], labels)]
    return [one for one in found if one.codes.min() < one.codes.max()]


def _binned(name: str, numbers: np.ndarray) -> Dimension:
    present = numbers[~np.isnan(numbers)]
    sample = present
    if len(present) > QUANTILE_SAMPLE:
        sample = np.random.default_rng(0).choice(present, QUANTILE_SAMPLE)
    distinct = np.unique(sample)
    is_exact = len(distinct) <= len(LEVELS) + 1 and bool(np.isin(present, distinct).all())
    starts = distinct if is_exact else np.unique([present.min(), *_edges(sample, distinct)])
    codes = np.searchsorted(starts, numbers, side="right") - 1
    codes[np.isnan(numbers)] = len(starts)
    labels = [np.format_float_positional(start, trim="-") for start in starts]
    return Dimension(name, codes.astype(np.uint16), labels, True, is_exact)


def _edges(sample: np.ndarray, distinct: np.ndarray) -> list[np.floating]:
    """The roundest number near each quantile. A very common value, such as 0, stands alone."""
    levels = np.add.outer(LEVELS, [-LEEWAY, LEEWAY])
    edges = []
    for low, high in np.quantile(sample, levels, method="inverted_cdf"):
        if low < high:
            edges.append(sample.dtype.type(_roundest(float(low), float(high))))
        else:
            edges += list(distinct[np.searchsorted(distinct, low) :][:2])
    # Two edges with no value between them would make an empty bin.
    return list({int(np.searchsorted(distinct, edge)): edge for edge in edges}.values())


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low`, and not above `high`."""
    digits = -math.ceil(math.log10(max(abs(low), abs(high)))) - 1
    while True:
        candidates = (round((low + high) / 2, digits), round(high, digits))
        for candidate in candidates:
            if low < candidate <= high:
                return candidate + 0.0
        digits += 1
