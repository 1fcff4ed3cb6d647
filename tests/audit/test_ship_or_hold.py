"""The decision within requests, segments and periods."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score
from trials import segments as trials

import recbench
from recbench.audit.compare import screen, segment_tests

SIDES = {"baseline": "live", "candidate": "new"}
FLAGS = "--baseline", "live", "--candidate", "new"
MAIL_ON_DESKTOP = "site == 'mail' and device == 'desktop'"


@pytest.fixture(autouse=True)
def no_reliability_figure(monkeypatch):
    monkeypatch.setattr("recbench.report.reliability.pictures", lambda *_: [])
    monkeypatch.setattr("recbench.benchmarks.figures.draw", lambda run: [])


def log(shuffled="", rows=24_000):
    """`new` is the better model, but for the rows in which it is shuffled."""
    rng = np.random.default_rng(0)
    odds = rng.normal(-1.2, 1.2, rows)
    frame = pd.DataFrame({"user": (2000 * rng.random(rows) ** 2).astype(int)})
    frame["site"] = rng.choice(["news", "sport", "games", "mail"], rows)
    frame["device"] = rng.choice(["phone", "desktop", "tablet"], rows)
    frame["country"] = rng.choice(["se", "no"], rows)
    frame["price"] = rng.uniform(0, 100, rows).round(2)
    frame["clicked"] = rng.random(rows) < expit(odds)
    frame["live"], frame["new"] = (expit(odds + rng.normal(0, sd, rows)) for sd in (0.8, 0.1))
    frame["rows_of_user"] = frame.groupby("user").user.transform("size")
    if shuffled:
        is_in = frame.eval(shuffled)
        frame.loc[is_in, "new"] = rng.permutation(frame.new[is_in])
    return frame


def with_requests(rows=6000):
    """`new` knows which requests get clicks, and less of which of their rows do."""
    rng = np.random.default_rng(0)
    requests = np.arange(rows) // 6
    of_request, of_row = rng.normal(-2, 1.5, rows // 6)[requests], rng.normal(0, 0.8, rows)
    frame = pd.DataFrame({"user": rng.integers(300, size=rows // 6)[requests]})
    frame["request_id"], frame["clicked"] = requests, rng.random(rows) < expit(of_request + of_row)
    return frame.assign(live=expit(of_row - 1.5), new=expit(of_request + rng.normal(0, 0.1, rows)))


def named(frame, **options):
    verdict = recbench.compare(frame, **SIDES, **options).attrs["verdict"]
    places = verdict.partition(" for ")[2].replace(") and ", "), ").split("), ")
    return sorted(place.rpartition(" (")[0] for place in places if place)


def test_a_loss_within_requests_holds_a_model_with_a_better_auc():
    table = recbench.compare(with_requests(), **SIDES)
    verdicts = table[table.segment == ""].set_index("metric").verdict
    assert verdicts["auc"] == "better" and not table.attrs["passes"]
    assert set(verdicts[["request_auc", "request_ndcg", "top_click_rate"]]) == {"worse"}
    assert any("column request_id" in note for note in table.attrs["notes"])
    assert "request_auc" not in set(
        recbench.compare(with_requests(), **SIDES, request="none").metric
    )


def test_a_request_id_of_each_row_is_left_alone_unless_it_is_named():
    frame = with_requests().assign(request_id=range(6000))
    table = recbench.compare(frame, **SIDES)
    assert "request_auc" not in set(table.metric) and "is not used" in table.attrs["text"]
    with pytest.raises(recbench.RecbenchError, match="No two rows share"):
        recbench.compare(frame, **SIDES, request="request_id")
    with pytest.raises(recbench.RecbenchError, match="needs --request"):
        recbench.compare(frame, **SIDES, gate="top_click_rate")


@pytest.mark.parametrize("dropped", [[], ["user"]])
def test_judged_runs_give_the_files_decision_in_any_order_of_rows(cli, dropped):
    frame = with_requests().drop(columns=dropped)
    recbench.judge(frame, probability="live", out="old")
    judged = recbench.judge(frame.sample(frac=1, random_state=0), probability="new", out="new")
    assert "top_click_rate" in set(judged.metric)
    assert cli("compare", "old", "new", "--baseline", "old", "--fail", "--out", "out").status == 1
    assert cli("report", "new", "--baseline", "old", "--out", "report").status == 1
    expected = recbench.compare(frame, **SIDES)
    for folder in ("out", "report"):
        found = pd.read_csv(f"{folder}/comparison.csv")
        assert list(found.segment.astype(object).fillna("")) == list(expected.segment)
        numbers = ["difference", "low", "p_value"]
        assert np.allclose(found[numbers], expected[numbers])


def test_a_run_without_the_baselines_requests_is_not_passed(cli):
    recbench.judge(with_requests(), probability="live", out="old")
    recbench.judge(with_requests(), probability="live", request="none", out="new")
    done = cli("compare", "old", "new", "--baseline", "old", "--fail", "--out", "out")
    assert done.status == 2 and "within requests" in done.out


@pytest.mark.parametrize("exact_rows", [segment_tests.EXACT_ROWS, 0])
@pytest.mark.parametrize(
    ("shuffled", "names"),
    [
        ("", []),
        (MAIL_ON_DESKTOP, ["site=mail & device=desktop"]),
        ("site == 'mail'", ["site=mail"]),
        ("rows_of_user <= 8", ["light users"]),
    ],
)
def test_a_loss_is_named_once(monkeypatch, exact_rows, shuffled, names):
    monkeypatch.setattr(segment_tests, "EXACT_ROWS", exact_rows)
    monkeypatch.setattr(screen, "FEWEST_NON_CLICKS", 0)
    monkeypatch.setattr(screen, "NON_CLICKS_FOR_A_CLICK", 1)
    assert named(log(shuffled), segments="site,device,country") == names


def test_two_losses_are_both_named_and_a_numbers_bins_are_joined():
    frame = log(f"({MAIL_ON_DESKTOP}) or price >= 80")
    assert named(frame, segments="site,device,price") == ["price>=80", "site=mail & device=desktop"]


def test_a_loss_everywhere_names_no_segment():
    verdict = recbench.compare(log("price >= 0"), **SIDES, segments="site").attrs["verdict"]
    assert verdict.startswith("Hold") and "site" not in verdict and " for " not in verdict


def test_a_segments_line_has_the_metrics_of_its_rows():
    frame = log(MAIL_ON_DESKTOP)
    table = recbench.compare(frame, **SIDES, segments="site,device")
    assert table.columns[-1] == "segment" and table.segment.nunique() == 1 + 4 + 3 + 12 + 2
    own, rows = table[table.segment == "site=mail & device=desktop"], frame.query(MAIL_ON_DESKTOP)
    expected = [metric(rows.clicked, rows.new) for metric in (roc_auc_score, log_loss)]
    assert list(own.candidate_value) == pytest.approx(expected)
    alone = recbench.compare(rows, **SIDES).set_index(["segment", "metric"])
    assert own.low.iloc[0] == pytest.approx(alone.low["", "auc"], rel=1e-3)


def test_gate_and_tolerance_hold_in_segments_too():
    frame = log(MAIL_ON_DESKTOP)
    table = recbench.compare(frame, **SIDES, segments="site,device", gate="prauc")
    assert set(table[table.segment != ""].metric) == {"prauc"} and not table.attrs["passes"]
    assert named(frame, segments="site,device", gate="auc", tolerance={"auc": 0.5}) == []


def test_rare_values_are_tested_together_and_tokens_apart():
    frame = log("site == 'mail'")
    ids = [f"shop{at % 3000}" for at in range(len(frame))]
    frame["shop"] = frame.site.where(frame.site != "mail", ids)
    assert named(frame, segments="shop") == ["shop=(rare values)"]
    frame["tags"] = frame.site + "|" + frame.device
    assert named(frame, segments="tags", multi="tags") == ["tags=mail"]


def test_a_column_of_only_rare_values_is_named_and_stops_nothing():
    frame = log().assign(key=lambda f: "k" + f.index.astype(str), constant="x")
    assert recbench.compare(frame, **SIDES, segments="constant").attrs["passes"]
    found = recbench.compare(frame, **SIDES, segments="site,key").attrs
    assert found["passes"] and "No value of key has the 50 clicks" in " ".join(found["notes"])


def test_activity_is_not_taken_from_a_log_that_was_sampled_by_its_clicks():
    table = recbench.compare(log(), **SIDES, negative_rate=0.5)
    assert set(table.segment) == {""} and "Light and heavy" in table.attrs["text"]


@pytest.mark.parametrize("is_screened", [False, True])
def test_the_screen_finds_a_loss_within_requests(monkeypatch, is_screened):
    monkeypatch.setattr(segment_tests, "EXACT_ROWS", 0 if is_screened else 10**7)
    frame = with_requests(12_000).assign(site=lambda f: (f.request_id % 6).map("s{}".format))
    frame["new"] = frame.new.where(frame.site == "s0", frame.live)
    assert named(frame, segments="site", gate="request_auc") == ["site=s0"]


def test_equal_models_are_seldom_held_and_a_broken_segment_is():
    assert trials.rates(trials.Case(4000, -1.5, 2, 2), 20)["held"] <= 0.1
    broken = trials.Case(20_000, -1.5, 3, 2, "site=0 & device=0")
    assert trials.rates(broken, 2)["held, and no other is named"] == 1


def test_periods_have_the_metrics_of_their_rows(cli):
    frame = log(rows=6000)
    frame["day"] = np.resize(pd.date_range("2024-03-04", periods=14).strftime("%F"), 6000)
    frame.to_csv("log.csv", index=False)
    assert cli("compare", "log.csv", *FLAGS, "--time", "day", "--period", "week").status == 0
    weeks = pd.read_csv("results/compare-log/periods.csv").set_index(["period", "system"])
    rows, line = frame[frame.day >= "2024-03-11"], weeks.loc["2024-03-11", "new"]
    new, live = (roc_auc_score(rows.clicked, rows[name]) for name in ("new", "live"))
    expected = rows.clicked.mean(), rows.new.sum() / rows.clicked.sum(), new, new - live
    assert list(line[["click_rate", "calibration", "auc", "auc_difference"]]) == pytest.approx(
        expected
    )
    assert len(weeks) == 4 and Path("results/compare-log/periods.png").is_file()
    assert len(recbench.compare(frame, **SIDES, time="day").attrs["periods"]["auc"]) == 28

    assert (
        cli("judge", "log.csv", "--probability", "new", "--time", "day", "--period", "week").status
        == 0
    )
    by_week = Path("results/judge-log/report.html").read_text().partition("By week")[2]
    assert f"{new:.4f}" in by_week and 'data-better="near 1"' in by_week
    assert "needs --time" in cli("compare", "log.csv", *FLAGS, "--period", "day").err


def test_the_markdown_is_short_and_has_each_candidates_decision(cli):
    frame = log(MAIL_ON_DESKTOP).assign(good=log().new).replace("mail", "@mail")
    frame.to_csv("log.csv", index=False)
    done = cli("compare", "log.csv", *FLAGS[:-1], "new,good", "--segments", "site,device", "--fail")
    assert done.status == 1 and "Hold new; ship good" in done.out.splitlines()[0]
    decisions = json.loads(Path("results/compare-log/decision.json").read_text())["candidates"]
    assert [each["decision"] for each in decisions] == ["hold", "ship"]
    text = Path("results/compare-log/decision.md").read_text()
    assert text.startswith("### Hold new; ship good") and len(text.splitlines()) < 25
    assert "`site=@mail` & device=desktop" in text


def test_empty_scores_that_fall_on_clicks_hold_a_candidate(cli):
    frame = log(rows=6000)
    frame.loc[frame.index[frame.clicked][:50], "new"] = np.nan
    for name in ("live", "new"):
        recbench.judge(frame, probability=name, out=f"run-{name}")
    of_runs = recbench.compare("run-live", "run-new", baseline="run-live")
    for table in (recbench.compare(frame, **SIDES), of_runs):
        assert not table.attrs["passes"] and "no score for 50 more of the" in table.attrs["verdict"]


def test_a_timestamp_can_be_both_the_time_and_the_request():
    frame = with_requests()
    frame["at"] = 1_700_000_000 + 200 * frame.pop("request_id")
    table = recbench.compare(frame, **SIDES, request="at", time="at")
    assert "1,000 requests" in table.attrs["notes"][0]
    assert any(note.startswith("By day, new changes AUC by") for note in table.attrs["notes"])


def test_a_segment_of_few_users_is_not_said_to_be_checked():
    frame = log("user < 10")
    frame["site"] = frame.site.where(frame.user >= 10, "office")
    notes = " ".join(recbench.compare(frame, **SIDES, segments="site").attrs["notes"])
    assert ": 6 segments" in notes and "or requests: site=office." in notes


def test_a_column_whose_segments_have_nothing_to_rank_leaves_no_decision():
    frame = with_requests().assign(new=lambda f: f.live, slot=lambda f: f.index % 6)
    verdict = recbench.compare(frame, **SIDES, segments="slot", gate="request_auc").attrs["verdict"]
    assert verdict.startswith("No decision: new cannot be tested by slot")


@pytest.mark.parametrize("exact_rows", [segment_tests.EXACT_ROWS, 0])
def test_the_screen_finds_a_loss_of_calibration_alone(monkeypatch, exact_rows):
    monkeypatch.setattr(segment_tests, "EXACT_ROWS", exact_rows)
    frame = log()
    frame["live"] *= 0.93 * frame.clicked.mean() / frame.live.mean()
    assert named(frame, segments="site", gate="calibration") == []
    frame["new"] *= np.where(frame.site == "mail", 0.75, 1)
    assert named(frame, segments="site", gate="calibration") == ["site=mail"]


def test_a_small_segment_without_scores_holds_a_candidate():
    frame = log()
    frame.loc[:149, ["country", "new"]] = "is", np.nan
    verdict = recbench.compare(frame, **SIDES, segments="country,price").attrs["verdict"]
    assert verdict == "Hold: new lacks scores that live has for country=is (150 of 150 rows)."
    assert recbench.compare(frame, **SIDES, segments="site,price").attrs["passes"]
    frame.loc[:149, "live"] = np.nan
    assert recbench.compare(frame, **SIDES, segments="country").attrs["passes"]


def test_a_tolerance_outside_the_gate_is_said_to_hold_nothing():
    table = recbench.compare(log(), **SIDES, gate="logloss", tolerance={"auc": 0.001})
    assert any(note.startswith("The tolerance for AUC holds") for note in table.attrs["notes"])


@pytest.mark.parametrize("own_empty", [0, 3])
def test_one_candidates_empty_scores_do_not_hide_anothers_loss(own_empty):
    broken = "site == 'mail' and device == 'desktop'"
    frame = log(broken)
    frame["patchy"] = frame.new.mask(frame.eval(broken))
    frame["new"] = frame.new.mask(frame.index < own_empty)
    alone, both = (
        recbench.compare(frame, **SIDES | {"candidate": names}, segments=["site", "device"])
        for names in (["new"], ["new", "patchy"])
    )
    assert "new is worse than live for site=mail & device=desktop" in both.attrs["verdict"]
    assert list(both.candidate.unique()) == ["new", "patchy"]
    # The p-values are corrected for more tests.
    columns = ["metric", "segment", "candidate_value", "baseline_value", "low", "high"]
    pd.testing.assert_frame_equal(both.query("candidate == 'new'")[columns], alone[columns])


def test_candidates_that_each_lack_other_rows_are_each_compared_on_their_own():
    frame = log(rows=6000)
    frame["other"], frame["new"] = frame.new.mask(frame.index < 5), frame.new.mask(frame.index == 9)
    table = recbench.compare(frame, **SIDES | {"candidate": ["new", "other"]})
    notes = " ".join(table.attrs["notes"])
    assert table.attrs["passes"]
    assert "on new is from 5,999 rows" in notes and "on other is from 5,995 rows" in notes


def test_the_decisions_file_names_a_segment_that_was_not_checked(cli):
    frame = log()
    frame.assign(site=frame.site.where(frame.user >= 10, "office")).to_parquet("log.parquet")
    flags = "--baseline=live", "--candidate=new", "--segments=site", "--out=out"
    assert cli("compare", "log.parquet", *flags).status == 0
    (candidate,) = json.loads(Path("out/decision.json").read_text())["candidates"]
    assert candidate["decision"] == "ship" and "site=office" in candidate["reasons"][-1]


def test_a_small_pair_of_values_without_scores_holds_a_candidate():
    frame = log()
    frame.loc[:59, ["site", "device", "new"]] = "kids", "tv", np.nan
    frame.loc[5000:6000, "site"], frame.loc[7000:8000, "device"] = "kids", "tv"
    table = recbench.compare(frame, **SIDES, segments=["site", "device"])
    assert table.attrs["verdict"].endswith("has for site=kids & device=tv (60 of 60 rows).")


@pytest.mark.parametrize(("lacking", "passes"), [(["live"], False), (["live", "new"], True)])
def test_a_segment_that_only_the_candidate_scores_is_not_passed_unchecked(lacking, passes):
    frame = log()
    frame["site"] = frame.site.where(frame.index >= 600, "kids")
    frame.loc[frame.site == "kids", lacking] = np.nan
    table = recbench.compare(frame, **SIDES, segments="site")
    assert table.attrs["passes"] == passes
    assert ("unchecked for site=kids (600 of 600 rows)" in table.attrs["verdict"]) != passes


def test_a_copy_of_the_labels_gets_no_decision_unless_the_baseline_is_perfect_too():
    frame = log(rows=6000)
    frame["new"] = 0.01 + 0.98 * frame.clicked
    table = recbench.compare(frame, **SIDES)
    assert not table.attrs["passes"] and "made from the labels" in table.attrs["verdict"]
    assert recbench.compare(frame.assign(live=frame.new), **SIDES).attrs["passes"]
