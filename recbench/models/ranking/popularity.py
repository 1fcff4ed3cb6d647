"""The control that needs no model: the items with the most users, for everyone."""

import numpy as np
from scipy.sparse import csr_array

from recbench.models.ranking.base import Recommender, State
from recbench.runtime import Runtime


class Popularity(Recommender):
    def fit(self, matrix: csr_array, seed: int, runtime: Runtime) -> State:
        return {"users": (matrix != 0).sum(axis=0).astype(np.float32)}

    def score(self, state: State, histories: csr_array) -> np.ndarray:
        return np.tile(state["users"], (histories.shape[0], 1))
