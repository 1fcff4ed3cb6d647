"""Groups of users that are fixed in advance, and the ranking metrics' means within them.

A tail is chosen by the results, so it holds the unlucky. A group is chosen by the histories alone,
so it is the same for every model, and no target or list has a say in it.
"""

import math
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from recbench.evaluation.metrics.base import Share
from recbench.evaluation.metrics.ranking import Ndcg, PerUser, Recall, TailMean, WholeNdcg
from recbench.evaluation.units import FEWEST_UNITS

NICHE, SHORT, NEW = "niche tastes", "short histories", "new users"
MEMBERSHIP = {NICHE: "niche_taste", SHORT: "short_history", NEW: "new_user"}
"""Each group's column in rows/."""
SHARE_OF_USERS = 0.25


def history_traits(histories: csr_array, counts: np.ndarray, users: int) -> dict[str, np.ndarray]:
    """Each history's length, and the mean share of the `users` who have each of its items.

    `counts` has each item's number of users. Their sums are exact, so equal tastes tie.
    """
    lengths = np.diff(histories.indptr).astype(np.int64)
    means = histories @ counts.astype(float) / np.maximum(lengths, 1)
    return {"history": lengths, "popularity": means / max(users, 1)}


def fixed_groups(history: np.ndarray, popularity: np.ndarray) -> dict[str, np.ndarray]:
    """Whether each user is in each group.

    Args:
        history: Each user's number of items. Those who have none are new, and in no other group.
        popularity: The mean popularity of each user's items.

    >>> groups = fixed_groups(np.array([0, 4, 4, 4, 9]), np.array([0, 0.3, 0.2, 0.4, 0.1]))
    >>> {name: np.flatnonzero(is_member).tolist() for name, is_member in groups.items()}
    {'niche tastes': [4], 'short histories': [1, 2, 3], 'new users': [0]}
    """
    is_known = history > 0
    return {NICHE: _lowest(popularity, is_known), SHORT: _lowest(history, is_known), NEW: ~is_known}


def _lowest(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The lowest quarter and all who tie with them, unless that would be everyone."""
    if not among.any():
        return among
    edge = np.quantile(values[among], SHARE_OF_USERS, method="inverted_cdf")
    return among & (values <= edge) & (values < values[among].max())


class GroupMean(Share[PerUser]):
    """The mean of a metric over the group that the setting names."""

    of: ClassVar[type[TailMean]]

    @property
    def group(self) -> str:
        return self.setting["group"]

    @property
    def column(self) -> str:
        return self.of.name.format_map(self.setting)

    @property
    def over_all_users(self) -> TailMean:
        return self.of.at(**{k: v for k, v in self.setting.items() if k != "group"}, alpha=1.0)

    def members(self, scored: PerUser) -> np.ndarray:
        return scored.columns[MEMBERSHIP[self.group]]

    def applies_to(self, scored: PerUser) -> bool:
        has_columns = {self.column, MEMBERSHIP[self.group]} <= scored.columns.keys()
        return has_columns and bool(self.members(scored).any())

    def value(self, scored: PerUser, weights: np.ndarray) -> float:
        weights = weights * self.members(scored)
        total = weights.sum()
        return float(weights @ scored.columns[self.column] / total) if total else math.nan

    def row_influence(self, scored: PerUser) -> np.ndarray:
        """The group is taken as given: its edge is the same for every model."""
        members = self.members(scored)
        deviations = scored.columns[self.column] - self.value(scored, scored.weights)
        return members * deviations / max(members.sum() - 1, 1)

    def too_few(self, scored: PerUser) -> str:
        if (size := int(self.members(scored).sum())) >= FEWEST_UNITS:
            return ""
        return f"an interval needs at least {FEWEST_UNITS} users in the group, and there are {size}"


class GroupRecall(GroupMean):
    name, heading, of = "group_recall", "Recall@{k} for {group}", Recall
    explanation = "Mean Recall@{k} of a group that is fixed in advance: {group}."


class GroupNdcg(GroupMean):
    name, heading, of = "group_ndcg", "nDCG@{k} for {group}", Ndcg
    explanation = "Mean nDCG@{k} of a group that is fixed in advance: {group}."


class GroupWholeNdcg(GroupMean):
    name, heading, of = "group_ndcg_all", "nDCG@all for {group}", WholeNdcg
    explanation = "Mean nDCG over the whole ranking of a group that is fixed in advance: {group}."


def group_metrics(ks: Sequence[int]) -> Iterator[GroupMean]:
    yield from (GroupWholeNdcg.at(group=group) for group in MEMBERSHIP)
    for k in ks:
        for kind in (GroupRecall, GroupNdcg):
            yield from (kind.at(k=k, group=group) for group in MEMBERSHIP)


def within(metric: TailMean, group: str) -> GroupMean:
    """Recall or nDCG, over a group in place of a tail."""
    kind = next(kind for kind in GroupMean.__subclasses__() if kind.of is type(metric))
    return kind.at(**{k: v for k, v in metric.setting.items() if k != "alpha"}, group=group)
