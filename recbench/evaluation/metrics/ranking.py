"""Recall and nDCG for each user, and their means over the worst-served users."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from recbench.evaluation.metrics.base import LOWER, Metric
from recbench.evaluation.predictions import NO_ITEM, Ties
from recbench.evaluation.units import Units
from recbench.store.files import array_digest, digest

FEWEST_IN_A_TAIL = 10
DRAWN = "_drawn"
"""Ends the name of a per-user column for which tied scores were put in one random order."""
RECALL_DIVISOR = (
    "Recall@K divides by the smaller of K and the user's number of targets, as in SAFER2's paper. "
    "trec_eval and ranx divide by that number, which is Full Recall@K here."
)
TAIL_SLACK = 1.0
"""In standard errors: how far above its estimate a tail's true edge is taken to lie."""


class TiedPlaces(NamedTuple):
    """An entry for each place of a list that lies in a tie with a target."""

    at: tuple[np.ndarray, np.ndarray]
    before: np.ndarray
    """How many of the tie's places come before it."""
    sizes: np.ndarray
    hits: np.ndarray
    """The tie's numbers of items and of targets."""


class Hits:
    """Where each user's targets lie in their list.

    Row i of `lists` holds user i's distinct items, best first, as column numbers of `targets`. It
    may be shorter than K. `ranks` has each target's rank in the whole ranking, if that is known.
    With `ties`, every array is the expected value over the orders of the tied items. `grades` has
    each target's gain in nDCG, if they are not all 1.
    """

    def __init__(
        self,
        lists: np.ndarray,
        targets: csr_array,
        ranks: np.ndarray | None = None,
        ties: Ties | None = None,
        grades: np.ndarray | None = None,
    ) -> None:
        targets = targets != 0
        self.targets, self.ranks, self.grades = np.diff(targets.indptr), ranks, grades
        self.rows = np.repeat(np.arange(len(lists)), self.targets)
        self._numbered = csr_array(
            (np.arange(targets.nnz) + 1, targets.indices, targets.indptr), targets.shape
        )
        self._firsts, self._sizes = np.full(targets.nnz, np.inf), np.ones(targets.nnz)
        """For each target, the places that it may hold: the first, from 0, and how many."""
        self.found = np.zeros(lists.shape, bool)
        """The chance that each place holds a target."""
        self._tied: TiedPlaces | None = None
        users, places = np.nonzero(lists != NO_ITEM)
        numbers = self._numbers(users, lists[users, places])
        is_hit = self.found[users, places] = numbers >= 0
        self._firsts[numbers[is_hit]] = places[is_hit]
        if ties is not None:
            self._share_places(ties)

    def _numbers(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Each pair's position among the targets, or -1."""
        return self._numbered[users, items] - 1 if len(users) else np.zeros(0, int)

    def _share_places(self, ties: Ties) -> None:
        numbers = self._numbers(ties.lines, ties.items)
        lines, _, firsts, sizes = (values[numbers >= 0] for values in ties)
        self._firsts[numbers[numbers >= 0]], self._sizes[numbers[numbers >= 0]] = firsts, sizes
        # A tie without a target misses in any order, and so needs nothing more.
        width = np.size(self.found, axis=1)
        _, each, hits = np.unique(lines * width + firsts, return_index=True, return_counts=True)
        shown = np.minimum(sizes[each], width - firsts[each])
        before = np.arange(shown.sum()) - (np.cumsum(shown) - shown).repeat(shown)
        at = lines[each].repeat(shown), firsts[each].repeat(shown) + before
        self._tied = TiedPlaces(at, before, sizes[each].repeat(shown), hits.repeat(shown))
        self.found = self.found.astype(float)
        self.found[at] = self._tied.hits / self._tied.sizes

    def in_top(self, k: int) -> np.ndarray:
        """For each target, the chance that it is in its user's top K."""
        return np.clip((float(k) - self._firsts) / self._sizes, 0, 1)

    def graded_gains(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The DCG of each user's top K, and that of the best list for them."""
        assert self.grades is not None
        depth = min(k, max(np.size(self.found, axis=1), self.targets.max(initial=0)))
        discounts = _discounts(np.arange(depth) + 1)
        down_to = np.append(0, discounts.cumsum())
        starts, ends = (
            down_to[np.minimum(places, depth).astype(int)]
            for places in (self._firsts, self._firsts + self._sizes)
        )
        best_first = self.grades[np.lexsort((-self.grades, self.rows))]
        places = np.arange(len(self.rows)) - np.searchsorted(self.rows, self.rows)
        found = self.grades * (ends - starts) / self._sizes
        best = best_first * np.append(discounts, 0)[np.minimum(places, depth)]
        users = len(self.targets)
        return np.bincount(self.rows, found, users), np.bincount(self.rows, best, users)

    def first_hits(self, k: int) -> np.ndarray:
        """The chance that each of the top K places holds its list's first target."""
        after_misses = self.found.astype(float)
        if (tied := self._tied) is not None:
            after_misses[tied.at] = np.minimum(tied.hits / (tied.sizes - tied.before), 1)
        after_misses = after_misses[:, :k]
        after_misses[:, 1:] *= np.cumprod(1 - after_misses[:, :-1], axis=1)
        return after_misses

    def hits_down_to(self, k: int) -> np.ndarray:
        """For each of the top K places, the targets down to it if it holds one itself."""
        counts = self.found.cumsum(axis=1) + (1 - self.found)
        if (tied := self._tied) is not None:
            # One of the tie's targets is here, which leaves one fewer for its earlier places.
            others = (tied.hits - 1) / (tied.sizes - 1)
            counts[tied.at] += tied.before * (others - tied.hits / tied.sizes)
        return counts[:, :k]

    def possible(self, k: int) -> np.ndarray:
        """The most hits that each user's top K could hold."""
        return np.minimum(self.targets, min(k, self.targets.max(initial=0)))

    def over(self, amounts: np.ndarray, divisors: np.ndarray | float) -> np.ndarray:
        """A ratio for each user, which is NaN for one who has no targets."""
        return amounts / np.where(self.targets > 0, divisors, np.nan)


@dataclass(frozen=True)
class PerUser:
    """Each metric's value for each user who has a target."""

    users: pa.Array
    columns: dict[str, np.ndarray]

    @cached_property
    def _by_id(self) -> np.ndarray:
        return pc.sort_indices(self.users).to_numpy()

    @cached_property
    def units(self) -> Units:
        """Dealt in the order of the ids, so that a user has one group in every run."""
        return Units.of_users(np.argsort(self._by_id))

    @cached_property
    def weights(self) -> np.ndarray:
        return np.ones(len(self.users))

    @cached_property
    def sample(self) -> str:
        return digest(self.users.take(self._by_id).to_pylist())


class TailMean(Metric[PerUser]):
    """The mean of the lowest values at level α. A subclass says what a user's value is."""

    reads = PerUser
    varies_by: ClassVar[tuple[str, ...]] = ("k", "alpha")
    asked_as: ClassVar[str] = ""
    """Its name for --metrics, if it is taken only on request."""

    def per_user(self, hits: Hits) -> np.ndarray:
        """NaN for a user who has no targets."""
        raise NotImplementedError

    def can_read(self, hits: Hits) -> bool:
        return True

    def applies_to(self, scored: PerUser) -> bool:
        return self.key[0] in scored.columns

    def user_values(self, scored: PerUser) -> np.ndarray:
        """Expected values even out the luck of ties, which is just what fills a tail."""
        name = self.key[0]
        is_drawn = self.setting["alpha"] < 1 and name + DRAWN in scored.columns
        return scored.columns[name + DRAWN * is_drawn]

    def value(self, scored: PerUser, weights: np.ndarray) -> float:
        values = self.user_values(scored)
        order = np.argsort(values)
        size, ordered = tail_size(round(weights.sum()), self.setting["alpha"]), weights[order]
        taken = np.clip(size - (np.cumsum(ordered) - ordered), 0, ordered)
        return float(taken @ values[order] / size) if size else math.nan

    def row_influence(self, scored: PerUser) -> np.ndarray:
        """A user counts by how far they fall short of the tail's edge.

        Many users tie, often at zero, so the edge can jump from one sample to the next. Taking it
        on the high side keeps a tail that is all zeros by luck from looking certain.
        """
        values, alpha = self.user_values(scored), self.setting["alpha"]
        users = len(values)
        level = alpha + TAIL_SLACK * math.sqrt(alpha * (1 - alpha) / users)
        short = np.minimum(values - np.sort(values)[tail_size(users, level) - 1], 0)
        # A small tail misses its rare lowest users, and so looks steadier than it is.
        size = max(tail_size(users, alpha) - 2, 1) if alpha < 1 else users
        return (short - short.mean()) / size

    def undefined(self, scored: PerUser) -> str:
        return "no user has a target"

    def too_few(self, scored: PerUser) -> str:
        size = tail_size(len(scored.users), self.setting["alpha"])
        if size >= FEWEST_IN_A_TAIL:
            return ""
        return (
            f"an interval needs at least {FEWEST_IN_A_TAIL} users in the tail, and there are {size}"
        )

    def interval(self, value: float, half_width: float) -> tuple[float, float]:
        return max(value - half_width, 0), min(value + half_width, 1)


class Recall(TailMean):
    """Divides by the smaller of K and the user's targets, so that a perfect list scores 1."""

    name, heading = "recall@{k}", "Recall@{k} α={alpha}"
    explanation = (
        "Hits in the top {k} over the smaller of {k} and the user's number of targets, for the "
        "worst-served share {alpha} of the users."
    )

    def per_user(self, hits: Hits) -> np.ndarray:
        k = self.setting["k"]
        return hits.over(hits.found[:, :k].sum(axis=1), hits.possible(k))

    def credits(self, hits: Hits) -> np.ndarray:
        """What each target adds to its user's value."""
        k = self.setting["k"]
        return hits.in_top(k) / hits.possible(k)[hits.rows]


class NoHit(TailMean):
    """Taken only over all users. It still tells models apart where their tails are all zero."""

    name, heading, varies_by = "no_hit@{k}", "No hit@{k}", ("k",)
    explanation = "The share of all users whose top {k} holds none of their targets."
    format, better = ".1%", LOWER

    def per_user(self, hits: Hits) -> np.ndarray:
        return hits.over(1.0 - hits.first_hits(self.setting["k"]).sum(axis=1), 1)


class Ndcg(TailMean):
    name, heading = "ndcg@{k}", "nDCG@{k} α={alpha}"
    explanation = "Mean nDCG@{k} of the worst-served share {alpha} of the users."

    def per_user(self, hits: Hits) -> np.ndarray:
        if hits.grades is not None:
            # Rounding can lift a perfect list a hair above 1.
            return np.minimum(hits.over(*hits.graded_gains(self.setting["k"])), 1)
        found = hits.found[:, : self.setting["k"]]
        gains = (found * _discounts(np.arange(found.shape[1]) + 1)).sum(axis=1)
        return gains / _ideal_gains(hits.possible(self.setting["k"]))


class WholeNdcg(TailMean):
    """Every target earns something, so its tail is never zero."""

    name, heading, varies_by = "ndcg@all", "nDCG@all α={alpha}", ("alpha",)
    explanation = (
        "Mean nDCG over the whole ranking of the worst-served share {alpha} of the users. Tied "
        "scores earn their expected rank."
    )

    def can_read(self, hits: Hits) -> bool:
        return hits.ranks is not None

    def per_user(self, hits: Hits) -> np.ndarray:
        return hits.over(np.bincount(hits.rows, self.credits(hits), len(hits.targets)), 1)

    def credits(self, hits: Hits) -> np.ndarray:
        assert hits.ranks is not None
        return _discounts(hits.ranks.astype(float)) / _ideal_gains(hits.targets)[hits.rows]


def _discounts(ranks: np.ndarray) -> np.ndarray:
    return 1 / np.log2(ranks + 1)


def _ideal_gains(hits: np.ndarray) -> np.ndarray:
    """Of lists that begin with this many hits."""
    gains = np.cumsum(_discounts(np.arange(hits.max(initial=0)) + 1))
    return np.concatenate([[np.nan], gains])[hits]


def tail_size(users: int, alpha: float) -> int:
    """⌊αN⌋ + 1, as in the SAFER2 authors' program: 301 of 1,000 users at α = 0.3."""
    return min(users, math.floor(alpha * users + 1e-9) + 1)


def recall_at(k: int, lists: np.ndarray, targets: csr_array) -> np.ndarray:
    return Recall.at(k=k).per_user(Hits(lists, targets))


def targets_digest(
    users: pa.Array, items: pa.Array, targets: csr_array, grades: np.ndarray | None = None
) -> str:
    """Of the held-out pairs by their ids, however the users and items are numbered."""
    rows, columns = targets.nonzero()
    ids, places = [], []
    for names, numbers in ((users, rows), (items, columns)):
        used, positions = np.unique(numbers, return_inverse=True)
        order = pc.sort_indices(names.take(used)).to_numpy()
        ids.append(names.take(used[order]).to_pylist())
        places.append(np.argsort(order)[positions])
    pairs = places[0] * len(ids[1]) + places[1]
    graded = [] if grades is None else [array_digest(grades[np.argsort(pairs)])]
    return digest(ids, array_digest(np.sort(pairs)), *graded)
