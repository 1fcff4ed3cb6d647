"""Do recbench's verdicts hold? Simulates cases with a known truth, and counts.

    python benchmarks/validity.py [--trials 1000] [SUBJECT ...]

An interval should cover the truth in at least 93% of the trials, and a table or a gate raise a
false alarm in at most 5%. Power is printed too, since marking nothing would meet both.
"""

import argparse
import math
from importlib import import_module
from pathlib import Path

SUBJECTS = sorted(
    {path.stem for path in Path(__file__).with_name("trials").glob("*.py")} - {"worlds"}
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("subjects", nargs="*", help=f"By default all of: {', '.join(SUBJECTS)}.")
    parser.add_argument("--trials", type=int, default=1000)
    arguments = parser.parse_args()
    if unknown := set(arguments.subjects) - set(SUBJECTS):
        parser.error(f"unknown subject {min(unknown)!r}")
    error = math.sqrt(0.05 * 0.95 / arguments.trials)
    print(f"{arguments.trials:,} trials a case. A rate of 5% or 95% is known to ±{2 * error:.1%}.")
    for subject in arguments.subjects or SUBJECTS:
        print(f"\n## {subject}\n")
        for line in import_module(f"trials.{subject}").report(arguments.trials):
            print(line, flush=True)


if __name__ == "__main__":
    main()
