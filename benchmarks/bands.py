"""How often the 95% simultaneous bands hold the whole true curve.

Run as ``python -m benchmarks.bands [replications] [rows]``.
"""

import sys
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline
from threadpoolctl import threadpool_limits

import simstat
from benchmarks.common import print_table
from benchmarks.simulation import LINKS, Simulation

# The index explains a tenth of the variance, so that the link's bend is only just seen.
WEAK_SIGNAL = Simulation("gaussian", "exponential", level=3)
STRAIGHT_DESIGNS = [
    Simulation("gaussian", "logistic"),
    Simulation("gaussian", "linear", level=1),
    Simulation("gaussian", "cubic", dominant=True),
    Simulation("skewed", "softplus", "growing"),
    Simulation("gaussian", "logistic", "clustered"),
    Simulation("dummies", "probability", "binary"),
    Simulation("gaussian", "rare", "binary"),
    WEAK_SIGNAL,
]
CURVES = {"a": lambda x: np.sin(1.5 * x), "b": lambda x: 0.3 * x**2 + 0.3 * x}


@dataclass(frozen=True)
class Curved:
    """Two curves and a straight term of uniform predictors, inside a link."""

    link: str
    family: str = "gaussian"

    def __str__(self):
        return f"{self.link} link, {self.family}"

    def draw_predictors(self, rng, n):
        return pd.DataFrame(rng.uniform(-2, 2, (n, 3)), columns=["a", "b", "c"])

    def raw_index(self, data):
        return CURVES["a"](data.a) + CURVES["b"](data.b) + 0.5 * data.c

    @cached_property
    def population(self):
        return self.draw_predictors(np.random.default_rng(12345), 400_000)

    @cached_property
    def scale(self):
        return self.raw_index(self.population).agg(["mean", "std"]).to_numpy()

    def of_index(self, t):
        return LINKS[self.link](t)

    def mean(self, data):
        return self.of_index((self.raw_index(data) - self.scale[0]) / self.scale[1])

    def draw(self, rng, n):
        data = self.draw_predictors(rng, n)
        mean = self.mean(data)
        noisy = rng.poisson(mean) if self.family == "poisson" else rng.normal(mean, 0.7)
        return data.assign(y=noisy)


CURVED_DESIGNS = [Curved("logistic"), Curved("linear"), Curved("exponential", "poisson")]


def holds(band, truth):
    """Whether a band's table holds the truth at every point; NaN if it has no limits."""
    low, high = band.filter(like="_ci_").to_numpy().T
    return np.nan if np.isnan(low).any() else float(((low <= truth) & (truth <= high)).all())


def link_holds(fit, link):
    band = fit.link_band(simultaneous=True)
    return holds(band, link(fit.link.standardised(band.index)))


@cache
def first_response(design):
    """The population's average response along the first predictor."""
    X, values = design.population[:200_000], np.linspace(-6, 40, 461)
    others = X[:, 1:] @ design.coef[1:] - design.centre
    return values, [LINKS[design.link](others + design.coef[0] * x).mean() for x in values]


@cache
def curved_response(design):
    values = np.linspace(-2, 2, 101)
    return values, [design.mean(design.population.assign(a=a)).mean() for a in values]


def response_holds(fit, variable, truth):
    band = fit.effect_curve(variable, simultaneous=True)
    return holds(band, CubicSpline(*truth)(band.index))


def straight_sample(design, rng, n):
    X, y, groups = design.draw(rng, n)
    options = {} if groups is None else {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    fit = simstat.SIM(y, X).fit(**options)
    return link_holds(fit, LINKS[design.link]), response_holds(fit, "x1", first_response(design))


def curved_sample(design, rng, n):
    data = design.draw(rng, n)
    fit = simstat.SIM.from_formula("y ~ s(a) + s(b) + c", data, family=design.family).fit()
    found = [link_holds(fit, design.of_index), response_holds(fit, "a", curved_response(design))]
    bands = fit.term_curves(simultaneous=True)
    for name, curve in CURVES.items():
        band = bands[bands["term"] == f"s({name})"]
        found.append(holds(band, (curve(band["x"]) - curve(data[name]).mean()) / design.scale[1]))
    return found


def row(sample, design, n, replications):
    rng = np.random.default_rng(n)
    held = np.array([sample(design, rng, n) for _ in range(replications)])
    name = f"{design}, weak signal" if design is WEAK_SIGNAL else design
    return [name, *(f"{rate:.3f}" for rate in np.nanmean(held, axis=0)), np.isnan(held).sum()]


def main(replications=1000, n=1000):
    print_table(
        f"Simultaneous bands, a straight index, n = {n}",
        ["design", "link", "response along x1", "withheld"],
        (row(straight_sample, design, n, replications) for design in STRAIGHT_DESIGNS),
    )
    print_table(
        f"Simultaneous bands, curves in the index, n = {n}",
        ["design", "link", "response along a", "s(a)", "s(b)", "withheld"],
        (row(curved_sample, design, n, replications) for design in CURVED_DESIGNS),
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*map(int, sys.argv[1:]))
