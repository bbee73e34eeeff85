import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

from simstat import SIM, SIMClassifier, SIMRegressor


@pytest.mark.filterwarnings("ignore:the fit did not converge")
@parametrize_with_checks(
    [SIMRegressor(), SIMClassifier(), SIMRegressor(curves=[0], family="poisson")]
)
def test_estimator_checks(estimator, check, monkeypatch):
    # The check of array API dispatch skips itself without this.
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


def test_they_are_the_same_fit_as_sim(simulate):
    X, y, _ = simulate()
    weights = np.linspace(0.5, 2, 400)
    regressor = SIMRegressor(loss="huber").fit(X, y, weights)
    fit = SIM(y, X, weights=weights).fit(loss="huber")
    np.testing.assert_array_equal(regressor.coef_, fit.params)
    np.testing.assert_array_equal(regressor.results_.bse, fit.bse)
    classifier = SIMClassifier().fit(X, np.where(y > 0, "yes", "no"))
    np.testing.assert_allclose(classifier.predict_proba(X)[:, 1], SIM(y > 0, X).fit().fittedvalues)


def test_the_regressor_keeps_the_units_of_plus_and_minus_one(simulate):
    X, y, _ = simulate()
    signs, events = (SIMRegressor().fit(X, v).predict(X) for v in (np.sign(y), 1.0 * (y > 0)))
    np.testing.assert_allclose(signs, 2 * events - 1)


def test_pipeline_and_grid_search(wages):
    encoder = make_column_transformer((OneHotEncoder(), ["region"]), remainder="passthrough")
    grid = {"simregressor__link": ["spline", "isotonic"]}
    search = GridSearchCV(make_pipeline(encoder, SIMRegressor()), grid, cv=3, error_score="raise")
    search.fit(wages[["educ", "exper", "region"]], wages.wage)
    assert search.best_score_ > 0.6
    assert search.best_estimator_[-1].results_.aliased == ["x3"]
