"""The worst-served users: Recall and nDCG, averaged over the lowest share α of held-out users."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, field_validator, model_validator
from scipy.sparse import csr_array

from recbench import progress, registry
from recbench.benchmarks.base import Benchmark, Cell, Outcome, Plan
from recbench.data.interactions.load import load_interactions
from recbench.data.interactions.split_log import HeldOut, Interactions, Split
from recbench.data.spec import DataSpec
from recbench.errors import RecbenchError
from recbench.evaluation.metrics.ranking import per_user, ranking_measures, tail_size
from recbench.models.ranking.base import Recommender, State
from recbench.models.ranking.top_k import top_k
from recbench.runtime import Runtime
from recbench.store.records import Measure, measure

# The ++ variants are left out: at the default dim they are their parents.
DEFAULT_MODELS = ("safer2", "ials", "erm-mf", "cvar-mf", "ease", "popularity")
MOST_ITEMS_FOR_DEFAULT_EASE = 25_000
CHECKPOINTS = 10
MOST_CHECKPOINT_USERS = 2_000


def evaluate(
    model: Recommender, state: State, held_out: HeldOut, ks: Sequence[int]
) -> dict[str, np.ndarray]:
    """Each metric for each of these users."""
    blocks = []
    with progress.task("Ranking", len(held_out.users)) as advance:
        for lists in top_k(model, state, held_out.histories, max(ks)):
            blocks.append(per_user(lists.items, held_out.targets[lists.rows], ks))
            advance(len(lists.items))
    return {metric: np.concatenate([block[metric] for block in blocks]) for metric in blocks[0]}


class Trained(NamedTuple):
    state: State
    epoch_seconds: list[float]


def timed_fit(
    model: Recommender,
    matrix: csr_array,
    seed: int,
    runtime: Runtime,
    on_checkpoint: Callable[[Trained], None] | None = None,
) -> Trained:
    """The clock stands still during checkpoints, which are closest where quality moves fastest."""
    checkpoints = np.geomspace(1, model.epoch_count, CHECKPOINTS).round()
    model.warm_up(runtime)
    epochs, seconds = model.fit_by_epoch(matrix, seed, runtime), []
    for epoch in progress.track(range(1, model.epoch_count + 1), "Epochs", model.epoch_count):
        started = runtime.clock()
        snapshot = next(epochs)
        seconds.append(runtime.clock() - started)
        if on_checkpoint and epoch in checkpoints:
            on_checkpoint(Trained(snapshot(), seconds))
    return Trained(snapshot(), seconds)


class Safer(Benchmark[Interactions]):
    name: ClassVar[str] = "safer"

    models: tuple[str, ...] | None = Field(None, min_length=1)
    """Recommenders, each with its options. By default the paper's, and the controls."""
    alpha: tuple[Annotated[float, Field(gt=0, le=1)], ...] = Field((0.1, 0.3, 1.0), min_length=1)
    """The levels to evaluate: shares of the users, worst served first."""
    k: tuple[Annotated[int, Field(ge=1)], ...] = Field((20, 50), min_length=1)
    """The lengths of the lists."""
    split: Split = "test"

    @field_validator("models", "alpha", "k")
    @classmethod
    def _once_each(cls, values: tuple | None) -> tuple | None:
        return values and tuple(dict.fromkeys(values))

    @model_validator(mode="after")
    def _known_models(self) -> Self:
        for text in self.models or ():
            registry.create("recommender", text)
        return self

    def load(self, spec: DataSpec) -> Interactions:
        return load_interactions(spec)

    def plan(self, data: Interactions, seeds: int, runtime: Runtime) -> Plan:
        held_out, matrix = data.held_out(self.split), data.train(self.split)
        users = len(held_out.with_targets().users)
        if not users:
            raise RecbenchError(
                f"No {self.split} user of {data.info.name} has an item held out, which takes 5 or "
                "more items that training users have too. Give a longer or a denser log."
            )
        models, notes = self._models_for(matrix)
        tails = (f"{tail_size(users, alpha):,} at α = {alpha:g}" for alpha in self.alpha)
        notes += [
            *data.notes,
            f"Evaluated: {users:,} {self.split} users. Left out for having no targets: "
            f"{len(held_out.users) - users:,}. A level averages the users with the lowest values "
            f"of that metric: {', '.join(tails)}.",
            f"All {matrix.shape[1]:,} items are ranked, but for the user's history. Recall@K "
            "divides by the smaller of K and the user's number of targets.",
        ]
        cells = [
            Cell(text, seed=seed, family=registry.entry("recommender", text).family)
            for text in models
            for seed in range(seeds)
        ]
        rows_bytes = len(cells) * users * 16 * (1 + len(self.k))
        return Plan(cells, data.info.counts, notes, rows_bytes, settled={"models": list(models)})

    def identity(self, cell: Cell, data: Interactions, runtime: Runtime) -> Any:
        # The options left open follow from the data, which is part of the key already.
        model = registry.identity(registry.create("recommender", cell.model))
        return model, self.alpha, self.k, self.split

    def run(self, cell: Cell, data: Interactions, runtime: Runtime) -> Outcome:
        matrix = data.train(self.split)
        model = registry.create("recommender", cell.model).resolved(matrix)
        curve = None
        if cell.seed == 0 and "validation" in data.splits:
            validation = data.held_out("validation").with_targets()
            curve = _Curve(model, validation, self.k[0]) if len(validation.users) else None
        # Where validation targets are among the pairs trained on, the curve needs its own fit.
        if curve and (unseen := data.train("validation")).nnz < matrix.nnz:
            timed_fit(model, unseen, cell.seed, runtime, curve.add)
            trained = timed_fit(model, matrix, cell.seed, runtime)
        else:
            trained = timed_fit(model, matrix, cell.seed, runtime, curve.add if curve else None)
        held_out = data.held_out(self.split).with_targets()
        columns = evaluate(model, trained.state, held_out, self.k)
        return Outcome(
            rows=pa.table({"user": data.user_ids.take(held_out.users), **columns}),
            measures=ranking_measures(columns, self.alpha) + _timings(model, trained.epoch_seconds),
            options=model.model_dump(mode="json"),
            plot=curve.points if curve else {},
        )

    def _models_for(self, matrix: csr_array) -> tuple[list[str], list[str]]:
        """The models to run, each checked against the memory at hand, and notes on the choice."""
        models, notes = list(self.models or DEFAULT_MODELS), []
        if self.models is None and matrix.shape[1] > MOST_ITEMS_FOR_DEFAULT_EASE:
            models.remove("ease")
            notes.append(
                f"Past {MOST_ITEMS_FOR_DEFAULT_EASE:,} items, ease runs only if --models names "
                "it: its time grows with their cube."
            )
        for text in models:
            registry.create("recommender", text).resolved(matrix).require_room(matrix)
        return models, notes


class _Curve:
    """Mean Recall on validation users against the seconds trained so far."""

    def __init__(self, model: Recommender, users: HeldOut, k: int) -> None:
        sample = np.random.default_rng(0).permutation(len(users.users))[:MOST_CHECKPOINT_USERS]
        self.model, self.users, self.k = model, users.take(sample), k
        self.points: dict[str, list[float]] = {}

    def add(self, trained: Trained) -> None:
        recall = evaluate(self.model, trained.state, self.users, [self.k])[f"recall@{self.k}"]
        point = {
            "seconds": sum(trained.epoch_seconds),
            "epoch": len(trained.epoch_seconds),
            "recall": float(recall.mean()),
        }
        for name, value in (point | self.model.diagnostics(trained.state)).items():
            self.points.setdefault(name, []).append(value)


def _timings(model: Recommender, seconds: list[float]) -> list[Measure]:
    has_epochs = type(model).fit_by_epoch is not Recommender.fit_by_epoch
    per_epoch = float(np.median(seconds)) if has_epochs else np.nan
    return [
        measure("seconds_per_epoch", per_epoch, undefined="it is fitted in one step"),
        measure("train_seconds", sum(seconds)),
    ]
