"""The paper's interior-point method: Mehrotra's predictor and corrector on every pair at once.

The constraints are A x >= b for x = (w, slack). A Newton step solves with diag(I, 0) + A' D A,
whose blocks are I + X' L X, X' M and N for n by n matrices L, M and N that are sums over pairs.
Forming and factorising them costs O(n³ + n²d), and d <= n once wide X has been reduced.
"""

from collections.abc import Callable

import numpy as np

from simstat._types import Floats
from simstat.margin.problem import Point, Problem

# Time grows with the cube of the rows, and memory with their square.
MAX_ROWS = 1_000
# A solve that has not ended by now has stalled; most take a few dozen steps.
MAX_STEPS = 200
# A hundredth of the gap that counts as converged.
TARGET_GAP = 1e-9
# With less complementarity than this share of the objective, what is left of the gap is rounding.
SPENT = 1e-5 * TARGET_GAP
# Slacks are not unique, so Newton's matrix ends up singular unless its diagonal grows by this.
NUDGE = 1e-15
# The share of the way to the boundary that a step may go.
DAMPING = 0.95


class _Constraints:
    """A and b: a row for each pair that has a cost, then one for each ``slack >= 0``."""

    def __init__(self, problem: Problem) -> None:
        self.X = problem.X
        self.n, self.d = problem.X.shape
        low, high = np.triu_indices(self.n, 1)
        cost = problem.pair_costs(low, high)
        self.low, self.high, self.cost = low[cost > 0], high[cost > 0], cost[cost > 0]
        self.b = np.append(self.cost, np.zeros(self.n))

    def times(self, x: Floats) -> Floats:
        score, slack = self.X @ x[: self.d], x[self.d :]
        lead = score[self.high] - score[self.low]
        return np.append(self.cost * lead + slack[self.low] + slack[self.high], slack)

    def transpose_times(self, v: Floats) -> Floats:
        pair, own = v[: -self.n], v[-self.n :]
        return np.append(self.by_row(pair * self.cost, -1) @ self.X, self.by_row(pair, 1) + own)

    def by_row(self, values: Floats, low_sign: int) -> Floats:
        """The sum over each row's pairs, with `low_sign` where it is the lower row."""
        at_low = np.bincount(self.low, values, self.n)
        return np.bincount(self.high, values, self.n) + low_sign * at_low

    def newton_matrix(self, D: Floats) -> Floats:
        def square(values: Floats, row_sign: int, column_sign: int) -> Floats:
            matrix = np.diag(self.by_row(values, row_sign * column_sign)).astype(float)
            matrix[self.low, self.high] = row_sign * values
            matrix[self.high, self.low] = column_sign * values
            return matrix

        pair, own = D[: -self.n], D[-self.n :]
        ww = np.eye(self.d) + self.X.T @ square(pair * self.cost**2, -1, -1) @ self.X
        ws = self.X.T @ square(pair * self.cost, -1, 1)
        return np.block([[ww, ws], [ws.T, square(pair, 1, 1) + np.diag(own)]])


def solve(problem: Problem, C: float, checkpoint: Callable[[], None]) -> Point:
    """The iterate with the smallest duality gap. Every iterate is feasible."""
    A = _Constraints(problem)
    n, d = A.n, A.d
    pairs = np.column_stack([np.append(A.low, np.arange(n)), np.append(A.high, np.full(n, n))])
    capacity = C * problem.weights
    if not len(A.cost):
        return Point(np.zeros(d), np.zeros(n), pairs, capacity, 0)
    x = np.append(np.zeros(d), np.full(n, A.cost.max()))
    surplus = A.times(x) - A.b
    multipliers = np.full(len(A.b), capacity.mean() / n)
    smallest, best = np.inf, (x, multipliers)
    for steps in range(MAX_STEPS):  # noqa: B007
        checkpoint()
        w, slack = x[:d], x[d:]
        shortfall = max((A.b - A.times(x)).max(), 0)  # rounding alone
        objective = 0.5 * (w @ w) + capacity @ (slack + shortfall)
        gap = 1 - problem.dual_objective(C, pairs, multipliers) / objective
        if gap < smallest:
            smallest, best = gap, (np.append(w, slack + shortfall), multipliers)
        if gap < TARGET_GAP or surplus @ multipliers < SPENT * objective:
            break
        residual = A.transpose_times(multipliers) - np.append(w, capacity)
        dx, d_surplus, d_multipliers = _step(A, residual, surplus, multipliers)
        x, surplus, multipliers = x + dx, surplus + d_surplus, multipliers + d_multipliers
    return Point(best[0][:d], best[0][d:], pairs, best[1], steps)


def _step(
    A: _Constraints, residual: Floats, surplus: Floats, multipliers: Floats
) -> tuple[Floats, Floats, Floats]:
    """The changes of x, of the surplus A x - b and of the multipliers."""
    from scipy.linalg import lu_factor, lu_solve

    D = multipliers / surplus
    matrix = A.newton_matrix(D)
    matrix[np.diag_indices_from(matrix)] *= 1 + NUDGE
    factor = lu_factor(matrix, overwrite_a=True)

    def toward(products: Floats | float) -> tuple[float, Floats, Floats, Floats]:
        """A safe length for the Newton step to surplus * multipliers == products, and the step."""
        centring = products / surplus - multipliers
        dx = lu_solve(factor, residual + A.transpose_times(centring))
        d_surplus = A.times(dx)
        d_multipliers = centring - D * d_surplus
        fastest = -min((d_surplus / surplus).min(), (d_multipliers / multipliers).min())
        return DAMPING / max(fastest, DAMPING), dx, d_surplus, d_multipliers

    length, _, d_surplus, d_multipliers = toward(0.0)
    now = surplus @ multipliers
    predicted = (surplus + length * d_surplus) @ (multipliers + length * d_multipliers)
    centre = (predicted / now) ** 2 * now / len(D)
    length, dx, d_surplus, d_multipliers = toward(centre - length * d_surplus * d_multipliers)
    return length * dx, length * d_surplus, length * d_multipliers
