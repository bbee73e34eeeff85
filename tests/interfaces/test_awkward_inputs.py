"""Data as users hold it, through arrays, formulas and scikit-learn."""

import _thread
import pickle
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm

from simstat import SIM, SIMClassifier, SIMRegressor
from simstat.design import limits


class Fit:
    """One fit through one interface, with that interface's own ``predict``."""

    def __init__(self, interface, y, X, weights=None, **options):
        if interface == "sklearn":
            estimator = SIMRegressor(**options).fit(X, y, sample_weight=weights)
            self.results, self.predict = estimator.results_, estimator.predict
            return
        if interface == "arrays":
            model = SIM(y, X, weights=weights)
        else:
            data = X.with_columns(y=np.asarray(y)) if isinstance(X, pl.DataFrame) else X.assign(y=y)
            model = SIM.from_formula("y ~ .", data, weights=weights)
        self.results = model.fit(**options)
        self.predict = self.results.predict

    def __getattr__(self, name):
        return getattr(self.__dict__["results"], name)


@pytest.fixture(params=["arrays", "formula", "sklearn"])
def fit(request):
    return lambda *arguments, **options: Fit(request.param, *arguments, **options)


@pytest.fixture
def data(simulate):
    X, y, _ = simulate()
    return pd.Series(y, name="y"), pd.DataFrame(X, columns=list("abcd"))


methods = pytest.mark.parametrize("method", ["sls", "margin"])


def assert_same(first, second, tolerance=1e-6):
    np.testing.assert_allclose(first.params, second.params, atol=tolerance)
    np.testing.assert_allclose(first.bse, second.bse, atol=tolerance)


def test_the_interfaces_agree(fit, data):
    y, X = data
    assert_same(fit(y, X), SIM(y.to_numpy(), X.to_numpy()).fit(), 1e-12)


@pytest.mark.parametrize("link", ["spline", "isotonic"])
def test_equal_index_equal_prediction(fit, link):
    X = pd.DataFrame({"a": [1, 2, 2, 2, 3]})
    fitted = np.asarray(fit(pd.Series([0, 5, 5, 5, 1]), X, link=link).predict(X))
    assert np.ptp(fitted[1:4]) == 0
    assert link == "spline" or fitted == pytest.approx([0, 4, 4, 4, 4])


def test_near_ties(fit):
    found = fit(pd.Series([0, 1, 2, 3]), pd.DataFrame({"a": [0, 0.3, 0.1 + 0.2, 1]}))
    assert np.abs(found.link.deriv(found.fitted_index)).max() < 10


def test_shape_between_knots(fit):
    found = fit(pd.Series([0, 0, 0, 1, 1, 1]), pd.DataFrame({"a": range(1, 7)}))
    assert (np.diff(found.predict(pd.DataFrame({"a": np.linspace(1, 6, 10_000)}))) >= 0).all()


@pytest.mark.parametrize(("method", "n"), [("sls", 400), ("sls", 9000), ("margin", 150)])
def test_row_order(fit, simulate, method, n):
    X, y, _ = simulate(n)
    y, X = pd.Series(y).round(1), pd.DataFrame(X, columns=list("abcd")).round()
    first = fit(y, X, method=method)
    for order in (np.random.default_rng(0).permutation(n), np.argsort(y)):
        assert_same(fit(y.iloc[order], X.iloc[order], method=method), first)


@methods
@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e9)])
def test_units(fit, data, method, scale, shift):
    y, X = (part[:150] for part in data)
    moved = X.assign(a=X.a * scale + shift)
    first, second = fit(y, X, method=method), fit(y * scale + shift, moved, method=method)
    np.testing.assert_allclose(second.tvalues, first.tvalues, rtol=1e-4)
    np.testing.assert_allclose((second.predict(moved) - shift) / scale, first.predict(X), atol=1e-4)


def test_weights(fit, data):
    y, X = data
    weights = np.resize([0, 0.5, 1.7], 400)
    kept = weights > 0
    assert_same(fit(y, X, weights), fit(y[kept], X[kept], weights[kept]))
    for bad, message in (
        (-weights, "negative"),
        (0 * weights, "all zero"),
        (weights[:9], "9 values"),
    ):
        with pytest.raises(ValueError, match=message):
            fit(y, X, bad)


@pytest.mark.parametrize("binary", [False, True])
def test_extrapolation(fit, data, binary):
    y, X = data
    far = X[:1].loc[[0] * 9].assign(a=[-1e30, -1e6, -50, -5, 0, 5, 50, 1e6, 1e30])
    predictions = np.asarray(fit(1 * (y > 0) if binary else y, X).predict(far))
    assert (np.diff(predictions) >= 0).all()
    assert predictions[0] >= (0 if binary else -2) and predictions[-1] <= (1 if binary else 2)


def test_non_finite_values(fit, data):
    y, X = data
    spoiled = X.assign(b=X.b.mask(X.index == 5, np.inf))
    with pytest.raises(ValueError, match="'b' holds inf"):
        fit(y, spoiled)
    with pytest.raises(ValueError, match="'b' holds inf"):
        fit(y, X).predict(spoiled)
    with pytest.raises(ValueError, match="'y' holds"):
        fit(y * 1e200, X)


@methods
def test_constant_data(fit, data, method):
    y, X = (part[:100] for part in data)
    plain = fit(y, X, method=method)
    ignored = fit(y, sm.add_constant(X), method=method)
    assert_same(ignored, plain)
    np.testing.assert_allclose(ignored.predict(sm.add_constant(X)), plain.predict(X), atol=1e-6)
    aliased = fit(y, X.assign(k=0.1), method=method)
    assert aliased.aliased == fit(y, X.assign(k="same"), method=method).aliased == ["k"]
    np.testing.assert_allclose(aliased.params[:4], plain.params, atol=1e-6)
    with pytest.raises(ValueError, match="'y' is constant"):
        fit(y * 0 + 0.1, X)
    with pytest.raises(ValueError, match="every column of exog is constant"):
        fit(y, X * 0, method=method)


@methods
def test_degeneracy(fit, method):
    X = pd.DataFrame(np.repeat([[0, 0], [1, 0], [0, 1]], 10, axis=0), columns=["a", "b"])
    found = fit(pd.Series(np.repeat([0, 1, 0], 10)), X, method=method)
    assert found.converged
    assert np.round(found.predict(X)).tolist() == [0] * 10 + [1] * 10 + [0] * 10


def test_collinearity(fit, data):
    y, X = data
    found = fit(y, X.assign(e=X.a + X.b, low=1 * (X.d < 0), high=1 * (X.d >= 0)))
    assert found.aliased == ["e", "high"]
    assert list(found.pvalues.index[found.pvalues.isna()]) == found.aliased
    assert (found.directions.verdict[found.aliased] == 0).all()
    assert "for e, high: aliased" in str(found.summary())
    wide = fit(y[:12], pd.DataFrame(np.random.default_rng(0).normal(size=(12, 30))).add_prefix("v"))
    assert wide.method == "margin" and wide.converged


@pytest.mark.parametrize("n", range(1, 7))
@pytest.mark.parametrize("d", [1, 4])
def test_tiny_samples(fit, data, n, d):
    y, X = data[0][:n], data[1].iloc[:n, :d]
    if n < 3:
        with pytest.raises(ValueError, match="at least 3"):
            fit(y, X)
        return
    found = fit(y, X)
    assert found.params.shape == (d,) and found.predict(X[:1]).shape == (1,)
    assert np.isfinite(found.predict(X)).all()
    assert "No standard error" in str(found.summary())


@pytest.mark.filterwarnings("ignore:the fit did not converge")
@methods
def test_gross_outliers(fit, data, angle, method):
    y, X = data
    spoiled, clean = y.mask(y.index == 17, 1e6), fit(y, X, method=method, C=10)
    assert "Row 17 dominates the variation in y" in str(
        fit(spoiled, X, method=method, C=10).summary()
    )
    assert angle(fit(spoiled, X, method=method, C=10, loss="huber").params, clean.params) < 2
    found = fit(y, X.assign(b=X.b.mask(X.index == 33, 1e6)), method=method, C=10)
    assert "Row 33 dominates the variation in b" in str(found.summary())
    assert clean.dominant_rows == []


def test_missing_values(fit, data):
    y, X = data
    X = X.assign(g=np.resize(["u", "v"], 400))
    holed = X.astype({"b": object, "c": "Float64", "g": "string"})
    holed.loc[0, "a"], holed.loc[1, "b"], holed.loc[2, "c"], holed.loc[3, "g"] = (
        np.nan,
        None,
        pd.NA,
        pd.NA,
    )
    found = fit(y.mask(y.index == 4), holed)
    assert_same(found, fit(y[5:], X[5:]))
    assert (found.nobs, found.record.n_missing) == (395, 5)
    assert np.flatnonzero(np.isnan(found.predict(holed))).tolist() == [0, 1, 2, 3]
    assert np.isnan(found.predict(holed[:1])).all()


def test_missing_values_can_be_refused_or_masked(data):
    y, X = data
    with pytest.raises(ValueError, match="'b' has a missing value in row 3"):
        SIM(y, X.assign(b=X.b.mask(X.index == 3)), missing="raise")
    masked = np.ma.masked_array(X.to_numpy(), np.arange(1600) < 8)
    assert_same(SIM(y, masked).fit(), SIM(y[2:], X[2:]).fit())


def test_row_labels(fit, data):
    labels = pd.Index(np.resize([7, 2, 2, 5], 400))
    y, X = (part.set_axis(labels) for part in data)
    found = fit(y, X)
    pd.testing.assert_index_equal(found.resid.index, labels)
    np.testing.assert_allclose(found.fittedvalues, fit(*data).fittedvalues)


def test_row_labels_must_match(data):
    y, X = data
    for build in (SIM, lambda y, X: SIMRegressor().fit(X, y)):
        with pytest.raises(ValueError, match="different row labels"):
            build(y[::-1], X)
    with pytest.raises(ValueError, match="different row labels"):
        SIM.from_formula("y ~ a", X.assign(y=y), weights=y[::-1].abs())
    with pytest.raises(ValueError, match="different row labels"):
        SIMRegressor().fit(X, y, y[::-1].abs())


def test_column_order(fit, data):
    y, X = data
    found = fit(y, X)
    np.testing.assert_allclose(found.predict(X[list("dcba")]), found.predict(X))
    with pytest.raises(ValueError, match=r"(column 'c'|- c)"):
        found.predict(X.drop(columns="c"))


@methods
def test_levels(fit, data, method):
    y, X = (part[:120] for part in data)
    levels = pd.Categorical(["once", *np.resize(["u", "v"], 119)], ["unused", "u", "v", "once"])
    options = {"cov_type": "bootstrap", "cov_kwds": {"reps": 20}}
    found = fit(y, X.assign(g=levels), method=method, **options)
    assert list(found.params.index[4:]) == ["g[T.v]", "g[T.once]"]
    assert found.bse[:5].notna().all()
    with pytest.raises(ValueError, match="column 'g' has the level 'w'"):
        found.predict(X.assign(g="w"))


@pytest.mark.parametrize("levels", [(-1, 1), (False, True), ("no", "yes"), (1, 2)], ids=str)
@pytest.mark.parametrize("interface", ["arrays", "formula", "sklearn"])
def test_two_valued_responses(data, interface, levels):
    y, X = data
    labels = pd.Series(np.array(levels)[1 * (y > 0)], name="y")
    for response in (labels, labels.astype("category")):
        if interface == "sklearn":
            found = SIMClassifier().fit(X, response).results_
        else:
            found = Fit(interface, response, X)
        assert_same(found, SIM(1 * (y > 0), X).fit())
        assert f"Modelled level: y = {levels[1]}." in str(found.summary())


def test_column_types(fit, data):
    y, X = data
    X = X.assign(a=(10 * X.a).round(), b=X.b.astype("float32").astype(float), c=1.0 * (X.c > 0))
    X["g"] = np.resize(["u", "v", "w"], 400)
    plain = fit(y, X)
    typed = X.astype({"a": "Int64", "b": "float32", "c": "boolean", "g": "string"})
    before = typed.copy()
    for table in (
        typed,
        X.astype({"g": "category", "c": bool}),
        X.astype(object),
        pl.from_pandas(typed),
        pl.from_pandas(X).cast({"g": pl.Enum(["u", "v", "w", "unused"])}),
        pl.from_pandas(X).cast({"g": pl.Categorical}),
    ):
        found = fit(y, table)
        assert_same(found, plain, 1e-9)
        np.testing.assert_allclose(found.predict(table), plain.predict(X))
    pd.testing.assert_frame_equal(typed, before)


def test_read_only_and_strided_arrays(data):
    y, X = (np.repeat(part.to_numpy(), 2, axis=0)[::2] for part in data)
    y.flags.writeable = X.flags.writeable = False
    for table in (X, np.asfortranarray(X), X.tolist()):
        assert_same(SIM(y, table).fit(), SIM(*data).fit(), 1e-12)
        assert_same(SIMRegressor().fit(table, y).results_, SIM(*data).fit(), 1e-12)


def test_numbers_as_text(fit, data):
    y, X = data
    assert_same(fit(y, X.assign(a=X.a.map(repr))), fit(y, X))
    for text in (
        X.a.map(repr).str.replace(".", ","),
        X.a.map("${:.2f}".format),
        X.a.map("id{}".format),
    ):
        with pytest.raises(ValueError, match="column 'a' is text"):
            fit(y, X.assign(a=text))
    with pytest.raises(ValueError, match="column 'a' holds datetime"):
        fit(y, X.assign(a=pd.date_range("2020", periods=400)))


def test_names(fit, data):
    names = ["1st Flr SF", "Year Remod/Add", "größe", "a_b%<i>"]
    y, X = data[0], data[1].set_axis(names, axis=1)
    found = fit(y, X)
    assert list(found.params.index) == list(found.get_margeff().margeff.index) == names
    assert found.t_test("Year Remod/Add = 0").pvalue == pytest.approx(found.pvalues.iloc[1])
    assert "a_b%&lt;i&gt;" in found.summary().as_html()


def test_numbered_columns_are_not_mistaken_for_the_intercept(data):
    y, X = data[0], data[1].assign(g=np.resize(["u", "v"], 400))
    numbered = X.set_axis(range(5), axis=1)
    assert_same(SIM(y, numbered).fit(), SIM(y, X).fit())
    assert_same(SIMRegressor().fit(numbered, y).results_, SIM(y, X).fit())
    with pytest.raises(ValueError, match="column named '1'"):
        SIM.from_formula("y ~ .", numbered.assign(y=y))


def test_persistence(fit, data):
    y, X = data[0], data[1].assign(g=np.resize(["u", "v"], 400))
    found = fit(y, X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(found.predict))(X), found.predict(X))


def test_sizes_past_the_limits_are_refused(fit, data, monkeypatch):
    y, X = data
    monkeypatch.setattr(limits, "MAX_CELLS", 10_000)
    with pytest.raises(ValueError, match="over the limit of 10,000; fit a sample"):
        fit(y, X.assign(g=pd.Categorical(np.arange(400) % 100)))


@pytest.mark.parametrize("interface", ["arrays", "formula", "sklearn"])
def test_ctrl_c_stops_a_search(simulate, interface):
    """Left alone this search takes many minutes, and no thread may go on with it."""
    X, y, _ = simulate(20_000, d=60)
    before, timer = set(threading.enumerate()), threading.Timer(0.7, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        Fit(interface, pd.Series(y), pd.DataFrame(X).add_prefix("v"), method="margin")
    for thread in set(threading.enumerate()) - before:
        if "tqdm" not in type(thread).__module__:
            thread.join(5)
            assert not thread.is_alive()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a + b", "like 'y ~"),
        ("y ~ 1", "no predictors"),
        ("y ~ a + z", "no column 'z'"),
        ("y + a ~ b", "one response"),
        ("y ~ a + lag(b)", "other rows"),
        ("y ~ a + I(b - b.mean())", "other rows"),
        ("y ~ a + pd.qcut(b, 3)", "other rows"),
        ("y ~ a + C(b > 0, levels=[True])", "has the level False"),
        ("y ~ a + y", "response among"),
        ("y ~ (a", "formula"),
        ("y ~ np.log(a * 0)", r"'np.log\(a \* 0\)' holds -inf"),
    ],
)
def test_bad_formulas(data, formula, message):
    with pytest.raises(ValueError, match=message):
        SIM.from_formula(formula, data[1].assign(y=data[0]))


def test_formula_rows_and_baselines(wages):
    data = wages.assign(educ=wages.educ.mask(wages.index < 5), exper=wages.exper - 2)
    found = SIM.from_formula("wage ~ center(educ) + np.log(exper) + region - 1", data).fit()
    usable = data.educ.notna() & (data.exper > 0)
    expected = SIM.from_formula("wage ~ educ + np.log(exper) + region", data[usable]).fit()
    assert_same(found, expected)
    np.testing.assert_array_equal(found.predict(data).notna(), usable)
    assert SIM.from_formula("wage ~ I(educ.fillna(12)) + exper", data).fit().nobs == 900


def test_a_number_named_c_does_not_hide_the_factor_operator(wages):
    model = SIM.from_formula("wage ~ educ + C(union)", wages, context={"C": 10})
    assert model.exog_names == ["educ", "C(union)[T.True]"]
