"""Runs one command as a process: its streams, Ctrl-C, and the message and status of a failure."""

import atexit
import errno
import gc
import io
import os
import signal
import sys
from typing import Any, NoReturn, TextIO

from recbench import errors
from recbench.errors import RecbenchError

# Status 1 is for a verdict or a failed cell, so that a script never takes a crash for one.
REFUSED, UNEXPECTED = 2, 70


class _Pipe(io.FileIO):
    """Drops what nobody reads any more, so that `| head` changes no result and no status."""

    failed = False

    def write(self, content: Any) -> int:
        try:
            return len(content) if self.failed else super().write(content)
        except OSError as error:
            self.failed = True  # so a full disk is reported once, and not again at exit
            if not isinstance(error, BrokenPipeError):
                raise
            return len(content)


class _Interrupts:
    """Remembers a Ctrl-C, which a library being imported may turn into an error of its own."""

    seen = False

    def __call__(self, *_: Any) -> NoReturn:
        self.seen = True
        raise KeyboardInterrupt


def run(arguments: list[str] | None) -> None:
    """With `arguments`, the process belongs to the caller, and is left as it is."""
    interrupts = _Interrupts()
    if arguments is None:
        _take_over(interrupts)
    words = sys.argv[1:] if arguments is None else arguments
    end = words.index("--") if "--" in words else len(words)
    errors.debugging = "--debug" in words[:end]
    if errors.debugging:
        arguments = [word for word in words[:end] if word != "--debug"] + words[end:]
    try:
        _invoke(arguments)
    except Exception as error:
        if interrupts.seen:
            raise KeyboardInterrupt from None
        errors.show_traceback()
        status, message = _explain(error)
        print(errors.printable(f"Error: {message}"), file=sys.stderr)
        sys.exit(status)
    finally:
        errors.debugging = False
        if signal.getsignal(signal.SIGINT) is interrupts:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # nothing is left to tidy up


def _invoke(arguments: list[str] | None) -> None:
    from recbench.cli.application import app

    try:
        app(arguments, prog_name="recbench")
    except SystemExit as stop:
        # Typer takes any EOFError for a closed prompt, and exits with status 1.
        if stop.__context__ and isinstance(cause := stop.__context__.__cause__, EOFError):
            raise cause from None
        sys.stdout.flush()  # a full disk is reported here, and not by Python as it exits
        raise


def _take_over(interrupts: _Interrupts) -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupts)
    sys.stdout, sys.stderr = _steady(sys.stdout), _steady(sys.stderr)
    # Collections while torch is imported, and at exit, would add a second to every command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _steady(stream: TextIO | None) -> TextIO:
    """A stream that can take any text. Into a file or a pipe it writes UTF-8, on every system."""
    if stream is None:
        raw = _Pipe(os.devnull, "w")
    elif not isinstance(stream, io.TextIOWrapper):
        return stream
    elif stream.isatty() or stream.name not in ("<stdout>", "<stderr>"):
        stream.reconfigure(errors="backslashreplace")
        return stream
    else:
        stream.flush()
        raw = _Pipe(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(
        io.BufferedWriter(raw), "utf-8", "backslashreplace", line_buffering=True
    )


def _explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, RecbenchError):
        return REFUSED, str(error)
    if isinstance(error, MemoryError):
        return REFUSED, "The memory ran out. Use less data or a smaller model, or a larger machine."
    if not isinstance(error, OSError):
        hint = "" if errors.debugging else "\nRepeat the command with --debug to see the traceback."
        return UNEXPECTED, f"unexpected {type(error).__name__}: {error}{hint}"
    where = f": {error.filename}" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return REFUSED, (
            f"The disk is full{where}. Earlier results are whole. Free some space, or move --out "
            "or RECBENCH_CACHE, and repeat the command to resume."
        )
    return REFUSED, f"{error.strerror or error}{where}"
