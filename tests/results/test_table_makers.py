"""Fits and their effects beside statsmodels' in summary_col and maketables."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from maketables import ETable
from statsmodels.iolib.summary2 import summary_col

from simstat import SIM

FORMULA = "high ~ educ + exper + sector + C(size) + C(union)"


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 600
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["educ", "exper", "luck"])
    frame = frame.assign(sector=rng.choice(list("abc"), n), size=rng.integers(1, 4, n))
    frame = frame.assign(firm=np.arange(n) % 30, year=np.arange(n) // 100)
    frame["union"] = rng.random(n) < 0.3
    frame["wage"] = np.exp(frame.eval("0.3 * educ + 0.2 * exper + 0.3 * luck"))
    return frame.assign(high=1 * (frame.wage > 1), near=frame.educ + rng.normal(size=n))


@pytest.fixture(scope="module")
def columns(data):
    fit = SIM.from_formula(FORMULA, data).fit()
    theirs = smf.ols(FORMULA, data).fit(), smf.logit(FORMULA, data).fit(disp=0)
    return [*theirs, fit, fit.get_margeff()]


def test_summary_col_lines_up_labels_and_fills_in_statistics(columns):
    info = {"N": lambda f: f"{f.nobs:.0f}", "AIC": lambda f: f"{f.aic:.1f}"}
    table = summary_col(columns, info_dict=info).tables[0]
    labels = [label for label in table.index if label]
    assert sorted(labels) == sorted(
        [*columns[0].params.index, "R-squared", "R-squared Adj.", *info]
    )
    for name in columns[0].params.index[1:]:
        assert table.loc[name].tolist() == [f"{each.params[name]:.4f}" for each in columns]
    assert table.loc["N"].tolist() == ["600"] * 4
    assert table.loc["AIC"].tolist()[2:] == [f"{columns[2].aic:.1f}"] * 2
    assert summary_col(columns).tables[0].loc["N"].tolist()[2:] == ["600"] * 2


def test_summary_col_labels_only_the_straight_terms(data):
    fit = SIM.from_formula("wage ~ s(exper) + educ + outside(sector) | year", data).fit()
    table = summary_col([fit, fit.get_margeff()]).tables[0]
    assert table.loc["sector[T.b]"].iloc[0] == f"{fit.params['sector[T.b]']:.4f}"
    assert table.loc["exper"].iloc[0] == "" != table.loc["exper"].iloc[1]


def test_maketables_lines_up_labels_and_fills_in_statistics(columns):
    table = ETable(columns, coef_fmt="b:.4f [ci95l:.4f]").df
    assert len(table.loc["coef"]) == len(columns[0].params)
    assert (table.loc["coef"].drop("Intercept") != "").all(axis=None)
    for cell, each in zip(table.loc[("coef", "educ")], columns, strict=True):
        assert cell == f"{each.params['educ']:.4f} [{each.conf_int().loc['educ', 0]:.4f}]"
    stats = table.loc["stats"]
    assert stats.loc["Observations"].tolist() == ["600"] * 4
    for label, name in {"Pseudo R²": "prsquared", "Log-likelihood": "llf"}.items():
        expected = [getattr(each, name) for each in columns[1:]]
        assert stats.loc[label].iloc[1:].astype(float).tolist() == pytest.approx(expected, abs=1e-3)
    assert set(table.columns.get_level_values(0)) == {"high"}


def test_maketables_shows_fixed_effects_clusters_and_first_stages(data):
    panel = SIM.from_formula("wage ~ educ + exper + I(2 * firm) | firm + year", data)
    panel = panel.fit(cov_type="cluster", cov_kwds={"groups": "firm"})
    staged = SIM.from_formula("wage ~ exper + [educ ~ near]", data).fit()
    keys = ["n_clusters", "fstat_1st", "se_type", "rmse"]
    table = ETable([panel, panel.get_margeff(), staged], model_stats=keys).df
    assert table.loc["fe"].to_numpy().tolist() == [["x", "x", "-"]] * 2
    assert table.loc[("coef", "I(2 * firm)")].iloc[0].startswith("-")
    clusters, strength, kind, rmse = table.loc["stats"].to_numpy().tolist()
    assert (clusters, kind) == (["30", "30", "-"], ["cluster", "cluster", "HC3"])
    assert float(strength[2]) == pytest.approx(staged.first_stage.loc["educ", "F"], abs=1e-3)
    assert float(rmse[0]) == pytest.approx(panel.rmse, abs=1e-3)
