"""The command line. Each command's file parses, calls and prints; heavy imports wait until then."""

import atexit
import errno
import gc
import sys

from recbench.cli.application import app
from recbench.errors import RecbenchError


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
