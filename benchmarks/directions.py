"""Monotonicity directions: error rates, power, speed and memory.

Run as ``python -m benchmarks.directions``.
"""

import tracemalloc

import numpy as np
import statsmodels.api as sm
from scipy.special import expit
from threadpoolctl import threadpool_limits

from benchmarks.common import print_table, seconds
from examples import constrained_boosting
from simstat import datasets, monotonicity_directions
from simstat.directions.verdicts import holm


def correlated(rng, n, d, rho):
    return rho**0.5 * rng.normal(size=(n, 1)) + (1 - rho) ** 0.5 * rng.normal(size=(n, d))


def noisy(rng, mean, ratio):
    return mean + ratio * mean.std() * rng.normal(size=len(mean))


def decisions(design, n, samples):
    """The verdicts, and the linear signs that survive the same correction, for each sample."""
    verdicts, linear = [], []
    for seed in range(samples):
        result = monotonicity_directions(*design(np.random.default_rng([n, seed]), n))
        verdicts.append(result.verdict.to_numpy())
        linear.append(result.signs.to_numpy() * (holm(result.pvalues.to_numpy()) < 0.05))
    return np.array(verdicts), np.array(linear)


def mixture(rng, n):
    data = datasets.gaussian_mixture(n, -3, seed=rng).to_numpy()
    return data[:, 2], data[:, :2]


def products(rng, n):
    u = rng.uniform(0, 2, (n, 4))
    g = u[:, 0] * u[:, 1] + u[:, 2] * u[:, 3]
    x = g + rng.normal(0, 0.5, n)
    return g - 0.2 * x + rng.normal(0, 0.5, n), np.column_stack([x, u])


def u_shape(rng, n):
    X = rng.normal(size=(n, 2))
    return (X[:, 0] + 0.3) ** 2 + X[:, 1] + rng.normal(size=n), X


def traps():
    for name, design, n, event, happened, target in (
        ("Proposition 2.5", mixture, 2000, "(+1, −1)", lambda v: (v == [1, -1]).all(1), "≥ 99%"),
        ("Products", products, 2000, "wrong sign", lambda v: v[:, 0] == 1, "≤ 5%"),
        ("Products", products, 2000, "right sign", lambda v: v[:, 0] == -1, ""),
        ("U shape", u_shape, 1000, "any direction", lambda v: v[:, 0] != 0, "none"),
    ):
        rates = [f"{happened(found).mean():.1%}" for found in decisions(design, n, 200)]
        yield name, n, event, *rates, target


def skewed(d, rho, response):
    def design(rng, n):
        X = np.exp(correlated(rng, n, d, rho))
        return response(rng, X), X

    return design


def gaussian(rng, n):
    X = correlated(rng, n, 10, 0.5)
    return noisy(rng, X[:, 0] - X[:, 1], 1), X


def wide(rng, n):
    X = rng.normal(size=(n, 100))
    return noisy(rng, X[:, 0], 1), X


def proxies(rng, n):
    a, b = np.exp(0.6 * correlated(rng, n, 2, 0.3)).T
    others = np.column_stack([a**2, a * b, 3 * np.log(b)]) + rng.normal(size=(n, 3))
    return noisy(rng, np.tanh(a + b - 2), 0.2), np.column_stack([a, b, others])


def three_way(rng, n):
    u = rng.uniform(0, 2, (n, 3))
    return noisy(rng, u.prod(axis=1), 0.5), np.column_stack([u, noisy(rng, u.prod(axis=1), 0.5)])


def false_verdicts():
    saturating = skewed(10, 0.5, lambda rng, X: noisy(rng, np.tanh(X[:, :3].sum(1) / 4), 0.2))
    logarithm = skewed(6, 0.6, lambda rng, X: noisy(rng, np.log(X[:, 0]), 0.1))
    growing = skewed(8, 0.5, lambda rng, X: np.hypot(*X.T[:2]) ** 0.5 * rng.normal(1, 0.3, len(X)))
    binary = skewed(8, 0.5, lambda rng, X: rng.random(len(X)) < expit(2 * X[:, 0] - X[:, 1] - 1))
    for name, design, relevant, n, samples in (
        ("Gaussian, linear", gaussian, 2, 1000, 600),
        ("Gaussian, 100 predictors", wide, 1, 300, 100),
        ("Lognormal, saturating link", saturating, 3, 200, 600),
        ("Lognormal, saturating link", saturating, 3, 1000, 600),
        ("Lognormal, saturating link", saturating, 3, 5000, 200),
        ("Lognormal, logarithm of one", logarithm, 1, 1000, 600),
        ("Lognormal, growing noise", growing, 2, 1000, 600),
        ("Lognormal, binary response", binary, 2, 1000, 600),
        ("Noisy functions of the causes", proxies, 2, 1000, 600),
        ("Noisy copy of a three-way product", three_way, 3, 1000, 600),
    ):
        found = decisions(design, n, samples)
        yield name, n, samples, *(f"{v[:, relevant:].any(axis=1).mean():.1%}" for v in found)


def power():
    signs = (-1) ** np.arange(10)
    for rho, z, binary in (0, 2, 0), (0, 2.8, 0), (0.5, 2.8, 0), (0.9, 2.8, 0), (0.5, 2.8, 1):

        def design(rng, n, rho=rho, z=z, binary=binary):
            X = correlated(rng, n, 10, rho)
            index = X @ signs * z / np.sqrt(n * (1 - rho))
            return rng.random(n) < expit(2 * index) if binary else rng.normal(index), X

        ours, linear = ((found == signs).mean() for found in decisions(design, 1000, 200))
        response = "binary" if binary else "linear"
        yield response, rho, z, f"{ours:.3f}", f"{linear:.3f}", f"{ours / linear:.3f}"


def single_index(n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    return noisy(rng, expit(X @ rng.normal(size=d) * 2 / d**0.5), 0.3), X


def against_statsmodels():
    y, X = single_index(1_000_000, 20)
    with_constant = sm.add_constant(X)
    for kind in "HC0", "HC3":
        ours = seconds(lambda k=kind: monotonicity_directions(y, X, cov_type=k).pvalues, 1)
        theirs = seconds(lambda k=kind: sm.OLS(y, with_constant).fit(cov_type=k).pvalues, 1)
        yield kind, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}×"


def scaling():
    sizes = [(n, 10) for n in (1_000, 10_000, 100_000, 1_000_000)] + [(5_000, 100), (500_000, 100)]
    for n, d in sizes:
        y, X = single_index(n, d)
        linear = seconds(lambda y=y, X=X: monotonicity_directions(y, X).pvalues)
        whole = seconds(lambda y=y, X=X: monotonicity_directions(y, X).summary())
        result = monotonicity_directions(y, X)
        tracemalloc.start()
        result.summary()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield (
            f"{n:,} × {d}",
            f"{linear:.4f}",
            f"{whole:.3f}",
            f"{peak / 1e6:.0f}",
            f"{X.nbytes / 1e6:.1f}",
        )


def main():
    with threadpool_limits(1):
        headers = ["Design", "Rows", "Outcome", "Verdict", "Linear test", "Target"]
        print_table("Where the linear sign misleads (200 samples)", headers, traps())
        headers = ["Design", "Rows", "Samples", "Verdict", "Linear test"]
        print_table(
            "Samples in which an irrelevant predictor gets a direction", headers, false_verdicts()
        )
        headers = ["Response", "Correlation", "Nominal z", "Verdict", "Linear test", "Ratio"]
        print_table("Power with Gaussian predictors at 1,000 × 10 (200 samples)", headers, power())
        headers = ["Covariance", "simstat (s)", "statsmodels (s)", "Ratio"]
        print_table("The linear table at 1,000,000 × 20", headers, against_statsmodels())
        headers = ["Size", "Linear (s)", "With verdicts (s)", "Check's peak (MB)", "Data (MB)"]
        print_table("Time and memory", headers, scaling())
        print("\n### Gradient boosting constrained by the directions\n")
        constrained_boosting.main()


if __name__ == "__main__":
    main()
