"""The figures of the SAFER2 authors' program, once its faults are mended, and the defaults."""

import numpy as np
import pytest
from scipy.sparse import random_array

from recbench import registry
from recbench.benchmarks.recommending import ranked_lists
from recbench.data.interactions.load import load_interactions
from recbench.data.spec import DataSpec
from recbench.evaluation.metrics.ranking import recall_at, tail_size
from recbench.runtime import Runtime
from recbench.splits.users import HeldOutUsers


def validated(source, text):
    data = HeldOutUsers().split(load_interactions(DataSpec(source=str(source))))
    matrix, runtime = data.train("validation"), Runtime()
    users = data.held_out("validation").with_targets()
    model = registry.create("recommender", text).resolved(matrix)
    with runtime.applied():
        state = model.fit(matrix, 0, runtime)
        lists = ranked_lists(model, state, users.histories, 50)

    def recall(k, alpha):
        values = np.sort(recall_at(k, lists, users.targets))
        return values[: tail_size(len(values), alpha)].mean()

    figures = recall(20, 1), recall(20, 0.3), recall(50, 1), recall(20, 0.1)
    return figures, model.diagnostics(state)


@pytest.mark.parametrize(
    ("text", "expected", "tolerance"),
    [
        ("ials", [0.346, 0.119, 0.474], 0.004),
        ("erm-mf", [0.347, 0.117, 0.473], 0.004),
        ("cvar-mf", [0.340, 0.112, 0.459], 0.008),
        ("safer2pp:block=16", [0.355], 0.004),
        ("ialspp:block=16", [0.3465], 0.004),
        ("ease", [0.3506, 0.120], 0.0005),
        ("popularity", [0.172], 0.0005),
    ],
)
def test_recall_on_ml_1m(real_data, text, expected, tolerance):
    figures, _ = validated(real_data("ml-1m-split"), text)
    assert figures[: len(expected)] == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("text", "expected", "xi", "objective"),
    [
        ("safer2", [0.355, 0.126, 0.481, 0.021], 0.3704, 0.52728),
        ("safer2:dim=128", [0.364, 0.139], 0.3488, 0.5239),
    ],
)
def test_safer2_reaches_the_same_optimum(real_data, text, expected, xi, objective):
    figures, found = validated(real_data("ml-1m-split"), text)
    assert figures[: len(expected)] == pytest.approx(expected, abs=0.004)
    assert found["xi"] == pytest.approx(xi, abs=2e-4)
    assert found["objective"] == pytest.approx(objective, abs=5e-5)
    assert found["mean_weight"] == pytest.approx(0.3, abs=1e-5)


@pytest.mark.parametrize("text", ["safer2", "ials", "erm-mf", "cvar-mf", "ease"])
def test_scaled_defaults_are_far_ahead_of_popularity(text):
    assert validated("demo", text)[0][0] > 1.5 * validated("demo", "popularity")[0][0]


def test_published_settings_follow_the_size_and_yield_to_the_user():
    like_ml_1m = random_array((4034, 3480), density=0.0275, format="csr", dtype=np.float32, rng=0)
    model = registry.create("recommender", "safer2:l2=0.5").resolved(like_ml_1m)
    assert (model.dim, model.epochs, model.beta, model.l2) == (32, 50, 0.004, 0.5)
    assert None not in model.model_dump().values()
