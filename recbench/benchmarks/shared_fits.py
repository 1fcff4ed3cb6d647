"""Fits that a study needs twice, for a model's own row and as a blend's member, and makes once."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recbench import registry
from recbench.benchmarks.recommending import Trained
from recbench.models.ranking.base import Recommender
from recbench.store import cache
from recbench.store.code import CELL_CODE
from recbench.store.files import write_text


def is_shared(model: Recommender, listed: Sequence[Recommender], train: csr_array) -> bool:
    """Whether the study lists this resolved model, and one that has it as a member."""
    is_member = any(model in other.resolved(train)._uses() for other in listed if other._uses())
    return is_member and any(model == other.resolved(train) for other in listed)


def trained_once(model: Recommender, setting: Any, train: Callable[[], Trained]) -> Trained:
    """`setting` is all else that decides the fit, as JSON."""

    def build(folder: Path) -> None:
        state, *others = train()
        np.savez(folder / "state.npz", *state.values(), allow_pickle=False)
        write_text(folder / "training.json", json.dumps([list(state), *others]))

    key = cache.key(CELL_CODE, registry.identity(model), setting)
    folder = cache.entry("recommenders", key, build)
    names, *others = json.loads((folder / "training.json").read_bytes())
    with np.load(folder / "state.npz") as arrays:
        return Trained(dict(zip(names, arrays.values(), strict=True)), *others)
