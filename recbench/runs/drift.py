"""`recbench drift`: reads a reference, which is a table or a saved model, and checks new rows."""

import json
import re
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from recbench import progress
from recbench.data.clicks.table import Field
from recbench.data.clicks.vocabulary import Vocabulary
from recbench.data.formats.ids import plain_ids
from recbench.data.formats.text_table import TextTable, listed, require_columns
from recbench.data.sources import LOWEST_LIKED_RATING
from recbench.errors import RecbenchError
from recbench.evaluation.columns import (
    Categories,
    Columns,
    RowReader,
    fields_of,
    guessed_note,
    refuse_two_roles,
)
from recbench.evaluation.drift.checks import Check, Checker
from recbench.evaluation.drift.profile import ColumnProfile, Profile, respelt
from recbench.evaluation.drift.profiling import Profiler
from recbench.evaluation.drift.training import ITEM, profile_vocabulary
from recbench.options import Options
from recbench.report.drift import drift_findings
from recbench.report.findings import Findings
from recbench.runs.questions import Asking, Source
from recbench.serving.folder import MANIFEST, PROFILE, Manifest, read_manifest

ITEMS = "items.json"
LABEL_NAME = re.compile(r"(is_?)?(label|click|clicked|clk|target|y)", re.I)
FORMAT_1 = (
    "This model was saved in format 1, which keeps a vocabulary and no profile of the data. It "
    "shows unseen ids, gaps in categories that had none, and numbers beyond its bin edges. It "
    "cannot show a changed mix of ids, other missing values, the score, or how much the training "
    "data varied. For those, fit it again, or give its training file as the reference."
)


class DriftOptions(Options):
    numeric: tuple[str, ...] = ()
    multi: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    time: str | None = None
    period: Literal["hour", "day", "week", "month"] | None = None
    probability: str | None = None


class Reference(NamedTuple):
    profile: Profile
    fields: list[Field]
    known: dict[str, pa.Array]
    """Every value of each category."""
    notes: list[str]
    guessed: list[str]
    rating: tuple[str, float] | None = None
    """A recommender learnt only from rows with at least this rating."""


def drift(source: Source, rows: Source, options: DriftOptions, asking: Asking) -> Findings:
    """`source` is the reference: a table, or the folder of a saved model."""
    new = asking.open(rows)
    time, probability = options.time, options.probability
    if options.period and not time:
        raise RecbenchError("--period needs --time, the column to cut into periods.")
    roles = options.model_dump(include={"time", "probability", "numeric", "multi", "drop"})
    refuse_two_roles(roles, may_repeat=("probability", "numeric"))
    new.require(*filter(None, (time, probability)))
    if isinstance(source, Path) and _is_model(source):
        reference, name = _from_model(source, new, options), f"the model {source.resolve().name}"
    else:
        table = asking.open(source)
        reference, name = _from_table(table, new, options), table.path.name
    profile, notes = reference.profile, reference.notes
    fields = [field for field in reference.fields if field.source in new.columns]
    absent = [field for field in reference.fields if field.source not in new.columns]

    readers = _time_reader(new, time)
    if reference.rating:
        rating, lowest = reference.rating
        readers[rating] = lambda batch, start: new.numbers(batch, rating, start) >= lowest
    scored = [Field(name=probability, kind="number")] if probability else []
    columns = Columns(new, [*fields, *scored], readers, guessed=reference.guessed)
    if reference.rating:
        columns.keep(columns.arrays[reference.rating[0]], f"a rating of {lowest:g} or more")
    count = len(reference.fields) + len(scored)
    checker = Checker(profile, columns.rows, count, columns.arrays.get(time or ""), options.period)

    checks: list[Check] = []
    for field in progress.track(reference.fields, "Checking columns", len(reference.fields)):
        usual = profile.columns[field.name]
        if field in absent:
            checks += checker.absent(field.name, usual)
        else:
            known = reference.known.pop(field.name, None)
            checks += checker.column(field.name, usual, columns.take(field.name), known)
    if probability:
        usual = profile.score or ColumnProfile(kind="number", rows=profile.rows)
        checks += checker.score(probability, usual, np.asarray(columns.take(probability)))
    if absent:
        notes.append("If a column is meant to be absent from the new data, name it in --drop.")
    if time and not profile.spans and not profile.is_partial:
        notes.append("The reference has no times, so its variation was measured in row order.")
    return drift_findings(checks, checker, name, new.path.name, columns.rows, notes)


def _is_model(path: Path) -> bool:
    return (path / MANIFEST).is_file() or any(path.glob("*.safetensors"))


def _from_table(table: TextTable, new: TextTable, options: DriftOptions) -> Reference:
    table.respell(*options.numeric, *options.multi, *options.drop, *filter(None, [options.time]))
    table.require(*options.numeric, *options.multi, *filter(None, [options.probability]))
    new.respell(*table.columns, *options.drop)
    require_columns(options.drop, list({*table.columns, *new.columns}), "The data")
    left_out = {*options.drop, options.time, options.probability}
    names = [name for name in table.columns if name not in left_out]
    labels = [name for name in names if LABEL_NAME.fullmatch(name) and name not in new.columns]
    vectors = [name for name in names if name in table.float_lists]
    names = [name for name in names if name not in (*labels, *vectors)]
    fields = fields_of(table, names, options.numeric, options.multi)
    _require_overlap(fields, new, str(table.path), options)

    scored = [Field(name=options.probability, kind="number")] if options.probability else []
    time = options.time if options.time in table.columns else None
    columns = Columns(table, [*fields, *scored], _time_reader(table, time), may_be_numbers=names)
    profiler, known = Profiler(columns.rows, columns.arrays.get(time or "")), {}
    for name in progress.track(names, "Profiling the reference", len(names)):
        column = columns.take(name)
        if isinstance(column, Categories):
            column = respelt(column)
            known[name] = column.values
        profiler.profile.columns[name] = profiler.describe(column)
    if options.probability:
        profiler.profile.score = profiler.describe(columns.take(options.probability))

    notes = guessed_note(columns.guessed)
    extra = [name for name in new.columns if name not in (*table.columns, *left_out)]
    for what, which in (
        ("the new data has no labels", labels),
        ("the reference lacks them", extra),
        ("they hold vectors", vectors),
    ):
        notes += [f"Not checked, since {what}: {listed(which)}."] if which else []
    settled = [columns.fields[name] for name in names]
    return Reference(profiler.profile, settled, known, notes, columns.guessed)


def _from_model(folder: Path, new: TextTable, options: DriftOptions) -> Reference:
    manifest = read_manifest(folder)
    rating = None
    if manifest.task == "score":
        vocabulary = Vocabulary.load(folder)
        fields, values = vocabulary.fields, list(vocabulary.known)
    else:
        fields = [Field(name=ITEM, kind="category", column=_item_column(manifest, new))]
        values = [pa.array(json.loads((folder / ITEMS).read_bytes()), pa.string())]
        if manifest.reading.get("rating") in new.columns:
            lowest = manifest.reading.get("min_rating", LOWEST_LIKED_RATING)
            rating = manifest.reading["rating"], lowest
    if PROFILE in manifest.files:
        profile, notes = _stored_profile(folder / PROFILE), []
    else:
        counts = manifest.data.counts
        rows = counts.get("train") or counts["interactions"]
        profile, notes = profile_vocabulary(fields, values, rows), [FORMAT_1]
    known = {
        field.name: plain_ids(own)
        for field, own in zip(fields, values, strict=True)
        if field.kind != "number"
    }
    inputs = [name for field in fields for name in (field.name, field.source)]
    require_columns(options.drop, list(dict.fromkeys([*inputs, *new.columns])), "The data")
    for flag, kind, names in (
        ("numeric", "number", options.numeric),
        ("multi", "tokens", options.multi),
    ):
        for name in set(names) - {field.name for field in fields if field.kind == kind}:
            raise RecbenchError(
                f"The model does not read {name!r} as --{flag} would. It settles each column's "
                "kind itself, so leave that out."
            )
    left_out = {*options.drop, options.time, options.probability}
    fields = [f for f in fields if f.name not in left_out and f.source not in options.drop]
    new.respell(*(field.source for field in fields))
    _require_overlap(fields, new, f"the model {folder}", options)
    return Reference(profile, fields, known, notes, [], rating)


def _item_column(manifest: Manifest, new: TextTable) -> str:
    usual = (manifest.reading.get("item"), "item", "item_id", "movieId", "sid")
    return next((name for name in usual if name in new.columns), usual[0] or ITEM)


def _stored_profile(file: Path) -> Profile:
    try:
        return Profile.model_validate_json(file.read_bytes())
    except ValidationError:
        raise RecbenchError(f"{file} cannot be read. Upgrade recbench, or fit it again.") from None


def _require_overlap(fields: list[Field], new: TextTable, name: str, options: DriftOptions) -> None:
    sources = list(dict.fromkeys(field.source for field in fields))
    if not sources and not options.probability:
        raise RecbenchError("No column is left to check. Name fewer in --drop.")
    if sources and not set(sources) & set(new.columns):
        raise RecbenchError(
            f"{new.path} has none of the columns of {name}: {listed(sources)}. "
            + new.columns_found()
        )


def _time_reader(table: TextTable, time: str | None) -> dict[str, RowReader]:
    return {time: lambda batch, start: table.times(batch, time, start)} if time else {}
