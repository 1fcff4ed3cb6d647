"""The built-in MLP's training step on the CPU, by kernels, in buffers that every step reuses."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from recbench.kernels import weights
from recbench.kernels.block_products import BLOCK_ROWS, Active
from recbench.kernels.bundles import table_of
from recbench.kernels.elementwise import draw_dropout
from recbench.kernels.embeddings import as_array
from recbench.kernels.mlp_step import HeadArrays, LayerArrays, forward_and_backward
from recbench.kernels.tiles import padded
from recbench.models.click.neural.adam import FusedAdam
from recbench.models.click.neural.by_autograd import Pass
from recbench.models.click.neural.embedding import Embedded
from recbench.models.click.neural.mlp import Layer, Mlp
from recbench.models.click.neural.network import Network, RandomFeatures
from recbench.models.click.neural.products import MOST_SPARSE_INPUTS, linear
from recbench.models.click.neural.regularisers import cap_of

MOST_JOINED = 2048  # each thread has its own copy of the first layer's gradient
NO_PRODUCT = np.zeros((0, 0), np.float32)


def suits(network: Network) -> bool:
    body = network.body
    return (
        type(network) is Network
        and type(body) is Mlp
        and not body.has_batch_norm
        and body.layers[0].linear.in_features <= MOST_JOINED
        and all(layer.linear.out_features <= MOST_SPARSE_INPUTS for layer in body.layers)
    )


class ByHand:
    """It takes at most `rows` rows at a time. Only the first layer's forward product is dense, so
    only that one is taken in bf16; the others gain more by skipping zeros in float32."""

    def __init__(self, network: Network, penalty: float, dtype: torch.dtype, rows: int) -> None:
        assert isinstance(network.body, Mlp)
        self.embedding, self.penalty, self.dtype = network.embedding, float(penalty), dtype
        self.adam = FusedAdam(network.parameters())
        # A thread with less than a block would save less than adding up its gradients costs.
        threads = min(torch.get_num_threads(), math.ceil(rows / BLOCK_ROWS))
        self.layers = [_Layer(layer, threads) for layer in network.body.layers]
        self.head = _Head(network, threads)
        units = [len(layer.weight) for layer in self.layers]
        inputs = len(self.layers[0].transposed)
        self._actives = [[*map(Active.room, (*units, max(inputs, *units)))] for _ in range(threads)]
        self._tables = (
            np.stack(
                [table_of([layer.arrays[t] for layer in self.layers]) for t in range(threads)]
            ),
            np.stack([*map(table_of, self._actives)]),
            table_of(self.head.arrays),
        )
        self._joined, self._gradient = padded(2, rows, inputs)
        self._sums = np.empty((rows, self.embedding.dim), np.float32)
        self._losses = np.empty(threads)

    def backward(self, ids: Tensor, labels: Tensor, share: float) -> Pass:
        """As `ByAutograd.backward`. The next call overwrites what it returns."""
        joined, gradient, sums = (a[: len(ids)] for a in (self._joined, self._gradient, self._sums))
        shallow = np.empty(len(ids), np.float32)
        self.embedding.look_up(ids.numpy(), joined, sums, shallow)
        dropouts = np.array([layer.prepare() for layer in self.layers])
        product = NO_PRODUCT if self.dtype == torch.float32 else self._first_product(joined)
        logits = shallow + self.head.prepare()
        forward_and_backward(
            *self._tables, dropouts, joined, product, logits, labels.numpy(), share / len(ids),
            self.penalty, self.head.features, gradient, self._losses,
        )  # fmt: skip
        for layer in self.layers:
            layer.store_gradients()
        self.head.store_gradients(logits)
        embedded = Embedded(*map(torch.from_numpy, (joined, sums, shallow)))
        gradients = torch.from_numpy(gradient), torch.from_numpy(logits)
        return Pass(float(self._losses.sum()), embedded, gradients)

    def _first_product(self, joined: np.ndarray) -> np.ndarray:
        first = self.layers[0]
        rows, weight = (
            torch.from_numpy(a[:, : len(first.transposed)]) for a in (joined, first.weight)
        )
        return linear(rows.to(self.dtype), weight).float().numpy()


class _Parameters:
    """A linear layer's weights and their gradients, and a part of those for each thread."""

    def __init__(self, dense: nn.Linear, threads: int) -> None:
        assert dense.weight.grad is not None and dense.bias.grad is not None
        self.raw, self.raw_bias = as_array(dense.weight), as_array(dense.bias)[None]
        self.gradient, self.bias_gradient = as_array(dense.weight.grad), as_array(dense.bias.grad)
        self.weight, self.weight_sums = padded(*self.raw.shape), padded(threads, *self.raw.shape)


class _Layer(_Parameters):
    def __init__(self, layer: Layer, threads: int) -> None:
        super().__init__(layer.linear, threads)
        self.dense, self.dropout, (units, inputs) = layer.linear, layer.dropout, self.raw.shape
        self.transposed, self.bias = padded(inputs, units), padded(1, units)
        self.bias_sums, self.right = padded(threads, 2, units), np.empty(inputs, np.float32)
        shared = self.weight, self.transposed, self.bias
        self.arrays = [
            LayerArrays(*shared, *padded(2, BLOCK_ROWS, units), *sums)
            for sums in zip(self.weight_sums, self.bias_sums, strict=True)
        ]

    def prepare(self) -> tuple[int, int]:
        """Cap the weights and rescale them for dropout, whose seed and threshold this returns."""
        rate = self.dropout.p if self.dropout.training else 0.0
        self.rescale, self.shrink = 1 / (1 - rate), 1.0
        if cap := cap_of(self.dense):
            self.left = cap.left.numpy()
            self.sigma = weights.power_step(self.raw, self.left, self.right)
            self.shrink = min(1.0, cap.cap / self.sigma)
        weights.lay_out(self.raw, self.shrink * self.rescale, self.weight, self.transposed)
        np.multiply(self.raw_bias, self.rescale, out=self.bias[:, : len(self.weight)])
        return draw_dropout(rate)

    def store_gradients(self) -> None:
        scale = self.shrink * self.rescale
        along = weights.collect(self.weight_sums, scale, self.gradient, self.weight)
        if self.shrink < 1:  # σ depends on the weights too, through its singular vectors
            weights.add_outer(self.left, self.right, -along / self.sigma, self.gradient)
        weights.collect(self.bias_sums, self.rescale, self.bias_gradient[None], self.bias)


class _Head(_Parameters):
    def __init__(self, network: Network, threads: int) -> None:
        super().__init__(network.head, threads)
        self.features = features = network.head.in_features
        directions, phases, angles = padded(0, features), padded(1, features), 0
        if isinstance(network.expand, RandomFeatures):
            directions, angles = padded(network.expand.weight.shape[1], features), BLOCK_ROWS
            directions[:, :features] = as_array(network.expand.weight).T
            phases[:, :features] = as_array(network.expand.bias)
        shared = self.weight, directions, phases
        self.arrays = [
            HeadArrays(*shared, padded(angles, features), padded(1, features), sums)
            for sums in self.weight_sums
        ]

    def prepare(self) -> np.float32:
        """Returns the bias."""
        self.weight[:, : self.features] = self.raw
        return self.raw_bias[0, 0]

    def store_gradients(self, slopes: np.ndarray) -> None:
        weights.collect(self.weight_sums, 1.0, self.gradient, self.weight)
        self.bias_gradient += slopes.sum()
