"""Time the first and the second load of a simulated Avazu file, beside pyarrow's bare parse.

python benchmarks/speed/reading.py --rows 2000000
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from recbench.data.clicks.load import load_clicks
from recbench.data.formats.files import open_table
from recbench.data.spec import DataSpec


def report(name: str, work: Callable[[], object], rows: int) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{name:<12}{wall:8.2f} s {cpu:8.2f} s of CPU {rows / cpu:14,.0f} rows per CPU second")


def main(rows: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RECBENCH_CACHE"] = scratch
        file = Path(scratch) / "train"
        # In a process of its own, so that its memory is not counted here.
        generator = Path(__file__).with_name("avazu_like.py")
        subprocess.run([sys.executable, generator, file, f"--rows={rows}"], check=True)
        spec = DataSpec(source=str(file))
        report("parse only", lambda: sum(map(len, open_table(file).batches())), rows)
        report("first load", lambda: load_clicks(spec), rows)
        report("second load", lambda: load_clicks(spec), rows)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak *= 1 if sys.platform == "darwin" else 1024
        ids = sum(field.size for field in load_clicks(spec).fields)
        print(f"{ids:,} distinct ids; peak memory {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=2_000_000)
    main(parser.parse_args().rows)
