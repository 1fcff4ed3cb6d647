"""Counts the values that training never saw, so that a misspelt or lost column is noticed."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbench.data.clicks.features import field_texts
from recbench.data.clicks.table import PADDING
from recbench.data.clicks.vocabulary import Vocabulary

SUSPECT_SHARE = 0.5
# A service meets new ids all day. Only so many rows at once can show a fault in their spelling.
FEWEST_ROWS_TO_WARN = 20
SMALLEST_SHARE_SHOWN = 0.0005
LONGEST_EXAMPLE = 60


@dataclass
class _Tally:
    values: int = 0
    unseen: int = 0
    example: str = ""

    @property
    def share(self) -> float:
        return self.unseen / max(self.values, 1)


class Unseen:
    """By field. Each token of a multi-valued cell is a value, and an empty cell has none."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._tallies = [_Tally() for _ in vocabulary.fields]

    def add(self, texts: pa.RecordBatch, ids: np.ndarray) -> None:
        fields, offsets = self._vocabulary.fields, self._vocabulary.layout.offsets
        for field, reserved, tally in zip(fields, offsets, self._tallies, strict=False):
            if field.kind == "number":
                tally.values += int(np.count_nonzero(ids[:, field.columns] != reserved + 1))
                continue
            cells = field_texts(field, texts)
            filled = np.flatnonzero(np.asarray(pc.binary_length(cells)))
            own = ids[filled, field.columns]
            by_row = (own == reserved).sum(axis=1)
            tally.values += int(np.count_nonzero(own != PADDING))
            tally.unseen += int(by_row.sum())
            if by_row.any() and not tally.example:
                tally.example = cells[filled[by_row.argmax()]].as_py()

    def notices(self) -> list[str]:
        shares = [
            f"{field.name} {tally.share:.1%}"
            for field, tally in zip(self._vocabulary.fields, self._tallies, strict=True)
            if tally.share >= SMALLEST_SHARE_SHOWN
        ]
        return [f"Values that training never saw: {', '.join(shares)}."] if shares else []

    def empty_columns(self) -> list[str]:
        """Of those that had values in training."""
        fields = zip(self._vocabulary.fields, self._vocabulary.known, self._tallies, strict=True)
        return [
            field.source
            for field, known, tally in fields
            if not tally.values and any(value != "" for value in known[:2].to_pylist())
        ]

    def warnings(self) -> list[str]:
        vocabulary = self._vocabulary
        return [
            mostly_unseen(field.name, tally.share, tally.example, known)
            for field, known, tally in zip(
                vocabulary.fields, vocabulary.known, self._tallies, strict=True
            )
            if tally.share > SUSPECT_SHARE
        ]


def mostly_unseen(column: str, share: float, example: str, known: pa.Array) -> str:
    trained = next(filter(None, known[:2].to_pylist()), "")
    return (
        f"Most values of {column!r} ({share:.0%}) are new to the model, such as "
        f"{example[:LONGEST_EXAMPLE]!r}, where training had {trained[:LONGEST_EXAMPLE]!r}. Check "
        "that they are written as they were for fit."
    )
