"""The command line. Each command's file parses, calls and prints; heavy imports wait until then."""

import atexit
import errno
import gc
import sys
from collections.abc import Callable

import typer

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
from recbench.cli.parsing import Command, expand_groups
from recbench.errors import RecbenchError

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

app = typer.Typer(
    help="When can a click model be trusted, and how do the worst-served users fare?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, function in COMMANDS.items():
    app.command(name, cls=Command)(expand_groups(function))


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        # Collections while torch is imported, and at exit, would add a second to every command.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="recbench")
    except (RecbenchError, OSError) as error:
        print(f"Error: {_message(error)}", file=sys.stderr)
        sys.exit(2)


def _message(error: Exception) -> str:
    if not isinstance(error, OSError):
        return str(error)
    where = f": {error.filename}" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return (
            f"The disk is full{where}. Earlier results are whole. Free some space, or move --out "
            "or RECBENCH_CACHE, and repeat the command to resume."
        )
    return f"{error.strerror or error}{where}"
