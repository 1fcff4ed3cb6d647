import shutil
import subprocess
from pathlib import Path

import pytest
import reference

from recbench.benchmarks.leaderboard.report import build_report
from recbench.store.run_folder import RunFolder
from recbench.suites.file import read_suite

SUITE = """format_version = 1
[[study]]
benchmark = "safer"
data = "demo"
models = "popularity"
"""


def git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def runs(cli, tmp_path, monkeypatch):
    """In a repository with one small study. Gives the `recbench` commands that were called."""
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / reference.SUITE).write_text(SUITE)
    git("init"), git("config", "user.name", "test"), git("config", "user.email", "t@example.org")
    called, real = [], reference.call

    def call(*command):
        if command[0] == "git":
            real(*command)
        elif "recbench" in command:
            called.append(cli(*command[3:]).status)

    monkeypatch.setattr(reference, "ROOT", tmp_path)
    monkeypatch.setattr(reference, "call", call)
    monkeypatch.setattr("recbench.benchmarks.figures.draw", lambda run: [])
    return called


def test_a_committed_study_is_not_run_again_until_the_suite_asks_for_more(
    runs, tmp_path, monkeypatch
):
    reference.main(["safer-demo", "--commit"])
    names = {path.rpartition("safer-demo/")[2] for path in git("ls-files").split()}
    assert {"records.jsonl", "recbench-manifest.json"} <= names
    assert not any("/" in name or name.startswith(".") for name in names)
    shutil.rmtree(tmp_path / reference.RUNNING)
    monkeypatch.setattr("recbench.runs.plan.CELL_CODE", "after git pull")
    reference.main(["safer-demo", "--commit"])
    assert runs == [0] and len(git("log", "--oneline").splitlines()) == 1
    (tmp_path / reference.SUITE).write_text(SUITE + "seeds = 2\n")
    reference.main(["safer-demo"])
    assert runs == [0, 0]


def test_the_published_records_are_smaller_and_give_the_same_leaderboard(tmp_path):
    run, place = tmp_path / "run", tmp_path / "published"
    shutil.copytree(Path(__file__).parents[1] / "runs/format-2-excerpts/safer-ml-100k", run)
    RunFolder(run).write(whole := RunFolder(run).read())
    reference.publish(run, place)
    sizes = [RunFolder(folder).records_file.stat().st_size for folder in (run, place)]
    assert sizes[1] < sizes[0]
    first, second = (build_report([own]) for own in (whole, RunFolder(place).read()))
    assert first.verdict == second.verdict and first.sheets[0] == second.sheets[0]
    for one, other in zip(first.sheets[1].rows, second.sheets[1].rows, strict=True):
        assert tuple(one) == tuple(
            pytest.approx(v, rel=1e-3) if type(v) is float else v for v in other
        )


def test_the_published_records_do_not_say_who_is_in_a_tail(cli, no_figures):
    assert cli("safer", "--data=demo", "--models=popularity,ease", "--out=run").status == 0
    reference.publish(Path("run"), Path("published"))
    for folder, has_members in (("run", True), ("published", False)):
        records = RunFolder(Path(folder)).read().records
        assert {"tail members" in record.plot for record in records} == {has_members}
        assert cli("report", folder, "--out", f"{folder}-report").status == 0
        page = Path(f"{folder}-report/report.html").read_text("utf-8")
        assert ("Overlap of the tails" in page) == has_members


def test_a_study_with_a_failed_cell_is_not_published(runs, tmp_path, monkeypatch):
    monkeypatch.setattr("recbench.benchmarks.safer.Safer.predict", lambda *_: 1 / 0)
    with pytest.raises(SystemExit, match="1 of its cells failed"):
        reference.main(["safer-demo"])
    assert not (tmp_path / reference.PUBLISHED).exists()


def test_each_published_study_is_as_the_suite_asks(tmp_path, monkeypatch):
    monkeypatch.setenv("RECBENCH_DATA", str(tmp_path))
    entries = {e.folder: e for e in read_suite(reference.ROOT / reference.SUITE, only=()).entries}
    for file in (reference.ROOT / reference.PUBLISHED).glob("*/run.json"):
        assert reference.lacks(entries[file.parent.name], file.parent) == "", file


def test_the_published_commands_need_no_other_studys_data(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("RECBENCH_DATA", str(tmp_path))
    suite = read_suite(reference.ROOT / reference.SUITE, ["safer-ml-1m"])
    assert list(filter(suite.runs, suite.folders)) == ["safer-ml-1m"]
    reference.main([])
    assert "done   selective-frappe-rebuilt" in capsys.readouterr().out
