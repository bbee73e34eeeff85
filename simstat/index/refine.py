"""Semiparametric least squares: moving the index and a monotone spline together."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from simstat import moments
from simstat._types import Floats
from simstat.links import basis, criterion
from simstat.links.criterion import Curvature, Curve, Descent, Family, Predictors, Target
from simstat.links.smoothing import Smoothed, smooth

#: Converged: the last step is under a thousandth of a standard error long.
TOLERANCE = 1e-6
# Knots and smoothing are chosen afresh while the direction turns by more radians than this.
_SETTLED_TURN = 0.1
_MAX_ROUNDS = 6
# Weighting needs this much evidence that the variance varies, and this many rows per parameter.
_WEIGHTING_LEVEL, _WEIGHTING_ROWS = 1e-3, 10
# Under a correct model, weighting raises the unweighted squared error by less than that error's
# own optimism on average. A rise of several times as much says the two fits disagree.
_CONTRAST_LIMIT = 3.0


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


def noise_scale(t: Floats, residuals: Floats, target: Target) -> tuple[Curve, float]:
    """The log of the mean absolute residual as a curve of the index, and a test that it is flat."""
    size = np.abs(residuals)
    # The floor bounds the weights where the fit is all but exact.
    size += 0.03 * moments.mean(size, target.mass) + 1e-9
    sizes = Target(size, target.weights, target.counts, Family.SCALE)
    breaks = moments.quantiles(t, target.counts, np.array([0.0, 0.05, 0.25, 0.5, 0.75, 0.95, 1.0]))
    knots = replace(basis.from_breaks(basis.spaced(breaks)), monotone=False)
    fit = smooth(t, sizes, knots, tolerance=1)
    there = criterion.sums(t, sizes, fit.curve, Curvature.GAUSS_NEWTON)
    flat = sizes.nobs * (1 + np.log(moments.mean(size, sizes.mass)))
    return fit.curve, float(chdtrc(fit.df - 1, max(2 * (flat - there.loss) / there.dispersion, 0)))


def reweight(
    predictors: Predictors, plain: Refined, smoothing: float | None, maxiter: int
) -> tuple[Refined, str]:
    """Refit with inverse-variance weights, if the variance varies and the two fits agree."""
    target, curve = plain.fit.target, plain.fit.curve
    enough = target.nobs >= _WEIGHTING_ROWS * (len(curve.direction) + plain.fit.df)
    if target.family is not Family.SQUARED or not plain.converged or not enough:
        return plain, "none"
    precision = _precision(predictors, target, curve)
    if precision is None:
        return plain, "none"
    weights = precision if target.weights is None else precision * target.weights
    weighted = refine(predictors, replace(target, weights=weights), plain, smoothing, maxiter)

    local = criterion.sums(predictors, target, curve, Curvature.GAUSS_NEWTON)
    hessian = criterion.penalised(curve, local, Curvature.GAUSS_NEWTON)[1]
    meat = criterion.sums(predictors, target, curve, Curvature.SQUARED_SCORES).hessian
    d = len(curve.direction)
    meat[:d] -= np.outer(curve.direction, curve.direction @ meat[:d])
    optimism = np.sum(criterion.inverse(hessian) * meat)
    other = weighted.fit.curve
    loss = criterion.sums(predictors.index(other.direction), target, other, Curvature.NEWTON).loss
    if weighted.converged and 2 * (loss - local.loss) <= _CONTRAST_LIMIT * optimism:
        return weighted, "used"
    return plain, "rejected"


def _precision(predictors: Predictors, target: Target, curve: Curve) -> Floats | None:
    """Inverse variances averaging one, or None if the variance may well be constant."""
    t = predictors.index(curve.direction)
    scale, pvalue = noise_scale(t, target.y - curve(t), target)
    if pvalue > _WEIGHTING_LEVEL:
        return None
    precision = np.exp(-2 * scale(t))
    return precision / moments.mean(precision, target.mass)
