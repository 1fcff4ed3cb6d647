"""Hands cells to the workers of a Dask cluster, and collects each result as it ends.

Dask would place tasks by itself, but it does not know that a group of cells shares a trained
network, which worker holds which data, or that a timing needs its cores to itself. So a thread of
the client serves each worker, and Dask only carries the calls.
"""

import pickle
import queue
import threading
import time
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from distributed import Client, KilledWorker

from recbench import progress
from recbench.errors import RecbenchError
from recbench.runs.cells import Result, describe
from recbench.runs.cluster import worker
from recbench.runs.cluster.worker import CacheKey, Machine, Order
from recbench.runs.plan import Job
from recbench.runs.provenance import hardware
from recbench.runtime import Runtime
from recbench.store.cache import MANIFEST
from recbench.store.records import Record
from recbench.version import VERSION

T = TypeVar("T")

POLL_SECONDS = 0.25
SECONDS_WITHOUT_WORKERS = 600
DEATHS_ALLOWED = 3
PIECE_BYTES = 8 * 2**20


class _Interrupted(Exception):
    """The worker has gone, or the run is over."""


class Dispatcher:
    def __init__(self, client: Client, jobs: Sequence[Job], plugins: Sequence[Path]) -> None:
        self.client, self.total, self.runtime = client, len(jobs), jobs[0].runtime
        self.plugins = [(path.name, path.read_bytes()) for path in plugins]
        groups: dict[tuple, deque[Job]] = defaultdict(deque)
        for job in jobs:
            groups[job.data.folder, job.benchmark.group(job.cell)].append(job)
        self.waiting = deque(groups.values())
        self.finished: queue.Queue[tuple[Job, Result] | Exception] = queue.Queue()
        self.over = False
        self.alive: set[str] = set()
        self.served: set[str] = set()
        self.busy: list[Machine] = []
        self.deaths: Counter[str] = Counter()
        self.changed = threading.Condition()
        self.sending: dict[tuple, threading.Lock] = defaultdict(threading.Lock)

    def results(self) -> Iterator[tuple[Job, Result]]:
        left, staffed_at = self.total, time.monotonic()
        try:
            while left:
                if self._enlist():
                    staffed_at = time.monotonic()
                elif time.monotonic() - staffed_at > SECONDS_WITHOUT_WORKERS:
                    raise RecbenchError(
                        "The scheduler has no workers. Start some, and repeat the command."
                    )
                try:
                    result = self.finished.get(timeout=POLL_SECONDS)
                except queue.Empty:
                    continue
                if isinstance(result, Exception):
                    raise result
                left -= 1
                yield result
        finally:
            self.over = True

    def _enlist(self) -> bool:
        """Note who is alive, and start serving the newcomers."""
        try:
            self.alive = set(self.client.nthreads())
        except Exception as error:
            raise RecbenchError(
                f"The scheduler has gone ({error}). Finished cells are kept: repeat the command."
            ) from None
        for address in self.alive - self.served:
            self.served.add(address)
            threading.Thread(target=self._serve, args=[address], daemon=True).start()
        return bool(self.alive)

    def _serve(self, address: str) -> None:
        try:
            machine = self._greet(address)
            while True:
                with self._turn(address, machine) as group:
                    self._run_group(address, machine, group)
        except _Interrupted:
            self.served.discard(address)
        except Exception as error:
            self.finished.put(error)

    def _greet(self, address: str) -> Machine:
        try:
            machine = self._call(address, worker.describe_machine)
        except ImportError as error:
            raise RecbenchError(f"Install recbench for the worker {address}: {error}.") from None
        if machine.version != VERSION:
            raise RecbenchError(
                f"The worker {address} has recbench {machine.version}. Install {VERSION} there."
            )
        if len(machine.cores) < self.runtime.threads:
            raise RecbenchError(
                f"The worker {address} has {len(machine.cores)} cores, too few for "
                f"{self.runtime.threads} threads a cell. Lower --threads."
            )
        return machine

    @contextmanager
    def _turn(self, address: str, machine: Machine) -> Iterator[deque[Job]]:
        """The next group, once this worker has cores free. What is left of it goes back."""
        with self.changed:
            while not (self.waiting and has_room(machine, self.busy, self.runtime)):
                self._require_alive(address)
                self.changed.wait(POLL_SECONDS)
            self._require_alive(address)
            group = self.waiting.popleft()
            self.busy.append(machine)
        try:
            yield group
        finally:
            with self.changed:
                self.busy.remove(machine)
                if group:
                    self.waiting.appendleft(group)
                self.changed.notify_all()

    def _run_group(self, address: str, machine: Machine, group: deque[Job]) -> None:
        folder = group[0].data.folder
        data = CacheKey(folder.parent.name, folder.name)
        with self.sending[machine.host, machine.cache_root, data]:
            if not self._call(address, worker.holds, data):
                self._send(address, folder, data)
        while group:
            job = group[0]
            try:
                self.finished.put((job, self._call(address, worker.run, self._order(job, data))))
            except _Interrupted:
                self._note_death(group)
                raise
            group.popleft()

    def _note_death(self, group: deque[Job]) -> None:
        job = group[0]
        self.deaths[job.key] += 1
        if self.deaths[job.key] == DEATHS_ALLOWED:
            error = f"it ended {DEATHS_ALLOWED} workers, perhaps for lack of memory. Use fewer."
            self.finished.put((job, Result(Record(key=job.key, **asdict(job.cell), error=error))))
            group.popleft()
        elif not self.over:
            progress.notice(f"A worker died during {describe(job.cell)}. The cell will run again.")

    def _send(self, address: str, folder: Path, data: CacheKey) -> None:
        transfer = uuid.uuid4().hex
        files = [path for path in folder.rglob("*") if path.is_file() and path != folder / MANIFEST]
        for path in files:
            name = path.relative_to(folder).as_posix()
            with path.open("rb") as file:
                for offset in range(0, path.stat().st_size or 1, PIECE_BYTES):
                    piece = file.read(PIECE_BYTES)
                    self._call(address, worker.receive, transfer, name, offset, piece)
        self._call(address, worker.keep, transfer, data)
        megabytes = sum(path.stat().st_size for path in files) / 1e6
        progress.notice(f"Sent {megabytes:,.1f} MB of data to {address}.")

    def _order(self, job: Job, data: CacheKey) -> Order:
        benchmark = type(job.benchmark), job.benchmark.model_dump()
        client = self.plugins, hardware(Runtime())["cpu"]
        return Order(job.key, job.cell, job.runtime, *benchmark, type(job.data), data, *client)

    def _call(self, address: str, function: Callable[..., T], *arguments: Any) -> T:
        # Packed as bytes, so that the scheduler needs neither recbench nor torch to pass it on.
        packed, key = pickle.dumps((function, arguments)), f"recbench-{uuid.uuid4().hex}"

        def unpack_and_call(call: bytes) -> Any:
            function, arguments = pickle.loads(call)
            return function(*arguments)

        future = self.client.submit(unpack_and_call, packed, workers=[address], key=key)
        # Dask waits for ever for a task whose only worker has gone, so another thread does that.
        waiter = ThreadPoolExecutor(1)
        answer = waiter.submit(future.result)
        try:
            while not wait([answer], POLL_SECONDS).done:
                self._require_alive(address)
            return answer.result()
        except (KilledWorker, CancelledError):
            raise _Interrupted from None
        finally:
            future.release()
            waiter.shutdown(wait=False)

    def _require_alive(self, address: str) -> None:
        if self.over or address not in self.alive:
            raise _Interrupted


def has_room(machine: Machine, busy: Sequence[Machine], runtime: Runtime) -> bool:
    """Whether one more cell can run on this machine without slowing another, and its timings."""
    neighbours = [other for other in busy if other.host == machine.host]
    if runtime.device == "cuda" and any(other.gpu == machine.gpu for other in neighbours):
        return False
    rivals = [other for other in neighbours if other.cores & machine.cores]
    cores = min(len(each.cores) for each in (machine, *rivals))
    return (len(rivals) + 1) * runtime.threads <= cores
