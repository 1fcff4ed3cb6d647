"""The tall, thin matrix products around each solve, done in place and without BLAS's packing.

Each kernel works on blocks of rows that fit the first cache, and on tiles of 4 rows by `tile`
columns that fit the registers.
"""

from typing import Any

from numba import njit, prange

from recbench.kernels.simd import INNER, element, floats_in, load, store, total, zeros

BLOCK_ROWS = 48


@njit(forceinline=True, **INNER)
def _tile_product(
    tile: Any, a: Any, a_at: int, a_across: int, a_along: int, b: Any, b_at: int, size: int,
    terms: int,
) -> Any:  # fmt: skip
    """For i in 0..3, the sum over k of a[a_at + i a_across + k a_along] times row k of b's tile."""
    first = second = third = fourth = zeros(tile)
    for k in range(terms):
        row, at = load(b, b_at + k * size, tile), a_at + k * a_along
        first = first + row * element(a, at)
        second = second + row * element(a, at + a_across)
        third = third + row * element(a, at + 2 * a_across)
        fourth = fourth + row * element(a, at + 3 * a_across)
    return first, second, third, fourth


@njit(**INNER)
def _add_gramian(width: Any, tile: Any, x: Any, weights: Any, gramian: Any, block: Any) -> None:
    size, columns = floats_in(width), floats_in(tile)
    for start in range(0, len(x), BLOCK_ROWS):
        rows = min(BLOCK_ROWS, len(x) - start)
        for row in range(rows):
            store(block, row * size, load(x, (start + row) * size, width) * weights[start + row])
        for column in range(0, size, columns):
            for row in range(0, column + columns, 4):
                a, b, c, d = _tile_product(
                    tile, x, start * size + row, 1, size, block, column, size, rows
                )
                at = row * size + column
                store(gramian, at, load(gramian, at, tile) + a)
                store(gramian, at + size, load(gramian, at + size, tile) + b)
                store(gramian, at + 2 * size, load(gramian, at + 2 * size, tile) + c)
                store(gramian, at + 3 * size, load(gramian, at + 3 * size, tile) + d)


@njit(**INNER)
def _rotate(
    width: Any, tile: Any, x: Any, basis: Any, spectrum: Any, energy: Any, block: Any
) -> None:
    size, columns = floats_in(width), floats_in(tile)
    for start in range(0, len(x), BLOCK_ROWS):
        rows = min(BLOCK_ROWS, len(x) - start)
        for row in range(rows):
            store(block, row * size, load(x, (start + row) * size, width))
        for column in range(0, size, columns):
            for row in range(0, rows, 4):
                a, b, c, d = _tile_product(
                    tile, block, row * size, size, 1, basis, column, size, size
                )
                at = (start + row) * size + column
                store(x, at, a)
                if row + 1 < rows:
                    store(x, at + size, b)
                if row + 2 < rows:
                    store(x, at + 2 * size, c)
                if row + 3 < rows:
                    store(x, at + 3 * size, d)
        for row in range(start, start + rows):
            rotated = load(x, row * size, width)
            energy[row] = total(rotated * rotated * load(spectrum, 0, width))


@njit(cache=True, parallel=True)
def add_gramians(
    width: Any, tile: Any, bounds: Any, x: Any, weights: Any, gramians: Any, blocks: Any
) -> None:
    """Add the upper triangle of Σ weight x xᵀ, over each part's rows, to its own matrix."""
    for part in prange(len(blocks)):
        start, end = bounds[part], bounds[part + 1]
        _add_gramian(width, tile, x[start:end], weights[start:end], gramians[part], blocks[part])


@njit(cache=True, parallel=True)
def rotate(
    width: Any, tile: Any, bounds: Any, x: Any, basis: Any, spectrum: Any, energy: Any, blocks: Any
) -> None:
    """x ← x @ basis, and energy ← x² @ spectrum."""
    for thread in prange(len(blocks)):
        start, end = bounds[thread], bounds[thread + 1]
        _rotate(width, tile, x[start:end], basis, spectrum, energy[start:end], blocks[thread])
