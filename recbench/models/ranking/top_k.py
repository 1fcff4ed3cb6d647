"""Ranked lists from any recommender, a block of users at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recbench.data.interactions.histories import Histories
from recbench.errors import RecbenchError
from recbench.evaluation.predictions import NO_ITEM
from recbench.kernels.chebyshev import WIDTH
from recbench.kernels.selection import keep_best
from recbench.models.ranking.base import Recommender, State
from recbench.models.ranking.fitting import as_needed

SCORES_PER_BLOCK = 2**23


class TopK(NamedTuple):
    """The lists of the users in `rows`, best first. A short list ends in NO_ITEM, scored -inf."""

    rows: slice
    items: np.ndarray
    scores: np.ndarray
    every_score: np.ndarray
    """Of all items, the history among them."""


def top_k(
    model: Recommender,
    state: State,
    histories: Histories,
    k: int,
    block: int | None = None,
    excluded: Histories | None = None,
) -> Iterator[TopK]:
    """Each user's k best items outside their history. Of tied items, the lower index is first.

    `excluded` has further items to leave out of each list, which the model does not see.
    """
    users, catalogue = histories.shape
    most = max(1, SCORES_PER_BLOCK // catalogue)
    block = block or most // WIDTH * WIDTH or most  # no lane of a graph filter goes empty
    for start in range(0, users, block):
        rows = slice(start, min(start + block, users))
        own = histories[rows]
        seen = own.matrix
        if excluded is not None:
            seen = seen + excluded[rows].matrix
        scores = np.require(model.score(state, as_needed(model, own)), np.float32, ["C", "W"])
        name = type(model).__name__
        if scores.shape != seen.shape:
            raise RecbenchError(f"{name}.score gave shape {scores.shape}, not {seen.shape}.")
        items = np.full((len(scores), min(k, catalogue)), NO_ITEM, np.int64)
        best = np.full(items.shape, -np.inf, np.float32)
        indptr, indices = seen.indptr.astype(np.int64), seen.indices.astype(np.int64)
        if not keep_best(scores, indptr, indices, items, best):
            raise RecbenchError(f"{name} gave a score that is not finite. Check its options.")
        order = np.lexsort((items, -best))
        ranked, their_scores = (np.take_along_axis(kept, order, axis=1) for kept in (items, best))
        yield TopK(rows, ranked, their_scores, scores)
