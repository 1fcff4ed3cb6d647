"""Evidential deep learning (Sensoy et al., 2018): a Beta distribution over the click rate."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from recbench.models.click.loss import Loss
from recbench.models.click.recipe import Recipe
from recbench.options import Span
from recbench.uncertainty.base import Method, Networks, Scores, State, probability_of

LARGEST_LOG_EVIDENCE = 12.0  # beyond it, the divergence is lost in float32's rounding
PULL_BACK = 0.01

Risk = Literal["log", "digamma", "squared"]


class EvidentialLoss(Loss):
    outputs = 2

    risk: Risk
    kl: float
    anneal: int

    def concentrations(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The Beta's parameters for a click and for none: one more than the evidence for each.

        The outputs are the difference and the mean of the two log evidences, so that the linear
        and FM terms act on the odds, as they do in the plain network.
        """
        half, mean = outputs[:, 0] / 2, outputs[:, 1]
        logs = torch.stack([mean + half, mean - half])
        capped = LARGEST_LOG_EVIDENCE - functional.softplus(LARGEST_LOG_EVIDENCE - logs)
        click, no_click = 1 + capped.exp()
        return click, no_click

    def logit(self, outputs: Tensor) -> Tensor:
        click, no_click = self.concentrations(outputs)
        return click.log() - no_click.log()

    def per_row(self, outputs: Tensor, labels: Tensor, epoch: int) -> Tensor:
        click, no_click = self.concentrations(outputs)
        right, wrong = click.where(labels == 1, no_click), no_click.where(labels == 1, click)
        total = right + wrong
        if self.risk == "squared":
            risk = 2 * wrong * (wrong + 1) / (total * (total + 1))
        else:
            of = torch.log if self.risk == "log" else torch.digamma
            risk = of(total) - of(right)
        # Of Beta(1, wrong) from the uniform distribution: only misleading evidence is penalised.
        divergence = wrong.log() + 1 / wrong - 1
        # Past the cap neither term has a slope, so a step that overshot it would end all learning.
        overshoot = (outputs[:, 1].abs() - LARGEST_LOG_EVIDENCE).relu()
        return risk + self.kl * min(epoch / self.anneal, 1) * divergence + PULL_BACK * overshoot


class Evidential(Method):
    needs = ()
    search_space = {"risk": ["digamma", "squared", "log"], "kl": Span(1e-3, 1.0)}  # noqa: RUF012

    risk: Risk = "digamma"
    """The loss under the Beta: the log loss of its mean, or the expected log or squared loss."""
    kl: float = Field(0.01, ge=0, le=1000)
    """Weight of the penalty on evidence for the wrong class."""
    anneal: int = Field(10, ge=1)
    """Epochs over which that penalty rises to its full weight."""

    def recipes(self) -> list[Recipe]:
        return [Recipe(loss=self._loss())]

    def score(self, networks: Networks, state: State, inputs: Tensor) -> Scores:
        click, no_click = self._loss().concentrations(networks[0].outputs(inputs).double())
        return Scores(probability_of((click / no_click).log()), 2 / (click + no_click))

    def _loss(self) -> EvidentialLoss:
        return EvidentialLoss(risk=self.risk, kl=self.kl, anneal=self.anneal)
