"""What a fit does only when its rows are many: it spares passes, and gives the same answer."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

from benchmarks.simulation import Simulation
from simstat import SIM
from simstat.index import search, start
from simstat.links import criterion, newton
from simstat.links.criterion import Curvature

N = 60_000
DESIGNS = {
    "gaussian": Simulation("gaussian", "logistic", level=0.22),
    "binary": Simulation("dummies", "probability", "binary"),
}


@pytest.fixture
def passes(monkeypatch):
    """Counts those over all the rows, by whether they move the index and take a Hessian."""
    counts, sums = Counter(), criterion.sums

    def counted(data, curve, curvature, *known):
        counts[len(curve.direction) > 0, isinstance(curvature, Curvature)] += data.nobs == N
        return sums(data, curve, curvature, *known)

    for module in (criterion, newton):
        monkeypatch.setattr(module, "sums", counted)
    return counts


@pytest.mark.parametrize("name", DESIGNS)
def test_a_pilot_leaves_few_passes_and_the_same_fit(name, passes, monkeypatch):
    X, y, _ = DESIGNS[name].draw(np.random.default_rng(0), N)
    fit = SIM(y, X).fit()
    # Two of the Hessians in the index are the errors'.
    assert passes[True, True] <= 4 and passes[False, True] <= 5
    monkeypatch.setattr(start, "_PILOT_ROWS", N)
    whole = SIM(y, X).fit()
    assert (abs(fit.params - whole.params) < 0.05 * whole.bse).all()
    np.testing.assert_allclose(fit.bse, whole.bse, rtol=0.02)


def test_keeping_a_hessian_ends_at_the_same_optimum(monkeypatch):
    X, y, _ = DESIGNS["binary"].draw(np.random.default_rng(1), N)
    fit = SIM(y, X).fit()
    monkeypatch.setattr(newton, "_UNCHANGED", 0)
    assert (abs(fit.params - SIM(y, X).fit().params) < 1e-3 * fit.bse).all()


def test_a_start_that_differs_only_in_its_link_is_not_taken_to_all_the_rows(passes, monkeypatch):
    X, y, _ = Simulation("skewed", "softplus", "growing").draw(np.random.default_rng(1), N)
    fit, spared = SIM(y, X).fit(), passes.total()
    monkeypatch.setattr(search, "_same_but_for_link", lambda *_: False)
    both = SIM(y, X).fit()
    assert passes.total() - spared > 1.5 * spared
    assert (abs(fit.params - both.params) < 0.05 * both.bse).all()


def test_curves_sought_in_a_pilot_are_those_of_all_the_rows(monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(8000, 4)), columns=list("abce"))
    data["y"] = rng.binomial(1, expit(data.eval("a + b - b ** 2 / 2 + sin(2 * c)")))
    model = SIM.from_formula("y ~ a + s(b) + s(c)", data)
    piloted = model.fit().get_margeff()
    monkeypatch.setattr(start, "_PILOT_ROWS", len(data))
    whole = model.fit().get_margeff()
    assert (abs(piloted.margeff - whole.margeff) < 0.1 * whole.margeff_se).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_link_that_rises_in_a_sliver_of_the_index_is_followed_where_it_levels_off(seed):
    rng = np.random.default_rng(seed)
    X = np.exp(2 * rng.normal(size=(200_000, 4)))
    mean = np.tanh(X @ [3, -2.1, 1.2, 0])
    fit = SIM(mean + 0.2 * rng.normal(size=len(X)), X).fit()
    # Noise alone leaves about one variance for each parameter.
    assert ((fit.fittedvalues - mean) ** 2).sum() < 2.5 * 0.2**2 * fit.df_model


def test_light_clusters_need_no_jackknife_and_a_heavy_one_keeps_it():
    rng, n = np.random.default_rng(0), 20_000
    X, groups = rng.normal(size=(n, 2)), np.maximum(np.arange(n) // 2 - 1500, 0)
    y = X @ [1, -1] + rng.normal(size=n) + rng.normal(size=n)[groups] * X[:, 0]
    fit = SIM(y, X).fit(link="linear", cov_type="cluster", cov_kwds={"groups": groups})
    design = sm.add_constant(X)
    residuals, gram = sm.OLS(y, design).fit().resid, design.T @ design
    moves = [
        np.linalg.solve(gram - design[rows].T @ design[rows], residuals[rows] @ design[rows])
        for rows in np.split(np.arange(n), np.flatnonzero(np.diff(groups)) + 1)
    ]
    expected = np.sqrt(np.square(moves).sum(axis=0))[1:]
    np.testing.assert_allclose(fit.get_margeff().margeff_se, expected, rtol=1e-3)


def test_an_overwhelming_signal_is_reported_by_the_wald_test_alone():
    X, y, _ = DESIGNS["gaussian"].draw(np.random.default_rng(0), N)
    strong, weak = (SIM(y[:n], X[:n]).fit().tests["signal"] for n in (N, 100))
    assert strong.df == 1 and strong.pvalue < 1e-100 < weak.pvalue
