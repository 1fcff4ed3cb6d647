import subprocess
import sys
import time
import tracemalloc

import numba
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse import random_array
from threadpoolctl import threadpool_info, threadpool_limits

from recbench import registry
from recbench.benchmarks import safer
from recbench.data.interactions.split_log import HeldOut
from recbench.models.ranking.ials import Ials
from recbench.runtime import Runtime
from recbench.store.run_folder import RunFolder

pytestmark = pytest.mark.usefixtures("no_figures")

DEMO = ("safer", "--data", "demo", "--threads", "1")


def quality(folder):
    metrics = pd.read_csv(folder / "metrics.csv")
    return metrics[metrics.metric.str.contains("@")].reset_index(drop=True)


def write_log(path, users, items, each):
    generator = np.random.default_rng(0)
    rows = [(f"={u}", i) for u in range(users) for i in generator.choice(items, each(u), False)]
    pd.DataFrame(rows, columns=["u", "i"]).to_csv(path, index=False)
    return "safer", "--data", path, "--user", "u", "--item", "i", "--threads", "1"


def test_every_metric_can_be_recomputed_from_the_rows(cli, tmp_path):
    done = cli(*DEMO, "--alpha", 0.1, 0.3, 1.0, "--k", 5, 20, "--out", "out")
    assert done.status == 0, done.err
    rows, metrics = pd.read_parquet(tmp_path / "out/rows"), quality(tmp_path / "out")
    assert list(rows)[:3] == ["model", "seed", "user"]
    assert len(metrics) == len(safer.DEFAULT_MODELS) * 4 * 3
    for line in metrics.itertuples():
        values = rows[rows.model == line.model][line.metric].sort_values()
        tail = int(float(line.setting.removeprefix("alpha=")) * len(values) + 1e-9) + 1
        assert line.value == pytest.approx(values[:tail].mean())
    for record in RunFolder(tmp_path / "out").read().records:
        assert None not in record.options.values()
        assert len(record.plot["recall"]) <= 10
        assert record.plot["epoch"][-1] == record.options.get("epochs", 1)


def test_a_model_gives_the_same_alone_in_a_new_process_as_after_others(cli, tmp_path):
    cli(*DEMO, "--models", "ials:epochs=2,safer2:epochs=3", "--seeds", 2, "--out", "after")
    alone = [*DEMO, "--models", "safer2:epochs=3", "--out", "alone"]
    subprocess.run([sys.executable, "-m", "recbench", *alone], check=True, capture_output=True)
    after = quality(tmp_path / "after").query("model == 'safer2:epochs=3'")
    first, second = (after[after.seed == seed].value.tolist() for seed in (0, 1))
    assert quality(tmp_path / "alone").value.tolist() == first != second
    assert {path.stem for path in tmp_path.glob("alone/*.png")} == {"tail", "training-time"}


def test_users_without_targets_are_counted_and_left_out(cli, tmp_path):
    command = write_log(tmp_path / "log.csv", 120, 300, lambda user: 5 if user % 2 else 12)
    done = cli(*command, "--models", "popularity", "--k", 1000, "--out", "out")
    rows = pd.read_parquet(tmp_path / "out/rows")
    assert 0 < len(rows) < 20
    assert f"Left out for having no targets: {20 - len(rows)}." in done.out
    assert rows.user.str.startswith("=").all()
    assert (rows["recall@1000"] == 1).all()


def test_a_model_that_diverges_fails_alone(cli, tmp_path):
    done = cli(*DEMO, "--models", "cvar-mf:lr=1000", "popularity", "--out", "out")
    assert done.status == 1
    assert "diverged in epoch" in done.err
    assert set(quality(tmp_path / "out").dropna(subset="value").model) == {"popularity"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--alpha", "0"], "greater than 0"),
        (["--alpha", "30"], "less than or equal to 1"),
        (["--k", "0"], "greater than or equal to 1"),
        (["--split", "train"], "'validation' or 'test'"),
        (["--models", "safer"], "Did you mean 'safer2'"),
        (["--models", "safer2:alpha=1"], "less than 1"),
        (["--models", "ials:bandwidth=1"], "Unknown ials option"),
    ],
)
def test_bad_options_are_refused_before_data_loads(cli, flags, message):
    done = cli("safer", "--data", "absent.csv", *flags)
    assert done.status == 2
    assert message in done.err


def test_ease_is_refused_or_left_out_before_anything_trains(cli, monkeypatch, tmp_path):
    def no_room(needed, job, remedy):
        raise safer.RecbenchError(job)

    monkeypatch.setattr("recbench.models.ranking.ease.require_memory", no_room)
    done = cli(*DEMO, "--models", "ials,ease", "--out", "out")
    assert (done.status, (tmp_path / "out").exists()) == (2, False)
    monkeypatch.setattr(safer, "MOST_ITEMS_FOR_DEFAULT_EASE", 10)
    monkeypatch.setattr(safer, "DEFAULT_MODELS", ("ease", "popularity"))
    done = cli(*DEMO)
    assert done.status == 0
    assert "ease runs only if" in done.out


def test_the_curve_never_comes_from_a_fit_that_saw_its_targets(cli, monkeypatch, tmp_path):
    lines = [f"{user} " + " ".join(map(str, range(user, user + 10))) for user in range(20)]
    (tmp_path / "train.txt").write_text("\n".join(lines))
    (tmp_path / "test.txt").write_text("0 15\n1 16\n")
    fits, timed_fit = [], safer.timed_fit

    def spy(model, matrix, seed, runtime, on_checkpoint=None):
        fits.append((matrix.nnz, on_checkpoint is not None))
        return timed_fit(model, matrix, seed, runtime, on_checkpoint)

    monkeypatch.setattr(safer, "timed_fit", spy)
    assert cli("safer", "--data", tmp_path, "--models", "popularity").status == 0
    assert fits == [(180, True), (200, False)]


def test_solver_and_blas_threads_do_not_multiply(cli, monkeypatch):
    seen, timed_fit = [], safer.timed_fit

    def spy(*arguments):
        blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        seen.append((blas, numba.get_num_threads(), torch.get_num_threads()))
        return timed_fit(*arguments)

    monkeypatch.setattr(safer, "timed_fit", spy)
    with threadpool_limits(4, "blas"):
        assert cli("safer", "--data", "demo", "--models", "ials:epochs=1").status == 0
    cores = Runtime.choose("cpu").threads
    assert seen == [({1}, cores, cores)]


def test_checkpoints_are_few_and_off_the_clock(monkeypatch):
    matrix = random_array((30, 20), density=0.3, format="csr", dtype=np.float32, rng=0)
    epochs, now = [], [0.0]

    def slow_checkpoint(trained):
        epochs.append(len(trained.epoch_seconds))
        now[0] += 100

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    model = Ials(dim=4, epochs=200).resolved(matrix)
    assert sum(safer.timed_fit(model, matrix, 0, Runtime(), slow_checkpoint).epoch_seconds) == 0
    assert (len(epochs), epochs[0], epochs[-1]) == (10, 1, 200)


def test_scoring_holds_one_block_at_a_time():
    histories = random_array((3000, 50_000), density=2e-4, format="csr", dtype=np.float32, rng=0)
    model = registry.create("recommender", "popularity")
    state = model.fit(histories, 0, Runtime())
    tracemalloc.start()
    columns = safer.evaluate(model, state, HeldOut(np.arange(3000), histories, histories), [20])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 3000 * 50_000 / 5
    assert np.nanmax(columns["recall@20"]) == 0  # every target here is history, so never listed
