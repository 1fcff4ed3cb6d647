import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn import metrics

from recbench.evaluation import bootstrap
from recbench.evaluation.metrics.clicks import Ranking, auc, calibration_error, log_loss, margin
from recbench.evaluation.metrics.ood import detection_measures
from recbench.evaluation.metrics.selective import Selection, excess_loss_correlation

seeds = st.integers(0, 10_000)


def tied_rows(seed, rows=200):
    rng = np.random.default_rng(seed)
    probability = rng.integers(1, 20, rows) / 20
    return (rng.random(rows) < probability).astype(np.uint8), probability, rng.integers(0, 6, rows)


def by_name(measures):
    return {(measure.metric, measure.setting): measure for measure in measures}


@given(seeds)
def test_metrics_agree_with_scikit_learn_under_ties_and_weights(seed):
    labels, probability, weights = tied_rows(seed)
    curve = Ranking(labels, probability).curve(weights)
    weighted = {"y_true": labels, "y_score": probability, "sample_weight": weights}
    assert curve.auc() == pytest.approx(metrics.roc_auc_score(**weighted))
    assert curve.average_precision() == pytest.approx(metrics.average_precision_score(**weighted))
    false, true, _ = metrics.roc_curve(**weighted, drop_intermediate=False)
    assert curve.false_positive_rate(0.95) == pytest.approx(false[true >= 0.95][0])
    assert log_loss(labels, probability) == pytest.approx(metrics.log_loss(labels, probability))


@given(seeds)
def test_row_order_changes_no_selective_measure(seed):
    columns = tied_rows(seed)
    shuffle = np.random.default_rng(seed).permutation(200)
    first, second = (
        [measure.value for measure in Selection(*rows, 0.5).measures([90, 55], intervals=False)]
        for rows in (columns, [column[shuffle] for column in columns])
    )
    assert first == pytest.approx(second)


def test_ties_do_not_fall_by_file_order():
    labels = np.repeat([0, 1], 500)
    found = Selection(labels, np.full(1000, 0.5), np.zeros(1000), 0.5).measures([50], False)
    assert by_name(found)["clicks_kept", "coverage=50"].value == pytest.approx(0.5, abs=0.06)


def test_one_class_among_the_kept_rows_leaves_the_other_results():
    labels, probability = np.repeat([0, 1], [8, 2]), np.linspace(0.1, 0.9, 10)
    found = by_name(Selection(labels, probability, probability, 0.2).measures([90, 80], True))
    assert found["auc", ""].value == 1
    assert found["delta_auc_bps", "coverage=90"].value == 0
    assert found["delta_auc_bps", "coverage=80"].value is None
    assert "both classes" in found["delta_auc_bps", "coverage=80"].reason
    assert math.isnan(auc(labels[:8], probability[:8])) and math.isnan(auc(labels[:0], labels[:0]))


def test_margin_gains_nothing_over_itself():
    labels, probability, _ = tied_rows(0)
    found = Selection(labels, probability, margin(probability, 0.3), 0.3).measures([90], False)
    assert by_name(found)["gain_over_margin_bps", "coverage=90"].value == 0


def test_only_knowledge_beyond_the_score_predicts_excess_loss():
    rng = np.random.default_rng(0)
    probability, is_overconfident = rng.beta(2, 5, 100_000), rng.random(100_000) < 0.2
    calibrated = rng.random(100_000) < probability
    for rule in (margin(probability, 0.3), probability):
        assert abs(excess_loss_correlation(calibrated, probability, rule)) < 0.01
    labels = np.where(is_overconfident, rng.random(100_000) < 0.5, calibrated)
    assert excess_loss_correlation(labels, probability, is_overconfident) > 0.1
    assert calibration_error(calibrated, probability) < 0.01
    assert calibration_error(calibrated, probability / 2) == pytest.approx(1 / 7, abs=0.01)


def test_true_error_correlation_is_spearmans():
    labels, probability, uncertainty = tied_rows(0)
    rates = np.random.default_rng(0).random(200)
    found = by_name(Selection(labels, probability, uncertainty, 0.5).measures([90], False, rates))
    expected = spearmanr(uncertainty, np.abs(probability - rates)).statistic
    assert found["true_error_correlation", ""].value == pytest.approx(expected)


@pytest.mark.parametrize("sample_rows", [20_000, 500])
def test_intervals_are_as_wide_as_the_sampling_error(monkeypatch, sample_rows):
    monkeypatch.setattr(bootstrap, "SAMPLE_ROWS", sample_rows)
    monkeypatch.setattr(bootstrap, "SAMPLE_MINORITY", 10)

    def gain(seed, intervals):
        found = Selection(*tied_rows(seed, 3000), 0.5).measures([80], intervals)
        return by_name(found)["delta_auc_bps", "coverage=80"]

    spread = np.std([gain(seed, False).value for seed in range(100)])
    measured = gain(0, True)
    assert measured.high - measured.low == pytest.approx(2 * 1.96 * spread, rel=0.25)


@pytest.mark.parametrize("is_ood", [np.zeros(5, int), np.ones(5, int)])
def test_ood_metrics_need_both_groups(is_ood):
    auroc, _ = detection_measures(is_ood, np.arange(5.0), "clean", "", intervals=True)
    assert auroc.value is None
    assert f"{is_ood.sum()} OOD rows and {5 - is_ood.sum()} in-distribution" in auroc.reason
