"""Preconditioned conjugate gradients for every row, compiled for each width of the factors.

In the Gramian's eigenbasis a row's matrix is A = D + Σ w x xᵀ with D diagonal. So a product with A
is one sweep over the row's entries, and dividing by D is a good preconditioner.

A sweep takes four entries at a time. It scores them (x·p), and adds the weighted x of the entries
that it scored a little earlier, whose scores are by then ready.
"""

from typing import Any

import numpy as np
from numba import njit, prange

from recbench.kernels.simd import (
    INNER,
    LANES,
    element,
    floats_in,
    four_totals,
    load,
    prefetch,
    store,
    total,
    zeros,
)

# Both bound r·D⁻¹r, the size of the residual: relative to its start, and short of giving 0/0.
CONVERGED = np.float32(1e-13)
NEGLIGIBLE = np.float32(1e-30)
LAG = 8
PREFETCHED_ENTRIES = 64


@njit(forceinline=True, **INNER)
def _four_scores(width: Any, x: Any, offsets: Any, k: int, vector: Any) -> Any:
    return four_totals(
        load(x, element(offsets, k), width) * vector,
        load(x, element(offsets, k + 1), width) * vector,
        load(x, element(offsets, k + 2), width) * vector,
        load(x, element(offsets, k + 3), width) * vector,
    )


@njit(forceinline=True, **INNER)
def _four_combined(width: Any, x: Any, offsets: Any, k: int, amounts: Any) -> Any:
    return (
        load(x, element(offsets, k), width) * element(amounts, k)
        + load(x, element(offsets, k + 1), width) * element(amounts, k + 1)
        + load(x, element(offsets, k + 2), width) * element(amounts, k + 2)
        + load(x, element(offsets, k + 3), width) * element(amounts, k + 3)
    )


@njit(**INNER)
def _solve_share(
    width: Any, spans: Any, indptr: Any, indices: Any, y: Any, x: Any, spectrum: Any,
    gram_weight: Any, row_weight: Any, column_weight: Any, ridge: Any, steps: int, shift: Any,
    errors: Any, column_errors: Any, offsets: Any, scratch: Any,
) -> None:  # fmt: skip
    weights, row_errors, scores, amounts = scratch[0], scratch[1], scratch[2], scratch[3]
    size, tracks_errors = floats_in(width), len(errors) > 0 or len(column_errors) > 0
    for span in range(len(spans)):
        for row in range(spans[span, 0], spans[span, 1]):
            start, end = indptr[row], indptr[row + 1]
            count, weight = end - start, row_weight[row]
            for k in range(count):
                column = element(indices, start + k)
                offsets[k], weights[k] = column * size, weight * element(column_weight, column)
            # The last four are filled up with entries that have no weight.
            store(weights, count, zeros(4))
            lagging = max(0, (count + 3) // 4 * 4 - LAG)
            if len(errors):
                for k in range(count):
                    row_errors[k] = element(errors, start + k)
                store(row_errors, count, zeros(4))

            # r = Σ w (target - x·y) x - D y + shift
            solution = load(y, row * size, width) if count or not steps else zeros(width)
            diagonal = load(spectrum, 0, width) * gram_weight[row] + ridge[row]
            residual = load(shift, row * size, width) if len(shift) else zeros(width)
            residual = residual - diagonal * solution
            for k in range(0, count, 4):
                targets = load(row_errors, k, 4) if len(errors) else zeros(4) + 1
                missed = targets - _four_scores(width, x, offsets, k, solution)
                store(row_errors, k, missed)
                store(amounts, k, missed * load(weights, k, 4))
                if k >= LAG:
                    residual = residual + _four_combined(width, x, offsets, k - LAG, amounts)
            for k in range(lagging, count, 4):
                residual = residual + _four_combined(width, x, offsets, k, amounts)
            if len(shift):
                store(shift, row * size, residual)

            inverse = 1 / diagonal
            direction = residual * inverse
            remaining = total(residual * direction)
            enough = max(remaining * CONVERGED, NEGLIGIBLE)
            ahead, horizon = end, min(end + PREFETCHED_ENTRIES, len(indices) - 1)
            for step in range(steps):
                if remaining <= enough:
                    break
                # The last step needs only the curvature pᵀAp, not the product Ap.
                goes_on = step < steps - 1
                product = diagonal * direction
                curvature, observed = total(product * direction), zeros(4)
                for k in range(0, count, 4):
                    # These sweeps hit the cache, which leaves memory free to fetch the next rows.
                    if ahead < horizon:
                        prefetch(x, element(indices, ahead) * size, width)
                        prefetch(x, element(indices, ahead + 1) * size, width)
                        ahead += 2
                    along = _four_scores(width, x, offsets, k, direction)
                    weighted = along * load(weights, k, 4)
                    observed = observed + weighted * along
                    store(scores, k, along)
                    store(amounts, k, weighted)
                    if goes_on and k >= LAG:
                        product = product + _four_combined(width, x, offsets, k - LAG, amounts)
                distance = remaining / (curvature + total(observed))
                solution = solution + direction * distance
                if tracks_errors:
                    for k in range(0, count, LANES):
                        moved = load(scores, k, LANES) * distance
                        store(row_errors, k, load(row_errors, k, LANES) - moved)
                if goes_on:
                    for k in range(lagging, count, 4):
                        product = product + _four_combined(width, x, offsets, k, amounts)
                    residual = residual - product * distance
                    preconditioned = residual * inverse
                    before, remaining = remaining, total(residual * preconditioned)
                    direction = preconditioned + direction * (remaining / before)
            store(y, row * size, solution)

            if len(errors):
                for k in range(count):
                    errors[np.uint64(start + k)] = row_errors[k]
            if len(column_errors):
                for k in range(count):
                    column_errors[element(indices, start + k)] += row_errors[k] * row_errors[k]


@njit(cache=True, parallel=True)
def solve_rows(
    width: Any, spans: Any, indptr: Any, indices: Any, y: Any, x: Any, spectrum: Any,
    gram_weight: Any, row_weight: Any, column_weight: Any, ridge: Any, steps: int, shift: Any,
    errors: Any, column_errors: Any, offsets: Any, scratch: Any,
) -> None:  # fmt: skip
    """See `Solver.solve`. An absent array is empty, and `shift` receives the first residuals.

    `spans`, `column_errors`, `offsets` and `scratch` have a part for each thread.
    """
    for thread in prange(len(spans)):
        _solve_share(
            width, spans[thread], indptr, indices, y, x, spectrum, gram_weight, row_weight,
            column_weight, ridge, steps, shift, errors, column_errors[thread], offsets[thread],
            scratch[thread],
        )  # fmt: skip
