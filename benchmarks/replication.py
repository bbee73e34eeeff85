"""Vacek's experiments: Table I, Table II and Ames, beside support vector regression.

Run as ``python -m benchmarks.replication DATA_FOLDER [splits]``; docs/replication.md lists the
files and their sources.
"""

import sys

import numpy as np
from joblib import Parallel, delayed
from scipy.spatial.distance import pdist
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR

import simstat
from benchmarks import common

SCALINGS = (0.25, 0.5, 1, 2, 4)
# The paper's csaps parameters p, as penalties: (1 - p) / p.
SMOOTHINGS = [(1 - p) / p for p in (0.96, 0.97, 0.98, 0.99, 0.995)]
METHODS = ["SIM CV IS", "SIM CV SS", "SIM IS", "L SVR", "K SVR"]

# The paper's means, in the order of METHODS, and the standard deviation of the first.
TABLE_I = {
    ("logistic", 20): (0.407, 0.407, 0.411, 0.520, 0.557, 0.09),
    ("logistic", 40): (0.350, 0.353, 0.352, 0.498, 0.536, 0.07),
    ("logistic", 80): (0.277, 0.279, 0.282, 0.460, 0.523, 0.06),
    ("exponential", 20): (0.362, 0.364, 0.385, 0.474, 0.494, 0.04),
    ("exponential", 40): (0.295, 0.283, 0.312, 0.472, 0.499, 0.05),
    ("exponential", 80): (0.276, 0.273, 0.290, 0.463, 0.481, 0.06),
}
TABLE_II = {
    ("boston", 50): (0.530, 0.523, 0.533, 0.592, 0.527, 0.03),
    ("boston", 40): (0.538, 0.536, 0.551, 0.592, 0.547, 0.03),
    ("boston", 30): (0.539, 0.537, 0.543, 0.602, 0.552, 0.04),
    ("bodyfat", 50): (0.184, 0.185, 0.190, 0.180, 0.207, 0.02),
    ("bodyfat", 40): (0.154, 0.158, 0.157, 0.137, 0.193, 0.04),
    ("bodyfat", 30): (0.183, 0.189, 0.181, 0.165, 0.229, 0.03),
    ("concrete", 50): (0.670, 0.669, 0.677, 0.690, 0.576, 0.04),
    ("concrete", 40): (0.680, 0.693, 0.691, 0.695, 0.586, 0.03),
    ("concrete", 30): (0.676, 0.671, 0.709, 0.723, 0.629, 0.06),
    ("auto_mpg", 50): (0.673, 0.675, 0.685, 0.713, 0.624, 0.04),
    ("auto_mpg", 40): (0.693, 0.689, 0.698, 0.709, 0.627, 0.07),
    ("auto_mpg", 30): (0.669, 0.699, 0.702, 0.704, 0.639, 0.07),
    ("cpu_small", 50): (0.520, 0.516, 0.555, 0.503, 0.591, 0.20),
    ("cpu_small", 40): (0.412, 0.423, 0.539, 0.475, 0.578, 0.09),
    ("cpu_small", 30): (0.610, 0.597, 0.653, 0.629, 0.704, 0.22),
    ("yacht", 50): (0.148, 0.148, 0.164, 0.606, 0.502, 0.05),
    ("yacht", 40): (0.202, 0.207, 0.213, 0.606, 0.515, 0.11),
    ("yacht", 30): (0.278, 0.274, 0.314, 0.613, 0.589, 0.06),
}
AMES = (0.352, np.nan, np.nan, 0.384, 0.346, np.nan)
# The paper clips by eye, and says that it was critical here.
CLIPPED = {"cpu_small"}


def paper_variants(X, y, n, new, clip):
    """The paper's three variants. Rows from ``n`` on are the validation set."""
    model, validation = simstat.SIM(y, X), np.arange(len(y)) >= n
    variants = [("spline", "huber", "link"), ("smoothing_spline", "squared", "link")]
    for link, loss, refit in [*variants, ("spline", "huber", "none")]:
        fit = model.fit(
            "margin",
            C="cherkassky",
            validation=validation,
            refit=refit,
            link=link,
            loss=loss,
            smoothing=SMOOTHINGS if refit == "none" else None,
            extrapolate="linear",
            clip=clip,
            progress=False,
        )
        yield fit.predict(new)


def support_vector_fits(X, y, n, new, clip):
    """Linear and Gaussian-kernel SVR on Cherkassky's grid, prepared as in the paper."""
    centre, scale = X[:n].mean(axis=0), X[:n].std(axis=0)
    scale[scale == 0] = np.inf
    scale *= np.linalg.norm((X[:n] - centre) / scale, axis=1).max()
    Z, new, z = (X - centre) / scale, (new - centre) / scale, (y - y[:n].mean()) / y[:n].std()
    residuals = z[:n] - cross_val_predict(KNeighborsRegressor(3), Z[:n], z[:n])
    epsilon = 3 * residuals.std() * np.sqrt(np.log(n) / n)
    widths = np.median(pdist(Z[:n])) * 2.0 ** np.arange(-3, 4)
    for kernels in ([{"kernel": "linear"}], [{"gamma": 0.5 / width**2} for width in widths]):
        fits = (
            SVR(C=3 * a, epsilon=epsilon * b, **kernel).fit(Z[:n], z[:n])
            for kernel in kernels
            for a in SCALINGS
            for b in SCALINGS
        )
        best = min(fits, key=lambda fit: np.mean((fit.predict(Z[n:]) - z[n:]) ** 2))
        prediction = y[:n].mean() + y[:n].std() * best.predict(new)
        yield np.clip(prediction, y[:n].min(), y[:n].max()) if clip else prediction


def one_split(X, y, n, seed, clip=False):
    """Test errors of METHODS, then of the default fit on both sets and on the training set."""
    order = np.random.default_rng(seed).permutation(len(y))
    known, test = order[: 2 * n], order[2 * n :]
    arguments = (X[known], y[known], n, X[test], clip)
    predictions = [*paper_variants(*arguments), *support_vector_fits(*arguments)]
    for rows in (known, known[:n]):
        predictions.append(simstat.SIM(y[rows], X[rows]).fit(progress=False).predict(X[test]))
    return [common.nrmse(y[test], prediction) for prediction in predictions]


def synthetic_split(link, snr, seed):
    """The paper gives neither the length of w nor what its SNR is a ratio of; these come close."""
    rng = np.random.default_rng(seed)
    X, w = rng.normal(size=(10_100, 20)), rng.normal(size=20)
    mean = (
        1 / (1 + np.exp(-X @ w)) if link == "logistic" else np.exp(0.6 * X @ w / np.linalg.norm(w))
    )
    return one_split(X, mean + mean.std() / np.sqrt(snr) * rng.normal(size=len(X)), 50, seed)


def row(labels, paper, tasks):
    errors = np.array(Parallel(-1)(tasks))
    means, error = errors.mean(axis=0), errors[:, 5].std() / np.sqrt(len(errors))
    cells = [
        f"{p:.3f} / {m:.3f}".replace("nan", "–") for p, m in zip(paper, means[:5], strict=False)
    ]
    verdicts = [means[0] <= paper[0] + np.nan_to_num(paper[5]), means[5] <= np.nanmin(paper[:3])]
    verdicts = ["yes" if met else "**no**" for met in verdicts]
    return [*labels, *cells, f"{means[5]:.3f} ± {error:.3f}", f"{means[6]:.3f}", *verdicts]


def data_row(folder, name, n, paper, splits):
    X, y = common.load(folder, name)
    tasks = (delayed(one_split)(X, y, n, seed, name in CLIPPED) for seed in range(splits))
    return row((name, n), paper, tasks)


def main(folder, splits=50):
    headers = [*METHODS, "default, 2n rows", "default, n rows", "CV IS in range", "default ≤ best"]
    common.print_table(
        f"Table I: paper / simstat, {splits} splits",
        ["link", "SNR", *headers],
        (
            row(key, paper, (delayed(synthetic_split)(*key, seed) for seed in range(splits)))
            for key, paper in TABLE_I.items()
        ),
    )
    common.print_table(
        f"Table II: paper / simstat, {splits} splits",
        ["data", "n", *headers],
        (data_row(folder, *key, paper, splits) for key, paper in TABLE_II.items()),
    )
    few = max(splits // 5, 1)
    ames = [data_row(folder, "ames", 500, AMES, few)]
    common.print_table(f"Ames: paper / simstat, {few} splits", ["data", "n", *headers], ames)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
