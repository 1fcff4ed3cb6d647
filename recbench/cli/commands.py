"""The commands, in the order that `--help` lists them."""

from collections.abc import Callable

from recbench.cli import (
    active,
    data,
    fit,
    judge,
    listing,
    moons,
    ood,
    recommend,
    report,
    run,
    safer,
    score,
    selective,
    tune,
)

COMMANDS: dict[str, Callable[..., None]] = {
    "selective": selective.selective,
    "ood": ood.ood,
    "active": active.active,
    "safer": safer.safer,
    "judge": judge.judge,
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
