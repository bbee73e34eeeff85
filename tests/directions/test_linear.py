"""The linear table, against statsmodels and the paper's formulas."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from simstat import monotonicity_directions
from simstat.sums.sandwich import Covariance, Meat

RNG = np.random.default_rng(0)
N = 4000
X = RNG.lognormal(size=(N, 20))
Y = np.log(X[:, 0]) - np.sqrt(X[:, 1]) * RNG.normal(1, 1, N)
FIRM, YEAR = RNG.integers(40, size=N), RNG.integers(25, size=N)
WEIGHTS = RNG.uniform(0.2, 3, N)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    ("kind", "keywords"),
    [
        ("HC0", None),
        ("HC1", None),
        ("HC2", None),
        ("HC3", None),
        ("cluster", {"groups": FIRM}),
        ("cluster", {"groups": np.column_stack([FIRM, YEAR])}),
        ("HAC", {"maxlags": 4}),
    ],
)
def test_matches_statsmodels(kind, keywords, weights):
    ours = monotonicity_directions(Y, X, weights=weights, cov_type=kind, cov_kwds=keywords)
    model = sm.WLS(Y, sm.add_constant(X), 1 if weights is None else weights)
    theirs = model.fit(cov_type=kind, cov_kwds=keywords, use_t=False)
    assert_allclose(ours.params, theirs.params[1:], rtol=1e-8)
    assert_allclose(ours.cov_params(), theirs.cov_params()[1:, 1:], rtol=1e-6)
    df = ours.summary_frame()["df"].to_numpy()
    assert np.isfinite(df).all() == (kind == "cluster")
    assert_allclose(ours.pvalues, 2 * stats.t.sf(abs(theirs.tvalues[1:]), df), rtol=1e-6)
    half = stats.t.isf(0.05, df) * theirs.bse[1:]
    assert_allclose(ours.conf_int(0.1).T, theirs.params[1:] + np.array([-half, half]), rtol=1e-6)


def test_factor_is_tested_jointly():
    data = pd.DataFrame({"y": Y, "x": X[:, 0], "g": np.array(list("abcd"))[FIRM % 4]})
    ours = monotonicity_directions("y ~ x + g", data).joint_tests().loc["g"]
    fit = smf.ols("y ~ x + g", data).fit(cov_type="HC3")
    theirs = fit.wald_test_terms(scalar=True).table.loc["g"]
    assert_allclose(ours, theirs[["statistic", "df_constraint", "pvalue"]].astype(float))
    few = monotonicity_directions(
        "y ~ x + g", data, cov_type="cluster", cov_kwds={"groups": YEAR % 3}
    )
    assert np.isnan(few.joint_tests().loc["g", "pvalue"])


def test_bootstrap_is_near_the_sandwich_and_ignores_row_order():
    y, x = Y[:600], np.column_stack([np.log(X[:600, :2]), np.arange(600) < 2])
    options = {"cov_type": "bootstrap", "cov_kwds": {"reps": 200}}
    boot = monotonicity_directions(y, x, **options)
    assert_allclose(boot.bse[:2], monotonicity_directions(y, x).bse[:2], rtol=0.15)
    assert boot.bse.notna().all()
    assert_allclose(monotonicity_directions(y[::-1], x[::-1], **options).bse, boot.bse)
    assert boot.verdict.tolist() == [1, -1, 0]


@settings(max_examples=40)
@given(st.lists(st.integers(1, 29), max_size=6, unique=True), st.integers(0, 2), st.integers(0, 7))
def test_meats_of_consecutive_stretches_add_up(cuts, ways, lags):
    scores = X[:30, :3] - 1

    def meat(start, stop):
        groups = (FIRM[start:stop] % 5, YEAR[start:stop] % 4)[:ways]
        plan = Covariance("cluster", groups) if ways else Covariance("HAC", maxlags=lags)
        part = Meat(plan, None, 3)
        part.add(scores[start:stop], slice(0, stop - start))
        return part

    edges = [0, *sorted(cuts), 30]
    parts = list(map(meat, edges, edges[1:]))
    forward, backward = sum(parts[1:], parts[0]), parts[-1]
    for part in parts[-2::-1]:
        backward = part + backward
    assert_allclose(forward.total(3), meat(0, 30).total(3))
    assert_allclose(backward.total(3), meat(0, 30).total(3))
