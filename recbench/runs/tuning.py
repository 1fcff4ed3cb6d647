"""Search each component's options with the same budget, on validation data alone."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from recbench import progress, registry
from recbench.benchmarks.base import Benchmark, Data
from recbench.errors import RecbenchError
from recbench.options import Span
from recbench.runs.cells import run_job
from recbench.runs.plan import Job
from recbench.runtime import Runtime
from recbench.store.files import digest, write_text
from recbench.store.records import Measure
from recbench.store.settings import Setting
from recbench.version import VERSION

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

FORMAT_VERSION = 1
RANDOM_TRIALS = 6


class Trial(BaseModel):
    label: str
    options: dict[str, Any]
    value: float | None
    error: str = ""
    optuna: str = ""
    """The version of Optuna that ran the trial. recbench 0.1.0 recorded none."""


class Searches(BaseModel):
    """tuning.json: every trial, under a key of all that decides its value."""

    format_version: int = FORMAT_VERSION
    trials: dict[str, list[Trial]] = {}


@dataclass(frozen=True)
class Objective:
    """The sum of some measures of a benchmark on validation data, averaged over seeds."""

    title: str
    kind: registry.Kind
    benchmark: Callable[[str], Benchmark]
    """From a component's option string to the benchmark that runs it alone."""
    terms: dict[tuple[str, Setting], float]
    """The weight of each (metric, setting)."""

    def of(self, measures: list[Measure]) -> float:
        found = {(measure.metric, measure.setting): measure for measure in measures}
        total = 0.0
        for term, weight in self.terms.items():
            if (value := found[term].value) is None:
                raise RecbenchError(f"{self.title} is undefined: {found[term].reason}.")
            total += weight * value
        return total


@dataclass
class Tuner:
    objective: Objective
    data: Data
    runtime: Runtime
    seeds: int
    file: Path

    def search(self, label: str, budget: int) -> list[Trial]:
        """The first trial is `label` as typed, and the options that it sets stay fixed."""
        component = registry.create(self.objective.kind, label)
        space = {
            name: _distribution(values)
            for name, values in component.search_space.items()
            if name not in component.model_fields_set
        }
        benchmark = self.objective.benchmark(label)
        benchmark.plan(self.data, self.seeds, self.runtime)  # refuses data that cannot serve
        setup = benchmark.model_dump(mode="json"), self.objective.title, asdict(self.runtime)
        key = digest(
            VERSION, self.data.info.fingerprint, registry.identity(component), setup, self.seeds
        )
        trials = self._read().trials.get(key, [])
        budget = budget if space else 1
        todo = range(len(trials), budget)
        for _ in progress.track(todo, f"Tuning {label}", len(todo)):
            trial = self._try(label, _suggest(space, trials) if trials else {})
            trials.append(trial.model_copy(update={"optuna": version("optuna")}))
            self._store(key, trials)
        return trials[:budget]

    def _try(self, base: str, options: dict[str, Any]) -> Trial:
        label = ":".join([base, *(f"{name}={value}" for name, value in options.items())])
        values = []
        try:
            benchmark = self.objective.benchmark(label)
            for cell in benchmark.plan(self.data, self.seeds, self.runtime).cells:
                if cell.task == "score":
                    record = run_job(Job("", cell, benchmark, self.data, self.runtime)).record
                    if record.error:
                        raise RecbenchError(record.error)
                    values.append(self.objective.of(record.measures))
        except RecbenchError as error:
            return Trial(label=label, options=options, value=None, error=str(error))
        return Trial(label=label, options=options, value=sum(values) / len(values))

    def _store(self, key: str, trials: list[Trial]) -> None:
        """Read again under a lock, since other searches may share the file."""
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.file.with_name(".tuning.lock")):
            searches = self._read()
            searches.trials[key] = trials
            write_text(self.file, searches.model_dump_json(indent=1))

    def _read(self) -> Searches:
        if not self.file.exists():
            return Searches()
        try:
            searches = Searches.model_validate_json(self.file.read_bytes())
        except ValidationError:
            raise RecbenchError(f"{self.file} is damaged. Move it away to start anew.") from None
        if searches.format_version > FORMAT_VERSION:
            raise RecbenchError(f"{self.file} is of a newer format. Upgrade recbench.")
        return searches


def require_optuna() -> None:
    try:
        import optuna
    except ImportError:
        raise RecbenchError(
            "recbench tune needs Optuna. In the checkout, run: pip install '.[tune]'"
        ) from None
    optuna.logging.set_verbosity(optuna.logging.ERROR)


def _suggest(space: dict[str, "BaseDistribution"], trials: list[Trial]) -> dict[str, Any]:
    """A function of the trials so far, so that a resumed search goes on as an unbroken one."""
    import optuna

    # Optuna 5 changed the defaults of the last two. With these, 4.9 and 5 give the same trials.
    sampler = optuna.samplers.TPESampler(
        seed=len(trials), n_startup_trials=RANDOM_TRIALS, multivariate=False, constant_liar=False
    )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    worst = min((trial.value for trial in trials if trial.value is not None), default=0.0)
    for trial in trials[1:]:
        value = worst if trial.value is None else trial.value
        study.add_trial(optuna.create_trial(params=trial.options, distributions=space, value=value))
    suggested = study.ask(space).params
    # Rounded before they are tried, so that the printed string is exactly what was measured.
    return {name: _rounded(suggested[name], space[name]) for name in space}


def _rounded(value: Any, distribution: Any) -> Any:
    if not isinstance(value, float) or not hasattr(distribution, "low"):
        return value
    return min(max(float(f"{value:.3g}"), distribution.low), distribution.high)


def _distribution(values: Span | list[Any]) -> "BaseDistribution":
    from optuna import distributions

    if not isinstance(values, Span):
        return distributions.CategoricalDistribution(values)
    if isinstance(values.low, int) and isinstance(values.high, int):
        return distributions.IntDistribution(values.low, values.high, values.log)
    return distributions.FloatDistribution(*values)
