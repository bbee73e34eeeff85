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
# Under a wrong model weighting changes what is estimated; it is dropped on this much evidence.
_CONTRAST_LEVEL = 0.01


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
    predictors: Predictors,
    pilot: tuple[Predictors, Target],
    plain: Refined,
    smoothing: float | None,
    maxiter: int,
) -> tuple[Refined, str]:
    """Refit with inverse-variance weights, if the variance varies and the two fits agree."""
    target, curve = plain.fit.target, plain.fit.curve
    enough = target.nobs >= _WEIGHTING_ROWS * (len(curve.direction) + plain.fit.df)
    if target.family is not Family.SQUARED or not plain.converged or not enough:
        return plain, "none"
    # The variance is a smooth curve of one variable, which the pilot rows are enough to find.
    t = pilot[0].index(curve.direction)
    scale, pvalue = noise_scale(t, pilot[1].y - curve(t), pilot[1])
    if pvalue > _WEIGHTING_LEVEL:
        return plain, "none"
    precision = np.exp(-2 * scale(np.clip(predictors.index(curve.direction), t.min(), t.max())))
    precision /= moments.mean(precision, target.mass)
    weights = precision if target.weights is None else precision * target.weights
    weighted = refine(predictors, replace(target, weights=weights), plain, smoothing, maxiter)

    if weighted.converged and _contrast(predictors, plain, weighted, precision) > _CONTRAST_LEVEL:
        return weighted, "used"
    return plain, "rejected"


def _contrast(
    predictors: Predictors, plain: Refined, weighted: Refined, precision: Floats
) -> float:
    """The p-value of a Hausman contrast: under a correct model the two directions agree.

    Their distance is measured by what it costs in squared error, which is the harm at stake.
    """
    curve, target = weighted.fit.curve, plain.fit.target
    d, base = len(curve.direction), 1.0 if target.weights is None else target.weights
    tangent = np.eye(d) - np.outer(curve.direction, curve.direction)
    safe = Curvature.GAUSS_NEWTON

    def total(power: float, curvature: Curvature) -> criterion.Sums:
        powered = replace(target, weights=base * precision**power)
        return criterion.sums(predictors, powered, curve, curvature)

    def bread(power: float) -> Floats:
        hessian = criterion.penalised(curve, total(power, safe), safe)[1]
        inverse = criterion.inverse(hessian)[:d]
        inverse[:, :d] = inverse[:, :d] @ tangent
        return tangent @ inverse

    first, second = bread(0), bread(1)
    meats = [total(power, Curvature.SQUARED_SCORES).hessian for power in (0, 0.5, 1)]
    variance = first @ meats[0] @ first.T + second @ meats[2] @ second.T
    variance -= (cross := first @ meats[1] @ second.T) + cross.T
    radial = np.outer(curve.direction, curve.direction) * first.trace()
    cost = tangent @ criterion.inverse(first[:, :d] + radial) @ tangent
    gap, spread = plain.fit.curve.direction - curve.direction, cost @ variance
    # Satterthwaite's approximation to a weighted sum of chi-squares.
    mean, half_variance = spread.trace(), np.sum(spread * spread.T)
    if not half_variance > 0:
        return 1.0
    return float(chdtrc(mean**2 / half_variance, gap @ cost @ gap * mean / half_variance))
