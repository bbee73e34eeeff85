"""Simultaneous bands, response curves, and what the plots show."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.bands import link_holds
from benchmarks.simulation import LINKS, Simulation
from simstat import SIM
from simstat.inference.bands import pointwise_alpha


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fit(wages):
    return SIM.from_formula("wage ~ np.log(educ) + exper * union + region", wages).fit()


@pytest.fixture(scope="module")
def curved(wages):
    formula = "wage ~ educ + s(exper) + outside(union) + outside(s(firm))"
    return SIM.from_formula(formula, wages).fit()


def test_the_level_is_sidaks_for_independent_estimates_and_scheffes_for_a_line():
    assert pointwise_alpha(np.diag([1.0, 9, 0, 4]), 0.05) == pytest.approx(0.01695, rel=0.05)
    angles = np.linspace(0, np.pi, 100)
    cov = np.cos(angles[:, None] - angles)
    found = stats.norm.isf(pointwise_alpha(cov, 0.05) / 2)
    assert found == pytest.approx(np.sqrt(stats.chi2.isf(0.05, 2)), rel=0.01)
    found = stats.t.isf(pointwise_alpha(cov, 0.05, 8) / 2, 8)
    assert found == pytest.approx(np.sqrt(2 * stats.f.isf(0.05, 2, 8)), rel=0.02)


def test_a_band_is_the_same_each_time_and_at_any_points(fit):
    band = fit.link_band(simultaneous=True)
    pd.testing.assert_frame_equal(fit.link_band(band.index[5:7], simultaneous=True), band.iloc[5:7])


def test_simultaneous_bands_are_wider(fit, curved):
    for table in (
        fit.link_band,
        lambda **options: fit.effect_curve("exper", "region", **options),
        curved.term_curves,
    ):
        widths = [np.diff(table(simultaneous=s).filter(like="_ci_")) for s in (True, False)]
        assert 1.1 < np.median(widths[0] / widths[1]) < 1.7


def test_a_falling_links_band_is_not_tightened(simulate):
    X, y, _ = simulate(link=np.cos)
    band = SIM(y, X).fit(monotone=False).link_band()
    half = stats.norm.isf(0.025) * band["mean_se"]
    np.testing.assert_allclose(band["mean_ci_upper"] - band["mean"], half)


def test_the_response_curve_averages_predictions(fit, wages):
    table = fit.effect_curve("exper", by="region")
    assert table.index.names == ["region", "exper"] and len(table) == 150
    for (region, exper), found in table["mean"][::23].items():
        rows = wages[wages.region == region].assign(exper=exper)
        assert found == pytest.approx(fit.predict(rows).mean())
    levels = fit.effect_curve("region")["mean"]
    changes = fit.get_margeff(variables="region").margeff
    np.testing.assert_allclose(levels[["north", "south"]] - levels["east"], changes)


def test_the_effect_plot_shows_the_table(fit):
    table, ax = fit.effect_curve("educ", "union"), fit.plot_effect("educ", "union")
    np.testing.assert_allclose(ax.lines[1].get_ydata(), table.loc[True]["mean"])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["False", "True"]
    ax = fit.plot_effect("region", simultaneous=True)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["east", "north", "south"]


def test_names_and_dates_are_drawn_as_they_are(wages):
    odd = {"east": "_$^$", "north": "$\\x$", "south": "<b>"}
    days = pd.Timestamp("2020") + pd.to_timedelta(wages.exper.round(), "D")
    data = wages.assign(**{"$_$": wages.region.map(odd), "day": days})
    fit = SIM.from_formula("wage ~ educ + `$_$` + I(day.dt.day_of_year)", data).fit()
    for ax in (fit.plot_effect("day", "$_$"), fit.plot_effect("$_$", ["$_$", "union"])):
        ax.figure.canvas.draw()
    assert {label.get_text() for label in ax.get_xticklabels()} == set(odd.values())


def test_the_terms_plot_has_a_panel_for_each_curve(fit, curved):
    table, figure = curved.term_curves(), curved.plot_terms()
    assert [ax.get_ylabel() for ax in figure.axes] == [
        "s(exper), in the index",
        "s(firm), outside the link",
    ]
    np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata(), table["curve"][:100])
    with pytest.raises(ValueError, match="no curves"):
        fit.plot_terms()


def test_the_link_plot_spans_the_fitted_range(simulate):
    X, y, _ = simulate(4000, link=lambda t: t, skewed=True)
    fit = SIM(y, X).fit()
    ax = fit.plot_link(simultaneous=True)
    for (low, high), ends in zip(
        (ax.get_xlim(), ax.get_ylim()), (fit.link.domain, fit.link(fit.link.domain)), strict=True
    ):
        assert low < ends[0] and ends[1] < high


def test_the_link_plot_shows_partial_residuals(curved, wages):
    x, y = curved.plot_link().lines[0].get_data()
    np.testing.assert_allclose(y - curved.link(x), curved.resid, atol=1e-10)
    counts = wages.assign(n=np.random.default_rng(0).poisson(wages.wage.clip(0) * wages.exper))
    fit = SIM.from_formula("n ~ educ + union", counts, family="poisson", exposure="exper").fit()
    np.testing.assert_allclose(fit.plot_link().lines[0].get_ydata(), counts.n / counts.exper)


@pytest.mark.parametrize("binary", [False, True])
def test_the_binned_residuals_intervals_hold_zero_if_the_model_is_right(simulate, binary):
    X, y, _ = simulate(6000, noise=1)
    ax = SIM(y > 0.5 if binary else y, X).fit().plot_diagnostics(alpha=0.2).axes[0]
    low, high = np.array(ax.containers[0].lines[2][0].get_segments())[:, :, 1].T
    assert 0.7 < np.mean((low < 0) & (high > 0)) < 0.97


def test_a_band_holds_a_probability_that_comes_close_to_one():
    design, rng, held = (
        Simulation("dummies", "probability", "binary", d=4),
        np.random.default_rng(0),
        0,
    )
    for _ in range(20):
        X, y, _ = design.draw(rng, 1000)
        held += link_holds(SIM(y, X).fit(), LINKS["probability"])
    assert held >= 17
