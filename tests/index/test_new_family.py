"""The family that docs/architecture.md adds, in one class, runs through a whole analysis."""

import re
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm

from simstat import SIM
from simstat.families.base import Family

NAME = "inverse_gaussian"


@pytest.fixture(autouse=True)
def added(monkeypatch):
    monkeypatch.setattr(Family, "registry", dict(Family.registry))
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})


def test_with_a_straight_link_it_is_statsmodels_glm(simulate):
    X, mean, _ = simulate(link=lambda t: np.exp(t / 2), noise=0)
    y = np.random.default_rng(0).wald(mean, 10)
    fit = SIM(y, X, family=NAME).fit(link="linear", cov_type="HC0")
    family = sm.families.InverseGaussian(sm.families.links.Log())
    glm = sm.GLM(y, sm.add_constant(X), family).fit(cov_type="HC0", tol=1e-12)
    ours, theirs = fit.get_prediction(X), glm.get_prediction(sm.add_constant(X))
    np.testing.assert_allclose(ours.predicted_mean, theirs.predicted_mean, rtol=1e-5)
    bread = np.linalg.inv(glm.model.hessian(glm.params, scale=1, observed=False))
    moves = glm.model.score_obs(glm.params, scale=1) @ bread @ glm.model.exog.T
    errors = np.linalg.norm(moves, axis=0) * glm.fittedvalues
    np.testing.assert_allclose(ours.se_mean, errors, rtol=1e-4)
    effects = glm.params[1:] * glm.fittedvalues.mean()
    np.testing.assert_allclose(fit.get_margeff().margeff, effects, rtol=1e-5)
    np.testing.assert_allclose([fit.llf, fit.deviance], [glm.llf, glm.deviance], rtol=1e-5)
    assert "inverse Gaussian regression" in str(fit.summary())


def test_its_link_is_learned(simulate, angle):
    X, mean, w = simulate(2000, link=lambda t: 6 + 5 * np.tanh(2 * t), noise=0)
    fit = SIM(np.random.default_rng(0).wald(mean, 200), X, family=NAME).fit()
    assert angle(fit.params, w) < 3 and np.abs(fit.fittedvalues - mean).mean() < 0.2


def test_its_range_is_checked():
    with pytest.raises(ValueError, match="positive values"):
        SIM([1.0, 2, 0, 4], [1, 2, 3, 4], family=NAME)
