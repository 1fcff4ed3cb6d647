"""Selective prediction's measures, from labels, probabilities and uncertainties alone."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from recbench.evaluation import bootstrap
from recbench.evaluation.metrics.clicks import (
    Ranking,
    calibration_error,
    entropy,
    log_loss,
    log_losses,
    margin,
    score_bins,
)
from recbench.store.records import Measure, measure, setting

BASIS_POINTS = 10_000
CURVE_COVERAGES = tuple(range(100, 45, -5))
SCORE_BINS = 20
CORRELATION_SAMPLE = 1_000_000


def surest_first(
    labels: np.ndarray, probability: np.ndarray, uncertainty: np.ndarray
) -> np.ndarray:
    """Row positions by rising uncertainty. Ties fall by a seeded shuffle, not by row order."""
    order = np.argsort(uncertainty)
    repeats = np.diff(uncertainty[order]) == 0
    is_tied = np.append(repeats, False) | np.append(False, repeats)
    tied = order[is_tied]
    by_content = tied[np.lexsort((labels[tied], probability[tied], uncertainty[tied]))]
    shuffled = np.random.default_rng(0).permutation(by_content)
    order[is_tied] = shuffled[np.argsort(uncertainty[shuffled], kind="stable")]
    return order


def kept_weights(order: np.ndarray, weights: np.ndarray, coverage: float) -> np.ndarray:
    """The weights that remain when only the first round(coverage% · n) rows of `order` are kept."""
    ordered = weights[order]
    room = round(coverage / 100 * len(order)) - (np.cumsum(ordered) - ordered)
    kept = np.empty_like(weights)
    kept[order] = np.clip(room, 0, ordered)
    return kept


class Selection:
    """`click_rate` is the training rows', which the `margin` rule centres on."""

    def __init__(
        self,
        labels: np.ndarray,
        probability: np.ndarray,
        uncertainty: np.ndarray,
        click_rate: float,
    ) -> None:
        self.labels, self.probability, self.uncertainty = labels, probability, uncertainty
        self.click_rate = click_rate
        self.order = surest_first(labels, probability, uncertainty)
        self._ranking = Ranking(labels, probability)
        self._once = np.ones(len(labels), np.int32)

    def measures(
        self, coverages: Sequence[float], intervals: bool, true_rates: np.ndarray | None = None
    ) -> list[Measure]:
        values = self._rank_metrics(coverages, self._once)
        spreads = np.full((len(values), 2), math.nan)
        if intervals:
            spreads = bootstrap.deviations(self.labels, lambda rows: self._on(rows, coverages))
        found = [
            measure(name, value, where, tuple(value + spread), _one_class(where))
            for ((name, where), value), spread in zip(values.items(), spreads, strict=True)
        ]
        constant = "the uncertainty or the error does not vary"
        excess = excess_loss_correlation(self.labels, self.probability, self.uncertainty)
        found += [
            measure("logloss", log_loss(self.labels, self.probability)),
            measure("ece", calibration_error(self.labels, self.probability)),
            measure("excess_loss_correlation", excess, undefined=constant),
        ]
        if true_rates is not None:
            error = np.abs(self.probability - true_rates)
            correlation = _correlation(_ranks(self.uncertainty), _ranks(error))
            found.append(measure("true_error_correlation", correlation, undefined=constant))
        return found

    def curve(self) -> dict[str, list[float]]:
        """AUC against coverage, where it is defined."""
        points = {
            coverage: self._ranking.curve(kept_weights(self.order, self._once, coverage)).auc()
            for coverage in CURVE_COVERAGES
        }
        defined = {float(c): round(auc, 6) for c, auc in points.items() if math.isfinite(auc)}
        return {"coverage": list(defined), "auc": list(defined.values())}

    @cached_property
    def _margin_order(self) -> np.ndarray:
        rule = margin(self.probability, self.click_rate)
        return surest_first(self.labels, self.probability, rule)

    def _rank_metrics(
        self, coverages: Sequence[float], weights: np.ndarray
    ) -> dict[tuple[str, str], float]:
        everything = self._ranking.curve(weights)
        auc, prauc, clicks = everything.auc(), everything.average_precision(), everything.true[-1]
        values = {("auc", ""): auc, ("prauc", ""): prauc}
        for coverage in coverages:
            where = setting(coverage=f"{coverage:g}")
            kept = self._ranking.curve(kept_weights(self.order, weights, coverage))
            by_margin = self._ranking.curve(kept_weights(self._margin_order, weights, coverage))
            kept_auc = kept.auc()
            values["delta_auc_bps", where] = BASIS_POINTS * (kept_auc - auc)
            values["delta_prauc_bps", where] = BASIS_POINTS * (kept.average_precision() - prauc)
            values["gain_over_margin_bps", where] = BASIS_POINTS * (kept_auc - by_margin.auc())
            values["clicks_kept", where] = kept.true[-1] / clicks if clicks else math.nan
        return values

    def _on(self, rows: np.ndarray, coverages: Sequence[float]) -> bootstrap.Statistic:
        columns = self.labels[rows], self.probability[rows], self.uncertainty[rows]
        sample = Selection(*columns, self.click_rate)
        return lambda weights: np.array(list(sample._rank_metrics(coverages, weights).values()))


def excess_loss_correlation(
    labels: np.ndarray, probability: np.ndarray, uncertainty: np.ndarray
) -> float:
    """Among rows of similar score, does uncertainty rise with loss beyond what the score expects?

    Calibrated scores expect a loss equal to their entropy, so a rule that sees only them gets 0.
    """
    if len(labels) > CORRELATION_SAMPLE:
        rows = np.random.default_rng(0).choice(len(labels), CORRELATION_SAMPLE, replace=False)
        labels, probability, uncertainty = labels[rows], probability[rows], uncertainty[rows]
    excess = log_losses(labels, probability) - entropy(probability)
    bins, ranks = score_bins(probability, SCORE_BINS), np.zeros(len(labels))
    for similar in (bins == number for number in np.unique(bins)):
        ranks[similar] = _ranks(uncertainty[similar])
        excess[similar] -= excess[similar].mean()
    return _correlation(ranks, excess)


def _ranks(values: np.ndarray) -> np.ndarray:
    """Mid-ranks from -0.5 to 0.5."""
    _, position, repeats = np.unique(values, return_inverse=True, return_counts=True)
    return ((np.cumsum(repeats) - repeats / 2) / len(values) - 0.5)[position]


def _correlation(centred: np.ndarray, other: np.ndarray) -> float:
    scale = np.linalg.norm(centred) * np.linalg.norm(other)
    return float(centred @ other / scale) if scale else math.nan


def _one_class(where: str) -> str:
    return f"the rows {'kept' if where else 'scored'} do not hold both classes"
