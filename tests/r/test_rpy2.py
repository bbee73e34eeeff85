"""``simstat.r``: R's data, formulas and fits in Python, and Python's fits in R."""

import doctest
import io
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import simstat
import simstat.r
from simstat import SIM

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def data(r):
    """The R tests' simulated rows with gaps of every type, as ``d`` in R and in pandas."""
    r["source"](str(ROOT / "r-package" / "tests" / "testthat" / "helper.R"))
    r("""
    d <- transform(d, count = firm %% 7L, flag = size > 1, text = c("p", "NA"))
    for (j in 1:5) d[j, c("a", "count", "flag", "text", "region")[j]] <- NA
    """)
    return simstat.r.to_pandas(r("d"))


def assert_same(res, other):
    assert_allclose(res.params, other.params, rtol=1e-8)
    assert_allclose(res.cov_params(), other.cov_params(), rtol=1e-7)


def in_r(r, results):
    r["assign"]("converted", simstat.r.to_r(results))


def test_every_kind_of_na_is_missing(r):
    frame = simstat.r.to_pandas(
        r("""data.frame(
          real = c(1.5, NA), integer = c(7L, NA), logical = c(TRUE, NA), text = c("NA", NA),
          factor = factor(c("b", NA), c("b", "a"), ordered = TRUE),
          day = as.Date(c("2020-02-29", NA)), time = as.POSIXct(c("2020-02-29 12:00", NA), "UTC"),
          row.names = c("first", "second"))""")
    )
    assert frame.loc["second"].isna().all()
    day, time = pd.Timestamp("2020-02-29"), pd.Timestamp("2020-02-29 12:00", tz="UTC")
    assert frame.loc["first"].tolist() == [1.5, 7, True, "NA", "b", day, time]
    assert frame["factor"].dtype == pd.CategoricalDtype(["b", "a"], ordered=True)


@settings(max_examples=30)
@given(st.lists(st.none() | st.text(st.characters(min_codepoint=1, codec="utf-8")), min_size=1))
def test_text_survives_the_trip_through_r(r, texts):
    from simstat.bridge import embedded, wire

    column = wire.plain(wire.write_column(pd.Series([*texts, "x"], dtype=object)))
    back = r("function(x) simstat:::read_column(simstat:::unpack(x))")(embedded.write(column))
    assert [None if pd.isna(v) else v for v in simstat.r.to_pandas(back)] == [*texts, "x"]


def test_r_data_is_taken_wherever_pandas_is(r, data):
    formula = "y ~ a + count + flag + text + region"
    res = SIM.from_formula(formula, r("d"), weights=r("d$firm")).fit()
    assert res.nobs == 395
    assert_same(res, SIM.from_formula(formula, data.dropna(), weights="firm").fit())
    assert res.predict(r("d")).isna().sum() == 5
    res = SIM(r("factor(d$event, labels = c('no', 'yes'))"), r("cbind(n = d$count, k = d$firm)"))
    assert (res.endog_names, res.exog_names, res.schema.modelled_level) == ("y", ["n", "k"], "yes")
    assert_allclose(res.exog, data[["count", "firm"]].dropna().astype(float))
    assert simstat.monotonicity_directions(r("d$y"), r("d[1:2]")).verdict.tolist() == [1, -1]


def test_r_data_survives_an_active_pandas_converter(r, data):
    from rpy2 import robjects
    from rpy2.robjects import pandas2ri

    frame = r("d")
    with (robjects.default_converter + pandas2ri.converter).context():
        assert_frame_equal(simstat.r.to_pandas(frame), data)
        assert r("nobs(simfit(y ~ a + count, d))")[0] == 398


@pytest.mark.parametrize("held_in", ["R", "pandas"])
def test_an_r_formula_is_evaluated_by_r(r, data, held_in):
    formula = r("y ~ a + poly(b, 2) + flag + text * log(size) + region")
    labelled = data.set_axis(data.index + 1000)
    rows = r("d") if held_in == "R" else labelled
    res = SIM.from_formula(formula, rows, weights="size").fit(
        cov_type="cluster", cov_kwds={"groups": "firm"}
    )
    r["assign"]("formula", formula)
    r("fit <- simfit(formula, d, weights = size, cluster = firm)")
    assert list(res.params.index) == list(r("names(coef(fit))"))
    assert_allclose(res.cov_params(), np.array(r("vcov(fit)")), rtol=1e-8)
    assert_allclose(res.predict(labelled), np.array(r("predict(fit, d)")), rtol=1e-8)
    assert_allclose(res.get_margeff().margeff_se, r("marginal_effects(fit)$std.error"), rtol=1e-8)
    assert res.fittedvalues.index[0] == (1 if held_in == "R" else 1001)
    with pytest.raises(ValueError, match="'region' has the level 'east'"):
        res.predict(data.assign(region="east"))
    with pytest.raises(ValueError, match="missing value"):
        SIM.from_formula(formula, rows, missing="raise")


def test_a_fit_from_r_is_a_python_fit(r, data):
    res = simstat.r.from_r(r("(fit <- simfit(full, d))"))
    reference = SIM.from_formula("y ~ a + b + log(size) + region", data).fit()
    assert_same(res, reference)
    assert_allclose(res.get_margeff().summary_frame(), reference.get_margeff().summary_frame())
    assert "regionwest" in str(res.summary())
    for other in (pickle.loads(pickle.dumps(res)), simstat.r.from_r(r("remove_data(fit)"))):
        assert_series_equal(other.predict(data), reference.predict(data))
    with pytest.raises(TypeError, match="saveRDS"):
        res.save(io.BytesIO())
    in_r(r, res)
    assert r("""all.equal(marginal_effects(converted), marginal_effects(fit))""")[0] is True
    assert r("""all.equal(predict(converted, d), predict(fit, d))""")[0] is True


def test_a_fit_of_plain_columns_needs_r_no_longer(r, data, tmp_path):
    r("e <- setNames(d[c('y', 'a', 'b')], c('y', '1st Flr', 'b'))")
    res = simstat.r.from_r(r("(fit <- simfit(y ~ ., e, normalize = '1st Flr'))"))
    res.save(tmp_path / "fit")
    loaded = simstat.SIMResults.load(tmp_path / "fit")
    assert loaded.params["1st Flr"] == 1
    assert_allclose(loaded.predict(data.rename(columns={"a": "1st Flr"})), r("predict(fit, e)"))


@pytest.mark.parametrize(
    ("formula", "r_formula"),
    [(None, "y ~ a + b"), ("y ~ a + log(size) + region", "y ~ a + log(size) + region")],
)
def test_a_python_fit_is_an_r_fit(r, data, formula, r_formula):
    model = SIM.from_formula(formula, data) if formula else SIM(data["y"], data[["a", "b"]])
    res = model.fit()
    in_r(r, res)
    r(f"fit <- simfit({r_formula}, d); converted <- unserialize(serialize(converted, NULL))")
    assert set(r("names(fit)")) <= set(r("names(converted)"))
    for call in (
        "coef(x)",
        "confint(x)",
        "residuals(x)",
        "model.matrix(x)[, ]",
        "predict(x, d, interval = 'prediction')",
        "predict(remove_data(x), d)",
        "summary(x)$tests",
        "glance(x)",
        "marginal_effects(x)$std.error",
        "sandwich::vcovCL(x, d$firm)",
        "marginaleffects::avg_slopes(x)$std.error",
    ):
        r(f"f <- function(x) {call}")
        found = r("all.equal(f(converted), f(fit), tolerance = 1e-4, check.attributes = FALSE)")
        assert found[0] is True, call
    back = simstat.r.from_r(r("converted"))
    assert_same(back, res)
    assert_allclose(back.predict(data), res.predict(data))
    res.remove_data()
    in_r(r, res)
    assert_allclose(r("predict(converted, d)"), res.predict(data))


def test_names_and_levels_from_python_stay_data(r, data):
    name = "stop('ran')"
    frame = data[["b"]].assign(**{name: data["size"], "code": pd.Categorical(data["firm"] % 3)})
    res = SIM(data["event"].map({0: "no", 1: "yes"}).rename("q()"), frame).fit()
    in_r(r, res)
    assert list(r("names(coef(converted))")) == list(res.params.index)
    assert_allclose(r("predict(converted, model.frame(converted))"), res.fittedvalues)


def test_the_documented_examples_run(r):
    page = (ROOT / "docs" / "r.md").read_text(encoding="utf-8")
    scope = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), scope)
    assert scope["res"].nobs == scope["curved"].nobs == r("nobs(converted)")[0] == 116


def test_declared_missing_values_and_units_reach_pandas(r):
    frame = simstat.r.to_pandas(
        r("""data.frame(
          value = haven::labelled_spss(c(1L, 99L), na_values = 99L),
          range = haven::labelled_spss(c(1.5, 97), na_range = c(90, Inf)),
          text = haven::labelled_spss(c("a", "?"), na_values = "?"),
          id = bit64::as.integer64(c("12345678901234567", NA)),
          wait = as.difftime(c(2, NA), units = "hours"),
          time = as.POSIXct(c("2020-02-29 23:00", NA), "Asia/Tokyo"))""")
    )
    assert frame.iloc[1].isna().all()
    assert frame.iloc[0, :5].tolist() == [1, 1.5, "a", 12345678901234567, pd.Timedelta(hours=2)]
    assert frame["time"].dt.hour.iloc[0] == 23


def test_r_columns_that_the_formula_does_not_use_are_never_read(r, data):
    odd = r("""local({
      d$nested <- I(setNames(as.list(d$a), d$firm)); d$wave <- complex(400)
      d$clock <- as.POSIXlt(.Date(1:400)); d
    })""")
    reference = SIM.from_formula("y ~ a + b", data).fit()
    for formula in ("y ~ a + b", r("y ~ a + b")):
        assert_same(SIM.from_formula(formula, odd).fit(), reference)
    with pytest.raises((TypeError, ValueError), match="nested"):
        SIM.from_formula("y ~ a + nested", odd)


def test_an_r_formula_sees_pandas_types(r, data):
    frame = data[["y", "a"]].assign(
        id=pd.array(10**17 + data["firm"].to_numpy(np.int64) % 4, "Int64"),
        wait=pd.to_timedelta(data["size"], unit="h"),
        time=pd.Timestamp("2020-06-01 12:00", tz="Asia/Tokyo") + pd.to_timedelta(data["b"], "h"),
    )
    res = SIM.from_formula(r("y ~ a + factor(id) + wait + as.POSIXlt(time)$hour"), frame).fit()
    plain = frame.assign(id=data["firm"] % 4, size=data["size"], hour=frame["time"].dt.hour)
    reference = SIM.from_formula("y ~ a + C(id) + size + hour", plain).fit()
    assert_allclose(res.fittedvalues, reference.fittedvalues, atol=1e-5)
    moved = frame.assign(time=frame["time"].dt.tz_convert("UTC")).iloc[5:9]
    assert_allclose(res.predict(moved), res.fittedvalues.loc[moved.index])


def test_a_fit_from_r_converts_times_or_refuses_them(r, data):
    r("e <- transform(d, day = as.Date('2020-06-01') + round(40 * b))")
    res = simstat.r.from_r(r("simfit(y ~ a + day, e)"))
    for new in ("e", "transform(e, day = as.POSIXct(format(day), 'Asia/Tokyo'))"):
        assert_allclose(res.predict(r(new)).dropna(), res.fittedvalues)
    with pytest.raises(ValueError, match="'day' holds numeric"):
        res.predict(data.assign(day=1.6e9))


def test_an_r_formula_keeps_neither_live_data_nor_its_surroundings(r, data):
    formula = r("""local({
      private <- transform(d, note = "private note")
      y ~ a + I(b - mean(b)) + I(size - mean(private$size))
    })""")
    res = SIM.from_formula(formula, data).fit()
    r("function(f) environment(f)$private$size <- 0")(formula)
    assert_allclose(res.predict(data.iloc[10:13]), res.fittedvalues.loc[10:12])
    res.remove_data()
    assert b"private note" not in pickle.dumps(res)
    with pytest.raises(ValueError, match="depends on other rows"):
        SIM.from_formula(r("y ~ a + rank(b)"), data).fit().predict(data)


def test_an_r_formula_says_if_it_holds_rows(r, data):
    encoder = SIM.from_formula(r("y ~ a + ecdf(b)(b)"), data).schema.encoder
    with pytest.raises(ValueError, match="holds 400 values"):
        encoder.without_rows(400)


def test_a_python_formula_sees_its_own_types_in_r(r, data):
    frame = data[["y", "a"]].assign(
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta((300 * data["b"]).round(), "D"),
        wait=pd.to_timedelta(data["size"].round(2), "h"),
        edu=data["region"].cat.reorder_categories(["west", "north", "south"], ordered=True),
    )
    formula = "y ~ a + I(day.dt.year) + I(wait.dt.total_seconds()) + I(edu.cat.codes)"
    res = SIM.from_formula(formula, frame.dropna()).fit()
    in_r(r, res)
    r("new <- transform(converted$variables, day = as.Date(day), wait = `units<-`(wait, 'days'))")
    for new in ("converted$variables", "new", "transform(new, edu = factor(paste(edu)))"):
        assert_allclose(r(f"predict(converted, {new})"), res.fittedvalues, atol=1e-6)


def test_r_vectors_pair_with_labelled_rows_by_position(r, data):
    frame, rows = data[["y", "a", "b"]].iloc[5:], r("d[-(1:5), ]")
    y, a, size, firm, region = (rows.rx2(name) for name in ("y", "a", "size", "firm", "region"))
    own = data.iloc[5:]
    expected = SIM(frame["y"], frame[["a", "b"]], weights=own["size"]).fit(
        cov_type="cluster", cov_kwds={"groups": own[["firm", "region"]]}
    )
    for groups in ([firm, region], r("d[-(1:5), c('firm', 'region')]")):
        model = SIM(y, {"a": a, "b": frame["b"]}, weights=size)
        assert_same(model.fit(cov_type="cluster", cov_kwds={"groups": groups}), expected)
    assert simstat.fit_link(a, y)(0.5) == simstat.fit_link(frame["a"], frame["y"])(0.5)


@pytest.mark.parametrize("name", dir(simstat.r))
def test_a_docstrings_example_runs(r, name):
    function = getattr(simstat.r, name)
    [example] = doctest.DocTestFinder().find(function, globs=dict(function.__globals__))
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
