"""The confirmed slices in the terms of slices.csv, and what is wrong with all rows."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from recbench.audit.dimensions import describe, dimensions_of, members
from recbench.audit.slices.confirm import (
    OVERALL_SHARE,
    SMALLEST_ERROR,
    SMALLEST_OVERALL_ERROR,
    NullModel,
    confirm_slices,
    fewest_rows,
)
from recbench.audit.slices.observations import SMALLEST, Observations, Recalibration, ScoreBins
from recbench.audit.slices.ranking import RankingGap, overall_auc, ranking_failures
from recbench.errors import RecbenchError
from recbench.evaluation.columns import Column
from recbench.evaluation.intervals import LEVEL, Z_95

MOST_DIMENSIONS = 100
CLEAR_Z = 3.0
CLEAR_CHI_SQUARED = 13.3  # p = 0.01, with four degrees of freedom


class Finding(NamedTuple):
    """The columns of slices.csv, and then what the slices are ranked by."""

    slice: str
    rows: int
    observed: float
    expected: float
    ratio: float
    low: float
    high: float
    p_value: float
    saved: float = 0.0
    """What mending it would add to the mean metric, or take off the mean log loss."""
    ranking: RankingGap | None = None
    """If it is the ranking within the slice that fails, and not its mean."""


class Quintile(NamedTuple):
    """A fifth of the rows, in the order of their predictions. Tied rows stay together."""

    number: int
    rows: float
    observed: float
    expected: float

    @property
    def ratio(self) -> float:
        return self.observed / self.expected


class Overall(NamedTuple):
    """An error in the rows outside all slices."""

    total: Finding
    extremes: list[Quintile]
    """If the error depends on the prediction: the two whose ratios are furthest apart."""


class Slices(NamedTuple):
    findings: list[Finding]
    """Worst first."""
    total: Finding
    overall: Overall | None
    less_affected: list[Finding]
    """Slices that the overall error affects less, or not at all."""
    searched: list[str]
    unusable: list[str]
    """Columns with one value, or with none that is common enough."""
    users: int | None
    hits: int
    """The clicks, or the users whose metric is above 0."""
    auc: tuple[float, float]
    """Of all rows, with its standard error. NaN for a recommender."""


def find_slices(
    observations: Observations, columns: Iterable[tuple[str, Column]], depth: int = 2
) -> Slices:
    by_name = {
        name: dimensions_of(name, one, 2 * fewest_rows(observations)) for name, one in columns
    }
    dimensions = [dimension for own in by_name.values() for dimension in own]
    if depth > 1 and len(dimensions) > MOST_DIMENSIONS:
        raise RecbenchError(
            f"Pairs are searched among at most {MOST_DIMENSIONS} columns, and there are "
            f"{len(dimensions):,}, counting each common value of a list as one. Choose some with "
            "--over, or give --depth 1."
        )
    confirmed = confirm_slices(observations, dimensions, depth)
    codes = [dimension.codes for dimension in dimensions]
    failures, is_outside = [], confirmed.is_outside
    if not observations.is_metric:
        failures = list(ranking_failures(observations, dimensions, depth, is_outside))
    findings, less_affected, is_misranked = [], [], np.zeros(len(observations), bool)
    for conditions, p_value, gap in failures:
        name, inside = describe(conditions, dimensions), members(conditions, codes)
        found = _against_predictions(name, observations.take(inside), p_value)
        findings.append(found._replace(saved=gap.gain / len(observations), ranking=gap))
        is_misranked |= inside
    for conditions, p_value, residual in confirmed.slices:
        name, inside = describe(conditions, dimensions), members(conditions, codes)
        if observations.is_metric:
            found = _against_others(name, observations.observed, inside, p_value)
        elif (inside & is_misranked).any() and _is_right(observations.take(inside & ~is_misranked)):
            continue  # it is off only where the ranking fails, which is the cause
        else:
            found = _against_predictions(name, observations.take(inside), p_value)
            found = found._replace(saved=residual.gain / len(observations))
        is_clear = not found.low <= 1 <= found.high
        if is_clear and residual.sign * (found.ratio - 1) > SMALLEST_ERROR:
            findings.append(found)
        elif not observations.is_metric:
            less_affected.append(found)
    overall = None
    if not observations.is_metric:
        overall = _overall(observations.take(is_outside & ~is_misranked), confirmed.is_off_overall)
    users = (
        None
        if observations.users is None
        else int(np.count_nonzero(np.bincount(observations.users)))
    )
    return Slices(
        findings=sorted(findings, key=lambda found: -found.saved),
        total=_against_predictions("all rows", observations, math.nan),
        overall=overall,
        less_affected=less_affected if overall else [],
        searched=[name for name, own in by_name.items() if own],
        unusable=[name for name, own in by_name.items() if not own],
        users=users,
        hits=int(np.count_nonzero(observations.observed)),
        auc=(math.nan, math.nan) if observations.is_metric else overall_auc(observations),
    )


def _is_right(observations: Observations) -> bool:
    return observations.residual().z < CLEAR_Z


def _against_predictions(name: str, observations: Observations, p_value: float) -> Finding:
    observed, expected = float(observations.observed.sum()), float(observations.expected.sum())
    # A Poisson count's exact interval, in units that give the count its true variance.
    rates = observations.corrected(Recalibration.fit(observations.binned(), 1))
    unit = observations.variance(rates) / float(rates.sum())
    low = gammaincinv(observed / unit, LEVEL / 2) if observed else 0.0
    high = gammaincinv(observed / unit + 1, 1 - LEVEL / 2)
    if observed and observations.expected.max() <= SMALLEST:  # every probability is 0
        return Finding(name, len(observations), observed, 0, math.inf, math.inf, math.inf, p_value)
    low, high = float(low * unit / expected), float(high * unit / expected)
    return Finding(
        name, len(observations), observed, expected, observed / expected, low, high, p_value
    )


def _against_others(name: str, values: np.ndarray, inside: np.ndarray, p_value: float) -> Finding:
    own, others = values[inside], values[~inside]
    observed, expected = float(own.mean()), float(others.mean())
    ratio = observed / expected
    # A slice whose users all score 0 has no spread of its own to go by.
    variance = (own.var(ddof=1) or others.var()) / len(own) + ratio**2 * others.var() / len(others)
    margin = Z_95 * math.sqrt(variance) / expected
    saved = (expected - observed) * len(own) / len(values)
    low, high = max(ratio - margin, 0.0), ratio + margin
    return Finding(name, len(own), observed, expected, ratio, low, high, p_value, saved)


def _overall(rest: Observations, is_off: bool) -> Overall | None:
    curve, inflation, p_value = NullModel.of(rest, is_off)
    if curve is None or p_value > OVERALL_SHARE * LEVEL:
        return None
    binned = rest.binned()
    error = abs(curve.rates(binned) * binned.rows - binned.expected).sum() / binned.expected.sum()
    if error < SMALLEST_OVERALL_ERROR:
        return None
    total = _against_predictions("all other rows", rest, p_value / OVERALL_SHARE)
    quintiles = _quintiles(binned)
    lowest, *_, highest = sorted(quintiles, key=lambda one: one.ratio)
    # Pearson's test of one ratio for all. Without clicks, all the ratios are 0.
    clicks = [(one.observed, max(one.expected * total.ratio, SMALLEST)) for one in quintiles]
    chi_squared = sum((observed - expected) ** 2 / expected for observed, expected in clicks)
    is_large = highest.ratio - lowest.ratio > 2 * SMALLEST_ERROR * total.ratio
    varies = is_large and chi_squared / inflation > CLEAR_CHI_SQUARED
    cancels_out = total.low <= 1 <= total.high
    return Overall(total, sorted([lowest, highest]) if varies or cancels_out else [])


def _quintiles(binned: ScoreBins) -> list[Quintile]:
    ends = 5 * binned.rows.cumsum() / binned.rows.sum()
    starts = np.append(0, ends[:-1])
    totals = np.array([binned.rows, binned.observed, binned.expected])
    return [
        Quintile(number, *totals[:, (starts < number) & (ends > number - 1)].sum(axis=1).tolist())
        for number in range(1, 6)
    ]
