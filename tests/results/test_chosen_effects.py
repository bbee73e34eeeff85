"""Effects by group, at chosen values and over chosen rows, against differences of predictions."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from simstat import SIM, SIMResults

FORMULA = "wage ~ np.log(educ) + exper + I(exper**2) + union + C(region) + kids"
STEP = 1e-5


@pytest.fixture(scope="module")
def data(wages):
    rng = np.random.default_rng(1)
    sector = pd.Categorical(rng.choice(["z", "a"], len(wages)), ["z", "unused", "a"])
    return wages.assign(kids=rng.poisson(1.2, len(wages)), sector=sector, w=rng.integers(1, 4, 900))


@pytest.fixture(scope="module")
def fit(data):
    return SIM.from_formula(FORMULA, data).fit()


def slopes(fit, rows, name, of=lambda mean: mean):
    high, low = (of(fit.predict(rows.assign(**{name: rows[name] + h}))) for h in (STEP, -STEP))
    return (high - low) / (2 * STEP)


def test_a_level_has_its_coefficients_label(fit):
    effects = fit.get_margeff()
    shared = ["union", "C(region)[T.north]", "C(region)[T.south]", "kids"]
    assert list(effects.params.index) == ["educ", "exper", *shared]
    assert list(fit.params.index[-4:]) == shared
    assert list(effects.variables[shared]) == ["union", "region", "region", "kids"]


@pytest.mark.parametrize("by", ["sector", ["union", "region"]])
def test_each_group_has_its_rows_average(fit, data, by):
    effects = fit.get_margeff(variables=["exper"], by=by)
    expected = data.assign(slope=slopes(fit, data, "exper")).groupby(by, observed=True).slope.mean()
    np.testing.assert_allclose(effects.margeff, expected, rtol=1e-5)
    assert effects.groups.to_numpy().tolist() == expected.index.to_frame().to_numpy().tolist()
    assert set(effects.terms) == {"exper"}


def test_groups_may_be_given_in_any_container(fit, data):
    expected = fit.get_margeff(by="region").summary_frame().to_numpy()
    region = data.region
    for by in (region, region.tolist(), region.to_numpy(), pl.Series(region), data[["region"]]):
        np.testing.assert_allclose(fit.get_margeff(by=by).summary_frame(), expected)


@pytest.mark.parametrize("cov_type", ["HC0", "cluster", "HAC"])
def test_the_joint_covariance_adds_up_to_the_wholes(data, cov_type):
    keywords = {"cluster": {"groups": "firm"}, "HAC": {"maxlags": 3}}.get(cov_type)
    fit = SIM.from_formula(FORMULA, data).fit(cov_type=cov_type, cov_kwds=keywords)
    halves, whole = fit.get_margeff(by=np.arange(900) % 2), fit.get_margeff()
    pooling = np.kron(np.eye(6), [0.5, 0.5])
    np.testing.assert_allclose(pooling @ halves.params, whole.params)
    scale = np.outer(whole.bse, whole.bse)
    pooled = pooling @ halves.cov_params().to_numpy() @ pooling.T
    np.testing.assert_allclose(pooled / scale, whole.cov_params() / scale, atol=0.02)


def test_a_difference_between_like_groups_is_tested_at_its_level():
    rng, statistics = np.random.default_rng(0), []
    for _ in range(60):
        X = rng.normal(size=(300, 2))
        fit = SIM(np.exp(0.5 * X.sum(axis=1)) + 0.05 * rng.normal(size=300), X).fit()
        effects = fit.get_margeff(variables="x1", by=rng.integers(2, size=300))
        statistics.append(effects.t_test("x1 | group=0 = x1 | group=1").tvalue.item())
    assert 0.8 < np.std(statistics) < 1.25


def test_counts_are_repeated_rows(data):
    counted = SIM.from_formula(FORMULA, data, freq_weights="w").fit()
    repeated = SIM.from_formula(FORMULA, data.loc[data.index.repeat(data.w)]).fit()
    for at in ("overall", "mean", "median"):
        found, expected = (f.get_margeff(at, by="sector") for f in (counted, repeated))
        np.testing.assert_allclose(found.summary_frame(), expected.summary_frame(), rtol=1e-4)
        assert found.nobs == expected.nobs


def test_the_fits_own_rows_keep_their_weights_and_clusters(data):
    model = SIM.from_formula(FORMULA, data, weights="w")
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": "firm"})
    members = data[data.union].sample(frac=1, random_state=0)
    found, grouped = fit.get_margeff(exog=members), fit.get_margeff(by="union")
    np.testing.assert_allclose(found.summary_frame(), grouped.summary_frame()[1::2], rtol=1e-6)
    assert found.nobs == len(members) and "as they were sampled" in str(found)


def test_other_rows_count_equally_and_incomplete_ones_are_left_out(fit, data):
    rows = data[:40].assign(exper=data.exper[:40] + 10, educ=data.educ[:40].mask(data.union[:40]))
    for exog in (rows, pl.from_pandas(rows)):
        effects = fit.get_margeff(exog=exog, by="region")
        expected = slopes(fit, rows, "exper").groupby(rows.region).mean()
        np.testing.assert_allclose(effects.margeff[effects.terms == "exper"], expected, rtol=1e-5)
    assert effects.nobs == rows.educ.count() and "taken as fixed" in str(effects)


@pytest.mark.parametrize("chosen", [{"exper": 45}, {"region": "south", "union": True}])
def test_effects_at_chosen_values(fit, data, chosen):
    effects, rows = fit.get_margeff(atexog=chosen).margeff, data.assign(**chosen)
    change = fit.predict(rows.assign(union=True)) - fit.predict(rows.assign(union=False))
    assert effects["exper"] == pytest.approx(slopes(fit, rows, "exper").mean(), rel=1e-5)
    assert effects["union"] == pytest.approx(change.mean())


def test_a_slope_stays_a_slope_where_it_is_flat(data):
    fit = SIM.from_formula("wage ~ exper + np.maximum(kids - 2, 0)", data).fit()
    assert fit.get_margeff(atexog={"kids": 1}).margeff["kids"] == 0


@pytest.mark.parametrize("at", ["mean", "median"])
def test_each_group_has_its_own_centre(data, at):
    fit = SIM.from_formula("wage ~ np.log(educ) + exper + I(exper**2)", data).fit()
    centres = data.groupby("region")[["educ", "exper"]].agg(at)
    expected = pd.concat([slopes(fit, centres, name) for name in ("educ", "exper")])
    np.testing.assert_allclose(fit.get_margeff(at, by="region").margeff, expected, rtol=1e-5)


def test_elasticities_and_unit_steps_go_through_the_formula(fit, data):
    expected = slopes(fit, data, "educ", np.log) * data.educ
    each = fit.get_margeff("all", method="eyex")
    np.testing.assert_allclose(each.margeff["educ"], expected, rtol=1e-4)
    effects = fit.get_margeff(method="eyex")
    assert effects.margeff["educ"] == pytest.approx(expected.mean(), rel=1e-5)
    assert np.isnan(effects.margeff["union"]) and "in proportion" in effects.reasons["union"]
    logged = SIM.from_formula("wage ~ educ + np.log1p(kids)", data).fit()
    above, below = data.kids + 1, (data.kids - 1).clip(0)
    rise = logged.predict(data.assign(kids=above)) - logged.predict(data.assign(kids=below))
    found = logged.get_margeff(count=True).margeff["kids"]
    assert found == pytest.approx((rise / (above - below)).mean())


def test_a_mean_that_is_not_positive_has_no_log(simulate):
    X, y, _ = simulate()
    effects = SIM(y, X).fit().get_margeff(method="eydx", by=X @ [3, -2, 1, 0] > 2)
    assert effects.margeff[::2].isna().all() and effects.margeff_se[1::2].notna().all()
    assert "not positive" in effects.reasons.iloc[0]


def test_averaged_predictions(fit, data):
    found = fit.get_prediction(by="region")
    np.testing.assert_allclose(found.predicted_mean, fit.predict().groupby(data.region).mean())
    assert list(found.summary_frame().index) == ["east", "north", "south"]
    # Over the whole sample the average is the response's own mean, with that mean's error.
    whole = fit.get_prediction(average=True)
    assert whole.se_mean.item() == pytest.approx(data.wage.sem(), rel=0.02)
    one, alone = fit.get_prediction(data[:1], average=True), fit.get_prediction(data[:1])
    np.testing.assert_allclose(one.summary_frame(), alone.summary_frame(obs=False))


def test_a_saved_fit_has_groups_of_its_variables(fit, data):
    fit.save(stream := io.BytesIO())
    loaded = SIMResults.load(io.BytesIO(stream.getvalue()))
    pd.testing.assert_series_equal(*(f.get_margeff(by="region").bse for f in (loaded, fit)))
    with pytest.raises(ValueError, match="give its values"):
        loaded.get_margeff(by="sector")
    loaded.remove_data()
    found, expected = (f.get_prediction(data, by="sector").summary_frame() for f in (loaded, fit))
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"at": "zero"}, "at must be one of"),
        ({"method": "dxdy"}, "method must be one of"),
        ({"count": "kids"}, "count must be True or False"),
        ({"variables": ["wage"]}, "variables has 'wage'"),
        ({"variables": []}, "at least one"),
        ({"by": "nothing"}, "by names 'nothing'"),
        ({"by": [1, 2]}, "by has 2 values for 900 rows"),
        ({"by": pd.Series(range(900))[::-1]}, "different row labels"),
        ({"by": "educ"}, "900 groups"),
        ({"by": "union", "at": "all"}, "takes no by"),
        ({"atexog": {"firm": 1}}, "atexog has 'firm'"),
        ({"atexog": {"region": "west"}}, "west"),
        ({"atexog": {"educ": -1}}, "undefined"),
        ({"atexog": {"educ": "many"}}, "educ"),
        ({"atexog": {"educ": [10, 12]}}, "2 values for 900 rows"),
        ({"atexog": {"educ": np.nan}}, "missing"),
        ({"offset": 1}, "pass those as exog"),
    ],
)
def test_bad_arguments_are_named(fit, arguments, message):
    with pytest.raises(ValueError, match=message):
        fit.get_margeff(**arguments)
