"""The gate on real runs: outside models through `judge`, and folders of format 1."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.special import expit

FORMAT_1 = Path(__file__).parents[1] / "runs" / "format-1-rows"
CLICKS = "--label", "y", "--probability", "p", "--quiet"


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("recbench.benchmarks.figures.draw", lambda run: [])
    monkeypatch.setattr("recbench.report.reliability.pictures", lambda *_: [])


@pytest.fixture
def judge(cli):
    def run(name, frame, *flags):
        frame.to_parquet(f"{name}.parquet")
        assert cli("judge", f"{name}.parquet", *CLICKS, "--out", name, *flags).status == 0
        return name

    return run


def scores(noise, seed, rows=30_000):
    truth = np.random.default_rng(0)
    logit, users = truth.normal(-1.5, 1, rows), truth.integers(rows // 10, size=rows)
    clicked = truth.random(rows) < expit(logit)
    noisy = logit + np.random.default_rng(seed).normal(0, noise, rows)
    return pd.DataFrame({"y": clicked, "p": expit(noisy), "u": users, "id": np.arange(rows)})


def test_growing_noise_is_caught_and_a_fresh_draw_or_a_better_model_passes(cli, judge):
    before, fresh = judge("before", scores(0.1, 1)), judge("fresh", scores(0.1, 2))
    worse = judge("worse", scores(0.3, 2))
    failed = cli("report", worse, "--baseline", before)
    assert failed.status == 1 and "is worse than before on AUC" in failed.out
    page = Path("results/report/report.html").read_text()
    assert page.index("is worse than before on AUC") < page.index("<section")
    passed = cli("report", fresh, "--baseline", before)
    assert passed.status == 0 and "A loss of up to 0.00" in passed.out
    assert cli("report", before, "--baseline", worse).status == 0


def test_a_collapsed_model_fails_though_another_run_is_unchanged(cli, judge):
    good, other = scores(0.1, 1, 3000), scores(0.1, 1, 2000)
    for side, frame in (("old", good), ("new", good.assign(p=1 - good.p))):
        Path(side).mkdir()
        judge(f"{side}/model", frame), judge(f"{side}/other", other)
    assert cli("report", "new", "--baseline", "old").status == 1
    assert cli("report", "new/other", "--baseline", "old").status == 2


@pytest.mark.parametrize(("flags", "status"), [((), 2), (("--row", "id"), 1), (("--user", "u"), 1)])
def test_shuffled_rows_are_paired_by_an_id_or_by_users_or_not_at_all(cli, judge, flags, status):
    before = judge("before", scores(0.1, 1, 5000), *flags)
    after = judge("after", scores(0.5, 2, 5000).sample(frac=1, random_state=0), *flags)
    assert cli("report", after, "--baseline", before).status == status


def test_an_id_for_the_logged_out_does_not_blind_stored_runs(cli, judge):
    frame = scores(0.1, 1, 5000)
    frame["u"] = frame.u.astype(str).where(frame.index > 2000, "NULL")
    before = judge("before", frame, "--user", "u")
    after = judge("after", frame.assign(p=frame.p.where(frame.u != "NULL", 0.2)), "--user", "u")
    done = cli("report", after, "--baseline", before)
    assert done.status == 1 and "'NULL'" in done.out


def test_a_baseline_that_knows_no_users_is_still_paired(cli, judge):
    before = judge("before", scores(0.1, 1, 5000))
    after = judge("after", scores(0.4, 2, 5000), "--user", "u")
    done = cli("report", after, "--baseline", before)
    assert done.status == 1 and "lack the rows" not in done.out


def test_pairing_needs_no_rows_once_a_run_is_stored(cli, judge):
    before, after = judge("before", scores(0.1, 1, 5000)), judge("after", scores(0.4, 2, 5000))
    for folder in (before, after):
        shutil.rmtree(Path(folder, "rows"))
    assert cli("report", after, "--baseline", before).status == 1


def test_other_labels_are_never_a_pass(cli, judge):
    frame = scores(0.1, 1, 2000)
    before, after = judge("before", frame), judge("after", frame.assign(y=frame.y[::-1].values))
    done = cli("report", after, "--baseline", before)
    assert done.status == 2 and "on the same truth" in done.out
    assert cli("report", judge("again", frame), after, "--baseline", before).status == 2


# The files in format-1-rows/ were written by the first release. Never regenerate them.


def test_format_1_with_its_rows_is_paired_with_a_new_run(cli, judge):
    frame = pd.read_parquet(FORMAT_1 / "scores.parquet")
    blurred = frame.p * np.random.default_rng(0).uniform(0.4, 1, len(frame))
    for new, status in ((frame, 0), (frame.assign(p=blurred), 1)):
        done = cli("report", judge("new", new), "--baseline", FORMAT_1 / "clicks")
        assert done.status == status and "lack the rows" not in done.out
    assert json.loads((FORMAT_1 / "clicks/run.json").read_text())["format_version"] == 1
    assert "paired t-test" in cli("report", FORMAT_1 / "clicks").out


def test_format_1_lists_gate_a_new_run_of_other_lists(cli, judge):
    flags = "--user", "u", "--item", "i", "--rank", "r", "--k", 3, "--alpha", 1, "--out", "new"
    lists = pd.read_csv(FORMAT_1 / "lists.csv")
    for new, status in ((lists, 0), (lists[lists.u % 4 > 0], 1)):
        new.to_csv("today.csv", index=False)
        assert cli("judge", "today.csv", "--truth", FORMAT_1 / "truth.csv", *flags).status == 0
        assert cli("report", "new", "--baseline", FORMAT_1 / "lists").status == status


def test_cvar_mf_in_the_place_of_safer2_fails_with_one_seed(cli, judge, real_data):
    for model in ("safer2", "cvar-mf"):
        cli("safer", "--data", real_data("ml-1m"), "--models", model, "--out", model)
    records = Path("cvar-mf/records.jsonl")
    records.write_text(records.read_text().replace('"model":"cvar-mf"', '"model":"safer2"'))
    assert cli("report", "cvar-mf", "--baseline", "safer2").status == 1


@pytest.fixture
def copy_of(cli):
    """A stored run of recommenders with only some of its systems, under other names if asked."""
    original = Path(__file__).parents[1] / "runs/format-2-excerpts/safer-ml-100k"
    records = list(map(json.loads, (original / "records.jsonl").read_text().splitlines()))

    def write(folder, systems, seeds=4, failed=None):
        shutil.rmtree(folder, ignore_errors=True)
        Path(folder).mkdir(parents=True)
        shutil.copy(original / "run.json", folder)
        lines = [
            record
            | {"model": name}
            | ({"error": "diverged", "measures": []} if name == failed else {})
            for name, source in systems.items()
            for record in records
            if record["model"].partition(":")[0] == source and record["seed"] < seeds
        ]
        Path(folder, "records.jsonl").write_text("\n".join(map(json.dumps, lines)))

    return write


def statuses(cli):
    reported = cli("report", "new", "--baseline", "old", "--overwrite")
    compared = cli("compare", "old", "new", "--baseline", "old", "--fail", "--overwrite")
    files = (Path("results", out, "decision.json") for out in ("report", "compare-new"))
    assert len({file.read_text() for file in files}) == 1
    return reported.status, compared.status


BOTH = {"a:x=1": "ease", "b": "popularity"}


@pytest.mark.parametrize(
    ("systems", "status"),
    [
        (BOTH, 0),
        ({"a:x=2": "ease", "b": "ials"}, 0),
        (BOTH | {"added": "popularity"}, 0),
        ({"a:x=2": "popularity", "b": "popularity"}, 1),
        ({"a:x=1": "ease"}, 2),
        ({"a:x=1": "ease", "other": "ials"}, 2),
    ],
    ids=["unchanged", "retuned", "one more", "worse", "one fewer", "replaced"],
)
def test_every_system_of_the_baseline_is_checked(cli, copy_of, systems, status):
    copy_of("old", BOTH), copy_of("new", systems)
    assert statuses(cli) == (status, status)


def test_one_variant_does_not_stand_in_for_two(cli, copy_of):
    copy_of("old", {"a:x=1": "ease", "a:x=2": "ease"}), copy_of("new", {"a:x=1": "ease"})
    assert statuses(cli) == (2, 2)


@pytest.mark.parametrize(
    ("new", "old"), [("today/ci", "ci"), ("all/new", "all"), ("all", "all/old")]
)
def test_a_run_is_never_taken_for_its_own_baseline(cli, copy_of, new, old):
    copy_of(old if old != "all" else "all/old", {"a": "ease"})
    copy_of(new if new != "all" else "all/new", {"a": "popularity"})
    assert cli("report", new, "--baseline", old).status == 1


def test_an_empty_run_and_a_run_named_as_the_candidate_lack_systems_too(cli, copy_of):
    copy_of("old", BOTH), copy_of("new", {})
    assert statuses(cli) == (2, 2)
    copy_of("new", {"b": "ials"})
    for candidate, status in (("new", 2), ("new/b", 0)):
        flags = "--baseline", "old", "--candidate", candidate, "--fail"
        assert cli("compare", "old", "new", *flags).status == status


def test_the_names_that_are_printed_can_be_typed(cli, copy_of):
    copy_of("x/a/run", BOTH), copy_of("x/b/run", BOTH)
    for baseline in ("a/run", "a/run/b"):
        done = cli("compare", Path("x").resolve(), "--baseline", baseline, "--fail", "--overwrite")
        assert done.status == 0 and "b/run/b" in done.out


def test_a_failed_system_is_held(cli, copy_of):
    copy_of("old", BOTH), copy_of("new", BOTH, failed="b")
    assert statuses(cli) == (1, 1)


def test_results_beside_an_unfinished_rerun_are_never_a_pass(cli, copy_of):
    copy_of("old", BOTH), copy_of("new", BOTH)
    Path("new/.unfinished.jsonl").touch()
    assert statuses(cli) == (2, 2)
    assert "has not finished" in Path("results/compare-new/decision.json").read_text()


SYSTEMS = st.dictionaries(
    st.sampled_from(["a", "a:x=1", "b"]),
    st.sampled_from(["ease", "ials", "popularity"]),
    min_size=1,
)


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(SYSTEMS, SYSTEMS, st.integers(1, 3), st.sampled_from([None, None, "b"]))
def test_both_commands_give_one_status(cli, copy_of, old, changed, seeds, failed):
    copy_of("old", old, 2), copy_of("new", changed, seeds, failed)
    reported, compared = statuses(cli)
    assert reported == compared
    if failed in changed or len(changed) < len(old):
        assert reported != 0


def without_scores(frame, rows):
    return frame.assign(p=frame.p.mask(frame.id.isin(rows)))


@pytest.mark.parametrize("lacking", [(), range(20, 30)])
def test_runs_that_lack_different_scores_meet_on_the_rows_of_both(cli, judge, lacking):
    old = without_scores(scores(0.5, 1, 3000), lacking)
    new = without_scores(scores(0.1, 2, 3000), range(6))
    judge("old", old, "--user", "u"), judge("new", new, "--user", "u")
    done = cli("compare", "old", "new", "--baseline", "old", "--fail", "--out", "runs")
    assert done.status == 0 and "new lacks 6" in done.out
    old.assign(old=old.p, new=new.p).to_parquet("both.parquet")
    cli("compare", "both.parquet", "--baseline=old", "--candidate=new", "--user=u", "--out=file")
    runs, file = (pd.read_csv(f"{out}/comparison.csv") for out in ("runs", "file"))
    pd.testing.assert_frame_equal(runs, file)


def test_many_empty_scores_hold_a_run_and_other_labels_are_no_pair(cli, judge):
    frame = scores(0.1, 1, 3000)
    judge("old", frame), judge("new", without_scores(frame, range(100)))
    done = cli("report", "new", "--baseline", "old")
    assert done.status == 1 and "no score for 100 of 3,000" in done.out
    judge("other", without_scores(frame, range(6)).sample(frac=1, random_state=0))
    assert cli("report", "other", "--baseline", "old").status == 2


def test_a_run_is_held_for_the_users_whom_it_lost_though_it_gained_as_many(cli):
    truth = pd.DataFrame({"user": range(100), "item": 1})
    truth.to_csv("truth.csv", index=False)
    for name, lists in (("old", truth[2:]), ("new", truth[:-2])):
        lists.assign(rank=1).to_csv(f"{name}.csv", index=False)
        cli("judge", f"{name}.csv", "--truth", "truth.csv", "--out", name)
    done = cli("report", "new", "--baseline", "old")
    assert done.status == 1 and "2 users whom old serves: 98 and 99" in done.out


@pytest.mark.parametrize(("lacking", "status"), [(6, 0), (300, 2)])
def test_rows_left_out_for_a_third_system_are_not_passed_unchecked(cli, judge, lacking, status):
    systems = {
        "old": scores(0.5, 1, 3000),
        "new": scores(0.1, 2, 3000),
        "patchy": without_scores(scores(0.1, 3, 3000), range(lacking)),
    }
    stacked = pd.concat(frame.assign(model=name) for name, frame in systems.items())
    judge("run", stacked, "--by", "model", "--row", "id")
    done = cli("compare", "run", "--baseline", "old", "--candidate", "new", "--fail")
    assert done.status == status
    assert ("at least 300 of 3,000 rows" in " ".join(done.out.split())) == bool(status)


def test_the_baselines_empty_scores_do_not_excuse_those_of_a_third_system(cli, judge):
    systems = {
        "old": without_scores(scores(0.5, 1, 3000), range(120)),
        "new": scores(0.1, 2, 3000),
        "patchy": without_scores(scores(0.1, 3, 3000), range(200, 300)),
    }
    stacked = pd.concat(frame.assign(model=name) for name, frame in systems.items())
    judge("run", stacked, "--by", "model", "--row", "id")
    done = cli("compare", "run", "--baseline", "old", "--candidate", "new", "--fail")
    assert done.status == 2 and "at least 100 of 3,000 rows" in " ".join(done.out.split())
