"""A split interaction log on disk: sparse matrices, and the ids of their rows and columns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import BaseModel
from scipy.sparse import csr_array, load_npz, save_npz

from recbench.data.interactions.log import read_ids, write_ids
from recbench.data.interactions.matrices import (
    column_sizes,
    occupied_rows,
    row_sizes,
)
from recbench.errors import RecbenchError
from recbench.store.records import DataInfo

Split = Literal["validation", "test"]


class HeldOut(NamedTuple):
    """The users to evaluate: what a model may see, and what it should find.

    A user has one row or, under folds, adjacent rows that each hold out other items.
    """

    users: np.ndarray
    histories: csr_array
    targets: csr_array

    def take(self, rows: np.ndarray) -> "HeldOut":
        return HeldOut(self.users[rows], self.histories[rows], self.targets[rows])

    def with_targets(self) -> "HeldOut":
        return self.take(np.flatnonzero(row_sizes(self.targets)))


class Fold(NamedTuple):
    """One fit, and the users who judge it. Its columns are the `items` of the whole split."""

    train: csr_array
    held_out: HeldOut
    items: np.ndarray


@dataclass
class SplitLog:
    """What a splitter hands over."""

    user_ids: pa.Array
    item_ids: pa.Array
    train: dict[Split, csr_array]
    held_out: dict[Split, HeldOut]
    counts: dict[str, int]
    notes: list[str] = field(default_factory=list)
    fold_ends: list[int] = field(default_factory=list)
    """Under folds: the training matrix has a row for every user, and these cut it into folds."""

    def save(self, folder: Path, info: DataInfo) -> None:
        write_ids(folder / "users.parquet", self.user_ids)
        write_ids(folder / "items.parquet", self.item_ids)
        for split, (users, histories, targets) in self.held_out.items():
            np.save(folder / f"{split}-users.npy", users)
            matrices = {"train": self.train[split], "histories": histories, "targets": targets}
            for name, matrix in matrices.items():
                save_npz(folder / f"{split}-{name}.npz", matrix, compressed=False)
        meta = _Meta(
            info=info.model_copy(update={"counts": self.counts}),
            splits=list(self.held_out),
            notes=self.notes,
            fold_ends=self.fold_ends,
        )
        (folder / "interactions.json").write_text(meta.model_dump_json(), "utf-8")


class _Meta(BaseModel):
    info: DataInfo
    splits: list[Split]
    notes: list[str]
    fold_ends: list[int]


class Interactions:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        meta = _Meta.model_validate_json((folder / "interactions.json").read_bytes())
        self.info, self.splits, self.counts = meta.info, meta.splits, meta.info.counts
        self.notes = meta.notes
        """How the log was merged, filtered and split."""
        self._fold_ends = meta.fold_ends

    @cached_property
    def user_ids(self) -> pa.Array:
        """Indexed by `HeldOut.users`."""
        return read_ids(self.folder / "users.parquet")

    @cached_property
    def item_ids(self) -> pa.Array:
        """Of the matrices' columns. Validation's may stop short of the items that came later."""
        return read_ids(self.folder / "items.parquet")

    def held_out(self, split: Split) -> HeldOut:
        histories, targets = (self._matrix(split, name) for name in ("histories", "targets"))
        return HeldOut(np.load(self.folder / f"{split}-users.npy"), histories, targets)

    def train(self, split: Split) -> csr_array:
        """The matrix to train on before evaluating `split`; under folds, the first fold's."""
        if self._fold_ends:
            return next(self.folds(split)).train
        return occupied_rows(self._matrix(split, "train"))

    def folds(self, split: Split) -> Iterator[Fold]:
        """Between them they have the rows of `held_out`, in order. Most splits have one."""
        held_out, matrix = self.held_out(split), self._matrix(split, "train")
        if not self._fold_ends:
            yield Fold(occupied_rows(matrix), held_out, np.arange(matrix.shape[1]))
        for start, end in zip([0, *self._fold_ends], self._fold_ends, strict=False):
            train = matrix[np.r_[:start, end : matrix.shape[0]]]
            items = np.flatnonzero(column_sizes(train))
            rows = np.flatnonzero((held_out.users >= start) & (held_out.users < end))
            users, histories, targets = held_out.take(rows)
            yield Fold(
                train[:, items], HeldOut(users, histories[:, items], targets[:, items]), items
            )

    def _matrix(self, split: Split, name: str) -> csr_array:
        if split not in self.splits:
            raise RecbenchError(
                f"{self.info.name} has no {split} users. Use --split {self.splits[0]}."
            )
        return load_npz(self.folder / f"{split}-{name}.npz")
