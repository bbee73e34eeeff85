"""The dual simplex beside general QP solvers, and how its cost grows.

Run as ``python -m benchmarks.solver [DATA_FOLDER]``; the folder adds the public data sets.
"""

import sys
import time
import tracemalloc
from functools import partial
from itertools import count

import clarabel
import numpy as np
import piqp
from scipy import sparse
from scipy.special import expit
from threadpoolctl import threadpool_limits

from benchmarks.common import DATA_SETS, load, print_table, seconds
from simstat.margin.levels import Level
from simstat.margin.problem import Problem
from simstat.margin.solve import solve_margin, solve_path

GAP = 1e-7
LINKS = {"logistic": expit, "exponential": lambda t: np.exp(0.6 * t / t.std())}
#: Link, signal-to-noise variance ratio, C and power.
DESIGNS = [
    ("logistic", 20, 3, 1),
    ("logistic", 80, 100, 1),
    ("exponential", 20, 0.3, 1),
    ("exponential", 4, 10, 2),
]


def standardise(X, y):
    """The paper's scaling: unit variances, then a largest row norm of one."""
    X = X[:, X.std(axis=0) > 0]
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    return X / np.linalg.norm(X, axis=1).max(), (y - y.mean()) / y.std()


def draw(n, d, link="logistic", ratio=20, seed=100):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    mean = LINKS[link](X @ rng.normal(size=d))
    return standardise(X, mean + rng.normal(scale=mean.std() / ratio**0.5, size=n))


def piqp_solve(P, q, A, G, h):
    n = A.shape[0]
    solver = piqp.SparseSolver()
    solver.settings.kkt_solver = piqp.KKTSolver.sparse_ldlt_ineq_cond
    solver.settings.eps_abs = solver.settings.eps_rel = solver.settings.eps_duality_gap_rel = GAP
    solver.setup(P, q, A, np.zeros(n), G, h, None, np.r_[np.full(len(q) - n, -np.inf), np.zeros(n)])
    solver.solve()
    return solver.result.x


def clarabel_solve(P, q, A, G, h):
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads, settings.tol_gap_rel = False, 1, GAP
    n = A.shape[0]
    cones = [clarabel.ZeroConeT(n), clarabel.NonnegativeConeT(n + len(h))]
    rows = sparse.vstack([A, -sparse.eye(n, len(q), len(q) - n), -G], format="csc")
    limits = np.r_[np.zeros(2 * n), -h]
    return np.array(clarabel.DefaultSolver(P, q, rows, limits, cones, settings).solve().x)


def general_route(solve, generate, X, y, C, power):
    """The objective from a QP in (w, scores, slacks), on all pairs or on those found violated."""
    n, d = X.shape
    costs = np.maximum(y - y[:, None], 0) ** power / power
    P = sparse.diags(np.r_[np.ones(d), np.zeros(2 * n)], format="csc")
    q = np.r_[np.zeros(d + n), np.full(n, C)]
    A = sparse.hstack([X, -sparse.eye(n), sparse.csc_matrix((n, n))], format="csc")
    # Row generation starts from three random pairs a row. Each round adds every row's five worst,
    # and the first few drop pairs that are far from tight; dropping for longer can cycle.
    used = (costs > 0) & (np.random.default_rng(0).random((n, n)) < (6 / n if generate else 1))
    for passed in count():
        i, j = np.nonzero(used)
        c = costs[i, j]
        places = np.tile(np.arange(len(c)), 4), d + np.r_[j, i, n + i, n + j]
        pairs = sparse.csc_matrix((np.r_[c, -c, np.ones(2 * len(c))], places), (len(c), d + 2 * n))
        x = solve(P, q, A, pairs, c)
        w, f, slack = np.split(x, [d, d + n])
        objective = w @ w / 2 + C * slack.sum()
        violation = costs * (1 - (f - f[:, None])) - slack - slack[:, None]
        excess = violation * (costs > 0) * ~used
        excess = np.maximum(excess, excess.T)
        if C * excess.max(axis=1).sum() / 2 <= GAP * objective:
            return objective
        worst = (excess > 0) & (excess >= np.partition(excess, -5)[:, -5, None])
        if passed < 5:
            used &= violation > -0.3 * excess.max()
        used |= (worst | worst.T) & (costs > 0)


ROUTES = {
    "PIQP, full": partial(general_route, piqp_solve, False),
    "PIQP, row generation": partial(general_route, piqp_solve, True),
    "Clarabel, full": partial(general_route, clarabel_solve, False),
    "Clarabel, row generation": partial(general_route, clarabel_solve, True),
    "interior-point": lambda *problem: solve_margin(*problem, solver="interior-point").objective,
}


def timed(job):
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def simplex_seconds(*problem):
    def solve():
        assert solve_margin(*problem).gap <= GAP

    return seconds(solve)


def peak_megabytes(*problem):
    tracemalloc.start()
    solve_margin(*problem)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:,.1f} MB"


def peer_row(name, problem, routes):
    ours, objective, times = simplex_seconds(*problem), solve_margin(*problem).objective, {}
    for route in routes:
        theirs, times[route] = timed(partial(ROUTES[route], *problem))
        assert abs(theirs / objective - 1) < 100 * GAP, route
    fastest = min(times[route] for route in times if route != "interior-point")
    cells = [f"{times[route]:.2f} s" if route in times else "" for route in ROUTES]
    ratios = [f"{theirs / ours:.0f}×" for theirs in (times["PIQP, full"], fastest)]
    shape = "{} × {}".format(*problem[0].shape)
    return [name, shape, f"{ours * 1e3:.1f} ms", *cells, *ratios]


def describe(link, ratio, C, power):
    return f"{link}, SNR {ratio}, C = {C}, power {power}"


def peer_rows(folder):
    """Every route on the first design of each size; after that, the fastest ones."""
    both = ["PIQP, full", "PIQP, row generation"]
    for d, designs in [(10, DESIGNS), (318, DESIGNS[::2])]:
        for k, (link, ratio, C, power) in enumerate(designs):
            problem = *draw(500, d, link, ratio, 100 + k), C, power
            routes = (both if d == 10 else both[:1]) if k else list(ROUTES)
            yield peer_row(describe(link, ratio, C, power), problem, routes)
    for name in ["boston", "concrete", "ames"] if folder else []:
        X, y = load(folder, name)
        some = np.random.default_rng(0).permutation(len(y))[:500]
        yield peer_row(f"{name}, C = 3", (*standardise(X[some], y[some]), 3, 1), both)


def growth_row(link, ratio, C, power):
    small, large = (
        np.mean([simplex_seconds(*draw(n, 10, link, ratio, 100 + k), C, power) for k in range(4)])
        for n in (1_000, 10_000)
    )
    times = f"{small * 1e3:.1f} ms", f"{large * 1e3:.0f} ms", f"{large / small:.0f}"
    return [describe(link, ratio, C, power), *times]


def size_row(n):
    X, y = draw(n, 10)
    level = Level(Problem.from_arguments(X, y, 1, 0, None), lambda: None)
    _, elapsed = timed(lambda: level.point(3))
    pivots, work = level.simplex.pivots, level.simplex.work
    cells = f"{pivots / n:.1f}", f"{work / pivots:,.0f}", f"{work / pivots / n**2:.1e}"
    return [f"{n:,}", f"{elapsed:.3g} s", *cells, peak_megabytes(X, y, 3)]


def path_row(n, d, low, high):
    X, y = draw(n, d)
    costs = np.geomspace(low, high, 10)
    path = seconds(lambda: list(solve_path(X, y, costs)))
    cold = [simplex_seconds(X, y, C) for C in costs]
    ratios = f"{path / cold[-1]:.1f}", f"{path / sum(cold):.2f}"
    return [f"{n:,} × {d}", f"{low:g} to {high:g}", f"{path * 1e3:.0f} ms", *ratios]


def wide_rows():
    rng = np.random.default_rng(100)
    scattered = sparse.random_array((500, 50_000), density=0.002, format="csr", rng=rng)
    for name, X in [
        ("dense, 500 × 500", rng.normal(size=(500, 500))),
        ("dense, 500 × 5,000", rng.normal(size=(500, 5_000))),
        ("dense, 500 × 5,000 of rank 10", rng.normal(size=(500, 10)) @ rng.normal(size=(10, 5000))),
        ("sparse, 500 × 50,000", scattered),
    ]:
        index = X @ rng.normal(size=X.shape[1])
        y = expit(3 * (index - index.mean()) / index.std()) + rng.normal(scale=0.08, size=500)
        problem = X / np.sqrt((X * X).sum(axis=1).max()), y / y.std(), 3
        yield [name, f"{simplex_seconds(*problem) * 1e3:.0f} ms", peak_megabytes(*problem)]


def data_row(folder, name):
    X, y = standardise(*load(folder, name))
    times = [f"{simplex_seconds(X, y, 3, power) * 1e3:,.1f} ms" for power in (1, 2)]
    return [name, "{:,} × {}".format(*X.shape), *times]


def main(folder=None):
    with threadpool_limits(1):
        print_table(
            "The margin problem, to a relative gap of 1e-7",
            ["problem", "size", "simplex", *ROUTES, "over PIQP, full", "over the fastest peer"],
            peer_rows(folder),
        )
        print_table(
            "Ten times the rows, d = 10, mean of four seeds",
            ["problem", "1,000 rows", "10,000 rows", "ratio"],
            (growth_row(*design) for design in DESIGNS),
        )
        print_table(
            "Work as the rows grow, d = 10; an operation reads one entry or prices one pair",
            ["rows", "time", "pivots a row", "operations a pivot", "over n²", "peak memory"],
            map(size_row, [150, 500, 2_000, 10_000, 50_000]),
        )
        paths = [
            (500, 10, 0.2, 100),
            (500, 10, 0.75, 12),
            (2_000, 10, 0.2, 100),
            (500, 318, 0.2, 100),
        ]
        print_table(
            "A path of ten values of C",
            ["size", "C", "time", "over a cold solve at the largest", "over ten cold solves"],
            (path_row(*path) for path in paths),
        )
        print_table("Wide and sparse X", ["X", "time", "peak memory"], wide_rows())
        if folder:
            print_table(
                "The public data sets, every row, C = 3",
                ["data", "size", "power 1", "power 2"],
                (data_row(folder, name) for name in DATA_SETS),
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
