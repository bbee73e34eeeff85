"""The margin method's search, the directions' verdicts, and saving, each beside its yardstick.

Run as ``python -m benchmarks.searches [CHECKOUT]``. CHECKOUT is a folder
with another version of simstat built in place, such as release 0.1, to compare the verdicts with.
"""

import io
import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVR
from threadpoolctl import threadpool_limits

import simstat
from benchmarks.common import nrmse, print_table, seconds, shown

#: LinearSVR's default cost of 1, with the usual decades on either side.
SVR_COSTS = [0.001, 0.01, 0.1, 1, 10, 100]
NEW_ROWS = 3_000
# Each version runs in a process of its own, on the same rows.
VERDICTS = """
import json, sys, time
import numpy as np
import simstat
found = []
for n, d, runs in json.loads(sys.argv[1]):
    rng, times = np.random.default_rng(0), []
    X = rng.normal(size=(n, d))
    y = np.tanh(X @ np.resize([2, -1, 1, 0], d) / np.sqrt(2 * d)) + 0.3 * rng.normal(size=n)
    for _ in range(runs):
        start = time.perf_counter()
        verdict = simstat.monotonicity_directions(y, X).verdict
        times.append(time.perf_counter() - start)
    found.append([min(times), verdict.tolist()])
print(json.dumps(found))
"""
#: Rows, columns and runs, of which the fastest counts.
VERDICT_SIZES = [(1_000, 10, 20), (100_000, 10, 3), (500_000, 100, 2)]


def draw(n, d):
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(n, d)), rng.normal(size=d)
    return X, np.tanh(X @ w / np.linalg.norm(w)) + 0.2 * rng.normal(size=n)


def search_row(n, d):
    X, y = draw(n + NEW_ROWS, d)
    search = GridSearchCV(LinearSVR(random_state=0), {"C": SVR_COSTS})
    jobs = [
        lambda: simstat.SIM(y[:n], X[:n]).fit("margin", n_jobs=1, progress=False),
        lambda: make_pipeline(StandardScaler(), search).fit(X[:n], y[:n]),
    ]
    times, errors = [], []
    for job in jobs:
        fits = []
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            times.append(seconds(lambda job=job, fits=fits: fits.append(job()), 2))
        errors.append(f"{nrmse(y[n:], fits[0].predict(X[n:])):.3f}")
    return [f"{n:,} × {d:,}", *map(shown, times), f"{times[1] / times[0]:.1f}×", *errors]


def verdicts(folder):
    settings = os.environ | {"PYTHONPATH": str(folder), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", VERDICTS, json.dumps(VERDICT_SIZES)]
    return json.loads(subprocess.check_output(command, cwd=folder, env=settings))


def verdict_rows(checkout):
    ours = verdicts(Path(simstat.__file__).parents[1])
    theirs = verdicts(Path(checkout).resolve()) if checkout else [None] * len(ours)
    for (n, d, _), (time, found), other in zip(VERDICT_SIZES, ours, theirs, strict=True):
        beside = ["", "", ""]
        if other:
            beside = [
                shown(other[0]),
                f"{other[0] / time:.2f}×",
                "yes" if found == other[1] else "no",
            ]
        yield [f"{n:,} × {d}", shown(time), *beside]


def storage_times(n, d, path):
    X, y = draw(n, d)
    fit = simstat.SIM(y, X).fit(progress=False)
    fit.save(path)
    content = path.read_bytes()
    jobs = {
        "save to a file": lambda: fit.save(path),
        "load from a file": lambda: simstat.SIMResults.load(path),
        "save to memory": lambda: fit.save(io.BytesIO()),
        "load from memory": lambda: simstat.SIMResults.load(io.BytesIO(content)),
    }
    return {name: seconds(job, 1 if n * d > 10**7 else 0.3) for name, job in jobs.items()}


def storage_rows():
    with tempfile.TemporaryDirectory() as folder:
        for d in (5, 100):
            few, many = (storage_times(n, d, Path(folder) / "fit.sim") for n in (50_000, 500_000))
            for job in few:
                yield [job, d, shown(few[job]), shown(many[job]), f"{many[job] / few[job]:.1f}"]


def main(checkout=None):
    X, y = draw(200, 5)
    simstat.SIM(y, X).fit("margin").summary()
    print_table(
        "The margin method with its search, beside GridSearchCV(LinearSVR())",
        ["size", "simstat", "LinearSVR", "speed-up", "simstat's test error", "LinearSVR's"],
        (search_row(*size) for size in ((500, 318), (2_000, 1_000))),
    )
    print_table(
        "The directions' verdicts",
        ["size", "this version", "the other", "speed-up", "same verdicts"],
        verdict_rows(checkout),
    )
    print_table(
        "Saving and loading",
        ["job", "columns", "50,000 rows", "500,000 rows", "ratio"],
        storage_rows(),
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
