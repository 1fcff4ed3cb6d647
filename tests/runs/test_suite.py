import errno
import shutil
from pathlib import Path

import pyarrow.parquet
import pytest

from recbench.runtime import Runtime
from recbench.store.run_folder import RunFolder
from recbench.store.trials import read_searches
from recbench.suites.file import read_suite

FORMAT_1 = Path(__file__).parent / "format-1"
SHIPPED = sorted((Path(__file__).parents[2] / "benchmarks").glob("*.toml"))
GOOD = 'format_version = 1\n[[study]]\nbenchmark = "safer"\ndata = "demo"\n'
SECOND = GOOD + "[[study]]\n"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_shipped_suites_are_valid(path, tmp_path, monkeypatch):
    for folder in ("frappe-rebuilt",):
        (tmp_path / folder).mkdir()
    monkeypatch.setenv("RECBENCH_DATA", str(tmp_path))
    entries = read_suite(path).entries
    assert entries and str(tmp_path) not in repr(entries)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format_version = ", "not valid TOML"),
        ("seeds = 2", "format_version = 1"),
        ("format_version = 2\nnovelty = 1", "Upgrade recbench"),
        ("format_version = 1", "no [[study]]"),
        ("seed = 2\n" + GOOD, "Did you mean 'seeds'"),
        ("threads = 0\n" + GOOD, "threads=0"),
        ('plugins = "absent.py"\n' + GOOD, "There is no file"),
        (GOOD + "seeds = true", "seeds=True"),
        (GOOD + "alpha = [0.3, 2]", "alpha=2"),
        (GOOD + 'name = "../up"', "name=../up"),
        (GOOD + 'model = "ials"', "Did you mean 'models'"),
        (GOOD + 'models = "ials:dims=3"', "Did you mean 'dim'"),
        (SECOND + 'benchmark = "safe"\ndata = "demo"', "study 2: Unknown benchmark"),
        (SECOND + 'benchmark = "ood"', "It needs data"),
        (SECOND + 'benchmark = "ood"\ndata = "ml1m"', "Did you mean 'ml-1m'"),
        (SECOND + 'benchmark = "ood"\ndata = "absent.csv"', "There is no file or folder"),
        (SECOND + 'benchmark = "ood"\ndata = { source = "demo", lable = "y" }', "'label'"),
        (SECOND + 'benchmark = "safer"\ndata = "demo"', "Two runs would write to safer-demo"),
    ],
)
def test_a_faulty_suite_is_refused_before_data_loads(cli, tmp_path, cold_cache, text, message):
    (tmp_path / "suite.toml").write_text(text)
    finished = cli("run", "suite.toml")
    assert finished.status == 2
    assert message in finished.err
    assert not cold_cache.exists()
    assert not (tmp_path / "results").exists()


def test_a_suite_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "plain.toml").write_text(GOOD)
    (tmp_path / "windows.toml").write_text(GOOD, "utf-8-sig", newline="\r\n")
    assert read_suite(tmp_path / "windows.toml") == read_suite(tmp_path / "plain.toml")


def test_a_dry_run_lists_what_is_left_and_a_repeat_runs_nothing(lab, cli, monkeypatch):
    whole = lab.suite.read_text()
    assert cli("run", lab.suite, "--dry-run").out.endswith("8 cells: 0 done, 8 to do.\n")
    assert not (lab.folder / "results").exists()
    lab.suite.write_text(whole.rpartition("[[study]]")[0].replace("seeds = 4", "seeds = 2"))
    assert cli("run", lab.suite).status == 0
    first = contents(lab.folder / "results")
    monkeypatch.setattr("recbench.runs.plan.hardware", lambda runtime: {"cpu": "Another"})
    monkeypatch.setattr("recbench.runs.plan.versions", lambda: {"torch": "99"})
    assert cli("run", lab.suite, "--quiet").status == 0
    assert contents(lab.folder / "results") == first
    assert lab.lines("fits") == ["0", "1"]

    lab.suite.write_text(whole)
    listing = cli("run", lab.suite, "--dry-run").out
    assert "  done   probe, seed 1\n  to do  probe, seed 2\n" in listing
    assert listing.endswith("8 cells: 2 done, 6 to do.\n")


def test_two_runs_share_a_cold_cache_whose_damage_is_then_mended(
    lab, cli, cold_cache, serial_metrics
):
    other = lab.run(out="a")
    lab.wait_for(cold_cache.exists)  # it has started, and is about to encode the data
    assert cli("run", lab.suite, "--out", "b").status == 0
    assert other.wait() == 0, lab.lines("log")
    assert lab.metrics("a") == lab.metrics("b") == serial_metrics

    for path in cold_cache.glob("*/*/*"):
        if path.name != "manifest.json":
            path.write_bytes(bytes(path.stat().st_size))
    assert lab.run(out="c").wait() == 0, lab.lines("log")
    assert any("Rebuilding the damaged" in line for line in lab.lines("log"))
    assert lab.metrics("c") == serial_metrics


def test_a_full_disk_leaves_earlier_results_whole(lab, cli, monkeypatch):
    safer_only = lab.suite.read_text().rpartition("[[study]]")[0]
    lab.suite.write_text(safer_only.replace("seeds = 4", "seeds = 1"))
    cli("run", lab.suite, "--out", "out")
    before = contents(lab.folder / "out")

    def half_write(table, stream):
        stream.write(b"PAR1")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(pyarrow.parquet, "write_table", half_write)
    lab.suite.write_text(safer_only)
    finished = cli("run", lab.suite, "--out", "out")
    assert (finished.status, "The disk is full" in finished.err) == (2, True)
    assert before.items() <= contents(lab.folder / "out").items() and len(before) > 5
    assert RunFolder(lab.folder / "out/safer-demo").is_unfinished


# The files in format-1/ were written by the first release. Never regenerate them.


def test_a_format_1_suite_still_opens():
    suite = read_suite(FORMAT_1 / "suite.toml")
    studies = suite.studies(Runtime(), Path("out"), "")
    assert [(study.out.name, study.seeds) for study in studies] == [
        ("selective-demo", 1),
        ("ood-demo", 1),
        ("active-demo", 1),
        ("safer-demo", 3),
        ("own-log.csv", 1),
    ]
    assert studies[2].benchmark.step_size == 2000
    assert Path(studies[4].data.source) == (FORMAT_1 / "log.csv").resolve()


def test_format_1_runs_still_give_their_metrics(cli, tmp_path):
    shutil.copytree(FORMAT_1 / "runs", tmp_path / "runs")
    assert cli("report", "runs", "--baseline", "runs", "--out", "report").status == 0
    expected = set((FORMAT_1 / "metrics.csv").read_text().splitlines())
    assert len(expected) > 50
    assert expected <= set((tmp_path / "report/metrics.csv").read_text().splitlines())


def test_a_format_1_tuning_file_keeps_its_trials_when_more_are_added(cli, tmp_path):
    pytest.importorskip("optuna")
    shutil.copytree(FORMAT_1.with_name("format-1-tuning"), tmp_path / "out")
    before = read_searches(tmp_path / "out/tuning.json").trials
    log = "--data", FORMAT_1 / "log.csv", "--user", "user", "--item", "item"
    assert cli("tune", *log, "--models", "ease", "--trials", 2, "--out", "out").status == 0
    after = read_searches(tmp_path / "out/tuning.json").trials
    assert [len(trials) for trials in before.values()] == [3]
    assert len(after) == 2 and before.items() <= after.items()


# The files in format-2/ were written by release 0.2.0. Never regenerate them either.


def test_a_format_2_run_still_gives_its_metrics_intervals_and_choices(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("recbench.benchmarks.figures.draw", lambda run: [])
    stored = FORMAT_1.with_name("format-2")
    assert read_suite(stored / "suite.toml").entries[0].benchmark.tune == 2
    assert len(read_searches(stored / "safer-demo/tuning.json").trials) == 1
    done = cli("report", stored, "--baseline", stored, "--out", "report")
    written = Path("report/leaderboard.md").read_text("utf-8")
    assert done.status == 0 and "paired t-test" in written and "Chosen for ease" in written
    expected = set((stored / "metrics.csv").read_text().splitlines())
    assert len(expected) > 20
    assert expected <= set((tmp_path / "report/metrics.csv").read_text().splitlines())


def test_a_format_3_run_still_gives_its_metrics_and_intervals(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("recbench.benchmarks.figures.draw", lambda run: [])
    stored = FORMAT_1.with_name("format-3")
    assert len(read_suite(stored / "suite.toml").entries) == 2
    assert cli("report", stored, "--baseline", stored, "--out", "report").status == 0
    assert "paired t-test" in Path("report/leaderboard.md").read_text("utf-8")
    expected = set((stored / "metrics.csv").read_text().splitlines())
    assert len(expected) > 20
    assert expected <= set((tmp_path / "report/metrics.csv").read_text().splitlines())


def test_only_runs_the_named_entry_and_leaves_the_suites_report(cli, monkeypatch):
    monkeypatch.setattr("recbench.benchmarks.figures.draw", lambda run: [])
    other = 'name = "other"\nbenchmark = "safer"\ndata = "demo"\nmodels = "popularity"\n'
    Path("suite.toml").write_text(SECOND + other)
    done = cli("run", "suite.toml", "--only", "other-demo", "--out", "out")
    assert done.status == 0 and "Popularity" in done.out
    assert [path.name for path in Path("out").iterdir()] == ["other-demo"]
    refused = cli("run", "suite.toml", "--only", "othr-demo")
    assert refused.status == 2 and "other-demo" in refused.err


@pytest.mark.parametrize(
    ("entry", "folder"),
    [
        ('[[study]]\nbenchmark = "safer"\ndata = "absent"', "safer-absent"),
        ('[[study]]\nbenchmark = "safer"\ndata = "logs/absent.csv"', "safer-absent.csv"),
        ('[[drift]]\nreference = "absent.csv"\nnew = "absent-too.csv"', "drift-absent-too"),
    ],
)
def test_only_needs_the_files_of_the_named_entries_alone(cli, entry, folder):
    Path("suite.toml").write_text(GOOD + entry)
    listed = cli("run", "suite.toml", "--only", "safer-demo", "--dry-run")
    assert listed.status == 0 and "absent" not in listed.out
    for flags in (), ("--only", folder):
        refused = cli("run", "suite.toml", "--dry-run", *flags)
        assert refused.status == 2 and "absent" in refused.err and "entry" not in refused.err
