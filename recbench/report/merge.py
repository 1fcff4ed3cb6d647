"""Finding stored runs, and joining those that may be ranked together."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from recbench.errors import RecbenchError
from recbench.report.glossary import describe
from recbench.report.leaderboard import Leaderboard, leaderboard
from recbench.report.table import grouped
from recbench.store.records import Record, Run
from recbench.store.run_folder import RunFolder

# These choose rows, columns or hardware. Every other option changes the task itself.
FREE_OPTIONS = {
    *("methods", "backbone", "models", "seeds", "holdout", "coverage", "alpha", "k"),
    *("data", "device", "threads"),
}
DEEPEST_RUN = 3

Stored = tuple[Path, Run]


def read_runs(folders: Sequence[Path]) -> list[Stored]:
    """The runs in these folders, or in the folders within them."""
    found: dict[Path, Path] = {}
    for folder in folders:
        if not folder.is_dir():
            raise RecbenchError(f"{folder} is not a folder. Name the --out folder of a run.")
        for path in _run_folders(folder, DEEPEST_RUN) or [folder]:
            found.setdefault(path.resolve(), path)
    return [(path, RunFolder(path).read()) for path in found.values()]


def task_of(run: Run) -> str:
    """Equal for runs whose numbers can be compared: same benchmark, data, split and protocol."""
    info = run.info
    protocol = {name: value for name, value in info.options.items() if name not in FREE_OPTIONS}
    task = info.benchmark, info.data.fingerprint, protocol
    return json.dumps(task, sort_keys=True)


def merged_boards(stored: Sequence[Stored]) -> list[Leaderboard]:
    """A leaderboard for each task. Runs that disagree on a cell are kept apart too."""
    groups: list[list[Stored]] = []
    for path, run in stored:
        home = next((g for g in groups if all(_compatible(run, other) for _, other in g)), None)
        if home is None:
            groups.append(home := [])
        home.append((path, run))
    runs = [_merged([run for _, run in group]) for group in groups]
    names = [(run.info.benchmark, run.info.data.name) for run in runs]
    repeats = Counter(names)
    return [
        leaderboard(run, ", ".join(str(path) for path, _ in group) if repeats[name] > 1 else "")
        for run, group, name in zip(runs, groups, names, strict=True)
    ]


def _run_folders(folder: Path, depth: int) -> list[Path]:
    if (folder / "run.json").exists() or (folder / ".lock").exists():  # finished, or only begun
        return [folder]
    inner = sorted(path for path in folder.iterdir() if path.is_dir()) if depth else []
    return [run for path in inner for run in _run_folders(path, depth - 1)]


def _cell(record: Record) -> tuple:
    return record.task, record.part, record.model, record.method, record.seed


def _compatible(first: Run, second: Run) -> bool:
    if task_of(first) != task_of(second):
        return False
    ours, theirs = (
        {
            (_cell(record), m.metric, m.setting): math.inf if m.value is None else m.value
            for record in run.records
            for m in record.measures
            if not describe(m.metric).timing
        }
        for run in (first, second)
    )
    return all(math.isclose(ours[key], theirs[key]) for key in ours.keys() & theirs.keys())


def _merged(runs: list[Run]) -> Run:
    infos = [run.info for run in runs]
    machines = {json.dumps([i.hardware, *map(i.options.get, ("device", "threads"))]) for i in infos}
    notes = [note for info in infos for note in info.notes]
    if len(machines) > 1:
        notes.append("Timings are left out: these runs differ in hardware or threads.")
    cells = grouped((record for run in runs for record in run.records), _cell)
    records = [_joined(copies, keep_timings=len(machines) == 1) for copies in cells.values()]
    command = "\n".join(dict.fromkeys(info.command for info in infos))
    options = {
        k: v for k, v in infos[0].options.items() if all(i.options.get(k) == v for i in infos)
    }
    update = {"command": command, "notes": notes, "options": options}
    return Run(infos[0].model_copy(update=update), records)


def _joined(copies: list[Record], keep_timings: bool) -> Record:
    """One record of a cell that several runs hold, perhaps at different coverages or levels."""
    record = next((copy for copy in copies if not copy.error), copies[0])
    measures = grouped((m for copy in copies for m in copy.measures), lambda m: m[:2])
    kept = [m for m, *_ in measures.values() if keep_timings or not describe(m.metric).timing]
    return record.model_copy(update={"measures": kept})
