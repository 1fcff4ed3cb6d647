"""The four benchmarks as functions of DataFrames."""

import tempfile
from contextlib import suppress
from os import PathLike, fspath
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from recbench import progress
from recbench.benchmarks.base import Benchmark
from recbench.data.spec import DataSpec
from recbench.errors import RecbenchError, unknown
from recbench.options import Options
from recbench.report.outputs import metrics_frame
from recbench.runs.execute import describe, execute, run_serially
from recbench.runs.plan import PlannedStudy, Study, plan_study
from recbench.runtime import Runtime
from recbench.store.records import Run

Data: TypeAlias = pd.DataFrame | str | PathLike
COMPONENT_LISTS = {"methods", "backbone", "models", "holdout"}
LISTS = COMPONENT_LISTS | {"coverage", "alpha", "k", "numeric", "multi", "drop"}


class _Running(Options):
    seeds: int = 1
    out: Path | None = None
    device: str = "auto"
    threads: int | None = None
    quiet: bool = False


def selective(data: Data, **options: Any) -> pd.DataFrame:
    """Selective prediction. Options are the flags of `recbench selective`; gives metrics.csv."""
    return _run("selective", data, options)


def ood(data: Data, **options: Any) -> pd.DataFrame:
    """OOD detection. Options are the flags of `recbench ood`; gives the rows of metrics.csv."""
    return _run("ood", data, options)


def active(data: Data, **options: Any) -> pd.DataFrame:
    """Active learning. Options are the flags of `recbench active`; gives metrics.csv."""
    return _run("active", data, options)


def safer(data: Data, **options: Any) -> pd.DataFrame:
    """The worst-served users. Options are the flags of `recbench safer`; gives metrics.csv."""
    return _run("safer", data, options)


def _run(name: str, data: Data, options: dict[str, Any]) -> pd.DataFrame:
    kind: type[Benchmark] = resolve_name(f"recbench.benchmarks.{name}:{name.capitalize()}")
    known = [*kind.model_fields, *DataSpec.model_fields, *_Running.model_fields]
    known.remove("source")
    for key in options:
        if key not in known:
            raise unknown(f"{name} option", key, known)
    values = {key: _listed(key, value) for key, value in options.items() if value is not None}

    def own(owner: type[Options]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if key in owner.model_fields}

    benchmark, running = kind.checked(name, own(kind)), _Running.checked(name, own(_Running))
    runtime = Runtime.choose(running.device, running.threads)
    with tempfile.TemporaryDirectory() as scratch, progress.showing(not running.quiet):
        values["source"] = data
        for key, file in (("source", "dataframe"), ("valid", "valid"), ("test", "test")):
            if key in values:
                values[key] = _as_source(values[key], Path(scratch, file))
        spec, out = DataSpec.checked(name, own(DataSpec)), running.out or Path(scratch, "out")
        planned = plan_study(
            Study(benchmark, spec, runtime, running.seeds, out, f"recbench.{name}")
        )
        run = execute([planned])[0] if running.out else _without_files(planned)
    if all(record.error for record in run.records):
        raise RecbenchError(f"Every cell failed. The first: {run.records[0].error}")
    return metrics_frame(run)


def _listed(key: str, value: Any) -> Any:
    """One value may stand for a list of one, and names may be joined by commas."""
    if key not in LISTS:
        return value
    if isinstance(value, str) and key in COMPONENT_LISTS:
        return [name.strip() for name in value.split(",")]
    return list(value) if pd.api.types.is_list_like(value) else [value]


def _as_source(data: Any, file: Path) -> str:
    """A DataFrame goes by way of Parquet, so that it is read exactly as a file would be."""
    if isinstance(data, str | PathLike):
        return fspath(data)
    if not isinstance(data, pd.DataFrame):
        raise RecbenchError(
            f"Data is a pandas DataFrame, a path or a data set's name, not {type(data).__name__}."
        )
    names = list(map(str, data.columns))
    if repeated := [name for name in names if names.count(name) > 1]:
        raise RecbenchError(
            f"The DataFrame has several columns named {repeated[0]!r}. Rename them."
        )
    pq.write_table(pa.table([_column(values) for _, values in data.items()], names), file)
    return str(file)


def _column(values: pd.Series) -> pa.Array:
    """Mixed types, such as the ids 7 and "a7", intervals, periods and UUIDs become text."""
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(values, from_pandas=True)
        kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
        if not isinstance(kind, pa.BaseExtensionType | pa.StructType):
            return array
    # Without map, the band (0, 2] would become (0.0, 2.0] in a column that has a gap.
    return pa.array(values.map(str, na_action="ignore").astype("string"))


def _without_files(study: PlannedStudy) -> Run:
    """Nobody would see the figures, so the cells that only feed them are skipped."""
    jobs, records = [job for job in study.jobs if job.cell.task != "map"], []
    results = progress.track(run_serially(jobs), "Cells", len(jobs))
    for job, (record, _) in zip(jobs, results, strict=True):
        if record.error:
            progress.warn(f"{describe(job.cell)} failed: {record.error}")
        records.append(record)
    return Run(study.info, records)
