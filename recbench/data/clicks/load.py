"""`--data` and its flags to a ClickTable, encoded once and then opened from the cache."""

from dataclasses import replace
from pathlib import Path

from recbench import progress
from recbench.data.clicks.build import build_table
from recbench.data.clicks.own import own_clicks
from recbench.data.clicks.review import describe, doubts
from recbench.data.clicks.table import ClickTable
from recbench.data.formats.text_table import require_columns
from recbench.data.locate import Located, locate
from recbench.data.sets import avazu
from recbench.data.sources import ClickSource, allow_flags
from recbench.data.spec import DataSpec
from recbench.errors import RecbenchError
from recbench.store import cache
from recbench.store.files import digest
from recbench.store.records import DataInfo
from recbench.version import VERSION

KNOWN_COLUMNS = "{} is a data set whose columns are known"


def load_clicks(spec: DataSpec) -> ClickTable:
    if spec.source is None:
        allow_flags(spec, ("drop", "time"), "it is for your own file, named with --data FILE")
    found = locate(spec.source, "clicks")
    source = _source(found, spec)
    if not source.fields:
        raise RecbenchError(f"{found.name} has no columns left to learn from.")
    fields = [field.model_dump() for field in source.fields]
    fingerprint = digest(source.content, fields, source.item, source.split_by_time)
    info = DataInfo(name=found.name, fingerprint=fingerprint)
    key = digest(VERSION, fingerprint, found.name, source.full_rows, source.notes, source.roles)
    table = ClickTable(cache.entry("clicks", key, lambda folder: _build(source, info, folder)))
    for message in table.notices:
        progress.notice(message)
    for message in table.warnings:
        progress.warn(message)
    return table


def _source(found: Located, spec: DataSpec) -> ClickSource:
    if found.dataset is not None:
        return _adjust(found.read("clicks"), found.name, spec)
    if spec.label is None and avazu.is_kaggle_file(found.path, spec.sep, spec.encoding):
        return _adjust(avazu.kaggle_clicks(found.path), found.name, spec)
    return own_clicks(found.path, spec)


def _adjust(source: ClickSource, name: str, spec: DataSpec) -> ClickSource:
    """Apply the two flags that a named data set takes."""
    allow_flags(spec, ("drop", "time") if source.time else ("drop",), KNOWN_COLUMNS.format(name))
    require_columns(spec.drop, [field.name for field in source.fields], name)
    if spec.time not in (None, source.time):
        raise RecbenchError(f"The time column of {name} is {source.time!r}, not {spec.time!r}.")
    dropped = [f"Left out: {', '.join(spec.drop)}."] if spec.drop else []
    return replace(
        source,
        fields=[field for field in source.fields if field.name not in spec.drop],
        item=None if source.item in spec.drop else source.item,
        split_by_time=source.split_by_time or spec.time is not None,
        notes=source.notes + dropped,
    )


def _build(source: ClickSource, info: DataInfo, folder: Path) -> None:
    meta = build_table(source, info, folder)
    (folder / "table.json").write_text(meta.model_dump_json(), "utf-8")
    table = ClickTable(folder)
    if source.roles is not None:
        meta.notices, meta.warnings = describe(table, source.roles), doubts(table)
    elif meta.info.caveat:
        meta.notices = [f"Data: {info.name} ({meta.info.caveat})."]
    (folder / "table.json").write_text(meta.model_dump_json(), "utf-8")
