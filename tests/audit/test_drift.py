import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import recbench
from recbench.audit.drift import training
from recbench.data.clicks.encoder import Encoder
from recbench.data.clicks.load import load_clicks
from recbench.data.clicks.vocabulary import Vocabulary
from recbench.data.spec import DataSpec
from recbench.serving.folder import PROFILE, Manifest, save
from recbench.store.records import DataInfo

FORMAT_1 = Path(__file__).parents[1] / "serving" / "format-1"
KINDS = {"numeric": ["price"], "multi": ["tags"]}


def make_log(seed, first_day=0, days=7, rows=4000):
    rng = np.random.default_rng(seed)
    offsets = pd.to_timedelta(first_day + days * rng.random(rows), "D").round("s")
    return pd.DataFrame(
        {
            "time": pd.Timestamp("2024-03-01") + offsets,
            "site": rng.integers(8, size=rows),
            "tags": rng.choice(["a|b", "b", "c|a"], rows),
            "price": rng.lognormal(3, 1, rows).round(2),
            "p": rng.beta(2, 20, rows),
            "click": rng.integers(2, size=rows),
        }
    )


def alarms(table, *columns):
    return set(table[table.alarm].set_index(list(columns or ["column"])).index)


def save_model(folder, files, task="score", reading=None, rows=4000):
    """Only the files that drift reads. It never opens the weights."""
    data = DataInfo(name="log", fingerprint="0", counts={"train": rows})
    manifest = Manifest(task=task, parts={}, seed=0, data=data, reading=reading or {})

    def write(scratch):
        for name, content in files.items():
            if isinstance(content, Vocabulary):
                content.save(scratch)
            else:
                (scratch / name).write_text(json.dumps(content, allow_nan=False))

    save(folder, manifest, write)
    return folder


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, log = tmp_path_factory.mktemp("drift"), make_log(0)
    log.drop(columns="p").to_csv(folder / "log.csv", index=False)
    table = load_clicks(
        DataSpec(source=str(folder / "log.csv"), label="click", time="time", **KINDS)
    )
    rows = np.arange(len(table), dtype=np.int32)
    files = {"vocabulary.json": Vocabulary.of(Encoder(table, rows))}
    profile = training.profile_clicks(table, rows, log.p.to_numpy())
    return (
        table,
        save_model(folder / "model", files | {PROFILE: profile}),
        save_model(folder / "old", files),
    )


def test_the_command_names_the_days_and_the_function_gives_its_table(cli):
    old, new = make_log(0), make_log(1, 7, 4)
    old.to_csv("old.csv", index=False)
    new.to_parquet("new.parquet")
    flags = ("--time", "time", "--probability", "p", "--fail")
    done = cli("drift", "old.csv", "new.parquet", *flags)
    assert (done.status, "No drift" in done.out) == (0, True)

    new.loc[new.time >= "2024-03-10", "price"] *= 100
    new.to_parquet("new.parquet")
    done = cli("drift", "old.csv", "new.parquet", *flags)
    assert (done.status, "price has drifted, first on 2024-03-10" in done.out) == (1, True)
    lines = Path("results/drift-new/drift.csv").read_text().splitlines()
    assert lines[:2] == [
        "column,check,period,reference,new,alarm",
        "site,missing,2024-03-08,0.0,0.0,false",
    ]
    written = pd.read_csv("results/drift-new/drift.csv")
    assert alarms(written, "column", "period") == {("price", "2024-03-10"), ("price", "2024-03-11")}
    pd.testing.assert_frame_equal(written, recbench.drift(old, new, time="time", probability="p"))


CHANGES = {
    ("site", "missing"): lambda new: new.site.where(new.index % 5 > 0),
    ("site", "unseen"): lambda new: new.site.replace(3, 33),
    ("site", "distribution"): lambda new: new.site.replace([1, 2], 3),
    ("tags", "distribution"): lambda new: new.tags.replace("c|a", "b|a"),
    ("price", "range"): lambda new: new.price.where(new.index % 8 > 0, -1),
    ("price", "distribution"): lambda new: 2 * new.price,
    ("p", "score"): lambda new: 1.2 * new.p,
    ("click", "click_rate"): lambda new: new.click * (new.index % 2),
}


@pytest.mark.parametrize(("column", "check"), CHANGES)
def test_a_change_raises_its_alarm_in_its_column_alone(trained, column, check):
    new = make_log(1, 7, 1)
    new[column] = CHANGES[column, check](new)
    found = recbench.drift(trained[1], new, probability="p")
    assert alarms(found) == {column}
    assert (column, check) in alarms(found, "column", "check")


def test_a_saved_model_gives_the_table_that_its_training_file_gives(trained):
    new = make_log(1, 7, 2).assign(**{column: change for (column, _), change in CHANGES.items()})
    options = {"time": "time", "probability": "p"}
    of_file = recbench.drift(make_log(0), new, **options, **KINDS)
    assert alarms(of_file) == {"site", "tags", "price", "p", "click"}
    pd.testing.assert_frame_equal(recbench.drift(trained[1], new, **options), of_file)


def test_a_profile_from_a_sample_of_many_rows_serves_as_well(trained, monkeypatch, tmp_path):
    monkeypatch.setattr(training, "MOST_CELLS", 8000)
    rows = np.arange(4000, dtype=np.int32)
    profile = training.profile_clicks(trained[0], rows, np.full(9, 0.1))
    assert profile["rows"] == 4000 > profile["columns"]["site"]["rows"]
    files = {"vocabulary.json": Vocabulary.load(trained[1]), PROFILE: profile}
    new = make_log(1).replace({"site": {3: 33}})
    assert alarms(recbench.drift(save_model(tmp_path / "model", files), new)) == {"site"}


def test_a_model_without_a_profile_gives_what_it_can_and_says_so(trained):
    found = recbench.drift(trained[2], make_log(1), probability="p")
    assert not found.alarm.any()
    assert "cannot show a changed mix" in found.attrs["verdict"]
    assert not found.attrs["passes"]
    assert found.query("check == 'score'").reference.isna().all()
    for change in (("site", "missing"), ("site", "unseen"), ("price", "distribution")):
        new = make_log(1).assign(**{change[0]: CHANGES[change]})
        assert alarms(recbench.drift(trained[2], new)) == {change[0]}


@pytest.mark.parametrize(("model", "rows"), [("pru", "rows.csv"), ("safer2", "histories.csv")])
def test_models_saved_in_format_1_open(model, rows):
    found = recbench.drift(FORMAT_1 / model, FORMAT_1 / rows)
    assert "unseen" in set(found.check)
    assert "has no profile" in " ".join([found.attrs["verdict"], *found.attrs["notes"]])


@pytest.mark.parametrize(
    ("model", "column", "others"), [("pru", "tags", ["user", "second"]), ("safer2", "item", [])]
)
def test_profiles_saved_in_format_2_still_tell_a_change_from_none(model, column, others):
    folder = FORMAT_1.with_name("format-2")
    usual = json.loads((folder / model / PROFILE).read_text())["columns"][column]
    if model == "pru":
        items = np.repeat(usual["common"], usual["counts"])
    else:
        items = np.repeat(json.loads((folder / model / "items.json").read_text()), 5)

    def found(items):
        new = pd.DataFrame({column: items})
        return alarms(recbench.drift(folder / model, new, drop=others), "check")

    assert not found(items)
    assert "unseen" in found(np.char.add(items, "x"))
    assert "distribution" in found(np.tile(items[: len(items) // 3], 9))


def test_a_recommender_counts_each_liked_pair_once(tmp_path):
    items, reading = [str(item) for item in range(10)], {"user": "u", "item": "i", "rating": "r"}
    files = {
        "items.json": items,
        PROFILE: training.profile_items(pa.array(items), np.full(10, 200)),
    }
    model = save_model(tmp_path / "model", files, "recommend", reading)
    new = pd.DataFrame({"u": range(2000), "i": np.arange(2000) % 10, "r": 5})
    repeated, disliked = new.query("i == 0"), new.assign(i=77, r=1)
    assert not recbench.drift(model, pd.concat([new, *[repeated] * 9, disliked])).alarm.any()
    assert alarms(recbench.drift(model, new.assign(i=new.i // 2))) == {"i"}


def test_scores_with_the_same_mean_and_another_shape_raise_an_alarm():
    old, new = make_log(0)[["p"]], make_log(1)[["p"]]
    new["p"] = (new.p + new.p.mean()) / 2
    assert alarms(recbench.drift(old, new, probability="p"), "check") == {"score"}


def test_ids_typed_another_way_are_the_same_ids(cli):
    make_log(0)[["site"]].to_csv("old.csv", index=False)
    make_log(1)[["site"]].astype(float).to_csv("new.csv", index=False)
    assert cli("drift", "old.csv", "new.csv", "--fail").status == 0


def test_a_lost_column_is_an_alarm_but_a_label_that_is_not_known_yet_is_not():
    new = make_log(1).drop(columns=["click", "site"]).assign(extra=1)
    found = recbench.drift(make_log(0), new, drop="time")
    assert alarms(found, "column", "check") == {("site", "missing")}
    assert all(name in " ".join(found.attrs["notes"]) for name in ("'click'", "'extra'"))


def test_text_in_a_column_that_was_only_guessed_to_be_numeric_is_missing():
    new = make_log(1)[["price"]].map("${}".format)
    assert alarms(recbench.drift(make_log(0)[["price"]], new), "check") == {"missing"}


@pytest.mark.parametrize("dropped", [[], ["time"]])
@pytest.mark.parametrize("column", ["p", "site", "price", "tags"])
def test_the_order_of_the_rows_changes_nothing(column, dropped):
    old, new = (
        make_log(seed, 7 * seed, rows=1000)
        .assign(time=lambda log: log.time.dt.date, code=np.arange(1000) + 1000 * seed)
        .drop(columns=dropped)
        for seed in (0, 1)
    )
    new["p"], options = 0.0, {"probability": "p", "multi": "tags"}
    found = recbench.drift(old.sort_values(column), new.sort_values(column), **options)
    assert alarms(found) == {"p"}
    pd.testing.assert_frame_equal(found, recbench.drift(old, new, **options), check_exact=True)


@pytest.mark.parametrize(("days", "is_usual"), [([2], False), ([1, 2], True)])
def test_only_what_recurs_in_the_reference_is_usual_and_only_for_as_long(days, is_usual):
    def with_gaps(log, days):
        return log.assign(site=log.site.mask(((log.time.dt.day - 1) % 7).isin(days)))

    old, new = with_gaps(make_log(0), days), make_log(1, 7)
    assert not recbench.drift(old, new, time="time").alarm.any()
    assert recbench.drift(old, with_gaps(new, days), time="time").alarm.any() != is_usual
    assert alarms(recbench.drift(old, with_gaps(new, range(7)), time="time")) == {"site"}


def test_a_column_that_changed_once_in_the_reference_may_not_change_again():
    old, new = make_log(0), make_log(1, 7, 2)
    old["site"] += 10 * (old.time >= "2024-03-04 12:00")
    assert not recbench.drift(old, new.assign(site=new.site + 10), time="time").alarm.any()
    assert alarms(recbench.drift(old, new.assign(site=new.site + 20), time="time")) == {"site"}


def test_a_change_that_no_single_period_shows_is_found_in_all_rows():
    old, new = make_log(0, 0, 56, 1120), make_log(1, 56, 56, 1120)
    new["click"] *= new.index % 10 > 2
    found = recbench.drift(old, new, time="time")
    assert ("click", "all") in alarms(found, "column", "period")


@pytest.mark.parametrize("values", [[0.1, 0.2, 0.3], [1, 2, 3], [9.99]])
@pytest.mark.parametrize("noisy_side", [0, 1])
def test_rounding_noise_in_a_number_of_few_values_is_no_drift(values, noisy_side):
    rng = np.random.default_rng(0)
    sides = [pd.DataFrame({"x": rng.choice(values, 2000)}) for _ in range(2)]
    sides[noisy_side] = sides[noisy_side] * (1 + rng.choice([-3e-8, 0, 3e-8], (2000, 1)))
    assert not recbench.drift(*sides).alarm.any()
    assert recbench.drift(sides[0], sides[1] * 1.5).alarm.any()


@pytest.mark.parametrize("factor", [10, 0.1])
def test_a_whole_number_shows_a_change_of_unit_but_a_counter_may_grow(factor):
    old, new = (
        pd.DataFrame({"x": np.random.default_rng(seed).lognormal(14, 1, 2000).astype(int)})
        for seed in (0, 1)
    )
    old["row"], new["row"] = range(2000), range(7000, 9000)
    assert not recbench.drift(old, new).alarm.any()
    found = recbench.drift(old, new.assign(x=(new.x * factor).astype(int)))
    assert alarms(found) == {"x"}


def test_unix_seconds_are_compared_to_the_second():
    old = pd.DataFrame({"x": 1_709_251_200 + np.arange(2000) % 20})
    assert recbench.drift(old, old + 20, numeric="x").alarm.any()


def test_new_values_are_named_commonest_first():
    new = make_log(1).replace({"site": {1: 33, 2: 33, 3: 44}})
    assert "are new: '33' and '44'" in recbench.drift(make_log(0), new).attrs["verdict"]


@pytest.mark.parametrize("flags", [(), ("--time", "time")])
def test_rows_of_empty_cells_are_missing_values(cli, flags):
    make_log(0).to_csv("old.csv", index=False)
    new = make_log(1, 7)
    new.mask(pd.Series(new.index % 3 == 0), axis=0).to_csv("new.csv", index=False)
    done = cli("drift", "old.csv", "new.csv", *flags, "--fail")
    assert (done.status, "33% of the values are missing" in done.out) == (1, True)


def test_a_far_date_is_a_period_of_its_own_and_hides_nothing():
    old, new = make_log(0), make_log(1, 7).astype({"time": str})
    new.loc[0, "time"] = "9999-12-31 00:00:00"
    found = recbench.drift(old, new.assign(price=2 * new.price), time="time")
    assert alarms(found) == {"price"}
    assert {"2024-03-08", "9999-12-31"} <= set(found.period)


def test_one_long_list_takes_memory_for_its_own_tokens_only():
    log = pd.DataFrame({"tags": ["|".join(map(str, range(1000))), *["1|2"] * 20_000]})
    tracemalloc.start()
    recbench.drift(log, log, multi="tags")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 1000 * len(log) / 2


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log[:50],
        lambda log: log.assign(user=log.index % 9),
        lambda log: log.assign(click=log.index < 3),
    ],
    ids=["few rows", "few users", "few clicks"],
)
def test_what_cannot_be_checked_does_not_pass(cli, change):
    change(make_log(0)).to_csv("old.csv", index=False)
    change(make_log(1)).to_csv("new.csv", index=False)
    done = cli("drift", "old.csv", "new.csv", "--fail")
    assert (done.status, "not everything could be checked" in done.out) == (2, True)


@pytest.mark.parametrize("rows", [1, 5])
def test_a_few_rows_say_that_they_are_few(rows):
    old = make_log(0).assign(empty=np.nan)[:rows]
    new = make_log(1).assign(empty=np.nan)[:rows]
    found = recbench.drift(old, new, time="time", numeric="price,empty", probability="p")
    assert "too few rows" in found.attrs["verdict"]


@pytest.mark.parametrize(
    ("new", "options", "message"),
    [
        (make_log(1)[:0], {}, "no rows"),
        (pd.DataFrame({"other": [1]}), {}, "none of the columns"),
        (make_log(1), {"drop": "sight"}, "Did you mean 'site'"),
        (make_log(1), {"numerc": "price"}, "Did you mean 'numeric'"),
        (make_log(1), {"label": "site"}, "not a label"),
        (make_log(1).drop(columns="click"), {"label": "click"}, "click"),
        (make_log(1), {"user": "visitor"}, "visitor"),
        (make_log(1), {"period": "day"}, "needs --time"),
        (make_log(1), {"period": "day", "time": "site"}, "needs dates"),
        (make_log(1), {"time": "time", "drop": "time"}, "both"),
        (make_log(1).assign(price="-"), {"numeric": "price"}, "new, row 1: column 'price'"),
    ],
)
def test_bad_input_is_refused_by_name(new, options, message):
    with pytest.raises(recbench.RecbenchError, match=message):
        recbench.drift(make_log(0)[:99], new, **options)


@pytest.mark.parametrize(
    ("change", "passes"),
    [
        (lambda log: log, True),
        (lambda log: pd.concat([log[:40]] * 100), False),
        (lambda log: log.assign(user=log.user % 40), False),
    ],
    ids=["as usual", "repeated rows", "merged ids"],
)
def test_users_with_far_more_rows_than_usual_excuse_no_change(change, passes):
    old, new = (
        make_log(seed).drop(columns="time").assign(user=lambda log: log.index % 2000)
        for seed in (0, 1)
    )
    table = recbench.drift(old, change(new), user="user")
    assert table.attrs["passes"] == passes
    assert ("a user now has 100 rows" in " ".join(table.attrs["text"].split())) != passes
