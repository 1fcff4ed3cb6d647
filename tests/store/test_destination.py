import shutil
import stat
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recbench.errors import RecbenchError
from recbench.store import destination, ownership
from recbench.store.destination import check_file, check_folder, claim, is_current, publish
from recbench.store.files import atomic, write_text

REFERENCE = Path(__file__).parents[2] / "results" / "reference"
FORMAT_1 = Path(__file__).parents[1] / "runs" / "format-1" / "runs"
CELL = f"{'0a' * 10}.parquet"
SAFER, OTHER = ("safer", "demo"), ("selective", "demo")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(name, text="the user's own"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return Path(name)


def contents(folder):
    files = (
        path for path in Path(folder).rglob("*") if path.is_file() and ".lock" not in path.name
    )
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def out():
    """A finished study of safer on demo."""
    folder = Path(shutil.copytree(FORMAT_1 / "safer-demo", "work/out"))
    with claim(folder, SAFER):
        publish(folder, {"metrics.csv": b"1", "tail.png": b"2"}, "source")
        for name in (f"rows/{CELL}", f"predictions/{CELL}", ".unfinished.jsonl"):
            put(folder / name, name)
    return folder


@pytest.mark.parametrize("text", ["the user's own", '{"benchmark": "safer"}'])
def test_a_users_file_under_any_name_that_recbench_writes_is_refused(text):
    for number, name in enumerate((*destination.EVERYTHING, f"rows/{CELL}", ".lock")):
        file = put(Path(str(number), name.replace("*", "x")), text)
        with pytest.raises(RecbenchError, match=file.name), claim(Path(str(number)), SAFER):
            pass
        assert [path for path in Path(str(number)).rglob("*") if path.is_file()] == [file]
        assert file.read_text() == text


def test_only_the_names_that_a_command_writes_stop_it(out):
    put(out / "drift.csv")
    put(out / "rows" / "mine.parquet")
    check_folder(out, names=destination.RUN)
    with pytest.raises(RecbenchError, match=r"drift\.csv"):
        publish(out, {"drift.csv": b""})


def test_a_checkout_without_hidden_files_is_known_by_its_content():
    for folder in (path.parent for path in REFERENCE.glob("*/run.json")):
        assert ownership.study_files(folder) >= set(contents(folder))
    copy = Path(shutil.copytree(REFERENCE / "safer-ml-1m", "copy"))
    put(copy / "report.html", "<!doctype html>\n<html la")
    put(copy / "run.json", "")
    check_folder(copy)
    assert ownership.study_in(copy) is None


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_file_saved_over_an_output_is_kept_and_a_damaged_output_is_not(is_listed):
    copy = Path(shutil.copytree(REFERENCE / "safer-ml-1m", "copy"))
    whole = {name: content for name, content in contents(copy).items() if name[0] != "."}
    if is_listed:
        publish(copy, {n: content for n, content in whole.items() if n not in ownership.RECORDS})
    page = '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8"></head></html>'
    users = {".html": page, ".json": '{"lr": 1}', ".jsonl": '{"lr": 1}', ".md": "# Our models"}
    for name, content in whole.items():
        file = put(copy / name, users.get(Path(name).suffix, "model,auc\nmine,0.7\n"))
        with pytest.raises(RecbenchError, match=f"did not write {file}"):
            check_folder(copy)
        for damaged in (b"", content[:9], content[:-200], content.replace(b"0.3", b"0.9")):
            file.write_bytes(damaged)
            if is_listed or file.suffix != ".png":
                check_folder(copy)
        file.write_bytes(content)


def test_overwrite_spares_a_file_saved_over_an_output(out):
    mine = put(out / "metrics.csv")
    with claim(out, ("drift", "demo"), overwrite=True, names=["drift.csv"]):
        assert set(contents(out)) == {mine.name, ownership.STUDY_FILE}


def test_a_report_is_known_by_its_page_and_a_lone_table_is_the_users():
    ignored = shutil.ignore_patterns("*.json*")
    copy = Path(shutil.copytree(REFERENCE / "safer-ml-1m", "copy", ignore=ignored))
    check_folder(copy)
    assert ownership.study_in(copy) == ("report", "") and not ownership.holds_run(copy)
    (copy / "report.html").unlink()
    with pytest.raises(RecbenchError, match=r"metrics\.csv"):
        check_folder(copy)


@pytest.mark.parametrize("spelling", ["work/out", "link", "."])
def test_another_study_is_moved_whole_and_the_users_files_stay(out, spelling, monkeypatch, capsys):
    out, study = out.absolute(), contents(out)
    users = [put(out / name).relative_to(out).as_posix() for name in ("a.txt", "rows/b.parquet")]
    Path("link").symlink_to(out)
    if spelling == ".":
        monkeypatch.chdir(out)
    with claim(Path(spelling), OTHER):
        assert set(contents(out)) == {*users, ownership.STUDY_FILE}
    assert contents(out.with_name("out.safer-demo")) == study
    assert "out.safer-demo" in capsys.readouterr().err


def test_the_same_study_stays_and_overwrite_deletes_another(out):
    before = contents(out)
    with claim(out, SAFER, overwrite=True):
        assert contents(out) == before
    put(out / "notes.txt")
    with claim(out, OTHER, overwrite=True):
        assert set(contents("work")) == {"out/notes.txt", f"out/{ownership.STUDY_FILE}"}


def test_a_name_that_is_not_utf_8_is_the_same_study_as_its_stored_form():
    for name in ("caf\\xe9", "caf\udce9"):
        with claim(Path("out"), ("safer", name)):
            put("out/.unfinished.jsonl", "")
    assert list(Path().iterdir()) == [Path("out")]


def test_begun_studies_each_get_a_place_of_their_own():
    for number, study in enumerate([SAFER, OTHER, SAFER, OTHER]):
        with claim(Path("out"), study):
            put("out/.unfinished.jsonl", str(number))
    moved = {path.parent.name: path.read_text() for path in Path().glob("out.*/.unfinished.jsonl")}
    assert moved == {"out.safer-demo": "0", "out.selective-demo": "1", "out.safer-demo.2": "2"}


def test_a_move_that_fails_is_undone(out, monkeypatch):
    def move(old, new):
        if old.name == "run.json":
            raise KeyboardInterrupt
        old.rename(new)

    before = contents(out)
    monkeypatch.setattr(shutil, "move", move)
    with pytest.raises(KeyboardInterrupt), claim(out, OTHER):
        pass
    assert contents(out) == before


def test_one_command_writes_at_a_time(out):
    with claim(out, SAFER), pytest.raises(RecbenchError, match="Another run"), claim(out, OTHER):
        pass
    assert ownership.study_in(out) == SAFER


def test_no_input_is_replaced_moved_or_swallowed(out):
    Path("soft.csv").symlink_to(out / "metrics.csv")
    Path("hard.csv").hardlink_to(out / "metrics.csv")
    for source in (out / "metrics.csv", "soft.csv", "hard.csv", out / "rows", out):
        with pytest.raises(RecbenchError, match="the input"):
            check_folder(out, [source], study=OTHER)
    with pytest.raises(RecbenchError, match="inside the input"):
        check_folder(Path("parts/results"), [put("parts/0.csv").parent])
    with pytest.raises(RecbenchError, match="inside the input"):
        check_folder(Path("shards/results"), [put("shards/train-00000-of-00002.parquet").parent])
    check_folder(Path("split/results"), [put("split/train.csv").parent, None, "ml-1m"])
    check_folder(out, [put(out / "log.csv")], study=OTHER)
    check_folder(out / "comparison", [out])


def test_a_file_may_be_replaced_unless_it_is_an_input():
    part = put("parts/0.csv")
    Path("soft.csv").symlink_to(part)
    Path("hard.csv").hardlink_to(part)
    for source in (part, part.parent):
        for spelling in ("soft.csv", "hard.csv", "parts/../parts/0.csv"):
            with pytest.raises(RecbenchError, match="the input"):
                check_file(Path(spelling), [source])
    with pytest.raises(RecbenchError, match="inside the input"):
        check_file(Path("parts/new.csv"), [part.parent])
    check_file(put("other.csv"), [part])


def test_an_unwritable_place_is_refused_and_a_check_makes_nothing():
    put("file")
    Path("loop").symlink_to("loop")
    for folder in ("file", "file/inner", "loop", "loop/inner"):
        with pytest.raises(RecbenchError, match="--out"):
            check_folder(Path(folder))
        with pytest.raises(RecbenchError, match="--out"):
            check_file(Path(folder, "scores.csv"))
    check_folder(Path("new/inner"))
    assert not Path("new").exists()


def test_publishing_mends_damage_and_removes_only_untouched_outdated_files(out):
    assert is_current(out, "source") and not is_current(out, "another")
    put(out / "metrics.csv", "benchmark,data")
    assert not is_current(out, "source")
    publish(out, {"metrics.csv": b"3", "edited.png": b"4"})
    put(out / "edited.png")
    publish(out, {"metrics.csv": b"5"})
    assert (out / "metrics.csv").read_bytes() == b"5"
    assert [path.name for path in out.glob("*.png")] == ["edited.png"]


def test_a_replaced_file_keeps_its_permissions_and_its_link():
    put("target").chmod(0o640)
    Path("link").symlink_to("target")
    write_text(Path("link"), "new")
    assert Path("link").is_symlink() and Path("target").read_text() == "new"
    assert stat.S_IMODE(Path("target").stat().st_mode) == 0o640


def test_pyarrow_takes_no_colon_for_a_uri():
    folder = "run-10:30"
    with atomic(Path(folder, "rows.parquet")) as file:
        pq.write_table(pa.table({"a": [1]}), file)
    assert Path(folder, "rows.parquet").read_bytes().startswith(b"PAR1")
