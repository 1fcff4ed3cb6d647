"""A decision and its reasons, in words."""

import math
import sys
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from recbench.audit.compare.decision import Action, Change, Decision
from recbench.evaluation.metrics.base import BPS, Metric
from recbench.evaluation.metrics.clicks import Auc, Calibration, Prauc
from recbench.evaluation.metrics.requests import TopClickRate
from recbench.text import listed

ACTIONS: dict[Action | None, tuple[str, str]] = {
    "hold": ("hold", "hold"),
    None: ("no decision", "no decision on"),
    "undecided": ("undecided", "undecided on"),
    "ship": ("ship", "ship"),
}
"""The gravest first: each by itself, and before a name."""
TITLES: dict[type, str] = {Auc: "AUC", Prauc: "PRAUC", Calibration: "Calibration"}
MOST_NAMES, MOST_DECIMALS, MOST_TIMES = 3, 6, 100


def headline(decisions: Sequence[Decision]) -> str:
    """Such as "Hold b; ship a and c"."""
    parts = [
        f"{words} {f'{len(names)} candidates' if names[MOST_NAMES:] else listed(names)}"
        for action, (_, words) in ACTIONS.items()
        if (names := [decision.candidate for decision in decisions if decision.action == action])
    ]
    return _capitalised("; ".join(parts))


def verdict(decisions: Sequence[Decision]) -> str:
    """One candidate's reasons or, of several, the first reason for each kind of decision."""
    if len(decisions) == 1:
        said = reasons(decisions[0], MOST_NAMES)
        return f"{_capitalised(ACTIONS[decisions[0].action][0])}: {' '.join(said)}"
    if all(each.action == "ship" and each.is_same for each in decisions):
        return "Ship: each candidate is the same as its baseline, within the tolerances."
    alike = groupby(by_gravity(decisions), lambda decision: decision.action)
    gravest = [each for action, own in alike for each in islice(own, 1 + (action == "hold"))]
    return " ".join(
        f"{_capitalised(ACTIONS[each.action][0])}: {reasons(each, 2)[0]}"
        for each in gravest[:MOST_NAMES]
    )


def by_gravity(decisions: Sequence[Decision]) -> list[Decision]:
    def gravity(decision: Decision) -> tuple[int, bool]:
        return list(ACTIONS).index(decision.action), decision.is_same

    return sorted(decisions, key=gravity)


def reasons(decision: Decision, most: int = sys.maxsize) -> list[str]:
    """Sentences, each of which names at most so many metrics."""
    action, name, baseline = decision.action, decision.candidate, decision.baseline
    if action in ("hold", None):
        return list(dict.fromkeys([*_to_hold(decision, most), *_unchecked(decision, most)]))
    if better := [change for change in decision.gated if change.verdict == "better"]:
        metrics = listed(map(_with_size, better), most)
        return [f"{name} is better than {baseline} on {metrics}, and worse on nothing gated."]
    if action == "ship":
        return [f"{name} is the same as {baseline}, within the tolerances."]
    hiding = [
        f"{number(change, max(-gain.low, 0))} in {in_words(change.metric)}"
        for change in decision.gated
        if change.verdict == "undecided" and (gain := change.test.gain) and gain.low < 0
    ]
    loss = f" A loss of up to {listed(hiding, most)} could be hiding." if hiding else ""
    return [f"{name} is not shown to differ from {baseline}.{loss}"]


def _to_hold(decision: Decision, most: int) -> Iterator[str]:
    name, baseline, gated = decision.candidate, decision.baseline, decision.gated
    yield from (fault for pair in decision.pairs for fault in pair.faults)
    if worse := [change for change in gated if change.verdict == "worse"]:
        yield f"{name} is worse than {baseline} on {listed(map(_with_size, worse), most)}."
    if decision.losses:
        places = listed(map(_in_segment, decision.losses), most)
        yield f"{name} {'loses most' if worse else f'is worse than {baseline}'} for {places}."
    if at_risk := [change for change in gated if change.may_exceed_tolerance]:
        metrics = listed(map(_with_size, at_risk), most)
        yield f"For {name}, a loss beyond the tolerance is not ruled out in {metrics}."
    if lost := [change for change in gated if change.is_newly_undefined]:
        metrics = listed((in_words(change.metric) for change in lost), most)
        yield f"{name} has no value for {metrics}, as {lost[0].test.first.reason}."


def _unchecked(decision: Decision, most: int) -> Iterator[str]:
    name, baseline = decision.candidate, decision.baseline
    yield from (gap for pair in decision.pairs for gap in pair.unchecked)
    if decision.lacking:
        metrics = listed(map(in_words, decision.lacking), most)
        yield f"{baseline} has {metrics}, which {name} lacks. Evaluate both alike."
    if decision.gated and not decision.is_tested:
        yield f"{name} cannot be tested against {baseline}: {why_untested(decision.gated[0])}."
    elif untested := [change for change in decision.gated if change.is_untested]:
        metrics = listed((in_words(change.metric) for change in untested), most)
        yield (
            f"{name} cannot be tested on {metrics}: {why_untested(untested[0])}. Add data, or "
            "choose what decides with compare's --gate or --alpha."
        )
    elif not decision.gated and not any(p.faults or p.unchecked for p in decision.pairs):
        yield f"{name} and {baseline} have no gated metric in common."


def untestable_segments(decision: Decision) -> Iterator[str]:
    for search in decision.segment_tests:
        if untestable := sorted(search.untestable, key=len):
            names = listed(map(search.segments.name, untestable), MOST_NAMES)
            yield f"Not checked, for too few users, non-clicks or requests: {names}."


def why_untested(change: Change) -> str:
    reason = change.test.first.reason or change.test.second.reason
    return reason or "the run stores too few seeds, and no rows to resample"


def data_needed(change: Change) -> str:
    """To decide four times in five, if the difference seen is the true one."""
    test, gain = change.test, change.test.gain
    assert gain is not None
    # A gate asks only that a loss beyond the tolerance is ruled out, and not a gain too.
    slack = gain.value if change.may_exceed_tolerance else -abs(gain.value)
    room = max(abs(gain.tested.value), test.tolerance + slack)
    factor = change.smallest_visible / room if room > 0 else math.inf
    what = "seeds" if gain.tested.seeds.size > gain.tested.sampling.size else "data"
    if factor > math.sqrt(MOST_TIMES):
        return f"needs over {MOST_TIMES} times the {what}"
    return f"needs about {float(f'{max(factor**2, 1.1):.2g}'):g} times the {what}"


def title(metric: Metric) -> str:
    """For a table's row."""
    text = TITLES.get(type(metric), metric.title)
    text += f" ({metric.variant})" * (metric.variant not in text)
    return text + (f" on {metric.setting['holdout']}" if "holdout" in metric.setting else "")


def in_words(metric: Metric) -> str:
    """For a sentence, with α in words."""
    text = title(metric).partition(" α=")[0]
    text = text.lower() if text == text.capitalize() and "@" not in text else text
    text = f"the {text}" if isinstance(metric, TopClickRate) else text
    alpha = metric.setting.get("alpha", 1)
    return f"{text} of the worst-served {100 * alpha:g}%" if alpha < 1 else text


def number(change: Change, value: float, sign: str = "") -> str:
    """With as many decimals as the change's interval needs."""
    if math.isnan(value):
        return "–"
    decimals, found = 1 if change.metric.format == BPS else 4, change.test.difference
    if found and (reach := max(map(abs, found.interval()))):
        decimals = min(max(decimals, 1 - math.floor(math.log10(reach))), MOST_DECIMALS)
    return f"{value:{sign}z.{decimals}f}"


def difference(change: Change) -> str:
    return number(change, change.test.first.mean - change.test.second.mean, "+")


def unit(metric: Metric) -> str:
    return " basis points" * (metric.format == BPS)


def _with_size(change: Change) -> str:
    size = difference(change) + unit(change.metric)
    if not change.metric.better:
        size += f", to {number(change, change.test.first.mean)}"
    return f"{in_words(change.metric)} ({size})"


def _in_segment(loss: Change) -> str:
    old, new = (number(loss, side.mean) for side in (loss.test.second, loss.test.first))
    return f"{loss.segment} ({in_words(loss.metric)} from {old} to {new})"


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
