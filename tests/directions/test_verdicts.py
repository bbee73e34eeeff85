"""What the verdicts get right where the linear signs do not."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.stats.multitest import multipletests

from simstat import datasets, monotonicity_directions
from simstat.directions.verdicts import holm


def correlated(rng, n, d, rho=0.5):
    return rho**0.5 * rng.normal(size=(n, 1)) + (1 - rho) ** 0.5 * rng.normal(size=(n, d))


def generators(count):
    return map(np.random.default_rng, range(count))


def test_proposition_2_5():
    for seed in range(20):
        result = monotonicity_directions("y ~ x1 + x2", datasets.gaussian_mixture(2000, seed=seed))
        assert result.signs.tolist() == [1, 1]
        assert result.verdict.tolist() == [1, -1]
    frame = result.summary_frame()
    assert frame["disagree"].tolist() == [False, True]
    assert frame.loc["x2", "check_coef"] == pytest.approx(-1, abs=0.08)
    assert "opposite to the verdict for x2" in str(result.summary())


@pytest.mark.parametrize("spare_columns", [0, 30])
def test_confounding_through_products(spare_columns):
    for rng in generators(3):
        u = rng.uniform(0, 2, (2000, 4 + spare_columns))
        g = u[:, 0] * u[:, 1] + u[:, 2] * u[:, 3]
        x = g + rng.normal(0, 0.5, 2000)
        result = monotonicity_directions(g - 0.2 * x + rng.normal(0, 0.5, 2000), np.c_[x, u])
        assert (result.signs.iloc[0], result.verdict.iloc[0]) == (1, -1)


@pytest.mark.parametrize(
    "cause",
    [
        lambda u: u[0] * u[1] * u[2],
        lambda u: abs(u[0] - u[1]),
        lambda u: np.sin(6 * u[0]),
        lambda u: u[0] > 1.15,
        lambda u: (u[0] > 1) & (u[1] > 0.7),
    ],
    ids=["three-way", "ridge", "wave", "step", "corner"],
)
def test_a_noisy_copy_of_the_mean_is_irrelevant(cause):
    z = []
    for rng in generators(8):
        u = rng.uniform(0, 2, (3, 2000))
        copy, y = cause(u) + cause(u).std() * rng.normal(0, 0.5, (2, 2000))
        row = monotonicity_directions(y, np.c_[copy, u.T]).summary_frame().iloc[0]
        assert row["z"] > 10
        z.append(row["check_coef"] / row["check_std_err"])
    assert abs(np.mean(z)) < 1.2


def test_irrelevant_skewed_predictors_seldom_get_a_verdict():
    checked = linear = 0
    for rng in generators(150):
        X = np.exp(correlated(rng, 1000, 5))
        result = monotonicity_directions(np.log(X[:, 0]) + rng.normal(0, 0.1, 1000), X)
        assert result.verdict.iloc[0] == 1
        checked += result.verdict[1:].any()
        linear += (result.pvalues[1:] < 0.05 / 4).any()
    assert checked <= 14
    assert linear >= 40


def test_screening_many_products_does_not_shrink_the_errors():
    z = []
    for rng in generators(4):
        result = monotonicity_directions(rng.normal(size=450), rng.normal(size=(450, 150)))
        z += result.summary_frame().eval("check_coef / check_std_err").tolist()
    assert np.std(z) == pytest.approx(1, abs=0.1)


def test_power_with_gaussian_predictors():
    checked = linear = 0
    for rng in generators(60):
        X = correlated(rng, 1000, 6)
        result = monotonicity_directions(0.11 * X.sum(axis=1) + rng.normal(size=1000), X)
        checked += (result.verdict == 1).sum()
        linear += (holm(result.pvalues.to_numpy()) < 0.05).sum()
    assert 0.9 * linear <= checked
    assert 100 < linear < 300


def test_without_terms_the_check_is_the_hc2_regression_and_holm():
    rng = np.random.default_rng(1)
    X = 1.0 * (rng.random((300, 2)) < 0.5)
    y = 0.3 * X[:, 0] + rng.normal(size=300)
    frame = monotonicity_directions(y, X).summary_frame()
    theirs = sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC2")
    assert not frame["check_terms"].any()
    assert_allclose(frame["check_coef"], theirs.params[1:])
    assert_allclose(frame["check_std_err"], theirs.bse[1:])
    assert_allclose(
        frame["check_pvalue_adj"], multipletests(frame["check_pvalue"], method="holm")[1]
    )


@pytest.mark.parametrize(("shift", "d"), [(0, 2), (0.3, 2), (-0.7, 4), (0.3, 30)])
def test_u_shape_gets_no_verdict(shift, d):
    for rng in generators(3):
        X = correlated(rng, 1000, d, 0.3)
        result = monotonicity_directions(
            (X[:, 0] + shift) ** 2 + X[:, 1] + rng.normal(size=1000), X
        )
        assert result.verdict[:2].tolist() == [0, 1]
        assert "not monotone" in result.reason.iloc[0]


@pytest.mark.parametrize(
    "shape",
    [lambda x: x > 0.2, lambda x: np.exp(2 * x), lambda x: np.maximum(x, 1), lambda x: x**5],
)
def test_sharp_monotone_effects_are_not_taken_for_turns(shape):
    rng = np.random.default_rng(0)
    X = correlated(rng, 20_000, 2)
    assert monotonicity_directions(shape(X[:, 0]) - X[:, 1], X).verdict.iloc[0] == 1


@pytest.mark.parametrize("d", [3, 30])
@pytest.mark.parametrize(
    ("derive", "parents"),
    [
        (lambda X: X[:, -1] ** 2, 1),
        (lambda X: (X[:, -1] - 1) ** 2, 1),
        (lambda X: np.log(X[:, -1]), 1),
        (lambda X: X[:, -1] * X[:, -2], 2),
    ],
)
def test_a_function_of_other_columns_gets_no_verdict(derive, parents, d):
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 0.5, (1500, d))
    y = X[:, 0] + X[:, -1] + derive(X) + rng.normal(size=1500)
    result = monotonicity_directions(y, np.c_[X, derive(X)])
    assert result.verdict.iloc[0] == 1
    assert result.reason[-1 - parents :].str.startswith("cannot vary").all()


def test_rare_levels_under_a_two_valued_response():
    false = 0
    for rng in generators(60):
        X = np.c_[rng.normal(size=500), rng.random((500, 5)) < [0.01, 0.01, 0.02, 0.04, 0.06]]
        false += monotonicity_directions(rng.random(500) < expit(X[:, 0] - 2), X).verdict[1:].any()
    assert false <= 6


@pytest.mark.parametrize("clusters", [4, 30])
def test_clustered_noise(clusters):
    robust = naive = 0
    groups = np.repeat(np.arange(clusters), 300 // clusters)
    for rng in generators(80):
        table = rng.normal(size=(clusters, 3))[groups] + rng.normal(size=(300, 3))
        y, X = table[:, 0], table[:, 1:]
        options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
        robust += monotonicity_directions(y, X, **options).verdict.any()
        naive += monotonicity_directions(y, X).verdict.any()
    assert robust <= 9 < naive


@pytest.mark.parametrize("seed", range(10))
def test_an_exact_fit_gives_no_verdict_to_rounding_error(seed):
    X = np.random.default_rng(seed).normal(size=(500, 6))
    result = monotonicity_directions(3 * X[:, 0] - X[:, 1], X)
    assert result.verdict.tolist() == [1, -1, 0, 0, 0, 0]
    assert (result.pvalues[2:] > 0.5).all()


def test_boston_and_mroz(read_data):
    boston = monotonicity_directions("medv ~ rm + lstat + crim", read_data("boston"))
    assert boston.verdict.to_dict() == {"rm": 1, "lstat": -1, "crim": -1}
    formula = "inlf ~ nwifeinc + educ + exper + age + kidslt6 + kidsge6"
    mroz = read_data("mroz")
    assert monotonicity_directions(formula, mroz).verdict.tolist() == [-1, 1, 1, -1, -1, 0]
    squared = monotonicity_directions(formula + " + expersq", mroz)
    assert squared.reason["exper"] == "cannot vary while expersq stays fixed"


def test_ames_with_all_its_dummies(read_data):
    ames = read_data("ames").drop(columns=["Order", "PID"])
    y = np.log(ames.pop("SalePrice"))
    for X in ames, pd.get_dummies(ames):
        result = monotonicity_directions(y, X)
        assert (result.verdict[["Overall Qual", "Overall Cond", "Year Built"]] == 1).all()
        assert "aliased" in result.reason["Gr Liv Area"]
        assert result.verdict.filter(like="Neighborhood").eq(0).all()
        assert len(str(result.summary()).splitlines()) < len(result.params) + 150
