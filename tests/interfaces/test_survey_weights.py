import numpy as np
import statsmodels.api as sm

from simstat import SIM, SIMRegressor


def test_whole_weights_give_the_estimates_of_counts_and_the_errors_of_a_survey(simulate):
    X, y, _ = simulate(link=lambda t: t)
    weights = np.random.default_rng(0).integers(500, 3000, size=400)
    fit = SIMRegressor().fit(X, y, weights).results_
    np.testing.assert_allclose(fit.params, SIM(y, X, freq_weights=weights).fit().params)
    root = np.sqrt(weights)
    ols = sm.OLS(y * root, sm.add_constant(X) * root[:, None]).fit(cov_type="HC3")
    np.testing.assert_allclose(fit.bse, SIM(y, X, weights=weights).fit().bse, rtol=0.1)
    np.testing.assert_allclose(fit.tvalues, ols.tvalues[1:], rtol=0.1, atol=0.3)
    np.testing.assert_allclose(fit.directions.bse, ols.bse[1:])
    assert fit.nobs == 400 and fit.pvalues["x4"] > 0.05
