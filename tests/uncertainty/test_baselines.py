"""Laplace on unseen ids, and knn and evidential against their definitions."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from torch.distributions import Beta, kl_divergence
from torch.testing import assert_close

from recbench import registry
from recbench.data.clicks.vocabulary import Vocabulary
from recbench.models.click.neural.examples import EncodedExamples
from recbench.models.click.neural.sensitivity import Sensitivity
from recbench.testing.clicks import SMALL, MethodContract, demo_rows
from recbench.uncertainty.base import Predictor
from recbench.uncertainty.evidential import EvidentialLoss
from recbench.uncertainty.training import evidence_of


def fitted(method):
    return MethodContract().fit(labels=(f"deepfm:{SMALL}", method))


def ids_of(part):
    return torch.cat([ids for ids, _ in EncodedExamples(demo_rows()[part], "cpu").batches()])


@pytest.mark.parametrize(("method", "holds"), [("laplace", True), ("laplace:slopes=row", False)])
def test_laplace_is_less_sure_of_an_unseen_item_than_of_a_rare_one(method, holds):
    """For a new user, in a network whose first layer is off where all embeddings are zero."""
    (train, valid, _), network = demo_rows(), fitted("margin").networks[0]
    torch.nn.init.constant_(network.body.layers[0].linear.bias, -1e-3)
    backbone = registry.create("backbone", "deepfm").resolved(len(train), "cpu")
    evidence = evidence_of(backbone, train, valid, 0, "cpu")
    predictor = Predictor.fit(registry.create("method", method), [network], evidence)
    items = np.arange(*train.encoder.layout.offsets[1:3])
    rare = items[train.counts[items] <= 20]  # the first is the unseen item
    rows = Vocabulary.of(train.encoder).unseen_row().repeat(len(rare), axis=0)
    rows[:, 1] = rare
    unseen, *others = predictor.predict([torch.from_numpy(rows)])[1]
    assert len(others) > 100 and (unseen >= np.mean(others)) == holds


def test_laplace_carries_each_variance_by_its_fields_mean_squared_slope():
    predictor, tables = fitted("laplace"), fitted("laplace:slopes=row").state
    batch, layout = Sensitivity(predictor.networks[0], ids_of(0)), demo_rows()[0].encoder.layout
    shares = predictor.networks[0].embedding.shares(batch.ids).square()
    bend = batch.logits.sigmoid() * (1 - batch.logits.sigmoid())
    expected = tables["weight_variances"].clone()
    for field, (ids, columns) in enumerate(
        zip(pairwise(layout.offsets), pairwise(layout.columns), strict=True)
    ):
        weights = bend * shares[:, slice(*columns)].sum(1)
        mean = weights @ batch.slopes()[:, field].square() / weights.sum()
        expected[slice(*ids)] += tables["vector_variances"][slice(*ids)] @ mean
        assert expected[slice(*ids)].argmax() == 0  # the unseen id
    assert_close(predictor.state["id_variances"], expected.detach(), rtol=1e-3, atol=0)


@pytest.mark.parametrize("k", [1, 7, 10_000])
def test_knn_is_the_distance_to_the_kth_training_row(monkeypatch, k):
    monkeypatch.setattr("recbench.uncertainty.knn.MOST_DISTANCES", 6000 * 30)
    predictor, scored = fitted(f"knn:k={k}:sample=6000:features=hidden"), ids_of(2)[:100]
    train, test = (
        normalize(predictor.networks[0](ids).features.detach().double())
        for ids in (ids_of(0), scored)
    )
    expected = NearestNeighbors(n_neighbors=min(k, 6000)).fit(train).kneighbors(test)[0][:, -1]
    np.testing.assert_allclose(predictor.predict([scored])[1], expected, atol=5e-4)


def test_knn_keeps_only_its_sample():
    assert len(fitted("knn:sample=100").state["points"]) == 100


@pytest.mark.parametrize("risk", ["log", "digamma", "squared"])
def test_the_evidential_loss_is_the_risk_under_the_beta_and_an_annealed_divergence(risk):
    torch.manual_seed(0)
    outputs, labels = torch.randn(20, 2).double(), (torch.arange(20) % 2).double()
    loss = EvidentialLoss(risk=risk, kl=0.5, anneal=10)
    click, no_click = loss.concentrations(outputs)
    rates = Beta(click, no_click).sample([20_000])
    right = rates.where(labels == 1, 1 - rates)
    risks = {"log": -right.mean(0).log(), "digamma": -right.log().mean(0)}
    risks["squared"] = 2 * (1 - right).square().mean(0)
    one = torch.ones_like(click)
    misleading = Beta(one.where(labels == 1, click), no_click.where(labels == 1, one))
    expected = risks[risk] + 0.5 * 0.4 * kl_divergence(misleading, Beta(one, one))
    assert_close(loss.per_row(outputs, labels, epoch=4), expected, rtol=0.03, atol=0)
    assert loss.per_row(1e4 * outputs.float(), labels, epoch=99).isfinite().all()


@pytest.mark.parametrize("side", [1, -1])
def test_evidence_that_overshot_its_cap_is_pulled_back(side):
    outputs = torch.tensor([[0.0, side * 100.0]] * 2, requires_grad=True)
    loss = EvidentialLoss(risk="digamma", kl=0.001, anneal=10)
    loss.per_row(outputs, torch.tensor([0.0, 1.0]), epoch=1).sum().backward()
    assert (side * outputs.grad[:, 1] > 1e-3).all()


def test_evidential_predicts_the_betas_mean_and_its_lack_of_evidence():
    predictor, ids = fitted("evidential"), ids_of(2)
    network = predictor.networks[0]
    click, no_click = network.loss.concentrations(network.outputs(ids).detach())
    probability, uncertainty = predictor.predict([ids])
    np.testing.assert_allclose(probability, click / (click + no_click), rtol=1e-5)
    np.testing.assert_allclose(probability, network(ids).logit.detach().sigmoid(), rtol=1e-5)
    np.testing.assert_allclose(uncertainty, 2 / (click + no_click), rtol=1e-5)
