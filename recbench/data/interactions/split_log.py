"""A split interaction log on disk: sparse matrices, and the ids of their rows and columns."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel
from scipy.sparse import csr_array, load_npz, save_npz

from recbench.errors import RecbenchError
from recbench.store.records import DataInfo

Split = Literal["validation", "test"]


def binary_matrix(users: np.ndarray, items: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """A 1 for each pair, however often it is given."""
    positions = users.astype(np.int32, copy=False), items.astype(np.int32, copy=False)
    return csr_array((np.ones(len(users), bool), positions), shape).astype(np.float32)


def without(matrix: csr_array, pairs: csr_array) -> csr_array:
    return matrix - matrix.multiply(pairs)


class HeldOut(NamedTuple):
    """The users to evaluate, with a row for each: what a model may see, and what it should find."""

    users: np.ndarray
    histories: csr_array
    targets: csr_array

    def take(self, rows: np.ndarray) -> "HeldOut":
        return HeldOut(self.users[rows], self.histories[rows], self.targets[rows])

    def with_targets(self) -> "HeldOut":
        return self.take(np.flatnonzero(np.diff(self.targets.indptr)))


@dataclass
class SplitLog:
    """What a splitter or a reader hands over. `train` has a row for every user."""

    user_ids: pa.Array
    item_ids: pa.Array
    train: csr_array
    held_out: dict[Split, HeldOut]
    counts: dict[str, int]
    notes: list[str] = field(default_factory=list)

    def save(self, folder: Path, info: DataInfo) -> None:
        pq.write_table(pa.table({"id": self.user_ids}), folder / "users.parquet")
        pq.write_table(pa.table({"id": self.item_ids}), folder / "items.parquet")
        save_npz(folder / "train.npz", self.train, compressed=False)
        for split, (users, histories, targets) in self.held_out.items():
            np.save(folder / f"{split}-users.npy", users)
            save_npz(folder / f"{split}-histories.npz", histories, compressed=False)
            save_npz(folder / f"{split}-targets.npz", targets, compressed=False)
        info = info.model_copy(update={"counts": self.counts})
        meta = _Meta(info=info, splits=list(self.held_out), notes=self.notes)
        (folder / "interactions.json").write_text(meta.model_dump_json(), "utf-8")


class _Meta(BaseModel):
    info: DataInfo
    splits: list[Split]
    notes: list[str]


class Interactions:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        meta = _Meta.model_validate_json((folder / "interactions.json").read_bytes())
        self.info, self.splits = meta.info, meta.splits
        self.notes = meta.notes
        """How the log was merged, filtered and split."""

    @cached_property
    def user_ids(self) -> pa.Array:
        """Indexed by `HeldOut.users`."""
        return pq.read_table(self.folder / "users.parquet")["id"].combine_chunks()

    @cached_property
    def item_ids(self) -> pa.Array:
        """Of the matrices' columns."""
        return pq.read_table(self.folder / "items.parquet")["id"].combine_chunks()

    def held_out(self, split: Split) -> HeldOut:
        if split not in self.splits:
            raise RecbenchError(
                f"{self.info.name} has no {split} users. Use --split {self.splits[0]}."
            )
        histories, targets = (self._matrix(f"{split}-{part}") for part in ("histories", "targets"))
        return HeldOut(np.load(self.folder / f"{split}-users.npy"), histories, targets)

    def train(self, split: Split) -> csr_array:
        """The matrix to train on before evaluating `split`. It never holds one of its targets."""
        matrix = self._matrix("train")
        return _occupied_rows(without(matrix, self._spread(split, "targets", matrix.shape)))

    def everything(self) -> csr_array:
        """Every pair, held out or not: the matrix for a model that is to be used, not judged."""
        matrix = self._matrix("train")
        for split in self.splits:
            for part in ("histories", "targets"):
                matrix = matrix.maximum(self._spread(split, part, matrix.shape))
        return _occupied_rows(matrix)

    def _spread(self, split: Split, part: str, shape: tuple[int, int]) -> csr_array:
        """A part of the held-out users, in the rows that they have among all users."""
        held_out = self.held_out(split)
        rows, items = getattr(held_out, part).nonzero()
        return binary_matrix(held_out.users[rows], items, shape)

    def _matrix(self, name: str) -> csr_array:
        return load_npz(self.folder / f"{name}.npz")


def _occupied_rows(matrix: csr_array) -> csr_array:
    return matrix[np.flatnonzero(np.diff(matrix.indptr))]
