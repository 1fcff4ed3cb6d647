"""Whether two estimates differ by more than their noise."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

LEVEL = 0.05
Z_95 = statistics.NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    mean: float
    standard_error: float
    degrees_of_freedom: float = math.inf


def over_seeds(values: Sequence[float]) -> Estimate:
    error = statistics.stdev(values) / math.sqrt(len(values))
    return Estimate(statistics.fmean(values), error, len(values) - 1)


def from_interval(value: float, low: float, high: float) -> Estimate:
    """The normal approximation to a 95% interval."""
    return Estimate(value, (high - low) / (2 * Z_95))


def p_value(first: Estimate, second: Estimate) -> float:
    """Welch's two-sided t-test."""
    from scipy.special import stdtr

    variance = first.standard_error**2 + second.standard_error**2
    if variance == 0:
        return float(math.isclose(first.mean, second.mean))
    inverse = sum(
        (side.standard_error**2 / variance) ** 2 / side.degrees_of_freedom
        for side in (first, second)
    )
    t = abs(first.mean - second.mean) / math.sqrt(variance)
    return float(2 * stdtr(1 / inverse if inverse else math.inf, -t))
