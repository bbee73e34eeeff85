"""The default fit beside R's ppr and np, then every job through every Python interface.

Run as ``python -m benchmarks.speed [np]``; the first table needs R and rpy2. np takes minutes.
"""

import io
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import simstat
from benchmarks.common import print_table, r_function, seconds, shown
from benchmarks.simulation import Simulation

DESIGNS = [
    Simulation("gaussian", "logistic", level=0.22),
    Simulation("skewed", "softplus", "growing"),
    Simulation("dummies", "probability", "binary"),
]
# Timed inside R, so that moving the data there is not charged to the peers.
PPR = """function(x, y, runs) {
  y <- c(y)
  if (runs > 1) ppr(x, y, nterms = 1)
  system.time(for (i in seq_len(runs)) ppr(x, y, nterms = 1))[["elapsed"]] / runs
}"""
NP = """function(x, y) {
  suppressMessages(library(np))
  options(np.messages = FALSE)
  d <- data.frame(x, y = c(y))
  formula <- reformulate(setdiff(names(d), "y"), "y")
  system.time(npindex(npindexbw(formula, data = d), gradients = TRUE))[["elapsed"]]
}"""


def peak_bytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def peer_row(design, n):
    samples = [design.draw(np.random.default_rng(s), n) for s in range(3 if n < 10**6 else 1)]
    ours = summarised = theirs = 0
    for X, y, _ in samples:

        def job(X=X, y=y):
            assert simstat.SIM(y, X).fit().bse.notna().all()

        ours += seconds(job) / len(samples)
        summarised += seconds(lambda X=X, y=y: str(simstat.SIM(y, X).fit().summary())) / len(
            samples
        )
        theirs += r_function(PPR)(X, y, max(50_000 // n, 1))[0] / len(samples)
    memory = peak_bytes(job) / (X.nbytes + y.nbytes)
    ratios = (f"{theirs / time:.2f}×" for time in (ours, summarised))
    return [f"{n:,}", design.predictors, shown(ours), shown(theirs), *ratios, f"{memory:.1f}×"]


def np_row():
    X, y, _ = DESIGNS[0].draw(np.random.default_rng(0), 1000)
    ours, theirs = seconds(lambda: simstat.SIM(y, X).fit()), r_function(NP)(X, y)[0]
    return shown(ours), shown(theirs), f"{theirs / ours:,.0f}×"


def jobs(n, d):
    """Each job by name. Those whose result a fit would keep start from a fresh copy of it."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    y = np.tanh(X @ np.resize([2, -1, 1], d) / np.sqrt(2 * d)) + 0.3 * rng.normal(size=n)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    model = simstat.SIM(y, X)
    fit = model.fit(progress=False)
    formula = simstat.SIM.from_formula("y ~ .", frame).fit(progress=False)
    estimator, saved = simstat.SIMRegressor().fit(X, y), io.BytesIO()
    fit.save(saved)

    def fresh():
        return simstat.SIMResults(replace(fit.record, derived={}))

    def draw():
        fit.plot_link().figure.canvas.draw()
        plt.close("all")

    def bootstrap():
        model.fit(cov_type="bootstrap", cov_kwds={"reps": 20, "progress": False}, progress=False)

    def fit_of(terms, response="y", **given):
        return lambda: simstat.SIM.from_formula(f"{response} ~ {terms}", extended, **given).fit()

    counts, rest = rng.poisson(np.exp(y / 2)), " + ".join(frame.columns[2:-1])
    extended = frame.assign(k=counts, unit=np.arange(n) // 10, z=X[:, 0] + rng.normal(size=n))
    designs = {
        "Poisson, arrays": lambda: simstat.SIM(counts, X, family="poisson").fit(),
        "falling link, arrays": lambda: simstat.SIM(y, X).fit(monotone=False),
        "two curves, formula": fit_of(f"s(x0) + s(x1) + {rest}"),
        "two curves, scikit-learn": lambda: simstat.SIMRegressor(curves=[0, 1]).fit(X, y),
        "outside term, formula": fit_of(f"x0 + outside(x1) + {rest}"),
        "Poisson panel, formula": fit_of(f"x0 + x1 + {rest} | unit", "k", family="poisson"),
        "instrument, formula": fit_of(f"[x0 ~ z] + x1 + {rest}"),
        "lack_of_fit": lambda: fresh().lack_of_fit(),
        "get_margeff, four groups": lambda: fit.get_margeff(by=np.arange(n) % 4),
    }
    return (designs if d < 10 else {}) | {
        "fit, arrays": lambda: simstat.SIM(y, X).fit(progress=False),
        "fit, formula": lambda: simstat.SIM.from_formula("y ~ .", frame).fit(progress=False),
        "fit, scikit-learn": lambda: simstat.SIMRegressor().fit(X, y),
        "predict, arrays": lambda: fit.predict(X),
        "predict, formula": lambda: formula.predict(frame),
        "predict, scikit-learn": lambda: estimator.predict(X),
        "directions, linear": lambda: fresh().directions.pvalues,
        "directions, verdict": lambda: fresh().directions.verdict,
        "summary": lambda: str(fresh().summary()),
        "get_prediction": lambda: fresh().get_prediction(X).summary_frame(),
        "get_margeff": fit.get_margeff,
        "fit with 20 bootstrap draws": bootstrap,
        "plot_link": draw,
        "save": lambda: fit.save(io.BytesIO()),
        "load": lambda: simstat.SIMResults.load(io.BytesIO(saved.getbuffer())),
    }


def job_table(d, sizes=(200, 5_000, 50_000, 500_000)):
    times = pd.DataFrame(
        {n: {name: seconds(job, 0.15) for name, job in jobs(n, d).items()} for n in sizes}
    )
    rows = (
        [name, *map(shown, row), f"{row.iloc[-1] / row.iloc[-2]:.1f}"]
        for name, row in times.iterrows()
    )
    print_table(f"{d} columns", ["job", *(f"{n:,} rows" for n in sizes), "last tenfold"], rows)


def start_up(statement):
    code = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    runs = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3)]
    return [f"`{statement}`", shown(min(runs))]


def main(*more):
    plt.switch_backend("Agg")
    simstat.SIM(*DESIGNS[0].draw(np.random.default_rng(0), 200)[1::-1]).fit().summary()
    print_table(
        "The default fit with standard errors, d = 10",
        ["rows", "predictors", "simstat", "ppr", "our speed", "with the summary", "memory"],
        (peer_row(design, 10**power) for power in (3, 4, 5, 6) for design in DESIGNS),
    )
    if "np" in more:
        print_table("At 1,000 rows", ["simstat", "np", "our speed"], [np_row()])
    statements = ["import simstat", "from simstat import SIM", "import statsmodels.api"]
    print_table("Start-up", ["statement", "time"], map(start_up, statements))
    job_table(5)
    job_table(100)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
