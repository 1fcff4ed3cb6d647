"""Coverage, false alarms and power of `compare`, and of the calibration and fallback intervals.

Each trial draws users, with replacement, from one large population. The true value of a metric is
its value on that population.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from recbench.audit.compare.decision import Change, decide
from recbench.audit.compare.pairs import Pair
from recbench.evaluation.estimates import Estimates, UngroupedTruth, click_estimates, click_metrics
from recbench.evaluation.metrics.base import Metric
from recbench.evaluation.metrics.clicks import Calibration, NormalisedEntropy
from recbench.evaluation.metrics.requests import REQUEST_METRICS, ByRequest
from recbench.evaluation.metrics.selective import FallbackGain, FallbackLoss
from recbench.evaluation.selection import Selection

ALPHAS = (0.1, 0.3)
POPULATION = 40_000
OWN_INTERVALS = (
    Calibration(),
    NormalisedEntropy(),
    FallbackLoss.at(coverage=90),
    FallbackGain.at(coverage=90),
)


class Case(NamedTuple):
    users: int
    log_odds: float = -2.5
    negative_rate: float = 1.0
    decimals: int = 12
    """Of the scores' log odds. Few make ties."""
    request_rows: int = 0
    """If set, each user's rows come in requests of this many."""


CASES = {
    "400 users, about 450 clicks": Case(400),
    "3,000 users, about 3,400 clicks": Case(3000),
    "1,500 users, about 100 clicks": Case(1500, log_odds=-5.6),
    "1,500 users, tied scores": Case(1500, decimals=0),
    "3,000 users, a fifth of the non-clicks kept": Case(3000, -4.5, negative_rate=0.2),
    "400 users, with requests": Case(400, request_rows=5),
    "1,500 users, with requests and tied scores": Case(1500, decimals=0, request_rows=5),
}


class Log(NamedTuple):
    truth: UngroupedTruth
    scores: dict[str, np.ndarray]

    def estimates(self, name: str) -> Estimates:
        return click_estimates(self.truth, self.scores[name], click_metrics(self.truth, ALPHAS))

    def changes(self, candidate: str, baseline: str = "live", **tolerance: float) -> list[Change]:
        pair = Pair(candidate, baseline, self.estimates(candidate), self.estimates(baseline))
        return decide([pair], tolerance)[0].changes

    def selection(self) -> Selection:
        """As `judge` has it, with the users in groups."""
        truth, live = self.truth.take(np.arange(len(self.truth.labels))), self.scores["live"]
        return Selection(truth, live, self.scores["unsure"], 0.1, fallback=self.scores["twin"])


def simulate(case: Case, users: int, rng: np.random.Generator) -> Log:
    """Users differ in their activity and their clicks, and a model errs alike on a user's rows.

    `twin` is as good as `live`, and `better` has less noise.
    """
    owners = np.repeat(np.arange(users), 1 + rng.lognormal(1.8, 0.9, users).astype(int))

    def noise(of_users: float, of_rows: float) -> np.ndarray:
        return rng.normal(0, of_users, users)[owners] + rng.normal(0, of_rows, len(owners))

    known = case.log_odds + noise(0.5, 0.8)
    labels = rng.random(len(owners)) < expit(known + noise(0.4, 0))
    errors = {"live": noise(0.3, 0.4), "twin": noise(0.3, 0.4), "better": noise(0.2, 0.2)}
    scores = {name: expit((known + e).round(case.decimals)) for name, e in errors.items()}
    scores["unsure"] = np.abs(errors["live"]) + noise(0, 0.2)
    kept = labels | (rng.random(len(owners)) < case.negative_rate)
    weights = None if case.negative_rate == 1 else np.where(labels, 1, 1 / case.negative_rate)[kept]
    requests = None
    if case.request_rows:
        places = np.arange(len(owners)) - np.searchsorted(owners, owners)
        requests = (np.cumsum(places % case.request_rows == 0) - 1)[kept]
    truth = UngroupedTruth(labels[kept].astype(np.uint8), owners[kept], weights, requests)
    return Log(truth, {name: values[kept] for name, values in scores.items()})


@cache
def population(case: Case) -> Log:
    return simulate(case, POPULATION, np.random.default_rng(0))


def sample(log: Log, users: int, rng: np.random.Generator) -> Log:
    """Of a log whose rows are in the order of its users."""
    truth, sizes = log.truth, np.bincount(log.truth.users)
    drawn = rng.integers(len(sizes), size=users)
    owners = np.repeat(np.arange(users), sizes[drawn])
    rows = (np.cumsum(sizes)[drawn] - np.cumsum(sizes[drawn]))[owners] + np.arange(len(owners))
    weights = None if truth.weights is None else truth.weights[rows]
    scores = {name: values[rows] for name, values in log.scores.items()}
    requests = None
    if truth.requests is not None:
        changes = np.diff([owners, truth.requests[rows]], prepend=-1).any(axis=0)
        requests = np.cumsum(changes) - 1
    return Log(UngroupedTruth(truth.labels[rows], owners, weights, requests), scores)


def coverage(case: Case, trials: int) -> dict[str, float]:
    """For each interval, the share of the trials that gave one in which it holds the truth."""
    whole = population(case)
    true = {line.metric: line.test for line in whole.changes("better")}
    selection = whole.selection()
    own = {metric: metric.value(selection, selection.weights) for metric in OWN_INTERVALS}
    if case.request_rows:
        own |= {metric: true[metric].second.mean for metric in REQUEST_METRICS}
    held: dict[str, list[bool]] = defaultdict(list)
    for seed in range(trials):
        log = sample(whole, case.users, np.random.default_rng(seed + 1))
        for line in log.changes("better"):
            if found := line.test.difference:
                low, high = found.interval()
                held[_name(line.metric)].append(low <= true[line.metric].difference.value <= high)
            if (gain := line.test.gain) and isinstance(line.metric, Calibration):
                value = true[line.metric].gain.value
                held["calibration, nearness to 1"].append(gain.low <= value <= gain.high)
        selection = log.selection()
        for metric, value in own.items():
            scored = ByRequest(selection) if metric in REQUEST_METRICS else selection
            if (found := metric.measure(scored)).low is not None:
                held[f"judge's {_name(metric)}"].append(found.low <= value <= found.high)
    return {name: float(np.mean(hits)) for name, hits in held.items()}


def verdicts(case: Case, trials: int) -> dict[str, float]:
    whole = population(case)
    loss = -whole.changes("live", "better")[0].test.difference.value
    seen: dict[str, list[bool]] = defaultdict(list)
    for seed in range(trials):
        rng = np.random.default_rng(seed + 1)
        for name, happened in _events(case, whole, loss, rng):
            seen[name].append(happened)
    return {name: float(np.mean(events)) for name, events in seen.items()}


def _events(
    case: Case, whole: Log, loss: float, rng: np.random.Generator
) -> Iterator[tuple[str, bool]]:
    decided = ("better", "worse")
    equal = simulate(case, case.users, rng).changes("twin")
    yield (
        "false alarm: equal models, any gated line",
        any(c.is_gated and c.verdict in decided for c in equal),
    )
    log = sample(whole, case.users, rng)
    # One is 3% too high and the other 3% too low, so neither is nearer to 1.
    ratio = whole_ratio(case)
    for name, factor in (("high", 1.03), ("low", 1 / 1.03)):
        log.scores[name] = log.scores["live"] / ratio * factor
    line = next(c for c in log.changes("high", "low") if isinstance(c.metric, Calibration))
    is_alarm = line.test.gain is not None and line.test.gain.tested.p_value < 0.05
    yield "false alarm: equally miscalibrated, tested alone", is_alarm
    line = log.changes("live", "better", auc=loss)[0]
    yield "false pass: a loss of AUC as large as its tolerance", not line.holds
    yield "power: a better model's AUC is called better", line.p_value < 0.05


@cache
def whole_ratio(case: Case) -> float:
    return population(case).estimates("live")[Calibration()].mean


def _name(metric: Metric) -> str:
    return " ".join(map(str, metric.key)).strip()


def report(trials: int) -> list[str]:
    lines = []
    for name, case in CASES.items():
        lines.append(f"compare, on {name}, in {trials:,} trials:")
        rates = {f"coverage: {what}": rate for what, rate in coverage(case, trials).items()}
        lines += [f"  {r:6.1%}  {what}" for what, r in (rates | verdicts(case, trials)).items()]
    return lines
