"""What a fit costs from R, over R's ``model.matrix`` and the same fit in Python.

Run as ``python -m benchmarks.r_overhead``, with R and reticulate on the path. All three are timed
in turn inside one R process, after start-up, and the Python fit is timed by Python's own clock.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
#: Rows, numeric columns, whether there are also a factor and missing values, and repeats.
CASES = [
    (200, 5, False, 9),
    (200, 100, False, 3),
    (5_000, 5, False, 9),
    (5_000, 5, True, 9),
    (5_000, 100, False, 5),
    (500_000, 5, False, 3),
    (500_000, 5, True, 5),
]

_PYTHON = """
import time
import numpy as np
import simstat

def python_fit(y, X):
    y, X = np.array(y), np.array(X, order="C")
    start = time.perf_counter()
    simstat.SIM(y, X).fit(progress=False)
    return time.perf_counter() - start
"""

_R = """
library(simstat)
clock <- function(work) {
  # As in system.time(), so that no step pays for another's garbage.
  gc()
  start <- Sys.time()
  force(work)
  as.numeric(Sys.time() - start, units = "secs")
}
cat(clock(simfit(Ozone ~ Wind + Temp, airquality)), "\\n")
arguments <- commandArgs(TRUE)
python_fit <- reticulate::py_run_string(Sys.getenv("BASELINE"))$python_fit
for (case in lapply(strsplit(arguments, ","), as.numeric)) {
  set.seed(1)
  n <- case[1]
  x <- matrix(rnorm(n * case[2]), n)
  d <- data.frame(x, y = tanh(x %*% rnorm(case[2]) / sqrt(case[2])) + rnorm(n, sd = 0.3))
  if (case[3]) {
    d$group <- factor(sample(letters[1:6], n, TRUE))
    d$X1[sample(n, n / 50)] <- NA
  }
  x <- model.matrix(y ~ ., d)[, -1]
  y <- as.array(d$y[complete.cases(d)])
  times <- replicate(case[4], c(
    clock(model.matrix(y ~ ., d)), python_fit(y, x), clock(simfit(y ~ ., d, progress = FALSE))
  ))
  cat(apply(times, 1, median), "\\n")
}
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        libraries = os.pathsep.join(filter(None, [folder, os.environ.get("R_LIBS")]))
        settings = {"R_LIBS": libraries, "RETICULATE_PYTHON": sys.executable, "BASELINE": _PYTHON}
        env = os.environ | settings | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        install = ["R", "CMD", "INSTALL", "--no-docs", "-l", folder, ROOT / "r-package"]
        subprocess.run(install, env=env, check=True, capture_output=True)
        script = Path(folder) / "overhead.R"
        script.write_text(_R)
        cases = [",".join(str(int(value)) for value in case) for case in CASES]
        output = subprocess.check_output(["Rscript", script, *cases], env=env, text=True)
    start_up, *lines = output.splitlines()
    print(f"Start-up and first fit: {float(start_up):.1f} s. Medians in ms, on one thread.")
    print("The limit is model.matrix plus the Python fit, plus 10% and 20 ms.\n")
    print("| Rows | Columns | model.matrix | Python fit | simfit | Limit | Within it |")
    print("|---|---|---|---|---|---|---|")
    for (rows, columns, messy, _), line in zip(CASES, lines, strict=True):
        matrix, python, r = (1000 * float(value) for value in line.split())
        limit = 1.1 * (matrix + python) + 20
        shape = f"{columns}, a factor and NAs" if messy else columns
        times = " | ".join(f"{value:.1f}" for value in (matrix, python, r, limit))
        print(f"| {rows:,} | {shape} | {times} | {'yes' if r <= limit else 'NO'} |")


if __name__ == "__main__":
    main()
