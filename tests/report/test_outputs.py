import csv
import io
import re
import subprocess
import sys
from html import unescape

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from recbench.benchmarks.leaderboard.outputs import write_outputs
from recbench.benchmarks.leaderboard.report import build_report
from recbench.report import output
from recbench.report.formats import latex, terminal
from recbench.store.run_folder import RunFolder

pytestmark = pytest.mark.pictures

AWKWARD = ("=1+1", "<b>", "a|b", "$x^$", "[red]x", "_a_ *b* `c`", r"\d &amp;", "日本")
TEXT_FILES = {"leaderboard.md", "leaderboard.csv", "leaderboard.tex", "metrics.csv", "report.html"}


def names(folder, pattern="*.png"):
    return {path.name for path in folder.glob(pattern)}


def on_terminal(run, width):
    console = Console(file=io.StringIO(), width=width)
    terminal.show(build_report([run]), console)
    return console.file.getvalue()


@pytest.fixture(scope="module")
def awkward(make, tmp_path_factory):
    run = make.selective(methods=AWKWARD, model="../$m^$", name="<i>$^$", points=30)
    folder = tmp_path_factory.mktemp("awkward")
    write_outputs(run, folder)
    return run, folder


def test_names_stay_text_in_markdown_and_html(awkward):
    _, folder = awkward
    parser = MarkdownIt("commonmark", {"html": True}).enable("table")
    rendered = parser.render((folder / "leaderboard.md").read_text("utf-8"))
    for html in rendered, (folder / "report.html").read_text("utf-8"):
        cells = re.findall(r"<tr[^>]*>\s*<t[dh][^>]*>(.*?)</t[dh]>", html, re.DOTALL)
        assert set(AWKWARD) <= {unescape(re.sub("<[^>]*>", "", cell)).strip() for cell in cells}
        assert "<i>$" not in html


def test_names_stay_text_in_latex_and_on_a_terminal(awkward):
    run, folder = awkward
    assert latex.escape(r"$x^$ a|b \d_%") == (
        r"\$x\textasciicircum{}\$ a\textbar{}b \textbackslash{}d\_\%"
    )
    assert r"{[}red{]}x &" in (folder / "leaderboard.tex").read_text("utf-8")
    assert all(name in on_terminal(run, 100) for name in AWKWARD)


def test_programs_get_exact_names_and_spreadsheets_no_formula(awkward):
    run, folder = awkward
    metrics = pd.read_csv(folder / "metrics.csv")
    assert ",".join(metrics) == "benchmark,dataset,model,method,setting,seed,metric,value"
    assert tuple(output.frame(build_report([run])).method.unique()) == AWKWARD
    assert tuple(metrics.method.unique()) == ("'=1+1", *AWKWARD[1:])
    with (folder / "leaderboard.csv").open(encoding="utf-8") as file:
        first = next(csv.DictReader(file))
    assert (first["method"], first["caveat"]) == ("'=1+1", "simulated")
    assert float(first["AUC-90 low"]) == pytest.approx(float(first["AUC-90"]) - 30, abs=0.1)


def test_names_cannot_break_a_figure_or_leave_the_folder(awkward):
    assert names(awkward[1]) == {"auc-coverage.png", "tsne-m.png"}
    assert TEXT_FILES | {"selective-table.csv"} <= names(awkward[1], "*")


@pytest.mark.parametrize("width", [60, 80, 100])
def test_no_number_is_cut_on_a_terminal(make, width):
    long_name = "pru:m=5:ridge=1e-4:cap=3:penalty=0.01"
    for run in make.selective(methods=(long_name, "count")), make.safer({"ials": 0.4, "ease": 0.3}):
        shown = on_terminal(run, width)
        assert max(map(len, shown.splitlines())) <= width
        assert "…" not in shown
        for row in build_report([run]).tables[0].rows:
            assert all(cell.text + cell.marks in shown.split() for cell in row.cells[1:])


def test_figures_are_small_and_outdated_ones_go(make, tmp_path):
    (tmp_path / "mine.png").write_bytes(b"the user's own")
    for run, figures in (
        (make.active({"pru": [[0.6, 0.7]] * 2}), {"learning-curves-deepfm.png"}),
        (make.safer({"safer2": 0.4, "ials": 0.38, "ease": 0.1}), {"tail.png", "training-time.png"}),
        (make.ood({"pru": 0.6}), set()),
    ):
        write_outputs(run, tmp_path)
        assert names(tmp_path) == figures | {"mine.png"}
        assert all((tmp_path / figure).stat().st_size < 150_000 for figure in figures)


@pytest.mark.parametrize("benchmark", ["selective", "ood", "active", "safer"])
def test_a_run_of_failures_still_has_a_leaderboard(make, tmp_path, benchmark):
    write_outputs(make.run(benchmark, [make.record("pru", error="it diverged")]), tmp_path)
    assert "PRU (failed)" in (tmp_path / "leaderboard.md").read_text("utf-8")


def test_a_damaged_output_is_written_again(make, tmp_path):
    run = make.ood({"pru": 0.6})
    write_outputs(run, tmp_path)
    whole = (tmp_path / "metrics.csv").read_bytes()
    (tmp_path / "metrics.csv").write_bytes(whole.replace(b"0.6", b"0.9"))
    write_outputs(run, tmp_path)
    assert (tmp_path / "metrics.csv").read_bytes() == whole


def test_an_unchanged_run_loads_no_heavy_library(awkward):
    run, folder = awkward
    RunFolder(folder / ".run").write(run)
    script = """
import sys, pathlib
from recbench.benchmarks.leaderboard.outputs import write_outputs
from recbench.store.run_folder import RunFolder
folder = pathlib.Path(sys.argv[1])
write_outputs(RunFolder(folder / ".run").read(), folder)
assert not {"matplotlib", "torch", "pandas", "jinja2"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, folder], check=True)
