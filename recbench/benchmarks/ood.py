"""OOD detection: does uncertainty pick out rows of a kind that training never saw?"""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import Field, field_validator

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
from recbench.benchmarks.feature_map import feature_map, sample_of, unsure_at_points
from recbench.data.clicks.encoder import Rows
from recbench.data.clicks.table import ClickTable
from recbench.errors import RecbenchError
from recbench.evaluation.metrics.clicks import auc
from recbench.evaluation.metrics.ood import detection_measures
from recbench.models.click.neural.examples import EncodedExamples, id_batches
from recbench.models.click.neural.noise import noisy_embeddings
from recbench.models.click.neural.saving import trained_network
from recbench.runtime import Runtime
from recbench.splits.holdouts import Holdout, OodSplit, ood_split
from recbench.store.records import measure, setting
from recbench.uncertainty.base import Predictor
from recbench.uncertainty.training import train_predictor

NOISY_SHARE = 0.25
SPREAD_SAMPLE = 2048


class Ood(ClickBenchmark):
    name = "ood"
    makes_own_split = True

    holdout: tuple[str, ...] = ()
    noise: float = Field(2.0, ge=0)

    @field_validator("holdout")
    @classmethod
    def _check_holdouts(cls, texts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(Holdout.parse(text).text for text in dict.fromkeys(texts))

    def plan(self, data: ClickTable, seeds: int, runtime: Runtime) -> Plan:
        holdouts = list(self.holdout or [_default_holdout(data)])
        plan = Plan([], {}, [], settled={"holdout": holdouts})
        for text in holdouts:
            split = _split(data.folder, text)
            require_trainable(data, split.train, split.valid, f"the training set without {text}")
            scored = len(split.inside) + len(split.outside)
            self.require_memory(data, 3 * scored)
            cells = [*self.cells(seeds, text), *self.map_cells(text)]
            plan.cells += cells
            plan.cache_bytes += self.cache_bytes(data, seeds)
            plan.rows_bytes += len(cells) * 3 * scored * BYTES_PER_OUTPUT_ROW
            plan.notes.append(_describe(text, split))
            sizes = {"train": len(split.train), "valid": len(split.valid), "test": scored}
            plan.counts = plan.counts or sizes
        plan.notes.append(
            f"Noisy: {NOISY_SHARE:.0%} of the OOD rows get Gaussian noise of {self.noise:g} times "
            "the embeddings' standard deviation."
        )
        return plan

    def run(self, cell: Cell, data: ClickTable, runtime: Runtime) -> Outcome:
        split = _split(data.folder, cell.part)
        train, valid = _training_rows(data.folder, cell.part)
        backbone, method = self.components(cell, len(train), runtime)
        clean, is_ood = _both_sides(train, split.inside, split.outside)
        if cell.task == "map":
            recipe = method.recipes()[0]
            network, _ = trained_network(backbone, recipe, train, valid, cell.seed, runtime)
            plot = feature_map(network, clean, runtime.device)
            return Outcome(plot=plot and plot | {"is_ood": is_ood[sample_of(len(clean))].tolist()})

        predictor, histories, notes = train_predictor(
            method, backbone, train, valid, cell.seed, runtime
        )
        scores = np.stack(predictor.predict(id_batches(clean, runtime.device)))
        noisy = self._with_noise(scores, predictor, clean, is_ood, train, runtime.device)
        variants = {"clean": (clean, is_ood, scores), "noisy": (clean, is_ood, noisy)}
        if split.matched_inside is not None and split.matched_outside is not None:
            matched, sides = _both_sides(train, split.matched_inside, split.matched_outside)
            batches = id_batches(matched, runtime.device)
            variants["matched"] = matched, sides, np.stack(predictor.predict(batches, stream=1))

        where, inside = setting(holdout=cell.part), is_ood == 0
        base_auc = auc(clean.labels[inside], scores[0, inside])
        measures = [measure("auc", base_auc, where, undefined="the rows hold one class")]
        tables = []
        for variant, (rows, sides, (probability, uncertainty)) in variants.items():
            measures += detection_measures(sides, uncertainty, variant, where, cell.seed == 0)
            tables.append(
                output_rows(rows, probability, uncertainty)
                .append_column("holdout", pa.repeat(cell.part, len(rows)))
                .append_column("is_ood", pa.array(sides.astype(bool)))
                .append_column("variant", pa.repeat(variant, len(rows)))
            )
        return Outcome(
            pa.concat_tables(tables),
            measures,
            resolved_options(backbone, method, [len(h.valid_scores) for h in histories]),
            unsure_at_points(scores[1]) if cell.seed == 0 else {},
            notes + tie_notes(cell.method, scores[1]),
        )

    def _with_noise(
        self,
        scores: np.ndarray,
        predictor: Predictor,
        rows: Rows,
        is_ood: np.ndarray,
        train: Rows,
        device: str,
    ) -> np.ndarray:
        outside = np.random.default_rng(predictor.seed).permutation(np.flatnonzero(is_ood))
        chosen = np.sort(outside[: round(NOISY_SHARE * len(outside))])
        training_ids, _ = next(EncodedExamples(train, device).sample(SPREAD_SAMPLE, 0).batches())
        noisy = scores.copy()
        with noisy_embeddings(predictor.networks, self.noise, training_ids, predictor.seed):
            batches = id_batches(Rows(rows.encoder, rows.index[chosen]), device)
            noisy[:, chosen] = predictor.predict(batches, stream=2)
        return noisy


def _both_sides(train: Rows, inside: np.ndarray, outside: np.ndarray) -> tuple[Rows, np.ndarray]:
    is_ood = np.repeat([0, 1], [len(inside), len(outside)])
    return Rows(train.encoder, np.concatenate([inside, outside])), is_ood


def _default_holdout(table: ClickTable) -> str:
    names = [field.name for field in table.fields]
    if "genre" in names:
        return "genre:3"
    if "category" in names:
        return "category:1%"
    if table.times is not None:
        return "time:0.1"
    raise RecbenchError(
        f"Say what to hold out, such as --holdout {names[0]}:1%. Columns: {', '.join(names)}."
    )


def _describe(text: str, split: OodSplit) -> str:
    matched = "There is no matched variant without an item column (--item)."
    if split.matched_inside is not None and split.matched_outside is not None:
        matched = (
            f"Matched: {len(split.matched_outside):,} against {len(split.matched_inside):,}, "
            f"all of new items ({split.matched_items[0]:,} and {split.matched_items[1]:,}); no "
            "interval or star covers that choice of items."
        )
    return (
        f"{text} holds out {split.held_out}: {len(split.outside):,} OOD rows against "
        f"{len(split.inside):,} in-distribution rows, after training on {len(split.train):,}. "
        f"{matched}"
    )


@lru_cache(maxsize=4)
def _split(folder: Path, holdout: str) -> OodSplit:
    return ood_split(ClickTable(folder), Holdout.parse(holdout))


@lru_cache(maxsize=1)
def _training_rows(folder: Path, holdout: str) -> tuple[Rows, Rows]:
    split = _split(folder, holdout)
    return training_rows(ClickTable(folder), split.train, split.valid)
