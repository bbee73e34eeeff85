import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import expit

from simstat import SIM, UntestableError

FORMULA = "wage ~ np.log(educ) * region + exper + I(exper**2) + union"


@pytest.fixture(scope="module")
def fit(wages):
    return SIM.from_formula(FORMULA, wages).fit()


def test_average_effects_are_differences_of_predictions(fit, wages):
    def mean(**values):
        return fit.predict(wages.assign(**values)).mean()

    expected = {
        "educ": (mean(educ=wages.educ + 1e-5) - mean(educ=wages.educ - 1e-5)) / 2e-5,
        "exper": (mean(exper=wages.exper + 1e-5) - mean(exper=wages.exper - 1e-5)) / 2e-5,
        "union": mean(union=True) - mean(union=False),
        "region[T.north]": mean(region="north") - mean(region="east"),
        "region[T.south]": mean(region="south") - mean(region="east"),
    }
    assert fit.get_margeff().margeff.to_dict() == pytest.approx(expected, rel=1e-5)


def test_the_effect_at_the_means_goes_through_the_square(wages):
    fit = SIM.from_formula("wage ~ educ + exper + I(exper**2)", wages).fit()
    educ, exper = wages.educ.mean(), wages.exper.mean()
    slope = fit.link.deriv(fit.params @ [educ, exper, exper**2])
    expected = slope * np.array([fit.params.iloc[0], fit.params.iloc[1:] @ [1, 2 * exper]])
    np.testing.assert_allclose(fit.get_margeff("mean").margeff, expected, rtol=1e-5)


@pytest.mark.parametrize("at", ["overall", "mean"])
def test_a_straight_binary_link_gives_logits_effects(wages, at):
    data = wages.assign(high=1.0 * (wages.wage > 6), union=1.0 * wages.union)
    formula = "high ~ educ + exper + union"
    ours = SIM.from_formula(formula, data).fit(smoothing=1e9, cov_type="HC0").get_margeff(at)
    logit = smf.logit(formula, data).fit(disp=0, cov_type="HC0")
    theirs = logit.get_margeff(at, dummy=True)
    np.testing.assert_allclose(ours.margeff, theirs.margeff, rtol=0.01)
    # Ours also allow for the predictors being a sample, which statsmodels takes as fixed.
    p, index = logit.predict(), logit.fittedvalues
    middle = expit(index.mean())
    spread = (
        (p * (1 - p)).std()
        if at == "overall"
        else middle * (1 - middle) * (1 - 2 * middle) * index.std()
    )
    expected = np.hypot(theirs.margeff_se, spread * logit.params[1:] / np.sqrt(900))
    np.testing.assert_allclose(ours.margeff_se, expected, rtol=0.04)


def test_a_straight_link_gives_the_predictions_and_effects_of_ols(wages):
    formula = "wage ~ educ + exper + region"
    ours = SIM.from_formula(formula, wages).fit(smoothing=1e9, variance_weighting=False)
    ols = smf.ols(formula, wages).fit(cov_type="HC3")
    columns = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
    found, expected = (f.get_prediction(wages[:9]).summary_frame()[columns] for f in (ours, ols))
    np.testing.assert_allclose(found, expected, rtol=1e-4)
    assert ours.rsquared_adj == pytest.approx(ols.rsquared_adj, rel=1e-6)
    effects = ours.get_margeff()
    np.testing.assert_allclose(effects.margeff, ols.params[effects.margeff.index], rtol=1e-3)
    np.testing.assert_allclose(effects.margeff_se, ols.bse[effects.margeff.index], rtol=1e-3)


def test_the_band_does_not_depend_on_the_origin(simulate):
    X, y, _ = simulate()
    near, far = (SIM(y, X + shift).fit().link_band() for shift in (0, 2000))
    np.testing.assert_allclose(near, far, rtol=1e-6)


def test_t_test(fit):
    np.testing.assert_allclose(fit.t_test(np.eye(8)).pvalue, fit.pvalues)
    found = fit.t_test("region[T.north] + 2 * I(exper ** 2) = 0.1")
    r = fit.params.index.map({"region[T.north]": 1, "I(exper ** 2)": 2}).fillna(0).to_numpy()
    z = (r @ fit.params - 0.1) / np.sqrt(r @ fit.cov_params() @ r)
    assert found.tvalue == pytest.approx(z)
    assert fit.t_test((r[None], [0.1])).tvalue == pytest.approx(z)
    assert fit.t_test("exper = -union").effect == pytest.approx(
        fit.params[["exper", "union"]].sum()
    )
    with pytest.raises(ValueError, match="r_matrix"):
        fit.t_test("tenure = 0")


def test_wald_tests(fit, wages):
    names = ["region[T.north]", "region[T.south]"]
    b, away = fit.params[names], 0.1 + np.zeros(2)
    expected = (b - away) @ np.linalg.solve(fit.cov_params().loc[names, names], b - away)
    assert fit.wald_test([f"{name} = 0.1" for name in names]).statistic == pytest.approx(expected)
    # A test of zero is the same under every normalisation.
    other = SIM.from_formula(FORMULA, wages).fit(normalize="exper")
    statistic = other.wald_test(names).statistic
    found = fit.wald_test([*names, names[0]])
    assert (found.statistic, found.pvalue) == pytest.approx(
        (statistic, stats.chi2.sf(statistic, 2))
    )
    terms = fit.wald_test_terms()
    assert terms.table.loc["region", "statistic"] == pytest.approx(statistic)
    assert "np.log(educ):region" in str(terms)


def test_the_normalisation_makes_all_zero_untestable(fit, wages):
    with pytest.raises(UntestableError, match="normalisation"):
        fit.wald_test(np.eye(8))
    terms = SIM.from_formula("wage ~ poly(educ, 2)", wages).fit().wald_test_terms()
    assert terms.table["pvalue"].isna().all() and "normalisation" in str(terms)


def test_with_clusters_the_tests_refer_to_t_and_f(wages):
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
    fit = SIM.from_formula("wage ~ educ + exper + region", wages).fit(**options)
    terms = fit.wald_test_terms().summary_frame()
    assert terms["df denom"].between(38, 44).all()
    assert terms.loc["exper", "df denom"] == pytest.approx(fit.dfs["exper"])
    for pvalue in (terms.loc["exper", "P>F"], fit.t_test("exper = 0").pvalue):
        assert pvalue == pytest.approx(fit.pvalues["exper"])


def test_the_band_never_falls(simulate):
    X, y, _ = simulate(link=lambda t: np.tanh(3 * t))
    band = SIM(y, X).fit().link_band()
    assert (band[["mean_ci_lower", "mean_ci_upper"]].diff()[1:] >= 0).all(axis=None)
    assert band["mean"].between(band["mean_ci_lower"], band["mean_ci_upper"]).all()


def test_a_straight_link_gives_the_tests_of_ols(wages):
    formula = "wage ~ educ + exper + region"
    ours = SIM.from_formula(formula, wages).fit(smoothing=1e9)
    ols = smf.ols(formula, wages).fit(cov_type="HC3")
    np.testing.assert_allclose(ours.tvalues, ols.tvalues[ours.tvalues.index], rtol=1e-4)
    for hypothesis in ("region[T.north] = 0, region[T.south] = 0", "educ = 9 * exper"):
        expected = ols.wald_test(hypothesis, scalar=True).statistic
        assert ours.wald_test(hypothesis).statistic == pytest.approx(expected, rel=1e-4)
