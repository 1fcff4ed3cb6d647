"""Files of ranked lists, each judged as `judge` would. The first is the baseline."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter

from recbench.audit.base import Source, short_name
from recbench.audit.compare.options import FORMS, CompareOptions
from recbench.audit.compare.pairs import Measurements, Pair
from recbench.audit.history_file import traits_for
from recbench.audit.list_options import OF_LISTS
from recbench.audit.lists_file import read_lists
from recbench.benchmarks.lists import Extras
from recbench.benchmarks.new_users import without_new_users
from recbench.errors import RecbenchError, printable
from recbench.evaluation.estimates import Estimates, UngroupedUsers, estimates
from recbench.evaluation.metrics.base import Metric, metric_of
from recbench.evaluation.metrics.groups import MEMBERSHIP, GroupMean
from recbench.evaluation.metrics.plugins import ListMetric
from recbench.evaluation.metrics.ranking import DRAWN, Ndcg, NoHit, Recall, TailMean, WholeNdcg
from recbench.options import DEFAULT_ALPHAS, DEFAULT_CUTOFFS
from recbench.store.records import Measure

FLAGS = *OF_LISTS, "user", "metrics"
OF_ALL_LISTS = "coverage", "popularity"


def of_lists(options: CompareOptions) -> Measurements:
    options.allow_only("ranked lists, where the first file is the baseline", *FLAGS)
    if options.truth is None:
        raise RecbenchError(f"--truth is missing. {FORMS}")
    if len(options.data) < 2:
        raise RecbenchError(f"Name the baseline's lists, and then the candidate's. {FORMS}")
    ks, extras, names = (
        options.k or DEFAULT_CUTOFFS,
        TypeAdapter(Extras).validate_python(options.metrics),
        _names(options.data),
    )
    found, without_list, hits, notes = [], [], [], []
    if left_out := [name for name in extras if name in OF_ALL_LISTS]:
        notes.append(f"Not compared, as neither way is better: {', '.join(left_out)}. Use judge.")
    traits = None
    for name, file in zip(names, read_lists(options.data, options.truth, options), strict=True):
        if traits is None:
            traits = traits_for(file.truth, options)
            notes += traits.notes
        lists = file.lists(max(ks))
        judged = lists.evaluate(ks, [1.0], extras, traits.columns)
        metrics = tail_metrics(judged.measures, options.alpha or DEFAULT_ALPHAS)
        metrics += gated_groups(judged.measures, options.gate, by_default=True)
        found.append(list_estimates(judged.rows, metrics))
        without_list.append(lists.without_list)
        hits.append(users_with_a_hit(judged.measures, judged.sizes))
        notes += [*file.truth.notes, *(f"{name}: {note}" for note in (*file.notes, *lists.notes))]
    pairs = []
    for at, name in enumerate(names[1:], 1):
        pairs.append(pair := Pair(name, names[0], found[at], found[0]))
        pair.users_with_a_hit, pair.users = [*hits[at], *hits[0]], judged.sizes["users"]
        lost = without_list[at].filter(pc.invert(pc.is_in(without_list[at], without_list[0])))
        pair.check_missing_lists(len(lost), lost.to_pylist())
    return Measurements(file.truth.name, pairs, judged.sizes, notes)


def users_with_a_hit(measures: Iterable[Measure], sizes: Mapping[str, int]) -> list[int]:
    """At each K. Empty for clicks, and for old runs, which do not say."""
    shares = (m.value for m in measures if isinstance(metric_of(m), NoHit) and m.value is not None)
    return [round(sizes["users"] * (1 - share)) for share in shares]


def tail_metrics(measures: Iterable[Measure], alphas: Sequence[float]) -> list[Metric]:
    """Recall, nDCG, plug-ins' and those that --metrics asked for. Each comes at each level."""
    metrics = [
        metric
        for metric in map(metric_of, measures)
        if isinstance(metric, TailMean)
        if metric.asked_as
        or isinstance(metric, ListMetric)
        or type(metric) in (Recall, Ndcg, WholeNdcg)
    ]
    levels = (metric.at(**{**metric.setting, "alpha": a}) for metric in metrics for a in alphas)
    return list(dict.fromkeys(levels))


def gated_groups(
    measures: Iterable[Measure], gate: Sequence[str], by_default: bool
) -> list[GroupMean]:
    """Those that --gate names or else, as each test costs power, one nDCG for each group.

    A group that is too small to test decides nothing, unless it is named.
    """
    means = {m: found for found in measures if isinstance(m := metric_of(found), GroupMean)}
    if named := [metric for metric in means if metric.name in gate]:
        return named
    ndcgs = [m for m, found in means.items() if m.of is not Recall and not found.reason]
    return [metric for metric in ndcgs if by_default and metric.column == ndcgs[0].column]


def values_column(metric: Metric) -> str:
    """The column of rows/ that a metric averages."""
    return metric.column if isinstance(metric, GroupMean) else metric.key[0]


def list_estimates(rows: pa.Table, metrics: Sequence[Metric]) -> Estimates:
    """From each user's values, as rows/ holds them."""
    names = {values_column(metric) + ending for metric in metrics for ending in ("", DRAWN)}
    rows, names = without_new_users(rows), names | {*MEMBERSHIP.values()}
    columns = {name: rows[name].to_numpy() for name in rows.column_names if name in names}
    scored = UngroupedUsers(rows["user"].combine_chunks().cast(pa.string()), columns)
    return estimates(scored, metrics, scored.sample)


def _names(sources: Sequence[Source]) -> list[str]:
    """The files' short names or, if those repeat, their paths. DataFrames are old and new."""
    paths = [source if isinstance(source, Path) else source.path for source in sources]
    for names in (list(map(short_name, paths)), [printable(str(path)) for path in paths]):
        if len(set(names)) == len(names):
            return names
    return ["old", *(f"new{number or ''}" for number in range(len(paths) - 1))]
