"""A log's segments: each value and pair of values of some columns, and light and heavy users."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recbench.audit.dimensions import Condition, Dimension, Slice, dimensions_of, members, pairs_of
from recbench.evaluation.columns import Categories, Column
from recbench.evaluation.metrics.clicks import FEWEST_OF_A_CLASS
from recbench.evaluation.predictions import Truth
from recbench.text import listed

ACTIVITY = "light users", "heavy users"
RARE = "(rare values)"


class Crossing(NamedTuple):
    """One dimension or two, and their cells that have the clicks to be tested."""

    dimensions: tuple[int, ...]
    cells: np.ndarray
    clicks: np.ndarray


class Segments:
    def __init__(self, truth: Truth) -> None:
        self.truth, self._clicks = truth, np.flatnonzero(truth.labels)
        self.notes: list[str] = []
        self.most_rows_of_a_light_user = 0
        self.count = 0
        """For the correction. With those that fell just short of clicks, which is luck too."""
        # A value so rare that it could hardly have the clicks is tested with the other rare ones.
        rows_for_a_click = len(truth.labels) / max(len(self._clicks), 1)
        fewest_rows = round(FEWEST_OF_A_CLASS * max(2, rows_for_a_click / 2))
        self.dimensions = [
            dimension
            for name, column in truth.segments.items()
            for dimension in dimensions_of(name, column, fewest_rows)
        ]
        self._given = len(self.dimensions)
        pairs = pairs_of(self.dimensions)
        self.dimensions += self._activity()
        found = map(self._crossing, [*((at,) for at in range(len(self.dimensions))), *pairs])
        has_non_clicks = len(truth.labels) - len(self._clicks) >= FEWEST_OF_A_CLASS
        self.crossings = [each for each in found if len(each.cells) and has_non_clicks]
        tested = {self.dimensions[crossing.dimensions[0]].name for crossing in self.crossings}
        if rare := [
            n for n, column in truth.segments.items() if n not in tested and _varies(column)
        ]:
            self.notes.append(
                f"No value of {listed(rare, joint='or')} has the {FEWEST_OF_A_CLASS} clicks that a "
                "test needs, so their rows are only tested together."
            )

    def __iter__(self) -> Iterator[Slice]:
        for dimensions, cells, _ in self.crossings:
            sizes = [self.dimensions[at].size for at in dimensions]
            for codes in np.transpose(np.unravel_index(cells, sizes)).tolist():
                yield tuple(
                    Condition(at, c, c + 1) for at, c in zip(dimensions, codes, strict=True)
                )

    def __len__(self) -> int:
        return sum(len(crossing.cells) for crossing in self.crossings)

    def cells(self, dimensions: tuple[int, ...], rows: np.ndarray) -> np.ndarray:
        cells = np.zeros(len(rows), np.int32)
        for at in dimensions:
            cells = cells * self.dimensions[at].size + self.dimensions[at].codes[rows]
        return cells

    def rows(self, segment: Slice) -> np.ndarray:
        codes = [dimension.codes for dimension in self.dimensions]
        narrowest, *others = sorted(segment, key=lambda c: -self.dimensions[c.dimension].size)
        rows = np.flatnonzero(members((narrowest,), codes))
        for at, low, high in others:
            own = codes[at][rows]
            rows = rows[(own >= low) & (own < high)]
        return rows

    def name(self, segment: Slice) -> str:
        def described(at: int, low: int, high: int) -> str:
            dimension = self.dimensions[at]
            if at == self._given:
                return ACTIVITY[low]
            is_rare = not dimension.is_number and low == len(dimension.labels)
            return f"{dimension.name}={RARE}" if is_rare else dimension.describe(low, high)

        return " & ".join(described(*condition) for condition in segment)

    def _crossing(self, dimensions: tuple[int, ...]) -> Crossing:
        rows = self._clicks
        for at in dimensions:
            dimension = self.dimensions[at]
            if at == self._given or _is_list(self.truth.segments[dimension.name]):
                # Their last code is for the rows that lack a user, or the token.
                rows = rows[dimension.codes[rows] < len(dimension.labels)]
        cells, clicks = np.unique(self.cells(dimensions, rows), return_counts=True)
        self.count += int(np.count_nonzero(clicks >= FEWEST_OF_A_CLASS / 2))
        is_enough = clicks >= FEWEST_OF_A_CLASS
        return Crossing(dimensions, cells[is_enough], clicks[is_enough])

    def _activity(self) -> list[Dimension]:
        """Users in two halves by their number of rows, which says nothing of their clicks."""
        if (users := self.truth.users) is None:
            return []
        if self.truth.weights is not None:
            self.notes.append(
                "Light and heavy users are not told apart in a weighted log, where a user's rows "
                "may have been sampled by their clicks. Give --segments a column of activity."
            )
            return []
        sizes = np.bincount(users + 1)
        known = sizes[1:][sizes[1:] > 0]
        if not len(known) or known.min() == known.max():
            return []
        most = min(int(np.median(known)), int(known.max()) - 1)
        self.most_rows_of_a_light_user = most
        halves = np.append(len(ACTIVITY), sizes[1:] > most).astype(np.uint8)
        return [Dimension("", halves[users + 1], ACTIVITY)]


def _is_list(column: Column) -> bool:
    return isinstance(column, Categories) and column.starts is not None


def _varies(column: Column) -> bool:
    return len(np.unique(column.codes if isinstance(column, Categories) else column)) > 1
