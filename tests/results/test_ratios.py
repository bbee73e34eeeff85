"""Fieller's set for a ratio, and restrictions that the normalisation does or does not allow."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from simstat import SIM, UntestableError


def sample(seed, n=400):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 4)), columns=["a", "b", "idle", "idle 2"])
    data = data.assign(treat=rng.integers(2, size=n), firm=np.arange(n) % 40)
    return data.assign(y=np.tanh(data.a + 0.5 * data.b) + 0.3 * (data.treat + rng.normal(size=n)))


@pytest.fixture(scope="module")
def fit():
    return SIM.from_formula("y ~ a + b + idle + `idle 2`", sample(0)).fit()


@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ a + b + outside(treat)"])
def test_the_limits_are_where_the_test_just_rejects(formula):
    fit = SIM.from_formula(formula, sample(0)).fit()
    top = fit.params.index[-1]
    found = fit.ratio(top, "a", alpha=0.1)
    assert found.estimate == pytest.approx(fit.params[top] / fit.params["a"])
    assert (found.reason, found.excluded) == ("", None)
    for limit in (found.lower, found.upper):
        assert fit.t_test(f"{top} = {limit} * a").pvalue == pytest.approx(0.1)


def test_the_set_covers():
    sets = (
        SIM.from_formula("y ~ a + b", sample(seed)).fit().ratio("a", "b") for seed in range(150)
    )
    # Three Monte Carlo errors below 95%.
    assert np.mean([found.lower < 2 < found.upper for found in sets]) > 0.896


@pytest.mark.parametrize("normalize", ["norm", "a", "b"])
def test_a_ratio_owes_nothing_to_the_normalisation(fit, normalize):
    other = fit.model.fit(normalize=normalize).ratio("a", "-2 * b")
    assert other[:3] == pytest.approx(fit.ratio("a", "-2 * b")[:3])


def test_an_unbounded_set_says_so(fit):
    rays, line = fit.ratio("a", "idle"), fit.ratio("idle 2", "idle", alpha=0.001)
    for found in (rays, line):
        assert (found.lower, found.upper) == (-np.inf, np.inf) and "unbounded" in found.reason
    assert line.excluded is None and rays.excluded[0] < 0 < rays.excluded[1]
    for limit in rays.excluded:
        assert fit.t_test(f"a = {limit} * idle").pvalue == pytest.approx(0.05)


@pytest.mark.parametrize("text", ["c", "a + 1", "a, b", "a * b", "a - a"])
def test_only_combinations_of_estimates_have_a_ratio(fit, text):
    with pytest.raises(ValueError, match="denominator must be"):
        fit.ratio("a", text)


def test_only_the_index_loses_a_degree_of_freedom():
    fit = SIM.from_formula("y ~ a + b + outside(treat)", sample(0)).fit()
    assert fit.wald_test("b = 0, treat = 0").df_denom == 2
    assert fit.wald_test("a = treat, b = 0").df_denom == 2
    for restrictions in ("a = b = 0", "a = b = treat = 0"):
        with pytest.raises(UntestableError, match="normalisation"):
            fit.wald_test(restrictions)
    with pytest.raises(UntestableError, match="contradict"):
        fit.wald_test("treat = 0, treat = 1")


def test_beside_a_curve_every_straight_term_can_be_tested():
    model = SIM.from_formula("y ~ s(a) + b + idle + outside(treat)", sample(0))
    for fit in (model.fit(), model.fit(cov_type="cluster", cov_kwds={"groups": "firm"})):
        assert fit.wald_test("b = idle = 0").pvalue < 1e-6
        table = fit.wald_test_terms().table
        assert list(table.index) == ["s(a)", "b", "idle", "treat"]
        assert table.loc["s(a)", "pvalue"] == fit.curves.loc["s(a)", "pvalue_flat"] < 1e-6
        np.testing.assert_allclose(table["pvalue"].iloc[1:], fit.pvalues, rtol=1e-6)
    tails = stats.f.sf(table["statistic"], table["df_constraint"], table["df_denom"])
    np.testing.assert_allclose(table["pvalue"], tails, rtol=1e-6)
