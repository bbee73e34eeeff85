"""Curves, families, falling links, outside terms, panels and instruments, where the model is true.

Run as ``python -m benchmarks.designs [replications]``.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit, ndtr
from threadpoolctl import threadpool_limits

from benchmarks.common import print_table
from simstat import SIM

# The true effects are averages over this many rows.
POPULATION = 400_000


def gaussian(rng, n, names):
    return pd.DataFrame(rng.normal(size=(n, len(names))), columns=list(names))


def draw(rng, family, mean, noise=0.3):
    return {
        "gaussian": lambda: mean + noise * rng.normal(size=len(mean)),
        "binomial": lambda: rng.binomial(1, mean),
        "poisson": lambda: rng.poisson(mean),
        "gamma": lambda: rng.gamma(2, mean / 2),
    }[family]()


class Design:
    """``rows(rng, n)`` draws the predictors and all that is unobserved; ``mean`` reads them."""

    def __init__(self, formula, rows, mean, family="gaussian", n=1000, curves=None, **options):
        self.formula, self.rows, self.mean, self.family, self.n = formula, rows, mean, family, n
        self.curves, self.options = curves or {}, options

    def fit(self, rng):
        data = self.rows(rng, self.n)
        data["y"] = draw(rng, self.family, self.mean(data))
        return SIM.from_formula(self.formula, data, family=self.family).fit(**self.options), data

    def effects(self, names):
        data, found = self.rows(np.random.default_rng(1), POPULATION), {}
        for name in names:
            if data[name].nunique() == 2:
                high, low, step = 1, 0, 1
            else:
                high, low, step = data[name] + 1e-4, data[name] - 1e-4, 2e-4
            means = [self.mean(data.assign(**{name: value})) for value in (high, low)]
            found[name] = np.mean(means[0] - means[1]) / step
        return pd.Series(found)

    def bands_hold(self, fit, data):
        """The share of each curve that its band holds, over the middle 96% of the rows."""
        spread = sum(curve(data[name]) for name, curve in self.curves.items()).std()
        for report in fit.record.curves():
            values, curve = data[report.name[2:-1]], self.curves[report.name[2:-1]]
            at = np.quantile(values, np.linspace(0.02, 0.98, 25))
            fitted, gradient = fit.record.curve(report.name, at)
            errors = np.sqrt(((gradient @ fit.record.inference.cov) * gradient).sum(axis=1))
            truth = (curve(at) - curve(values).mean()) / spread
            yield np.mean(np.abs(fitted - truth) <= 1.96 * errors)

    def study(self, replications):
        """Each effect's bias over its deviation and its coverage, and the curves' coverage."""
        rng, values, held, bands, truth = np.random.default_rng(0), [], [], [], None
        for _ in range(replications):
            fit, data = self.fit(rng)
            found = fit.get_margeff()
            truth = self.effects(found.margeff.index) if truth is None else truth
            limits = found.conf_int()
            values.append(found.margeff)
            held.append(((limits[0] <= truth) & (truth <= limits[1])).where(limits[0].notna()))
            if self.curves and fit.record.inference.cov is not None:
                bands.append(list(self.bands_hold(fit, data)))
        values, held = pd.DataFrame(values), pd.DataFrame(held, dtype=float)
        bias = (values.mean() - truth) / values.std()
        return (
            bias,
            held.mean(),
            np.mean(bands, axis=0) if bands else [],
            held.isna().mean(axis=None),
        )


# Curves

CURVES = {
    "a": lambda x: x - x**2 / 2,
    "b": lambda x: np.sin(1.5 * x),
    "c": lambda x: 0.7 * x,
    "d": lambda x: 0 * x,
}


def curved(link, family="gaussian", n=1000):
    def mean(d):
        return link(sum(curve(d[name]) for name, curve in CURVES.items()))

    rows = partial(gaussian, names="abcd")
    return Design("y ~ s(a) + s(b) + s(c) + s(d)", rows, mean, family, n, CURVES)


# Panels


def panel(rng, n, periods=4):
    data = gaussian(rng, n, "ab").assign(unit=np.arange(n) // periods, year=np.arange(n) % periods)
    data["effect"] = 0.7 * rng.normal(size=n // periods)[data["unit"]]
    data["a"] += data["effect"]
    data["effect"] += 0.3 * data["year"] / periods
    return data


def in_panel(mean, family, periods=4, n=2000):
    def whole(d):
        return mean((d["a"] - 0.5 * d["b"]) / 1.3, d["effect"])

    return Design("y ~ a + b | unit + year", partial(panel, periods=periods), whole, family, n)


# Instruments


def endogenous(rng, n, strength=1.0):
    data = gaussian(rng, n, "azv")
    return data.assign(x=strength * data["z"] + 0.3 * data["a"] + data["v"])


def instrumented(link, family, strength=1.0):
    def mean(d):
        return link(0.5 * d["x"] + 0.4 * d["a"] - 0.8 * d["v"])

    return Design("y ~ a + [x ~ z]", partial(endogenous, strength=strength), mean, family, 2000)


# Links that fall

TEN = [f"x{j}" for j in range(10)]


def cube(rng, n):
    return pd.DataFrame(rng.random((n, 3)), columns=list("abc")).assign(treat=np.arange(n) % 2)


def sine_bump(d):
    t = (d["a"] + d["b"] + d["c"]) / np.sqrt(3)
    return np.sin(np.pi * (t - 0.3912) / 0.9497) + 0.3 * d["treat"]


DESIGNS = {
    "Curves, straight link": curved(lambda t: t / 2),
    "Curves, tanh link": curved(lambda t: np.tanh(t / 1.5)),
    "Curves, binary": curved(expit, "binomial", 2000),
    "Curves, Poisson": curved(lambda t: np.exp(0.5 + t / 2), "poisson"),
    "Curves, gamma": curved(lambda t: np.exp(t / 2), "gamma"),
    "Panel, Gaussian": in_panel(lambda t, effect: np.tanh(t) + effect, "gaussian"),
    "Panel, Poisson": in_panel(lambda t, effect: np.exp(np.tanh(t) + effect), "poisson"),
    "Panel, Poisson, log link": in_panel(lambda t, effect: np.exp(t / 2 + effect), "poisson"),
    "Panel, gamma": in_panel(lambda t, effect: np.exp(np.tanh(t) + effect), "gamma"),
    "Panel, binary, 25 rows a unit": in_panel(lambda t, e: expit(t + e), "binomial", 25, 5000),
    "Instrument, Gaussian": instrumented(np.tanh, "gaussian"),
    "Instrument, binary": instrumented(lambda t: ndtr(1.5 * t), "binomial"),
    "Instrument, Poisson": instrumented(np.exp, "poisson"),
    "Instrument, F about 20": instrumented(np.tanh, "gaussian", 0.1),
    "Instrument, F about 4": instrumented(np.tanh, "gaussian", 0.04),
}


def coverage(names, replications):
    for name in names:
        bias, held, bands, withheld = DESIGNS[name].study(replications)
        figures = (" ".join(f"{v:.3f}" for v in values) for values in (held, bands))
        yield name, f"{bias.abs().max():.2f}", *figures, f"{withheld:.3f}"


def falling(replications):
    """Unit-length coefficients of a link that rises and falls."""
    cases = {
        "U in ten predictors": (
            " + ".join(TEN),
            partial(gaussian, names=TEN),
            lambda d: d[TEN].sum(axis=1) ** 2 / 10,
            0.5,
            [10**-0.5] * 10,
        ),
        "Sine bump": ("a + b + c + outside(treat)", cube, sine_bump, 0.1, [3**-0.5] * 3 + [0.3]),
    }
    for name, (terms, rows, mean, noise, truth) in cases.items():
        rng, values, held = np.random.default_rng(0), [], []
        for _ in range(replications):
            data = rows(rng, 1000)
            data["y"] = draw(rng, "gaussian", mean(data), noise)
            fit = SIM.from_formula(f"y ~ {terms}", data).fit(monotone=False, normalize="norm")
            low, high = fit.conf_int().to_numpy().T
            values.append(fit.params)
            held.append((low <= truth) & (truth <= high))
        errors = np.sqrt(np.mean((np.array(values) - truth) ** 2, axis=0))
        yield name, " ".join(f"{v:.4f}" for v in errors[-4:]), f"{np.mean(held):.3f}"


def no_signal(replications):
    """How often the signal test rejects at 5% and 1% when nothing matters."""
    cases = {
        "Link may fall": (" + ".join(TEN), False),
        "Five curves": (" + ".join(f"s({x})" for x in TEN[:5]), True),
    }
    for name, (terms, monotone) in cases.items():
        rng, pvalues = np.random.default_rng(0), []
        for _ in range(replications):
            model = SIM.from_formula(f"y ~ {terms}", gaussian(rng, 1000, [*TEN, "y"]))
            pvalues.append(model.fit(monotone=monotone).record.inference.signal.pvalue)
        yield name, *(f"{np.mean(np.less(pvalues, level)):.3f}" for level in (0.05, 0.01))


def price_of_freedom(replications):
    """Root mean squared errors over those of the simpler model, where that is exactly right."""
    rng, w, effects, means = np.random.default_rng(0), np.array([0.5, -0.35, 0.2, 0]), [], []
    for _ in range(replications):
        data = gaussian(rng, 1000, "abcd")
        X, mean = sm.add_constant(data), np.exp(data @ w)
        y = rng.poisson(mean)
        glm = sm.GLM(y, X, sm.families.Poisson()).fit()
        ours = SIM(y, data, family="poisson").fit().get_margeff().margeff
        effects.append(np.array([ours, glm.params[1:] * y.mean()]) - w * np.exp(w @ w / 2))
        mean = np.tanh(2 * data @ w)
        data["y"] = draw(rng, "gaussian", mean)
        formulas = ("y ~ s(a) + s(b) + s(c) + s(d)", "y ~ a + b + c + d")
        means.append([SIM.from_formula(f, data).fit().fittedvalues - mean for f in formulas])
    for name, errors in (
        ("Effects, over Poisson regression's", effects),
        ("Means with four curves, over the straight index's", means),
    ):
        ours, theirs = np.sqrt(np.mean(np.square(errors), axis=(0, 2)))
        yield name, f"{ours / theirs:.3f}"


def main(replications=500):
    headers = [
        "design",
        "largest bias over deviation",
        "effects covered",
        "curves covered",
        "withheld",
    ]
    print_table("Average effects and curves", headers, coverage(DESIGNS, replications))
    headers = ["link", "errors of the last four coefficients", "covered"]
    print_table("Links that fall", headers, falling(replications))
    print_table("No signal", ["model", "p < 0.05", "p < 0.01"], no_signal(replications))
    print_table("Where less is needed", ["error", "ratio"], price_of_freedom(replications))


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main(*map(int, sys.argv[1:]))
