import gzip
import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recbench.data.formats import json_lines
from recbench.data.formats.files import is_table, open_table
from recbench.data.sources import digests
from recbench.errors import RecbenchError
from recbench.store.cache import file_digest
from recbench.text import listed

PART = "a,b\n1,x\n"


@pytest.fixture
def folder(tmp_path):
    """Makes a folder from names and contents. Columns in a dict become a Parquet file."""

    def make(files, name="table"):
        for file, content in files.items():
            path = tmp_path / name / file
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, dict):
                pq.write_table(pa.table(content), path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return make


def stored(path):
    schema, batches = open_table(path).stored()
    return pa.Table.from_batches(batches, schema)


@pytest.mark.parametrize("part", [PART, {"a": [1], "b": ["x"]}, '{"a":1,"b":"x"}\n'])
def test_parts_are_read_and_leftovers_are_not(folder, capsys, part):
    parts = ["000000_0", "part.parquet/part-0", "export.000001", "2024/03/rows"]
    markers = ["_SUCCESS", ".000000_0.crc", "_started_1", "a.csv.metadata", "x_$folder$"]
    others = ["_temporary/0/part-1", "README.md", ".hidden.csv"]
    files = dict.fromkeys([*parts, *markers, *others, "old"], part)
    files |= {"_committed_1": json.dumps({"added": parts, "removed": ["old"]})}
    path = folder(files | {"empty": "", "empty.gz": gzip.compress(b"")})
    assert open_table(path).read().to_pydict() == {"a": ["1"] * 4, "b": ["x"] * 4}
    assert capsys.readouterr().err.endswith("table: .hidden.csv, README.md and _temporary.\n")
    assert len(digests(path)) == 4


def test_files_of_another_kind_are_reported(folder, capsys):
    path = folder({"a.csv": PART * 3, "b.csv": "a,b\n", "notes.txt": "x", "schema.json": "{}"})
    assert len(open_table(path).read()) == 3
    assert "notes.txt and schema.json" in capsys.readouterr().err


@pytest.mark.parametrize("part", ["a\n1\n", {"a": ["1"]}, '{"a":"1"}'])
def test_partitions_are_columns_as_written(folder, part):
    names = ["007", "__HIVE_DEFAULT_PARTITION__", "a%2Fb%3A c+d"]
    path = folder({f"site={name}/_the%20day=1.0/part": part for name in names})
    sites = ["007", None, "a/b: c+d"]
    assert stored(path).to_pydict() == {"a": ["1"] * 3, "site": sites, "_the day": ["1.0"] * 3}
    assert open_table(path).read(["SITE"])["SITE"].to_pylist() == ["007", "", "a/b: c+d"]
    assert open_table(path / "site=007").columns == ["a", "_the day"]


def test_parts_may_differ_by_missing_values(folder, capsys):
    nan = float("nan")
    path = folder(
        {
            "1": {"id": [7], "long": [2**62 + 1], "city": [None], "tags": [[]], "late": [True]},
            "2": {"long": [nan], "id": [8.0], "city": [nan], "tags": [None]},
            "3": {"id": [None], "long": [1], "city": ["Ulm"], "tags": [["a"]], "late": [None]},
        }
    )
    assert open_table(path).read().to_pydict() == {
        "id": ["7", "8", ""],
        "long": [str(2**62 + 1), "", "1"],
        "city": ["", "", "Ulm"],
        "tags": ["", "", "a"],
        "late": ["true", "", ""],
    }
    assert "2 has no 'late'" in capsys.readouterr().err
    assert stored(path).to_pydict() == {
        "id": [7, 8, None],
        "long": [2**62 + 1, None, 1],
        "city": [None, None, "Ulm"],
        "tags": [[], None, ["a"]],
        "late": [True, None, None],
    }


def test_a_copy_or_a_half_written_part_is_not_read_twice(folder, capsys):
    copies = {"a.csv.gz": gzip.compress(PART.encode()), "b.csv._COPYING_": PART, "c.csv.part": PART}
    path = folder({"a.csv": PART, "a.csv.1": "a,b\n2,y\n", **copies})
    assert open_table(path).read()["a"].to_pylist() == ["1", "2"]
    assert listed(copies) in " ".join(capsys.readouterr().err.split())


def test_a_flag_for_text_is_said_not_to_apply_to_parquet(folder, monkeypatch):
    notices = []
    monkeypatch.setattr("recbench.progress.notice", notices.append)
    path = folder({"1.parquet": {"a": [1]}})
    assert open_table(path).columns == open_table(path, sep=";").columns == ["a"]
    assert notices == [f"--sep and --encoding do not apply to {path}, which is Parquet."]


def test_parquet_parts_may_each_have_a_column_of_their_own(folder):
    both = {"a": [1], "b": [2]}
    path = folder({"1.parquet": both | {"old": [3]}, "2.parquet": both | {"new": [4]}})
    assert open_table(path).read(["old", "new"]).to_pydict() == {"old": ["3", ""], "new": ["", "4"]}


def test_an_id_is_the_same_in_a_part_that_pandas_wrote_with_a_gap(folder):
    path = folder({"1.csv": "id,v\n7,1.0\n", "2.csv": "v,id\n1.0,7.0\n2.0,\n"})
    assert open_table(path).read().to_pydict() == {"id": ["7", "7", ""], "v": ["1.0", "1.0", "2.0"]}


@pytest.mark.parametrize(
    ("files", "inside", "message"),
    [
        ({"_delta_log/0.json": "{}", "p": PART}, "", "Delta Lake .* plain Parquet"),
        ({"_delta_log/0.json": "{}", "k=1/p": PART}, "k=1", "Delta Lake"),
        ({"inner/_delta_log/0.json": "{}", "inner/p": PART}, "", "Delta Lake"),
        ({".hoodie/hoodie.properties": "", "p": PART}, "", "Hudi"),
        ({"metadata/v1.metadata.json": "{}", "data/p": PART}, "", "Iceberg"),
        ({"metadata/v1.metadata.json": "{}", "data/p": PART}, "data", "Iceberg"),
        ({"users.csv": "id,age\n1,2\n", "items.csv": "id,cost\n1,2\n"}, "", "not the parts of one"),
        (
            {"users": {"id": [1], "age": [2]}, "items": {"id": [1], "cost": [2]}},
            "",
            "not the parts",
        ),
        ({"u.jsonl": '{"id":1,"age":2}', "i.jsonl": '{"id":1,"cost":2}'}, "", "not the parts"),
        ({"a.csv.xz": b"\xfd7zXZ\0\0"}, "", "compressed in another way"),
        ({"000000_0": "1,x\n", "000001_0": "2,y\n"}, "", "--columns"),
        ({"train.csv": PART, "val.csv": PART}, "", "a split, train.csv and val.csv"),
        ({"_SUCCESS": ""}, "", "no CSV, JSON Lines or Parquet"),
        ({"1.parquet": {"a": [1]}, "2.parquet": b"PAR1\0"}, "", r"2\.parquet cannot be read"),
        ({"1.csv": PART, "2.csv.gz": gzip.compress(PART.encode(), mtime=0)[:-12]}, "", "cut short"),
    ],
)
def test_a_folder_that_is_no_plain_table_is_refused(folder, files, inside, message):
    with pytest.raises(RecbenchError, match=message):
        open_table(folder(files) / inside).read()


def test_a_split_is_not_a_table(folder):
    assert not is_table(folder({"train/part": PART, "test/part": PART}, "split"))
    assert not is_table(folder({"train.parquet": {"a": [1]}, "test.parquet": {"a": [2]}}, "typed"))
    assert is_table(folder({"train.txt": PART}, "alone"))
    assert is_table(folder({"split=train/part": PART, "split=test/part": PART}))


def test_a_bad_cell_is_traced_to_its_part(folder):
    table = open_table(folder({"k=1/p.csv": "y\n0\n1\n", "k=2/p.csv": "y\n1\n\n-1\n"}))
    with pytest.raises(RecbenchError, match=r"k=2/p\.csv, line 4: .* mix -1 and 0"):
        table.labels(table.read(), "y")
    assert table.empty_rows == 1


def test_digests_follow_what_is_read(folder):
    assert digests(folder({"k=1/p": PART}, "one")) != digests(folder({"k=2/p": PART}, "two"))
    path = folder({"b.parquet": {"a": [1]}, "a/a.parquet": {"a": [2]}, "._b.parquet": "x"})
    assert digests(path) == [file_digest(file) for file in sorted(path.rglob("*.parquet"))]


def test_parts_of_different_types_agree_on_their_ids(folder):
    nested = {"extra": [{"deep": 1}]}
    first = {"id": [7], "day": [date(2024, 3, 1)], **nested}
    path = folder(
        {"1": first, "2": {"id": [Decimal("7.00")], "day": [datetime(2024, 3, 1)], **nested}}
    )
    assert (
        open_table(path).read(["id", "day"]).to_pylist() == [{"id": "7", "day": "2024-03-01"}] * 2
    )


def test_a_json_part_keeps_the_rows_that_lack_every_key_asked_for(folder, monkeypatch):
    monkeypatch.setattr(json_lines, "BLOCK_CHARACTERS", 1)
    path = folder({"1": '{"a":1}\n{"a":2,"b":"x"}\n', "2": '{"a":3}\n'})
    assert open_table(path).read(["b"]).to_pydict() == {"b": ["", "x", ""]}
