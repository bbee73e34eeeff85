"""Each of the estimator's safeguards, on data where the answer is wrong without it.

Those that the main designs already need are in ``test_hard_designs`` and ``test_real_data``.
"""

import numpy as np
import pytest
from scipy.special import expit

from benchmarks import populations
from benchmarks.hard_designs import W
from simstat import SIM


def generators(count):
    return map(np.random.default_rng, range(count))


def holds(limits, truth):
    low, high = np.asarray(limits).T
    return np.mean((low <= truth) & (truth <= high))


def rms(errors):
    return np.sqrt(np.mean(errors**2))


def population(name):
    data, formula = populations.load(name)
    return SIM.from_formula(formula, data)


def sample(whole, size, seed):
    rows = np.random.default_rng(seed).integers(len(whole.endog), size=size)
    return SIM(whole.endog[rows], whole.exog[rows])


def error_over_ols(name, size, seed):
    """Of a fit to one sample, in predicting the whole population."""
    model = sample(whole := population(name), size, seed)
    linear = populations.least_squares(model).params
    means = (model.fit().predict(whole.exog), linear[0] + whole.exog @ linear[1:])
    return np.divide(*(rms(whole.endog - mean) for mean in means))


# Smoothing


def test_a_straight_link_is_seldom_bent():
    bent = []
    for rng in generators(40):
        X = rng.normal(size=(200, 4))
        bent.append(SIM(X @ W + rng.normal(size=200), X).fit().link.df > 2.1)
    assert np.mean(bent) <= 0.1


@pytest.mark.parametrize(("name", "seed"), [("outpatient", 6), ("spending", 7)])
def test_the_link_does_not_bend_to_a_few_huge_responses(name, seed):
    assert error_over_ols(name, 500, seed) < 1.05


def test_knots_are_placed_again_until_they_resolve_a_step():
    errors = []
    for rng in generators(5):
        x = rng.normal(size=2000)
        mean = np.tanh(30 * x)
        errors.append(rms(SIM(mean + 0.1 * rng.normal(size=2000), x).fit().fittedvalues - mean))
    assert np.mean(errors) < 0.04


def test_classes_that_nearly_separate_keep_moderate_odds():
    errors = []
    for rng in generators(4):
        X = rng.normal(size=(100, 4))
        chance = expit(8 * X @ W)
        fit = SIM(rng.random(100) < chance, X).fit()
        assert fit.converged
        errors.append(rms(fit.fittedvalues - chance))
    assert np.mean(errors) < 0.085


def test_rows_that_happen_to_be_predicted_well_are_no_evidence_of_a_bend():
    bent = []
    for rng in generators(20):
        X = rng.normal(size=(100, 4))
        bent.append(SIM(rng.random(100) < expit(8 * X @ W), X).fit().link.df > 2.5)
    assert np.mean(bent) <= 0.15


def test_hubers_link_does_not_bend_to_an_outlier():
    for rng in generators(12):
        X = rng.normal(size=(200, 4))
        mean = np.tanh(X @ W)
        fit = SIM(mean + 0.2 * rng.standard_cauchy(200), X).fit(loss="huber")
        assert rms(fit.fittedvalues - mean) < 0.3


# Descent


@pytest.mark.parametrize(
    ("name", "copies"), [("credit", 1000), ("assets", 1000), ("pharmacy", 2000), ("doctor", 2000)]
)
def test_a_wrong_model_converges_on_millions_of_rows(name, copies):
    """The link is then rough, with flat stretches, and Gauss-Newton's curvature is far off."""
    whole = population(name)
    y, X = whole.endog[:5000], whole.exog[:5000]
    assert SIM(y, X, freq_weights=np.full(len(y), copies)).fit().converged


@pytest.mark.parametrize(("name", "size", "seed"), [("gifts", 150, 1), ("doctor", 500, 6)])
def test_knots_are_left_alone_once_moving_them_only_does_harm(name, size, seed):
    assert sample(population(name), size, seed).fit().record.estimate.iterations < 15


# Starts, and the choice among their optima


@pytest.mark.parametrize("seed", [0, 2])
def test_a_start_finds_a_bend_that_the_linear_fit_gives_no_evidence_of(seed):
    assert error_over_ols("gifts", 500, seed) < 0.96


def test_an_optimum_does_not_win_by_a_few_rows():
    fit = sample(whole := population("gifts"), 500, 1).fit()
    assert rms(whole.endog - fit.predict(whole.exog)) < 0.97 * whole.endog.std()


def test_an_optimum_does_not_win_by_a_rougher_link():
    assert error_over_ols("churn", 150, 6) < 1.015


def test_a_far_out_value_does_not_trap_the_fit_of_a_rare_event():
    errors = []
    for rng in generators(8):
        X = rng.normal(size=(2000, 4))
        chance = expit(1.5 * X @ W - 5)
        y = rng.random(2000) < chance
        X[0, 0], y[0] = -99999, True
        errors.append(rms((SIM(y, X).fit().fittedvalues - chance)[1:]))
    assert np.mean(errors) < 0.025


def test_outliers_in_a_predictor_and_the_response_do_not_trap_hubers_fit():
    for rng in generators(6):
        X = rng.normal(size=(500, 4))
        mean = np.tanh(X @ W)
        y = mean + 0.3 * rng.normal(size=500)
        X[0, 0], y[1:6] = 99999, 1e4
        assert rms((SIM(y, X).fit(loss="huber").fittedvalues - mean)[1:]) < 0.15


# Intervals


def coverage_of_the_mean(samples, noise, **options):
    shares = []
    for rng in generators(samples):
        X = rng.normal(size=(300, 4))
        mean = np.tanh(X @ W)
        fit = SIM(mean + noise * rng.normal(size=300), X).fit(**options)
        shares.append(holds(fit.get_prediction().conf_int(), mean))
    return np.mean(shares)


def test_intervals_allow_for_the_bias_of_a_given_penalty():
    assert coverage_of_the_mean(40, 0.5, smoothing=3) > 0.95


def test_intervals_allow_for_a_bend_that_was_smoothed_away():
    assert coverage_of_the_mean(40, 1) > 0.945


def test_intervals_allow_for_where_more_rows_would_take_the_index():
    truth, shares = (whole := population("assets")).fit(), []
    effects = truth.get_margeff().margeff.to_numpy()
    for seed in range(40):
        fit = sample(whole, 1000, seed).fit()
        shares.append(holds(fit.conf_int(), truth.params.to_numpy()))
        shares.append(holds(fit.get_margeff().conf_int(), effects))
    assert np.mean(shares) > 0.94


def test_a_nearly_flat_criterion_does_not_blow_up_the_errors():
    model = sample(population("assets"), 1000, 13)
    ours, ols = model.fit().get_margeff().conf_int(), populations.least_squares(model).effects
    assert ((ours[1] - ours[0]) / (ols[1] - ols[0])).max() < 3


def test_the_interval_of_a_coefficient_that_is_the_whole_index_covers():
    shares = []
    for rng in generators(40):
        X = rng.normal(size=(300, 30))
        shares.append(holds(SIM(X[:, 0] + 1.5 * rng.normal(size=300), X).fit().conf_int()[:1], 1))
    assert np.mean(shares) >= 0.9


# The summary's tests


def test_a_few_huge_responses_do_not_hide_the_signal():
    for rng in generators(20):
        X = rng.normal(size=(1000, 4))
        y = 0.3 * X @ W + rng.normal(size=1000)
        y[:4] += 300 * rng.normal(size=4)
        assert SIM(y, X).fit().tests["signal"].pvalue < 0.01


def test_a_few_extreme_predictors_do_not_hide_a_second_index():
    found = []
    for rng in generators(30):
        X = np.exp(1.5 * rng.normal(size=(1000, 4)))
        y = X @ W + 0.15 * np.minimum(X[:, :2], 3).prod(axis=1) + rng.normal(size=1000)
        found.append(SIM(y, X).fit().tests["specification"].pvalue < 0.05)
    assert np.mean(found) > 0.7


def test_knots_follow_the_index_for_as_long_as_that_pays():
    """A near step along heavy-tailed predictors takes dozens of rounds to pin down."""
    rng = np.random.default_rng(5)
    X = np.exp(2 * rng.normal(size=(3000, 2)))
    y = np.tanh(30 * X @ W[:2]) + 0.02 * rng.normal(size=3000)
    assert SIM(y, X).fit().rsquared > 0.99
