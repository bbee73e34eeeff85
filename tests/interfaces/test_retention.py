"""A fit owns what it needs, keeps no rows once told not to, and reads back whatever it wrote."""

import datetime
import enum
import functools
import gc
import io
import pickle
import uuid
import weakref
from decimal import Decimal

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from formulaic.transforms import stateful_transform

from simstat import SIM, SIMResults

REFERENCE = pd.DataFrame()


def from_global(x):
    return x - REFERENCE.b.mean()


@stateful_transform
def share_below(x, _state=None):
    return np.searchsorted(_state.setdefault("sorted", np.sort(x)), x) / 400


def private_data(people):
    labels = pd.Index([f"patient-{i}" for i in range(400)])
    return people.assign(note="confidential", clinic="clinic-" + people.firm.astype(str)).set_axis(
        labels
    )


def scope_of(df):
    """The ways in which a namespace can hold the caller's frame."""

    def shifted(x, table):
        return x - table.b.mean()

    few = df[:20]
    return {
        "df": df,
        "column": df.b,
        "settings": {"data": df, "knots": np.array([-1.0, 1.0])},
        "closure": lambda x: x - df.b.mean(),
        "partial": functools.partial(shifted, table=df),
        "shifted": shifted,
        "from_few": lambda x: x - few.b.mean(),
        "grid": np.linspace(-4, 4, 99),
        "from_global": from_global,
        "share_below": share_below,
    }


SUMMARIES = [
    "I(b - df.b.mean())",
    "I(b / df['b'].std())",
    "I(b - column.mean())",
    "np.digitize(b, grid)",
    "I(b - settings['data'].b.mean()) + np.digitize(b, settings['knots'])",
    "I(g.map(df.groupby('g').b.mean()))",
]
WHOLE_COLUMNS = [
    "closure(b)",
    "partial(b)",
    "from_few(b)",
    "np.searchsorted(np.sort(df.b[df.u & df.v]), b)",
    "shifted(b, df)",
    "from_global(b)",
    "np.searchsorted(np.sort(df.b), b)",
    "share_below(b)",
]


@pytest.mark.parametrize("term", SUMMARIES + WHOLE_COLUMNS)
def test_a_formula_keeps_no_rows(people, saved, reloaded, monkeypatch, term):
    df, new = private_data(people), people[:9]
    monkeypatch.setitem(globals(), "REFERENCE", df)
    fit = SIM.from_formula(f"y ~ a + {term}", df, context=scope_of(df)).fit()
    expected = fit.predict(new)
    df.loc[:, "b"] = 5.0
    pd.testing.assert_series_equal(fit.predict(new), expected)
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(fit)).predict(new), expected)
    written = saved(fit, remove_data=True)
    fit.remove_data()
    pd.testing.assert_series_equal(fit.predict(new), expected)
    written += saved(fit) + pickle.dumps(fit) + cloudpickle.dumps(fit)
    for secret in (b"confidential", b"patient-", *(value.tobytes() for value in people.b.values)):
        assert secret not in written
    if term in SUMMARIES:
        for copy in (reloaded(fit), pickle.loads(pickle.dumps(fit))):
            pd.testing.assert_series_equal(copy.predict(new), expected)
        return
    with pytest.raises(ValueError, match=r"pass it to load|was not saved"):
        reloaded(fit).predict(new)
    if term != "share_below(b)":
        monkeypatch.setitem(globals(), "REFERENCE", people)
        pd.testing.assert_series_equal(reloaded(fit, **scope_of(people)).predict(new), expected)


def test_a_fit_lets_go_of_the_callers_frame(people):
    df = people.copy()
    fit = SIM.from_formula(
        "y ~ a + closure(b) + I(b > df.b.mean())", df, context=scope_of(df)
    ).fit()
    alive = weakref.ref(df)
    del df
    gc.collect()
    assert alive() is None and fit.nobs == 400


@pytest.mark.filterwarnings("ignore:the fit did not converge")
def test_no_label_or_id_survives(people, saved):
    df = private_data(people).assign(who=lambda d: pd.Categorical(d.index))
    df.loc["patient-17", "b"] = 1e6
    model = SIM.from_formula("y ~ a + b + C(who.str[-1])", df)
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": "clinic"})
    assert "Row patient-17 dominates" in str(fit.summary())
    written = saved(fit, remove_data=True)
    fit.remove_data()
    assert "Row (label removed) dominates the variation in b" in str(fit.summary())
    for secret in (b"patient-", b"clinic-"):
        assert secret not in written + pickle.dumps(fit)


class Colour(enum.Enum):
    RED, GREEN, BLUE = range(3)


HOURS = pd.date_range("2020-03-28", periods=60, freq="h")
VALUES = {
    "tzutc": HOURS.tz_localize(tz.tzutc()),
    "tzoffset": HOURS.tz_localize(tz.tzoffset(None, 3600)),
    "tzfile": HOURS.tz_localize("UTC").tz_convert(tz.gettz("Europe/Oslo")),
    "tzlocal": HOURS.tz_localize("UTC").tz_convert(tz.tzlocal()),
    "offset": HOURS.tz_localize(datetime.timezone(datetime.timedelta(hours=5.5), "IST")),
    "timedelta": HOURS - HOURS[0],
    "time": pd.Index(HOURS.time),
    "quarters": pd.period_range("2000", periods=60, freq="Q-MAR"),
    "intervals": pd.interval_range(HOURS[0].tz_localize(tz.tzutc()), periods=60),
    "decimal": pd.Index([Decimal(i) / 8 for i in range(60)]),
    "uuid": pd.Index([uuid.UUID(int=i) for i in range(60)]),
    "bytes": pd.Index([bytes([i]) for i in range(60)]),
    "tuples": pd.Index([(i, "a") for i in range(60)], tupleize_cols=False),
    "huge": pd.Index([10**30 + i for i in range(60)]),
    "arrow": pd.Index(pd.date_range("2020", periods=60).date, dtype="date32[pyarrow]"),
    "enum": pd.Index(list(Colour) * 20),
}


@pytest.mark.parametrize("kind", VALUES)
def test_labels_and_levels_of_any_type_are_saved(people, reloaded, kind):
    values = VALUES[kind]
    levels = pd.Categorical.from_codes(np.arange(60) % 3, values[:3])
    data = people[:60].assign(k=levels, m=values[np.arange(60) // 30]).set_axis(values)
    terms = "k" if kind in ("tuples", "enum") else "k + C(m)"
    fit = SIM.from_formula(f"y ~ a + {terms}", data).fit()
    copy = reloaded(fit)
    np.testing.assert_array_equal(copy.predict(data), fit.predict(data))
    pd.testing.assert_series_equal(copy.get_margeff().margeff, fit.get_margeff().margeff)
    assert kind == "enum" or list(copy.resid.index) == list(values)


def test_a_librarys_functions_need_no_context(people, reloaded):
    formula = "y ~ a + pd.cut(b, edges) + I(day > pd.Timestamp('2021')) + I(g.isin(chosen))"
    context = {"pd": pd, "edges": [-9, 0, 9], "chosen": {"q"}}
    fit = SIM.from_formula(formula, people, context=context).fit()
    pd.testing.assert_series_equal(reloaded(fit, True).predict(people), fit.fittedvalues)


def test_any_damage_gets_the_one_error(people, saved):
    fit = SIM(people.y[:40], people[["a", "b"]][:40]).fit()
    whole, refused = saved(fit), 0
    for position in range(0, len(whole), 37):
        damaged = bytearray(whole)
        damaged[position] ^= 0x55
        try:
            copy = SIMResults.load(io.BytesIO(damaged))
        except ValueError as error:
            assert "truncated or damaged" in str(error)
            refused += 1
        else:
            # A ZIP archive has bytes that mean nothing, such as its timestamps.
            pd.testing.assert_series_equal(copy.resid, fit.resid)
    assert refused > len(whole) / 37 / 2
