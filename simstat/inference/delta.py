"""The delta method: normalised coefficients, predictions, the link's band and marginal effects."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from simstat._types import Change, Floats
from simstat.index.estimate import Estimate
from simstat.sums import moments
from simstat.sums.sandwich import Covariance, Meat

# Central differences over this step in the standardised index are good to about 1e-9.
_STEP = 1e-5


def normalised(coef: Floats, cov: Floats, rule: str | int) -> tuple[Floats, float]:
    """The covariance of ``coef`` over its divisor, and that divisor's relative standard error.

    ``rule`` is "sd", "norm" or a column's position, and ``cov`` is the joint covariance.
    """
    d = len(coef)
    jacobian = np.column_stack([np.eye(d), -coef])
    used = np.r_[:d, -1]
    unit_sd = jacobian @ cov[np.ix_(used, used)] @ jacobian.T
    if rule == "sd":
        return unit_sd, 0.0
    size = divisor(coef, rule)
    pull = coef / size**2 if rule == "norm" else np.eye(d)[int(rule)] / coef[int(rule)]
    jacobian = (np.eye(d) - np.outer(coef, pull)) / size
    return jacobian @ unit_sd @ jacobian.T, float(np.sqrt(abs(pull @ unit_sd @ pull)))


def divisor(coef: Floats, rule: str | int) -> float:
    return float(np.linalg.norm(coef) if rule == "norm" else abs(coef[int(rule)]))


def curve_errors(estimate: Estimate, cov: Floats, t: Floats, X: Floats | None = None) -> Floats:
    """Standard errors of the link on its working scale.

    With ``X`` they are for the mean at those rows, whose index is ``t``. Without, they are for
    the link at ``t`` standard deviations from the mean index, whatever the true index is.
    """
    curve, d = estimate.curve, len(estimate.coef)
    block = cov[d:, d:] if X is None else cov[:-2, :-2]
    errors = np.empty(len(t))
    for rows in moments.blocks(len(t), len(block)):
        slope, functions = curve(t[rows], slope=True)[:, None], curve.basis.matrix(t[rows])
        if X is None:
            gradient = np.hstack([functions, slope, slope * t[rows, None]])
        else:
            gradient = np.hstack([slope * (X[rows] - estimate.centre), functions])
        errors[rows] = np.einsum("ij,ij->i", gradient @ block, gradient)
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
    weight = np.ones(n) if weights is None else weights.copy()
    weight /= weight.sum() if counts is None else weight @ counts
    share = weight if counts is None else weight * counts

    def shift(high: Floats, low: Floats) -> _Shift:
        means, slopes, spline = [], [], np.zeros(basis.size)
        for sign, at in ((1, high), (-1, low)):
            value, slope = link.working(at, slope=True)
            response = share * link.sensitivity(value)
            means.append(link.respond(value))
            slopes.append(response * slope)
            for rows in moments.blocks(n, basis.size):
                spline += sign * response[rows] @ basis.matrix(at[rows])
        net = slopes[0] - slopes[1]
        index = sum(net[rows] @ (X[rows] - estimate.centre) for rows in moments.blocks(*X.shape))
        gradient = np.r_[index, spline, net.sum() if n == 1 else 0, 0]
        return _Shift(means[0] - means[1], gradient, (slopes[0], slopes[1]))

    def sampling_variance(change: Floats) -> float:
        if n == 1:
            return 0.0
        meat = Meat(covariance, counts, 1)
        meat.add((weight * (change - share @ change))[:, None], slice(0, n))
        return max(float(meat.total(1)[0, 0]), 0.0)

    @cache
    def unit_slope() -> tuple[_Shift, float]:
        moved = shift(t + _STEP, t - _STEP)
        return moved, sampling_variance(moved.change)

    found = []
    for _, columns, high, low in changes:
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
                moved, scale = shift(t + step * rate, t - step * rate), 1 / (2 * step)
                variance = sampling_variance(moved.change)
            slope = (moved.slopes[0] + moved.slopes[1]) / 2
            direct = slope @ high if len(high) > 1 else slope.sum() * high[0]
        gradient = scale * moved.gradient
        gradient[columns] += direct
        found.append((scale * (share @ moved.change), gradient, scale**2 * variance))
    values, gradients, variances = zip(*found, strict=True)
    return np.array(values), np.array(gradients), np.array(variances)
