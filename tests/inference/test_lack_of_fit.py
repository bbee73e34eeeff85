"""The table of departures: what it names, how large it says they are, and its size."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit
from scipy.stats import chi2
from statsmodels.stats.multitest import multipletests

from simstat import SIM, SIMResults
from simstat.results.lack_of_fit import table

STRAIGHT = "y ~ a + b + c"
CURVED = "exp(0.3 * (a + b - b**2 / 2 + c))"


def draw(mean, noise=0.3, n=2000, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 5)), columns=["a", "b", "c", "z", "e"])
    data["treat"], data["g"] = rng.integers(2, size=n), rng.choice(list("uvw"), n)
    data["firm"], data["year"] = np.arange(n) % 50, np.arange(n) // 50
    return data.assign(y=data.eval(mean) + noise * data["e"])


def departures(formula, data, model=None, **options):
    return table(SIM.from_formula(formula, data, **(model or {})).fit(**options).record)


@pytest.mark.parametrize("noise", [0.05, 0.3, 1])
def test_it_names_the_curve_and_the_fit_with_it_passes(noise):
    passes = 0
    for seed in range(4):
        data = draw(CURVED, noise, seed=seed)
        fit = SIM.from_formula(STRAIGHT, data).fit()
        assert fit.tests["specification"].reason.startswith("points to a curve in b, s(b), which")
        again = SIM.from_formula("y ~ a + s(b) + c", data).fit()
        gained = 1 - (1 - again.rsquared) / (1 - fit.rsquared)
        assert table(fit.record)["share"].iloc[0] == pytest.approx(gained, rel=0.2, abs=0.01)
        assert "curve in b" not in table(again.record).index
        passes += again.tests["specification"].pvalue > 0.05
    assert passes >= 3


@pytest.mark.parametrize(
    ("mean", "formula", "term"),
    [
        ("tanh(0.5 * (a + b + c + 0.5 * a * b))", STRAIGHT, "a:b"),
        ("tanh(0.5 * (a + b + c * (g == 'v')))", f"{STRAIGHT} + g", "g:c"),
        ("sin(0.8 * (a + b + c))", STRAIGHT, "monotone=False"),
        ("sin(a + b) + z + sin(firm)", "y ~ a + b + outside(z) | firm", "monotone=False"),
        ("tanh(a + b) + z**2 / 5", "y ~ a + b + outside(z)", "outside(s(z))"),
        ("tanh(a + b) + z * treat", "y ~ a + b + outside(z + treat)", "outside(z:treat)"),
        ("tanh(a + b + c * treat / 2)", f"{STRAIGHT} + outside(treat)", "c:treat"),
        ("tanh(a + b**2 / 2 + b * c / 2)", "y ~ a + poly(b, 2) + c", "b:c"),
        (f"{CURVED} + sin(firm) + cos(year)", f"{STRAIGHT} | firm + year", "s(b)"),
    ],
)
def test_it_names_other_causes(mean, formula, term):
    fit = SIM.from_formula(formula, draw(mean)).fit()
    leading = table(fit.record).iloc[0]
    assert set(leading["term"].split(":")) == set(term.split(":"))
    assert leading["pvalue"] < 1e-3 and fit.tests["specification"].pvalue < 1e-3


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("binomial", {}),
        ("poisson", {}),
        ("gamma", {}),
        ("gaussian", {"loss": "huber"}),
        ("gaussian", {"variance_weighting": True}),
        ("gaussian", {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}),
        ("gaussian", {"cov_type": "cluster", "cov_kwds": {"groups": ["firm", "year"]}}),
    ],
)
def test_every_family_and_covariance(family, options):
    data, rng = draw(CURVED, 0), np.random.default_rng(1)
    mean = data["y"]
    data["y"] = {
        "binomial": rng.random(2000) < expit(4 * np.log(mean)),
        "poisson": rng.poisson(4 * mean),
        "gamma": rng.gamma(4, mean),
        "gaussian": mean * (1 + 0.3 * data["e"]),
    }[family]
    leading = departures(STRAIGHT, data, {"family": family}, **options).iloc[0]
    assert leading["term"] == "s(b)" and leading["pvalue"] < 0.01


def test_with_a_straight_link_a_product_has_wooldridges_robust_score_test():
    data = draw("a + b + 0.05 * a * treat", 1, n=500)
    found = departures("y ~ a + b + treat", data, link="linear")
    a = (data["a"] - data["a"].mean()) / data["a"].std(ddof=0)
    data["added"] = a / np.sqrt(1 + a**2 / 9) * (data["treat"] - data["treat"].mean())
    z = (data["treat"] - data["treat"].mean()) / data["treat"].std(ddof=0)
    data["added"] /= np.sqrt(1 + z**2 / 9)
    resid, added = (smf.ols(f"{v} ~ a + b + treat", data).fit().resid for v in ("y", "added"))
    variance = (resid**2 @ added**2) * 500 / (500 - 5)
    [row] = found[found["term"].isin(["a:treat", "treat:a"])].itertuples()
    assert row.statistic == pytest.approx((resid @ added) ** 2 / variance, rel=1e-5)
    scores = found.drop("falling link")
    raw = [*chi2.sf(scores["statistic"], scores["df"]), 1]
    np.testing.assert_allclose(scores["pvalue"], multipletests(raw, method="holm")[1][:-1])


@pytest.mark.parametrize("clustered", [False, True])
def test_it_seldom_rejects_a_true_model(clustered):
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}} if clustered else {}
    rejected, shares = 0, []
    for seed in range(40):
        data = draw("tanh(0.5 * (a + b + c))", n=400, seed=seed)
        found = departures(STRAIGHT, data, **options)
        rejected += found["pvalue"].min() < 0.05
        shares.append(found.loc["curve in a", "share"])
    # Four columns of noise would explain 0.01 of 400 rows.
    assert rejected <= 5 and np.mean(shares) < 0.005


def test_a_trivial_departure_reads_as_trivial():
    data = draw("tanh(0.5 * (a + b + c + 0.03 * b**2))", n=50_000)
    test = SIM.from_formula(STRAIGHT, data).fit().tests["specification"]
    assert test.pvalue < 1e-4
    assert "s(b), which would explain 0.1" in test.reason


def test_which_rows_there_are():
    data = draw("tanh(a + b + treat)", n=500).assign(twice=lambda d: 2 * d["a"])
    found = departures("y ~ a * treat + s(b) + c + I(c**2) + twice", data, monotone=False)
    assert {frozenset(term.split(":")) for term in found["term"]} == {
        frozenset(term.split(":")) for term in ("s(a)", "a:b", "a:c", "b:c", "b:treat", "c:treat")
    }
    assert departures("y ~ a", data).index.tolist() == ["falling link"]


def test_wide_data_get_a_bounded_number_of_products():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 40))
    y = np.tanh((X[:, 30] + X[:, 35] + X[:, 30] * X[:, 35]) / 2) + rng.normal(0, 0.3, 1500)
    found = table(SIM(y, X).fit().record)
    assert found["term"].iloc[0] == "x31:x36" and len(found) == 40 + 120 + 1


def test_the_terms_of_awkward_names_can_be_fitted():
    data = draw(CURVED, n=500).rename(columns={"b": "1st Flr", "c": "class"})
    found = table(SIM(data["y"], data[["a", "1st Flr", "class"]]).fit().record)
    assert found["term"].iloc[0] == "s(`1st Flr`)"
    terms = " + ".join(found["term"].drop("falling link"))
    assert len(SIM.from_formula(f"y ~ {terms}", data).fit().params) == 3


def test_counts_order_and_units_change_nothing():
    data = draw(CURVED, n=300).assign(times=np.arange(300) % 3 + 1)
    counted = departures(STRAIGHT, data, {"freq_weights": "times"})
    repeated = data.loc[data.index.repeat(data["times"])].sample(frac=1, random_state=0)
    repeated = repeated.assign(b=repeated["b"] * 1e6 + 1e9, y=repeated["y"] * 1e-6)
    pd.testing.assert_frame_equal(counted, departures(STRAIGHT, repeated), rtol=1e-3, atol=1e-6)


def test_where_there_is_no_test_it_says_why():
    data = draw(CURVED, n=300)
    assert departures(STRAIGHT, data, method="margin")["reason"].tolist() == [
        "it needs method='sls'"
    ]
    few = departures(STRAIGHT, data, cov_type="cluster", cov_kwds={"groups": np.arange(300) % 3})
    assert few.loc["curve in b", "reason"] == "too few clusters"
    assert few.loc["curve in b", ["pvalue", "share"]].isna().all()


def test_the_table_outlasts_the_rows():
    fit = SIM.from_formula(STRAIGHT, draw(CURVED, n=300)).fit()
    fit.save(stream := io.BytesIO(), remove_data=True)
    loaded = SIMResults.load(io.BytesIO(stream.getvalue()))
    for copy in loaded, pickle.loads(pickle.dumps(loaded)):
        pd.testing.assert_frame_equal(table(copy.record), table(fit.record))
        assert "s(b)" in str(copy.summary())
