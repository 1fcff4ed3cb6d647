import gzip
import runpy
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder

from recbench.data.clicks.encoder import Encoder
from recbench.data.clicks.load import load_clicks
from recbench.data.clicks.vocabulary import Vocabulary
from recbench.data.formats.files import open_table
from recbench.data.interactions.load import load_interactions
from recbench.data.interactions.logs import find_log
from recbench.data.sets.taobao import PROFILE, TEST_DAY
from recbench.data.spec import DataSpec
from recbench.errors import RecbenchError
from recbench.splits.rows import default_splitter

GENERATOR = Path(__file__).parents[2] / "benchmarks" / "speed" / "avazu_like.py"
write_avazu_like = runpy.run_path(str(GENERATOR))["write_avazu_like"]


def load(source, **flags):
    return load_clicks(DataSpec(source=str(source), **flags))


def parts(table):
    return default_splitter(table).split(table)


def pairs(source, **flags):
    log = load_interactions(DataSpec(source=str(source), **flags))
    users, items = log.all_user_ids.take(log.users), log.all_item_ids.take(log.items)
    return list(zip(users.to_pylist(), items.to_pylist(), strict=True))


def row(table, number):
    codes = table.codes(np.array([number]))[0]
    return {
        field.name: "|".join(table.values(field)[c].as_py() for c in codes[field.columns] if c >= 0)
        for field in table.fields
        if field.kind != "number"
    }


@pytest.fixture
def put(tmp_path, monkeypatch):
    """Writes a file under an otherwise empty $RECBENCH_DATA."""
    monkeypatch.setenv("RECBENCH_DATA", str(tmp_path))

    def write(name, *lines, encoding="utf-8"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("".join(line + "\n" for line in lines), encoding)
        return tmp_path / name

    return write


def test_ml_1m_layout(put):
    put("ml-1m/ratings.dat", *(f"1::{7 + n % 2}::{1 + n % 5}::{n}" for n in range(20)))
    put("ml-1m/users.dat", "1::F::25::10::98107-2117")
    put("ml-1m/movies.dat", "7::Léon: A Film (1994)::Crime|Drama", encoding="latin-1")
    table = load("ml-1m")
    profile = {"user": "1", "gender": "F", "age": "25", "occupation": "10"}
    film = {"item": "7", "year": "1994", "title": "léon|a|film", "genre": "Crime|Drama"}
    assert row(table, 0) == profile | film
    assert table.labels[:5].tolist() == [0, 0, 0, 1, 1]
    log = load_interactions(DataSpec(source="ml-1m"))
    assert log.times[:3].tolist() == [3, 4, 8]
    described = [values[0].as_py() for values in log.attributes(log.all_user_ids).values()]
    assert described == ["F", "25-34", "school student"]
    assert pairs("ml-1m")[:2] == [("1", "8"), ("1", "7")]
    assert table.info.caveat == find_log(DataSpec()).info.caveat == "partial: 20 rows"
    assert parts(load("ml-1m", time="timestamp")).test.tolist() == [16, 17, 18, 19]


def test_raw_avazu(put):
    file = put("avazu/train")
    write_avazu_like(file, 2400, seed=0)
    table = load("avazu")
    assert len(table.fields) == 23 and table.info.caveat == "partial: 2,400 rows"
    assert [row(table, 2399)[name] for name in ("hour", "weekday")] == ["23", "Thu"]
    packed = file.with_name("other.gz")
    packed.write_bytes(gzip.compress(file.read_bytes()))
    everything = np.arange(2400)
    np.testing.assert_array_equal(load(packed).codes(everything), table.codes(everything))
    encoder = Encoder(table, parts(table).train)
    ids = Vocabulary.of(encoder).encode(next(open_table(file).batches()))
    np.testing.assert_array_equal(ids, encoder.encode(everything))


def test_raw_criteo_keeps_empty_cells(put):
    put(
        "criteo/train.txt",
        *(f"{n % 2}\t-{n}" + "\t" * 13 + "4e873691" + "\t" * 25 for n in range(20)),
    )
    table = load("criteo")
    np.testing.assert_array_equal(table.codes(np.array([3]))[0, :2].view(np.float32), [-3, np.nan])
    assert (row(table, 3)["C1"], row(table, 3)["C26"]) == ("4e873691", "")


def test_bars_criteo_keeps_its_split(put):
    header = ",".join(["label", *(f"I{n}" for n in range(1, 14)), "C1"])
    for name, rows in {"train": 9, "valid": 3, "test": 4}.items():
        put(f"criteo/{name}.csv", header, *(f"{n % 2}" + ",0.5" * 13 + ",7" for n in range(rows)))
    table = load("criteo")
    assert [len(getattr(parts(table), p)) for p in ("train", "valid", "test")] == [9, 3, 4]
    assert [field.kind for field in table.fields] == ["number"] * 13 + ["category"]


def test_taobao_is_split_by_day(put):
    times = int(TEST_DAY) + np.arange(-16, 4)
    views = (f"{n % 2},{time},5,430548_1007,{1 - n % 2},{n % 2}" for n, time in enumerate(times))
    put("taobao/raw_sample.csv", "user,time_stamp,adgroup_id,pid,nonclk,clk", *views)
    put("taobao/ad_feature.csv", "adgroup_id,cate_id,campaign_id,customer,brand", "5,6,7,8,NULL")
    put("taobao/user_profile.csv", ",".join(["userid", *PROFILE]) + " ", "1,2,3,4,5,,7,8,9")
    table = load("taobao")
    assert parts(table).test.tolist() == [16, 17, 18, 19]
    assert parts(table).valid.tolist() == [14, 15]
    assert list(row(table, 1).values()) == [*"15678", "NULL", *"2345", "", *"789"]
    assert row(table, 0)["age_level"] == ""
    assert (table.item, row(table, 0)["category"]) == ("item", "6")


def test_every_play_of_a_song_counts(put):
    put("msd/train_triplets.txt", "ab\tSO1\t1", "ab\tSO2\t9")
    assert pairs("msd") == [("ab", "SO1"), ("ab", "SO2")]


def test_own_interactions(put):
    file = put("log.csv", "who,what,stars", "01,a,5", "1,b,3.5", "01,a,4")
    columns = {"user": "who", "item": "what"}
    assert pairs(file, **columns) == [("01", "a"), ("1", "b"), ("01", "a")]
    assert pairs(file, **columns, rating="stars") == [("01", "a")] * 2
    assert pairs(file, **columns, rating="stars", min_rating=5) == [("01", "a")]
    assert pairs(put("x/x.inter", "user_id:token\titem_id:token", "u\ti").parent) == [("u", "i")]
    for flags, message in [
        ({}, "--user and --item"),
        (columns | {"min_rating": 3}, "--rating"),
        (columns | {"rating": "stars", "min_rating": 6}, "no interactions"),
    ]:
        with pytest.raises(RecbenchError, match=message):
            pairs(file, **flags)
    with pytest.raises(RecbenchError, match="line 3: column 'what' is empty"):
        pairs(put("gap.csv", "who,what", "1,a", "2,"), **columns)


def test_spaces_around_an_id_are_kept_with_a_warning(put, capsys):
    file = put("log.csv", "u,i", "1,a", "1,a ")
    assert pairs(file, user="u", item="i") == [("1", "a"), ("1", "a ")]
    assert "'a ' is not read as 'a'" in capsys.readouterr().err


def test_a_ready_split_is_left_to_its_reader(put):
    put("split/train.txt", "0 1 2")
    put("split/test.txt", "0 3")
    before = find_log(DataSpec(source="split"))
    put("split/test.txt", "0 4")
    assert before.layout == "lightgcn"
    assert find_log(DataSpec(source="split")).info.fingerprint != before.info.fingerprint


def test_a_named_split_keeps_the_fingerprint_of_its_folder(put):
    for name in ("lastfm", "amazon-cds", "other"):
        put(f"{name}/train.txt", "0 1 2")
        put(f"{name}/test.txt", "0 3")
    infos = [find_log(DataSpec(source=name)).info for name in ("lastfm", "amazon-cds", "other")]
    assert len({info.fingerprint for info in infos}) == 1
    assert [bool(info.caveat) for info in infos] == [True, True, False]


def test_lastfm_as_published(put):
    put("lastfm/data1.txt", "2\t51\t13883", "3\t52\t7")
    put("lastfm/test1.txt", "2\t52\t90")
    assert pairs("lastfm") == [("2", "51"), ("3", "52"), ("2", "52")]
    assert load_interactions(DataSpec(source="lastfm")).parts["test"] == slice(2, 3)


def test_a_file_that_a_ready_split_leaves_out_is_named(put, capsys):
    for name in ("train", "test", "val", "user_list"):
        put(f"split/{name}.txt", "0 1")
    find_log(DataSpec(source="split"))
    assert ": val.txt. The split is" in " ".join(capsys.readouterr().err.split())


def test_recbole_brings_its_own_times_and_attributes(put):
    header = "user_id:token\titem_id:token\ttimestamp:float"
    put("shop/shop.inter", header, "a\tx\t5", "b\tx\t3")
    put("shop/shop.user", "user_id:token\tplan:token\tspend:float", "b\tfree\t0.5")
    log = load_interactions(DataSpec(source="shop"))
    assert log.times.tolist() == [5, 3]
    assert log.attributes(log.all_user_ids) == {"plan": pa.array(["", "free"])}
    put("shop/shop.inter", header, "a\tx\t5", "b\tx\t")
    assert load_interactions(DataSpec(source="shop")).times is None


def test_lists_and_json_lines_give_the_pairs_of_a_plain_file(put, capsys):
    put("plain.csv", "u,i,r", "a,x,5", "a,y,", "b,x,4")
    put(
        "lists.jsonl",
        '{"u": "a", "i": ["x", "y"], "r": [5, 1]}',
        '{"u": "b", "i": ["x"], "r": [4]}',
    )
    put("bare.csv", "a,x,5", "b,x,4")
    flags, liked = {"user": "u", "item": "i", "rating": "r"}, [("a", "x"), ("b", "x")]
    assert pairs("plain.csv", **flags) == pairs("lists.jsonl", **flags) == liked
    assert pairs("bare.csv", columns=("u", "i", "r"), **flags) == liked
    assert "having no rating: 1." in capsys.readouterr().err


def test_only_the_default_falls_back_to_demo(put, capsys):
    assert load_clicks(DataSpec()).info.caveat == "simulated"
    assert "SIMULATED" in capsys.readouterr().err
    with pytest.raises(RecbenchError, match="RECBENCH_OFFLINE"):
        load("ml-1m")


@pytest.mark.parametrize(
    ("source", "flags", "message"),
    [
        ("demo", {"label": "click"}, "--label does not apply"),
        ("demo", {"drop": ("gnre",)}, "Did you mean 'genre'"),
        ("avasu", {}, "Did you mean 'avazu'"),
        ("gowalla", {}, "not a data set for click models"),
        ("taobao", {}, "tianchi.*Put raw_sample.csv"),
        ("missing.csv", {}, "no file or folder"),
    ],
)
def test_refusals(put, source, flags, message):
    with pytest.raises(RecbenchError, match=message):
        load(source, **flags)


def test_a_named_set_can_drop_fields():
    table = load("demo", drop=("item", "region"))
    assert ([field.name for field in table.fields], table.item) == (["user", "age", "genre"], None)


def test_demo_is_learnable_and_has_a_long_tail():
    table = load("demo")
    train, test = parts(table).train, parts(table).test
    item, age = (table.column(table.field(name))[:, 0] for name in ("item", "age"))
    genre = table.column(table.field("genre"))[:, 0]
    inputs = OneHotEncoder().fit_transform(np.c_[item, 100 * age + genre])
    scores = LogisticRegression().fit(inputs[train], table.labels[train]).decision_function(inputs)
    learnt, best = (roc_auc_score(table.labels[test], s[test]) for s in (scores, table.true_rates))
    assert 0.75 < learnt < best
    assert table.true_rates.mean() == pytest.approx(table.labels.mean(), abs=0.01)
    assert 10 < (np.bincount(item) > 200).sum() < 40


def test_real_ml_1m(real_data):
    table = load(real_data("ml-1m"))
    assert (len(table), table.labels.sum(), table.info.caveat) == (1_000_209, 575_281, "")
    genre = table.field("genre")
    documentary = table.values(genre).to_pylist().index("Documentary")
    assert (table.column(genre) == documentary).sum() == 7_910


@pytest.mark.parametrize(
    ("name", "rows", "partial"),
    [
        ("ml-100k", 100_000, False),
        ("ml-latest-small", 100_836, False),
        ("avazu", 32_490, True),
        ("frappe-part", 86_582, True),
        ("taobao", 100, True),
    ],
)
def test_real_copies(real_data, name, rows, partial):
    table = load(real_data(name))
    assert (len(table), bool(table.info.caveat)) == (rows, partial)
