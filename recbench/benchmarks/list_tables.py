"""The tables of a leaderboard of ranked lists."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from recbench.benchmarks.group_tables import about_other_groups, group_tables, verdict_table
from recbench.benchmarks.layout import PaperLayout, TableSpec, grouped, metrics_of, seed_estimate
from recbench.benchmarks.lists import GRADED_BY, PAPERS_ALPHA, distance_from_paper
from recbench.benchmarks.names import display_name
from recbench.benchmarks.tail_groups import MEMBERS, TAIL, described, groups_of, overlap
from recbench.evaluation.comparison import Comparison
from recbench.evaluation.metrics.base import Metric, Unknown
from recbench.evaluation.metrics.forecast import LEAD, OfTheRules
from recbench.evaluation.metrics.plugins import ListMetric
from recbench.evaluation.metrics.ranking import (
    RECALL_DIVISOR,
    Ndcg,
    NoHit,
    Recall,
    TailMean,
    WholeNdcg,
    tail_size,
)
from recbench.evaluation.metrics.ranking_extras import FullRecall, OfTheLists
from recbench.evaluation.metrics.worst_served import (
    Overlap,
    Retest,
    TailHistory,
    TailPopularity,
)
from recbench.store.records import Record
from recbench.text import counted, listed

MOST_OVERLAPS, GROUPS_NAMED, MOST_MODELS_NOTED = 8, 3, 8
PAPERS_K = 20
FORECAST_WORDS = {"better": "ahead", "worse": "behind"}
RETESTED = (
    "Retested: the worst-served are chosen on half of each user's targets and scored on the other "
    "half, so bad luck is no part of it. Users with one target are left out of it."
)


def list_tables(records: Sequence[Record]) -> Iterator[TableSpec]:
    present = metrics_of(records)

    def of(*kinds: type[Metric]) -> list[Metric]:
        """By level, and at one level in the order given."""
        found = [metric for kind in kinds for metric in present if isinstance(metric, kind)]
        return sorted(found, key=lambda metric: metric.setting.get("alpha", 1))

    def by_k(metrics: list[Metric]) -> list[tuple[int, list[Metric]]]:
        return sorted(grouped(metrics, lambda metric: metric.setting["k"]).items())

    tails = {f"Top {k}": columns for k, columns in by_k(of(Recall) + of(Ndcg) + of(NoHit))}
    if of(WholeNdcg) or not tails:
        whole = of(WholeNdcg) or [WholeNdcg.at(alpha=PAPERS_ALPHA)]
        tails = {"Whole ranking": whole + [m for m in present if m.timing], **tails}
    at_k = of(Ndcg if _grading(records) else Recall)
    levels = _primary_levels(records, of(WholeNdcg), at_k)
    if by_group := verdict_table(records):
        yield replace(by_group, afterword=partial(_afterword, by_group.primary))
    for title, columns in tails.items():
        spec = TableSpec(title, records, columns, notes=_definitions(records, columns))
        yield _with_verdict(spec, levels) if levels[0] in columns and not by_group else spec
    yield from group_tables(records, by_group.columns if by_group else ())

    asked = [m for m in of(TailMean, OfTheLists) if getattr(m, "asked_as", "")] + of(ListMetric)
    means = [metric for metric in of(FullRecall) + asked if metric.setting.get("alpha", 1) == 1]
    means.sort(key=lambda metric: metric.setting["k"])
    means += [metric for metric in of(Unknown) if metric.setting.get("alpha", 1) == 1]
    yield TableSpec("Other metrics, over all users", records, means)
    for k, columns in by_k([metric for metric in asked if metric not in means]):
        columns.sort(key=lambda metric: metric.name)
        yield TableSpec(f"Other metrics of the worst-served, top {k}", records, columns)

    on_page = partial(TableSpec, records=records, is_page_only=True)
    retests = sorted(of(Retest), key=lambda metric: metric.setting.get("k", np.inf))
    yield on_page("The worst-served, retested", columns=retests, notes=[RETESTED])
    if traits := of(TailHistory) + of(TailPopularity):
        yield on_page("Who the worst-served are", columns=traits, notes=_who(records))
    yield from _overlaps(described(records))
    if forecasts := [metric for metric in present if isinstance(metric, OfTheRules)]:
        notes = _forecast_verdicts(records, [m for m in forecasts if m.terms == LEAD])
        yield on_page("Forecast of who is served badly", columns=forecasts, notes=notes)


def _grading(records: Sequence[Record]) -> str:
    return next((str(r.options[GRADED_BY]) for r in records if GRADED_BY in r.options), "")


def _definitions(records: Sequence[Record], columns: Sequence[Metric]) -> list[str]:
    """Of the metrics that other tools define in another way under the same name."""
    kinds, column = set(map(type, columns)), _grading(records)
    graded = f"nDCG is graded: an item's gain is its value in the column {column}."
    return [RECALL_DIVISOR] * (Recall in kinds) + [graded] * bool(column and Ndcg in kinds)


def _primary_levels(
    records: Sequence[Record], whole: list[Metric], at_k: list[Metric]
) -> list[Metric]:
    """nDCG@all, whose tail is never zero. Outside lists lack it, and have a metric at K."""
    scored = (metrics_of([record]) for record in records if record.measures)
    if not at_k or all(any(isinstance(m, WholeNdcg) for m in its) for its in scored):
        return whole or [WholeNdcg.at(alpha=PAPERS_ALPHA)]
    return [metric for metric in at_k if metric.setting["k"] == _papers_k(at_k)]


def _papers_k(metrics: Sequence[Metric]) -> int:
    return min((metric.setting["k"] for metric in metrics), key=lambda k: abs(k - PAPERS_K))


def _with_verdict(spec: TableSpec, levels: list[Metric]) -> TableSpec:
    """It is about the tail nearest to the paper's, or about all users if no tail was taken."""
    tails = [metric for metric in levels if metric.setting["alpha"] < 1] or levels
    primary = min(tails, key=lambda metric: distance_from_paper(metric.setting["alpha"]))
    alpha, name = primary.setting["alpha"], primary.title.partition(" α")[0]
    whom = f"the worst-served {100 * alpha:g}%" if alpha < 1 else "all users"
    if users := next((r.sizes["users"] for r in spec.records if "users" in r.sizes), 0):
        size = tail_size(users, alpha)
        whom = f"{whom} ({counted(size, 'user')})" if alpha < 1 else f"all {users:,} users"
    is_whole = isinstance(primary, WholeNdcg)
    defined = _definitions(spec.records, levels)
    layout = PaperLayout(
        "safer-table" if is_whole else f"safer-{primary.key[0].replace('@', '-')}-table",
        f"Mean {name} at each level α",
        "α is the share of users averaged, worst-served first; α=1.0 is all of them."
        + " nDCG@all is nDCG over the whole ranking." * is_whole
        + "".join(f" {said}" for said in defined),
    )
    return replace(
        spec,
        layout=layout,
        notes=[note for note in spec.notes if note not in defined],
        headings={metric: f"α={metric.setting['alpha']}" for metric in levels},
        primary=primary,
        subject=f"{name} for {whom}",
        afterword=partial(_afterword, primary),
    )


def _afterword(primary: Metric | None, best: Mapping[str, Sequence[Record]]) -> str:
    return " ".join(filter(None, [about_other_groups(primary, best), _without_a_hit(best)]))


def _without_a_hit(best: Mapping[str, Sequence[Record]]) -> str:
    """A run that did not count these users may still bound them, by a tail of Recall that is 0."""
    present = metrics_of(record for seeds in best.values() for record in seeds)
    if not (recalls := [metric for metric in present if isinstance(metric, Recall)]):
        return ""
    k, shares = _papers_k(recalls), {}
    no_hit = NoHit.at(k=k, alpha=1.0)
    for name, seeds in best.items():
        tails = {m: seed_estimate(m, seeds) for m in recalls if m.setting["k"] == k}
        zeros = [m.setting["alpha"] for m, tail in tails.items() if tail and not tail.mean]
        if counted_share := seed_estimate(no_hit, seeds):
            shares[name] = no_hit.text(counted_share.mean)
        elif zeros:
            shares[name] = f"at least {100 * max(zeros):g}%"
    if not shares:
        return ""
    (name, share), *others = shares.items()
    said = f"With {name}, {share} of all users get no hit in their top {k}"
    return said + f"; {listed(f'{s} with {n}' for n, s in others)}" * bool(others) + "."


def _who(records: Sequence[Record]) -> list[str]:
    if not (records := described(records)):
        return []
    (k, alpha, size), users = records[0].plot[TAIL], records[0].sizes["users"]
    notes = []
    for model, seeds in list(grouped(records, lambda r: r.model).items())[:MOST_MODELS_NOTED]:
        groups = groups_of(seeds)
        excess = {
            name: (in_tail - count * size / users) / np.sqrt(count * (users - count))
            for name, (count, in_tail) in groups.items()
        }
        shares = [
            f"{name} ({groups[name].in_tail / size:.0%} against {groups[name].users / users:.0%})"
            for name in sorted(excess, key=lambda name: -excess[name])[:GROUPS_NAMED]
            if excess[name] > 0
        ]
        notes += [f"{display_name(model)}: {'; '.join(shares)}."] if shares else []
    defined = f"The worst-served have the lowest Recall@{k:.0f}, and then the lowest nDCG@all."
    leading = (
        f"These groups are the most over-represented in the tail at α = {alpha:g}, with their "
        "shares of it and of everyone. They are not tested here: recbench slices confirms groups."
    )
    return [defined, *([leading, *notes] if notes else [])]


def _overlaps(records: Sequence[Record]) -> Iterator[TableSpec]:
    """Each seed of a model against the same seed of the others."""
    records = [record for record in records if MEMBERS in record.plot]  # published ones lack it
    models = list(dict.fromkeys(record.model for record in records))[:MOST_OVERLAPS]
    if len(models) < 2:
        return
    (k, alpha, _), cells = records[0].plot[TAIL], {(r.model, r.seed): r for r in records}
    columns = {model: Overlap.at(other=model) for model in models}

    def compared(record: Record) -> Record:
        others = [cells[m, record.seed] for m in models if (m, record.seed) in cells]
        measures = [columns[other.model].measured(overlap(record, other)) for other in others]
        return record.model_copy(update={"measures": measures})

    note = (
        f"Of the tails of Recall@{k:.0f} at α = {alpha:g}. Unrelated tails would share "
        f"{alpha:.0%}; the models also share each user's luck in which items were held out."
    )
    rows, title = list(map(compared, records)), "Overlap of the tails"
    yield TableSpec(title, rows, list(columns.values()), notes=[note], is_page_only=True)


def _forecast_verdicts(records: Sequence[Record], leads: Sequence[Metric]) -> list[str]:
    """Each lead over history length. A column is one family of tests."""
    notes, models = [], grouped(records, lambda record: display_name(record.model))
    for lead in leads:
        estimates = {name: e for name, seeds in models.items() if (e := seed_estimate(lead, seeds))}
        verdicts = Comparison.against_zero(estimates).verdicts
        words = {name: FORECAST_WORDS.get(found, "undecided") for name, found in verdicts.items()}
        by_word = grouped(words, words.__getitem__)
        if said := "; ".join(f"{word} for {', '.join(names)}" for word, names in by_word.items()):
            notes.append(f"{lead.title}: against history length, the forecast is {said}.")
    method = (
        "History length ranks users by long or by short histories, whichever does better here. "
        "Leads are paired over users, and corrected for the number of models."
    )
    return [*notes, method]
