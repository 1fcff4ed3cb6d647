"""A suite file: several studies, all checked before any data loads."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from recbench.benchmarks.base import MOST_TRIALS, Benchmark, benchmark_named
from recbench.data.catalogue import CATALOGUE
from recbench.data.locate import data_root
from recbench.data.spec import DataSpec
from recbench.errors import RecbenchError, unknown
from recbench.options import Options
from recbench.plugins import load_files
from recbench.runs.plan import MOST_SEEDS, Study
from recbench.runtime import Runtime
from recbench.store.files import expand_home

FORMAT_VERSION = 1


class _Header(Options):
    format_version: int
    seeds: int = Field(1, ge=1, le=MOST_SEEDS, strict=True)
    threads: int | None = Field(None, ge=1, strict=True)
    tune: int = Field(0, ge=0, le=MOST_TRIALS, strict=True)
    plugins: tuple[Path, ...] = ()
    study: tuple[dict[str, Any], ...] = ()


class _StudyKeys(Options):
    """The keys of a `[[study]]` that are not its benchmark's options."""

    benchmark: str
    data: tuple[str | dict[str, Any], ...]
    name: str | None = Field(None, pattern=r"^\w[\w.-]*$")
    seeds: int | None = Field(None, ge=1, le=MOST_SEEDS, strict=True)


@dataclass(frozen=True)
class _Entry:
    folder: str
    benchmark: Benchmark
    data: DataSpec
    seeds: int


@dataclass(frozen=True)
class Suite:
    entries: list[_Entry]
    threads: int | None
    plugins: list[Path]

    def studies(
        self, runtime: Runtime, out: Path, command: str, overwrite: bool = False
    ) -> list[Study]:
        return [
            Study(e.benchmark, e.data, runtime, e.seeds, out / e.folder, command, overwrite)
            for e in self.entries
        ]


def read_suite(path: Path) -> Suite:
    """Read and check a suite, and load its plug-ins."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise RecbenchError(f"{path} is not UTF-8 text, as TOML must be. Save it so.") from None
    except tomllib.TOMLDecodeError as error:
        raise RecbenchError(f"{path} is not valid TOML: {error}.") from None
    _check_version(path, values.get("format_version"))
    header = _Header.checked(str(path), _listed(_Header, values))
    if not header.study:
        raise RecbenchError(f"{path} has no [[study]]. Add one, with a benchmark and its data.")
    plugins = [_file(path.parent, plugin) for plugin in header.plugins]
    load_files(plugins)
    entries: dict[str, _Entry] = {}
    for number, study in enumerate(header.study, 1):
        try:
            for entry in _entries({"tune": header.tune} | study, header.seeds, path.parent):
                if entries.setdefault(entry.folder.casefold(), entry) is not entry:
                    raise RecbenchError(
                        f"Two runs would write to {entry.folder}. Give each a study of its own, "
                        'with a name = "...".'
                    )
        except RecbenchError as error:
            raise RecbenchError(f"{path}, study {number}: {error}") from None
    return Suite(list(entries.values()), header.threads, plugins)


def _check_version(path: Path, version: Any) -> None:
    if type(version) is not int or version < 1:
        raise RecbenchError(f"{path} must begin with the line format_version = {FORMAT_VERSION}.")
    if version > FORMAT_VERSION:
        raise RecbenchError(
            f"{path} has format version {version}, and this recbench reads up to "
            f"{FORMAT_VERSION}. Upgrade recbench."
        )


def _entries(study: dict[str, Any], seeds: int, base: Path) -> Iterator[_Entry]:
    for key in ("benchmark", "data"):
        if not study.get(key):
            raise RecbenchError(f'It needs {key} = "...".')
    name = str(study["benchmark"])
    kind = benchmark_named(name)
    known = [*_StudyKeys.model_fields, *kind.model_fields]
    options = {key.replace("-", "_"): value for key, value in study.items()}
    for key in options:
        if key not in known:
            raise unknown(f"{name} key", key, known)
    own = {key: options.pop(key) for key in _StudyKeys.model_fields if key in options}
    keys = _StudyKeys.checked(name, _listed(_StudyKeys, own))
    benchmark = kind.checked(name, _listed(kind, options))
    for data in keys.data:
        spec = _data(data if isinstance(data, dict) else {"source": data}, base)
        data_name = re.sub(r"[^\w.-]+", "-", Path(str(spec.source)).name)
        yield _Entry(f"{keys.name or name}-{data_name}", benchmark, spec, keys.seeds or seeds)


def _listed(kind: type[Options], values: dict[str, Any]) -> dict[str, Any]:
    """One value may stand for a list of one."""
    lists = kind.list_fields()
    return {k: [v] if k in lists and not isinstance(v, list) else v for k, v in values.items()}


def _data(values: dict[str, Any], base: Path) -> DataSpec:
    values = {key.replace("-", "_"): value for key, value in values.items()}
    spec = DataSpec.checked("data", _listed(DataSpec, values))
    if not spec.source:
        raise RecbenchError('Its data needs a source = "...": a data set, a file or a folder.')
    files = {key: _file(base, path) for key in ("valid", "test") if (path := getattr(spec, key))}
    return spec.model_copy(update={"source": _source(spec.source, base), **files})


def _source(source: str, base: Path) -> str:
    """A data set's name, or a path beside the suite file or else in $RECBENCH_DATA."""
    if source in CATALOGUE:
        return source
    for folder in filter(None, (base, data_root())):
        if (path := folder / expand_home(source)).exists():
            # By its name where that finds it, so that run.json holds no path of this machine.
            is_named = folder != base and path.is_dir() and path.name == source
            return source if is_named and not Path(source).exists() else str(path.resolve())
    if Path(source).suffix or Path(source).name != source:
        raise RecbenchError(f"There is no file or folder {base / source}.")
    raise unknown("data set", source, CATALOGUE)


def _file(base: Path, path: Path) -> Path:
    found = base / expand_home(path)
    if not found.is_file():
        raise RecbenchError(f"There is no file {found}. Paths start at the suite file's folder.")
    return found.resolve()
