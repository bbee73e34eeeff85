"""What a formula's terms see, and which of them are refused for reading other rows."""

import datetime
import threading
import warnings
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from simstat import SIM, SIMRegressor, monotonicity_directions


def demeaned(x):
    return x - x.mean()


def capped(x):
    """Changes no value in the training data, and would change one in other data."""
    return x.clip(upper=x.mean() + 5 * x.std())


def top_coded(x):
    return np.minimum(x, np.sort(x)[-2:][0])


def guarded(x):
    try:
        return x / np.max(x)
    except Exception:
        return x


def in_place(x):
    x *= 2
    return x


def fifth_power(x):
    return x**5


CONTEXT = {"pd": pd, "stats": stats} | {
    f.__name__: f for f in (demeaned, capped, top_coded, guarded, in_place, fifth_power)
}


def model(terms, data):
    return SIM.from_formula(f"y ~ a + {terms}", data, context=CONTEXT)


@pytest.mark.parametrize(
    "term",
    [
        "I(b > b.median())",
        "I(b > np.quantile(b, 0.99))",
        "I(b / abs(b).max())",
        "I(b.fillna(b.mean()))",
        "I(b.ffill())",
        "I(b.duplicated())",
        "I(b.groupby(g).transform('mean'))",
        "I(g.astype('category').cat.codes)",
        "I(g.map(g.value_counts()))",
        "I(day > day.min())",
        "I(b * len(b))",
        "I(b + np.arange(b.size))",
        "I(b.values[::-1])",
        "pd.cut(b, 3)",
        "stats.rankdata(b)",
        "scale(b, center=a)",
        "demeaned(b)",
        "I(demeaned(b) > 0)",
        "capped(b)",
        "top_coded(b)",
        "guarded(b)",
    ],
)
def test_a_term_that_reads_other_rows_is_refused_in_any_order(people, term):
    for data in (people, people.sort_values("b")):
        with pytest.raises(ValueError, match="other rows"):
            model(term, data)
    with dask.config.set(scheduler="synchronous"), pytest.raises(ValueError, match="other rows"):
        monotonicity_directions(f"y ~ a + {term}", dd.from_pandas(people, 3))


def test_a_response_may_read_other_rows_only_in_memory(people):
    formula = "I(y > y.median()) ~ a"
    assert SIM.from_formula(formula, people).endog.sum() == 200
    with pytest.raises(ValueError, match="other rows"):
        monotonicity_directions(formula, dd.from_pandas(people, 3))


TERMS = {
    "exp10(b)": lambda d: 10**d.b,
    "I(edu.cat.codes * 100)": lambda d: d.edu.map({"low": 100, "mid": 200, "high": 300}),
    "I(edu > 'low')": lambda d: d.edu != "low",
    "I(u & ~v)": lambda d: d.u.astype(int) > d.v.astype(int),
    "I(u + v)": lambda d: d.u.astype(int) + d.v.astype(int),
    "I((a > 0) - (b > 0))": lambda d: 1 * (d.a > 0) - 1 * (d.b > 0),
    "np.exp(u)": lambda d: np.where(d.u, np.e, 1),
    "I(age ** 12)": lambda d: d.age.astype(float) ** 12,
    "I(age.pow(12))": lambda d: d.age.astype(float) ** 12,
    "I(age ** -1)": lambda d: 1 / d.age,
    "fifth_power(age * 1000)": lambda d: (d.age * 1e3) ** 5,
    "I(age & 1)": lambda d: d.age % 2,
    "I(day.dt.year)": lambda d: [day.year for day in d.day],
    "I(g.str.upper() == 'Q')": lambda d: d.g == "q",
    "I(center(b) * center(b))": lambda d: (d.b - d.b.mean()) ** 2,
    "np.max([a, b], axis=0)": lambda d: np.maximum(d.a, d.b),
    "I(b.map(lambda a: a * a))": lambda d: d.b**2,
    "stats.norm.cdf(b)": lambda d: stats.norm.cdf(d.b),
    "in_place(b)": lambda d: 2 * d.b,
    "np.where(b > 0, 'up', 'down')": lambda d: d.b > 0,
}


@pytest.mark.parametrize("term", TERMS)
def test_terms_see_each_columns_own_type(people, term):
    data = people[:60]
    built, expected = model(term, data), np.asarray(TERMS[term](data), dtype=float)
    np.testing.assert_allclose(built.exog[:, 1], expected, rtol=1e-12)
    for row in (0, 7):
        for new in (data.iloc[[row]], data.iloc[row].to_dict()):
            assert built.schema.encoder.encode(new)[0][0, 1] == pytest.approx(expected[row])


def test_unusual_names_inside_expressions(people):
    data = people.assign(**{"a b": people.b, "a_b": people.age})
    built = model("I(center(`a b`) + center(a_b) * Q('a b'))", data)
    b, age = people.b, people.age
    np.testing.assert_allclose(built.exog[:, 1], b - b.mean() + (age - age.mean()) * b)


def test_only_the_variable_that_is_filled_may_be_missing(people):
    data = people.assign(b=people.b.mask(people.index < 5), age=people.age.mask(people.index > 396))
    assert len(model("I(b.fillna(0) * (age > 40))", data).endog) == 397


def test_a_transform_learns_from_the_rows_where_its_argument_is_defined(people):
    column = model("scale(np.log(b))", people).exog[:, 1]
    np.testing.assert_allclose(column, stats.zscore(np.log(people.b[people.b > 0]), ddof=1))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "Int8", "int8[pyarrow]", "float32", object])
def test_narrow_integers(people, dtype):
    wide, narrow = (
        model("C(age * 12 // 120)", data) for data in (people, people.astype({"age": dtype}))
    )
    assert wide.exog.shape == (400, 8)
    np.testing.assert_array_equal(narrow.exog, wide.exog)


def long_ids(people):
    return [None, *(10**16 + int(firm) for firm in people.firm[1:])]


@pytest.mark.parametrize(
    "hold",
    [
        pl.Series,
        lambda ids: pl.Series(ids, dtype=pl.Int128),
        lambda ids: pl.DataFrame({"firm": ids}),
        lambda ids: pd.Series(ids, dtype="Int64"),
        lambda ids: pd.array(ids, dtype="UInt64"),
        lambda ids: [np.nan, *ids[1:]],
        lambda ids: [None, *map(Decimal, ids[1:])],
        lambda ids: np.ma.masked_equal([0, *ids[1:]], 0),
    ],
)
def test_long_cluster_ids(people, hold):
    built = model("b", people.assign(y=people.y.mask(people.index == 0)))
    found, expected = (
        built.fit(cov_type="cluster", cov_kwds={"groups": groups})
        for groups in (hold(long_ids(people)), people.firm)
    )
    np.testing.assert_allclose(found.bse, expected.bse)


def test_long_ids_in_the_data(people):
    columns = {"y": [None, *people.y[1:]], "a": list(people.a), "firm": long_ids(people)}
    clusters = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
    count = people.firm[1:].nunique()
    for data in (columns, pl.DataFrame(columns)):
        assert model("C(firm)", data).exog.shape[1] == count
        assert model("C(firm % 10)", data).exog.shape[1] == 10
        assert f"{count} groups" in str(
            monotonicity_directions("y ~ a", data, **clusters).summary()
        )
    with pytest.raises(ValueError, match="long integers in the fit"):
        model("C(firm)", columns).schema.encoder.encode(pd.DataFrame(columns))
    for data in (pd.DataFrame(columns), dd.from_pandas(pd.DataFrame(columns), 2)):
        with pytest.raises(ValueError, match="too long for float64"):
            monotonicity_directions("y ~ a", data, **clusters)


def test_units_of_time_and_zones(people):
    data = people.assign(day=people.day.dt.as_unit("s").dt.tz_localize("UTC"))
    data["day"] = data.day.dt.tz_convert("Asia/Tokyo")
    built = model("I(day.astype('int64')) + I(day.dt.hour)", data)
    for day in (data.day.dt.as_unit("ns"), data.day.dt.tz_convert("UTC"), data.day.astype(object)):
        np.testing.assert_array_equal(
            built.schema.encoder.encode(data.assign(day=day))[0], built.exog
        )
    polars = pl.from_pandas(data[["y", "a", "day"]])
    np.testing.assert_array_equal(model("I(day.dt.hour)", polars).exog[:, 1], data.day.dt.hour)
    for day, message in ((people.day, "time zone"), (1.6e9, "held datetime values")):
        with pytest.raises(ValueError, match=message):
            built.schema.encoder.encode(data.assign(day=day))


def test_dates_of_any_kind_match(people):
    days = [datetime.date(2020, 1, 1 + int(k) % 3) for k in people.age]
    kinds = [days, pd.to_datetime(days), list(map(str, days))]
    for term in ("C(day)", "I(day.dt.day)"):
        for fitted in kinds[:2]:
            built = model(term, people.assign(day=fitted))
            for new in kinds:
                X = built.schema.encoder.encode(people.assign(day=new))[0]
                np.testing.assert_array_equal(X, built.exog)


def test_new_data_gets_the_fits_levels_and_order(people):
    built = model("I(edu.cat.codes)", people)
    text = people.astype({"edu": str})
    for new in (text, text.astype({"edu": "category"}), pl.from_pandas(text)):
        np.testing.assert_array_equal(built.schema.encoder.encode(new)[0], built.exog)
    with pytest.raises(ValueError, match="column 'edu' has the level 'phd'"):
        built.schema.encoder.encode(text.assign(edu="phd"))


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        (["", "p", "q"], "blank value ''"),
        (["p", " ", "q"], "blank value ' '"),
        (["p", "p ", "q"], "'p' and 'p '"),
        (["p", "P", "q"], "'P' and 'p'"),
        (["p q", "p\u00a0q", "r"], "has both"),
        (["\u00e9", "e\u0301", "r"], "has both"),
        (["1.1", "1.10", "1.2"], "'1.1' and '1.10'"),
    ],
)
def test_levels_as_typed(people, levels, message):
    data = people.assign(g=np.repeat(levels, [100, 100, 200]))
    for build in (
        lambda: model("g", data),
        lambda: SIM(data.y, data[["a", "g"]]),
        lambda: SIMRegressor().fit(data[["a", "g"]], data.y),
        lambda: monotonicity_directions("y ~ a + g", dd.from_pandas(data, 4)),
    ):
        with pytest.raises(ValueError, match=f"column 'g'.*{message}"):
            build()
    assert model("C(g)", data).exog.shape[1] == 3
    assert model(f"I(g == {levels[1]!r})", data).exog[:, 1].sum() == 100


def test_blank_responses_and_clusters(people):
    with pytest.raises(ValueError, match="'y' has the blank"):
        model("b", people.assign(y=np.where(people.u, "yes", "")))
    with pytest.raises(ValueError, match="'groups' has the blank"):
        model("b", people).fit(cov_type="cluster", cov_kwds={"groups": people.g.replace("p", "")})


@pytest.mark.parametrize("term", ["I(g == code)", "I(g.isin(codes))", "I(g.map(table))"])
def test_codes_that_look_like_decimals_stay_text_beside_text(people, term):
    data = people.assign(g=np.resize(["1.1", "1.2"], 400))
    context = {"code": "1.1", "codes": ["1.1"], "table": {"1.1": 1, "1.2": 0}}
    built = SIM.from_formula(f"y ~ {term}", data, context=context)
    np.testing.assert_array_equal(built.exog[:, 0], data.g == "1.1")


def test_numbers_held_as_text_predict_row_by_row(people):
    data = people.assign(b=np.resize(["1", "1.5", "2", "4"], 400))
    fit = model("np.log(b)", data).fit()
    assert fit.predict(data[:1]).iloc[0] == pytest.approx(fit.fittedvalues.iloc[0])


def test_unused_columns_are_never_read(people):
    plain = pl.from_pandas(people[["y", "a", "b", "g"]])
    awkward = plain.with_columns(s=pl.struct("a", "g"), t=pl.concat_list("a", "b"))
    for terms in ("b", "g"):
        expected = model(terms, plain).fit().fittedvalues
        for data in (awkward, plain.to_dict() | {"notes": [{}], "cube": np.ones((2, 2, 2))}):
            np.testing.assert_allclose(model(terms, data).fit().predict(data), expected)


def test_no_process_wide_state_is_touched(people):
    fit = model("np.log(b) + g", people).fit()
    before, found = list(warnings.filters), []
    threads = [
        threading.Thread(target=lambda: found.extend(fit.predict(people) for _ in range(10)))
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    monotonicity_directions("y ~ a + np.log(b) + g", dd.from_pandas(people, 8))
    assert len(found) == 40 and warnings.filters == before
