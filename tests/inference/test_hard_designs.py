"""Skewed responses, skewed predictors and few clusters. The benchmark runs these at length."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.hard_designs import W, clustered, outcomes
from simstat import SIM, UntestableError


@pytest.mark.parametrize(
    "name", ["Poisson with mean exp(t − 4.5)", "exp(t/2 + noise) in a tenth of the rows, else 0"]
)
def test_a_skewed_response_raises_no_false_alarms(name):
    found = outcomes(name, 100)
    assert found["effect p < 0.05"] <= 0.09 and found["effect p < 0.001"] <= 0.01
    assert found["no effect error"] == 0


def test_one_far_out_value_does_not_trap_the_fit():
    found = outcomes("tanh(t), one x₁ of 99999", 20)
    assert found["R²"] > 0.83 and found["ratios covered"] > 0.88


def test_knots_follow_a_link_that_acts_in_a_narrow_range():
    found = outcomes("X = exp(2 × Gaussian), tanh(3t)", 20)
    assert found["R²"] > 0.945 and found["mean covered"] > 0.92 and found["no errors"] == 0


@pytest.mark.parametrize("name", ["A cubic, 100 × 3", "29 clusters of 15 rows and one of 600"])
def test_a_strong_signal_keeps_its_errors(name):
    found = outcomes(name, 40)
    assert found["no errors"] == 0 and found["coefficients covered"] > 0.9
    assert found["R²"] > (0.96 if "cubic" in name else 0.68)


@pytest.mark.parametrize("treated", [2, 3])
def test_few_treated_clusters_raise_no_false_alarms(treated):
    found = outcomes(f"{treated} of 30 clusters treated", 50)
    assert found["effect p < 0.05"] <= 0.08 and found["no effect error"] == 0


def treated_fit(treated):
    rng, groups = np.random.default_rng(0), np.arange(750) % 30
    X = np.column_stack([rng.normal(size=(750, 3)), groups < treated])
    y = np.tanh(X @ W) + 0.3 * (rng.normal(size=750) + rng.normal(size=30)[groups])
    return SIM(y, X).fit(**clustered(groups)), X, groups


def test_what_rests_on_one_cluster_has_no_error():
    fit, X, groups = treated_fit(1)
    effects, expected = fit.get_margeff(), [False, False, False, True]
    for errors in (fit.bse, effects.margeff_se, fit.directions.bse):
        assert errors.isna().tolist() == expected
    assert "single cluster" in fit.reasons["x4"] and "single cluster" in effects.reasons["x4"]
    prediction = fit.get_prediction(X)
    assert (np.isnan(prediction.se_mean) == (groups == 0)).all() and "cluster" in prediction.reason
    with pytest.raises(UntestableError, match="single cluster"):
        fit.t_test("x4 = 0")


@pytest.mark.parametrize("treated", [2, 3, 15])
def test_degrees_of_freedom_are_bell_and_mccaffreys(treated):
    fit, X, groups = treated_fit(treated)
    Z = np.column_stack([np.ones(750), X])
    residual_maker = np.eye(750) - Z @ (solved := np.linalg.pinv(Z))
    expected = []
    for row in solved[1:]:
        parts = []
        for rows in (groups == g for g in range(30)):
            values, vectors = np.linalg.eigh(residual_maker[np.ix_(rows, rows)])
            parts.append(residual_maker[:, rows] @ (vectors / values**0.5) @ vectors.T @ row[rows])
        values = np.linalg.eigvalsh(np.array(parts) @ np.array(parts).T)
        expected.append(values.sum() ** 2 / (values**2).sum())
    # The closed form takes the other columns as known, which shows in a cluster-level dummy.
    assert (np.abs(fit.dfs / expected - 1) < [0.01, 0.01, 0.01, 0.15]).all()
    for table in (fit, fit.directions, fit.get_margeff()):
        np.testing.assert_allclose(table.pvalues, 2 * stats.t.sf(abs(table.tvalues), fit.dfs))


def test_a_shared_shock_is_no_evidence_of_a_bend():
    rng, groups, bent = np.random.default_rng(0), np.arange(1500) % 30, []
    for _ in range(30):
        X = rng.normal(size=(30, 2))[groups] + 0.1 * rng.normal(size=(1500, 2))
        y = X @ [1, 0.5] + rng.normal(size=30)[groups] + rng.normal(size=1500)
        bent.append([SIM(y, X).fit(**options).link.df > 3 for options in ({}, clustered(groups))])
    plain, allowed = np.mean(bent, axis=0)
    assert plain > 0.9 and allowed < 0.3


@pytest.mark.parametrize("share", [False, True])
def test_the_mean_stays_where_the_response_can_be(share):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    y = rng.poisson(np.exp(X @ W - 2))
    y = np.minimum(y, 4) / 4 if share else y
    fit, highest = SIM(y, X).fit(smoothing=1e9), 1 if share else np.inf
    for table in (fit.get_prediction(10 * X).summary_frame(), fit.link_band()):
        assert table.min(axis=None) >= 0 and table.max(axis=None) <= highest
        assert (table["mean_ci_upper"] > table["mean_ci_lower"]).all()
    # Cutting the line off at zero would raise the mean, and shrink the effects by a quarter.
    assert (fit.fittedvalues == 0).mean() > 0.2
    assert fit.fittedvalues.mean() == pytest.approx(y.mean())
    slopes = np.linalg.lstsq(X - X.mean(axis=0), y)[0]
    np.testing.assert_allclose(fit.get_margeff().margeff, slopes, rtol=0.1)
