"""The built-in MLP's training step on the CPU, written out, in buffers that every step reuses.

Only the first layer's forward product is dense. Every other has a factor that ReLU and dropout
have made mostly zeros, and skips them.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbench.kernels import sparse_products, training
from recbench.kernels.elementwise import activate
from recbench.kernels.embeddings import as_array
from recbench.kernels.sparse_products import NOTHING, padded
from recbench.models.click.neural.adam import FusedAdam
from recbench.models.click.neural.by_autograd import Pass
from recbench.models.click.neural.embedding import Embedded
from recbench.models.click.neural.mlp import Layer, Mlp
from recbench.models.click.neural.network import Network, RandomFeatures
from recbench.models.click.neural.products import MOST_SPARSE_INPUTS, linear
from recbench.models.click.neural.regularisers import SMALLEST_NORM, caps_of


def suits(network: Network) -> bool:
    body = network.body
    return (
        type(network) is Network
        and type(body) is Mlp
        and not body.has_batch_norm
        and all(layer.linear.out_features <= MOST_SPARSE_INPUTS for layer in body.layers)
    )


class ByHand:
    """It takes at most `rows` rows at a time."""

    def __init__(self, network: Network, penalty: float, dtype: torch.dtype, rows: int) -> None:
        assert isinstance(network.body, Mlp)
        self.embedding, self.penalty, self.dtype = network.embedding, penalty, dtype
        self.adam = FusedAdam(network.parameters())
        self.layers = [_Layer(layer) for layer in network.body.layers]
        self.head = _Head(network, rows)
        widths = [self.layers[0].inputs, *(layer.outputs for layer in self.layers)]
        # The joined embeddings and each layer's outputs; and the gradients in them.
        self._values = [padded(rows, width) for width in widths]
        self._gradients = [padded(rows, width) for width in widths]
        self._sums = np.empty((rows, self.embedding.dim), np.float32)
        self._shallow = np.empty(rows, np.float32)

    def backward(self, ids: Tensor, labels: Tensor, share: float) -> Pass:
        """As `ByAutograd.backward`. What it returns is overwritten by the next call."""
        rows = len(ids)
        values, gradients = [v[:rows] for v in self._values], [g[:rows] for g in self._gradients]
        sums, shallow = self._sums[:rows], self._shallow[:rows]
        self.embedding.look_up(ids.numpy(), values[0], sums, shallow)
        for layer in self.layers:
            layer.load_weights()
        self.layers[0].forward_dense(values[0], values[1], self.dtype)
        for at, layer in enumerate(self.layers[1:], 1):
            layer.forward(values[at], values[at + 1])

        loss = self._penalise(values, gradients, share / rows) if self.penalty else 0.0
        slopes = shallow.copy()
        loss += self.head.backward(values[-1], slopes, labels.numpy(), share / rows, gradients[-1])
        for at, layer in reversed(list(enumerate(self.layers))):
            layer.backward(gradients[at + 1], values[at + 1], gradients[at], values[at])
            layer.store_gradients()
        embedded = Embedded(*map(torch.from_numpy, (values[0], sums, shallow)))
        pulled = torch.from_numpy(gradients[0]), torch.from_numpy(slopes)
        return Pass(torch.tensor(loss), embedded, pulled)

    def _penalise(self, values: list[np.ndarray], pulled: list[np.ndarray], share: float) -> float:
        """penalty · (‖g‖ − 1)², where g is a row of ones pulled back through masked weights."""
        pulled = [*pulled[:-1], np.ones((1, self.layers[-1].outputs), np.float32)]
        for at, layer in reversed(list(enumerate(self.layers))):
            layer.pull_back(pulled[at + 1], values[at + 1], pulled[at])
        g = torch.from_numpy(pulled[0])
        norms, weight = torch.linalg.vector_norm(g, dim=1).numpy(), share * self.penalty
        g *= torch.from_numpy(2 * weight * (norms - 1) / np.maximum(norms, SMALLEST_NORM))[:, None]
        # The penalty's gradient goes the other way, and takes the place of what was pulled back.
        for at, layer in enumerate(self.layers):
            layer.add_penalty_gradient(pulled[at + 1], values[at + 1], pulled[at])
            if layer is not self.layers[-1]:
                layer.push_forward(pulled[at], values[at + 1], pulled[at + 1])
        return weight * float(np.square(norms - 1).sum())


class _Layer:
    """A hidden layer's weights as the kernels read them: capped, and rescaled for dropout."""

    def __init__(self, layer: Layer) -> None:
        dense: Any = layer.linear
        self.layer, self.inputs, self.outputs = layer, dense.in_features, dense.out_features
        self.raw, self.weight_grad = as_array(dense.weight), as_array(dense.weight.grad)
        self.raw_bias, self.bias_grad = as_array(dense.bias), as_array(dense.bias.grad)
        self.weight = padded(self.outputs, self.inputs)
        self.transposed = padded(self.inputs, self.outputs)
        threads = torch.get_num_threads()
        self.weight_sums = padded(threads, self.outputs, self.inputs)
        self.bias_sums, self.unused_sums = padded(2, threads, self.outputs)

    def load_weights(self) -> None:
        self.rate, self.shrink = self.layer.rate, 1.0
        for cap in caps_of(self.layer.linear):
            self.left, self.right, self.sigma = cap.iterate(self.raw)
            self.shrink = min(1.0, cap.cap / self.sigma)
        self.scale = self.shrink / (1 - self.rate)
        np.multiply(self.raw, self.scale, out=self.weight[:, : self.inputs])
        self.bias = self.raw_bias / (1 - self.rate)

    def forward_dense(self, inputs: np.ndarray, outputs: np.ndarray, dtype: torch.dtype) -> None:
        rows, weight = (torch.from_numpy(a[:, : self.inputs]) for a in (inputs, self.weight))
        activate(as_array(linear(rows.to(dtype), weight)), self.bias, self.rate, outputs)

    def forward(self, inputs: np.ndarray, outputs: np.ndarray) -> None:
        self.transposed[:, : self.outputs] = self.weight[:, : self.inputs].T
        sparse_products.multiply(inputs, inputs, self.transposed, self.outputs, outputs)
        activate(outputs, self.bias, self.rate, outputs)

    def backward(
        self, gradient: np.ndarray, outputs: np.ndarray, pulled: np.ndarray, inputs: np.ndarray
    ) -> None:
        sums = self.weight_sums, self.bias_sums
        sparse_products.backward(gradient, outputs, self.inputs, self.weight, pulled, inputs, *sums)

    def pull_back(self, gradient: np.ndarray, outputs: np.ndarray, pulled: np.ndarray) -> None:
        sparse_products.multiply(gradient, outputs, self.weight, self.inputs, pulled)

    def push_forward(self, tangent: np.ndarray, outputs: np.ndarray, pushed: np.ndarray) -> None:
        sparse_products.dots(tangent, self.weight, self.inputs, outputs, pushed)

    def add_penalty_gradient(
        self, pulled: np.ndarray, outputs: np.ndarray, tangent: np.ndarray
    ) -> None:
        sums = self.weight_sums, self.unused_sums  # g does not depend on the bias
        sparse_products.backward(pulled, outputs, self.inputs, NOTHING, NOTHING, tangent, *sums)

    def store_gradients(self) -> None:
        if self.shrink < 1:  # σ depends on the weights too, through its singular vectors
            along = sum(float(np.vdot(part, self.weight)) for part in self.weight_sums)
            self.weight_grad -= np.outer(self.left * (along / self.sigma), self.right)
        training.collect(self.weight_sums, self.scale, self.weight_grad)
        training.collect(self.bias_sums[:, None], 1 / (1 - self.rate), self.bias_grad[None])


class _Head:
    """The last linear layer and the loss, with the random features before them if there are any."""

    def __init__(self, network: Network, rows: int) -> None:
        head, expand, threads = network.head, network.expand, torch.get_num_threads()
        assert head.weight.grad is not None and head.bias.grad is not None
        self.raw, self.weight_grad = as_array(head.weight)[0], as_array(head.weight.grad)
        self.bias, self.bias_grad = as_array(head.bias), as_array(head.bias.grad)
        self.width = head.in_features
        self.weight, self.phases, self.scale = padded(self.width), NOTHING.ravel(), 1.0
        self.weight_sums, self.cosines = padded(2, threads, self.width)
        if isinstance(expand, RandomFeatures):
            self.phases, self.scale = padded(self.width), expand.scale
            self.phases[: self.width] = as_array(expand.bias)
            self.directions = padded(expand.weight.shape[1], self.width)
            self.directions[:, : self.width] = as_array(expand.weight).T
            self.angles = padded(rows, self.width)

    def backward(
        self,
        hidden: np.ndarray,
        logits: np.ndarray,
        labels: np.ndarray,
        share: float,
        gradient: np.ndarray,
    ) -> float:
        """The loss. Its slopes replace the shallow terms in `logits`, and fill `gradient`."""
        if not len(self.phases):
            return self._read_out(hidden, logits, labels, share, gradient)
        angles = self.angles[: len(hidden)]
        sparse_products.multiply(hidden, hidden, self.directions, self.width, angles)
        loss = self._read_out(angles, logits, labels, share, angles)
        sparse_products.dots(angles, self.directions, self.width, hidden, gradient)
        return loss

    def _read_out(
        self,
        inputs: np.ndarray,
        logits: np.ndarray,
        labels: np.ndarray,
        share: float,
        gradient: np.ndarray,
    ) -> float:
        self.weight[: self.width] = self.raw
        logits += self.bias
        totals = np.zeros((len(self.cosines), 16))  # threads write far enough apart
        training.read_out(
            inputs, self.phases, self.scale, self.weight, logits, labels, share, gradient,
            self.weight_sums, totals, self.cosines,
        )  # fmt: skip
        training.collect(self.weight_sums[:, None], 1.0, self.weight_grad)
        for_bias, loss = totals.sum(0)[:2]
        self.bias_grad += for_bias
        return float(loss)
