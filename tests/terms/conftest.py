import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def rows():
    """Gaussian columns with a dummy, a panel of four years, an endogenous x, and some weights."""

    def make(n=800, seed=0):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.normal(size=(n, 7)), columns=[*"abczve", "z2"])
        data = data.assign(
            treat=np.arange(n) % 2, unit=np.arange(n) // 4, year=rng.integers(4, size=n)
        )
        data["effect"] = 0.5 * rng.normal(size=n)[data["unit"]]
        data["a"] += data["effect"]
        data["x"] = data["z"] + 0.5 * data["z2"] + 0.3 * data["a"] + data["v"]
        return data.assign(pw=rng.uniform(0.5, 2, n), size=rng.uniform(1, 5, n)), rng

    return make
