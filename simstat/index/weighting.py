"""Inverse-variance weights, where the variance varies and the model can bear them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from simstat._types import Floats
from simstat.index.refine import Refined, refine
from simstat.links import basis, criterion
from simstat.links.criterion import Curvature, Curve, Family, Predictors, Target
from simstat.links.smoothing import smooth
from simstat.sums import moments

# Weighting needs this much evidence that the variance varies, and this many rows per parameter.
_WEIGHTING_LEVEL, _WEIGHTING_ROWS = 1e-3, 10
# Under a wrong model weighting changes what is estimated; it is dropped on this much evidence.
_CONTRAST_LEVEL = 0.002
# Less evidence will do if it also raises the squared error by this many times what it would
# under a correct model, on average.
_DOUBT_LEVEL, _HARM_LIMIT = 0.05, 4.0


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

    pvalue = _contrast(predictors, plain, weighted, precision) if weighted.converged else 0.0
    if pvalue < _CONTRAST_LEVEL or (
        pvalue < _DOUBT_LEVEL and _harm(predictors, plain, weighted, precision) > _HARM_LIMIT
    ):
        return plain, "rejected"
    return weighted, "used"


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

    first, second = (criterion.tangent_inverse(curve, total(power, safe))[:d] for power in (0, 1))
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


def _harm(predictors: Predictors, plain: Refined, weighted: Refined, precision: Floats) -> float:
    """The rise in squared error, over the amount by which the plain fit's flatters it."""
    curve, target, other = plain.fit.curve, plain.fit.target, weighted.fit.curve
    local = criterion.sums(predictors, target, curve, Curvature.GAUSS_NEWTON)
    # The plain fit passes close to the noisiest rows, so their variance comes from the model.
    variance = 2 * weighted.loss / target.nobs / precision
    noisy = replace(target, weights=variance * (1 if target.weights is None else target.weights**2))
    meat = criterion.sums(predictors, noisy, curve, Curvature.GAUSS_NEWTON).hessian
    optimism = np.sum(criterion.tangent_inverse(curve, local) * meat)
    loss = criterion.sums(predictors.index(other.direction), target, other, Curvature.NEWTON).loss
    return float(2 * (loss - local.loss) / optimism)
