"""Near solutions of a standardised margin problem of many columns, by Douglas-Rachford splitting.

The norm of w and the loss of the scores take turns. The first is a ridge regression, and the second
a projection that never reads X. docs/solver.md has the derivation.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from simstat._core.simplex import Projection
from simstat.margin.problem import Point, Problem

#: The duality gap at which to stop, as a share of ``w @ w / 2``. The error in w is then at most its
#: square root, 3%, and the held-out scores are usually within 0.5%.
GAP = 1e-3
# With fewer columns, or more rows for each of them, the simplex is about as fast.
_MANY_COLUMNS, _ROWS_PER_COLUMN = 100, 20
# The curvature that ties scores and slacks to their last values, per unit of a row's capacity.
# These and the settings below took the least time on standardised data, and affect only the time.
_SCORE_STIFFNESS, _SLACK_STIFFNESS = 5.0, 10.0
# Each step moves the slacks' centre this many times, with this many passes over the pairs for each.
_ROUNDS, _PASSES = 3, 3
# Over-relaxation; the method converges for any value between 0 and 2.
_RELAXATION = 1.7
# Steps between searches of all pairs, and between measurements of the gap.
_SWEEP_EVERY, _CHECK_EVERY = 3, 10
# Most solves take under half of this. Past it the simplex is the faster way on.
_MAX_STEPS = 500


def suits(problem: Problem) -> bool:
    """Whether splitting is clearly faster than the simplex on a problem of this shape."""
    n, d = problem.X.shape
    return bool(d >= _MANY_COLUMNS and n <= _ROWS_PER_COLUMN * d)


class Splitting:
    """The method's state, which carries over from one cost to the next."""

    def __init__(self, problem: Problem, checkpoint: Callable[[], None]) -> None:
        weights = problem.weights
        X = problem.X - weights @ problem.X / weights.sum()
        rooted = X * np.sqrt(weights)[:, None]
        # On the principal axes, the ridge regression at any cost is a rescaling.
        variances, self.axes = np.linalg.eigh(rooted.T @ rooted)
        self.variances = np.maximum(variances, 0)
        self.problem, self.checkpoint = replace(problem, X=X @ self.axes), checkpoint
        self.projection = Projection(
            problem.y, weights, problem.power, problem.epsilon, _SCORE_STIFFNESS, _SLACK_STIFFNESS
        )
        self.target = np.zeros(len(weights))

    def point(self, C: float) -> tuple[Point, bool]:
        """A feasible point with its multipliers, and whether they prove it to be within `GAP`."""
        problem, projection, steps, near = self.problem, self.projection, 0, False
        X, weights = problem.X, problem.weights
        gain = 1 / (1 / (C * _SCORE_STIFFNESS) + self.variances)
        while not near and steps < _MAX_STEPS:
            for step in range(steps, steps + _CHECK_EVERY):
                self.checkpoint()
                moved = projection.project(self.target, _ROUNDS, _PASSES, step % _SWEEP_EVERY == 0)
                w = gain * ((weights * (2 * moved - self.target)) @ X)
                scores = X @ w
                self.target += _RELAXATION * (scores - moved)
            steps += _CHECK_EVERY
            slack, (pairs, shares) = projection.feasible_slack(scores), projection.working_set()
            gap = w @ w / 2 + C * (weights @ slack) - problem.dual_objective(C, pairs, C * shares)
            near = bool(gap < GAP * (w @ w) / 2)
        return Point(self.axes @ w, slack, pairs, C * shares, steps), near
