"""Run a Python program in a process of its own, and measure all of it."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float
    printed: str


def run_python(*words: str | Path, cwd: str | Path | None = None, **environment: str) -> Usage:
    started = time.perf_counter()
    options = {"cwd": cwd, "env": os.environ | environment, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *words], text=True, **options) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: python {' '.join(map(str, words))}")
    seconds, cpu_seconds = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return Usage(seconds, cpu_seconds, usage.ru_maxrss * 1024 / 1e9, printed)
