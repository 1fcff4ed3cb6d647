import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from recbench.data.interactions.histories import Histories
from recbench.errors import RecbenchError
from recbench.evaluation.predictions import NO_ITEM
from recbench.kernels.selection import keep_best, keep_best_plainly
from recbench.models.ranking.base import Recommender
from recbench.models.ranking.top_k import top_k


class Linear(Recommender):
    def fit(self, matrix, seed, runtime):
        raise NotImplementedError

    def score(self, state, histories):
        return histories @ state["weights"]


@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 12))
def test_lists_are_a_stable_sort_of_the_unseen_items_in_blocks_of_any_size(seed, k, block):
    generator = np.random.default_rng(seed)
    seen = generator.random((10, 30)) < generator.random((10, 1))
    state = {"weights": generator.integers(-1, 2, (30, 30))}  # many ties
    histories = Histories.of_matrix(csr_array(seen, dtype=np.float32))
    blocks = list(top_k(Linear(), state, histories, k, block))
    items, scores = np.vstack([b.items for b in blocks]), np.vstack([b.scores for b in blocks])
    for user, row in enumerate(seen @ state["weights"]):
        expected = [item for item in np.argsort(-row, kind="stable") if not seen[user, item]][:k]
        assert items[user].tolist() == expected + [NO_ITEM] * (min(k, 30) - len(expected))
        assert scores[user, : len(expected)].tolist() == row[expected].tolist()


@given(st.integers(0, 999), st.integers(1, 30))
def test_the_kernel_keeps_what_its_twin_keeps(seed, k):
    generator = np.random.default_rng(seed)
    seen = csr_array(generator.random((10, 30)) < generator.random((10, 1)))
    scores = generator.integers(-3, 3, (10, 30)).astype(np.float32)
    found = []
    for keep in (keep_best, keep_best_plainly):
        items, best = np.full((10, k), NO_ITEM, np.int64), np.full((10, k), -np.inf, np.float32)
        assert keep(
            scores, seen.indptr.astype(np.int64), seen.indices.astype(np.int64), items, best
        )
        found.append([sorted(zip(*row, strict=True)) for row in zip(items, best, strict=True)])
    assert found[0] == found[1]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_score_that_is_not_finite_is_never_ranked(bad):
    state, history = {"weights": np.array([[0, 2, bad]] * 3)}, Histories.of_lists([[0]], 3)
    with pytest.raises(RecbenchError, match="Linear gave a score that is not finite"):
        list(top_k(Linear(), state, history, 1))


def test_scores_of_the_wrong_shape_are_refused():
    with pytest.raises(RecbenchError, match=r"shape \(1, 2\), not \(1, 3\)"):
        list(top_k(Linear(), {"weights": np.ones((3, 2))}, Histories.of_lists([[0]], 3), 1))
