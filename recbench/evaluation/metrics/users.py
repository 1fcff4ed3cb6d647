"""How a click model serves each user. Its units are users, who each count once."""

import math
from functools import cached_property

import numpy as np

from recbench.evaluation.metrics.base import LOWER, Metric, Share
from recbench.evaluation.metrics.clicks import FEWEST_OF_A_CLASS, too_few_of_a_class
from recbench.evaluation.metrics.ranking import tail_size
from recbench.evaluation.roc import GroupedRanking, Ranking
from recbench.evaluation.units import Units

FEWEST_IN_A_TAIL = 30


class ByUser:
    """Each array has an entry for each user. Rows without a user, or a weight, are left out."""

    def __init__(self, ranking: Ranking) -> None:
        assert ranking.truth.users is not None
        self.ranking, self._owners = ranking, ranking.truth.users[ranking.order] + 1
        sizes = np.bincount(self._owners, ranking.weights)
        self._is_kept = sizes > 0
        self._is_kept[0] = False
        self.sizes = sizes[self._is_kept]
        self.weights = np.ones(len(self.sizes))
        self.units = Units(np.arange(len(self.sizes)), len(self.sizes), "users")

    @cached_property
    def losses(self) -> np.ndarray:
        totals = np.bincount(self._owners, self.ranking.weights * self.ranking.losses)
        return totals[self._is_kept] / self.sizes

    @cached_property
    def aucs(self) -> np.ndarray:
        """NaN for a user whose rows are all of one class."""
        return GroupedRanking(self.ranking, self._owners, self._is_kept).aucs()[self._is_kept]


class UserAuc(Share[ByUser]):
    name, heading = "gauc", "AUC within users"
    explanation = (
        "Each user's own AUC, averaged by their number of rows. Users with only clicks, or none, "
        "are left out."
    )

    def value(self, scored: ByUser, weights: np.ndarray) -> float:
        shares = weights * self._sizes(scored)
        if not shares.any():
            return math.nan
        return float(np.average(np.nan_to_num(scored.aucs), weights=shares))

    def row_influence(self, scored: ByUser) -> np.ndarray:
        sizes = self._sizes(scored)
        return np.nan_to_num(scored.aucs - self.value(scored, scored.weights)) * sizes / sizes.sum()

    def undefined(self, scored: ByUser) -> str:
        return "no user has both a click and a non-click"

    def too_few(self, scored: ByUser) -> str:
        if (users := np.count_nonzero(self._sizes(scored))) >= FEWEST_OF_A_CLASS:
            return ""
        return (
            f"an interval needs at least {FEWEST_OF_A_CLASS} users with both a click and a "
            f"non-click, and there are {users}"
        )

    def _sizes(self, scored: ByUser) -> np.ndarray:
        return np.where(np.isnan(scored.aucs), 0, scored.sizes)


class WorstLoss(Metric[ByUser]):
    name, heading, better = "worst_logloss", "Log loss α={alpha}", LOWER
    explanation = "Each user's mean log loss, averaged over the share {alpha} with the highest."

    def value(self, scored: ByUser, weights: np.ndarray) -> float:
        order = np.argsort(scored.losses)[::-1]
        size, ordered = tail_size(round(weights.sum()), self.setting["alpha"]), weights[order]
        taken = np.clip(size - (np.cumsum(ordered) - ordered), 0, ordered)
        return float(taken @ scored.losses[order] / size) if size else math.nan

    def row_influence(self, scored: ByUser) -> np.ndarray:
        """A user counts by how far their loss exceeds the tail's edge."""
        size = tail_size(len(scored.losses), self.setting["alpha"])
        excess = np.maximum(scored.losses - np.partition(scored.losses, -size)[-size], 0)
        return (excess - excess.mean()) / size

    def undefined(self, scored: ByUser) -> str:
        return "no row has a user"

    def too_few(self, scored: ByUser) -> str:
        size = tail_size(len(scored.losses), self.setting["alpha"])
        if size >= FEWEST_IN_A_TAIL:
            return too_few_of_a_class(scored.ranking, FEWEST_OF_A_CLASS)
        return (
            f"an interval needs at least {FEWEST_IN_A_TAIL} users in the tail, and there are {size}"
        )
