import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def clicks(cli):
    rng = np.random.default_rng(0)
    users, prices = rng.zipf(1.3, 1500) % 300, rng.lognormal(size=1500).round(2)
    frame = pd.DataFrame(
        {
            "user": [f"{user:03}" for user in users],
            "tags": rng.choice(["a", "a|b", "b|c"], 1500),
            "price": prices,
            "when": np.arange(1500),
            "y": (rng.random(1500) < 0.2 + 0.5 * (users % 2)) * 1,
        }
    )
    frame.to_csv("clicks.csv", index=False)
    return frame


@pytest.fixture
def released(cli):
    """A copy of the format-1 models, with inputs for them and the outputs that they gave."""
    shutil.copytree(Path(__file__).parent / "format-1", ".", dirs_exist_ok=True)
