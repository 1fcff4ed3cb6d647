"""Whether a forecast knows who will be served badly, beside history length as its control.

The control is given hindsight: it ranks users by long or by short histories, whichever does better.
"""

import math
from typing import ClassVar

import numpy as np

from recbench.evaluation.metrics.base import CORRELATION, NEITHER, Metric
from recbench.evaluation.metrics.ranking import PerUser
from recbench.evaluation.shares import Order

FORECAST, HISTORY, QUALITY = "forecast", "history", "forecast quality"
"""The columns. The last is the nDCG of the very list that the forecast was made for."""
FEWEST_USERS = 100


class OfTheRules(Metric[PerUser]):
    """A subclass says how good a rule is, and which rules it adds up."""

    better, ranked = NEITHER, False
    terms: ClassVar[dict[str, int]]

    def worth(self, rule: np.ndarray, quality: np.ndarray, weights: np.ndarray) -> float:
        raise NotImplementedError

    def worth_influence(self, rule: np.ndarray, quality: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def applies_to(self, scored: PerUser) -> bool:
        return FORECAST in scored.columns and np.ptp(scored.columns[QUALITY]) > 0

    def value(self, scored: PerUser, weights: np.ndarray) -> float:
        quality = scored.columns[QUALITY]
        return sum(sign * self.worth(rule, quality, weights) for sign, rule in self._rules(scored))

    def row_influence(self, scored: PerUser) -> np.ndarray:
        quality = scored.columns[QUALITY]
        return np.sum(
            [sign * self.worth_influence(r, quality) for sign, r in self._rules(scored)], 0
        )

    def too_few(self, scored: PerUser) -> str:
        users = len(scored.users)
        if users >= FEWEST_USERS:
            return ""
        return f"an interval needs at least {FEWEST_USERS} users, and there are {users}"

    def rule(self, scored: PerUser, name: str) -> np.ndarray:
        """Higher for the users whom it expects to be served better."""
        rule, quality = scored.columns[name], scored.columns[QUALITY]
        if name == FORECAST:
            return rule
        return max(rule, -rule, key=lambda way: self.worth(way, quality, scored.weights))

    def _rules(self, scored: PerUser) -> list[tuple[int, np.ndarray]]:
        return [(sign, self.rule(scored, name)) for name, sign in self.terms.items()]


class RankCorrelation(OfTheRules):
    """Spearman's. A rule that is the same for everyone scores 0."""

    format = CORRELATION

    def worth(self, rule: np.ndarray, quality: np.ndarray, weights: np.ndarray) -> float:
        first, second = (Order(side).mid_ranks(weights) - 0.5 for side in (rule, quality))
        spread = math.sqrt((weights @ first**2) * (weights @ second**2))
        return float(weights @ (first * second)) / spread if spread else 0.0

    def worth_influence(self, rule: np.ndarray, quality: np.ndarray) -> np.ndarray:
        orders, users = [Order(rule), Order(quality)], len(rule)
        ranks = [order.mid_ranks() - 0.5 for order in orders]

        def covariance(one: int, other: int) -> tuple[float, np.ndarray]:
            """With its influence: a user adds a product, and lifts the ranks of those above."""
            product = ranks[one] * ranks[other]
            lifts = orders[one].sums_above(ranks[other]) + orders[other].sums_above(ranks[one])
            pulls = product + lifts / users
            return product.mean(), (pulls - pulls.mean()) / users

        (both, influence), *variances = covariance(0, 1), covariance(0, 0), covariance(1, 1)
        if not (spread := math.sqrt(variances[0][0] * variances[1][0])):
            return np.zeros(users)
        return (influence - both / 2 * sum(moves / size for size, moves in variances)) / spread


class KeptQuality(OfTheRules):
    """Mean nDCG of the users who are kept, when those expected to fare worst get a fallback."""

    def worth(self, rule: np.ndarray, quality: np.ndarray, weights: np.ndarray) -> float:
        return Order(-rule).mean(quality, self.setting["coverage"] / 100, weights)

    def worth_influence(self, rule: np.ndarray, quality: np.ndarray) -> np.ndarray:
        return Order(-rule).row_influence(quality, self.setting["coverage"] / 100)


OWN, CONTROL, LEAD = {FORECAST: 1}, {HISTORY: 1}, {FORECAST: 1, HISTORY: -1}


class ForecastCorrelation(RankCorrelation):
    name, heading, terms = "forecast_correlation", "Forecast ρ", OWN
    explanation = "Rank correlation of the forecast with each user's nDCG@{k}."


class HistoryCorrelation(RankCorrelation):
    name, heading, terms = "history_correlation", "History ρ", CONTROL
    explanation = "Rank correlation of history length with nDCG@{k}, without its sign."


class CorrelationLead(RankCorrelation):
    name, heading, terms = "forecast_correlation_lead", "Lead in ρ", LEAD
    explanation = "The forecast's rank correlation less that of history length, on the same users."


class ForecastKept(KeptQuality):
    name, heading, terms = "forecast_kept_ndcg", "nDCG@{k}, {coverage}% by forecast", OWN
    explanation = "Mean nDCG@{k} of the {coverage}% of the users with the best forecast."


class HistoryKept(KeptQuality):
    name, heading, terms = "history_kept_ndcg", "nDCG@{k}, {coverage}% by history", CONTROL
    explanation = "Mean nDCG@{k} of the {coverage}% of the users that history length would keep."


class KeptLead(KeptQuality):
    name, heading, terms = "forecast_kept_lead", "Lead at {coverage}%", LEAD
    format = "+z.4f"
    explanation = "The nDCG@{k} of the users that the forecast keeps, less that by history length."
