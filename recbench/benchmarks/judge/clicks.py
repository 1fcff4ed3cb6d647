"""Selective prediction and OOD detection on an outside system's predictions."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import Field

from recbench import progress
from recbench.benchmarks.base import Benchmark, Cell, Outcome, Plan
from recbench.benchmarks.judge.groups import (
    OUTSIDE,
    Group,
    Grouper,
    family_of,
    require_distinct,
    short_name,
)
from recbench.data.formats.cells import refuse_any
from recbench.data.formats.files import open_table
from recbench.data.formats.text_table import TextTable
from recbench.data.sources import digests
from recbench.data.spec import DataSpec
from recbench.evaluation.metrics.clicks import auc, entropy, margin
from recbench.evaluation.metrics.ood import detection_measures
from recbench.evaluation.metrics.selective import Selection
from recbench.runtime import Runtime, require_memory
from recbench.store.files import array_digest, digest
from recbench.store.records import DataInfo, measure, setting

CONTROLS = ("random", "entropy", "margin")
UNCERTAINTY = "uncertainty"
MEMORY_PER_ROW = 120
BYTES_PER_OUTPUT_ROW = 24

Variants = dict[str, np.ndarray]
"""The positions in the file of each variant's rows. Selective prediction has only `clean`."""


class Source(NamedTuple):
    """Where a cell's uncertainty comes from: a column, or else a control."""

    variants: Variants
    column: str | None = None
    control: str | None = None


@dataclass
class Predictions:
    folder: Path
    info: DataInfo
    labels: np.ndarray
    probability: np.ndarray
    is_ood: np.ndarray
    uncertainties: dict[str, np.ndarray]
    cells: dict[Cell, Source] = field(default_factory=dict)


class JudgeClicks(Benchmark[Predictions]):
    fields_of_groups: ClassVar[tuple[str, ...]] = ("model", "method", "seed")

    label: str
    probability: str
    uncertainty: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    click_rate: float | None = Field(None, gt=0, lt=1)

    @property
    def ood_column(self) -> str | None:
        return None

    def load(self, spec: DataSpec) -> Predictions:
        require_distinct(label=self.label, probability=self.probability, ood=self.ood_column)
        table = open_table(str(spec.source), spec.sep, spec.encoding)
        named = [self.label, self.probability, *filter(None, [self.ood_column])]
        table.require(*named, *self.uncertainty, *self.by)
        columns = self.uncertainty or _default_uncertainty(table, [*named, *self.by])
        needed = table.estimated_rows() * (MEMORY_PER_ROW + 16 * len(columns))
        require_memory(needed, f"Judging {table.path}", "Judge a sample, or a group at a time.")
        grouper, pieces = Grouper(table, self.by, self.fields_of_groups), []
        with progress.task(f"Reading {table.path.name}", table.estimated_rows()) as advance:
            for start, batch in table.numbered([*named, *columns, *grouper.columns]):
                pieces.append(self._parse(table, batch, start, columns))
                grouper.add(batch)
                advance(len(batch))
        groups = grouper.groups()
        labels, probability, is_ood, *others = map(np.concatenate, zip(*pieces, strict=True))
        fingerprint = digest(digests(table.path), spec.sep, spec.encoding)
        name = short_name(table.path) if table.path.is_dir() else table.path.name
        info = DataInfo(name=name, fingerprint=fingerprint)
        uncertainties = dict(zip(columns, others, strict=True))
        data = Predictions(table.path, info, labels, probability, is_ood, uncertainties)
        data.cells = _cells(data, groups)
        return data

    def _parse(
        self, table: TextTable, batch: pa.RecordBatch, start: int, uncertainties: tuple[str, ...]
    ) -> list[np.ndarray]:
        labels = table.labels(batch, self.label, start)
        probability = table.numbers(batch, self.probability, start, required=True)
        with table.locating(start):
            refuse_any(
                (probability < 0) | (probability > 1),
                batch[self.probability],
                self.probability,
                "but a probability is from 0 to 1. Pass logits through a sigmoid, and divide "
                "percentages by 100.",
            )
        ood = self.ood_column
        is_ood = table.labels(batch, ood, start) if ood else np.zeros_like(labels)
        others = (table.numbers(batch, name, start, required=True) for name in uncertainties)
        return [labels, probability, is_ood, *others]

    def plan(self, data: Predictions, seeds: int, runtime: Runtime) -> Plan:
        rate = (
            "the click rate of the rows judged; --click-rate gives the training one"
            if self.click_rate is None
            else f"a click rate of {self.click_rate:g}"
        )
        notes = [
            "Judged from a file of predictions, in which a higher uncertainty is less sure. The "
            f"controls are worked out from its probabilities. margin centres on {rate}."
        ]
        rows = sum(len(rows) for source in data.cells.values() for rows in source.variants.values())
        counts = {"test": len(data.labels)}
        return Plan(list(data.cells), counts, notes, rows * BYTES_PER_OUTPUT_ROW)

    def identity(self, cell: Cell, data: Predictions, runtime: Runtime) -> Any:
        return self.model_dump(mode="json")

    def _rate(self, labels: np.ndarray) -> float:
        return float(labels.mean()) if self.click_rate is None else self.click_rate

    def _uncertainty(self, cell: Cell, data: Predictions, rows: np.ndarray) -> np.ndarray:
        _, column, control = data.cells[cell]
        if column is not None:
            return data.uncertainties[column][rows]
        labels, probability = data.labels[rows], data.probability[rows]
        if control == "entropy":
            return entropy(probability)
        if control == "margin":
            return margin(probability, self._rate(labels))
        # Dealt by content, so that the order of the file's rows changes nothing.
        noise, order = np.empty(len(rows)), np.lexsort((data.is_ood[rows], labels, probability))
        noise[order] = np.random.default_rng(cell.seed).random(len(rows))
        return noise


class JudgeSelective(JudgeClicks):
    name = "selective"

    coverage: tuple[Annotated[float, Field(gt=1, le=100)], ...] = Field((95, 90, 80), min_length=1)

    def run(self, cell: Cell, data: Predictions, runtime: Runtime) -> Outcome:
        rows = data.cells[cell].variants["clean"]
        labels, uncertainty = data.labels[rows], self._uncertainty(cell, data, rows)
        selection = Selection(labels, data.probability[rows], uncertainty, self._rate(labels))
        return Outcome(
            _output_rows(data, rows, uncertainty).take(selection.order),
            selection.measures(self.coverage, _is_first_seed(cell, data)),
            plot=selection.curve(),
            notes=_tie_notes(cell, uncertainty),
        )


class JudgeOod(JudgeClicks):
    name = "ood"
    fields_of_groups = ("model", "method", "seed", "holdout", "variant")

    ood: str

    @property
    def ood_column(self) -> str:
        return self.ood

    def plan(self, data: Predictions, seeds: int, runtime: Runtime) -> Plan:
        plan, outside = super().plan(data, seeds, runtime), int(data.is_ood.sum())
        inside = len(data.is_ood) - outside
        plan.notes.append(f"The file has {outside:,} OOD rows and {inside:,} in-distribution rows.")
        return plan

    def run(self, cell: Cell, data: Predictions, runtime: Runtime) -> Outcome:
        where = setting(holdout=cell.part) if cell.part else ""
        outcome, tables, intervals = Outcome(), [], _is_first_seed(cell, data)
        for variant, rows in data.cells[cell].variants.items():
            sides, uncertainty = data.is_ood[rows], self._uncertainty(cell, data, rows)
            if variant == "clean":
                inside = rows[sides == 0]
                base = auc(data.labels[inside], data.probability[inside])
                reason = "the in-distribution rows do not hold both classes"
                outcome.measures.append(measure("auc", base, where, undefined=reason))
                outcome.notes = _tie_notes(cell, uncertainty)
            outcome.measures += detection_measures(sides, uncertainty, variant, where, intervals)
            tables.append(
                _output_rows(data, rows, uncertainty)
                .append_column("holdout", pa.repeat(cell.part, len(rows)))
                .append_column("is_ood", pa.array(sides.astype(bool)))
                .append_column("variant", pa.repeat(variant, len(rows)))
            )
        return replace(outcome, rows=pa.concat_tables(tables))


def _default_uncertainty(table: TextTable, taken: list[str]) -> tuple[str, ...]:
    """The column that `score` and the benchmarks write, unless it was given another role."""
    table.respell(*taken, UNCERTAINTY)
    if UNCERTAINTY in table.columns and UNCERTAINTY not in taken:
        return (UNCERTAINTY,)
    progress.notice("With no --uncertainty COL, only the controls are judged.")
    return ()


def _cells(data: Predictions, groups: dict[Group, np.ndarray]) -> dict[Cell, Source]:
    """A cell for each uncertainty column in each group, and the controls that they lack."""
    systems: dict[Cell, dict[str, Variants]] = defaultdict(lambda: defaultdict(dict))
    for group, rows in groups.items():
        system = Cell(group.model, seed=group.seed, part=group.holdout)
        systems[system][group.method][group.variant] = rows
    cells: dict[Cell, Source] = {}
    for system, methods in systems.items():
        own = {}
        for method, variants in methods.items():
            for column in data.uncertainties:
                label = _label(method, column, several=len(data.uncertainties) > 1)
                family = family_of("method", method) if label == method else OUTSIDE
                own[replace(system, method=label, family=family)] = Source(variants, column)
        taken = {cell.method: cell.family for cell in own}
        cells |= own
        scorers = _distinct_scorers(data, methods)
        for control in (name for name in CONTROLS if taken.get(name) != "control"):
            for method in scorers:
                label = f"{control} on {method}" if len(scorers) > 1 else control
                label += " (control)" * (label in taken)
                cell = replace(system, method=label, family="control")
                cells[cell] = Source(methods[method], control=control)
    return cells


def _label(method: str, column: str, several: bool) -> str:
    return f"{column} of {method}" if method and several else method or column


def _distinct_scorers(data: Predictions, methods: dict[str, Variants]) -> list[str]:
    """Methods that share their probabilities would share their controls. The first stands in."""
    if len(methods) == 1:
        return list(methods)
    first: dict[str, str] = {}
    for method, variants in methods.items():
        rows = np.concatenate(list(variants.values()))
        scores = data.probability[rows] + 2 * data.labels[rows] + 4 * data.is_ood[rows]
        first.setdefault(array_digest(np.sort(scores)), method)
    return list(first.values())


def _is_first_seed(cell: Cell, data: Predictions) -> bool:
    """Intervals are shown for a lone seed, so later seeds need none."""
    return cell.seed == min(other.seed for other in data.cells if other.model == cell.model)


def _output_rows(data: Predictions, rows: np.ndarray, uncertainty: np.ndarray) -> pa.Table:
    labels, probability = data.labels[rows].astype(np.int32), data.probability[rows]
    return pa.table(
        {"row": rows, "label": labels, "probability": probability, "uncertainty": uncertainty}
    )


def _tie_notes(cell: Cell, uncertainty: np.ndarray) -> list[str]:
    if len(uncertainty) < 2 or np.ptp(uncertainty) > 0:
        return []
    progress.warn(f"{cell.method} gives every row the same uncertainty.")
    return ["every row has the same uncertainty, so ties fall at random."]
