"""The fast solver's twin: it builds each row's matrix and solves it by Cholesky, in torch.

It serves CUDA, and `solver=exact` on a CPU.
"""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from recbench.models.ranking.solver.problem import Pattern, RowProblem, Solver

FLOATS_PER_BATCH = 2**23


class _Batch(NamedTuple):
    """Rows of a similar length, filled up to the same one. All but `rows` are rows by length."""

    rows: Tensor
    entries: Tensor
    columns: Tensor
    is_real: Tensor


class ExactSolver(Solver):
    def __init__(self, device: str = "cpu") -> None:
        self.device = device
        self._known: WeakKeyDictionary[Pattern, dict[int, list[_Batch]]] = WeakKeyDictionary()

    def gramian(self, x: Tensor, weights: Tensor) -> Tensor:
        return x.T @ (weights[:, None] * x)

    def rotate(self, x: Tensor, basis: Tensor, spectrum: Tensor) -> Tensor:
        return x.copy_(x @ basis).square() @ spectrum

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
        if errors is None:
            errors = self.full(len(problem.pattern.indices), 1)
        for batch in self._batches(problem.pattern, y):
            rows, vectors = batch.rows, x[batch.columns]
            weighted = (_weights(problem, batch)[:, :, None] * vectors).mT
            diagonal = problem.gram_weight[rows, None] * spectrum + problem.ridge[rows, None]
            left = weighted @ vectors + torch.diag_embed(diagonal)
            right = weighted @ errors[batch.entries][:, :, None]
            if shift is not None:
                right += shift[rows, :, None]
            solutions = torch.cholesky_solve(right, torch.linalg.cholesky(left))
            y[rows] = solutions[:, :, 0]
            errors[batch.entries[batch.is_real]] -= (vectors @ solutions)[:, :, 0][batch.is_real]
        if column_errors is not None:
            column_errors.copy_(self._column_sums(problem.pattern, errors.square()))

    def pull(self, problem: RowProblem, y: Tensor, x: Tensor) -> Tensor:
        errors, residuals = self.errors(problem.pattern, y, x), -problem.ridge[:, None] * y
        for batch in self._batches(problem.pattern, y):
            amounts = _weights(problem, batch) * errors[batch.entries]
            residuals[batch.rows] += (amounts[:, None, :] @ x[batch.columns])[:, 0]
        return residuals

    def errors(self, pattern: Pattern, y: Tensor, x: Tensor) -> Tensor:
        errors = self.full(len(pattern.indices), 1)
        for batch in self._batches(pattern, y):
            scores = (x[batch.columns] @ y[batch.rows, :, None])[:, :, 0]
            errors[batch.entries[batch.is_real]] -= scores[batch.is_real]
        return errors

    def column_errors(self, pattern: Pattern, y: Tensor, x: Tensor) -> Tensor:
        return self._column_sums(pattern, self.errors(pattern, y, x).square())

    def _column_sums(self, pattern: Pattern, values: Tensor) -> Tensor:
        # On the host, because CUDA's scattered additions come in no fixed order.
        return self.tensor(np.bincount(pattern.indices, values.cpu().numpy(), pattern.shape[1]))

    def _batches(self, pattern: Pattern, y: Tensor) -> list[_Batch]:
        by_width, width = self._known.setdefault(pattern, {}), y.shape[1]
        if width not in by_width:
            by_width[width] = list(self._make_batches(pattern, width))
        return by_width[width]

    def _make_batches(self, pattern: Pattern, width: int) -> Iterator[_Batch]:
        lengths = 2 ** np.ceil(np.log2(np.maximum(pattern.counts, 1))).astype(np.int64)
        for length in np.unique(lengths):
            similar, places = np.flatnonzero(lengths == length), np.arange(length)
            size = max(1, FLOATS_PER_BATCH // (width * (width + length)))
            for start in range(0, len(similar), size):
                rows = similar[start : start + size]
                is_real = places < pattern.counts[rows, None]
                entries = np.where(is_real, pattern.indptr[rows, None] + places, 0)
                parts = rows, entries, pattern.indices[entries].astype(np.int64), is_real
                yield _Batch(*(torch.from_numpy(part).to(self.device) for part in parts))


def _weights(problem: RowProblem, batch: _Batch) -> Tensor:
    return (
        problem.row_weight[batch.rows, None] * problem.column_weight[batch.columns] * batch.is_real
    )
