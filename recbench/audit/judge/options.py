"""The options of `recbench judge`, and those that `compare` has too."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

from recbench.audit.base import Source
from recbench.audit.list_options import LISTS, ListOptions
from recbench.errors import RecbenchError
from recbench.options import Alphas, Coverages, argument, option

if TYPE_CHECKING:
    from recbench.report.model import Report

CLICKS = "Click predictions"
SMALLEST_RATE = 1e-9
FORMS = (
    "Judge predictions with --label COL --probability COL, or ranked lists with --truth FILE "
    "--user COL --item COL --rank COL."
)


class PredictionOptions(ListOptions):
    """How to read a file of click predictions or of ranked lists."""

    label: str | None = option(None, "COL", CLICKS)
    """The column that says whether a row was a click. By default it is found by its name."""
    weight: str | None = option(None, "COL", CLICKS)
    """Each row's weight, in every metric."""
    negative_rate: float | None = option(None, "SHARE", CLICKS, ge=SMALLEST_RATE, le=1)
    """The share of non-clicks that the file kept. Give probabilities that are corrected for it."""
    request: str | None = option(None, "COL", CLICKS)
    """The rows shown together, to judge their order; or none. By default found by its name."""
    time: str | None = option(None, "COL", CLICKS)
    """A time column, to show the click rate, calibration and AUC of each period."""
    period: Literal["hour", "day", "week", "month"] | None = option(None, "UNIT", CLICKS)
    """hour, day, week or month. By default, one that suits the data."""

    alpha: Alphas = option((), "SHARE...", LISTS)
    """Shares of worst-served users to evaluate. By default 0.1 0.3 1.0."""
    metrics: tuple[str, ...] = option((), "[NAME...]", LISTS)
    """Add precision, hit, mrr, map, coverage or popularity; alone, all of them."""

    def require_time(self) -> None:
        if self.period and not self.time:
            raise RecbenchError("--period cuts a time column, so it needs --time COL.")


class JudgeOptions(PredictionOptions):
    """Evaluate a file of any system's click predictions or ranked lists."""

    name, function = "judge", "recbench.audit.judge.command:judge"

    file: Source = argument("FILE")
    """Click predictions, or ranked lists."""
    by: tuple[str, ...] = option((), "COL...")
    """Judge each group of rows apart, such as each model's."""

    probability: str | None = option(None, "COL", CLICKS)
    """The predicted probability of a click."""
    uncertainty: tuple[str, ...] = option((), "COL...", CLICKS)
    """Columns in which higher is less sure. By default, one named uncertainty."""
    ood: str | None = option(None, "COL", CLICKS)
    """Whether a row is out of distribution (OOD). Judges how well such rows are detected."""
    coverage: Coverages = option((), "PERCENT...", CLICKS)
    """Shares of rows to keep. By default 95 90 80."""
    click_rate: float | None = option(None, "RATE", CLICKS, gt=0, lt=1)
    """The training rows' click rate, for the control margin. By default that of these rows."""
    row: str | None = option(None, "COL", CLICKS)
    """A row's id, to pair the rows of systems that are in different orders."""
    fallback: str | None = option(None, "COL", CLICKS)
    """The probability that a row gets when the model abstains."""

    @property
    def inputs(self) -> list[Source]:
        return [*filter(None, [self.truth, self.history]), self.file]

    @property
    def reading(self) -> list[object]:
        """For a fingerprint. --columns counts only if given, so that stored fingerprints match."""
        return [self.sep, self.encoding, *([self.columns] if self.columns else [])]

    @property
    def folder_name(self) -> str:
        return super().folder_name + ("-ood" if self.ood else "")

    def run(self, command: str = "") -> "Report":
        """`judge` writes a run's folder, which `report` and `compare` can read."""
        return resolve_name(self.function)(self, command)
