"""How a click model orders the rows of each request. Requests are resampled with their user."""

import math
from functools import cached_property

import numpy as np

from recbench.evaluation.metrics.base import Share
from recbench.evaluation.metrics.clicks import FEWEST_OF_A_CLASS, mean_influence
from recbench.evaluation.roc import GroupedRanking, Ranking
from recbench.evaluation.units import FEWEST_UNITS, Units


class ByRequest:
    """Each array has an entry for each request, which weighs as much as its average row.

    Rows without a request, or a weight, are left out. Tied scores earn the mean over their orders.
    """

    def __init__(self, ranking: Ranking) -> None:
        truth = ranking.truth
        assert truth.requests is not None
        owners = truth.requests + 1
        if truth.weights is not None:
            owners[truth.weights == 0] = 0
        sizes = np.bincount(owners)
        sizes[0] = 0
        self.is_kept = sizes > 0
        """By a request's code plus 1."""
        self.weights = np.bincount(owners, truth.weights)[self.is_kept] / sizes[self.is_kept]
        groups = np.empty(len(sizes), truth.units.groups.dtype)
        groups[owners] = truth.units.groups
        self.units = Units(groups[self.is_kept], truth.units.count, truth.units.noun)
        self._grouped = GroupedRanking(ranking, owners[ranking.order], self.is_kept)

    @cached_property
    def aucs(self) -> np.ndarray:
        """NaN for a request whose rows are all of one class."""
        return self._grouped.aucs()[self.is_kept]

    @cached_property
    def ndcgs(self) -> np.ndarray:
        """NaN for a request without a click."""
        clicks, sizes, firsts = self._ties
        places = np.arange(int((firsts + sizes).max(initial=0)))
        discounts = np.append(0, np.cumsum(1 / np.log2(places + 2)))
        gained = self._totals(clicks / sizes * (discounts[firsts + sizes] - discounts[firsts]))
        best = discounts[self._totals(clicks).astype(int)]
        return gained / np.where(best > 0, best, np.nan)

    @cached_property
    def top_clicks(self) -> np.ndarray:
        clicks, sizes, firsts = self._ties
        return self._totals(clicks / sizes * (firsts == 0))

    @cached_property
    def _ties(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of each run of equal scores: its clicks, its rows and its first place, from 0."""
        grouped = self._grouped
        sizes = np.bincount(grouped.ties)
        firsts = grouped.before(sizes).astype(int)
        return np.bincount(grouped.ties, grouped.is_positive), sizes, firsts

    def _totals(self, by_tie: np.ndarray) -> np.ndarray:
        return self._grouped.totals(by_tie)[self.is_kept]


class RequestMetric(Share[ByRequest]):
    """A mean over the requests that have a value."""

    reads, ranked = ByRequest, False

    def of_each(self, scored: ByRequest) -> np.ndarray:
        raise NotImplementedError

    def value(self, scored: ByRequest, weights: np.ndarray) -> float:
        values = self.of_each(scored)
        weights = weights * ~np.isnan(values)
        return float(np.nan_to_num(values) @ weights / weights.sum()) if weights.any() else math.nan

    def row_influence(self, scored: ByRequest) -> np.ndarray:
        values = self.of_each(scored)
        has_value = ~np.isnan(values)
        return mean_influence(np.nan_to_num(values), scored.weights * has_value) * has_value

    def undefined(self, scored: ByRequest) -> str:
        return "no request has both a click and a non-click"

    def too_few(self, scored: ByRequest) -> str:
        groups = scored.units.groups[~np.isnan(scored.aucs)]
        if len(groups) < FEWEST_OF_A_CLASS:
            return (
                f"an interval needs at least {FEWEST_OF_A_CLASS} requests with both a click and a "
                f"non-click, and there are {len(groups)}"
            )
        if np.count_nonzero(np.bincount(groups)) < FEWEST_UNITS:
            return (
                f"an interval needs at least {FEWEST_UNITS} users who have a request with both a "
                "click and a non-click"
            )
        return ""


class RequestAuc(RequestMetric):
    name, heading = "request_auc", "AUC within requests"
    explanation = "Each request's own AUC, averaged over those with both a click and a non-click."

    def of_each(self, scored: ByRequest) -> np.ndarray:
        return scored.aucs


class RequestNdcg(RequestMetric):
    name, heading = "request_ndcg", "nDCG within requests"
    explanation = "The nDCG of all of a request's rows, averaged over the requests with a click."

    def of_each(self, scored: ByRequest) -> np.ndarray:
        return scored.ndcgs


class TopClickRate(RequestMetric):
    name, heading = "top_click_rate", "Top slot's click rate"
    explanation = "The share of all requests in which the row with the highest score was clicked."

    def of_each(self, scored: ByRequest) -> np.ndarray:
        return scored.top_clicks


REQUEST_METRICS = RequestAuc(), RequestNdcg(), TopClickRate()
