"""The CPU solver: it shares out the rows among threads and calls the Numba kernels."""

from functools import cache
from weakref import WeakKeyDictionary

import numba
import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from torch import Tensor

from recbench.kernels import dense_rows
from recbench.kernels.simd import LANES, compiled_length
from recbench.kernels.sparse_rows import solve_rows
from recbench.models.ranking.solver.problem import Pattern, RowProblem, Solver

ROW_COST_IN_ENTRIES = 16
SPANS_PER_THREAD = 32
FEWEST_ROWS_A_PART, MOST_PARTS = 512, 64


class FastSolver(Solver):
    """Takes at most `steps` conjugate-gradient steps in each row."""

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.threads = numba.get_num_threads()
        self._spans: WeakKeyDictionary[Pattern, np.ndarray] = WeakKeyDictionary()

    def gramian(self, x: Tensor, weights: Tensor) -> Tensor:
        width = x.shape[1]
        # Cut by size and not by threads, so that the rounding is the same on any number of them:
        # CVaR-MF's weights of 0 or 1 would turn the smallest difference into another model.
        fitting = len(x) // max(FEWEST_ROWS_A_PART, 4 * width)
        count = min(2 ** max(fitting, 1).bit_length() // 2, MOST_PARTS)
        parts = _aligned(count, width, width)
        arrays = x.numpy(), weights.numpy(), parts, _blocks(x, count)
        dense_rows.add_gramians(*_lengths(width), _bounds(x, count), *arrays)
        upper = parts.sum(axis=0)
        return torch.from_numpy(np.where(_below_diagonal(width), upper.T, upper))

    def rotate(self, x: Tensor, basis: Tensor, spectrum: Tensor) -> Tensor:
        energy = np.empty(len(x), np.float32)
        arrays = x.numpy(), basis.numpy(), spectrum.numpy(), energy, _blocks(x, self.threads)
        dense_rows.rotate(*_lengths(x.shape[1]), _bounds(x, self.threads), *arrays)
        return torch.from_numpy(energy)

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
        self._run(problem, y, x, spectrum, self.steps, shift, errors, column_errors)

    def pull(self, problem: RowProblem, y: Tensor, x: Tensor) -> Tensor:
        residuals = torch.zeros_like(y)
        self._run(problem, y, x, self.full(y.shape[1], 0), 0, residuals, None, None)
        return residuals

    def errors(self, pattern: Pattern, y: Tensor, x: Tensor) -> Tensor:
        errors = self.full(len(pattern.indices), 1)
        self._run(self._any_problem(pattern), y, x, self.full(y.shape[1], 0), 0, None, errors, None)
        return errors

    def column_errors(self, pattern: Pattern, y: Tensor, x: Tensor) -> Tensor:
        sums = self.full(len(x), 0)
        self._run(self._any_problem(pattern), y, x, self.full(y.shape[1], 0), 0, None, None, sums)
        return sums

    def _run(
        self,
        problem: RowProblem,
        y: Tensor,
        x: Tensor,
        spectrum: Tensor,
        steps: int,
        shift: Tensor | None,
        errors: Tensor | None,
        column_errors: Tensor | None,
    ) -> None:
        pattern, width = problem.pattern, y.shape[1]
        if (len(y), len(x)) != pattern.shape or x.shape[1] != width or width % LANES:
            raise ValueError(f"Factors {y.shape} and {x.shape} do not fit {pattern.shape}.")
        room = (pattern.longest // LANES + 2) * LANES
        # In float64, so that how the threads share the rows does not show in float32.
        sums = np.zeros((self.threads, 0 if column_errors is None else len(x)))
        solve_rows(
            compiled_length(width),
            self._shares(pattern),
            pattern.indptr,
            pattern.indices,
            y.numpy(),
            x.numpy(),
            spectrum.numpy(),
            problem.gram_weight.numpy(),
            problem.row_weight.numpy(),
            problem.column_weight.numpy(),
            problem.ridge.numpy(),
            steps,
            np.empty((0, width), np.float32) if shift is None else shift.numpy(),
            np.empty(0, np.float32) if errors is None else errors.numpy(),
            sums,
            np.zeros((self.threads, room), np.int64),
            _aligned(self.threads, 4, room),
        )
        if column_errors is not None:
            column_errors.numpy()[:] = sums.sum(axis=0)

    def _any_problem(self, pattern: Pattern) -> RowProblem:
        rows, columns = (self.full(length, 1) for length in pattern.shape)
        return RowProblem(pattern, rows, rows, columns, rows)

    def _shares(self, pattern: Pattern) -> np.ndarray:
        """Each thread's (start, end) spans of rows: equal in cost, and dealt out in turn."""
        if pattern not in self._spans:
            cost = pattern.indptr + ROW_COST_IN_ENTRIES * np.arange(len(pattern.indptr))
            marks = np.linspace(0, cost[-1], self.threads * SPANS_PER_THREAD + 1)
            bounds = np.searchsorted(cost, marks)
            spans = np.column_stack([bounds[:-1], bounds[1:]]).reshape(-1, self.threads, 2)
            self._spans[pattern] = spans.swapaxes(0, 1).copy()
        return self._spans[pattern]


def _bounds(x: Tensor, parts: int) -> np.ndarray:
    return np.arange(parts + 1) * len(x) // parts


def _blocks(x: Tensor, parts: int) -> np.ndarray:
    return _aligned(parts, dense_rows.BLOCK_ROWS, x.shape[1])


def _aligned(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line, as torch's arrays do and NumPy's do not."""
    array = torch.empty(shape, dtype=torch.float32).numpy()
    array.fill(0)
    return array


@cache
def _lengths(width: int) -> tuple[np.ndarray, np.ndarray]:
    """The width, and the widest tile that divides it and fits this CPU's registers."""
    tiles = (64, 48, 32, 16) if get_host_cpu_features().get("avx512f") else (16,)
    tile = next(tile for tile in tiles if width % tile == 0)
    return compiled_length(width), compiled_length(tile)


@cache
def _below_diagonal(width: int) -> np.ndarray:
    return np.tri(width, k=-1, dtype=bool)
