"""Preconditioned conjugate gradients for every row, compiled for each width of the factors.

In the Gramian's eigenbasis a row's matrix is A = D + Σ w x xᵀ with D diagonal. So a product with A
is one sweep over the row's entries, and dividing by D is a good preconditioner.
"""

from typing import Any

import numpy as np
from numba import njit, prange

from recbench.recommenders.solver.simd import (
    INNER,
    LANES,
    floats_in,
    four_totals,
    load,
    prefetch,
    store,
    total,
    zeros,
)

# Both bound r·s, the squared residual: relative to its start, and where float32 would give 0/0.
CONVERGED = np.float32(1e-13)
NEGLIGIBLE = np.float32(1e-30)


@njit(forceinline=True, **INNER)
def _four_scores(width: Any, x: Any, offsets: Any, k: int, vector: Any) -> Any:
    return four_totals(
        load(x, offsets[k], width) * vector,
        load(x, offsets[k + 1], width) * vector,
        load(x, offsets[k + 2], width) * vector,
        load(x, offsets[k + 3], width) * vector,
    )


@njit(forceinline=True, **INNER)
def _four_combined(width: Any, x: Any, offsets: Any, k: int, amounts: Any) -> Any:
    return (
        load(x, offsets[k], width) * amounts[0]
        + load(x, offsets[k + 1], width) * amounts[1]
        + load(x, offsets[k + 2], width) * amounts[2]
        + load(x, offsets[k + 3], width) * amounts[3]
    )


@njit(**INNER)
def _solve_share(
    width: Any, spans: Any, indptr: Any, indices: Any, y: Any, x: Any, spectrum: Any,
    gram_weight: Any, row_weight: Any, column_weight: Any, ridge: Any, steps: int, shift: Any,
    errors: Any, column_errors: Any, offsets: Any, scratch: Any,
) -> None:  # fmt: skip
    weights, row_errors, scores, amounts = scratch[0], scratch[1], scratch[2], scratch[3]
    size, last_entry = floats_in(width), len(indices) - 1
    tracking = len(errors) > 0 or len(column_errors) > 0
    for span in range(len(spans)):
        for row in range(spans[span, 0], spans[span, 1]):
            start, end = indptr[row], indptr[row + 1]
            count, weight = end - start, row_weight[row]
            # Entries are taken four at a time, so the last four are filled up with no weight.
            for k in range(count):
                column = indices[np.uint64(start + k)]
                offsets[k], weights[k] = column * size, weight * column_weight[column]
            store(weights, count, zeros(4))
            if len(errors):
                for k in range(count):
                    row_errors[k] = errors[np.uint64(start + k)]
                store(row_errors, count, zeros(4))

            solution = load(y, row * size, width) if count or not steps else zeros(width)
            diagonal = load(spectrum, 0, width) * gram_weight[row] + ridge[row]
            residual = zeros(width) - diagonal * solution
            if len(shift):
                residual = residual + load(shift, row * size, width)
            for k in range(0, count, 4):
                targets = load(row_errors, k, 4) if len(errors) else zeros(4) + 1
                missed = targets - _four_scores(width, x, offsets, k, solution)
                store(row_errors, k, missed)
                store(amounts, 0, missed * load(weights, k, 4))
                residual = residual + _four_combined(width, x, offsets, k, amounts)
            if len(shift):
                store(shift, row * size, residual)

            inverse = 1 / diagonal
            direction = residual * inverse
            progress = total(residual * direction)
            enough = max(progress * CONVERGED, NEGLIGIBLE)
            ahead = end
            for step in range(steps):
                if progress <= enough:
                    break
                # The last step needs only the curvature pᵀAp, not the product Ap.
                is_last = step == steps - 1
                product = diagonal * direction
                curvature, observed = total(product * direction), zeros(4)
                for k in range(0, count, 4):
                    # These sweeps hit the cache, which leaves memory free to fetch the next rows.
                    prefetch(x, indices[np.uint64(min(ahead, last_entry))] * size, width)
                    prefetch(x, indices[np.uint64(min(ahead + 1, last_entry))] * size, width)
                    ahead += 2
                    along = _four_scores(width, x, offsets, k, direction)
                    weighted = along * load(weights, k, 4)
                    observed = observed + weighted * along
                    store(scores, k, along)
                    if not is_last:
                        store(amounts, 0, weighted)
                        product = product + _four_combined(width, x, offsets, k, amounts)
                distance = progress / (curvature + total(observed))
                solution = solution + direction * distance
                if tracking:
                    for k in range(0, count, LANES):
                        moved = load(scores, k, LANES) * distance
                        store(row_errors, k, load(row_errors, k, LANES) - moved)
                if not is_last:
                    residual = residual - product * distance
                    scaled = residual * inverse
                    before, progress = progress, total(residual * scaled)
                    direction = scaled + direction * (progress / before)
            store(y, row * size, solution)

            if len(errors):
                for k in range(count):
                    errors[np.uint64(start + k)] = row_errors[k]
            if len(column_errors):
                for k in range(count):
                    column_errors[indices[np.uint64(start + k)]] += row_errors[k] * row_errors[k]


@njit(cache=True, parallel=True)
def solve_rows(
    width: Any, spans: Any, indptr: Any, indices: Any, y: Any, x: Any, spectrum: Any,
    gram_weight: Any, row_weight: Any, column_weight: Any, ridge: Any, steps: int, shift: Any,
    errors: Any, column_errors: Any, offsets: Any, scratch: Any,
) -> None:  # fmt: skip
    """See `Solver.solve`. An optional array that is absent is empty."""
    for thread in prange(len(spans)):
        _solve_share(
            width, spans[thread], indptr, indices, y, x, spectrum, gram_weight, row_weight,
            column_weight, ridge, steps, shift, errors, column_errors[thread], offsets[thread],
            scratch[thread],
        )  # fmt: skip
