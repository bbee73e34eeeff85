"""Inverse-variance weights along the index."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from simstat._types import Floats
from simstat.families.gamma import Gamma
from simstat.links import basis, criterion
from simstat.links.criterion import REFIT, Curve, Predictors, Target
from simstat.links.smoothing import smooth
from simstat.sums import moments

# This share of the mean absolute residual is added to each, which bounds the weights where the
# fit is all but exact.
_FLOOR = 0.03
# The noise's scale has its knots at these quantiles of the index.
_KNOT_LEVELS = np.array([0.0, 0.05, 0.25, 0.5, 0.75, 0.95, 1.0])


def residual_sizes(residuals: Floats, target: Target) -> Target:
    size = np.abs(residuals)
    size += _FLOOR * moments.mean(size, target.sample_weight) + 1e-9
    return Target(size, target.weights, target.counts, Gamma())


def noise_scale(t: Floats, residuals: Floats, target: Target) -> Curve:
    """The log of the mean absolute residual, as a curve of the index."""
    breaks = moments.quantiles(t, target.counts, _KNOT_LEVELS)
    knots = replace(basis.from_breaks(basis.spaced(breaks)), monotone=False)
    return smooth(t, residual_sizes(residuals, target), knots, tolerance=1).curve


@dataclass(frozen=True)
class Weighting:
    """The unweighted fit, and the log of its residuals' scale along its index."""

    plain: Curve
    log_scale: Curve

    @classmethod
    def estimate(cls, predictors: Predictors, target: Target, plain: Curve) -> Weighting:
        t = predictors.index(plain.direction)
        return cls(plain, noise_scale(t, target.y - plain(t), target))

    def refit(self, predictors: Predictors, target: Target) -> Weighting:
        """Both stages on other rows, with the same knots and smoothing."""
        plain = criterion.descend(predictors, target, self.plain, *REFIT).curve
        t = predictors.index(plain.direction)
        sizes = residual_sizes(target.y - plain(t), target)
        return Weighting(plain, criterion.descend(t, sizes, self.log_scale, *REFIT).curve)

    def apply(self, predictors: Predictors, target: Target) -> Target:
        """``target`` with these weights too, scaled to average one."""
        precision = np.exp(-2 * self.log_scale(predictors.index(self.plain.direction)))
        precision /= moments.mean(precision, target.sample_weight)
        weights = precision if target.weights is None else precision * target.weights
        return replace(target, weights=weights)
