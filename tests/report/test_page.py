"""report.html in a real browser, at the widths of a phone and of a laptop."""

import base64
import io
import json
import math
import os
import shutil
import subprocess
from contextlib import contextmanager
from threading import Timer

import numpy as np
import pytest
from PIL import Image

from recbench.report import output, reliability
from recbench.report.figures import Bar, Bars, Dots, Grid, Square
from recbench.report.model import Report
from recbench.report.tables import Cell, Column, Row, Table

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--disable-smooth-scrolling",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
LONG_NAME = "pru:m=5:" + "averylongoption" * 6
DOTS = [Bar("<b>", 30, "+30", "good", (10, 50)), Bar(LONG_NAME, -20, "-20", interval=(-50, 10))]
FIGURES = pytest.mark.parametrize("at", range(4), ids=["bars", "dots", "grid", "picture"])
WIDTHS = pytest.mark.parametrize("width", [390, 1280])

pytestmark = [
    pytest.mark.skipif(not BROWSER or os.name != "posix", reason="needs Chromium"),
    pytest.mark.pictures,
]


class Tab:
    """Speaks the DevTools protocol over a pipe, so keys are real and any width can be set."""

    def __init__(self, process):
        self._process, self._count, self._session, self._unread = process, 0, {}, b""
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)
        self.send("Page.enable")

    def send(self, method, **params):
        self._count += 1
        message = {"id": self._count, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        return None if method == "Page.navigate" else self._until("id", self._count)["result"]

    def _until(self, field, value):
        while True:
            while b"\0" not in self._unread:
                more = self._process.stdout.read(1 << 20)
                assert more, "the browser has gone"
                self._unread += more
            text, self._unread = self._unread.split(b"\0", 1)
            if (message := json.loads(text)).get(field) == value:
                return message

    def open(self, path):
        self.send("Page.navigate", url=path.as_uri())
        self._until("method", "Page.loadEventFired")

    def show(self, width, scheme="light"):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)
        colours = {"name": "prefers-color-scheme", "value": scheme}
        self.send("Emulation.setEmulatedMedia", features=[colours])

    def ask(self, script):
        helpers = """const all = (s) => [...document.querySelectorAll(s)], one = (s) => all(s)[0],
            box = (element) => element.getBoundingClientRect();"""
        answer = self.send(
            "Runtime.evaluate", expression=f"{{{helpers}{script}}}", returnByValue=True
        )
        assert "exceptionDetails" not in answer
        return answer["result"].get("value")

    def pixels(self):
        png = base64.b64decode(self.send("Page.captureScreenshot")["data"])
        return np.asarray(Image.open(io.BytesIO(png)).convert("L"))

    def press(self, key, code, text=""):
        for kind in ("keyDown", "keyUp"):
            self.send(
                "Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code, text=text
            )


@contextmanager
def browser(profile):
    # Chromium reads commands from descriptor 3, and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", BROWSER, *FLAGS]
    command += ["--remote-debugging-pipe", f"--user-data-dir={profile}"]
    with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = Timer(120, process.kill)
        watchdog.start()
        try:
            yield Tab(process)
        finally:
            watchdog.cancel()
            process.terminate()


def leaderboard():
    columns = [Column("Method", numeric=False)]
    columns += [Column("AUC", group="DeepFM", better="higher", meaning="How well it ranks.")]
    columns += [Column("Log loss", group="DeepFM", better="lower")]
    columns += [Column("Calibration", group="Wide&Deep", better="near 1")]
    columns += [Column(f"More {at}", group="Wide&Deep") for at in range(3)]

    def row(group, name, *values):
        cells = [Cell(f"{v:.4f}", v, detail="[0.1, 0.9]", interval=(v - 1, v + 1)) for v in values]
        return Row([name, *cells, *["–"] * (6 - len(cells))], group=group)

    rows = [row("avazu", "a", 0.7, 0.2, 0.6), row("avazu", "failed")]
    rows += [row("avazu", "b", 0.9, 0.4, 1.5), row("frappe", "c", 0.8, 0.1, 0.98)]
    rows += [row("frappe", LONG_NAME, 0.6, 0.3, math.inf)]
    return Table("Leaderboard", columns, rows, key=["Bold: the best."])


def whole_report():
    bins = dict.fromkeys(("predicted", "observed", "observed low", "observed high"), (0.01, 0.1))
    figures = [
        Bars("Bars", "Of bars.", DOTS, line=10),
        Dots("Dots", "Of dots.", DOTS, line=0),
        Grid(
            "Grid", "Of days.", {LONG_NAME: [Square("x", 1, "bad"), Square("y", 0)]}, "1st", "2nd"
        ),
        *reliability.pictures("Calibration", {"live": bins}),
    ]
    words = Table(
        "Findings", [Column("Slice", False), Column("Why", False)], [Row([LONG_NAME] * 2)]
    )
    study = Report("A study", "It is close.", tables=[words])
    return Report(
        LONG_NAME,
        "PRU is ahead.",
        warnings=["The data is simulated."],
        tables=[leaderboard(), Table("Tuning", words.columns, words.rows, folded=True)],
        figures=figures,
        notes=["Two seeds."],
        sections=[Report("A benchmark", "", sections=[study])],
        method=["By pairs."],
        glossary={"Controls": {LONG_NAME: "A rival."}},
        command=f"recbench selective --methods {LONG_NAME}",
        provenance={"options": {"seeds": 2}},
    )


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    path.write_bytes(output.files(whole_report())["report.html"])
    return path


@pytest.fixture(scope="module")
def opened(page):
    with browser(page.parent / "profile") as tab:
        yield tab


@pytest.fixture
def tab(opened, page):
    opened.show(1280)
    opened.open(page)
    return opened


def test_the_page_shows_its_figures_and_fetches_nothing(tab):
    assert tab.ask("all('figure img').map((image) => image.naturalWidth > 0)") == [True]
    assert tab.ask("performance.getEntriesByType('resource').length") == 0


def test_without_scripts_all_is_there_with_the_answer_first_and_no_dead_button(tab, page):
    tab.send("Emulation.setScriptExecutionDisabled", value=True)
    try:
        tab.open(page)
        text, buttons = tab.ask("""all('details').forEach((details) => { details.open = true });
            [one('main').innerText, all('main button').length]""")
    finally:
        tab.send("Emulation.setScriptExecutionDisabled", value=False)
    in_order = [
        *("PRU is ahead.", "The data is simulated.", "Of bars.", "Wide&Deep", "frappe"),
        *("Bold: the best.", "How well it ranks.", "Two seeds.", "Of dots.", "Of days.", "Tuning"),
        *("It is close.", "A rival.", "recbench selective", "By pairs.", "options.seeds"),
    ]
    assert sorted(in_order, key=text.index) == in_order
    assert buttons == 0


def test_the_contents_lead_to_the_opening_tables_and_every_section(tab):
    links = tab.ask("""all('nav a').map((link) => {
        const heading = one(`${link.hash}:not(section), ${link.hash} header > *`);
        return [link.textContent, heading.textContent, heading.tagName] })""")
    titles = {"Leaderboard": "H2", "A benchmark": "H2", "A study": "H3"}
    assert links == [[title, title, tag] for title, tag in titles.items()]


def sorted_by(tab, column):
    names = tab.ask(f"""all('thead button')[{column}].click();
        [...one('table').querySelectorAll('[scope=row] > span')].map((name) => name.textContent)""")
    return " ".join(names).replace(LONG_NAME, "d")


def test_sorting_orders_all_rows_then_reverses_them_then_brings_the_groups_back(tab):
    visible = "all('.heading, .group').filter((e) => e.checkVisibility()).map((e) => e.textContent)"
    assert sorted_by(tab, 1) == "b c a d failed"
    assert tab.ask(visible) == ["avazu", "frappe", "avazu", "frappe", "avazu"]
    assert sorted_by(tab, 1) == "d a c b failed"
    assert sorted_by(tab, 1) == "a failed b c d"
    assert tab.ask(visible) == ["avazu", "frappe"]


def test_sorting_knows_that_a_low_loss_and_a_calibration_near_1_are_best(tab):
    assert sorted_by(tab, 2) == "c a d b failed"
    assert sorted_by(tab, 3) == "c b a d failed"
    assert sorted_by(tab, 0) == "a b c failed d"


def test_the_chart_draws_each_value_and_interval_to_scale(tab):
    drawn = tab.ask("""all('.dots .whisker').map((whisker) => {
        const px = (part, name) => parseFloat(getComputedStyle(whisker, part)[name]);
        return [px('::after', 'left'), px('::before', 'left'), px('::before', 'width')]
            .map((length) => 100 * length / box(whisker).width) })""")
    assert np.array(drawn) == pytest.approx(np.array([[80, 60, 40], [30, 0, 60]]), abs=0.5)


@WIDTHS
def test_nothing_is_cut_off_and_the_page_never_scrolls_sideways(tab, width):
    tab.show(width)
    assert tab.ask("""all('details').forEach((details) => { details.open = true });
        document.documentElement.scrollWidth <= document.documentElement.clientWidth""")
    spilling = tab.ask("""all('h1, h2, h3, p, li, dt, dd, pre, figcaption, th, td, .label')
        .filter((e) => e.scrollWidth > e.clientWidth + 1).map((e) => e.textContent)""")
    assert spilling == []


@WIDTHS
def test_row_names_stay_in_view_and_leave_room_for_any_column(tab, width):
    tab.show(width)
    table = tab.ask("""const frame = one('.scroll');
        frame.scrollLeft = 1e5;
        const names = [...frame.querySelectorAll('[scope=row], .heading span')].map(box);
        const [first, ...columns] = [...frame.querySelectorAll('[scope=col]')].map(box);
        ({
          scrolled: frame.scrollLeft > 0,
          stay: names.every((name) => Math.abs(name.left - box(frame).left) < 2),
          room: columns.every((column) => column.width <= box(frame).right - first.right + 1),
          ends: columns.at(-1).right <= box(frame).right + 1 })""")
    assert table == {"scrolled": width == 390, "stay": True, "room": True, "ends": True}


@FIGURES
def test_every_figure_is_enlarged_scrolled_and_closed_by_keyboard(tab, at):
    tab.show(390)
    small = tab.ask(f"all('.enlarge')[{at}].focus(); box(all('figure')[{at}]).width")
    tab.press("Enter", 13, "\r")
    assert tab.ask("box(one('dialog div > *')).width") > 2 * small
    tab.press("ArrowRight", 39)
    assert (
        tab.ask("document.activeElement === one('dialog div') && one('dialog div').scrollLeft") > 0
    )
    tab.press("Escape", 27)
    assert tab.ask(f"!one('dialog').open && document.activeElement === all('.enlarge')[{at}]")


@FIGURES
def test_in_dark_colours_every_figure_is_light_on_dark(tab, at):
    tab.show(1280, "dark")
    tab.ask(f"all('figure')[{at}].firstElementChild.click()")
    drawing = tab.ask("box(one('dialog div > *')).toJSON()")
    top, bottom, left, right = (int(drawing[side]) for side in ("top", "bottom", "left", "right"))
    pixels = tab.pixels()[top:bottom, left:right]
    assert np.median(pixels) < 40
    assert np.quantile(pixels, 0.999) > 170
