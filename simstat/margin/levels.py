"""Coarse-to-fine starts for the dual simplex.

From a cold start, most pivots only undo the swings of w and of the slacks that earlier ones caused.
So w is first estimated from a subsample, and the slacks from rows merged with their neighbours. The
simplex then solves a few easier problems, with w tied to its estimate and the slacks held up near
theirs, each looser than the one before. The last is the real problem, so nothing here can change
the answer.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from simstat._core.simplex import Simplex
from simstat._types import Floats, Ints
from simstat.margin.problem import Point, Problem

# Up to this many rows, or this many for each column, a cold start is as fast.
FEW_ROWS, FEW_PER_COLUMN = 250, 5
# A subsample takes one row in THINNING, and a merged row stands for MERGED rows.
THINNING, MERGED = 4, 5
# The last basis is the better start if the scores are expected to move less than this many
# row spacings, each a standard deviation over sqrt(n).
NEAR = 2.0
# For each easier problem, in units of the slacks' expected error: how far below their last values
# they may fall, and the violation at which to move on. The tie on w loosens as the first grows.
STAGES = [(1.8**k, 0.8**k) for k in range(6)]
# After those, the slacks are free and the tie on w is loosened by this factor at a time.
RELEASE = 8
# The first tie on w is loosened by this share over the loss's curvature, which counts as no less
# than LEAST_CURVATURE: a looser start only repeats the swings of a cold one.
FIRST_SHARE, LEAST_CURVATURE = 5, 250
# A share above this is as hard as the real problem.
LAST_SHARE = 0.5
# From a guess that is nearly right, the shares of the cost that the easier problems have, and the
# violation, in standard deviations of y to the loss's power, at which to move on.
GUESS_SHARES, GUESS_ENOUGH = (0.001, 0.01, 0.1, 0.3), 0.01
# A fixed matching has no w to release, and gains nothing from more stages than these.
MATCHING_STAGES = 3
# Rows are merged within strips of y, whose height makes the groups about square. The slacks that
# they give are then wrong by up to this many times their mean, over sqrt(n).
STRIP_HEIGHT, SLACK_ERROR = 0.7, 18


class Level:
    """The simplex on some rows, above a level for a subsample of them."""

    def __init__(self, problem: Problem, checkpoint: Callable[[], None]) -> None:
        self.problem, self.checkpoint = problem, checkpoint
        self.simplex = _simplex(problem, checkpoint)
        self.w: Floats | None = None  # at the last cost
        self.coarse: Level | None = None
        n, d = problem.X.shape
        if n > max(FEW_ROWS, FEW_PER_COLUMN * d):
            some = slice(THINNING // 2, n, THINNING)
            weights = problem.weights[some] * (problem.weights.sum() / problem.weights[some].sum())
            sample = replace(problem, X=problem.X[some], y=problem.y[some], weights=weights)
            self.coarse = Level(sample, checkpoint)

    def resume(self, pairs: Ints, multipliers: Floats, C: float) -> None:
        """Carry on from an earlier solution's active set, if it is feasible here."""
        if self.simplex.restore(pairs, multipliers, C):
            self.w = self.simplex.w
            if self.coarse is not None:
                self.coarse.solve(C, exact=False)

    def point(self, C: float, guess: Floats | None = None) -> Point:
        """The optimum at C, with slacks that are sure to be feasible."""
        before = self.simplex.pivots
        if guess is None:
            self.solve(C)
        else:
            self.finish(C, guess)
        pivots = self.simplex.pivots - before
        return Point(*self.simplex.feasible_point(), *self.simplex.active_set(), pivots)

    def solve(self, C: float, exact: bool = True) -> Floats:
        """w at the optimum or, if not `exact`, near enough to start a finer level."""
        enough = 0.0 if self.coarse is None else self.approach(C, self.coarse)
        self.simplex.solve(C, enough=0 if exact else enough)
        self.w = self.simplex.w
        return self.w

    def finish(self, C: float, guess: Floats) -> None:
        """Solve from a w that is nearly right, which takes the place of the coarser levels."""
        enough = GUESS_ENOUGH * self.problem.y.std() ** self.problem.power
        for share in GUESS_SHARES:
            self.simplex.solve(C * share, (1 - share) * guess, 0, enough)
        self.simplex.solve(C)
        self.w = self.simplex.w

    def approach(self, C: float, coarse: "Level") -> float:
        """Solve the easier problems, and return the violation at which the last was left."""
        problem, simplex = self.problem, self.simplex
        before, w = coarse.w, coarse.solve(C, exact=False)
        near = False
        if self.w is not None and before is not None:
            # The subsample's error is much the same at both costs.
            moves, w = problem.X @ (w - before), self.w + w - before
            near = moves.std() * np.sqrt(len(moves)) <= NEAR * (problem.X @ w).std()
        if near:
            slack = simplex.slack
        else:
            # The length of w is what a subsample gets most wrong, and merged rows get right.
            direction = w / (np.linalg.norm(w) or 1)
            line = Level(_merge(problem, problem.X @ direction), self.checkpoint)
            w = direction * line.solve(C, exact=False)
            slack = line.simplex.slack_for(problem.y, problem.X @ w)
            simplex.forget()

        # The cost times `share` with the anchor at (1 - share) w is the problem plus a multiple
        # of the squared distance from w. It starts about as curved as the loss is.
        curvature = C * problem.weights.sum() * problem.X.var(axis=0).mean()
        first = FIRST_SHARE / max(curvature * problem.y.std() ** problem.power, LEAST_CURVATURE)
        error = _expected_error(slack)
        for drop, enough in STAGES:
            share = min(first * drop, 1)
            floor = 0 if near else np.maximum(slack - drop * error, 0)
            simplex.solve(C * share, (1 - share) * w, floor, enough * error)
            w, slack = simplex.w, simplex.slack
        while (share := share * RELEASE) < LAST_SHARE:
            enough /= 2
            simplex.solve(C * share, (1 - share) * simplex.w, 0, enough * error)
        return enough * error


def match(
    problem: Problem, scores: Floats, checkpoint: Callable[[], None], counting: bool
) -> Simplex:
    """A simplex near the optimal matching for fixed scores, at a cost of 1."""
    n = len(scores)
    simplex = _simplex(replace(problem, X=np.empty((n, 0))), checkpoint, scores, counting)
    if n <= FEW_ROWS:
        simplex.solve(1)
        return simplex
    merged = _merge(problem, scores)
    slack = match(merged, merged.X[:, 0], checkpoint, counting).slack_for(problem.y, scores)
    error = _expected_error(slack)
    for drop, enough in STAGES[:MATCHING_STAGES]:
        simplex.solve(1, 0, np.maximum(slack - drop * error, 0), enough * error)
        slack = simplex.slack
    return simplex


def _merge(problem: Problem, scores: Floats) -> Problem:
    """The centres of small groups of neighbours in (y, score), with the score as their one column.

    Unlike a subsample, the groups keep every local excess or lack of rows, on which slacks depend.
    """
    n = len(scores)
    strip = MERGED * int(1 + STRIP_HEIGHT * np.sqrt(n / MERGED))
    order, starts = np.lexsort((scores, np.arange(n) // strip)), np.arange(0, n, MERGED)
    terms = problem.weights * np.array([np.ones(n), problem.y, scores])
    weights, y, centres = np.add.reduceat(terms[:, order], starts, axis=1)
    y, centres = y / weights, centres / weights
    by_y = y.argsort(kind="stable")
    return replace(problem, X=centres[by_y, None], y=y[by_y], weights=weights[by_y])


def _expected_error(slack: Floats) -> float:
    """A generous guess: neighbours in a plane of n rows are about 1 / sqrt(n) of it apart."""
    return float(SLACK_ERROR * max(slack.mean(), 0) / np.sqrt(len(slack)))


def _simplex(
    problem: Problem,
    checkpoint: Callable[[], None],
    scores: Floats | None = None,
    counting: bool = False,
) -> Simplex:
    loss = problem.power, problem.epsilon
    return Simplex(problem.X, problem.y, problem.weights, *loss, checkpoint, scores, counting)
