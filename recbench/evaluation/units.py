"""What is resampled: rows, or users where they are known, dealt into a fixed number of groups.

A metric's *group influence* says how much each group moves its value. Its sum of squares is the
value's variance over test samples. Two systems on the same truth have the same groups, so
subtracting their influence pairs them, long after the rows themselves have gone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

GROUPS = 255
"""One less than a power of two, for `resampled_influence`. A standard error is then good to 4%."""
FEWEST_UNITS = 30


@dataclass(frozen=True)
class Units:
    groups: np.ndarray
    """The group of each row."""
    count: int
    noun: str

    @classmethod
    def each_apart(cls, count: int, noun: str = "rows") -> Self:
        return cls(np.random.default_rng(0).permutation(count) % GROUPS, count, noun)

    @classmethod
    def of_users(cls, users: np.ndarray, noun: str = "users") -> Self:
        """From each row's user, as a code from 0. A row with -1 has none, and stands alone."""
        is_known = users >= 0
        numbers = np.cumsum(np.bincount(users[is_known], minlength=1) > 0) - 1
        known, alone = int(numbers[-1]) + 1, int(np.count_nonzero(~is_known))
        owners = numbers[users]
        owners[~is_known] = known + np.arange(alone)
        return cls(cls.each_apart(known + alone).groups[owners], known + alone, noun)

    def reordered(self, order: np.ndarray) -> "Units":
        return Units(self.groups[order], self.count, self.noun)

    def totals(self, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.groups, values, GROUPS)

    def too_few(self) -> str:
        if self.count >= FEWEST_UNITS:
            return ""
        return f"an interval needs at least {FEWEST_UNITS} {self.noun}, and there are {self.count}"

    def group_influence(self, row_influence: np.ndarray) -> np.ndarray:
        """From each row's influence: how far the value moves as the row's weight is doubled."""
        filled = min(self.count, GROUPS)
        return self.totals(row_influence) * np.sqrt(filled / max(filled - 1, 1))

    def resampled_influence(self, value_of: Callable[[np.ndarray], float]) -> np.ndarray:
        """The twin of `group_influence`, for any metric: a double-or-nothing bootstrap.

        The resamples are the rows of a Hadamard matrix. Its columns are orthogonal, so each group's
        effect can be read off, and the influence's squares add up to the bootstrap's variance.
        """
        numbers = np.arange(GROUPS + 1)
        signs = (-1.0) ** np.bitwise_count(numbers[:, None] & numbers[1:])
        values = np.array([value_of((1 + row)[self.groups]) for row in signs])
        return signs.T @ values / len(values)


def fewest_hits(users: int) -> int:
    """Of so many users, those who need a hit. Lists find a few targets of any truth by chance."""
    return min(FEWEST_UNITS, -(-users // 10))
