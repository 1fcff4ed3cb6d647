"""Run a recbench command, and write where its time went as JSON.

python benchmarks/speed/sampled.py FILE selective --data demo

A timer samples the stack, so that any commit on PYTHONPATH can be measured unchanged.
"""

import json
import re
import runpy
import signal
import sys
import time
import traceback
import weakref
from collections import Counter
from pathlib import Path
from types import FrameType
from typing import Any

INTERVAL = 0.02
# A stack belongs to the first phase that matches one of its frames, written as file:function.
PHASES = {
    "start-up": r"<frozen importlib|numba/core/dispatcher.py:_compile_for_args",
    "figures": r"matplotlib/|feature_map\.py|recbench/report/",
    "training": r"trainer\.py:",
    "fitting methods": r"uncertainty/base\.py:fit",
    "scoring": r"uncertainty/\w+\.py:(predict|pick|probabilities)",
    "statistics": r"recbench/(metrics|evaluation)/",
    "reading": r"recbench/(data|splits)/",
    "other": "",
}


class Sampler:
    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()
        self.trained_rows, self._epoch, self._sampled_at = 0, None, time.perf_counter()

    def __call__(self, _signal: int, innermost: FrameType | None) -> None:
        """A signal waits for compiled code, so a sample weighs all the time since the last."""
        frames = [frame for frame, _ in traceback.walk_stack(innermost)]
        stack = "\n".join(f"{f.f_code.co_filename}:{f.f_code.co_name}" for f in frames)
        phase = next(name for name, pattern in PHASES.items() if re.search(pattern, stack))
        now = time.perf_counter()
        self.seconds[phase] += now - self._sampled_at
        self._sampled_at = now
        # Early stopping follows the rounding, so two commits may train for different lengths.
        for frame in frames:
            if frame.f_code.co_name == "run_epoch":
                self._count(frame.f_locals["self"], frame.f_locals["epoch"])

    def _count(self, trainer: Any, epoch: int) -> None:
        """By a weak reference, since a trainer kept alive would add to the peak memory."""
        if (now := (weakref.ref(trainer), epoch)) != self._epoch:
            self._epoch = now
            self.trained_rows += len(trainer.train)


if __name__ == "__main__":
    file, sampler = Path(sys.argv.pop(1)), Sampler()
    signal.signal(signal.SIGALRM, sampler)
    signal.setitimer(signal.ITIMER_REAL, INTERVAL, INTERVAL)
    try:
        runpy.run_module("recbench", run_name="__main__", alter_sys=True)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        file.write_text(json.dumps({"seconds": sampler.seconds, "rows": sampler.trained_rows}))
