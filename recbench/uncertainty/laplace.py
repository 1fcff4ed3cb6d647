"""A Gauss-Newton Laplace posterior: full over the last layer, diagonal over the embeddings."""

import torch
from pydantic import Field
from torch import Tensor

from recbench.models.click.neural.network import Network
from recbench.models.click.neural.sensitivity import Sensitivity, add_by_id
from recbench.options import Span
from recbench.uncertainty.base import Evidence, Method, Networks, Scores, State, probability_of
from recbench.uncertainty.posterior import curvature, logit_variance, precision_term, whitener


class Laplace(Method):
    needs = ("features", "embeddings")
    search_space = {"prior": Span(0.01, 1000.0), "ridge": Span(0.01, 100.0)}  # noqa: RUF012

    prior: float | None = Field(None, gt=0)
    """Prior precision of an embedding. By default the one that training's L2 amounts to."""
    ridge: float = Field(1.0, gt=0)
    """Prior precision of the last layer's weights."""

    def fit(self, networks: Networks, evidence: Evidence) -> State:
        embeddings = EmbeddingCurvature(networks[0])
        last_layer = torch.zeros((), dtype=torch.float64)
        for ids, _ in evidence.train.batches():
            batch = Sensitivity(networks[0], ids)
            embeddings.add(batch)
            last_layer = last_layer + precision_term(batch.logits, batch.features)
        state = embeddings.variances(self.prior or evidence.prior_precision)
        return state | {"whitener": whitener(last_layer, self.ridge)}

    def score(self, networks: Networks, state: State, inputs: Tensor) -> Scores:
        batch = Sensitivity(networks[0], inputs)
        from_last_layer = logit_variance(state["whitener"], batch.features)
        variance = embedding_variance(batch, state) + from_last_layer
        return Scores(probability_of(batch.logits), variance)


class EmbeddingCurvature:
    """The Gauss-Newton diagonal for every id's vector and weight, summed over batches."""

    def __init__(self, network: Network) -> None:
        self.vectors = torch.zeros_like(network.embedding.vectors)
        self.weights = torch.zeros_like(network.embedding.weights)

    def add(self, batch: Sensitivity) -> None:
        bend = curvature(batch.logits)[:, None]
        for_vectors, for_weights = batch.squared_slopes()
        # Padding adds zeros, wherever it is sent.
        places = batch.ids.flatten().clamp(min=0).long()
        add_by_id(self.vectors, places, for_vectors.mul_(bend[..., None]).flatten(0, 1))
        add_by_id(self.weights, places, (for_weights * bend).flatten())

    def variances(self, prior: float) -> State:
        prior = within_float32(prior or 1.0)  # a network trained without L2 implies none
        return {
            "vector_variances": 1 / (self.vectors + prior),
            "weight_variances": 1 / (self.weights + prior),
        }


def within_float32(prior: float) -> float:
    """Beyond these, a variance would be 0 or infinite."""
    return min(max(prior, 1e-30), 1e30)


def embedding_variance(batch: Sensitivity, state: State) -> Tensor:
    return batch.variance(state["vector_variances"], state["weight_variances"])
