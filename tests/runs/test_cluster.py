import json
import socket
from contextlib import suppress

import psutil
import pytest

from recbench.runtime import Runtime

pytest.importorskip("distributed")

from recbench.runs.cluster import connect
from recbench.runs.cluster.dispatch import has_room
from recbench.runs.cluster.worker import Machine

PRIVATE = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_local_workers_die_with_a_killed_client_which_then_resumes(lab, serial_metrics):
    (lab.folder / "wait-2").touch()
    client = lab.run("--workers", 2, cache="cache")
    journal = "out/safer-demo/.unfinished.jsonl"
    lab.wait_for(lambda: "2" in lab.lines("fits") and len(lab.lines(journal)) > 2)
    workers = client.children(recursive=True)
    client.kill()
    lab.wait_for(lambda: not any(map(running, workers)))
    assert len(workers) >= 2
    assert set(lab.lines("hosts")) == {"'127.0.0.1'"}

    finished = {str(json.loads(line)["seed"]) for line in lab.lines(journal)[1:]}
    (lab.folder / "wait-2").unlink()
    (lab.folder / "fits").unlink()
    assert lab.run("--workers", 2, cache="cache").wait() == 0, lab.lines("log")
    assert set(lab.lines("fits")) == set("0123") - finished
    assert lab.metrics() == serial_metrics


def test_a_scheduler_with_no_shared_disk_outlives_a_worker(lab, serial_metrics):
    (lab.folder / "die-1").touch()
    contact = lab.folder / "scheduler.json"
    lab.start("dask", "scheduler", "--port", 0, "--scheduler-file", contact, *PRIVATE)
    lab.wait_for(lambda: lab.lines("scheduler.json")[-1:] == ["}"])
    address = json.loads(contact.read_text())["address"]
    for name in ("one", "two"):
        lab.start("dask", "worker", address, "--no-nanny", *PRIVATE, cache=f"cache-{name}")

    assert lab.run("--scheduler", address, cache="client").wait() == 0, lab.lines("log")
    assert lab.metrics() == serial_metrics
    assert sorted(lab.lines("fits")) == list("01123")
    assert set(lab.lines("hosts")) == {"'127.0.0.1'"}
    # Three methods and the map need two networks between them, and the client trains none.
    assert len(list(lab.folder.glob("cache-*/backbones/*/manifest.json"))) == 2
    assert not (lab.folder / "client/backbones").exists()
    copies = [
        copy
        for kind in ("clicks", "interactions")
        for copy in lab.folder.glob(f"cache-*/{kind}/*/manifest.json")
    ]
    assert sum(line.startswith("Sent ") for line in lab.lines("log")) == len(copies) >= 2


def test_an_unreachable_scheduler_is_explained(lab, cli, monkeypatch):
    monkeypatch.setattr(connect, "SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        finished = cli("run", lab.suite, "--scheduler", f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert (finished.status, "Cannot reach a Dask scheduler" in finished.err) == (2, True)


def machine(cores, host="a", gpu="0"):
    return Machine("1", host, "cache", frozenset(cores), gpu)


@pytest.mark.parametrize(
    ("busy", "runtime", "expected"),
    [
        (machine({0, 1}), Runtime("cpu", 1), True),
        (machine({0, 1}), Runtime("cpu", 2), False),
        (machine({2, 3}), Runtime("cpu", 2), True),
        (machine({0, 1}, host="b"), Runtime("cpu", 2), True),
        (machine({0, 1}), Runtime("cuda", 1), False),
        (machine({0, 1}, gpu="1"), Runtime("cuda", 1), True),
    ],
)
def test_cells_never_share_cores_or_a_gpu(busy, runtime, expected):
    assert has_room(machine({0, 1}), [busy], runtime) == expected
