"""A forecast of how well each user will be served, from what is known as their list is made."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from recbench.data.interactions.matrices import row_sizes
from recbench.evaluation.shares import Order

DEPTH, HEAD = 20, 5
"""The forecast is of nDCG at this depth. The head is the first few places of a list."""
FEWEST_USERS = 30
RIDGE = 10.0
FARTHEST = 3.0
"""In standard deviations. A signal beyond it counts as if it lay there."""
CROSS_FITS = 5


def signals(
    histories: csr_array, popularity: np.ndarray, lists: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """A row for each user. `scores` has every item's, and `popularity` its number of users."""
    lists, lengths = lists[:, :DEPTH], row_sizes(histories)
    is_listed, fame = lists >= 0, np.log1p(popularity)
    listed_scores = np.take_along_axis(scores, lists, axis=1).astype(float)

    def list_mean(values: np.ndarray, places: slice = slice(None)) -> np.ndarray:
        counted = is_listed[:, places]
        return (values[:, places] * counted).sum(axis=1) / np.maximum(counted.sum(axis=1), 1)

    def history_mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(users, values, len(lengths)) / np.maximum(lengths, 1)

    users = np.repeat(np.arange(len(lengths)), lengths)
    head, end = list_mean(listed_scores, slice(HEAD)), list_mean(listed_scores, slice(-1, None))
    return np.column_stack(
        [
            np.log1p(lengths),
            np.log1p(lengths) ** 2,
            history_mean(fame[histories.indices]),
            history_mean(scores[users, histories.indices]),
            list_mean(fame[lists]),
            list_mean(listed_scores),
            (head - end) / np.maximum(np.abs(head) + np.abs(end), np.finfo(float).tiny),
        ]
    )


class Forecaster(NamedTuple):
    """A ridge regression from the signals to the share of users who are served worse."""

    centre: np.ndarray
    spread: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(cls, signals: np.ndarray, quality: np.ndarray) -> Self:
        spread = signals.std(axis=0)
        # A signal that is constant but for rounding would be blown up into noise.
        spread[spread <= 1e-6 * np.abs(signals).max(axis=0)] = 1
        scaled = cls(signals.mean(axis=0), spread, np.empty(0))
        inputs = scaled._standard(signals)
        inputs -= inputs.mean(axis=0)
        gram = inputs.T @ inputs + RIDGE * np.eye(inputs.shape[1])
        return scaled._replace(weights=np.linalg.solve(gram, inputs.T @ Order(quality).mid_ranks()))

    def predict(self, signals: np.ndarray) -> np.ndarray:
        return 0.5 + self._standard(signals) @ self.weights

    def _standard(self, signals: np.ndarray) -> np.ndarray:
        return np.clip((signals - self.centre) / self.spread, -FARTHEST, FARTHEST)


def cross_fitted(signals: np.ndarray, quality: np.ndarray) -> np.ndarray:
    """Each user's forecast from a regression on other users."""
    groups = np.random.default_rng(0).permutation(len(quality)) % CROSS_FITS
    forecast = np.empty(len(quality))
    for group in range(CROSS_FITS):
        own = groups == group
        forecast[own] = Forecaster.fit(signals[~own], quality[~own]).predict(signals[own])
    return forecast
