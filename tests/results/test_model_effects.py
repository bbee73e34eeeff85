"""Effects and predictions for families, offsets, curves, outside terms, panels and instruments."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import expit

from simstat import SIM
from simstat.inference import observations

N = 600


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    a, b, z, shock = rng.normal(size=(4, N))
    frame = pd.DataFrame({"a": a, "b": b, "z": z, "x": z + shock, "unit": np.arange(N) // 20})
    frame = frame.assign(
        treat=1.0 * (rng.random(N) < 0.4), kids=rng.poisson(2, N), pop=rng.uniform(1, 4, N)
    )
    linear = 0.4 * a - 0.3 * b + 0.4 * frame.treat + 0.1 * frame.kids
    linear += 0.3 * rng.normal(size=30)[frame.unit]
    return frame.assign(
        visits=rng.poisson(np.exp(linear) * frame["pop"]),
        yes=1.0 * (rng.random(N) < expit(2 * linear - 1)),
        y=np.tanh(a + np.sin(b) + 0.3 * frame.x) + 0.3 * (frame.treat + shock + rng.normal(size=N)),
        bump=np.cos(a + b) + 0.2 * rng.normal(size=N),
    )


@pytest.fixture(scope="module", params=["logit", "poisson"])
def pair(request, data):
    response, family = ("yes", "binomial") if request.param == "logit" else ("visits", "poisson")
    formula = f"{response} ~ a + pop + treat + kids"
    ours = SIM.from_formula(formula, data, family=family).fit(link="linear", cov_type="HC0")
    return ours, getattr(smf, request.param)(formula, data).fit(disp=0, cov_type="HC0")


@pytest.mark.parametrize(
    ("at", "method", "discrete"),
    [(at, m, False) for at in ("overall", "mean", "median") for m in ("dydx", "eyex", "dyex")]
    + [(at, m, True) for at in ("overall", "mean") for m in ("dydx", "eydx")],
)
def test_a_straight_link_gives_statsmodels_effects(pair, data, at, method, discrete):
    options = {"method": method, "dummy": discrete, "count": discrete}
    ours, theirs = pair
    # statsmodels takes the rows as fixed, as they are here once they have other labels.
    found = ours.get_margeff(at, exog=data.set_axis(data.index + N), **options)
    expected = theirs.get_margeff(at, **options)
    np.testing.assert_allclose(found.margeff, expected.margeff, rtol=1e-5, atol=1e-9)
    if method == "dydx" or not discrete:
        np.testing.assert_allclose(found.cov_params(), expected.margeff_cov, rtol=1e-3, atol=1e-9)


def test_each_rows_effects_and_chosen_values_are_statsmodels(pair):
    ours, theirs = pair
    expected = theirs.get_margeff("all", dummy=True).margeff
    np.testing.assert_allclose(ours.get_margeff("all").margeff, expected, rtol=1e-5)
    expected = theirs.get_margeff(atexog={1: 0.5}, dummy=True).margeff
    np.testing.assert_allclose(ours.get_margeff(atexog={"a": 0.5}).margeff, expected, rtol=1e-5)


def test_predictions_are_statsmodels(pair, data):
    ours, theirs = pair
    for which in ("link", "linear"):
        np.testing.assert_allclose(ours.predict(which=which), theirs.fittedvalues, atol=1e-6)
    found, expected = (f.get_prediction(data, average=True) for f in pair)
    np.testing.assert_allclose(found.predicted_mean, expected.predicted, rtol=1e-6)
    np.testing.assert_allclose(found.se_mean, expected.se, rtol=1e-4)


MODELS = {
    "curves": ("y ~ a + s(b) + outside(treat) + outside(s(x))", {}, {}),
    "exposure": ("visits ~ a + b + treat", {"family": "poisson", "exposure": "pop"}, {}),
    "offset and term": ("visits ~ a + pop + offset(np.log(pop))", {"family": "poisson"}, {}),
    "panel": ("visits ~ a + s(b) + outside(treat) | unit", {"family": "poisson"}, {}),
    "falling": ("bump ~ a + b", {}, {"monotone": False}),
}


@pytest.mark.parametrize("name", MODELS)
def test_an_effect_is_a_difference_of_predictions(data, name):
    formula, arguments, options = MODELS[name]
    fit = SIM.from_formula(formula, data, **arguments).fit(**options)
    effects = fit.get_margeff(by="treat")
    assert set(effects.variables) == {*formula.replace("(", " ").replace(")", " ").split()} & {
        *("a", "b", "x", "treat", "pop")
    }
    for variable in set(effects.variables):
        # A curve has a kink where the data end, so the differences stay within them.
        values = data[variable]
        near = [(values + step).clip(values.min(), values.max()) for step in (1e-5, -1e-5)]
        ends = (1, 0) if variable == "treat" else near
        high, low = (fit.predict(data.assign(**{variable: end})) for end in ends)
        expected = ((high - low) / (ends[0] - ends[1])).groupby(data.treat).mean()
        found = effects.margeff[effects.variables == variable]
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)
    for at in ("overall", "mean", "median"):
        assert (fit.get_margeff(at, by="treat").bse > 0).all()
    curve = fit.effect_curve("a", values=[-1, 1])["mean"]
    np.testing.assert_allclose(curve, [fit.predict(data.assign(a=a)).mean() for a in (-1, 1)])


@pytest.mark.parametrize("formula", [None, "visits ~ a + b"])
def test_an_exposure_multiplies_predictions_and_effects(data, formula):
    options = {"family": "poisson", "exposure": "pop"}
    plain = SIM(data.visits, data[["a", "b", "pop"]], **options)
    fit = (SIM.from_formula(formula, data, **options) if formula else plain).fit()
    np.testing.assert_allclose(fit.predict(data, exposure=1) * data["pop"], fit.predict())
    rates = fit.get_margeff(atexog={"pop": 1}).margeff
    np.testing.assert_allclose(fit.get_margeff(exog=data, exposure=3).margeff, 3 * rates)


def test_effects_hold_the_first_stages_residual(data):
    fit = SIM.from_formula("y ~ a + treat + [x ~ z]", data).fit(link="linear", cov_type="HC0")
    stage = smf.ols("x ~ a + treat + z", data).fit()
    two_stage = smf.ols("y ~ a + treat + x", data.assign(x=stage.fittedvalues)).fit()
    for exog in (None, data[["a", "treat", "x"]].to_dict("list")):
        effects = fit.get_margeff(exog=exog).margeff
        assert effects.to_dict() == pytest.approx(two_stage.params[1:].to_dict(), rel=1e-3)


def test_what_fixed_effects_hide_is_withheld(data):
    panel = data.assign(odd=data.unit % 2)
    fit = SIM.from_formula("y ~ a + odd * b | unit", panel).fit()
    effects = fit.get_margeff()
    assert list(effects.margeff.isna()) == [False, True, False]
    assert "absorbed" in effects.reasons["odd"]
    with pytest.raises(ValueError, match="absorbed"):
        fit.effect_curve("odd")
    single = fit.get_prediction(panel[:3])
    assert np.isnan(single.se_mean).all() and "fixed effects" in single.reason
    np.testing.assert_allclose(single.predicted_mean, fit.fittedvalues[:3])


def test_averages_carry_the_fixed_effects_error(data):
    model = SIM.from_formula("y ~ a + b | unit", data)
    plain = model.fit(cov_type="HC0")
    assert plain.get_prediction(average=True).se_mean == pytest.approx(data.y.sem(), rel=0.02)
    within = plain.resid.groupby(data.unit).std(ddof=0) / np.sqrt(20)
    np.testing.assert_allclose(plain.get_prediction(data, by="unit").se_mean, within, rtol=0.05)
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": "unit"})
    between = data.y.groupby(data.unit).mean().sem()
    for exog in (None, data):
        found = clustered.get_prediction(exog, average=True).se_mean
        assert found == pytest.approx(between, rel=0.02)
        each = clustered.get_prediction(exog, by="unit")
        assert np.isnan(each.se_mean).all() and "single cluster" in each.reason
    # A Gaussian effect does not depend on the fixed effects, so it keeps its error.
    assert clustered.get_margeff(by="unit").bse.notna().all()
    plain.remove_data()
    assert "removed" in plain.get_prediction(data, average=True).reason


def test_at_the_means_fixed_effects_are_at_their_groups_average(data):
    fit = SIM.from_formula("visits ~ a + b | unit", data, family="poisson").fit(link="linear")
    halves = data.unit < 15
    centres = np.exp(fit.predict(which="link").groupby(halves).mean())
    slope = fit.get_margeff(method="eydx").margeff["a"]
    found = fit.get_margeff("mean", variables="a", by=halves).margeff
    np.testing.assert_allclose(found, slope * centres, rtol=1e-5)


RESPONSES = {
    "counts": ("poisson", lambda rng, t: rng.poisson(np.exp(1.5 + t))),
    "over-dispersed": ("poisson", lambda rng, t: rng.negative_binomial(2, expit(-1 - t))),
    "amounts": ("gamma", lambda rng, t: rng.gamma(2, np.exp(t))),
    "shares": ("binomial", lambda rng, t: rng.beta(8 * expit(2 * t), 8 * expit(-2 * t))),
    "successes": ("binomial", lambda rng, t: rng.binomial(10, expit(2 * t)) / 10),
}


@pytest.mark.parametrize("name", RESPONSES)
def test_prediction_intervals_cover_within_the_range(name):
    (family, draw), rng = RESPONSES[name], np.random.default_rng(1)
    X = rng.normal(size=(6000, 2))
    y = draw(rng, X @ [0.4, 0.3])
    fit = SIM(y[:2000], X[:2000], family=family).fit()
    low, high = fit.get_prediction(X[2000:]).conf_int(obs=True).T
    assert 0.93 < np.mean((low <= y[2000:]) & (y[2000:] <= high)) < 0.985
    assert low.min() >= 0 and (family != "binomial" or high.max() <= 1)


def test_a_count_may_be_zero_however_its_variance_is_split():
    mean, exact = np.array([1.0, 4.0, 40.0]), np.zeros(3)
    found = observations.limits("poisson", mean, exact, (0.0, 1.0), 0.05)
    counts = stats.nbinom.ppf([[0.025, 0.975]], 4 / 3, 1 / 4)
    np.testing.assert_allclose(found[1], np.maximum(counts[0] + [-0.5, 0.5], 0))
    assert (found[:2, 0] == 0).all() and found[2, 0] > 0
