"""Designs in which the model is true but the data are hard: rare events, outliers, few clusters.

Run as ``python -m benchmarks.hard_designs [replications]``.
"""

import sys
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

import simstat
from benchmarks.common import print_table

#: The last predictor is irrelevant.
W = np.array([1, -0.7, 0.4, 0])


def clustered(groups):
    return {"cov_type": "cluster", "cov_kwds": {"groups": groups}}


def holds(limits, truth):
    """The share of the intervals that were given which hold the truth."""
    low, high = np.asarray(limits).T
    return np.mean(((low <= truth) & (truth <= high))[~np.isnan(low)])


def false_alarms(fit, column=-1):
    """Whether a column's coefficient, and its effect, are significant at 5% and at 0.1%."""
    found = {"coefficient": fit.pvalues, "effect": fit.get_margeff().pvalues}
    return {
        f"{name} p < {level}": pvalues.iloc[column] < level
        for name, pvalues in found.items()
        for level in (0.05, 0.001)
    } | {"no effect error": np.isnan(found["effect"].iloc[column])}


def skewed_response(draw):
    def design(rng):
        X = rng.normal(size=(2000, 4))
        return false_alarms(simstat.SIM(draw(rng, X @ W), X).fit())

    return design


def far_out_value(rng):
    X = rng.normal(size=(1000, 4))
    y = np.tanh(X @ W) + 0.3 * rng.normal(size=1000)
    X[0, 0] = 99999
    fit = simstat.SIM(y, X).fit(normalize="x1")
    return {"R²": fit.rsquared, "ratios covered": holds(fit.conf_int()[1:], W[1:])}


def skewed_index(link):
    def design(rng):
        X = np.exp(2 * rng.normal(size=(1000, 4)))
        mean = link(X @ W)
        fit = simstat.SIM(mean + 0.2 * rng.normal(size=1000), X).fit()
        return {
            "R²": fit.rsquared,
            "mean covered": holds(fit.get_prediction().conf_int(), mean),
            "coefficients covered": holds(fit.conf_int(), W / (X @ W).std(ddof=1)),
            "no errors": fit.bse.isna().any(),
        }

    return design


def small_cubic(rng):
    X = rng.normal(size=(100, 3))
    fit = simstat.SIM((X.sum(axis=1) / np.sqrt(3)) ** 3 + 0.7 * rng.normal(size=100), X).fit()
    covered = holds(fit.conf_int(), 1 / np.sqrt(3))
    return {"R²": fit.rsquared, "coefficients covered": covered, "no errors": fit.bse.isna().any()}


def treated_clusters(treated, clusters):
    def design(rng):
        groups = np.arange(25 * clusters) % clusters
        X = np.column_stack([rng.normal(size=(len(groups), 3)), groups < treated])
        noise = rng.normal(size=len(groups)) + rng.normal(size=clusters)[groups]
        return false_alarms(simstat.SIM(np.tanh(X @ W) + 0.3 * noise, X).fit(**clustered(groups)))

    return design


def unequal_clusters(rng):
    groups = np.repeat(np.arange(30), [15] * 29 + [600])
    X = rng.normal(size=(len(groups), 4))
    noise = rng.normal(size=len(groups)) + rng.normal(size=30)[groups]
    fit = simstat.SIM(np.tanh(X @ W) + 0.35 * noise, X).fit(**clustered(groups))
    covered = holds(fit.conf_int(), W / np.linalg.norm(W))
    return {"R²": fit.rsquared, "coefficients covered": covered, "no errors": fit.bse.isna().any()}


DESIGNS = {
    "Poisson with mean exp(t − 4.5)": skewed_response(lambda rng, t: rng.poisson(np.exp(t - 4.5))),
    "exp(t/2 + noise) in a tenth of the rows, else 0": skewed_response(
        lambda rng, t: np.exp(t / 2 + rng.normal(size=len(t))) * (rng.random(len(t)) < 0.1)
    ),
    "exp(t + noise)": skewed_response(lambda rng, t: np.exp(t + rng.normal(size=len(t)))),
    "tanh(t), one x₁ of 99999": far_out_value,
    "X = exp(2 × Gaussian), tanh(3t)": skewed_index(lambda t: np.tanh(3 * t)),
    "X = exp(2 × Gaussian), tanh(t/3)": skewed_index(lambda t: np.tanh(t / 3)),
    "A cubic, 100 × 3": small_cubic,
    **{f"{k} of 30 clusters treated": treated_clusters(k, 30) for k in (1, 2, 3)},
    "29 clusters of 15 rows and one of 600": unequal_clusters,
}


def outcomes(name, replications):
    """Each figure's mean over the samples that gave it."""
    rng = np.random.default_rng(0)
    samples = [DESIGNS[name](rng) for _ in range(replications)]
    return {key: np.nanmean([sample[key] for sample in samples]) for key in samples[0]}


def main(replications=1000):
    rows = (
        [
            name,
            "; ".join(f"{key} {value:.3f}" for key, value in outcomes(name, replications).items()),
        ]
        for name in DESIGNS
    )
    print_table("Hard designs", ["design", "outcome"], rows)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main(*map(int, sys.argv[1:]))
