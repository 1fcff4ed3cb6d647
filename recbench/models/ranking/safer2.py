"""SAFER2 (Togashi, Oka, Ohsaka and Morimura 2024): least squares, reweighted towards the users
with the highest losses."""

import math
from collections.abc import Iterator
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from recbench.models.ranking.base import LARGEST, MOST_STEPS, Snapshot, State, chosen
from recbench.models.ranking.defaults import defaults
from recbench.models.ranking.factor_model import AlternatingModel, SubspaceModel
from recbench.models.ranking.smoothed_cvar import Derivatives, SmoothedCvar
from recbench.models.ranking.solver.problem import Solver
from recbench.models.ranking.user_loss import UserLoss, UserLossModel
from recbench.options import Span

DIAGNOSTICS = ("xi", "objective", "mean_weight")
# A rise in the objective by this share, in one epoch, means that the weights have overshot.
OVERSHOOT = 1e-3
SMALLEST_STEP = 1 / 16


class Safer2(UserLossModel, AlternatingModel):
    search_space: ClassVar = {
        "beta": Span(1e-4, 1e-1),
        "l2": Span(1e-4, 1e-1),
        "bandwidth": Span(0.03, 1.0),
    }

    kernel: Literal["gaussian", "epanechnikov"] = "gaussian"
    """The density that smooths the objective: gaussian or epanechnikov."""
    bandwidth: float | None = Field(None, ge=1 / LARGEST, le=LARGEST)
    """h, in units of loss. Near 0 the weights are 0 or 1; when it is large they are all α."""
    subsample: float | None = Field(None, gt=0, le=1)
    """The share of users drawn for each Newton step on ξ. At 1, all are used as they are."""
    newton_steps: int = Field(5, ge=1, le=MOST_STEPS)
    """Newton steps on the quantile ξ in an epoch."""
    sweeps: int = Field(1, ge=1, le=MOST_STEPS)
    """Updates of the weights, U and V in an epoch, all at the same ξ."""

    def resolved(self, matrix: csr_array) -> Self:
        values = defaults("safer2", matrix, self)
        if self.kernel == "epanechnikov":
            # The authors' pair of bandwidths for ML-1M: 0.7 against the Gaussian's 0.15.
            values["bandwidth"] = round(values["bandwidth"] * 0.7 / 0.15, 2)
        return self.with_defaults(**values)

    def train(self, matrix: csr_array, seed: int, solver: Solver) -> Iterator[Snapshot]:
        """The paper's algorithm, until the weights overshoot. They then move only part of the way.

        At a full step, the users with high weights can be fitted so well that they have low weights
        in the next epoch, and so on for ever. A shorter step damps that, and has the same solution.
        """
        factors = self.factors(matrix, seed, solver)
        loss = UserLoss(self, factors)
        cvar = SmoothedCvar(self.alpha, chosen(self.bandwidth), self.kernel)
        share, generator = chosen(self.subsample), np.random.default_rng([seed, 1])

        def xi_step(losses: Tensor, xi: float) -> Derivatives:
            if share == 1:
                return cvar.minimised(losses, xi, self.newton_steps)
            return cvar.minimised_on_samples(losses, xi, self.newton_steps, share, generator)

        def snapshot() -> State:
            values = point.xi, objective, float(point.weights.mean())
            named = zip(DIAGNOSTICS, values, strict=True)
            return factors.state() | {name: np.array([value]) for name, value in named}

        losses = loss.values()
        point = xi_step(losses, float(losses.mean()))
        z, step, objective = point.weights.float(), 1.0, math.inf
        while True:
            for sweep in range(self.sweeps):
                z = z.lerp((cvar.at(losses, point.xi) if sweep else point).weights.float(), step)
                factors.sweep(*loss.problems(z), z, losses=True)
                losses = loss.values()
            point, earlier = xi_step(losses, point.xi), objective
            objective = point.value + loss.penalty() / (self.alpha * matrix.shape[0])
            if objective > earlier * (1 + OVERSHOOT):
                step = max(step / 2, SMALLEST_STEP)
            yield snapshot

    def diagnostics(self, state: State) -> dict[str, float]:
        """ξ, the objective Ψ, and the mean of the weights z."""
        return {name: state[name].item() for name in DIAGNOSTICS}


class Safer2pp(SubspaceModel, Safer2):
    """SAFER2++."""
