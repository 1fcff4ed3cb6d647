"""What every benchmark provides to the runner."""

from abc import abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import pyarrow as pa

from recbench.data.spec import DataSpec
from recbench.options import Options
from recbench.runtime import Runtime
from recbench.store.records import DataInfo, Measure


class Data(Protocol):
    """Loaded data. `type(data)(data.folder)` opens it again, as does a copy of the folder."""

    folder: Path
    info: DataInfo


D = TypeVar("D", bound=Data)


@dataclass(frozen=True)
class Cell:
    """The unit of work. The fields are those of its `Record`."""

    model: str
    method: str = ""
    seed: int = 0
    part: str = ""
    task: str = "score"
    family: str = "paper"


@dataclass
class Plan:
    cells: list[Cell]
    counts: dict[str, int]
    notes: list[str]
    """Sentences for the leaderboard's footer."""
    rows_bytes: int = 0
    cache_bytes: int = 0
    """About how much disk `rows/` and the cache will take."""
    settled: dict[str, Any] = field(default_factory=dict)
    """As JSON, the options that were left to the data."""


@dataclass
class Outcome:
    """`rows` lacks the columns model, method and seed, which the runner adds."""

    rows: pa.Table | None = None
    measures: list[Measure] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    plot: dict[str, list[float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Benchmark(Options, Generic[D]):
    """Its fields are the command's own options. Building one checks every name and option."""

    name: ClassVar[str]

    @abstractmethod
    def load(self, spec: DataSpec) -> D: ...

    @abstractmethod
    def plan(self, data: D, seeds: int, runtime: Runtime) -> Plan:
        """List the cells, or refuse data that cannot serve. Quick: a repeated command waits."""

    @abstractmethod
    def identity(self, cell: Cell, data: D, runtime: Runtime) -> Any:
        """The options, as JSON, that decide this cell's results."""

    def group(self, cell: Cell) -> str:
        """Cells of one group share trained networks, so they should share a cache."""
        return repr(cell)

    @abstractmethod
    def run(self, cell: Cell, data: D, runtime: Runtime) -> Outcome: ...
