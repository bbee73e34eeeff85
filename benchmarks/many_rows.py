"""Coverage where a fit starts from a pilot sample, and where it also spares passes.

Run as ``python -m benchmarks.many_rows [replications]``.
"""

import copy
import sys
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import coverage, designs, populations
from benchmarks.common import print_table

SIZES = (10_000, 60_000)
WITH_TERMS = ["Curves, tanh link", "Curves, binary", "Panel, Gaussian", "Panel, Poisson"]


def simulated_row(design, replications):
    cells = []
    for n in SIZES:
        rng = np.random.default_rng(n)
        samples = [coverage.one_sample(design, rng, n, tested=False) for _ in range(replications)]
        coefficients, effects, link, *_ = zip(*filter(None, samples), strict=True)
        cells.append(", ".join(f"{np.mean(hits):.3f}" for hits in (coefficients, effects, link)))
    return [design, *cells]


def real_row(name, replications):
    found = (populations.figures(populations.study(name, replications, size=n)) for n in SIZES)
    return [name, *(", ".join(f"{rate:.3f}" for rate in own[:3]) for own in found)]


def terms_row(name, replications):
    cells, design = [], copy.copy(designs.DESIGNS[name])
    for n in SIZES:
        design.n = n
        _, effects, curves, _ = design.study(replications)
        cells.append(", ".join(f"{np.mean(hits):.3f}" for hits in (effects, curves) if len(hits)))
    return [name, *cells]


def main(replications=200):
    sizes = [f"{n:,} rows" for n in SIZES]
    rows = (real_row(name, replications // 2) for name in populations.LARGE)
    print_table("Real populations: OLS, coefficients, effects", ["population", *sizes], rows)
    rows = (simulated_row(design, replications) for design in coverage.DESIGNS)
    print_table("True models: coefficients, effects, link", ["design", *sizes], rows)
    rows = (terms_row(name, replications // 2) for name in WITH_TERMS)
    print_table("With terms: effects, curves", ["design", *sizes], rows)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main(*map(int, sys.argv[1:]))
