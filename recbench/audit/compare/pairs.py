"""What the gate is given: each candidate beside its baseline, and the scores that either lacks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from recbench.audit.compare.segments import Segments
from recbench.audit.empty_scores import FEWEST_EMPTY_IN_A_SEGMENT, EmptyScores
from recbench.evaluation.estimates import Estimates, Seeds
from recbench.evaluation.intervals import SeedPairing
from recbench.evaluation.periods import ByPeriod
from recbench.text import counted, listed

MOST_EMPTY_SHARE, MOST_LEFT_OUT_SHARE = 0.01, 0.1
"""Of the rows or clicks that the candidate lacks beyond the baseline, and of all rows left out."""
MOST_UNCHECKED_IN_A_SEGMENT = 0.5
MOST_USERS_NAMED = 6


@dataclass
class Pair:
    """A candidate and its baseline, measured on the same rows or users."""

    candidate: str
    baseline: str
    new: Estimates = field(default_factory=dict)
    old: Estimates = field(default_factory=dict)
    seeds: SeedPairing = "by number"
    needs_every_metric: bool = False
    """Whether a metric that only the baseline has counts as unchecked."""
    faults: list[str] = field(default_factory=list)
    """Sentences on what holds the candidate, whatever its metrics."""
    unchecked: list[str] = field(default_factory=list)
    """Sentences on what could not be tested."""
    users_with_a_hit: Sequence[int] = ()
    """For ranked lists: of each side, at each K."""
    users: int = 0
    segments: Segments | None = None
    rows: tuple[Seeds, Seeds] | None = None
    """The candidate's and the baseline's, in the order that `segments` knows."""

    def check_empty_scores(self, new: int, old: int, kept: int, rows: int) -> None:
        """From each side's empty scores, and the rows that were kept out of all."""
        if new - old > MOST_EMPTY_SHARE * rows:
            self.faults.append(
                f"{self.candidate} has no score for {new:,} of {rows:,} rows ({new / rows:.1%}), "
                f"and {self.baseline} for {old:,}."
            )
        elif rows - kept > MOST_LEFT_OUT_SHARE * rows:
            self.unchecked.append(
                f"{self.candidate} is unchecked on {rows - kept:,} of {rows:,} rows, where some "
                "score is empty."
            )

    def check_rows_lost_to_others(self, lost: int, rows: int) -> None:
        """From the rows that both sides scored, but that were left out for a third system."""
        if lost > MOST_EMPTY_SHARE * rows:
            self.unchecked.append(
                f"{self.candidate} is unchecked on at least {lost:,} of {rows:,} rows, for which "
                "another system in the judged file has no score. Judge it without that system."
            )

    def check_unscored_clicks(self, more: int, clicks: int) -> None:
        """From how many more clicks the candidate left without a score, out of all."""
        if not self.faults and more > MOST_EMPTY_SHARE * clicks:
            self.faults.append(
                f"{self.candidate} has no score for {more:,} more of the {clicks:,} clicks "
                f"({more / clicks:.1%}) than {self.baseline}."
            )

    def check_unscored_segments(self, segments: Sequence[EmptyScores]) -> None:
        """A small market that gets no scores at all hardly shows among all rows."""
        more = {
            (name, rows): empty[self.candidate] - empty[self.baseline]
            for name, rows, empty in segments
        }
        if (places := _mostly_empty(more, MOST_LEFT_OUT_SHARE)) and not self.faults:
            self.faults.append(
                f"{self.candidate} lacks scores that {self.baseline} has for {places}."
            )
        fewer = {segment: -count for segment, count in more.items()}
        if places := _mostly_empty(fewer, MOST_UNCHECKED_IN_A_SEGMENT):
            self.unchecked.append(
                f"{self.candidate} is unchecked for {places}, where {self.baseline} has no score. "
                "Give those rows the score that they are served with, or remove them."
            )

    def check_missing_lists(self, count: int, users: Sequence[str] = ()) -> None:
        """From the users whom only the baseline serves, with their ids where those are known."""
        if count > 0:
            named = f": {listed(users, MOST_USERS_NAMED)}" if users else ""
            self.faults.append(
                f"{self.candidate} gives no list to {counted(count, 'user')} whom "
                f"{self.baseline} serves{named}."
            )


def _mostly_empty(empty: Mapping[tuple[str, int], int], share: float) -> str:
    """From the empty scores in each segment, which is given by its name and its rows."""
    places = (
        f"{name} ({count:,} of {rows:,} rows)"
        for (name, rows), count in sorted(empty.items(), key=lambda one: -one[1] / one[0][1])
        if count >= max(FEWEST_EMPTY_IN_A_SEGMENT, share * rows)
    )
    return listed(places, 3)


@dataclass
class Measurements:
    """What each kind of input gives the gate."""

    data_name: str
    pairs: list[Pair]
    sizes: dict[str, int]
    """Such as the numbers of rows and users. Empty if the pairs differ in them."""
    notes: list[str] = field(default_factory=list)
    curves: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    """Each system's bins, for the reliability figure. Empty if no page is written."""
    periods: ByPeriod | None = None
