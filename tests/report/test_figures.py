"""Figures show what their captions say, can be told apart, and come as PNG, PDF and CSV."""

import io
import shutil
import subprocess
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

from recbench.benchmarks.figures import draw, moons, summary
from recbench.benchmarks.figures.looks import COLOURS, line_styles
from recbench.benchmarks.moons import Surface
from recbench.benchmarks.seed_means import SeedMean
from recbench.evaluation.metrics.base import metric_of
from recbench.registry import entries
from recbench.report import output, reliability, style
from recbench.report.figures import Picture
from recbench.report.model import Report
from recbench.report.tables import Sheet

pytestmark = pytest.mark.pictures

BINS = {
    "predicted": [0.01, 0.1],
    "observed": [0.02, 0.1],
    "observed low": [0.0, 0.08],
    "observed high": [0.03, 0.12],
}


class Undrawn:
    def __init__(self, figure, name, *, caption, columns, points, remark="", title):
        self.figure, self.name, self.caption = figure, name, f"{caption} {remark}"
        self.points = pd.DataFrame(points, columns=list(columns))


@pytest.fixture
def undrawn(monkeypatch):
    """Gives a run's figures by name, as Matplotlib holds them."""
    monkeypatch.setattr(style, "picture", Undrawn)
    return lambda run: {picture.name: picture for picture in draw(run)}


def whiskers(picture):
    lines = [line for line in picture.figure.axes[0].lines if line.get_marker() == "_"]
    return np.reshape([line.get_ydata() for line in lines], (-1, 3))[:, :2]


def surface():
    axis = np.linspace(0, 1, 5)
    rightwards = np.tile(axis, (5, 1))
    return Surface("clean", "pru", axis, axis, rightwards, np.ones((2, 2)) / 2, np.arange(2))


def test_coverage_whiskers_are_the_tables_intervals_of_the_gain(make, undrawn):
    run = make.selective(seeds=3, methods=("pru",), points=10)
    picture, seeds = undrawn(run)["auc coverage"], run.records[1:]
    gains = [metric_of(m) for m in seeds[0].measures if m.metric == "delta_auc_bps"]
    intervals = np.array([SeedMean.of(gain, seeds).interval for gain in reversed(gains)])
    assert (whiskers(picture) - 0.75) * 10_000 == pytest.approx(intervals)
    assert "change from full coverage, over the test sample and the seeds" in picture.caption
    assert picture.points[["low", "high"]].dropna().to_numpy() == pytest.approx(whiskers(picture))
    line = picture.figure.axes[0].lines[0]
    assert picture.points[["coverage", "auc"]].to_numpy() == pytest.approx(line.get_xydata())


def test_a_run_without_rows_gets_students_interval_and_says_seeds_alone(make, undrawn):
    curves = np.array([[0.60, 0.70], [0.61, 0.73], [0.63, 0.71]])
    (picture,) = undrawn(make.active({"pru": curves.tolist()})).values()
    ends, expected = whiskers(picture), stats.t.interval(0.95, 2, curves.mean(0), stats.sem(curves))
    # An AUC's interval leans a little away from 1, and keeps its width.
    assert ends == pytest.approx(np.transpose(expected), abs=2e-3)
    assert np.diff(ends).ravel() == pytest.approx(expected[1] - expected[0], rel=0.01)
    assert "95% intervals over seeds alone" in picture.caption


def test_one_seed_without_rows_gets_no_whisker(make, undrawn):
    (picture,) = undrawn(make.active({"pru": [[0.6, 0.7]]})).values()
    assert not len(whiskers(picture))
    assert "No interval" in picture.caption


def test_the_tail_is_the_model_minus_ials_in_the_tables_unit(make, undrawn):
    points = undrawn(make.safer({"safer2": 0.4, "ials": 0.38}))["tail"].points
    own = points.query("metric == 'Recall@20' and model == 'safer2'")
    assert own.value.tolist() == pytest.approx([0, 0.4**2 - 0.38**2, 0.02])


def test_a_metric_that_is_zero_in_every_tail_has_its_points_but_no_panel(make, undrawn):
    run = make.safer({"safer2": 0.4, "ials": 0.38})
    before = undrawn(run)["tail"]
    titles = [axes.get_title() for axes in before.figure.axes]
    for record in run.records:
        record.measures = [
            m._replace(value=0.0) if m.metric == "recall@20" and m.setting["alpha"] < 1 else m
            for m in record.measures
        ]
    after = undrawn(run)["tail"]
    assert [axes.get_title() for axes in after.figure.axes] == titles[1:]
    assert "score 0: Recall@20." in after.caption and "score 0" not in before.caption
    assert len(after.points) == len(before.points)


def test_the_tail_names_in_full_just_the_models_that_are_out_of_view(make, undrawn):
    weak = {"item-knn": 0.1, "rp3beta": 0.1, "popularity": 0.1, "ease": 0.1}
    run = make.safer({"safer2": 0.4, "ials": 0.38, **weak})
    for record in run.records:
        # At α = 0.1 all score 0, so EASE is in view there.
        record.measures = [
            m for m in record.measures if m.setting.get("alpha") != 0.1 or record.model in COLOURS
        ] + [m for m in record.measures if m.setting.get("alpha") == 0.1 and record.model == "ease"]
    figure = undrawn(run)["tail"].figure
    notes = {" ".join(text.get_text().split()) for axes in figure.axes for text in axes.texts}
    assert notes == {"Too low to show: ItemKNN, RP3beta and Popularity"}
    assert [text.get_text() for text in figure.legends[0].texts] == ["SAFER2", "iALS", "EASE"]


@pytest.mark.parametrize(("best", "is_in_view"), [(0.39, False), (0.6, True)])
def test_a_weak_model_leaves_the_tail_only_if_it_would_flatten_the_rest(
    make, undrawn, best, is_in_view
):
    figure = undrawn(make.safer({"safer2": best, "ials": 0.38, "ease": 0.2}))["tail"].figure
    assert (figure.axes[0].get_ylim()[0] < 0.2 - 0.38) == is_in_view


def test_models_fitted_in_one_step_are_points_that_match_the_legend(make, undrawn):
    run = make.safer({"ials": 0.4, "ease": 0.3, "popularity": 0.2})
    for record in run.records[1:]:
        record.plot.update(seconds=[1], recall=[0.2])
    figure = undrawn(run)["training time"].figure
    drawn, listed = (
        [(line.get_marker(), line.get_linestyle()) for line in lines]
        for lines in (figure.axes[0].lines, figure.legends[0].legend_handles)
    )
    assert drawn == listed == [("o", "-"), ("o", "None"), ("s", "None")]


def test_curves_at_different_k_do_not_share_an_axis(make, undrawn):
    run = make.safer({"ials": 0.4, "safer2": 0.5})
    run.records[1].measures = [m for m in run.records[1].measures if "@20" not in m.metric]
    panels = undrawn(run)["training time"].figure.axes
    lines = {axes.get_ylabel(): len(axes.lines) for axes in panels}
    assert lines == {"Validation Recall@20": 1, "Validation Recall@50": 1}


@pytest.mark.parametrize("count", [1, 3, 4, 12])
def test_the_titles_of_maps_do_not_overprint(make, undrawn, count):
    methods = [f"mc-dropout:passes={10 + at}:rate=0.25:MAX_NORM=1000" for at in range(count)]
    figure = undrawn(make.selective(methods=methods, points=10))["tsne deepfm"].figure
    figure.set_layout_engine("constrained")
    figure.draw_without_rendering()
    boxes = [axes.title.get_window_extent() for axes in figure.axes]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert len({axes.get_title() for axes in figure.axes}) == count + 1


def test_a_method_keeps_its_colour_whatever_runs_beside_it(make):
    few = line_styles([make.record("pru:m=5")])
    many = line_styles(make.selective().records)
    assert few["pru:m=5"]["color"] == many["pru:m=5"]["color"] == many["pru:m=3"]["color"]


def test_variants_of_a_method_differ_in_both_dashes_and_marker(make):
    lines = line_styles(make.record(f"pru:m={m}") for m in (3, 4, 5)).values()
    assert len({line["dashes"] for line in lines}) == len({line["marker"] for line in lines}) == 3


def test_our_recommenders_keep_their_colours_whatever_runs_beside_them(make):
    names = "blend", "chebycf", "mult-vae", "sasrec"
    together = line_styles(map(make.record, names))
    assert all(line_styles([make.record(name)])[name] == together[name] for name in names)


@pytest.mark.parametrize("kind", ["method", "recommender"])
def test_no_two_methods_share_a_look(make, kind):
    built_in = [name for name in entries(kind) if name in COLOURS]
    assert len({COLOURS[name] for name in built_in}) == len(built_in) > 5
    labels = [*entries(kind), *(f"mine-{n}" for n in range(15)), *(f"pru:m={m}" for m in range(20))]
    records = [make.record(label) for label in labels]
    records += [make.record(f"margin on {system}", family="control") for system in "abc"]
    looks = [(s["color"], s["dashes"], s.get("marker")) for s in line_styles(records).values()]
    assert len(set(looks)) == len(records)


def test_a_plug_in_takes_a_colour_of_its_own(make):
    lines = line_styles(map(make.record, ("mine", "ials", "safer2", "erm-mf", "yours")))
    assert len({line["color"] for line in lines.values()}) == 5


def test_the_summary_puts_the_best_mean_rank_on_top(undrawn):
    ranks = {"iALS": [2, 2, 1], "EASE": [3, 3, 3], "SAFER2": [1, 1, 2]}
    picture = summary.draw(
        [
            summary.Rank("safer", "nDCG", system, f"set {at}", rank, behind=rank == 3)
            for system, own in ranks.items()
            for at, rank in enumerate(own)
        ]
    )
    (axes,) = picture.figure.axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["SAFER2", "iALS", "EASE"]
    places = {line.get_marker(): line.get_xdata() for line in axes.lines}
    assert places["D"] == pytest.approx([4 / 3, 5 / 3, 3])
    assert np.round(places["x"]).tolist() == [3, 3, 3]


def test_moons_are_blue_where_uncertain():
    image = np.asarray(Image.open(io.BytesIO(moons.picture([surface()]).png)).convert("RGB"), int)
    (left_red, _, left_blue), (right_red, _, right_blue) = image[200, [100, -60]]
    assert left_red > left_blue
    assert right_blue > right_red


@pytest.fixture(scope="module")
def calibration():
    return reliability.pictures("Calibration on my log", {"=prod": BINS})[0]


def test_equal_curves_give_equal_files(calibration):
    assert reliability.pictures("Calibration on my log", {"=prod": BINS}) == [calibration]
    assert b"CreationDate" not in calibration.pdf


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs Poppler")
def test_the_pdf_has_real_text_and_no_title(calibration):
    text = subprocess.check_output(["pdftotext", "-", "-"], input=calibration.pdf).decode()
    assert "Predicted click rate" in text
    assert "my log" not in text
    assert b"/Type3" not in calibration.pdf


def test_the_csv_has_the_points_unclipped_and_no_formula(calibration):
    lines = output.picture_files(calibration)["reliability.csv"].decode().splitlines()
    assert lines[:2] == ["model,predicted,observed,low,high", "'=prod,0.01,0.02,0.0,0.03"]


def test_each_picture_of_a_report_gets_three_files_of_its_own():
    def picture(name):
        return Picture(name, "", name.encode(), b"", Sheet("", {"x": float}, []))

    section = Report("", "", figures=[picture("../Tail"), picture("summary")])
    sheet = Sheet("summary.csv", {"rank": float}, [])
    files = output.files(
        Report("", "", figures=[picture("tail")], sections=[section], sheets=[sheet])
    )
    stems = ("tail", "tail-2", "summary-2")
    names = {f"{stem}.{suffix}" for stem in stems for suffix in ("png", "pdf", "csv")}
    assert files.keys() == names | {"report.html", "summary.csv"}
    assert files["tail-2.png"] == b"../Tail"
    assert b'href="./tail-2.pdf"' in files["report.html"]
