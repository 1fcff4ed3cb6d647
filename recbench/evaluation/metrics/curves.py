"""Summaries of a learning curve: a score after each number of acquired labels."""

import math
from collections.abc import Sequence
from itertools import pairwise


def area(labels: Sequence[float], scores: Sequence[float]) -> float:
    """The area under the curve per label, which is its mean height. NaN for a single point."""
    span = labels[-1] - labels[0]
    steps = pairwise(zip(labels, scores, strict=True))
    total = sum((right - left) * (before + after) / 2 for (left, before), (right, after) in steps)
    return total / span if span else math.nan


def labels_to_reach(labels: Sequence[float], scores: Sequence[float], target: float) -> float:
    """The labels acquired by the first step that reaches the target. NaN if none does."""
    return next((n for n, score in zip(labels, scores, strict=True) if score >= target), math.nan)
