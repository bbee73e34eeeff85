"""Effects through baselines, steps, kinks and types, against differences of predictions."""

import numpy as np
import pandas as pd
import pytest

from simstat import SIM


@pytest.fixture(scope="module")
def data(people):
    return people


def fit_and_mean(formula, data):
    fit = SIM.from_formula(formula, data, context={"pd": pd}).fit()
    return fit, lambda **values: fit.predict(data.assign(**values)).mean()


@pytest.mark.parametrize(
    ("term", "baseline", "label"),
    [
        ("C(g, contr.treatment('q'))", "q", "C(g, contr.treatment('q'))"),
        ("C(g, levels=['q', 'r', 'p']) * b", "q", "C(g, levels=['q', 'r', 'p'])"),
        ("C(g, contr.SAS)", "r", "C(g, contr.SAS)"),
        ("b + b:C(g, Treatment('r'))", "r", "g"),
        ("C(g, contr.sum)", "p", "g"),
    ],
)
def test_effects_are_against_the_models_baseline(data, term, baseline, label):
    fit, mean = fit_and_mean(f"y ~ a + {term}", data)
    expected = {f"{label}[T.{g}]": mean(g=g) - mean(g=baseline) for g in "pqr" if g != baseline}
    effects = fit.get_margeff(variables="g")
    assert effects.margeff.to_dict() == pytest.approx(expected)
    assert set(effects.baselines) == {baseline}


@pytest.mark.parametrize("unit", [1e-3, 1, 1e4])
def test_a_slope_near_a_kink_is_the_chain_rules(data, unit):
    data = data.assign(income=data.income * unit)
    fit, _ = fit_and_mean("y ~ a + np.log1p(income)", data)
    expected = fit.link.deriv(fit.fitted_index) * fit.params.iloc[1] / (1 + data.income)
    assert fit.get_margeff().margeff["income"] == pytest.approx(expected.mean(), rel=1e-5)


def test_a_hinge_has_a_slope_and_an_infinite_slope_is_withheld(data):
    fit, mean = fit_and_mean("y ~ a + np.maximum(educ - 12, 0) + np.sqrt(income)", data)
    effects = fit.get_margeff().margeff
    slope = (mean(educ=data.educ + 1e-6) - mean(educ=data.educ - 1e-6)) / 2e-6
    assert effects["educ"] == pytest.approx(slope, rel=1e-4)
    assert np.isnan(effects["income"])


@pytest.mark.parametrize(
    "term", ["I(educ >= 16)", "C(educ > 15.5)", "I(educ < 16) * b", "I((educ >= 16) & (b > 0))"]
)
def test_a_step_gets_its_contrast(data, term):
    fit, mean = fit_and_mean(f"y ~ a + {term}", data)
    effects = fit.get_margeff()
    assert effects.margeff["educ"] == pytest.approx(mean(educ=18) - mean(educ=10))
    assert effects.discrete["educ"] and effects.margeff_se["educ"] > 0
    assert np.isfinite(fit.get_margeff("mean").margeff["educ"])


def test_a_parity_is_a_step(data):
    fit, mean = fit_and_mean("y ~ a + I(educ % 2)", data)
    assert fit.get_margeff().margeff["educ"] == pytest.approx(mean(educ=9) - mean(educ=8))


def test_bins_get_a_contrast_each(data):
    fit, mean = fit_and_mean("y ~ a + pd.cut(b, [-9, -1, 1, 9])", data)
    changes = [mean(b=0) - mean(b=-2), mean(b=2) - mean(b=-2)]
    expected = dict(zip(fit.params.index[1:], changes, strict=True))
    assert fit.get_margeff().margeff.drop("a").to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("terms", ["educ + I(educ >= 16)", "educ * I(educ >= 16)"])
def test_a_slope_with_a_jump_gets_both(data, terms):
    fit, mean = fit_and_mean(f"y ~ a + {terms}", data)
    expected = {
        "educ": (mean(educ=data.educ + 1e-6) - mean()) / 1e-6,
        "educ[>= 16]": mean(educ=16) - mean(educ=16 - 1e-9),
    }
    assert fit.get_margeff().margeff.drop("a").to_dict() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("terms", ["I(a > b)", "a + I(a > b)", "np.round(a, 2)"])
def test_steps_without_one_place_have_no_effect(data, terms):
    effects = fit_and_mean(f"y ~ educ + {terms}", data)[0].get_margeff()
    assert np.isnan(effects.margeff["a"]) and "step" in effects.reasons["a"]


@pytest.mark.parametrize("term", ["I(edu.cat.codes)", "edu", "I(edu >= 'mid') + I(edu == 'high')"])
def test_an_ordered_category_keeps_its_order(data, term):
    fit, mean = fit_and_mean(f"y ~ a + {term}", data)
    expected = {f"edu[T.{edu}]": mean(edu=edu) - mean(edu="low") for edu in ("mid", "high")}
    assert fit.get_margeff().margeff.drop("a").to_dict() == pytest.approx(expected)
    assert expected["edu[T.high]"] > 0.3


@pytest.mark.parametrize("at", ["overall", "mean"])
@pytest.mark.parametrize("dummy", [True, False])
def test_booleans_stay_booleans(data, at, dummy):
    fit, mean = fit_and_mean("y ~ a + I(u & ~v)", data)
    effects = fit.get_margeff(at, dummy).margeff
    assert np.isfinite(effects).all()
    assert at == "mean" or effects["v"] == pytest.approx(mean(v=True) - mean(v=False))


@pytest.mark.parametrize("term", ["C(day.dt.year)", "I(day.dt.year)"])
def test_parts_of_dates_get_contrasts(data, term):
    fit, mean = fit_and_mean(f"y ~ a + {term}", data)
    means = [mean(day=pd.Timestamp(year, 6, 1)) for year in (2020, 2021, 2022)]
    label = term if term.startswith("C(") else "day"
    assert list(fit.get_margeff().margeff.index) == ["a", f"{label}[T.2021]", f"{label}[T.2022]"]
    np.testing.assert_allclose(
        fit.get_margeff().margeff.drop("a"), np.subtract(means[1:], means[0])
    )
    assert np.isfinite(fit.get_margeff("mean").margeff).all()


def test_a_trend_in_dates_has_a_slope_per_day(data):
    fit, mean = fit_and_mean("y ~ a + I((day - pd.Timestamp('2020')).dt.total_seconds())", data)
    expected = mean(day=data.day + pd.Timedelta(days=1)) - mean()
    assert fit.get_margeff().margeff["day"] == pytest.approx(expected, rel=1e-3)
