import sys
from pathlib import Path
from typing import Annotated

import typer

from recbench import progress
from recbench.cli.flags import Quiet
from recbench.errors import RecbenchError


def report(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Runs, or folders that hold runs.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write.")] = Path(
        "results/report"
    ),
    baseline: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Exit with status 1 if a metric is significantly worse than here."
        ),
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Merge finished runs into Markdown, CSV, LaTeX and one HTML page."""
    from recbench.report.gate import compare
    from recbench.report.leaderboard import one_line
    from recbench.report.merge import merged_boards, read_runs
    from recbench.report.outputs import print_board, write_report

    with progress.showing(not quiet):
        stored = read_runs(folders)
        baselines = merged_boards(read_runs([baseline])) if baseline else []
        if out.is_file():
            raise RecbenchError(f"--out {out} is a file. Name a folder.")
        if (out / "run.json").exists() and [p.resolve() for p, _ in stored] != [out.resolve()]:
            raise RecbenchError(f"{out} holds a run's own leaderboard. Choose another --out.")
        boards = merged_boards(stored)
        with progress.task("Writing the report"):
            write_report(boards, out)
        for board in boards:
            print_board(board)
        if len({board.run.info.benchmark for board in boards}) < len(boards):
            progress.notice(
                "Runs on different data, or that differ in protocol or in a shared cell, are not "
                "ranked together: each has its own leaderboard."
            )
        progress.notice(f"The report is in {out}")
        if baseline is None:
            return
        verdict = compare(boards, baselines)
        for remark in verdict.remarks:
            progress.warn(one_line(remark))
        for failure in verdict.failures:
            print(f"Worse than the baseline: {one_line(failure)}", file=sys.stderr)
        if verdict.failures:
            raise typer.Exit(1)
        progress.notice(f"None of {verdict.compared} results is significantly worse than before.")
