"""Redraw Figures 1 and 2 of Magdon-Ismail and Sill: python examples/figures.py [folder]"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from simstat import datasets, monotonicity_directions


def error_rates(sizes, repeats, **noise):
    """How often the least-squares signs are not (-1, +1), at each sample size."""
    rates = []
    for n in sizes:
        rows = datasets.unit_square(n * repeats, seed=n, **noise).to_numpy().reshape(repeats, n, 3)
        rows = rows - rows.mean(axis=1, keepdims=True)
        products = rows.mT @ rows
        slopes = np.linalg.solve(products[:, :2, :2], products[:, :2, 2:])[..., 0]
        rates.append(np.mean((slopes[:, 0] >= 0) | (slopes[:, 1] <= 0)))
    return np.array(rates)


def figure_1(repeats):
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
    sizes = [5, 10, 20, 30, 45, 60, 80, 100, 130, 160, 200]
    for sd in 0.25, 0.5, 1, 2:
        left.plot(sizes, 1 - error_rates(sizes, repeats, noise=sd), ".-", label=f"σ = {sd}")
    for p in 0.1, 0.2, 0.3, 0.4:
        right.plot(sizes, 1 - error_rates(sizes, repeats, flip=p), ".-", label=f"p = {p}")
    left.set(title="Regression", xlabel="sample size", ylabel="P(both directions are right)")
    right.set(title="Classification", xlabel="sample size")
    left.legend(title="noise", loc="lower right")
    right.legend(title="flip probability", loc="lower right")
    return figure


def figure_2(repeats):
    figure, ax = plt.subplots(figsize=(6.5, 4.4), layout="constrained")
    # A million rows stand in for the population.
    population = monotonicity_directions("y ~ x1 + x2", datasets.unit_square(10**6, flip=0.3))
    sizes, grid = range(10, 191, 20), np.arange(10, 191)
    ax.plot(sizes, error_rates(sizes, repeats, flip=0.3), "ko", label="simulated")
    for bound, label in ("gaussian", "Gaussian tail"), ("chebyshev", "Chebyshev"):
        ax.plot(grid, [1 - population.stability_at(n, bound=bound) for n in grid], label=label)
    z = population.kappa.min() * np.sqrt(grid)
    printed = 2 * np.exp(-(z**2) / 2) / (z * np.pi * np.sqrt(2))
    ax.plot(grid, printed, "--", label="Theorem 3.11 as printed")
    ax.set(yscale="log", xlabel="sample size", ylabel="P(a direction is wrong)")
    ax.set_title("Classification with flip probability 0.3")
    ax.legend()
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path())
    parser.add_argument("--repeats", type=int, default=20_000, help="samples behind each point")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for number, draw in enumerate((figure_1, figure_2), 1):
        path = options.folder / f"figure_{number}.png"
        draw(options.repeats).savefig(path, dpi=130)
        print(f"wrote {path}")


if __name__ == "__main__":
    main()
