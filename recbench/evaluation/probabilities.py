"""Functions of each row's probability of a click."""

import numpy as np

SMALLEST_PROBABILITY = 1e-15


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


def score_bins(
    probabilities: np.ndarray, bins: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Each row's bin, of about equal weight. Equal scores share one."""
    levels = np.arange(1, bins) / bins
    if weights is None or np.ptp(weights) == 0:
        edges = np.quantile(probabilities, levels)
    else:
        edges = np.quantile(probabilities, levels, weights=weights, method="inverted_cdf")
    return np.searchsorted(edges, probabilities)
