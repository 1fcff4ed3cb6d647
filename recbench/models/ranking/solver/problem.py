"""The row problem, and what a solver of it provides.

Every half-epoch of every factor model finds, for each row, the vector y with

    (a G + Σ w x xᵀ + μ I) y = Σ w x

where x runs over the other side's factors at the row's entries, and G is a Gramian of that side.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from recbench.kernels.simd import LANES


class Pattern:
    """Which columns each row has: users' items, or items' users."""

    def __init__(self, matrix: csr_array) -> None:
        self.shape = matrix.shape
        self.indptr = matrix.indptr.astype(np.int64)
        self.indices = matrix.indices.astype(np.uint32)
        self.counts = np.diff(self.indptr)


@dataclass(frozen=True)
class RowProblem:
    """An entry's weight w is its row's weight times its column's."""

    pattern: Pattern
    gram_weight: Tensor  # a
    row_weight: Tensor
    column_weight: Tensor
    ridge: Tensor  # μ


def padded(dim: int) -> int:
    """Factors are stored in whole cache lines. The extra columns are zero and stay so."""
    return -(-dim // LANES) * LANES


def aligned(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line. NumPy, unlike torch, puts large ones on huge pages."""
    size = math.prod(shape)
    floats = np.zeros(size + LANES, np.float32)
    start = -(floats.ctypes.data // floats.itemsize) % LANES
    return floats[start : start + size].reshape(shape)


class Solver(ABC):
    """All tensors are contiguous float32 on `device`, and factors have a `padded` width."""

    device = "cpu"

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.float32)).to(self.device)

    def zeros(self, rows: int, width: int) -> Tensor:
        return torch.from_numpy(aligned(rows, width)).to(self.device)

    def full(self, length: int, value: float) -> Tensor:
        return torch.full((length,), value, dtype=torch.float32, device=self.device)

    def eigenbasis(self, gramian: Tensor, dim: int) -> tuple[Tensor, Tensor]:
        """The eigenvalues, and the eigenvectors as columns. The padding is left out of both."""
        # For so small a matrix, one host thread beats a device, or threads that must keep in step.
        matrix = gramian.cpu().numpy()
        if not np.isfinite(matrix).all():
            raise FloatingPointError
        spectrum, basis = np.zeros(len(matrix)), np.zeros(matrix.shape)
        spectrum[:dim], basis[:dim, :dim] = np.linalg.eigh(matrix[:dim, :dim])
        return self.tensor(np.maximum(spectrum, 0)), self.tensor(basis)

    @abstractmethod
    def gramian(self, x: Tensor, weights: Tensor) -> Tensor:
        """Σ weight x xᵀ over the rows x."""

    @abstractmethod
    def rotate(self, users: Tensor, items: Tensor, basis: Tensor, spectrum: Tensor) -> Tensor:
        """Express both sides in G's eigenbasis, in place. Returns uᵀGu for each user."""

    @abstractmethod
    def solve(
        self,
        problem: RowProblem,
        y: Tensor,
        x: Tensor,
        spectrum: Tensor,
        *,
        shift: Tensor | None = None,
        errors: Tensor | None = None,
        column_errors: Tensor | None = None,
    ) -> None:
        """Solve every row in place, starting from `y`, for G = diag(spectrum).

        `shift` is added to the right-hand sides. `errors` gives each entry a target in place of 1,
        and receives what is left of it: target - x·y. `column_errors` receives the sum of the
        squares of those in each column.
        """

    @abstractmethod
    def pull(self, problem: RowProblem, y: Tensor, x: Tensor) -> Tensor:
        """Σ w (1 - x·y) x - μ y for each row: the residual, but for its term in G."""

    @abstractmethod
    def errors(self, pattern: Pattern, y: Tensor, x: Tensor) -> Tensor:
        """1 - x·y for each entry."""

    @abstractmethod
    def column_errors(self, pattern: Pattern, y: Tensor, x: Tensor) -> Tensor:
        """The sum of (1 - x·y)² over each column's entries."""
