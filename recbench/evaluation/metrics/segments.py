"""Selective prediction within a segment of the rows, such as those of unseen items."""

import math
from typing import Any, Self

import numpy as np

from recbench.evaluation.metrics.base import NEITHER, Share
from recbench.evaluation.metrics.clicks import FEWEST_OF_A_CLASS
from recbench.evaluation.selection import Selection
from recbench.store.records import Measure


class InSegment(Share[Selection]):
    """It describes, and ranks nothing. Its variant names one of the selection's segments."""

    better, ranked = NEITHER, False

    @classmethod
    def within(cls, segment: str, **setting: Any) -> Self:
        """The segment is in the name, so that a method has one line for each metric's name."""
        return cls.at(segment.replace(" ", "-"), **setting)

    @property
    def segment(self) -> str:
        return self.variant.replace("-", " ")

    @property
    def title(self) -> str:
        return self.heading.format(segment=self.segment)

    @property
    def label(self) -> str:
        return self.title

    @property
    def meaning(self) -> str:
        return self.explanation.format(segment=self.segment, **self.setting)

    def rows(self, scored: Selection) -> np.ndarray:
        return scored.segments[self.segment]


class SegmentShare(InSegment):
    name, heading, format = "segment_share", "Rows: {segment}", ".1%"
    explanation = "The share of the rows scored that are of {segment}."

    def value(self, scored: Selection, weights: np.ndarray) -> float:
        return float(np.average(self.rows(scored), weights=weights))

    def measure(self, scored: Selection) -> Measure:
        """It counts these very rows, so it has no interval."""
        return self.measured(self.value(scored, scored.weights))


class SegmentSetAside(InSegment):
    name, heading, format = "segment_set_aside", "Set aside: {segment}", ".1%"
    explanation = (
        "The share of the rows of {segment} that is set aside, when the {coverage}% least "
        "uncertain of all rows are kept."
    )

    def value(self, scored: Selection, weights: np.ndarray) -> float:
        rows, kept = self.rows(scored), scored.rule.kept(weights, self.setting["coverage"])
        return float(1 - kept @ rows / total) if (total := weights @ rows) else math.nan

    def row_influence(self, scored: Selection) -> np.ndarray:
        rows = self.rows(scored).astype(float)
        kept = scored.rule.through_cut(rows, self.setting["coverage"])
        return ((1 - self.value(scored, scored.weights)) * rows - kept) / (scored.weights @ rows)

    def too_few(self, scored: Selection) -> str:
        is_enough = np.count_nonzero(self.rows(scored)) >= 2 * FEWEST_OF_A_CLASS
        return "" if is_enough else f"an interval needs at least {2 * FEWEST_OF_A_CLASS} such rows"


class SegmentAuc(InSegment):
    name, heading = "segment_auc", "AUC: {segment}"
    explanation = "AUC on all the rows of {segment}, whether they are kept or not."

    def value(self, scored: Selection, weights: np.ndarray) -> float:
        return scored.curve(weights * self.rows(scored)).auc

    def row_influence(self, scored: Selection) -> np.ndarray:
        rows = self.rows(scored)
        return scored.curve(scored.weights * rows).auc_influence() * rows

    def undefined(self, scored: Selection) -> str:
        return "those rows do not hold both classes"

    def too_few(self, scored: Selection) -> str:
        counts = np.bincount(scored.is_positive[self.rows(scored)], minlength=2)
        is_enough = counts.min() >= FEWEST_OF_A_CLASS
        needed = f"{FEWEST_OF_A_CLASS} clicks and {FEWEST_OF_A_CLASS} non-clicks"
        return "" if is_enough else f"an interval needs at least {needed} among these rows"
