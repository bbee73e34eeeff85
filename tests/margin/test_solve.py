"""What callers of solve_margin and solve_path rely on, beyond optimality."""

import signal
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import numpy as np
import pytest

from simstat.margin.solve import MAX_ROWS, solve_margin, solve_path


@pytest.fixture(params=[90, 600], ids=["few rows", "many rows"])
def data(request, draw):
    return draw(request.param, 5)


def same(one, other):
    assert one.converged and other.converged
    assert one.objective == pytest.approx(other.objective, rel=1e-8)
    assert one.w == pytest.approx(other.w, abs=1e-6)


def test_row_order(data):
    X, y = data[0], data[1].round(1)
    order = np.random.default_rng(0).permutation(len(y))
    same(solve_margin(X[order], y[order], 3), solve_margin(X, y, 3))


def test_counts_equal_repeated_and_dropped_rows(data):
    X, y = data
    counts = np.random.default_rng(0).integers(3, size=len(y))
    weighted = solve_margin(X, y, 3, weights=counts)
    same(weighted, solve_margin(X.repeat(counts, axis=0), y.repeat(counts), 3))
    assert not weighted.slack[counts == 0].any()


def test_offsets(data):
    X, y = (np.round(values * 1024) / 1024 for values in data)
    same(solve_margin(X + 1e9, y + 1e9, 3), solve_margin(X, y, 3))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32, object])
def test_any_real_array_is_read_and_left_alone(data, dtype):
    X, y = (data[0] > 0) * 1.0, data[1]
    given = np.asfortranarray(X.astype(dtype))[::-1]
    given.flags.writeable = y.flags.writeable = False
    same(solve_margin(given, y[::-1], 3), solve_margin(X, y, 3))


@pytest.mark.parametrize("costs", [[0.01, 0.1, 1, 1.1, 30, 1e4], [100, 1, 1, 0.5]])
@pytest.mark.parametrize("power", [1, 2])
def test_paths_and_warm_starts_equal_cold_starts(data, costs, power):
    previous = None
    for C, solution in zip(costs, solve_path(*data, costs, power), strict=True):
        previous = solve_margin(*data, C, power, warm_start=previous)
        same(solution, solve_margin(*data, C, power))
        same(solution, previous)


def test_a_warm_start_saves_pivots(data):
    cold = solve_margin(*data, 30)
    assert solve_margin(*data, 30, warm_start=cold).pivots < 10
    assert solve_margin(*data, 33, warm_start=cold).pivots < cold.pivots / 2


def test_a_wrong_warm_start_changes_nothing(data):
    X, y = data
    rng, right = np.random.default_rng(0), solve_margin(X, y, 3)
    for start in [
        solve_margin(rng.normal(size=X.shape), y, 3),
        solve_margin(np.c_[X, X**2], y, 3),
        solve_margin(X, -y, 3),
        solve_margin(X, y, 1e5, power=2, epsilon=0.3),
        solve_margin(X, y, 3, weights=rng.integers(3, size=len(y))),
        replace(right, multipliers=right.multipliers * np.nan),
        replace(right, multipliers=right.multipliers[:3]),
        replace(right, active_set=rng.integers(-9, 9999, right.active_set.shape)),
    ]:
        same(solve_margin(X, y, 3, warm_start=start), right)
    flat = solve_margin(X * [1, 0, 0, 0, 0], y, 3)
    same(solve_margin(X * [1, 0, 0, 0, 0], y, 3, warm_start=right), flat)


def test_threads_give_the_same_answers(data):
    def solve(C):
        return solve_margin(*data, C).w.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(solve, range(1, 9))) == list(map(solve, range(1, 9)))


@pytest.mark.parametrize(("solver", "n", "d"), [("simplex", 500, 200), ("interior-point", 50, 3)])
def test_cancelling_ends_a_solve_under_way(draw, solver, n, d):
    class SetOnceStarted(Event):
        def is_set(self):
            was = super().is_set()
            self.set()
            return was

    with pytest.raises(CancelledError):
        solve_margin(*draw(n, d), 10, solver=solver, cancel=SetOnceStarted())


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a POSIX timer")
def test_a_keyboard_interrupt_is_raised_inside_the_simplex(draw):
    X, y = draw(1500, 400)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
            solve_margin(X, y, 1e4)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert any("poll" in entry.name for entry in caught.traceback)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"X": [1, 2, 3]}, ValueError, "X must be 2-dimensional"),
        ({"X": np.empty((3, 0))}, ValueError, "X needs at least one row and one column"),
        ({"X": [[1], [np.inf], [3]]}, ValueError, "X contains NaN or infinity"),
        ({"X": [["a"], ["b"], ["c"]]}, TypeError, "X must hold real numbers"),
        ({"X": [[1j], [2], [3]]}, TypeError, "X must hold real numbers"),
        ({"X": [[1e200], [2], [3]]}, ValueError, "spread of X .* rescale"),
        ({"y": [1, 2]}, ValueError, "y must have one value for each of 3 rows"),
        ({"y": [1, None, 2]}, ValueError, "y contains NaN"),
        ({"y": [1, 1e200, 2]}, ValueError, "spread of y .* rescale"),
        ({"C": 0}, ValueError, "C must be positive"),
        ({"C": np.nan}, ValueError, "C contains NaN"),
        ({"C": [1, 2]}, ValueError, "C must be a single number"),
        ({"power": 3}, ValueError, "power must be one of"),
        ({"epsilon": -1}, ValueError, "epsilon must not be negative"),
        ({"weights": [1, -1, 1]}, ValueError, "weights must be nonnegative"),
        ({"weights": [0, 0, 0]}, ValueError, "weights .* not all zero"),
        ({"solver": "newton"}, ValueError, "solver must be one of"),
        ({"warm_start": [1.0]}, TypeError, "warm_start must be a MarginSolution"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=message):
        solve_margin(**{"X": [[1], [2], [3]], "y": [1, 3, 2], "C": 1} | change)


def test_a_warm_start_for_other_rows_is_refused(draw):
    with pytest.raises(ValueError, match="warm_start solved a problem of 10 rows"):
        solve_margin(*draw(11, 2), 1, warm_start=solve_margin(*draw(10, 2), 1))


def test_a_path_checks_its_costs_before_the_first_solve(draw):
    with pytest.raises(ValueError, match="costs must be positive"):
        solve_path(*draw(10, 2), [1, -1])


@pytest.mark.parametrize(
    ("solver", "n", "advice"),
    [("simplex", MAX_ROWS + 1, 'method="sls"'), ("interior-point", 1001, 'solver="simplex"')],
)
def test_size_limits_name_the_alternative(draw, solver, n, advice):
    with pytest.raises(ValueError, match=advice):
        solve_margin(*draw(n, 1), 1, solver=solver)
