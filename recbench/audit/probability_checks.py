"""Warnings about a column that is given as the probability of a click."""

import numpy as np

from recbench import progress
from recbench.evaluation.predictions import Truth
from recbench.evaluation.ratios import distance_from_one
from recbench.evaluation.roc import auc

ROWS_SAMPLED, FAR_BELOW_CHANCE = 200_000, 0.4
CLEARLY_TOO_HIGH = 1.1
PERFECT_AUC = 0.9999
SEEMS_TO_LEAK = "tells clicks from non-clicks perfectly, so it seems to be made from the labels"


def probability_warnings(
    column: str, truth: Truth, probability: np.ndarray, negative_rate: float | None
) -> list[str]:
    """Signs that a column is not the probability of a click. Each is printed too."""
    warnings = []
    if ((probability == 0) | (probability == 1)).all():
        warnings.append(
            f"Column {column!r} holds only 0 and 1, like predicted classes. Give the probability "
            "of a click, as from predict_proba."
        )
    step = 1 + len(probability) // ROWS_SAMPLED
    if (score := auc(truth.labels[::step], probability[::step])) < FAR_BELOW_CHANCE:
        warnings.append(
            f"The AUC of {column!r} is {score:.2f}, far below chance. It may be the probability "
            "of no click, or the labels may be swapped."
        )
    if negative_rate is not None and truth.rate > 0:
        corrected = probability / (probability + (1 - probability) / negative_rate)
        now, then = (
            np.average(p, weights=truth.weights) / truth.rate for p in (probability, corrected)
        )
        if now > CLEARLY_TOO_HIGH and distance_from_one(then) < distance_from_one(now):
            warnings.append(
                f"Column {column!r} looks uncorrected for the sampling of non-clicks: it predicts "
                f"{now:.2f} times the clicks. p / (p + (1 - p) / {negative_rate:g}) would predict "
                f"{then:.2f} times."
            )
    for warning in warnings:
        progress.warn(warning)
    return warnings
