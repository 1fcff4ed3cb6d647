"""Time and peak memory of a one-epoch selective run on simulated Avazu files of several sizes.

python benchmarks/speed/ctr_scale.py --rows 4000000 40000000
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from commands import ROOT, WARM_UP, measure, table
from tables import parser_for, show

GENERATOR = Path(__file__).with_name("avazu_like.py")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[4_000_000])
    arguments = parser.parse_args()
    measure(ROOT, WARM_UP, arguments.threads)
    costs = {}
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "train")
            subprocess.run([sys.executable, GENERATOR, file, f"--rows={rows}"], check=True)
            command = f"selective --data {file} --methods pru,ddu --backbone deepfm:epochs=1"
            costs[f"{rows:,} rows"], _ = measure(ROOT, command, arguments.threads)
    show("scale", table(costs, "", ".1f"), arguments)


if __name__ == "__main__":
    main()
