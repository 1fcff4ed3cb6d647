"""Mult-VAE (Liang, Krishnan, Hoffman and Jebara 2018): a variational autoencoder of a user's
items, with a multinomial likelihood."""

from typing import ClassVar, Self

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional

from recbench.models.neural.products import linear
from recbench.models.ranking.base import LARGEST, chosen
from recbench.models.ranking.neural.base import NeuralRecommender
from recbench.models.ranking.neural.batches import Batch
from recbench.models.ranking.neural.multinomial import log_probabilities
from recbench.options import Span


class Autoencoder(nn.Module):
    def __init__(self, items: int, hidden: int, dim: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        # The first layer has a row for each item, so that a history reads only its own.
        self.items = nn.Parameter(nn.init.xavier_uniform_(torch.empty(items, hidden)))
        self.bias = nn.Parameter(torch.zeros(hidden))
        self.to_code, self.from_code = _layer(hidden, 2 * dim), _layer(dim, hidden)
        self.to_items = _layer(hidden, items)

    def forward(self, batch: Batch) -> Tensor:
        hidden = self.decode(self.encode(batch)[0])
        return linear(hidden, self.to_items.weight, self.to_items.bias)

    def encode(self, batch: Batch) -> tuple[Tensor, ...]:
        """The mean and the log variance of each user's code, from their row at unit length."""
        values = functional.dropout(batch.lengths.rsqrt()[batch.users], self.dropout, self.training)
        # Where the optimiser keeps a gradient in place, a few rows are best added to it alone.
        is_sparse = self.items.grad is not None and len(batch.items) < batch.catalogue
        bags = batch.items, self.items, batch.starts[:-1]
        summed = functional.embedding_bag(
            *bags, mode="sum", sparse=is_sparse, per_sample_weights=values
        )
        hidden = (summed + self.bias).tanh()
        return linear(hidden, self.to_code.weight, self.to_code.bias).chunk(2, 1)

    def decode(self, codes: Tensor) -> Tensor:
        """Up to the last layer, `to_items`."""
        return linear(codes.contiguous(), self.from_code.weight, self.from_code.bias).tanh()


class MultVae(NeuralRecommender):
    if_too_large = "Lower its hidden or batch."
    search_space: ClassVar = {
        "beta": Span(0.01, 1.0),
        "dropout": Span(0.1, 0.8, log=False),
        "lr": Span(3e-4, 5e-3),
    }

    hidden: int = Field(600, ge=1, le=16_384)
    """The width of the encoder's and of the decoder's hidden layer."""
    dim: int | None = Field(None, ge=1, le=2048)
    """The length of a user's code."""
    dropout: float = Field(0.7, ge=0, lt=1)
    """The share of a history that the encoder does not see."""
    beta: float = Field(0.2, ge=0, le=LARGEST)
    """β, the final weight of the KL divergence."""
    anneal: int = Field(0, ge=0, le=10**9)
    """The steps over which that weight rises from 0."""

    def resolved(self, matrix: csr_array) -> Self:
        return super(MultVae, self.with_defaults(dim=200, lr=2e-3, epochs=100)).resolved(matrix)

    def network(self, items: int) -> Autoencoder:
        return Autoencoder(items, self.hidden, chosen(self.dim), self.dropout)

    def losses(self, network: Autoencoder, batch: Batch) -> Tensor:
        """The paper's loss, divided by the user's number of items."""
        mean, log_variance = network.encode(batch)
        hidden = network.decode(mean + torch.randn_like(mean) * (log_variance / 2).exp())
        likelihood = batch.mean_by_user(log_probabilities(hidden, network.to_items, batch))
        divergence = (log_variance.exp() + mean.square() - 1 - log_variance).sum(1) / 2
        beta = self.beta * min(1, (batch.step + 1) / (self.anneal + 1))
        return beta * divergence / batch.lengths - likelihood

    def user_weights(self, lengths: np.ndarray) -> np.ndarray:
        """They undo that division."""
        return lengths


def _layer(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
