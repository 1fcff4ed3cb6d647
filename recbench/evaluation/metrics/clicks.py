"""How good a click model's probabilities are, on all rows."""

import math

import numpy as np

from recbench.evaluation.metrics.base import LOWER, NEITHER, Metric, Share
from recbench.evaluation.probabilities import entropy, logit, score_bins
from recbench.evaluation.roc import Ranking
from recbench.evaluation.selection import Selection

CALIBRATION_BINS = 15
FEWEST_OF_A_CLASS = 50


class ClickMetric(Metric[Ranking]):
    """Needs only labels and scores, so any Ranking will do."""

    reads = Selection

    def undefined(self, scored: Ranking) -> str:
        return "the rows scored do not hold both classes"

    def too_few(self, scored: Ranking) -> str:
        return too_few_of_a_class(scored, FEWEST_OF_A_CLASS)


class Auc(ClickMetric, Share[Ranking]):
    name, heading, ranked = "auc", "Base AUC", False
    explanation = "AUC of the method's own probabilities."

    def value(self, scored: Ranking, weights: np.ndarray) -> float:
        return scored.curve(weights).auc

    def row_influence(self, scored: Ranking) -> np.ndarray:
        return scored.curve().auc_influence()


class Prauc(ClickMetric, Share[Ranking]):
    name, heading, ranked = "prauc", "Base PRAUC", False
    explanation = "Average precision on all rows."

    def value(self, scored: Ranking, weights: np.ndarray) -> float:
        return scored.curve(weights).average_precision

    def row_influence(self, scored: Ranking) -> np.ndarray:
        return scored.curve().average_precision_influence()


class LogLoss(ClickMetric):
    name, heading, better, ranked = "logloss", "Log loss", LOWER, False
    explanation = "Mean log loss on all rows."

    def value(self, scored: Ranking, weights: np.ndarray) -> float:
        return float(np.average(scored.losses, weights=weights))

    def row_influence(self, scored: Ranking) -> np.ndarray:
        return mean_influence(scored.losses, scored.weights)


class NormalisedEntropy(ClickMetric):
    name, heading, better, ranked = "normalised_entropy", "Normalised entropy", LOWER, False
    explanation = (
        "Log loss over that of always predicting the click rate. At 1 or more, the probabilities "
        "are no better than a constant."
    )

    def value(self, scored: Ranking, weights: np.ndarray) -> float:
        curve = scored.curve(weights)
        if not curve.has_both_classes:
            return math.nan
        return LogLoss().value(scored, weights) / float(entropy(np.array(curve.rate)))

    def row_influence(self, scored: Ranking) -> np.ndarray:
        rate, value = np.array(scored.curve().rate), self.value(scored, scored.weights)
        # The constant's loss moves with the click rate, whose slope in it is -logit.
        moved = scored.losses + value * logit(rate) * scored.is_positive
        return mean_influence(moved, scored.weights) / entropy(rate)


class Calibration(ClickMetric):
    """Neither higher nor lower is better. `evaluation.ratios` says which of two is nearer to 1."""

    name, heading, format = "calibration", "Predicted / observed", ".3f"
    better, ranked = NEITHER, False
    explanation = "Predicted clicks over observed clicks. 1 is best."

    def value(self, scored: Ranking, weights: np.ndarray) -> float:
        clicks = scored.curve(weights).positives
        return float(weights @ scored.scores / clicks) if clicks else math.nan

    def row_influence(self, scored: Ranking) -> np.ndarray:
        ratio = self.value(scored, scored.weights)
        return (scored.scores - ratio * scored.is_positive) / scored.curve().positives

    def undefined(self, scored: Ranking) -> str:
        return "the rows scored hold no click"

    def interval(self, value: float, half_width: float) -> tuple[float, float] | None:
        return log_scale_interval(value, half_width)


class CalibrationError(ClickMetric):
    name, heading, better = "ece", "ECE", LOWER
    explanation = (
        "Expected calibration error: the gap between clicks and predicted clicks, over 15 bins of "
        "score. Noise alone raises it, so it has no interval of its own."
    )

    def value(self, scored: Ranking, weights: np.ndarray) -> float:
        return float(np.average(self._gaps(scored, weights), weights=weights))

    def row_influence(self, scored: Ranking) -> np.ndarray:
        return mean_influence(self._gaps(scored, scored.weights), scored.weights)

    def interval(self, value: float, half_width: float) -> None:
        return None

    def _gaps(self, scored: Ranking, weights: np.ndarray) -> np.ndarray:
        """Each row's click minus its score, with the sign that makes its bin's total positive."""
        bins = score_bins(scored.scores, CALIBRATION_BINS, scored.weights)
        gaps = scored.is_positive - scored.scores
        return np.sign(np.bincount(bins, weights * gaps))[bins] * gaps


def mean_influence(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (values - np.average(values, weights=weights)) / weights.sum()


def log_scale_interval(value: float, half_width: float) -> tuple[float, float] | None:
    """For a positive value whose noise grows with it."""
    if not value:
        return None
    factor = math.exp(half_width / value)
    return value / factor, value * factor


def too_few_of_a_class(scored: Ranking, fewest: int) -> str:
    if scored.rarer_class >= fewest:
        return ""
    return (
        f"an interval needs at least {fewest:,} positive and {fewest:,} negative rows, and the "
        f"rarer kind has only {scored.rarer_class:,}"
    )
