"""Inputs that go row by row: their labels, their order, and who owns them."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import model_selection

from simstat import SIM, SIMRegressor, monotonicity_directions


def clusters(groups):
    return {"cov_type": "cluster", "cov_kwds": {"groups": groups}}


@pytest.mark.parametrize(
    "hold", [pd.DataFrame.copy, lambda d: {k: d[k].to_numpy(copy=True) for k in d}]
)
def test_a_named_column_is_as_it_was_when_the_model_was_built(people, hold):
    data = hold(people)
    model = SIM.from_formula("y ~ a + b", data)
    expected = model.fit(**clusters(people.firm.to_numpy())).bse
    if isinstance(data, dict):
        data["firm"][:200] = 0
    else:
        data.loc[:200, "firm"] = 0
    pd.testing.assert_series_equal(model.fit(**clusters("firm")).bse, expected)
    data["firm"] = np.arange(400) % 7
    pd.testing.assert_series_equal(model.fit(**clusters("firm")).bse, expected)


def test_every_pair_of_labelled_inputs_is_compared(people):
    y, X, other = people.y, people[["a", "b"]].to_numpy(), people[::-1]
    plain = SIM(y.to_numpy(), X)
    for attempt in (
        lambda: SIM(y, X).fit(**clusters(other.firm)),
        lambda: SIM(y, X).fit(**clusters(other[["firm", "educ"]])),
        lambda: SIM(y, X).fit(validation=other.u),
        lambda: SIM(y.to_numpy(), X, weights=people.age).fit(**clusters(other.firm)),
        lambda: SIM(y, {"a": other.a}),
        lambda: plain.fit(**clusters([people.firm, other.educ])),
        lambda: plain.fit(validation=other.u, **clusters(people.firm)),
        lambda: SIMRegressor(**clusters(other.firm)).fit(X, y),
        lambda: monotonicity_directions(y, X, **clusters(other.firm)),
        lambda: SIM.from_formula("y ~ a", {"y": y, "a": other.a}),
        lambda: SIM.from_formula("y ~ a", {"y": y, "a": people.a, "w": other.age}, weights="w"),
        lambda: SIM.from_formula("y ~ a + z", people, context={"z": other.b}),
        lambda: SIM.from_formula("y ~ a", pl.from_pandas(people), weights=other.age).fit(
            **clusters(people.firm)
        ),
    ):
        with pytest.raises(ValueError, match="different row labels"):
            attempt()
    # With nothing to compare them to, labels are passed over.
    relabelled = plain.fit(**clusters(people.firm.set_axis(other.index)))
    pd.testing.assert_series_equal(relabelled.bse, plain.fit(**clusters(people.firm)).bse)


DAYS = pd.date_range("2020", periods=400)


@pytest.mark.parametrize(
    "labels",
    [
        DAYS,
        DAYS.to_period("D"),
        pd.Index(DAYS.date),
        DAYS.strftime("%Y-%m-%d"),
        pd.MultiIndex.from_product([["q", "p", "r", "s"], DAYS[:100]]),
    ],
    ids=["times", "periods", "dates", "text", "panel"],
)
def test_lags_need_time_order(people, labels):
    data, lags = people.set_axis(labels), {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}
    expected = SIM.from_formula("y ~ a + b", people).fit(**lags).bse
    for rows in (data, data[::-1]):
        np.testing.assert_allclose(SIM(rows.y, rows[["a", "b"]]).fit(**lags).bse, expected, 1e-5)
    shuffled = data.sample(frac=1, random_state=0)
    for attempt in (
        lambda: SIM.from_formula("y ~ a + b", shuffled).fit(**lags),
        lambda: SIMRegressor(**lags).fit(shuffled[["a", "b"]], shuffled.y),
        lambda: monotonicity_directions(shuffled.y, shuffled[["a"]].to_numpy(), **lags),
    ):
        with pytest.raises(ValueError, match="not in time order"):
            attempt()


@pytest.mark.parametrize(
    "splitter",
    [
        model_selection.KFold(3),
        model_selection.ShuffleSplit(2, random_state=0),
        model_selection.TimeSeriesSplit(2),
        model_selection.GroupKFold(3),
        model_selection.PredefinedSplit(np.arange(90) % 3),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_splitters(people, splitter):
    y, X, firm = people.y[:90], people[["a", "b"]][:90], people.firm[:90]
    pairs, options = list(splitter.split(X, y, firm)), {"C": [1, 10], **clusters(firm)}
    masks = [tuple(np.isin(np.arange(90), rows) for rows in pair) for pair in pairs]
    expected = SIM(y, X).fit(cv=pairs, **options).validation_curve
    for found in (
        SIM(y, X).fit(cv=splitter, **options),
        SIM(y, X).fit(cv=masks, **options),
        SIMRegressor(cv=splitter, **options).fit(X, y).results_,
    ):
        pd.testing.assert_frame_equal(found.validation_curve, expected)


def test_splits_that_cannot_be_made(people):
    model = SIM(people.y, people[["a", "b"]])
    with pytest.raises(ValueError, match="GroupKFold needs groups"):
        model.fit("margin", cv=model_selection.GroupKFold(3))
    with pytest.raises(ValueError, match="positions among the 400 rows"):
        model.fit("margin", cv=[(np.arange(300), np.arange(300, 500))])


def test_tall_sparse_data_is_refused_where_it_would_not_fit():
    code = """
import resource, numpy as np, scipy.sparse, simstat
resource.setrlimit(resource.RLIMIT_AS, (8 * 10**9, resource.getrlimit(resource.RLIMIT_AS)[1]))
rows = np.arange(400_000)
simstat.SIM(rows, scipy.sparse.csr_array((np.ones(400_000), (rows, rows % 4000))))
"""
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "ValueError: the design would be 400,000 × 4,000 and dense" in error
