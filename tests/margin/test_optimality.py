"""The optimality conditions, checked by brute force on awkward problems."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simstat import solve_margin
from simstat._core.simplex import Simplex
from simstat.margin.levels import Level
from simstat.margin.problem import Problem

PREDICTORS = {
    "gaussian": lambda X, rng: X,
    "skewed": lambda X, rng: np.exp(X),
    "dummies": lambda X, rng: (X > 0) * 1.0,
    "duplicates": lambda X, rng: X[rng.integers(len(X) // 5 + 1, size=len(X))],
    "collinear": lambda X, rng: X[:, :2] @ rng.normal(size=(min(X.shape[1], 2), X.shape[1])),
    "constant": lambda X, rng: np.ones_like(X),
}
RESPONSES = {
    "real": lambda y: y,
    "rounded": np.round,
    "binary": lambda y: (y > 0) * 1.0,
    "mostly zero": lambda y: np.maximum(y - 1, 0),
    "constant": np.ones_like,
}


@st.composite
def problems(draw, rows, columns):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, d = draw(rows), draw(columns)
    X = PREDICTORS[draw(st.sampled_from(list(PREDICTORS)))](rng.normal(size=(n, d)), rng)
    noise = draw(st.sampled_from([0.3, 0, 5])) * rng.normal(size=n)
    y = RESPONSES[draw(st.sampled_from(list(RESPONSES)))](X @ rng.normal(size=d) / d**0.5 + noise)
    counts = np.r_[1.0, rng.integers(3, size=n - 1)]
    return {
        "X": X,
        "y": y,
        "C": 10.0 ** draw(st.integers(-6, 6)),
        "power": draw(st.sampled_from([1, 2])),
        "epsilon": draw(st.sampled_from([0, 0.1])),
        "weights": draw(st.sampled_from([None, counts, rng.lognormal(sigma=2, size=n)])),
    }


@settings(max_examples=400)
@given(problems(st.integers(1, 70), st.integers(1, 40)))
def test_small_problems(true_gap, problem):
    solution = solve_margin(**problem)
    assert solution.converged
    assert true_gap(solution, **problem) <= 1e-7


@settings(max_examples=60)
@given(problems(st.integers(251, 1700), st.integers(1, 8)))
def test_problems_started_from_a_subsample(true_gap, problem):
    solution = solve_margin(**problem)
    assert solution.converged
    assert true_gap(solution, **problem) <= 1e-7


@settings(max_examples=80)
@given(problems(st.integers(1, 25), st.integers(1, 30)))
def test_interior_point_agrees(true_gap, problem):
    solution = solve_margin(**problem, solver="interior-point")
    assert true_gap(solution, **problem) <= 1e-7
    assert solution.objective == pytest.approx(solve_margin(**problem).objective, rel=1e-7)


def test_ten_copies_of_three_rows(true_gap):
    X, y = np.repeat([[0.0, 1], [1, 0], [1, 1]], 10, axis=0), np.tile([0.0, 1, 1, 0, 1], 6)
    assert true_gap(solve_margin(X, y, 10), X, y, 10) <= 1e-9


@pytest.mark.parametrize(("d", "C"), [(10, 100), (100, 1e4)])
def test_long_runs_do_not_drift(draw, true_gap, d, C):
    X, y = draw(1000, d)
    solution = solve_margin(X, y, C)
    assert true_gap(solution, X, y, C) <= 1e-8
    # With no subsample to start from, the run is several times as long.
    order = y.argsort()
    cold = Simplex(X[order], y[order], np.ones(1000), 1, 0, lambda: None)
    cold.solve(C)
    w, slack = cold.feasible_point()
    assert w @ w / 2 + C * slack.sum() == pytest.approx(solution.objective, rel=1e-8)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize(("y_unit", "x_unit"), [(1e4, 1), (1e-6, 1), (1, 1e6), (1e6, 1e-6)])
def test_units_do_not_matter(draw, power, y_unit, x_unit):
    X, y = draw(300, 5)
    plain = solve_margin(X, y, 3, power)
    scaled = solve_margin(X * x_unit, y * y_unit, 3 / y_unit**power / x_unit**2, power)
    assert scaled.converged
    assert scaled.w * x_unit == pytest.approx(plain.w, abs=1e-6)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("y_unit", [1e4, 1e-6])
def test_extreme_units_at_the_same_cost(draw, true_gap, power, y_unit):
    X, y = draw(300, 5)
    assert true_gap(solve_margin(X, y * y_unit, 3, power), X, y * y_unit, 3, power) <= 1e-7


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("where", ["X", "y"])
@pytest.mark.parametrize("seed", range(3))
def test_gross_outlier(draw, standardise, true_gap, power, where, seed):
    X, y = draw(400, 10, seed)
    (X[0] if where == "X" else y)[0] = 1e6
    X, y = standardise(X, y)
    assert true_gap(solve_margin(X, y, 3, power), X, y, 3, power) <= 1e-7


@pytest.mark.parametrize("seed", range(4))
def test_gap_stays_truthful_where_precision_runs_out(draw, true_gap, seed):
    X, y = draw(100, 10, seed)
    y[0] = 1e7
    solution = solve_margin(X, y, 100, power=2)
    gap = true_gap(solution, X, y, 100, power=2)
    assert solution.gap == pytest.approx(gap, rel=0.05, abs=1e-9)
    assert solution.converged == (gap <= 1e-7)


def test_an_unfinished_solve_is_feasible_and_not_converged(draw, true_gap, monkeypatch):
    monkeypatch.setattr(Level, "solve", lambda level, C: level.simplex.solve(C, enough=0.2))
    X, y = draw(150, 4)
    solution = solve_margin(X, y, 3)
    assert not solution.converged
    assert solution.gap == pytest.approx(true_gap(solution, X, y, 3), rel=1e-6)


@pytest.mark.parametrize("n", [100, 400, 1600, 6400])
def test_operations_per_pivot_are_far_within_the_step_bound(draw, n):
    X, y = draw(n, 10)
    level = Level(Problem.from_arguments(X, y, 1, 0, None), lambda: None)
    level.solve(3)
    assert 0 < level.simplex.work / level.simplex.pivots < 10 * (n + 500)
