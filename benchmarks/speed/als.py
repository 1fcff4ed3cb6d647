"""Time an epoch of SAFER2 and iALS beside irspack and implicit, and show each one's Recall.

    python benchmarks/speed/als.py [--threads N] [--data ml-1m gowalla] [--dims 32 128]

All four take three conjugate-gradient steps a row, in float32, for the same number of epochs. They
take turns of a few epochs, so that a busy machine slows all alike, and the median epoch is shown.
irspack minimises the same objective as iALS. implicit has one penalty for all rows, and is given
the nearest equivalent. Each folds the validation users in by its own code.
"""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from statistics import median
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from tabulate import tabulate

from recbench import registry
from recbench.benchmarks.safer import evaluate
from recbench.data.interactions.load import load_interactions
from recbench.data.interactions.split_log import HeldOut
from recbench.data.spec import DataSpec
from recbench.runs.provenance import hardware
from recbench.runtime import Runtime

TURNS, EPOCHS_PER_TURN = 8, 4
MOST_USERS = 5_000
SECONDS_FOR_IDLE_THREADS_TO_SLEEP = 0.25


def timed(epoch: Any) -> Iterator[float]:
    for _ in range(EPOCHS_PER_TURN):
        started = time.perf_counter()
        epoch()
        yield time.perf_counter() - started


class Ours:
    def __init__(self, name: str, matrix: csr_array, dim: int, runtime: Runtime) -> None:
        text = f"{name}:dim={dim}:epochs={TURNS * EPOCHS_PER_TURN}"
        self.model = registry.create("recommender", text).resolved(matrix)
        self.model.warm_up(runtime)
        self.epochs = self.model.fit_by_epoch(matrix, 0, runtime)

    def turn(self) -> list[float]:
        return list(timed(lambda: setattr(self, "snapshot", next(self.epochs))))

    def score(self, state: Any, histories: csr_array) -> np.ndarray:
        return self.model.score(self.snapshot(), histories)


class Irspack:
    def __init__(self, ials: Any, matrix: csr_array, threads: int) -> None:
        from irspack import IALSRecommender

        self.model = IALSRecommender(
            csr_matrix(matrix),
            n_components=ials.dim,
            alpha0=ials.beta,
            reg=ials.l2,
            solver_type="CG",
            max_cg_steps=3,
            prediction_time_max_cg_steps=50,
            n_threads=threads,
        )
        self.model.start_learning()

    def turn(self) -> list[float]:
        return list(timed(self.model.run_epoch))

    def score(self, state: Any, histories: csr_array) -> np.ndarray:
        return self.model.get_score_cold_user(csr_matrix(histories))


class Implicit:
    def __init__(self, ials: Any, matrix: csr_array, threads: int) -> None:
        from implicit.cpu.als import AlternatingLeastSquares

        (users, items), beta = matrix.shape, ials.beta
        typical = np.sqrt((matrix.nnz / users + beta * items) * (matrix.nnz / items + beta * users))
        self.matrix = csr_matrix(matrix)
        self.model = AlternatingLeastSquares(
            factors=ials.dim,
            regularization=ials.l2 * typical / beta,
            alpha=1 + 1 / beta,
            iterations=EPOCHS_PER_TURN,
            num_threads=threads,
            random_state=0,
        )

    def turn(self) -> list[float]:
        # Its own clock for each epoch leaves out the preparation that every call to fit repeats.
        seconds: list[float] = []
        self.model.fit(self.matrix, False, lambda epoch, elapsed, loss: seconds.append(elapsed))
        return seconds

    def score(self, state: Any, histories: csr_array) -> np.ndarray:
        users = self.model.recalculate_user(np.arange(histories.shape[0]), csr_matrix(histories))
        return users @ self.model.item_factors.T


def compare(matrix: csr_array, users: HeldOut, dim: int, runtime: Runtime) -> dict[str, str]:
    ials = Ours("ials", matrix, dim, runtime)
    contestants: dict[str, Any] = {
        "SAFER2": Ours("safer2", matrix, dim, runtime),
        "iALS": ials,
        "irspack": Irspack(ials.model, matrix, runtime.threads),
        "implicit": Implicit(ials.model, matrix, runtime.threads),
    }
    seconds: dict[str, list[float]] = {name: [] for name in contestants}
    for turn in range(TURNS):
        # There and back, so that no contestant always follows the same one.
        for name, contestant in list(contestants.items())[:: (-1) ** turn]:
            time.sleep(SECONDS_FOR_IDLE_THREADS_TO_SLEEP)
            seconds[name] += contestant.turn()
    epoch = {name: median(times) for name, times in seconds.items()}
    row = {}
    for name, contestant in contestants.items():
        recall = evaluate(contestant, {}, users, [20])["recall@20"].mean()
        row[name] = f"{1000 * epoch[name]:.1f} ({recall:.3f})"
    peer = min(epoch["irspack"], epoch["implicit"])
    return row | {
        "SAFER2 speed-up": f"{peer / epoch['SAFER2']:.1f}x",
        "iALS speed-up": f"{peer / epoch['iALS']:.1f}x",
        "SAFER2 / iALS": f"{epoch['SAFER2'] / epoch['iALS']:.2f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--data", nargs="+", default=["ml-1m", "gowalla"])
    parser.add_argument("--dims", nargs="+", type=int, default=[32, 128])
    arguments = parser.parse_args()
    if "OPENBLAS_CORETYPE" in os.environ:
        sys.exit("Unset OPENBLAS_CORETYPE: it may hold implicit to kernels for an older CPU.")
    import implicit  # noqa: F401  (so that its thread pools exist when the limits are applied)

    runtime, rows = Runtime.choose("cpu", arguments.threads), []
    with runtime.applied():
        for name in arguments.data:
            data = load_interactions(DataSpec(source=name))
            users = data.held_out("validation").with_targets()
            users = users.take(np.random.default_rng(0).permutation(len(users.users))[:MOST_USERS])
            for dim in arguments.dims:
                row = compare(data.train("validation"), users, dim, runtime)
                rows.append({"data": name, "dim": dim, **row})
    print(tabulate(rows, headers="keys", tablefmt="github", disable_numparse=True))
    print(
        f"\nMilliseconds an epoch (validation Recall@20 after {TURNS * EPOCHS_PER_TURN} epochs). "
        f"Speed-ups are over the faster peer. {hardware(runtime)['cpu']}, "
        f"threads: {runtime.threads}."
    )


if __name__ == "__main__":
    main()
