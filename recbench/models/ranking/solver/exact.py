"""The twin of the other solvers: it builds each row's matrix and solves it by Cholesky."""

import torch
from torch import Tensor

from recbench.models.ranking.solver.batched import BatchedSolver, Systems


class ExactSolver(BatchedSolver):
    def solutions(self, systems: Systems, start: Tensor) -> Tensor:
        weighted = (systems.weights[:, :, None] * systems.vectors).mT
        left = weighted @ systems.vectors + torch.diag_embed(systems.diagonal)
        right = weighted @ systems.targets[:, :, None] + systems.shift[:, :, None]
        return torch.cholesky_solve(right, torch.linalg.cholesky(left))[:, :, 0]

    def rows_per_batch(self, length: int, width: int) -> int:
        return 2**23 // (width * (width + length))
