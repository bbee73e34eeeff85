"""The score tests' compiled sums, against NumPy."""

from itertools import combinations_with_replacement
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import PPoly

from simstat import SIM
from simstat._core import added as kernel
from simstat._core.added import Table
from simstat._core.columns import column_moments
from simstat.links.added import Recipe
from simstat.links.score_tests import second_index


def squashed(z):
    return z / np.sqrt(1 + z**2 / 9)


def draw_table(rng, n, shared, pairs):
    """A table, and the same columns as a matrix."""
    jacobian, dense, t = rng.normal(size=(n, shared)), rng.normal(size=(2, n)).T, rng.normal(size=n)
    X, positions, centre, spread = rng.normal(size=(n, 5)), [4, 0, 2], [1, 0, -1], [2, 1, 0.5]
    z = np.column_stack([(X[:, positions] - centre) / spread, t])
    curves, values = [], []
    for place, count, width in (0, 3, 4), (2, 6, 2):
        breaks, table = np.sort(rng.normal(size=count)), rng.normal(size=(count + 1, 4, width))
        curves.append((place, breaks, table))
        # The first piece is in the distance from the first break, as the second is.
        edges = np.r_[breaks[0], breaks, 1e9]
        values.append(PPoly(table.transpose(1, 0, 2)[::-1], edges)(z[:, place]))
    first, second = both = rng.integers(4, size=(2, pairs))
    made = np.hstack([*values, squashed(z[:, first]) * squashed(z[:, second])])
    inside = rng.random(made.shape[1]) < 0.5
    made[:, inside] *= dense[:, :1]
    matrix, combination = np.hstack([jacobian, dense, made]), rng.normal(size=(1, shared + 1))
    matrix[:, shared] = matrix[:, : shared + 1] @ combination[0]
    recipe = Recipe.of(positions, centre, spread, both.T, curves, inside)
    return Table(jacobian, dense, X, t, recipe, np.array([shared]), combination), matrix


@pytest.mark.parametrize("tiles", [kernel.SMALL_TILES, kernel.LARGE_TILES])
@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 700), st.integers(0, 170), st.integers(0, 170), st.floats(0, 1))
def test_the_sums_of_a_table(tiles, n, shared, pairs, share):
    rng = np.random.default_rng(n)
    (table, matrix), weights = draw_table(rng, n, shared, pairs), rng.random((2, n))
    scores = rng.random(n)
    width = matrix.shape[1]
    starts = np.maximum.accumulate(np.arange(width) * (rng.random(width) < share**4))
    sums, totals, columns = np.zeros((2, width, width)), np.zeros(width), np.arange(width)
    with patch.object(kernel, "TILES", tiles):
        table.add_products(weights, scores, shared, starts, sums, totals)
    wanted = np.tri(width, dtype=bool) & ((columns < shared) | (columns >= starts[:, None]))
    for found, own in zip(sums, weights, strict=True):
        np.testing.assert_allclose(found[wanted], (matrix.T * own @ matrix)[wanted], atol=1e-7)
    np.testing.assert_allclose(totals, scores @ matrix, atol=1e-8)

    explained = rng.normal(size=(width - shared, shared))
    rest = matrix[:, shared:] - matrix[:, :shared] @ explained.T
    np.testing.assert_allclose(table.residuals(explained), rest, atol=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_moments_of_columns(weighted):
    rng = np.random.default_rng(0)
    X, weights = (1e8 + rng.normal(size=(300, 42)))[:, ::2], rng.random(300) ** weighted
    mean = np.average(X - 1e8, axis=0, weights=weights)
    squares = weights[:, None] * (X - 1e8 - mean) ** 2
    expected = [mean, squares.sum(axis=0) / weights.sum(), squares.max(axis=0)]
    found = column_moments(X, weights if weighted else None) - [[1e8], [0], [0]]
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("bend", [1e-1, 1e-4, 3e-5])
def test_a_nearly_straight_link_costs_the_second_index_test_no_digits(bend):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = X @ [1, -1, 0.5] + rng.normal(size=400)
    fitted = SIM(y, X).fit().record.fitted()
    data, curve = fitted.sampled, fitted.estimate.curve
    Z = data.whitening.apply(X)
    t = Z @ curve.direction
    functions = curve.basis.matrix(t)
    curve = curve._replace(coef=np.linalg.lstsq(functions, t + bend * np.sin(3 * t))[0] * 0.8)
    jacobian = np.hstack([Z * curve(t, slope=True)[:, None], functions])
    z = squashed(np.column_stack([(X - X.mean(axis=0)) / X.std(axis=0), t]))
    added = np.column_stack([a * b for a, b in combinations_with_replacement(z.T, 2)][:-1])
    rest = np.linalg.qr(np.hstack([jacobian, added]))[0][:, jacobian.shape[1] :]
    scores = rest * (data.rows.sample().y - curve(t))[:, None]
    expected = scores.sum(axis=0) @ np.linalg.solve(scores.T @ scores, scores.sum(axis=0))
    expected *= 1 - jacobian.shape[1] / 400
    assert second_index(data, curve).statistic == pytest.approx(expected, rel=1e-8)
