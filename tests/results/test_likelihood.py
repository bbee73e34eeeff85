"""Fit statistics and influence against statsmodels, and what a saved fit keeps of them."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import expit

from simstat import SIM, SIMResults
from simstat.results.fit_statistics import fit_statistics

N = 300
# A binomial family remembers its last model's trials, so each model gets a new one.
FAMILIES = {
    "gaussian": sm.families.Gaussian,
    "binomial": sm.families.Binomial,
    "poisson": sm.families.Poisson,
    "gamma": lambda: sm.families.Gamma(sm.families.links.Log()),
}
RESPONSES = {
    "level": "gaussian",
    "event": "binomial",
    "share": "binomial",
    "hits + misses": "binomial",
    "count": "poisson",
    "rate": "poisson",
    "cost": "gamma",
}
SHARED = ["llf", "llnull", "aic", "deviance", "null_deviance", "df_model", "df_resid", "scale"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(N, 2)), columns=["a", "b"])
    t, trials, w = 0.6 * frame.a - 0.4 * frame.b, rng.integers(1, 9, N), rng.uniform(0.3, 2, N)
    hits = rng.binomial(trials, expit(t))
    return frame.assign(
        level=t + rng.normal(size=N),
        event=rng.binomial(1, expit(t)),
        share=rng.beta(4 * expit(t), 4 * expit(-t)),
        hits=hits,
        misses=trials - hits,
        count=rng.poisson(np.exp(1 + t)),
        rate=rng.poisson(np.exp(1 + t)) / 1.7,
        cost=rng.gamma(3, np.exp(t) / 3),
        w=w / w.mean(),
        times=rng.integers(1, 4, N),
        known=rng.normal(0, 0.3, N),
        site=rng.integers(5, size=N),
    )


def straight_pair(data, response, *options):
    """Our fit with a straight link, and statsmodels' GLM, on repeated rows if there are counts."""
    formula, family = f"{response} ~ a + b", RESPONSES[response]
    columns = {"weights": "w", "freq_weights": "times", "offset": "known"}
    model = SIM.from_formula(formula, data, family=family, **{k: columns[k] for k in options})
    rows = data.loc[data.index.repeat(data.times if "freq_weights" in options else 1)]
    rows, theirs = rows.reset_index(drop=True), {}
    if "weights" in options:
        theirs["var_weights"] = rows.w / rows.w.mean()
    if "offset" in options:
        theirs["offset"] = rows.known
    glm = smf.glm(formula, rows, family=FAMILIES[family](), **theirs).fit(tol=1e-12)
    return model.fit(link="linear"), glm


@pytest.mark.parametrize("response", RESPONSES)
@pytest.mark.parametrize(
    "options", [(), ("weights",), ("offset",), ("weights", "freq_weights", "offset")], ids=str
)
def test_a_straight_link_has_the_statistics_of_the_glm(data, response, options):
    fit, glm = straight_pair(data, response, *options)
    for name in SHARED:
        assert getattr(fit, name) == pytest.approx(getattr(glm, name), rel=1e-6), name
    assert fit.bic == pytest.approx(glm.bic_llf, rel=1e-6)
    assert fit.pearson_chi2 == pytest.approx(glm.pearson_chi2, rel=1e-5)


def test_and_those_of_weighted_least_squares_and_logit(data):
    fit = SIM.from_formula("level ~ a + b", data, weights=7 * data.w).fit(link="linear")
    wls = smf.wls("level ~ a + b", data, weights=data.w).fit()
    for name in ("llf", "aic", "bic", "scale", "rsquared", "rsquared_adj", "df_model", "df_resid"):
        assert getattr(fit, name) == pytest.approx(getattr(wls, name), rel=1e-7), name
    assert (fit.rmse, fit.prsquared) == pytest.approx((np.sqrt(wls.ssr / N), wls.rsquared))
    fit = SIM.from_formula("event ~ a + b", data).fit(link="linear")
    logit = smf.logit("event ~ a + b", data).fit(disp=0)
    for name in ("llf", "llnull", "aic", "bic", "prsquared"):
        assert getattr(fit, name) == pytest.approx(getattr(logit, name), rel=1e-6), name


def test_absorbed_effects_count_as_their_dummies_do(data):
    panel = data.assign(wave=np.arange(N) % 4)
    fit = SIM.from_formula("level ~ a + b | site + wave", panel).fit(link="linear")
    ols = smf.ols("level ~ a + b + C(site) + C(wave)", panel).fit()
    for name in ("llf", "aic", "bic", "df_resid", "rsquared_adj"):
        assert getattr(fit, name) == pytest.approx(getattr(ols, name), rel=1e-6), name


def test_glm_counts_the_dispersion_and_takes_a_gammas_from_the_deviance(data):
    fit, glm = straight_pair(data, "cost")
    found, shape = fit_statistics(fit.record), N / glm.deviance
    expected = stats.gamma.logpdf(data.cost, shape, scale=glm.mu / shape).sum()
    assert (found["glm_llf"], found["glm_df"]) == pytest.approx((expected, 4))
    assert found["glm_aic"] == pytest.approx(8 - 2 * expected)
    whole, fractional = (
        fit_statistics(straight_pair(data, y)[0].record) for y in ("count", "rate")
    )
    assert whole["glm_aic"] == pytest.approx(whole["aic"])
    assert np.isnan(fractional["glm_llf"]) and np.isfinite(fractional["llf"])


@pytest.mark.parametrize("values", [(-1, 1), (2, 7), ("no", "yes")], ids=str)
def test_the_likelihood_of_two_values_ignores_their_labels(data, values):
    coded = SIM.from_formula("event ~ a + b", data).fit()
    other = SIM(np.array(values)[data.event], data[["a", "b"]]).fit()
    assert coded.llf == pytest.approx(stats.bernoulli.logpmf(data.event, coded.predict()).sum())
    assert (other.llf, other.prsquared) == pytest.approx((coded.llf, coded.prsquared))


def test_a_bent_link_is_charged_its_effective_degrees_of_freedom(data):
    fit = SIM.from_formula("count ~ a + b", data).fit()
    assert fit.link.df > 2.5
    assert fit.df_model == pytest.approx(fit.link.df)
    assert fit.aic == pytest.approx(2 * (fit.link.df + 1) - 2 * fit.llf)


def test_the_statistics_outlast_the_rows(data):
    model = SIM.from_formula("count ~ a + b", data, family="poisson", offset="known")
    expected, bare = fit_statistics(model.fit().record), model.fit()
    model.fit().save(stream := io.BytesIO(), remove_data=True)
    bare.remove_data()
    for fit in (SIMResults.load(io.BytesIO(stream.getvalue())), pickle.loads(pickle.dumps(bare))):
        assert fit_statistics(fit.record) == expected


def test_an_older_file_has_them_only_if_it_has_its_rows():
    folder = Path(__file__).parent / "fixtures" / "version1"
    whole, bare = (SIMResults.load(folder / f"binary{end}.sim") for end in ("", "_no_data"))
    assert whole.llf < 0 and np.isnan([bare.llf, bare.aic, bare.deviance, bare.rmse]).all()
    assert (bare.df_model, bare.rsquared_adj) == pytest.approx((whole.df_model, whole.rsquared_adj))
    assert "AIC" in str(whole.summary()) and "AIC" not in str(bare.summary())


@pytest.mark.parametrize("response", ["level", "event", "count"])
def test_influence_is_that_of_the_glm(data, response):
    fit, glm = straight_pair(data, response, "offset")
    ours, theirs = fit.get_influence(), glm.get_influence()
    np.testing.assert_allclose(ours.hat_matrix_diag, theirs.hat_matrix_diag, rtol=1e-5)
    np.testing.assert_allclose(ours.cooks_distance, theirs.cooks_distance, rtol=1e-4, atol=1e-9)


def test_influence_keeps_labels_and_needs_the_rows(data):
    fit = SIM.from_formula("count ~ a + b", data.set_axis(data.index[::-1])).fit()
    frame = fit.get_influence().summary_frame()
    assert frame.index.equals(fit.resid.index)
    assert frame["hat_diag"].sum() == pytest.approx(fit.df_model + 1, abs=0.5)
    fit.remove_data()
    with pytest.raises(ValueError, match="training data"):
        fit.get_influence()
