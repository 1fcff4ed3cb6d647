import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from scipy.special import expit
from sklearn.metrics import log_loss

import recbench
from recbench import registry
from recbench.data.spec import DataSpec
from recbench.runtime import Runtime
from recbench.serving.click_model import SavedClickModel
from recbench.serving.output import writing
from recbench.serving.thresholds import Threshold, quantiles_of
from recbench.uncertainty.base import Predictor

TINY = "deepfm:epochs=1:dim=4:hidden=8"
READING = "--label", "y", "--numeric", "price", "--multi", "tags"
METHODS = [name for name in registry.entries("method") if name != "badge"]


def fit(cli, *flags, method="margin", data="clicks.csv"):
    done = cli(
        "fit",
        "--data",
        data,
        *READING,
        "--method",
        method,
        "--backbone",
        TINY,
        "--out",
        "m",
        *flags,
    )
    assert done.status == 0, done.err
    return done


def read(path):
    return pd.read_csv(path, dtype={"user": str})


@pytest.mark.parametrize("method", METHODS)
def test_a_reloaded_model_equals_the_fitted_one(cli, clicks, method):
    spec = DataSpec(
        source="clicks.csv", label="y", numeric=("price",), multi=("tags",), time="when"
    )
    fitted = SavedClickModel.fit(spec, method, TINY, 3, Runtime())
    fitted.save(Path("m"))
    assert cli("score", "m", "clicks.csv", "--out", "out.csv").status == 0
    ids = fitted.vocabulary.encode(pa.record_batch(clicks.astype(str).to_dict("list")))
    outputs = read("out.csv")[["probability", "uncertainty"]].to_numpy().T
    np.testing.assert_allclose(outputs, fitted.predict(ids), rtol=1e-6)
    # A method that draws without saying so would use the program's own generator.
    before = torch.get_rng_state()
    recbench.load("m").score(clicks[:2])
    assert torch.get_rng_state().equal(before)
    assert {file.suffix for file in Path("m").iterdir()} == {".json", ".safetensors"}


@pytest.mark.parametrize(
    ("flags", "counts", "said"),
    [
        (("--drop", "when"), [1350, 150], "a fixed random 150"),
        (("--time", "when"), [1350, 150], "the latest 150"),
        (("--time", "when", "--valid", "more.csv"), [1500, 100], "the given 100"),
        (("--drop", "when", "--test", "more.csv"), [1312, 188], "100 given test rows stay unseen"),
    ],
)
def test_fit_uses_every_row_but_given_test_rows(cli, clicks, flags, counts, said):
    clicks[:100].assign(price=np.arange(100) + 0.001).to_csv("more.csv", index=False)
    assert said in fit(cli, *flags).err
    assert list(json.loads(Path("m/model.json").read_text())["data"]["counts"].values()) == counts


@pytest.mark.parametrize("coverage", [50, 90, 100])
def test_coverage_holds_on_the_validation_rows(cli, clicks, coverage):
    fit(cli, "--time", "when", method="ddu")
    clicks[-150:].drop(columns="y").to_csv("valid.csv", index=False)
    cli("score", "m", "valid.csv", "--coverage", coverage, "--out", "out.csv")
    assert (~read("out.csv").abstain).sum() == pytest.approx(1.5 * coverage, abs=2)


def test_ties_are_shared_out_by_row_not_by_position():
    uncertainty = np.repeat([0.0, 1.0], [30_000, 20_000])
    rows = pa.table({"id": [str(number) for number in range(50_000)]})
    threshold = Threshold.at(90, quantiles_of(uncertainty))
    abstain = threshold.abstains(uncertainty, rows)
    assert abstain.mean() == pytest.approx(0.1, abs=0.005) and not abstain[:30_000].any()
    backwards = threshold.abstains(uncertainty[::-1], rows.take(np.arange(50_000)[::-1].copy()))
    assert (backwards[::-1] == abstain).all()


def test_text_but_for_formulas_is_kept_exactly(cli, released):
    notes = ["007", "1.50", "=1+1", 'a,"b"\nc', "", " é "]
    frame = pd.DataFrame({"a,b": notes, "PRICE": "", "tags": "new", "user": notes})
    frame.to_csv("in.csv", index=False)
    for out, options in {"out.csv": {}, "out.tsv.gz": {"sep": "\t"}}.items():
        assert "new to the model" in cli("score", "pru", "in.csv", "--out", out).err
        found = pd.read_csv(out, dtype=str, keep_default_na=False, **options)
        pd.testing.assert_frame_equal(found.iloc[:, :4].replace("'=1+1", "=1+1"), frame)
        assert np.isfinite(found[["probability", "uncertainty"]].astype(float)).all(axis=None)


def test_parquet_keeps_its_types_and_scores_as_text_does(cli, released, monkeypatch):
    monkeypatch.setattr("recbench.serving.scoring.CHUNK_ROWS", 3)
    frame = read("rows.csv")
    frame = frame.assign(tags=frame.tags.str.split("|"), id=2**62 + frame.index)
    table = pa.Table.from_pandas(frame.assign(extra=[{"a": 1}] * len(frame)))
    pq.write_table(table, "in.parquet", row_group_size=2)
    assert cli("score", "pru", "in.parquet", "--out", "out.parquet").status == 0
    found = pq.read_table("out.parquet")
    assert found.drop_columns(["probability", "uncertainty"]).equals(pq.read_table("in.parquet"))
    np.testing.assert_allclose(found["probability"], read("pru.csv").probability, rtol=1e-5)


def test_columns_without_a_name_are_kept(cli, released):
    read("rows.csv").rename(index="{:03}".format).assign(**{"": "x"}).to_csv("in.csv")
    cli("score", "pru", "in.csv", "--out", "out.csv")
    kept = [line.rsplit(",", 2)[0] for line in Path("out.csv").read_text().splitlines()]
    assert kept == Path("in.csv").read_text().splitlines()
    np.testing.assert_allclose(read("out.csv").probability, read("pru.csv").probability, 1e-5)
    cli("score", "pru", "in.csv", "--out", "out.parquet")
    assert pd.read_parquet("out.parquet").iloc[1, [0, -3]].tolist() == ["001", "x"]


def test_a_header_alone_gives_a_header(cli, released):
    Path("in.csv").write_text("user,tags,price\n")
    cli("score", "pru", "in.csv", "--out", "out.csv")
    assert Path("out.csv").read_text() == "user,tags,price,probability,uncertainty\n"


def test_prefix_keeps_an_earlier_score(cli, released):
    assert "--prefix" in cli("score", "pru", "pru.csv", "--out", "out.csv").err
    cli("score", "pru", "pru.csv", "--out", "out.csv", "--prefix", "new_")
    np.testing.assert_allclose(read("out.csv").new_probability, read("out.csv").probability, 1e-5)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("user,tags,price\na,b,1\na,b,-", (), "line 3: column 'price' holds '-'"),
        ("user,price\na,1", (), "no column 'tags'"),
        ("user,tags,price\na,b,1", ("--coverage", "0.9"), "write 90"),
        ("user,tags,price\na,b,1", ("--out", "./in.csv"), "would overwrite the input"),
        ("user,tags,price\na,b,1", ("--out", "out.xlsx"), "ends in .csv"),
        ("user,tags,price\na,b,1", ("--out", "pru/out.csv"), "inside the model"),
    ],
)
def test_a_refusal_loses_nothing(cli, released, monkeypatch, text, flags, message):
    monkeypatch.setattr("recbench.serving.scoring.CHUNK_ROWS", 1)
    Path("in.csv").write_text(text)
    Path("out.csv").write_text("earlier")
    done = cli("score", "pru", "in.csv", "--out", "out.csv", *flags)
    assert done.status == 2 and message in done.err
    assert (Path("in.csv").read_text(), Path("out.csv").read_text()) == (text, "earlier")


@pytest.mark.parametrize("name", ["pru", "count", "laplace", "rank-risk", "novelty"])
def test_every_token_counts_in_any_order(cli, released, monkeypatch, name):
    monkeypatch.setattr("recbench.data.clicks.vocabulary.TOKENS_PER_GROUP", 8)
    cells = ["a|a|a|a|new", "new|a|a|a|a", "a|a|a|a|a", "a", "a|b|" * 2000, "b| |a|"]
    rows = read("rows.csv").iloc[[0] * len(cells)].assign(tags=cells)
    rows.to_csv("in.csv", index=False)
    assert cli("score", name, "in.csv", "--out", "out.csv").status == 0
    scores = read("out.csv")[["probability", "uncertainty"]].to_numpy()
    np.testing.assert_allclose(scores[0], scores[1], rtol=1e-5)
    assert abs(scores[0, 0] - scores[2, 0]) > 1e-6
    # A field is the mean of its tokens, so repeating them changes no probability.
    np.testing.assert_allclose(scores[[2, 4], 0], scores[[3, 5], 0], rtol=1e-4)


def test_trees_are_saved_and_count_every_token(cli, clicks):
    pytest.importorskip("lightgbm")
    clicks.assign(y=(clicks.tags == "b|c") * 1).to_csv("clicks.csv", index=False)
    fit(cli, "--drop", "when", "--backbone", "lightgbm:rounds=9:lr=1", method="ensemble:members=2")
    assert {file.suffix for file in Path("m").iterdir()} == {".json", ".safetensors"}
    clicks[:4].assign(tags=["a", "b|b|b|c", "b|c", "a|a|a"]).to_csv("in.csv", index=False)
    cli("score", "m", "in.csv", "--out", "out.csv")
    assert list(read("out.csv").probability > 0.5) == [False, True, True, False]


def test_large_close_numbers_keep_their_bins(cli, clicks):
    clicks.assign(price=1_700_000_000 + clicks.when % 60).to_csv("clicks.csv", index=False)
    fit(cli, "--drop", "when", "user")
    Path("in.csv").write_text("tags,price\n" + "".join(f"a,17000000{s}\n" for s in (10, 30, 50)))
    cli("score", "m", "in.csv", "--out", "out.csv")
    assert read("out.csv").probability.nunique() == 3


def test_mostly_unseen_values_come_with_an_example_from_each_side(cli, released):
    read("rows.csv").assign(user="U-7", tags="").to_csv("in.csv", index=False)
    trained = json.loads(Path("pru/vocabulary.json").read_text())[0]["known"][0]
    said = cli("score", "pru", "in.csv", "--out", "out.csv", "--quiet").err
    assert "'U-7'" in said and repr(trained) in said and "'tags'" not in said


@pytest.mark.parametrize("source", ["in/a.csv", "in"])
def test_a_row_of_empty_cells_is_scored_in_its_place(cli, released, source):
    Path("in").mkdir()
    Path("in/a.csv").write_text('user,tags,price\n"a\nb",b,1\n,,\n\na,b,2\n \na,b,3\n')
    assert cli("score", "pru", source, "--out", "o.csv").status == 0
    scored = read("o.csv")
    assert list(scored.price.isna()) == [False, True, False, False]
    assert scored.probability.notna().all()


def test_partition_columns_are_read_and_kept_in_parts_without_a_header(cli, released):
    rows = read("rows.csv").dropna(subset="user").sort_values("user")
    for user, part in rows.groupby("user"):
        Path(f"in/user={user}").mkdir(parents=True)
        part[["tags", "price"]].to_csv(f"in/user={user}/part-0", header=False, index=False)
    done = cli("score", "pru", "in", "--columns", "tags,price", "--out", "out.csv")
    assert done.status == 0, done.err
    found, expected = (
        read(file).dropna(subset="user").sort_values(["user", "probability"])
        for file in ("out.csv", "pru.csv")
    )
    assert list(found.user) == list(expected.user)
    np.testing.assert_allclose(found.probability, expected.probability, rtol=1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_model_opens_from_a_folder_whose_name_is_not_utf_8(cli, clicks):
    fit(cli)
    assert cli("score", "m", "clicks.csv", "--out", "before.csv").status == 0
    moved = Path("m").rename("caf\udce9")
    assert cli("score", moved, "clicks.csv", "--out", "after.csv", "--quiet").status == 0
    assert read("after.csv").equals(read("before.csv"))


def test_nested_records_are_written_to_csv_as_json(tmp_path):
    rows = pa.table({"geo": [{"city": "Köln"}, None], "tags": [["a", "b"], []]})
    with writing(tmp_path / "out.tsv", rows.schema) as add:
        add(rows)
    written = pd.read_csv(tmp_path / "out.tsv", sep="\t", keep_default_na=False)
    assert written.to_dict("list") == {"geo": ['{"city": "Köln"}', ""], "tags": ["a|b", ""]}


@pytest.fixture
def overconfident(monkeypatch):
    """`margin` becomes a model of the column `price`, whose logit is noise where `tab` is odd."""

    def predict(self, batches, stream=0):
        ids = np.concatenate([batch.numpy() for batch in batches])
        return expit(ids[:, 0] - 16.0), ids[:, 1] % 2.0

    monkeypatch.setattr(Predictor, "predict", predict)
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"price": np.arange(6000) % 31, "tab": np.arange(6000) % 2})
    log["y"] = rng.random(6000) < expit((log.price - 15) / 4 * (1 - log.tab))
    log.astype(int).assign(tags="a", when=np.arange(6000)).to_csv("log.csv", index=False)
    return log


def test_fit_calibrates_and_says_how(cli, overconfident):
    found, abstaining = {}, {}
    for how, said in (
        ("none", "not calibrated"),
        ("score", "from the score alone."),
        ("auto", "from the score and the uncertainty"),
    ):
        flags = ("--calibrate", how) * (how != "auto")
        assert said in " ".join(fit(cli, "--time", "when", *flags, data="log.csv").err.split())
        cli("score", "m", "log.csv", "--coverage", "80", "--out", "out.parquet")
        scored = pd.read_parquet("out.parquet")
        found[how], abstaining[how] = scored.probability, scored[["uncertainty", "abstain"]]
        assert scored.abstain.any() and abstaining[how].equals(abstaining["none"])
        one = recbench.load("m").score(pd.read_csv("log.csv", dtype=str)[7:8])
        assert one.probability.item() == pytest.approx(found[how][7])
        profiled = json.loads(Path("m/profile.json").read_text())["score"]
        assert profiled["mean"] == pytest.approx(found[how][-600:].mean())
    none, score, auto = (log_loss(overconfident.y, scores) for scores in found.values())
    assert auto < 0.95 * score < 0.5 * none
    assert found["score"].rank().equals(found["none"].rank())


def test_an_uncertainty_that_restates_the_score_is_not_used(cli, clicks):
    assert "not shown to help" in " ".join(fit(cli).err.split())


@pytest.mark.parametrize("column", ["price", "tags", "user"])
def test_a_column_that_has_lost_all_its_values_is_named(cli, clicks, column):
    fit(cli)
    assert "No row has" not in cli("score", "m", "clicks.csv", "--out", "out.csv").err
    clicks.assign(**{column: ""}).to_csv("lost.csv", index=False)
    done = cli("score", "m", "lost.csv", "--out", "out.csv")
    assert f"No row has a value in {column!r}, which" in done.err


def test_a_column_that_was_empty_in_training_too_is_not_named(cli, clicks):
    clicks.assign(spare="").to_csv("spare.csv", index=False)
    fit(cli, data="spare.csv")
    done = cli("score", "m", "spare.csv", "--out", "out.csv")
    assert done.status == 0 and "No row has" not in done.err
