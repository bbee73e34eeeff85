"""The size and the diagnoses of ``lack_of_fit``: ``python -m benchmarks.lack_of_fit [SAMPLES]``."""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from benchmarks.common import print_table
from simstat import SIM
from simstat.results.lack_of_fit import table

STRAIGHT = "y ~ a + b + c"
CURVED = "exp(0.3 * (a + b - b**2 / 2 + c))"
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
#: Each cause's mean, and the term that should be named.
CAUSES = {
    "product": ("tanh(0.5 * (a + b + c + 0.5 * a * b))", "a:b"),
    "sine link": ("sin(0.8 * (a + b + c))", "monotone=False"),
    "U-shaped link": ("0.3 * (a + b + c)**2", "monotone=False"),
}


def predictors(rng, n, firms=40):
    data = pd.DataFrame(rng.normal(size=(n, 5)), columns=["a", "b", "c", "z", "e"])
    return data.assign(firm=np.arange(n) % firms)


def true_model(name, rng, n):
    """The data, the formula, and the options of the model and of the fit."""
    data = predictors(rng, n, n // 4 if name == "absorbed effects" else 40)
    formula, model, fit = STRAIGHT, {}, {}
    shocks = rng.normal(size=(4, n))[:, data["firm"]]
    if name == "skewed predictors":
        data[["a", "b", "c"]] = np.exp(data[["a", "b", "c"]] * 0.8) - 1
    if name in ("40 clusters", "absorbed effects"):
        data[["a", "b", "c", "e"]] = (data[["a", "b", "c", "e"]] + shocks.T) / np.sqrt(2)
    if name == "instruments":
        data["w"], error = rng.normal(size=(2, n))
        data["c"] = (data["z"] + data["w"] + error) / np.sqrt(3)
        formula = "y ~ a + b + [c ~ z + w]"
    index = data.eval("0.5 * (a + b + c)") + (0.5 * error if name == "instruments" else 0)
    y = np.tanh(index) + 0.3 * data["e"]
    if name == "skewed noise":
        y = np.tanh(index) + 0.3 * (rng.exponential(size=n) - 1)
    elif name == "uneven noise":
        y = np.tanh(index) + 0.3 * data["e"] * np.exp(data["b"] / 2)
    elif name in ("binary", "rare event"):
        y = rng.random(n) < expit(2 * np.tanh(index) - 3.5 * (name == "rare event"))
    elif name == "Poisson":
        y, model = rng.poisson(np.exp(0.5 + np.tanh(index))), {"family": "poisson"}
    elif name == "sampling weights":
        model = {"weights": rng.lognormal(0, 0.7, n)}
    elif name == "40 clusters":
        fit = CLUSTERED
    elif name == "outside term":
        y, formula = y + 0.5 * data["z"], f"{STRAIGHT} + outside(z)"
    elif name == "absorbed effects":
        y, formula = y + shocks[0], f"{STRAIGHT} | firm"
    return data.assign(y=y), formula, model, fit


TRUE_MODELS = (
    "Gaussian",
    "skewed noise",
    "uneven noise",
    "skewed predictors",
    "binary",
    "rare event",
    "Poisson",
    "sampling weights",
    "40 clusters",
    "outside term",
    "absorbed effects",
    "instruments",
)


def size(name, n, samples):
    """How often any row is significant at 5%, and how often the specification test is."""
    rejected = []
    for seed in range(samples):
        data, formula, model, options = true_model(name, np.random.default_rng(seed), n)
        fit = SIM.from_formula(formula, data, **model).fit(**options)
        rejected.append([table(fit.record)["pvalue"].min(), fit.tests["specification"].pvalue])
    return np.mean(np.array(rejected) < 0.05, axis=0)


def diagnosis(mean, term, noise, samples, n=2000):
    """How often the summary names ``term``, its mean share, and how often the remedy passes."""
    found = []
    for seed in range(samples):
        data = predictors(np.random.default_rng(seed), n)
        data["y"] = data.eval(mean) + noise * data["e"]
        fit = SIM.from_formula(STRAIGHT, data).fit()
        rows = table(fit.record).set_index("term")
        named = rows.index[0] == term and fit.tests["specification"].reason.startswith("points to")
        remedies = {"s(b)": "y ~ a + s(b) + c", "a:b": f"{STRAIGHT} + a:b"}
        again = SIM.from_formula(remedies.get(term, STRAIGHT), data).fit(monotone=term in remedies)
        gained = 1 - (1 - again.rsquared) / (1 - fit.rsquared)
        passes = again.tests["specification"].pvalue > 0.05
        found.append([named, rows.loc[term, "share"], gained, passes])
    return np.mean(found, axis=0)


def shown(name, figures):
    return [name, *(f"{figure:.3f}" for figure in figures)]


def main(samples=200):
    headers = ["named", "share", "share that the refit gains", "the refit passes"]
    print_table(
        f"{CURVED}, fitted as {STRAIGHT}, n = 2000",
        ["noise", *headers],
        (shown(noise, diagnosis(CURVED, "s(b)", noise, samples)) for noise in (0.05, 0.3, 0.6, 1)),
    )
    print_table(
        "Other causes, with noise 0.3, n = 2000",
        ["cause", *headers],
        (shown(name, diagnosis(*cause, 0.3, samples)) for name, cause in CAUSES.items()),
    )
    for n in (300, 2000):
        print_table(
            f"Rejections at 5% where the model is true, n = {n}",
            ["design", "any departure", "specification test"],
            (shown(name, size(name, n, samples)) for name in TRUE_MODELS),
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*map(int, sys.argv[1:]))
