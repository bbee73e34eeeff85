"""Each of the check's safeguards, on data where the answer is wrong without it.

Those that the main designs already need are in ``test_verdicts`` and ``test_inputs``.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from simstat import monotonicity_directions
from simstat.directions.selection import Partialled, select


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def generators(count):
    return map(np.random.default_rng, range(count))


def correlated(rng, n, d, rho):
    return rho**0.5 * rng.normal(size=(n, 1)) + (1 - rho) ** 0.5 * rng.normal(size=(n, d))


def z_statistics(y, X):
    frame = monotonicity_directions(y, X).summary_frame()
    return (frame["check_coef"] / frame["check_std_err"]).to_numpy()


def says(result, reason):
    return result.reason.str.startswith(reason).tolist()


# Trimming


def test_no_more_than_a_twentieth_is_trimmed(rng):
    X = rng.standard_t(0.7, (500, 4))
    assert "leaves out 25 rows" in str(monotonicity_directions(rng.normal(size=500), X).summary())


def test_the_top_code_of_a_scale_is_not_an_outlier(rng):
    x = rng.choice([0, 1, 2, 3, 20], 500, p=[0.3, 0.3, 0.2, 0.17, 0.03])
    assert monotonicity_directions(2 * (x == 20) + rng.normal(size=500), x).verdict.iloc[0] == 1


def test_a_column_that_is_mostly_zero_keeps_its_other_rows(rng):
    x = np.where(np.arange(1000) < 40, rng.uniform(5, 10, 1000), 0)
    assert monotonicity_directions(x + rng.normal(size=1000), x).verdict.iloc[0] == 1


def test_a_level_seen_only_in_trimmed_rows_is_not_estimated_from_rounding():
    for rng in generators(100):
        X = rng.normal(size=(100, 2))
        X[:3, 0] = 1e4
        y, level = X[:, 1] + rng.normal(size=100), (np.arange(100) < 3) * rng.random()
        result = monotonicity_directions(y, np.c_[X, level], weights=rng.random(100))
        assert says(result, "varies only in rows with far-out")[2]


# Candidate terms. The first column is a noisy copy of y's mean, so its true slope is zero.


def test_skewed_predictors_need_the_refined_index():
    z = []
    for rng in generators(6):
        X = np.exp(correlated(rng, 2000, 8, 0.3))
        mean = np.tanh(X @ np.resize([1, -1], 8))
        copy, y = mean + rng.normal(0, [[0.5], [0.1]], (2, 2000))
        z.append(z_statistics(y, np.c_[copy, X])[0])
    assert abs(np.mean(z)) < 1.5


def test_a_predictor_with_an_index_of_its_own(rng):
    X = rng.normal(size=(2000, 10))
    copy, y = np.tanh(X.sum(axis=1)) + rng.normal(0, 0.2, (2, 2000))
    assert abs(z_statistics(y + X @ np.resize([3, -3], 10), np.c_[copy, X])[0]) < 4


def test_the_most_curved_of_many_predictors_get_the_splines(rng):
    X = rng.normal(size=(1000, 40))
    copy, y = np.abs(X[:, -1]) + rng.normal(0, [[1], [0.3]], (2, 1000))
    assert abs(z_statistics(y, np.c_[copy, X])[0]) < 2.5


def test_a_factors_dummies_do_not_crowd_out_the_products(rng):
    u, dummies = rng.uniform(0, 2, (4, 2000)), np.eye(25)[rng.integers(25, size=2000), 1:]
    copy, y = u[0] * u[1] + u[2] * u[3] + rng.normal(0, 0.5, (2, 2000))
    assert abs(z_statistics(y, np.c_[copy, dummies, u.T])[0]) < 2.5


def test_noisy_products_of_rare_dummies_do_not_either(rng):
    u = rng.normal(size=(2, 2000))
    dummies = (rng.random((2000, 1)) < 0.01) & (rng.random((2000, 40)) < 0.7)
    dummies = dummies | (rng.random((2000, 40)) < 0.002)
    copy, y = u[0] * u[1] + rng.normal(0, [[1.5], [4]], (2, 2000))
    scale = np.where(dummies.sum(axis=1) > 5, 3, 1)
    assert abs(z_statistics(y * scale, np.c_[copy, dummies, u.T])[0]) < 3


@pytest.mark.parametrize(
    ("cause", "noise"),
    [
        pytest.param(lambda u: u[0] ** 2, 0.06, id="square"),
        pytest.param(lambda u: u[0] ** 3 - 3 * u[0], 0.06, id="cube"),
        pytest.param(lambda u: u[0] * u[1] + u[0] ** 2 * u[1], 0.1, id="square times another"),
    ],
)
def test_polynomial_confounding(cause, noise):
    z = []
    for rng in generators(4):
        u = rng.normal(size=(3, 4000))
        copy, y = cause(u) + cause(u).std() * rng.normal(0, noise, (2, 4000))
        z.append(z_statistics(y, np.c_[copy, u.T])[0])
    assert abs(np.mean(z)) < 1.5


def test_a_three_way_product():
    z = []
    for rng in generators(4):
        u = rng.uniform(-0.7, 1.3, (3, 2000))
        copy, y = u.prod(axis=0) + rng.normal(0, 0.2, (2, 2000))
        z.append(z_statistics(y, np.c_[copy, u.T])[0])
    assert abs(np.mean(z)) < 1.5


@pytest.mark.parametrize(
    "cause",
    [
        pytest.param(lambda u: (u[4] > 1) * (u[5] > 0.7) + ((u[:4] - 1) ** 2).sum(0), id="product"),
        pytest.param(
            lambda u: (u[1] - 1) ** 2 * (u[2] - 1) + [1.3, 1.2, 1, 0.8, 0.7, 0.6] @ (u - 1) ** 2,
            id="members",
        ),
    ],
)
def test_the_second_round_finds_the_pair_that_interacts(cause):
    z = []
    for rng in generators(3):
        u = rng.uniform(0, 2, (6, 2000))
        copy, y = cause(u) + cause(u).std() * rng.normal(0, 0.5, (2, 2000))
        z.append(z_statistics(y, np.c_[copy, u.T])[0])
    assert abs(np.mean(z)) < 1.5


# Selection


def test_few_rows_get_few_terms(rng):
    X = rng.uniform(size=(24, 3))
    y = 9 * X[:, 1] ** 3 + 3 * X[:, 2] ** 2 + X[:, 1] * X[:, 2]
    frame = monotonicity_directions(np.exp(y / 3), X).summary_frame()
    assert frame["check_terms"].max() == (24 - 4) // 5


@pytest.mark.parametrize("rounding", [-1e-12, 1e-12])
def test_rounding_does_not_choose_between_equal_terms(rounding):
    # One predictor, two terms that are equally good, and the response.
    cov = np.eye(4)
    cov[3, 1:3] = cov[1:3, 3] = 0.5, 0.5 + rounding
    partialled = Partialled.of(cov, np.eye(1))
    [found] = select(partialled, np.array([0]), np.array([[0, 1]]), np.ones(2), 1000, limit=1)
    assert found.terms.tolist() == [0]


# Functions of other columns


@pytest.mark.parametrize("other", [-1, -2], ids=["square", "product"])
def test_a_product_among_many_columns(other):
    for rng in generators(3):
        X = rng.normal(size=(1000, 60))
        X = np.c_[X, X[:, -1] * X[:, other]]
        tied = says(monotonicity_directions(X[:, -1] + rng.normal(size=1000), X), "cannot vary")
        assert tied == [False] * (60 + other) + [True] * (1 - other)


def test_a_function_that_turns_often(rng):
    X = rng.uniform(size=(1000, 2))
    result = monotonicity_directions(rng.normal(size=1000), np.c_[X, np.sin(14 * X[:, 0])])
    assert says(result, "cannot vary") == [True, False, True]


def test_a_function_that_has_no_verdict_itself(rng):
    data = pd.DataFrame(rng.normal(size=(500, 3)), columns=list("xzy")).eval("square = x**2")
    result = monotonicity_directions("y ~ x + square * z", data)
    assert result.reason["x"] == "cannot vary while square stays fixed"


def test_a_threshold_dummy_leaves_its_source_free(rng):
    X = rng.normal(size=(500, 2))
    result = monotonicity_directions(X[:, 0] + rng.normal(size=500), np.c_[X, X[:, 0] > 0.3])
    assert says(result, "cannot vary") == [False, False, True]


def test_a_rare_dummy_is_not_a_function():
    for rng in generators(3):
        X = rng.normal(size=(3000, 2))
        dummy = rng.random(3000) < 0.005 * X[:, 0] ** 2
        result = monotonicity_directions(3 * dummy + rng.normal(size=3000), np.c_[X, dummy])
        assert result.verdict.iloc[2] == 1


def test_nor_is_a_dummy_for_the_two_highest_rows(rng):
    X = rng.normal(size=(200, 3))
    result = monotonicity_directions(rng.normal(size=200), np.c_[X, X[:, 0] > np.sort(X[:, 0])[-3]])
    assert not any(says(result, "cannot vary"))


# Errors and degrees of freedom


def test_the_errors_pay_for_the_search():
    z = [z_statistics(r.normal(size=100), r.normal(size=(100, 20))) for r in generators(40)]
    assert np.mean(np.square(z)) < 1.02


def test_a_level_with_three_rows_has_about_two_degrees_of_freedom(rng):
    X = np.c_[rng.normal(size=200), np.arange(200) < 3]
    frame = monotonicity_directions(rng.normal(size=200), X).summary_frame()
    assert frame["check_df"].iloc[1] == pytest.approx(2, abs=0.2)


def test_many_lags_leave_few_degrees_of_freedom():
    false = 0
    for rng in generators(100):
        series = lfilter([1], [1, -0.5], rng.normal(size=(120, 5)), axis=0)
        options = {"cov_type": "HAC", "cov_kwds": {"maxlags": 30}}
        false += monotonicity_directions(series[:, 0], series[:, 1:], **options).verdict.any()
    assert false <= 8


def test_a_slope_that_rests_in_part_on_one_row(rng):
    # Only the first row tells the last column from the sum of two others.
    a, b, c, y = rng.uniform(size=(4, 200))
    X = np.c_[a, a + 0.05 * b, c, a + c + 0.5 * (np.arange(200) == 0)]
    assert says(monotonicity_directions(y, X), "rests on a single row")[0]


# Turns


def test_an_interaction_is_not_taken_for_a_turn(rng):
    X = correlated(rng, 20_000, 2, 0.7)
    y = np.maximum(X[:, 0], 0) * np.exp(X[:, 1]) + rng.normal(0, 0.05, 20_000)
    assert monotonicity_directions(y, X).verdict.tolist() == [1, 1]


def test_a_flat_stretch_seldom_costs_the_verdict():
    lost = 0
    for rng in generators(60):
        X = rng.normal(size=(300, 4))
        y = 2 * np.maximum(X - 0.8, 0).sum(axis=1) + rng.normal(0, 0.5, 300)
        lost += sum(says(monotonicity_directions(y, X), "not monotone"))
    assert lost <= 5


def test_a_fall_withholds_a_rising_verdict_though_the_spline_shows_no_rise(rng):
    x = rng.choice([0, 1, 10], 1000, p=[0.485, 0.485, 0.03])
    result = monotonicity_directions(3 * (x == 10) - (x == 1) + rng.normal(size=1000), x)
    assert result.summary_frame()["check_pvalue"].iloc[0] < 0.001
    assert says(result, "not monotone") == [True]


def test_every_curved_predictor_is_tested_for_a_turn(rng):
    X = rng.normal(size=(6000, 30))
    result = monotonicity_directions(((X + 0.3) ** 2).sum(axis=1) + rng.normal(size=6000), X)
    assert all(says(result, "not monotone"))
