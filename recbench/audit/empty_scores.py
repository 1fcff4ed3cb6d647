"""The segments of a log in which some column of scores is often empty."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recbench.audit.dimensions import Condition, Dimension, describe, dimensions_of, pairs_of
from recbench.evaluation.columns import Column

FEWEST_EMPTY_IN_A_SEGMENT = 50


class EmptyScores(NamedTuple):
    segment: str
    rows: int
    empty: dict[str, int]
    """For each column of scores."""


def empty_scores(
    segments: dict[str, Column], scores: dict[str, np.ndarray]
) -> Iterator[EmptyScores]:
    """In each value, and then in each pair of two columns' values."""
    unscored = {name: np.flatnonzero(np.isnan(values)) for name, values in scores.items()}
    if max(map(len, unscored.values())) < FEWEST_EMPTY_IN_A_SEGMENT:
        return
    dimensions = [
        dimension
        for name, column in segments.items()
        for dimension in dimensions_of(name, column, FEWEST_EMPTY_IN_A_SEGMENT)
    ]
    for crossed in [*((at,) for at in range(len(dimensions))), *pairs_of(dimensions)]:
        yield from _empty_in_cells([dimensions[at] for at in crossed], unscored)


def _empty_in_cells(
    crossed: Sequence[Dimension], unscored: dict[str, np.ndarray]
) -> Iterator[EmptyScores]:
    shape = [dimension.size for dimension in crossed]

    def cells(rows: np.ndarray | slice) -> np.ndarray:
        return np.sort(np.ravel_multi_index([one.codes[rows] for one in crossed], shape))

    def count(ordered: np.ndarray, cell: np.ndarray) -> np.ndarray:
        return ordered.searchsorted(cell, "right") - ordered.searchsorted(cell)

    empty = {system: cells(rows) for system, rows in unscored.items()}
    often = [own[count(own, own) >= FEWEST_EMPTY_IN_A_SEGMENT] for own in empty.values()]
    if not len(lacking := np.unique(np.concatenate(often))):
        return
    for cell, size in zip(lacking, count(cells(slice(None)), lacking).tolist(), strict=True):
        codes = list(enumerate(map(int, np.unravel_index(cell, shape))))
        # A category's last code is for the rest of the rows, and a number's for missing ones.
        if all(crossed[at].is_number or code < len(crossed[at].labels) for at, code in codes):
            name = describe(tuple(Condition(at, code, code + 1) for at, code in codes), crossed)
            counts = {system: int(count(own, cell)) for system, own in empty.items()}
            yield EmptyScores(name, size, counts)
