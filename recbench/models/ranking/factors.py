"""The factors U and V during training, and the two ways to improve them by one sweep."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from recbench.models.ranking.base import State
from recbench.models.ranking.solver.problem import Pattern, RowProblem, Solver, padded

INITIAL_NORM = 0.1
"""σ: the entries of U and V start with a standard deviation of σ/√dim."""


class Factors:
    def __init__(self, matrix: csr_array, dim: int, seed: int, solver: Solver) -> None:
        self.dim, self.solver = dim, solver
        self.by_user, self.by_item = Pattern(matrix), Pattern(matrix.T.tocsr())
        self.each_user, self.each_item = (solver.full(rows, 1) for rows in matrix.shape)
        generator = np.random.default_rng(seed)

        def drawn(rows: int) -> Tensor:
            factors = solver.zeros(rows, padded(dim))
            factors[:, :dim] = torch.from_numpy(generator.standard_normal((rows, dim), np.float32))
            return factors.mul_(INITIAL_NORM / dim**0.5)

        self.users, self.items = map(drawn, matrix.shape)

    def item_gramian(self) -> Tensor:
        return self.solver.gramian(self.items, self.each_item)

    def loss_terms(self) -> tuple[Tensor, Tensor]:
        """For each user, Σ (u·v - 1)² over their items, and uᵀ G_V u: Σ (u·v)² over all items."""
        errors = self.solver.column_errors(self.by_item, self.items, self.users)
        return errors, (self.users @ self.item_gramian()).mul_(self.users).sum(dim=1)

    def state(self) -> State:
        """V in the eigenbasis of G_V, where folding a user in is cheapest."""
        spectrum, basis = self.solver.eigenbasis(self.item_gramian(), self.dim)
        return {"items": (self.items @ basis).cpu().numpy(), "spectrum": spectrum.cpu().numpy()}


class AlternatingFactors(Factors, ABC):
    @abstractmethod
    def sweep(self, users: RowProblem, items: RowProblem, z: Tensor, losses: bool = False) -> None:
        """Improve U against G_V, then V against Σ z u uᵀ. `losses`: will `loss_terms` follow?"""


class WholeRows(AlternatingFactors):
    """Solves whole rows. Both sides turn into each Gramian's eigenbasis, which changes no score."""

    _spectrum: Tensor | None = None
    _loss_terms: tuple[Tensor, Tensor] | None = None

    def sweep(self, users: RowProblem, items: RowProblem, z: Tensor, losses: bool = False) -> None:
        solver = self.solver
        if self._spectrum is None:
            self._spectrum, _ = self._turn_to(self.item_gramian())
        solver.solve(users, self.users, self.items, self._spectrum)
        spectrum, _ = self._turn_to(solver.gramian(self.users, z))
        # The item step and the turn that follows it find the loss terms on their way.
        errors = torch.empty_like(z) if losses else None
        solver.solve(items, self.items, self.users, spectrum, column_errors=errors)
        self._spectrum, energy = self._turn_to(self.item_gramian())
        self._loss_terms = None if errors is None else (errors, energy)

    def loss_terms(self) -> tuple[Tensor, Tensor]:
        return self._loss_terms or super().loss_terms()

    def _turn_to(self, gramian: Tensor) -> tuple[Tensor, Tensor]:
        """Returns G's spectrum, and uᵀGu for each user."""
        spectrum, basis = self.solver.eigenbasis(gramian, self.dim)
        return spectrum, self.solver.rotate(self.users, self.items, basis, spectrum)


class Subspaces(AlternatingFactors):
    """Takes a Newton step in one block of coordinates at a time, as iALS++ does."""

    def __init__(self, matrix: csr_array, dim: int, seed: int, solver: Solver, block: int) -> None:
        super().__init__(matrix, dim, seed, solver)
        self.blocks = [slice(start, min(start + block, dim)) for start in range(0, dim, block)]
        self.block_width = padded(block)

    @cached_property
    def _item_order(self) -> Tensor:
        """Where each entry of `by_item` lies in `by_user`."""
        order = np.argsort(self.by_user.indices, kind="stable")
        return torch.from_numpy(order).to(self.solver.device)

    def sweep(self, users: RowProblem, items: RowProblem, z: Tensor, losses: bool = False) -> None:
        errors = self.solver.errors(self.by_user, self.users, self.items)
        for block in self.blocks:
            self._step(users, self.users, self.items, self.each_item, block, errors)
            item_errors = errors.index_select(0, self._item_order)
            self._step(items, self.items, self.users, z, block, item_errors)
            errors.index_copy_(0, self._item_order, item_errors)

    def _step(
        self, problem: RowProblem, y: Tensor, x: Tensor, z: Tensor, block: slice, errors: Tensor
    ) -> None:
        """The step Δ solves the row problem in the block's columns, with the errors as targets."""
        size = block.stop - block.start
        gramian = x.T @ (z[:, None] * x[:, block])
        within = gramian.new_zeros(self.block_width, self.block_width)
        within[:size, :size] = gramian[block]
        spectrum, basis = self.solver.eigenbasis(within, size)
        basis = basis[:size]
        penalties = problem.gram_weight[:, None] * (y @ gramian)
        penalties += problem.ridge[:, None] * y[:, block]
        step = y.new_zeros(len(y), self.block_width)
        shift = penalties @ -basis
        self.solver.solve(problem, step, x[:, block] @ basis, spectrum, shift=shift, errors=errors)
        y[:, block] += step @ basis.T
