"""What a run stores. Leaderboards and figures are rebuilt from these alone."""

import math
from typing import Any, NamedTuple

from pydantic import BaseModel

FORMAT_VERSION = 1


class Measure(NamedTuple):
    """One number. If it is undefined, `value` is None and `reason` says why."""

    metric: str
    setting: str
    value: float | None
    low: float | None = None  # the 95% bootstrap interval, where there is one
    high: float | None = None
    reason: str = ""


def measure(
    metric: str,
    value: float,
    setting: str = "",
    interval: tuple[float, float] = (math.nan, math.nan),
    undefined: str = "it is not a finite number",
) -> Measure:
    """A measure from metrics that signal an undefined value with NaN."""
    if not math.isfinite(value):
        return Measure(metric, setting, None, reason=undefined)
    bounds = map(float, interval) if all(map(math.isfinite, interval)) else (None, None)
    return Measure(metric, setting, float(value), *bounds)


def setting(**pairs: float | str) -> str:
    """`key=value` pairs joined by semicolons, as in metrics.csv."""
    return ";".join(f"{key}={value}" for key, value in pairs.items())


class DataInfo(BaseModel):
    name: str
    fingerprint: str
    counts: dict[str, int] = {}
    caveat: str = ""
    """Shown beside the name in every table, such as "simulated" or "partial: 32,490 rows"."""
    notes: list[str] = []


class Record(BaseModel):
    """The outcome of one cell: a model, a method and a seed."""

    key: str
    model: str
    method: str = ""
    seed: int = 0
    part: str = ""
    """Which of a benchmark's several tasks this is, such as the holdout `genre:3`."""
    task: str = "score"
    """`score` gives a leaderboard row; other tasks only feed figures or reference lines."""
    family: str = "paper"
    """Of the method, or of the recommender: paper, control, beyond or plugin."""
    options: dict[str, Any] = {}
    measures: list[Measure] = []
    plot: dict[str, list[float]] = {}
    notes: list[str] = []
    error: str = ""
    rows_bytes: int = 0
    """The size of the cell's file in `rows/`, by which a damaged one is noticed."""


class RunInfo(BaseModel):
    """run.json"""

    format_version: int = FORMAT_VERSION
    benchmark: str
    command: str
    options: dict[str, Any]
    versions: dict[str, str]
    hardware: dict[str, Any]
    data: DataInfo
    notes: list[str] = []
    """How this run's numbers were measured, for the footer."""


class Run(NamedTuple):
    info: RunInfo
    records: list[Record]
