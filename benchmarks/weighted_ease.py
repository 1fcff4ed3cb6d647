"""An example of a plug-in: does EASE serve the tail better if light users count for more?"""

from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array, diags_array

import recbench
from recbench.recommenders.base import State
from recbench.recommenders.ease import Ease


class WeightedEase(Ease):
    """EASE with each user's loss weighted by a power of the length of their history."""

    search_space: ClassVar = Ease.search_space | {"power": recbench.Span(0.1, 1.5)}

    power: float = Field(1.0, ge=0)
    """0 is EASE; 1 divides by the length, as SAFER2's loss does."""

    def fit(self, matrix: csr_array, seed: int, runtime: recbench.Runtime) -> State:
        lengths = np.diff(matrix.indptr).clip(1)
        weights = lengths**-self.power
        weights *= lengths.sum() / (weights @ lengths)  # so that l2 keeps its scale
        return super().fit(diags_array(np.sqrt(weights), dtype=np.float32) @ matrix, seed, runtime)


recbench.register("weighted-ease", WeightedEase)
