"""Data as users hold it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from simstat import monotonicity_directions
from simstat.directions import pilot

RNG = np.random.default_rng(0)
N = 400
X = np.exp(RNG.normal(size=(N, 1)) / 2 + RNG.normal(size=(N, 4)) / 2)
X[:, 2], X[:, 3] = X[:, 2].round(), X[:, 3] > 1
Y = np.tanh(X[:, 0] - X[:, 1] + X[:, 3]) + RNG.normal(0, 0.2, N)
COUNTS = RNG.integers(0, 4, N)
FREE_OF_UNITS = ["z", "check_pvalue", "check_df", "check_terms", "verdict"]


def assert_same(first, second, rtol=1e-6):
    a, b = (result.summary_frame()[FREE_OF_UNITS].to_numpy(float) for result in (first, second))
    assert_allclose(a, b, rtol=rtol, atol=1e-9)


@pytest.fixture(params=["all rows", "sampled"])
def any_pilot(request, monkeypatch):
    if request.param == "sampled":
        monkeypatch.setattr(pilot, "_MAX_ROWS", 150)


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1e-50, 0), (1e50, 0), (1, 1e9)])
def test_units(scale, shift, any_pilot):
    plain = monotonicity_directions(Y, X)
    assert plain.verdict.tolist() == [1, -1, 0, 1]
    assert_same(plain, monotonicity_directions(Y * scale + shift, X), 1e-4)
    assert_same(plain, monotonicity_directions(Y, X * scale + shift), 1e-4)


def test_row_order(any_pilot):
    for order in np.argsort(Y), np.argsort(X[:, 2]):
        assert_same(monotonicity_directions(Y, X), monotonicity_directions(Y[order], X[order]))


@pytest.mark.parametrize("kind", ["HC1", "HC3", "cluster"])
def test_counts_are_repeated_rows(kind, any_pilot):
    def fit(rows, **options):
        keywords = {"groups": rows % 30} if kind == "cluster" else None
        return monotonicity_directions(
            Y[rows], X[rows], weights=1 + rows % 3, cov_type=kind, cov_kwds=keywords, **options
        )

    assert_same(fit(np.arange(N), freq_weights=COUNTS), fit(np.repeat(np.arange(N), COUNTS)))


def test_weights_have_no_scale_and_zeros_drop_rows():
    kept = COUNTS > 0
    assert_same(
        monotonicity_directions(Y, X, weights=COUNTS),
        monotonicity_directions(Y[kept], X[kept], weights=1e-7 * COUNTS[kept]),
    )


def test_two_valued_responses():
    high = np.median(Y) < Y
    for y in high, 2 * high - 1, np.where(high, "yes", "no"):
        result = monotonicity_directions(y, X)
        assert_same(result, monotonicity_directions(1.0 * high, X))
    assert "y = yes" in str(result.summary())


def test_column_types_and_missing_values():
    frame = pd.DataFrame(X, columns=list("abcd")).astype({"c": "Int64", "d": "boolean"})
    frame.loc[5, "c"] = pd.NA
    plain = monotonicity_directions(np.delete(Y, 5), np.delete(X, 5, axis=0))
    labelled = frame.assign(d=np.where(X[:, 3], "on", "off"))
    for exog in frame, pl.from_pandas(frame), labelled:
        assert_same(monotonicity_directions(Y, exog), plain)
    frozen = np.asfortranarray(X)
    frozen.flags.writeable = False
    for exog in frozen, sparse.csr_array(X), np.c_[np.ones(N), X]:
        assert_same(monotonicity_directions(Y, exog), monotonicity_directions(Y, X))


def test_aliased_columns():
    result = monotonicity_directions(Y, np.c_[X, X[:, 1] + X[:, 2], np.full(N, 0.1)])
    assert result.pvalues.isna().tolist() == [False] * 4 + [True] * 2
    assert result.verdict.tolist() == [1, 0, 0, 1, 0, 0]
    assert result.reason["x2"] == "collinear with x5"
    assert result.reason[4:].str.startswith("aliased").all()
    dummies = np.eye(3)[np.digitize(Y, [-0.5, 0.5])]
    assert not monotonicity_directions(Y, dummies).verdict.any()


@pytest.mark.parametrize(
    "exog",
    [RNG.normal(size=(N, 500)), sparse.random_array((N, 50_000), density=1e-4, rng=0)],
    ids=["dense", "sparse"],
)
def test_more_columns_than_rows(exog):
    result = monotonicity_directions(Y, exog)
    assert result.params.isna().all()
    assert not any(result.monotone_constraints())
    assert np.isnan(result.sign_stability)
    assert "need at least" in str(result.summary())


def test_a_dummy_for_one_row_or_one_cluster():
    result = monotonicity_directions(Y + 50 * (np.arange(N) == 7), np.c_[X, np.arange(N) == 7])
    without = monotonicity_directions(np.delete(Y, 7), np.delete(X, 7, axis=0))
    assert_allclose(result.bse, [*without.bse, np.nan])
    assert result.verdict.tolist() == [1, -1, 0, 1, 0]
    assert result.reason["x5"] == "rests on a single row"
    groups = np.arange(N) % 20
    options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    treated = monotonicity_directions(Y + (groups == 0), np.c_[X, groups == 0], **options)
    assert treated.reason["x5"] == "rests on a single cluster"


def test_gross_outliers():
    frame = pd.DataFrame(X, index=np.arange(N) + 1000, copy=True)
    frame.iloc[3, 0] = 1e6
    result = monotonicity_directions(Y, frame)
    assert result.verdict.tolist() == [1, -1, 0, 1]
    assert "Row 1003 is an outlier" in str(result.summary())
    wild = np.where(np.arange(N) == 9, 1e6, Y)
    assert "Row 9 is an outlier" in str(monotonicity_directions(wild, X).summary())
    assert "outlier" not in str(monotonicity_directions(Y, X).summary())


def test_few_rows_say_what_is_assumed():
    assert "too few rows" in str(monotonicity_directions(Y[:30], X[:30]).summary())
    assert "too few rows" not in str(monotonicity_directions(Y, X).summary())
    with pytest.raises(ValueError, match="at least 3"):
        monotonicity_directions(Y[:2], X[:2, 0])


@settings(max_examples=150)
@given(
    st.integers(3, 40),
    st.integers(1, 6),
    st.sampled_from([1, 2, 3, 12, 1000]),
    st.sampled_from(["plain", "weights", "freq_weights", "cluster", "HAC"]),
    st.integers(0, 10**6),
)
def test_small_and_tied_data_always_give_a_table(n, d, values, variant, seed):
    rng = np.random.default_rng(seed)
    exog = rng.integers(values, size=(n, d)) ** rng.integers(1, 5, d) + 2
    y = np.append([0, 1], rng.integers(values, size=n - 2))
    options = {
        "plain": {},
        "cluster": {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(n) % 2}},
        "HAC": {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}},
    }.get(variant, {variant: rng.integers(1, 50, n)})
    result = monotonicity_directions(y, exog, **options)
    assert ((result.verdict == 0) == (result.reason != "")).all()
    assert result.bse.dropna().gt(0).all()
    assert "nan" not in str(result.summary()).split()


def test_changing_the_data_before_the_verdicts_are_read_is_an_error():
    y = Y.copy()
    result = monotonicity_directions(y, X)
    y[:] = y[::-1].copy()
    with pytest.raises(RuntimeError, match="changed in place"):
        result.summary()


def test_bad_calls():
    with pytest.raises(TypeError, match="either endog and exog"):
        monotonicity_directions(Y)
    with pytest.raises(ValueError, match="alpha"):
        monotonicity_directions(Y, X, alpha=5)
