import csv
import gzip
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbench.data.formats import delimited
from recbench.data.formats.cells import parse_labels, parse_numbers, parse_times
from recbench.data.formats.files import open_table
from recbench.errors import RecbenchError

CLEAN = "id,city\n007,Köln\n4e87,NA\n1.0,\n"
ROWS = {"id": ["007", "4e87", "1.0"], "city": ["Köln", "NA", ""]}


def saved(folder, content, name="table.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (CLEAN, {}),
        (CLEAN.rstrip(), {}),
        ("\ufeff" + CLEAN, {}),
        (CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", "|"), {}),
        (CLEAN.replace(",", ", "), {}),
        (CLEAN.replace(",", "~"), {"sep": "~"}),
        (CLEAN.replace(",", "\t"), {"sep": "tab"}),
        ("sep=;\n" + CLEAN.replace(",", ";"), {}),
        ("\n\n" + CLEAN + "\n,\n  \n", {}),
        (CLEAN.replace("\n", ",\n"), {}),
        (CLEAN.replace("id,city", ' id ,"city"'), {}),
        (CLEAN.replace("4e87", "id,city\n4e87"), {}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content, flags):
    assert open_table(saved(tmp_path, content), **flags).read().to_pydict() == ROWS


def test_gzip(tmp_path):
    packed = gzip.compress(CLEAN.encode())
    assert open_table(saved(tmp_path, packed, "a.csv.gz")).read().to_pydict() == ROWS
    with pytest.raises(RecbenchError, match="cut short"):
        open_table(saved(tmp_path, packed[:-12], "b.csv.gz")).read()


@given(st.lists(st.text('ab ,;"\né', min_size=1).map(lambda text: "x" + text), min_size=1))
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("csv") / "table.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("a", "b"), *zip(texts, texts, strict=True)])
    assert open_table(path).read().to_pydict() == {"a": texts, "b": texts}


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("", {}, "is empty"),
        (CLEAN.encode("cp1252"), {}, "--encoding"),
        (b"a,b\n" + b"1,2\n" * 9000 + b"\xe9,2\n", {}, "--encoding"),
        (CLEAN.encode("utf-16"), {}, "--encoding"),
        (CLEAN.encode("utf-16-le"), {}, "--encoding"),
        (CLEAN, {"encoding": "klingon"}, "not a text encoding"),
        (CLEAN, {"sep": "::"}, "one character"),
        ("a,a\n1,2\n", {}, "2 columns named 'a'"),
        ("a,b\n1,2\n\n1,2,3\n", {}, "line 4: expected 2 cells"),
        ('a,b\n1,2\n1,"2\n3,4\n', {}, "line 3: a quote is left open"),
        (b"PK\3\4....", {}, "workbook"),
        (b"PAR1....", {}, "cannot be read as Parquet"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, content, flags, message):
    with pytest.raises(RecbenchError, match=message):
        open_table(saved(tmp_path, content), **flags).read()


def test_an_absent_column_lists_those_found(tmp_path):
    with pytest.raises(RecbenchError, match=r"Did you mean 'city'\? Columns found: 'id', 'city'"):
        open_table(saved(tmp_path, CLEAN)).require("cty")


def test_a_column_is_found_whatever_its_case(tmp_path):
    table = open_table(saved(tmp_path, "ID,a,A\n1,2,3\n"))
    assert table.read(["id", "A"]).to_pydict() == {"id": ["1"], "A": ["3"]}
    assert table.columns == ["id", "a", "A"]


def test_a_bad_number_deep_in_a_file_is_traced_to_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    table = open_table(saved(tmp_path, 'a,n\n"two\nlines",1\n\n,\n' + "x,2\n" * 500 + "x,-\n"))
    with pytest.raises(RecbenchError, match="line 506: column 'n' holds '-'"):
        for start, batch in table.numbered():
            table.numbers(batch, "n", start)


def test_parquet_values_become_text(tmp_path):
    columns = {
        "id": [12_345_678_901_234.0, float("nan"), 0.5],
        "ok": [True, None, False],
        "tags": [[1, 2], None, []],
        "kind": pa.array(["a", None, "a"]).dictionary_encode(),
        "when": [datetime(1970, 1, 2)] * 3,
    }
    pq.write_table(pa.table(columns), tmp_path / "table")
    table = open_table(tmp_path / "table")
    assert table.read(["id", "ok", "tags", "kind"]).to_pydict() == {
        "id": ["12345678901234", "", "0.5"],
        "ok": ["true", "", "false"],
        "tags": ["1|2", "", ""],
        "kind": ["a", "", "a"],
    }
    assert table.lists == {"tags": "|"}
    assert table.times(table.read(), "when").tolist() == [86400] * 3


def test_labels():
    ones, zeros = ["1", "1.0", "+1", "TRUE", " Yes"], ["0", "-1", "0.0", "false", "NO"]
    assert parse_labels(pa.array(ones + zeros), "y").tolist() == [1] * 5 + [0] * 5


def test_numbers():
    found = parse_numbers(pa.array([" 1.5", "", "-2e3", "3,25", "0,125", "+.5"]), "n")
    np.testing.assert_array_equal(found, [1.5, np.nan, -2000, 3.25, 0.125, 0.5])


@pytest.mark.parametrize("word", ["NA", "NaN", "nan", "null", " NULL"])
def test_a_missing_number_as_other_programs_write_it(word):
    np.testing.assert_array_equal(parse_numbers(pa.array(["1", word]), "n"), [1, np.nan])
    with pytest.raises(RecbenchError, match="not a number"):
        parse_numbers(pa.array(["1", word]), "n", required=True)


def test_times():
    written = ["1970-01-02", "1970-01-02 00:00:01", "1970-01-02T01:00+01:00", "1970/01/02"]
    assert parse_times(pa.array(written), "t").tolist() == [86400, 86401, 86400, 86400]


@pytest.mark.parametrize(
    ("parse", "texts"),
    [
        *((parse_labels, ["1", bad]) for bad in ("2", "", "0.5")),
        *((parse_numbers, ["1", bad]) for bad in ("1,234", "inf", "n/a", "-", "5%")),
        *((parse_times, ["2024-01-01", bad]) for bad in ("01/02/2024", "", "now", "2024")),
        (parse_times, ["1700000000", "2024-01-01"]),
    ],
)
def test_an_unreadable_or_ambiguous_value_is_refused(parse, texts):
    with pytest.raises(RecbenchError, match="column 'c'") as refusal:
        parse(pa.array(texts), "c")
    assert refusal.value.row == 1
