"""Time and peak memory of a one-epoch selective run on simulated Avazu files of several sizes.

python benchmarks/speed/ctr_scale.py --rows 4000000 40000000
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from tabulate import tabulate

from recbench.evaluation.metrics.selective import Selection

GENERATOR = Path(__file__).with_name("avazu_like.py")


def measure(rows: int, threads: int, folder: Path) -> dict[str, float]:
    subprocess.run([sys.executable, GENERATOR, folder / "train", f"--rows={rows}"], check=True)
    environment = os.environ | {"RECBENCH_CACHE": str(folder / "cache")}

    def start(backbone: str) -> subprocess.Popen:
        flags = "--methods=pru,ddu", f"--backbone={backbone}", f"--threads={threads}", "--quiet"
        command = sys.executable, "-m", "recbench", "selective", "--data=train", "--out=out", *flags
        return subprocess.Popen(command, cwd=folder, env=environment, stdout=sys.stderr)

    started = time.perf_counter()
    _, status, usage = os.wait4(start("deepfm:epochs=1").pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit("The run failed.")

    scored = pd.read_parquet(folder / "out" / "rows", filters=[("method", "=", "pru")])
    columns = [scored[name].to_numpy() for name in ("label", "probability", "uncertainty")]
    started = time.perf_counter()
    selection = Selection(*columns, columns[0].mean())
    selection.measures([95, 90, 80], intervals=True), selection.curve()
    metric_seconds = 2 * (time.perf_counter() - started)

    # Other options need another network, whose scratch folder appears as its training starts.
    started, second = time.perf_counter(), start("deepfm:epochs=1:dropout=0.1")
    while second.poll() is None and not any(folder.glob("cache/backbones/.*/")):
        time.sleep(0.05)
    second.kill()
    return {
        "rows": rows,
        "seconds": seconds,
        "µs a row": 1e6 * seconds / rows,
        "peak GB": usage.ru_maxrss * 1024 / 1e9,
        "% in metrics": 100 * metric_seconds / seconds,
        "s until a second run trains": time.perf_counter() - started,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[4_000_000, 40_000_000])
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    results = []
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as scratch:
            results.append(measure(rows, arguments.threads, Path(scratch)))
    print(tabulate(results, "keys", "github", floatfmt=",.1f", intfmt=","))


if __name__ == "__main__":
    main()
