import math

import pytest

from recbench.options import Span
from recbench.runs.sampler import RANDOM_TRIALS, at_an_edge, suggest
from recbench.store.trials import Searches, Trial

pytest.importorskip("optuna")

SPACE = {"l2": Span(1e-4, 1.0, True), "m": Span(1, 9, False), "dim": [16, 32, 64]}


def test_every_supported_optuna_suggests_the_same_trials():
    trials = [Trial(label="", options={}, value=0)]
    for _ in range(14):
        options = suggest(SPACE, trials)
        value = sum(math.sin(math.log(number)) for number in options.values())
        trials.append(Trial(label="", options=options, value=value))
    assert [tuple(trial.options.values()) for trial in trials[-3:]] == [
        (0.00425, 1, 16),
        (0.0069, 3, 16),
        (0.0787, 9, 16),
    ]


def test_trials_stored_without_a_version_still_open():
    stored = '{"format_version": 1, "trials": {"k": [{"label": "a", "options": {}, "value": 1}]}}'
    assert Searches.model_validate_json(stored).trials["k"][0].optuna == ""


def test_the_random_trials_can_be_chosen_before_any_result():
    known, unknown = ([Trial(label="", options={}, value=value)] for value in (0, None))
    for number in range(RANDOM_TRIALS):
        options = suggest(SPACE, known)
        assert options == suggest(SPACE, unknown)
        known.append(Trial(label="", options=options, value=number))
        unknown.append(Trial(label="", options=options, value=None))


def test_an_edge_is_judged_on_the_ranges_own_scale():
    assert at_an_edge(SPACE, {"l2": 0.001, "m": 2, "dim": 64}) == []
    assert at_an_edge(SPACE, {"l2": 0.00012, "m": 9, "dim": 16}) == ["l2", "m"]
    assert at_an_edge(SPACE, {"l2": 0.7}) == ["l2"]
