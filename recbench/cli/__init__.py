"""The command line. Each command's file parses, calls and prints; heavy imports wait until then.

This file imports almost nothing, so that `main` is already running when an early Ctrl-C comes.
"""

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recbench.cli.application import app as app

INTERRUPTED = 130


def main(arguments: list[str] | None = None) -> None:
    try:
        from recbench.cli.process import run

        run(arguments)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def __getattr__(name: str) -> Any:
    if name != "app":
        raise AttributeError(f"module 'recbench.cli' has no attribute {name!r}")
    from recbench.cli.application import app

    return app
