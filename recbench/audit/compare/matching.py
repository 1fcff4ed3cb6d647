"""The systems that stored runs hold, their names, and which is set against which."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, product
from pathlib import Path

from recbench.audit.groups import LOST_TO_OTHERS, WITHOUT_SCORE
from recbench.benchmarks.layout import grouped
from recbench.benchmarks.stored import Stored, share_truth
from recbench.errors import RecbenchError, printable, unknown
from recbench.store.records import OUTSIDE, Record, Run, name_of
from recbench.text import listed

MOST_NAMES = 8


@dataclass(frozen=True, eq=False)
class StoredSystem:
    """A model and a method in one run, on one test set."""

    path: Path
    run: Run
    model: str
    method: str
    """Empty for a recommender, and for a judged model that has no uncertainty of its own."""
    records: list[Record]
    """One for each seed."""
    is_added_control: bool = False
    """By `judge`. A better model leaves it less to gain, so it competes only if it is named."""

    @property
    def names(self) -> tuple[str, str]:
        return self.model, self.method

    @property
    def finished(self) -> list[Record]:
        return [record for record in self.records if record.measures]

    @property
    def is_outside(self) -> bool:
        return self.records[0].family == OUTSIDE or (self.run.info.is_judged and not self.method)

    def goes_by(self, name: str, loosely: bool) -> bool:
        """A name is any of run, model and method, joined by slashes. Loosely, without options."""
        spellings = [{"", part, name_of(part) if loosely else part} for part in self.names]
        joined = product(["", *_spellings(self.path)], *spellings)
        is_named = any("/".join(filter(None, parts)) == name for parts in joined)
        return is_named or _is_folder_of(name, self.path)

    @property
    def sizes(self) -> dict[str, int]:
        return (self.finished or self.records)[0].sizes

    @property
    def unscored(self) -> int:
        """The rows that `judge` left out for an empty score."""
        return self.sizes.get(WITHOUT_SCORE, 0)

    @property
    def left_out(self) -> int:
        """Those, and the rows that it left out because another system in the file lacked them."""
        return self.unscored + self.sizes.get(LOST_TO_OTHERS, 0)

    @property
    def rows_given(self) -> int:
        return self.sizes.get("rows", 0) + self.left_out

    def shares_truth(self, other: "StoredSystem") -> bool:
        return self._has_truth_of(other) or self.lacks_other_rows_than(other)

    def lacks_other_rows_than(self, other: "StoredSystem") -> bool:
        """Whether only their empty scores seem to part them. It takes their rows to be sure."""
        sides = self, other
        return (
            all(s.run.info.is_judged and s.run.info.benchmark == "selective" for s in sides)
            and any(side.left_out for side in sides)
            and self.rows_given == other.rows_given
            and not self._has_truth_of(other)
        )

    def _has_truth_of(self, other: "StoredSystem") -> bool:
        first, second = ((each.finished or each.records)[0] for each in (self, other))
        return share_truth((self.run, first), (other.run, second))

    def succeeds(self, old: "StoredSystem") -> bool:
        """Whether it is a later run of that system. Options and outside names may change."""
        if self.is_outside or old.is_outside:
            return True
        names = list(zip(self.names, old.names, strict=True))
        # The model of a judged run is named after its file.
        names = names[1:] if self.run.info.is_judged or old.run.info.is_judged else names
        return all(name_of(one) == name_of(other) for one, other in names)


@dataclass
class Matching:
    pairs: list[tuple[StoredSystem, StoredSystem]] = field(default_factory=list)
    """Each candidate with its baseline."""
    missing: list[StoredSystem] = field(default_factory=list)
    """The baseline's systems that no new run has."""
    unmatched: list[StoredSystem] = field(default_factory=list)
    """Candidates that should have a baseline, and have none."""
    added: list[StoredSystem] = field(default_factory=list)
    """Systems that the new runs have on top of the baseline's. They are left out."""
    is_of_whole_runs: bool = False
    """Then every metric of the baseline must be checked too."""

    @property
    def systems(self) -> list[StoredSystem]:
        return [*chain(*self.pairs), *self.missing, *self.unmatched, *self.added]


def match(
    stored: Sequence[Stored],
    folders: Sequence[Path],
    baseline: str | None,
    candidates: Sequence[str] = (),
) -> Matching:
    """Of the runs found in these folders. Names of whole runs ask whether anything got worse."""
    systems = [system for each in stored for system in _systems(each.path, each.run)]
    runs, given = [each.path for each in stored], [folder.resolve() for folder in folders]
    old_runs = _runs_named(baseline, runs, given) if baseline else []
    own_names = {name_of(name) for system in systems for name in system.names}
    named = [[] if name in own_names else _runs_named(name, runs, given) for name in candidates]
    new_runs = [run for run in (chain(*named) if named else runs) if run not in old_runs]
    if len(given) > len(set(given)) == 1:
        new_runs = old_runs  # a folder that is given twice is set against itself
    if not (old_runs and new_runs and all(named)):
        return _match_named(systems, baseline, candidates)
    news, olds = ([s for s in systems if s.path in side] for side in (new_runs, old_runs))
    matching = _match_runs(news, olds)
    for new in list(matching.added):
        # A run that was given by itself was meant to be checked, unlike a suite's new study.
        alike = [old for old in olds if old.run.info.benchmark == new.run.info.benchmark]
        is_astray = alike and new.path.resolve() in given and not any(map(new.shares_truth, alike))
        if not matching.missing and (is_astray or not matching.pairs):
            matching.added.remove(new)
            matching.unmatched.append(new)
    return matching


def names_of(systems: Sequence[StoredSystem]) -> dict[StoredSystem, str]:
    """By the fewest of method, model and run that tell them apart."""
    paths = {system.path: system.path.resolve().parts for system in systems}
    for depth in count(1):
        runs = {path: "/".join(parts[-depth:]) for path, parts in paths.items()}
        if len(set(runs.values())) == len(set(paths.values())):
            break
    choices = {system: _possible_names(system, printable(runs[system.path])) for system in systems}
    distinct = len({own[-1] for own in choices.values()})
    for names in zip(*choices.values(), strict=True):
        if all(names) and len(set(names)) == distinct:
            return dict(zip(choices, names, strict=True))
    return {}


def _match_runs(news: Sequence[StoredSystem], olds: Sequence[StoredSystem]) -> Matching:
    """Each of the baseline's systems with its later self."""
    news = [system for system in news if not system.is_added_control]
    olds = [system for system in olds if system.finished and not system.is_added_control]
    pairs = [(new, old) for new in news for old in _nearest(new, olds) if old.names == new.names]
    repeated = {(new.path, old) for new, old in pairs}

    def pair_off(may_meet: Callable[[StoredSystem, StoredSystem], bool]) -> None:
        for new in _without(news, pairs):
            if len(nearest := _nearest(new, [old for old in olds if may_meet(new, old)])) == 1:
                pairs.append((new, nearest[0]))

    unrepeated = _without(olds, pairs)
    pair_off(lambda new, old: old in unrepeated and new.succeeds(old))
    # One run may repeat a system, while another tries a variant of it.
    pair_off(
        lambda new, old: (
            (new.path, old) not in repeated
            and new.is_outside == old.is_outside
            and new.succeeds(old)
        )
    )
    missing = _without(olds, pairs)
    # A different system is still set against the one that is missing, which stays missing.
    pair_off(lambda _, old: old in missing)
    return Matching(pairs, missing, added=_without(news, pairs), is_of_whole_runs=True)


def _without(
    systems: Sequence[StoredSystem], pairs: Sequence[tuple[StoredSystem, StoredSystem]]
) -> list[StoredSystem]:
    paired = set(chain(*pairs))
    return [system for system in systems if system not in paired]


def _match_named(
    systems: Sequence[StoredSystem], baseline: str | None, candidates: Sequence[str]
) -> Matching:
    """Each candidate with the nearest of the systems that go by the baseline's name."""
    names = names_of(systems)
    choices = list(dict.fromkeys(name for s, name in names.items() if not s.is_added_control))
    if baseline is None:
        raise RecbenchError(
            f"--baseline is missing. Name a run, or one of {listed(choices, MOST_NAMES)}."
        )

    def named(name: str, flag: str) -> list[StoredSystem]:
        for loosely in (False, True):
            if found := [system for system in systems if system.goes_by(name, loosely)]:
                return [system for system in found if not system.is_added_control] or found
        raise unknown(flag, name, choices)

    olds = named(baseline, "--baseline")
    news = [system for name in candidates for system in named(name, "--candidate")]
    news = list(dict.fromkeys(news or (s for s in systems if not s.is_added_control)))
    if not (news := [system for system in news if system not in olds]):
        raise RecbenchError(
            f"--baseline {baseline} leaves no candidate. Name one run or one system as the "
            f"baseline; there {'are' if choices[1:] else 'is only'} {listed(choices, MOST_NAMES)}."
        )
    if not (olds := [system for system in olds if system.finished]):
        raise RecbenchError(f"{baseline} failed, so nothing can be compared with it. Run it again.")
    matching = Matching()
    for new in news:
        if len(nearest := _nearest(new, olds)) > 1:
            could_be = listed((names[old] for old in nearest), MOST_NAMES)
            raise RecbenchError(
                f"--baseline {baseline} could be {could_be}. Name the one to set {names[new]} "
                "against."
            )
        matching.pairs += [(new, old) for old in nearest]
        matching.unmatched += [] if nearest else [new]
    return matching


def _runs_named(name: str, runs: Sequence[Path], given: Sequence[Path]) -> list[Path]:
    """A folder that was given stands for its runs, but for those given apart from it."""
    if (folder := Path(name).resolve()) not in given:
        return [run for run in runs if _is_folder_of(name, run)]
    apart = [other for other in given if other != folder and other.is_relative_to(folder)]
    within = [run for run in runs if run.resolve().is_relative_to(folder)]
    return [run for run in within if not any(map(run.resolve().is_relative_to, apart))]


def _is_folder_of(name: str, run: Path) -> bool:
    """Whether it is the name of the run's folder, or the path of a folder that holds the run."""
    return name in _spellings(run) or run.resolve().is_relative_to(Path(name).resolve())


def _spellings(run: Path) -> list[str]:
    """A run's folder as it was typed, and each ending of its path."""
    parts = run.resolve().parts
    endings = ("/".join(parts[start:]) for start in range(1, len(parts)))
    return list(map(printable, (str(run), *endings)))


def _possible_names(system: StoredSystem, run: str) -> list[str]:
    """From the shortest to the fullest."""
    model, method = system.names
    own = [(method,), (model,), (method or model,), (model, method)]
    with_run = [(), (method,), (model,), (method or model,), (name_of(model), method), own[-1]]
    return ["/".join(filter(None, parts)) for parts in (*own, *((run, *p) for p in with_run))]


def _systems(path: Path, run: Run) -> Iterator[StoredSystem]:
    scored = (record for record in run.records if record.task == "score")
    for (_, model), cells in grouped(scored, lambda r: (r.part, r.model)).items():
        own = []
        for method, seeds in grouped(cells, lambda record: record.method).items():
            is_added = bool(run.info.is_judged and method and seeds[0].family == "control")
            own.append(StoredSystem(path, run, model, method, seeds, is_added))
        if all(system.is_added_control for system in own):
            yield replace(own[0], method="", is_added_control=False)
        yield from own


def _nearest(new: StoredSystem, olds: Sequence[StoredSystem]) -> list[StoredSystem]:
    """Those on the same truth that have the most of its names."""

    def likeness(old: StoredSystem) -> tuple[int, ...]:
        names = list(zip(new.names, old.names, strict=True))
        return (
            sum(one == other for one, other in names),
            sum(name_of(one) == name_of(other) for one, other in names),
            new.records[0].part == old.records[0].part,
            new.path == old.path,
            new.path.resolve().name == old.path.resolve().name,
        )

    alike = grouped(filter(new.shares_truth, olds), likeness)
    return alike[max(alike)] if alike else []
