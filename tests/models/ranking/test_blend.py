import json

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import recbench
from recbench import Histories, RecbenchError, Runtime, Validation, registry
from recbench.evaluation.metrics.ranking import recall_at
from recbench.kernels import blending
from recbench.kernels.ranks import target_ranks
from recbench.models.ranking.blend_weights import Contests, scales_of
from recbench.models.ranking.fitting import fitted
from recbench.models.ranking.item_knn import ItemKnn
from recbench.models.ranking.top_k import top_k

ITEMS = 300


class Stepper(recbench.Recommender):
    """Expects the item `step` past the highest of the history."""

    step: int

    def fit(self, matrix, seed, runtime):
        return {}

    def score(self, state, histories):
        highest = (histories.toarray() * np.arange(ITEMS)).max(axis=1, keepdims=True)
        return 1 / (1 + np.abs(np.arange(ITEMS) - highest - self.step))


class Awkward(ItemKnn):
    """Its options do not fit a label, and its state has a name that NumPy's savez takes."""

    sizes: tuple[int, ...] = (64, 32)
    path: str = "a/b+c.npy"
    some_text: str = ""

    def fit(self, matrix, seed, runtime):
        return super().fit(matrix, seed, runtime) | {"file": np.zeros(1)}


@pytest.fixture
def stepper(monkeypatch):
    monkeypatch.setattr(registry, "_ADDED", {})
    recbench.register("stepper", Stepper)


def steppers(seed):
    """The target is 20 past a short history, and 60 past a long one."""
    generator, is_long = np.random.default_rng(seed), np.arange(400) % 2
    lists = [generator.choice(200, 2 + 10 * long, replace=False).tolist() for long in is_long]
    targets = [[max(own) + 20 + 40 * long] for own, long in zip(lists, is_long, strict=True)]
    return Histories.of_lists(lists, ITEMS), Histories.of_lists(targets, ITEMS).matrix


def blend_of(text, train, validation=None):
    model = registry.create("recommender", text).resolved(train.matrix)
    return model, fitted(model, train, 0, Runtime(), validation)


def test_the_kernels_equal_their_twins():
    generator = np.random.default_rng(0)
    rivals, targets = (generator.integers(-3, 9, s).astype("f4") for s in ((20, 3, 37), (3, 60)))
    weights, counts = generator.random((20, 3, 2), "f4"), generator.random((20, 37), "f4")
    weights[:10, :, 1], weights[:10, :, 0] = 0, 1  # so that scores tie
    contests = rivals, counts, targets, np.arange(0, 61, 3), weights
    np.testing.assert_allclose(blending.ndcg(*contests), blending.plain_ndcg(*contests), rtol=1e-5)
    scores, scales, own = rivals[:, 0].copy(), counts[:, 0].copy(), weights[:, 0].copy()
    total = counts.copy()
    blending.add_terms(total, scores, scales, own)
    expected = counts + blending.plain_terms(scores * scales[:, None], own)
    np.testing.assert_allclose(total, expected, atol=1e-5)


def test_sampled_rivals_give_about_the_true_ndcg():
    generator = np.random.default_rng(0)
    draws = generator.random((300, 3000))
    histories, targets = (csr_array(has, dtype="f4") for has in (draws < 0.02, draws > 0.998))
    histories, targets = (m[np.diff(targets.indptr) > 0] for m in (histories, targets))
    model = ItemKnn().resolved(histories)
    (top,) = top_k(model, model.fit(histories, 0, Runtime()), Histories.of_matrix(histories), 100)
    contests = Contests.joined([Contests.of([top], histories, targets, generator)])
    np.testing.assert_allclose(
        contests.stands_for.sum(axis=1), 3000 - (histories + targets).sum(axis=1), rtol=1e-4
    )
    ranks, owners = target_ranks(top.every_score, histories, targets), targets.nonzero()[0]
    places = 1 + np.arange(targets.nnz) - targets.indptr[owners]
    found, ideal = (np.bincount(owners, 1 / np.log2(1 + at)) for at in (ranks, places))
    estimate = blending.ndcg(*contests, np.ones((len(found), 1, 2), "f4"))
    np.testing.assert_allclose(estimate, found / ideal, rtol=0.1)
    assert estimate.mean() == pytest.approx(np.mean(found / ideal), rel=0.005)


def test_a_member_has_the_same_say_at_any_scale():
    histories, model = steppers(0)[0], Stepper(step=5)
    (top,) = top_k(model, {}, histories, 100)
    scaled = scales_of(top._replace(scores=1000 * top.scores))
    np.testing.assert_allclose(1000 * scaled, scales_of(top), rtol=1e-5)
    assert not scales_of(top._replace(scores=np.full_like(top.scores, 0.3))).any()


@pytest.mark.parametrize(("personal", "least", "most"), [(True, 0.95, 1), (False, 0.3, 0.7)])
def test_the_weights_follow_the_length_of_a_history(stepper, personal, least, most):
    (train, targets), (histories, truth) = steppers(0), steppers(1)
    members = "stepper/step=20+stepper/step=60+stepper/step=-150"
    text = f"blend:members={members}:sequential=none:personal={personal}"
    model, state = blend_of(text, train, Validation(train, train, targets, is_apart=True))
    (lists,) = top_k(model, state, histories, 1)
    assert least <= recall_at(1, lists.items, truth).mean() <= most


def test_order_is_used_only_where_it_is_known():
    firsts = np.random.default_rng(0).integers(ITEMS, size=600)
    train = Histories.of_lists([[(at + n) % ITEMS for n in range(6)] for at in firsts], ITEMS)
    model, state = blend_of("blend:members=item-knn+popularity", train)
    assert model._summary(state).startswith("the weights for a typical user are markov")
    (lists,) = top_k(model, state, train.keeping(train.ages > 0), 1)
    assert (lists.items[:, 0] == (firsts + 5) % ITEMS).mean() > 0.95
    assert not model._weights(state, Histories.of_matrix(train.matrix))[:, -1].any()
    with pytest.raises(RecbenchError, match="markov needs each user's items in order"):
        blend_of("blend:members=markov", Histories.of_matrix(train.matrix))
    model, state = blend_of("blend:members=markov+item-knn:sequential=none", train)
    (lists,) = top_k(model, state, Histories.of_matrix(train.keeping(train.ages > 0).matrix), 2)
    assert (lists.items == (firsts[:, None] + 5) % ITEMS).any(axis=1).mean() > 0.5


def by_popularity(length):
    generator, chances = np.random.default_rng(0), 1 / np.arange(1, ITEMS + 1)
    lists = [generator.choice(ITEMS, length, False, chances / chances.sum()) for _ in range(1000)]
    return Histories.of_lists(lists, ITEMS)


def test_a_blend_that_drops_its_sequential_members_has_one_set_of_weights(stepper):
    train = by_popularity(5)
    model, state = blend_of("blend:members=popularity+item-knn:sequential=stepper/step=99", train)
    assert "stepper" not in model._summary(state)
    without_order = model.score(state, Histories.of_matrix(train.matrix))
    np.testing.assert_array_equal(model.score(state, train), without_order)


def test_weights_are_chosen_even_if_a_tenth_of_every_history_is_no_item():
    train = Histories.of_matrix(by_popularity(3).matrix)
    model, state = blend_of("blend:members=item-knn+popularity", train)
    assert model._weights(state, train)[:, 1].sum(axis=1).mean() > 0.8


def test_a_length_that_all_training_users_share_has_no_say(stepper):
    """Validation histories are an item shorter than those, and served ones have any length."""
    lists = np.random.default_rng(0).integers(100, size=(400, 1)) + np.array([0, 1, 2, 22])
    lists[::4, -1] += 20
    text = "blend:members=stepper/step=20+stepper/step=40:sequential=none"
    model, state = blend_of(text, Histories.of_lists(lists, ITEMS))
    longer = Histories.of_lists([list(range(at, at + 9)) for at in range(50)], ITEMS)
    (best,) = top_k(model, state, longer, 1)
    assert best.items[:, 0].tolist() == list(range(28, 78))


def test_any_plug_in_can_be_a_shared_member(monkeypatch):
    monkeypatch.setattr(registry, "_ADDED", {})
    recbench.register("awkward", Awkward)
    blend = "blend:members=awkward/some-text=a b+popularity:sequential=none"
    models = ["awkward:some-text=a b", blend]
    assert set(recbench.safer("demo", models=models, seeds=1).model) == set(models)
    member = registry.create("recommender", blend).resolved(steppers(0)[0].matrix)._uses()[0]
    assert (member.some_text, member.sizes, member.path) == ("a b", (64, 32), "a/b+c.npy")


@pytest.mark.parametrize("protocol", ["users", "last"])
def test_a_member_that_the_study_lists_trains_once(cli, tmp_path, monkeypatch, protocol):
    fits, fit = [], ItemKnn.fit
    monkeypatch.setattr(ItemKnn, "fit", lambda *given: fits.append(given[1].nnz) or fit(*given))
    study = "safer", "--data", "demo", "--protocol", protocol, "--models"
    blend = "blend:members=item-knn+popularity:sequential=none"
    assert cli(*study, f"{blend},item-knn", "--out", "both").status == 0
    # Where the validation targets are training pairs, the weights take a fit without them.
    assert len(fits) == len(set(fits)) == (1 if protocol == "users" else 2)
    assert "the weights for a typical user" in (tmp_path / "both/leaderboard.md").read_text()
    records = map(json.loads, (tmp_path / "both/records.jsonl").read_text().splitlines())
    assert all("recall" in record["plot"] for record in records) == (protocol == "users")
    for at, alone in enumerate([blend, "item-knn"]):
        assert cli(*study, alone, "--out", f"alone-{at}").status == 0
        one, both = (pd.read_parquet(tmp_path / out / "rows") for out in (f"alone-{at}", "both"))
        assert one["ndcg@all"].tolist() == both[both.model == alone]["ndcg@all"].tolist()


def test_members_are_spelt_out_and_read_back():
    matrix = steppers(0)[0].matrix
    model = registry.create("recommender", "blend:members=ease/l2=1e+09+rp3beta").resolved(matrix)
    assert model._uses()[0].l2 == 1e9 and "rp3beta/neighbours=500" in model.members
    assert model.resolved(matrix[:3]) == model


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("members=blend", "cannot be a member"),
        ("members=none", "at least one"),
        ("members=ials+eas", "ease"),
        ("members=ials/dims=3", "dim"),
    ],
)
def test_bad_members_are_named(text, cause):
    with pytest.raises(RecbenchError, match=cause):
        registry.create("recommender", f"blend:{text}")
