"""False holds and power of `compare` with requests and segments."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pyarrow as pa
from scipy.special import expit

from recbench.audit.compare import segment_tests
from recbench.audit.compare.decision import Decision, decide
from recbench.audit.compare.pairs import Pair
from recbench.audit.compare.segments import Segments
from recbench.evaluation.columns import Categories
from recbench.evaluation.estimates import ScoredRows, UngroupedTruth, click_estimates, click_metrics

REQUEST_ROWS, ROWS_OF_A_USER = 5, 20


class Case(NamedTuple):
    rows: int
    log_odds: float
    sites: int
    devices: int
    broken: str = ""
    """The segment in which the candidate's scores are shuffled. Elsewhere the two are equal."""
    is_screened: bool = False
    """As in a large log, where only the segments that look bad on a screen are tested."""


CASES = {
    "equal models, 20,000 rows, 10 segments": Case(20_000, -2.5, 2, 2),
    "equal models, 80,000 rows, 209 segments": Case(80_000, -1.5, 15, 12),
    "200,000 rows, one site of 20 shuffled": Case(200_000, -3.5, 20, 2, "site=0"),
    "200,000 rows, one pair of 20 shuffled": Case(200_000, -3.5, 5, 4, "site=0 & device=0"),
    "the same, through the screen": Case(200_000, -3.5, 5, 4, "site=0 & device=0", True),
}


def decision(case: Case, rng: np.random.Generator) -> Decision:
    """Users differ in activity, and a model errs alike on a user's rows and on a request's."""
    requests = np.arange(case.rows) // REQUEST_ROWS
    count, activity = requests[-1] + 1, rng.lognormal(0, 0.9, case.rows // ROWS_OF_A_USER)
    users = rng.choice(len(activity), count, p=activity / activity.sum())[requests]

    def noise(of_users: float, of_requests: float, of_rows: float) -> np.ndarray:
        shared = rng.normal(0, of_users, len(activity))[users]
        return (
            shared + rng.normal(0, of_requests, count)[requests] + rng.normal(0, of_rows, case.rows)
        )

    known = case.log_odds + noise(0.5, 0.3, 0.8)
    labels = (rng.random(case.rows) < expit(known + noise(0.4, 0.2, 0))).astype(np.uint8)
    live, new = (expit(known + noise(0.3, 0.2, 0.4)) for _ in range(2))
    columns = {
        name: Categories(rng.integers(size, size=count)[requests], pa.array(map(str, range(size))))
        for name, size in (("site", case.sites), ("device", case.devices))
    }
    if case.broken:
        is_in = [column.codes == 0 for name, column in columns.items() if name in case.broken]
        rows = np.flatnonzero(np.all(is_in, axis=0))
        new[rows] = new[rng.permutation(rows)]
    truth = UngroupedTruth(labels, users, None, requests, None, columns)
    found = (click_estimates(truth, scores, click_metrics(truth)) for scores in (new, live))
    sides = {0: ScoredRows(truth, new)}, {0: ScoredRows(truth, live)}
    pair = Pair("new", "live", *found, segments=Segments(truth), rows=sides)
    with patch.object(
        segment_tests, "EXACT_ROWS", segment_tests.EXACT_ROWS * (not case.is_screened)
    ):
        return decide([pair], {})[0]


def rates(case: Case, trials: int) -> dict[str, float]:
    counts: Counter[str] = Counter()
    for seed in range(trials):
        counts.update(dict(_events(case, decision(case, np.random.default_rng(seed)))))
    return {name: count / trials for name, count in counts.items()}


def _events(case: Case, found: Decision) -> Iterator[tuple[str, int]]:
    named = [loss.segment for loss in found.losses]
    yield "held", int(found.action == "hold")
    if case.broken:
        yield "held, and that segment is named", int(case.broken in named)
        yield "held, and no other is named", int(named == [case.broken])
    else:
        lines = *found.gated, *found.in_segments
        yield "any line better or worse", int(any(c.verdict in ("better", "worse") for c in lines))


def report(trials: int) -> Iterator[str]:
    for name, case in CASES.items():
        # The large logs are slow, and power needs fewer trials to be known well enough.
        own = max(trials // 4, 1) if case.broken else trials
        yield f"compare, on {name}, in {own:,} trials:"
        yield from (f"  {rate:6.1%}  {what}" for what, rate in rates(case, own).items())
