"""The ends of a hand-written training step: the head with its loss, and Adam on dense weights."""

import math
from typing import Any

import numpy as np
from numba import njit, prange

from recbench.kernels.elementwise import cosine_of_turns
from recbench.kernels.embeddings import BETA1, BETA2, EPSILON, FLUSH, kernel
from recbench.kernels.simd import INNER, LANES, load, store, total, zeros

serial_kernel = njit(cache=True, error_model="numpy")


@njit(**INNER)
def _read_out_part(
    part: int, inputs: Any, phases: Any, scale: float, weight: Any, logits: Any, labels: Any,
    share: float, gradient: Any, weight_sums: Any, totals: Any, cosines: Any,
) -> None:  # fmt: skip
    parts, width = weight_sums.shape
    features, mine = cosines if len(phases) else inputs, part * width
    for row in range(len(labels) * part // parts, len(labels) * (part + 1) // parts):
        start = row * width
        source = mine if len(phases) else start
        for at in range(0, len(phases), LANES):
            turns = (load(inputs, start + at, LANES) + load(phases, at, LANES)) * (0.5 / math.pi)
            store(cosines, mine + at, cosine_of_turns(turns) * scale)
            # The cosine's slope is the cosine a quarter of a turn further on.
            store(gradient, start + at, cosine_of_turns(turns + 0.25) * scale)
        deep = zeros(LANES)
        for at in range(0, width, LANES):
            deep = deep + load(features, source + at, LANES) * load(weight, at, LANES)
        logit = np.float64(total(deep) + logits[row])
        odds = math.exp(-abs(logit))
        slope = share * ((1.0 if logit > 0 else odds) / (1 + odds) - labels[row])
        logits[row] = slope
        totals[part, 0] += slope
        totals[part, 1] += share * (logit * ((logit > 0) - labels[row]) + math.log(1 + odds))
        for at in range(0, width, LANES):
            weighted = load(features, source + at, LANES) * slope
            store(weight_sums, mine + at, load(weight_sums, mine + at, LANES) + weighted)
            pulled = load(weight, at, LANES) * slope
            if len(phases):
                pulled = pulled * load(gradient, start + at, LANES)
            store(gradient, start + at, pulled)


@kernel
def read_out(
    inputs: Any, phases: Any, scale: float, weight: Any, logits: Any, labels: Any, share: float,
    gradient: Any, weight_sums: Any, totals: Any, cosines: Any,
) -> None:  # fmt: skip
    """The head, and `share` times the summed log loss, forwards and backwards.

    The features are `inputs` or, given `phases`, scale · cos(inputs + phases), for which `cosines`
    is room. `logits` holds the logit's other terms, and is left with the loss's slope in it.
    `gradient` gets that in `inputs`. Each thread adds the gradient in `weight` to its row of
    `weight_sums`, and that in the bias and the loss itself to its row of `totals`.
    """
    for part in prange(len(totals)):
        _read_out_part(
            np.intp(part), inputs, phases, scale, weight, logits, labels, share, gradient,
            weight_sums, totals, cosines,
        )  # fmt: skip


@serial_kernel
def collect(parts: np.ndarray, scale: float, gradient: np.ndarray) -> None:
    """Move scale times the sum of the threads' parts, which may be wider, into `gradient`."""
    factor = np.float32(scale)
    for part in range(len(parts)):
        for row in range(len(gradient)):
            source, target = parts[part, row], gradient[row]
            for column in range(len(target)):
                target[column] += factor * source[column]
                source[column] = 0


@serial_kernel
def adam(
    values: np.ndarray, gradient: np.ndarray, means: np.ndarray, squares: np.ndarray, lr: float,
    steps: int,
) -> None:  # fmt: skip
    """One step of torch's Adam on flat arrays. It clears `gradient`."""
    step_size = np.float32(lr / (1 - math.pow(BETA1, steps)))
    correction = np.float32(1 / math.sqrt(1 - math.pow(BETA2, steps)))
    for at in range(len(values)):
        slope = gradient[at]
        mean = np.float32(BETA1) * means[at] + np.float32(1 - BETA1) * slope
        square = np.float32(BETA2) * squares[at] + np.float32(1 - BETA2) * slope * slope
        values[at] -= step_size * mean / (np.sqrt(square) * correction + np.float32(EPSILON))
        means[at], squares[at], gradient[at] = mean + FLUSH - FLUSH, square, 0
