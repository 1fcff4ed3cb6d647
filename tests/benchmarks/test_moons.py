from pathlib import Path

import numpy as np
import pytest

from recbench.benchmarks import moons


@pytest.mark.pictures
def test_the_figure_shows_density_methods_unsure_far_from_the_points(cli, monkeypatch):
    surfaces = list(moons.surfaces())
    assert len(surfaces) == len(moons.SETS) * len(moons.METHODS)
    for surface in (each for each in surfaces if each.method != "ensemble"):
        columns = np.searchsorted(surface.grid_x, surface.points[:, 0]).clip(max=moons.GRID - 1)
        rows = np.searchsorted(surface.grid_y, surface.points[:, 1]).clip(max=moons.GRID - 1)
        corners = surface.uncertainty[:: moons.GRID - 1, :: moons.GRID - 1]
        assert np.median(surface.uncertainty[rows, columns]) < 0.5 < corners.mean()

    monkeypatch.setattr(moons, "surfaces", lambda: surfaces)
    assert cli("moons", "--out", "here").status == 0
    assert Path("here/moons.png").read_bytes().startswith(b"\x89PNG")
