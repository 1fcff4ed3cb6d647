"""The report of `compare` and of `report --baseline`: the decisions and their changes."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from recbench.audit.compare import wording
from recbench.audit.compare.decision import (
    SHARE_FOR_SEGMENTS,
    Change,
    Decision,
    status_of,
)
from recbench.audit.compare.pairs import Measurements
from recbench.evaluation.metrics.base import BPS
from recbench.evaluation.metrics.clicks import FEWEST_OF_A_CLASS, NormalisedEntropy
from recbench.evaluation.metrics.ranking import RECALL_DIVISOR, Recall
from recbench.evaluation.metrics.users import UserAuc, WorstLoss
from recbench.report import periods
from recbench.report.figures import Bar, Dots, Figure
from recbench.report.formats import markdown
from recbench.report.model import PASSED, Report
from recbench.report.tables import Cell, Column, Row, Sheet, Table, Tone
from recbench.text import counted, listed

SHEET, DECISIONS, DECISIONS_FORMAT = "comparison.csv", "decision.json", 1
SUMMARY = "decision.md"
COLUMNS: dict[str, type] = {
    **dict.fromkeys(("candidate", "baseline", "metric", "setting"), str),
    **dict.fromkeys(("candidate_value", "baseline_value", "difference"), float),
    **dict.fromkeys(("low", "high", "p_value"), float),
    **dict.fromkeys(("verdict", "segment"), str),
}
CHANGE_COLUMNS = (
    Column("Change", meaning="The candidate's value minus the baseline's."),
    Column("95%", meaning="The 95% interval of the change reaches this far to either side."),
)
MOST_CANDIDATES_PRINTED, MOST_CANDIDATES_DRAWN = 16, 6
MOST_SEGMENTS_DRAWN, MOST_SEGMENTS_LISTED = 12, 200
MOST_METRICS_PRINTED = 20


def comparison_report(found: Measurements, decisions: Sequence[Decision]) -> Report:
    changes = [change for decision in decisions for change in decision.changes]
    status, are_many = status_of(decisions), len(decisions) > MOST_CANDIDATES_DRAWN
    tone: Tone = "good" if any(decision.action == "ship" for decision in decisions) else "plain"
    tables = [_summary(decisions)] if len(decisions) > 1 else []
    tables += [table for decision in decisions for table in _tables(decision, are_many)]
    drawn = wording.by_gravity(decisions)[:MOST_CANDIDATES_DRAWN]
    figures: list[Figure] = [
        chart for decision in drawn for chart in (*_charts(decision), *_segment_chart(decision))
    ]
    if found.curves:
        from recbench.report import reliability  # Matplotlib is slow to import

        figures += reliability.pictures(f"Calibration on {found.data_name}", found.curves)
    lines = [change for each in decisions for change in (*each.changes, *each.in_segments)]
    sheets = [Sheet(SHEET, COLUMNS, list(map(_sheet_row, lines)))]
    if found.periods:
        tables.append(periods.table(found.periods))
        if found.curves:
            figures.append(periods.picture(found.data_name, found.periods))
        else:
            sheets.append(periods.sheet(found.periods))
    notes = [*_sizes(found.sizes), *_about_segments(decisions), *_cautions(decisions), *found.notes]
    notes += periods.notes(found.periods) if found.periods else []
    report = Report(
        f"{wording.headline(decisions)} ({found.data_name})",
        wording.verdict(decisions),
        tone if status == PASSED else "bad",
        status,
        tables=tables,
        figures=figures,
        notes=list(dict.fromkeys(notes)),
        method=_method(changes, found.sizes) + _method_in_segments(decisions),
        sheets=sheets,
    )
    documents = {DECISIONS: _as_json(decisions), SUMMARY: _for_a_pull_request(report, decisions)}
    return replace(report, documents=documents)


def _for_a_pull_request(report: Report, decisions: Sequence[Decision]) -> str:
    """What is printed, with each candidate's reasons, in lines that a comment can wrap itself."""
    tables = [table for table in report.tables if table.rows and not table.folded][:1]
    shown = wording.by_gravity(decisions)[:MOST_CANDIDATES_DRAWN] if decisions[1:] else []
    reasons = [wording.verdict([each]) for each in shown]
    short = replace(report, tables=[replace(t, title="") for t in tables], method=[])
    short.verdict = " ".join(reasons) or report.verdict
    return markdown.render(short, level=3)


def _as_json(decisions: Sequence[Decision]) -> str:
    candidates = [
        {
            "name": each.candidate,
            "decision": each.action,
            "reasons": [*wording.reasons(each), *wording.untestable_segments(each)],
        }
        for each in decisions
    ]
    document = {"format_version": DECISIONS_FORMAT, "candidates": candidates}
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def _sheet_row(change: Change) -> list:
    new, old, found = change.test.first.mean, change.test.second.mean, change.test.difference
    sized = (found.value, *found.interval()) if found else (new - old, None, None)
    named = change.pair.candidate, change.pair.baseline, *map(str, change.metric.key)
    return [*named, new, old, *sized, change.p_value, change.verdict, change.segment]


def _summary(decisions: Sequence[Decision]) -> Table:
    """A row for each candidate, with the change that says most about its decision."""

    def gravity(change: Change) -> tuple[bool, bool, bool, float]:
        gain = change.test.gain if change.verdict == "undecided" else None
        nearness = 1 - gain.tested.p_value if gain else 0
        return change.holds, change.is_untested, change.verdict == "better", nearness

    rows, shown = [], wording.by_gravity(decisions)
    if len(shown) > MOST_CANDIDATES_PRINTED:
        shown = [each for each in shown if each.action != "ship" or not each.is_same] or shown[:1]
    for decision in shown[:MOST_CANDIDATES_PRINTED]:
        cells: list[Cell | str] = [decision.candidate, decision.action or "none", "", "", ""]
        if change := max([*decision.gated, *decision.losses], key=gravity, default=None):
            cells[2:] = [_label(change), *_change_cells(change)]
        is_stopped = decision.action in ("hold", None)
        rows.append(
            Row(cells, "bad" if is_stopped else "good" if decision.action == "ship" else "plain")
        )
    columns = [Column(name, numeric=False) for name in ("Candidate", "Decision", "Metric")]
    key = [f"{SHEET} has every metric, and {DECISIONS} every candidate's reasons."]
    if more := len(decisions) - len(rows):
        key.insert(0, f"Not shown: {counted(more, 'candidate')} with no graver decision.")
    return Table("", [*columns, *CHANGE_COLUMNS], rows, key=key)


def _tables(decision: Decision, is_folded: bool) -> Iterator[Table]:
    columns = [Column("Metric", numeric=False), Column("Baseline"), Column("Candidate")]
    columns += [*CHANGE_COLUMNS, Column("Verdict", numeric=False)]
    heading = f"{decision.candidate} against {decision.baseline}"
    if decision.gated:
        key = [RECALL_DIVISOR] * any(isinstance(each.metric, Recall) for each in decision.gated)
        shown = decision.gated
        if len(shown) > MOST_METRICS_PRINTED:  # a note names those that are left out
            shown = [change for change in shown if not change.is_zero_for_both] or shown
        rows = list(map(_row, [*shown, *decision.losses]))
        yield Table(heading, columns, rows, key=key, folded=is_folded)
    if changes := _worst_first(decision.in_segments):
        key = [f"The worst first. {SHEET} has all {len(changes):,} lines."]
        rows = list(map(_row, changes[:MOST_SEGMENTS_LISTED]))
        yield Table(f"{heading}: in segments", columns, rows, key=key, folded=True)
    if others := [change for change in decision.changes if not change.is_gated]:
        key = [
            "The users with the highest loss are mostly those who clicked, so a model that "
            "predicts too many clicks looks good on their log loss."
        ] * any(isinstance(change.metric, WorstLoss) for change in others)
        rows = list(map(_row, others))
        yield Table(f"{heading}: what decides nothing", columns, rows, key=key, folded=True)


def _worst_first(changes: Iterable[Change]) -> list[Change]:
    """By the best that each interval allows, so that small segments do not lead by luck."""
    return sorted(changes, key=lambda c: (not c.holds, c.test.gain.high if c.test.gain else 0))


def _label(change: Change) -> str:
    return wording.title(change.metric) + (change.segment and f" for {change.segment}")


def _row(change: Change) -> Row:
    test = change.test
    values = [Cell(wording.number(change, e.mean), e.mean) for e in (test.second, test.first)]
    if test.gain is None:
        verdict = Cell("untested", detail=wording.why_untested(change))
    else:
        detail = "p < 0.001" if change.p_value < 0.001 else f"p = {change.p_value:.3f}"
        if change.verdict == "undecided" and not change.segment:
            detail += f"; {wording.data_needed(change)}"
        verdict = Cell(change.verdict, detail=detail)
    return Row([_label(change), *values, *_change_cells(change), verdict], _tone(change))


def _change_cells(change: Change) -> list[Cell]:
    if (found := change.test.difference) is None:
        return [Cell(wording.difference(change)), Cell("")]
    reach = found.half_width()
    return [
        Cell(wording.difference(change), found.value),
        Cell(f"±{wording.number(change, reach)}", reach),
    ]


def _tone(change: Change) -> Tone:
    if change.holds:
        return "bad"
    return "good" if change.is_gated and change.verdict == "better" else "plain"


def _charts(decision: Decision) -> Iterator[Dots]:
    """Basis points get an axis of their own. A ratio has the reliability figure instead."""
    by_unit: dict[str, list[Bar]] = {}
    for change in decision.gated:
        metric, found = change.metric, change.test.difference
        if found and metric.better and not change.is_unchanged:
            label = wording.title(metric) + " (lower is better)" * (metric.better < 0)
            text = f"{wording.difference(change)}, {change.verdict}"
            unit = "basis points" if metric.format == BPS else "each metric's own unit"
            bar = Bar(label, found.value, text, _tone(change), found.interval())
            by_unit.setdefault(unit, []).append(bar)
    for unit, bars in by_unit.items():
        caption = (
            f"The candidate's value minus the baseline's, in {unit}, with its 95% interval. The "
            "dashed line is no change."
        )
        yield Dots(f"From {decision.baseline} to {decision.candidate}", caption, bars, line=0)


def _segment_chart(decision: Decision) -> Iterator[Dots]:
    """Of one metric: that of the clearest loss, or else the first."""
    if not decision.in_segments:
        return
    metric = (decision.losses or decision.in_segments)[0].metric
    own = _worst_first(change for change in decision.in_segments if change.metric == metric)
    bars = [
        Bar(
            c.segment,
            found.value,
            f"{wording.difference(c)}, {c.verdict}",
            _tone(c),
            found.interval(),
        )
        for c in own[:MOST_SEGMENTS_DRAWN]
        if (found := c.test.difference)
    ]
    which = (
        f"the {len(bars)} worst of {len(own):,} segments" if own[len(bars) :] else "each segment"
    )
    caption = (
        f"The change from {decision.baseline} to {decision.candidate} in {which}, with its own 95% "
        f"interval.{' Lower is better.' * (metric.better < 0)} A verdict allows for the number "
        "of segments too."
    )
    yield Dots(f"{wording.title(metric)} of {decision.candidate} by segment", caption, bars, line=0)


def _about_segments(decisions: Sequence[Decision]) -> Iterator[str]:
    for pair in (pair for decision in decisions for pair in decision.pairs):
        yield from () if pair.segments is None else pair.segments.notes
    if search := next((one for decision in decisions for one in decision.segment_tests), None):
        segments = search.segments
        kinds = list(segments.truth.segments)
        kinds = [f"by {listed(kinds)}"] if kinds else []
        if most := segments.most_rows_of_a_light_user:
            kinds.append(f"among light users (up to {counted(most, 'row')}) and heavy ones")
        if checked := len(segments) - len(search.untestable):
            yield (
                f"Also checked {', and '.join(kinds)}: {counted(checked, 'segment')} with the "
                f"{FEWEST_OF_A_CLASS} clicks that a test takes."
            )
    for decision in decisions:
        yield from wording.untestable_segments(decision)


def _method_in_segments(decisions: Sequence[Decision]) -> list[str]:
    searches = [search for decision in decisions for search in decision.segment_tests]
    screened = sum(search.screened_out for search in searches)
    return [
        f"The segments share {SHARE_FOR_SEGMENTS:.0%} of the gate's 5% chance of a false verdict. "
        "A segment can hold a candidate, but not ship one. A loss is named once: without the "
        "segments that lie within it, or that lose only by sharing its rows."
    ] * bool(searches) + [
        f"The log is large, so {counted(screened, 'segment')} had only a quick screen, and no "
        f"line in {SHEET}: each showed no sign of a loss, or the candidate was held already."
    ] * bool(screened)


def _sizes(sizes: dict[str, int]) -> list[str]:
    counts = [f"{count:,} {noun}" for noun, count in sizes.items()]
    return [f"Measured on {listed(counts, len(counts))}."] if counts else []


def _cautions(decisions: Sequence[Decision]) -> Iterator[str]:
    constant, zero, is_unpaired = [], [], False
    for change in (change for decision in decisions for change in decision.changes):
        new, old, metric = change.test.first, change.test.second, change.metric
        if isinstance(metric, NormalisedEntropy):
            sides = (change.pair.candidate, new), (change.pair.baseline, old)
            constant += [name for name, entropy in sides if round(entropy.mean, 9) >= 1]
        if change.is_gated and change.is_zero_for_both:
            zero.append(wording.title(metric))
        is_unpaired |= bool(change.test.gain) and not new.pairs_with(old)
    if constant:
        yield f"The probabilities of {listed(constant)} are no better than a constant."
    if zero:
        yield f"Both sides score 0 on {listed(zero, 3)}. A larger --k or --alpha tells more."
    if is_unpaired:
        yield (
            "Some results lack the rows to pair, or differ in their order or users. They are "
            "tested over seeds alone or, with few seeds, by their own intervals, which tells less."
        )
    for change in (c for each in decisions if each.is_tested for c in each.changes):
        if isinstance(change.metric, UserAuc) and not change.is_gated and not change.test.gain:
            yield f"AUC within users decides nothing here: {wording.why_untested(change)}."
    for change in (change for decision in decisions for change in decision.changes):
        if change.is_tolerance_given and not change.is_gated:
            name = wording.in_words(change.metric)
            yield f"The tolerance for {name} holds nothing, since that metric is not gated."
    for decision in decisions:
        if at_risk := [change for change in decision.gated if change.may_exceed_tolerance]:
            metric_name, remedy = (
                wording.in_words(at_risk[0].metric),
                wording.data_needed(at_risk[0]),
            )
            yield f"To decide on {metric_name}, {decision.candidate} {remedy}."
            break


def _method(changes: Sequence[Change], sizes: dict[str, int]) -> list[str]:
    units = next((noun for noun in ("users", "requests", "rows") if noun in sizes), "users")
    has_seeds = any(len(change.test.first.values) > 1 for change in changes)
    tolerances = {
        wording.title(change.metric): f"{change.test.tolerance:.2g}"
        for change in changes
        if change.is_gated and change.test.gain
    }
    amounts = ", ".join(f"{title} {amount}" for title, amount in tolerances.items())
    metrics = dict.fromkeys(change.metric for change in changes)
    return [
        f"Each change is the candidate's value minus the baseline's on the same {units}. Its 95% "
        f"interval covers the choice of {units}{' and the seeds' * has_seeds}.",
        "Better and worse need p < 0.05 after Holm's correction over all that decides, so an "
        "interval can exclude 0 and still be undecided. Calibration is better nearer to 1.",
        f"Same means that the interval lies within the tolerance. Tolerances: {amounts or 'none'}.",
        "Undecided does not mean the same. The data needed assumes that the change seen is true.",
        *(f"{wording.title(metric)}: {metric.meaning}" for metric in metrics if metric.meaning),
    ]
