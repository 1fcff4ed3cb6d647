"""A click log's own split into training, validation and test rows."""

import numpy as np

from recbench.data.clicks.table import TEST, TRAIN, VALID
from recbench.errors import RecbenchError

SPLIT_SEED = 0
NAMES = {TEST: "test", VALID: "validation"}
# Of the training rows left at that point, which makes 70/10/20 when both are taken.
SHARES = {TEST: 0.2, VALID: 0.125}


def empty_parts(parts: np.ndarray) -> list[int]:
    return [part for part in SHARES if not (parts == part).any()]


def complete_split(parts: np.ndarray, times: np.ndarray | None) -> str:
    """Move training rows into each empty part: the latest if given `times`, else at random.

    Returns a sentence that says what was done.
    """
    missing = empty_parts(parts)
    if not missing:
        return "The split into training, validation and test rows came with the data."
    rows = np.flatnonzero(parts == TRAIN).astype(np.int32)
    if times is None:
        np.random.default_rng(SPLIT_SEED).shuffle(rows)
    else:
        rows = rows[np.argsort(times[rows], kind="stable")]
    for part in missing:
        cut = len(rows) - max(1, round(SHARES[part] * len(rows)))
        if cut < 1:
            raise RecbenchError(
                f"There are too few rows ({len(parts)}) for training, validation and test parts."
            )
        if times is not None:
            cut = _between_times(times[rows], cut, NAMES[part])
        parts[rows[cut:]], rows = part, rows[:cut]
    taken = " and ".join(NAMES[part] for part in reversed(missing)).capitalize()
    how = "a fixed random sample" if times is None else "the latest"
    whole = "all rows" if len(missing) == 2 else "the rows given for training"
    return f"{taken} rows are {how} of {whole}."


def _between_times(ordered: np.ndarray, cut: int, part: str) -> int:
    """The nearest cut that leaves no moment on both sides."""
    changes = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    if len(changes) == 0:
        raise RecbenchError(
            f"There are too few distinct times to set the latest rows aside as {part} rows. "
            "Leave out --time to split at random."
        )
    return int(changes[np.abs(changes - cut).argmin()])
