"""How well uncertainty tells out-of-distribution rows from the others."""

import math

import numpy as np

from recbench.evaluation import bootstrap
from recbench.evaluation.metrics.clicks import Ranking
from recbench.store.records import Measure, measure

RECALL = 0.95


def detection_measures(
    is_ood: np.ndarray, uncertainty: np.ndarray, variant: str, where: str, intervals: bool
) -> list[Measure]:
    """AUROC, and the share of ordinary rows flagged when 95% of the OOD rows are."""

    def on_rows(rows: np.ndarray) -> bootstrap.Statistic:
        ranking = Ranking(is_ood[rows], uncertainty[rows])

        def statistic(weights: np.ndarray) -> np.ndarray:
            curve = ranking.curve(weights)
            return np.array([curve.auc(), curve.false_positive_rate(RECALL)])

        return statistic

    outside, inside = int(is_ood.sum()), int((is_ood == 0).sum())
    values, spreads = np.full(2, math.nan), np.full((2, 2), math.nan)
    if outside and inside:
        values = on_rows(np.arange(len(is_ood)))(np.ones(len(is_ood), int))
        spreads = bootstrap.deviations(is_ood, on_rows) if intervals else spreads
    suffix = "" if variant == "clean" else f"_{variant}"
    sizes = f"there are {outside:,} OOD rows and {inside:,} in-distribution rows"
    return [
        measure(name + suffix, value, where, tuple(np.clip(value + spread, 0, 1)), sizes)
        for name, value, spread in zip(("auroc", "fpr95"), values, spreads, strict=True)
    ]
