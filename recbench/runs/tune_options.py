"""The options of `recbench tune`."""

from typing import Self

from pydantic import model_validator

from recbench.common_options import MOST_TRIALS, StudyOptions
from recbench.errors import RecbenchError
from recbench.options import option

CLICKS, LISTS = "To tune for clicks", "To tune recommenders"


class TuneOptions(StudyOptions):
    trials: int = option(20, "N", ge=1, le=MOST_TRIALS)
    """How many settings of each component to try."""

    methods: tuple[str, ...] = option((), "NAME...", CLICKS)
    """Uncertainty methods to tune, such as pru."""
    backbone: tuple[str, ...] = option((), "NAME...", CLICKS)
    """Click models to tune. With --methods, the one that they are built on: by default deepfm."""
    coverage: float = option(90, "PERCENT", CLICKS)
    """Methods are tuned for the AUC of this share of the surest rows."""

    models: tuple[str, ...] = option((), "NAME...", LISTS)
    """Recommenders to tune, such as safer2."""
    protocol: str | None = option(None, "users|time|last", LISTS)
    """What is held out for validation, as in safer."""
    metric: str = option("ndcg@all", "NAME", LISTS)
    """What to raise: recall@K, ndcg@K or ndcg@all."""
    alpha: float = option(0.3, "SHARE", LISTS)
    """The share of worst-served users that the metric averages."""

    @model_validator(mode="after")
    def _names_one_kind(self) -> Self:
        is_for_clicks = bool(self.methods or self.backbone)
        if is_for_clicks == bool(self.models) or (self.methods and len(self.backbone) > 1):
            raise RecbenchError(
                "Tune one kind: --models, --methods (on one backbone) or --backbone."
            )
        return self
