"""Validation data for a recommender that stops early or chooses among settings.

Where a split has none to spare, it is held out of the training data as the split holds out its
test, so that what is chosen suits the task.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from recbench.data.interactions.histories import Histories
from recbench.data.interactions.matrices import shuffled_places
from recbench.data.interactions.split_log import HoldsOut, Interactions
from recbench.splits.interactions import SEED

SHARE_OF_ITEMS = SHARE_OF_TIME = 0.1
SHARE_OF_USERS, SHARE_OF_A_USER = 0.2, 0.2
MOST_USERS_HELD_OUT = 10_000


class Validation(NamedTuple):
    """Users with targets that `train` lacks. A very small log may leave none.

    Args:
        train: What a model may train on without seeing the targets.
        histories: What a model may see of each validation user.
        targets: For each of those users, a 1 for every item that the model should find.
        is_apart: True if `train` is all of the training data, so that nothing is left to learn.

    >>> validation = Validation.within(Histories.of_lists([[2, 0, 1], [1]], catalogue=3))
    >>> validation.histories.items.tolist(), validation.targets.toarray().tolist()
    ([2, 0], [[0.0, 1.0, 0.0]])
    """

    train: Histories
    histories: Histories
    targets: csr_array
    is_apart: bool = False

    @classmethod
    def within(cls, train: Histories, holds_out: HoldsOut | None = None) -> Self:
        """Held out of `train`: by default each user's last item, or without an order a tenth."""
        holds_out = holds_out or ("last" if train.is_ordered else "items")
        is_target = _TARGETS[holds_out](train)
        shown, targets = train.keeping(~is_target), train.keeping(is_target)
        is_judge = (shown.lengths > 0) & (targets.lengths > 0)
        rest = shown[~is_judge] if holds_out == "users" else shown
        return cls(rest.occupied(), shown[is_judge], targets[is_judge].matrix)

    @classmethod
    def for_test(cls, split: Interactions, train: Histories) -> Self:
        """The split's own validation users, for a model that trains on `train` for its test."""
        if (users := split.validation_users) is None:
            return cls.within(train, split.holds_out)
        # Under a cut in time, the test knows items that came after validation's cut.
        items, is_apart = np.arange(train.catalogue), split.validates(train)
        targets = Histories.of_matrix(users.targets).over(items).matrix
        own = train if is_apart else split.train("validation").over(items)
        return cls(own, users.histories.over(items), targets, is_apart)

    def sample(self, most: int) -> Self:
        """With at most this many users, the same ones whatever the seed."""
        rows = np.sort(np.random.default_rng(0).permutation(len(self.histories))[:most])
        return self._replace(histories=self.histories[rows], targets=self.targets[rows])


def _share_of_each_user(train: Histories, share: float) -> np.ndarray:
    """At random, and rounded to the nearest number of items."""
    quotas = np.repeat(train.lengths * share, train.lengths)
    return shuffled_places(train.matrix, SEED) + 0.5 <= quotas


def _of_each_user(train: Histories) -> np.ndarray:
    is_target = _share_of_each_user(train, SHARE_OF_ITEMS)
    can_give = train.lengths > 1
    if 2 * len(np.unique(train.users[is_target])) >= can_give.sum():
        return is_target
    # Most histories are so short that their share rounds to no item.
    return is_target | ((shuffled_places(train.matrix, SEED) == 0) & can_give[train.users])


def _of_some_users(train: Histories) -> np.ndarray:
    count = min(int(SHARE_OF_USERS * len(train)), MOST_USERS_HELD_OUT)
    is_chosen = np.random.default_rng(SEED).permutation(len(train)) < count
    return _share_of_each_user(train, SHARE_OF_A_USER) & is_chosen[train.users]


def _latest(train: Histories) -> np.ndarray:
    assert train.times is not None
    is_late = train.times > np.quantile(train.times, 1 - SHARE_OF_TIME)
    # Where the late pairs are all of new users, no model could be told from another.
    has_past = np.bincount(train.users, ~is_late) > 0
    return is_late if (is_late & has_past[train.users]).any() else _last(train)


def _last(train: Histories) -> np.ndarray:
    return (train.ages == 0) & (train.lengths > 1)[train.users]


_TARGETS: dict[HoldsOut, Callable[[Histories], np.ndarray]] = {
    "items": _of_each_user,
    "users": _of_some_users,
    "time": _latest,
    "last": _last,
}
