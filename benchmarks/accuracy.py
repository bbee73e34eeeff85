"""Accuracy beside R's ppr and OLS, and the choice between the two estimators.

Run as ``python -m benchmarks.accuracy DATA_FOLDER``; it needs R and rpy2.
"""

import sys

import numpy as np
from threadpoolctl import threadpool_limits

import simstat
from benchmarks import common
from benchmarks.simulation import Simulation, angle

#: Designs, each with the most that its ratio to ppr's angle may be.
AGAINST_PPR = [
    (Simulation("gaussian", "logistic"), 1.05),
    (Simulation("gaussian", "linear"), 1.05),
    (Simulation("gaussian", "cubic"), 1.05),
    (Simulation("skewed", "softplus", "growing"), 0.65),
    (Simulation("skewed", "linear", "growing"), 0.65),
    (Simulation("skewed", "saturating", "growing"), 0.65),
    (Simulation("gaussian", "logistic", "t2"), 0.6),
    (Simulation("skewed", "saturating", "t2"), 0.6),
    (Simulation("gaussian", "probability", "binary"), 1.0),
    (Simulation("gaussian", "rare", "binary"), 1.0),
]
PPR_PREDICTION = """function(x, y, new, smoother) {
  predict(ppr(x, c(y), nterms = 1, sm.method = smoother), new)
}"""


def angle_row(design, limit, replications=200):
    rng, angles = np.random.default_rng(1), []
    for _ in range(replications):
        X, y, _ = design.draw(rng, 1000)
        loss = "huber" if design.noise == "t2" else "squared"
        fit = simstat.SIM(y, X).fit(loss=loss, variance_weighting=design.noise == "growing")
        found = [fit.params.to_numpy(), common.ppr_direction(X, y)]
        if design.noise == "growing":
            told = simstat.SIM(y, X, weights=design.growth(design.mean(X)) ** -2)
            found.append(told.fit().params.to_numpy())
        angles.append([angle(direction, design.coef) for direction in found])
    ours, theirs, *told = np.mean(angles, axis=0)
    bound = f"{told[0] / theirs:.2f}" if told else ""
    return [design, f"{ours:.2f}°", f"{theirs:.2f}°", f"{ours / theirs:.2f}", limit, bound]


def consistency_row(n):
    design, rng = Simulation("skewed", "saturating"), np.random.default_rng(2)
    fits = (simstat.SIM(y, X).fit() for X, y, _ in (design.draw(rng, n) for _ in range(20)))
    return [f"{n:,}", f"{np.mean([angle(f.params.to_numpy(), design.coef) for f in fits]):.2f}°"]


def five_fold_errors(X, y, seed):
    fold = np.random.default_rng(seed).permutation(len(y)) % 5
    predictions = np.empty((4, len(y)))
    for test in (fold == k for k in range(5)):
        fit = simstat.SIM(y[~test], X[~test]).fit(progress=False)
        predictions[0, test] = fit.predict(X[test])
        # The peers get the columns that are not aliased, standardised.
        Z = X[:, fit.record.estimate.free]
        Z = (Z - Z[~test].mean(axis=0)) / Z[~test].std(axis=0)
        predictions[1, test] = Z[test] @ np.linalg.lstsq(Z[~test], y[~test])[0] + y[~test].mean()
        for i, smoother in enumerate(("supsmu", "gcvspline"), 2):
            ppr = common.r_function(PPR_PREDICTION)
            predictions[i, test] = ppr(Z[~test], y[~test], Z[test], smoother)
    return fit.method, [common.nrmse(y, prediction) for prediction in predictions]


def data_row(folder, name):
    """Errors averaged over ten ways of dealing the folds; one, for the widest file."""
    X, y = common.load(folder, name)
    runs = [five_fold_errors(X, y, seed) for seed in range(1 if name == "ames" else 10)]
    errors = np.mean([errors for _, errors in runs], axis=0)
    return [name, runs[0][0], *(f"{e:.3f}" for e in errors), f"{errors[0] / min(errors[1:]):.3f}"]


def switch_row(rows_per_coefficient, replications=30):
    """The refined fit's test error over the margin fit's, around the true mean."""
    cells = []
    for design in SWITCH_DESIGNS:
        rng, errors = np.random.default_rng(3), []
        new = design.population[:2000]
        for _ in range(replications):
            X, y, _ = design.draw(rng, rows_per_coefficient * design.d)
            fits = (simstat.SIM(y, X).fit(method) for method in ("sls", "margin"))
            errors.append([common.nrmse(design.mean(new), fit.predict(new)) for fit in fits])
        refined, margin = np.mean(errors, axis=0)
        cells.append(f"{refined / margin:.2f}")
    return [rows_per_coefficient, *cells]


SWITCH_DESIGNS = [
    Simulation("gaussian", "logistic"),
    Simulation("gaussian", "exponential", level=0.25, d=20),
    Simulation("skewed", "saturating"),
    Simulation("skewed", "softplus", "growing", d=5),
    Simulation("gaussian", "probability", "binary"),
]


def main(folder):
    common.print_table(
        "Mean angle to the true index, n = 1,000",
        ["design", "simstat", "ppr", "ratio", "target", "ratio given the true variances"],
        (angle_row(*case) for case in AGAINST_PPR),
    )
    common.print_table(
        "Skewed predictors, saturating link",
        ["rows", "mean angle"],
        map(consistency_row, (1_000, 4_000, 16_000, 64_000, 256_000)),
    )
    common.print_table(
        "Five-fold normalised RMSE",
        ["data", "method", "simstat", "OLS", "ppr (supsmu)", "ppr (gcvspline)", "over the best"],
        (data_row(folder, name) for name in common.DATA_SETS),
    )
    common.print_table(
        "Error of sls over that of margin",
        ["rows per coefficient", *(f"{design}, d = {design.d}" for design in SWITCH_DESIGNS)],
        map(switch_row, (3, 5, 10, 20)),
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1])
