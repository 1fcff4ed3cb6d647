import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

import recbench

COLUMNS = {"label": "y", "baseline": "old", "candidate": "new", "quiet": True}
FLAGS = "--label", "y", "--baseline", "old", "--candidate", "new"
LISTS = "--truth", "truth.csv", "--user", "u", "--item", "i", "--rank", "r", "--k", "3"
FORMAT_1 = Path(__file__).parents[1] / "runs" / "format-1" / "runs"
NUMBERS = ["candidate_value", "baseline_value", "difference", "low", "high", "p_value"]


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    """The subprocess test draws them; elsewhere they would only cost time."""
    monkeypatch.setattr("recbench.benchmarks.figures.draw", lambda run: [])
    monkeypatch.setattr("recbench.report.reliability.pictures", lambda *_: [])


@pytest.fixture
def log(cli):
    """The old model errs alike on all the rows of a user."""
    rng = np.random.default_rng(0)
    user = rng.integers(400, size=4000)
    odds = rng.normal(-1, 0.7, 400)[user] + rng.normal(size=4000)
    old = expit(odds + rng.normal(0, 0.8, 400)[user] + rng.normal(0, 0.6, 4000)).round(2)
    frame = pd.DataFrame({"user": user, "y": (rng.random(4000) < expit(odds)) * 1})
    frame = frame.assign(old=old.clip(0.01, 0.99), new=expit(odds), w=rng.integers(1, 4, 4000))
    frame.to_csv("log.csv", index=False)
    return frame


@pytest.fixture
def lists(cli):
    """The new lists find the one target of 150 users in 200, and the old ones of 100."""
    users = np.arange(200)
    frames = {"truth": pd.DataFrame({"u": users, "i": "hit"})}
    for name, found in (("old", users % 2 == 0), ("new", users % 4 != 1)):
        frames[name] = pd.DataFrame({"u": users, "i": np.where(found, "hit", "miss"), "r": 1})
    for name, frame in frames.items():
        frame.to_csv(f"{name}.csv", index=False)
    return frames


def by_metric(frame):
    frame = frame[frame.segment.isna() | (frame.segment == "")].drop(columns="segment")
    return frame.set_index((frame.metric + " " + frame.setting.fillna("")).str.strip())


def written(cli, *words):
    done = cli("compare", *words, "--out", "out")
    assert done.status == 0, done.err
    return by_metric(pd.read_csv("out/comparison.csv", dtype={"setting": str}))


def plainly(log, column):
    """Each metric as a notebook would take it."""
    y, p, w = log.y, log[column], log.w
    found = {
        name: score(y, p, sample_weight=w)
        for name, score in [("auc", roc_auc_score), ("prauc", average_precision_score)]
    }
    sums = (
        pd.DataFrame({"w": w, "loss": -w * np.log(np.where(y, p, 1 - p))}).groupby(log.user).sum()
    )
    worst = (sums.loss / sums.w).nlargest(int(0.3 * len(sums)) + 1)
    found |= {"logloss": sums.loss.sum() / w.sum(), "calibration": (w @ p) / (w @ y)}
    return pd.Series(found | {"worst_logloss alpha=0.3": worst.mean()})


def test_differences_equal_scikit_learns(log):
    table = by_metric(recbench.compare(log, **COLUMNS, user="user", weight="w", negative_rate=0.5))
    log["w"] *= 2 - log.y
    new, old = plainly(log, "new"), plainly(log, "old")
    assert table.difference[new.index].tolist() == pytest.approx((new - old).tolist())
    assert table.baseline_value["logloss"] == pytest.approx(
        log_loss(log.y, log.old, sample_weight=log.w)
    )
    aucs, sizes = [], []
    for _, rows in log.groupby("user"):
        hits, misses = (rows[rows.y == label] for label in (1, 0))
        if len(hits) and len(misses):
            wins = (1 + np.sign(np.subtract.outer(hits.old.values, misses.old.values))) / 2
            aucs.append(np.average(wins, weights=np.outer(hits.w, misses.w)))
            sizes.append(rows.w.sum())
    assert table.baseline_value["gauc"] == pytest.approx(np.average(aucs, weights=sizes))


def test_intervals_are_within_a_fifth_of_a_bootstrap_over_users(log):
    table = by_metric(recbench.compare(log, **COLUMNS, user="user", weight="w"))
    rng, own, draws = np.random.default_rng(0), list(log.groupby("user").indices.values()), []
    for _ in range(100):
        drawn = [own[user] for user in rng.integers(len(own), size=len(own))]
        again = log.take(np.concatenate(drawn)).reset_index(drop=True)
        again["user"] = np.repeat(np.arange(len(own)), list(map(len, drawn)))
        draws.append(plainly(again, "new") - plainly(again, "old"))
    widths = 2 * 1.96 * pd.DataFrame(draws).std()
    assert (table.high - table.low)[widths.index].tolist() == pytest.approx(list(widths), rel=0.2)


def test_the_command_the_function_and_parquet_agree(cli, log):
    log.to_parquet("log.parquet")
    frame = by_metric(recbench.compare(log, **COLUMNS, user="user"))
    assert frame.attrs["verdict"].startswith("Ship: new is better than old on AUC (+0.0")
    for file in ("log.csv", "log.parquet"):
        table = written(cli, file, *FLAGS, "--user", "user")
        assert list(table) == list(frame) and list(table.verdict) == list(frame.verdict)
        pd.testing.assert_frame_equal(table[NUMBERS], frame[NUMBERS], check_index_type=False)
    assert "Log loss α=0.1" in Path("out/report.html").read_text()


def test_a_gate_fails_on_a_loss_and_on_a_tolerance_that_may_be_exceeded(cli, log):
    jitter = np.random.default_rng(1).normal(0, 0.012, len(log))
    log.assign(near=(log.old + jitter).clip(0.01, 0.99)).to_csv("log.csv", index=False)

    def gate(baseline, candidate, *tolerances):
        words = "--label", "y", "--baseline", baseline, "--candidate", candidate, "--fail"
        more = ("--tolerance", *tolerances) if tolerances else ()
        done = cli("compare", "log.csv", *words, *more, "--out", "out")
        return done.status, pd.read_csv("out/comparison.csv").verdict[0], done.out

    assert gate("old", "new")[:2] == (0, "better")
    assert gate("new", "old")[:2] == (1, "worse")
    assert gate("new", "old", "auc=0.2")[:2] == (1, "same")
    assert gate("new", "old", "auc=.2", "prauc=.2", "logloss=.2", "calibration=.2")[0] == 0
    assert gate("old", "old")[:2] == (0, "same")
    status, verdict, text = gate("old", "near")
    assert (status, verdict) == (0, "undecided")
    assert gate("old", "near", "auc=0.01")[:2] == (0, "same")
    status, verdict, text = gate("old", "near", "auc=0.000001")
    assert (status, verdict) == (1, "undecided") and "times the data" in " ".join(text.split())


def test_calibration_is_better_nearer_to_one(log):
    right = log.new * log.y.mean() / log.new.mean() / 2
    log["y"] *= np.arange(len(log)) % 2
    log = log.assign(low=0.6 * right, high=1.25 * right, higher=1.6 * right, right=right)
    table = recbench.compare(log, label="y", baseline="high", candidate="low,higher,right")
    assert list(table.query("metric == 'calibration'").verdict) == ["worse", "worse", "better"]
    assert not table.attrs["passes"]


def test_p_values_are_adjusted_for_the_whole_table(log):
    one = recbench.compare(log, **COLUMNS)
    two = recbench.compare(log.assign(more=log.new**1.1), **COLUMNS | {"candidate": "new,more"})
    assert two.p_value[0] > one.p_value[0] > 0


def test_too_few_clicks_decide_nothing_and_never_pass(log):
    table = recbench.compare(log[:60], **COLUMNS)
    assert (
        set(table.verdict) == {"undecided"} and table.low.isna().all() and not table.attrs["passes"]
    )
    assert table.difference.notna().all() and "cannot be tested" in table.attrs["verdict"]
    assert not recbench.compare(log[:60], **COLUMNS, tolerance={"auc": 0.5}).attrs["passes"]
    assert recbench.compare(log.assign(y=0), **COLUMNS, user="user").p_value.isna().all()


def test_rows_without_a_user_are_no_worst_served_user(log):
    lone = log.assign(user=log.user.where(log.user >= 50))
    tables = [by_metric(recbench.compare(f, **COLUMNS, user="user")) for f in (lone, lone.dropna())]
    for name in ("gauc", "worst_logloss alpha=0.1"):
        assert tables[0].high[name] == pytest.approx(tables[1].high[name])


def test_lists_from_files_frames_and_runs_agree(cli, lists):
    table = written(cli, "old.csv", "new.csv", *LISTS, "--alpha", "0.3", "1")
    mean = table.loc["recall@3 alpha=1.0"]
    assert tuple(mean[["candidate", "baseline", "verdict"]]) == ("new", "old", "better")
    assert mean.difference == 0.25
    assert mean.high - 0.25 == pytest.approx(1.97 * np.sqrt(0.25 * 0.75 / 199), rel=0.01)
    named = {"user": "u", "item": "i", "rank": "r", "k": 3, "alpha": (0.3, 1), "quiet": True}
    frame = recbench.compare(lists["old"], lists["new"], truth=lists["truth"], **named)
    for name in ("old", "new"):
        cli("judge", f"{name}.csv", *LISTS, "--out", f"runs/{name}")
    stored = written(cli, "runs", "--baseline", "old", "--alpha", "0.3", "1")
    for other in (frame, stored):
        assert np.allclose(other[NUMBERS], table[NUMBERS])
    assert "nothing to compare at --k 7" in cli("compare", "runs", "--baseline=old", "--k=7").err
    for name in ("old", "new"):
        shutil.rmtree(f"runs/{name}/rows")
    bare = written(cli, "runs", "--baseline", "old", "--alpha", "0.3", "1")
    assert np.allclose(bare[NUMBERS], table[NUMBERS], atol=0.01)


def test_runs_of_judge_give_what_their_columns_do(cli, log):
    expected = written(cli, "log.csv", *FLAGS, "--user", "user", "--weight", "w")
    log[::-1].to_csv("reversed.csv", index=False)
    for file, column in (("log.csv", "old"), ("reversed.csv", "new")):
        words = "--label", "y", "--probability", column, "--user", "user", "--weight", "w"
        cli("judge", file, *words, "--coverage", 90, "--out", column)
    table = written(cli, "old", "new", "--baseline", "old")
    pd.testing.assert_frame_equal(table[NUMBERS], expected[NUMBERS])
    cli("judge", "log.csv", "--label", "y", "--probability", "new", "--out", "unweighted")
    assert "same truth" in cli("compare", "old", "unweighted", "--baseline", "old").out


def test_methods_and_seeds_of_one_run(cli, log):
    seeds = [log.assign(seed=seed, new=log.new ** (1 + seed / 50)) for seed in range(2)]
    pd.concat(seeds).assign(near=lambda f: -abs(f.new - 0.3)).to_csv("seeds.csv", index=False)
    words = "--probability", "new", "--uncertainty", "near,w", "--by", "seed", "--coverage", 80
    cli("judge", "seeds.csv", "--label", "y", *words, "--out", "run")
    table = written(cli, "run", "--baseline", "w")
    assert set(table.candidate) == {"near"} and table.verdict["auc"] == "same"
    assert table.verdict["delta_auc_bps coverage=80"] == "better"
    losses = [log_loss(frame.y, frame.new) for frame in seeds]
    assert table.candidate_value["logloss"] == pytest.approx(np.mean(losses))
    assert "Did you mean 'near'" in cli("compare", "run", "--baseline", "naer").err


def test_format_1_is_paired_by_its_rows_or_else_tested_over_seeds(cli, lists):
    done = cli("compare", FORMAT_1 / "safer-demo", "--baseline", "popularity")
    assert done.status == 0 and "lack the rows to pair" in done.out
    for name in ("old", "new"):
        cli("judge", f"{name}.csv", *LISTS, "--out", name)
    expected = written(cli, "old", "new", "--baseline", "old")
    for name in ("old", "new"):
        record = json.loads(Path(name, "records.jsonl").read_text())
        record |= {"truth": "", "sample": "", "measures": [m[:5] for m in record["measures"]]}
        Path(name, "records.jsonl").write_text(json.dumps(record))
    pd.testing.assert_frame_equal(written(cli, "old", "new", "--baseline", "old"), expected)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (FLAGS[:4], "--candidate is missing"),
        ((*FLAGS, "--tolerance", "auc"), "METRIC=AMOUNT"),
        ((*FLAGS, "--tolerance", "auc=-1"), "0 or more"),
        ((*FLAGS, "--tolerance", "aucc=1"), "Did you mean 'auc'"),
        ((*FLAGS[:5], "old", "--alpha", "0.1"), "needs --user"),
        ((*FLAGS, "--k", "5"), "--k does not apply"),
        ((*FLAGS, "--weight", "old"), "cannot be both"),
        (FLAGS, "row 2: column 'new' holds '1.5', but a probability"),
        ((*FLAGS, "--gate", "worst_logloss"), "cannot decide"),
    ],
)
def test_bad_input_is_refused(cli, flags, message):
    columns = {"y": [1, 0], "old": 0.5, "new": [0.5, 1.5]}
    pd.DataFrame(columns).to_parquet("p.parquet")
    done = cli("compare", "p.parquet", *flags)
    assert done.status == 2 and message in done.err and not Path("results").exists()


def test_files_never_import_torch(log, lists):
    commands = [["log.csv", *FLAGS, "--user", "user"], ["old.csv", "new.csv", *LISTS]]
    script = (
        "import sys\nfrom recbench.cli import app\n"
        f"for words in {commands}: assert not app(['compare', *words], standalone_mode=False)\n"
        "assert not {'torch', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert "image/png" in Path("results/compare-log/report.html").read_text()


def test_a_tolerance_that_one_candidate_cannot_be_held_to_is_no_pass(cli, lists):
    for name, ks in (("base", "3,5"), ("a", "3,5"), ("b", "3")):
        cli("judge", "old.csv", *LISTS[:-1], ks, "--out", name)
    done = cli(
        "compare", "base", "a", "b", "--baseline", "base", "--tolerance", "recall@5=0.01", "--fail"
    )
    assert done.status == 2 and "which b lacks" in " ".join(done.out.split())


def test_several_candidates_each_get_their_size_and_any_loss_holds(log):
    frame = log.assign(worse=log.old.sample(frac=1, random_state=0).to_numpy())
    table = recbench.compare(frame, **COLUMNS | {"candidate": ["new", "worse"]})
    assert table.attrs["verdict"].startswith("Hold: worse is worse than old on AUC (-0.")
    assert "Ship: new is better than old on AUC (+0.0" in table.attrs["verdict"]


def test_a_tail_of_zeros_is_pointed_out(cli, lists):
    done = cli("compare", "old.csv", "new.csv", *LISTS, "--alpha", 0.1, 1)
    assert "Both sides score 0 on Recall@3 α=0.1" in " ".join(done.out.split())


@pytest.mark.parametrize("matched", [0, 20], ids=["no hit", "a few hits"])
def test_lists_with_hardly_a_hit_get_no_decision_from_files_or_runs(cli, lists, matched):
    truth = lists["truth"]
    truth.assign(i=truth.i.where(truth.u < matched, "other")).to_csv("truth.csv", index=False)
    for name in ("old", "new"):
        assert cli("judge", f"{name}.csv", *LISTS, "--out", name).status == 0
    for command in (
        ("compare", "old.csv", "new.csv", *LISTS, "--fail"),
        ("compare", "old.csv", "new.csv", *LISTS, "--metrics", "mrr", "--gate", "mrr", "--fail"),
        ("report", "new", "--baseline", "old"),
    ):
        done = cli(*command)
        assert done.status == 2
        assert f"neither has more than {matched * 3 // 4}." in " ".join(done.out.split())


def test_a_gate_on_only_a_tail_of_zeros_gives_no_decision(cli, lists):
    done = cli("compare", "new.csv", "old.csv", *LISTS, "--alpha", 0.1, "--fail")
    assert done.status == 2 and "neither has a hit" in " ".join(done.out.split())
