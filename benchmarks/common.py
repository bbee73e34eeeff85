"""What the benchmarks share: tables, timing, the public data sets and R's ppr."""

import os
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

# Passes over rows keep to this share of the cores, and the benchmarks are for one thread.
os.environ["OMP_NUM_THREADS"] = "1"

#: Each file's response, and the columns that are not predictors.
DATA_SETS = {
    "boston": ("medv", []),
    "concrete": ("compressive_strength", []),
    "bodyfat": ("density", []),
    "auto_mpg": ("mpg", []),
    "cpu_small": ("usr", []),
    "yacht": ("residuary_resistance", []),
    "mroz": ("inlf", None),
    "ames": ("SalePrice", ["Order", "PID"]),
}
MROZ_PREDICTORS = ["nwifeinc", "educ", "exper", "expersq", "age", "kidslt6", "kidsge6"]


def load(folder, name):
    """A data set's predictors and response. Ames gets dummies, and medians for missing numbers."""
    response, unused = DATA_SETS[name]
    missing = {"keep_default_na": False, "na_values": [""]} if name == "ames" else {}
    frame = pd.read_csv(Path(folder) / f"{name}.csv", **missing)
    X = frame[MROZ_PREDICTORS] if unused is None else frame.drop(columns=[response, *unused])
    if name == "ames":
        X = pd.get_dummies(X.astype({"MS SubClass": "category"}), dtype=float)
        X = X.fillna(X.median())
    return X.to_numpy(float), frame[response].to_numpy(float)


def nrmse(y, prediction):
    return float(np.sqrt(np.mean((y - prediction) ** 2) / y.var()))


def print_table(title, headers, rows):
    """Print a Markdown table, row by row as they are computed."""
    print(f"\n### {title}\n\n| {' | '.join(headers)} |\n|{'---|' * len(headers)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def seconds(job, budget=0.3):
    """The median wall time of ``job``, run once and then until ``budget`` seconds are spent."""
    times = []
    while sum(times) < budget:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def shown(time):
    return f"{time:.2f} s" if time >= 1 else f"{1000 * time:.3g} ms"


@cache
def r_function(source):
    """An R function that takes and returns NumPy arrays."""
    from rpy2 import robjects
    from rpy2.robjects import numpy2ri

    function = robjects.r(source)

    def call(*arguments):
        with (robjects.default_converter + numpy2ri.converter).context():
            return np.array(function(*arguments))

    return call


def ppr_direction(X, y):
    fit = 'function(x, y) ppr(x, c(y), nterms = 1, sm.method = "gcvspline")$alpha'
    return r_function(fit)(X, y)
