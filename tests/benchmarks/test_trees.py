import pytest

import recbench

pytest.importorskip("lightgbm")

TREES = {"label": "label", "backbone": "lightgbm:rounds=5:lr=0.5", "threads": 1, "quiet": True}


def test_selective_runs_the_default_methods_that_need_no_network(log):
    metrics = recbench.selective(log, **TREES)
    aucs = metrics[metrics.metric == "auc"].set_index("method").value
    assert set(aucs.index) == {"ensemble", "random", "entropy", "margin", "count"}
    assert (aucs > 0.75).all()


def test_a_named_method_that_needs_a_network_is_refused(log):
    with pytest.raises(recbench.RecbenchError, match="pru needs a network's hidden features"):
        recbench.selective(log, methods="pru", **TREES)


def test_ood_finds_a_new_genre_and_has_no_noisy_variant(log, tmp_path):
    out = tmp_path / "out"
    flags = {"methods": "novelty", "holdout": "genre:1", "item": "item", "out": out}
    metrics = recbench.ood(log, **flags, **TREES)
    assert not (metrics.metric + metrics.setting.fillna("")).str.contains("noisy").any()
    assert metrics[metrics.metric.str.contains("auroc")].value.min() > 0.9
    assert (out / "report.html").exists() and not list(out.glob("tsne*"))


@pytest.mark.parametrize("retrain", ["scratch", "warm"])
def test_active_learning_retrains(log, retrain):
    flags = {"methods": "entropy", "steps": 2, "step_size": 200, "item": "item"}
    metrics = recbench.active(log, retrain=retrain, **flags, **TREES)
    curve = metrics[(metrics.method == "entropy") & (metrics.metric == "auc_cold")]
    steps = curve[curve.setting.str.contains("step")].value
    assert len(steps) == 3 and steps.iloc[-1] > steps.iloc[0]
