"""The worst-served users: Recall and nDCG, averaged over the lowest share α of held-out users."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, field_validator, model_validator
from scipy.sparse import csr_array

from recbench import registry
from recbench.benchmarks.base import Benchmark, Cell, Evaluation, Outcome, Plan, option
from recbench.benchmarks.layout import Layout, grouped, metrics_of
from recbench.data.interactions.load import load_interactions
from recbench.data.interactions.log import InteractionLog
from recbench.data.interactions.split_log import Interactions, Split
from recbench.data.spec import DataSpec
from recbench.errors import RecbenchError
from recbench.evaluation.metrics.base import metric_of, metrics_for
from recbench.evaluation.metrics.ranking import (
    Hits,
    PerUser,
    Recall,
    TailMean,
    tail_size,
    targets_digest,
)
from recbench.evaluation.predictions import Predictions
from recbench.runtime import Runtime
from recbench.splits.users import HeldOutUsers
from recbench.store.records import Record

# The ++ variants are left out: at the default dim they are their parents.
DEFAULT_MODELS = ("safer2", "ials", "erm-mf", "cvar-mf", "ease", "popularity")
MOST_ITEMS_FOR_DEFAULT_EASE = 25_000
SHORTEST_STORED_LIST = 50
PAPERS_ALPHA = 0.3

Alphas = tuple[Annotated[float, Field(gt=0, le=1)], ...]
Cutoffs = tuple[Annotated[int, Field(ge=1)], ...]


class Safer(Benchmark[InteractionLog]):
    name, title, reads = "safer", "Worst-served users", "log"
    units = "α is the share of users averaged, worst-served first; α=1.0 is all of them."
    figures = ("tail",)
    task_options = {"split": "test"}  # noqa: RUF012
    rows_are_predictions = False

    models: tuple[str, ...] | None = option(None, "NAME...", min_length=1)
    """Recommenders, such as safer2:dim=128. By default the paper's, and the controls."""
    alpha: Alphas = option((0.1, 0.3, 1.0), "SHARE...", min_length=1)
    """Shares of worst-served users to evaluate."""
    k: Cutoffs = option((20, 50), "K...", min_length=1)
    """List lengths."""
    split: Split = option("test", "validation|test")
    """The users to evaluate."""
    convergence: bool = False
    """Draw quality against training time even where that takes a second fit."""

    @field_validator("models", "alpha", "k")
    @classmethod
    def _once_each(cls, values: tuple | None) -> tuple | None:
        return values and tuple(dict.fromkeys(values))

    @model_validator(mode="after")
    def _known_models(self) -> Self:
        for text in self.models or ():
            registry.create("recommender", text)
        return self

    def load(self, spec: DataSpec) -> InteractionLog:
        return load_interactions(spec)

    def plan(self, data: InteractionLog, seeds: int, runtime: Runtime) -> Plan:
        split = _split(data.folder)
        held_out, matrix = split.held_out(self.split), split.train(self.split)
        users = len(held_out.with_targets().users)
        if not users:
            raise RecbenchError(
                f"No {self.split} user of {data.info.name} has an item held out, which takes 5 or "
                "more items that training users have too. Give a longer or a denser log."
            )
        models, notes = self._models_for(matrix)
        notes += [
            *split.notes,
            f"Evaluated: {users:,} {self.split} users. Left out for having no targets: "
            f"{len(held_out.users) - users:,}. {tail_sizes(users, self.alpha)}",
            f"All {matrix.shape[1]:,} items are ranked, but for the user's history. Recall@K "
            "divides by the smaller of K and the user's number of targets.",
        ]
        cells = [
            Cell(text, seed=seed, family=registry.entry("recommender", text).family)
            for text in models
            for seed in range(seeds)
        ]
        per_user = 16 * (1 + len(self.k)) + 4 * min(self._depth, matrix.shape[1])
        return Plan(cells, split.info, notes, len(cells) * users * per_user, 0, {"models": models})

    def identity(self, cell: Cell, data: InteractionLog, runtime: Runtime) -> Any:
        # The options left open follow from the data, which is part of the key already.
        model = registry.identity(registry.create("recommender", cell.model))
        return model, self.split, self.convergence and cell.seed == 0

    def evaluation_identity(self, data: InteractionLog) -> Any:
        return self.alpha, self.k

    def can_evaluate(self, record: Record) -> bool:
        return max(self.k) <= record.depth

    def predict(self, cell: Cell, data: InteractionLog, runtime: Runtime) -> Outcome:
        from recbench.benchmarks.recommending import Convergence, ranked_lists, timed_fit, timings

        split = _split(data.folder)
        matrix = split.train(self.split)
        model = registry.create("recommender", cell.model).resolved(matrix)
        curve, checkpoint = None, None
        if cell.seed == 0 and "validation" in split.splits:
            users, unseen = split.held_out("validation").with_targets(), split.train("validation")
            # Where validation targets are among the pairs trained on, the curve needs its own fit.
            is_leaked = unseen.nnz < matrix.nnz
            if len(users.users) and (self.convergence or not is_leaked):
                curve = Convergence(model, users, self.k[0])
                checkpoint = None if is_leaked else curve.add
                if is_leaked:
                    timed_fit(model, unseen, cell.seed, runtime, curve.add)
        trained = timed_fit(model, matrix, cell.seed, runtime, checkpoint)
        held_out = split.held_out(self.split).with_targets()
        lists = ranked_lists(model, trained.state, held_out.histories, self._depth)
        return Outcome(
            Predictions.of_lists(split.user_ids.take(held_out.users), lists),
            timings(model, trained.epoch_seconds),
            model.model_dump(mode="json"),
            curve.points if curve else {},
            depth=self._depth,
        )

    def evaluate(self, cell: Cell, predictions: Predictions, data: InteractionLog) -> Evaluation:
        split = _split(data.folder)
        targets = split.held_out(self.split).with_targets().targets
        return evaluate_lists(predictions, split.item_ids, targets, self.k, self.alpha)

    @classmethod
    def evaluate_stored(cls, record: Record, rows: pa.Table) -> Evaluation:
        tails = [m for m in map(metric_of, record.measures) if isinstance(m, TailMean)]
        columns = {metric.key[0]: rows[metric.key[0]].to_numpy() for metric in tails}
        return _tails(PerUser(rows["user"].combine_chunks(), columns), tails, record.truth)

    @classmethod
    def layouts(cls, records: Sequence[Record]) -> Iterator[Layout]:
        present = metrics_of(records)
        timings = [metric for metric in present if metric.timing]
        tails = [metric for metric in present if isinstance(metric, TailMean)]
        names = list(dict.fromkeys(metric.name for metric in tails))
        tails.sort(key=lambda m: (m.setting["k"], names.index(m.name), m.setting["alpha"]))
        for k, columns in grouped(tails, lambda metric: metric.setting["k"]).items():
            recalls = [metric for metric in columns if isinstance(metric, Recall)]
            recalls.sort(key=lambda m: abs(np.log(m.setting["alpha"] / PAPERS_ALPHA)))
            yield Layout(f"Top {k}", records, [*columns, *timings], recalls)
            timings = []
        if not tails:
            yield Layout("", records, timings)

    @property
    def _depth(self) -> int:
        return max(*self.k, SHORTEST_STORED_LIST)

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


def evaluate_lists(
    predictions: Predictions,
    item_ids: pa.Array,
    targets: csr_array,
    ks: Sequence[int],
    alphas: Sequence[float],
) -> Evaluation:
    """For our own models and for outside ones alike. Every user must have a target."""
    users, hits = predictions.table["user"].combine_chunks(), Hits(predictions.lists, targets)
    tails: list[Any] = list(metrics_for(PerUser, {"k": ks, "alpha": list(map(float, alphas))}))
    by_column = {metric.key[0]: metric for metric in tails}
    scored = PerUser(users, {name: metric.per_user(hits) for name, metric in by_column.items()})
    return _tails(scored, tails, targets_digest(users, item_ids, targets))


def _tails(scored: PerUser, metrics: Sequence[TailMean], truth: str) -> Evaluation:
    rows = pa.table({"user": scored.users, **scored.columns})
    measures = [metric.measure(scored) for metric in metrics]
    return Evaluation(rows, measures, truth, scored.sample, {"users": len(rows)})


def tail_sizes(users: int, alphas: Sequence[float]) -> str:
    tails = ", ".join(f"{tail_size(users, alpha):,} at α = {alpha:g}" for alpha in alphas)
    return f"A level averages the users with the lowest values of that metric: {tails}."


@lru_cache(maxsize=1)
def _split(folder: Path) -> Interactions:
    return HeldOutUsers().split(InteractionLog(folder))
