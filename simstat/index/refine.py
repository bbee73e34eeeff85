"""Semiparametric least squares: moving the index and a monotone spline together."""

from __future__ import annotations

from typing import NamedTuple

from simstat._types import Floats
from simstat.links import basis, criterion
from simstat.links.criterion import Curvature, Curve, Descent, Predictors, Target
from simstat.links.smoothing import Smoothed, smooth

#: Converged: the last step is under a thousandth of a standard error long.
TOLERANCE = 1e-6
# Knots and smoothing are chosen afresh while the direction turns by more radians than this.
_SETTLED_TURN = 0.1
_MAX_ROUNDS = 6


class Refined(NamedTuple):
    fit: Smoothed
    loss: float
    iterations: int
    converged: bool


def best_start(
    predictors: Predictors, target: Target, starts: list[Floats], smoothing: float | None
) -> Refined:
    """Take each start most of the way to its optimum, and keep the one that does best."""
    fits: list[Refined] = []
    for direction in starts:
        fit = _relink(predictors, target, direction, fits[0].fit.curve if fits else None, smoothing)
        if fits:
            # Huber losses can be compared only at one cutoff.
            fit = fit._replace(target=fits[0].fit.target)
        fits.append(_refined(fit, criterion.descend(predictors, fit.target, fit.curve, 3.0, 12), 0))
    # A later start must win by more than rounding, or the order of the rows could decide.
    return min(enumerate(fits), key=lambda e: e[1].loss + 1e-9 * e[0] * abs(e[1].loss))[1]


def refine(
    predictors: Predictors, target: Target, start: Refined, smoothing: float | None, maxiter: int
) -> Refined:
    """Alternate between choosing the link's knots and smoothing, and descending, to the end."""
    state = start
    for _ in range(_MAX_ROUNDS):
        before = state.fit.curve
        fit = _relink(predictors, target, before.direction, before, smoothing)
        budget = max(maxiter - state.iterations + start.iterations, 1)
        found = criterion.descend(
            predictors, fit.target, fit.curve, TOLERANCE, budget, curvature=Curvature.NEWTON
        )
        state = _refined(fit, found, state.iterations)
        turn = found.curve.direction - before.direction
        calmer = found.dispersion < 0.8 * found.first_dispersion
        if not found.converged or (turn @ turn < _SETTLED_TURN**2 and not calmer):
            break
    return state


def _relink(
    predictors: Predictors,
    target: Target,
    direction: Floats,
    previous: Curve | None,
    smoothing: float | None,
) -> Smoothed:
    t = predictors.index(direction)
    knots = basis.for_index(t, target.counts)
    fit = smooth(t, target, knots, smoothing, start=previous, spent=len(direction) - 1, tolerance=1)
    return fit._replace(curve=fit.curve._replace(direction=direction))


def _refined(fit: Smoothed, found: Descent, earlier: int) -> Refined:
    total = earlier + found.iterations
    return Refined(fit._replace(curve=found.curve), found.loss, total, found.converged)
