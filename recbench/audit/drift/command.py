"""`recbench drift`: checks new rows against a reference."""

import math
import re

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from recbench import progress
from recbench.audit.drift.checker import Checker
from recbench.audit.drift.checks import CheckResult
from recbench.audit.drift.options import DriftOptions
from recbench.audit.drift.profiling import as_always_new
from recbench.audit.drift.references import Reference, open_reference
from recbench.audit.drift.report import drift_report
from recbench.audit.drift.roles import users_of
from recbench.audit.drift.values import as_labels, without_rounding_noise
from recbench.data.formats.text_table import TextTable
from recbench.data.sources import LOWEST_LIKED_RATING
from recbench.data.spec import DataSpec
from recbench.data.users import user_column
from recbench.errors import RecbenchError
from recbench.evaluation.columns import Categories, Column, Columns, RowReader, refuse_two_roles
from recbench.evaluation.metrics.clicks import FEWEST_OF_A_CLASS
from recbench.evaluation.units import FEWEST_UNITS, Units
from recbench.report.model import Report
from recbench.text import counted, listed

FEWEST_ROWS = 100
MOST_GROWTH_OF_A_USER = 10
"""In rows, beyond what a longer file explains."""
NAMED_LIKE_A_TIME = re.compile(r"(^|[\W_])(date|datetime|time|timestamp|day|hour|dt|ds|ts)$", re.I)
NO_PROFILE = (
    "this model has no profile of its data, and its vocabulary cannot show a changed mix of ids, "
    "most missing values, the score or the click rate. Fit it again, or give its training file "
    "as the reference"
)


def drift(options: DriftOptions) -> Report:
    _refuse_conflicts(options)
    new = options.open(options.new, keep_empty_rows=not options.time)
    named = options.time, options.probability, options.label, user_column(new.columns, options.user)
    new.require(*filter(None, named))
    reference = open_reference(options, new)
    profile, roles = reference.profile, reference.roles

    columns = _read(new, reference)
    taken: dict[str, Column] = {roles.user: columns.take(roles.user)} if roles.user else {}
    users, warnings = users_of(taken[roles.user], bool(options.user)) if roles.user else (None, [])
    count = len(reference.fields) + bool(roles.probability) + bool(roles.label)
    times = columns.arrays.get(roles.time or "")
    checker = Checker(profile, columns.rows, count, times, options.period, users)

    results: list[CheckResult] = []
    for field in progress.track(reference.fields, "Checking columns", len(reference.fields)):
        name, usual = field.name, profile.columns[field.name]
        if field.source not in new.columns:
            results += checker.absent(name, usual)
            continue
        column = taken.pop(name) if name in taken else columns.take(name)
        if isinstance(column, Categories) and not reference.is_model:
            column = without_rounding_noise(column)  # to a model, a noisy id is a new one
        if name == options.user:
            usual = as_always_new(usual)
        results += checker.column(name, usual, column, reference.known.pop(name, None))
    if roles.probability:
        results += checker.score(roles.probability, np.asarray(columns.take(roles.probability)))
    if roles.label:
        labels = columns.take(roles.label)
        assert isinstance(labels, Categories)
        results += checker.label(roles.label, as_labels(labels)[0])
    if roles.time and new.empty_rows and not reference.is_model:
        results += checker.empty_rows(roles.time, reference.empty_rows, new.empty_rows)

    user_count = None if users is None else Units.of_users(users).count
    size = f"{counted(profile.rows, 'reference row')} and {counted(columns.rows, 'new row')}"
    found = [f"the label is {roles.label}"] if roles.label else []
    found += [] if users is None else [f"the user is {roles.user}"]
    notes = [f"Compared {size}" + (f"; {listed(found)}." if found else "."), *reference.notes]
    return drift_report(
        f"Drift of {new.path.name} from {reference.name}",
        results,
        checker,
        untested=_untested(results, checker, user_count),
        warnings=warnings,
        notes=notes + _advice(results, reference, new),
    )


def _refuse_conflicts(options: DriftOptions) -> None:
    if options.period and not options.time:
        raise RecbenchError("--period needs --time, the column to cut into periods.")
    flags = {"time", "probability", "label", "numeric", "multi"}
    for other in ("drop", "user"):  # the user may be dropped from the columns that are checked
        refuse_two_roles(options.model_dump(include={*flags, other}), ("probability", "numeric"))


def _read(new: TextTable, reference: Reference) -> Columns:
    fields = {one.name: one for one in reference.roles.fields()}
    fields |= {one.name: one for one in reference.fields if one.source in new.columns}
    readers = reference.roles.readers(new) | _pair_readers(new, reference.reading)
    columns = Columns(new, list(fields.values()), readers, guessed=reference.guessed)
    if reference.reading:
        _keep_interactions(columns, reference.reading)
    return columns


def _untested(results: list[CheckResult], checker: Checker, users: int | None) -> str:
    """Why a lack of alarms would not mean that all is well, if it would not."""
    profile = checker.profile
    if profile.is_partial:
        return NO_PROFILE
    if min(profile.rows, checker.rows) < FEWEST_ROWS:
        return f"there are too few rows. Each side needs {FEWEST_ROWS}"
    if min(users or math.inf, profile.users or math.inf) < FEWEST_UNITS:
        return f"there are too few users. Each side needs {FEWEST_UNITS}"
    # Chance is widened for heavy users, so copied rows or merged ids would excuse any change.
    usual = (profile.rows_per_user or math.inf) * max(checker.rows / profile.rows, 1)
    if users and checker.rows / users > MOST_GROWTH_OF_A_USER * usual:
        return (
            f"a user now has {checker.rows / users:,.0f} rows on average, where about {usual:,.0f} "
            "at most would be usual. Look for repeated rows, or for users' ids that were merged"
        )
    for one in (one for one in results if one.check in ("score", "click_rate")):
        if math.isnan(one.reference):
            return f"the reference does not record what is usual for {one.column}"
        clicks = one.reference * min(profile.rows, checker.rows)
        if one.check == "click_rate" and clicks < FEWEST_OF_A_CLASS / 2:
            return f"{one.column} can be expected to have only {clicks:.0f} clicks"
    return ""


def _advice(results: list[CheckResult], reference: Reference, new: TextTable) -> list[str]:
    alarms = [one for one in results if one.alarm and one.column != reference.roles.time]
    advice = [
        f"If {column} only says when a row was logged, name it in --time or --drop."
        for column in filter(NAMED_LIKE_A_TIME.search, dict.fromkeys(a.column for a in alarms))
    ]
    if any(field.source not in new.columns for field in reference.fields):
        advice.append("If a column is meant to be absent from the new data, name it in --drop.")
    if not reference.profile.spans and any(a.check in ("unseen", "distribution") for a in alarms):
        advice.append(
            "The reference has no times, so it cannot show how fast data usually changes."
        )
    return advice


def _pair_readers(new: TextTable, spec: DataSpec | None) -> dict[str, RowReader]:
    """Whether each row is liked, and a hash of its pair of user and item."""
    readers: dict[str, RowReader] = {}
    if spec and (rating := spec.rating):
        lowest = LOWEST_LIKED_RATING if spec.min_rating is None else spec.min_rating
        readers[rating] = lambda batch, start: new.numbers(batch, rating, start) >= lowest
    if spec and spec.user:
        readers[spec.user] = lambda batch, _: pd.util.hash_array(
            np.asarray(pc.binary_join_element_wise(batch[spec.user], batch[spec.item], "\0"))
        )
    return readers


def _keep_interactions(columns: Columns, spec: DataSpec) -> None:
    """A recommender learns from each liked pair of user and item once."""
    is_kept = columns.arrays[spec.rating].copy() if spec.rating else np.ones(columns.rows, bool)
    if spec.user:
        is_kept[is_kept] = ~pd.Index(columns.arrays[spec.user][is_kept]).duplicated()
    columns.keep(is_kept, "a rating that the model would count")
