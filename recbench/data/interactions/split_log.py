"""A split interaction log on disk: sparse matrices, and the ids of their rows and columns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel
from scipy.sparse import csr_array, load_npz, save_npz

from recbench.data.interactions.histories import Histories
from recbench.data.interactions.log import InteractionLog, read_ids, write_ids
from recbench.data.interactions.matrices import row_sizes
from recbench.errors import RecbenchError
from recbench.store.records import DataInfo

Split = Literal["validation", "test"]
HoldsOut = Literal["users", "items", "last", "time"]
"""What a protocol holds out: whole users, random items of each, their last, or the latest pairs."""


class HeldOut(NamedTuple):
    """The users to evaluate: what a model may see, and what it should find.

    A user has one row or, under folds, adjacent rows that each hold out other items.
    """

    users: np.ndarray
    histories: Histories
    targets: csr_array

    def take(self, rows: np.ndarray) -> "HeldOut":
        return HeldOut(self.users[rows], self.histories[rows], self.targets[rows])

    def with_targets(self) -> "HeldOut":
        return self.take(np.flatnonzero(row_sizes(self.targets)))


class Fold(NamedTuple):
    """One fit, and the users who judge it. Its columns are the `items` of the whole split."""

    train: Histories
    held_out: HeldOut
    items: np.ndarray


@dataclass
class SplitLog:
    """What a splitter hands over."""

    user_ids: pa.Array
    item_ids: pa.Array
    train: dict[Split, csr_array]
    """Row by row, of the first `user_ids`."""
    held_out: dict[Split, HeldOut]
    counts: dict[str, int]
    notes: list[str] = field(default_factory=list)
    fold_ends: list[int] = field(default_factory=list)
    """Under folds: the training matrix has a row for every user, and these cut it into folds."""
    holds_out: HoldsOut = "users"
    new_targets: dict[Split, csr_array] = field(default_factory=dict)
    """Of the users whom training never saw and who have no history. A row for each user id."""

    def save(self, folder: Path, info: DataInfo, log: InteractionLog) -> None:
        """Histories take their order from the `log` that was split."""
        write_ids(folder / "users.parquet", self.user_ids)
        write_ids(folder / "items.parquet", self.item_ids)
        line = log.timeline()
        user_codes = pc.index_in(self.user_ids, log.all_user_ids).to_numpy()
        item_codes = pc.index_in(self.item_ids, log.all_item_ids).to_numpy()

        def in_order(matrix: csr_array, users: np.ndarray | slice) -> Histories:
            if line is None:
                return Histories.of_matrix(matrix)
            return line.arranged(matrix, user_codes[users], item_codes)

        for split, (users, histories, targets) in self.held_out.items():
            train = self.train[split]
            in_order(train, slice(train.shape[0])).save(folder / f"{split}-train.npz")
            in_order(histories.matrix, users).save(folder / f"{split}-histories.npz")
            save_npz(folder / f"{split}-targets.npz", targets, compressed=False)
            np.save(folder / f"{split}-users.npy", users)
        for split, targets in self.new_targets.items():
            save_npz(folder / f"{split}-new-targets.npz", targets, compressed=False)
        meta = _Meta(
            info=info.model_copy(update={"counts": self.counts}),
            splits=list(self.held_out),
            notes=self.notes,
            fold_ends=self.fold_ends,
            holds_out=self.holds_out,
        )
        (folder / "interactions.json").write_text(meta.model_dump_json(), "utf-8")


class _Meta(BaseModel):
    info: DataInfo
    splits: list[Split]
    notes: list[str]
    fold_ends: list[int]
    holds_out: HoldsOut


class Interactions:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        meta = _Meta.model_validate_json((folder / "interactions.json").read_bytes())
        self.info, self.splits, self.counts = meta.info, meta.splits, meta.info.counts
        self.notes = meta.notes
        """How the log was merged, filtered and split."""
        self.holds_out, self._fold_ends = meta.holds_out, meta.fold_ends

    @cached_property
    def user_ids(self) -> pa.Array:
        """Indexed by `HeldOut.users`."""
        return read_ids(self.folder / "users.parquet")

    @cached_property
    def item_ids(self) -> pa.Array:
        """Of the matrices' columns. Validation's may stop short of the items that came later."""
        return read_ids(self.folder / "items.parquet")

    @cached_property
    def validation_users(self) -> HeldOut | None:
        """Those who have targets, if any do."""
        users = self.held_out("validation").with_targets() if "validation" in self.splits else None
        return users if users and len(users.users) else None

    def validates(self, train: Histories) -> bool:
        """Whether there are validation targets, and `train` has none of them.

        The test's training data is validation's, or else has validation's targets as well.
        """
        return self.validation_users is not None and len(train.items) == self._validation_pairs

    @cached_property
    def _validation_pairs(self) -> int:
        return len(self.train("validation").items)

    def held_out(self, split: Split) -> HeldOut:
        histories = Histories.load(self._file(split, "histories.npz"))
        targets = load_npz(self._file(split, "targets.npz"))
        return HeldOut(np.load(self._file(split, "users.npy")), histories, targets)

    def new_users(self, split: Split) -> HeldOut | None:
        """Those who came after a cut in time, and have a target that training knows."""
        if not (file := self._file(split, "new-targets.npz")).exists():
            return None
        targets = load_npz(file)
        nothing = Histories.of_matrix(csr_array(targets.shape))
        return HeldOut(np.arange(len(nothing)), nothing, targets).with_targets()

    def train(self, split: Split) -> Histories:
        """What to train on before evaluating `split`; under folds, the first fold's."""
        if self._fold_ends:
            return next(self.folds(split)).train
        return Histories.load(self._file(split, "train.npz")).occupied()

    def folds(self, split: Split) -> Iterator[Fold]:
        """Between them they have the rows of `held_out`, in order. Most splits have one."""
        held_out, everyone = self.held_out(split), Histories.load(self._file(split, "train.npz"))
        if not self._fold_ends:
            yield Fold(everyone.occupied(), held_out, np.arange(everyone.catalogue))
        for start, end in zip([0, *self._fold_ends], self._fold_ends, strict=False):
            train = everyone[np.r_[:start, end : len(everyone)]]
            items = np.unique(train.items)
            rows = np.flatnonzero((held_out.users >= start) & (held_out.users < end))
            users, histories, targets = held_out.take(rows)
            yield Fold(
                train.over(items), HeldOut(users, histories.over(items), targets[:, items]), items
            )

    def _file(self, split: Split, name: str) -> Path:
        if split not in self.splits:
            raise RecbenchError(
                f"{self.info.name} has no {split} users. Use --split {self.splits[0]}."
            )
        return self.folder / f"{split}-{name}"
