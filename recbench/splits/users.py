"""The SAFER2 authors' split: whole users are held out, and a fifth of each one's items are targets.

On MovieLens 1M this rebuilds their files exactly, which is why it uses NumPy's legacy generator.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbench.data.interactions.split_log import HeldOut, Split, SplitLog, binary_matrix
from recbench.errors import RecbenchError

SEED = 98765
ITEMS_PER_TARGET = 5
FEWEST_USERS = 3


class Minimum(NamedTuple):
    """Items are filtered first and users second, once each."""

    users_per_item: int
    items_per_user: int


MOVIELENS, MILLION_SONG = Minimum(1, 5), Minimum(200, 20)


def held_out_count(users: int) -> int:
    """The users in each of validation and test. On the authors' sets, these are their counts."""
    if users >= 500_000:
        return 50_000
    sixth = max(1, users // 6)
    unit = 10 ** max(0, len(str(sixth)) - 2)
    return min(10_000, sixth // unit * unit)


def in_id_order(column: pa.DictionaryArray) -> tuple[np.ndarray, pa.Array]:
    """Each row's rank among the distinct ids, and those ids. If all are digits, 9 precedes 10."""
    ids = column.dictionary
    keys = {"id": ids}
    if pc.all(pc.ascii_is_decimal(ids)).as_py():
        digits = pc.ascii_ltrim(ids, "0")
        keys = {"length": pc.binary_length(digits), "digits": digits, **keys}
    order = pc.sort_indices(pa.table(keys), [(key, "ascending") for key in keys]).to_numpy()
    return np.argsort(order).astype(np.int32)[column.indices.to_numpy()], ids.take(order)


def repeats_note(repeats: int) -> list[str]:
    return (
        [f"Repeats of a user-item pair, merged before splitting: {repeats:,}."] if repeats else []
    )


def split_by_user(
    user_column: pa.DictionaryArray, item_column: pa.DictionaryArray, minimum: Minimum = MOVIELENS
) -> SplitLog:
    users, user_ids = in_id_order(user_column)
    items, item_ids = item_column.indices.to_numpy(), item_column.dictionary
    distinct = _first_appearances(users.astype(np.int64) * len(item_ids) + items)
    notes = repeats_note(len(users) - len(distinct))
    users, items = _filtered(users[distinct], items[distinct], minimum, notes)

    kept = np.flatnonzero(np.bincount(users))
    if len(kept) < FEWEST_USERS:
        raise RecbenchError(
            f"Only {len(kept)} of {len(user_ids):,} users have {minimum.items_per_user} or more "
            f"distinct items, and a split needs {FEWEST_USERS}. Give a longer log, or check "
            "--user, --item and --min-rating."
        )
    counts = {
        "users": len(kept),
        "items": int(np.count_nonzero(np.bincount(items))),
        "interactions": len(users),
    }
    shuffled = kept[np.random.RandomState(SEED).permutation(len(kept))]
    each = held_out_count(len(kept))
    trained = len(kept) - 2 * each
    positions = _numbered(shuffled, len(user_ids))[users]

    training_items = items[positions < trained]
    catalogue = training_items[_first_appearances(training_items)]
    columns = _numbered(catalogue, len(item_ids))[items]
    notes.append(
        f"Whole users are held out: {trained:,} train, {each:,} validate and {each:,} test. A "
        "fifth of a held-out user's items are targets, and the model sees the rest. Held-out "
        f"pairs dropped because no training user has the item: {np.sum(columns < 0):,}."
    )
    starts: dict[Split, int] = {"validation": trained, "test": trained + each}
    held_out = {}
    for split, start in starts.items():
        rows = (positions >= start) & (positions < start + each) & (columns >= 0)
        pairs, is_target = (positions[rows] - start, columns[rows]), _draw_targets(users[rows])
        histories, targets = (
            binary_matrix(pairs[0][part], pairs[1][part], (each, len(catalogue)))
            for part in (~is_target, is_target)
        )
        held_out[split] = HeldOut(start + np.arange(each), histories, targets)
    rows = positions < trained
    train = binary_matrix(positions[rows], columns[rows], (len(kept), len(catalogue)))
    return SplitLog(
        user_ids.take(shuffled), item_ids.take(catalogue), train, held_out, counts, notes
    )


def _filtered(
    users: np.ndarray, items: np.ndarray, minimum: Minimum, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    def enough(codes: np.ndarray, least: int, these: str, those: str) -> np.ndarray:
        sizes = np.bincount(codes)
        if dropped := np.count_nonzero((sizes > 0) & (sizes < least)):
            notes.append(f"{these} dropped for having fewer than {least} {those}: {dropped:,}.")
        return sizes[codes] >= least

    rows = enough(items, minimum.users_per_item, "Items", "users")
    users, items = users[rows], items[rows]
    rows = enough(users, minimum.items_per_user, "Users", "items")
    return users[rows], items[rows]


def _first_appearances(values: np.ndarray) -> np.ndarray:
    return np.sort(np.unique(values, return_index=True)[1])


def _numbered(chosen: np.ndarray, size: int) -> np.ndarray:
    """For each number below `size`, its position in `chosen`, or -1."""
    positions = np.full(size, -1, np.int32)
    positions[chosen] = np.arange(len(chosen))
    return positions


def _draw_targets(users: np.ndarray) -> np.ndarray:
    """Which rows are targets. Users are visited by rising id, and their rows in file order."""
    generator = np.random.RandomState(SEED)
    order, is_target = np.argsort(users, kind="stable"), np.zeros(len(users), bool)
    for rows in np.split(order, np.flatnonzero(np.diff(users[order])) + 1):
        if size := len(rows) // ITEMS_PER_TARGET:
            is_target[rows[generator.choice(len(rows), size, replace=False)]] = True
    return is_target
