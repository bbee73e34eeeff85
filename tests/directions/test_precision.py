"""Single precision gives double precision's figures, or gives way to it."""

import numpy as np
import pandas as pd
import pytest

from simstat import monotonicity_directions
from simstat.directions import precision, tables
from simstat.directions.expansion import Expansion, Hinge
from simstat.sums.rows import Chunk

N = 20_000


def draw(change=None):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(N, 6)), rng.normal(size=N)
    X[:, 1] += X[:, 0] ** 2
    X[:, 5] = X[:, 5] > 1
    if change == "collinear":
        X[:, 4] = X[:, 3] + 1e-4 * X[:, 4]
    if change == "lone row":
        X[:, 5] = np.arange(N) == 7
    y = np.tanh(X[:, 0] - X[:, 1] / 2) + (X[:, 2] - 0.3) ** 2 + X[:, 5]
    if change == "exact":
        y = X[:, 0] - X[:, 2] + 1e-5 * noise
    else:
        y += noise
    return (y * 1e30, X * 1e-20 + 1e-15) if change == "units" else (y, X)


def both(monkeypatch, y, X, **options):
    """The tables in double precision and where single is allowed, and the last type used."""
    exact = monotonicity_directions(y, X, **options).summary_frame()
    types, of = [], precision.of
    monkeypatch.setattr(precision, "_MANY_CELLS", 0)
    monkeypatch.setattr(precision, "of", lambda *given: types.append(of(*given)) or types[-1])
    return exact, monotonicity_directions(y, X, **options).summary_frame(), types[-1]


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (None, {}),
        ("units", {}),
        (None, {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(N) // 50}}),
        (None, {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}),
    ],
)
def test_single_precision_keeps_four_digits(monkeypatch, change, options):
    exact, fast, used = both(monkeypatch, *draw(change), **options)
    assert used is np.float32
    pd.testing.assert_frame_equal(fast, exact, rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize("change", ["collinear", "lone row", "exact"])
def test_delicate_data_get_double_precision(monkeypatch, change):
    exact, fast, used = both(monkeypatch, *draw(change))
    assert used is np.float64
    pd.testing.assert_frame_equal(fast, exact, check_exact=True)


def test_terms_and_their_products_against_numpy():
    rng = np.random.default_rng(0)
    Z, y, weights = rng.normal(size=(3, 101)), rng.normal(size=101), rng.random(101)
    indexes = np.array([[1.0, -1, 2], [0, 4, 6]])
    terms = [[Hinge(4, 0.5)], [Hinge(3, 0, step=True)], [Hinge(0), Hinge(1, -1)], [Hinge(4)] * 3]
    expansion = Expansion.of(indexes, terms, np.array([1.0, 2, 3]))
    a, b = indexes @ Z
    values = np.vstack([Z, np.maximum(b - 0.5, 0), a > 0, Z[0] * np.maximum(Z[1] + 1, 0), b**3])
    np.testing.assert_allclose(tables.evaluate(expansion, Z), values, atol=1e-12)

    rows, owner = Chunk(y, Z.T, weights), np.array([0, 2, -1, 0])
    sums, nobs = tables.products(rows, tables.Standardised.already(3), expansion, owner)
    table = np.vstack([values, y, np.ones(101)])
    expected = (table * weights) @ table.T
    expected[4, [3, 6]] = expected[[3, 6], 4] = np.nan
    np.testing.assert_allclose(sums, expected)
    assert nobs == 101
