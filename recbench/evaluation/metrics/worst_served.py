"""Who the worst-served users are, and how much of their lot is luck."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from recbench.evaluation.metrics.base import NEITHER, Metric
from recbench.evaluation.metrics.ranking import PerUser, tail_size
from recbench.evaluation.shares import Order

STANDING = "standing"
"""The column that says who is worst served: by Recall, and where that ties by nDCG@all."""


class OfTheChosen(Metric[PerUser]):
    """Users are chosen by one column and averaged on another. Neither end is the better."""

    better, ranked = NEITHER, False
    fewest: ClassVar[int] = 30

    def columns(self) -> list[tuple[str, str]]:
        """What to choose by and what to average. Several such pairs are averaged."""
        raise NotImplementedError

    def applies_to(self, scored: PerUser) -> bool:
        name = self.columns()[0][1]
        return name in scored.columns and not np.isnan(scored.columns[name]).all()

    def value(self, scored: PerUser, weights: np.ndarray) -> float:
        rows, share = self._rows(scored)
        means = [by.mean(of, share, weights[rows]) for by, of in self._pairs(scored, rows)]
        return float(np.mean(means))

    def row_influence(self, scored: PerUser) -> np.ndarray:
        (rows, share), influence = self._rows(scored), np.zeros(len(scored.users))
        influence[rows] = np.mean(
            [by.row_influence(of, share) for by, of in self._pairs(scored, rows)], 0
        )
        return influence

    def too_few(self, scored: PerUser) -> str:
        size = tail_size(len(self._rows(scored)[0]), self.setting["alpha"])
        if size >= self.fewest:
            return ""
        return f"an interval needs at least {self.fewest} users in the tail, and there are {size}"

    def interval(self, value: float, half_width: float) -> tuple[float, float]:
        return max(value - half_width, 0), value + half_width

    def _rows(self, scored: PerUser) -> tuple[np.ndarray, float]:
        """The users who have a value, and the share of them in the tail."""
        rows = np.flatnonzero(~np.isnan(scored.columns[self.columns()[0][1]]))
        return rows, tail_size(len(rows), self.setting["alpha"]) / len(rows)

    def _pairs(self, scored: PerUser, rows: np.ndarray) -> Iterator[tuple[Order, np.ndarray]]:
        for by, of in self.columns():
            yield Order(scored.columns[by][rows]), scored.columns[of][rows]


class Retest(OfTheChosen):
    """The tail is chosen on half of each user's targets and scored on the rest, both ways round."""

    column: ClassVar[str]

    def columns(self) -> list[tuple[str, str]]:
        first, second = half_names(self.column.format_map(self.setting))
        return [(first, second), (second, first)]


RETEST = (
    " of the share {alpha} of the users who fare worst on half of their targets, taken on the "
    "other half. Luck does not explain it."
)


class RetestRecall(Retest):
    name, heading, column = "retest_recall", "Recall@{k} α={alpha} retested", "recall@{k}"
    explanation = "Mean Recall@{k}" + RETEST


class RetestWholeNdcg(Retest):
    name, heading, column = "retest_ndcg_all", "nDCG@all α={alpha} retested", "ndcg@all"
    explanation = "Mean nDCG@all" + RETEST


class TailHistory(OfTheChosen):
    name, heading, format = "tail_history", "History α={alpha}", ",.1f"
    explanation = "Mean number of items in the history of the worst-served share {alpha}."
    fewest = 100  # lengths are so skewed that an interval on fewer covers too seldom

    def columns(self) -> list[tuple[str, str]]:
        return [(STANDING, "history")]


class TailPopularity(OfTheChosen):
    name, heading = "tail_popularity", "Popular taste α={alpha}"
    explanation = (
        "The share of the training users who have an item, averaged over the histories of the "
        "worst-served share {alpha}."
    )

    def columns(self) -> list[tuple[str, str]]:
        return [(STANDING, "popularity")]


class Overlap(Metric):
    name, heading, format = "tail_overlap", "Shared with {other}", ".0%"
    better, ranked = NEITHER, False
    explanation = "The share of this model's worst-served users who are among those of {other} too."


def half_names(column: str) -> tuple[str, str]:
    return f"{column} first half", f"{column} second half"


def halves(users: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """0 or 1 for each target: a user's targets are dealt out in the order of their lots."""
    order, dealt = np.lexsort((lots, users)), np.empty(len(users), np.int64)
    dealt[order] = (np.arange(len(users)) - np.searchsorted(users[order], users[order])) % 2
    return dealt


def on_each_half(users: np.ndarray, half: np.ndarray, credits: np.ndarray) -> np.ndarray:
    """Each user's value as each half of their targets would estimate it, or NaN with one target.

    A half's credits are scaled up to all the targets, so that it keeps the whole's mean.
    """
    cells, count = 2 * users + half, 2 * (int(users.max()) + 1)
    sizes, sums = (np.bincount(cells, each, count).reshape(-1, 2).T for each in (None, credits))
    return sums * sizes.sum(axis=0) / np.where(sizes.all(axis=0), sizes, np.nan)
