"""A Dask DataFrame gives the answer of the same rows in memory."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client

from simstat import SIM, SIMRegressor, monotonicity_directions
from simstat.directions import pilot

RNG = np.random.default_rng(0)
N = 900
DATA = pd.DataFrame(np.exp(RNG.normal(size=(N, 1)) + RNG.normal(size=(N, 3))), columns=list("abc"))
DATA["y"] = np.log(DATA["a"]) - np.tanh(DATA["b"]) + RNG.normal(0, 0.3, N)
# Sorted levels leave some partitions with one level, and the last partition has no usable row.
DATA["g"] = np.sort(RNG.choice(["w", "u", "v"], N))[::-1]
DATA["answer"] = np.where(DATA["y"] > 0, "yes", "no")
DATA["w"], DATA["n"] = RNG.uniform(0, 3, N), RNG.integers(0, 3, N)
DATA["firm"], DATA["year"] = RNG.choice(list("abcdefghijklmnop"), N), np.arange(N) // 50
DATA.loc[[4, 400, *range(675, N)], "a"] = np.nan
FRAME = dd.from_pandas(DATA, npartitions=4)


@pytest.fixture(autouse=True)
def small_pilot(monkeypatch):
    monkeypatch.setattr(pilot, "_MAX_ROWS", 300)


@pytest.fixture
def serial():
    with dask.config.set(scheduler="synchronous"):
        yield


def assert_same(ours, theirs):
    pd.testing.assert_frame_equal(ours.summary_frame(), theirs.summary_frame(), rtol=1e-7)
    assert ours.monotone_constraints() == theirs.monotone_constraints()
    assert str(ours.summary()) == str(theirs.summary())


def test_on_a_local_cluster():
    formula = "y ~ a + I(1 / b) + np.log(c) + g"
    options = {"weights": "w", "cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
    with Client(
        n_workers=1, threads_per_worker=2, dashboard_address="127.0.0.1:0", host="127.0.0.1"
    ):
        result = monotonicity_directions(formula, FRAME, **options)
        assert_same(result, monotonicity_directions(formula, DATA, **options))
    assert result.verdict.tolist() == [1, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("answer ~ a + b + C(year // 5)", {"freq_weights": "n"}),
        ("np.log(y + 2) ~ a + np.log(b - 0.2)", {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}),
        ("y ~ a + b * g", {"cov_type": "cluster", "cov_kwds": {"groups": ["firm", "year"]}}),
    ],
)
def test_formulas(formula, options, serial):
    assert_same(*(monotonicity_directions(formula, data, **options) for data in (FRAME, DATA)))


@pytest.mark.parametrize("columns", [["a", "b", "c"], ["a", "g"], "b"])
def test_endog_and_exog(columns, serial):
    assert_same(
        *(monotonicity_directions(d["y"], d[columns], weights=d["w"]) for d in (FRAME, DATA))
    )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ scale(b)", {}, "other rows"),
        ("y ~ I(b - np.mean(b))", {}, "other rows"),
        ("y ~ a", {"missing": "raise"}, "missing value"),
        ("y ~ a", {"cov_type": "bootstrap"}, "in memory"),
        ("y ~ a", {"weights": np.ones(N)}, "Dask Series"),
        ("y ~ a", {"weights": "y"}, "negative"),
        ("y ~ a", {"weights": FRAME["w"] * 0}, "at least 3"),
        ("y ~ I(b / (year > 0))", {}, "finite"),
    ],
)
def test_refusals(formula, options, message, serial):
    with pytest.raises(ValueError, match=message):
        monotonicity_directions(formula, FRAME, **options)


@pytest.fixture(params=["memory", "parquet"])
def merged(request, tmp_path):
    """A merge, after which each partition counts its rows from zero in an order of its own."""
    data = DATA.assign(key=RNG.permutation(N))
    parts = [dd.from_pandas(data[["key", *names]], 4) for names in (["y", "a"], ["b", "w", "firm"])]
    if request.param == "parquet":
        for i, part in enumerate(parts):
            part.to_parquet(tmp_path / str(i))
        parts = [dd.read_parquet(tmp_path / str(i)) for i in range(2)]
    return parts[0].merge(parts[1], on="key")


def test_inputs_that_follow_a_merge(merged):
    def directions(d):
        clusters = {"cov_type": "cluster", "cov_kwds": {"groups": d["firm"]}}
        return monotonicity_directions(d["y"], d[["a", "b"]], weights=d["w"] * 2, **clusters)

    pd.testing.assert_frame_equal(
        *(directions(d).summary_frame() for d in (merged, DATA)), rtol=1e-7
    )
    found, expected = (SIM(d["y"], d[["a", "b"]], weights=d["w"]).fit() for d in (merged, DATA))
    pd.testing.assert_series_equal(found.params, expected.params, rtol=1e-6)


def test_inputs_from_different_frames(merged, serial):
    with pytest.raises(ValueError, match="cannot be paired"):
        monotonicity_directions(merged["y"], merged[["a", "b"]].persist())
    with pytest.raises(TypeError, match="computed apart"):
        SIMRegressor().fit(merged[["a", "b"]], merged["y"])
    with pytest.raises(ValueError, match="groups is a Dask collection"):
        SIM(merged["y"], merged[["a"]]).fit(cov_type="cluster", cov_kwds={"groups": merged["firm"]})
    apart = [dd.from_pandas(part, 4) for part in (DATA["y"], DATA[["a", "b"]])]
    assert_same(monotonicity_directions(*apart), monotonicity_directions("y ~ a + b", DATA))


def test_a_dot_stands_for_the_datas_columns_only(serial):
    assert_same(
        *(monotonicity_directions("y ~ .", d[["y", "a"]], weights=d["w"]) for d in (FRAME, DATA))
    )


@pytest.mark.parametrize(
    "terms",
    [
        "I(size.cat.codes) + I((n > 0) & (b > 1))",
        "C(small * 12 // 120) + I(day.dt.year)",
        "text + np.log(more_text)",
        "g.str.upper() + pd.cut(b, [0, 1, 2, 1e9])",
        "I(b - DATA.b.mean())",
    ],
)
def test_columns_keep_their_types(terms, serial):
    data = DATA.assign(
        size=pd.Categorical.from_codes(DATA["n"], ["low", "mid", "high"], ordered=True),
        small=(DATA["year"] * 4).astype("int8"),
        day=pd.date_range("2020", periods=N),
        text=np.where(DATA.index < 300, DATA["n"].astype(str), (DATA["n"] + 0.5).astype(str)),
        more_text=DATA["c"].map(repr),
    )
    formula = f"y ~ a + {terms}"
    assert_same(
        monotonicity_directions(formula, dd.from_pandas(data, 4)),
        monotonicity_directions(formula, data),
    )


def test_lags_need_time_order(serial):
    lags = {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}
    data = DATA.set_axis(pd.date_range("2020", periods=N))
    assert_same(
        *(monotonicity_directions("y ~ b", d, **lags) for d in (dd.from_pandas(data, 2), data))
    )
    for shuffled in (data.sample(frac=1, random_state=0), pd.concat([data[450:], data[:450]])):
        with pytest.raises(ValueError, match="time order"):
            monotonicity_directions("y ~ b", dd.from_pandas(shuffled, 2, sort=False), **lags)
