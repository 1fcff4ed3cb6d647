from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from recbench import plugins, registry
from recbench.runtime import Runtime

OLD = Path(__file__).parent / "format-1"
PLUGIN = Path(__file__).parents[3] / "benchmarks" / "weighted_ease.py"
X = (np.random.default_rng(0).random((40, 8)) < 0.4).astype(np.float32)
X[:, 1] = 1


@pytest.fixture(autouse=True)
def no_plugins(monkeypatch):
    monkeypatch.setattr(registry, "_ADDED", {})


def weights():
    model = registry.create("recommender", "weighted-ease:l2=3:power=1")
    return model.fit(csr_array(X), 0, Runtime())["weights"]


def test_it_solves_each_items_weighted_regression():
    others, weighted = X[:, 1:], X[:, 1:].T * X.sum(1).mean() / X.sum(1)
    expected = np.linalg.solve(weighted @ others + 3 * np.eye(7), weighted @ X[:, 0])
    np.testing.assert_allclose(weights()[:, 0], [0, *expected], atol=1e-5)


def test_the_plug_in_of_the_first_release_takes_the_name_and_agrees():
    built_in = weights()
    plugins.load_files([PLUGIN])
    assert registry.entry("recommender", "weighted-ease").origin == "the file weighted_ease.py"
    np.testing.assert_array_equal(weights(), built_in)


@pytest.mark.parametrize("plugin", [(), ("--plugin", PLUGIN)])
def test_a_model_saved_with_that_plug_in_opens_with_it_or_without(cli, plugin):
    done = cli(
        "recommend", OLD / "weighted-ease", OLD / "log.csv", "--k", 2, "--out", "new.csv", *plugin
    )
    assert done.status == 0 and "changed" not in done.err
    old = pd.read_csv(OLD / "weighted-ease.csv")
    pd.testing.assert_frame_equal(pd.read_csv("new.csv")[old.columns], old)


def test_a_model_opens_with_what_fitted_it_when_a_plug_in_takes_its_name(cli):
    source = PLUGIN.read_text().replace('"weighted-ease"', '"item-knn"')
    Path("mine.py").write_text(source)
    fit = (
        "fit",
        "--data",
        OLD / "log.csv",
        "--user",
        "user",
        "--item",
        "item",
        "--model",
        "item-knn",
    )
    assert cli(*fit, "--out", "built-in").status == 0
    assert cli(*fit, "--out", "plugged", "--plugin", "mine.py").status == 0
    assert cli("recommend", "built-in", OLD / "log.csv", "--out", "a.csv").status == 0
    registry._ADDED.clear()
    refused = cli("recommend", "plugged", OLD / "log.csv", "--out", "b.csv")
    assert "needs the plug-in 'item-knn'" in refused.err
