import numpy as np
import pytest
from torch import nn

import recbench
from recbench import RecbenchError, registry
from recbench.data.clicks.load import load_clicks
from recbench.data.spec import DataSpec
from recbench.models.click.neural.sizing import measured_size
from recbench.testing.clicks import MethodContract
from recbench.uncertainty.training import cache_bytes, check_pair, require_room, suits


class Pairwise(nn.Module):
    """Few weights, and an activation for every pair of inputs."""

    def forward(self, inputs):
        return (inputs[:, :, None] * inputs[:, None]).tanh().mean(2)[:, :8]


class Wide(recbench.Backbone):
    kind: str = "weights"

    def body(self, inputs):
        return nn.Linear(inputs, 10**9) if self.kind == "weights" else Pairwise()


class Old(recbench.Method):
    def score(self, networks, state, inputs):
        raise NotImplementedError


class LogitOnly(Old):
    needs = ()


@pytest.fixture
def table(tmp_path, monkeypatch):
    """100 columns, on a machine with 4 GB free."""
    monkeypatch.setattr("recbench.runtime.available_memory", lambda: 4e9)
    monkeypatch.setattr(registry, "_ADDED", {})
    recbench.register("wide", Wide)
    lines = [",".join(f"c{n}" for n in range(101)), *(f"{n % 2}" + ",a" * 100 for n in range(300))]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    return load_clicks(DataSpec(source=str(tmp_path / "a.csv"), label="c0"))


@pytest.mark.parametrize(
    ("backbone", "method"),
    [
        ("dcnv2:dim=1024", "margin"),
        ("deepfm:dim=1024:hidden=9999", "margin"),
        ("deepfm:hidden=9999", "ensemble:members=100"),
        ("deepfm:hidden=9999", "ddu"),
        ("deepfm", "sngp:features=8192"),
        ("wide", "margin"),
        ("wide:kind=activations", "margin"),
    ],
)
def test_what_would_not_fit_is_refused_before_it_is_built(table, backbone, method):
    with pytest.raises(RecbenchError, match=r"100 columns .* needs about .* GB"):
        require_room(table, [backbone], [method], 100)


def test_ordinary_models_fit(table):
    backbones = ["dcnv2", "deepfm:hidden=9999", "wide:kind=activations:dim=1", "lightgbm"]
    require_room(table, backbones, ["margin", "ensemble"], 100)
    one = cache_bytes(table, ["dcnv2"], ["margin", "entropy"])
    assert one == pytest.approx(4 * (2 * 1600**2 + 1600 * 200 + 200**2), rel=0.01)
    assert cache_bytes(table, ["dcnv2"], ["margin", "ensemble", "pru"]) == 6 * one


@pytest.mark.parametrize("label", ["deepfm:hidden=300x20", "dcnv2:cross_layers=3"])
def test_the_formulas_agree_with_a_measurement(label):
    backbone = registry.create("backbone", label)
    formula, measured = backbone.body_size(400), measured_size(backbone.body, 400)
    assert (formula.weights, formula.features) == (measured.weights, measured.features)
    assert 1 <= formula.per_row / measured.per_row < 1.5


@pytest.mark.parametrize(
    ("method", "backbone"),
    [
        ("mc-dropout:passes=1000000000", "deepfm"),
        ("margin", "deepfm:epochs=1000000000:patience=1000000000"),
        ("margin", "deepfm:hidden=" + "x".join("8" * 101)),
        ("margin", "lightgbm:rounds=1000000000"),
    ],
)
def test_options_have_limits(method, backbone):
    with pytest.raises(RecbenchError, match="should"):
        check_pair(method, backbone)


def test_a_plug_in_needs_a_network_unless_it_says_otherwise(monkeypatch):
    monkeypatch.setattr(registry, "_ADDED", {})
    recbench.register("old", Old)
    recbench.register("logit-only", LogitOnly)
    assert suits("old", "deepfm") and suits("logit-only", "lightgbm")
    with pytest.raises(RecbenchError, match=r"needs = \(\)"):
        check_pair("old", "lightgbm")


@pytest.mark.parametrize("method", ["rank-risk:prior=1e300", "laplace:prior=1e-320"])
def test_a_prior_beyond_float32_gives_finite_scores(method):
    contract = MethodContract()
    fitted = contract.fit(labels=("deepfm:epochs=1:dim=2:hidden=4:batch=2048", method))
    assert np.isfinite(contract.predict(fitted)).all()
