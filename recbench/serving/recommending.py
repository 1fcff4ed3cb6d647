"""From a file of histories to ranked lists, in the file's own ids."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from recbench import progress
from recbench.data.formats import recbole
from recbench.data.formats.files import open_table
from recbench.data.formats.text_table import TextTable, listed
from recbench.data.interactions.split_log import binary_matrix
from recbench.data.sources import LOWEST_LIKED_RATING, LogSource, stream_pairs
from recbench.data.spec import DataSpec
from recbench.errors import RecbenchError
from recbench.evaluation.metrics.ranking import NO_ITEM
from recbench.models.ranking.base import Recommender, State
from recbench.models.ranking.top_k import top_k
from recbench.runtime import Runtime, require_memory
from recbench.serving.output import writing
from recbench.serving.ranking_model import RankingModel
from recbench.store.records import DataInfo

MEMORY_PER_ROW = 64
SCHEMA = pa.schema(
    {"user": pa.string(), "item": pa.string(), "rank": pa.int32(), "score": pa.float32()}
)


class _OnLikedItems(Recommender):
    """Histories hold -1 for an item that was rated low: not a taste, but not to be shown again."""

    model: Any

    def fit(self, matrix: csr_array, seed: int, runtime: Runtime) -> State:
        return self.model.fit(_liked(matrix), seed, runtime)

    def score(self, state: State, histories: csr_array) -> np.ndarray:
        return self.model.score(state, _liked(histories))


def recommend_file(model: RankingModel, spec: DataSpec, k: int, out: Path) -> None:
    user_ids, histories = _read_histories(model, spec)
    has_dislikes = (histories.data < 0).any()
    recommender = _OnLikedItems(model=model.recommender) if has_dislikes else model.recommender
    with writing(out, SCHEMA) as write, progress.task("Ranking", len(user_ids)) as advance:
        for lists in top_k(recommender, model.state, histories, k):
            users, places = np.nonzero(lists.items != NO_ITEM)
            ids = user_ids[lists.rows].take(users), model.items.take(lists.items[users, places])
            write(pa.table([*ids, places + 1, lists.scores[users, places]], schema=SCHEMA))
            advance(len(lists.items))
    progress.notice(f"Wrote lists for {len(user_ids):,} users to {out}.")


def _read_histories(model: RankingModel, spec: DataSpec) -> tuple[pa.Array, csr_array]:
    """The users, in order of appearance, and their rows over the model's items."""
    table, reading = open_table(str(spec.source), spec.sep, spec.encoding), model.manifest.reading
    user, item = (_column(table, role, getattr(spec, role), reading) for role in ("user", "item"))
    if user == item:
        raise RecbenchError("--user and --item must name different columns.")
    needed = MEMORY_PER_ROW * table.estimated_rows()
    require_memory(needed, f"Reading {table.path}", "Give it a share of the users at a time.")
    info = DataInfo(name=str(table.path), fingerprint="")
    users, items = LogSource(info, lambda: stream_pairs(table, user, item)).pairs()

    positions = pc.index_in(items.dictionary, model.items).fill_null(NO_ITEM).to_numpy()
    rows, columns = users.indices.to_numpy(), positions[items.indices.to_numpy()]
    known, shape = columns != NO_ITEM, (len(users.dictionary), len(model.items))
    is_liked = _is_liked(table, reading)
    liked, lost = known & is_liked, ~known & is_liked
    tastes = binary_matrix(rows[liked], columns[liked], shape)
    if unknown := items.filter(lost).unique().to_pylist():
        progress.warn(
            f"Items unknown to the model: {len(unknown):,}, such as {listed(unknown[:3])}. They "
            f"are in {lost.sum():,} of {len(known):,} rows, which are left out. Ids are "
            f"compared as text, and the model's look like {model.items[0].as_py()!r}."
        )
    if blank := np.count_nonzero(np.diff(tastes.indptr) == 0):
        progress.warn(
            f"{blank:,} of {shape[0]:,} users have no item to go by, and get the most popular ones."
        )
    return users.dictionary, 2 * tastes - binary_matrix(rows[known], columns[known], shape)


def _column(table: TextTable, role: str, given: str | None, reading: dict[str, Any]) -> str:
    """As given, or else as it was called for fit."""
    names = [given] if given else [*filter(None, [reading.get(role)]), role, f"{role}_id"]
    table.respell(names[0])
    if given:
        table.require(given)
    if found := [name for name in names if name in table.columns]:
        return found[0]
    raise RecbenchError(
        f"Name the {role} column of {table.path} with --{role}. {table.columns_found()}"
    )


def _is_liked(table: TextTable, reading: dict[str, Any]) -> np.ndarray | bool:
    """By the rule that the model was fitted with, if the file has the ratings for it."""
    implied = "rating" if "min_rating" in reading and recbole.is_atomic(table) else None
    rating = reading.get("rating", implied)
    if rating is None:
        return True
    table.respell(rating)
    if rating not in table.columns:
        progress.notice(f"There is no column {rating!r}, so every row counts as liked.")
        return True
    lowest = reading.get("min_rating", LOWEST_LIKED_RATING)
    progress.notice(f"Items with {rating} under {lowest:g} are neither tastes nor recommended.")
    ratings = [table.numbers(rows, rating, start, True) for start, rows in table.numbered([rating])]
    return np.concatenate(ratings) >= lowest


def _liked(histories: csr_array) -> csr_array:
    return (histories > 0).astype(np.float32)
