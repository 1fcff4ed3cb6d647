import time
import tracemalloc
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse import csr_array, eye_array
from threadpoolctl import threadpool_info, threadpool_limits

from recbench import registry
from recbench.benchmarks import list_making, recommending, safer
from recbench.benchmarks.figures import draw
from recbench.benchmarks.leaderboard.board import leaderboards
from recbench.benchmarks.leaderboard.options import TableOptions
from recbench.data.interactions.histories import Histories
from recbench.data.interactions.split_log import HeldOut
from recbench.evaluation.predictions import Predictions
from recbench.models.ranking.ials import Ials
from recbench.runtime import Runtime
from recbench.store.run_folder import RunFolder

pytestmark = pytest.mark.usefixtures("no_figures")

DEMO = ("safer", "--data", "demo", "--threads", "1")


def written(folder="out", file="leaderboard.md"):
    return Path(folder, file).read_text("utf-8")


def quality(folder):
    metrics = pd.read_csv(folder / "metrics.csv")
    return metrics[metrics.metric.str.contains("@")].reset_index(drop=True)


def write_log(path, users, items, each):
    generator = np.random.default_rng(0)
    rows = [(f"={u}", i) for u in range(users) for i in generator.choice(items, each(u), False)]
    pd.DataFrame(rows, columns=["u", "i"]).to_csv(path, index=False)
    return "safer", "--data", path, "--user", "u", "--item", "i", "--threads", "1"


@pytest.fixture
def fits(monkeypatch):
    """For each fit: its number of pairs, and whether it drew the curve."""
    seen = []

    def spy(model, train, seed, runtime, on_checkpoint=None, *asked):
        seen.append((train.matrix.nnz, on_checkpoint is not None))
        return recommending.timed_fit(model, train, seed, runtime, on_checkpoint, *asked)

    monkeypatch.setattr(list_making, "timed_fit", spy)
    return seen


def test_every_metric_can_be_recomputed_from_the_rows(cli, tmp_path):
    done = cli(*DEMO, "--models", "safer2:epochs=3,ease", "--k", 5, 20, "--out", "out")
    assert done.status == 0, done.err
    rows, metrics = pd.read_parquet(tmp_path / "out/rows"), quality(tmp_path / "out")
    assert list(rows)[:3] == ["model", "seed", "user"]
    assert len(metrics) == 2 * (5 * 3 + 2 + 2)
    for line in metrics.itertuples():
        if line.metric.startswith("no_hit"):
            recall = rows[rows.model == line.model][line.metric.replace("no_hit", "recall")]
            assert line.value == pytest.approx((recall == 0).mean())
            continue
        values = rows[rows.model == line.model][line.metric].sort_values()
        size = int(float(line.setting.removeprefix("alpha=")) * len(values) + 1e-9) + 1
        assert line.value == pytest.approx(values[:size].mean())
    assert (rows["ndcg@all"] > 0).all()
    assert {"history", "popularity", "user_age", "forecast"} <= set(rows)
    for record in RunFolder(tmp_path / "out").read().records:
        assert None not in record.options.values()
        assert len(record.plot["recall"]) <= 10
        assert record.plot["epoch"][-1] == record.options.get("epochs", 1)


def test_a_model_gives_the_same_alone_as_after_others(cli, tmp_path):
    cli(*DEMO, "--models", "ials:epochs=2,safer2:epochs=3", "--seeds", 2, "--out", "after")
    cli(*DEMO, "--models", "safer2:epochs=3", "--out", "alone")
    after = quality(tmp_path / "after").query("model == 'safer2:epochs=3'")
    first, second = (after[after.seed == seed].value.tolist() for seed in (0, 1))
    assert quality(tmp_path / "alone").value.tolist() == first != second


def test_the_figures_and_the_overlap_of_tails(cli, tmp_path):
    cli(*DEMO, "--models", "ials:epochs=2,popularity", "--k", 10, "--out", "out")
    run, rows = RunFolder(tmp_path / "out").read(), pd.read_parquet(tmp_path / "out/rows")
    names = [picture.name for picture in draw(run)]
    assert names == ["tail", "training time", "worst served", "forecast"]
    worst = rows.sort_values(["recall@10", "ndcg@all"]).groupby("model").head(61)
    board = pd.read_csv(tmp_path / "out/leaderboard.csv", index_col="model")
    shared = board["Shared with popularity"]["ials:epochs=2"]
    assert shared == pytest.approx(worst.user.duplicated().sum() / 61)
    lengths = worst.groupby("model").history.mean().to_dict()
    assert board["History α=0.3"].to_dict() == pytest.approx(lengths)


def test_only_a_longer_list_trains_again(cli, fits, tmp_path):
    command = *DEMO, "--models", "popularity", "--out", "out"
    cli(*command)
    cli(*command, "--k", 5, "--metrics", "--alpha", 0.5)
    assert len(fits) == 1
    assert {"hit@5", "ndcg@all"} <= set(quality(tmp_path / "out").metric)
    cli(*command, "--k", 60)
    assert len(fits) == 2


def test_folds_give_each_user_one_line_that_averages_their_turns(cli, fits, tmp_path):
    command = write_log(tmp_path / "log.csv", 40, 12, lambda user: 10)
    assert (
        cli(*command, "--models", "popularity", "--folds", 3, "--out", "out", "--k", 1).status == 0
    )
    rows, turns = (pd.read_parquet(tmp_path / "out" / name) for name in ("rows", "predictions"))
    assert (len(fits), len(rows), rows.user.nunique(), len(turns)) == (3, 40, 40, 200)
    gains = turns.ranks.map(lambda ranks: sum(1 / np.log2(ranks + 1)) / (1 + 1 / np.log2(3)))
    assert rows["ndcg@all"].tolist() == pytest.approx(
        gains.groupby(turns.user, sort=False).mean().tolist()
    )


def test_no_model_gains_from_items_that_are_popular_only_after_the_cut(cli, tmp_path):
    rng, planted = np.random.default_rng(0), [90, 91, 92]
    past = [(u, i, rng.random()) for u in range(60) for i in rng.choice(40, 8, False)]
    past += [(60, item, 0) for item in planted]
    rush = [(u, item, 2) for u in range(60) for item in [*planted, 99]]
    calm = [(u, planted[u % 3], 2) for u in range(60)]
    models, lists = "safer2:epochs=2,ials:epochs=2,ease,item-knn,rp3beta,popularity", []
    for name, rows in (("rush", rush + past), ("calm", past + calm)):
        pd.DataFrame(rows, columns=["u", "i", "t"]).to_csv(f"{name}.csv", index=False)
        own = "--data", f"{name}.csv", "--user", "u", "--item", "i", "--time", "t", "--k", 3
        cli(
            "safer",
            *own,
            "--protocol",
            "time:cut=2",
            "--models",
            models,
            "--threads",
            1,
            "--out",
            name,
        )
        folder = RunFolder(tmp_path / name)
        stored = [Predictions(folder.predictions(record)) for record in folder.read().records]
        lists.append([predictions.lists[:, :30].tolist() for predictions in stored])
        assert f"new items {int(name == 'rush')}" in written(name)
    assert lists[0] == lists[1]
    assert pd.read_parquet("rush/rows").groupby("model")["recall@3"].mean().max() < 0.05


def test_a_minority_of_ones_own_file_is_found_in_the_tail(cli, tmp_path):
    rows = [
        (u, i + 10 * (u < 40), "far" if u < 40 else "near") for u in range(200) for i in range(10)
    ]
    pd.DataFrame(rows, columns=["u", "i", "land"]).to_csv("log.csv", index=False)
    own = "--data", "log.csv", "--user", "u", "--item", "i", "--attributes", "land", "--out", "out"
    assert cli("safer", *own, "--models", "popularity", "--folds", 2, "--k", 2).status == 0
    assert "land=far (66% against 20%)" in written(file="report.html")
    assert "is for your own file" in cli(*DEMO, "--attributes", "age").err


def test_the_last_item_protocol_and_a_time_that_is_not_used(cli, tmp_path):
    done = cli(*DEMO, "--models", "popularity", "--protocol", "last", "--out", "out")
    assert "Evaluated: 1,200 test users" in written()
    assert "retested" not in written(file="report.html")
    # With one target a user, Recall is 1 for those who get a hit and 0 for the others.
    missed = (pd.read_parquet("out/rows")["recall@20"] == 0).mean()
    assert f"{missed:.1%} of all users get no hit in their top 20" in " ".join(done.out.split())
    assert "--time is not used" in cli(*DEMO, "--models", "popularity", "--time", "timestamp").err


@pytest.mark.parametrize(
    ("data", "models", "seeds", "starred"),
    [
        ("ml-100k", "safer2,ials:dim=1", 1, {"Recall@20 α=0.3", "Recall@20 α=1.0"}),
        ("ml-100k", "safer2,ials", 3, set()),
        ("ml-1m", "safer2,ials", 1, set()),
    ],
)
def test_only_a_real_lead_gets_a_star(cli, real_data, data, models, seeds, starred):
    cli(
        "safer",
        "--data",
        real_data(data),
        "--models",
        models,
        "--seeds",
        seeds,
        "--k",
        20,
        "--out",
        "out",
    )
    (board,) = leaderboards([RunFolder(Path("out")).read()], TableOptions())
    means = (mean for table in board.tables for row in table.rows for mean in row.means.values())
    stars = {mean.metric.title for mean in means if mean.marks}
    assert stars >= starred if starred else not stars & {"Recall@20 α=0.1", "Recall@20 α=0.3"}


def test_users_without_targets_are_counted_and_left_out(cli, tmp_path):
    command = write_log(tmp_path / "log.csv", 120, 300, lambda user: 5 if user % 2 else 12)
    cli(*command, "--models", "popularity", "--k", 1000, "--out", "out")
    rows = pd.read_parquet(tmp_path / "out/rows")
    assert 0 < len(rows) < 20
    assert f"Left out for having no targets: {20 - len(rows)}." in written()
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
        (["--protocol", "latest"], "Did you mean 'last'"),
        (["--protocol", "time", "--folds", "3"], "--folds does not apply"),
        (["--folds", "3", "--split", "validation"], "every user is a test user"),
        (["--folds", "1"], "greater than or equal to 2"),
        (["--metrics", "precison"], "Did you mean 'precision'"),
        (["--models", "safer"], "Did you mean 'safer2'"),
        (["--models", "safer2:alpha=1"], "less than 1"),
        (["--models", "ials:bandwidth=1"], "Unknown ials option"),
    ],
)
def test_bad_options_are_refused_before_data_loads(cli, flags, message):
    done = cli("safer", "--data", "absent.csv", *flags)
    assert done.status == 2
    assert message in " ".join(done.err.split())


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
    assert "ease runs only if" in done.err


def test_the_curve_never_comes_from_a_fit_that_saw_its_targets(cli, fits, tmp_path):
    lines = [f"{user} " + " ".join(map(str, range(user, user + 10))) for user in range(20)]
    (tmp_path / "train.txt").write_text("\n".join(lines))
    (tmp_path / "test.txt").write_text("0 15\n1 16\n")
    command = "safer", "--data", tmp_path, "--models", "popularity"
    assert cli(*command).status == 0
    assert fits == [(200, False)]
    assert cli(*command, "--convergence").status == 0
    assert fits[1:] == [(200, False), (180, True)]


def test_solver_and_blas_threads_do_not_multiply(cli, monkeypatch):
    seen = []

    def spy(*arguments):
        blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        seen.append((blas, numba.get_num_threads(), torch.get_num_threads()))
        return recommending.timed_fit(*arguments)

    monkeypatch.setattr(list_making, "timed_fit", spy)
    with threadpool_limits(4, "blas"):
        assert cli("safer", "--data", "demo", "--models", "ials:epochs=1").status == 0
    cores = Runtime.choose("cpu").threads
    assert seen == [({1}, cores, cores)]


def test_checkpoints_are_few_and_off_the_clock(monkeypatch):
    matrix = csr_array(np.eye(30, 20, dtype=np.float32))
    epochs, now = [], [0.0]

    def slow_checkpoint(trained):
        epochs.append(len(trained.epoch_seconds))
        now[0] += 100

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    model = Ials(dim=4, epochs=200).resolved(matrix)
    fit = recommending.timed_fit(model, Histories.of_matrix(matrix), 0, Runtime(), slow_checkpoint)
    assert sum(fit.epoch_seconds) == 0
    assert (len(epochs), epochs[0], epochs[-1]) == (10, 1, 200)


def test_scoring_holds_one_block_at_a_time():
    histories, targets = (eye_array(2000, 50_000, k=k, dtype=np.float32).tocsr() for k in (0, 1))
    model = registry.create("recommender", "popularity")
    state, histories = model.fit(histories, 0, Runtime()), Histories.of_matrix(histories)
    users = HeldOut(np.arange(2000), histories, targets)
    tracemalloc.start()
    ranked = recommending.rank_held_out(model, state, histories, users, 20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 2000 * 50_000 / 3
    assert ranked.ranks[[0, -1]].tolist() == [1000, 1999 + (48_000 + 1) / 2]
