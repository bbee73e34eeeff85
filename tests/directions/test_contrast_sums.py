"""The check's second pass, against NumPy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from simstat.directions import tables
from simstat.directions.expansion import Expansion, Hinge
from simstat.sums.rows import Chunk


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 600), st.integers(0, 40), st.booleans())
def test_each_contrast_gets_its_sums(n, size, corrected):
    rng = np.random.default_rng(n)
    X, y, weights, counts = rng.normal(size=(n, 3)), rng.normal(size=n), *rng.random((2, n)) + 1
    knots, total, limit = rng.normal(size=40), 100, 0.9
    expansion = Expansion.of(np.zeros((0, 3)), [[Hinge(k % 3, x)] for k, x in enumerate(knots)])
    bounded = tables.Standardised.already(3)._replace(low=np.full(3, -2.0), high=np.full(3, 9.0))
    centre, linear = rng.normal(size=3), rng.normal(size=(44, 4)) / 10
    inside = (X >= -2).all(axis=1)
    Z = np.vstack([(X - centre).T, np.ones(n)])
    rest = np.vstack([y, np.maximum(X.T[np.arange(40) % 3] - knots[:, None], 0)]) - linear[:41] @ Z
    influence, chosen = -linear[41:] @ Z, rng.permutation(40)[:size]
    whitener = np.tril(rng.normal(size=(size, size))) / 10
    predictors, sizes, maps, expected = np.array([2, 2, 0]), [size, size // 2, size // 3], [], []
    for j, k in zip(predictors, sizes, strict=True):
        multiple, (coef, loading) = rng.normal(), rng.normal(size=(2, k))
        maps += [multiple, *whitener[:k, :k].ravel(), *-coef, *loading]
        white, weight = whitener[:k, :k] @ rest[1 + chosen[:k]], weights * inside
        resid, own = rest[0] - coef @ white, weight * (multiple * influence[j] + loading @ white)
        leverage = weight / total * (1 + (Z[:3] * influence).sum(axis=0) + (white**2).sum(axis=0))
        score = own * resid / np.sqrt(1 - corrected * np.minimum(leverage, limit))
        parts = (
            own**2,
            own**4,
            weight * resid**2,
            own**2 * (leverage > limit),
            score**2,
            own * resid,
        )
        expected.append((np.array(parts) @ counts, [score, own], leverage.max()))

    [(_, strips)] = bounded.strips(
        Chunk(y, X, weights, counts), tables.Terms(expansion, np.arange(40))
    )
    terms = np.concatenate([*(chosen[:k] for k in sizes), [0]])
    layout = centre, linear, predictors, np.cumsum([0, *sizes]), terms, np.array(maps)
    sums, kept = np.zeros((3, 6)), np.empty((3, 2, n))
    largest = strips.add_contrasts(*layout, total, corrected, limit, sums, kept)
    for found, wanted in zip((sums, kept), zip(*expected, strict=True), strict=False):
        np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(largest, max(0, *(leverage for *_, leverage in expected)))
