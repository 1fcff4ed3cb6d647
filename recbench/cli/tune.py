from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from recbench import progress
from recbench.cli.flags import Backbones, ClickFlags, InteractionFlags, RunFlags
from recbench.errors import RecbenchError

MOST_TRIALS = 10_000


@dataclass
class AnyDataFlags(ClickFlags, InteractionFlags):
    pass


def tune(
    data: AnyDataFlags,
    flags: RunFlags,
    methods: Annotated[
        list[str] | None, typer.Option(metavar="NAME...", help="Uncertainty methods to tune.")
    ] = None,
    models: Annotated[
        list[str] | None, typer.Option(metavar="NAME...", help="Recommenders to tune.")
    ] = None,
    backbones: Backbones = None,
    trials: Annotated[
        int, typer.Option(min=1, max=MOST_TRIALS, metavar="N", help="The budget of each.")
    ] = 20,
    coverage: Annotated[float, typer.Option(metavar="PERCENT", help="For methods.")] = 90,
    metric: Annotated[str, typer.Option(metavar="NAME", help="For recommenders.")] = "recall@20",
    alpha: Annotated[float, typer.Option(metavar="LEVEL", help="The level of --metric.")] = 0.3,
) -> None:
    """Tune methods, recommenders or (given neither) backbones on validation data."""
    from recbench.report.tuning import tuning_table
    from recbench.runs import objectives
    from recbench.runs.plan import default_folder, require_seeds
    from recbench.runs.tuning import Tuner, require_optuna
    from recbench.store.destination import check_folder

    require_optuna()
    if models and not (methods or backbones):
        labels, objective = models, objectives.for_recommenders(metric, alpha)
    elif methods and not models and len(backbones or ()) <= 1:
        labels, objective = methods, objectives.for_methods((backbones or ["deepfm"])[0], coverage)
    elif backbones and not (methods or models):
        labels, objective = backbones, objectives.for_backbones()
    else:
        raise RecbenchError("Tune one kind: --models, --methods (on one backbone) or --backbone.")
    require_seeds(flags.seeds)
    spec = data.spec()
    inputs = spec.source, spec.valid, spec.test
    if flags.out:
        check_folder(flags.out, inputs, ["tuning.json"])

    with progress.showing(not flags.quiet):
        benchmarks = [objective.benchmark(label) for label in labels]
        runtime, loaded = flags.runtime(), benchmarks[0].load(spec)
        file = Path(flags.out or default_folder("tune", loaded.info.name), "tuning.json")
        check_folder(file.parent, inputs, [file.name])
        tuner = Tuner(objective, loaded, runtime, flags.seeds, file)
        searches = {label: tuner.search(label, trials) for label in labels}
        tried = {label: [(t.label, t.value) for t in found] for label, found in searches.items()}
        print(tuning_table(objective.title, loaded.info, tried))
        progress.notice(f"Every trial is in {file}")
        failed = [found for found in searches.values() if all(t.value is None for t in found)]
        for found in failed:
            progress.warn(f"Every trial of {found[0].label} failed: {found[0].error}")
    if failed:
        raise typer.Exit(1)
