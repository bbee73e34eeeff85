"""The laws behind the awkward inputs, over generated formulas, rows and storage types."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simstat import SIM

TERMS = {
    "b": ["b", "center(b)", "poly(b, 2)", "np.tanh(b - df.b.mean())", "I(b > 0.5)", "cr(b, df=3)"],
    "g": ["g", "C(g, contr.treatment('r'))", "C(g, contr.helmert)", "a:g"],
    "edu": ["edu", "I(edu.cat.codes)", "C(edu, contr.poly)"],
    "age": ["np.log(age)", "I(age * age / 100)", "C(age * 12 // 360)"],
    "u": ["u", "I(u & v)", "I(u + v)"],
    "day": ["C(day.dt.year)", "I(day.dt.quarter)"],
}
STORAGE = {
    "b": ["float64", "Float64", "float64[pyarrow]", object],
    "g": ["str", "string", "category", object],
    "age": ["int8", "uint8", "Int16", "int32[pyarrow]", "float32", object],
    "u": ["bool", "boolean", "bool[pyarrow]", object],
    "day": ["datetime64[s]", "datetime64[ns]", "timestamp[ms][pyarrow]", object],
}
N = 150

formulas = st.lists(st.sampled_from(list(TERMS)), min_size=1, max_size=3, unique=True).flatmap(
    lambda names: st.tuples(*(st.sampled_from(TERMS[name]) for name in names))
)
storage = st.fixed_dictionaries({name: st.sampled_from(kinds) for name, kinds in STORAGE.items()})
few = settings(max_examples=25)


def fitted(terms, data, df, **options):
    return SIM.from_formula(f"y ~ a + {' + '.join(terms)}", data, context={"df": df}).fit(**options)


@pytest.fixture(scope="module")
def data(people):
    return people[:N]


@few
@given(formulas, st.lists(st.integers(0, N - 1), min_size=1, max_size=9))
def test_any_subset_is_predicted_as_it_was_fitted(data, terms, rows):
    fit, subset = fitted(terms, data, data), data.iloc[rows]
    for new in (subset, subset.to_dict("list")):
        np.testing.assert_allclose(fit.predict(new), fit.fittedvalues.iloc[rows], atol=1e-10)


@few
@given(formulas)
def test_an_effect_is_a_difference_of_predictions(data, terms):
    fit = fitted(terms, data, data)
    effects, used = fit.get_margeff().margeff, " ".join(terms)
    # A level has its coefficient's label, which the laws shorten to the variable's name.
    effects.index = effects.index.str.replace(r"^C\((\w+).*\)\[", r"\1[", regex=True)

    def mean(**values):
        return fit.predict(data.assign(**values)).mean()

    def slope(name):
        return (mean(**{name: data[name] + 1e-6}) - mean(**{name: data[name] - 1e-6})) / 2e-6

    laws = {
        "a": lambda: slope("a"),
        "b": lambda: mean(b=1) - mean(b=0) if "b > 0.5" in used else slope("b"),
        "age": lambda: slope("age"),
        "age[T.2]": lambda: mean(age=70) - mean(age=20),
        "g[T.q]": lambda: mean(g="q") - mean(g="r" if "'r'" in used else "p"),
        "edu[T.high]": lambda: mean(edu="high") - mean(edu="low"),
        "u": lambda: mean(u=True) - mean(u=False),
        "day[T.2022]": lambda: mean(day="2022-05-01") - mean(day="2020-05-01"),
    }
    assert np.isfinite(effects).all()
    for name in effects.index.intersection(list(laws)):
        assert effects[name] == pytest.approx(laws[name](), rel=1e-4, abs=1e-8)


@few
@given(formulas, storage, st.booleans())
def test_storage_types_do_not_change_a_fit(data, terms, kinds, polars):
    stored = data.astype(kinds)
    stored = (
        pl.from_pandas(stored).cast({"edu": pl.Enum(data.edu.cat.categories)}) if polars else stored
    )
    plain, other = fitted(terms, data, data), fitted(terms, stored, data)
    np.testing.assert_allclose(other.tvalues, plain.tvalues, rtol=1e-7)
    np.testing.assert_allclose(other.predict(data), plain.predict(stored), atol=1e-9)


@few
@given(formulas, storage, st.booleans())
def test_whatever_fits_saves_and_loads(data, reloaded, terms, kinds, remove_data):
    fit = fitted(terms, data.astype(kinds).set_index(data.day), data)
    copy = reloaded(fit, remove_data)
    pd.testing.assert_series_equal(copy.bse, fit.bse)
    pd.testing.assert_series_equal(copy.predict(data), fit.predict(data))
    if not remove_data:
        pd.testing.assert_series_equal(copy.get_margeff().margeff, fit.get_margeff().margeff)


@few
@given(formulas, st.sampled_from([1, 1e3]), st.sampled_from(["HC3", "cluster"]))
@pytest.mark.filterwarnings("ignore:the fit did not converge")
def test_a_fit_without_its_data_holds_no_value_or_label(data, saved, terms, outlier, cov_type):
    df = data.set_axis([f"secret-{i}" for i in range(N)]).assign(firm=data.firm.values + 7**20)
    df.loc["secret-3", "y"] *= outlier
    groups = {"groups": "firm"} if cov_type == "cluster" else None
    fit = fitted(terms, df, df, cov_type=cov_type, cov_kwds=groups)
    written = saved(fit, remove_data=True)
    fit.remove_data()
    written += pickle.dumps(fit)
    assert b"secret" not in written
    # A spline's knots are quantiles of its variable, and so can be values of it.
    states = getattr(fit.model.schema.encoder, "transform_state", {}).values()
    knots = [knot for state in states for knot in state.get("knots", ())]
    for value in {*df.a.values, *df.b.values, *df.y.values, *df.firm.values} - set(knots):
        for spelling in (value.tobytes(), value.tobytes()[::-1], str(value).encode()):
            assert spelling not in written
