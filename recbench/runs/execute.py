"""Run the missing cells of planned studies and bring their folders up to date."""

import errno
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
from filelock import FileLock, Timeout

from recbench import progress
from recbench.benchmarks.base import Cell
from recbench.errors import RecbenchError
from recbench.runs.plan import Job, PlannedStudy
from recbench.store.records import Record, Run

Result = tuple[Record, pa.Table | None]
Results = Generator[Result, None, None]
Executor = Callable[[Sequence[Job]], Results]
"""Runs jobs and yields each result as soon as it is known, in any order."""


def run_job(job: Job) -> Result:
    """A failure becomes the cell's record, so that the other cells can finish."""
    named = {"key": job.key, **asdict(job.cell)}
    try:
        with job.runtime.applied():
            outcome = job.benchmark.run(job.cell, job.data, job.runtime)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        kind = "" if isinstance(error, RecbenchError) else f"{type(error).__name__}: "
        return Record(**named, error=f"{kind}{error}"), None
    record = Record(
        **named,
        options=outcome.options,
        measures=outcome.measures,
        plot=outcome.plot,
        notes=outcome.notes,
    )
    return record, None if outcome.rows is None else _labelled(outcome.rows, job.cell)


def run_serially(jobs: Sequence[Job]) -> Results:
    for job in jobs:
        with progress.task(describe(job.cell)):
            result = run_job(job)
        yield result


def execute(studies: Sequence[PlannedStudy], executor: Executor = run_serially) -> list[Run]:
    """Each cell is stored as it ends, so a killed run resumes where it stopped."""
    with ExitStack() as locks:
        waiting: dict[str, list[PlannedStudy]] = {}
        jobs = {}
        for study in studies:
            locks.callback(_claim(study).release)
            for job in study.missing:
                waiting.setdefault(job.key, []).append(study)
                jobs[job.key] = job
        runs: dict[Path, Run] = {}
        results = executor(list(jobs.values())) if jobs else run_serially([])
        with closing(results), progress.task("Cells", len(jobs)) as advance:
            for record, rows in results:
                if record.error:
                    progress.warn(f"{describe(jobs[record.key].cell)} failed: {record.error}")
                for study in waiting[record.key]:
                    study.records[record.key] = study.folder.add_cell(record, rows)
                    # Beside a cluster's workers, drawing would take cores from cells being timed.
                    if executor is run_serially and not study.missing:
                        runs[study.folder.path] = _finish(study)
                advance(1)
        return [runs.get(study.folder.path) or _finish(study) for study in studies]


def describe(cell: Cell) -> str:
    task = "" if cell.task == "score" else cell.task
    return ", ".join(filter(None, (task, cell.part, cell.model, cell.method, f"seed {cell.seed}")))


def _claim(study: PlannedStudy) -> FileLock:
    study.folder.path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(study.folder.path / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise RecbenchError(
            f"Another run is writing to {study.folder.path}. Wait for it, or choose another --out."
        ) from None
    return lock


def _finish(study: PlannedStudy) -> Run:
    from recbench.report.outputs import write_outputs

    run = Run(study.info, [study.records[job.key] for job in study.jobs])
    with suppress(RecbenchError):
        # A repeat that changed nothing leaves the command, versions and hardware that did the work.
        stored = study.folder.read()
        origin = stored.info.model_dump(include={"command", "versions", "hardware"})
        credited = Run(run.info.model_copy(update=origin), run.records)
        run = credited if credited == stored else run
    study.folder.write(run)
    write_outputs(run, study.folder.path)
    return run


def _labelled(rows: pa.Table, cell: Cell) -> pa.Table:
    names = {"model": cell.model, **({"method": cell.method} if cell.method else {})}
    columns = {column: pa.repeat(text, len(rows)) for column, text in names.items()}
    columns["seed"] = pa.array(np.full(len(rows), cell.seed, np.int32))
    return pa.table(columns | dict(zip(rows.column_names, rows.columns, strict=True)))
