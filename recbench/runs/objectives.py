"""What `recbench tune` maximises for each kind of component."""

import re

from recbench.benchmarks.base import Benchmark
from recbench.benchmarks.safer import Safer
from recbench.benchmarks.selective import Selective
from recbench.errors import RecbenchError
from recbench.evaluation.metrics.base import BASIS_POINTS
from recbench.runs.tuning import Objective
from recbench.store.settings import Setting


def for_methods(backbone: str, coverage: float) -> Objective:
    """AUC on the rows kept. The gain alone would reward a method for having a worse network."""

    def benchmark(label: str) -> Benchmark:
        options = {"methods": [label], "backbone": [backbone], "coverage": [coverage]}
        return Selective.checked("tune", options | {"split": "validation"})

    gain = "delta_auc_bps", Setting.parse(f"coverage={coverage:g}")
    terms = {("auc", Setting()): 1.0, gain: 1 / BASIS_POINTS}
    return Objective(f"AUC at {coverage:g}% coverage", "method", benchmark, terms)


def for_backbones() -> Objective:
    def benchmark(label: str) -> Benchmark:
        options = {"methods": ["random"], "backbone": [label], "split": "validation"}
        return Selective.checked("tune", options)

    return Objective("AUC", "backbone", benchmark, {("auc", Setting()): 1.0})


def for_recommenders(metric: str, alpha: float) -> Objective:
    named = re.fullmatch(r"(recall|ndcg)@([1-9]\d*)", metric)
    if named is None:
        raise RecbenchError(f"Cannot read --metric {metric}. Write recall@K or ndcg@K.")

    def benchmark(label: str) -> Benchmark:
        options = {"models": [label], "alpha": [alpha], "k": [named[2]], "split": "validation"}
        return Safer.checked("tune", options)

    terms = {(metric, Setting(alpha=alpha)): 1.0}
    return Objective(f"{metric} at alpha {alpha:g}", "recommender", benchmark, terms)
