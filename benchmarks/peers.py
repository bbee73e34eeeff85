"""Curves beside mgcv and scam, fixed effects beside pyfixest, and the gain from a second thread.

Run as ``python -m benchmarks.peers``; it needs R with mgcv and scam, and rpy2.
"""

import os
import warnings

import numpy as np
import pandas as pd
import pyfixest
from threadpoolctl import threadpool_limits

from benchmarks.common import print_table, r_function, seconds, shown
from simstat import SIM

NAMES = [f"x{j}" for j in range(1, 6)]
# Timed inside R, after one run that loads the code, so that moving the data there is not charged.
IN_R = """function(x, y) {{
  d <- data.frame(x, y = c(y))
  names(d)[1:5] <- paste0("x", 1:5)
  fit <- function(d) {}
  fit(d[1:500, ])
  system.time(fit(d))[["elapsed"]]
}}"""
BAM = "mgcv::bam(y ~ s(x1) + s(x2) + s(x3) + s(x4) + s(x5), data = d, discrete = TRUE)"
SCAM = "scam::scam(y ~ " + " + ".join(f's({x}, bs = "mpi")' for x in NAMES) + ", data = d)"


def curve_rows(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 5))
    parts = [
        np.tanh(2 * X[:, 0]),
        np.exp(X[:, 1] / 2),
        X[:, 2] ** 3 / 6,
        X[:, 3] / 2,
        np.arctan(X[:, 4]),
    ]
    return pd.DataFrame(X, columns=NAMES).assign(
        y=np.tanh((sum(parts) - 1) / 3) + 0.3 * rng.normal(size=n)
    )


def panel_rows(n):
    rng, unit, year = np.random.default_rng(0), np.arange(n) // 10, np.arange(n) % 10
    effects = 0.5 * rng.normal(size=n // 10)[unit] + year / 20
    X = rng.normal(size=(n, 5)) + effects[:, None]
    working = np.tanh(X @ [0.5, -0.4, 0.3, 0.2, 0]) + effects
    y, k = working + rng.normal(size=n), rng.poisson(np.exp(working))
    return pd.DataFrame(X, columns=NAMES).assign(y=y, k=k, unit=unit, year=year)


def with_errors(formula, data, n_jobs=1, **given):
    def job():
        assert (
            SIM.from_formula(formula, data, **given).fit(n_jobs=n_jobs).record.inference.cov
            is not None
        )

    return seconds(job, 1)


def row(job, peer, ours, theirs):
    return job, peer, shown(ours), shown(theirs), f"{theirs / ours:.2f}×"


def curves():
    cases = [(10_000, "free", BAM), (200_000, "free", BAM), (10_000, "increasing", SCAM)]
    for n, shape, peer in cases:
        data = curve_rows(n)
        ours = with_errors("y ~ " + " + ".join(f's({x}, shape="{shape}")' for x in NAMES), data)
        theirs = r_function(IN_R.format(peer))(data[NAMES].to_numpy(), data["y"].to_numpy())[0]
        yield row(f"Five {shape} curves, {n:,} rows", peer.split("(")[0], ours, theirs)


def panels(n=1_000_000):
    data = panel_rows(n)
    for response, family, peer in (
        ("y", "gaussian", pyfixest.feols),
        ("k", "poisson", pyfixest.fepois),
    ):
        formula = f"{response} ~ {' + '.join(NAMES)} | unit + year"
        peer(formula, data[:1000], vcov={"CRV1": "unit"})
        theirs = seconds(lambda: peer(formula, data, vcov={"CRV1": "unit"}), 1)  # noqa: B023
        ours = with_errors(formula, data, family=family)
        yield row(f"Two-way {family} panel, {n:,} rows", peer.__name__, ours, theirs)


def threads(n=1_000_000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 10))
    model = SIM(np.tanh(X.sum(axis=1) / 3) + 0.3 * rng.normal(size=n), X)
    os.environ["OMP_NUM_THREADS"] = "2"
    two, one = (seconds(lambda jobs=jobs: model.fit(n_jobs=jobs), 3) for jobs in (2, 1))
    os.environ["OMP_NUM_THREADS"] = "1"
    yield row(f"Two threads, {n:,} rows", "one thread", two, one)


def main():
    # pyfixest's demeaning takes its threads from these.
    os.environ["RAYON_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = "1"
    rows = (found for table in (curves, panels, threads) for found in table())
    print_table("Beside the peers", ["job", "peer", "ours", "theirs", "our speed"], rows)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
