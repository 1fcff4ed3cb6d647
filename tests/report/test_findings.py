import math
import re

import pytest

from recbench.errors import RecbenchError
from recbench.report.findings import Bar, Bars, Findings, Grid, Line, Listing, Sheet, Square
from recbench.runs.questions import Asking, answer

ODD = "=<b>[red]*a*|\x1b"


def findings(lines=1):
    return Findings(
        title=ODD,
        verdict=ODD,
        tone="bad",
        sheet=Sheet("drift.csv", {"a": str, "b": float, "c": bool}, [(ODD, math.nan, True)]),
        figures=[
            Bars(ODD, ODD, [Bar(ODD, -1, ODD, "bad", (-math.inf, 1))], line=1),
            Grid(ODD, ODD, {ODD: [Square(ODD, 1)]}, ODD, ODD),
        ],
        listings=[Listing(ODD, [ODD, "n"], [Line([ODD, "007"])] * lines, ["n"])],
        notes=[ODD],
        method=[ODD],
    )


def test_users_text_stays_text_in_every_form(capsys, monkeypatch):
    assert "<b>" not in findings().page(ODD)
    assert not re.search(r"<b>|(?<!\\)\[|\x1b", findings().markdown())
    assert findings().csv() == f"a,b,c\r\n'{ODD},,true\r\n"
    assert findings().frame().a[0] == ODD
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    findings().show()
    printed = capsys.readouterr().out
    assert (printed.count(ODD[:-1]), ODD in printed) == (5, False)


def test_a_long_table_is_cut_in_print_and_says_where_the_rest_is():
    assert findings(45).markdown().count("007") == 40
    assert "5 more are in drift.csv" in findings(45).markdown()
    assert findings(45).page().count(">007<") == 45


def test_bars_share_one_scale_and_an_endless_interval_stops_at_the_edge():
    bars = findings().figures[0]
    assert [bars.place(value) for value in (-math.inf, -1, 0, 1)] == [1, 1, 50, 99]


def test_a_users_file_in_the_folder_is_refused_before_any_work(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(RecbenchError, match="did not write"):
        answer("drift", [tmp_path / "new.csv"], Asking(out=tmp_path), pytest.fail)
    assert (tmp_path / "report.html").read_text() == "mine"
