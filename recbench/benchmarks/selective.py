"""Selective prediction: set the least certain test rows aside, and see what AUC gains."""

import math
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from recbench.benchmarks.base import Cell, Outcome, Plan
from recbench.benchmarks.clicks import (
    BYTES_PER_OUTPUT_ROW,
    ClickBenchmark,
    output_rows,
    require_trainable,
    resolved_options,
    tie_notes,
    training_rows,
)
from recbench.benchmarks.feature_map import feature_map, unsure_at_points
from recbench.data.clicks.encoder import Rows
from recbench.data.clicks.table import TEST, TRAIN, VALID, ClickTable
from recbench.errors import RecbenchError
from recbench.evaluation.metrics.selective import Selection
from recbench.models.click.neural.examples import id_batches
from recbench.models.click.neural.saving import trained_network
from recbench.runtime import Runtime
from recbench.store.records import measure
from recbench.uncertainty.base import Predictor
from recbench.uncertainty.training import train_predictor

TIMED_BATCHES = 4
TIMED_REPEATS = 7


class Selective(ClickBenchmark):
    name = "selective"

    backbone: tuple[str, ...] = Field(("deepfm",), min_length=1)
    coverage: tuple[Annotated[float, Field(gt=1, le=100)], ...] = Field((95, 90, 80), min_length=1)
    split: Literal["validation", "test"] = "test"

    def plan(self, data: ClickTable, seeds: int, runtime: Runtime) -> Plan:
        train, valid, test = map(data.part, (TRAIN, VALID, TEST))
        require_trainable(data, train, valid, "the training set")
        scored = len(test if self.split == "test" else valid)
        if scored == 0:
            raise RecbenchError(f"{data.info.name} has no test rows. Use more data.")
        self.require_memory(data, scored)
        cells = [*self.cells(seeds), *self.map_cells()]
        counts = {"train": len(train), "valid": len(valid), "test": len(test)}
        notes = [f"Scored on {scored:,} {self.split} rows, after training on {len(train):,}."]
        if self.split == "validation":
            notes.append("These rows also stop training and calibrate rank-risk, flattering both.")
        rows_bytes = len(cells) * scored * BYTES_PER_OUTPUT_ROW
        return Plan(cells, counts, notes, rows_bytes, self.cache_bytes(data, seeds))

    def run(self, cell: Cell, data: ClickTable, runtime: Runtime) -> Outcome:
        train, valid, test = _parts(data.folder)
        scored = test if self.split == "test" else valid
        backbone, method = self.components(cell, len(train), runtime)
        if cell.task == "map":
            recipe = method.recipes()[0]
            network, _ = trained_network(backbone, recipe, train, valid, cell.seed, runtime)
            return Outcome(plot=feature_map(network, scored, runtime.device))

        predictor, histories, notes = train_predictor(
            method, backbone, train, valid, cell.seed, runtime
        )
        probability, uncertainty = predictor.predict(id_batches(scored, runtime.device))
        selection = Selection(scored.labels, probability, uncertainty, train.labels.mean())
        true_rates = None if data.true_rates is None else data.true_rates[scored.index]
        measures = selection.measures(self.coverage, cell.seed == 0, true_rates)
        # An ensemble passes over each row once per member.
        speed = sum(h.rows for h in histories) / sum(h.seconds for h in histories) / len(histories)
        measures += [
            measure("latency_ms_per_1k", latency_ms_per_1k(predictor, scored, runtime)),
            measure("train_rows_per_s", speed or math.nan, undefined="training took one step"),
        ]
        return Outcome(
            output_rows(scored, probability, uncertainty).take(selection.order),
            measures,
            resolved_options(backbone, method, [len(h.valid_scores) for h in histories]),
            selection.curve() | (unsure_at_points(uncertainty) if cell.seed == 0 else {}),
            notes + tie_notes(cell.method, uncertainty),
        )


def latency_ms_per_1k(predictor: Predictor, rows: Rows, runtime: Runtime) -> float:
    """From encoded ids to probability and uncertainty: the best pass after one to warm up."""
    batches = list(islice(id_batches(rows, runtime.device), TIMED_BATCHES))
    seconds = []
    for _ in range(1 + TIMED_REPEATS):
        started = runtime.clock()
        predictor.predict(batches)
        seconds.append(runtime.clock() - started)
    return 1e6 * min(seconds[1:]) / sum(map(len, batches))


@lru_cache(maxsize=1)
def _parts(folder: Path) -> tuple[Rows, Rows, Rows]:
    table = ClickTable(folder)
    train, valid = training_rows(table, table.part(TRAIN), table.part(VALID))
    return train, valid, Rows(train.encoder, table.part(TEST))
