"""Solve the margin problem, for one cost or a path of them."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from threading import Event

import numpy as np
from numpy.typing import ArrayLike

from simstat._checks import check_choice
from simstat._types import Floats, Ints, Matrix
from simstat.margin import interior, splitting
from simstat.margin.levels import Level
from simstat.margin.problem import (
    MAX_ROWS,
    Point,
    Problem,
    check_rows,
    is_sparse,
    real_array,
)

__all__ = ["MAX_ROWS", "MarginSolution", "solve_margin", "solve_path"]

# The relative duality gap up to which a solution is called converged.
CONVERGED_GAP = 1e-7
# The solvers multiply C, pair costs and squared entries of X together. Within this many decades
# of one, no such product overflows.
DECADES = 50


@dataclass(frozen=True, eq=False)
class MarginSolution:
    """A feasible point of the margin problem, and the multipliers that certify it.

    Attributes
    ----------
    w : ndarray of shape (d,)
        The coefficients. They and the objective are unique.
    slack : ndarray of shape (n,)
        ζ in the caller's row order, zero for rows of zero weight. It need not be unique.
    objective : float
        ``w @ w / 2 + C * weights @ slack``.
    gap : float
        The objective's distance from a lower bound on the optimum, as a share of the objective.
    pivots : int
        Simplex pivots, not counting those on the coarser problems that start it, or
        interior-point steps.
    converged : bool
        Whether the gap is at most 1e-7.
    C : float
        The cost that was solved for.
    active_set : ndarray of shape (m, 2)
        The tight constraints, as the rows with the lower and the higher y. A second entry of -1
        stands for ``slack >= 0``.
    multipliers : ndarray of shape (m,)
        Their dual variables.

    Examples
    --------
    >>> from simstat import solve_margin
    >>> solution = solve_margin([[0.0], [1.0], [2.0]], [0, 1, 2], C=10)
    >>> solution.w.round(6).tolist(), solution.converged
    ([1.0], True)
    """

    w: Floats
    slack: Floats = field(repr=False)
    objective: float
    gap: float
    pivots: int
    converged: bool
    C: float
    active_set: Ints = field(repr=False)
    multipliers: Floats = field(repr=False)


def solve_margin(
    X: Matrix,
    y: ArrayLike,
    C: float,
    power: int = 1,
    epsilon: float = 0,
    weights: ArrayLike | None = None,
    solver: str = "simplex",
    warm_start: MarginSolution | None = None,
    *,
    cancel: Event | None = None,
) -> MarginSolution:
    """Solve Vacek's margin problem exactly, on the data as given.

    With ``f = X @ w``, minimise ``w @ w / 2 + C * weights @ slack`` subject to ``slack >= 0`` and
    ``slack[i] + slack[j] >= c * (1 - (f[j] - f[i]))`` for every pair of rows with ``y[j] > y[i]``,
    where ``c = max(y[j] - y[i] - 2 * epsilon, 0) ** power / power``.

    Parameters
    ----------
    X : array_like or SciPy sparse matrix of shape (n, d)
        Predictors, in at most `MAX_ROWS` rows. They are not standardised for you.
    y : array_like of shape (n,)
        The response.
    C : float
        The positive cost of a unit of slack.
    power : {1, 2}
        Whether a pair's cost is linear or quadratic in its difference of y.
    epsilon : float
        Differences of y up to twice this cost nothing.
    weights : array_like of shape (n,), optional
        Nonnegative row weights. A zero drops the row.
    solver : {"simplex", "interior-point"}
        The dual simplex, or the paper's interior-point method for up to 1,000 rows.
    warm_start : MarginSolution, optional
        A simplex solution for the same rows, usually at a nearby C. It affects only the time.
    cancel : threading.Event, optional
        Once set, the solve raises `concurrent.futures.CancelledError`. Ctrl-C reaches only the
        main thread; this stops a solve on any other.

    Returns
    -------
    MarginSolution

    Examples
    --------
    >>> solve_margin([[0], [1]], [0, 1], C=0.25).w.round(6)
    array([0.25])
    """
    C = float(real_array(C, "C", 0))
    problem = Problem.from_arguments(X, y, power, epsilon, weights)
    _check_costs(problem, [C], "C")
    return _Path(problem, solver, cancel, warm_start).solve(C)


def solve_path(
    X: Matrix,
    y: ArrayLike,
    costs: ArrayLike,
    power: int = 1,
    epsilon: float = 0,
    weights: ArrayLike | None = None,
    solver: str = "simplex",
    *,
    cancel: Event | None = None,
) -> Iterator[MarginSolution]:
    """Yield :func:`simstat.solve_margin` for each cost, lazily, each starting from the one before.

    Parameters
    ----------
    X, y, power, epsilon, weights, solver, cancel
        As for :func:`simstat.solve_margin`. They are checked at once.
    costs : array_like
        The values of ``C``. Any order works; ascending is the fastest.

    Returns
    -------
    iterator of MarginSolution

    Examples
    --------
    >>> [step.C for step in solve_path([[0.0], [1.0], [2.0]], [0, 1, 2], [1, 10])]
    [1.0, 10.0]
    """
    values = real_array(costs, "costs", 1).tolist()
    problem = Problem.from_arguments(X, y, power, epsilon, weights)
    _check_costs(problem, values, "costs")
    return map(_Path(problem, solver, cancel).solve, values)


def standardised_path(
    X: Floats,
    y: Floats,
    costs: ArrayLike,
    power: int,
    epsilon: float,
    weights: Floats | None,
    solver: str,
    *,
    exact: bool,
    cancel: Event | None = None,
) -> Iterator[MarginSolution]:
    """`solve_path` for a y of unit variance and rows of at most unit length.

    Problems of many columns are first solved by splitting. Unless `exact`, that is the answer
    wherever its gap proves it to be near, which it never does for an optimum of w = 0.
    """
    values = real_array(costs, "costs", 1).tolist()
    problem = Problem.from_arguments(X, y, power, epsilon, weights)
    _check_costs(problem, values, "costs")
    path = _Path(problem, solver, cancel)
    if solver == "simplex" and splitting.suits(path.dense):
        method = splitting.Splitting(path.dense, path.checkpoint)
        while values:
            C = values.pop(0)
            point, near = method.point(C)
            yield path.certify(C, point) if near and not exact else path.solve(C, point.w)
            if not near:  # higher costs are harder still
                break
    yield from map(path.solve, values)


def _check_costs(problem: Problem, costs: list[float], name: str) -> None:
    if any(C <= 0 for C in costs):
        raise ValueError(f"{name} must be positive, not {min(costs)}")
    sizes = [(name, C) for C in costs] + [
        ("the spread of X", abs(problem.X).max()),
        ("the spread of y", float(problem.y[-1]) - float(problem.y[0])),
        ("the largest of the weights", problem.weights.max()),
    ]
    for subject, size in sizes:
        if size and not 10.0**-DECADES <= size <= 10.0**DECADES:
            raise ValueError(f"{subject} is {size:.3g}; rescale it to within 1e±{DECADES}")


class _Path:
    """One problem and its solver's state, which carries over from one cost to the next."""

    def __init__(
        self,
        problem: Problem,
        solver: str,
        cancel: Event | None,
        warm_start: MarginSolution | None = None,
    ) -> None:
        check_choice("solver", solver, ("simplex", "interior-point"))
        if warm_start is not None:
            _check_warm_start(warm_start, problem)

        def checkpoint() -> None:
            if cancel is not None and cancel.is_set():
                raise CancelledError

        self.problem, self.checkpoint = problem, checkpoint
        self.level: Level | None = None
        self.lift: Callable[[Floats], Floats] = np.asarray
        n, d = problem.X.shape
        if solver == "interior-point":
            check_rows(n, interior.MAX_ROWS, 'solver="interior-point"', 'use solver="simplex"')
        self.dense = problem
        if d > n or is_sparse(problem.X):
            from simstat.margin.reduction import row_space  # loads scipy.linalg

            space = row_space(problem.X)
            self.lift = space.lift
            self.dense = replace(problem, X=space.coordinates - space.coordinates[n // 2])
        if solver == "simplex":
            self.level = Level(self.dense, checkpoint)
            if warm_start is not None:
                position = np.full(problem.given + 1, n)
                position[problem.order] = np.arange(n)
                pairs = position.take(warm_start.active_set, mode="wrap")
                self.level.resume(pairs, warm_start.multipliers, warm_start.C)

    def solve(self, C: float, guess: Floats | None = None) -> MarginSolution:
        self.checkpoint()
        if self.level is None:
            return self.certify(C, interior.solve(self.dense, C, self.checkpoint))
        warm = self.level.w is not None or guess is not None
        solution = self.certify(C, self.level.point(C, guess))
        if warm and not solution.converged:
            self.level = Level(self.dense, self.checkpoint)
            solution = self.certify(C, self.level.point(C))
        return solution

    def certify(self, C: float, point: Point) -> MarginSolution:
        """Measure the point's gap on the data as given, and put it in the caller's terms."""
        problem, w = self.problem, self.lift(point.w)
        objective = float(0.5 * (w @ w) + C * (problem.weights @ point.slack))
        bound = problem.dual_objective(C, point.pairs, point.multipliers)
        gap = abs(objective - bound) / objective if objective else 0.0
        slack = np.zeros(problem.given)
        slack[problem.order] = point.slack
        pairs = np.append(problem.order, -1)[point.pairs]
        return MarginSolution(
            w, slack, objective, gap, point.steps, gap <= CONVERGED_GAP, C, pairs, point.multipliers
        )


def _check_warm_start(start: object, problem: Problem) -> None:
    if not isinstance(start, MarginSolution):
        raise TypeError(f"warm_start must be a MarginSolution, not {type(start).__name__}")
    if len(start.slack) != problem.given:
        raise ValueError(
            f"warm_start solved a problem of {len(start.slack)} rows, but X has {problem.given}"
        )
    _check_costs(problem, [start.C], "warm_start.C")
