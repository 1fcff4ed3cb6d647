"""A Gauss-Newton Laplace posterior: full over the last layer, diagonal over the embeddings."""

import torch
from pydantic import Field
from torch import Tensor

from recbench.ctr.network import Network
from recbench.ctr.sensitivity import (
    add_by_id,
    output_and_slopes,
    propagate_variance,
    squared_slopes,
)
from recbench.options import Span
from recbench.uncertainty.base import Evidence, Method, Networks, Scores, State, probability_of
from recbench.uncertainty.posterior import curvature, logit_variance, precision_term, whitener


class Laplace(Method):
    search_space = {"prior": Span(0.01, 1000.0), "ridge": Span(0.01, 100.0)}  # noqa: RUF012

    prior: float | None = Field(None, gt=0)
    """Prior precision of an embedding. By default the one that training's L2 amounts to."""
    ridge: float = Field(1.0, gt=0)
    """Prior precision of the last layer's weights."""

    def fit(self, networks: Networks, evidence: Evidence) -> State:
        embedding = networks[0].embedding
        vectors, weights = torch.zeros_like(embedding.vectors), torch.zeros_like(embedding.weights)
        last_layer = torch.zeros((), dtype=torch.float64)
        for ids, _ in evidence.train.batches():
            (logits, features), slopes = output_and_slopes(networks[0], ids)
            last_layer = last_layer + precision_term(logits, features)
            bend = curvature(logits)[:, None]
            for_vectors, for_weights = squared_slopes(embedding, ids, slopes * bend.sqrt())
            # Padding adds zeros, wherever it is sent.
            places = ids.flatten().clamp(min=0).long()
            add_by_id(vectors, places, for_vectors.flatten(0, 1))
            add_by_id(weights, places, (for_weights * bend).flatten())
        prior = self.prior or evidence.prior_precision or 1.0
        return {
            "vector_variances": 1 / (vectors + prior),
            "weight_variances": 1 / (weights + prior),
            "whitener": whitener(last_layer, self.ridge),
        }

    def score(self, networks: Networks, state: State, inputs: Tensor) -> Scores:
        logits, variance = logit_and_variance(networks[0], state, inputs)
        return Scores(probability_of(logits), variance)


def logit_and_variance(network: Network, state: State, ids: Tensor) -> tuple[Tensor, Tensor]:
    (logits, features), slopes = output_and_slopes(network, ids)
    tables = state["vector_variances"], state["weight_variances"]
    from_embeddings = propagate_variance(network.embedding, ids, slopes, *tables)
    return logits, from_embeddings + logit_variance(state["whitener"], features)
