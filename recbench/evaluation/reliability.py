"""Predicted against observed click rates, in bins of score."""

import numpy as np

from recbench.evaluation.intervals import Z_95
from recbench.evaluation.predictions import Truth
from recbench.evaluation.units import GROUPS

FEWEST_BINS, MOST_BINS, CLICKS_IN_A_BIN = 3, 15, 40
ROWS_FOR_EDGES = 200_000
KEYS = ("predicted", "observed", "observed low", "observed high")


def reliability(truth: Truth, probability: np.ndarray) -> dict[str, list[float]]:
    """For each bin, from the lowest scores up: both rates, and the observed one's 95% interval."""
    weights = np.ones(len(probability)) if truth.weights is None else truth.weights
    edges = _edges(probability, weights, int(np.count_nonzero(truth.labels)))
    cells = np.searchsorted(edges, probability) * GROUPS + truth.units.groups % GROUPS

    def totals(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(cells, values, (len(edges) + 1) * GROUPS).reshape(-1, GROUPS)

    is_filled = (sizes := totals(weights)).any(axis=1)
    sizes, clicks = sizes[is_filled], totals(weights * truth.labels)[is_filled]
    size = sizes.sum(axis=1)
    predicted = totals(weights * probability)[is_filled].sum(axis=1) / size
    observed = clicks.sum(axis=1) / size
    # Wilson's interval, for as many independent rows as would give the same variance.
    variance = ((clicks - observed[:, None] * sizes) ** 2).sum(axis=1) / size**2
    rows = totals(None)[is_filled].sum(axis=1).astype(float)
    np.divide(observed * (1 - observed), variance, out=rows, where=variance > 1e-30)
    pull = Z_95**2 / rows
    reach = np.sqrt(pull * observed * (1 - observed) + pull**2 / 4)
    ends = ((observed + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    return {k: v.tolist() for k, v in zip(KEYS, (predicted, observed, *ends), strict=True)}


def _edges(probability: np.ndarray, weights: np.ndarray, clicks: int) -> np.ndarray:
    """Between equal rows and equal predicted clicks, so that no bin is vast or without clicks."""
    step = 1 + len(probability) // ROWS_FOR_EDGES
    order = np.argsort(probability[::step])
    scores, weights = probability[::step][order], weights[::step][order]
    shares = [np.cumsum(v) / (v.sum() or 1) for v in (weights, weights * scores)]
    reached = (shares[0] + 2 * shares[1]) / 3
    bins = int(np.clip(clicks // CLICKS_IN_A_BIN, FEWEST_BINS, MOST_BINS))
    return np.unique(scores[np.searchsorted(reached, np.arange(1, bins) / bins * reached[-1])])
