"""Fitting a penalised curve to a given index, with its smoothing chosen by REML."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from simstat._types import Floats
from simstat.families.base import Family
from simstat.families.gaussian import Gaussian
from simstat.links import criterion, newton
from simstat.links.basis import Basis
from simstat.links.criterion import Curvature, Curve, Quadratic
from simstat.links.data import Data

# Steps along a logarithmic scale.
_GRID = np.linspace(0, 1, 60)
# They run from a penalty that leaves the weakest bend almost whole to one that leaves the strongest
# a third of a percent. The floors serve where no row feels a bend.
_REACH, _FLOORS = np.array([0.01, 300]), (1e-10, 1e-6)
#: A curve of a given index is fitted to this many squared standard errors. Its loss is convex, so
#: this many steps are far more than it takes.
TOLERANCE, MAX_STEPS = 1e-8, 50
# This share of its diagonal keeps a matrix definite in spite of rounding.
_JITTER = 1e-12
# The choices settle in three or four rounds, or else go to and fro.
_MAX_ROUNDS = 12
# The smoothing is final once a step removes less than this share of the noise's variance. Until
# then a curve is fitted only to within the second share.
_SETTLED_GAIN, _INTERIM_GAIN = 0.05, 0.01


class Smoothed(NamedTuple):
    curve: Curve
    #: With any cutoff set from the residuals.
    family: Family
    #: The curve's effective degrees of freedom.
    df: float


def smooth(
    data: Data,
    basis: Basis,
    smoothing: float | None = None,
    *,
    start: Curve | None = None,
    index_df: float = 0,
    tolerance: float = TOLERANCE,
) -> Smoothed:
    """Fit a curve, alternating with the choice of smoothing and of Huber's cutoff.

    ``start`` is an earlier curve to begin from, and ``index_df`` the degrees of freedom that went
    into the index, by which its residuals are too small.
    """
    curve = Curve(basis, _starting_coef(basis, data, start), 0.0)
    df = 1.0
    for round_ in range(_MAX_ROUNDS):
        inflation = data.nobs / max(data.nobs - df - index_df, 1)
        if data.family.robust:
            sample = data.rows.sample()
            residuals = sample.y - curve.working(sample.X, sample.beyond)
            tuned = data.family.tuned(residuals, sample.sample_weight, inflation)
            data = replace(data, family=tuned)
        local = criterion.sums(data, curve, Curvature.GAUSS_NEWTON)
        known = data.family.two_valued
        dispersion = data.known_dispersion if known else local.dispersion * inflation
        chosen, df = _choose_smoothing(
            curve, with_mean_curvature(local, data, curve), dispersion, smoothing
        )
        curve = curve._replace(smoothing=chosen)
        step = newton.newton_step(curve, local, Curvature.GAUSS_NEWTON)
        # Choices made from residuals that this step barely changes are final.
        settled = step.promised < _SETTLED_GAIN * data.nobs * dispersion
        if data.family.quadratic:
            curve = newton.moved(curve, step)
        else:
            settled = settled and (round_ > 1 or start is not None)
            precision = (
                tolerance if settled or round_ == _MAX_ROUNDS - 1 else _INTERIM_GAIN * data.nobs
            )
            curve = newton.descend(data, curve, precision, MAX_STEPS).curve
        if settled:
            break
    return Smoothed(curve, data.family, df)


def _starting_coef(basis: Basis, data: Data, start: Curve | None) -> Floats:
    coef = np.zeros(basis.size)
    if start is not None and basis.size == 2:
        low, high = start(basis.breaks)
        coef[:] = low, max(high - low, 0)
    elif start is not None:
        # A spline stays close to its control points, which sit near the breaks.
        at = np.linspace(-1, len(basis.breaks), basis.size)
        at[1], at[-2] = 1 / 3, len(basis.breaks) - 4 / 3
        control = start(np.interp(at, np.arange(len(basis.breaks)), basis.breaks))
        coef[0], coef[1:] = control[0], np.diff(control)
        if basis.monotone:
            coef[1:] = np.maximum(coef[1:], 0)
    elif not data.family.identity:
        coef[0] = data.family.working(data.mean(lambda block: block.y))
        if data.beyond_link:
            coef[0] -= data.family.working(data.mean(lambda b: data.family.mean(b.beyond.offset)))
    return coef


def with_mean_curvature(local: Quadratic, data: Data, curve: Curve) -> Quadratic:
    """Under a robust loss, give every row the average curvature.

    An outlier has next to none, so fitting it would otherwise seem to be worth any roughness.
    """
    if (share := data.family.mean_curvature) is None:
        return local
    squared = criterion.sums(replace(data, family=Gaussian()), curve, Curvature.NEWTON)
    return local._replace(hessian=share * squared.hessian)


def _choose_smoothing(
    curve: Curve, local: Quadratic, dispersion: float, fixed: float | None
) -> tuple[float, float]:
    """The smoothing that maximises the restricted likelihood of the local quadratic model.

    Returns it, or ``fixed`` if that is given, with the degrees of freedom it leaves.
    """
    gram, penalty = local.hessian, curve.basis.penalty
    if len(gram) == 2:
        return 0.0, 2.0
    unit, share, vectors = diagonalise(gram, penalty)
    ratio = share / (1 - share)
    if fixed is None:
        low, high = np.maximum(_REACH * ratio[[0, -1]], _FLOORS)
        grid = low * (high / low) ** _GRID
        signal = ((local.score + gram @ curve.coef) @ vectors) ** 2 / (1 - share)
        total = ratio + grid[:, None]
        score = (np.log(total / grid[:, None]) - signal / (dispersion * total)).sum(axis=1)
        fixed = unit * grid[score.argmin()]
    return fixed, 2 + float((ratio / (ratio + fixed / unit + 1e-300)).sum())


def diagonalise(gram: Floats, penalty: Floats) -> tuple[float, Floats, Floats]:
    """Coordinates in which ``gram`` is diag(share) and ``unit * penalty`` is diag(1 - share).

    Returns the unit, the shares and the vectors, without the two that span the straight lines.
    """
    unit = gram.trace() / penalty.trace()
    both = gram + unit * penalty
    both.reshape(-1)[:: len(both) + 1] *= 1 + _JITTER
    both[-1, -1] += _JITTER * gram[0, 0]
    share, vectors, _ = lapack.dsygv(gram, both)
    return unit, np.clip(share[:-2], 0, 1 - _JITTER), vectors[:, :-2]
