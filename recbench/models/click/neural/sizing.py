"""The memory of a network's body, found without allocating it."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn


class BodySize(NamedTuple):
    weights: int
    """In bytes."""
    per_row: int
    """The bytes of activations that a backward pass needs."""
    features: int


def size_of_layers(widths: Sequence[int]) -> BodySize:
    """Of linear layers from each width to the next. A layer keeps its inputs and two outputs."""
    weights = sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))
    return BodySize(4 * weights, 4 * (widths[0] + 3 * sum(widths[1:])), widths[-1])


def measured_size(build: Callable[[int], nn.Module], inputs: int) -> BodySize:
    """Of any body, by running it on torch's meta device, where tensors have only shapes.

    The first call takes seconds, while torch imports that device's operations.
    """
    weights = 0
    try:
        with torch.device("meta"), torch.enable_grad():
            body = build(inputs)
            weights = sum(tensor.nbytes for tensor in body.state_dict().values())
            (few, features), (more, _) = (_saved_bytes(body, rows, inputs) for rows in (2, 3))
    except Exception:
        # A body may read its tensors' values. If it is broken, training will say how.
        return BodySize(weights, 4 * inputs, 0)
    return BodySize(weights, more - few, features)


def _saved_bytes(body: nn.Module, rows: int, inputs: int) -> tuple[int, int]:
    """What autograd keeps of a forward pass, and how many features come out."""
    saved: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> Tensor:
        return saved.setdefault(id(tensor), tensor)

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        features = body(torch.empty(rows, inputs, requires_grad=True))
    return sum(tensor.nbytes for tensor in saved.values()), features.shape[1]
