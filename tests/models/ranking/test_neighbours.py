"""item-knn and rp3beta against their definitions, on dense matrices."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics.pairwise import cosine_similarity

from recbench import registry
from recbench.errors import RecbenchError
from recbench.models.ranking import neighbours
from recbench.runtime import Runtime

X = (np.random.default_rng(0).random((40, 25)) < np.linspace(0.05, 0.6, 25)).astype(float)
USERS = X.sum(axis=0)


def links(text, x=X):
    model = registry.create("recommender", text)
    state = model.fit(csr_array(x, dtype=np.float32), 0, Runtime())
    return model.score(state, csr_array(np.eye(x.shape[1], dtype=np.float32)))


def strongest(strengths, most):
    strengths = (strengths * (1 - np.eye(len(strengths)))).astype(np.float32)
    ranks = np.argsort(np.argsort(-strengths, kind="stable"))
    return strengths * (ranks < most)


@pytest.fixture(autouse=True, params=[1, 100, 2**22])
def links_per_block(request, monkeypatch):
    monkeypatch.setattr(neighbours, "LINKS_PER_BLOCK", request.param)


def test_item_knn_is_the_cosine():
    expected = strongest(cosine_similarity(X.T), 25)
    np.testing.assert_allclose(links("item-knn:neighbours=99:shrink=0"), expected, atol=1e-6)


def test_item_knn_shrinks_and_keeps_the_nearest():
    expected = strongest(X.T @ X / (np.sqrt(np.outer(USERS, USERS)) + 3), 4)
    np.testing.assert_allclose(links("item-knn:neighbours=4:shrink=3"), expected, atol=1e-6)


def test_rp3beta_is_a_walk_with_popularity_divided_out():
    to_user, to_item = X.T / USERS[:, None], X / X.sum(axis=1, keepdims=True)
    expected = strongest(to_user**0.7 @ to_item**0.7 / USERS**0.4, 6)
    found = links("rp3beta:neighbours=6:alpha=0.7:beta=0.4")
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_of_tied_neighbours_the_first_are_kept():
    found = links("item-knn:neighbours=2:shrink=0", np.ones((3, 5)))
    assert [np.flatnonzero(row).tolist() for row in found] == [[1, 2], [0, 2]] + [[0, 1]] * 3


def test_links_that_would_not_fit_are_refused():
    one_user_has_all = csr_array(np.ones((1, 1_000_000), np.float32))
    model = registry.create("recommender", "item-knn:neighbours=1000000:shrink=0")
    with pytest.raises(RecbenchError, match=r"16,000.\d GB.*Lower its neighbours"):
        model.fit(one_user_has_all, 0, Runtime())
