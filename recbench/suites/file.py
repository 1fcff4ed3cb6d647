"""Reads a suite file, all of which is checked before any data loads."""

import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pydantic import Field

from recbench.audit import AUDITS
from recbench.audit.base import AuditOptions
from recbench.benchmarks.base import Benchmark, benchmark_named
from recbench.common_options import OutputOptions, SeedsOption, ThreadsOption
from recbench.data.locate import data_root
from recbench.data.plugins import names as data_set_names
from recbench.data.spec import DataSpec
from recbench.errors import RecbenchError, unknown
from recbench.options import Options, checked_by
from recbench.plugins import load_files
from recbench.runs.plan import Study
from recbench.runtime import Runtime
from recbench.store import migrations
from recbench.store.files import expand_home

FORMAT_VERSION = 1

Tables = tuple[dict[str, Any], ...]


class _Header(SeedsOption, ThreadsOption):
    format_version: int
    tune: int = 0
    plugins: tuple[Path, ...] = ()
    study: Tables = ()
    judge: Tables = ()
    compare: Tables = ()
    slices: Tables = ()
    drift: Tables = ()


class _Name(Options):
    name: str | None = Field(None, pattern=r"^\w[\w.-]*$")


class _StudyKeys(_Name, SeedsOption):
    """The keys of a `[[study]]` that are not its benchmark's options."""

    benchmark: str
    data: tuple[str | dict[str, Any], ...]


@dataclass(frozen=True)
class Entry:
    folder: str
    benchmark: Benchmark
    data: DataSpec
    seeds: int


@dataclass(frozen=True)
class Suite:
    entries: list[Entry]
    audit_entries: dict[str, AuditOptions]
    """By their folders' names. An input may be the name of another entry's folder."""
    threads: int | None
    plugins: list[Path]
    only: Collection[str] | None
    """The folders of the entries that are to run. None stands for all."""

    @property
    def folders(self) -> list[str]:
        return [*(entry.folder for entry in self.entries), *self.audit_entries]

    def studies(
        self, runtime: Runtime, out: Path, command: str, overwrite: bool = False
    ) -> list[Study]:
        return [
            Study(e.benchmark, e.data, runtime, e.seeds, out / e.folder, command, overwrite)
            for e in self.entries
            if self.runs(e.folder)
        ]

    def audits(self, out: Path, overwrite: bool = False) -> list[AuditOptions]:
        def placed(path: Path) -> Path:
            return out / path if str(path) in self.folders else path

        return [
            audit.with_paths(placed).model_copy(
                update={"out": out / folder, "overwrite": overwrite}
            )
            for folder, audit in self.audit_entries.items()
            if self.runs(folder)
        ]

    def runs(self, folder: str) -> bool:
        return self.only is None or folder in self.only


def read_suite(path: Path, only: Collection[str] | None = None) -> Suite:
    """Read and check a suite, and load its plug-ins. Only entries that run need their files."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise RecbenchError(f"{path} is not UTF-8 text, as TOML must be. Save it so.") from None
    except tomllib.TOMLDecodeError as error:
        raise RecbenchError(f"{path} is not valid TOML: {error}.") from None
    _check_version(path, values)
    header = _Header.checked(str(path), values)
    if not any(getattr(header, kind) for kind in ("study", *AUDITS)):
        raise RecbenchError(f"{path} has no [[study]]. Add one, with a benchmark and its data.")
    plugins = [_file(path.parent, file) for file in header.plugins]
    load_files(plugins)
    suite = Suite([], {}, header.threads, plugins, only)
    folders: list[str] = []
    for number, keys in enumerate(header.study, 1):
        with naming(f"{path}, study {number}"):
            study = {"tune": header.tune, "seeds": header.seeds} | keys
            for entry in _entries(study, path.parent, suite):
                _reserve(entry.folder, folders)
                suite.entries.append(entry)
    for command in AUDITS:
        for number, keys in enumerate(getattr(header, command), 1):
            with naming(f"{path}, {command} {number}"):
                folder, audit = _audit(command, keys, path.parent, suite)
                _reserve(folder, folders)
                suite.audit_entries[folder] = audit
    for name in (name for name in only or () if name not in folders):
        raise unknown("entry", name, folders)
    return suite


@contextmanager
def naming(entry: str) -> Iterator[None]:
    """An error within says which entry it is about."""
    try:
        yield
    except RecbenchError as error:
        raise RecbenchError(f"{entry}: {error}") from None


def _reserve(folder: str, taken: list[str]) -> None:
    if folder.casefold() in map(str.casefold, taken):
        raise RecbenchError(
            f'Two runs would write to {folder}. Give each an entry of its own, with a name = "...".'
        )
    taken.append(folder)


def _check_version(path: Path, values: dict[str, Any]) -> None:
    version = values.get("format_version")
    if type(version) is not int or version < 1:
        raise RecbenchError(f"{path} must begin with the line format_version = {FORMAT_VERSION}.")
    migrations.refuse_newer(path, values, FORMAT_VERSION)


def _entries(study: dict[str, Any], base: Path, suite: Suite) -> Iterator[Entry]:
    for key in ("benchmark", "data"):
        if not study.get(key):
            raise RecbenchError(f'It needs {key} = "...".')
    name = str(study["benchmark"])
    keys, benchmark = checked_by([_StudyKeys, benchmark_named(name)], name, _underscored(study))

    def folder(spec: DataSpec) -> str:
        return f"{keys.name or name}-" + re.sub(r"[^\w.-]+", "-", Path(str(spec.source)).name)

    for data in keys.data:
        spec = _data(data if isinstance(data, dict) else {"source": data})
        with _finding_files(suite.runs(folder(spec))):
            spec = _located(spec, base)
        yield Entry(folder(spec), benchmark, spec, keys.seeds)


def _audit(
    command: str, keys: dict[str, Any], base: Path, suite: Suite
) -> tuple[str, AuditOptions]:
    """Its folder's name, and its options. It may read the folders that `suite` has so far."""
    for key in keys.keys() & OutputOptions.model_fields.keys():
        raise RecbenchError(f"{key} is an option of recbench run, and not of one entry.")
    named, audit = checked_by([_Name, resolve_name(AUDITS[command])], command, _underscored(keys))

    def found(path: Path) -> Path:
        is_name = str(path) in suite.folders or str(path) in data_set_names()
        return path if is_name else _existing(str(path), base).absolute()

    with _finding_files(suite.runs(named.name or audit.folder_name)):
        audit = audit.with_paths(found)
        if isinstance(data := getattr(audit, "data", None), str):  # that of a run, for slices
            audit = audit.model_copy(update={"data": _source(data, base)})
    return named.name or audit.folder_name, audit


def _finding_files(are_needed: bool) -> AbstractContextManager[None]:
    return nullcontext() if are_needed else suppress(RecbenchError)


def _underscored(keys: dict[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in keys.items()}


def _data(values: dict[str, Any]) -> DataSpec:
    spec = DataSpec.checked("data", _underscored(values))
    if not spec.source:
        raise RecbenchError('Its data needs a source = "...": a data set, a file or a folder.')
    return spec


def _located(spec: DataSpec, base: Path) -> DataSpec:
    files = {key: _file(base, path) for key in ("valid", "test") if (path := getattr(spec, key))}
    return spec.model_copy(update={"source": _source(str(spec.source), base), **files})


def _source(source: str, base: Path) -> str:
    if source in data_set_names():
        return source
    path = _existing(source, base)
    # By its name where that finds it, so that run.json holds no path of this machine.
    is_named = path != base / source and path.is_dir() and path.name == source
    return source if is_named and not Path(source).exists() else str(path.resolve())


def _existing(source: str, base: Path) -> Path:
    """A path beside the suite file, or else in $RECBENCH_DATA."""
    for folder in filter(None, (base, data_root())):
        if (path := folder / expand_home(source)).exists():
            return path
    if Path(source).suffix or Path(source).name != source:
        raise RecbenchError(f"There is no file or folder {base / source}.")
    raise unknown("data set", source, data_set_names())


def _file(base: Path, path: Path) -> Path:
    found = base / path
    if not found.is_file():
        raise RecbenchError(f"There is no file {found}. Paths start at the suite file's folder.")
    return found.resolve()
