from typing import Annotated

import typer

from recbench.cli.benchmark import run_benchmark
from recbench.cli.flags import InteractionFlags, RunFlags, given


def safer(
    data: InteractionFlags,
    flags: RunFlags,
    models: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME...",
            help="Recommenders, such as safer2:dim=128. By default the paper's, and the controls.",
        ),
    ] = None,
    alpha: Annotated[
        list[float] | None,
        typer.Option(
            metavar="SHARE...",
            help="Shares of worst-served users to evaluate. By default 0.1 0.3 1.0.",
        ),
    ] = None,
    k: Annotated[
        list[int] | None, typer.Option(metavar="K...", help="List lengths. By default 20 50.")
    ] = None,
    split: Annotated[
        str, typer.Option(metavar="validation|test", help="The users to evaluate.")
    ] = "test",
) -> None:
    """The worst-served users: Recall and nDCG over the share that a recommender serves worst."""
    from recbench.benchmarks.safer import Safer

    run_benchmark(Safer, given(models=models, alpha=alpha, k=k, split=split), data, flags)
