"""How a network's logit responds to its embeddings."""

import numpy as np
import torch
from torch import Tensor

from recbench.ctr import kernels
from recbench.ctr.embedding import Embedding
from recbench.ctr.kernels import as_array
from recbench.ctr.mlp import Mlp
from recbench.ctr.network import Network, Output


def output_and_slopes(network: Network, ids: Tensor) -> tuple[Output, Tensor]:
    """Also the logit's gradient in each field's embedding, as rows by fields × dim."""
    embedding, body = network.embedding, network.body
    joined, sums, shallow = embedding(ids)
    if isinstance(body, Mlp) and not body.has_batch_norm:
        activations = body.activations(joined)
        output = network.read_out(activations[-1], shallow)
        slopes = body.pull_back(activations, network.head.weight[0])
    else:
        with torch.enable_grad():
            logit, features = network.read_out(body(joined.requires_grad_()), shallow)
            (slopes,) = torch.autograd.grad(logit.sum(), joined)
        output = Output(logit.detach(), features.detach())
    if embedding.has_fm:
        slopes.sub_(joined.detach()).unflatten(1, (-1, embedding.dim)).add_(sums[:, None])
    return output, slopes


def squared_slopes(embedding: Embedding, ids: Tensor, slopes: Tensor) -> tuple[Tensor, Tensor]:
    """The squared gradient in the vector and in the weight of each column's id; 0 for padding."""
    widths = torch.from_numpy(np.diff(embedding.columns)).to(ids.device)
    by_column = slopes.unflatten(1, (-1, embedding.dim)).square().repeat_interleave(widths, dim=1)
    for_weights = embedding.shares(ids).square()
    return by_column * for_weights[..., None], for_weights


def add_by_id(totals: Tensor, ids: Tensor, values: Tensor) -> None:
    """Each of the two calls adds in a fixed order on one kind of device only."""
    if totals.is_cpu:
        totals.index_add_(0, ids, values)
    else:
        totals.index_put_((ids,), values, accumulate=True)


def propagate_variance(
    embedding: Embedding, ids: Tensor, slopes: Tensor, vectors: Tensor, weights: Tensor
) -> Tensor:
    """The logit's variance, to first order, if the two tables have these variances."""
    if not ids.is_cpu:
        return propagate_variance_plainly(embedding, ids, slopes, vectors, weights)
    variances = torch.empty(len(ids))
    arrays = map(as_array, (slopes.contiguous(), vectors, weights, variances))
    kernels.propagate_variance(as_array(ids), embedding.columns, *arrays)
    return variances


def propagate_variance_plainly(
    embedding: Embedding, ids: Tensor, slopes: Tensor, vectors: Tensor, weights: Tensor
) -> Tensor:
    for_vectors, for_weights = squared_slopes(embedding, ids, slopes)
    return (for_vectors * vectors[ids]).sum((1, 2)) + (for_weights * weights[ids]).sum(1)
