import runpy
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from recbench import registry
from recbench.runtime import Runtime

PLUGIN = Path(__file__).parents[3] / "benchmarks" / "weighted_ease.py"


def test_it_solves_each_items_weighted_regression(monkeypatch):
    monkeypatch.setattr(registry, "_ADDED", {})
    model = runpy.run_path(str(PLUGIN))["WeightedEase"](l2=3, power=1)
    x = (np.random.default_rng(0).random((40, 8)) < 0.4).astype(np.float32)
    x[:, 1] = 1
    found = model.fit(csr_array(x), 0, Runtime())["weights"]

    others, weighted = x[:, 1:], x[:, 1:].T * x.sum(1).mean() / x.sum(1)
    expected = np.linalg.solve(weighted @ others + 3 * np.eye(7), weighted @ x[:, 0])
    np.testing.assert_allclose(found[:, 0], [0, *expected], atol=1e-5)
