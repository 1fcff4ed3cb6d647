"""What the benchmark commands do once their flags are parsed."""

import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from recbench import progress
from recbench.cli.flags import DataFlags, RunFlags
from recbench.store.records import Run

if TYPE_CHECKING:
    from recbench.benchmarks.base import Benchmark


def run_benchmark(
    kind: "type[Benchmark]", options: dict[str, Any], data: DataFlags, flags: RunFlags
) -> None:
    from recbench.runs.execute import execute
    from recbench.runs.plan import Study, plan_study

    with progress.showing(not flags.quiet):
        benchmark = kind.checked(kind.name, options)
        study = Study(benchmark, data.spec(), flags.runtime(), flags.seeds, flags.out, command())
        planned = plan_study(study)
        show_runs(zip(execute([planned]), [planned.folder.path], strict=True))


def command() -> str:
    return shlex.join(["recbench", *sys.argv[1:]])


def show_runs(runs: Iterable[tuple[Run, Path]]) -> None:
    """Print each leaderboard, then exit with status 1 if any cell failed."""
    from recbench.report.outputs import print_leaderboard

    failed = False
    for run, folder in runs:
        print_leaderboard(run)
        progress.notice(f"Results are in {folder}")
        failed |= any(record.error for record in run.records)
    if failed:
        raise typer.Exit(1)
