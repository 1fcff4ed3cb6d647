"""A click model with its uncertainty method: fitted, saved and opened again."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

from recbench import progress, registry
from recbench.benchmarks.clicks import require_trainable, tie_notes, training_rows
from recbench.data.clicks.load import load_clicks
from recbench.data.clicks.table import TEST, TRAIN, VALID, ClickTable
from recbench.data.clicks.vocabulary import Vocabulary
from recbench.data.spec import DataSpec
from recbench.errors import RecbenchError
from recbench.evaluation.metrics.clicks import auc
from recbench.models.click.neural.examples import SCORING_BATCH, id_batches
from recbench.models.click.saving import load_model
from recbench.runtime import Runtime
from recbench.serving.folder import Manifest, Part, read_manifest, save
from recbench.serving.thresholds import quantiles_of
from recbench.uncertainty.base import Predictor
from recbench.uncertainty.training import (
    check_pair,
    model_file,
    require_room,
    save_models,
    train_predictor,
)

STATE, THRESHOLDS = "state.safetensors", "thresholds.safetensors"


@dataclass(frozen=True)
class SavedClickModel:
    manifest: Manifest
    vocabulary: Vocabulary
    predictor: Predictor
    quantiles: np.ndarray
    """Of the validation rows' uncertainty."""
    device: str

    @classmethod
    def fit(
        cls, spec: DataSpec, method_label: str, backbone_label: str, seed: int, runtime: Runtime
    ) -> "SavedClickModel":
        method = registry.create("method", method_label)
        if method.only_picks:
            raise RecbenchError(
                f"{method_label} only picks rows to label: use it in recbench active."
            )
        check_pair(method_label, backbone_label)
        table = load_clicks(spec)
        train_rows, valid_rows, split = _split(table)
        require_trainable(table, train_rows, valid_rows, "the training set")
        require_room(table, [backbone_label], [method_label], len(valid_rows))
        progress.notice(split)
        train, valid = training_rows(table, train_rows, valid_rows)
        backbone = registry.create("backbone", backbone_label).resolved(len(train), runtime.device)
        predictor, _, notes = train_predictor(method, backbone, train, valid, seed, runtime)
        probability, uncertainty = predictor.predict(id_batches(valid, runtime.device))
        for note in notes:
            progress.notice(note)
        notes += tie_notes(method_label, uncertainty)
        if np.isfinite(score := auc(valid.labels, probability)):
            notes.append(f"Validation AUC: {score:.4f}.")
            progress.notice(notes[-1])
        counts = {"train": len(train), "valid": len(valid)}
        manifest = Manifest(
            task="score",
            parts={
                "backbone": Part.of("backbone", backbone_label, backbone),
                "method": Part.of("method", method_label, method),
            },
            seed=seed,
            data=table.info.model_copy(update={"counts": counts, "notes": [split, *notes]}),
        )
        vocabulary = Vocabulary.of(train.encoder)
        return cls(manifest, vocabulary, predictor, quantiles_of(uncertainty), runtime.device)

    def save(self, folder: Path) -> None:
        state = self.predictor.state
        if odd := [name for name, value in state.items() if not isinstance(value, torch.Tensor)]:
            raise RecbenchError(f"The method's fit must return only tensors, unlike {odd[0]!r}.")

        def write(scratch: Path) -> None:
            self.vocabulary.save(scratch)
            save_models(self.predictor, scratch)
            tensors = {name: value.cpu().contiguous().clone() for name, value in state.items()}
            (scratch / STATE).write_bytes(safetensors.torch.save(tensors))
            (scratch / THRESHOLDS).write_bytes(
                safetensors.numpy.save({"quantiles": self.quantiles})
            )

        save(folder, self.manifest, write)

    @classmethod
    def load(cls, folder: Path, device: str) -> "SavedClickModel":
        manifest = read_manifest(folder, "score")
        backbone, method = manifest.component("backbone"), manifest.component("method")
        vocabulary = Vocabulary.load(folder)
        try:
            networks = [
                load_model(folder / model_file(n), backbone, recipe, vocabulary.layout, device)
                for n, recipe in enumerate(method.recipes())
            ]
        except (RuntimeError, FileNotFoundError) as error:
            raise RecbenchError(
                f"The weights in {folder} do not fit its backbone and method as they are now. Use "
                f"the plug-in that it was fitted with, or fit it again. {error}"
            ) from None
        state = safetensors.torch.load_file(folder / STATE, device)
        quantiles = safetensors.numpy.load_file(folder / THRESHOLDS)["quantiles"]
        predictor = Predictor(method, networks, state, manifest.seed)
        return cls(manifest, vocabulary, predictor, quantiles, device)

    def predict(self, ids: np.ndarray, stream: int = 0) -> tuple[np.ndarray, np.ndarray]:
        batches = torch.from_numpy(ids).to(self.device).split(SCORING_BATCH)
        return self.predictor.predict(batches, stream)


def _split(table: ClickTable) -> tuple[np.ndarray, np.ndarray, str]:
    """Rows to train and validate on. The test rows that a benchmark would draw are put to use."""
    train, valid, test = map(table.part, (TRAIN, VALID, TEST))
    draws_valid, draws_test, by_time = (
        VALID in table.drawn,
        TEST in table.drawn,
        table.drawn_by_time,
    )
    if draws_valid and draws_test and by_time:
        assert table.times is not None
        is_late = table.times[test] >= np.median(table.times[test])
        train, valid = np.concatenate([train, valid, test[~is_late]]), test[is_late]
    elif draws_test:
        train = np.concatenate([train, test])
    which = ("the latest" if by_time else "a fixed random") if draws_valid else "the given"
    tested = (
        "Unlike a benchmark, fit sets no test rows aside."
        if draws_test
        else f"The {len(test):,} given test rows stay unseen."
    )
    sentence = (
        f"{tested} The model trains on {len(train):,} rows, and uses {which} {len(valid):,} for "
        "early stopping and thresholds."
    )
    return np.sort(train), valid, sentence
