import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

from recbench.benchmarks.selective import Selective
from recbench.models.click.neural.trainer import Trainer

TIMINGS = ["latency_ms_per_1k", "train_rows_per_s"]


def quality(folder):
    metrics = pd.read_csv(folder / "metrics.csv").fillna({"setting": ""})
    return metrics[~metrics.metric.isin(TIMINGS)].set_index(["method", "metric", "setting"]).value


@pytest.fixture
def run(cli, own, log, tiny, no_figures):
    def selective(*flags, frame=log, backbone=tiny):
        return cli("selective", *own(frame), "--backbone", backbone, "--out", "out", *flags)

    return selective


def test_every_metric_can_be_recomputed_from_the_rows(cli, tiny, tmp_path):
    done = cli("selective", "--data", "demo", "--backbone", tiny, "--out", "out")
    assert done.status == 0 and "simulated" in done.out and "AUC-90" in done.out
    rows, found = pd.read_parquet(tmp_path / "out/rows"), quality(tmp_path / "out")
    assert list(rows) == [
        "model",
        "method",
        "seed",
        "row",
        "label",
        "probability",
        "uncertainty",
        "recalibrated",
        "recalibrated_with_uncertainty",
    ]
    assert rows.method.nunique() == 11
    for method, group in rows.groupby("method"):
        everything = group.label, group.probability
        assert found[method, "logloss", ""] == pytest.approx(log_loss(*everything))
        alone, with_uncertainty = (log_loss(group.label, group[c]) for c in list(rows)[-2:])
        assert found[method, "recalibrated_logloss", ""] == pytest.approx(alone)
        assert found[method, "uncertainty_gain", ""] == pytest.approx(1 - with_uncertainty / alone)
        assert method not in ("margin", "entropy", "random") or with_uncertainty == alone
        for name, metric in (("auc", roc_auc_score), ("prauc", average_precision_score)):
            assert found[method, name, ""] == pytest.approx(metric(*everything))
            for coverage in (95, 90, 80):
                surest = group.sort_values("uncertainty", kind="stable")
                kept = surest.head(round(coverage / 100 * len(group)))
                gain = 10_000 * (metric(kept.label, kept.probability) - metric(*everything))
                value = found[method, f"delta_{name}_bps", f"coverage={coverage}"]
                assert value == pytest.approx(gain, abs=1e-4)
                kept_auc = roc_auc_score(kept.label, kept.probability)
                assert found[method, "kept_auc", f"coverage={coverage}"] == pytest.approx(kept_auc)
    info = json.loads((tmp_path / "out/run.json").read_text())
    assert info["data"]["counts"]["test"] == len(group)
    assert len(list((tmp_path / "out").glob("*.png"))) == 2


def test_seen_rare_and_unseen_items_are_shown_apart(run, log, tmp_path):
    train, valid, test = log[:-600].copy(), log[-600:-300], log[-300:].reset_index(drop=True)
    train.iloc[:20, train.columns.get_loc("item")] = "rare"
    test.loc[:59, "item"] = ["rare"] * 45 + ["new"] * 15
    valid.to_csv(tmp_path / "valid.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)
    flags = "--valid", "valid.csv", "--test", "test.csv", "--item", "item", "--methods", "count"
    assert run(*flags, frame=train).status == 0
    found, rows = quality(tmp_path / "out")["count"], pd.read_parquet(tmp_path / "out/rows")
    counts = test.item.map(train.item.value_counts()).fillna(0).to_numpy()
    counts = counts[rows.row - rows.row.min()]
    kinds = {"seen": counts > 20, "rare": (counts > 0) & (counts <= 20), "unseen": counts == 0}
    for kind, is_in in kinds.items():
        auc = roc_auc_score(rows.label[is_in], rows.probability[is_in])
        assert found[f"segment_share_{kind}-items", ""] == pytest.approx(is_in.mean())
        assert found[f"segment_auc_{kind}-items", ""] == pytest.approx(auc)
        set_aside = found[f"segment_set_aside_{kind}-items", "coverage=90"]
        assert set_aside == pytest.approx(is_in[270:].sum() / is_in.sum())
    page = (tmp_path / "out/leaderboard.md").read_text()
    titles = "AUC-95", "what the uncertainty adds", "seen, rare and unseen items"
    assert 0 < page.find(titles[0]) < page.find(titles[1]) < page.find(titles[2])
    assert page.count("| Set aside: seen items") == 1


@pytest.mark.parametrize("flags", [("--split", "validation"), ("--backbone", "lightgbm:rounds=5")])
def test_validation_rows_and_trees_are_recalibrated_too(run, tmp_path, flags):
    if "--backbone" in flags:
        pytest.importorskip("lightgbm")
    assert run("--methods", "margin", *flags).status == 0
    assert (quality(tmp_path / "out")["margin", "uncertainty_gain", ""] == 0).all()


def test_methods_share_networks(run, cold_cache):
    run("--methods", "pru:m=3,pru:m=5,ddu,margin,mc-dropout,ensemble:members=2")
    assert len(list(cold_cache.glob("backbones/*/"))) == 3


def test_alone_in_a_new_process_a_method_gets_the_same_numbers(
    run, own, log, tiny, tmp_path, monkeypatch
):
    run("--methods", "random,ddu,mc-dropout")
    monkeypatch.setenv("RECBENCH_CACHE", str(tmp_path / "another"))
    flags = *own(log), "--backbone", tiny, "--methods", "mc-dropout", "--out", "alone"
    subprocess.run([sys.executable, "-m", "recbench", "selective", *flags], check=True)
    assert quality(tmp_path / "alone")["mc-dropout"].equals(quality(tmp_path / "out")["mc-dropout"])


def test_repeating_runs_only_what_is_missing_changed_or_damaged(run, log, tmp_path, monkeypatch):
    ran, original = [], Selective.predict
    monkeypatch.setattr(Selective, "predict", lambda *a: ran.append(a[1].method) or original(*a))
    run("--methods", "margin,count")
    run("--methods", "margin,count")
    run("--methods", "margin,entropy")
    assert ran == ["margin", "count", "entropy"]
    assert set(pd.read_parquet(tmp_path / "out/rows").method) == {"margin", "entropy"}
    run("--methods", "margin,count,entropy", "--coverage", 70)
    assert len(ran) == 3 and len(pd.read_parquet(tmp_path / "out/rows").method.unique()) == 3
    again = quality(tmp_path / "out")
    run("--methods", "margin,count,entropy", "--coverage", 70, "--out", "fresh")
    assert again.equals(quality(tmp_path / "fresh")) and "coverage=70" in again.index.levels[2]
    assert set(TIMINGS) <= set(pd.read_csv(tmp_path / "out/metrics.csv").metric)
    del ran[3:]
    run("--methods", "margin,entropy")
    next((tmp_path / "out/rows").iterdir()).write_bytes(b"cut short")
    run("--methods", "margin,entropy")
    assert len(ran) == 4
    run("--methods", "margin,entropy", frame=log[:-1])
    assert len(ran) == 6 and not list(tmp_path.glob("out/predictions/*"))


def test_test_rows_choose_nothing(run, log, tmp_path, cold_cache):
    tests = [log[:300], log[:300].assign(label=1 - log.label, user="new", item="new", genre="new")]
    for test in tests:
        test.to_csv(tmp_path / "test.csv", index=False)
        assert run("--test", "test.csv", "--methods", "pru", frame=log[300:]).status == 0
    first, second = cold_cache.glob("backbones/*/network.safetensors")
    assert first.read_bytes() == second.read_bytes()
    unseen = pd.read_parquet(tmp_path / "out/rows")
    assert np.isfinite(unseen[["probability", "uncertainty"]]).all(axis=None)
    assert "same uncertainty" in (tmp_path / "out/leaderboard.md").read_text()


def test_training_labels_of_one_class_are_refused(run, log, tmp_path):
    done = run(frame=log.assign(label=0))
    assert done.status == 2 and "class" in done.err
    assert not (tmp_path / "out/leaderboard.md").exists()


def test_a_test_set_of_one_class_leaves_auc_undefined(run, log, tmp_path):
    log[log.label == 0][:100].to_csv(tmp_path / "test.csv", index=False)
    assert run("--test", "test.csv", "--methods", "margin").status == 0
    found = quality(tmp_path / "out")["margin"]
    assert np.isnan(found["auc", ""]) and found["logloss", ""] > 0


def test_a_diverged_cell_is_marked_and_the_others_finish(run, tiny, tmp_path):
    done = run("--methods", "margin", "--backbone", f"{tiny}:lr=1e30")
    assert done.status == 1
    assert "failed" in done.out and "epoch 1" in done.out and "lr=" in done.out
    assert set(pd.read_parquet(tmp_path / "out/rows").model) == {tiny}


def test_a_job_too_large_for_memory_is_refused_before_training(run, monkeypatch):
    run("--methods", "margin")
    monkeypatch.setattr("recbench.uncertainty.training.BYTES_PER_SCORED_ROW", 10**12)
    monkeypatch.delattr(Trainer, "fit")
    done = run("--methods", "pru")
    assert done.status == 2 and "GB of memory" in done.err


def test_a_collapsed_network_is_announced_above_its_table(run):
    done = run("--methods", "margin", "pru", backbone="deepfm:dim=4:hidden=16x64:epochs=3:lr=2")
    before_the_table = done.out.partition("| Method")[0]
    assert "Margin. The network has collapsed" in before_the_table
    assert "collapsed" not in run("--methods", "margin", "pru").out
