"""A Gauss-Newton Laplace posterior: full over the last layer, diagonal over the embeddings."""

import torch
from pydantic import Field
from torch import Tensor

from recbench.ctr.sensitivity import Sensitivity, add_by_id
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
            batch = Sensitivity(networks[0], ids)
            last_layer = last_layer + precision_term(batch.logits, batch.features)
            bend = curvature(batch.logits)[:, None]
            for_vectors, for_weights = batch.squared_slopes()
            # Padding adds zeros, wherever it is sent.
            places = ids.flatten().clamp(min=0).long()
            add_by_id(vectors, places, for_vectors.mul_(bend[..., None]).flatten(0, 1))
            add_by_id(weights, places, (for_weights * bend).flatten())
        prior = self.prior or evidence.prior_precision or 1.0
        return {
            "vector_variances": 1 / (vectors + prior),
            "weight_variances": 1 / (weights + prior),
            "whitener": whitener(last_layer, self.ridge),
        }

    def score(self, networks: Networks, state: State, inputs: Tensor) -> Scores:
        batch = Sensitivity(networks[0], inputs)
        return Scores(probability_of(batch.logits), posterior_variance(batch, state))


def posterior_variance(batch: Sensitivity, state: State) -> Tensor:
    from_embeddings = batch.variance(state["vector_variances"], state["weight_variances"])
    return from_embeddings + logit_variance(state["whitener"], batch.features)
