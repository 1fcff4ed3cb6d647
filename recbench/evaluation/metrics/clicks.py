"""Metrics of binary predictions. One that is undefined, as with a single class, is NaN."""

import math

import numpy as np

SMALLEST_PROBABILITY = 1e-15
CALIBRATION_BINS = 15


class Ranking:
    """Rows sorted by score once, to be measured under many weightings.

    A weight of 0 leaves a row out, and bootstrap counts repeat it.
    """

    def __init__(self, labels: np.ndarray, scores: np.ndarray) -> None:
        self.order = np.argsort(scores)[::-1]
        self.is_positive = labels[self.order].astype(bool)
        ranked = scores[self.order]
        self.tie_ends = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], len(ranked) > 0))

    def curve(self, weights: np.ndarray | None = None) -> "Curve":
        ranked = np.ones(len(self.order), bool) if weights is None else weights[self.order]
        hits = np.cumsum(ranked * self.is_positive, dtype=np.int64)[self.tie_ends]
        return Curve(hits, np.cumsum(ranked, dtype=np.int64)[self.tie_ends] - hits)


class Curve:
    """True and false positives at each distinct threshold, from the highest down."""

    def __init__(self, true: np.ndarray, false: np.ndarray) -> None:
        self.true, self.false = np.append(0.0, true), np.append(0.0, false)
        self.has_both_classes = self.true[-1] > 0 and self.false[-1] > 0

    def auc(self) -> float:
        if not self.has_both_classes:
            return math.nan
        area = np.diff(self.false) @ (self.true[1:] + self.true[:-1]) / 2
        return float(area / (self.true[-1] * self.false[-1]))

    def average_precision(self) -> float:
        if not self.has_both_classes:
            return math.nan
        precision = self.true[1:] / np.maximum(self.true[1:] + self.false[1:], 1)
        return float(np.diff(self.true) @ precision / self.true[-1])

    def false_positive_rate(self, recall: float) -> float:
        """At the highest threshold that reaches this recall."""
        if not self.has_both_classes:
            return math.nan
        reached = np.searchsorted(self.true / self.true[-1], recall)
        return float(self.false[reached] / self.false[-1])


def auc(labels: np.ndarray, scores: np.ndarray) -> float:
    return Ranking(labels, scores).curve().auc()


def clipped(probabilities: np.ndarray) -> np.ndarray:
    return np.clip(probabilities.astype(float), SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)


def logit(probabilities: np.ndarray) -> np.ndarray:
    inside = clipped(np.asarray(probabilities))
    return np.log(inside / (1 - inside))


def log_losses(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    inside = clipped(probabilities)
    return -np.log(np.where(labels, inside, 1 - inside))


def log_loss(labels: np.ndarray, probabilities: np.ndarray) -> float:
    return float(log_losses(labels, probabilities).mean())


def entropy(probabilities: np.ndarray) -> np.ndarray:
    inside = clipped(probabilities)
    return -inside * np.log(inside) - (1 - inside) * np.log1p(-inside)


def margin(probabilities: np.ndarray, click_rate: float) -> np.ndarray:
    return -np.abs(logit(probabilities) - logit(np.array(click_rate)))


def score_bins(probabilities: np.ndarray, bins: int) -> np.ndarray:
    """Each row's bin, of about equal size. Equal scores share one."""
    edges = np.quantile(probabilities, np.arange(1, bins) / bins)
    return np.searchsorted(edges, probabilities)


def calibration_error(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """The gap between clicks and predicted clicks, summed over bins of score, per row."""
    bins = score_bins(probabilities, CALIBRATION_BINS)
    return float(np.abs(np.bincount(bins, labels - probabilities)).sum() / len(labels))
