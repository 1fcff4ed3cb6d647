"""Simulated test sets whose true metrics are known, as the records that a run would store."""

from dataclasses import dataclass
from functools import cache
from statistics import NormalDist, fmean

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit

from recbench.benchmarks.ood import evaluate_detection
from recbench.benchmarks.selective import evaluate_selection
from recbench.evaluation.metrics.ranking import PerUser, Recall
from recbench.evaluation.predictions import Predictions, Truth
from recbench.evaluation.probabilities import margin
from recbench.store.records import DataInfo, Record, Run, RunInfo

# The true value is the mean over this many large test sets, whose seeds span the seeds' range.
LARGE_SETS, LARGE_SIZE = 20, 200_000


@dataclass(frozen=True)
class World:
    """A seed's `luck` is a standard normal draw. A system with a `handicap` is really worse."""

    size: int
    seed_spread: float = 0.0
    benchmark = ""

    def test_set(self, rng, size):
        raise NotImplementedError

    def evaluated(self, test_set, rng, luck, handicap):
        """The fields of a Record."""
        raise NotImplementedError

    def run(self, test_set, rng, handicaps, seeds):
        records = []
        for name, handicap in handicaps.items():
            names = {"model": name} if self.benchmark == "safer" else {"model": "m", "method": name}
            for seed in range(seeds):
                found = self.evaluated(test_set, rng, rng.normal(), handicap)
                records.append(Record(key=f"{name}{seed}", seed=seed, **names, **found))
        about = {"command": "", "options": {}, "versions": {}, "hardware": {}}
        data = DataInfo(name="simulated", fingerprint="")
        return Run(RunInfo(benchmark=self.benchmark, data=data, **about), records)

    def true_values(self, handicap=0):
        return _true_values(type(self)(**vars(self) | {"size": 0}), handicap)


@cache
def _true_values(world, handicap):
    rng, values = np.random.default_rng(1), {}
    for number in range(LARGE_SETS):
        luck = NormalDist().inv_cdf((number + 0.5) / LARGE_SETS)
        test_set = world.test_set(rng, LARGE_SIZE)
        for measure in world.evaluated(test_set, rng, luck, handicap)["measures"]:
            values.setdefault(measure[:2], []).append(measure.value)
    return {key: fmean(found) for key, found in values.items() if None not in found}


def _fields(evaluation):
    return {name: getattr(evaluation, name) for name in ("measures", "truth", "sample", "sizes")}


@dataclass(frozen=True)
class Clicks(World):
    """`size` rows. The model is the true logit plus noise, which is larger in some rows."""

    rate: float = 0.2
    rows_per_user: int = 0
    """If set, users differ widely in their numbers of rows, and share their errors."""
    tied: bool = False
    rule: str = "margin"
    """The uncertainty: `margin`, or `spread`, which knows the rows with more noise."""
    benchmark = "selective"

    def test_set(self, rng, size):
        users, taste, error = None, 0, 0
        if self.rows_per_user:
            count = size // self.rows_per_user
            users = np.repeat(np.arange(count), rng.geometric(1 / self.rows_per_user, count))
            taste, error, size = *rng.normal(0, 0.7, (2, count))[:, users], len(users)
        known = logit(self.rate) - 0.3 + rng.normal(size=size) + taste
        labels = (rng.random(size) < expit(known + error)).astype(np.uint8)
        return Truth(labels, users), known, rng.uniform(0, 1, size)

    def evaluated(self, test_set, rng, luck, handicap):
        truth, known, spread = test_set
        noise = (0.5 + handicap) * np.exp(self.seed_spread * luck) * spread
        scores = known + noise * rng.normal(size=len(known))
        probability = expit(scores.round() if self.tied else scores)
        unsure = margin(probability, self.rate) if self.rule == "margin" else spread
        unsure = unsure.round(1) if self.tied else unsure
        predictions = Predictions.of_clicks(np.arange(len(known)), probability, unsure)
        return _fields(evaluate_selection(predictions, truth, (95, 90, 80), self.rate))


@dataclass(frozen=True)
class Outliers(World):
    """`size` rows, half of them OOD, with uncertainties `gap` standard deviations apart."""

    gap: float = 0.7
    tied: bool = False
    benchmark = "ood"

    def test_set(self, rng, size):
        return rng.random(size) < 0.5, rng.normal(size=size), rng.random(size)

    def evaluated(self, test_set, rng, luck, handicap):
        is_ood, shared, probability = test_set
        gap = self.gap - handicap + self.seed_spread * luck
        unsure = gap * is_ood + 0.8 * shared + 0.6 * rng.normal(size=len(shared))
        unsure = (2 * unsure).round() if self.tied else unsure
        rows = Predictions.of_clicks(np.arange(len(shared)), probability, unsure).table
        rows = Predictions(rows.append_column("is_ood", pa.array(is_ood)))
        clicks = Truth((probability > 0.5 + shared / 3).astype(np.uint8))
        return _fields(evaluate_detection({"clean": rows}, {"clean": clicks}, ""))


@dataclass(frozen=True)
class Lists(World):
    """`size` users. Those with few targets tie at values such as 0 and 1/2, as real ones do."""

    quality: float = 0.4
    targets: int = 12
    benchmark = "safer"

    def test_set(self, rng, size):
        targets = np.minimum(rng.geometric(1 / self.targets, size), 20)
        owners = np.repeat(np.arange(size), targets)
        ease = logit(self.quality) + rng.normal(0, 0.7, size)[owners]
        return pa.array(np.arange(size).astype(str)), owners, ease + rng.logistic(size=len(owners))

    def evaluated(self, test_set, rng, luck, handicap):
        users, owners, ease = test_set
        shift = self.seed_spread * luck - handicap
        is_found = ease + shift + rng.normal(0, 0.5, len(owners)) > 0
        scored = PerUser(users, {"recall@20": np.bincount(owners, is_found) / np.bincount(owners)})
        measures = [Recall.at(k=20, alpha=a).measure(scored) for a in (0.01, 0.05, 0.1, 0.3, 1.0)]
        return {"measures": measures, "truth": "t", "sample": "s", "sizes": {"users": len(users)}}
