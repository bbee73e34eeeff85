import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets, which are not ours to redistribute."""
    folder = Path(os.environ.get("SIMSTAT_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set SIMSTAT_DATA to the folder of data sets listed in docs/replication.md")
    return folder


@pytest.fixture(scope="session")
def read_data(data_dir):
    def read(name):
        # In Ames the text "NA" is a level and only an empty cell is missing.
        missing = {"keep_default_na": False, "na_values": [""]} if name == "ames" else {}
        return pd.read_csv(data_dir / f"{name}.csv", **missing)

    return read


@pytest.fixture(scope="session")
def simulate():
    """Rows from ``y = link(X @ w) + noise``, where ``w`` starts 3, -2, 1, 0 and has unit length."""

    def draw(n=400, d=4, link=np.tanh, noise=0.2, seed=0, skewed=False):
        rng = np.random.default_rng(seed)
        X = rng.lognormal(sigma=0.7, size=(n, d)) if skewed else rng.normal(size=(n, d))
        w = np.resize([3.0, -2, 1, 0], d)
        w /= np.linalg.norm(w)
        return X, link(X @ w) + noise * rng.normal(size=n), w

    return draw


@pytest.fixture(scope="session")
def angle():
    def degrees(a, b):
        cosine = np.dot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)
        return np.degrees(np.arccos(min(cosine, 1)))

    return degrees


@pytest.fixture(scope="session")
def wages():
    """A wage survey with a factor, a dummy, a quadratic and firms. Copy it before changing it."""
    rng, n = np.random.default_rng(7), 900
    frame = pd.DataFrame(
        {
            "educ": rng.normal(12, 2.5, n),
            "exper": rng.uniform(1, 40, n),
            "union": rng.random(n) < 0.3,
            "region": rng.choice(["east", "north", "south"], n),
            "firm": rng.integers(45, size=n),
        }
    )
    index = 0.1 * frame.educ + 0.05 * frame.exper - 0.001 * frame.exper**2 + 0.2 * frame.union
    index += frame.region.map({"east": 0, "north": 0.15, "south": -0.2})
    return frame.assign(wage=np.exp(index) + 0.6 * rng.normal(size=n))
