import csv
import io
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.summary2 import summary_col

from simstat import SIM

NAMES = ["a_b%<i>", "größe $x^$", '=cmd("x"),1', "[1] \\input{x}"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def odd(simulate):
    X, y, _ = simulate()
    y = pd.Series(np.where(y > 0, "<b>&$", "#no"), name="<y>_$_{$")
    return SIM(y, pd.DataFrame(X, columns=NAMES)).fit()


def test_the_summary_reports_the_fit(wages):
    data = wages.assign(educ=wages.educ.mask(wages.index < 7))
    fit = SIM.from_formula("wage ~ educ + exper", data).fit()
    text = " ".join(str(fit.summary()).split())
    assert isinstance(fit.summary(), Summary)
    for part in ("Rows used: 893", "Rows dropped: 7", "Method: sls", "Covariance: HC3"):
        assert part in text
    assert f"educ {fit.params['educ']:.4f} {fit.bse['educ']:.4f}" in text
    assert repr(fit).startswith("<SIMResults 'wage': sls, 893 rows, converged; index educ=")


@pytest.mark.parametrize("part", ["fit", "effects"])
def test_names_stay_text(odd, part):
    summary = odd.summary() if part == "fit" else odd.get_margeff().summary()
    assert all(name in summary.as_text() for name in NAMES)
    html, latex = summary._repr_html_(), summary.as_latex()
    assert "a_b%&lt;i&gt;" in html and not any(tag in html for tag in ("<i>", "<b>", "<y>"))
    assert r"a\_b\%\textless{}i\textgreater{}" in latex and r"\input" not in latex
    cells = {row[0] for row in csv.reader(io.StringIO(summary.as_csv())) if row}
    assert {NAMES[0], "'" + NAMES[2]} <= cells


def test_summary_col_puts_a_fit_beside_ols_and_logit(wages):
    data, formula = wages.assign(high=1 * (wages.wage > 6)), "high ~ educ + exper"
    fit = SIM.from_formula(formula, data).fit()
    fits = [smf.ols(formula, data).fit(), smf.logit(formula, data).fit(disp=0), fit]
    table = summary_col(fits, stars=True, info_dict={"N": lambda f: f"{f.nobs:.0f}"}).tables[0]
    assert table.loc["educ"].iloc[2] == f"{fit.params['educ']:.4f}***"
    assert table.loc["N"].tolist() == ["900"] * 3


@pytest.mark.parametrize("kind", ["spline", "smoothing_spline", "linear_spline", "isotonic"])
def test_the_link_plot_shows_the_data_and_the_curve(simulate, kind):
    X, y, _ = simulate()
    fit, ax = SIM(y, X).fit(link=kind), plt.subplots()[1]
    assert fit.plot_link(ax) is ax
    data, curve = ax.lines
    np.testing.assert_allclose(data.get_ydata(), y)
    np.testing.assert_allclose(curve.get_ydata(), fit.link(curve.get_xdata()))
    assert len(ax.collections) == (kind == "spline")


def test_many_rows_and_two_values_are_binned(simulate, odd):
    X, y, _ = simulate(5000)
    for fit in (SIM(y, X).fit(), odd):
        ax = fit.plot_link()
        assert len(ax.lines[0].get_xdata()) <= 60
        for figure in (ax.figure, fit.plot_diagnostics(), fit.plot_directions().figure):
            figure.canvas.draw()


def test_the_tuning_plot(simulate):
    X, y, _ = simulate(60)
    fit = SIM(y, X).fit("margin")
    np.testing.assert_allclose(fit.plot_tuning().lines[0].get_ydata(), fit.validation_curve["REML"])
    with pytest.raises(ValueError, match="no search"):
        SIM(y, X).fit("sls").plot_tuning()


def test_heavy_libraries_load_only_when_needed():
    code = """
import sys, simstat
assert "numpy" not in sys.modules
import numpy as np
x = np.arange(100.0)
simstat.SIM(np.sqrt(x) + np.sin(x), np.c_[x, np.cos(x)]).fit().bse
print(*{"statsmodels", "sklearn", "matplotlib", "formulaic", "dask", "rpy2"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
