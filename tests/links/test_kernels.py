"""The compiled passes and dense steps, against plain NumPy and SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import BSpline
from scipy.optimize import minimize
from scipy.special import expit

from simstat._core import dense, passes
from simstat.families.binomial import Binomial
from simstat.families.poisson import Poisson
from simstat.links import basis, criterion
from simstat.links.criterion import Curve, Penalty, Quadratic
from simstat.sums import moments
from simstat.sums.absorbed import Absorbed, Factors

quick = settings(max_examples=60, deadline=None, derandomize=True)
SEEDS = st.integers(0, 1000)


def assert_close(found, expected, tolerance=1e-10):
    scale = max(np.abs(expected).max(initial=0), 1)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale)


def functions(breaks, degree, t, order=0):
    """The I-splines or their derivatives, which continue along their tangents."""
    knots = np.r_[[breaks[0]] * degree, breaks, [breaks[-1]] * degree]
    spline = BSpline(knots, np.tri(len(breaks) - 1 + degree), degree)
    inside = np.clip(t, breaks[0], breaks[-1])
    beyond = (t - inside)[:, None]
    return [spline(inside) + beyond * spline(inside, 1), spline(inside, 1)][order]


@quick
@given(
    SEEDS,
    st.sampled_from([0, 1, 31, 128, 300]),
    st.sampled_from([1, 3, 4, 5, 9, 13, 17, 70]),
    st.sampled_from([2, 3, 9, 60]),
    st.sampled_from([1, 3]),
    st.integers(0, 2),
)
def test_sums_by_piece_are_those_of_the_jacobian(seed, n, d, span, degree, gap):
    rng, rank = np.random.default_rng(seed), max(d - 1, 1)
    X, centre, whitener = rng.normal(size=(n, d)), rng.normal(size=d), rng.normal(size=(d, rank))
    direction, breaks = rng.normal(size=rank) / d, np.cumsum(rng.uniform(1, 3, span)) / span - 1
    table, coef = dense.spline_table(breaks, degree), rng.normal(size=span - 1 + degree)
    spline = passes.Spline(X, centre, whitener, direction, gap, breaks, table, coef)
    Z = (X - centre) @ whitener
    B, slopes = (functions(breaks, degree, Z @ direction, order) for order in (0, 1))
    J = np.hstack([Z * (slopes @ coef)[:, None], np.zeros((n, gap)), B])
    h, g, form = rng.random(n), rng.normal(size=(3, n)), rng.normal(size=(J.shape[1],) * 2)
    form += form.T

    t, value, slope, _, forms = spline.values(form)
    assert_close([t, value, slope], [Z @ direction, B @ coef, slopes @ coef])
    assert_close(forms, np.einsum("ij,jk,ik->i", J, form, J))
    own = np.r_[:rank, rank + gap : J.shape[1]]
    assert_close(spline.jacobian()[2][:, own], J[:, own])
    gram, scores = spline.products(h, g)
    assert_close(gram, J.T * h @ J)
    assert_close([scores, spline.products(None, g)[1]], [g @ J] * 2)
    levels = rng.integers(5, size=(n, 2))
    dummies = np.eye(5)[levels].sum(axis=1)
    assert_close(np.matmul(*spline.by_level(levels, 5, h)), dummies.T * h @ J)


@pytest.mark.parametrize("d", [1, 3, 5, 10])
def test_a_missing_value_stays_in_its_own_row(d):
    X = np.ones((4, d))
    X[1, 0], X[2, -1] = np.nan, np.nan
    np.testing.assert_array_equal(
        passes.project(X, np.zeros(d), np.ones(d)), [d, np.nan, np.nan, d]
    )


def test_the_losses_keep_every_digit():
    working = np.r_[np.linspace(-699, 199, 5000), np.linspace(-3, 3, 5001)]
    zeros = np.zeros(len(working))
    np.testing.assert_allclose(Poisson().loss(zeros, working)[0], np.exp(working), rtol=5e-16)
    expected = np.logaddexp(0, working), -expit(working), expit(working) * expit(-working)
    np.testing.assert_allclose(Binomial().loss(zeros, working), expected, rtol=2e-15)


def test_arrays_that_do_not_match_are_refused():
    t, line, levels = np.zeros(3), basis.line(), np.array([[0], [2], [1]])
    for call in (
        lambda: passes.evaluate(np.arange(5.0), line.table, t, False),
        lambda: passes.Spline(t, None, None, t[:0], 0, line.breaks, None, t[:2]),
        lambda: passes.project(np.zeros((3, 2)), t, t),
        lambda: passes.add_by_level(levels, t, None, np.zeros((2, 1))),
        lambda: passes.add_from_levels(-levels, 1, t, t.copy()),
        lambda: dense.penalty(Curve(line, t, 1.0)),
    ):
        with pytest.raises(ValueError, match="shapes"):
            call()


@quick
@given(SEEDS, st.integers(1, 300), st.sampled_from([1, 4, 7, 40]), st.booleans())
def test_moments_are_numpys(seed, n, d, weighted):
    rng = np.random.default_rng(seed)
    X, weights = 1e3 + rng.normal(size=(n, d)), rng.random(n) if weighted else None
    mean, cov = moments.covariance(X, weights)
    assert_close(mean, np.average(X, axis=0, weights=weights))
    assert_close(cov, np.atleast_2d(np.cov(X.T, aweights=weights, ddof=0)))


@quick
@given(SEEDS, st.sampled_from([(7,), (9, 3), (4, 60), (30, 25, 3)]))
def test_what_absorbed_effects_explain_is_what_their_dummies_do(seed, sizes):
    rng, n = np.random.default_rng(seed), 200
    levels = rng.integers(sizes, size=(n, len(sizes))) + np.cumsum([0, *sizes[:-1]])
    weights, X = rng.uniform(0.5, 2, n), rng.normal(size=(n, 3))
    dummies, root = np.eye(sum(sizes))[levels].sum(axis=1), np.sqrt(weights)[:, None]
    fitted = dummies @ np.linalg.lstsq(dummies * root, X * root)[0] - weights @ X / weights.sum()
    effects, products = Absorbed(Factors(levels, sizes), weights), dummies.T * weights @ X
    assert_close(effects.explained(products), fitted.T * weights @ fitted, 1e-7)
    assert_close(dummies @ effects.solve(products), fitted, 1e-7)


@quick
@given(SEEDS)
def test_a_step_is_the_least_of_its_model_within_the_constraints(seed):
    rng, knots = np.random.default_rng(seed), basis.from_breaks(np.arange(4.0))
    shape = Penalty(np.eye(3), np.ones(2), np.array([[1.0, 1, 0], [1, 0, -1]]), rng.random(2))
    curve = Curve(knots, rng.random(6), 0.5, outside=np.array([2.0, 0, 1]), penalties=(shape,))
    rows = rng.normal(size=(20, 9))
    local = Quadratic(0, 30 * rng.normal(size=9), rows.T @ rows, 1)

    def model(step):
        at = curve.parameters + step
        penalties = shape.weights @ at[1:3] ** 2 + 0.5 * at[3:] @ knots.penalty @ at[3:]
        return (step @ local.hessian @ step + penalties) / 2 - local.score @ step

    def margins(step):
        at = curve.parameters + step
        return np.r_[shape.constraints @ at[:3], at[4:]]

    step = dense.minimise(curve, local, *dense.penalised(curve, local, False))[0]
    best = minimize(model, np.zeros(9), constraints={"type": "ineq", "fun": margins}, tol=1e-12)
    assert margins(step).min() > -1e-10 and margins(step)[2:].min() >= 0
    assert model(step) == pytest.approx(best.fun, abs=1e-5)
    assert dense.penalty(curve)[0] == pytest.approx(model(np.zeros(9)))


@quick
@given(SEEDS, st.integers(1, 40), st.sampled_from([1e-20, 1.0, 1e20]))
def test_the_variances_limits_lie_at_the_slack_from_the_least_deviance(seed, bends, unit):
    rng = np.random.default_rng(seed)
    noise = unit * 10 ** rng.uniform(-2, 6, bends)
    estimates = rng.normal(size=bends) * np.sqrt(noise + unit)
    variances = unit * np.r_[0, np.logspace(-7, 10, 20_000)]
    total = noise + variances[:, None]
    deviance = (np.log(total) + estimates**2 / total).sum(axis=1)
    low, high = dense.variance_limits(estimates, noise, 2.0)
    at_low, at_high = np.interp([low, high], variances, deviance - deviance.min())
    # The search has a grid of about six points a decade.
    assert at_high == pytest.approx(2, abs=0.3)
    assert at_low == pytest.approx(2, abs=0.3) if low else at_low < 2.3


@pytest.mark.parametrize("rank", [6, 4])
def test_an_inverse_root_inverts_what_it_can_whatever_the_scales(rank):
    rows, scales = np.random.default_rng(0).normal(size=(rank, 6)), np.logspace(-20, 20, 6)
    matrix = rows.T @ rows * np.outer(scales, scales)
    root = criterion.inverse_root(matrix)
    assert_close(root.T @ matrix @ root, np.eye(rank))
