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

import recbench
from recbench.data.spec import DataSpec
from recbench.runtime import Runtime, processor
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


def report(name: str, call: Callable, frame: pd.DataFrame, per_row: int, calls: int) -> None:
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
        cells += [f"{ms:9.2f}" for ms in 1000 * np.percentile(seconds[1:], [50, 99])]
    print(f"{name:<44}", *cells, flush=True)


def main(calls: int, threads: int) -> None:
    rng, runtime = np.random.default_rng(0), Runtime.choose("cpu", threads)
    print(f"{processor()}; {runtime.threads} thread(s); milliseconds over {calls} calls")
    print(" " * 44, *(f"{f'{n}: p{p}':>9}" for n in SIZES for p in (50, 99)))
    with tempfile.TemporaryDirectory() as scratch, runtime.applied():
        os.environ["RECBENCH_CACHE"] = scratch
        file, folder = Path(scratch, "data.parquet"), Path(scratch, "model")
        clicks(20_000, rng).to_parquet(file)
        spec = DataSpec(
            source=str(file), label="label", numeric=("x0", "x1", "x2"), multi=("tags",)
        )
        for method, backbone in CLICK_MODELS:
            SavedClickModel.fit(spec, method, backbone, 0, runtime).save(folder)
            score = recbench.load(folder).score
            report(f"{method} on {backbone}", score, clicks(2000, rng), 1, calls)
        histories(3000, rng).to_parquet(file)
        spec = DataSpec(source=str(file), user="user", item="item")
        for name in RECOMMENDERS:
            RankingModel.fit(spec, name, 0, runtime).save(folder)
            report(name, recbench.load(folder).recommend, histories(2000, rng), HISTORY, calls)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=200)
    parser.add_argument("--threads", type=int, default=1)
    main(**vars(parser.parse_args()))
