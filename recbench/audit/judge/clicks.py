"""Selective prediction and OOD detection on an outside system's predictions."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recbench import progress
from recbench.audit.base import short_name
from recbench.audit.by_period import by_period
from recbench.audit.groups import LOST_TO_OTHERS, WITHOUT_SCORE, Grouping
from recbench.audit.judge.options import JudgeOptions
from recbench.audit.judge.results import Judged, JudgedCell, family_of
from recbench.audit.predictions_file import PredictionsFile, TruthColumns, read_predictions
from recbench.benchmarks.base import Cell
from recbench.benchmarks.model_verdicts import JUDGED_COLUMNS
from recbench.benchmarks.ood import CLEAN, as_variant, by_variant, evaluate_detection
from recbench.benchmarks.selective import CROSS_FITTED, evaluate_selection
from recbench.data.formats.text_table import TextTable
from recbench.data.sources import table_digests
from recbench.data.users import NO_COLUMN
from recbench.errors import RecbenchError
from recbench.evaluation.columns import refuse_two_roles
from recbench.evaluation.estimates import ScoredRows, UngroupedTruth
from recbench.evaluation.predictions import Predictions, Truth
from recbench.evaluation.probabilities import entropy, margin
from recbench.evaluation.recalibration import cross_fitted
from recbench.evaluation.reliability import reliability
from recbench.runtime import require_memory
from recbench.store.files import array_digest, digest
from recbench.store.records import OUTSIDE, DataInfo

CONTROLS = ("random", "entropy", "margin")
DEFAULT_COVERAGES = (95.0, 90.0, 80.0)
UNCERTAINTY, ROW = "uncertainty", "row"
MEMORY_PER_ROW, MEMORY_PER_STORED_ROW = 120, 56

Variants = dict[str, np.ndarray]
"""The positions of each variant's rows. Selective prediction has only `clean`."""


class UncertaintySource(NamedTuple):
    """A cell's rows, and where its uncertainty comes from: a column, or else a control."""

    variants: Variants
    unscored: int = 0
    """How many of its rows the file gave no score."""
    left_out: int = 0
    """Those, and its rows that the file gave no score for another system."""
    column: str | None = None
    control: str | None = None


def judge_clicks(options: JudgeOptions) -> Judged:
    table = options.open(options.file)
    file, uncertainties = _read(table, options)
    options = options.model_copy(
        update={
            "label": file.columns.label,
            "user": file.columns.user,
            "request": file.columns.request,
            "coverage": () if options.ood else options.coverage or DEFAULT_COVERAGES,
        }
    )
    judge = ClickJudge(file, options, uncertainties)
    name = short_name(table.path) if table.path.is_dir() else table.path.name
    fingerprint = digest(table_digests(table), *options.reading)
    data = DataInfo(name=name, fingerprint=fingerprint, counts={"test": len(file.truth.labels)})
    benchmark = "ood" if options.ood else "selective"
    return Judged(benchmark, options, data, [*judge.notes(), *file.notes], list(judge.results()))


def _read(table: TextTable, options: JudgeOptions) -> tuple[PredictionsFile, tuple[str, ...]]:
    """The file, and its columns of uncertainty."""
    flags = "label", "probability", "ood", "weight", "fallback", "user", "request", "row"
    roles = {flag: getattr(options, flag) for flag in flags}
    refuse_two_roles({flag: name for flag, name in roles.items() if name != NO_COLUMN})
    taken = [*filter(None, roles.values()), *options.by]
    table.match_case(*taken, UNCERTAINTY)
    # The columns that `score` and the benchmarks write need no flag.
    free = set(table.columns) - set(taken)
    uncertainties = tuple(dict.fromkeys(options.uncertainty or free & {UNCERTAINTY}))
    is_of_runs = ROW in free and {"model", "method", "seed"} <= set(table.columns)
    fields = "model", "method", "seed", *(("holdout", "variant") if options.ood else ())

    stored = MEMORY_PER_STORED_ROW * (len(uncertainties) + len(CONTROLS))
    needed = table.estimated_rows() * (MEMORY_PER_ROW + stored)
    require_memory(needed, f"Judging {table.path}", "Judge a sample, or a group at a time.")
    columns = TruthColumns.of(options)
    file = read_predictions(
        table,
        replace(columns, request=NO_COLUMN) if options.ood else columns,
        probabilities=[str(options.probability)],
        fallbacks=list(filter(None, [options.fallback])),
        uncertainties=uncertainties,
        flags=list(filter(None, [options.ood])),
        grouping=Grouping(options.by, fields, options.row or (ROW if is_of_runs else None)),
    )
    assert file.groups is not None
    for group, rows in file.groups.rows.items():
        if options.row and (np.diff(file.groups.row_ids[rows]) == 0).any():
            raise RecbenchError(
                f"--row {options.row} must name each row once, and some of its values repeat. If "
                "the file holds several systems, tell them apart with --by COL."
            )
        if file.truth.weights is not None and not file.truth.weights[rows].any():
            raise RecbenchError(
                f"Column {options.weight!r} gives every row of {group.model} a weight of 0."
            )
    return file, uncertainties


class ClickJudge:
    """Makes a cell's `Predictions` from the file, and evaluates them as a benchmark's are."""

    def __init__(
        self, file: PredictionsFile, options: JudgeOptions, uncertainties: tuple[str, ...]
    ) -> None:
        self.file, self.truth, self.options = file, file.truth, options
        assert file.groups is not None
        self.groups, self.uncertainties = file.groups, uncertainties
        self.probability = file.scores[str(options.probability)]
        self.fallback = file.scores.get(options.fallback or "")
        self.is_ood = file.flags[options.ood] if options.ood else np.zeros_like(self.truth.labels)
        self._by_period: dict[int, dict[str, list[float]]] = {}

    def notes(self) -> list[str]:
        notes = ["Judged from a file of predictions."]
        if self.uncertainties or self.options.ood or self.options.fallback:
            rate = "the click rate of the rows judged; --click-rate gives the training one"
            if self.options.click_rate is not None:
                rate = f"a click rate of {self.options.click_rate:g}"
            notes.append(
                "A higher uncertainty is less sure. The controls are worked out from the file's "
                f"probabilities. margin centres on {rate}."
            )
        if self.uncertainties and not self.options.ood:
            notes.append(f"The file has no validation rows. {CROSS_FITTED}")
        if self.options.time:
            notes.append("periods.png and periods.csv have each period's click rate and metrics.")
        if self.options.ood:
            outside = int(self.is_ood.sum())
            inside = len(self.is_ood) - outside
            notes.append(f"The file has {outside:,} OOD rows and {inside:,} in-distribution rows.")
        return notes

    def results(self) -> Iterator[JudgedCell]:
        cells = self._cells()
        evaluate = self._detection if self.options.ood else self._selection
        for cell, method in progress.track(cells.items(), "Evaluating", len(cells)):
            yield evaluate(cell, method)

    def _selection(self, cell: Cell, method: UncertaintySource) -> JudgedCell:
        rows = method.variants[CLEAN]
        truth, predictions = self.truth.take(rows), self._predictions(cell, method, rows)
        if self.uncertainties:
            outputs = predictions["probability"], predictions["uncertainty"]
            predictions = predictions.with_recalibrated(cross_fitted(truth, *outputs))
        found = evaluate_selection(predictions, truth, self.options.coverage, self._rate(rows))
        found.plot = reliability(truth, self.probability[rows]) | found.plot
        if truth.times is not None:
            found.plot |= self._periods(truth, rows)
        found.sizes |= self._unscored(method)
        notes = _tie_notes(cell, method, predictions)
        return JudgedCell(cell, found, notes, {JUDGED_COLUMNS: list(self.uncertainties)})

    def _detection(self, cell: Cell, method: UncertaintySource) -> JudgedCell:
        tables, truths = [], {}
        for name, rows in method.variants.items():
            predictions = self._predictions(cell, method, rows)
            tables.append(as_variant(predictions, cell.part, self.is_ood[rows], name))
            truths[name] = self.truth.take(rows)
        variants = by_variant(Predictions(pa.concat_tables(tables)))
        found = evaluate_detection(variants, truths, cell.part)
        found.sizes |= self._unscored(method)
        notes = _tie_notes(cell, method, variants[CLEAN]) if CLEAN in variants else []
        return JudgedCell(cell, found, notes, {})

    def _periods(self, truth: Truth, rows: np.ndarray) -> dict[str, list[float]]:
        """Cells of the same rows have the same probabilities, and share this work."""
        if (first := int(rows[0])) not in self._by_period:
            scored = ScoredRows(UngroupedTruth.of(truth), self.probability[rows])
            self._by_period[first] = by_period({"": {0: scored}}, self.options.period).as_plot()
        return self._by_period[first]

    def _unscored(self, method: UncertaintySource) -> dict[str, int]:
        sizes = {WITHOUT_SCORE: method.unscored, LOST_TO_OTHERS: method.left_out - method.unscored}
        return {name: count for name, count in sizes.items() if count}

    def _rate(self, rows: np.ndarray) -> float:
        return self.options.click_rate or self.truth.take(rows).rate

    def _predictions(self, cell: Cell, method: UncertaintySource, rows: np.ndarray) -> Predictions:
        outputs = self.probability[rows], self._uncertainty(cell, method, rows)
        table = Predictions.of_clicks(self.groups.row_ids[rows], *outputs).table
        for name, ids in (("user", self.file.user_ids), ("request", self.file.request_ids)):
            if ids is not None:
                table = table.append_column(name, ids.values.take(ids.codes[rows]))
        for name, values in (("weight", self.truth.weights), ("fallback", self.fallback)):
            if values is not None:
                table = table.append_column(name, pa.array(values[rows]))
        return Predictions(table)

    def _uncertainty(self, cell: Cell, method: UncertaintySource, rows: np.ndarray) -> np.ndarray:
        if method.column is not None:
            return self.file.scores[method.column][rows]
        if method.control == "entropy":
            return entropy(self.probability[rows])
        if method.control == "margin":
            return margin(self.probability[rows], self._rate(rows))
        # Dealt by content, so that the order of the file's rows changes nothing.
        truth, noise = self.truth, np.empty(len(rows))
        keys = (
            truth.users,
            truth.weights,
            self.fallback,
            self.is_ood,
            truth.labels,
            self.probability,
        )
        order = np.lexsort([values[rows] for values in keys if values is not None])
        noise[order] = np.random.default_rng(cell.seed).random(len(rows))
        return noise

    def _cells(self) -> dict[Cell, UncertaintySource]:
        """A cell for each uncertainty column in each group, and the controls that they lack."""
        systems: dict[Cell, dict[str, UncertaintySource]] = defaultdict(dict)
        for group, rows in self.groups.rows.items():
            methods = systems[Cell(group.model, seed=group.seed, part=group.holdout)]
            known = methods.get(group.method, UncertaintySource({}))
            methods[group.method] = UncertaintySource(
                known.variants | {group.variant: rows},
                max(known.unscored, self.groups.unscored[group]),
                max(known.left_out, self.groups.left_out[group]),
            )
        cells: dict[Cell, UncertaintySource] = {}
        for system, methods in systems.items():
            own = {}
            for name, method in methods.items():
                for column in self.uncertainties:
                    label = _label(name, column, several=len(self.uncertainties) > 1)
                    family = family_of("method", name) if label == name else OUTSIDE
                    cell = replace(system, method=label, family=family)
                    own[cell] = method._replace(column=column)
            taken = {cell.method: cell.family for cell in own}
            cells |= own
            scorers = self._distinct_scorers(methods)
            for control in (name for name in CONTROLS if taken.get(name) != "control"):
                for name in scorers:
                    label = f"{control} on {name}" if len(scorers) > 1 else control
                    label += " (control)" * (label in taken)
                    cell = replace(system, method=label, family="control")
                    cells[cell] = methods[name]._replace(control=control)
        return cells

    def _distinct_scorers(self, methods: dict[str, UncertaintySource]) -> list[str]:
        """Methods that share their probabilities share their controls. The first stands in."""
        if len(methods) == 1:
            return list(methods)
        first: dict[str, str] = {}
        for name, method in methods.items():
            rows = np.concatenate(list(method.variants.values()))
            scores = self.probability[rows] + 2 * self.truth.labels[rows] + 4 * self.is_ood[rows]
            first.setdefault(array_digest(np.sort(scores)), name)
        return list(first.values())


def _label(method: str, column: str, several: bool) -> str:
    return f"{column} of {method}" if method and several else method or column


def _tie_notes(cell: Cell, method: UncertaintySource, predictions: Predictions) -> list[str]:
    if len(predictions) < 2 or np.ptp(predictions["uncertainty"]) > 0:
        return []
    if method.column:
        progress.warn(f"{cell.method} gives every row the same uncertainty.")
    return ["every row has the same uncertainty, so ties fall at random."]
