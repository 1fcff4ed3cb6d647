"""CPU time and peak memory of `slices` and `drift`, on logs of 20 columns and of several sizes.

python benchmarks/speed/slices_drift.py --rows 2500000 10000000
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from process import run_python
from tables import parser_for, show
from tabulate import tabulate

BATCH_ROWS, WEEK = 250_000, 7 * 86400
SIZES = {"user": 500_000, "ad": 50_000, "site": 5000, "app": 2000, "model": 500, "city": 300}
SIZES |= {"country": 50, "topic": 30, "os": 10, "slot": 8, "browser": 6, "device": 4}
NUMERIC = ("price", "age", "bid", "depth")
COMMANDS = {
    "slices": "slices old.csv --label click --probability p --user user",
    "drift": "drift old.csv new.csv --time time --probability p",
}


def write_log(path: Path, rows: int, week: int) -> None:
    """With an id of its own for each row, and one planted slice."""
    rng = np.random.default_rng(week)
    with path.open("wb") as file:
        for start in range(0, rows, BATCH_ROWS):
            places = np.arange(start, min(start + BATCH_ROWS, rows))
            size = len(places)
            log = {name: (n ** rng.random(size)).astype(int) for name, n in SIZES.items()}
            log |= {name: rng.lognormal(2, 1, size).round(2) for name in NUMERIC}
            p = rng.beta(2, 40, size).round(5)
            true = p * np.where((log["site"] == 2) & (log["device"] == 1), 1.5, 1)
            log |= {"p": p, "click": (rng.random(size) < true).astype(int)}
            log["request"] = rng.integers(10**17, 10**18, size)
            log["time"] = 1_704_067_200 + week * WEEK + places * WEEK // rows
            options = pyarrow.csv.WriteOptions(include_header=start == 0)
            pyarrow.csv.write_csv(pa.table(log), file, options)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[2_500_000, 10_000_000])
    asked, lines = parser.parse_args(), []
    for rows in asked.rows:
        with tempfile.TemporaryDirectory() as scratch:
            for week, name in enumerate(("old.csv", "new.csv")):
                write_log(Path(scratch, name), rows, week)
            for name, command in COMMANDS.items():
                words = "-m", "recbench", *command.split(), "--numeric", *NUMERIC, "--quiet"
                used = run_python(*words, cwd=scratch, OMP_NUM_THREADS=str(asked.threads))
                print(f"{name}, {rows:,} rows: {used.printed.splitlines()[2]}", file=sys.stderr)
                seconds, peak = used.cpu_seconds, used.peak_gb
                lines.append([f"`{name}`", rows, seconds, seconds / rows * 1e6, peak])
    headings = "", "rows", "seconds of CPU", "for a million", "peak GB"
    table = tabulate(sorted(lines), headings, "github", floatfmt=".1f", intfmt=",")
    show("slices-drift", table, asked)


if __name__ == "__main__":
    main()
