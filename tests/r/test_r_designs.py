"""An R formula gives the design that Python's own gives, with every kind of term."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simstat import SIM


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(3), 300
    frame = pd.DataFrame(rng.normal(size=(n, 4)), columns=["a", "b", "z", "day"])
    frame["firm"] = [f"firm {k}" for k in np.r_[100:106, rng.integers(30, size=n - 6)]]
    frame["year"] = rng.integers(2001, 2004, size=n)
    frame["site"] = rng.choice(["p", "q", "r"], size=n)
    frame["treat"] = rng.integers(2, size=n)
    frame["size"] = rng.uniform(1, 3, size=n)
    frame["educ"] = frame["z"] + rng.normal(size=n)
    frame["y"] = np.tanh(frame["a"] - frame["b"]) + rng.normal(size=n) / 3
    frame["count"] = rng.poisson(frame["size"] * np.exp(frame["a"] / 2))
    frame.loc[frame["firm"] == "firm 7", "count"] = 0
    frame["fails"] = rng.poisson(1.0, size=n)
    frame.loc[[10, 20], "a"] = frame.loc[30, "z"] = np.nan
    frame.loc[40, "firm"] = None
    return frame


def r_design(formula, data, **options):
    from rpy2 import robjects

    return SIM.from_formula(robjects.Formula(formula), data, **options).design


CASES = [
    ("y ~ outside(treat) + s(a, shape = 'increasing') + b + outside(s(day))", None, {}),
    ("y ~ a + s(log(size)) + outside(site)", None, {"weights": "size"}),
    ("count ~ a + b + offset(log(size))", None, {"family": "poisson", "offset": "day"}),
    ("count ~ a + b | firm + year", None, {"family": "poisson", "exposure": "size"}),
    ("cbind(count, fails) ~ a + b", None, {"weights": "size"}),
    ("y ~ a + year | firm^year + year", None, {}),
    ("y ~ a | firm", None, {"freq_weights": "fails"}),
    ("y ~ a + outside(b) | firm | educ ~ z", "y ~ a + outside(b) + [educ ~ z] | firm", {}),
    ("y ~ a | s(educ) ~ z + a:site", "y ~ a + [s(educ) ~ z + a:site]", {}),
]


@pytest.mark.parametrize(("formula", "python", "options"), CASES)
def test_the_two_languages_build_one_design(r, data, formula, python, options):
    found = r_design(formula, data, **options)
    expected = SIM.from_formula(python or formula, data, **options).design
    for name in ("y", "X", "rows", "weights", "counts", "instruments", "trials"):
        assert (getattr(found, name) is None) == (getattr(expected, name) is None), name
        if getattr(expected, name) is not None:
            assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-14)
    for name in ("n_missing", "n_singletons", "n_uninformative"):
        assert getattr(found, name) == getattr(expected, name)
    assert found.schema.terms == expected.schema.terms
    assert found.schema.family == expected.schema.family
    names = [name.replace("[T.", "").replace("]", "") for name in expected.schema.names]
    assert list(found.schema.names) == names
    if expected.variables is not None:
        assert set(found.variables) == set(expected.variables)
    new = data.drop(columns=["z", "y", "count"])
    X, wanted = found.schema.encode(new)[0], expected.schema.encode(new)[0]
    assert_array_equal(np.isnan(X).any(axis=1), gaps := np.isnan(wanted).any(axis=1))
    assert_allclose(X[~gaps], wanted[~gaps], rtol=1e-14)


def test_an_exposure_given_as_values_is_given_again_for_new_rows(r, data):
    design = r_design("count ~ a + site", data, family="poisson", exposure=data["size"].to_numpy())
    assert_allclose(design.X[:, -1], np.log(data["size"].iloc[design.rows]))
    new = data.iloc[:3]
    assert_allclose(design.schema.encode(new, exposure=2.0)[0][:, -1], np.log(2))
    assert_allclose(design.schema.encode(new, exposure="size")[0][:, -1], np.log(new["size"]))
    with pytest.raises(ValueError, match="given as values"):
        design.schema.encode(new)
