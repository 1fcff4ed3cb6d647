"""ERM-MF: SAFER2's loss and penalty, with the same weight on every user."""

from collections.abc import Iterator
from typing import ClassVar, Self

from pydantic import Field
from scipy.sparse import csr_array

from recbench.options import Span
from recbench.recommenders.base import Snapshot
from recbench.recommenders.defaults import defaults
from recbench.recommenders.factor_model import AlternatingModel
from recbench.recommenders.solver.problem import Solver
from recbench.recommenders.user_loss import UserLoss, UserLossModel


class ErmMf(UserLossModel, AlternatingModel):
    search_space: ClassVar = {"beta": Span(1e-4, 1e-1), "l2": Span(1e-4, 1e-1)}

    alpha: float = Field(0.3, gt=0, le=1)
    """α, every user's weight. It keeps l2 on the scale of SAFER2's."""

    def resolved(self, matrix: csr_array) -> Self:
        return self.with_defaults(**defaults("erm-mf", matrix))

    def train(self, matrix: csr_array, seed: int, solver: Solver) -> Iterator[Snapshot]:
        factors = self.factors(matrix, seed, solver)
        z = self.alpha * factors.each_user
        users, items = UserLoss(self, factors).problems(z)
        while True:
            factors.sweep(users, items, z)
            yield factors.state
