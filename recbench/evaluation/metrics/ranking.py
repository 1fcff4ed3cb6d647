"""Recall and nDCG for each user, and their means over the worst-served users."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array

from recbench.store.records import Measure, measure, setting

NO_ITEM = -1
"""Fills the places of a ranked list that hold nothing."""
RESAMPLES = 1000


def per_user(lists: np.ndarray, targets: csr_array, ks: Sequence[int]) -> dict[str, np.ndarray]:
    """The columns `recall@K` and `ndcg@K`, which are NaN for a user who has no targets.

    Row i of `lists` holds user i's distinct items, best first, as column numbers of `targets`. It
    may be shorter than K. Recall divides by min(K, targets), so a perfect list scores 1.
    """
    users, places = np.nonzero(lists != NO_ITEM)
    hits = np.zeros(lists.shape, bool)
    if len(users):
        hits[users, places] = targets[users, lists[users, places]] != 0
    counts = targets.count_nonzero(axis=1)
    discounts = 1 / np.log2(np.arange(max(lists.shape[1], counts.max(initial=0))) + 2)
    ideal = np.concatenate([[np.nan], np.cumsum(discounts)])
    recall, ndcg = {}, {}
    for k in ks:
        found, possible = hits[:, :k], np.minimum(counts, min(k, len(discounts)))
        recall[f"recall@{k}"] = found.sum(axis=1) / np.where(possible, possible, np.nan)
        ndcg[f"ndcg@{k}"] = (found * discounts[: found.shape[1]]).sum(axis=1) / ideal[possible]
    return recall | ndcg


def tail_size(users: int, alpha: float) -> int:
    """⌊αN⌋ + 1, as in the SAFER2 authors' program: 301 of 1,000 users at α = 0.3."""
    return min(users, math.floor(alpha * users + 1e-9) + 1)


def tail_mean(values: np.ndarray, alpha: float) -> float:
    """The mean of the lowest values at level α. At α = 1 it is the plain mean."""
    if not len(values):
        return math.nan
    return float(np.sort(values)[: tail_size(len(values), alpha)].mean())


def tail_intervals(values: np.ndarray, alphas: Sequence[float]) -> np.ndarray:
    """A 95% bootstrap interval, (low, high), for the `tail_mean` at each level.

    Every call on as many users draws the same resamples, so models' intervals are paired.
    """
    users = len(values)
    if users < 2:
        return np.full((len(alphas), 2), np.nan)
    generator = np.random.default_rng(0)
    # Counting how often each distinct value is drawn saves a sort for each resample.
    distinct, codes = np.unique(values, return_inverse=True)
    sizes = np.array([tail_size(users, alpha) for alpha in alphas])
    means = np.empty((RESAMPLES, len(alphas)))
    for resample in range(RESAMPLES):
        drawn = np.bincount(codes[generator.integers(users, size=users)], minlength=len(distinct))
        reached, sums = np.cumsum(drawn), np.cumsum(drawn * distinct)
        last = np.searchsorted(reached, sizes)
        means[resample] = (sums[last] - (reached[last] - sizes) * distinct[last]) / sizes
    return np.percentile(means, [2.5, 97.5], axis=0).T


def ranking_measures(columns: Mapping[str, np.ndarray], alphas: Sequence[float]) -> list[Measure]:
    """Each of the `per_user` columns at each level. Users without targets are left out."""
    measures = []
    for metric, column in columns.items():
        values = column[~np.isnan(column)]
        for alpha, (low, high) in zip(alphas, tail_intervals(values, alphas), strict=True):
            value, level = tail_mean(values, alpha), setting(alpha=float(alpha))
            measures.append(measure(metric, value, level, (low, high), "no user has a target"))
    return measures
