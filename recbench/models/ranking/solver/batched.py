"""What the solvers in torch share: rows of a similar length are solved together, as dense batches.

The batches are laid out once and stay on the device. No shape and no branch depends on a value, so
the host never has to wait for one.
"""

from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from recbench.models.ranking.solver.problem import Pattern, RowProblem, Solver


class Systems(NamedTuple):
    """(diagonal + Σ weight x xᵀ) y = shift + Σ weight target x, for each row of a batch."""

    vectors: Tensor  # x: rows by entries by width
    weights: Tensor
    targets: Tensor
    diagonal: Tensor
    shift: Tensor


class _Batch(NamedTuple):
    """Rows filled up to the same length. All but `rows` are rows by that length."""

    rows: Tensor
    entries: Tensor  # a filler points one past the pattern's last entry
    columns: Tensor
    is_real: Tensor


def scored(vectors: Tensor, y: Tensor) -> Tensor:
    """x·y for each entry."""
    return (vectors @ y[:, :, None])[:, :, 0]


def combined(vectors: Tensor, amounts: Tensor) -> Tensor:
    """Σ amount x for each row."""
    return (amounts[:, None, :] @ vectors)[:, 0]


class BatchedSolver(Solver):
    def __init__(self, device: str = "cpu") -> None:
        self.device = device
        self._known: WeakKeyDictionary[Pattern, dict[int, list[_Batch]]] = WeakKeyDictionary()

    @abstractmethod
    def solutions(self, systems: Systems, start: Tensor) -> Tensor: ...

    @abstractmethod
    def rows_per_batch(self, length: int, width: int) -> int: ...

    def gramian(self, x: Tensor, weights: Tensor) -> Tensor:
        return x.T @ (weights[:, None] * x)

    def rotate(self, users: Tensor, items: Tensor, basis: Tensor, spectrum: Tensor) -> Tensor:
        items.copy_(items @ basis)
        return users.copy_(users @ basis).square() @ spectrum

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
        targets = self._ones(problem.pattern)
        if errors is not None:
            targets[:-1] = errors
        for batch in self._batches(problem.pattern, y):
            rows = batch.rows
            start = y[rows] * batch.is_real[:, :1]  # an empty row starts at 0
            systems = Systems(
                x[batch.columns],
                _weights(problem, batch),
                targets[batch.entries],
                problem.gram_weight[rows, None] * spectrum + problem.ridge[rows, None],
                torch.zeros_like(start) if shift is None else shift[rows],
            )
            y[rows] = solutions = self.solutions(systems, start)
            if errors is not None or column_errors is not None:
                targets[batch.entries] = systems.targets - scored(systems.vectors, solutions)
        if errors is not None:
            errors.copy_(targets[:-1])
        if column_errors is not None:
            column_errors.copy_(self._column_squares(problem.pattern, y, targets))

    def pull(self, problem: RowProblem, y: Tensor, x: Tensor) -> Tensor:
        residuals = -problem.ridge[:, None] * y
        for batch in self._batches(problem.pattern, y):
            vectors = x[batch.columns]
            amounts = _weights(problem, batch) * (1 - scored(vectors, y[batch.rows]))
            residuals[batch.rows] += combined(vectors, amounts)
        return residuals

    def errors(self, pattern: Pattern, y: Tensor, x: Tensor) -> Tensor:
        return self._errors(pattern, y, x)[:-1]

    def column_errors(self, pattern: Pattern, y: Tensor, x: Tensor) -> Tensor:
        return self._column_squares(pattern, y, self._errors(pattern, y, x))

    def _ones(self, pattern: Pattern) -> Tensor:
        """A number for each entry, and a last one for the fillers to read and write."""
        return self.full(len(pattern.indices) + 1, 1)

    def _errors(self, pattern: Pattern, y: Tensor, x: Tensor) -> Tensor:
        errors = self._ones(pattern)
        for batch in self._batches(pattern, y):
            errors[batch.entries] = 1 - scored(x[batch.columns], y[batch.rows])
        return errors

    def _column_squares(self, pattern: Pattern, y: Tensor, errors: Tensor) -> Tensor:
        # In float64, so that the order of CUDA's scattered additions does not show in float32.
        sums = errors.new_zeros(pattern.shape[1], dtype=torch.float64)
        for batch in self._batches(pattern, y):
            squares = errors[batch.entries].square() * batch.is_real
            sums.index_add_(0, batch.columns.flatten(), squares.flatten().double())
        return sums.float()

    def _batches(self, pattern: Pattern, y: Tensor) -> list[_Batch]:
        by_width, width = self._known.setdefault(pattern, {}), y.shape[1]
        if width not in by_width:
            by_width[width] = list(self._make_batches(pattern, width))
        return by_width[width]

    def _make_batches(self, pattern: Pattern, width: int) -> Iterator[_Batch]:
        lengths = 2 ** np.ceil(np.log2(np.maximum(pattern.counts, 1))).astype(np.int64)
        columns = np.append(pattern.indices, 0).astype(np.int64)
        for length in np.unique(lengths):
            similar, places = np.flatnonzero(lengths == length), np.arange(length)
            size = max(1, self.rows_per_batch(length, width))
            for start in range(0, len(similar), size):
                rows = similar[start : start + size]
                is_real = places < pattern.counts[rows, None]
                entries = np.where(is_real, pattern.indptr[rows, None] + places, len(columns) - 1)
                parts = rows, entries, columns[entries], is_real
                yield _Batch(*(torch.from_numpy(part).to(self.device) for part in parts))


def _weights(problem: RowProblem, batch: _Batch) -> Tensor:
    return (
        problem.row_weight[batch.rows, None] * problem.column_weight[batch.columns] * batch.is_real
    )
