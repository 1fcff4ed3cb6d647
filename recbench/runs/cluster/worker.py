"""The functions that run on a Dask worker. They assume no disk in common with the client."""

import os
import shutil
import socket
import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from distributed import get_worker

from recbench.benchmarks.base import Benchmark, Cell, Data
from recbench.plugins import load_files
from recbench.runs.cells import Result, run_job
from recbench.runs.plan import Job
from recbench.runs.provenance import hardware
from recbench.runtime import Runtime
from recbench.store import cache
from recbench.store.files import digest
from recbench.version import VERSION

# Thread limits and random state belong to the process, however many threads Dask gives it.
_ONE_CELL_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Machine:
    """What a worker runs on."""

    version: str
    host: str
    cache_root: str
    cores: frozenset[int]
    gpu: str = ""
    """Which of the host's GPUs it would use."""


class CacheKey(NamedTuple):
    kind: str
    key: str


@dataclass(frozen=True)
class Order:
    """A job without the objects that belong to the client's process or disk."""

    key: str
    cell: Cell
    runtime: Runtime
    benchmark: type[Benchmark]
    options: dict[str, Any]
    data_type: Any
    data: CacheKey
    plugins: list[tuple[str, bytes]]
    """The name and content of each plug-in file."""
    client_processor: str


def describe_machine() -> Machine:
    pinned = hasattr(os, "sched_getaffinity")
    cores = os.sched_getaffinity(0) if pinned else range(os.cpu_count() or 1)
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    return Machine(
        VERSION, socket.gethostname(), str(cache.root().resolve()), frozenset(cores), gpu
    )


def holds(data: CacheKey) -> bool:
    try:
        _folder(data)
    except FileNotFoundError:
        return False
    return True


def receive(transfer: str, name: str, offset: int, piece: bytes) -> None:
    path = _incoming(transfer) / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("r+b" if offset else "wb") as file:
        file.seek(offset)
        file.write(piece)


def keep(transfer: str, data: CacheKey) -> None:
    """Move the files received into this worker's cache."""

    def move(folder: Path) -> None:
        for path in list(_incoming(transfer).iterdir()):
            shutil.move(path, folder)

    cache.entry(*data, move)
    shutil.rmtree(_incoming(transfer))


def run(order: Order) -> Result:
    with _ONE_CELL_AT_A_TIME:
        load_files([_stored_plugin(*plugin) for plugin in order.plugins])
        benchmark = order.benchmark.checked(order.benchmark.name, order.options)
        data = _open(order.data_type, cache.root().joinpath(*order.data))
        result = run_job(Job(order.key, order.cell, benchmark, data, order.runtime))
    record = result.record
    here = hardware(Runtime() if record.error else order.runtime)
    processor = here.get("gpu", here["cpu"])
    if processor != order.client_processor:
        record.notes.append(f"Run on a worker's {processor}.")
    return result


def _stored_plugin(name: str, source: bytes) -> Path:
    def write(folder: Path) -> None:
        (folder / name).write_bytes(source)

    return cache.entry("plugins", digest(name, source.hex()), write) / name


def _incoming(transfer: str) -> Path:
    # Dask clears this folder, and with it whatever a killed client left half sent.
    return Path(get_worker().local_directory, transfer)


def _folder(data: CacheKey) -> Path:
    def absent(folder: Path) -> None:
        raise FileNotFoundError(folder)

    return cache.entry(*data, absent)


@lru_cache(maxsize=1)
def _open(data_type: Any, folder: Path) -> Data:
    return data_type(folder)
