"""A fit by partition is the fit in memory, with its summary, effects and predictions."""

import io
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from simstat import SIM, SIMResults

pytestmark = pytest.mark.usefixtures("serial")
CLUSTERS = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
MODELS = {
    "plain": ("y ~ a + b + c", {}, {}),
    "binary": ("answer ~ a + b + c + g", {}, {}),
    "poisson": ("visits ~ a + b + c + outside(g)", {"family": "poisson", "exposure": "w"}, {}),
    "gamma": ("cost ~ a + b + c + offset(0.1 * e)", {"family": "gamma"}, {}),
    "trials": ("cbind(hits, misses) ~ a + b + offset(0.3 * c)", {}, {"link": "linear"}),
    "curve": ("bent ~ a + b + c + s(e)", {}, {}),
    "outside": ("y ~ a + b + c + outside(g) + offset(e / 50)", {"weights": "w"}, CLUSTERS),
    "counts": ("y ~ a + b + c", {"freq_weights": "k"}, {"loss": "huber"}),
    "lags": ("y ~ a + b + c", {}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}}),
}


def both(table, formula, model=(), options=()):
    sources = (dd.from_pandas(table, 3), table)
    return [SIM.from_formula(formula, d, **dict(model)).fit(**dict(options)) for d in sources]


def assert_agree(ours, theirs):
    assert list(ours.params.index) == list(theirs.params.index)
    assert (np.abs(ours.params - theirs.params) < 0.05 * theirs.bse).all()
    np.testing.assert_allclose(ours.bse, theirs.bse, rtol=0.03)


@pytest.mark.parametrize("name", MODELS)
def test_partitions_sorted_by_the_response(data, name):
    response = {"trials": "hits"}.get(name, MODELS[name][0].split()[0])
    table = data if name == "lags" else data.sort_values(response, ignore_index=True)
    ours, theirs = both(table, *MODELS[name])
    assert not ours.record.source.is_small and ours.converged
    assert_agree(ours, theirs)
    assert_agree(ours.get_margeff(), theirs.get_margeff())
    assert ours.nobs == theirs.nobs
    for name in ("llnull", "null_deviance", "llf", "deviance", "rsquared"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), rel=1e-3)
    np.testing.assert_allclose(ours.link.domain, theirs.link.domain, rtol=0.01)


@pytest.fixture(scope="module")
def fits(data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("simstat.partitions.source.SAMPLE_ROWS", 3000)
        table = data.assign(side=np.where(data.e > 0, "left", None), half=data.c > 0)
        return both(table, "y ~ a + b + c + I(c**2) + g", {"weights": "w"}, CLUSTERS)


def test_the_summary(fits):
    ours, theirs = fits
    assert ours.summary().keys() == theirs.summary().keys()
    assert str(ours.summary(sections="directions")) == str(theirs.summary(sections="directions"))
    assert "24 incomplete" in str(ours.summary(sections="fit"))
    for name in ("linear_link", "specification"):
        assert ours.tests[name].statistic == pytest.approx(theirs.tests[name].statistic, rel=0.05)
    found, expected = (fit.lack_of_fit().set_index("term")["statistic"] for fit in fits)
    np.testing.assert_allclose(found[expected.index], expected, rtol=0.1, atol=0.3)
    found, expected = (list(fit.record.index_quantiles().values()) for fit in fits)
    np.testing.assert_allclose(found, expected, atol=0.005)


@pytest.mark.parametrize(
    "options",
    [
        {"by": "half"},
        {"by": ["side", "g"], "variables": ["c", "g"]},
        {"method": "dyex", "variables": "a", "atexog": {"b": 1}},
    ],
    ids=str,
)
def test_effects(fits, options):
    ours, theirs = (fit.get_margeff(**options) for fit in fits)
    assert_agree(ours, theirs)
    assert ours.nobs == theirs.nobs


def test_effects_and_averages_owe_the_same_to_the_rows(data):
    # So few rows are fitted as in memory, which leaves only the pooling to differ.
    fits = both(data[:2000], "cost ~ a + b * g", {"weights": "w", "freq_weights": "k"}, CLUSTERS)
    for ask in (
        lambda fit: fit.get_margeff(method="eydx", by="g").cov_params(),
        lambda fit: fit.get_margeff(at="mean", exog=data[2001:2100]).summary_frame(),
        lambda fit: fit.effect_curve("b", by="g", values=[-1.0, 0.0, 2.0]),
        lambda fit: fit.get_prediction(by="g").summary_frame(),
        lambda fit: fit.get_prediction(data[:5]).summary_frame(),
    ):
        pd.testing.assert_frame_equal(*map(ask, fits), rtol=1e-5, check_index_type=False)


def test_predictions_are_lazy(fits, data):
    ours, theirs = fits
    for lazy, expected in (
        (ours.predict(), ours.predict(data).dropna()),
        (ours.resid, (data.y - ours.predict(data)).dropna()),
        (ours.fitted_index, ours.predict(data, "index").dropna()),
        (theirs.predict(dd.from_pandas(data, 4)), theirs.predict(data)),
    ):
        assert isinstance(lazy, dd.Series)
        pd.testing.assert_series_equal(lazy.compute(), expected)


def test_it_is_saved_without_its_rows(fits, data):
    ours = fits[0]
    ours.save(file := io.BytesIO())
    assert file.tell() < 100_000
    for loaded in (SIMResults.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(ours))):
        assert str(loaded.summary()) == str(ours.summary())
        pd.testing.assert_frame_equal(
            *(fit.get_prediction(data[:5]).summary_frame() for fit in (loaded, ours))
        )
        with pytest.raises(ValueError, match="removed"):
            loaded.predict()


def test_order_and_partitions_change_nothing_and_counts_are_repeated_rows(data):
    repeated = data.loc[data.index.repeat(data.k)].sample(frac=1, random_state=0)
    formula = "y ~ a + b + g"
    counted = SIM.from_formula(formula, dd.from_pandas(data, 2), freq_weights="k").fit()
    plain = SIM.from_formula(formula, dd.from_pandas(repeated, 5, sort=False)).fit()
    assert (np.abs(plain.params - counted.params) < 1e-3 * counted.bse).all()
    np.testing.assert_allclose(plain.bse, counted.bse, rtol=1e-3)


def test_what_the_sample_would_miss(data):
    table = data.assign(
        rare=1.0 * data.index.isin(range(1, 9)), e=data.e.mask(data.index == 77, 1e3)
    )
    table.loc[table.rare == 1, "visits"] = [0, 0, 0, 0, 0, 0, 2, 3]
    ours, theirs = both(table, "visits ~ a + b + e + outside(rare)", {"family": "poisson"})
    assert ours.dominant_rows == theirs.dominant_rows == [("77", "e")]
    assert ours.reasons.equals(theirs.reasons)
    assert abs(ours.params["rare"] - theirs.params["rare"]) < 0.05 * theirs.bse["rare"]


def test_a_curve_is_centred_in_all_the_rows(data):
    fit = SIM.from_formula("bent ~ a + c + outside(s(e))", dd.from_pandas(data, 2)).fit()
    assert abs(fit.record.curve("s(e)", data.e.to_numpy())[0].mean()) < 1e-10


def test_a_signal_too_weak_for_the_sample(data):
    assert_agree(*both(data.assign(y=0.06 * (data.a - data.c) + data.e), "y ~ a + b + c"))


def test_other_dask_inputs_are_still_computed(data):
    frame, predictors = dd.from_pandas(data[:900].dropna(), 2), ["a", "b"]
    fit = SIM(frame["y"], frame[predictors]).fit("margin", C=1)
    expected = fit.predict(frame[predictors].compute())
    pd.testing.assert_series_equal(fit.fittedvalues, expected)
    np.testing.assert_allclose(fit.predict(frame[predictors].to_dask_array()), expected)
    with pytest.raises(ValueError, match="no column 'b'"):
        fit.predict(frame[["a"]])
