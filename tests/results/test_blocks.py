"""Effects and predictions are the same in blocks of rows as in one piece."""

import numpy as np
import pandas as pd
import pytest

from simstat import SIM


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 900
    table = pd.DataFrame(rng.normal(size=(n, 5)), columns=list("abzue"))
    table = table.assign(g=rng.choice(list("uvw"), n), firm=rng.integers(30, size=n))
    table = table.assign(x=table.z + table.u, w=rng.uniform(0.5, 2, n))
    mean = np.exp(np.tanh(table.a - table.b / 2 + table.x / 4) + table.firm / 60)
    return table.assign(y=mean + 0.1 * (table.e + table.u), k=rng.poisson(mean))


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ a * g + s(b) + x", "gaussian"),
        ("y ~ a + b + [x ~ z]", "gaussian"),
        ("k ~ a + b + g + outside(x) | firm", "poisson"),
    ],
)
def test_blocks_change_nothing(data, formula, family, monkeypatch):
    fit = SIM.from_formula(formula, data, family=family, weights="w").fit()

    def tables():
        return [
            fit.get_margeff().summary_frame(),
            fit.get_margeff(method="eydx", by=data.e > 0).cov_params(),
            fit.effect_curve("a", values=[0.0, 1.0]),
            fit.get_prediction(average=True).summary_frame(),
            fit.predict(data).to_frame(),
        ]

    whole = tables()
    monkeypatch.setattr("simstat.inference.effects._BLOCK_ROWS", 128)
    monkeypatch.setattr("simstat.results.response._BLOCK_CELLS", 1)
    monkeypatch.setattr("simstat.results.response._MIN_BLOCK_ROWS", 128)
    for found, expected in zip(tables(), whole, strict=True):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-6, atol=1e-12)
    with pytest.raises(ValueError, match=r"column 'a' holds 1e\+70"):
        fit.predict(data.assign(a=data.a.mask(data.index == 899, 1e70)))


def test_a_column_far_from_zero_keeps_its_digits(data):
    far = data.assign(b=data.b + 2.0**36)
    record = SIM.from_formula("e ~ a + b + u", far.assign(e=far.a + data.b + far.e)).fit().record
    level, weights = record.means().level, data.w.to_numpy()
    expected = (weights * level.by_effect) @ level.working_jacobian()
    np.testing.assert_allclose(level.gradient(weights), expected, rtol=1e-9)
