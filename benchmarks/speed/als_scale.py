"""Run `recbench safer` on simulated logs of up to ML-20M's shape, for time and peak memory.

    python benchmarks/speed/als_scale.py [--threads N]

The time includes no reading or scoring, but the memory does. It needs Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from tabulate import tabulate

# Users, items, pairs and dim. The last is wide and sparse, where scoring is what takes memory.
SHAPES = (
    (34_250, 20_000, 2_500_000, 256),
    (68_500, 20_000, 5_000_000, 256),
    (137_000, 20_000, 10_000_000, 256),
    (50_000, 50_000, 500_000, 32),
)
FEWEST_ITEMS = 5


def simulate(users: int, items: int, pairs: int) -> pd.DataFrame:
    """Long tails of activity and of popularity, with no pair twice."""
    generator = np.random.default_rng(0)
    activity = generator.lognormal(0, 1, users)
    extra = generator.multinomial(pairs - FEWEST_ITEMS * users, activity / activity.sum())
    counts = np.minimum(FEWEST_ITEMS + extra, items // 4)
    popularity = np.cumsum(1 / (np.arange(items) + 100))

    def history(count: int) -> np.ndarray:
        drawn = np.searchsorted(popularity, generator.random(4 * count) * popularity[-1])
        return pd.unique(drawn.astype(np.int32))[:count]

    histories = list(map(history, counts))
    owners = np.repeat(np.arange(users, dtype=np.int32), list(map(len, histories)))
    return pd.DataFrame({"user": owners, "item": np.concatenate(histories)})


def measure(log: Path, dim: int, threads: list[str]) -> tuple[float, float, int]:
    """Seconds an epoch, peak gigabytes and the pairs trained on."""
    out, cache = log.with_name("out"), {"RECBENCH_CACHE": str(log.with_name("cache"))}
    command = [sys.executable, "-m", "recbench", "safer", "--quiet", "--device", "cpu", *threads]
    command += ["--data", str(log), "--user", "user", "--item", "item", "--out", str(out)]
    command += ["--models", f"safer2:dim={dim}:epochs=5"]
    child = subprocess.Popen(command, env=os.environ | cache, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("recbench failed.")
    seconds = pd.read_csv(out / "metrics.csv").set_index("metric").value["seconds_per_epoch"]
    (split,) = log.parent.glob("cache/interactions/*/train.npz")
    return seconds, usage.ru_maxrss * 1024 / 1e9, np.load(split)["indptr"][-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads")
    threads = parser.parse_args().threads
    rows = []
    for users, items, pairs, dim in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "log.parquet")
            simulate(users, items, pairs).to_parquet(log)
            seconds, peak, trained = measure(log, dim, ["--threads", threads] if threads else [])
        rows.append((users, items, pairs, dim, seconds, 1e9 * seconds / trained, peak))
    headers = "users", "items", "pairs", "dim", "s an epoch", "ns a training pair", "peak GB"
    print(tabulate(rows, headers, "github", intfmt=",", floatfmt=".2f"))


if __name__ == "__main__":
    main()
