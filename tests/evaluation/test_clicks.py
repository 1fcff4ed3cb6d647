import gc
import math
import weakref
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn import metrics

from recbench.evaluation.metrics.base import measure_all, metrics_for
from recbench.evaluation.metrics.clicks import CalibrationError, LogLoss
from recbench.evaluation.metrics.correlations import ExcessLoss
from recbench.evaluation.metrics.ood import Detection
from recbench.evaluation.metrics.segments import SegmentAuc, SegmentSetAside
from recbench.evaluation.predictions import Truth
from recbench.evaluation.probabilities import log_losses, margin
from recbench.evaluation.roc import Ranking, auc
from recbench.evaluation.selection import Selection

seeds = st.integers(0, 10_000)


def tied_rows(seed, rows=200):
    rng = np.random.default_rng(seed)
    probability = rng.integers(1, 20, rows) / 20
    return (rng.random(rows) < probability).astype(np.uint8), probability, rng.integers(0, 6, rows)


def smooth_rows(rows):
    rng = np.random.default_rng(0)
    probability = rng.beta(2, 5, rows)
    labels = (rng.random(rows) < probability).astype(np.uint8)
    return labels, probability, margin(probability, 0.3) + rng.normal(size=rows)


def measured(labels, probability, uncertainty, coverages, rate=0.5, weights=None, **more):
    scored = Selection(Truth(labels, weights=weights), probability, uncertainty, rate, **more)
    return {(m.metric, str(m.setting)): m for m in measure_all(scored, {"coverage": coverages})}


@given(seeds)
def test_metrics_agree_with_scikit_learn_under_ties_and_weights(seed):
    labels, probability, weights = tied_rows(seed)
    ranking = Ranking(Truth(labels, weights=weights / 7), probability)
    curve, weighted = ranking.curve(), {"y_score": probability, "sample_weight": weights}
    assert curve.auc == pytest.approx(metrics.roc_auc_score(labels, **weighted))
    expected = metrics.average_precision_score(labels, **weighted)
    assert curve.average_precision == pytest.approx(expected)
    false, true, _ = metrics.roc_curve(labels, **weighted, drop_intermediate=False)
    assert curve.false_positive_rate(0.9501) == pytest.approx(false[true >= 0.9501][0])
    expected = metrics.log_loss(labels, probability, sample_weight=weights)
    assert LogLoss().measure(ranking).value == pytest.approx(expected)


def test_a_weight_of_two_is_a_repeated_row():
    columns = smooth_rows(3000)
    weights = np.random.default_rng(1).integers(0, 4, 3000)
    weighted = measured(*columns, [90], weights=weights.astype(float))
    repeated = measured(*(column.repeat(weights) for column in columns), [90])
    for key, measure in repeated.items():
        assert weighted[key].value == pytest.approx(measure.value, abs=1e-3), key


@given(seeds)
def test_row_order_changes_no_selective_measure(seed):
    columns = tied_rows(seed)
    shuffle = np.random.default_rng(seed).permutation(200)
    first, second = (
        [measure.value for measure in measured(*rows, [90, 55]).values()]
        for rows in (columns, [column[shuffle] for column in columns])
    )
    assert first == pytest.approx(second)


def test_ties_do_not_fall_by_file_order():
    found = measured(np.repeat([0, 1], 500), np.full(1000, 0.5), np.zeros(1000), [50])
    assert found["clicks_kept", "coverage=50"].value == pytest.approx(0.5, abs=0.06)


def test_one_class_among_the_kept_rows_leaves_the_other_results():
    labels, probability = np.repeat([0, 1], [8, 2]), np.linspace(0.1, 0.9, 10)
    found = measured(labels, probability, probability, [90, 80])
    assert found["auc", ""].value == 1
    assert found["delta_auc_bps", "coverage=90"].value == 0
    assert found["delta_auc_bps", "coverage=80"].value is None
    assert "both classes" in found["delta_auc_bps", "coverage=80"].reason
    assert math.isnan(auc(labels[:8], probability[:8])) and math.isnan(auc(labels[:0], labels[:0]))


def test_margin_gains_nothing_over_itself():
    labels, probability, _ = tied_rows(0)
    found = measured(labels, probability, margin(probability, 0.3), [90], rate=0.3)
    assert found["gain_over_margin_bps", "coverage=90"].value == 0


def test_only_knowledge_beyond_the_score_predicts_excess_loss():
    def value(metric, labels, probability, uncertainty):
        scored = Selection(Truth(labels), probability, uncertainty.astype(float), 0.3)
        return metric.value(scored, scored.weights)

    rng = np.random.default_rng(0)
    probability, is_overconfident = rng.beta(2, 5, 100_000), rng.random(100_000) < 0.2
    calibrated = rng.random(100_000) < probability
    for rule in (margin(probability, 0.3), probability):
        assert abs(value(ExcessLoss(), calibrated, probability, rule)) < 0.01
    labels = np.where(is_overconfident, rng.random(100_000) < 0.5, calibrated)
    assert value(ExcessLoss(), labels, probability, is_overconfident) > 0.1
    assert value(CalibrationError(), calibrated, probability, probability) < 0.01
    halved = value(CalibrationError(), calibrated, probability / 2, probability)
    assert halved == pytest.approx(1 / 7, abs=0.01)


def test_true_error_correlation_is_spearmans():
    labels, probability, uncertainty = tied_rows(0)
    rates = np.random.default_rng(0).random(200)
    found = measured(labels, probability, uncertainty, [90], true_rates=rates)
    expected = spearmanr(uncertainty, np.abs(probability - rates)).statistic
    assert found["true_error_correlation", ""].value == pytest.approx(expected)


@pytest.mark.parametrize("kind", [Selection, Detection])
def test_each_metrics_influence_agrees_with_its_twin_the_bootstrap(kind):
    labels, probability, uncertainty = smooth_rows(4000)
    rng = np.random.default_rng(1)
    truth = Truth(labels, rng.integers(900, size=4000), rng.uniform(0.5, 1.5, 4000))
    scored = Detection(truth, probability)
    if kind is Selection:
        rates, fallback, *recalibrated = rng.random((4, 4000))
        others = rates, fallback, np.stack(recalibrated), {"some": rates < 0.4}
        scored = Selection(truth, probability * 0.7, uncertainty, 0.2, *others)
    in_segment = SegmentAuc.within("some"), SegmentSetAside.within("some", coverage=80)
    for metric in [*metrics_for(kind, {"coverage": [80]}), *in_segment * (kind is Selection)]:
        quick = metric.group_influence(scored)
        twin = scored.units.resampled_influence(
            lambda w, m=metric: m.value(scored, w * scored.weights)
        )
        assert np.linalg.norm(quick) == pytest.approx(np.linalg.norm(twin), rel=0.25), metric
        assert np.corrcoef(quick, twin)[0, 1] > 0.85, metric


@pytest.mark.parametrize("clicks", [5, 20])
def test_few_clicks_get_no_interval_and_a_reason(clicks):
    rng = np.random.default_rng(clicks)
    probability = rng.random(2000)
    found = measured(np.arange(2000) < clicks, probability, margin(probability, 0.01), [90])
    assert all(m.low is None and not m.group_influence for m in found.values())
    assert f"has only {clicks}" in found["delta_auc_bps", "coverage=90"].reason


@pytest.mark.parametrize("is_ood", [np.zeros(5, int), np.ones(5, int)])
def test_ood_metrics_need_both_groups(is_ood):
    auroc, _ = measure_all(Detection(Truth(is_ood), np.arange(5.0)), {})
    assert auroc.value is None
    assert f"{is_ood.sum()} OOD rows and {5 - is_ood.sum()} in-distribution" in auroc.reason


def test_measured_rows_are_freed_without_the_garbage_collector():
    labels, probability, uncertainty = smooth_rows(2000)
    scored = Selection(Truth(labels), probability, uncertainty, 0.3)
    gc.disable()
    try:
        measure_all(scored, {"coverage": [90]})
        held = [weakref.ref(part) for part in (scored.weights, scored.rule, scored.curve())]
        del scored
        assert [part() for part in held] == [None] * 3
    finally:
        gc.enable()


def plain_aurc(losses):
    """The kept rows' mean loss at many coverages, where the last row may be kept in part."""
    kept = (np.arange(20_000) + 0.5) / 20_000 * len(losses)
    return np.mean(np.interp(kept, np.arange(len(losses) + 1), np.r_[0, np.cumsum(losses)]) / kept)


@settings(max_examples=5)
@given(seeds)
def test_aurc_is_the_mean_of_its_plain_twin_over_the_orders_of_ties(seed):
    labels, probability, uncertainty = tied_rows(seed, rows=5)
    losses, uncertainty = log_losses(labels, probability), uncertainty // 2
    orders = [list(order) for order in permutations(range(5))]
    orders = [order for order in orders if (np.diff(uncertainty[order]) >= 0).all()]
    expected = np.mean([plain_aurc(losses[order]) for order in orders])
    found = measured(labels, probability, uncertainty, [90])["aurc", ""]
    assert found.value == pytest.approx(expected, rel=1e-6)
