"""One cell of `safer`: a fit for each fold, then its users' lists, ranks and forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from recbench.benchmarks.base import CellOutput
from recbench.benchmarks.recommending import (
    Convergence,
    Ranked,
    Trained,
    fit_forecaster,
    rank_held_out,
    timed_fit,
    timings,
)
from recbench.benchmarks.shared_fits import is_shared, trained_once
from recbench.data.interactions.histories import Histories
from recbench.data.interactions.split_log import Fold, HeldOut, Interactions, Split
from recbench.evaluation import forecast
from recbench.evaluation.predictions import NO_ITEM, Predictions
from recbench.models.ranking.base import Recommender, State
from recbench.models.ranking.fitting import fitted
from recbench.runtime import Runtime
from recbench.splits.validation import Validation
from recbench.store.files import digest

CROSS_FITTED = (
    "this fit has no validation users apart, so each user's forecast comes from a regression on "
    "other evaluated users."
)


@dataclass
class ListMaker:
    models: Sequence[Recommender]
    """One for each fold."""
    split: Interactions
    part: Split
    seed: int
    runtime: Runtime
    listed: Sequence[Recommender]
    """All the models of the study, which may share a fit."""
    curve_k: int
    always_draw: bool
    """Whether to draw the convergence curve even where it takes a fit of its own."""
    lists_only: bool
    """Whether to do without the curve and the forecaster, as a trial does."""

    def outcome(self, depth: int) -> CellOutput:
        ranked, fits, curve, forecaster = [], [], None, None
        depth = min(depth, len(self.split.item_ids))
        for model, fold in zip(self.models, self.split.folds(self.part), strict=True):
            model, is_unseen = model.resolved(fold.train.matrix), self._validates(fold)
            state, seconds, curve = self._trained(model, fold)
            if self.seed == 0 and self._validation and self.always_draw and not is_unseen:
                earlier = next(self.split.folds("validation"))
                curve = self._fit(model, earlier, "validation", draws=True).curve
            fits.append(seconds)
            if len((users := fold.held_out.with_targets()).users):
                own = rank_held_out(model, state, fold.train, users, depth)
                ranked.append(own._replace(lists=_renumbered(own.lists, fold.items, depth)))
            if self._validation and is_unseen and self.part == "test":
                forecaster = fit_forecaster(model, state, fold.train, self._validation)
        whole = Ranked(*map(np.concatenate, zip(*ranked, strict=True)))
        predictions = self._predictions(whole, forecaster)
        is_crossed = not forecaster and predictions.get("forecast") is not None
        # The first seed speaks for all, and under folds its last fit does.
        notes = model._summary(state) * (self.seed == 0), CROSS_FITTED * is_crossed
        return CellOutput(
            predictions,
            timings(model, fits),
            model.model_dump(mode="json"),
            curve or {},
            [note for note in notes if note],
            np.iinfo(np.int32).max if depth == len(self.split.item_ids) else depth,
        )

    def _trained(self, model: Recommender, fold: Fold) -> Trained:
        draws = self.seed == 0 and self._validates(fold)
        fit = partial(self._fit, model, fold, self.part, draws)
        if not is_shared(model, self.listed, fold.train.matrix):
            return fit()
        users = digest(fold.held_out.users.tolist())
        setting = self.split.folder.name, self.part, users, self.seed, repr(self.runtime)
        return trained_once(model, [*setting, draws and self.curve_k], fit)

    def _fit(self, model: Recommender, fold: Fold, part: Split, draws: bool) -> Trained:
        """A model never chooses anything on the users of the `part` that will judge it."""
        validation, saved = None, []
        if model._asks_for("validation") and part == "test":
            validation = Validation.for_test(self.split, fold.train)
        elif model._asks_for("validation"):
            validation = Validation.within(fold.train, self.split.holds_out)

        def fit_member(member: Recommender, train: Histories, held: Validation | None) -> State:
            if train is not fold.train or part != self.part:
                return fitted(member, train, self.seed, self.runtime, held)
            # A member's time counts in full, whichever row paid for it.
            started, trained = self.runtime.clock(), self._trained(member, fold)
            saved.append(sum(trained.epoch_seconds) - (self.runtime.clock() - started))
            return trained.state

        curve = draws and self._validation and Convergence(model, self._validation, self.curve_k)
        how = self.seed, self.runtime, curve.add if curve else None, validation, fit_member
        state, (first, *later), _ = timed_fit(model, fold.train, *how)
        return Trained(state, [first + sum(saved), *later], curve.points if curve else None)

    @property
    def _validation(self) -> HeldOut | None:
        return self.split.validation_users

    def _validates(self, fold: Fold) -> bool:
        return not self.lists_only and self.split.validates(fold.train)

    def _predictions(self, ranked: Ranked, forecaster: forecast.Forecaster | None) -> Predictions:
        users, _, targets = self.split.held_out(self.part).with_targets()
        _, first, owners = np.unique(users, return_index=True, return_inverse=True)
        forecasts = None
        if forecaster:
            forecasts = forecaster.predict(ranked.signals)
        elif len(first) >= forecast.FEWEST_USERS:
            forecasts = forecast.cross_fitted(ranked.signals[first], ranked.quality[first])[owners]
        ranks = pa.ListArray.from_arrays(targets.indptr.astype(np.int32), ranked.ranks)
        table = Predictions.of_lists(self.split.user_ids.take(users), ranked.lists).table
        table = table.append_column("ranks", ranks)
        return Predictions(
            table if forecasts is None else table.append_column("forecast", [forecasts])
        )


def _renumbered(lists: np.ndarray, items: np.ndarray, depth: int) -> np.ndarray:
    """From a fold's columns to the split's, and `depth` wide however few items the fold has."""
    lists = lists[:, :depth]
    lists = np.pad(lists, [(0, 0), (0, depth - lists.shape[1])], constant_values=NO_ITEM)
    return np.where(lists == NO_ITEM, NO_ITEM, items.astype(np.int32)[lists])
