import math

import pytest

from recbench.options import Span
from recbench.runs import tuning

pytest.importorskip("optuna")


def test_every_supported_optuna_suggests_the_same_trials():
    ranges = {"l2": Span(1e-4, 1.0, True), "m": Span(1, 9, False), "dim": [16, 32, 64]}
    space = {name: tuning._distribution(values) for name, values in ranges.items()}
    trials = [tuning.Trial(label="", options={}, value=0)]
    for _ in range(14):
        options = tuning._suggest(space, trials)
        value = sum(math.sin(math.log(number)) for number in options.values())
        trials.append(tuning.Trial(label="", options=options, value=value))
    assert [tuple(trial.options.values()) for trial in trials[-3:]] == [
        (0.00425, 1, 16),
        (0.0069, 3, 16),
        (0.0787, 9, 16),
    ]


def test_trials_stored_without_a_version_still_open():
    stored = '{"format_version": 1, "trials": {"k": [{"label": "a", "options": {}, "value": 1}]}}'
    assert tuning.Searches.model_validate_json(stored).trials["k"][0].optuna == ""
