"""Learn the directions, then constrain a stronger model with them.

python examples/constrained_boosting.py prints the test error of gradient boosting without
constraints, with the linear fit's signs as constraints, and with the verdicts.
"""

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from simstat import datasets, monotonicity_directions


def credit(nobs, seed):
    """Six anonymous, skewed and dependent indicators, each of which acts monotonically."""

    def quality(X):
        return np.tanh(X[:, :3] @ [1, -1, 1]) + np.maximum(X[:, 3], 0) - (X[:, 4] + X[:, 5] > 0)

    data = datasets.mahalanobis(nobs, 0.6 * np.eye(6) + 0.4, quality, noise=0.6, seed=seed)
    return np.exp(data.drop(columns="y") / 2), data["y"]


def counterexample(nobs, seed):
    """Proposition 2.5's design, where the second linear sign is wrong."""
    data = datasets.gaussian_mixture(nobs, seed=seed)
    return data[["x1", "x2"]], data["y"]


def held_out_errors(design, nobs, repeats):
    """The root mean squared test error of the three models, in each of ``repeats`` samples."""
    X_test, y_test = design(5000, seed=repeats)
    errors = np.empty((repeats, 3))
    for seed in range(repeats):
        X, y = design(nobs, seed)
        directions = monotonicity_directions(y, X)
        choices = None, directions.signs.to_dict(), directions.monotone_constraints()
        for k, constraints in enumerate(choices):
            model = HistGradientBoostingRegressor(monotonic_cst=constraints, min_samples_leaf=5)
            errors[seed, k] = np.sqrt(np.mean((model.fit(X, y).predict(X_test) - y_test) ** 2))
    return errors


def main(repeats=10):
    print("| Test RMSE | Rows | Unconstrained | Linear signs | Verdicts | Samples verdicts help |")
    print("|---|---|---|---|---|---|")
    for design, nobs in (credit, 300), (credit, 1000), (counterexample, 2000):
        errors = held_out_errors(design, nobs, repeats)
        means = " | ".join(f"{error:.3f}" for error in errors.mean(axis=0))
        wins = (errors[:, 2] < errors[:, 0]).sum()
        print(f"| {design.__name__} | {nobs} | {means} | {wins} of {repeats} |")


if __name__ == "__main__":
    main()
