"""R equals Python on curves, families, panels and instruments, and such fits cross between them."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import simstat.r
from simstat import SIM

# Each model's formula in R and in Python, and its other arguments.
MODELS = {
    "curve": ("y ~ a + s(b) + outside(treat)", None, {}),
    "rate": ("count ~ a + b + site", None, {"family": "poisson", "exposure": "size"}),
    "shares": ("cbind(count, fails) ~ a + log(size)", None, {"weights": "size"}),
    "panel": ("y ~ a + b | firm + year", None, {}),
    "instrument": ("y ~ a | educ ~ z", "y ~ a + [educ ~ z]", {}),
}
_REPORT = """
data <- read.csv("data.csv")
found <- lapply(jsonlite::read_json("models.json"), function(model) {
  fit <- do.call(simstat::simfit, c(list(as.formula(model[[1]]), data), model[[3]]))
  new <- predict(fit, data[names(data) != "z"], se.fit = TRUE)
  effects <- simstat::marginal_effects(fit)
  list(
    params = coef(fit), cov = vcov(fit), fitted = fitted(fit), mean = new$fit, se = new$se.fit,
    effects = effects$estimate, errors = effects$std.error
  )
})
jsonlite::write_json(found, "found.json", digits = NA, na = "null")
"""


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(5), 400
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "z"])
    noise = rng.normal(size=n)
    frame["firm"] = np.r_[100, 101, rng.integers(25, size=n - 2)]
    frame["year"] = rng.integers(2001, 2004, size=n)
    frame["site"] = rng.choice(["p", "q", "r"], size=n)
    frame["treat"] = rng.integers(2, size=n)
    frame["size"] = rng.uniform(1, 3, size=n)
    frame["educ"] = frame["z"] + noise / 2 + rng.normal(size=n)
    index = frame["a"] + frame["b"] + frame["b"] ** 2 / 4 + frame["educ"] / 2
    frame["y"] = np.tanh(index / 2) + 0.3 * frame["treat"] + noise / 5
    frame["count"] = rng.poisson(frame["size"] * np.exp((frame["a"] - frame["b"]) / 3))
    frame["fails"] = rng.poisson(2.0, size=n)
    frame.loc[10, "a"] = np.nan
    # Rounded, the numbers are the same once R has read them from text.
    return frame.round(3)


def numbers(results, data):
    new, effects = results.get_prediction(data.drop(columns="z")), results.get_margeff()
    return {
        "params": results.params,
        "cov": results.cov_params(),
        "fitted": results.fittedvalues,
        "mean": new.predicted_mean,
        "se": new.se_mean,
        "effects": effects.margeff,
        "errors": effects.margeff_se,
    }


def assert_same(found, expected):
    for key, values in expected.items():
        values = np.asarray(values, dtype=float)
        # A row's own fixed effect is too little known to give its prediction an error.
        assert key == "se" or np.isfinite(values).mean() > 0.9, key
        other = np.array(found[key], dtype=float).reshape(values.shape)
        size = np.nan_to_num(np.abs(values)).max()
        assert_allclose(other, values, rtol=1e-8, atol=1e-10 * size, err_msg=key)


@pytest.fixture(scope="module")
def fits(data):
    return {
        name: SIM.from_formula(python or formula, data, **options).fit()
        for name, (formula, python, options) in MODELS.items()
    }


@pytest.fixture(scope="module")
def session(r, data, tmp_path_factory):
    """R, with the data as `rows`."""
    file = tmp_path_factory.mktemp("rows") / "data.csv"
    data.to_csv(file, index=False)
    r.assign("rows", r["read.csv"](str(file)))
    return r


@pytest.mark.parametrize("transport", ["reticulate", "rpy2"])
def test_r_equals_python(run_r, tmp_path, data, fits, transport):
    data.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "models.json").write_text(json.dumps(MODELS))
    run_r(_REPORT, transport)
    found = json.loads((tmp_path / "found.json").read_text())
    for name, results in fits.items():
        assert_same(found[name], numbers(results, data))


def assert_same_in_r(session, results, data, expected):
    session.assign("sent", simstat.r.to_r(results))
    found = {
        "params": "coef(sent)",
        "mean": "predict(sent, rows)",
        "se": "predict(sent, rows, se.fit = TRUE)$se.fit",
        "errors": "marginal_effects(sent)$std.error",
    }
    expected = numbers(expected, data)
    assert_same({k: session(code) for k, code in found.items()}, {k: expected[k] for k in found})
    assert list(session("colnames(model.matrix(sent))")) == list(results.params.index)


@pytest.mark.parametrize("name", MODELS)
def test_fits_cross_in_both_directions(session, data, fits, name):
    formula, _, options = MODELS[name]
    arguments = "".join(f", {key} = '{value}'" for key, value in options.items())
    session(f"made <- simfit({formula}, rows{arguments})")
    received = pickle.loads(pickle.dumps(simstat.r.from_r(session("made"))))
    expected = numbers(fits[name], data)
    assert_same(numbers(received, data), expected)
    lean = simstat.r.from_r(session("remove_data(made)"))
    assert_same({"mean": lean.predict(data[2:])}, {"mean": np.asarray(expected["mean"])[2:]})
    assert_same_in_r(session, fits[name], data, fits[name])
    assert_same_in_r(session, received, data, fits[name])


def test_an_exposure_given_as_values_becomes_a_column_of_new_data(session, data):
    exog, size = data[["a", "b"]], data["size"]
    results = SIM(data["count"], exog, family="poisson", exposure=size).fit()
    session.assign("sent", simstat.r.to_r(results))
    found = session("predict(sent, transform(rows, exposure = size))")
    assert_allclose(found, results.predict(exog, exposure=size), rtol=1e-12)
