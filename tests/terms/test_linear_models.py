"""With a straight link each design is a model that other packages fit."""

import numpy as np
import pyfixest
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from linearmodels.iv import IV2SLS
from numpy.testing import assert_allclose
from scipy.special import expit

from simstat import SIM

FAMILIES = {
    "gaussian": (sm.families.Gaussian(), lambda rng, t: t + rng.normal(size=len(t))),
    "poisson": (sm.families.Poisson(), lambda rng, t: rng.negative_binomial(2, expit(-t)) / 2),
    "gamma": (sm.families.Gamma(sm.families.links.Log()), lambda rng, t: rng.gamma(2, np.exp(t))),
    "binomial": (sm.families.Binomial(), lambda rng, t: rng.binomial(4, expit(t)) / 4),
    "two values": (sm.families.Binomial(), lambda rng, t: rng.binomial(1, expit(t))),
}


def slopes(fit):
    """The coefficients on the family's own scale, and their errors."""
    rise = np.diff(fit.link.linear(fit.link.working([0.0, 1.0])[0]))
    values = fit.params * np.where(fit.record.coefficients.outside, 1, rise)
    return values, values / fit.tvalues


@pytest.mark.parametrize("straight", [{"link": "linear"}, {"smoothing": 1e12}])
@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_is_its_glm_with_robust_errors(rows, name, straight):
    (data, rng), (family, draw) = rows(), FAMILIES[name]
    data["y"] = draw(rng, 0.5 * data["a"] - 0.3 * data["b"] + 0.4 * data["treat"] + data["e"] / 4)
    given = {"family": family, "offset": data["e"] / 4}
    fit = SIM.from_formula("y ~ a + b + outside(treat)", data, weights="pw", **given)
    fit = fit.fit(cov_type="HC0", **straight)
    glm = smf.glm("y ~ a + b + treat", data, var_weights=data["pw"], **given)
    glm = glm.fit(method="newton", tol=1e-12, cov_type="HC0")
    assert_allclose(slopes(fit), [glm.params[1:], glm.bse[1:]], rtol=1e-6)
    assert_allclose(fit.fittedvalues, glm.fittedvalues, rtol=1e-6)
    gradients = glm.model.exog / family.link.deriv(glm.fittedvalues.to_numpy())[:, None]
    errors = np.sqrt(np.einsum("ij,jk,ik->i", gradients, glm.cov_params(), gradients))
    assert_allclose(fit.get_prediction().se_mean, errors, rtol=1e-6)


@pytest.mark.parametrize("effects", ["unit", "unit + year", "unit + year + treat"])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_absorbed_effects_are_pyfixests(rows, family, effects):
    data, rng = rows()
    data = data[rng.random(len(data)) < 0.8].reset_index(drop=True)
    data["y"] = FAMILIES[family][1](rng, 1 + 0.5 * data["a"] - 0.3 * data["b"] + data["effect"])
    formula, clusters = f"y ~ a + b | {effects}", {"groups": "unit", "use_correction": False}
    model = SIM.from_formula(formula, data, family=family)
    fit = model.fit(link="linear", cov_type="cluster", cov_kwds=clusters)
    options = {"vcov": {"CRV1": "unit"}, "demeaner": pyfixest.MapDemeaner(fixef_tol=1e-11)}
    estimator = pyfixest.feols if family == "gaussian" else pyfixest.fepois
    theirs = estimator(formula, data, ssc=pyfixest.ssc(k_adj=False, G_adj=False), **options)
    assert fit.nobs == len(theirs.resid())
    assert_allclose(slopes(fit), [theirs.coef(), theirs.se()], rtol=1e-4)
    # The default is the cluster jackknife, which with many clusters is near fixest's default.
    assert_allclose(
        slopes(model.fit(link="linear"))[1], estimator(formula, data, **options).se(), rtol=0.05
    )


def test_many_levels_in_both_ways_are_dummies(rows):
    data, rng = rows(600)
    data["firm"] = rng.integers(60, size=600)
    data["y"] = data["a"] + data["effect"] + data["e"]
    fit = SIM.from_formula("y ~ a + b | unit + firm", data, weights="pw").fit(link="linear")
    wls = smf.wls("y ~ a + b + C(unit) + C(firm)", data, weights=data["pw"]).fit()
    assert_allclose(fit.fittedvalues, wls.fittedvalues[fit.fittedvalues.index], atol=1e-7)


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("endogenous", ["x ~ z", "x ~ z + z2", "x + c ~ z + z2"])
def test_a_control_function_is_two_stage_least_squares(rows, endogenous, clustered):
    data, _ = rows()
    data["c"] += data["z2"] + data["v"] / 2
    data["y"] = data["x"] + data["a"] + 0.3 * data["treat"] - data["v"] + data["e"]
    errors = {"cov_type": "HC0"}
    if clustered:
        errors = {"cov_type": "cluster", "cov_kwds": {"groups": "unit", "use_correction": False}}
    model = SIM.from_formula(f"y ~ a + [{endogenous}] + outside(treat)", data, weights="pw")
    fit = model.fit(link="linear", **errors)
    theirs = IV2SLS.from_formula(f"y ~ 1 + a + treat + [{endogenous}]", data, weights=data["pw"])
    theirs = theirs.fit(cov_type="clustered", clusters=data["unit"]) if clustered else theirs.fit()
    names = fit.params.index
    assert_allclose(slopes(fit), [theirs.params[names], theirs.std_errors[names]], rtol=1e-6)
    assert_allclose(fit.get_margeff().margeff[names], theirs.params[names], rtol=1e-6)
    assert_allclose(fit.fittedvalues, theirs.fitted_values.iloc[:, 0], atol=1e-8)
    assert fit.tests["exogeneity"].pvalue < 1e-6


def test_the_first_stage_f_is_the_robust_one(rows):
    data, _ = rows()
    fit = SIM.from_formula("y ~ a + [x ~ z + z2]", data.eval("y = x + e")).fit()
    first = smf.ols("x ~ a + z + z2", data).fit(cov_type="HC1").f_test("z = 0, z2 = 0")
    assert fit.first_stage["F"].item() == pytest.approx(first.fvalue)
