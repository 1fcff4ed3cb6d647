from typing import Annotated

import typer

from recbench.cli.benchmark import run_benchmark
from recbench.cli.flags import Backbones, ClickFlags, Methods, RunFlags, given


def ood(
    data: ClickFlags,
    flags: RunFlags,
    holdout: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WHAT...",
            help="genre:3 (the 3 rarest values), category:1% (the rarest, up to 1% of the rows) "
            "or time:0.1 (the latest tenth).",
        ),
    ] = None,
    methods: Methods = None,
    backbones: Backbones = None,
    noise: Annotated[
        float | None,
        typer.Option(metavar="X", help="The noisy variant's noise, in embedding spreads (2)."),
    ] = None,
) -> None:
    """OOD detection: does uncertainty pick out rows of a kind that training never saw?"""
    from recbench.benchmarks.ood import Ood

    options = given(methods=methods, backbone=backbones, holdout=holdout, noise=noise)
    run_benchmark(Ood, options, data, flags)
