"""A recommender with its catalogue: fitted, saved and opened again."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from scipy.sparse import csr_array

from recbench import progress, registry
from recbench.data.interactions.load import load_interactions
from recbench.data.interactions.logs import find_log
from recbench.data.interactions.split_log import binary_matrix
from recbench.data.sources import LogSource
from recbench.data.spec import DataSpec
from recbench.errors import RecbenchError
from recbench.models.ranking.base import Recommender, State
from recbench.runtime import Runtime
from recbench.serving.folder import Manifest, Part, read_manifest, save
from recbench.splits.users import in_id_order
from recbench.store.files import require_disk

STATE, ITEMS = "state.safetensors", "items.json"


@dataclass(frozen=True)
class RankingModel:
    manifest: Manifest
    recommender: Recommender
    state: State
    items: pa.Array
    """Most popular first, since ties in score go to the earlier item."""

    @classmethod
    def fit(cls, spec: DataSpec, label: str, seed: int, runtime: Runtime) -> "RankingModel":
        recommender, log = registry.create("recommender", label), find_log(spec)
        matrix, items = _everything(log, spec)
        order = np.argsort(-matrix.count_nonzero(axis=0), kind="stable")
        matrix = matrix[:, order].sorted_indices()
        counts = {"users": matrix.shape[0], "items": matrix.shape[1], "interactions": matrix.nnz}
        whole = (
            "This model trains on all {users:,} users, {items:,} items and {interactions:,} "
            "distinct pairs. Nothing is held out."
        ).format(**counts)
        notes = [*log.info.notes, whole]
        progress.notice(" ".join(notes))
        recommender = recommender.resolved(matrix)
        recommender.require_room(matrix)
        manifest = Manifest(
            task="recommend",
            parts={"recommender": Part.of("recommender", label, recommender)},
            seed=seed,
            data=log.info.model_copy(update={"counts": counts, "notes": notes}),
            reading=spec.model_dump(
                include={"user", "item", "rating", "min_rating"}, exclude_none=True
            ),
        )
        return cls(manifest, recommender, recommender.fit(matrix, seed, runtime), items.take(order))

    def save(self, folder: Path) -> None:
        arrays = {name: np.asarray(value, order="C") for name, value in self.state.items()}
        if odd := [name for name, array in arrays.items() if array.dtype.kind not in "biuf"]:
            raise RecbenchError(
                f"The recommender's fit must return only arrays of numbers, unlike {odd[0]!r}."
            )
        needed = sum(array.nbytes for array in arrays.values())
        require_disk(folder, needed, "The model", "Choose another --out.")

        def write(scratch: Path) -> None:
            (scratch / ITEMS).write_text(json.dumps(self.items.to_pylist()), "utf-8")
            try:
                save_file(arrays, scratch / STATE)  # not through bytes: EASE's can fill the memory
            except SafetensorError as error:
                raise RecbenchError(f"The model cannot be written to {folder}: {error}") from None

        save(folder, self.manifest, write)

    @classmethod
    def load(cls, folder: Path) -> "RankingModel":
        manifest = read_manifest(folder, "recommend")
        items = pa.array(json.loads((folder / ITEMS).read_bytes()), pa.string())
        return cls(manifest, manifest.component("recommender"), load_file(folder / STATE), items)


def _everything(log: LogSource, spec: DataSpec) -> tuple[csr_array, pa.Array]:
    """Every pair, with none of the filters that a split needs, and the ids of the columns."""
    if log.folder is not None:
        split = load_interactions(spec)
        return split.everything(), split.item_ids
    (users, user_ids), (items, item_ids) = map(in_id_order, log.pairs())
    return binary_matrix(users, items, (len(user_ids), len(item_ids))), item_ids
