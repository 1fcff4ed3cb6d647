import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.metrics import ndcg_score, recall_score

from recbench.evaluation.metrics import ranking
from recbench.evaluation.metrics.ranking import (
    NO_ITEM,
    per_user,
    ranking_measures,
    tail_mean,
    tail_size,
)


@given(st.integers(0, 999), st.integers(1, 25))
def test_they_agree_with_scikit_learn(seed, k):
    generator = np.random.default_rng(seed)
    scores, truth = generator.random((8, 20)), generator.random((8, 20)) < 0.3
    truth[:, 0] = True
    lists = np.argsort(-scores)
    columns = per_user(lists, csr_array(truth), [k])
    for user, listed in enumerate(np.argsort(lists) < k):
        assert columns[f"ndcg@{k}"][user] == pytest.approx(
            ndcg_score(truth[[user]], scores[[user]], k=k)
        )
        hits = recall_score(truth[user], listed) * truth[user].sum()
        assert columns[f"recall@{k}"][user] == pytest.approx(hits / min(k, truth[user].sum()))


def test_the_ideal_list_is_cut_at_k():
    columns = per_user(np.array([[0, 1, 2], [0, 9, 1]]), csr_array([[1] * 5 + [0] * 5] * 2), [3])
    assert columns["ndcg@3"] == pytest.approx([1, 0.7039], abs=1e-4)
    assert columns["recall@3"] == pytest.approx([1, 2 / 3])


def test_no_list_scores_zero_and_no_targets_is_left_out():
    lists = np.array([[NO_ITEM, NO_ITEM], [0, 1], [2, NO_ITEM]])
    columns = per_user(lists, csr_array([[0, 0, 1], [0, 0, 0], [0, 0, 1]]), [10**20])
    for column in columns.values():
        np.testing.assert_equal(column, [0, np.nan, 1])
    worst, everyone = ranking_measures(columns, [0.3, 1])[:2]
    assert (worst.setting, worst.value) == ("alpha=0.3", 0)
    assert (everyone.setting, everyone.value) == ("alpha=1.0", 0.5)


def test_without_any_target_the_measure_is_undefined():
    (measure,) = ranking_measures({"recall@5": np.array([np.nan])}, [1])
    assert (measure.value, measure.reason) == (None, "no user has a target")


@pytest.mark.parametrize(
    ("users", "alpha", "size"), [(1000, 0.3, 301), (100, 0.29, 30), (1000, 1, 1000), (5, 1e-9, 1)]
)
def test_tail_size(users, alpha, size):
    assert tail_size(users, alpha) == size
    assert tail_mean(np.arange(users)[::-1], alpha) == (size - 1) / 2


def test_intervals_are_those_of_a_plain_bootstrap():
    values, alphas = np.random.default_rng(1).integers(0, 9, 80) / 8, [0.1, 0.3, 1]
    generator = np.random.default_rng(0)
    resamples = [values[generator.integers(80, size=80)] for _ in range(ranking.RESAMPLES)]
    means = [[tail_mean(resample, alpha) for resample in resamples] for alpha in alphas]
    expected = np.percentile(means, [2.5, 97.5], axis=1).T
    np.testing.assert_allclose(ranking.tail_intervals(values, alphas), expected, atol=1e-12)
