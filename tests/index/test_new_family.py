"""The family that docs/architecture.md adds, in one class, runs through the fit and its errors."""

import re
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm

from simstat import SIM, families


@pytest.fixture
def poisson(monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], scope := {})
    monkeypatch.setattr(families, "for_response", lambda *_, **__: scope["Poisson"]())


@pytest.mark.usefixtures("poisson")
def test_with_a_straight_link_it_is_statsmodels_glm(simulate):
    X, mean, _ = simulate(link=np.exp, noise=0)
    y = np.random.default_rng(0).poisson(mean)
    fit = SIM(y, X).fit(smoothing=1e9, cov_type="HC0")
    glm = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit(cov_type="HC0")
    ours, theirs = fit.get_prediction(X), glm.get_prediction(sm.add_constant(X))
    np.testing.assert_allclose(ours.predicted_mean, theirs.predicted_mean, rtol=1e-5)
    np.testing.assert_allclose(ours.se_mean, theirs.se_mean, rtol=1e-4)
    np.testing.assert_allclose(fit.get_margeff().margeff, glm.params[1:] * y.mean(), rtol=1e-5)


@pytest.mark.usefixtures("poisson")
def test_its_link_is_learned(simulate, angle):
    X, mean, w = simulate(2000, link=lambda t: 6 + 5 * np.tanh(2 * t), noise=0)
    fit = SIM(np.random.default_rng(0).poisson(mean), X).fit()
    assert angle(fit.params, w) < 3 and np.abs(fit.fittedvalues - mean).mean() < 0.2
