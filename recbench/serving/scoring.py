"""Streams a file through a click model, keeping its columns."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from recbench import progress
from recbench.data.clicks.features import Lookup
from recbench.data.formats import recbole
from recbench.data.formats.files import open_with, refuse_text_flags
from recbench.data.formats.text_table import TextTable
from recbench.data.formats.typed import as_text
from recbench.data.spec import DataSpec
from recbench.errors import RecbenchError
from recbench.serving.click_model import SavedClickModel
from recbench.serving.output import writing
from recbench.serving.thresholds import Threshold
from recbench.serving.unseen import FEWEST_ROWS_TO_WARN, Unseen
from recbench.text import listed

CHUNK_ROWS = 2**16


class Scorer:
    """Scores one table's rows in order, a chunk at a time, and keeps count of what it met."""

    def __init__(
        self,
        model: SavedClickModel,
        table: TextTable,
        coverage: float | None,
        counts_unseen: bool = True,
    ) -> None:
        self._counts_unseen = counts_unseen
        self._model, self._table, self._chunks = model, table, 0
        self._threshold = None if coverage is None else Threshold.at(coverage, model.quantiles)
        self.outputs = {"probability": pa.float64(), "uncertainty": pa.float64()}
        if coverage is not None:
            self.outputs["abstain"] = pa.bool_()
        self.unseen, self.rows, self.abstained = Unseen(model.vocabulary), 0, 0

    def score(self, texts: pa.RecordBatch) -> list[np.ndarray]:
        """The columns of `outputs`."""
        vocabulary = self._model.vocabulary
        with self._table.locating(self.rows):
            ids = vocabulary.encode(texts)
            probability, uncertainty = self._model.predict(ids, self._chunks)
            for rows, whole, layout in vocabulary.long_rows(texts):
                probability[rows], uncertainty[rows] = self._model.predict(
                    whole, self._chunks, layout
                )
        if self._counts_unseen:
            self.unseen.add(texts, ids)
        self.rows, self._chunks = self.rows + len(texts), self._chunks + 1
        if self._threshold is None:
            return [probability, uncertainty]
        abstain = self._threshold.abstains(uncertainty, pa.table(texts).select(vocabulary.columns))
        self.abstained += int(abstain.sum())
        return [probability, uncertainty, abstain]


def score_file(
    model: SavedClickModel,
    spec: DataSpec,
    out: Path,
    coverage: float | None = None,
    prefix: str = "",
) -> None:
    table, vocabulary = open_with(spec, spec.source or "", keep_empty_rows=True), model.vocabulary
    refuse_text_flags([table], spec.sep, spec.encoding)
    scorer = Scorer(model, table, coverage)
    inputs, batches = table.stored()
    schema = _with_outputs(inputs, table, prefix, scorer.outputs)
    as_written = table.columns
    sides = recbole.side_tables(table, spec)
    joined = {name for side in sides.values() for name in side.columns} - set(table.columns)
    table.require(*(name for name in vocabulary.columns if name not in joined))
    lookups = {key: Lookup(side.read(), key) for key, side in sides.items()}
    # `require` may have matched a header in another case. The output keeps the file's spelling.
    needed, places = {*vocabulary.columns, *lookups}, {n: at for at, n in enumerate(inputs.names)}
    read = {
        name: places[written]
        for name, written in zip(table.columns, as_written, strict=True)
        if name in needed
    }

    with writing(out, schema) as write, progress.task("Scoring", table.estimated_rows()) as advance:
        for rows in chunks(batches):
            texts = pa.record_batch(
                {name: as_text(rows[at].combine_chunks(), name) for name, at in read.items()}
            )
            for key, lookup in lookups.items():
                texts = lookup.extend(texts, key)
            write(pa.table([*rows.columns, *scorer.score(texts)], schema=schema))
            advance(len(rows))
    for notice in scorer.unseen.notices():
        progress.notice(notice)
    for warning in scorer.unseen.warnings():
        progress.warn(warning)
    if scorer.rows >= FEWEST_ROWS_TO_WARN and (empty := scorer.unseen.empty_columns()):
        progress.warn(
            f"No row has a value in {listed(map(repr, empty))}, which the model was fitted with. "
            "Check how the file was made."
        )
    share = scorer.abstained / max(scorer.rows, 1)
    abstaining = "" if coverage is None else f", abstaining on {share:.1%}"
    progress.notice(f"Scored {scorer.rows:,} rows into {out}{abstaining}.")


def _with_outputs(
    schema: pa.Schema, table: TextTable, prefix: str, outputs: dict[str, pa.DataType]
) -> pa.Schema:
    for name, kind in outputs.items():
        if prefix + name in schema.names:
            raise RecbenchError(
                f"{table.path} already has a column {prefix + name!r}. To keep both, name the new "
                "columns with --prefix, such as --prefix new_."
            )
        schema = schema.append(pa.field(prefix + name, kind))
    return schema


def chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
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
