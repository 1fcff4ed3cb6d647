"""Where work runs: the device, the threads and the memory at hand."""

import os
import platform
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from recbench.errors import RecbenchError, unknown

DEVICES = ("auto", "cpu", "cuda")
# glibc hands freed memory back to the system, to be faulted in again for every batch, unless it
# has seen a block this large freed. Blocks past 32 MiB do not count.
KEPT_BY_MALLOC = 31 * 2**20


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return named[1] if named else platform.processor()


@dataclass(frozen=True)
class Runtime:
    device: str = "cpu"
    threads: int = 1

    @classmethod
    def choose(cls, device: str = "auto", threads: int | None = None) -> "Runtime":
        import torch

        if device not in DEVICES:
            raise unknown("device", device, DEVICES)
        if threads is not None and threads < 1:
            raise RecbenchError("--threads must be 1 or more.")
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        if device == "cuda" and not torch.cuda.is_available():
            raise RecbenchError("torch finds no CUDA device here. Use --device cpu.")
        return cls(device, min(threads or usable_cores(), usable_cores()))

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Hold torch, Numba and BLAS to this many threads within the block."""
        # torch first, so that Numba joins its OpenMP pool instead of starting a second one.
        import torch  # isort: skip
        import numba
        from threadpoolctl import ThreadpoolController

        before = torch.get_num_threads(), numba.get_num_threads()
        numba.set_num_threads(min(self.threads, numba.config.NUMBA_NUM_THREADS))
        torch.set_num_threads(self.threads)
        torch.empty(KEPT_BY_MALLOC, dtype=torch.uint8)
        pools = ThreadpoolController()
        # Numba turns nested teams on. With the system's OpenMP, which a package imported before
        # torch may have loaded, each of MKL's vector functions then starts new threads.
        for library in pools.select(prefix="libgomp").lib_controllers:
            library.dynlib.omp_set_max_active_levels(1)
        try:
            # NumPy's BLAS has a pool of its own, whose idle threads would spin beside the others.
            with pools.limit(limits={"blas": 1, "openmp": self.threads}):
                yield
        finally:
            torch.set_num_threads(before[0])
            numba.set_num_threads(before[1])

    def clock(self) -> float:
        """Seconds, read once the device has finished its queued work."""
        if self.device == "cuda":
            import torch

            torch.cuda.synchronize()
        return time.perf_counter()


def require_memory(needed_bytes: float, job: str, remedy: str) -> None:
    """Refuse, before it starts, a job that would not fit in memory."""
    available = psutil.virtual_memory().available
    if needed_bytes > available:
        raise RecbenchError(
            f"{job} needs about {needed_bytes / 1e9:,.1f} GB of memory, and "
            f"{available / 1e9:,.1f} GB is free. {remedy}"
        )
