"""A study is one benchmark on one data set: what a command asks for, and what is left to do."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path

from recbench.benchmarks.base import Benchmark, Cell, Data
from recbench.data.spec import DataSpec
from recbench.errors import RecbenchError
from recbench.runs.provenance import hardware, versions
from recbench.runtime import Runtime
from recbench.store import cache
from recbench.store.files import digest, require_disk
from recbench.store.records import Record, RunInfo
from recbench.store.run_folder import RunFolder
from recbench.version import VERSION


@dataclass(frozen=True)
class Study:
    benchmark: Benchmark
    data: DataSpec
    runtime: Runtime
    seeds: int = 1
    out: Path | None = None
    command: str = ""


@dataclass(frozen=True)
class Job:
    """All that is needed to run one cell, here or on a worker."""

    key: str
    cell: Cell
    benchmark: Benchmark
    data: Data
    runtime: Runtime


@dataclass
class PlannedStudy:
    info: RunInfo
    folder: RunFolder
    jobs: list[Job]
    records: dict[str, Record]

    @property
    def missing(self) -> list[Job]:
        return [job for job in self.jobs if job.key not in self.records]


def plan_study(study: Study) -> PlannedStudy:
    """Load the data and list the cells, refusing what cannot work. Writes nothing to `out`."""
    benchmark, runtime = study.benchmark, study.runtime
    if study.seeds < 1:
        raise RecbenchError("--seeds must be 1 or more.")
    if study.out is not None and study.out.is_file():
        raise RecbenchError(f"--out {study.out} is a file. Name a folder.")
    data = benchmark.load(study.data)
    plan = benchmark.plan(data, study.seeds, runtime)

    def job(cell: Cell) -> Job:
        setup = benchmark.name, benchmark.identity(cell, data, runtime), asdict(runtime)
        key = digest(VERSION, data.info.fingerprint, asdict(cell), setup)
        return Job(key, cell, benchmark, data, runtime)

    folder = RunFolder(study.out or default_folder(benchmark.name, data.info.name))
    folder.refuse_newer_format()
    info = RunInfo(
        benchmark=benchmark.name,
        command=study.command,
        options={
            **benchmark.model_dump(mode="json"),
            **plan.settled,
            "data": study.data.model_dump(mode="json", exclude_defaults=True),
            "seeds": study.seeds,
            **asdict(runtime),
        },
        versions=versions(),
        hardware=hardware(runtime),
        data=data.info.model_copy(update={"counts": plan.counts}),
        notes=plan.notes,
    )
    planned = PlannedStudy(info, folder, list(map(job, plan.cells)), folder.finished_cells())
    share_left = len(planned.missing) / len(planned.jobs)
    require_disk(folder.path, share_left * plan.rows_bytes, "rows/", "Choose another --out.")
    remedy = "Point RECBENCH_CACHE at a larger disk, or ask for fewer methods or seeds."
    require_disk(cache.root(), share_left * plan.cache_bytes, "The cache", remedy)
    return planned


def default_folder(command: str, data_name: str) -> Path:
    return Path("results", re.sub(r"[^\w.-]+", "-", f"{command}-{data_name}"))
