"""Coverage of the 95% intervals, and the size and power of the summary's tests.

Run as ``python -m benchmarks.coverage [replications]``.
"""

import sys

import numpy as np
from threadpoolctl import threadpool_limits

import simstat
from benchmarks.common import print_table
from benchmarks.populations import least_squares
from benchmarks.simulation import LINKS, Simulation

DESIGNS = [
    Simulation("gaussian", "logistic"),
    Simulation("gaussian", "linear", level=1),
    Simulation("gaussian", "cubic", dominant=True),
    Simulation("skewed", "saturating"),
    Simulation("skewed", "softplus", "growing"),
    Simulation("dummies", "exponential"),
    Simulation("gaussian", "logistic", "clustered"),
    Simulation("dummies", "probability", "binary"),
    Simulation("gaussian", "logistic", "t2"),
]
FEW_ROWS_DESIGNS = [
    Simulation("gaussian", "logistic"),
    Simulation("gaussian", "exponential", level=0.25, d=20),
    Simulation("skewed", "softplus", "growing"),
]


def one_sample(design, rng, n, tested=True):
    """Which intervals cover, and which tests reject; None if inference was withheld."""
    X, y, groups = design.draw(rng, n)
    options = {} if groups is None else {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    fit = simstat.SIM(y, X).fit(loss="huber" if design.noise == "t2" else "squared", **options)
    if fit.bse.isna().all():
        return None

    def covers(limits, truth):
        low, high = np.asarray(limits).T
        return (low <= truth) & (truth <= high)

    index = fit.link.origin + design.link_points * fit.link.unit
    new_X, new_y, _ = design.draw(rng, 40)
    prediction = fit.get_prediction(new_X)
    return (
        covers(fit.conf_int(), design.coef),
        covers(fit.get_margeff().conf_int(), design.effects),
        covers(fit.link_band(index).iloc[:, 2:], LINKS[design.link](design.link_points)),
        covers(prediction.conf_int(), design.mean(new_X)),
        covers(prediction.conf_int(obs=True), new_y) * (np.nan if design.noise == "binary" else 1),
        [fit.tests[name].pvalue < 0.05 for name in ("linear_link", "specification") if tested],
    )


def coverage_row(design, n, replications):
    rng = np.random.default_rng(n)
    samples = [s for _ in range(replications) if (s := one_sample(design, rng, n))]
    rates = [np.mean(part, axis=0) for part in zip(*samples, strict=True)]
    ranges = [f"{r.mean():.3f} ({r.min():.2f}–{r.max():.2f})" for r in rates[:3]]
    others = [f"{r:.3f}" for r in (rates[3].mean(), rates[4].mean(), *rates[5])]
    return [design, *ranges, *others, replications - len(samples)]


def few_rows_row(rows_per_coefficient, replications):
    """The coverage of average effects under ``method="sls"``, and their widths over OLS's."""
    cells = []
    for design in FEW_ROWS_DESIGNS:
        rng, hits, widths = np.random.default_rng(0), [], []
        for _ in range(replications):
            X, y, _ = design.draw(rng, round(rows_per_coefficient * design.d))
            model = simstat.SIM(y, X)
            low, high = model.fit("sls").get_margeff().conf_int().to_numpy().T
            hits.append(
                np.where(np.isnan(low), np.nan, (low < design.effects) & (design.effects < high))
            )
            linear = least_squares(model).effects
            widths.append((high - low) / (linear[1] - linear[0]))
        cells.append(
            f"{np.nanmean(hits):.3f}, {np.nanmedian(widths):.2f}, {np.isnan(hits).mean():.0%}"
        )
    return [rows_per_coefficient, *cells]


def null_row(predictors, noise, n, d, replications):
    rng, found = np.random.default_rng(d), 0
    for _ in range(replications):
        X = Simulation(predictors, d=d).draw_predictors(rng, n)
        y = rng.random(n) < 0.05 if noise == "rare event" else rng.normal(size=n)
        found += (simstat.SIM(y, X).fit().pvalues < 0.05).any()
    return [predictors, noise, n, d, f"{found / replications:.3f}"]


def power_row(name, mean, replications):
    rng, rejected = np.random.default_rng(0), 0
    for _ in range(replications):
        X = rng.normal(size=(1000, 10))
        fit = simstat.SIM(mean(X) + 0.5 * rng.normal(size=1000), X).fit()
        rejected += fit.tests["specification"].pvalue < 0.05
    return [name, f"{rejected / replications:.2f}"]


def main(replications=1000):
    headers = ["design", "coefficients", "effects", "link", "mean", "new y"]
    headers += ["linear rejected", "specification rejected", "withheld"]
    for n in (1000, 200):
        rows = (coverage_row(design, n, replications) for design in DESIGNS)
        print_table(f"Coverage at n = {n}: mean (lowest–highest)", headers, rows)
    print_table(
        "Average effects from few rows: coverage, width over OLS's, share withheld",
        ["rows per coefficient", *(f"{design}, d = {design.d}" for design in FEW_ROWS_DESIGNS)],
        (few_rows_row(rows, replications // 2) for rows in (2.2, 3, 5, 10)),
    )
    nulls = [("gaussian", "gaussian", 200, 2), ("skewed", "gaussian", 1000, 10)]
    nulls += [("skewed", "rare event", 1000, 10)]
    print_table(
        "Pure noise",
        ["predictors", "response", "n", "d", "any coefficient significant"],
        (null_row(*null, replications) for null in nulls),
    )
    departures = {
        "non-monotone link": lambda X: np.sin(1.2 * (X[:, 0] + X[:, 1])),
        "second index": lambda X: np.tanh(X[:, 0] + X[:, 1]) + 0.2 * X[:, 2] * X[:, 3],
    }
    rows = (power_row(name, mean, replications // 10) for name, mean in departures.items())
    print_table("Power of the specification test, n = 1000", ["departure", "rejected"], rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*map(int, sys.argv[1:]))
