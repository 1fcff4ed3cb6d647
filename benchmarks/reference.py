"""Run the reference suite one study at a time, and publish each as it ends.

python benchmarks/reference.py                  which studies are done
python benchmarks/reference.py NAME --commit    run one; other flags go to `recbench run`

A study runs in results/running, where it resumes if it is stopped, and replaces its namesake in
results/reference only once it is whole. It is done if that folder holds all that reference.toml
asks for. Neither rows/, the cache nor the code's digest has a say, so a fresh clone agrees.

To go on with a long study on another machine, commit its manifest, tuning.json and
.unfinished.jsonl with `git add -f`, and run it there with the same --threads. The last holds the
finished cells. Set their rows_bytes and predictions_bytes to 0, since those files stay behind.
Remove all three once the study is published.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from claims import PAGES
from filelock import FileLock
from published.compact import compacted

from recbench.errors import RecbenchError
from recbench.store.manifest import MANIFEST, own_files
from recbench.store.records import Run
from recbench.store.run_folder import RunFolder
from recbench.suites.file import Entry, read_suite

ROOT = Path(__file__).parents[1]
SUITE, RUNNING, PUBLISHED = "benchmarks/reference.toml", "results/running", "results/reference"
LARGE_OUTPUTS = "report.html", "metrics.csv"
"""`recbench report` makes them again from the records."""


def lacks(entry: Entry, folder: Path) -> str:
    """Why the folder does not hold the study. Empty if it does."""
    if not (stored := RunFolder(folder)).info_file.is_file() or stored.is_unfinished:
        return "it has not been run"
    info, records = stored.read()
    asked = entry.benchmark.model_dump(mode="json", exclude_unset=True) | {"seeds": entry.seeds}
    if changed := [key for key, value in asked.items() if info.options.get(key) != value]:
        return f"it was run with other {', '.join(changed)}"
    failed = sum(bool(record.error) for record in records)
    return f"{failed} of its cells failed" if failed else ""


def publish(run: Path, place: Path) -> None:
    """Put a run in this place, with compact records, and without its rows and working files."""
    new = run.with_name(f".{run.name}")
    shutil.rmtree(new, ignore_errors=True)
    new.mkdir()
    for name in {MANIFEST, *own_files(run)}:
        if "/" not in name and not name.startswith(".") and name not in LARGE_OUTPUTS:
            shutil.copy(run / name, new)
    info, records = RunFolder(run).read()
    RunFolder(new).write(Run(info, compacted(records)))
    shutil.rmtree(place, ignore_errors=True)
    place.parent.mkdir(parents=True, exist_ok=True)
    new.rename(place)


def call(*command: str) -> None:
    if status := subprocess.run(command, cwd=ROOT, check=False).returncode:
        sys.exit(status)


def run_study(entry: Entry, flags: list[str], again: bool, commit: bool) -> None:
    name = entry.folder
    run, place = ROOT / RUNNING / name, ROOT / PUBLISHED / name
    if again or lacks(entry, place):
        only = "--only", name, "--out", RUNNING
        call(sys.executable, "-m", "recbench", "run", SUITE, *only, *flags)
        if reason := lacks(entry, run):
            sys.exit(f"{name} is not published, since {reason}.")
    else:
        print(f"{name} is done already. --again runs it anew.")
        run = place
    (ROOT / RUNNING).mkdir(parents=True, exist_ok=True)
    with FileLock(ROOT / RUNNING / ".publishing.lock"):  # two studies may run side by side
        if run != place:
            publish(run, place)
        call(sys.executable, "benchmarks/claims.py")
        if commit:
            commit_study(name)


def commit_study(name: str) -> None:
    paths = [f"{PUBLISHED}/{name}", *(page for page in PAGES if (ROOT / page).exists())]
    call("git", "add", "--", *paths)
    if subprocess.run(["git", "diff", "--cached", "--quiet", "--", *paths], cwd=ROOT).returncode:
        why = "It ran as reference.toml asks, and the published verdicts now rest on it."
        call("git", "commit", "-q", "-m", f"Publish the study {name}", "-m", why, "--", *paths)


def main(arguments: list[str]) -> None:
    entries = {entry.folder: entry for entry in read_suite(ROOT / SUITE, only=()).entries}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("name", nargs="?", choices=entries, metavar="NAME")
    parser.add_argument("--commit", action="store_true", help="commit the study and the pages")
    parser.add_argument("--again", action="store_true", help="run it even if it is done")
    options, flags = parser.parse_known_args(arguments)
    if options.name:
        run_study(entries[options.name], flags, options.again, options.commit)
        return
    for name, entry in entries.items():
        reason = lacks(entry, ROOT / PUBLISHED / name)
        print(f"to do  {name}: {reason}" if reason else f"done   {name}")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except RecbenchError as error:
        sys.exit(str(error))
