"""Calling a recommender with what its `needs` ask for."""

from collections.abc import Callable, Iterator
from typing import Any

from recbench.data.interactions.histories import Histories
from recbench.errors import RecbenchError
from recbench.models.ranking.base import Recommender, Snapshot, State
from recbench.runtime import Runtime
from recbench.splits.validation import Validation

FitMember = Callable[[Recommender, Histories, Validation | None], State]
"""How a model that is made of others has them trained, so that a study can share them."""


def as_needed(model: Recommender, histories: Histories) -> Any:
    """The `Histories`, or their matrix."""
    if not model._asks_for("order", "histories"):
        return histories.matrix
    require_order(model, histories)
    return histories


def require_order(model: Recommender, histories: Histories, label: str = "") -> None:
    if model._asks_for("order") and not histories.is_ordered:
        raise RecbenchError(
            f"{label or type(model).__name__} needs each user's items in order, and this data "
            "gives none. In your own file, name the column of times with --time COL."
        )


def fitted(
    model: Recommender,
    histories: Histories,
    seed: int,
    runtime: Runtime,
    validation: Validation | None = None,
) -> State:
    """Without `validation`, a model that asks for it gets some that is held out of `histories`."""
    return model.fit(*_arguments(model, histories, seed, runtime, validation))


def epochs(
    model: Recommender,
    histories: Histories,
    seed: int,
    runtime: Runtime,
    validation: Validation | None = None,
    fit_member: FitMember | None = None,
) -> Iterator[Snapshot]:
    """`fitted`, an epoch at a time."""
    arguments = _arguments(model, histories, seed, runtime, validation)
    return model.fit_by_epoch(*arguments, *[fit_member] * model._asks_for("members"))


def _arguments(
    model: Recommender,
    histories: Histories,
    seed: int,
    runtime: Runtime,
    validation: Validation | None,
) -> tuple[Any, ...]:
    usual = as_needed(model, histories), seed, runtime
    if not model._asks_for("validation"):
        return usual
    return *usual, validation or Validation.within(histories)
