from typing import Annotated

import typer

from recbench.cli.benchmark import run_benchmark
from recbench.cli.flags import Backbones, ClickFlags, Methods, RunFlags, given


def active(
    data: ClickFlags,
    flags: RunFlags,
    methods: Methods = None,
    backbones: Backbones = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="Rounds of labelling (50; Taobao 15).")
    ] = None,
    step_size: Annotated[
        int | None, typer.Option(metavar="N", help="Labels a round (1,000; Taobao 50,000).")
    ] = None,
    retrain: Annotated[
        str | None,
        typer.Option(metavar="scratch|warm", help="Start each round anew (default), or go on."),
    ] = None,
    start: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Share of the pool to start from (0.1)."),
    ] = None,
    warm_above: Annotated[
        int | None, typer.Option(metavar="N", help="Items with more rows than this are warm.")
    ] = None,
) -> None:
    """Active learning: which method's choice of rows to label raises AUC soonest?"""
    from recbench.benchmarks.active import Active

    budget = given(steps=steps, step_size=step_size, start=start, warm_above=warm_above)
    options = given(methods=methods, backbone=backbones, retrain=retrain)
    run_benchmark(Active, options | budget, data, flags)
