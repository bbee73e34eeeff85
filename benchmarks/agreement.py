"""How far a fit by partition is from the fit in memory, and how many passes it takes.

The partitions are sorted by the response, except where the rows' order matters.
Run as ``python -m benchmarks.agreement``.
"""

import warnings

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.common import print_table
from simstat import SIM

ROWS, W = 300_000, np.array([1, -0.7, 0.4, 0])
CLUSTERS = {"cov_type": "cluster", "cov_kwds": {"groups": "g"}}


def designs(rng):
    """Each has a name, its predictors and response, and any other terms and options."""
    X, e, g = rng.normal(size=(ROWS, 4)), rng.normal(size=ROWS), rng.integers(3000, size=ROWS)
    t, skewed, wild, far = X @ W, np.exp(0.8 * X), np.exp(2 * X), X.copy()
    far[0, 0] = 99999
    y, shock = np.tanh(t) + 0.3 * t + 0.5 * e, 0.2 * rng.normal(size=3000)
    bent = np.tanh(t + 0.4 * np.sin(2 * X[:, 3])) + 0.5 * e
    parts = np.tanh(2 * X[:, 0]) + np.exp(X[:, 1] / 2) + X[:, 2] ** 3 / 6 + X[:, 3] / 2
    curve = {"terms": "a + b + c + s(e)"}
    yield "sigmoid", X, y, {}
    yield "straight", X, t + e, {}
    yield "flat ends", X, np.tanh(2 * t) + 0.3 * e, {}
    yield "cubic", X, (t / 1.3) ** 3 + 0.7 * e, {}
    yield "one far-out value", far, np.tanh(t) + 0.3 * e, {}
    yield "skewed index", skewed, np.logaddexp(0, skewed @ W) * (1 + 0.3 * e), {}
    yield "very skewed index", wild, np.tanh(wild @ W / 3) + 0.2 * e, {}
    yield "very skewed index, steep link", wild, np.tanh(3 * wild @ W) + 0.2 * e, {}
    yield "lognormal response", X, np.exp(t + e), {}
    yield "mostly zeros", X, np.exp(t / 2 + e) * (rng.random(ROWS) < 0.1), {}
    yield "rare counts, squared loss", X, rng.poisson(np.exp(t - 4.5)), {}
    yield "binary", X, rng.binomial(1, expit(t + 0.3 * t**3)), {}
    yield "rare events", X, rng.binomial(1, expit(t - 7)), {}
    yield "logit", X, rng.binomial(1, expit(t)), {"link": "linear"}
    yield "Poisson", X, rng.poisson(np.exp(np.tanh(t))), {"family": "poisson"}
    yield "Huber", X, np.tanh(t) + 0.3 * rng.standard_t(2, ROWS), {"loss": "huber"}
    yield "lags", X, y, {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}
    yield "3,000 clusters", X, y + shock[g], CLUSTERS | {"g": g}
    yield "30 clusters", X, y + shock[g % 30], CLUSTERS | {"g": g % 30}
    yield "outside term", X, y + 0.2 * X[:, 3], {"terms": "a + b + c + outside(e)"}
    yield "outside curve", X, y + 0.2 * np.sin(X[:, 3]), {"terms": "a + b + c + outside(s(e))"}
    yield "curve", X, bent, curve
    yield "curve and clusters", X, bent + shock[g], curve | CLUSTERS | {"g": g}
    yield "four curves", X, np.tanh(parts / 3) + 0.3 * e, {"terms": "s(a) + s(b) + s(c) + s(e)"}


def row(name, X, y, options):
    options = dict(options)
    data = pd.DataFrame(X, columns=list("abce")).assign(y=y, g=options.pop("g", 0))
    formula, family = "y ~ " + options.pop("terms", "a + b + c + e"), options.pop("family", "auto")
    stored = data if name == "lags" else data.sort_values("y", ignore_index=True)
    whole, split = (
        SIM.from_formula(formula, rows, family=family).fit(**options, progress=False)
        for rows in (data, dd.from_pandas(stored, 3))
    )
    passes, pairs = split.record.source.passes.count, [(whole, split)]
    pairs.append((whole.get_margeff(), split.get_margeff()))
    gaps = ((abs(other.params - own.params) / own.bse).max() for own, other in pairs)
    return name, passes, *("" if np.isnan(gap) else f"{gap:.3f}" for gap in gaps)


if __name__ == "__main__":
    with dask.config.set(scheduler="synchronous"), warnings.catch_warnings(action="ignore"):
        headers = ["design", "passes", "coefficients' gap", "effects' gap"]
        rows = (row(*design) for design in designs(np.random.default_rng(0)))
        print_table("By partition, in standard errors from the fit in memory", headers, rows)
