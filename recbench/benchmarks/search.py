"""What tuning one component means: the cell that tries it on validation data, and the goal."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from recbench import registry
from recbench.errors import RecbenchError
from recbench.evaluation.metrics.base import Metric
from recbench.store.records import Measure

if TYPE_CHECKING:
    from recbench.benchmarks.base import Benchmark, Cell

TRIAL = "trial"
"""The task of a cell that is run only for its objective, and so can skip timings and figures."""


@dataclass(frozen=True)
class Objective:
    """A weighted sum of metrics, to maximise."""

    title: str
    terms: tuple[tuple[Metric, float], ...]

    @classmethod
    def highest(cls, title: str, metric: Metric) -> Self:
        return cls(title, ((metric, 1.0),))

    def of(self, measures: list[Measure]) -> float:
        found = {measure[:2]: measure for measure in measures}
        total = 0.0
        for metric, weight in self.terms:
            measure = found[metric.key]
            if measure.value is None:
                raise RecbenchError(f"{self.title} is undefined: {measure.reason}.")
            total += weight * measure.value
        return total


@dataclass(frozen=True)
class Search:
    kind: registry.Kind
    cell: "Cell"
    """With the component as it was typed."""
    benchmark: "Benchmark"
    """It must score no test data."""
    objective: Objective
    fold: int | None = None
    """The fold that the choice is for, if each has its own."""
    skipped: tuple[str, ...] = ()
    """Options that keep their defaults, though the component has a range for them."""

    @property
    def label(self) -> str:
        return self.cell.method if self.kind == "method" else self.cell.model

    def trying(self, label: str, seed: int) -> "Cell":
        if self.kind == "method":
            return replace(self.cell, method=label, seed=seed)
        return replace(self.cell, model=label, seed=seed)
