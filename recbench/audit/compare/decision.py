"""Ship, hold or undecided: the one gate, for files and for stored runs alike."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

from recbench.audit.compare.pairs import Pair
from recbench.audit.compare.segment_tests import SegmentTests
from recbench.audit.dimensions import Slice
from recbench.audit.probability_checks import PERFECT_AUC, SEEMS_TO_LEAK
from recbench.errors import RecbenchError, unknown
from recbench.evaluation.comparison import Comparison, PairedTest, Verdict
from recbench.evaluation.corrections import holm
from recbench.evaluation.estimates import Estimates, click_metrics
from recbench.evaluation.intervals import LEVEL, ROUNDING
from recbench.evaluation.metrics.base import BPS, Metric
from recbench.evaluation.metrics.clicks import Auc, Calibration, LogLoss, NormalisedEntropy
from recbench.evaluation.metrics.groups import GroupMean
from recbench.evaluation.metrics.ranking import Ndcg, Recall, TailMean, WholeNdcg
from recbench.evaluation.metrics.requests import RequestAuc
from recbench.evaluation.metrics.users import UserAuc, WorstLoss
from recbench.evaluation.units import fewest_hits
from recbench.report.model import FAILED, NOT_TESTED, PASSED
from recbench.text import listed

TOLERATED_SHARE, TOLERATED_MISCALIBRATION, TOLERATED_BASIS_POINTS = 0.001, 0.01, 1.0
"""The default tolerances. The first is a share of the baseline's value."""
SAME_UNITS: dict[type, str] = {UserAuc: Auc.name, RequestAuc: Auc.name, WorstLoss: LogLoss.name}
IN_SEGMENTS: tuple[Metric, ...] = Auc(), LogLoss(), RequestAuc()
"""Unless --gate names others. Each further metric would cost time and power, and tell little."""
SHARE_FOR_SEGMENTS = 0.2
"""Of the gate's 5%. However many they are, the tests on all rows then keep most of their power."""

Action = Literal["ship", "hold", "undecided"]


class Change(NamedTuple):
    """Of one metric, from the baseline to the candidate. A line of comparison.csv."""

    pair: Pair
    metric: Metric
    test: PairedTest
    verdict: Verdict
    p_value: float
    smallest_visible: float
    is_gated: bool
    is_tolerance_given: bool
    segment: str = ""
    """Empty for all rows."""

    @property
    def is_unchanged(self) -> bool:
        return math.isclose(self.test.first.mean, self.test.second.mean, rel_tol=ROUNDING)

    @property
    def is_zero_for_both(self) -> bool:
        is_of_lists = isinstance(self.metric, TailMean | GroupMean)
        return is_of_lists and self.test.first.mean == self.test.second.mean == 0

    @property
    def is_newly_undefined(self) -> bool:
        return bool(self.test.second.values and not self.test.first.values)

    @property
    def is_untested(self) -> bool:
        """Whether it may be a loss, on too little data to test."""
        has_values = bool(self.test.first.values and self.test.second.values)
        return has_values and self.test.gain is None and not self.is_unchanged

    @property
    def may_exceed_tolerance(self) -> bool:
        is_open = self.verdict == "undecided" and self.test.gain is not None
        return self.is_tolerance_given and is_open and self.test.may_exceed_tolerance

    @property
    def holds(self) -> bool:
        is_loss = self.verdict == "worse" or self.may_exceed_tolerance or self.is_newly_undefined
        return self.is_gated and is_loss


@dataclass
class Decision:
    """On one candidate. It has several pairs if it was measured on several test sets."""

    candidate: str
    pairs: list[Pair] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    lacking: list[Metric] = field(default_factory=list)
    """Gated metrics that only the baseline has."""
    in_segments: list[Change] = field(default_factory=list)
    losses: list[Change] = field(default_factory=list)
    """Where it is worse in segments, each named once."""
    segment_tests: list[SegmentTests] = field(default_factory=list)

    @property
    def baseline(self) -> str:
        return self.pairs[0].baseline

    @property
    def gated(self) -> list[Change]:
        return [change for change in self.changes if change.is_gated]

    @property
    def is_tested(self) -> bool:
        return any(change.test.gain for change in self.gated)

    @property
    def is_same(self) -> bool:
        return all(change.verdict == "same" for change in self.gated if change.test.gain)

    @property
    def action(self) -> Action | None:
        """None if something could not be tested, and nothing else holds the candidate."""
        changes = *self.changes, *self.in_segments
        if any(pair.faults for pair in self.pairs) or any(change.holds for change in changes):
            return "hold"
        if self.lacking or any(pair.unchecked for pair in self.pairs):
            return None
        if not self.is_tested or any(change.is_untested for change in self.gated):
            return None
        is_better = any(change.verdict == "better" for change in self.gated)
        return "ship" if is_better or self.is_same else "undecided"


def status_of(decisions: Sequence[Decision]) -> int:
    actions = {decision.action for decision in decisions}
    return FAILED if "hold" in actions else NOT_TESTED if None in actions or not actions else PASSED


def decide(
    pairs: Sequence[Pair], tolerances: Mapping[str, float], gate: Sequence[str] = ()
) -> list[Decision]:
    """A decision for each candidate. Whatever decides, for any of them, is one family of tests."""
    if metrics := [metric for pair in pairs for metric in pair.old]:
        require_known(metrics, tolerances, gate)
    decisions = {pair.candidate: Decision(pair.candidate) for pair in pairs}
    tests: dict[tuple[int, Metric], PairedTest] = {}
    gated = set()
    for at, pair in enumerate(pairs):
        decisions[pair.candidate].pairs.append(pair)
        for metric, old in pair.old.items():
            is_named = _is_among(metric, [*gate, *tolerances])
            is_gated = _is_gated(metric, gate, is_named, is_testable=old.sampling is not None)
            if metric in pair.new:
                tolerance = _tolerance(metric, pair.old, tolerances)
                new = pair.new[metric]
                tests[at, metric] = PairedTest(new, old, metric.better, tolerance, pair.seeds)
                gated |= {(at, metric)} if is_gated else set()
            elif is_gated and old.values and (is_named or pair.needs_every_metric):
                decisions[pair.candidate].lacking.append(metric)
    searches = {}
    for at, pair in enumerate(pairs):
        if pair.segments and pair.rows:
            wanted = click_metrics(pair.segments.truth) if gate else IN_SEGMENTS
            if own := {m: tests[at, m].tolerance for m in wanted if (at, m) in gated}:
                searches[at] = SegmentTests(pair.segments, pair.rows, own, pair.seeds)
    share = 1 - SHARE_FOR_SEGMENTS * bool(searches)
    deciding = Comparison({key: test for key, test in tests.items() if key in gated}, share=share)
    describing = Comparison({key: test for key, test in tests.items() if key not in gated})
    for key, test in tests.items():
        pair, metric, family = pairs[key[0]], key[1], deciding if key in gated else describing
        decisions[pair.candidate].changes.append(
            Change(
                pair,
                metric,
                test,
                family.verdicts[key],
                family.p_values.get(key, math.nan),
                family.smallest_visible(key) if test.gain else math.nan,
                is_gated=key in gated,
                is_tolerance_given=_is_among(metric, tolerances),
            )
        )
    for pair in pairs:
        _check_for_hits(pair, [c for c in decisions[pair.candidate].gated if c.pair is pair])
        _check_for_a_leak(pair)
    _decide_in_segments(pairs, searches, decisions)
    return list(decisions.values())


def _check_for_hits(pair: Pair, gated: Sequence[Change]) -> None:
    """Lists with hardly a hit look the same, however much worse one of them is."""
    of_hits = [c for c in gated if isinstance(c.metric, Recall | Ndcg | WholeNdcg | GroupMean)]
    ranks_every_item = any(isinstance(change.metric, WholeNdcg) for change in gated)
    needed = fewest_hits(pair.users)
    if (most := max(pair.users_with_a_hit, default=needed)) < needed and not ranks_every_item:
        lack = f"a test takes {needed} users with a hit, and neither has more than {most}"
    elif gated and all(change.is_zero_for_both for change in of_hits or gated):
        lack = "neither has a hit that a gated metric counts"
    else:
        return
    pair.unchecked.append(
        f"{pair.candidate} cannot be tested against {pair.baseline}: {lack}. Check that the truth "
        "holds the held-out items, with the lists' ids, or give a larger --k or --alpha."
    )


def _check_for_a_leak(pair: Pair) -> None:
    """If the baseline is perfect too, the data is simply that easy."""
    new, old = pair.new.get(Auc()), pair.old.get(Auc())
    if new and old and not new.reason and old.mean < PERFECT_AUC <= new.mean:
        pair.unchecked.append(f"{pair.candidate} {SEEMS_TO_LEAK}.")


def _decide_in_segments(
    pairs: Sequence[Pair], searches: Mapping[int, SegmentTests], decisions: Mapping[str, Decision]
) -> None:
    """A segment can only hold a candidate. Those that were not tested count in the correction."""
    tests = {
        (at, segment, metric): test
        for at, search in searches.items()
        for segment, own in search.tests.items()
        for metric, test in own.items()
    }
    size = sum(search.family_size for search in searches.values())
    family = Comparison(tests, partial(holm, others=size - len(tests)), SHARE_FOR_SEGMENTS)
    for at, search in searches.items():
        decision, name = decisions[pairs[at].candidate], search.segments.name
        changes: dict[tuple[Slice, Metric], Change] = {}
        worse: dict[Slice, list[Metric]] = {}
        whole = {change.metric: change for change in decision.changes if change.pair is pairs[at]}
        for segment, own in search.tests.items():
            for metric, test in own.items():
                key = at, segment, metric
                changes[segment, metric] = change = whole[metric]._replace(
                    test=test,
                    verdict=family.verdicts[key],
                    p_value=family.p_values[key],
                    smallest_visible=math.nan,
                    is_tolerance_given=False,
                    segment=name(segment),
                )
                if change.holds and not _is_part_of(change, whole[metric]):
                    worse.setdefault(segment, []).append(metric)
        if untested := search.untested_columns:
            pairs[at].unchecked.append(
                f"{decision.candidate} cannot be tested by {listed(untested)}: each value has too "
                "few users, non-clicks or requests. Add data, or leave that out of --segments."
            )
        decision.segment_tests.append(search)
        decision.in_segments += changes.values()
        for loss in search.distinct(worse, LEVEL * SHARE_FOR_SEGMENTS / size):
            confirmed = changes[loss.confirmed, loss.metric]
            decision.losses.append(confirmed._replace(test=loss.test, segment=name(loss.segment)))
            if loss.segment != loss.confirmed:
                decision.in_segments.append(decision.losses[-1])


def _is_part_of(loss: Change, whole: Change) -> bool:
    """Whether a segment's loss is no more than that of all rows, give or take a factor of two."""
    assert loss.test.gain is not None
    overall = whole.test.gain if whole.verdict == "worse" else None
    return overall is not None and loss.test.gain.high > 2 * overall.value


def require_known(
    metrics: Sequence[Metric], tolerances: Iterable[str], gate: Iterable[str]
) -> None:
    names = dict.fromkeys(name for metric in metrics for name in _names(metric))
    for flag, given in (("--tolerance", tolerances), ("--gate", gate)):
        for name in given:
            if name not in names:
                raise unknown(f"{flag} metric", name, names)
    if WorstLoss.name in gate:
        raise RecbenchError(
            f"{WorstLoss.name} cannot decide. The users with the highest loss are those who "
            "clicked, so it rewards predicting too many clicks. gauc is about users too."
        )


def _is_gated(metric: Metric, gate: Sequence[str], is_named: bool, is_testable: bool) -> bool:
    if isinstance(metric, WorstLoss):
        return False
    if gate:
        return _is_among(metric, gate)
    # A log with a row or two for each user has no ranking within users to check.
    return is_named or is_testable or not isinstance(metric, UserAuc)


def _names(metric: Metric) -> list[str]:
    """`recall@20`, and then `recall` for every K."""
    return [metric.key[0], metric.name.partition("@")[0]]


def _is_among(metric: Metric, names: Iterable[str]) -> bool:
    return not set(_names(metric)).isdisjoint(names)


def _tolerance(metric: Metric, old: Estimates, given: Mapping[str, float]) -> float:
    """The metric's own, or else that of one in the same units, or else the default."""
    of_all = _names(metric.over_all_users) if isinstance(metric, GroupMean) else []
    for name in (*_names(metric), *of_all, SAME_UNITS.get(type(metric), "")):
        if name in given:
            return given[name]
    if isinstance(metric, NormalisedEntropy) and LogLoss.name in given and LogLoss() in old:
        return given[LogLoss.name] * old[metric].mean / old[LogLoss()].mean
    if isinstance(metric, Calibration):
        return TOLERATED_MISCALIBRATION
    if metric.format == BPS:
        return TOLERATED_BASIS_POINTS
    return TOLERATED_SHARE * abs(old[metric].mean)
