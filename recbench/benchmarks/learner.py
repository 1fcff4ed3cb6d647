"""One method's steps of active learning. Each is cached, so a killed run resumes at its step."""

import math
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from recbench import registry
from recbench.benchmarks.base import Cell
from recbench.data.clicks.encoder import Encoder, Rows
from recbench.errors import RecbenchError
from recbench.evaluation.metrics.clicks import auc
from recbench.models.click.backbone import Backbone
from recbench.models.click.neural.examples import id_batches, seeded
from recbench.models.click.neural.network import Network
from recbench.models.click.neural.saving import load_network, save_network
from recbench.models.click.neural.trainer import Trainer, initial_network
from recbench.runtime import Runtime
from recbench.splits.holdouts import ActiveSplit
from recbench.store import cache
from recbench.store.files import array_digest, digest
from recbench.uncertainty.base import Method, Predictor
from recbench.uncertainty.training import evidence_of, train_predictor
from recbench.version import VERSION


class Step(BaseModel):
    aucs: dict[str, float | None]
    picks: list[int]
    """The rows to label for the next step."""
    epochs: list[int]
    notes: list[str]


@dataclass
class Learner:
    cell: Cell
    method: Method
    encoder: Encoder
    split: ActiveSplit
    valid: np.ndarray
    typical_rows: int
    """The size that the backbone's other defaults are chosen for."""
    step_size: int
    retrain: str
    runtime: Runtime
    _last_step: Path = field(default_factory=Path)

    def __post_init__(self) -> None:
        self._valid = Rows(self.encoder, self.valid)
        self._tests = {
            "auc_warm": Rows(self.encoder, self.split.warm),
            "auc_cold": Rows(self.encoder, self.split.cold),
        }

    def backbone(self, rows: int) -> Backbone:
        """Only L2 follows the rows: a schedule that changed midway would pass for learning."""
        backbone = registry.create("backbone", self.cell.model)
        schedule = backbone.resolved(self.typical_rows, self.runtime.device)
        return schedule.model_copy(update={"l2": backbone.l2}).resolved(rows, self.runtime.device)

    def test_after(self, labelled: np.ndarray) -> dict[str, float | None]:
        return self._test(self._from_cache(Rows(self.encoder, labelled))[0])

    def step(self, number: int, labelled: np.ndarray) -> Step:
        """Train on `labelled`, test, and pick the next rows. Steps must be taken in order."""
        train = Rows(self.encoder, labelled)

        def build(folder: Path) -> None:
            predictor, epochs, notes = self._retrained(train) if number else self._from_cache(train)
            picks = self._pick(predictor, number, labelled)
            step = Step(aucs=self._test(predictor), picks=picks, epochs=epochs, notes=notes)
            (folder / "step.json").write_text(step.model_dump_json())
            for member, network in enumerate(predictor.networks if self.retrain == "warm" else ()):
                save_network(network, folder / f"{member}.safetensors")

        components = map(registry.identity, (self.backbone(len(train)), self.method))
        rows = train.key, self._valid.key, array_digest(self.split.warm)
        setup = self.cell.seed, self.step_size, self.retrain, asdict(self.runtime)
        key = digest(VERSION, self._last_step.name, *components, rows, setup)
        self._last_step = cache.entry("steps", key, build)
        return Step.model_validate_json((self._last_step / "step.json").read_bytes())

    def _from_cache(self, train: Rows) -> tuple[Predictor, list[int], list[str]]:
        """The starting networks are the same for all methods with one recipe."""
        predictor, histories, notes = train_predictor(
            self.method, self.backbone(len(train)), train, self._valid, self.cell.seed, self.runtime
        )
        return predictor, [len(history.valid_scores) for history in histories], notes

    def _retrained(self, train: Rows) -> tuple[Predictor, list[int], list[str]]:
        backbone, seed, device = self.backbone(len(train)), self.cell.seed, self.runtime.device
        networks: list[Network] = []
        epochs = []
        for member, recipe in enumerate(self.method.recipes()):
            if self.retrain == "warm":
                file = self._last_step / f"{member}.safetensors"
                networks.append(load_network(file, backbone, recipe, self.encoder.layout, device))
            else:
                networks.append(initial_network(backbone, recipe, train, seed))
            trainer = Trainer(networks[-1], backbone, recipe, train, self.runtime)
            epochs.append(len(trainer.fit(self._valid, seed).valid_scores))
        evidence = evidence_of(backbone, train, self._valid, seed, device)
        return Predictor.fit(self.method, networks, evidence), epochs, evidence.notes

    def _test(self, predictor: Predictor) -> dict[str, float | None]:
        aucs = {
            name: auc(rows.labels, predictor.predict(id_batches(rows, self.runtime.device))[0])
            for name, rows in self._tests.items()
        }
        return {name: None if math.isnan(value) else value for name, value in aucs.items()}

    def _pick(self, predictor: Predictor, number: int, labelled: np.ndarray) -> list[int]:
        """The method is handed the pool's ids alone, never its labels."""
        is_free = np.zeros(len(self.encoder.table), bool)
        is_free[self.split.pool] = True
        is_free[labelled] = is_free[self.valid] = False
        pool = Rows(self.encoder, np.flatnonzero(is_free).astype(np.int32))
        if len(pool) <= self.step_size:
            return pool.index.tolist()
        seed = int(np.random.SeedSequence([self.cell.seed, number]).generate_state(1)[0])
        batches = id_batches(pool, self.runtime.device)
        with seeded(seed):
            picks = self.method.pick(
                replace(predictor, seed=seed), batches, len(pool), self.step_size
            )
        if len(np.unique(picks)) != self.step_size:
            raise RecbenchError(f"{self.cell.method} must pick {self.step_size} different rows.")
        return pool.index[picks].tolist()
