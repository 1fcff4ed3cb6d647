"""Folders that hold a finished split, in the layout of SAFER2, LightGCN or RecBole."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from recbench.data.formats.files import open_table
from recbench.data.interactions.split_log import HeldOut, Split, SplitLog, binary_matrix, without
from recbench.data.sources import stream_pairs
from recbench.errors import RecbenchError
from recbench.splits.users import SEED, in_id_order, repeats_note

Pairs = list[tuple[pa.Array, pa.Array]]
"""Users and items as text, in batches."""

HISTORY_PER_VALIDATION_TARGET = 10
RECBOLE_PARTS = ("train", "valid", "test")


def read_ready_split(folder: Path) -> SplitLog:
    if (folder / "train.csv").is_file() and any(folder.glob("*_t[re].csv")):
        return _safer2(folder)
    return _lightgcn(folder) if (folder / "train.txt").is_file() else _recbole(folder)


class _Files:
    """The files of a split as matrices of one shape, users by items."""

    def __init__(self, parts: dict[str, Pairs]) -> None:
        sizes = [sum(len(users) for users, _ in pairs) for pairs in parts.values()]
        for name, size in zip(parts, sizes, strict=True):
            if not size:
                raise RecbenchError(f"The split's {name} file has no interactions. Copy it again.")
        batches = [batch for pairs in parts.values() for batch in pairs]
        (users, self.user_ids), (items, self.item_ids) = (
            in_id_order(pc.dictionary_encode(pa.chunked_array(side)).combine_chunks())
            for side in zip(*batches, strict=True)
        )
        shape, ends = (len(self.user_ids), len(self.item_ids)), np.cumsum(sizes)
        self.matrices = {
            name: binary_matrix(users[end - size : end], items[end - size : end], shape)
            for name, size, end in zip(parts, sizes, ends, strict=True)
        }
        self.train = self.matrices["train"]
        pairs = binary_matrix(users, items, shape).nnz
        self.counts = {"users": shape[0], "items": shape[1], "interactions": pairs}
        self.notes = repeats_note(len(users) - sum(part.nnz for part in self.matrices.values()))

    def held_out(self, split: Split, histories: csr_array, targets: csr_array) -> HeldOut:
        """A target that the model has been shown is no target."""
        unseen = without(targets, histories.maximum(self.train))
        if seen := targets.nnz - unseen.nnz:
            self.notes.append(f"{split.title()} targets dropped for also being history: {seen:,}.")
        return _present_users(histories, unseen)

    def log(self, held_out: dict[Split, HeldOut], note: str) -> SplitLog:
        notes = [*self.notes, note]
        return SplitLog(self.user_ids, self.item_ids, self.train, held_out, self.counts, notes)


def _safer2(folder: Path) -> SplitLog:
    splits: list[Split] = ["validation", "test"]
    splits = [split for split in splits if any(folder.glob(f"{split}_t[re].csv"))]
    names = ["train", *(f"{split}_{part}" for split in splits for part in ("tr", "te"))]
    files = _Files({name: _table_pairs(folder / f"{name}.csv", "uid", "sid") for name in names})
    held_out = {
        split: files.held_out(split, files.matrices[f"{split}_tr"], files.matrices[f"{split}_te"])
        for split in splits
    }
    return files.log(held_out, "The model sees each user's _tr items; their _te items are targets.")


def _lightgcn(folder: Path) -> SplitLog:
    files = _Files({name: _adjacency_pairs(folder / f"{name}.txt") for name in ("train", "test")})
    held_back = _a_tenth_of_each_row(files.train)
    return files.log(
        {
            "validation": _present_users(without(files.train, held_back), held_back),
            "test": files.held_out("test", files.train, files.matrices["test"]),
        },
        "The evaluated users are the training users, folded in from their training history. "
        "For validation, a tenth of each history is held back from training.",
    )


def _recbole(folder: Path) -> SplitLog:
    found = {part: sorted(folder.glob(f"*.{part}.inter")) for part in RECBOLE_PARTS}
    for part, paths in found.items():
        if len(paths) > 1:
            raise RecbenchError(f"{folder} has {len(paths)} .{part}.inter files. Keep one.")
    files = _Files(
        {part: _table_pairs(path, "user_id", "item_id") for part in found for path in found[part]}
    )
    held_out: dict[Split, HeldOut] = {}
    histories = files.train
    if found["valid"]:
        held_out["validation"] = files.held_out("validation", histories, files.matrices["valid"])
        histories = histories.maximum(files.matrices["valid"])
    if found["test"]:
        held_out["test"] = files.held_out("test", histories, files.matrices["test"])
    return files.log(
        held_out,
        "Every row counts, whatever its rating. The evaluated users are folded in from their "
        "training history, with their validation items too for the test.",
    )


def _table_pairs(path: Path, user: str, item: str) -> Pairs:
    return list(stream_pairs(open_table(path), user, item))


def _adjacency_pairs(path: Path) -> Pairs:
    """Each line is a user and then their items, all whole numbers."""
    lines = pa.array(path.read_text("utf-8-sig", errors="replace").split("\n"))
    is_valid = pc.match_substring_regex(lines, r"^[0-9 \t]*$")
    if (line := pc.index(is_valid, False).as_py()) >= 0:
        raise RecbenchError(
            f"{path}, line {line + 1}: LightGCN's layout has only whole numbers, a user and then "
            f"their items, and this line begins {lines[line].as_py()[:40]!r}. For a table, use "
            "--data FILE --user COL --item COL."
        )
    words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    items = pc.list_slice(words, 1)
    return [(pc.list_element(words, 0).take(pc.list_parent_indices(items)), items.flatten())]


def _present_users(histories: csr_array, targets: csr_array) -> HeldOut:
    users = np.flatnonzero(np.diff(histories.indptr) + np.diff(targets.indptr))
    return HeldOut(users, histories[users], targets[users])


def _a_tenth_of_each_row(matrix: csr_array) -> csr_array:
    """Rounded to the nearest, so a row of under five entries gives none."""
    users, items = matrix.nonzero()
    shuffled = np.lexsort((np.random.default_rng(SEED).random(len(users)), users))
    places = np.arange(len(users)) - matrix.indptr[users]
    quotas = np.diff(matrix.indptr) / HISTORY_PER_VALIDATION_TARGET
    chosen = shuffled[places + 0.5 <= quotas[users]]
    return binary_matrix(users[chosen], items[chosen], matrix.shape)
