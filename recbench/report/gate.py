"""The regression gate: is any metric significantly worse than in a baseline?"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from recbench.errors import RecbenchError
from recbench.evaluation.significance import LEVEL, Estimate, p_value
from recbench.report.glossary import name_of
from recbench.report.leaderboard import Leaderboard
from recbench.report.merge import task_of
from recbench.report.table import SEEDS_FOR_STARS, Entry

# Where an entry stands: holdout, model, method, metric and setting.
Place = tuple[str, str, str, str, str]


@dataclass
class Verdict:
    compared: int = 0
    failures: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """What could not be compared or tested."""


def compare(boards: Sequence[Leaderboard], baselines: Sequence[Leaderboard]) -> Verdict:
    verdict = Verdict()
    for board in boards:
        failed = {r.method or r.model for r in board.run.records if r.error}
        verdict.failures += [f"{board.title}: {name} failed." for name in sorted(failed)]
        matching = [old for old in baselines if task_of(old.run) == task_of(board.run)]
        if not matching:
            verdict.remarks.append(f"{board.title}: no baseline has the same data and protocol.")
        for baseline in matching:
            _compare_entries(board, baseline, verdict)
    tasks = {task_of(board.run) for board in boards}
    gone = [old.title for old in baselines if task_of(old.run) not in tasks]
    verdict.remarks += [f"{title}: only in the baseline." for title in gone]
    if not verdict.compared and not verdict.failures:
        raise RecbenchError(
            "Nothing can be compared with the baseline. It must hold the same benchmark, on the "
            "same data with the same protocol options, and some of the same methods or models."
        )
    return verdict


def _compare_entries(board: Leaderboard, baseline: Leaderboard, verdict: Verdict) -> None:
    current, earlier = _entries(board), _entries(baseline)
    missing, untested, tested = [], [], set()
    for place, (who, column, old) in earlier.items():
        found = _counterpart(place, current, earlier)
        if not old.values:
            continue
        if found is None or not current[found][2].measures:
            missing.append(who)
            continue
        who, _, new = current[found]
        verdict.compared += 1
        change = f"{board.title}: {who}: {column} went from {old.text} to {new.text}"
        if len(new.values) < len(new.measures) and len(old.values) == len(old.measures):
            verdict.failures.append(f"{change} {new.detail}".strip() + ".")
        if new.mean is None or old.mean is None:
            continue
        p = _p_value(new, old)
        worse = new.kind.better * (new.mean - old.mean) < 0 and not math.isclose(new.mean, old.mean)
        if p is not None:
            tested.add(who)
        if worse and p is None:
            untested.append((who, f"{change}, which has no interval to test it by"))
        elif worse and p is not None and p < LEVEL:
            verdict.failures.append(f"{change} (p = {p:.2g}).")
    for who, change in untested:
        # Where no metric of a method can be tested, passing would mean that nothing was checked.
        if who in tested:
            verdict.remarks.append(f"{change}.")
        else:
            verdict.failures.append(f"{change}. Run both with --seeds {SEEDS_FOR_STARS}.")
    if missing:
        names = "; ".join(dict.fromkeys(missing))
        verdict.remarks.append(f"{board.title}: only the baseline has some results of {names}.")


def _entries(board: Leaderboard) -> dict[Place, tuple[str, str, Entry]]:
    return {
        (row.part, row.model, row.method, column.metric, column.setting): (
            ", ".join(filter(None, (row.part, row.model, row.method))),
            column.name,
            entry,
        )
        for table in board.tables
        for row in table.rows
        for column, entry in zip(table.columns, row.entries, strict=True)
        if column.kind.better and not column.kind.timing
    }


def _counterpart(place: Place, current: dict, earlier: dict) -> Place | None:
    """The same labels or, if a component's options changed, the one new variant of it."""
    if place in current:
        return place

    def unlabelled(other: Place) -> tuple:
        return other[0], name_of(other[1]), name_of(other[2]), *other[3:]

    variants = [new for new in current.keys() - earlier if unlabelled(new) == unlabelled(place)]
    variants = [new for new in variants if new[2] == place[2]] or variants
    return variants[0] if len(variants) == 1 else None


def _p_value(new: Entry, old: Entry) -> float | None:
    first, second = _estimate(new, old), _estimate(old, new)
    return None if first is None or second is None else p_value(first, second)


def _estimate(entry: Entry, other: Entry) -> Estimate | None:
    """A lone value with no interval borrows the other side's spread."""
    if entry.estimate is None and other.spread is not None:
        return Estimate(statistics.fmean(entry.values), other.spread, len(other.values) - 1)
    return entry.estimate
