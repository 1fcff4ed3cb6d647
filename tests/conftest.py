import gc
import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from recbench.cli import main

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")
gc.set_threshold(100_000)  # as the command sets it: each pass walks all of torch's objects


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """No test downloads anything, or touches the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("RECBENCH_OFFLINE", "1")
        yield


@pytest.fixture(autouse=True)
def unrendered_pictures(request, monkeypatch):
    """Figures are built, but their files take a second each. A test marked `pictures` gets them."""
    if not request.node.get_closest_marker("pictures"):
        monkeypatch.setattr("recbench.report.style._rendered", lambda *_: (b"png", b"pdf"))


@pytest.fixture
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RECBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def real_data():
    """Gives the folder of a real data set, or skips the test."""
    root = os.environ.get("RECBENCH_DATA")

    def folder(name):
        if not root or not (Path(root) / name).exists():
            pytest.skip(f"needs {name} in $RECBENCH_DATA")
        return Path(root) / name

    return folder


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the command line in this process, in a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        words = [str(argument) for argument in arguments]
        monkeypatch.setattr("sys.argv", ["recbench", *words])
        with pytest.raises(SystemExit) as stop:
            main(words)
        return Finished(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def no_figures(monkeypatch):
    """For tests of numbers: t-SNE and drawing would take most of their time."""
    monkeypatch.setattr("recbench.benchmarks.clicks.ClickBenchmark.map_cells", lambda *_: [])
    monkeypatch.setattr("recbench.benchmarks.figures.draw", lambda *_: [])
