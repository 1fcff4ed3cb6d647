"""Confirmed slices, put into words and a figure."""

import math
from collections.abc import Sequence

from recbench.audit.probability_checks import PERFECT_AUC, SEEMS_TO_LEAK
from recbench.audit.slices.results import Finding, Overall, Quintile, Slices
from recbench.evaluation.intervals import Z_95
from recbench.evaluation.metrics.clicks import FEWEST_OF_A_CLASS
from recbench.evaluation.units import FEWEST_UNITS, fewest_hits
from recbench.report.figures import Bar, Bars
from recbench.report.model import FAILED, NOT_TESTED, PASSED, Report
from recbench.report.tables import Cell, Row, Sheet, Table, Tone, columns_of
from recbench.text import counted, listed

FILE = "slices.csv"
COLUMNS = {"slice": str, "rows": int} | dict.fromkeys(Finding._fields[2:8], float)
MOST_DRAWN = 10
MOST_UNSCORED, LOWEST_AUC = 0.01, 0.51
MANY_CLICKS, MANY_USERS = 200, 500  # with fewer, only a gross error shows
CONFIRMING = (
    "Half of the {unit}s propose slices and the other half test them, and then the halves change "
    "places. The p-value is from the half that did not find the slice, adjusted for all that were "
    "tested, so {healthy} shows any finding in at most 5% of reports. The other figures are from "
    "all rows, and the interval does not allow for the search."
)
ONCE = (
    "A cause is reported once: a slice's rows leave the search, so neither narrower nor wider "
    "slices appear for the same reason. A slice must be off by at least 5%."
)


def click_report(
    found: Slices, name: str, notes: list[str], asked: Sequence[str] = (), unscored: float = 0.0
) -> Report:
    """`asked` has the columns that the user wanted searched. A share `unscored` had no score."""
    total, has_error = found.total, bool(found.findings or found.overall)
    bars = [_bar(one, "bad") for one in found.findings[:MOST_DRAWN]]
    if found.overall and (found.findings or found.less_affected):
        bars.append(_bar(found.overall.total, "bad"))
        bars += [_bar(one, "plain") for one in found.less_affected]
    bars.append(_bar(total, "bad" if found.overall and not bars else "plain"))
    caption = (
        "To the right there are more clicks than the model predicts, and to the left fewer. "
        "Each line is a 95% interval."
    )
    size = (
        f"{counted(total.rows, 'row')} hold {counted(round(total.observed), 'click')}, "
        f"where the model predicts {total.expected:,.0f}."
    )
    if found.less_affected:
        names = listed([f"{one.slice} ({one.ratio:.2f})" for one in found.less_affected], 5)
        notes = [f"The overall error is smaller in {names}.", *notes]
    method = [
        CONFIRMING.format(unit="row" if found.users is None else "user", healthy="a perfect model"),
        ONCE,
        "A slice's ranking fails if its AUC is at least 0.05 below what its own scores imply, and "
        "has lost a third of that lead over 0.5; or if it has one score and others have many.",
        "Slices are ranked by the mean log loss over all rows that mending each would save.",
        "If the model is off in all rows, that is corrected first, and a slice must be off beyond "
        "it. Clicks, predictions and ratios are shown without the correction.",
    ]
    untested = _untested(found, asked)
    has_few = min(total.observed, total.rows - total.observed) < FEWEST_OF_A_CLASS
    if not has_few and (doubt := _doubt_of_the_scores(*found.auc)):
        untested, notes = doubt, [f"Over all rows, {doubt}."] * has_error + notes
    if unscored > MOST_UNSCORED:
        untested = f"{unscored:.0%} of the rows have no score"
    if has_few:
        untested = (
            f"{counted(round(total.observed), 'click')} in {counted(total.rows, 'row')} can show "
            f"only a gross error. It takes {FEWEST_OF_A_CLASS} clicks and as many other rows"
        )
    return Report(
        title=f"Where the model fails: {name}",
        verdict=_click_verdict(found, untested),
        tone=_tone(has_error, is_sure=total.expected >= MANY_CLICKS and not untested),
        status=FAILED if has_error else NOT_TESTED if untested else PASSED,
        sheets=[_sheet(found)],
        figures=[Bars("Clicks against the prediction", caption, bars, origin=1)],
        tables=[_click_table(found.findings)],
        notes=[size, *_searched(found), *notes],
        method=method,
    )


def user_report(
    found: Slices, name: str, metric: str, notes: list[str], asked: Sequence[str] = ()
) -> Report:
    users, mean = found.total.rows, found.total.observed / found.total.rows
    bars = [
        Bar(one.slice, one.observed, f"{one.observed:.3f}", "bad", _scaled(one))
        for one in found.findings[:MOST_DRAWN]
    ]
    bars.append(Bar("all users", mean, f"{mean:.3f}"))
    caption = "The dashed line is the mean of all users. Each solid line is a 95% interval."
    header = ["slice", "users", metric, "other users", "ratio", "p"]
    lines = [Row([*_cells(one, ".4f"), _p(one)], "bad") for one in found.findings]
    verdict = f"No group of users is confirmed to be served worse than the rest, by {metric}"
    untested = _untested(found, asked)
    if not untested and found.hits < (needed := fewest_hits(users)):
        untested = f"a test takes {needed} users with a hit, and there are {found.hits}"
    if found.findings:
        worst = found.findings[0]
        verdict = (
            f"Users with {worst.slice} are served worst: their {metric} is {worst.observed:.3f}, "
            f"against {worst.expected:.3f} for the others{_more(found)}"
        )
    elif untested or users < MANY_USERS:
        few = f"{counted(users, 'user')} can show only a very large gap"
        verdict += f", but {untested or few}"
    method = [
        CONFIRMING.format(unit="user", healthy="a model that serves all groups alike"),
        ONCE,
        "Slices are ranked by what the mean would gain if they were served like the other users. "
        "Each user's value is the mean over seeds.",
    ]
    return Report(
        title=f"Who is served worst: {name}",
        verdict=f"{verdict}.",
        tone=_tone(bool(found.findings), is_sure=users >= MANY_USERS and not untested),
        status=FAILED if found.findings else NOT_TESTED if untested else PASSED,
        sheets=[_sheet(found)],
        figures=[Bars(f"{metric} by group of users", caption, bars, line=mean)],
        tables=[Table("Slices, worst first", columns_of(header, header[1:]), lines)],
        notes=[
            f"{counted(users, 'user')} have a mean {metric} of {mean:.4f}.",
            *_searched(found),
            *notes,
        ],
        method=method,
    )


def _untested(found: Slices, asked: Sequence[str]) -> str:
    """Why a lack of findings would not mean that all is well, if it would not."""
    if found.users is not None and found.users < FEWEST_UNITS:
        return f"a test takes {FEWEST_UNITS} users, and there are {found.users}"
    if skipped := [name for name in asked if name in found.unusable]:
        return f"{listed(skipped)} could not be searched"
    return "" if found.searched else "no column could be searched"


def _doubt_of_the_scores(auc: float, error: float) -> str:
    """A constant and a copy of the labels are both calibrated, and alike in every slice."""
    if auc - Z_95 * error < LOWEST_AUC:
        return f"the scores are not shown to rank the rows at all: their AUC is {auc:.2f}"
    return f"the probability {SEEMS_TO_LEAK}" if auc >= PERFECT_AUC else ""


def _click_table(findings: list[Finding]) -> Table:
    has_auc = any(one.ranking for one in findings)
    header = ["slice", "rows", "clicks", "predicted", "ratio", *["AUC"] * has_auc, "p"]
    rows = []
    for one in findings:
        auc = Cell(f"{one.ranking.auc:.2f}", one.ranking.auc) if one.ranking else Cell("")
        rows.append(Row([*_cells(one, ",.0f"), *[auc] * has_auc, _p(one)], "bad"))
    key = ["An AUC is shown where the ranking within the slice fails."] * has_auc
    return Table("Slices, worst first", columns_of(header, header[1:]), rows, key=key)


def _click_verdict(found: Slices, untested: str) -> str:
    total, overall = found.total, found.overall
    if found.findings:
        worst = found.findings[0]
        sentences = [f"The worst slice is {worst.slice}, {_failure(worst)}{_more(found)}."]
        if overall:
            sentences.append(f"Elsewhere the model is miscalibrated too, {_overall(overall)}.")
        if not total.low <= 1 <= total.high:
            sentences.append(f"Overall there are {_gap(total.ratio)}.")
        return " ".join(sentences)
    if overall:
        # The slices that it affects less are among its rows, so the ratio is that of all rows.
        described = _overall(overall._replace(total=total))
        return (
            f"The model is miscalibrated overall, {described}; no slice is confirmed to be worse."
        )
    if untested or total.expected < MANY_CLICKS:
        few = f"{counted(round(total.observed), 'click')} can show only a gross error"
        return f"No slice is confirmed to fail, but {untested or few}."
    return "No slice is confirmed to be miscalibrated or badly ranked, nor is the model as a whole."


def _failure(one: Finding) -> str:
    if (gap := one.ranking) is None:
        if math.isinf(one.ratio):
            return f"with {counted(round(one.observed), 'click')} where every score is 0"
        return f"with {one.ratio:,.2f} times the predicted clicks"
    if gap.is_constant:
        return f"where all rows have one score, while the others' AUC is {gap.expected_auc:.2f}"
    return (
        f"where the ranking fails: its AUC is {gap.auc:.2f}, and its scores imply "
        f"{gap.expected_auc:.2f}"
    )


def _overall(overall: Overall) -> str:
    if not overall.extremes or math.isinf(overall.total.ratio):
        return f"with {_gap(overall.total.ratio)}"
    first, second = (
        f"{one.ratio:.2f}" if one.ratio < 100 else "over 100" for one in overall.extremes
    )
    here, there = map(_predicted, overall.extremes)
    return (
        f"with {first} times the predicted clicks where it predicts {here}, and {second} times "
        f"where it predicts {there}"
    )


def _predicted(quintile: Quintile) -> str:
    about = f"about {quintile.expected / quintile.rows:.2g}"
    return {1: "fewest", 5: "most"}.get(quintile.number, about)


def _gap(ratio: float) -> str:
    if math.isinf(ratio):
        return "clicks where every score is 0"
    if ratio >= 2:
        return f"{ratio:,.1f} times the predicted clicks"
    return f"{abs(ratio - 1):.0%} {'more' if ratio > 1 else 'fewer'} clicks than predicted"


def _more(found: Slices) -> str:
    return f" (one of {len(found.findings)} confirmed slices)" if len(found.findings) > 1 else ""


def _tone(has_error: bool, is_sure: bool) -> Tone:
    return "bad" if has_error else "good" if is_sure else "plain"


def _searched(found: Slices) -> list[str]:
    notes = [f"Searched {listed(found.searched, 25)}."] if found.searched else []
    if found.unusable:
        notes.append(
            f"Not searched, having one value or no common one: {listed(found.unusable, 9)}."
        )
    return notes


def _bar(one: Finding, tone: Tone) -> Bar:
    text = f"{_ratio(one.ratio)}×" + (f", AUC {one.ranking.auc:.2f}" if one.ranking else "")
    text = "every score is 0" if math.isinf(one.ratio) else text
    return Bar(one.slice, one.ratio, text, tone, (one.low, one.high))


def _ratio(ratio: float) -> str:
    return "∞" if math.isinf(ratio) else f"{ratio:,.2f}"


def _scaled(one: Finding) -> tuple[float, float]:
    return one.low * one.expected, one.high * one.expected


def _cells(one: Finding, digits: str) -> list[Cell]:
    interval = f"[{_ratio(one.low)}, {_ratio(one.high)}]" if math.isfinite(one.ratio) else ""
    return [
        Cell(one.slice),
        Cell(f"{one.rows:,}", one.rows),
        *(Cell(format(total, digits), total) for total in (one.observed, one.expected)),
        Cell(_ratio(one.ratio), one.ratio, detail=interval),
    ]


def _p(one: Finding) -> Cell:
    return Cell("< 0.001" if one.p_value < 0.001 else f"{one.p_value:.3f}", one.p_value)


def _sheet(found: Slices) -> Sheet:
    return Sheet(FILE, COLUMNS, [one[: len(COLUMNS)] for one in found.findings])
