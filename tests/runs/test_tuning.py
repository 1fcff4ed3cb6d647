import json
from importlib.metadata import version

import pandas as pd
import pytest

from recbench.runs.tuning import Tuner
from recbench.store.trials import best_of, read_searches

pytest.importorskip("optuna")

TINY = "deepfm:dim=4:hidden=16:epochs=1:batch=2048"


def trials(folder):
    return list(json.loads((folder / "tuning.json").read_text())["trials"].values())


def test_the_printed_string_reproduces_the_best_value(cli, tmp_path):
    flags = "--data", "demo", "--alpha", 0.5
    done = cli("tune", *flags, "--models", "ials:epochs=2,ease", "--trials", 3, "--out", "tune")
    searches = trials(tmp_path / "tune")
    assert [len(search) for search in searches] == [3, 3]
    assert {trial["optuna"] for trial in searches[0]} == {version("optuna")}
    best = max(searches[0], key=lambda trial: trial["value"])
    assert best["label"] in done.out and best["label"].startswith("ials:epochs=2")
    cli("safer", *flags, "--models", best["label"], "--split", "validation", "--out", "check")
    metrics = pd.read_csv(tmp_path / "check/metrics.csv").set_index("metric")
    assert metrics.value["ndcg@all"] == pytest.approx(best["value"])


def test_a_recommender_is_tuned_under_the_protocol_that_will_test_it(cli, tmp_path):
    flags = "--data", "demo", "--protocol", "time", "--alpha", 1
    search = "--models", "markov", "--metric", "recall@20", "--trials", 1
    assert cli("tune", *flags, *search, "--out", "tune").status == 0
    ((trial,),) = trials(tmp_path / "tune")
    cli("safer", *flags, "--models", trial["label"], "--split", "validation", "--out", "check")
    metrics = pd.read_csv(tmp_path / "check/metrics.csv").set_index("metric")
    assert metrics.value["recall@20"] == pytest.approx(trial["value"])


def test_a_search_resumes_as_if_unbroken_and_keeps_typed_options(cli, tmp_path, monkeypatch):
    flags = "tune", "--data", "demo", "--methods", "laplace:ridge=2", "--backbone", TINY
    cli(*flags, "--trials", 3, "--out", "whole")
    cli(*flags, "--trials", 2, "--out", "parts")
    tried, original = [], Tuner.jobs
    monkeypatch.setattr(Tuner, "jobs", lambda *a: tried.append(a[1]) or original(*a))
    assert cli(*flags, "--trials", 3, "--out", "parts").status == 0
    assert tried == [2] and list(trials(tmp_path / "parts")[0][2]["options"]) == ["prior"]
    assert trials(tmp_path / "parts") == trials(tmp_path / "whole")


def test_test_labels_do_not_move_the_objective(cli, tmp_path):
    log = pd.DataFrame({"id": [n % 7 for n in range(600)], "y": [n % 7 < 3 for n in range(600)]})
    log.to_csv(tmp_path / "log.csv", index=False)
    for test in (log[:300], log.assign(y=~log.y)[:300]):
        test.to_csv(tmp_path / "test.csv", index=False)
        files = "--data", "log.csv", "--test", "test.csv", "--label", "y"
        cli("tune", *files, "--backbone", TINY, "--trials", 2, "--out", "tune")
    first, second = trials(tmp_path / "tune")
    assert first == second and first[0]["value"] is not None


def test_mixed_kinds_are_refused(cli):
    done = cli("tune", "--methods", "pru", "--models", "ials")
    assert done.status == 2 and "one kind" in done.err


def test_a_collapsed_network_is_chosen_only_if_all_are(cli, tmp_path, monkeypatch):
    flags = "tune", "--data", "demo", "--methods", "laplace", "--backbone", TINY, "--trials", 2
    monkeypatch.setattr("recbench.uncertainty.collapse.MOST_DEAD", -1)
    done = cli(*flags, "--out", "tune")
    (search,) = read_searches(tmp_path / "tune/tuning.json").trials.values()
    worse, better = sorted(search, key=lambda trial: trial.value)
    assert done.status == 0 and worse.collapsed and best_of(search) is better
    worse.collapsed = False
    assert best_of(search) is worse
