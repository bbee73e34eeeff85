"""Curves, falling links, outside terms, panels and instruments, with the link learned."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from benchmarks import designs
from simstat import SIM, SIMResults
from simstat.terms.spline import Spline

MODELS = {
    "curves": ('y ~ s(a, shape="increasing") + s(b) + c + outside(s(z))', {}, {}),
    "rate": ("k ~ a + s(b) + outside(treat)", {"family": "poisson", "exposure": "size"}, {}),
    "falling": ("u ~ a + b + c", {}, {"monotone": False}),
    "panel": ("k ~ a + s(b) | unit + year", {"family": "poisson"}, {}),
    "instrument": ("y ~ a + s(b) + [x ~ z] + outside(treat) | year", {}, {}),
}


@pytest.fixture
def data(rows):
    data, rng = rows()
    t = data.eval("(a + b - b ** 2 / 2 + c + x / 2) / 2")
    return data.assign(
        y=np.tanh(t) + np.sin(data["z2"]) / 4 + 0.2 * data["e"],
        k=rng.poisson(data["size"] * np.exp(1 + np.tanh(t))),
        u=data.eval("(a - b + c) ** 2 / 3 + e / 3"),
    )


def fitted(name, data, **more):
    formula, given, options = MODELS[name]
    return SIM.from_formula(formula, data, **given, **more).fit(**options)


@pytest.mark.parametrize("name", MODELS)
def test_effects_are_the_slopes_of_predictions(name, data):
    fit, data = fitted(name, data), data.assign(a=data["a"] + 0.1)
    effects = fit.get_margeff(exog=data).margeff
    for column in ("a", "b"):
        high, low = (fit.predict(data.assign(**{column: data[column] + h})) for h in (1e-5, -1e-5))
        assert effects[column] == pytest.approx(np.mean(high - low) / 2e-5, rel=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_order_units_and_counts_do_not_matter(name, data):
    counts = np.random.default_rng(1).integers(1, 3, len(data))
    counted = fitted(name, data, freq_weights=counts)
    other = data.loc[data.index.repeat(counts)].sample(frac=1, random_state=0)
    other = other.assign(a=other["a"] * 1e6, b=other["b"] / 1e3 + 50)
    repeated = fitted(name, other)
    assert_allclose(repeated.fittedvalues, counted.fittedvalues[other.index], atol=1e-4, rtol=1e-4)
    assert_allclose(repeated.get_margeff().tvalues, counted.get_margeff().tvalues, rtol=1e-3)


@pytest.mark.parametrize("remove_data", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_a_saved_fit_is_whole(name, data, remove_data):
    fit, stream = fitted(name, data), io.BytesIO()
    fit.save(stream, remove_data)
    loaded = SIMResults.load(io.BytesIO(stream.getvalue()))
    assert str(loaded.summary()) == str(fit.summary())
    assert (
        loaded.get_prediction(data).summary_frame().equals(fit.get_prediction(data).summary_frame())
    )


@pytest.mark.parametrize("name", MODELS)
def test_the_bootstrap_agrees_with_the_sandwich(name, data):
    formula, given, options = MODELS[name]
    model, draws = SIM.from_formula(formula, data, **given), {"reps": 100, "progress": False}
    fits = (
        model.fit(cov_type=kind, cov_kwds={"groups": "unit", **more}, **options)
        for kind, more in (("bootstrap", draws), ("cluster", {}))
    )
    assert_allclose(*(fit.get_margeff().margeff_se for fit in fits), rtol=0.3)


@pytest.mark.parametrize(("shape", "sign"), [("increasing", 1), ("decreasing", -1)])
@pytest.mark.parametrize("term", ["s(b, shape={!r})", "outside(s(b, shape={!r}))"])
def test_a_shape_holds_everywhere_even_against_the_data(data, term, shape, sign):
    fit = SIM.from_formula("y ~ a + c + " + term.format(shape), data).fit()
    means = fit.predict({"a": np.zeros(4001), "c": np.zeros(4001), "b": np.linspace(-40, 40, 4001)})
    assert fit.converged and (sign * np.diff(means) > -1e-12).all()


def test_a_verdict_becomes_the_shape(data):
    fit = SIM.from_formula('y ~ s(a, shape="verdict") + s(b, shape="verdict") + c', data).fit()
    assert fit.curves["shape"].tolist() == ["increasing", "free"]


def test_curves_shrink_to_lines_and_only_real_ones_test_as_bent(rows):
    data, _ = rows(2000)
    data["y"] = np.tanh(data.eval("(a + b - b ** 2 / 2 + c) / 2")) + 0.3 * data["e"]
    a, b, c, z = SIM.from_formula("y ~ s(a) + s(b) + s(c) + s(z)", data).fit().record.curves()
    assert sorted([a.df, c.df, z.df])[1] < 1.01 and b.df > 3
    assert (
        b.straight.pvalue < 1e-6 < 0.01 < min(a.straight.pvalue, c.straight.pvalue, z.flat.pvalue)
    )


def test_curves_that_leave_no_correlation_are_found(rows):
    data, _ = rows()
    mean = np.tanh(data.eval("(b ** 2 - c ** 2) / 2"))
    fit = SIM.from_formula("y ~ s(b) + s(c)", data.assign(y=mean + 0.2 * data["e"])).fit()
    assert np.std(fit.fittedvalues - mean) < 0.05 and fit.tests["signal"].pvalue < 1e-6


@pytest.mark.parametrize("formula", ["y ~ s(b)", "y ~ s(b) + z"])
def test_a_lone_curve_predicts_and_says_what_is_not_identified(rows, formula):
    data, _ = rows()
    mean = np.exp(np.sin(data["b"]))
    fit = SIM.from_formula(formula, data.assign(y=mean + 0.2 * data["e"])).fit()
    assert np.std(fit.fittedvalues - mean) < 0.04 and fit.get_margeff().margeff_se["b"] < 0.05
    assert "not identified" in " ".join(fit.record.notes())


def test_more_bends_than_rows(rows):
    data, _ = rows(40)
    fit = SIM.from_formula(
        "y ~ s(a) + s(b) + s(c) + s(z) + s(v) + s(z2)", data.eval("y = a + b + e / 3")
    ).fit()
    assert fit.converged and np.std(fit.fittedvalues - data["a"] - data["b"]) < 0.25


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(-50, 50), min_size=2, max_size=40), st.integers(0, 100))
def test_a_spline_holds_the_line_and_is_smooth_and_gentle_beyond_the_data(values, seed):
    x = np.array([*values, 60.0])
    spline = Spline.learn(0, "free", x, None, len(x))
    assert_allclose(spline.matrix(x[:, None])[:, 0], (x - x.mean()) / x.std(), atol=1e-8)
    coef = np.random.default_rng(seed).normal(size=spline.size)
    fitted, at = spline.fitted(coef), spline.breaks[:, None]
    assert_allclose(fitted.value(x[:, None], coef), spline.value(x[:, None], coef), atol=1e-9)
    for function in (fitted.matrix, lambda at: fitted.rates(at, 1.0)):
        assert_allclose(function(at - 1e-9), function(at + 1e-9), atol=1e-5)
    assert (
        abs(fitted.rates(np.array([[-1e3], [1e3]]), 1.0) @ coef) <= abs(coef[0]) / x.std() + 1e-9
    ).all()


def test_a_link_that_falls_is_found_with_honest_errors():
    (_, errors, held), (_, _, bump_held) = designs.falling(15)
    assert max(map(float, errors.split())) < 0.015 and min(float(held), float(bump_held)) > 0.85


def test_a_link_that_may_fall_finds_no_signal_in_noise():
    assert float(next(designs.no_signal(60))[1]) < 0.11


def test_the_sign_convention(data):
    for y, first in ((data["u"], 1), (-data["u"], 1), (-np.tanh(data["a"]) + data["e"] / 5, -1)):
        assert np.sign(SIM(y, data[["a", "b", "c"]]).fit(monotone=False).params["a"]) == first


@pytest.mark.parametrize("name", ["Panel, Gaussian", "Panel, Poisson", "Instrument, binary"])
def test_average_effects_are_unbiased_and_covered(name):
    """Forty samples put a bias within about 0.16 deviations, and a rate within 0.035."""
    bias, held, _, withheld = designs.DESIGNS[name].study(40)
    assert bias.abs().max() < 0.6 and held.min() >= 0.85 and not withheld


def test_weak_instruments_get_no_intervals(data):
    fit = SIM.from_formula("y ~ a + [x ~ e]", data).fit()
    assert fit.bse.isna().all() and "weak" in fit.get_margeff().reasons["x"]


def test_a_group_of_zeros_costs_only_its_own_error(data):
    data["rare"] = np.arange(len(data)) < 20
    data.loc[data["rare"], "k"] = 0
    for term in ("rare", "outside(rare)"):
        fit = SIM.from_formula(f"k ~ a + b + {term}", data, family="poisson").fit()
        assert fit.converged and fit.bse.isna().tolist() == [False, False, True]
        assert fit.get_margeff().tvalues["a"] > 4


def test_an_absorbed_predictor_is_reported(data):
    fit = SIM.from_formula("y ~ a + b + effect + outside(I(unit % 2)) | unit", data).fit()
    assert fit.reasons.str.contains("absorbed").tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("treat ~ a + b | unit", {}, "incidental-parameter.*family='gaussian'"),
        ("y ~ effect | unit", {}, "absorbed by the fixed effects"),
        ("y ~ a + b | unit", {"loss": "huber"}, "huber"),
        ("y ~ a + [treat ~ z]", {}, "'treat' is discrete"),
        ("y ~ a + [s(year) ~ z]", {"link": "linear"}, "is discrete"),
        ("y ~ a + [x ~ effect] | unit", {}, "too few instruments"),
        ("y ~ s(a) + b", {"method": "margin"}, "margin method"),
        ("y ~ a + outside(b)", {"link": "isotonic"}, "isotonic"),
        ("y ~ a + outside(b)", {"variance_weighting": True}, "variance_weighting"),
        ("y ~ a + b", {"monotone": False, "link": "isotonic"}, "monotone=False"),
    ],
)
def test_what_would_be_invalid_is_refused(data, formula, options, cause):
    with pytest.raises(ValueError, match=cause):
        SIM.from_formula(formula, data).fit(**options)


def test_curves_sought_in_a_sample_are_those_of_all_the_rows(rows, monkeypatch):
    data, _ = rows(6500)
    data["y"] = np.tanh(data.eval("(a + b - b ** 2 / 2) / 2")) + 0.3 * data["e"]
    model = SIM.from_formula("y ~ s(a) + s(b) + outside(treat)", data)
    whole = model.fit().get_margeff()
    monkeypatch.setattr("simstat.index.sls._SAMPLE_ROWS", 2000)
    assert (abs(model.fit().get_margeff().margeff - whole.margeff) < 0.2 * whole.margeff_se).all()


@pytest.mark.parametrize("terms", ["a + b + one", "s(a) + b + outside(one)", "a + b + one | year"])
def test_a_factor_with_one_level_is_named_and_left_out(data, terms):
    fit = SIM.from_formula(f"y ~ {terms}", data.assign(one="same")).fit()
    assert fit.aliased == ["one"] and "one" in str(fit.summary())
    assert fit.get_margeff().margeff_se.notna().sum() == 2 and len(fit.lack_of_fit())


@pytest.mark.parametrize("seed", range(3))
def test_an_exact_fit_to_which_the_index_adds_nothing_converges(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(60, 3)), columns=list("abc"))
    data = data.assign(treat=rng.integers(2, size=60), unit=rng.integers(20, size=60))
    formula, data = "y ~ s(a) + b + s(c) + outside(treat) | unit", data.eval("y = 0.3 * treat")
    fit = SIM.from_formula(formula, data, family="gaussian").fit(link="linear")
    assert fit.converged and fit.params["treat"] == pytest.approx(0.3)
