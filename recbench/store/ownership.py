"""Which files in an output folder recbench wrote, and for which study. Reads, and never writes.

A name alone proves nothing. The hidden list of outputs vouches for the files on it, damaged or
not. Where that list is gone, as in a CI artifact or a git checkout, the files' content decides.
"""

import json
import re
from collections.abc import Container
from pathlib import Path
from typing import Any

Study = tuple[str, str]
"""The name of the benchmark or command, and the name of the data."""

LOCK, MANIFEST, JOURNAL = ".lock", ".outputs.json", ".unfinished.jsonl"
HIDDEN_PREFIX = ".recbench-"
STUDY_FILE = f"{HIDDEN_PREFIX}study.json"
RECORDS = ("run.json", "records.jsonl")
TABLES = ("metrics.csv", "leaderboard.md", "leaderboard.csv", "leaderboard.tex", "report.html")
FIGURES = (
    "tail.png",
    "training-time.png",
    "worst-served.png",
    "forecast.png",
    "auc-coverage.png",
    "reliability.png",
    "tsne-*.png",
    "learning-curves-*.png",
)
CELL_FOLDERS = ("rows", "predictions")
CELL_FILE = re.compile(r"(\.[0-9a-f]{8}\.)?[0-9a-f]{20}([.-].*)?")
COMMAND_OF = {"comparison.csv": "compare", "slices.csv": "slices", "drift.csv": "drift"}

# A PNG with a palette, 1120 pixels wide like every figure of recbench.
FIGURE_START = rb"\x89PNG\r\n\x1a\n.{4}IHDR\x00\x00\x04\x60.{4}\x08\x03"
STARTS = {
    "run.json": rb'\{\s*"format_version": \d+,\s*"benchmark": "\w+",\s*"command":',
    "records.jsonl": rb'\{"key": ?"[0-9a-f]{20}", ?"model":',
    "tuning.json": rb'\{\s*"format_version": ?\d+,.*"trials":',
    JOURNAL: rb'\s*(\{"key":|\Z)',
    "metrics.csv": rb"benchmark,dataset,model,method,setting,seed,metric,value\r?\n",
    "leaderboard.csv": rb"(leaderboard,)?benchmark,dataset,model,",
    "leaderboard.md": rb"# .*\n## How it was measured\r?\n",
    "leaderboard.tex": rb"% Needs \\usepackage\{booktabs,graphicx",
    "report.html": rb'<!doctype html>.*(<meta name="generator" content="recbench'
    rb"|<summary>Options, versions and hardware</summary>)",
    "comparison.csv": rb"candidate,baseline,metric,setting,candidate_value,baseline_value,",
    "slices.csv": rb"slice,rows,observed,expected,ratio,low,high,p_value",
    "drift.csv": rb"column,check,period,reference,new,alarm",
}
MOST_BYTES_READ = 32 * 2**20


def own_files(folder: Path) -> set[str]:
    """Every file in the folder that recbench wrote, as a relative path."""
    own = study_files(folder)
    if own:
        own |= _figures(folder)  # an outdated one may be on no list
    own |= {name for name in ("tuning.json", "moons.png") if _looks_own(folder / name)}
    if (folder / LOCK).is_file() and not (folder / LOCK).stat().st_size:
        own.add(LOCK)
    return own


def study_files(folder: Path) -> set[str]:
    """The files that make up the folder's study."""
    if not folder.is_dir():
        return set()
    present = {path.name for path in folder.iterdir() if path.is_file()}
    listed = read_manifest(folder)[1]
    cells = {
        f"{inner}/{path.name}"
        for inner in CELL_FOLDERS
        for path in (folder / inner).glob("*")
        if CELL_FILE.fullmatch(path.name)
    }
    # run.json and records.jsonl are written together, so either vouches for the other.
    finished = bool(_run_info(folder)) or any(_looks_own(folder / name) for name in RECORDS)
    finished = finished or bool(cells and listed)
    own = {name for name in present if name.startswith(HIDDEN_PREFIX)}
    own |= set(listed) or _unlisted_outputs(folder, finished)
    if finished:
        own |= set(RECORDS)
    if own or _looks_own(folder / JOURNAL):
        own |= {MANIFEST, JOURNAL}
    if _tuned(folder):
        own.add("tuning.json")
    # A run that 0.1.0 began, and that was killed in its first cell, left only its lock.
    return (own & present) | (cells if own or LOCK in present else set())


def is_judged(options: Container[str]) -> bool:
    return "probability" in options or "truth" in options


def study_of(benchmark: str, data: str, options: Container[str]) -> Study:
    """`judge` borrows a benchmark's name, but its run is not that benchmark's study."""
    return f"judged {benchmark}" if is_judged(options) else benchmark, data


def study_in(folder: Path) -> Study | None:
    """None if the folder holds no study, or a run too damaged to say which it is."""
    if info := _run_info(folder):
        return study_of(info["benchmark"], info["data"]["name"], info.get("options") or {})
    match _json(folder / STUDY_FILE):
        case {"benchmark": str(benchmark), "data": str(data)}:
            return benchmark, data
    own = study_files(folder)
    if "report.html" not in own or own & {*RECORDS, JOURNAL}:
        return None
    return next((COMMAND_OF[name] for name in own & COMMAND_OF.keys()), "report"), ""


def holds_run(folder: Path) -> bool:
    """Whether a benchmark has finished in this folder, or has begun to."""
    if (folder / "run.json").exists() or (folder / JOURNAL).exists():
        return True
    study = study_in(folder) if (folder / STUDY_FILE).exists() else None
    return study is not None and study[0] not in ("report", *COMMAND_OF.values())


def read_manifest(folder: Path) -> tuple[str, dict[str, int]]:
    """What the outputs were made from, and the checksum of each."""
    match _json(folder / MANIFEST):
        case [str(source), dict(checksums)]:
            return source, checksums
    return "", {}


def _unlisted_outputs(folder: Path, beside_run: bool) -> set[str]:
    own = {name for name in (*TABLES, *COMMAND_OF) if _looks_own(folder / name)}
    if not beside_run and "report.html" not in own:
        return set()  # a lone table is a copy that someone keeps, or their own in the same layout
    if beside_run and own & set(TABLES):
        own |= set(TABLES)  # they are written together, so the others are damaged
    return own | _figures(folder)


def _figures(folder: Path) -> set[str]:
    # A report of several runs puts each run's name before those of its figures.
    return {path.name for name in FIGURES for path in folder.glob(f"*{name}") if _looks_own(path)}


def _looks_own(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        content = file.read(MOST_BYTES_READ if path.suffix in (".html", ".md") else 4096)
    return re.match(STARTS.get(path.name, FIGURE_START), content, re.DOTALL) is not None


def _run_info(folder: Path) -> dict[str, Any]:
    match info := _json(folder / "run.json"):
        case {
            "format_version": int(),
            "benchmark": str(),
            "data": {"name": str(), "fingerprint": _},
        }:
            return info
    return {}


def _tuned(folder: Path) -> bool:
    """Whether tuning.json came with the run. One from `recbench tune` is no part of a study."""
    options = _run_info(folder).get("options")
    return isinstance(options, dict) and bool(options.get("tune"))


def _json(path: Path) -> Any:
    if not path.is_file() or path.stat().st_size > MOST_BYTES_READ:
        return None
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        return None
