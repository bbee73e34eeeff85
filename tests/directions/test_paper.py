"""The paper's closed forms, theorems and sample sizes."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

from simstat import datasets, monotonicity_directions
from simstat.directions.planning import required_nobs, sign_stability


def fit(data, **options):
    return monotonicity_directions(data["y"], data.drop(columns="y"), **options)


def assert_slopes(result, expected):
    assert (abs(result.params - expected) < 4 * result.bse).all()


@pytest.mark.parametrize("a", [-3, -1, 0, 2])
def test_mixture_slopes(a):
    expected = np.array([a**4 + 9 * a**2 + 6, -2 * a**3 - a**2 - 2]) / (2 + a**2)
    assert_slopes(fit(datasets.gaussian_mixture(200_000, a)), expected)


def test_unit_square_slopes():
    assert_slopes(fit(datasets.unit_square(200_000, noise=0.1)), [-1.068479, 1.068479])
    assert_slopes(fit(datasets.unit_square(200_000, flip=0)), [-2, 2])
    assert_slopes(fit(datasets.unit_square(200_000, flip=0.3)), [-0.8, 0.8])


def test_independent_predictors_give_the_right_signs():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(size=50_000), rng.random(50_000), rng.poisson(1, 50_000)])
    f = np.minimum(X[:, 0], 3) ** 3 * np.exp(-3 * X[:, 1]) + (X[:, 2] > 1)
    for y in f, f > 1:
        assert monotonicity_directions(y, X).signs.tolist() == [1, -1, 1]


COV = np.array([[2, -1.2], [-1.2, 1]])
MIXTURE = [(3, 1), (1, 5)]


@pytest.mark.parametrize("flip", [None, 0.2])
@pytest.mark.parametrize(
    "density", [*({"family": family} for family in datasets.FAMILIES), {"mixture": MIXTURE}]
)
def test_mahalanobis_predictors_give_the_right_signs(density, flip):
    def target(X):
        return 4 * np.tanh(X[:, 0]) ** 3 - X[:, 1]

    data = datasets.mahalanobis(100_000, COV, target, flip=flip, **density)
    assert_allclose(data[["x1", "x2"]].cov(), COV, rtol=0.04)
    assert fit(data).signs.tolist() == [1, -1]


@pytest.mark.parametrize(
    ("family", "shape", "density"),
    [
        ("gaussian", None, lambda s: np.exp(-s / 2)),
        ("gamma", (1, 0.5), lambda s: s * np.exp(-math.sqrt(10 * s))),
        ("exponential_sqrt", None, lambda s: np.exp(-np.sqrt(2 * s)) / np.sqrt(s)),
        ("polynomial_ratio", (1, 6), lambda s: s / (1 + 2.5 / 3.5 / 3 * s) ** 7),
    ],
)
def test_radii_follow_the_appendix(family, shape, density):
    data = datasets.mahalanobis(50_000, np.eye(3), lambda X: X[:, 0], family, shape=shape)
    s = (data.drop(columns="y") ** 2).sum(axis=1)

    def mass(end):
        return integrate.quad(lambda s: np.sqrt(s) * density(s), 0, end)[0]

    for end in 1, 3, 6:
        assert (s < end).mean() == pytest.approx(mass(end) / mass(np.inf), abs=0.008)


@pytest.mark.parametrize(
    "options",
    [
        {"cov": [[1, 2], [2, 1]]},
        {"family": "cauchy"},
        {"family": "gamma", "shape": (-2, 1)},
        {"family": "polynomial_ratio", "shape": (0, 1)},
        {"shape": (1, 1)},
        {"mixture": [(1, 0)]},
        {"flip": 0.5},
        {"noise": -1},
    ],
)
def test_generator_names_the_bad_option(options):
    with pytest.raises(ValueError, match=list(options)[-1]):
        datasets.mahalanobis(5, **{"cov": COV, "target": lambda X: X[:, 0]} | options)


def test_bounds():
    assert 1 - sign_stability(0.1, 1, 900) == pytest.approx(0.00135, abs=1e-6)
    assert sign_stability([0.1, 0.2], 2, 900, bound="chebyshev") == pytest.approx(
        1 - 1 / 9 - 1 / 36
    )
    assert sign_stability(0.01, 50, 10) == 0
    assert required_nobs(0.1, 5, 0.01) == math.ceil((stats.norm.isf(0.002) / 0.1) ** 2)
    assert required_nobs(10, 1, 0.9) == 1
    assert required_nobs(0, 3) == math.inf
    for kappa, d, eta in (-1, 2, 0.1), ([1, 2, 3], 2, 0.1), (1, 0, 0.1), (1, 2, 0):
        with pytest.raises(ValueError, match="must be"):
            required_nobs(kappa, d, eta)


@given(
    st.lists(st.floats(1e-3, 3), min_size=1, max_size=6),
    st.floats(1e-6, 0.99),
    st.sampled_from(["gaussian", "chebyshev"]),
)
def test_required_nobs_is_the_least_that_suffices(kappa, eta, bound):
    d = len(kappa)
    n = required_nobs(kappa, d, eta, bound=bound)
    assert sign_stability(kappa, d, n, bound=bound) >= 1 - eta - 1e-12
    assert n == 1 or sign_stability(kappa, d, n - 1, bound=bound) < 1 - eta + 1e-12


def test_sign_stability_predicts_the_simulated_rate():
    population = fit(datasets.unit_square(400_000, flip=0.3))
    n = population.required_nobs(0.2)
    assert population.stability_at(n) == pytest.approx(0.8, abs=0.01)
    right = []
    for seed in range(1000):
        rows = datasets.unit_square(n, flip=0.3, seed=seed).to_numpy()
        slopes = np.linalg.lstsq(with_intercept(rows), rows[:, 2])[0]
        right.append(slopes[0] < 0 < slopes[1])
    assert np.mean(right) == pytest.approx(0.81, abs=0.05)
    small = fit(datasets.unit_square(60, flip=0.3))
    assert small.sign_stability == pytest.approx(1 - small.pvalues.sum() / 2)


def with_intercept(rows):
    return np.column_stack([rows[:, :2], np.ones(len(rows))])


def test_covariance_splits_into_noise_and_nonlinearity():
    n = 200_000
    noisy, clean = (fit(datasets.unit_square(n, noise=sd)) for sd in (0.2, 0))
    noise, nonlinearity = noisy.cov_split(sigma2=0.04)
    assert_allclose(np.diag(noise), 0.04 * 12 / n, rtol=0.01)
    assert_allclose(np.diag(nonlinearity), clean.bse**2, rtol=0.05)
    flipped, clean = (fit(datasets.unit_square(n, flip=p)) for p in (0.2, 0))
    noise, nonlinearity = flipped.cov_split(flip=0.2)
    assert_allclose(np.diag(noise), 4 * 0.2 * 0.8 * 12 / n, rtol=0.01)
    assert_allclose(np.diag(nonlinearity), 0.6**2 * clean.bse**2, rtol=0.15)
    with pytest.raises(ValueError, match="two-valued"):
        noisy.cov_split(flip=0.1)
    with pytest.raises(ValueError, match="exactly one"):
        noisy.cov_split()


def test_noise_part_under_sampling_weights():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 2))
    result = monotonicity_directions(rng.normal(size=50_000), X, weights=np.exp(X[:, 0] / 3))
    assert_allclose(np.diag(result.cov_split(sigma2=1).noise), result.bse**2, rtol=0.08)
