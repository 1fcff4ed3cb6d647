"""The latency of a loaded model, from DataFrame to DataFrame, for 1 row and for 1,000.

python benchmarks/speed/latency.py

It fits each model on made-up data: 20 columns of clicks, and histories over 2,000 items. A
recommender's row is a user with 20 items.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from tables import parser_for, show
from tabulate import tabulate

import recbench
from recbench.data.spec import DataSpec
from recbench.runtime import Runtime
from recbench.serving.click_model import SavedClickModel
from recbench.serving.ranking_model import RankingModel

CLICK_MODELS = [
    ("margin", "deepfm:epochs=1"),
    ("pru", "deepfm:epochs=1"),
    ("mc-dropout", "deepfm:epochs=1"),
    ("margin", "lightgbm:rounds=200:patience=200"),
]
RECOMMENDERS = ["safer2", "ease"]
SIZES = (1, 1000)
HISTORY = 20


def clicks(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    ids = {f"id{n}": rng.zipf(1.3, rows) % 10 ** (1 + n % 4) for n in range(16)}
    numbers = {f"x{n}": rng.lognormal(size=rows).round(3) for n in range(3)}
    tags = ["|".join(map(str, rng.integers(50, size=rng.integers(1, 6)))) for _ in range(rows)]
    label = rng.random(rows) < 0.1 + 0.3 * (ids["id1"] % 2) + 0.2 * (numbers["x0"] > 1)
    return pd.DataFrame({**ids, **numbers, "tags": tags, "label": label})


def histories(users: int, rng: np.random.Generator) -> pd.DataFrame:
    items = rng.zipf(1.1, users * HISTORY) % 2000
    return pd.DataFrame({"user": np.repeat(np.arange(users), HISTORY), "item": items})


def milliseconds(call: Callable, frame: pd.DataFrame, per_row: int, calls: int) -> list[float]:
    """Each call takes other rows, after one call that warms up."""
    cells = []
    for size in SIZES:
        length, seconds = size * per_row, []
        for turn in range(1 + calls):
            start = turn * per_row % (len(frame) - length)
            rows = frame[start : start + length]
            started = time.perf_counter()
            call(rows)
            seconds.append(time.perf_counter() - started)
        cells += list(1000 * np.percentile(seconds[1:], [50, 99]))
    return cells


def main(asked: argparse.Namespace) -> None:
    rng, runtime, lines = np.random.default_rng(0), Runtime.choose("cpu", asked.threads), []
    with tempfile.TemporaryDirectory() as scratch, runtime.applied():
        os.environ["RECBENCH_CACHE"] = scratch
        file, folder = Path(scratch, "data.parquet"), Path(scratch, "model")
        clicks(20_000, rng).to_parquet(file)
        spec = DataSpec(
            source=str(file), label="label", numeric=("x0", "x1", "x2"), multi=("tags",)
        )
        for method, backbone in CLICK_MODELS:
            SavedClickModel.fit(spec, method, backbone, 0, runtime).save(folder)
            times = milliseconds(recbench.load(folder).score, clicks(2000, rng), 1, asked.calls)
            lines.append([f"`{method}` on `{backbone.partition(':')[0]}`", *times])
        histories(3000, rng).to_parquet(file)
        spec = DataSpec(source=str(file), user="user", item="item")
        for name in RECOMMENDERS:
            RankingModel.fit(spec, name, 0, runtime).save(folder)
            recommend = recbench.load(folder).recommend
            times = milliseconds(recommend, histories(2000, rng), HISTORY, asked.calls)
            lines.append([f"`{name}`", *times])
    headings = "ms", "1 row, median", "99th percentile", "1,000 rows, median", "99th percentile"
    show("latency", tabulate(lines, headings, "github", floatfmt=".1f"), asked)


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--calls", type=int, default=200)
    parser.set_defaults(threads=1)
    main(parser.parse_args())
