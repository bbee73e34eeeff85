import io

import numpy as np
import pandas as pd
import pytest

from simstat import SIMResults


@pytest.fixture(scope="session")
def people():
    """A survey with a column of each common type. Copy it before changing it."""
    rng, n = np.random.default_rng(3), 400
    levels = pd.CategoricalDtype(["none", "low", "mid", "high"], ordered=True)
    frame = pd.DataFrame(
        {
            "a": rng.normal(size=n),
            "b": rng.normal(size=n),
            "g": rng.choice(list("pqr"), n),
            "educ": rng.integers(8, 21, n),
            "income": np.where(rng.random(n) < 0.2, 0, rng.lognormal(10, 1, n)),
            "age": rng.integers(18, 90, n),
            "edu": pd.Series(rng.choice(["low", "mid", "high"], n)).astype(levels),
            "u": rng.random(n) < 0.5,
            "v": rng.random(n) < 0.5,
            "day": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(26_000, size=n), "h"),
            "firm": rng.integers(80, size=n),
        }
    )
    index = frame.a + 0.5 * frame.b + frame.g.map({"p": 0, "q": 1, "r": 0.5})
    index += (frame.educ >= 16) + 0.1 * np.log1p(frame.income) + 0.5 * frame.edu.cat.codes
    return frame.assign(y=3 * np.tanh(index / 4) + 0.1 * rng.normal(size=n))


@pytest.fixture(scope="session")
def saved():
    def to_bytes(fit, remove_data=False):
        fit.save(stream := io.BytesIO(), remove_data)
        return stream.getvalue()

    return to_bytes


@pytest.fixture(scope="session")
def reloaded(saved):
    def copy(fit, remove_data=False, **context):
        return SIMResults.load(io.BytesIO(saved(fit, remove_data)), context)

    return copy
