"""Ranked lists from any recommender, a block of users at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from recbench.errors import RecbenchError
from recbench.evaluation.metrics.ranking import NO_ITEM
from recbench.models.ranking.base import Recommender, State

SCORES_PER_BLOCK = 2**23


class TopK(NamedTuple):
    """The lists of the users in `rows`, best first. A short list ends in NO_ITEM, scored -inf."""

    rows: slice
    items: np.ndarray
    scores: np.ndarray


def top_k(
    model: Recommender, state: State, histories: csr_array, k: int, block: int | None = None
) -> Iterator[TopK]:
    """Each user's k best items outside their history. Of tied items, the lower index is first."""
    users, catalogue = histories.shape
    block = block or max(1, SCORES_PER_BLOCK // catalogue)
    for start in range(0, users, block):
        rows = slice(start, min(start + block, users))
        seen = histories[rows]
        scores = np.require(model.score(state, seen), np.float32, ["C", "W"])
        name = type(model).__name__
        if scores.shape != seen.shape:
            raise RecbenchError(f"{name}.score gave shape {scores.shape}, not {seen.shape}.")
        items = np.full((len(scores), min(k, catalogue)), NO_ITEM, np.int64)
        best = np.full(items.shape, -np.inf, np.float32)
        indptr, indices = seen.indptr.astype(np.int64), seen.indices.astype(np.int64)
        if not _select(scores, indptr, indices, np.full(catalogue, -1), items, best):
            raise RecbenchError(f"{name} gave a score that is not finite. Check its options.")
        order = np.lexsort((items, -best))
        yield TopK(rows, *(np.take_along_axis(kept, order, axis=1) for kept in (items, best)))


@njit(cache=True)
def _select(scores: Any, indptr: Any, indices: Any, seen_by: Any, items: Any, best: Any) -> bool:
    """Fill each row of `items` and `best` as a heap, worst first. False unless all is finite."""
    k = items.shape[1]
    for user in range(len(scores)):
        for entry in range(indptr[user], indptr[user + 1]):
            seen_by[indices[entry]] = user
        row, kept, values = scores[user], items[user], best[user]
        worst = values[0]
        for item in range(len(row)):
            score = row[item]
            if -np.inf < score <= worst:
                continue
            if not np.isfinite(score):
                return False
            if seen_by[item] == user:
                continue
            at = 0
            while 2 * at + 1 < k:
                child, other = 2 * at + 1, 2 * at + 2
                if other < k and (values[other], kept[child]) < (values[child], kept[other]):
                    child = other
                if values[child] >= score:
                    break
                values[at], kept[at] = values[child], kept[child]
                at = child
            values[at], kept[at] = score, item
            worst = values[0]
    return True
