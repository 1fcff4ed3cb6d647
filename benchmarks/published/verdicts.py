"""One study's verdict on one claim. None is given on one seed, or on a collapsed network."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from published.studies import Study
from recbench.benchmarks.names import papers_name
from recbench.benchmarks.seed_means import SeedMean
from recbench.evaluation.comparison import Comparison, Gain, PairedTest
from recbench.evaluation.corrections import uncorrected
from recbench.evaluation.intervals import Estimate
from recbench.evaluation.metrics.base import Metric
from recbench.evaluation.metrics.clicks import Auc
from recbench.evaluation.metrics.learning import FinalAuc

HOLDS, UNDECIDED, FAILS, WITHHELD = "holds", "undecided", "does not hold", "no verdict"


class Verdict(NamedTuple):
    word: str
    evidence: str


ONE_SEED = Verdict(WITHHELD, "one seed")
ALL_ZERO = Verdict(WITHHELD, "each scores 0")
TOO_FEW = Verdict(UNDECIDED, "too little test data")


def beats(study: Study, name: str, rivals: Sequence[str], metric: Metric) -> Verdict | None:
    """It holds if every paired lead is above zero. One clear defeat, among so many, undoes it,
    and so does a rival's verified first place, as on the leaderboard.

    None if the study lacks one of the rows, or the metric.
    """
    if (found := _estimates(study, [name, *rivals], metric)) is None:
        return None
    (label, own), *others = found.items()
    if unfit := _unfit(study, label):
        return unfit
    fallen = [rival for rival, _ in others if study.has_collapsed(rival)]
    tests = {r: PairedTest(own, its, metric.better) for r, its in others if r not in fallen}
    if not tests:
        return _collapsed(fallen[0])
    leads = {rival: test.gain for rival, test in tests.items() if test.gain}
    if len(leads) < len(tests):
        return TOO_FEW
    if own.mean == 0 and all(its.mean == 0 for _, its in others):
        return ALL_ZERO
    verdicts = Comparison(tests).verdicts
    ahead = [r for r in tests if leads[r].high < 0]
    defeats = [r for r in ahead if verdicts[r] == "worse" or _is_first(study, r, metric)]
    wins = _wins_all(tests)
    if wins and fallen:  # at its best, that rival might have won
        return _collapsed(fallen[0])
    rival = min(defeats or leads, key=lambda r: leads[r].high if defeats else leads[r].low)
    against = f" against {papers_name(rival)}" * (len(rivals) > 1 or "unpenalised" in rival)
    word = FAILS if defeats else HOLDS if wins else UNDECIDED
    # Otherwise an interval below zero would stand beside "undecided" with no reason.
    is_lost = not defeats and leads[rival].high < 0
    caveat = f", which is not significant among {len(tests)} rivals" * is_lost
    return Verdict(word, _lead(leads[rival], metric) + against + caveat)


def keeps_up(study: Study, name: str, rival: str, metric: Metric, share: float) -> Verdict | None:
    """Whether it is behind by less than this share of the rival's value."""
    if (found := _estimates(study, [name, rival], metric)) is None:
        return None
    for unfit in filter(None, (_unfit(study, label) for label in found)):
        return unfit
    own, other = found.values()
    return _within(share, own, other, metric)


def exceeds(study: Study, name: str, metric: Metric, level: float) -> Verdict | None:
    if (found := _estimates(study, [name], metric)) is None:
        return None
    (label,) = found
    if unfit := _unfit(study, label):
        return unfit
    mean = study.mean(label, metric)
    if mean.interval is None:
        return TOO_FEW
    return Verdict(_beside(level, *mean.interval), f"{mean.text} {mean.detail}")


def most_fall(study: Study, names: Sequence[str], metric: Metric) -> Verdict | None:
    """Whether more than half of these rows have a value below zero."""
    words = [verdict.word for name in names if (verdict := exceeds(study, name, metric, 0))]
    if len(words) < len(names):
        return None
    below, above, half = words.count(FAILS), words.count(HOLDS), len(names) / 2
    word = HOLDS if below > half else FAILS if above >= half else UNDECIDED
    return Verdict(word, f"{below} of their intervals lie below zero, and {above} above")


def is_higher(study: Study, name: str, first: Metric, second: Metric) -> Verdict | None:
    """Of one row on two test sets, whose rows cannot be paired."""
    one, other = (_estimates(study, [name], metric) for metric in (first, second))
    if one is None or other is None:
        return None
    (label,) = one
    if unfit := _unfit(study, label):
        return unfit
    if (lead := PairedTest(one[label], replace(other[label], group_influence=None)).gain) is None:
        return TOO_FEW
    return Verdict(_beside(0, lead.low, lead.high), _lead(lead, first))


def nears_ceiling(study: Study, name: str, share: float = 0.05) -> Verdict | None:
    """Whether its last AUC on warm items is behind the ceiling's by less than this share."""
    if (found := _estimates(study, [name], last := FinalAuc.at("warm"))) is None:
        return None
    ((label, own),) = found.items()
    records = [record for record in study.run.records if record.task == "ceiling"]
    if (ceiling := SeedMean.of(Auc.at("warm"), records).estimate) is None:
        return None
    return _unfit(study, label) or _within(share, own, ceiling, last)


def _within(share: float, own: Estimate, other: Estimate, metric: Metric) -> Verdict:
    if (lead := PairedTest(own, other, metric.better).gain) is None:
        return TOO_FEW
    limit = f", and the limit is -{metric.unsigned(share * other.mean)}"
    return Verdict(_beside(-share * other.mean, lead.low, lead.high), _lead(lead, metric) + limit)


def _estimates(study: Study, names: Sequence[str], metric: Metric) -> dict[str, Estimate] | None:
    found = {}
    for label in map(study.label, names):
        if label is None or (estimate := study.mean(label, metric).estimate) is None:
            return None
        found[label] = estimate.over_seeds_alone() if metric.timing else estimate
    return found


def _wins_all(tests: dict[str, PairedTest]) -> bool:
    return set(Comparison(tests, uncorrected).verdicts.values()) == {"better"}


def _is_first(study: Study, label: str, metric: Metric) -> bool:
    if any(map(study.has_collapsed, study.rows)):  # at its best, that network might be first
        return False
    others = _estimates(study, list(study.rows), metric) or {}
    own = others.pop(label, None)
    return own is not None and _wins_all(
        {other: PairedTest(own, its, metric.better) for other, its in others.items()}
    )


def _unfit(study: Study, label: str) -> Verdict | None:
    if len(study.rows[label]) < 2:
        return ONE_SEED
    return _collapsed(label) if study.has_collapsed(label) else None


def _collapsed(label: str) -> Verdict:
    return Verdict(WITHHELD, f"the network of {papers_name(label)} collapsed")


def _beside(level: float, low: float, high: float) -> str:
    return HOLDS if low > level else FAILS if high < level else UNDECIDED


def _lead(lead: Gain, metric: Metric) -> str:
    low, high = map(metric.bound, (lead.low, lead.high))
    return f"{'+' if lead.value >= 0 else '-'}{metric.unsigned(abs(lead.value))} [{low}, {high}]"
