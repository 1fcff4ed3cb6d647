"""report.html in a real browser."""

import json
import os
import re
import shutil
import subprocess
from html import unescape

import pytest

from recbench.report.outputs import write_outputs

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
USE_THE_PAGE = """<script>addEventListener("load", () => {
  const table = document.querySelector("table");
  const click = (column) => {
    table.tHead.rows[0].cells[column].querySelector("button").click();
    return [...table.querySelectorAll("th[scope=row]")].map((cell) => cell.textContent);
  };
  document.body.textContent = JSON.stringify({
    best: click(2), reversed: click(2), fastest: click(5),
    drawn: [...document.images].map((image) => image.naturalWidth > 0),
    fetched: performance.getEntriesByType("resource").length,
  });
})</script>"""


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_the_page_sorts_shows_its_figures_and_fetches_nothing(make, tmp_path):
    run = make.selective(methods=("ddu", "<b>", "pru", "margin"), points=30)
    run.records.insert(0, make.record("sngp", error="it diverged"))
    write_outputs(run, tmp_path / "run")
    page = tmp_path / "alone.html"
    page.write_text((tmp_path / "run/report.html").read_text("utf-8") + USE_THE_PAGE, "utf-8")
    assert page.stat().st_size < 500_000

    command = [BROWSER, *FLAGS, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    dom = subprocess.run([*command, page.as_uri()], capture_output=True, timeout=120).stdout
    assert json.loads(unescape(re.search(r"<body>(.*)</body>", dom.decode())[1])) == {
        "best": ["pru", "<b>", "ddu", "sngp (failed)", "margin"],
        "reversed": ["ddu", "<b>", "pru", "sngp (failed)", "margin"],
        "fastest": ["ddu", "<b>", "pru", "sngp (failed)", "margin"],
        "drawn": [True, True],
        "fetched": 0,
    }
