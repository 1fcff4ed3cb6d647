"""Matrix products that skip the units which ReLU and dropout have zeroed: about four in five.

`active` is a layer's output, of which only the pattern of zeros matters. A kernel lists the active
units of a block of rows, then sums the rows of the other matrix that they pick, in registers, a
tile of columns at a time. Each thread takes an equal share of the rows.
"""

from typing import Any

import numpy as np
import torch
from numba import njit, prange

from recbench.kernels import lanes
from recbench.kernels.embeddings import kernel
from recbench.kernels.lanes import append_nonzero, put
from recbench.kernels.simd import INNER, LANES, element, four_totals, load, store, zeros

BLOCK_ROWS = 128
LIST_ROOM = BLOCK_ROWS + LANES  # a power of two would put every unit's list in one cache set
TILE, WIDE_TILE = 4 * LANES, 5 * LANES  # enough sums in flight, and few enough for 16 registers
DOT_COLUMNS = 256  # of a wide matrix at a time, so that they stay in the second cache
NOTHING = np.zeros((0, 0), np.float32)


def tiled(columns: int) -> int:
    """The fewest columns, and no fewer than these, that whole tiles cover."""
    lines = -(-columns // LANES)
    while lines < 5 * (lines % 4):
        lines += 1
    return lines * LANES


def padded(*shape: int, make: Any = torch.zeros) -> np.ndarray:
    """A matrix that the kernels may read or write in tiles. torch starts it on a cache line."""
    # An odd number of lines in a row spreads a column over all of the cache's sets.
    return make(*shape[:-1], tiled(shape[-1]) | LANES).numpy()


def multiply(
    values: np.ndarray, active: np.ndarray, matrix: np.ndarray, columns: int, product: np.ndarray
) -> None:
    """product ← (values where active) @ matrix. `values` may be one row for all."""
    backward(values, active, columns, matrix, product, NOTHING, NOTHING[None], NOTHING)


def backward(
    values: np.ndarray,
    active: np.ndarray,
    columns: int,
    matrix: np.ndarray,
    product: np.ndarray,
    inputs: np.ndarray,
    outer_sums: np.ndarray,
    sums: np.ndarray,
) -> None:
    """With D = (values where active): product ← D @ matrix, outer_sums += Dᵀ @ inputs, and
    sums += D's column sums. An empty `product` skips the first, and empty `inputs` the others.

    The two sums hold a part for each thread. `matrix`, `product`, `inputs` and `outer_sums` must be
    `padded` from this many columns.
    """
    parts = len(outer_sums) if len(inputs) else torch.get_num_threads()
    lists = _room_for_lists(parts, active.shape[1])
    _backward(values, active, tiled(columns), matrix, product, inputs, outer_sums, sums, *lists)


def dots(
    vectors: np.ndarray, matrix: np.ndarray, columns: int, active: np.ndarray, product: np.ndarray
) -> None:
    """product ← vectors @ matrixᵀ where active, and 0 elsewhere. All but `active` are `padded`."""
    starts, picks, factors = _room_for_lists(torch.get_num_threads(), active.shape[1])
    _dots(vectors, matrix, -(-columns // LANES) * LANES, active, product, starts, picks, factors)


def _room_for_lists(parts: int, units: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each thread, a list for every row of a block, and one for every unit."""
    shape = parts, 2, (units + LANES) * LIST_ROOM
    starts = np.empty((parts, 3, max(units, BLOCK_ROWS) + LANES), np.intp)
    return starts, np.empty(shape, np.int32), np.empty(shape, np.float32)


@njit(**INNER)
def _list_by_row(active: Any, first: int, last: int, starts: Any, units: Any) -> None:
    """The active units of row first + i become `units[starts[i] : starts[i + 1]]`."""
    count, width = np.intp(0), active.shape[1]
    for row in range(first, last):
        put(starts, row - first, count)
        for at in range(0, width, LANES):
            count = append_nonzero(units, count, lanes.load(active, row, at, width - at), at)
    put(starts, last - first, count)


@njit(**INNER)
def _sum_rows(
    lists: int, starts: Any, ends: Any, picks: Any, factors: Any, matrix: Any, columns: int,
    result: Any, first: int, adds: bool,
) -> None:  # fmt: skip
    """result[first + i] = Σ factors[k] · matrix[picks[k]] for starts[i] <= k < ends[i]; or +=."""
    width, column = matrix.shape[1], np.intp(0)
    while column < columns:
        is_wide = (columns - column) % TILE != 0
        for i in range(lists):
            start, end, at = element(starts, i), element(ends, i), (first + i) * width + column
            if adds and start == end:
                continue
            if is_wide:
                wide = load(result, at, WIDE_TILE) if adds else zeros(WIDE_TILE)
                for k in range(start, end):
                    wide_row = load(matrix, element(picks, k) * width + column, WIDE_TILE)
                    wide = wide + wide_row * element(factors, k)
                store(result, at, wide)
            else:
                tile = load(result, at, TILE) if adds else zeros(TILE)
                for k in range(start, end):
                    row = load(matrix, element(picks, k) * width + column, TILE)
                    tile = tile + row * element(factors, k)
                store(result, at, tile)
        column += WIDE_TILE if is_wide else TILE


@njit(**INNER)
def _backward_part(
    part: int, values: Any, active: Any, columns: int, matrix: Any, product: Any, inputs: Any,
    outer_sums: Any, sums: Any, bounds: Any, picks: Any, factors: Any,
) -> None:  # fmt: skip
    row_starts, unit_starts, unit_ends = bounds[part, 0], bounds[part, 1], bounds[part, 2]
    units, by_row, rows, by_unit = (
        picks[part, 0],
        factors[part, 0],
        picks[part, 1],
        factors[part, 1],
    )
    apart, width = values.shape[1] if len(values) > 1 else 0, outer_sums.shape[1]
    end = len(active) * (part + 1) // len(bounds)
    for first in range(len(active) * part // len(bounds), end, BLOCK_ROWS):
        count = min(BLOCK_ROWS, end - first)
        _list_by_row(active, first, first + count, row_starts, units)
        for i in range(count):
            for k in range(element(row_starts, i), element(row_starts, i + 1)):
                put(by_row, k, element(values, (first + i) * apart + element(units, k)))
        if len(product):
            _sum_rows(
                count, row_starts, row_starts[1:], units, by_row, matrix, columns, product, first,
                np.bool_(False),
            )  # fmt: skip
        if not len(inputs):
            continue
        for unit in range(width):
            unit_starts[unit] = unit_ends[unit] = unit * LIST_ROOM
        for i in range(count):
            for k in range(element(row_starts, i), element(row_starts, i + 1)):
                picked, value = element(units, k), element(by_row, k)
                place, at = element(unit_ends, picked), part * sums.shape[1] + picked
                put(unit_ends, picked, place + 1)
                put(rows, place, first + i)
                put(by_unit, place, value)
                put(sums, at, element(sums, at) + value)
        _sum_rows(
            width, unit_starts, unit_ends, rows, by_unit, inputs, columns, outer_sums[part],
            np.intp(0), np.bool_(True),
        )  # fmt: skip


@kernel
def _backward(
    values: Any, active: Any, columns: int, matrix: Any, product: Any, inputs: Any,
    outer_sums: Any, sums: Any, bounds: Any, picks: Any, factors: Any,
) -> None:  # fmt: skip
    for part in prange(len(bounds)):
        _backward_part(
            np.intp(part), values, active, columns, matrix, product, inputs, outer_sums, sums,
            bounds, picks, factors,
        )  # fmt: skip


@njit(**INNER)
def _dots_part(
    part: int, vectors: Any, matrix: Any, columns: int, active: Any, product: Any, bounds: Any,
    picks: Any, factors: Any,
) -> None:  # fmt: skip
    starts, units, totals, width = bounds[part, 0], picks[part, 0], factors[part, 0], len(matrix[0])
    end = len(active) * (part + 1) // len(bounds)
    for first in range(len(active) * part // len(bounds), end, BLOCK_ROWS):
        count = min(BLOCK_ROWS, end - first)
        _list_by_row(active, first, first + count, starts, units)
        for at in range(first * product.shape[1], (first + count) * product.shape[1], LANES):
            store(product, at, zeros(LANES))
        for start in range(0, columns, DOT_COLUMNS):
            for i in range(count):
                row, last = first + i, element(starts, i + 1) - 1
                # Four units at a time; past the end of the list, the last stands in.
                for k in range(element(starts, i), last + 1, 4):
                    a_at = element(units, k) * width
                    b_at = element(units, min(k + 1, last)) * width
                    c_at = element(units, min(k + 2, last)) * width
                    d_at = element(units, min(k + 3, last)) * width
                    a = b = c = d = zeros(LANES)
                    for column in range(start, min(start + DOT_COLUMNS, columns), LANES):
                        vector = load(vectors, row * width + column, LANES)
                        a = a + vector * load(matrix, a_at + column, LANES)
                        b = b + vector * load(matrix, b_at + column, LANES)
                        c = c + vector * load(matrix, c_at + column, LANES)
                        d = d + vector * load(matrix, d_at + column, LANES)
                    store(totals, k, four_totals(a, b, c, d))
                for k in range(element(starts, i), last + 1):
                    at = row * product.shape[1] + element(units, k)
                    put(product, at, element(product, at) + element(totals, k))


@kernel
def _dots(
    vectors: Any, matrix: Any, columns: int, active: Any, product: Any, bounds: Any, picks: Any,
    factors: Any,
) -> None:  # fmt: skip
    for part in prange(len(bounds)):
        _dots_part(np.intp(part), vectors, matrix, columns, active, product, bounds, picks, factors)
