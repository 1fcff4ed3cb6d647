"""An encoder cut loose from its table, so that a saved model can read new rows."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa

from recbench.data.clicks.encoder import Encoder, Layout, bin_numbers
from recbench.data.clicks.features import (
    DERIVATIONS,
    TextIndex,
    field_numbers,
    field_texts,
    split_tokens,
)
from recbench.data.clicks.table import PADDING, Field
from recbench.data.formats.cells import factorize
from recbench.data.formats.text_table import require_columns
from recbench.errors import RecbenchError
from recbench.store.files import atomic

FILE = "vocabulary.json"


class Vocabulary:
    """`known` has, for each field, its texts in the order of their ids, or its bin edges."""

    def __init__(self, fields: list[Field], known: list[pa.Array]) -> None:
        self.fields, self._known = fields, known
        self._indexes = [TextIndex(values) for values in known]
        self.columns = list(dict.fromkeys(field.source for field in fields))
        entries = [
            len(values) + (3 if field.kind == "number" else 1)
            for field, values in zip(fields, known, strict=True)
        ]
        starts = (*(field.start for field in fields), fields[-1].columns.stop)
        self.layout = Layout(starts, tuple(np.cumsum([0, *entries]).tolist()))

    @classmethod
    def of(cls, encoder: Encoder) -> "Vocabulary":
        table = encoder.table
        known = [
            pa.array(encoder.edges[field.name], pa.float32())
            if field.kind == "number"
            else table.values(field).take(encoder.vocabularies[field.name])
            for field in table.fields
        ]
        return cls(table.fields, known)

    def save(self, folder: Path) -> None:
        described = [
            {"field": field.model_dump(), "known": values.to_pylist()}
            for field, values in zip(self.fields, self._known, strict=True)
        ]
        with atomic(folder / FILE) as scratch:
            scratch.write_text(json.dumps(described), "utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Vocabulary":
        try:
            described = json.loads((folder / FILE).read_bytes())
            fields = [Field.model_validate(entry["field"]) for entry in described]
            known = [
                pa.array(entry["known"], pa.float32() if field.kind == "number" else pa.string())
                for field, entry in zip(fields, described, strict=True)
            ]
            if any(field.derive not in (None, *DERIVATIONS) for field in fields):
                raise RecbenchError(f"{folder} was saved by a newer recbench. Upgrade recbench.")
            return cls(fields, known)
        except (FileNotFoundError, ValueError, KeyError, TypeError, IndexError):
            raise RecbenchError(
                f"{folder / FILE} is missing or damaged. Copy the model again, or fit it again."
            ) from None

    def encode(self, batch: pa.RecordBatch) -> np.ndarray:
        """Ids for rows of text. Within `TextTable.locating`, a bad value's error names its line."""
        require_columns(self.columns, batch.schema.names, "The input")
        ids = np.full((len(batch), self.layout.columns[-1]), PADDING, np.int32)
        for field, index, offset in zip(
            self.fields, self._indexes, self.layout.offsets, strict=False
        ):
            if field.kind == "number":
                edges = index.keys.to_numpy()
                ids[:, field.start] = offset + bin_numbers(field_numbers(field, batch), edges)
            elif field.kind == "category":
                ids[:, field.start] = offset + 1 + index.find(field_texts(field, batch))
            else:
                cells, distinct = factorize(field_texts(field, batch))
                codes, tokens = split_tokens(distinct, field.separator, field.width)
                known = np.append(offset + 1 + index.find(tokens), PADDING)
                ids[:, field.start : field.start + codes.shape[1]] = known[codes][cells]
        return ids
