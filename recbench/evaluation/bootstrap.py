"""The paired bootstrap over rows."""

import math
import warnings
from collections.abc import Callable

import numpy as np

REPLICATES = 200
SAMPLE_ROWS = 20_000
SAMPLE_MINORITY = 1_000

Statistic = Callable[[np.ndarray], np.ndarray]
"""From how often each row was drawn to a vector of metrics."""


def deviations(labels: np.ndarray, on_rows: Callable[[np.ndarray], Statistic]) -> np.ndarray:
    """What to add to each metric for its 95% interval: a row of (low, high) per metric.

    A large set is resampled from m of its n rows, and the spread scaled by sqrt(m/n).
    """
    rng = np.random.default_rng(0)
    minority = max(min(labels.mean(), 1 - labels.mean()), 1 / len(labels))
    size = min(len(labels), max(SAMPLE_ROWS, math.ceil(SAMPLE_MINORITY / minority)))
    statistic = on_rows(np.sort(rng.choice(len(labels), size, replace=False)))
    draws = (np.bincount(rng.integers(size, size=size), minlength=size) for _ in range(REPLICATES))
    spread = np.array([statistic(draw) for draw in draws]) - statistic(np.ones(size, int))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # all NaN stays NaN
        return np.nanquantile(spread, [0.025, 0.975], axis=0).T * math.sqrt(size / len(labels))
