"""Systems in stored runs: from their rows where those serve, or else from their measures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa

from recbench.audit.compare.lists import (
    gated_groups,
    list_estimates,
    tail_metrics,
    users_with_a_hit,
    values_column,
)
from recbench.audit.compare.matching import Matching, StoredSystem, match, names_of
from recbench.audit.compare.options import CompareOptions
from recbench.audit.compare.pairs import Measurements, Pair
from recbench.audit.compare.segments import Segments
from recbench.benchmarks.base import benchmark_named
from recbench.benchmarks.layout import metrics_of
from recbench.benchmarks.new_users import FALLBACK
from recbench.benchmarks.stored import Stored, read_runs, resampled_alike
from recbench.benchmarks.tail_groups import ONE_TARGET, fixed_groups_of
from recbench.data.formats.cells import factorize
from recbench.data.users import user_codes
from recbench.errors import RecbenchError
from recbench.evaluation.estimates import (
    CLICK_METRICS,
    Estimates,
    ScoredRows,
    Seeds,
    UngroupedTruth,
    click_estimates,
    click_metrics,
    over_seeds,
)
from recbench.evaluation.intervals import SEEDS_FOR_WELCH, Estimate
from recbench.evaluation.metrics.base import Metric
from recbench.evaluation.metrics.clicks import CalibrationError, ClickMetric
from recbench.evaluation.metrics.groups import NEW, GroupMean
from recbench.evaluation.metrics.learning import LabelsNeeded
from recbench.evaluation.metrics.recalibrated import Recalibrated
from recbench.evaluation.metrics.requests import RequestMetric
from recbench.evaluation.metrics.selective import Aurc, FallbackGain, GainOverMargin, KeptAuc
from recbench.evaluation.predictions import Predictions
from recbench.evaluation.reliability import reliability
from recbench.options import DEFAULT_ALPHAS
from recbench.store.files import array_digest
from recbench.store.records import Record
from recbench.store.run_folder import RunFolder
from recbench.text import listed

WITHOUT_LIST = "users without a list"
MOST_CURVES = 6
NOT_GATED = (
    LabelsNeeded,
    CalibrationError,
    GainOverMargin,
    FallbackGain,
    KeptAuc,
    Aurc,
    Recalibrated,
)
"""The first two have no interval of their own. The others restate or explain a gated metric."""
OTHER_GROUPS = "A group of users is compared only where both sides have it, with the same users."
SAME_TRUTH = (
    "It takes the same benchmark, protocol, test rows, labels and weights and, unless judge is "
    "given --user or --row, the same order of rows."
)


def of_runs(folders: Sequence[Path], options: CompareOptions) -> Measurements:
    options.allow_only("stored runs", "baseline", "candidate", "k")
    return of_stored(resampled_alike(read_runs(folders)), options)


def of_stored(runs: Sequence[Stored], options: CompareOptions) -> Measurements:
    stored = [Stored(path, benchmark_named(r.info.benchmark).summarised(r)) for path, r in runs]
    folders = [source for source in options.data if isinstance(source, Path)]
    matching = match(stored, folders, options.baseline, options.candidate)
    names = names_of(matching.systems)
    reader = _Reader(names, options)
    pairs = [reader.pair(new, old, matching.is_of_whole_runs) for new, old in matching.pairs]
    _require_settings(pairs, options)
    pairs += _without_counterpart(matching, names)
    if unfinished := [each.path.resolve().name for each in stored if each.is_unfinished]:
        gap = (
            f"A later run into {listed(unfinished)} has not finished, so the results there are "
            "out of date. Repeat its command."
        )
        pairs = [Pair(pair.candidate, pair.baseline, unchecked=[gap]) for pair in pairs]
    sizes = [old.finished[0].sizes for _, old in matching.pairs]
    return Measurements(
        listed((_data_name(each) for each in stored), 2),
        pairs,
        (reader.sizes or sizes[0]) if sizes and all(s == sizes[0] for s in sizes) else {},
        [*_notes(matching, names), *reader.notes, *[OTHER_GROUPS] * reader.lacks_groups],
        reader.curves,
    )


def _without_counterpart(matching: Matching, names: dict[StoredSystem, str]) -> Iterator[Pair]:
    others = [*(new for new, _ in matching.pairs), *matching.added]
    for old in matching.missing:
        name = names[old]
        if any(map(old.shares_truth, others)):
            gap = f"Only the baseline has {name}. To set another against it, give --candidate."
        else:
            gap = f"No new run was judged on the same truth as {name}. {SAME_TRUTH}"
        yield Pair(name, name, unchecked=[gap])
    for new in matching.unmatched:
        gap = f"No baseline was judged on the same truth as {names[new]}. {SAME_TRUTH}"
        yield Pair(names[new], "the baseline", faults=_failures(new, names[new]), unchecked=[gap])
    for new in matching.added:
        if failures := _failures(new, names[new]):
            yield Pair(names[new], "the baseline", faults=failures)


def _failures(system: StoredSystem, name: str) -> list[str]:
    if not (errors := [record.error for record in system.records if record.error]):
        return []
    seeds = f" in {len(errors)} of {len(system.records)} seeds" * bool(system.records[1:])
    return [f"{name} failed{seeds}: {errors[0].rstrip('.')}."]


def _notes(matching: Matching, names: dict[StoredSystem, str]) -> Iterator[str]:
    if matching.added:
        left_out = listed(names[new] for new in matching.added)
        yield f"Left out, as the baseline lacks them: {left_out}. --candidate NAME compares one."
    systems = [system for pair in matching.pairs for system in pair]
    if any(not system.run.info.is_judged and len(system.finished) == 1 for system in systems):
        yield (
            "With one seed, the luck of training counts as a real difference. --seeds 3 or more "
            "allows for it."
        )
    for _, old in matching.pairs:
        yield from _failures(old, f"The baseline {names[old]}")
    if lacking := [f"{names[s]} lacks {s.unscored:,}" for s in names if s.unscored]:
        yield f"Rows with an empty score are left out for both sides ({', '.join(lacking)})."


def _data_name(stored: Stored) -> str:
    data = stored.run.info.data
    return f"{data.name}, {data.caveat}" if data.caveat else data.name


class _Reader:
    """Reads each system's rows once, however many pairs it is in."""

    def __init__(self, names: dict[StoredSystem, str], options: CompareOptions) -> None:
        self._names, self._options = names, options
        self._read: dict[tuple, Estimates] = {}
        self._scored: dict[tuple, Seeds] = {}
        self.curves: dict[str, dict[str, list[float]]] = {}
        self.notes: list[str] = []
        self.lacks_groups = False
        self.sizes: dict[str, int] = {}
        """Of the rows that were read, which may know users that the measures do not."""

    def pair(self, new: StoredSystem, old: StoredSystem, needs_every_metric: bool) -> Pair:
        name = self._names[new]
        pair = Pair(name, self._names[old], faults=_failures(new, name))
        pair.needs_every_metric = needs_every_metric
        if not new.finished:
            return pair
        kept = None
        if new.lacks_other_rows_than(old) and (kept := _rows_of_both(new, old)) is None:
            pair.unchecked.append(f"{name} and {pair.baseline} have other truths. {SAME_TRUTH}")
            return pair
        pair.new, pair.old = self._estimates(pair, new, old, kept)
        pair.check_missing_lists(*_lost_lists(new, old))
        pair.users = new.sizes.get("users", 0)
        firsts = (system.finished[0] for system in (new, old) if system.finished)
        pair.users_with_a_hit = [
            count for r in firsts for count in users_with_a_hit(r.measures, r.sizes)
        ]
        if new.left_out or old.left_out:
            count = new.sizes["rows"] if kept is None else len(kept)
            pair.check_empty_scores(new.unscored, old.unscored, count, new.rows_given)
            lost = new.rows_given - count - new.unscored - old.unscored
            pair.check_rows_lost_to_others(lost, new.rows_given)
            clicks = [system.sizes.get("clicks", 0) for system in (new, old)]
            pair.check_unscored_clicks(clicks[1] - clicks[0], clicks[1])
        if new.path != old.path and new.succeeds(old):
            shared = pair.new.keys() & pair.old.keys()
            if any(pair.new[metric].values != pair.old[metric].values for metric in shared):
                pair.seeds = "pooled"
        for metric in pair.new.keys() & pair.old.keys():
            pair.new[metric], pair.old[metric] = _pairable(pair.new[metric], pair.old[metric])
        return pair

    def _estimates(
        self, pair: Pair, new: StoredSystem, old: StoredSystem, kept: np.ndarray | None
    ) -> list[Estimates]:
        """Where the rows name their users, `pair` also gets its light and heavy ones."""
        sides, benchmark = (new, old), old.run.info.benchmark
        has_rows = all(map(_has_rows, sides))
        if benchmark == "safer":
            metrics = [*self._tails(old), *self._groups(new, old)]
            return [(self._lists if has_rows else _measured)(system, metrics) for system in sides]
        found = [_measured(system, _gated_metrics(system)) for system in sides]
        if benchmark != "selective" or not has_rows:
            return found
        for system in (old, new) if self._options.out else ():
            self._draw(system)
        with_users = [system for system in sides if _rows_name_users(system)]
        if not with_users and not all(system.run.info.is_judged for system in sides):
            return found
        sources = [s if s in with_users or not with_users else with_users[0] for s in sides]
        with_requests = all("requests" in system.sizes for system in sides)
        (new_rows, new_exact), (old_rows, old_exact) = (
            self._clicks(system, source, kept, with_requests)
            for system, source in zip(sides, sources, strict=True)
        )
        if with_users and (aligned := _in_one_order(new_rows, old_rows)):
            pair.segments, pair.rows = Segments(next(iter(aligned[1].values())).truth), aligned
        exact = new_exact, old_exact
        # The stored gains follow. Of the metrics that both have, the one from the rows stands.
        return [rows | measured | rows for rows, measured in zip(exact, found, strict=True)]

    def _tails(self, old: StoredSystem) -> list[Metric]:
        stored = dict.fromkeys(map(float, old.run.info.options.get("alpha") or DEFAULT_ALPHAS))
        metrics = tail_metrics(old.finished[0].measures, self._options.alpha or list(stored))
        return [m for m in metrics if not self._options.k or m.setting.get("k") in self._options.k]

    def _groups(self, new: StoredSystem, old: StoredSystem) -> list[GroupMean]:
        """Those that hold the same users in both. With one target each, they gate unasked."""
        ours, theirs, options = new.finished[0], old.finished[0], self._options
        groups = dict(fixed_groups_of(ours).items() & fixed_groups_of(theirs).items())
        if FALLBACK in theirs.plot:
            groups.pop(NEW, None)  # no model has a say in what they get
        taken, decides = {measure[:2] for measure in ours.measures}, ONE_TARGET in theirs.plot
        measures = [
            measure
            for measure in theirs.measures
            if measure[:2] in taken and measure.setting.get("group") in groups
            if not options.k or measure.setting.get("k") in options.k
        ]
        self.lacks_groups |= decides and bool(fixed_groups_of(theirs).keys() - {*groups, NEW})
        return gated_groups(measures, options.gate, by_default=decides)

    def _lists(self, system: StoredSystem, metrics: list[Metric]) -> Estimates:
        if (key := (system, *metrics)) not in self._read:
            tables = {record.seed: _rows(system, record) for record in system.finished}
            held = set.intersection(*({*table.column_names} for table in tables.values()))
            own = [metric for metric in metrics if values_column(metric) in held]
            self._read[key] = over_seeds({s: list_estimates(t, own) for s, t in tables.items()})
        return dict(self._read[key])

    def _clicks(
        self,
        system: StoredSystem,
        user_id_source: StoredSystem,
        kept: np.ndarray | None,
        with_requests: bool,
    ) -> tuple[Seeds, Estimates]:
        """`user_id_source` says whose the rows are. `kept` names them, if not all are compared."""
        key = system, user_id_source, None if kept is None else array_digest(kept), with_requests
        if key not in self._read:
            alphas, rows, seeds, users = self._options.alpha or DEFAULT_ALPHAS, {}, {}, None
            if user_id_source is not system:
                users = _click_rows(user_id_source, user_id_source.finished[0], kept)[0].users
            for record in system.finished:
                truth, predictions = _click_rows(system, record, kept)
                truth = truth if users is None else replace(truth, users=users)
                truth = truth if with_requests else replace(truth, requests=None)
                rows[record.seed] = own = ScoredRows(
                    truth, predictions["probability"].astype(float)
                )
                seeds[record.seed] = click_estimates(
                    *own, click_metrics(truth, alphas), truth.sample
                )
            self.sizes = truth.sizes()
            if "user" in predictions.table.column_names and not self.notes:
                self.notes = user_codes(*factorize(predictions.table["user"]))[1]
            self._scored[key], self._read[key] = rows, over_seeds(seeds)
        return self._scored[key], self._read[key]

    def _draw(self, system: StoredSystem) -> None:
        if (name := self._names[system]) not in self.curves and len(self.curves) < MOST_CURVES:
            truth, predictions = _click_rows(system, system.finished[0])
            self.curves[name] = reliability(truth, predictions["probability"].astype(float))


def _in_one_order(new: Seeds, old: Seeds) -> tuple[Seeds, Seeds] | None:
    """So that a position is one user's in all of them. None unless they are the same rows."""

    def by_user(seeds: Seeds) -> Iterator[tuple[int, ScoredRows]]:
        for seed, (truth, probability) in seeds.items():
            order = np.lexsort((truth.labels, truth.users))  # type: ignore[arg-type]
            yield seed, ScoredRows(UngroupedTruth.of(truth.take(order)), probability[order])

    first, *others = (own.truth for own in (*new.values(), *old.values()))
    if any(other.sample != first.sample for other in others):
        return None
    if all(other.key == first.key and np.all(other.users == first.users) for other in others):
        return new, old
    return dict(by_user(new)), dict(by_user(old))


def _gated_metrics(system: StoredSystem) -> list[Metric]:
    """Those that have a better direction and an interval. A bare model has no gains of its own."""
    present = metrics_of(system.finished)
    others = [
        metric
        for metric in present
        if metric.better and not metric.timing and "step" not in metric.setting
        if not isinstance(metric, NOT_GATED)
        if system.method or isinstance(metric, ClickMetric | RequestMetric)
    ]
    return list(
        dict.fromkeys([*(metric for metric in CLICK_METRICS if metric in present), *others])
    )


def _measured(system: StoredSystem, metrics: Sequence[Metric]) -> Estimates:
    """From the records. A metric that is undefined in any seed is undefined."""
    seeds = {record.seed: {m[:2]: m for m in record.measures} for record in system.finished}
    samples, found = [record.sample for record in system.finished], {}
    for metric in metrics:
        if measures := {seed: own[metric.key] for seed, own in seeds.items() if metric.key in own}:
            is_defined = all(measure.value is not None for measure in measures.values())
            estimate = Estimate.of(measures, samples) if is_defined else Estimate({})
            found[metric] = replace(estimate, reason=max(m.reason for m in measures.values()))
    return found


def _pairable(new: Estimate, old: Estimate) -> tuple[Estimate, Estimate]:
    """With no rows to pair, the test sample is taken as given, and enough seeds alone decide."""
    if new.reason or old.reason or new.pairs_with(old):
        return new, old
    has_seeds = max(len(new.values), len(old.values)) >= SEEDS_FOR_WELCH
    # Results that repeat exactly have lost nothing, however little is known of their noise.
    if new.values == old.values or (has_seeds and (new.seeds.size or old.seeds.size)):
        return new.over_seeds_alone(), old.over_seeds_alone()
    return new, old


def _require_settings(pairs: Sequence[Pair], options: CompareOptions) -> None:
    shared = [metric for pair in pairs for metric in pair.old if metric in pair.new]
    for name, asked, remedy in (
        ("k", options.k, "Repeat the command that made each run with it, which retrains nothing."),
        ("alpha", options.alpha, "It takes rows/, and for clicks a run of judge with --user."),
    ):
        for value in set(asked) - {metric.setting.get(name) for metric in shared} if pairs else ():
            raise RecbenchError(f"These runs have nothing to compare at --{name} {value}. {remedy}")


def _has_rows(system: StoredSystem) -> bool:
    return all(RunFolder(system.path).rows_file(r.key).is_file() for r in system.finished)


def _rows_name_users(system: StoredSystem) -> bool:
    return system.run.info.is_judged and system.run.info.options.get("user") not in (
        None,
        "",
        "none",
    )


def _lost_lists(new: StoredSystem, old: StoredSystem) -> tuple[int, list[str]]:
    """How many users only the baseline serves, and who. Without rows/, the fewest there can be."""
    unserved = []
    for system in (new, old):
        users = set()
        for record in system.finished if system.sizes.get(WITHOUT_LIST) else ():
            rows = RunFolder(system.path).rows(record)
            if rows is None or "has_list" not in rows.column_names:
                return new.sizes.get(WITHOUT_LIST, 0) - old.sizes.get(WITHOUT_LIST, 0), []
            users |= set(rows["user"].filter(~rows["has_list"].to_numpy()).to_pylist())
        unserved.append(users)
    lost = sorted(unserved[0] - unserved[1])
    return len(lost), lost


def _rows_of_both(new: StoredSystem, old: StoredSystem) -> np.ndarray | None:
    """The rows that both have scored, or None unless they agree on the truth of those."""
    if not (_has_rows(new) and _has_rows(old)):
        return None
    ids = (_rows(system, r)["row"].to_numpy() for system in (new, old) for r in system.finished)
    kept = reduce(np.intersect1d, ids)
    if len(kept) < max(new.rows_given - new.left_out - old.left_out, 1):
        return None
    truths = {_click_rows(system, system.finished[0], kept)[0].key for system in (new, old)}
    return kept if len(truths) == 1 else None


def _click_rows(
    system: StoredSystem, record: Record, kept: np.ndarray | None = None
) -> tuple[UngroupedTruth, Predictions]:
    predictions = Predictions(_rows(system, record)).in_row_order()
    if kept is not None:
        predictions = predictions.take(np.flatnonzero(np.isin(predictions["row"], kept)))
    return UngroupedTruth.stored_with(predictions, "label"), predictions


def _rows(system: StoredSystem, record: Record) -> pa.Table:
    rows = RunFolder(system.path).rows(record)
    if rows is None:
        raise RecbenchError(
            f"The rows of {record.model} in {system.path} are damaged. Repeat the command that "
            "made the run to mend them."
        )
    return rows
