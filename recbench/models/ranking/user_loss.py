"""The per-user loss that SAFER2, ERM-MF and CVaR-MF weigh in their different ways.

ℓ = Σ (u·v - 1)² / 2c + β uᵀ G_V u / 2, where the sum is over the user's c items.
"""

import math

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from recbench.models.ranking.base import chosen
from recbench.models.ranking.factor_model import FactorModel
from recbench.models.ranking.factors import Factors
from recbench.models.ranking.solver.problem import Pattern, RowProblem, Solver


class UserLossModel(FactorModel):
    alpha: float = Field(0.3, gt=0, lt=1)
    """α, the share of worst-served users that the model trains for."""

    def user_ridge(self, items: int) -> float:
        """λ_U"""
        return chosen(self.l2) * (1 + chosen(self.beta) * items)

    def fold_in_problem(self, histories: Pattern, solver: Solver) -> RowProblem:
        """The user step with z = 1."""
        users, items = histories.shape
        return RowProblem(
            histories,
            gram_weight=solver.full(users, chosen(self.beta)),
            row_weight=solver.tensor(1 / np.maximum(histories.counts, 1)),
            column_weight=solver.full(items, 1),
            ridge=solver.full(users, self.user_ridge(items)),
        )


class UserLoss:
    """The losses of these factors, and the row problems that lower Σ z ℓ plus the penalty."""

    def __init__(self, model: UserLossModel, factors: Factors) -> None:
        self.factors, self.beta = factors, chosen(model.beta)
        solver, by_user = factors.solver, factors.by_user
        users, items = by_user.shape
        self._users = model.fold_in_problem(by_user, solver)
        shares = np.repeat(1 / np.maximum(by_user.counts, 1), by_user.counts)
        frequency = np.bincount(by_user.indices, shares, items) + model.alpha * self.beta * users
        # With β = 0, an item that nobody has would have no penalty and no unique solution.
        self._item_ridge = solver.tensor(chosen(model.l2) * np.where(frequency, frequency, 1))
        self._item_beta = solver.full(items, self.beta)

    def values(self) -> Tensor:
        errors, energy = self.factors.loss_terms()
        losses = torch.add(errors * self._users.row_weight, energy, alpha=self.beta).double() / 2
        if not math.isfinite(losses.sum()):
            raise FloatingPointError
        return losses

    def penalty(self) -> float:
        """(λ_U Σ ‖u‖² + Σ λ_j ‖v_j‖²) / 2"""
        sides = (self._users.ridge, self.factors.users), (self._item_ridge, self.factors.items)
        return sum(float(ridge.double() @ x.norm(dim=1).double() ** 2) for ridge, x in sides) / 2

    def problems(self, z: Tensor) -> tuple[RowProblem, RowProblem]:
        """Those of the users and of the items."""
        factors, weight = self.factors, z * self._users.row_weight
        each_item = factors.each_item
        return (
            RowProblem(factors.by_user, z * self.beta, weight, each_item, self._users.ridge),
            RowProblem(factors.by_item, self._item_beta, each_item, weight, self._item_ridge),
        )
