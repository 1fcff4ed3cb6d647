"""The solver for CUDA: the CPU kernel's conjugate-gradient steps, taken by many rows at once."""

import torch
from torch import Tensor

from recbench.kernels.sparse_rows import CONVERGED, NEGLIGIBLE
from recbench.models.ranking.solver.batched import BatchedSolver, Systems, combined, scored

FLOATS_PER_BATCH = 2**26


class ConjugateSolver(BatchedSolver):
    def __init__(self, steps: int, device: str = "cpu") -> None:
        super().__init__(device)
        self.steps = steps

    def solutions(self, systems: Systems, start: Tensor) -> Tensor:
        vectors, weights, targets, diagonal, shift = systems
        solution = start
        residual = combined(vectors, weights * (targets - scored(vectors, start)))
        residual += shift - diagonal * start
        direction = residual / diagonal
        remaining = _dots(residual, direction)
        enough = (remaining * float(CONVERGED)).clamp(min=float(NEGLIGIBLE))
        for step in range(self.steps):
            # A solved row takes steps of length 0: to leave it out would make the host wait.
            is_solved = remaining <= enough
            scores, product = scored(vectors, direction), diagonal * direction
            curvature = _dots(product, direction) + _dots(weights * scores, scores)
            distance = torch.where(is_solved, 0, remaining / curvature)
            solution = solution + distance * direction
            if step < self.steps - 1:
                residual -= distance * (product + combined(vectors, weights * scores))
                preconditioned = residual / diagonal
                before, remaining = remaining, _dots(residual, preconditioned)
                direction = (
                    preconditioned + torch.where(is_solved, 0, remaining / before) * direction
                )
        return solution

    def rows_per_batch(self, length: int, width: int) -> int:
        return FLOATS_PER_BATCH // (width * (length + 8))  # a row's entries, and its own vectors


def _dots(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum(dim=1, keepdim=True)
