"""The worst-served users, on an outside system's ranked lists."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field
from scipy.sparse import csr_array

from recbench import progress
from recbench.benchmarks.base import Cell, Evaluation, Outcome, Plan
from recbench.benchmarks.judge.groups import Grouper, Judge, family_of, require_distinct
from recbench.benchmarks.safer import Alphas, Cutoffs, evaluate_lists, tail_sizes
from recbench.data.formats.cells import CellError, factorize, parse_numbers, refuse_any
from recbench.data.formats.files import open_table, open_with, reading_options
from recbench.data.formats.text_table import TextTable
from recbench.data.interactions.matrices import binary_matrix, in_id_order
from recbench.data.sources import NEEDS_ID, digests
from recbench.data.spec import DataSpec
from recbench.errors import RecbenchError
from recbench.evaluation.predictions import NO_ITEM, Predictions
from recbench.runtime import Runtime, require_memory
from recbench.store.files import digest
from recbench.store.records import DataInfo

MEMORY_PER_ROW = 150
MEMORY_PER_PLACE = 48
LAST_RANK = 2**31 - 1


class Truth(NamedTuple):
    """Only the users who have a target."""

    users: pa.Array
    items: pa.Array
    targets: csr_array
    without_targets: pa.Array
    repeats: int


class Ids(NamedTuple):
    codes: np.ndarray
    texts: pa.Array

    def among(self, known: pa.Array) -> np.ndarray:
        """Each row's position in `known`, or -1."""
        return pc.index_in(self.texts, known).fill_null(NO_ITEM).to_numpy()[self.codes]


@dataclass
class Lists:
    """The arrays have an entry for each row of the file."""

    folder: Path
    info: DataInfo
    truth: Truth
    listed_users: Ids
    users: np.ndarray
    items: np.ndarray
    """These two are positions in the truth, or -1."""
    places: np.ndarray
    """Counted from 0."""
    cells: dict[Cell, np.ndarray]
    notes: list[str]


class JudgeLists(Judge[Lists]):
    name, rows_are_predictions = "safer", False

    truth: Path
    user: str
    item: str
    rank: str
    by: tuple[str, ...] = ()
    alpha: Alphas = Field((0.1, 0.3, 1.0), min_length=1)
    k: Cutoffs = Field((20, 50), min_length=1)

    def load(self, spec: DataSpec) -> Lists:
        require_distinct(user=self.user, item=self.item, rank=self.rank)
        table = open_with(spec)
        truth_table = open_table(self.truth, spec.sep, spec.encoding)
        needed = MEMORY_PER_ROW * (table.estimated_rows() + truth_table.estimated_rows())
        require_memory(needed, f"Judging {table.path}", "Judge a sample of the users.")
        truth = self._read_truth(truth_table)
        table.respell(self.user, self.item, self.rank, *self.by)
        # `recommend` writes the columns user and item, whatever the log calls them.
        user, item = (
            plain if name not in table.columns and plain in table.columns else name
            for name, plain in ((self.user, "user"), (self.item, "item"))
        )
        grouper = Grouper(table, self.by, ("model", "seed"))
        rows = table.read([user, item, self.rank, *grouper.columns])
        for batch in rows.to_batches():
            grouper.add(batch)
        groups, ranks = grouper.groups(), self._ranks(table, rows, user, item)
        users, items = Ids(*factorize(rows[user])), Ids(*factorize(rows[item]))
        cells, notes, places = {}, [], np.nan_to_num(ranks - 1).astype(np.int64)
        for group, positions in groups.items():
            listed = positions[~np.isnan(ranks[positions])]
            _refuse_repeats(table, rows, listed, users.codes, items.codes, user, item)
            _refuse_repeats(table, rows, listed, users.codes, ranks, user, self.rank)
            if (ranks[listed] == 0).any():
                places[listed] += 1
                notes.append(f"The ranks of {group.model} are counted from 0.")
            family = family_of("recommender", group.model)
            cells[Cell(group.model, seed=group.seed, family=family)] = listed
        fingerprint = digest(digests(table.path, truth_table.path), *reading_options(spec))
        info = DataInfo(name=truth_table.path.name, fingerprint=fingerprint)
        known = users.among(truth.users), items.among(truth.items)
        if (known[0] < 0).all():
            raise RecbenchError(_no_match("user", users.texts, truth.users, self.truth))
        if (known[1] < 0).all():
            notes.append(_no_match("item", items.texts, truth.items, self.truth))
            progress.warn(notes[-1])
        return Lists(
            table.path, info, truth, users, *known, places, cells, list(dict.fromkeys(notes))
        )

    def _read_truth(self, table: TextTable) -> Truth:
        rows = table.read([self.user, self.item])
        table.respell(*self.by)
        if shared := [name for name in self.by if name in table.columns]:
            progress.warn(
                f"--by {shared[0]} groups the lists only: each group is judged against all of "
                f"{table.path.name}. If groups have their own users or targets, judge each apart."
            )
        with table.locating():
            refuse_any(pc.equal(rows[self.user], ""), rows[self.user], self.user, NEEDS_ID)
        is_target = pc.not_equal(rows[self.item], "")
        pairs, bare = rows.filter(is_target), rows[self.user].filter(pc.invert(is_target))
        if not len(pairs):
            raise RecbenchError(f"{table.path} has no held-out items. Give it a row for each.")
        (users, user_ids), (items, item_ids) = (
            in_id_order(pc.dictionary_encode(pairs[name]).combine_chunks())
            for name in (self.user, self.item)
        )
        targets = binary_matrix(users, items, (len(user_ids), len(item_ids)))
        return Truth(user_ids, item_ids, targets, pc.unique(bare), len(pairs) - targets.nnz)

    def _ranks(self, table: TextTable, rows: pa.Table, user: str, item: str) -> np.ndarray:
        """NaN in a row with neither item nor rank, as a join leaves for a user without a list."""
        texts, no_item = rows[self.rank], np.asarray(pc.equal(rows[item], ""))
        problem = "but a rank is a place in the list: 1 for the best item, 2 for the next."
        with table.locating():
            try:
                ranks = parse_numbers(texts, self.rank)
            except CellError as error:
                raise CellError(self.rank, error.row, texts[error.row].as_py(), problem) from None
            is_place = (ranks >= 0) & (ranks <= LAST_RANK) & (ranks == np.floor(ranks))
            refuse_any(pc.equal(rows[user], ""), rows[user], user, NEEDS_ID)
            refuse_any(no_item & ~np.isnan(ranks), rows[item], item, NEEDS_ID)
            refuse_any(~no_item & ~is_place, texts, self.rank, problem)
        return ranks

    def plan(self, data: Lists, seeds: int, runtime: Runtime) -> Plan:
        users, items = data.truth.targets.shape
        needed = MEMORY_PER_PLACE * users * self._length(data)
        require_memory(needed, f"Judging the top {max(self.k):,}", "Lower --k.")
        named = pc.unique(pa.chunked_array([data.listed_users.texts, data.truth.without_targets]))
        left_out = len(named) - pc.sum(pc.is_in(named, data.truth.users)).as_py()
        notes = [
            f"Evaluated: {users:,} users. Left out for having no targets: {left_out:,}. "
            + tail_sizes(users, self.alpha),
            f"The lists of {data.folder.name} are judged as given. Recall@K divides by the smaller "
            "of K and the user's number of targets.",
            *data.notes,
        ]
        if data.truth.repeats:
            notes.append(f"Repeats of a held-out pair, merged: {data.truth.repeats:,}.")
        counts = {"users": users, "items": items, "interactions": data.truth.targets.nnz}
        info = data.info.model_copy(update={"counts": counts})
        return Plan(list(data.cells), info, notes, len(data.cells) * users * 16 * len(self.k))

    def identity(self, cell: Cell, data: Lists, runtime: Runtime) -> Any:
        return self.model_dump(mode="json", exclude={"truth"})

    def predict(self, cell: Cell, data: Lists, runtime: Runtime) -> Outcome:
        rows, truth = data.cells[cell], data.truth
        rows = rows[data.users[rows] >= 0]
        lists = np.full((len(truth.users), self._length(data)), NO_ITEM)
        shown = rows[data.places[rows] < lists.shape[1]]
        lists[data.users[shown], data.places[shown]] = data.items[shown]
        notes = self._list_notes(len(lists), data.users[rows], data.places[rows])
        return Outcome(Predictions.of_lists(truth.users, lists), notes=notes)

    def evaluate(self, cell: Cell, predictions: Predictions, data: Lists) -> Evaluation:
        return evaluate_lists(predictions, data.truth.items, data.truth.targets, self.k, self.alpha)

    def _length(self, data: Lists) -> int:
        return min(max(self.k), int(data.places.max()) + 1)

    def _list_notes(self, count: int, users: np.ndarray, places: np.ndarray) -> list[str]:
        sizes, ends = np.bincount(users, minlength=count), np.zeros(count, np.int64)
        np.maximum.at(ends, users, places + 1)
        cases = {
            "users with targets and no list, who score 0": sizes == 0,
            "lists with gaps in their ranks, which count as misses": ends > sizes,
            f"lists shorter than {max(self.k):,}": (sizes > 0) & (ends < max(self.k)),
        }
        return [f"{what}: {which.sum():,}." for what, which in cases.items() if which.any()]


def _refuse_repeats(
    table: TextTable,
    rows: pa.Table,
    listed: np.ndarray,
    users: np.ndarray,
    values: np.ndarray,
    user: str,
    column: str,
) -> None:
    pairs = users[listed].astype(np.int64) << 31 | values[listed].astype(np.int64)
    order = np.argsort(pairs, kind="stable")
    again = order[1:][np.diff(pairs[order]) == 0]
    if len(again):
        row = int(listed[again.min()])
        raise RecbenchError(
            f"{table.path}, {table.place(row)}: user {rows[user][row].as_py()!r} has {column} "
            f"{rows[column][row].as_py()!r} twice. A list holds each item and each rank once. If "
            "the file holds several systems' lists, tell them apart with --by COL."
        )


def _no_match(what: str, listed: pa.Array, known: pa.Array, truth: Path) -> str:
    return (
        f"No {what} of the lists is in {truth.name}: they have ids such as {listed[0].as_py()!r}, "
        f"and it has {known[0].as_py()!r}. Ids are compared as text, so write them alike in both."
    )
