"""The inner loops of `block_products`, which keep a tile of the result in registers."""

from typing import Any

import numpy as np
import torch
from numba import njit
from numba.extending import register_jitable

from recbench.kernels.lanes import never_inline, put
from recbench.kernels.simd import INNER, LANES, element, four_totals, load, store, zeros

DENSE_ROWS = 6  # with 16 columns, 12 of AVX2's 16 registers
TILE, WIDE_TILE = 4 * LANES, 5 * LANES  # enough sums in flight, and few enough for the registers
DOT_COLUMNS = 256  # of a wide matrix at a time, so that they stay in the second cache
ROW_SHIFT, UNIT_BITS = 16, 0xFFFF


@register_jitable(**INNER)
def _tiled(columns: int) -> int:
    """The fewest columns, and no fewer than these, that whole tiles cover."""
    lines = (columns + LANES - 1) // LANES
    while lines < 5 * (lines % 4):
        lines += 1
    return lines * LANES


def padded(*shape: int, make: Any = torch.zeros) -> np.ndarray:
    """Zeros with room for whole tiles. torch starts them on a cache line."""
    # An odd number of lines in a row spreads a column over all of the cache's sets.
    return make(*shape[:-1], _tiled(shape[-1]) | LANES).numpy()


@njit(**INNER)
def sparse_tiles(
    bounds: Any, picks: Any, factors: Any, rows: int, matrix: Any, columns: int, product: Any,
    adds: bool,
) -> None:  # fmt: skip
    """product[i] ← Σ factors[k] · matrix[picks[k]], for k in row i's bounds; or += if `adds`."""
    never_inline()
    width, column, columns = matrix.shape[1], np.intp(0), _tiled(columns)
    while column < columns:
        is_wide = (columns - column) % TILE != 0
        for row in range(rows):
            start = np.intp(element(bounds, row))
            end, at = np.intp(element(bounds, bounds.shape[1] + row)), row * width + column
            if adds and start == end:
                continue
            if is_wide:
                wide = load(product, at, WIDE_TILE) if adds else zeros(WIDE_TILE)
                for k in range(start, end):
                    source = (element(picks, k) & UNIT_BITS) * width + column
                    wide = wide + load(matrix, source, WIDE_TILE) * element(factors, k)
                store(product, at, wide)
            else:
                tile = load(product, at, TILE) if adds else zeros(TILE)
                for k in range(start, end):
                    source = (element(picks, k) & UNIT_BITS) * width + column
                    tile = tile + load(matrix, source, TILE) * element(factors, k)
                store(product, at, tile)
        column += WIDE_TILE if is_wide else TILE


@njit(**INNER)
def dense_tiles(
    values: Any, steps: tuple[int, int], row_list: Any, rows: int, term_list: Any, terms: int,
    matrix: Any, columns: int, product: Any, adds: bool,
) -> None:  # fmt: skip
    """product[i] ← Σ values.flat[i steps[0] + k steps[1]] · matrix[k], for the listed rows i and
    terms k; or += if `adds`."""
    never_inline()
    (across, along), width = steps, matrix.shape[1]
    for column in range(0, columns, LANES):
        for first in range(0, rows, DENSE_ROWS):
            # Past the end of the list, the last row stands in.
            at = (
                element(row_list, first),
                element(row_list, min(first + 1, rows - 1)),
                element(row_list, min(first + 2, rows - 1)),
                element(row_list, min(first + 3, rows - 1)),
                element(row_list, min(first + 4, rows - 1)),
                element(row_list, min(first + 5, rows - 1)),
            )
            a = b = c = d = e = f = zeros(LANES)
            if adds:
                a = load(product, at[0] * width + column, LANES)
                b = load(product, at[1] * width + column, LANES)
                c = load(product, at[2] * width + column, LANES)
                d = load(product, at[3] * width + column, LANES)
                e = load(product, at[4] * width + column, LANES)
                f = load(product, at[5] * width + column, LANES)
            for term in range(terms):
                k = element(term_list, term)
                weights = load(matrix, k * width + column, LANES)
                a = a + weights * element(values, at[0] * across + k * along)
                b = b + weights * element(values, at[1] * across + k * along)
                c = c + weights * element(values, at[2] * across + k * along)
                d = d + weights * element(values, at[3] * across + k * along)
                e = e + weights * element(values, at[4] * across + k * along)
                f = f + weights * element(values, at[5] * across + k * along)
            store(product, at[0] * width + column, a)
            store(product, at[1] * width + column, b)
            store(product, at[2] * width + column, c)
            store(product, at[3] * width + column, d)
            store(product, at[4] * width + column, e)
            store(product, at[5] * width + column, f)


@njit(**INNER)
def dots(vectors: Any, rows: int, matrix: Any, columns: int, active: Any, product: Any) -> None:
    """product ← vectors @ matrixᵀ at the active places. The others are left as they are."""
    never_inline()
    bounds, picks, totals, width = active.bounds, active.picks, active.factors, matrix.shape[1]
    for first in range(0, columns, DOT_COLUMNS):
        for row in range(rows):
            last = element(bounds, bounds.shape[1] + row) - 1
            # Four units at a time; past the end of the list, the last stands in.
            for k in range(element(bounds, row), last + 1, 4):
                a_at = (element(picks, k) & UNIT_BITS) * width
                b_at = (element(picks, min(k + 1, last)) & UNIT_BITS) * width
                c_at = (element(picks, min(k + 2, last)) & UNIT_BITS) * width
                d_at = (element(picks, min(k + 3, last)) & UNIT_BITS) * width
                a = b = c = d = zeros(LANES)
                for column in range(first, min(first + DOT_COLUMNS, columns), LANES):
                    vector = load(vectors, row * width + column, LANES)
                    a = a + vector * load(matrix, a_at + column, LANES)
                    b = b + vector * load(matrix, b_at + column, LANES)
                    c = c + vector * load(matrix, c_at + column, LANES)
                    d = d + vector * load(matrix, d_at + column, LANES)
                store(totals, k, four_totals(a, b, c, d))
        for k in range(element(bounds, bounds.shape[1] + rows - 1)):
            pick = element(picks, k)
            place = (pick >> ROW_SHIFT) * product.shape[1] + (pick & UNIT_BITS)
            put(product, place, element(totals, k) + (element(product, place) if first else 0))
