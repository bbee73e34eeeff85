"""The gradients behind normalised coefficients, and behind their tests of zero."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from simstat._types import Floats
from simstat.links import criterion
from simstat.links.criterion import Curve
from simstat.links.data import Data
from simstat.links.layout import Layout
from simstat.sums.rows import Block, Sums


def divisor_gradient(coef: Floats, rule: str | int, layout: Layout) -> Floats:
    """In the joint parameters, the gradient of the log of what normalises ``coef``.

    ``rule`` is "sd", "norm" or a column's position.
    """
    gradient = layout.join(sd=rule == "sd")
    if isinstance(rule, int):
        gradient[rule] = 1 / coef[rule]
    elif rule == "norm":
        gradient[: len(coef)] = coef / (coef @ coef)
    return gradient


def rescaling(coef: Floats, log_gradient: Floats) -> Floats:
    """The Jacobian of ``coef`` times a factor that is one at the estimate."""
    return np.eye(len(coef), len(log_gradient)) + np.outer(coef, log_gradient)


def divisor(coef: Floats, rule: str | int) -> float:
    return float(np.linalg.norm(coef) if rule == "norm" else abs(coef[int(rule)]))


class Slope(NamedTuple):
    """The mean's average slope. The index coefficients times it are free of any normalisation."""

    value: float
    #: Of its log, in the joint parameters.
    gradient: Floats
    #: The relative variance that it has as a sample mean.
    sampling_variance: float


def average_slope(data: Data, curve: Curve, layout: Layout) -> Slope | None:
    """Over the rows as they were sampled; None if the link is flat.

    A link that may fall has the average size of its slope. That of a straight link, and one with
    terms added to it, is taken on the working scale, as a GLM's coefficients are.
    """
    knots, centre = curve.basis, data.whitening.centre
    on_working_scale = data.family.identity or knots.size == 2 or data.beyond_link

    def sums(block: Block) -> Sums:
        t, working, curve_slopes, bends = criterion.spline(data, curve, block).values()
        # Each row's slope is the mean's in the working value times the curve's in the index.
        factor: Any = 1.0 if knots.monotone else np.sign(curve_slopes)
        weight, by_link, by_index = block.sample_weight, np.zeros(1), np.zeros(1)
        if not on_working_scale:
            by_value = weight * factor * data.family.mean_bend(working) * curve_slopes
            by_link, by_index = knots.weighted_sums(t, by_value), by_value * curve_slopes
            factor = factor * data.family.mean_slope(working)
        slopes, by_slope = factor * curve_slopes, weight * factor
        by_index = by_index + by_slope * bends
        return (
            np.array([slopes * block.weights, block.weights]).T,
            slopes @ weight,
            by_index.dot(block.X) - by_index.sum() * centre,
            by_link + knots.weighted_sums(t, by_slope, slope=True),
        )

    meat, total, by_index, by_link = data.sandwich_sums(sums, 2)
    if not total > 0:
        return None
    gradient = layout.join(index=by_index, link=by_link) / total
    relative = np.array([1 / total, -1 / data.nobs])
    return Slope(total / data.nobs, gradient, max(relative @ meat.total(1) @ relative, 0.0))
