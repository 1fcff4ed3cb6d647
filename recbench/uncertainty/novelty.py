"""Novelty: how seldom each field shows a value as rare as this row's. See docs/uncertainty.md."""

from itertools import pairwise

import torch
from torch import Tensor

from recbench.models.click.base import layout_of
from recbench.uncertainty.base import Evidence, Method, Networks, Scores, State, probability_of


class Novelty(Method):
    needs = ()

    def fit(self, networks: Networks, evidence: Evidence) -> State:
        assert evidence.counts is not None
        fields = pairwise(layout_of(networks[0]).offsets)
        by_field = [surprises(evidence.counts[start:end]) for start, end in fields]
        # The extra last entry is where padding points.
        return {"surprises": torch.cat([*by_field, evidence.counts.new_zeros(1)])}

    def score(self, networks: Networks, state: State, inputs: Tensor) -> Scores:
        by_column = state["surprises"].take(inputs.long())
        fields = pairwise(layout_of(networks[0]).columns)
        by_field = torch.stack([by_column[:, start:end].amax(1) for start, end in fields], dim=1)
        return Scores(probability_of(networks[0](inputs).logit), by_field.double().sum(1))


def surprises(counts: Tensor) -> Tensor:
    """For each id of one field, -log of the chance that a new row's id is at least as rare.

    Left out of training, an occurrence of an id with count c + 1 would have found it counted c
    times. For c = 0 that is Good and Turing's estimate of the unseen.
    """
    ascending = counts.double().sort().values
    occurrences = torch.cat([ascending.new_zeros(1), ascending.cumsum(0)])
    as_rare = occurrences[torch.searchsorted(ascending, counts.double() + 1, right=True)]
    return ((occurrences[-1] + 1) / (as_rare + 1)).log().float()
