import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import recbench
from recbench.data.clicks.load import load_clicks
from recbench.data.interactions.load import load_interactions
from recbench.data.spec import DataSpec
from recbench.splits.users import HeldOutUsers
from recbench.store.records import DataInfo, Record, Run, RunInfo
from recbench.store.run_folder import RunFolder

FLAGS = ("--label", "click", "--probability", "p")
HEADER = "slice,rows,observed,expected,ratio,low,high,p_value"


@pytest.fixture
def log():
    rng, rows = np.random.default_rng(0), 6000
    frame = pd.DataFrame(
        {
            "site": rng.choice(["a", "b", "c"], rows),
            "device": rng.choice(["phone", "desktop"], rows),
            "p": rng.uniform(0.1, 0.4, rows).round(3),
        }
    )
    is_planted = (frame.site == "a") & (frame.device == "phone")
    return frame.assign(click=rng.random(rows) < frame.p * np.where(is_planted, 2, 1))


def store_run(folder, benchmark, cells, options=None, fingerprint="0"):
    stored = RunFolder(Path(folder))
    records = [
        stored.add_cell(Record(key=f"{n:020x}", model=model, method="m", seed=seed), pa.table(rows))
        for n, (model, seed, rows) in enumerate(cells)
    ]
    data = DataInfo(name="log", fingerprint=fingerprint)
    info = RunInfo(
        benchmark=benchmark, command="", options=options or {}, versions={}, hardware={}, data=data
    )
    stored.write(Run(info, records))


def test_the_command_and_the_function_give_the_planted_pair_with_its_own_totals(cli, log):
    log.to_csv("log.csv", index=False)
    done = cli("slices", "log.csv", *FLAGS)
    assert done.status == 0
    assert "The worst slice is site=a & device=phone, with" in done.out
    assert Path("results/slices-log/slices.csv").read_text().splitlines()[0] == HEADER
    written = pd.read_csv("results/slices-log/slices.csv")
    pd.testing.assert_frame_equal(written, recbench.slices(log, label="click", probability="p"))
    own, (row,) = log.query("site == 'a' and device == 'phone'"), written.itertuples()
    assert (row.rows, row.observed) == (len(own), own.click.sum())
    assert row.expected == pytest.approx(own.p.sum())
    assert row.low < row.ratio == pytest.approx(row.observed / row.expected)
    assert row.low < 2 < row.high
    assert cli("slices", "log.csv", *FLAGS, "--fail").status == 1


def test_a_perfect_model_gives_an_empty_table_and_passes(cli, log):
    log.query("site != 'a'").to_csv("log.txt", index=False, header=False, sep=";")
    reading = ("--columns", "site,device,p,click", "--sep", ";")
    done = cli("slices", "log.txt", *FLAGS, *reading, "--fail", "--out", "out", "--quiet")
    assert (done.status, done.err) == (0, "")
    assert Path("out/slices.csv").read_text().split() == [HEADER]


def test_an_overall_error_is_said_once_and_fails(cli, log):
    log.query("site != 'a'").eval("p = p / 2").to_csv("log.csv", index=False)
    done = cli("slices", "log.csv", *FLAGS, "--fail")
    assert (done.status, done.out.count("miscalibrated overall")) == (1, 1)
    assert pd.read_csv("results/slices-log/slices.csv").empty


@pytest.mark.parametrize(
    ("ratios", "words"),
    [
        ([1.3] * 5, "30% more clicks than predicted"),
        ([0] * 5, "100% fewer clicks than predicted"),
        ([1.5, 1.2, 1, 0.9, 0.8], "1.50 .* predicts fewest, and 0.80 .* predicts most"),
        ([1, 0.8, 1, 1.2, 1], "0.80 .* predicts about 0.2, and 1.20 .* predicts about 0.4"),
        ([1, 1.1, 1.3, 1.1, 1.05], "1.00 .* predicts fewest, and 1.30 .* predicts about 0.3"),
    ],
    ids=["even", "no clicks", "overconfident", "right at both ends", "worst in the middle"],
)
def test_the_verdict_says_where_an_overall_error_lies(ratios, words):
    rng, each = np.random.default_rng(0), 20_000
    scores = np.array([0.1, 0.2, 0.3, 0.4, 0.5])
    clicks = np.arange(each) < (each * scores * ratios).round()[:, None]
    log = pd.DataFrame({"p": scores.repeat(each), "click": clicks.ravel()})
    log["site"] = rng.choice(["a", "b"], len(log))
    verdict = recbench.slices(log, label="click", probability="p").attrs["verdict"]
    assert re.match(f"The model is miscalibrated overall, with {words};", verdict)


@pytest.mark.parametrize(
    ("change", "options", "expected"),
    [
        ({}, {"over": "device"}, "device=phone"),
        ({}, {"drop": ["device"]}, "site=a"),
        ({"a": None}, {}, "site=(missing) & device=phone"),
        ({"a": "x|y", "b": "y", "c": "z|y"}, {"multi": "site"}, "site=x & device=phone"),
        ({"a": 7, "b": 2, "c": 3}, {"numeric": "site"}, "site=7 & device=phone"),
    ],
)
def test_kinds_of_columns(log, change, options, expected):
    log["site"] = [change.get(site, site) for site in log.site]
    found = recbench.slices(log, label="click", probability="p", **options)
    assert list(found["slice"]) == [expected]


def test_a_few_users_habit_is_no_slice_when_users_are_named(log):
    log["user"] = np.where(
        (log.site == "a") & (log.device == "phone"), 50 + log.index % 3, log.index % 40
    )
    assert recbench.slices(log, label="click", probability="p", user="user").empty


@pytest.mark.parametrize("rows", [1, 2, 50])
def test_a_few_rows_say_that_they_are_few(log, rows):
    found = recbench.slices(log[:rows], label="click", probability="p")
    assert found.empty
    assert "only a gross error" in found.attrs["verdict"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--label", "click"), "--probability"),
        ((*FLAGS, "--over", "sight"), "Did you mean 'site'"),
        ((*FLAGS, "--over", "click"), "both --label and --over"),
        ((*FLAGS, "--numeric", "site"), "line 2: column 'site'"),
        ((*FLAGS, "--depth", "4"), "depth=4"),
        ((*FLAGS, "--metric", "x"), "--metric does not apply"),
        (("--label", "click", "--probability", "same"), "a probability is from 0 to 1"),
    ],
)
def test_bad_input_is_refused_by_name(cli, log, flags, message):
    log[:9].assign(same=5).to_csv("log.csv", index=False)
    done = cli("slices", "log.csv", *flags)
    assert (done.status, message in done.err, Path("results").exists()) == (2, True, False)


def test_a_safer_run_compares_the_metric_inside_and_outside(cli):
    rng = np.random.default_rng(0)
    users = pd.DataFrame({"user": np.arange(900).astype(str), "history": rng.integers(5, 99, 900)})
    users["user_gender"] = rng.choice(["F", "M"], 900, p=[0.3, 0.7])
    means = {
        "good": np.where(users.history < 20, 0.2, 0.5),
        "bad": 0.3 - 0.15 * (users.user_gender == "F"),
    }
    cells = [
        (model, seed, users.assign(**{"recall@20": rng.binomial(5, mean) / 5}))
        for model, mean in reversed(means.items())
        for seed in range(2)
    ]
    store_run("run", "safer", cells)
    assert "good on log" in cli("slices", "run").out
    assert pd.read_csv("results/slices-run/slices.csv")["slice"][0].startswith("history<")
    (row,) = recbench.slices("run", model="bad").itertuples()
    values = (cells[0][2]["recall@20"] + cells[1][2]["recall@20"]).groupby(
        users.user_gender
    ).mean() / 2
    assert (row.slice, row.observed, row.expected) == ("gender=F", *map(pytest.approx, values))
    assert "Unknown metric" in cli("slices", "run", "--metric", "ndcg@20").err
    assert cli("slices", "run", "--out", "run").status == 2


def test_an_unfinished_run_is_refused(cli):
    users = {"user": np.arange(90).astype(str), "history": np.arange(90), "recall@20": [0.5] * 90}
    store_run("run", "safer", [("ials", 0, users)])
    assert cli("slices", "run", "--fail").status == 0
    Path("run/recbench-unfinished.txt").touch()
    done = cli("slices", "run", "--fail")
    assert done.status == 2 and "has not finished" in done.err


def test_a_safer_run_without_traits_gets_them_from_its_data(cli):
    rng = np.random.default_rng(0)
    lengths = rng.choice([10, 40], 600)
    pairs = [(user, item) for user, n in enumerate(lengths) for item in rng.permutation(60)[:n]]
    pd.DataFrame(pairs, columns=["u", "i"]).to_csv("log.csv", index=False)
    spec = {"source": "log.csv", "user": "u", "item": "i"}
    log = load_interactions(DataSpec(**spec))
    split = HeldOutUsers().split(log)
    users = split.user_ids.take(split.held_out("test").users[::-1].copy())
    is_long = lengths[users.cast(pa.int64())] == 40
    rows = {"user": users, "recall@20": np.where(is_long, 0.1, 0.9)}
    store_run("old", "safer", [("ials", 0, rows)], {"data": spec}, log.info.fingerprint)
    (row,) = recbench.slices("old").itertuples()
    assert (row.slice, row.rows) == ("history=32", is_long.sum())


def test_a_selective_run_is_joined_to_its_data_wherever_that_is_now(cli, log):
    log.drop(columns="p").to_csv("log.csv", index=False)
    spec = {"source": "log.csv", "label": "click"}
    tested = log.sample(frac=0.7, random_state=0)
    rows = {"row": tested.index, "label": tested.click.astype("uint8"), "probability": tested.p}
    fingerprint = load_clicks(DataSpec(**spec)).info.fingerprint
    store_run("run", "selective", [("deepfm", 0, rows)], {"data": spec}, fingerprint)
    expected = recbench.slices(tested, label="click", probability="p")
    pd.testing.assert_frame_equal(recbench.slices("run"), expected)

    Path("log.csv").rename("moved.csv")
    assert "--data" in cli("slices", "run").err
    assert "site=a & device=phone" in cli("slices", "run", "--data", "moved.csv").out
    log[1:].drop(columns="p").to_csv("log.csv", index=False)
    assert "is not the data that the run was made on" in cli("slices", "run").err


def test_neither_slices_nor_drift_imports_torch(log, tmp_path):
    log[:99].to_csv(tmp_path / "log.csv", index=False)
    old = Path(__file__).parents[1] / "serving" / "format-1"
    script = (
        "import sys, recbench\nfrom recbench.cli import app\n"
        f"app(['slices', 'log.csv', *{FLAGS}], standalone_mode=False)\n"
        f"recbench.drift({str(old / 'pru')!r}, {str(old / 'rows.csv')!r})\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path, capture_output=True)


def test_the_label_and_the_user_are_found_by_their_names(log):
    log["user"] = np.where((log.site == "a") & (log.device == "phone"), log.index % 8, log.index)
    log["user"] = np.where(log.user < 8, log.user, 8 + log.user % 32)
    found = recbench.slices(log, probability="p")
    pd.testing.assert_frame_equal(found, recbench.slices(log, probability="p", user="user"))
    assert "--user none" in " ".join(found.attrs["notes"])
    alone = recbench.slices(log, probability="p", user="none", drop="user")
    assert found.empty or found.p_value[0] > alone.p_value[0]


def test_a_kind_of_user_is_searched_like_any_column(log):
    found = recbench.slices(log.rename(columns={"site": "user"}), probability="p")
    assert list(found["slice"]) == ["user=a & device=phone"]


def test_the_logged_out_are_no_user_and_can_be_a_slice(log):
    is_planted = (log.site == "a") & (log.device == "phone")
    log["user"] = np.where(is_planted, "NULL", (log.index % 500).astype(str))
    found = recbench.slices(log, probability="p", user="user", over="site,device")
    assert list(found["slice"]) == ["site=a & device=phone"]
    assert "'NULL'" in " ".join(found.attrs["notes"])
    assert list(recbench.slices(log, probability="p", drop="site,device")["slice"]) == ["user=NULL"]


def test_a_slice_that_is_most_of_the_rows_comes_with_the_ratio_of_all_rows(log):
    rng = np.random.default_rng(1)
    log["user"], log["device"] = log.index % 600, rng.choice(["a", "b"], len(log), p=[0.8, 0.2])
    log["click"] = rng.random(len(log)) < log.p * np.where(log.device == "a", 2, 1)
    found = recbench.slices(log, probability="p")
    assert list(found["slice"]) == ["device=a"]
    assert f"{log.click.sum() / log.p.sum() - 1:.0%} more clicks" in found.attrs["verdict"]


def test_scores_of_zero_are_a_slice_that_expects_no_click(cli, log):
    log = log.query("site != 'a'").assign(user=lambda rows: rows.index % 600)
    log.assign(p=log.p.where(log.site == "b", 0)).to_csv("log.csv", index=False)
    assert "where every score is 0" in cli("slices", "log.csv", *FLAGS).out
    (row,) = pd.read_csv("results/slices-log/slices.csv").itertuples()
    assert (row.slice, row.expected, row.ratio) == ("site=c", 0, np.inf)


def test_a_boundary_in_unix_seconds_is_exact(log):
    log = log.query("site != 'a'").assign(ts=lambda rows: 1_709_251_201 + rows.index // 3)
    log["p"] = log.p.where(log.ts < 1_709_252_600, log.p / 2)
    (row,) = recbench.slices(log, probability="p", over="ts", numeric="ts").itertuples()
    assert (row.slice, row.rows) == ("ts>=1709252600", (log.ts >= 1_709_252_600).sum())


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log[:100],
        lambda log: log.assign(user=log.index % 9),
        lambda log: log.assign(p=log.p.where(log.index % 5 > 0)),
        lambda log: log[["p", "click"]],
    ],
    ids=["few clicks", "few users", "many empty scores", "no column"],
)
def test_what_cannot_be_tested_does_not_pass(cli, log, change):
    change(log.query("site != 'a'")).to_csv("log.csv", index=False)
    done = cli("slices", "log.csv", *FLAGS, "--fail")
    assert (done.status, "No slice is confirmed to fail, but" in done.out) == (2, True)


@pytest.mark.parametrize("spread", [0, 0.01], ids=["constant", "noise"])
def test_calibrated_scores_that_rank_nothing_do_not_pass(cli, log, spread):
    log = log.query("site != 'a'")
    noise = np.random.default_rng(1).normal(0, spread, len(log))
    log.assign(p=log.click.mean() + noise).to_csv("log.csv", index=False)
    done = cli("slices", "log.csv", *FLAGS, "--fail")
    assert done.status == 2 and "not shown to rank the rows" in " ".join(done.out.split())


def test_a_slice_of_a_constant_model_is_found_and_the_lack_of_ranking_is_noted(log):
    found = recbench.slices(log.assign(p=0.25), probability="p")
    assert list(found["slice"]) == ["site=a & device=phone"]
    assert any("their AUC is 0.50" in note for note in found.attrs["notes"])


def test_a_copy_of_the_labels_does_not_pass(log):
    found = recbench.slices(log.assign(p=log.click * 1.0), probability="p")
    assert not found.attrs["passes"] and "made from the labels" in found.attrs["verdict"]


def test_scores_that_rank_within_a_narrow_spread_are_not_taken_for_a_constant(log):
    log = log.query("site != 'a'")
    narrow = log.click.mean() + 1e-4 * (log.p - log.p.mean())
    assert recbench.slices(log.assign(p=narrow), probability="p").attrs["passes"]
