"""The delta method: normalised coefficients, predictions, the link's band and marginal effects."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from simstat._types import Change, Floats
from simstat.families.gaussian import Gaussian
from simstat.index.estimate import Estimate
from simstat.links.criterion import Curve
from simstat.links.data import Data
from simstat.links.layout import Layout
from simstat.sums import moments
from simstat.sums.rows import Block, Sums
from simstat.sums.sandwich import Covariance, variance_of_sum

# Central differences over this step in the standardised index are good to about 1e-9.
_STEP = 1e-5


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
    family = Gaussian() if knots.size == 2 or data.beyond_link else data.family

    def sums(block: Block) -> Sums:
        t = curve.project(data, block)
        working, curve_slopes = curve(t), curve(t, slope=True)
        sign = 1 if knots.monotone else np.sign(curve_slopes)
        # Each row's slope is the mean's in the working value times the curve's in the index.
        mean_slopes, weight = sign * family.mean_slope(working), block.sample_weight
        slopes, by_slope = mean_slopes * curve_slopes, weight * mean_slopes
        by_value = weight * sign * family.mean_bend(working) * curve_slopes
        by_index = by_slope * knots.second_derivative(curve.coef, t) + by_value * curve_slopes
        return (
            np.column_stack([slopes * block.weights, block.weights]),
            slopes @ weight,
            by_index @ block.X - by_index.sum() * centre,
            knots.weighted_sums(t, by_value) + knots.weighted_sums(t, by_slope, slope=True),
        )

    meat, total, by_index, by_link = data.sandwich_sums(sums, 2)
    if not total > 0:
        return None
    gradient = layout.join(index=by_index, link=by_link) / total
    relative = np.array([1 / total, -1 / data.nobs])
    return Slope(total / data.nobs, gradient, max(relative @ meat.total(1) @ relative, 0.0))


def curve_errors(estimate: Estimate, cov: Floats, t: Floats, X: Floats | None = None) -> Floats:
    """Standard errors of the link on its working scale.

    With ``X`` they are for the mean at those rows, whose index is ``t``. Without, they are for
    the link at ``t`` standard deviations from the mean index, whatever the true index is.
    """
    curve, layout = estimate.curve, estimate.layout
    errors = np.empty(len(t))
    for rows in moments.blocks(len(t), layout.size):
        slope = curve(t[rows], slope=True)[:, None]
        if X is None:
            moves = {"mean": slope, "sd": slope * t[rows, None]}
        else:
            moves = {"index": slope * (X[rows] - estimate.centre)}
        gradient = layout.join((len(slope),), link=curve.basis.matrix(t[rows]), **moves)
        errors[rows] = np.einsum("ij,ij->i", gradient @ cov, gradient)
    return np.sqrt(np.maximum(errors, 0))


class _Shift(NamedTuple):
    """The change in each row's mean between two index values, and what its average depends on."""

    change: Floats
    gradient: Floats
    #: Each row's share times the link's slope, at the higher and at the lower value.
    slopes: tuple[Floats, Floats]


def effects(
    estimate: Estimate,
    X: Floats,
    changes: Iterable[Change],
    weights: Floats | None,
    counts: Floats | None,
    covariance: Covariance,
) -> tuple[Floats, Floats, Floats]:
    """Effects averaged over the rows of ``X``.

    Returns them, their gradients in the joint parameters, and the variance that each owes to
    the rows being a sample. A single row is taken to be the sample mean.
    """
    link, basis, n = estimate.link, estimate.curve.basis, len(X)
    t = estimate.index(X)
    fitted = link.working(t)[0]
    weight = np.ones(n) if weights is None else weights.copy()
    weight /= weight.sum() if counts is None else weight @ counts
    share = weight if counts is None else weight * counts

    def shift(high: Floats, low: Floats, around: Floats | None = None) -> _Shift:
        """A small step ``around`` an index is inside the support, or outside, at both ends."""
        means, slopes, spline = [], [], np.zeros(basis.size)
        for sign, at in ((1, high), (-1, low)):
            value, slope = link.working(at, slope=True)
            place = value if around is None else around
            response = share * link.sensitivity(value) * (link.supported(place) == place)
            means.append(link.respond(value))
            slopes.append(response * slope)
            spline += sign * basis.weighted_sums(at, response)
        net = slopes[0] - slopes[1]
        index = sum(net[rows] @ (X[rows] - estimate.centre) for rows in moments.blocks(*X.shape))
        gradient = estimate.layout.join(index=index, link=spline, mean=net.sum() if n == 1 else 0)
        return _Shift(means[0] - means[1], gradient, (slopes[0], slopes[1]))

    def sampling_variance(change: Floats) -> float:
        scores = weight * (change - share @ change)
        return 0.0 if n == 1 else variance_of_sum(scores, counts, covariance)

    @cache
    def unit_slope() -> tuple[_Shift, float]:
        moved = shift(t + _STEP, t - _STEP, fitted)
        return moved, sampling_variance(moved.change)

    found = []
    for change in changes:
        columns, high, low = change.columns, change.high, change.low
        coef = estimate.coef[columns]
        if low is not None:
            own = X[:, columns]
            moved = shift(t + (high - own) @ coef, t + (low - own) @ coef)
            scale, variance = 1.0, sampling_variance(moved.change)
            direct = moved.slopes[0] @ (high - own) - moved.slopes[1] @ (low - own)
        else:
            rate = high @ coef
            if len(high) == 1:
                # Every plain column's effect is a multiple of the link's average slope.
                (moved, variance), scale = unit_slope(), rate[0] / (2 * _STEP)
            else:
                step = _STEP / (np.abs(rate).mean() or 1)
                moved, scale = shift(t + step * rate, t - step * rate, fitted), 1 / (2 * step)
                variance = sampling_variance(moved.change)
            slope = (moved.slopes[0] + moved.slopes[1]) / 2
            direct = slope @ high if len(high) > 1 else slope.sum() * high[0]
        gradient = scale * moved.gradient
        gradient[estimate.layout.index][columns] += direct
        found.append((scale * (share @ moved.change), gradient, scale**2 * variance))
    values, gradients, variances = zip(*found, strict=True)
    return np.array(values), np.array(gradients), np.array(variances)
