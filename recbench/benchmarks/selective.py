"""Selective prediction: set the least certain test rows aside, and see what AUC gains."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa

from recbench.benchmarks.base import Cell, CellOutput, Evaluation, Plan
from recbench.benchmarks.clicks import (
    BYTES_PER_OUTPUT_ROW,
    ClickBenchmark,
    Training,
    require_trainable,
    resolved_options,
    tie_notes,
    training_rows,
    truth_of,
)
from recbench.benchmarks.layout import (
    FURTHER,
    PaperLayout,
    TableSpec,
    as_titled,
    grouped,
    metrics_of,
)
from recbench.benchmarks.model_verdicts import (
    about_judged_models,
    fallback_table,
    is_bare_probability,
    probability_tables,
)
from recbench.benchmarks.search import TRIAL, Objective
from recbench.benchmarks.selective_tables import (
    added_value_table,
    familiarity_segments,
    familiarity_tables,
)
from recbench.data.clicks.encoder import Rows
from recbench.data.clicks.review import review
from recbench.data.clicks.table import ClickTable
from recbench.errors import RecbenchError
from recbench.evaluation.metrics.base import BASIS_POINTS, measure_all
from recbench.evaluation.metrics.clicks import Auc
from recbench.evaluation.metrics.requests import ByRequest
from recbench.evaluation.metrics.segments import (
    InSegment,
    SegmentAuc,
    SegmentSetAside,
    SegmentShare,
)
from recbench.evaluation.metrics.selective import AucGain, ClicksKept, PraucGain, WithFallback
from recbench.evaluation.metrics.timings import Latency
from recbench.evaluation.predictions import Predictions, Truth
from recbench.evaluation.recalibration import Recalibration, Sample, cross_fitted, thinned_weights
from recbench.evaluation.selection import Selection
from recbench.options import Coverages, option
from recbench.runtime import Runtime
from recbench.splits.rows import default_splitter
from recbench.store.records import Record, measure

if TYPE_CHECKING:
    from recbench.uncertainty.base import Predictor

PAPERS_COVERAGE = 90
TIMED_BATCHES = 4
TIMED_REPEATS = 7
BYTES_PER_RECALIBRATED_ROW = 16
CROSS_FITTED = "Each fifth of the rows is recalibrated by a fit on the other four."
TABLE_1 = PaperLayout(
    "selective-table",
    "Gain from setting the least certain rows aside",
    "AUC-90 is the change in AUC, in basis points, when the 90% least uncertain rows are kept; "
    "likewise the others.",
    stacks_data=True,
)


class Selective(ClickBenchmark):
    name, title = "selective", "Selective prediction"
    figures = ("reliability", "periods", "coverage", "maps")
    task_options = {"split": "test"}  # noqa: RUF012
    prediction_options = {"split"}  # noqa: RUF012

    backbone: tuple[str, ...] = option(("deepfm",), "NAME...", min_length=1)
    """Click models, such as deepfm:epochs=2."""
    coverage: Coverages = option((95, 90, 80), "PERCENT...", min_length=1)
    """Percentages of the rows to keep, the surest first."""
    split: Literal["validation", "test"] = option("test", "test|validation")
    """The rows to score."""

    def plan(self, data: ClickTable, seeds: int, runtime: Runtime) -> Plan:
        train, valid, test, how = split = default_splitter(data).split(data)
        review(data, *split)
        require_trainable(data, train, valid, "the training set")
        scored = len(test if self.split == "test" else valid)
        if scored == 0:
            raise RecbenchError(f"{data.info.name} has no test rows. Use more data.")
        cache_bytes = seeds * self.require_room(data, scored)
        cells = [*self.cells(seeds), *self.map_cells()]
        counts = {"train": len(train), "valid": len(valid), "test": len(test)}
        info = data.info.model_copy(update={"counts": counts, "notes": [*data.info.notes, how]})
        notes = [f"Scored on {scored:,} {self.split} rows, after training on {len(train):,}."]
        if self.split == "validation":
            notes.append("These rows also stop training and calibrate rank-risk, flattering both.")
            notes.append(CROSS_FITTED)
        rows_bytes = len(cells) * scored * (BYTES_PER_OUTPUT_ROW + BYTES_PER_RECALIBRATED_ROW)
        return Plan(cells, info, notes, rows_bytes, cache_bytes, {"methods": self.all_methods})

    def identity(self, cell: Cell, data: ClickTable, runtime: Runtime) -> Any:
        """The users decide the folds of the recalibration."""
        return super().identity(cell, data, runtime), data.user

    def evaluation_identity(self, data: ClickTable) -> Any:
        return super().evaluation_identity(data), self.coverage

    def on_validation(self, data: ClickTable, part: str) -> "Selective":
        trial = {"split": "validation", "tune": 0, "coverage": (_headline(self.coverage),)}
        return self.model_copy(update=trial)

    def objectives(self, part: str) -> tuple[Objective, Objective]:
        """A method's is AUC on the rows kept. The gain alone would reward a worse network."""
        coverage = _headline(self.coverage)
        terms = (Auc(), 1.0), (AucGain.at(coverage=coverage), 1 / BASIS_POINTS)
        return Objective.highest("AUC", Auc()), Objective(f"AUC at {coverage}% coverage", terms)

    def training(self, cell: Cell, data: ClickTable, runtime: Runtime) -> Training:
        train, valid, _ = _parts(data.folder)
        return self.components(cell)[0].resolved_for(train, runtime.device), train, valid

    def predict(self, cell: Cell, data: ClickTable, runtime: Runtime) -> CellOutput:
        from recbench.benchmarks.feature_map import feature_map, unsure_at_points
        from recbench.models.click.neural.examples import id_batches
        from recbench.uncertainty.training import train_predictor, trained_model

        train, valid, test = _parts(data.folder)
        scored = test if self.split == "test" else valid
        backbone, method = self.components(cell)
        backbone = backbone.resolved_for(train, runtime.device)
        if cell.task == "map":
            model, _ = trained_model(backbone, method.recipes()[0], train, valid, 0, runtime)
            return CellOutput(plot=feature_map(model, scored, runtime.device))

        predictor, histories, notes = train_predictor(
            method, backbone, train, valid, cell.seed, runtime
        )
        probability, uncertainty = predictor.predict(id_batches(scored, runtime.device))
        predictions = Predictions.of_clicks(scored.index, probability, uncertainty)
        if cell.task == TRIAL:
            return CellOutput(predictions, notes=notes)
        if self.split == "validation":
            both_ways = cross_fitted(truth_of(data, valid.index), probability, uncertainty)
        else:
            fitted = _recalibration(predictor, valid, data, runtime)
            both_ways = fitted.both_ways(probability, uncertainty) if fitted else None
        # An ensemble passes over each row once per member.
        speed = sum(h.rows for h in histories) / sum(h.seconds for h in histories) / len(histories)
        timed = list(islice(id_batches(scored, runtime.device), TIMED_BATCHES))
        return CellOutput(
            predictions.with_recalibrated(both_ways),
            [
                measure("latency_ms_per_1k", latency_ms_per_1k(predictor, timed, runtime)),
                measure("train_rows_per_s", speed or math.nan, "training took one step"),
            ],
            resolved_options(backbone, method, [len(h.valid_scores) for h in histories]),
            unsure_at_points(uncertainty) if cell.seed == 0 else {},
            notes + tie_notes(cell.method, uncertainty),
        )

    def evaluate(self, cell: Cell, predictions: Predictions, data: ClickTable) -> Evaluation:
        predictions = predictions.in_row_order()
        rows, train = predictions["row"], _parts(data.folder)[0]
        true_rates = None if data.true_rates is None else data.true_rates[rows]
        truth, rate = truth_of(data, rows), float(train.labels.mean())
        segments = familiarity_segments(data, train.index, rows)
        return evaluate_selection(predictions, truth, self.coverage, rate, true_rates, segments)

    @classmethod
    def evaluate_stored(cls, record: Record, rows: pa.Table) -> Evaluation:
        predictions = Predictions(rows).in_row_order()
        truth = Truth.stored_with(predictions, "label")
        coverages = [m.setting["coverage"] for m in record.measures if "coverage" in m.setting]
        return evaluate_selection(predictions, truth, coverages, truth.rate)

    @classmethod
    def tables(cls, records: Sequence[Record]) -> Iterator[TableSpec]:
        if is_bare_probability(records):
            yield from probability_tables(records)
            return
        present = metrics_of(records)
        gains = [metric for metric in present if isinstance(metric, AucGain)]
        gains.sort(key=lambda gain: -gain.coverage)
        gains = gains or [AucGain.at(coverage=PAPERS_COVERAGE)]
        primary = min(gains, key=lambda gain: abs(gain.coverage - PAPERS_COVERAGE))
        papers = [*gains, PraucGain(primary.setting), Latency()]
        main = [*papers, Auc(), ClicksKept(primary.setting)]
        further = [m for m in present if m not in main and m.key[1] in ({}, primary.setting)]
        further = [m for m in further if not isinstance(m, WithFallback | InSegment)]
        further.sort(key=lambda metric: (not metric.ranked, metric.timing, not metric.setting))
        for model, cells in grouped(records, lambda record: record.model).items():
            added = added_value_table(model, cells, primary.coverage)
            rest = [metric for metric in further if metric not in added.columns]
            shared = TableSpec(FURTHER, cells, rest, model, skill=Auc(), needs_skill=True)
            yield replace(
                shared,
                title="",
                columns=main,
                notes=about_judged_models(cells),
                layout=TABLE_1,
                headings=as_titled(papers),
                primary=primary,
            )
            yield from fallback_table(model, cells)
            yield replace(added, skill=Auc(), needs_skill=True)
            yield from familiarity_tables(model, cells)
            yield shared


def evaluate_selection(
    predictions: Predictions,
    truth: Truth,
    coverages: Sequence[float],
    click_rate: float,
    true_rates: np.ndarray | None = None,
    segments: Mapping[str, np.ndarray] | None = None,
) -> Evaluation:
    """For our own models and for outside ones alike."""
    selection = Selection(
        truth,
        predictions["probability"],
        predictions["uncertainty"],
        click_rate,
        true_rates,
        predictions.get("fallback"),
        predictions.recalibrated,
        segments,
    )
    measures = measure_all(selection, {"coverage": list(map(_as_written, coverages))})
    for segment in selection.segments:
        set_aside = SegmentSetAside.within(segment, coverage=_headline(coverages))
        metrics = SegmentShare.within(segment), set_aside, SegmentAuc.within(segment)
        measures += [metric.measure(selection) for metric in metrics]
    if truth.requests is not None:
        measures += measure_all(ByRequest(selection), {})
    return Evaluation(
        predictions.labelled(truth.labels).take(selection.surest_first()),
        measures,
        truth.key,
        truth.sample,
        truth.sizes(),
        selection.auc_by_coverage(),
    )


def _recalibration(
    predictor: "Predictor", valid: Rows, data: ClickTable, runtime: Runtime
) -> Recalibration | None:
    from recbench.models.click.neural.examples import id_batches

    weights = thinned_weights(valid.labels, np.ones(len(valid)))
    valid = valid.take(np.flatnonzero(weights))
    truth = replace(truth_of(data, valid.index), weights=weights[weights > 0])
    # With random draws of their own, so that none of them is also a test row's.
    outputs = predictor.predict(id_batches(valid, runtime.device), stream=1)
    return Recalibration.fit(Sample.of(truth, *outputs))


def _headline(coverages: Sequence[float]) -> float:
    return _as_written(min(coverages, key=lambda coverage: abs(coverage - PAPERS_COVERAGE)))


def _as_written(coverage: float) -> float:
    return int(coverage) if coverage == int(coverage) else float(f"{coverage:g}")


def latency_ms_per_1k(predictor: "Predictor", batches: list[Any], runtime: Runtime) -> float:
    """From encoded ids to probability and uncertainty: the best pass after one to warm up."""
    seconds = []
    for _ in range(1 + TIMED_REPEATS):
        started = runtime.clock()
        predictor.predict(batches)
        seconds.append(runtime.clock() - started)
    return 1e6 * min(seconds[1:]) / sum(map(len, batches))


@lru_cache(maxsize=1)
def _parts(folder: Path) -> tuple[Rows, Rows, Rows]:
    table = ClickTable(folder)
    split = default_splitter(table).split(table)
    train, valid = training_rows(table, split.train, split.valid)
    return train, valid, Rows(train.encoder, split.test)
