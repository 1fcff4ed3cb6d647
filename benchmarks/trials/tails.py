"""The retested tail, the tail's traits and the forecast: do their intervals cover the truth?"""

from functools import cache

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit

from recbench.evaluation.metrics import forecast, worst_served
from recbench.evaluation.metrics.ranking import PerUser

LARGE_SIZE = 1_000_000
SIZES, QUALITIES = (150, 400, 2000), {"dense": 0.4, "sparse": 0.08}
LEADS = [forecast.CorrelationLead.at(k=20), forecast.KeptLead.at(k=20, coverage=80)]
METRICS = [
    *(worst_served.RetestRecall.at(k=20, alpha=alpha) for alpha in (0.1, 0.3)),
    *(worst_served.TailHistory.at(k=20, alpha=alpha) for alpha in (0.1, 0.3, 1.0)),
    forecast.ForecastCorrelation.at(k=20),
    forecast.HistoryCorrelation.at(k=20),
    forecast.ForecastKept.at(k=20, coverage=80),
    forecast.HistoryKept.at(k=20, coverage=80),
    *LEADS,
]


@cache
def names(size):
    return pa.array(np.arange(size).astype(str))


def simulated(rng, size, quality, insight):
    """Without `insight`, the forecast is exactly as good as history length."""
    length, rival, hidden = rng.normal(size=(3, size))
    history = np.ceil(np.exp(3 + 0.8 * length))
    owners = np.repeat(np.arange(size), rng.integers(1, 12, size))
    ease = logit(quality) + 0.3 * (length + rival) + 0.5 * hidden
    credits = (rng.random(len(owners)) < expit(ease)[owners]) / np.bincount(owners)[owners]
    half = worst_served.halves(owners, rng.random(len(owners)))
    sides = worst_served.on_each_half(owners, half, credits)
    recall = np.bincount(owners, credits).round(9)
    columns = dict(zip(worst_served.half_names("recall@20"), sides, strict=True))
    columns |= {"history": history, "forecast": rival + insight * (hidden + length)}
    columns |= {forecast.QUALITY: recall, worst_served.STANDING: recall + 1e-6 * rng.random(size)}
    return PerUser(names(size), columns)


def report(trials):
    for kind, quality in QUALITIES.items():
        rng = np.random.default_rng(0)
        large = simulated(rng, LARGE_SIZE, quality, 1)
        truths = [metric.value(large, large.weights) for metric in METRICS]
        for size in SIZES:
            covered, alarms, found = {metric: [] for metric in METRICS}, [], []
            for _ in range(trials):
                scored, level = (simulated(rng, size, quality, insight) for insight in (1, 0))
                measures = {metric: metric.measure(scored) for metric in METRICS}
                for (metric, measure), truth in zip(measures.items(), truths, strict=True):
                    if measure.low is not None:
                        covered[metric].append(measure.low <= truth <= measure.high)
                found.append(measures[LEADS[0]].low > 0)
                null = LEADS[0].measure(level)
                alarms.append(not null.low <= 0 <= null.high)
            shown = {m.title: np.mean(hits) for m, hits in covered.items() if len(hits) == trials}
            rates = "; ".join(f"{title} {rate:.1%}" for title, rate in shown.items())
            yield (
                f"{kind}, {size:,} users. Coverage: {rates}. The forecast's lead in ρ: false "
                f"alarms {np.mean(alarms):.1%}, power {np.mean(found):.1%}."
            )
