"""Tells an output that was cut short or edited from another file that was saved over it."""

import json
import re
from pathlib import Path

from recbench.store.ownership import MOST_BYTES_READ, STARTS

# How every release has begun each file, by its name or else its ending.
OPENINGS = {
    "metrics.csv": [b"benchmark,dataset,model,method,"],
    "leaderboard.csv": [b"benchmark,dataset,model,", b"leaderboard,benchmark,dataset,"],
    "leaderboard.tex": [rb"% Needs \usepackage{booktabs,graphicx"],
    "leaderboard.md": [
        b"# Selective prediction on",
        b"# Out-of-distribution detection on",
        b"# Active learning on",
        b"# Worst-served users on",
    ],
    "report.html": [b'<!doctype html><html lang="en"><head><meta charset="utf-8">'],
    "comparison.csv": [b"candidate,baseline,metric,"],
    "slices.csv": [b"slice,rows,observed,"],
    "drift.csv": [b"column,check,period,"],
    "run.json": [b'{"format_version":'],
    "records.jsonl": [b'{"key":'],
    "tuning.json": [b'{"format_version":'],
    ".png": [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x04\x60"],  # 1120 pixels wide
}
# A crash can leave NULs, and an editor can change spaces and quotes or add a byte-order mark.
IGNORED = re.compile(rb'[\s\0"]|\xef\xbb\xbf')


def begins_as_output(path: Path) -> bool:
    """For a file that recbench once wrote under this name."""
    if (openings := OPENINGS.get(path.name, OPENINGS.get(path.suffix))) is None:
        return True
    with path.open("rb") as file:
        content = file.read(MOST_BYTES_READ)
    if path.name in STARTS and re.match(STARTS[path.name], content, re.DOTALL):
        return True
    if path.suffix == ".html" and b"</html>" in content:
        return False  # many pages begin as ours do, and a whole one of ours names recbench
    if path.suffix in (".json", ".jsonl") and _is_broken_json(content):
        return True
    start = IGNORED.sub(b"", content[:4096])
    bare = (IGNORED.sub(b"", opening) for opening in openings)
    return any(start.startswith(opening) or opening.startswith(start) for opening in bare)


def _is_broken_json(content: bytes) -> bool:
    try:
        json.JSONDecoder().raw_decode(content.decode(errors="replace"))
    except ValueError:
        return content.startswith(b"{")
    return False
