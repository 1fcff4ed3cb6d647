"""Matrix products on a block of rows, most of which skip the units that ReLU and dropout have
zeroed: about four in five.

A block's active units are listed once. A product then sums the rows of the other matrix that they
pick, in registers, a tile of columns at a time. What is read or written in tiles must be `padded`.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import njit, prange
from numba.extending import register_jitable

from recbench.kernels import lanes
from recbench.kernels.bundles import reader_of, table_of
from recbench.kernels.embeddings import kernel
from recbench.kernels.lanes import append_nonzero, put
from recbench.kernels.simd import INNER, LANES, element, four_totals, load, store, zeros

DENSE_ROWS = 6  # with 16 columns, 12 of AVX2's 16 registers
BLOCK_ROWS = 21 * DENSE_ROWS
LIST_ROOM = 9 * LANES  # a block's rows; an odd number of lines, as in `padded`
TILE, WIDE_TILE = 4 * LANES, 5 * LANES  # enough sums in flight, and few enough for the registers
DOT_COLUMNS = 256  # of a wide matrix at a time, so that they stay in the second cache
ROW_SHIFT, UNIT_BITS = 16, 0xFFFF


class Lists(NamedTuple):
    """Sparse rows: row i's entries lie between `bounds[0, i]` and `bounds[1, i]`."""

    bounds: np.ndarray
    picks: np.ndarray
    """Each entry's column; in lists by row, with the row in the upper bits."""
    factors: np.ndarray

    @classmethod
    def for_units(cls, units: int) -> "Lists":
        """Room for a block, by row or by unit."""
        shape = units + LANES, LIST_ROOM
        bounds = np.empty((2, max(units, BLOCK_ROWS) + LANES), np.int32)
        return cls(bounds, np.empty(shape, np.int32), np.empty(shape, np.float32))


read_lists = reader_of(Lists, integers=("bounds", "picks"))


@register_jitable(**INNER)
def tiled(columns: int) -> int:
    """The fewest columns, and no fewer than these, that whole tiles cover."""
    lines = (columns + LANES - 1) // LANES
    while lines < 5 * (lines % 4):
        lines += 1
    return lines * LANES


def padded(*shape: int, make: Any = torch.zeros) -> np.ndarray:
    """Zeros with room for whole tiles. torch starts them on a cache line."""
    # An odd number of lines in a row spreads a column over all of the cache's sets.
    return make(*shape[:-1], tiled(shape[-1]) | LANES).numpy()


@njit(**INNER)
def list_active(outputs: Any, rows: int, lists: Any) -> None:
    """By row, where `outputs` are not zero. `take` fills in the factors."""
    count, width = np.intp(0), outputs.shape[1]
    for row in range(rows):
        put(lists.bounds, row, count)
        for at in range(0, width, LANES):
            part = lanes.load(outputs, row, at, width - at)
            count = append_nonzero(lists.picks, count, part, (row << ROW_SHIFT) + at)
        put(lists.bounds, lists.bounds.shape[1] + row, count)


@njit(**INNER)
def take(values: Any, rows: int, lists: Any) -> None:
    """The entries of `values` at the listed places."""
    for k in range(element(lists.bounds, lists.bounds.shape[1] + rows - 1)):
        pick = element(lists.picks, k)
        value = element(values, (pick >> ROW_SHIFT) * values.shape[1] + (pick & UNIT_BITS))
        put(lists.factors, k, value)


@njit(**INNER)
def transpose(by_row: Any, rows: int, by_unit: Any, units: int, sums: Any) -> None:
    """Also add each unit's factors to its entry of `sums`."""
    ends = by_unit.bounds.shape[1]
    for unit in range(units):
        put(by_unit.bounds, unit, unit * LIST_ROOM)
        put(by_unit.bounds, ends + unit, unit * LIST_ROOM)
    for k in range(element(by_row.bounds, by_row.bounds.shape[1] + rows - 1)):
        pick, factor = element(by_row.picks, k), element(by_row.factors, k)
        picked = pick & UNIT_BITS
        place = element(by_unit.bounds, ends + picked)
        put(by_unit.bounds, ends + picked, place + 1)
        put(by_unit.picks, place, pick >> ROW_SHIFT)
        put(by_unit.factors, place, factor)
        put(sums, picked, element(sums, picked) + factor)


@njit(**INNER)
def multiply(lists: Any, rows: int, matrix: Any, columns: int, product: Any, kept: float) -> None:
    """product ← lists @ matrix, added to what it holds if `kept` is 1 rather than 0."""
    bounds, picks, factors = lists
    width, column, columns = matrix.shape[1], np.intp(0), tiled(columns)
    while column < columns:
        is_wide = (columns - column) % TILE != 0
        for row in range(rows):
            start, end = element(bounds, row), element(bounds, bounds.shape[1] + row)
            at = row * width + column
            if kept and start == end:
                continue
            if is_wide:
                wide = load(product, at, WIDE_TILE) if kept else zeros(WIDE_TILE)
                for k in range(start, end):
                    source = (element(picks, k) & UNIT_BITS) * width + column
                    wide = wide + load(matrix, source, WIDE_TILE) * element(factors, k)
                store(product, at, wide)
            else:
                tile = load(product, at, TILE) if kept else zeros(TILE)
                for k in range(start, end):
                    source = (element(picks, k) & UNIT_BITS) * width + column
                    tile = tile + load(matrix, source, TILE) * element(factors, k)
                store(product, at, tile)
        column += WIDE_TILE if is_wide else TILE


@njit(**INNER)
def dots(vectors: Any, rows: int, matrix: Any, columns: int, lists: Any, product: Any) -> None:
    """product ← vectors @ matrixᵀ at the listed places, and 0 elsewhere. Spoils the factors."""
    bounds, picks, totals = lists
    width = matrix.shape[1]
    for at in range(0, rows * product.shape[1], LANES):
        store(product, at, zeros(LANES))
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
            put(product, place, element(product, place) + element(totals, k))


@njit(**INNER)
def multiply_dense(inputs: Any, rows: int, matrix: Any, columns: int, product: Any) -> None:
    """product ← inputs @ matrix. Both need room for the rows rounded up to DENSE_ROWS."""
    apart, width = inputs.shape[1], matrix.shape[1]
    for column in range(0, columns, LANES):
        for row in range(0, rows, DENSE_ROWS):
            a = b = c = d = e = f = zeros(LANES)
            for k in range(len(matrix)):
                weights, at = load(matrix, k * width + column, LANES), row * apart + k
                a = a + weights * element(inputs, at)
                b = b + weights * element(inputs, at + apart)
                c = c + weights * element(inputs, at + 2 * apart)
                d = d + weights * element(inputs, at + 3 * apart)
                e = e + weights * element(inputs, at + 4 * apart)
                f = f + weights * element(inputs, at + 5 * apart)
            target = row * width + column
            store(product, target, a)
            store(product, target + width, b)
            store(product, target + 2 * width, c)
            store(product, target + 3 * width, d)
            store(product, target + 4 * width, e)
            store(product, target + 5 * width, f)


def sparse_product(inputs: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """inputs @ matrix for any number of rows, followed by columns of zeros."""
    columns = matrix.shape[1]
    in_tiles, product = padded(*matrix.shape), padded(len(inputs), columns, make=torch.empty)
    in_tiles[:, :columns] = matrix
    lists = [Lists.for_units(len(matrix)) for _ in range(torch.get_num_threads())]
    _sparse_product(inputs, in_tiles, columns, product, table_of(lists))
    product[:, tiled(columns) :] = 0
    return product


@njit(**INNER)
def share_of(part: int, parts: int, rows: int) -> tuple[int, int]:
    return rows * part // parts, rows * (part + 1) // parts


@njit(**INNER)
def _sparse_part(part: int, inputs: Any, matrix: Any, columns: int, product: Any, rooms: Any) -> None:
    lists, (start, end) = read_lists(rooms, part), share_of(part, len(rooms), len(inputs))
    for first in range(start, end, BLOCK_ROWS):
        rows = min(BLOCK_ROWS, end - first)
        list_active(inputs[first:], rows, lists)
        take(inputs[first:], rows, lists)
        multiply(lists, rows, matrix, columns, product[first:], 0.0)


@kernel
def _sparse_product(inputs: Any, matrix: Any, columns: int, product: Any, rooms: Any) -> None:
    for part in prange(len(rooms)):
        _sparse_part(np.intp(part), inputs, matrix, columns, product, rooms)
