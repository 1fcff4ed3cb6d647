"""The log probability of each item in a batch's histories, under a softmax over all items."""

from typing import Any

import torch
from torch import Tensor, nn

from recbench.models.neural.products import linear
from recbench.models.ranking.neural.batches import Batch

ITEMS_PER_BLOCK = 4096


def plain_log_probabilities(hidden: Tensor, layer: nn.Linear, batch: Batch) -> Tensor:
    return layer(hidden).log_softmax(1)[batch.users, batch.items]


def log_probabilities(hidden: Tensor, layer: nn.Linear, batch: Batch) -> Tensor:
    """`layer` turns a user's row of `hidden` into a logit for every item."""
    if not hidden.is_cpu or layer.weight.grad is None:
        return plain_log_probabilities(hidden, layer, batch)
    return _ByBlocks.apply(hidden, layer, batch)


class _ByBlocks(torch.autograd.Function):
    """It adds to the layer's gradients in place, a block of items at a time.

    Autograd would make several tensors of the layer's size in every step. On a large catalogue,
    getting that memory from the system takes as long as the products.
    """

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, layer: nn.Linear, batch: Batch) -> Tensor:
        terms = hidden.new_empty(batch.catalogue, len(batch))
        for logits, weight, bias in _blocks(terms, layer.weight, layer.bias[:, None]):
            torch.add(linear(weight, hidden), bias, out=logits)
        own = terms.sub_(terms.amax(0))[batch.items, batch.users]
        sums = terms.exp_().sum(0)
        ctx.save_for_backward(hidden, terms, sums)
        ctx.layer, ctx.batch = layer, batch
        return own - sums.log()[batch.users]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (hidden, terms, sums), layer, batch = ctx.saved_tensors, ctx.layer, ctx.batch
        totals = torch.zeros_like(sums).index_add_(0, batch.users, gradient)
        slopes = terms.mul_(-totals / sums)
        slopes.index_put_((batch.items, batch.users), gradient, accumulate=True)
        layer.bias.grad += slopes.sum(1)
        for_hidden = torch.zeros_like(hidden)
        for own, weight, for_weight in _blocks(slopes, layer.weight, layer.weight.grad):
            for_weight += linear(own, hidden.T)
            for_hidden += linear(own.T, weight.T)
        return for_hidden, None, None


def _blocks(*by_item: Tensor) -> zip:
    return zip(*(tensor.split(ITEMS_PER_BLOCK) for tensor in by_item), strict=True)
