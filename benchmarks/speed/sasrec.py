"""An epoch of SASRec on Beauty, beside RecTools' at its published settings.

python benchmarks/speed/sasrec.py --peer-python rectools/bin/python
"""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from tables import parser_for, show
from tabulate import tabulate

from recbench import registry
from recbench.data.interactions.histories import Histories
from recbench.data.interactions.load import load_interactions
from recbench.data.spec import DataSpec
from recbench.models.ranking.neural.trainer import Trainer
from recbench.runtime import Runtime
from recbench.splits.last import LastItem

PEER = Path(__file__).with_name("rectools_peer.py")
PEERS = {"sampled softmax": "sampled_softmax", "BCE, one negative": "BCE"}
OURS = {
    "the same settings": "sasrec:dim=64:blocks=1:heads=1:length=50:negatives=256:batch=128"
    ":input_dropout=0.2:dropout=0.2",
    "its defaults": "sasrec",
}


def our_epoch(label: str, train: Histories, runtime: Runtime, epochs: int) -> float:
    model = registry.create("recommender", label).resolved(train.matrix)
    model.warm_up(runtime)
    trainer, seconds = Trainer(model, train, 0, runtime), []
    for _ in range(epochs):
        started = time.perf_counter()
        trainer.run_epoch()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def peer_epoch(python: str, loss: str, train: Histories, threads: int, batches: int) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "pairs.npz")
        np.savez(file, users=train.users, items=train.items)
        words = [Path(python).absolute(), "-I", PEER, file, loss, str(threads), str(batches)]
        done = subprocess.run(words, cwd=scratch, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"RecTools failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--peer-python", required=True, help="of an environment with RecTools")
    parser.add_argument("--batches", type=int, default=30, help="of RecTools' to time")
    parser.add_argument("--epochs", type=int, default=7, help="of recbench's")
    arguments = parser.parse_args()
    train = LastItem().split(load_interactions(DataSpec(source="beauty"))).train("test")

    seconds, timed = {}, 0
    for name, loss in PEERS.items():
        found = peer_epoch(arguments.peer_python, loss, train, arguments.threads, arguments.batches)
        seconds[f"RecTools {found['version']}, {name}"], timed = found["seconds"], found["batches"]
    softmax, bce = seconds.values()
    runtime = Runtime.choose("cpu", arguments.threads)
    with runtime.applied():
        for name, label in OURS.items():
            seconds[f"recbench, {name}"] = our_epoch(label, train, runtime, arguments.epochs)

    rows = [(name, took, softmax / took, bce / took) for name, took in seconds.items()]
    headers = "", "seconds an epoch", "× RecTools' softmax", "× RecTools' BCE"
    table = tabulate(rows, headers, "github", ("", ".2f", ".1f", ".2f"))
    show("sasrec", f"{table}\n\nRecTools' epoch is from {timed} timed batches.", arguments)


if __name__ == "__main__":
    main()
