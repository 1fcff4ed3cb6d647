"""The trainer that neural recommenders share, driven by a plug-in."""

import numpy as np
import pytest
import torch
from torch import nn

import recbench
from recbench import registry
from recbench.benchmarks.recommending import timed_fit
from recbench.data.interactions.histories import Histories
from recbench.errors import DivergedError, RecbenchError, ShortageError
from recbench.models.neural.randomness import seeded
from recbench.models.ranking.fitting import epochs, fitted
from recbench.models.ranking.neural import multinomial
from recbench.models.ranking.neural.batches import batches
from recbench.models.ranking.neural.trainer import Trainer, training
from recbench.runtime import Runtime
from recbench.splits.validation import Validation
from recbench.testing.recommenders import ITEMS, RecommenderContract, in_some_order, tastes

TRAIN = in_some_order(tastes(64, seed=0)[0])
BUILT_IN = [
    "sasrec:dim=16:heads=2:blocks=2:negatives=20:input_dropout=0",
    "mult-vae:hidden=16:dim=4",
]


class Network(nn.Sequential):
    def forward(self, batch):
        return super().forward(batch.matrix)


class Denoiser(recbench.NeuralRecommender):
    def network(self, items):
        return Network(nn.Dropout(0.5), nn.Linear(items, 4), nn.Linear(4, items))

    def losses(self, network, batch):
        return -batch.mean_by_user(network(batch).log_softmax(1)[batch.users, batch.items])


class TestAPlugIn(RecommenderContract):
    model = Denoiser(lr=0.03, epochs=8)


class TestMultVae(RecommenderContract):
    component = "mult-vae:hidden=32:dim=8:lr=0.01:epochs=8"


class TestMultVaeForTheTail(RecommenderContract):
    component = "mult-vae:hidden=32:dim=8:lr=0.01:epochs=8:alpha=0.3"


def trainer_for(model, train=TRAIN):
    model = registry.create("recommender", model) if isinstance(model, str) else model
    return Trainer(model.resolved(train.matrix), train, 0, Runtime())


def test_a_batch_describes_its_users_as_their_histories_do():
    histories = Histories.of_lists([[3, 1], [0, 4, 2, 1], [2, 0], [1, 3, 0]], 5)
    _, batch = batches(histories, 3, "cpu", step=7)
    own = histories[2:]
    assert (len(batch), batch.longest, batch.step) == (2, 3, 8)
    for name in ("items", "starts", "lengths", "users", "ages"):
        assert getattr(batch, name).tolist() == getattr(own, name).tolist()
    assert batch.matrix.tolist() == own.matrix.toarray().tolist()
    assert batch.mean_by_user(batch.items * 3.0).tolist() == [3, 4]
    earlier, following = batch.shifted()
    assert (earlier.items.tolist(), earlier.starts.tolist()) == ([2, 1, 3], [0, 1, 3])
    assert following.tolist() == [0, 3, 0]


@pytest.mark.parametrize("is_apart", [True, False])
def test_the_best_epoch_is_kept_or_trained_to_again_on_all_the_pairs(monkeypatch, is_apart):
    scores, pairs, kept = iter([0.1, 0.3, 0.2, 0.25]), [], []
    monkeypatch.setattr(Trainer, "validate", lambda *_: next(scores))
    model = Denoiser(patience=2).resolved(TRAIN.matrix)
    validation = Validation.within(TRAIN)._replace(is_apart=is_apart)
    for trainer in training(model, TRAIN, validation, 0, Runtime()):
        pairs.append(len(trainer.examples.items))
        kept.append(trainer.averaged[1].weight.clone())
    assert pairs == [9 * 64] * 4 + [10 * 64] * 2 * (not is_apart)
    assert kept[3].equal(kept[1]) and not kept[2].equal(kept[1])
    afresh = trainer_for(model)
    afresh.run_epoch(), afresh.run_epoch()
    assert kept[-1].equal(afresh.averaged[1].weight) != is_apart


def test_without_validation_users_it_trains_for_all_its_epochs():
    train = TRAIN.keeping(TRAIN.ages == 0)
    assert len(list(epochs(Denoiser(epochs=7).resolved(train.matrix), train, 0, Runtime()))) == 7


def test_without_averaging_the_latest_weights_are_kept():
    for average in (0, 3):
        trainer = trainer_for(Denoiser(average=average))
        trainer.run_epoch()
        assert trainer.averaged[1].weight.equal(trainer.network[1].weight) == (average == 0)


def test_a_narrow_kernel_trains_the_worst_share_alone_and_alpha_1_everyone():
    losses = torch.from_numpy(np.random.default_rng(0).permutation(64) * 0.1)
    for alpha in (0.25, 1):
        trainer = trainer_for(Denoiser(alpha=alpha, bandwidth=1e-3))
        trainer.losses = losses
        expected = (losses >= losses.quantile(1 - alpha)) / alpha
        torch.testing.assert_close(trainer.user_weights(), expected, atol=1e-3, rtol=0)


def test_alpha_lowers_the_loss_of_a_minority():
    class Biases(Denoiser):
        def network(self, items):
            return Network(nn.Dropout(1.0), nn.Linear(items, items))

    train, worst = Histories.of_lists([[0, 1]] * 90 + [[2, 3]] * 10, 4), {}
    for alpha in (1, 0.1):
        trainer = trainer_for(Biases(alpha=alpha, lr=0.03), train)
        for _ in range(20):
            trainer.run_epoch()
        worst[alpha] = float(trainer.losses[90:].mean())
    assert worst[1] == pytest.approx(-np.log(0.05), abs=0.2)
    assert worst[0.1] < 0.7 * worst[1]


def test_mult_vae_at_alpha_1_has_the_papers_loss():
    train = TRAIN.keeping(TRAIN.ages < 2 + TRAIN.users % 8)
    trainer = trainer_for("mult-vae:hidden=16:dim=4:dropout=0:beta=0.3:anneal=0", train)
    network, (batch,) = trainer.network, batches(train, 64, "cpu")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        found = (trainer.model.losses(network, batch) * trainer.user_weights()).sum()
        torch.manual_seed(0)
        noise = torch.randn(64, 4)
    rows = nn.functional.normalize(batch.matrix)
    mean, log_variance = network.to_code((rows @ network.items + network.bias).tanh()).chunk(2, 1)
    code = torch.distributions.Normal(mean, (log_variance / 2).exp())
    logits = network.to_items(network.from_code(mean + noise * code.stddev).tanh())
    divergence = torch.distributions.kl_divergence(code, torch.distributions.Normal(0, 1))
    expected = 0.3 * divergence.sum() - (logits.log_softmax(1) * batch.matrix).sum()
    torch.testing.assert_close(found * train.lengths.mean(), expected)


@pytest.mark.parametrize("block", [7, ITEMS, 4096])
def test_the_softmax_by_blocks_has_the_values_and_gradients_of_its_twin(block, monkeypatch):
    monkeypatch.setattr(multinomial, "ITEMS_PER_BLOCK", block)
    (batch,) = batches(TRAIN.keeping(TRAIN.ages < 2 + TRAIN.users % 8), 64, "cpu")
    found = []
    for function in (multinomial.log_probabilities, multinomial.plain_log_probabilities):
        with seeded(block):
            layer, hidden = nn.Linear(5, ITEMS), (30 * torch.randn(64, 5)).requires_grad_()
            shares = torch.rand(len(batch.items))
        layer.weight.grad, layer.bias.grad = torch.ones(ITEMS, 5), torch.ones(ITEMS)
        (values := function(hidden, layer, batch)).backward(shares)
        found.append([values, hidden.grad, layer.weight.grad, layer.bias.grad])
    assert found[0][0].grad_fn.name() != found[1][0].grad_fn.name()
    torch.testing.assert_close(*found, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("label", BUILT_IN)
def test_the_callers_random_numbers_neither_change_nor_matter(label):
    model, found = registry.create("recommender", f"{label}:epochs=3").resolved(TRAIN.matrix), []
    for draws in (0, 5):
        passes = epochs(model, TRAIN, 0, Runtime())
        for _ in range(3):
            torch.rand(draws)
            before = torch.get_rng_state()
            scores = model.score(next(passes)(), TRAIN)
            assert torch.get_rng_state().equal(before)
        found.append(scores)
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("label", BUILT_IN)
def test_no_step_waits_for_the_device(leave_the_cpu, watch, label):
    leave_the_cpu()
    waits = []
    for batch in (64, 8):
        trainer = trainer_for(f"{label}:batch={batch}:alpha=0.3")
        with watch:
            trainer.run_epoch()
        waits.append(len(watch.waits) - sum(waits))
    assert trainer.steps == 8
    assert waits[0] == waits[1]


@pytest.mark.parametrize("label", BUILT_IN)
def test_the_code_for_cuda_trains_the_cpus_model(leave_the_cpu, label):
    train = TRAIN.keeping(TRAIN.ages < 2 + TRAIN.users % 8)
    model = registry.create("recommender", f"{label}:dropout=0:batch=8:epochs=4:alpha=0.3")
    model = model.resolved(train.matrix)
    expected = model.score(fitted(model, train, 0, Runtime()), TRAIN)
    leave_the_cpu()
    found = model.score(fitted(model, train, 0, Runtime()), TRAIN)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("label", BUILT_IN)
def test_a_step_keeps_every_tensor_on_the_device(label):
    """On torch's meta device, as on a GPU, a tensor left on the CPU is an error."""
    model = registry.create("recommender", label).resolved(TRAIN.matrix)
    network, batch = model.network(ITEMS).to("meta"), next(batches(TRAIN, 16, "meta"))
    model.losses(network, batch).sum().backward()
    assert network(batch).is_meta and all(weight.grad.is_meta for weight in network.parameters())


def test_a_plug_in_that_needs_long_histories_survives_the_warm_up(monkeypatch):
    monkeypatch.setattr(Denoiser, "examples", lambda _, users: users[users.lengths > 8])
    model = Denoiser(epochs=2).resolved(TRAIN.matrix)
    assert len(timed_fit(model, TRAIN, 0, Runtime()).epoch_seconds) > 2


def test_a_user_with_no_item_gets_the_most_popular():
    model = Denoiser(epochs=1).resolved(TRAIN.matrix)
    scores = model.score(fitted(model, TRAIN, 0, Runtime()), Histories.of_lists([[1], []], ITEMS))
    assert scores[1].tolist() == TRAIN.matrix.sum(axis=0).tolist()


@pytest.mark.parametrize("label", ["sasrec:dim=2048", "mult-vae"])
def test_a_network_too_large_for_memory_is_refused_unbuilt(label):
    matrix = Histories.of_lists([[0, 1]], 10**9).matrix
    with pytest.raises(ShortageError, match=r"1,000,000,000 items needs about .* Lower its"):
        registry.create("recommender", label).resolved(matrix).require_room(matrix)


@pytest.mark.parametrize(
    ("method", "broken", "error", "message"),
    [
        ("losses", lambda _, network, batch: network(batch).mean(), RecbenchError, "each user"),
        ("losses", lambda _, network, batch: network(batch)[:, 0] / 0, DivergedError, "epoch 1"),
        ("network", lambda _, items: Network(nn.Linear(items, 99)), RecbenchError, "every item"),
        ("examples", lambda _, histories: histories[:0], RecbenchError, "nothing to learn"),
    ],
)
def test_a_broken_plug_in_is_told_what_is_wrong(monkeypatch, method, broken, error, message):
    monkeypatch.setattr(Denoiser, method, broken)
    with pytest.raises(error, match=message):
        fitted(Denoiser().resolved(TRAIN.matrix), TRAIN, 0, Runtime())
