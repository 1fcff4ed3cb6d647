"""Active learning: label the pool rows that a method asks for, retrain, and watch AUC."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from recbench import progress
from recbench.benchmarks.base import Cell, Outcome, Plan
from recbench.benchmarks.clicks import CONTROLS, ClickBenchmark, require_trainable, resolved_options
from recbench.benchmarks.learner import Learner
from recbench.data.clicks.encoder import Encoder
from recbench.data.clicks.table import ClickTable
from recbench.errors import RecbenchError
from recbench.runtime import Runtime
from recbench.splits.holdouts import ActiveSplit, active_split
from recbench.store.records import Measure, measure, setting

PAPER_METHODS = ("mc-dropout", "ensemble", "ddu", "sngp", "pru")
CEILING = "ceiling"
PAPER_SETTINGS = {
    "ml-1m": {"warm_above": 200},
    "taobao": {"warm_above": 2000, "steps": 15, "step_size": 50_000},
}


class Active(ClickBenchmark):
    name = "active"
    makes_own_split = True

    methods: tuple[str, ...] = Field((*PAPER_METHODS, *CONTROLS), min_length=1)
    steps: int | None = Field(None, ge=1)
    step_size: int | None = Field(None, ge=1)
    retrain: Literal["scratch", "warm"] = "scratch"
    start: float = Field(0.1, ge=0, lt=1)
    warm_above: int | None = Field(None, ge=0)

    def plan(self, data: ClickTable, seeds: int, runtime: Runtime) -> Plan:
        split = self._split(data)
        for seed in range(seeds):
            train, valid = split.start(self.start, seed)
            if len(train) == 0:
                raise RecbenchError(
                    f"The initial labelled set is empty: {self.start:.0%} of a pool of "
                    f"{len(split.pool):,} rows. Raise --start, or use more data."
                )
            require_trainable(data, train, valid, "the initial labelled set")
        self.require_memory(data, len(split.pool))
        unlabelled = len(split.pool) - len(train) - len(valid)
        steps, step_size = self._budget(data)
        notes = [
            f"Items with over {split.warm_above:,} rows are warm. Tested on {len(split.warm):,} "
            f"warm and {len(split.cold):,} cold rows; cold ones are each item's last quarter "
            f"{'in file order' if data.times is None else 'by time'}.",
            f"Starts from {len(train):,} training and {len(valid):,} validation rows, then labels "
            f"{step_size:,} a step among {unlabelled:,} more, retraining "
            f"{'from scratch' if self.retrain == 'scratch' else 'from the last step'}.",
        ]
        if steps * step_size > unlabelled:
            last = math.ceil(unlabelled / step_size)
            notes.append(f"The pool runs out at step {last} of {steps}, so the run stops there.")
            progress.notice(notes[-1])
        with_random = self.model_copy(update={"methods": (*self.methods, "random")})
        ceilings = [
            Cell(model, CEILING, seed, task=CEILING, family="control")
            for model in dict.fromkeys(self.backbone)
            for seed in range(seeds)
        ]
        counts = {"train": len(train), "valid": len(valid), "test": len(data) - len(split.pool)}
        counts |= {"pool": unlabelled, "warm": len(split.warm), "cold": len(split.cold)}
        cache_bytes = self.cache_bytes(data, seeds)
        if self.retrain == "warm":
            cache_bytes *= len(self.methods) * (steps + 1)
        settled = {"steps": steps, "step_size": step_size, "warm_above": split.warm_above}
        return Plan([*with_random.cells(seeds), *ceilings], counts, notes, 0, cache_bytes, settled)

    def method_label(self, cell: Cell) -> str:
        return "random" if cell.task == CEILING else cell.method

    def run(self, cell: Cell, data: ClickTable, runtime: Runtime) -> Outcome:
        split = self._split(data)
        train, valid = split.start(self.start, cell.seed)
        _, method = self.components(cell, len(train), runtime)
        steps, step_size = self._budget(data)
        encoder = _encoder(data.folder, split.warm_above)
        typical_rows = len(split.pool) if cell.task == CEILING else 2 * len(train)
        learner = Learner(
            cell, method, encoder, split, valid, typical_rows, step_size, self.retrain, runtime
        )
        if cell.task == CEILING:
            whole_pool = np.setdiff1d(split.pool, valid)
            options = {"backbone": learner.backbone(len(whole_pool)).model_dump(mode="json")}
            return Outcome(measures=_aucs(learner.test_after(whole_pool), ""), options=options)

        outcome = Outcome(plot={"labels": []})
        acquired = [np.empty(0, np.int32)]
        steps = min(steps, math.ceil((len(split.pool) - len(train) - len(valid)) / step_size))
        for step in progress.track(range(steps + 1), "Steps", steps + 1):
            result = learner.step(step, np.sort(np.concatenate([train, *acquired])))
            outcome.measures += _aucs(result.aucs, setting(step=step))
            outcome.plot["labels"].append(sum(map(len, acquired)))
            outcome.notes = list(dict.fromkeys(outcome.notes + result.notes))
            if step < steps:
                acquired.append(np.array(result.picks, np.int32))
        step_of = np.repeat(np.arange(len(acquired)), list(map(len, acquired)))
        outcome.rows = pa.table({"step": step_of, "row": np.concatenate(acquired).astype(np.int64)})
        labelled = len(train) + len(step_of)
        outcome.options = resolved_options(learner.backbone(labelled), method, result.epochs)
        outcome.options |= {"steps": steps, "step_size": step_size, "warm_above": split.warm_above}
        return outcome

    def _settled(self, data: ClickTable) -> "Active":
        paper = PAPER_SETTINGS.get(data.info.name, {})
        return self.with_defaults(**{"steps": 50, "step_size": 1000, **paper})

    def _budget(self, data: ClickTable) -> tuple[int, int]:
        settled = self._settled(data)
        assert settled.steps and settled.step_size
        return settled.steps, settled.step_size

    def _split(self, data: ClickTable) -> ActiveSplit:
        return _split(data.folder, self._settled(data).warm_above)


def _aucs(aucs: dict[str, float | None], where: str) -> list[Measure]:
    reason = "its test rows do not hold both classes"
    return [
        measure(name, math.nan if value is None else value, where, undefined=reason)
        for name, value in aucs.items()
    ]


@lru_cache(maxsize=2)
def _split(folder: Path, warm_above: int | None) -> ActiveSplit:
    return active_split(ClickTable(folder), warm_above)


@lru_cache(maxsize=1)
def _encoder(folder: Path, warm_above: int) -> Encoder:
    """Fitted on the pool's features, which need no label. An id has no effect until it has one."""
    return Encoder(ClickTable(folder), _split(folder, warm_above).pool)
