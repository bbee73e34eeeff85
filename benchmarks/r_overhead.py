"""What a fit costs from R, over R's ``model.matrix`` and the same fit in Python; then each job.

Run as ``python -m benchmarks.r_overhead``, with R and reticulate on the path. All three are timed
in turn inside one R process, after start-up, and the Python fit is timed by Python's own clock.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import print_table, shown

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
    (500_000, 100, False, 1),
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

_CLOCK = """
library(simstat)
clock <- function(work) {
  # As in system.time(), so that no step pays for another's garbage.
  gc()
  start <- Sys.time()
  force(work)
  as.numeric(Sys.time() - start, units = "secs")
}
"""

_OVERHEAD = """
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

_JOBS = """
pdf(NULL)
file <- tempfile()
invisible(summary(simfit(Ozone ~ Wind + Temp, airquality)))
for (case in lapply(strsplit(commandArgs(TRUE), ","), as.numeric)) {
  set.seed(1)
  x <- matrix(rnorm(case[1] * case[2]), case[1])
  index <- x %*% rep_len(c(2, -1, 1), case[2]) / sqrt(2 * case[2])
  d <- data.frame(x, y = tanh(index) + rnorm(case[1], sd = 0.3))
  cat(
    clock(fit <- simfit(y ~ ., d, progress = FALSE)),
    clock(predict(fit, d)),
    clock(monotonicity_directions(fit)),
    clock(summary(fit)),
    clock(suppressWarnings(predict(fit, d, interval = "prediction"))),
    clock(suppressWarnings(marginal_effects(fit))),
    clock(simfit(y ~ ., d, cov_type = "bootstrap", cov_kwds = list(reps = 20, progress = FALSE))),
    clock(plot(fit)),
    clock(saveRDS(fit, file, compress = FALSE)),
    clock(readRDS(file)),
    clock(simfit(exp(y) ~ X1 + X2 + X3 + X4 + X5, d, family = poisson)),
    clock(simfit(y ~ s(X1) + s(X2) + X3 + X4 + X5, d)),
    clock(simfit(y ~ X1 + X2 + X3 + X4 + X5 | unit, transform(d, unit = seq_along(y) %/% 10))),
    "\\n"
  )
}
"""
_SLOPES = """
data("CPS1988", package = "AER")
formulas <- c(
  log(wage) ~ education + experience + ethnicity,
  wage ~ education + experience + ethnicity + smsa + region + parttime
)
for (formula in formulas) {
  fits <- list(glm(formula, data = CPS1988), simfit(formula, CPS1988))
  times <- replicate(5, sapply(fits, function(fit) clock(marginaleffects::avg_slopes(fit))))
  cat(deparse1(formula), apply(times, 1, median), sep = ",")
  cat("\\n")
}
"""
JOBS = ["simfit", "predict", "directions", "summary", "intervals", "effects"]
JOBS += ["20 bootstrap draws", "plot", "saveRDS", "readRDS", "Poisson", "two curves", "panel"]


def run_r(code, cases):
    """The lines that R prints, with the package freshly installed and the cases as arguments."""
    with tempfile.TemporaryDirectory() as folder:
        libraries = os.pathsep.join(filter(None, [folder, os.environ.get("R_LIBS")]))
        settings = {"R_LIBS": libraries, "RETICULATE_PYTHON": sys.executable, "BASELINE": _PYTHON}
        env = os.environ | settings | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        install = ["R", "CMD", "INSTALL", "--no-docs", "-l", folder, ROOT / "r-package"]
        subprocess.run(install, env=env, check=True, capture_output=True)
        script = Path(folder) / "timing.R"
        script.write_text(_CLOCK + code)
        arguments = [",".join(str(int(value)) for value in case) for case in cases]
        command = ["Rscript", script, *arguments]
        return subprocess.check_output(command, env=env, text=True).splitlines()


def job_table():
    cases = [(200, 5), (5_000, 5), (500_000, 5), (5_000, 100)]
    times = [[shown(float(value)) for value in line.split()] for line in run_r(_JOBS, cases)]
    headers = ["job", *(f"{n:,} × {d}" for n, d in cases)]
    print_table("Every job from R, one run each", headers, zip(JOBS, *times, strict=True))


def slopes_table():
    rows = []
    for line in run_r(_SLOPES, []):
        formula, glm, own = line.split(",")
        ratio = f"{float(own) / float(glm):.2f}"
        rows.append([f"`{formula}`", shown(float(glm)), shown(float(own)), ratio])
    title = "marginaleffects::avg_slopes on CPS1988, medians of five runs"
    print_table(title, ["formula", "glm", "simfit", "ratio"], rows)


def main():
    start_up, *lines = run_r(_OVERHEAD, CASES)
    print("\n### The cost of calling from R\n")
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
    job_table()
    slopes_table()


if __name__ == "__main__":
    main()
