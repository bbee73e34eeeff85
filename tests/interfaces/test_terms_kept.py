"""Every kind of term predicts alike from a file, from a pickle and without its rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from simstat import SIM, SIMClassifier, SIMRegressor


@pytest.fixture(scope="module")
def visits():
    rng, n = np.random.default_rng(4), 400
    frame = pd.DataFrame(rng.normal(size=(n, 4)), columns=["a", "b", "z", "noise"]).assign(
        g=rng.choice(list("pqr"), n),
        firm=10**17 + np.append(rng.integers(30, size=n - 1), 99),
        day=pd.Timestamp("2020", tz="Asia/Tokyo") + pd.to_timedelta(rng.integers(2, size=n), "D"),
        years=rng.uniform(1, 3, n),
    )
    frame["e"] = frame.z + 0.5 * frame.noise
    index = 0.4 * frame.a + 0.4 * np.sin(2 * frame.b) + 0.2 * frame.e
    successes = rng.binomial(5, 1 / (1 + np.exp(-index)))
    return frame.assign(
        y=np.tanh(index) + 0.1 * frame.noise + 0.1 * rng.normal(size=n),
        count=rng.poisson(frame.years * np.exp(index)),
        s=successes,
        f=rng.integers(1, 4, n) + 5 - successes,
    )


MODELS = {
    "y ~ a + s(b) + outside(g)": {},
    "y ~ a + b + [e ~ z] | firm": {},
    "y ~ a + b | firm^g + day:g": {"offset": "noise"},
    "count ~ a + b | firm": {"family": "poisson", "exposure": "years"},
    "cbind(s, f) ~ a + b + offset(e / 5)": {},
}


@pytest.mark.parametrize("formula", MODELS)
def test_a_copy_predicts_as_the_fit_does(visits, reloaded, formula):
    fit = SIM.from_formula(formula, visits, **MODELS[formula]).fit()
    new, design = visits.drop(columns="z"), fit.model.design
    expected = fit.predict(new)
    np.testing.assert_allclose(expected.iloc[design.rows], fit.predict())
    assert expected.isna().sum() == design.n_singletons + design.n_uninformative
    emptied = pickle.loads(pickle.dumps(fit))
    emptied.remove_data()
    for copy in (reloaded(fit), reloaded(fit, True), pickle.loads(pickle.dumps(emptied))):
        assert copy.model.schema.terms == fit.model.schema.terms
        assert copy.model.schema.family == fit.model.schema.family
        pd.testing.assert_series_equal(copy.predict(new), expected)
    pd.testing.assert_series_equal(reloaded(fit).model.fit().bse, fit.bse)


@pytest.mark.parametrize("columns", [["a", "b"], ["a", "g"]])
def test_an_exposure_of_values_is_asked_for_after_loading(visits, reloaded, columns):
    fit = SIM(visits["count"], visits[columns], family="poisson", exposure=visits.years).fit()
    copy = reloaded(fit, True)
    np.testing.assert_allclose(copy.predict(visits, exposure=1) * visits.years, fit.predict())
    with pytest.raises(ValueError, match="pass exposure="):
        copy.predict(visits)


@pytest.mark.parametrize(
    ("response", "family", "offset"),
    [("s + f", sm.families.Binomial(), "offset"), ("count", sm.families.Poisson(), "exposure")],
)
def test_the_same_arguments_give_statsmodels_glm(visits, response, family, offset):
    options = {"formula": f"{response} ~ a + g", "family": family, offset: visits.years}
    fit = SIM.from_formula(data=visits, **options).fit(link="linear")
    expected = smf.glm(data=visits, **options).fit()
    np.testing.assert_allclose(fit.predict(), expected.fittedvalues, rtol=1e-6)


def test_the_estimators_take_curves_and_a_family(visits):
    X, counts = visits[["a", "b", "e"]], visits["count"]
    regressor = SIMRegressor(curves=["b"], family="poisson").fit(X, counts)
    fit = SIM.from_formula("count ~ a + s(b) + e", visits, family="poisson").fit()
    np.testing.assert_allclose(regressor.coef_, [fit.params["a"], np.nan, fit.params["e"]])
    np.testing.assert_allclose(regressor.predict(X), fit.predict())
    classifier = SIMClassifier(curves={0: "increasing"}).fit(X.to_numpy(), counts > 1)
    assert np.isnan(classifier.coef_).tolist() == [True, False, False]
    along = np.column_stack([np.linspace(-5, 5, 50), np.zeros((50, 2))])
    assert (np.diff(classifier.predict_proba(along)[:, 1]) >= 0).all()


def test_whole_sample_weights_repeat_the_rows_of_a_curve(visits):
    X, counts = visits[["a", "b"]], 1 + np.arange(400) % 3
    weighted = SIMRegressor(curves=["b"]).fit(X, visits.y, counts)
    rows = visits.index.repeat(counts)
    repeated = SIMRegressor(curves=["b"]).fit(X.loc[rows], visits.y[rows])
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-6)


def test_the_regressor_can_follow_a_falling_link(visits):
    X = visits[["a", "b"]]
    y = (visits.a + visits.b) ** 2 + 0.1 * visits.noise
    assert SIMRegressor(monotone=False).fit(X, y).score(X, y) > 0.95


def test_a_straight_link_is_least_squares_with_few_rows_too(visits):
    few = visits[:20]
    predicted = SIMRegressor(link="linear").fit(few[["a", "b"]], few.y).predict(few[["a", "b"]])
    np.testing.assert_allclose(predicted, smf.ols("y ~ a + b", few).fit().fittedvalues, atol=1e-6)
