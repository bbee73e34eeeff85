import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from simstat import SIM
from simstat.index import search, start


def test_the_fit_is_a_minimum_of_the_penalised_criterion(simulate):
    X, y, _ = simulate(skewed=True)
    fit = SIM(y, X).fit(variance_weighting=False)
    curve, z = fit.record.estimate.curve, (y - y.mean()) / y.std()

    def objective(parameters):
        t, coef = (X - X.mean(axis=0)) @ parameters[:4], parameters[4:]
        errors = z - curve.basis.matrix(t / t.std()) @ coef
        return errors @ errors + curve.smoothing * coef @ curve.basis.penalty @ coef

    found = np.r_[fit.params, curve.coef]
    bounds = [(None, None)] * 5 + [(0, None)] * (len(found) - 5)
    best = minimize(objective, found + 0.02, method="SLSQP", bounds=bounds, tol=1e-12)
    assert objective(found) == pytest.approx(best.fun, rel=1e-8)


def test_it_is_consistent_where_the_margin_estimator_is_not(simulate, angle):
    X, noise, w = simulate(20_000, link=np.zeros_like, skewed=True, noise=0.1)
    X[:, ::2] **= 2
    y = np.tanh(X @ w - 0.5) + noise
    assert angle(SIM(y, X).fit().params, w) < 0.3
    assert angle(SIM(y[:3000], X[:3000]).fit("margin", C=10).params, w) > 1


def test_exact_data_is_recovered(simulate, angle):
    X, y, w = simulate(link=lambda t: t, noise=0)
    fit = SIM(y, X).fit()
    assert fit.converged
    assert angle(fit.params, w) < 1e-4
    np.testing.assert_allclose(fit.fittedvalues, y, atol=1e-6)


def test_auto_refines_from_three_rows_per_coefficient(simulate):
    X, y, _ = simulate(d=8)
    assert [SIM(y[:n], X[:n]).fit().method for n in (6, 23, 24)] == ["margin", "margin", "sls"]
    assert SIM(y[:24], X[:24]).fit().get_margeff().margeff_se.notna().all()
    assert "shrunk" in str(SIM(y[:23], X[:23]).fit().summary())
    with pytest.raises(ValueError, match="at least 12 rows"):
        SIM(y[:10], X[:10]).fit("sls")


def test_variance_weights_sharpen_a_true_model(simulate, angle):
    gains = []
    for seed in range(12):
        X, mean, w = simulate(1000, link=np.exp, noise=0, seed=seed)
        noise = np.random.default_rng(100 + seed).normal(size=1000)
        model = SIM(mean * (1 + 0.3 * noise), X)
        fits = (model.fit(variance_weighting=True), model.fit())
        gains.append([angle(fit.params, w) for fit in fits])
    weighted, plain = np.mean(gains, axis=0)
    assert weighted < 0.6 * plain


def test_errors_allow_for_the_variance_weights_being_estimated():
    """Under a wrong model the weights decide what is estimated, so their own error counts."""
    rng, fits, fixed = np.random.default_rng(0), [], []
    for _ in range(150):
        X = rng.normal(size=(500, 2))
        y = X[:, 0] + 1.5 * X[:, 0] * X[:, 1] + np.exp(0.3 * X[:, 0]) * rng.standard_t(5, 500)
        options = {"smoothing": 1e9, "normalize": "x1"}
        fits.append(fit := SIM(y, X).fit(variance_weighting=True, **options))
        fixed.append(SIM(y, X, weights=fit.record.row_state.weights).fit(**options).bse["x2"])
    spread = np.std([fit.params["x2"] for fit in fits])
    assert np.mean([fit.bse["x2"] for fit in fits]) == pytest.approx(spread, rel=0.15)
    assert np.mean(fixed) < 0.8 * spread


def test_a_start_is_taken_by_name_or_in_order(simulate, monkeypatch):
    monkeypatch.setattr(start, "margin_direction", lambda *_: None)
    monkeypatch.setattr(search, "_LEVEL", 0)
    X, y, w = simulate(1000)
    X[0, 0] = 99999
    assert SIM(y, X).fit().rsquared < 0.5
    for coefficients in (w, {"x2": -1, "x1": 1, "Intercept": 5}):
        assert SIM(y, X).fit(start=coefficients).rsquared > 0.85


def test_the_margin_start_is_the_one_that_outliers_cannot_turn(simulate, monkeypatch):
    X, y, _ = simulate(1000)
    X[0, 0] = 99999
    assert SIM(y, X).fit().rsquared > 0.85
    monkeypatch.setattr(start, "margin_direction", lambda *_: None)
    assert SIM(y, X).fit().rsquared < 0.5


def test_huber_beats_squares_under_heavy_tails(simulate, angle):
    angles = []
    for seed in range(10):
        X, mean, w = simulate(noise=0, seed=seed)
        model = SIM(mean + 0.2 * np.random.default_rng(seed + 50).standard_t(1.5, 400), X)
        angles.append([angle(model.fit(loss=loss).params, w) for loss in ("huber", "squared")])
    robust, plain = np.mean(angles, axis=0)
    assert robust < 0.5 * plain


def test_a_straight_binary_link_reproduces_logit(simulate):
    X, p, _ = simulate(3000, link=lambda t: expit(2 * t), noise=0)
    y = np.random.default_rng(1).random(3000) < p
    fit = SIM(y, X).fit(smoothing=1e9, normalize="x1")
    logit = sm.Logit(y, sm.add_constant(X)).fit(disp=0)
    np.testing.assert_allclose(fit.params, logit.params[1:] / logit.params[1], atol=1e-5)
    np.testing.assert_allclose(fit.fittedvalues, logit.predict(), atol=1e-3)


@pytest.mark.parametrize("n", [4000, 40_000])
def test_rare_events(simulate, angle, n):
    X, p, w = simulate(n, link=lambda t: expit(1.5 * t - 5.5), noise=0)
    fit = SIM(np.random.default_rng(1).random(n) < p, X).fit()
    assert angle(fit.params, w) < 1200 / np.sqrt(n)
    assert fit.bse.notna().all()
    extremes = fit.predict(1e6 * X[:50])
    assert extremes.min() >= 0 and extremes.max() <= 1


def test_normalisations_describe_one_fit(simulate):
    X, y, _ = simulate()
    sd, norm, column = (SIM(y, X).fit(normalize=rule) for rule in ("sd", "norm", "x2"))
    assert sd.fitted_index.std() == pytest.approx(1)
    assert np.linalg.norm(norm.params) == pytest.approx(1)
    assert column.params["x2"] == -1
    for fit in (sd, norm, column):
        np.testing.assert_allclose(fit.fitted_index, X @ fit.params)
        np.testing.assert_array_equal(fit.link(fit.fitted_index), fit.fittedvalues)
        np.testing.assert_allclose(fit.fittedvalues, sd.fittedvalues, atol=1e-12)


def test_running_out_of_steps_is_reported(simulate):
    X, y, _ = simulate(20_000, skewed=True)
    with pytest.warns(ConvergenceWarning):
        fit = SIM(y, X).fit(maxiter=1)
    assert not fit.converged
    assert fit.bse.isna().all()
    assert "did not converge" in str(fit.summary())


@settings(max_examples=25)
@given(
    st.integers(0, 1000),
    st.sampled_from([25, 150, 4000]),
    st.sampled_from(["squared", "huber", "binary"]),
)
def test_counts_equal_repeated_rows_and_the_scale_of_weights_is_idle(simulate, seed, n, kind):
    X, y, _ = simulate(n, seed=seed, noise=0.5)
    y = y > 0 if kind == "binary" else y
    rng = np.random.default_rng(seed)
    counts, weights = rng.integers(4, size=n), rng.uniform(0.5, 2, n)
    options = {"loss": "huber" if kind == "huber" else "squared"}
    options["method"] = "margin" if n == 25 else "sls"
    counted = SIM(y, X, weights=weights, freq_weights=counts).fit(**options)
    y, X, weights = (values.repeat(counts, axis=0) for values in (y, X, weights))
    repeated = SIM(y, X, weights=1000 * weights).fit(**options)
    assert counted.nobs == repeated.nobs
    np.testing.assert_allclose(counted.params, repeated.params, atol=1e-6)
    np.testing.assert_allclose(counted.bse, repeated.bse, rtol=1e-5)
    np.testing.assert_allclose(counted.predict(X), repeated.predict(X), atol=1e-5)


def test_changing_the_inputs_afterwards_changes_nothing(simulate):
    X, y, _ = simulate()
    expected, fit = str(SIM(y, X).fit().summary()), SIM(y, X).fit()
    X[:], y[:] = 0, 0
    assert str(fit.summary()) == expected


@pytest.mark.parametrize(
    "option",
    [
        {"method": "ols"},
        {"C": 0},
        {"C": "auto"},
        {"C": []},
        {"power": 3},
        {"epsilon": -1},
        {"link": "logit"},
        {"loss": "l1"},
        {"normalize": "x9"},
        {"cov_type": "HC9"},
        {"cov_kwds": {"groups": [1]}},
        {"smoothing": 0},
        {"smoothing": []},
        {"extrapolate": None},
        {"cv": 1},
        {"refit": "link"},
        {"validation": [True]},
        {"solver": "newton"},
        {"maxiter": 0},
        {"start": [1, 2]},
        {"start": {"x9": 1}},
    ],
    ids=str,
)
def test_a_bad_option_is_named(simulate, option):
    X, y, _ = simulate(50)
    with pytest.raises(ValueError, match=next(iter(option))):
        SIM(y, X).fit(**option)
