"""Where a number would be invalid there is none, and the summary's tests hold their level."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from simstat import SIM, UntestableError


def assert_withheld(fit, phrase):
    assert fit.bse.isna().all() and fit.pvalues.isna().all()
    assert fit.conf_int().isna().all(axis=None) and fit.cov_params().isna().all(axis=None)
    assert phrase in " ".join(str(fit.summary()).split())
    with pytest.raises(UntestableError, match=phrase):
        fit.t_test("x1 = 0")


@pytest.mark.filterwarnings("ignore:the fit did not converge")
def test_pure_noise_rarely_gives_an_index():
    rng = np.random.default_rng(0)
    fits = [SIM(rng.normal(size=200), rng.lognormal(size=(200, 2))).fit() for _ in range(150)]
    assert np.mean([(fit.pvalues < 0.05).any() for fit in fits]) <= 0.05
    assert stats.kstest([fit.tests["signal"].pvalue for fit in fits], "uniform").pvalue > 0.01
    assert_withheld(fits[0], "too weak")


def test_a_few_discrete_predictors(simulate):
    X, y, _ = simulate()
    assert_withheld(fit := SIM(y, X[:, :3] > 0).fit(), "discrete")
    assert fit.get_margeff().margeff_se.notna().all()


def test_a_margin_fit_without_a_bootstrap(simulate):
    X, y, _ = simulate(100)
    fit = SIM(y, X).fit("margin")
    assert_withheld(fit, "bootstrap")
    assert np.isnan(fit.get_prediction(X).conf_int()).all()
    assert fit.get_margeff().margeff.notna().all() and fit.get_margeff().margeff_se.isna().all()


def test_too_few_clusters(simulate):
    X, y, _ = simulate()
    fit = SIM(y, X).fit(cov_type="cluster", cov_kwds={"groups": np.arange(400) % 3})
    assert_withheld(fit, "fewer than 5 clusters")


def test_fewer_clusters_than_predictors_still_give_errors(simulate):
    X, y, _ = simulate(1000, d=16)
    fit = SIM(y, X).fit(cov_type="cluster", cov_kwds={"groups": np.arange(1000) % 12})
    assert fit.bse.notna().all()
    with pytest.raises(UntestableError, match="12 clusters"):
        fit.wald_test(np.eye(16)[:13])


def test_too_few_events(simulate):
    X, y, _ = simulate(d=8, noise=0.3, link=lambda t: t)
    assert_withheld(SIM(y > np.sort(y)[-12], X).fit(), "rarer")


def test_separated_classes(simulate):
    X, y, _ = simulate(noise=0)
    assert_withheld(SIM(y > 0, X).fit(), "separates")


def test_a_level_that_predicts_perfectly_or_has_one_row(simulate):
    X, y, _ = simulate(1000, noise=0.6)
    group = (np.arange(1000) < 60) & (y < 0)
    binary = SIM(y > 0, np.column_stack([X, group])).fit()
    single = SIM(y, np.column_stack([X, np.arange(1000) == np.abs(y).argmin()])).fit()
    for fit in (binary, single):
        assert fit.bse.isna().tolist() == [False] * 4 + [True]
        assert np.isnan(fit.get_margeff().margeff_se["x5"])


def test_pinned_coefficients(simulate):
    X, y, _ = simulate()
    assert SIM(y, X).fit(normalize="x1").bse.isna().tolist() == [True, False, False, False]
    assert_withheld(SIM(y, X).fit(normalize="x4"), "imprecise")
    assert_withheld(alone := SIM(y, X[:, 0]).fit(), "pinned")
    assert alone.get_margeff().pvalues["x1"] < 1e-6
    # In these units the irrelevant column takes all the length, and would look significant.
    assert_withheld(SIM(y, X * [1, 1, 1, 1e-6]).fit(normalize="norm"), "imprecise")


@pytest.mark.parametrize("kind", ["smoothing_spline", "linear_spline", "isotonic"])
def test_other_links_keep_the_index_errors_but_have_no_bands(simulate, kind):
    X, y, _ = simulate()
    fit = SIM(y, X).fit(link=kind)
    np.testing.assert_allclose(fit.bse, SIM(y, X).fit().bse)
    assert fit.link.kind == kind and fit.rsquared > 0.85
    assert "no bands" in fit.get_prediction(X).reason
    assert fit.link_band()["mean_se"].isna().all()


@pytest.mark.parametrize("binary", [False, True])
def test_link_tests_hold_their_level(simulate, binary):
    rng, pvalues = np.random.default_rng(0), []
    for seed in range(100):
        X, t, _ = simulate(link=lambda t: t, noise=0, seed=seed + 1)
        noise = rng.normal(size=400) * (1 + abs(X[:, 3]))
        tests = SIM(rng.random(400) < expit(2 * t) if binary else t + noise / 2, X).fit().tests
        pvalues.append([tests["linear_link"].pvalue, tests["specification"].pvalue])
    linear, specification = np.transpose(pvalues)
    assert stats.kstest(linear, "uniform").pvalue > 0.005
    assert np.mean(specification < 0.05) <= 0.08


def test_link_tests_notice_departures(simulate):
    X, y, w = simulate(1500)
    assert SIM(y, X).fit().tests["linear_link"].pvalue < 1e-6
    steep = np.random.default_rng(1).random(1500) < 0.2 + 0.6 * expit(8 * X @ w)
    assert SIM(steep, X).fit().tests["linear_link"].pvalue < 1e-3
    second = SIM(y + 0.1 * X[:, 2] * X[:, 3], X).fit().tests["specification"]
    assert second.pvalue < 1e-3 and "x3:x4" in second.reason
    falling = SIM(y - np.maximum(X @ w - 0.8, 0), X).fit().tests["specification"]
    assert falling.pvalue < 1e-3 and "non-monotone" in falling.reason
