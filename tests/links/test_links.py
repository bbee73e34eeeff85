import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import BSpline, make_smoothing_spline
from scipy.optimize import minimize
from scipy.special import huber
from sklearn.isotonic import IsotonicRegression

from simstat import fit_link
from simstat.families.binomial import Binomial
from simstat.families.gamma import Gamma
from simstat.families.gaussian import Gaussian
from simstat.families.huber import Huber
from simstat.links import basis, criterion, smoothing
from simstat.links.criterion import Curvature, Curve
from simstat.links.data import Data, Whitening
from simstat.sums.rows import Chunk

MONOTONE = ["spline", "linear_spline", "isotonic"]
KINDS = [*MONOTONE, "smoothing_spline"]


@pytest.fixture
def curve_data():
    rng = np.random.default_rng(0)
    t = rng.normal(size=80)
    return t, np.tanh(2 * t) + 0.2 * rng.normal(size=80)


def test_basis_is_the_running_sum_of_scipys_b_splines():
    breaks = np.array([-2, -0.5, 0, 0.3, 4.0])
    at = np.linspace(-2, 4, 50)
    knots = np.r_[[-2] * 3, breaks, [4] * 3]
    expected = BSpline.design_matrix(at, knots, 3).toarray()[:, ::-1].cumsum(axis=1)[:, ::-1]
    np.testing.assert_allclose(basis.from_breaks(breaks).matrix(at), expected, atol=1e-12)


@pytest.mark.parametrize("family", [Gaussian(), Huber(0.3), Binomial(), Gamma()])
def test_the_row_pass_gives_the_derivatives_of_its_loss(family):
    rng = np.random.default_rng(1)
    X, whitening = rng.normal(size=(300, 5)), Whitening(rng.normal(size=5), rng.normal(size=(5, 3)))
    rows = Chunk(rng.random(300), X, rng.random(300), rng.integers(3, size=300) + 1.0)
    data = Data(rows, rows.nobs, family, maybe_whitening=whitening)
    knots = basis.from_breaks(np.array([-30, -1, 0.5, 30.0]))

    def sums(at):
        return criterion.sums(data, Curve(knots, at[3:], 0, at[:3]), Curvature.NEWTON)

    at, steps = rng.normal(size=9) / 3, 1e-6 * np.eye(9)
    gradient = [(sums(at + h).loss - sums(at - h).loss) / 2e-6 for h in steps]
    hessian = [(sums(at - h).score - sums(at + h).score) / 2e-6 for h in steps]
    np.testing.assert_allclose(-sums(at).score, gradient, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(sums(at).hessian, hessian, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("family", [Gaussian(), Huber()])
def test_monotone_spline_minimises_its_criterion(curve_data, family):
    t, y = curve_data
    knots = basis.for_index(data := Data(Chunk(y, t), len(y), family))
    curve, tuned, *_ = smoothing.smooth(data, knots, 0.01)
    cutoff = tuned.cutoff if family.robust else np.inf

    def objective(coef):
        loss = huber(cutoff, y - knots.matrix(t) @ coef).sum()
        return loss + 0.005 * coef @ knots.penalty @ coef

    bounds = [(None, None)] + [(0, None)] * (knots.size - 1)
    best = minimize(objective, np.zeros(knots.size), method="SLSQP", bounds=bounds, tol=1e-13)
    assert (curve.coef[1:] == 0).any()
    assert objective(curve.coef) == pytest.approx(best.fun, rel=1e-7)


def test_smoothing_spline_matches_scipy_on_the_standardised_index(curve_data):
    t, y = curve_data
    order = np.argsort(t)
    z = (t - t.mean()) / t.std()
    expected = make_smoothing_spline(z[order], y[order], lam=0.3)(z)
    link = fit_link(1e4 * t + 7, y, "smoothing_spline", smoothing=0.3)
    np.testing.assert_allclose(link(1e4 * t + 7), expected, atol=1e-5)


def test_isotonic_matches_scikit_learn(curve_data):
    t, y = curve_data
    t, weights, at = t.round(1), np.arange(1.0, 81), np.linspace(-4, 4, 300)
    expected = IsotonicRegression(out_of_bounds="clip").fit(t, y, weights).predict(at)
    np.testing.assert_allclose(
        fit_link(t, y, "isotonic", weights=weights)(at), expected, atol=1e-12
    )


def test_tied_index_values_are_pooled():
    link = fit_link([1, 2, 2, 2, 3], [0, 5, 5, 5, 1], "isotonic")
    np.testing.assert_allclose(link([1, 2, 2, 2, 3]), [0, 4, 4, 4, 4], atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_near_ties_give_moderate_values_and_slopes(kind):
    link = fit_link([0, 0.3, 0.1 + 0.2, 1], [0, 1, 2, 3], kind)
    at = np.r_[np.linspace(-1, 2, 100), 0.3, 0.1 + 0.2]
    assert np.abs(link(at)).max() < 10
    assert np.abs(link.deriv(at)).max() < 100


@pytest.mark.parametrize("kind", MONOTONE)
@pytest.mark.parametrize("y", [[0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 1.01]])
def test_shape_between_knots(kind, y):
    link, at = fit_link(np.arange(1, 7), y, kind), np.linspace(-3.01, 10, 10_000)
    assert (np.diff(link(at)) >= 0).all()
    differences = (link(at + 1e-7) - link(at - 1e-7)) / 2e-7
    np.testing.assert_allclose(link.deriv(at), differences, atol=1e-6)


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(4, 60), st.sampled_from(MONOTONE), st.booleans())
def test_any_data_gives_a_finite_nondecreasing_link(seed, n, kind, robust):
    rng = np.random.default_rng(seed)
    t = np.r_[0, 1, rng.standard_cauchy(n).round(rng.integers(3))]
    y = np.r_[0, 1, rng.standard_cauchy(n).round(rng.integers(3))]
    link = fit_link(t, y, kind, "huber" if robust else "squared")
    values = link(np.r_[-1e300, np.linspace(t.min() - 5, t.max() + 5, 2000), 1e300])
    assert np.isfinite(values).all()
    assert np.diff(values).min() >= -1e-12 * np.ptp(y)


@pytest.mark.parametrize("kind", KINDS)
def test_huber_ignores_an_outlier(curve_data, kind):
    t, y = curve_data
    spoiled = np.where(np.arange(80) == np.argsort(t)[30], 1e6, y)
    assert np.abs(fit_link(t, spoiled, kind, "huber")(t) - np.tanh(2 * t)).mean() < 0.15


def test_rules_beyond_the_data():
    t = np.linspace(-1, 0, 50)
    ends = [-1e6, 1e6]
    np.testing.assert_allclose(fit_link(t, t)(ends), [-1.4, 0.4], atol=0.01)
    np.testing.assert_allclose(fit_link(t, t, extrapolate="constant")(ends), [-1, 0], atol=1e-8)
    np.testing.assert_allclose(fit_link(t, t, extrapolate="linear")(ends), ends, rtol=1e-6)
    np.testing.assert_array_equal(fit_link(t, t, extrapolate="linear", clip=True)(ends), [-1, 0])
    np.testing.assert_allclose(fit_link(t, t)([-1.25, 0.25]), [-1.25, 0.25], atol=1e-6)
    np.testing.assert_array_equal(fit_link(t, t + 1)(ends), [0, 1])


def test_shapes_and_missing_values_are_kept(curve_data):
    link = fit_link(*curve_data)
    assert np.ndim(link(0.5)) == 0
    assert link.deriv(np.zeros((2, 3))).shape == (2, 3)
    assert np.isnan(link([0, np.nan])).tolist() == [False, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kind": "cubic"}, "kind must be"),
        ({"loss": "l1"}, "loss must be"),
        ({"smoothing": -1}, "smoothing must be"),
        ({"index": [1, 1, 1, 1]}, "index is constant"),
        ({"index": [1, 2, np.inf, 4]}, "'index' holds inf"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit_link(**{"index": [1, 2, 3, 4], "y": [1, 3, 2, 5], **arguments})
