"""The one reader of a table of click predictions, for `judge`, `compare` and `slices`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Self, cast

import numpy as np
import pyarrow as pa

from recbench import progress
from recbench.audit.base import AuditOptions, short_name
from recbench.audit.empty_scores import EmptyScores, empty_scores
from recbench.audit.groups import Grouping, Groups
from recbench.audit.probability_checks import probability_warnings
from recbench.data.clicks.table import Field
from recbench.data.formats.cells import refuse_any
from recbench.data.formats.text_table import TextTable
from recbench.data.formats.typed import as_text
from recbench.data.users import FEWEST_GUESSED_USERS, NO_COLUMN, NO_USER, user_codes, user_column
from recbench.errors import RecbenchError
from recbench.evaluation.columns import (
    Categories,
    Columns,
    RowReader,
    fields_of,
    guessed_note,
    refuse_two_roles,
)
from recbench.evaluation.metrics.clicks import FEWEST_OF_A_CLASS
from recbench.evaluation.predictions import Truth
from recbench.evaluation.requests import REQUEST_NAME, request_codes
from recbench.text import counted, listed

LABEL_NAME = re.compile(r"(is[ _-]?)?(click(ed)?|clk|label)|target|y([ _-]?true)?", re.I)
LARGEST_WEIGHT = 1e30
SMALLEST_WEIGHT_KEPT = 1e-9
"""Weights that are all smaller are scaled up, since their products would round to 0."""
NO_PROBABILITY = (
    "but a probability is from 0 to 1. Pass logits through a sigmoid, and divide percentages by "
    "100."
)
NO_WEIGHT = f"but a weight is from 0 to {LARGEST_WEIGHT:g}."


@dataclass(frozen=True)
class TruthColumns:
    """The columns that make up a `Truth`. A label, user or request of None is found by name."""

    label: str | None = None
    user: str | None = None
    request: str | None = None
    weight: str | None = None
    negative_rate: float | None = None
    time: str | None = None
    segments: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    multi: tuple[str, ...] = ()
    """These two say which segments are numbers, and which hold several values."""

    @classmethod
    def of(cls, options: AuditOptions) -> Self:
        """From a command's options of the same names. Without --request, it seeks none."""
        given = options.model_dump(include={field.name for field in fields(cls)})
        return cls(**{"request": NO_COLUMN, **given})

    def found_in(self, table: TextTable, taken: Sequence[str] = ()) -> Self:
        """With the columns that will be read. The columns `taken` have other roles."""
        named = [self.label, self.user, self.request, self.weight, self.time, *self.segments]
        table.match_case(*filter(None, named), *taken)
        others = {*named, *taken, *self.numeric, *self.multi, *table.lists}
        free = [name for name in table.columns if name not in others]
        user = user_column(table.columns if self.user else free, self.user)
        request = self.request or next(filter(REQUEST_NAME.fullmatch, free), None)
        if request == NO_COLUMN and request not in table.columns:
            request = None
        label = self.label or _label_column(table, free)
        return replace(self, label=label, user=user, request=request)


@dataclass
class PredictionsFile:
    """The arrays have an entry for each row in which no score is empty."""

    columns: TruthColumns
    """With the label, user and request that were read."""
    truth: Truth
    scores: dict[str, np.ndarray]
    """The probabilities and uncertainties, by column."""
    rows: int
    """In the file, with those that were left out."""
    empty: dict[str, int]
    """How many rows lack a value, for each column of `scores`."""
    clicks: int
    empty_clicks: dict[str, int]
    """These two count the clicks among `rows` and among `empty`."""
    user_ids: Categories | None
    request_ids: Categories | None
    flags: dict[str, np.ndarray]
    groups: Groups | None
    notes: list[str]
    """For the report: what was found unasked, weighted, left out or looks wrong."""
    empty_in_segments: Sequence[EmptyScores] = ()
    """The segments in which one of several columns lacks many scores."""


def read_predictions(
    table: TextTable,
    columns: TruthColumns,
    probabilities: Sequence[str],
    uncertainties: Sequence[str] = (),
    fallbacks: Sequence[str] = (),
    flags: Sequence[str] = (),
    grouping: Grouping | None = None,
) -> PredictionsFile:
    """Read these columns in one pass. A row that lacks a score is left out for all systems.

    `fallbacks` are probabilities that need not be any good, and `flags` hold 0 or 1. A file that
    has its systems one below the other needs a `grouping`.
    """
    names = list(dict.fromkeys([*probabilities, *uncertainties, *fallbacks]))
    table.match_case(*(grouping.by if grouping else ()))
    keys = grouping.columns(table.columns) if grouping else []
    given, columns = columns, columns.found_in(table, [*names, *flags, *keys])
    read = _read(table, columns, [*probabilities, *fallbacks], uncertainties, flags, keys)
    id_columns = filter(None, [columns.user, columns.request, *keys])
    ids = {name: cast(Categories, read.take(name)) for name in dict.fromkeys(id_columns)}
    rows, label, notes = read.rows, str(columns.label), []
    if given.label is None:
        notes.append(f"The label is the column {label}. --label COL names another.")
        progress.notice(notes[-1])
    if table.empty_rows:
        notes.append(f"Left out for having no value at all: {counted(table.empty_rows, 'row')}.")

    groups = Groups.of(grouping, ids, rows, short_name(table.path)) if grouping else None
    empty = {name: int(np.isnan(read.arrays[name]).sum()) for name in names}
    is_click = read.arrays[label] != 0
    clicks = int(is_click.sum()), {n: int(np.isnan(read.arrays[n][is_click]).sum()) for n in names}
    segments, empty_in_segments = None, []
    if lacking := [name for name in names if empty[name]]:
        segments = read.take_all(columns.segments)
        if len(names) > 1:  # it is costly, and only shows where one column lacks more than another
            empty_in_segments = list(empty_scores(segments, {n: read.arrays[n] for n in names}))
        is_kept, groups = _leave_out_unscored(read, lacking, label, groups)
        ids = {name: column.take(np.flatnonzero(is_kept)) for name, column in ids.items()}
        segments = {name: column.take(np.flatnonzero(is_kept)) for name, column in segments.items()}
        each = ", ".join(f"{name} lacks {empty[name]:,}" for name in lacking)
        notes.append(
            f"Left out for an empty score: {rows - read.rows:,} of {rows:,} rows ({each})."
        )
        progress.warn(notes[-1])

    user_ids, users = ids[columns.user].respelt() if columns.user else None, None
    if user_ids is not None and (given.user or len(user_ids.values) >= FEWEST_GUESSED_USERS):
        users, user_notes = _users(user_ids, str(columns.user), is_named=bool(given.user))
        notes += user_notes
    else:
        user_ids, columns = None, replace(columns, user=None)
    request_ids, requests = ids[columns.request].respelt() if columns.request else None, None
    if request_ids is not None:
        requests = request_codes(request_ids.codes, request_ids.values, users)
        is_used, request_notes = _check_requests(requests, read.arrays[label], columns, given)
        notes += request_notes
        if not is_used:
            request_ids, requests, columns = None, None, replace(columns, request=None)
    truth = Truth(
        read.arrays[label],
        users,
        _weights(read.arrays[label], read.arrays.get(columns.weight or ""), columns),
        requests,
        read.arrays.get(columns.time or ""),
        segments or read.take_all(columns.segments),
    )
    notes += [*guessed_note(read.guessed), *_weighting_notes(columns)]
    for name in dict.fromkeys(probabilities):
        notes += probability_warnings(name, truth, read.arrays[name], columns.negative_rate)
    scores = {name: read.arrays[name].astype(float, copy=False) for name in names}
    marks = {name: read.arrays[name] for name in flags}
    file = PredictionsFile(
        columns, truth, scores, rows, empty, *clicks, user_ids, request_ids, marks, groups, notes
    )
    return replace(file, empty_in_segments=empty_in_segments)


def _leave_out_unscored(
    read: Columns, lacking: Sequence[str], label: str, groups: Groups | None
) -> tuple[np.ndarray, Groups | None]:
    """Drop from `read` the rows that a system has not scored. Gives the rows and groups kept."""
    is_kept = is_scored = ~np.any([np.isnan(read.arrays[name]) for name in lacking], axis=0)
    having = f"a value in {listed(lacking)}"
    if groups and len(groups.rows) > 1:
        is_kept = groups.scored_by_all(is_scored, read.arrays[label])
        having += " for every system"
    read.keep(is_kept, having)
    return is_kept, groups and groups.keeping(is_kept, is_scored)


def _label_column(table: TextTable, free: Sequence[str]) -> str:
    likely = list(filter(LABEL_NAME.fullmatch, free))
    if len(likely) == 1:
        return likely[0]
    hint = f"It could be {listed(likely, joint='or')}." if likely else table.columns_found()
    raise RecbenchError(
        f"--label is missing. Name the column that says whether a row was a click. {hint}"
    )


def _read(
    table: TextTable,
    columns: TruthColumns,
    probabilities: Sequence[str],
    uncertainties: Sequence[str],
    flags: Sequence[str],
    keys: Sequence[str],
) -> Columns:
    label, weight, time = str(columns.label), columns.weight, columns.time
    ids = {"user": columns.user, "request": columns.request}
    refuse_two_roles(
        {"label": label, "probability": probabilities, "weight": weight, "time": time, **ids},
        may_repeat=("time", "request"),  # a user's rows of one instant are a request
    )
    refuse_two_roles({"label": label, "segments": columns.segments, **ids})

    readers: dict[str, RowReader] = {
        name: partial(_numbers, table, name, -np.inf, np.inf, "") for name in uncertainties
    }
    readers |= {
        name: partial(_numbers, table, name, 0, 1, NO_PROBABILITY) for name in probabilities
    }
    if weight:
        readers[weight] = partial(
            _numbers, table, weight, 0, LARGEST_WEIGHT, NO_WEIGHT, needed=True
        )
    floats = [name for name in readers if name not in (label, time, *flags, *ids.values())]
    readers |= {name: partial(_cells, table.labels, name) for name in (label, *flags)}
    if time:
        readers[time] = partial(_cells, table.times, time)

    id_columns = list(filter(None, [*ids.values(), *keys]))
    table.require(*readers, *id_columns, *columns.segments, *columns.numeric, *columns.multi)
    kinds = fields_of(table, columns.segments, columns.numeric, columns.multi)
    kinds += [Field(name=name, kind="category") for name in id_columns]
    return Columns(table, kinds, readers, may_be_numbers=columns.segments, floats=floats)


def _cells(
    parse: Callable[..., np.ndarray], column: str, batch: pa.RecordBatch, start: int
) -> np.ndarray:
    return parse(batch, column, start)


def _numbers(
    table: TextTable,
    column: str,
    lowest: float,
    highest: float,
    problem: str,
    batch: pa.RecordBatch,
    start: int,
    needed: bool = False,
) -> np.ndarray:
    """NaN for an empty cell. Stored floats become text only so that an error can quote them."""
    if pa.types.is_floating(batch[column].type):
        values = np.array(batch[column], float)
        if np.isfinite(values).all() and lowest <= values.min() and values.max() <= highest:
            return values
        texts = pa.record_batch({column: as_text(pa.array(values), column)})
        return _numbers(table, column, lowest, highest, problem, texts, start, needed)
    values = table.numbers(batch, column, start, required=needed)
    with table.locating(start):
        refuse_any((values < lowest) | (values > highest), batch[column], column, problem)
    return values


def _users(ids: Categories, column: str, is_named: bool) -> tuple[np.ndarray, list[str]]:
    users, notes = user_codes(ids.codes, ids.values)
    for notice in notes:
        progress.warn(notice)
    if not is_named:
        found = (
            f"Users are told apart by the column {column}. If it is not theirs, give --user none."
        )
        progress.notice(found)
        notes.insert(0, found)
    if alone := int(np.count_nonzero(users == NO_USER)):
        notes.append(
            f"No user is known for {counted(alone, 'row')}. Each is resampled by itself, or with "
            "its request, and is left out of the metrics on users."
        )
    return users, notes


def _check_requests(
    requests: np.ndarray, labels: np.ndarray, columns: TruthColumns, given: TruthColumns
) -> tuple[bool, list[str]]:
    """Whether to use them. Many logs have a request id that is each row's own."""
    sizes = np.bincount(requests + 1)
    if given.request:
        if sizes[1:].max(initial=0) < 2:
            raise RecbenchError(
                f"No two rows share a value of --request {columns.request}, so there is nothing to "
                "rank. Name the column that the rows shown together share, or give --request none."
            )
        return True, []
    clicks = np.bincount(requests[labels != 0] + 1, minlength=len(sizes))
    mixed = int(np.count_nonzero(((clicks > 0) & (clicks < sizes))[1:]))
    if mixed < FEWEST_OF_A_CLASS:
        return False, [
            f"The column {columns.request} is not used for ranking within requests: {mixed} of its "
            f"values have both a click and a non-click, and {FEWEST_OF_A_CLASS} are needed."
        ]
    found = (
        f"Requests are told apart by the column {columns.request}. If it is not theirs, give "
        "--request none."
    )
    progress.notice(found)
    return True, [found]


def _weights(
    labels: np.ndarray, weights: np.ndarray | None, columns: TruthColumns
) -> np.ndarray | None:
    """A non-click that was kept at rate R stands for 1/R of them. None if all rows weigh 1."""
    if weights is not None:
        if not (largest := weights.max()):
            raise RecbenchError(f"Column {columns.weight!r} gives every row a weight of 0.")
        weights = weights / largest if largest < SMALLEST_WEIGHT_KEPT else weights
    if (rate := columns.negative_rate) is not None:
        weights = np.where(labels, 1, 1 / rate) * (1 if weights is None else weights)
    return None if weights is None or (weights == 1).all() else weights


def _weighting_notes(columns: TruthColumns) -> list[str]:
    notes = []
    if columns.weight:
        notes.append(f"Every metric weights the rows by the column {columns.weight}.")
    if (rate := columns.negative_rate) is not None:
        notes.append(
            f"Non-clicks were kept at a rate of {rate:g}, so each counts {1 / rate:.4g} times. The "
            "probabilities are taken as already corrected to the full traffic, and are not changed."
        )
    return notes
