"""Families, trials, offsets and exposure, from the arguments to the design."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse

from simstat import SIM

FAMILIES = sm.families


@pytest.fixture(scope="module")
def claims():
    rng, n = np.random.default_rng(1), 60
    frame = pd.DataFrame(
        {
            "a": rng.normal(size=n),
            "g": rng.choice(list("pq"), n),
            "years": rng.uniform(1, 3, n),
            "s": rng.integers(0, 3, n),
            "f": rng.integers(0, 3, n),
        }
    )
    return frame.set_axis([f"r{i}" for i in range(n)])


def repeated(values):
    return np.resize(values, 12), np.arange(12.0)


@pytest.mark.parametrize(
    ("values", "given", "family", "levels"),
    [
        ([1, 2, 3], "auto", "gaussian", None),
        ([3, 7], "auto", "binomial", (3, 7)),
        (["no", "yes"], FAMILIES.Binomial(), "binomial", ("no", "yes")),
        ([0, 1], FAMILIES.Gaussian(), "gaussian", (0, 1)),
        ([0.2, 0.7], "binomial", "binomial", None),
        ([0, 0.5, 1], "Binomial", "binomial", None),
        ([0, 4], FAMILIES.Poisson, "poisson", None),
        ([False, True], "poisson", "poisson", None),
        ([1, 2], FAMILIES.Gamma(FAMILIES.links.Log()), "gamma", None),
    ],
)
def test_the_family_is_resolved(values, given, family, levels):
    schema = SIM(*repeated(values), family=given).schema
    assert (schema.family, schema.levels) == (family, levels)


def test_numbers_keep_their_units_under_a_family_of_numbers():
    y, x = repeated([-1, 1])
    np.testing.assert_array_equal(SIM(y, x, family="gaussian").endog, y)
    y, x = repeated([2, 5])
    np.testing.assert_array_equal(SIM(pd.Categorical(y), x, family="poisson").endog, y)


@pytest.mark.parametrize(
    ("family", "message"),
    [
        ("tweedie", "got 'tweedie'"),
        (FAMILIES.InverseGaussian(), "got 'InverseGaussian'"),
        (FAMILIES.Binomial(FAMILIES.links.Probit()), "has the link Probit"),
        (FAMILIES.Gamma(), "has the link InversePower.*pass family='gamma'"),
    ],
)
def test_another_family_or_link_is_refused_by_name(family, message):
    with pytest.raises(ValueError, match=message):
        SIM(*repeated([1, 2, 3]), family=family)


@pytest.mark.parametrize(
    ("family", "value"), [("gamma", 0), ("poisson", -1), ("binomial", 1.5), ("binomial", -0.1)]
)
def test_a_response_out_of_range_names_its_row(claims, family, value):
    data = claims.assign(y=claims.years / 3, w=1.0)
    data.loc["r2", "a"], data.loc["r5", "y"] = np.nan, value
    with pytest.raises(ValueError, match=f"'y' has {value} in row r5"):
        SIM.from_formula("y ~ a", data, family=family)
    data.loc["r5", "w"] = 0
    assert SIM.from_formula("y ~ a", data, family=family, weights="w").design.nobs == 58


def test_counts_must_be_numbers_and_not_all_zero():
    with pytest.raises(ValueError, match="zero in all the rows"):
        SIM(*repeated([0]), family="poisson")
    with pytest.raises(ValueError, match="holds labels"):
        SIM(*repeated(["no", "yes"]), family="poisson")


def test_successes_and_failures_become_weighted_shares(claims):
    data = claims.assign(n=claims.s + claims.f)
    kept, options = data[data.n > 0], {"family": "binomial", "weights": data.years}
    for model in (
        SIM.from_formula("s + f ~ a", data, **options),
        SIM.from_formula("cbind(s, n - s) ~ a", data, weights="years"),
        SIM(data[["s", "f"]], data.a, **options),
        SIM(data[["s", "f"]].to_numpy(), data.a, **options),
    ):
        design, weights = model.design, kept.n * kept.years
        assert (design.schema.family, design.n_missing) == ("binomial", 0)
        assert design.labels.equals(kept.index)
        np.testing.assert_allclose(design.y, kept.s / kept.n)
        np.testing.assert_array_equal(design.trials, kept.n)
        np.testing.assert_allclose(design.weights, weights / weights.mean())


def test_two_responses_need_the_binomial_family_and_counts(claims):
    with pytest.raises(ValueError, match="family='binomial'"):
        SIM.from_formula("s + f ~ a", claims)
    with pytest.raises(ValueError, match="family='binomial'"):
        SIM.from_formula("cbind(s, f) ~ a", claims, family="poisson")
    with pytest.raises(ValueError, match=f"-1 in row {claims.index[claims.s == 2][0]}"):
        SIM.from_formula("cbind(s, 1 - s) ~ a", claims)


def models(data, exposure):
    """The three routes to a design: a formula, plain numbers, and a table with a factor."""
    extra = [exposure] if isinstance(exposure, str) else []
    options = {"family": "poisson", "exposure": exposure}
    return {
        "formula": lambda: SIM.from_formula("s ~ a", data, **options),
        "numbers": lambda: SIM(data.s, data[["a", *extra]], **options),
        "factors": lambda: SIM(data.s, data[["a", "g", *extra]], **options),
    }


routes = pytest.mark.parametrize("route", ["formula", "numbers", "factors"])


@routes
def test_a_named_exposure_is_read_from_new_data(claims, route):
    model = models(claims, "years")[route]()
    assert "years" not in model.exog_names
    np.testing.assert_array_equal(model.design.X[:, -1], np.log(claims.years))
    X, labels = model.schema.encode(claims.assign(years=claims.f.replace(0, np.nan)))
    np.testing.assert_array_equal(X[:, -1], np.log(claims.f.replace(0, np.nan)))
    assert labels.equals(claims.index)
    assert not model.schema.encode(claims[["a", "g"]], exposure=1)[0][:, -1].any()
    with pytest.raises(ValueError, match="no column 'years'"):
        model.schema.encode(claims[["a", "g"]])


@routes
def test_an_exposure_of_values_must_be_given_again(claims, route):
    schema = models(claims, claims.years)[route]().schema
    for exposure in (claims.years, claims.years.tolist(), "years"):
        X = schema.encode(claims, exposure=exposure)[0]
        np.testing.assert_array_equal(X[:, -1], np.log(claims.years))
    for arguments, message in [
        ({}, "pass exposure="),
        ({"exposure": [1, 2]}, "2 values for 60 rows"),
        ({"exposure": claims.years[::-1]}, "different row labels"),
        ({"exposure": 0}, "must be positive"),
        ({"exposure": 1, "offset": 0}, "built without offset="),
    ]:
        with pytest.raises(ValueError, match=message):
            schema.encode(claims, **arguments)


@routes
def test_exposure_is_checked_in_the_kept_rows(claims, route):
    data = claims.copy()
    data.loc["r1", "years"], data.loc["r3", ["a", "years"]] = np.nan, [np.nan, 0]
    assert models(data, "years")[route]().design.n_missing == 2
    data.loc["r4", "years"] = 0
    for exposure in ("years", data.years):
        with pytest.raises(ValueError, match="positive, but is 0 in row r4"):
            models(data, exposure)[route]()
    with pytest.raises(ValueError, match="different row labels"):
        models(claims, claims.years[::-1])[route]()


def test_exposure_needs_a_log_family(claims):
    with pytest.raises(ValueError, match="needs family='poisson' or 'gamma'"):
        SIM.from_formula("s ~ a", claims, exposure="years")


def test_an_offset_may_also_be_a_predictor(claims):
    schema = SIM.from_formula("s ~ years + offset(log(years))", claims, offset="years").schema
    expected = np.column_stack([claims.years, np.log(claims.years), np.zeros(60)])
    np.testing.assert_array_equal(schema.encode(claims, offset=0)[0], expected)


def test_an_offset_joins_tall_sparse_predictors_only(claims):
    X = sparse.csr_array(claims[["a", "f"]])
    schema = SIM(claims.s, X, offset=claims.years).schema
    found = schema.encode(X, offset=claims.years)[0]
    np.testing.assert_array_equal(found, claims[["a", "f", "years"]])
    with pytest.raises(ValueError, match="exog is sparse"):
        SIM(claims.s, sparse.eye_array(60), offset=claims.years)
