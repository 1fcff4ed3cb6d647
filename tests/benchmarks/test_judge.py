import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from recbench.data.clicks.load import load_clicks
from recbench.data.spec import DataSpec
from recbench.splits.rows import RandomRows

CLICKS = "--label", "y", "--probability", "p"
ROWS = "--label", "label", "--probability", "probability"
LISTS = "--truth", "truth.csv", "--user", "u", "--item", "i", "--rank", "r"
KEYS = ["model", "method", "setting", "seed", "metric"]


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    """The subprocess test draws them; elsewhere they would only cost time."""
    monkeypatch.setattr("recbench.report.figures.draw", lambda run: [])


@pytest.fixture
def predictions(cli):
    rng = np.random.default_rng(0)
    p = rng.beta(2, 4, 400)
    frame = pd.DataFrame({"y": (rng.random(400) < p) * 1, "p": p, "spread": rng.random(400)})
    frame["new"] = rng.random(400) < frame.spread
    frame.to_csv("p.csv", index=False)
    return frame


def metrics(folder="out"):
    frame = pd.read_csv(Path(folder, "metrics.csv"), dtype={"method": str, "setting": str})
    return frame.fillna({"method": "", "setting": ""}).set_index(KEYS).value.sort_index()


def methods():
    return list(pd.read_csv("out/leaderboard.csv").method)


def judge_lists(cli, lists, truth, *flags):
    Path("lists.csv").write_text("u,i,r\n" + "\n".join(lists.split()))
    Path("truth.csv").write_text("u,i\n" + "\n".join(truth.split()))
    return cli("judge", "lists.csv", *LISTS, "--out", "out", *flags)


def test_selective_metrics_match_scikit_learn(cli, predictions):
    assert cli("judge", "p.csv", *CLICKS, "--uncertainty", "spread", "--out", "out").status == 0
    assert methods() == ["spread", "random", "entropy", "margin"]
    base, rate = roc_auc_score(predictions.y, predictions.p), predictions.y.mean()
    margin = -np.abs(np.log(predictions.p / (1 - predictions.p) * (1 - rate) / rate))
    for method, uncertainty in (("spread", predictions.spread), ("margin", margin)):
        kept = predictions.loc[uncertainty.nsmallest(360).index]
        gain = 1e4 * (roc_auc_score(kept.y, kept.p) - base)
        assert metrics()["p", method, "coverage=90", 0, "delta_auc_bps"] == pytest.approx(gain)
    assert json.loads(Path("out/run.json").read_text())["benchmark"] == "selective"
    rows = pd.read_parquet("out/rows").query("method == 'spread'").sort_values("row")
    assert np.allclose(rows.uncertainty, predictions.spread)


def test_the_gain_over_margin_follows_the_click_rate(cli, predictions):
    cli("judge", "p.csv", *CLICKS, "--uncertainty", "spread", "--click-rate", 0.6, "--out", "out")
    margin = -np.abs(np.log(predictions.p / (1 - predictions.p) * 0.4 / 0.6))
    kept = [predictions.loc[rule.nsmallest(360).index] for rule in (predictions.spread, margin)]
    own, by_margin = (roc_auc_score(rows.y, rows.p) for rows in kept)
    gain = metrics()["p", "spread", "coverage=90", 0, "gain_over_margin_bps"]
    assert gain == pytest.approx(1e4 * (own - by_margin))


def test_a_column_named_uncertainty_is_the_default(cli, predictions):
    predictions.assign(Uncertainty=predictions.spread).to_csv("p.csv", index=False)
    for flags, own in [
        (CLICKS, ["uncertainty"]),
        ((*CLICKS, "--uncertainty", "spread"), ["spread"]),
        (("--label", "y", "--probability", "Uncertainty"), []),
    ]:
        assert cli("judge", "p.csv", *flags, "--out", "out").status == 0
        assert methods() == [*own, "random", "entropy", "margin"]


def test_ood_matches_scikit_learn(cli, predictions):
    cli("judge", "p.csv", *CLICKS, "--uncertainty", "spread", "--ood", "new", "--out", "out")
    expected = roc_auc_score(predictions.new, predictions.spread)
    assert metrics()["p", "spread", "", 0, "auroc"] == pytest.approx(expected)


def test_one_class_and_no_ood_rows_are_undefined(cli, predictions):
    predictions.assign(y=0, new=0).to_csv("p.csv", index=False)
    assert cli("judge", "p.csv", *CLICKS, "--out", "out").status == 0
    assert metrics().xs("auc", level="metric").isna().all()
    done = cli("judge", "p.csv", *CLICKS, "--ood", "new", "--out", "out")
    assert metrics().isna().all() and "0 OOD rows and 400" in done.out


def test_row_order_changes_no_metric(cli, predictions):
    tied = predictions.round({"p": 1, "spread": 1})
    for name, frame in (("a", tied), ("b", tied[::-1])):
        frame.to_csv("p.csv", index=False)
        cli("judge", "p.csv", *CLICKS, "--uncertainty", "spread", "--out", name)
    pd.testing.assert_series_equal(metrics("a"), metrics("b"))


@pytest.mark.parametrize(
    ("benchmark", "flags"),
    [("selective", ("--by", "model,method,seed")),
     ("ood", ("--by", "model,method,seed,holdout,variant", "--ood", "is_ood"))],
)  # fmt: skip
def test_a_runs_rows_give_its_metrics_again(cli, monkeypatch, benchmark, flags):
    monkeypatch.setattr("recbench.benchmarks.feature_map.feature_map", lambda *arguments: {})
    tiny = "--backbone", "deepfm:epochs=1:dim=4:hidden=8:batch=2048", "--seeds", "2"
    ran = cli(benchmark, "--data", "demo", "--methods", "ddu,count,margin", *tiny, "--out", "run")
    assert ran.status == 0
    table = load_clicks(DataSpec(source="demo"))
    rate = "--click-rate", table.labels[RandomRows().split(table).train].mean()
    assert cli("judge", "run/rows", *ROWS, *flags, *rate, "--out", "out").status == 0
    absent = "latency|train_rows|true_error"  # timings and true rates are not in the rows
    expected = metrics("run")[lambda m: ~m.index.get_level_values("metric").str.match(absent)]
    pd.testing.assert_series_equal(metrics()[expected.index], expected, rtol=1e-9)
    assert set(methods()) == {"ddu", "count", "margin"} | {
        f"{control} on {scores}" for control in ("random", "entropy") for scores in ("count", "ddu")
    }
    assert "would overwrite" in cli("judge", "run/rows", *ROWS, *flags, "--out", "run").err


def test_groups_and_awkward_names(cli, predictions):
    frame = predictions.rename(columns={"spread": "margin", "new": "=1+1"})
    frame.assign(**{"=1+1": frame["=1+1"] * 1, "site": ["<b>", "a|b"] * 200}).to_parquet(
        "p.parquet"
    )
    done = cli(
        "judge",
        "p.parquet",
        *CLICKS,
        "--uncertainty",
        "margin,=1+1",
        "--by",
        "site",
        "--out",
        "out",
    )
    assert methods() == ["margin", "'=1+1", "random", "entropy", "margin (control)"] * 2
    half = predictions[1::2]
    auc = metrics()["site=a|b", "=1+1", "", 0, "auc"]
    assert done.status == 0 and auc == pytest.approx(roc_auc_score(half.y, half.p))
    assert "site=&lt;b&gt;" in Path("out/report.html").read_text()


def test_mixed_seeds_draw_a_warning(cli, predictions):
    predictions.assign(seed=[0, 1] * 200).to_csv("p.csv", index=False)
    assert "give --by seed" in cli("judge", "p.csv", *CLICKS).err


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("y,p\n1,0.5\n0,1.5", CLICKS, "line 3: column 'p' holds '1.5', but a probability"),
        ("y,p\n1,0.5\n0,", CLICKS, "line 3: column 'p' is empty"),
        ("y,p\n2,0.5", CLICKS, "not a label"),
        ("y,p,s\n1,0.5,nan", (*CLICKS, "--uncertainty", "s"), "not a number"),
        ("y,p\n", CLICKS, "no rows"),
        ("y,q\n1,0.5", CLICKS, "Columns found: 'y', 'q'"),
        ("y,p\n1,1", ("--label", "y", "--probability", "y"), "cannot be both"),
        ("y,p\n1,1", ("--label", "y"), "--probability is missing"),
        ("y,p\n1,1", (*CLICKS, "--k", "5"), "--k does not apply"),
        ("y,p\n1,1", (*CLICKS, "--click-rate", "17"), "less than 1"),
        ("y,p\n" + "\n".join(f"1,0.{n}" for n in range(2001)), (*CLICKS, "--by", "p"), "groups"),
    ],
    ids=range(11),
)
def test_bad_predictions_are_refused(cli, text, flags, message):
    Path("p.csv").write_text(text)
    done = cli("judge", "p.csv", *flags)
    assert done.status == 2 and message in done.err and not Path("results").exists()


def test_ranking_hard_cases(cli):
    truth = " ".join(f"{user},{item}" for user in "ab" for item in "vwxyz") + " none,v none,v bare,"
    lists = "a,v,1 a,w,2 a,x,3 b,x,3 b,other,2 b,v,1 stranger,v,1 none,,"
    done = judge_lists(cli, lists, truth, "--k", "3", "100", "--alpha", "0.1", "1")
    rows = pd.read_parquet("out/rows").set_index("user")
    assert rows["ndcg@3"].to_dict() == pytest.approx({"a": 1, "b": 0.7039, "none": 0}, abs=1e-4)
    assert rows["recall@100"].to_dict() == {"a": 0.6, "b": 0.4, "none": 0}
    assert metrics()["lists", "", "alpha=1.0", 0, "recall@3"] == pytest.approx(5 / 9)
    assert metrics()["lists", "", "alpha=0.1", 0, "recall@3"] == 0
    for note in ("no targets: 2", "who score 0: 1", "merged: 1"):
        assert note in done.out


def test_ranks_are_places_from_0_or_1(cli):
    for lists in ("a,v,0 a,w,2", "a,v,1 a,w,3.0"):
        assert "gaps" in judge_lists(cli, lists, "a,v a,w a,x", "--k", "3").out
        assert pd.read_parquet("out/rows")["ndcg@3"][0] == pytest.approx(0.7039, abs=1e-4)


def test_each_system_counts_ranks_in_its_own_way(cli):
    Path("lists.csv").write_text("model,u,i,r\nfrom0,a,v,0\nfrom1,a,v,1")
    Path("truth.csv").write_text("u,i\na,v")
    done = cli("judge", "lists.csv", *LISTS, "--by", "model", "--k", "1", "--out", "out")
    assert pd.read_parquet("out/rows")["recall@1"].tolist() == [1, 1]
    assert "from0 are counted from 0" in done.out


def test_groups_of_users_draw_a_warning(cli):
    Path("lists.csv").write_text("land,u,i,r\nSE,a,v,1\nNO,b,v,1")
    Path("truth.csv").write_text("land,u,i\nSE,a,v\nNO,b,v")
    assert "groups the lists only" in cli("judge", "lists.csv", *LISTS, "--by", "land").err


def test_lists_by_model_in_recommends_column_names(cli):
    Path("lists.csv").write_text("model,user,item,r\nold,007,x,1\nnew,007,v,1\nnew,7,x,1")
    Path("truth.csv").write_text("u,i\n007,v")
    assert cli("judge", "lists.csv", *LISTS, "--by", "model", "--out", "out").status == 0
    rows = pd.read_parquet("out/rows").set_index(["model", "user"])
    assert rows["recall@20"].to_dict() == {("new", "007"): 1, ("old", "007"): 0}


def test_items_that_match_nothing_draw_a_warning(cli):
    assert "No item of the lists" in judge_lists(cli, "a,1.0,1", "a,1").err


@pytest.mark.parametrize(
    ("lists", "truth", "message"),
    [
        ("a,v,1 a,v,2", "a,v", "line 3: user 'a' has i 'v' twice"),
        ("a,v,1 a,w,1", "a,v", "line 3: user 'a' has r '1' twice"),
        ("a,v,0.93", "a,v", "a rank is a place"),
        ("a,v,first", "a,v", "line 2: column 'r' holds 'first', but a rank"),
        ("a,v,-1", "a,v", "a rank is a place"),
        ("a,v,", "a,v", "a rank is a place"),
        (",v,1", "a,v", "needs an id"),
        ("1.0,v,1", "1,v", "such as '1.0', and it has '1'"),
        ("a,v,1", "", "no held-out items"),
        ("", "a,v", "no rows"),
    ],
)
def test_bad_lists_are_refused(cli, lists, truth, message):
    done = judge_lists(cli, lists, truth)
    assert done.status == 2 and message in done.err


def test_judge_never_imports_torch(cli, predictions):
    judge_lists(cli, "a,v,1", "a,v")
    commands = [["p.csv", *CLICKS], ["p.csv", *CLICKS, "--ood", "new"], ["lists.csv", *LISTS]]
    script = (
        "import sys\nfrom recbench.cli import app\n"
        f"for words in {commands}: assert not app(['judge', *words], standalone_mode=False)\n"
        "assert not {'torch', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert len(list(Path("results").glob("*/report.html"))) == 3
    assert Path("results/judge-p/auc-coverage.png").is_file()
