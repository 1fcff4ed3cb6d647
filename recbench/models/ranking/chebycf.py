"""ChebyCF (Kim, Sung, Han and Lee 2025): a history is a signal on the graph of items, and its
scores are that signal after a filter that keeps the low frequencies."""

from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np
import torch
from numpy.polynomial import chebyshev
from pydantic import Field
from scipy.sparse import csr_array, diags_array

from recbench.kernels.chebyshev import WIDTH, Graph, series
from recbench.models.neural.products import linear
from recbench.models.ranking.base import Recommender, State, chosen
from recbench.models.ranking.defaults import defaults
from recbench.models.ranking.spectrum import basis_width, top_vectors
from recbench.options import Span
from recbench.runtime import Runtime, require_memory


class ChebyCf(Recommender):
    """With R the normalised matrix, L = I - 2RᵀR and d the items' counts, a history x scores
    d^β ∘ (f(L) + α V Vᵀ)(d^-β ∘ x)."""

    search_space: ClassVar = {
        "flatness": Span(0.5, 20.0),
        "rank": Span(16, 1024),
        "alpha": Span(0.0, 2.0, log=False),
        "beta": Span(0.0, 0.6, log=False),
    }

    order: int = Field(8, ge=1, le=64)
    """K, the degree of the polynomial f."""
    flatness: float | None = Field(None, gt=0, le=100)
    """φ: f follows the plateau ½ - ½ sign(t) |t|^φ."""
    rank: int | None = Field(None, ge=0, le=4096)
    """η, the number of R's top singular vectors in V."""
    alpha: float | None = Field(None, ge=0, le=100)
    """α, the weight of V Vᵀ, the ideal low-pass filter."""
    beta: float | None = Field(None, ge=0, le=2)
    """β: the higher it is, the more the scores favour popular items."""

    def resolved(self, matrix: csr_array) -> Self:
        return self.with_defaults(**defaults("chebycf", matrix, self))

    def require_room(self, matrix: csr_array) -> None:
        users, items = matrix.shape
        # The basis with its working copies, the kernel's signals, and the entries both ways.
        vectors = 4 * min(basis_width(chosen(self.rank)), items) * items
        needed = 4 * (vectors + WIDTH * (users + 3 * items)) + 24 * matrix.nnz
        require_memory(needed, f"chebycf at rank={self.rank}", "Lower its rank.")

    def warm_up(self, runtime: Runtime) -> None:
        self.fit(csr_array(np.eye(4, dtype=np.float32)), 0, runtime)

    def fit(self, matrix: csr_array, seed: int, runtime: Runtime) -> State:
        self.require_room(matrix)
        graph, vectors = Graph.of(matrix), np.empty((matrix.shape[1], 0), np.float32)
        if self.rank and self.alpha:
            vectors = top_vectors(graph, self.rank, seed)
        return graph._asdict() | {"vectors": vectors}

    def score(self, state: State, histories: csr_array, series: Callable = series) -> np.ndarray:
        """`series` is the kernel, or its plain twin."""
        graph, vectors = Graph(*(state[name] for name in Graph._fields)), state["vectors"]
        weights = graph.item_counts ** np.float32(chosen(self.beta))
        signals = histories @ diags_array(1 / weights)
        scores = torch.from_numpy(series(graph, self.coefficients, 1, -2, signals.toarray()))
        low = linear(torch.from_numpy(signals @ vectors), torch.from_numpy(vectors))
        scores.add_(low, alpha=chosen(self.alpha))
        return scores.mul_(torch.from_numpy(weights)).numpy()

    @property
    def coefficients(self) -> np.ndarray:
        """Of f. As its authors do, it takes the plateau at the Chebyshev extrema, and interpolates
        those values as if they lay at the Chebyshev nodes."""
        extrema = chebyshev.chebpts2(self.order + 1).round(12)  # so that the middle one is 0
        plateau = 0.5 - 0.5 * np.sign(extrema) * np.abs(extrema) ** chosen(self.flatness)
        return chebyshev.chebfit(chebyshev.chebpts1(self.order + 1), plateau, self.order)
