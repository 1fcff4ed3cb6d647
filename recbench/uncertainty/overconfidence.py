"""Overconfidence: by how much a row's log loss is expected to exceed what its score promises."""

from torch import Tensor

from recbench.uncertainty.base import Networks, Scores, State, probability_of
from recbench.uncertainty.rank_risk import RankRisk


class Overconfidence(RankRisk):
    """A score s promises a loss of its entropy. If the true rate is p, the loss exceeds that by
    (s − p) · logit(s). The estimate of p is rank risk's."""

    def score(self, networks: Networks, state: State, inputs: Tensor) -> Scores:
        logits, truth = self.calibrated(networks, state, inputs)
        probability = probability_of(logits)
        return Scores(probability, (probability - truth) * logits)
