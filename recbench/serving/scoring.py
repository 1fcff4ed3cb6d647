"""Streams a file through a click model, keeping its columns."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from recbench import progress
from recbench.data.clicks.features import Lookup
from recbench.data.formats import recbole
from recbench.data.formats.files import as_text, open_table
from recbench.data.formats.text_table import TextTable
from recbench.data.spec import DataSpec
from recbench.errors import RecbenchError
from recbench.serving.click_model import SavedClickModel
from recbench.serving.output import writing
from recbench.serving.thresholds import Threshold

CHUNK_ROWS = 2**16
SUSPECT_UNSEEN_SHARE = 0.5


def score_file(
    model: SavedClickModel,
    spec: DataSpec,
    out: Path,
    coverage: float | None = None,
    prefix: str = "",
) -> None:
    threshold = None if coverage is None else Threshold.at(coverage, model.quantiles)
    table, vocabulary = open_table(str(spec.source), spec.sep, spec.encoding), model.vocabulary
    inputs, batches = table.stored()
    schema = _with_outputs(inputs, table, prefix, threshold is not None)
    as_written = table.columns
    sides = recbole.side_tables(table, spec)
    joined = {name for side in sides.values() for name in side.columns} - set(table.columns)
    table.require(*(name for name in vocabulary.columns if name not in joined))
    lookups = {key: Lookup(side.read(), key) for key, side in sides.items()}
    # `require` may have matched a header in another case. The output keeps the file's spelling.
    needed = {*vocabulary.columns, *lookups}
    read = {
        name: schema.names.index(written)
        for name, written in zip(table.columns, as_written, strict=True)
        if name in needed
    }

    firsts = [field.start for field in vocabulary.fields]
    unseen, abstained, start = np.zeros(len(firsts), np.int64), 0, 0
    with writing(out, schema) as write, progress.task("Scoring", table.estimated_rows()) as advance:
        for number, rows in enumerate(_chunks(batches)):
            texts = pa.record_batch(
                {name: as_text(rows[at].combine_chunks(), name) for name, at in read.items()}
            )
            for key, lookup in lookups.items():
                texts = lookup.extend(texts, key)
            with table.locating(start):
                ids = vocabulary.encode(texts)
            outputs = list(model.predict(ids, stream=number))
            if threshold is not None:
                outputs.append(
                    threshold.abstains(outputs[1], pa.table(texts).select(vocabulary.columns))
                )
                abstained += int(outputs[-1].sum())
            write(pa.table([*rows.columns, *outputs], schema=schema))
            unseen += (ids[:, firsts] == vocabulary.layout.offsets[:-1]).sum(axis=0)
            start += len(rows)
            advance(len(rows))
    _report_unseen(model, unseen / max(start, 1))
    abstaining = f", abstaining on {abstained / max(start, 1):.1%}" if threshold else ""
    progress.notice(f"Scored {start:,} rows into {out}{abstaining}.")


def _with_outputs(schema: pa.Schema, table: TextTable, prefix: str, abstain: bool) -> pa.Schema:
    added = {"probability": pa.float64(), "uncertainty": pa.float64()}
    for name, kind in (added | ({"abstain": pa.bool_()} if abstain else {})).items():
        if prefix + name in schema.names:
            raise RecbenchError(
                f"{table.path} already has a column {prefix + name!r}. To keep both, name the new "
                "columns with --prefix, such as --prefix new_."
            )
        schema = schema.append(pa.field(prefix + name, kind))
    return schema


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Of one size, so that a method's random draws do not depend on the file's format."""
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        rows = pa.Table.from_batches([*waiting, batch])
        while len(rows) >= CHUNK_ROWS:
            yield rows.slice(0, CHUNK_ROWS)
            rows = rows.slice(CHUNK_ROWS)
        waiting = rows.to_batches()
    if any(map(len, waiting)):
        yield pa.Table.from_batches(waiting)


def _report_unseen(model: SavedClickModel, shares: np.ndarray) -> None:
    by_name = dict(zip((field.name for field in model.vocabulary.fields), shares, strict=True))
    if some := [f"{name} {share:.1%}" for name, share in by_name.items() if share >= 0.0005]:
        progress.notice(f"Rows with a value that training never saw: {', '.join(some)}.")
    if most := [repr(name) for name, share in by_name.items() if share > SUSPECT_UNSEEN_SHARE]:
        progress.warn(
            f"Most values of {', '.join(most)} are new to the model. Ids are compared as text: "
            "check that they are written as they were for fit."
        )
