"""The joint covariance of the index and the link, by the sandwich or by the bootstrap.

Everything reported later is a function of one parameter vector: the index coefficients, the
link's spline coefficients, and the mean and standard deviation of the index. The last two are
sample moments that fix the normalisation, and they too vary from sample to sample.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, lapack

from simstat import moments
from simstat._core import passes
from simstat._types import Bools, Floats
from simstat.inference.sandwich import Covariance, Meat
from simstat.links import criterion
from simstat.links.criterion import Curvature, Curve, Family, Predictors, Target

# A row with this much leverage fits itself, so its residual says nothing about the noise.
_SELF_FITTED = 1 - 1e-4
# A coefficient is unsupported when this share of its variance comes from rows that carry no
# information about the noise.
_UNSUPPORTED_SHARE = 0.1


@dataclass(frozen=True)
class Uncertainty:
    #: Of (coefficients, spline coefficients, index mean, index deviation), all on the
    #: standardised index. The spline's block is empty if the link has no such form.
    cov: Floats
    #: The coefficients that rest on a single row, or on a perfectly predicted group.
    unsupported: Bools


def jacobian_blocks(
    predictors: Predictors, target: Target, curve: Curve
) -> Iterator[tuple[slice, Floats, Floats, Floats, Floats]]:
    """Per block of rows: the index, the curve's Jacobian, and the loss's score and curvature."""
    d = len(curve.direction)
    for rows in moments.blocks(len(target.y), d + curve.basis.size):
        Z = predictors.whitened(rows)
        t = Z @ curve.direction
        functions = curve.basis.matrix(t)
        Z *= curve(t, slope=True)[:, None]
        _, score, curvature = passes.row_losses(
            target.family, target.cutoff, target.y[rows], functions @ curve.coef
        )
        yield rows, t, np.hstack([Z, functions]), score, curvature


def sandwich(
    predictors: Predictors,
    target: Target,
    curve: Curve,
    sampling_weights: Floats | None,
    covariance: Covariance,
) -> Uncertainty:
    """The sandwich with the full Hessian as its bread, which stays valid if the model is wrong."""
    d, size = len(curve.direction), len(curve.direction) + curve.basis.size
    tangent = np.eye(size)
    tangent[:d, :d] -= np.outer(curve.direction, curve.direction)
    local = criterion.sums(predictors, target, curve, Curvature.GAUSS_NEWTON)
    safe = criterion.penalised(curve, local, Curvature.GAUSS_NEWTON)[1]
    hat = tangent @ criterion.inverse(safe) @ tangent
    exact = criterion.sums(predictors, target, curve, Curvature.NEWTON)
    bread = tangent @ _bread(curve, criterion.penalised(curve, exact, Curvature.NEWTON)[1], safe)
    fitted = float(np.sum(hat * local.hessian))

    # Clustered residuals are shrunk by the fit as much as independent ones, so they too are
    # restored by their leverage, in place of the degrees-of-freedom factor.
    restored = bool(covariance.groups) and covariance.use_correction
    power = 1.0 if restored else covariance.leverage_power
    meat = Meat(covariance, target.counts, size + 2)
    blind = np.zeros(len(predictors.centre))
    for rows, t, jacobian, score, curvature in jacobian_blocks(predictors, target, curve):
        weight = 1.0 if target.weights is None else target.weights[rows]
        pull = jacobian @ hat
        leverage = weight * curvature * np.einsum("ij,ij->i", pull, jacobian)
        score *= weight / np.maximum(1 - leverage, 1 - _SELF_FITTED) ** power
        if (alone := leverage > _SELF_FITTED).any():
            typical = np.sqrt(local.dispersion * weight * curvature)[alone]
            score[alone] = typical
            blind += ((typical[:, None] * pull[alone, :d] @ predictors.whitener.T) ** 2).sum(axis=0)
        scores = np.empty((len(t), size + 2))
        np.multiply(jacobian, score[:, None], out=scores[:, :size])
        share = (1.0 if sampling_weights is None else sampling_weights[rows]) / target.nobs
        scores[:, size], scores[:, size + 1] = share * t, share * (t * t - 1) / 2
        meat.add(scores, rows)
    middle = meat.total(1 if restored else fitted)
    # Smoothing bias is as real as noise: the penalty enters as the prior that it stands for.
    middle[d:size, d:size] += local.dispersion * curve.smoothing * curve.basis.penalty

    to_columns = block_diag(predictors.whitener @ bread[:d], np.eye(2))
    to_columns = np.insert(to_columns, [-2], np.pad(bread[d:], ((0, 0), (0, 2))), axis=0)
    cov = _nonnegative(to_columns @ middle @ to_columns.T, len(covariance.groups) > 1)
    # Errors in the direction also shorten its projection on the truth. That is of second order,
    # but it is most of the error in a coefficient that dominates the index.
    errors = bread[:d] @ middle[:size, :size] @ bread[:d].T
    cov[-1, -1] += errors.trace() ** 2 / 4 + np.sum(errors * errors) / 2

    variance = cov.diagonal()[: len(blind)]
    unsupported = blind > _UNSUPPORTED_SHARE * variance
    if target.family is Family.BINOMIAL:
        # Where the classes separate, the residuals vanish and take the sandwich with them.
        expected = np.einsum("ij,ij->i", predictors.whitener @ hat[:d, :d], predictors.whitener)
        unsupported |= variance < _UNSUPPORTED_SHARE * local.dispersion * expected
    return Uncertainty(cov, unsupported)


def _bread(curve: Curve, exact: Floats, safe: Floats) -> Floats:
    """The inverse of the exact Hessian, or of Gauss-Newton's where that is not a minimum's."""
    return criterion.inverse(safe if lapack.dpotrf(exact - 0.25 * safe)[1] else exact)


def _nonnegative(cov: Floats, two_way: bool) -> Floats:
    """Two-way clustering subtracts, so it can leave negative eigenvalues; they become zero."""
    if not two_way:
        return (cov + cov.T) / 2
    root = np.sqrt(np.abs(cov.diagonal())) + 1e-150
    values, vectors = np.linalg.eigh(cov / np.outer(root, root))
    vectors *= root[:, None]
    return (vectors * np.maximum(values, 0)) @ vectors.T
