"""Finds slices in which the scores do not rank the rows, though their mean may be right.

As for calibration, each half of the data proposes slices and the other half tests them.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from recbench.audit.dimensions import Dimension, Slice, members
from recbench.audit.slices.confirm import FEWEST_ROWS, RANKING_SHARE, first_half
from recbench.audit.slices.cross_tables import Best, CrossTables
from recbench.audit.slices.observations import BINS, Observations, Recalibration, ScoreBins
from recbench.audit.slices.search import LOWEST_SCORE, SHORTLIST
from recbench.evaluation import roc
from recbench.evaluation.intervals import LEVEL

MOST_PROPOSED = 3
MOST_OF_A_CLASS = 2**15  # rows that the search draws from each half
FEWEST_OF_A_CLASS = 10
SMALLEST_GAP, SMALLEST_LOSS = 0.05, 1 / 3
"""In AUC, and as a share of the expected AUC's lead over 0.5."""
CONSTANT_SHARE, MOST_TIED_ELSEWHERE, SPIKE = 0.95, 0.02, 5


class RankingCandidate(NamedTuple):
    conditions: Slice
    is_constant: bool = False
    """Whether the slice has one score throughout, as when a model falls back on a default."""


class RankingGap(NamedTuple):
    auc: float
    expected_auc: float
    """What the slice's own scores imply or, if they are constant, what the other rows have."""
    z: float
    gain: float = 0.0
    """The log loss that flattening the scores would save."""
    is_constant: bool = False

    @property
    def is_large(self) -> bool:
        lead = self.expected_auc - 0.5
        return self.expected_auc - self.auc > max(SMALLEST_GAP, SMALLEST_LOSS * lead)


NO_GAP = RankingGap(0.5, 0.5, 0.0)


def ranking_failures(
    observations: Observations, dimensions: Sequence[Dimension], depth: int, rows: np.ndarray
) -> Iterator[tuple[Slice, float, RankingGap]]:
    """Among the rows that the mask marks: each slice, its adjusted p-value and its AUC."""
    is_first, p_values = first_half(observations), dict[RankingCandidate, float]()
    for mask in (is_first, ~is_first) if dimensions else ():
        proposals = _Rows(observations, dimensions, rows & mask).propose(depth)
        if not proposals:
            continue
        others = _Rows(observations, dimensions, rows & ~mask)
        for proposal in proposals:
            gap = others.gap(proposal)
            p_value = float(ndtr(-gap.z)) * 2 * len(proposals) / RANKING_SHARE
            if p_value <= min(LEVEL, p_values.get(proposal, 1)):
                p_values[proposal] = p_value
            others.remove(proposal)

    if not p_values:
        return
    # The halves may name one failure in two ways. All rows decide between them.
    left = _Rows(observations, dimensions, rows.copy())
    while p_values:
        gaps = {proposal: left.gap(proposal) for proposal in p_values}
        best = max(gaps, key=lambda proposal: gaps[proposal].z)
        p_value = p_values.pop(best)
        if gaps[best].is_large and ndtr(-gaps[best].z) < RANKING_SHARE * LEVEL:
            yield best.conditions, p_value, gaps[best]
            left.remove(best)


def overall_auc(observations: Observations) -> tuple[float, float]:
    """With its standard error under chance. A sample of each class gives the AUC of all rows."""
    rows, _ = _sample(observations, np.ones(len(observations), bool))
    clicks = int(np.count_nonzero(labels := observations.observed[rows]))
    if not 0 < clicks < len(rows):
        return math.nan, math.nan
    error = math.sqrt(len(rows) / (12 * clicks * (len(rows) - clicks)))
    return roc.auc(labels, observations.expected[rows]), error


def _sample(observations: Observations, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some rows of each class, and how many rows each stands for."""
    rng, rows, weights = np.random.default_rng(0), [], []
    for is_click in (False, True):
        own = np.flatnonzero(mask & ((observations.observed > 0) == is_click))
        some = rng.choice(own, min(len(own), MOST_OF_A_CLASS), replace=False)
        rows.append(some)
        weights.append(np.full(len(some), len(own) / max(len(some), 1)))
    return np.concatenate(rows), np.concatenate(weights)


class _Rows:
    """Some rows of a log, from which slices are taken out one after another."""

    def __init__(
        self, observations: Observations, dimensions: Sequence[Dimension], mask: np.ndarray
    ) -> None:
        self._all, self._dimensions, self._left = observations, dimensions, mask
        self._codes = [dimension.codes for dimension in dimensions]
        self._binned = observations.take(mask).binned()

    def remove(self, proposal: RankingCandidate) -> None:
        inside = self._left & members(proposal.conditions, self._codes)
        self._binned = self._binned.without(self._all.take(inside).binned())
        self._left &= ~inside

    def gap(self, proposal: RankingCandidate) -> RankingGap:
        own = self._all.take(self._left & members(proposal.conditions, self._codes))
        others = self._binned.without(own.binned())
        return (_constant_gap if proposal.is_constant else _slope_gap)(own, others)

    def propose(self, depth: int) -> list[RankingCandidate]:
        found = [*self._with_constant_scores(depth)]
        for proposal in found:
            self.remove(proposal)
        while len(found) < MOST_PROPOSED and (worst := self._worst_ranked(depth)):
            found.append(worst)
            self.remove(worst)
        return found

    def _worst_ranked(self, depth: int) -> RankingCandidate | None:
        """A sample of the rows makes a shortlist, and all of them decide."""
        rows, weights = _sample(self._all, self._left)
        if (self._all.observed[rows] > 0).sum() < FEWEST_OF_A_CLASS:
            return None
        binned, sample = self._binned, self._all.take(rows)
        rates = _by_row(binned, Recalibration.fit(binned, 3).rates(binned), sample)
        ranks = _by_row(binned, _ranks(binned), sample)
        spreads, errors = weights * rates * (1 - rates), weights * (sample.observed - rates)
        dispersion = float(errors @ errors / spreads.sum())

        def flattest(totals: np.ndarray) -> Best | None:
            """The score test of the slope of the errors on the ranks, within each slice."""
            allowed = np.flatnonzero(totals[0] >= FEWEST_OF_A_CLASS)
            spread, first, second, error, product = totals[:, allowed]
            variance = dispersion * (second - first**2 / spread).clip(1e-9 * spread)
            z = (error * first / spread - product) / np.sqrt(variance)
            if not len(z) or z.max() <= 0:
                return None
            return Best(allowed[z.argmax()], -1, float(z.max()) ** 2 / 2, len(allowed))

        amounts = [spreads, spreads * ranks, spreads * ranks**2, errors, errors * ranks]
        scores = {}
        for candidate in self._tables(depth, rows, amounts).best(flattest)[:SHORTLIST]:
            proposal = RankingCandidate(candidate.conditions)
            if candidate.score > LOWEST_SCORE and (gap := self.gap(proposal)).is_large:
                scores[proposal] = gap.z**2 / 2 - candidate.penalty
        best = max(scores, key=scores.__getitem__, default=None)
        return best if best and scores[best] > LOWEST_SCORE else None

    def _with_constant_scores(self, depth: int) -> Iterator[RankingCandidate]:
        """The slice that holds most of a score that is common, among scores that seldom tie."""
        rows, _ = _sample(self._all, self._left)
        scores, counts = np.unique(self._all.expected[rows], return_counts=True)
        second, most = np.sort(np.append(counts, [0, 0]))[-2:]
        if most < max(FEWEST_ROWS, SPIKE * second):
            return
        if not 0 < second <= MOST_TIED_ELSEWHERE * (len(rows) - most):
            return

        def purest(totals: np.ndarray) -> Best | None:
            tied = np.where(totals[1] >= CONSTANT_SHARE * totals[0], totals[1], 0)
            if tied.max(initial=0) < FEWEST_ROWS:
                return None
            return Best(int(tied.argmax()), -1, float(tied.max()), 1)

        is_common = (self._all.expected[rows] == scores[counts.argmax()]).astype(float)
        for candidate in self._tables(depth, rows, [None, is_common]).best(purest)[:1]:
            yield RankingCandidate(candidate.conditions, is_constant=True)

    def _tables(
        self, depth: int, rows: np.ndarray, amounts: Sequence[np.ndarray | None]
    ) -> CrossTables:
        # Only a slice with many rows can show its ranking, so the tables need few cells.
        tables = CrossTables(self._dimensions, depth, len(rows) // FEWEST_ROWS, len(amounts))
        tables.add([codes[rows] for codes in self._codes], amounts)
        return tables


def _slope_gap(own: Observations, others: ScoreBins) -> RankingGap:
    """Against the scores as they are, or as the other rows correct them: whichever implies less."""
    binned = own.binned()
    if _rarer_class(binned) < FEWEST_OF_A_CLASS:
        return NO_GAP
    starts = [binned.rates]
    if _rarer_class(others) >= FEWEST_OF_A_CLASS:
        starts.append(Recalibration.fit(others, 3).rates(binned))
    # Only the ranking is in question, so the slice's mean is put right first.
    levelled = [Recalibration.fit(binned, 1, start).rates(binned, start) for start in starts]
    rates = min(levelled, key=lambda rates: _auc(binned, binned.rows * rates))
    spreads = binned.rows * rates * (1 - rates)
    ranks = _ranks(binned) - np.average(_ranks(binned), weights=spreads)
    variance = float(spreads @ ranks**2)
    if own.users is not None:
        terms = _by_row(binned, ranks, own) * (own.observed - _by_row(binned, rates, own))
        variance = max(variance, float(np.square(np.bincount(own.users, terms)).sum()))
    shortfall = float(ranks @ (binned.rows * rates - binned.observed))
    return RankingGap(
        auc=_auc(binned, binned.observed),
        expected_auc=_auc(binned, binned.rows * rates),
        z=shortfall / math.sqrt(variance) if variance > 1e-9 else 0.0,
        gain=Recalibration.fit(binned, 2).gain,
    )


def _constant_gap(own: Observations, others: ScoreBins) -> RankingGap:
    """The slice's AUC is 0.5 for certain, so the test is whether the other rows' is higher."""
    binned = own.binned()
    is_constant = len(own) and binned.rows.max() >= CONSTANT_SHARE * len(own)
    if not is_constant or min(_rarer_class(binned), _rarer_class(others)) < FEWEST_OF_A_CLASS:
        return NO_GAP
    auc, elsewhere = _auc(binned, binned.observed), _auc(others, others.observed)
    error = math.sqrt(1 / 6 / _rarer_class(others))  # at most this, under chance
    return RankingGap(auc, elsewhere, (elsewhere - auc) / error, is_constant=True)


def _auc(binned: ScoreBins, clicks: np.ndarray) -> float:
    """From the clicks in each bin, observed or expected. Scores within a bin count as tied."""
    others = binned.rows - clicks
    return float(clicks @ (others.cumsum() - others / 2) / (clicks.sum() * others.sum()))


def _ranks(binned: ScoreBins) -> np.ndarray:
    return (binned.rows.cumsum() - binned.rows / 2) / binned.rows.sum()


def _rarer_class(binned: ScoreBins) -> float:
    return min(binned.observed.sum(), binned.rows.sum() - binned.observed.sum())


def _by_row(binned: ScoreBins, values: np.ndarray, rows: Observations) -> np.ndarray:
    by_bin = np.zeros(BINS)
    by_bin[binned.bins] = values
    return by_bin[rows.bins]
