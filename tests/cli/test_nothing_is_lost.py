"""Every writing command, pointed at a folder of the user's own files."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from recbench.report.figures.moons import MoonsPanel, draw_moons
from recbench.store.destination import EVERYTHING, check_folder

FORMAT_1 = Path(__file__).parents[1] / "runs" / "format-1"
SCORES = "scores.csv --label clicked"
COMMANDS = [
    "moons",
    "fit --data demo --model popularity",
    "selective --data demo",
    "ood --data demo",
    "active --data demo",
    "safer --data demo",
    "tune --data demo --models ease",
    "report stored",
    f"judge {SCORES} --probability old",
    f"compare {SCORES} --baseline old --candidate new",
    f"slices {SCORES} --probability old",
    "drift scores.csv scores.csv",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_users_files_are_named_and_left_as_they_are(cli, command):
    shutil.copytree(FORMAT_1 / "runs" / "safer-demo", "stored")
    rows = (f"{n % 2},0.{n % 7 + 1},0.{n % 5 + 1},s{n % 3}\n" for n in range(200))
    Path("scores.csv").write_text("clicked,old,new,site\n" + "".join(rows))
    mine = {Path("out", name.replace("*", "x")): f"my {name}" for name in EVERYTHING}
    Path("out").mkdir()
    for file, text in mine.items():
        file.write_text(text)
    done = cli(*command.split(), "--out", "out")
    assert done.status == 2 and "another --out" in done.err
    assert {file: file.read_text() for file in Path("out").iterdir()} == mine


def test_moons_may_replace_its_own_figure(tmp_path):
    axis = np.linspace(0, 1, 2)
    panel = MoonsPanel("clean", "pru", axis, axis, np.eye(2), np.eye(2), np.arange(2))
    draw_moons([panel], tmp_path / "moons.png")
    check_folder(tmp_path, names=["moons.png"])
