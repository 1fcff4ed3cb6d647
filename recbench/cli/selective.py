from typing import Annotated

import typer

from recbench.cli.benchmark import run_benchmark
from recbench.cli.flags import Backbones, ClickFlags, Methods, RunFlags, given


def selective(
    data: ClickFlags,
    flags: RunFlags,
    methods: Methods = None,
    backbones: Backbones = None,
    coverage: Annotated[
        list[float] | None,
        typer.Option(metavar="PERCENT...", help="Shares of rows to keep. By default 95 90 80."),
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(metavar="test|validation", help="The rows to score. By default test."),
    ] = None,
) -> None:
    """Selective prediction: does AUC rise when the least certain rows are set aside?"""
    from recbench.benchmarks.selective import Selective

    options = given(methods=methods, backbone=backbones, coverage=coverage, split=split)
    run_benchmark(Selective, options, data, flags)
