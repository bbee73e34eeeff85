import dask
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from simstat.partitions import source


@pytest.fixture(scope="session")
def data():
    rng, n = np.random.default_rng(0), 12_000
    table = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abce"))
    table = table.assign(g=rng.choice(list("uvw"), n), firm=rng.integers(60, size=n))
    table = table.assign(w=rng.uniform(0.5, 2, n), k=rng.integers(3, size=n))
    index, treated = table.eval("0.6 * a - 0.5 * b + 0.3 * c"), table.g == "u"
    table["y"] = np.tanh(index) + 0.3 * index + 0.2 * treated + rng.normal(0, 0.4, n)
    table["bent"] = np.tanh(index + 0.4 * np.sin(2 * table.e)) + rng.normal(0, 0.4, n)
    table["answer"] = np.where(rng.random(n) < expit(index + 0.3 * index**3), "yes", "no")
    table["visits"] = rng.poisson(table.w * np.exp(np.tanh(index) + 0.2 * treated))
    table["cost"] = np.exp(np.tanh(index)) * rng.gamma(3, size=n)
    table["hits"] = rng.binomial(4, expit(index))
    table["misses"] = 4 - table.hits
    table.loc[::500, "b"] = np.nan
    return table


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """The sample is then a quarter of the rows."""
    monkeypatch.setattr(source, "SAMPLE_ROWS", 3000)


@pytest.fixture
def serial():
    with dask.config.set(scheduler="synchronous"):
        yield
