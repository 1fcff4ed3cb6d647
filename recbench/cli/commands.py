"""The commands that follow the benchmarks, in the order that `--help` lists them."""

from collections.abc import Callable

from recbench.cli import (
    compare,
    data,
    drift,
    fit,
    judge,
    listing,
    moons,
    recommend,
    report,
    run,
    score,
    slices,
    tune,
)

COMMANDS: dict[str, Callable[..., None]] = {
    "judge": judge.judge,
    "compare": compare.compare,
    "slices": slices.slices,
    "drift": drift.drift,
    "fit": fit.fit,
    "score": score.score,
    "recommend": recommend.recommend,
    "tune": tune.tune,
    "moons": moons.moons,
    "data": data.data,
    "run": run.run,
    "report": report.report,
    "list": listing.list_components,
}
