"""Numbers to quantile bins."""

import numpy as np

QUANTILE_BINS = 32
FLOAT32_MAX = float(np.finfo(np.float32).max)
FLOAT32_WHOLE_NUMBERS = 2**24  # past this, float32 skips some
# Rounding is harmless while it moves an edge by less than this share of a bin.
HARMLESS_SHIFT = 1e-4
# Values closer than this, for their size, differ as 0.1 + 0.2 does from 0.3.
ARITHMETIC_NOISE = 1e-14


def to_float32(numbers: np.ndarray) -> np.ndarray:
    return numbers.clip(-FLOAT32_MAX, FLOAT32_MAX).astype(np.float32)


def bin_numbers(numbers: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """A field's own ids for numbers: 1 is missing, and the quantile bins start at 2."""
    if edges.dtype == np.float32 and numbers.dtype != np.float32:
        numbers = to_float32(numbers)
    return np.where(np.isnan(numbers), 1, 2 + np.searchsorted(edges, numbers, side="right"))


def bin_edges(numbers: np.ndarray) -> np.ndarray:
    """Where each bin but the first begins. The edges' type is the precision to compare in.

    That is float32, which merges values that differ only by arithmetic noise, unless it would blur
    large, close values such as Unix seconds.
    """
    ordered = np.sort(numbers[~np.isnan(numbers)])
    edges = _quantile_edges(ordered)
    return edges if _float32_blurs(ordered, edges) else _quantile_edges(to_float32(ordered))


def _quantile_edges(ordered: np.ndarray) -> np.ndarray:
    distinct = np.unique(ordered)
    if len(distinct) <= QUANTILE_BINS:
        return distinct[1:]
    levels = np.arange(1, QUANTILE_BINS) / QUANTILE_BINS
    edges = np.unique(ordered[np.ceil(levels * (len(ordered) - 1)).astype(int)])
    # A value so common that it fills bins, such as 0, is kept apart from the next one up.
    edges[0] = max(edges[0], distinct[1])
    return np.unique(edges)


def _float32_blurs(ordered: np.ndarray, edges: np.ndarray) -> bool:
    if np.abs(edges).max(initial=0) > FLOAT32_WHOLE_NUMBERS:
        return True
    widths = np.diff(edges, prepend=ordered[:1]) if len(edges) else edges
    if (np.spacing(to_float32(np.abs(edges))) <= HARMLESS_SHIFT * widths).all():
        return False
    rounded = to_float32(ordered)
    differ = np.diff(ordered) > ARITHMETIC_NOISE * np.abs(ordered[1:])
    return bool((differ & (rounded[1:] == rounded[:-1])).any())
