"""How good a click model's probabilities are, on all rows."""

import numpy as np

from recbench.evaluation.metrics.base import LOWER, Metric, Share
from recbench.evaluation.probabilities import log_losses, score_bins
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

    def slopes(self, scored: Ranking) -> np.ndarray:
        return scored.curve().auc_slopes()


class Prauc(ClickMetric, Share[Ranking]):
    name, heading, ranked = "prauc", "Base PRAUC", False
    explanation = "Average precision on all rows."

    def value(self, scored: Ranking, weights: np.ndarray) -> float:
        return scored.curve(weights).average_precision

    def slopes(self, scored: Ranking) -> np.ndarray:
        return scored.curve().average_precision_slopes()


class LogLoss(ClickMetric):
    name, heading, better, ranked = "logloss", "Log loss", LOWER, False
    explanation = "Mean log loss on all rows."

    def value(self, scored: Ranking, weights: np.ndarray) -> float:
        return float(np.average(log_losses(scored.is_positive, scored.scores), weights=weights))

    def slopes(self, scored: Ranking) -> np.ndarray:
        return mean_slopes(log_losses(scored.is_positive, scored.scores), scored.weights)


class CalibrationError(ClickMetric):
    name, heading, better = "ece", "ECE", LOWER
    explanation = (
        "Expected calibration error: the gap between clicks and predicted clicks, over 15 bins of "
        "score. Noise alone raises it, so it has no interval of its own."
    )

    def value(self, scored: Ranking, weights: np.ndarray) -> float:
        return float(np.average(self._gaps(scored, weights), weights=weights))

    def slopes(self, scored: Ranking) -> np.ndarray:
        return mean_slopes(self._gaps(scored, scored.weights), scored.weights)

    def interval(self, value: float, half_width: float) -> None:
        return None

    def _gaps(self, scored: Ranking, weights: np.ndarray) -> np.ndarray:
        """Each row's click minus its score, with the sign that makes its bin's total positive."""
        bins = score_bins(scored.scores, CALIBRATION_BINS, scored.weights)
        gaps = scored.is_positive - scored.scores
        return np.sign(np.bincount(bins, weights * gaps))[bins] * gaps


def mean_slopes(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (values - np.average(values, weights=weights)) / weights.sum()


def too_few_of_a_class(scored: Ranking, fewest: int) -> str:
    if scored.rarer_class >= fewest:
        return ""
    return f"it takes {fewest:,} rows of each class, and one has {scored.rarer_class:,}"
