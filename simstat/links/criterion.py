"""The penalised criterion for a curve of an index, and the Newton descent that minimises it.

The same descent fits a curve to a given index and, when it is handed the predictors, moves the
index and the curve together. The parameters are the index direction, a unit vector in whitened
coordinates (empty for a given index), followed by the curve's coefficients.
"""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import nnls

from simstat._core import passes
from simstat._types import Floats
from simstat.links.basis import Basis
from simstat.links.data import Data
from simstat.sums.rows import Chunk, Sums

# With a standardised response, noise below this variance is rounding.
MIN_DISPERSION = 1e-14
# Gauss-Newton steps are the safer ones until the optimum is about this near, in squared
# standard errors per parameter; the exact Hessian then converges quadratically.
_NEWTON_RANGE = 3.0
# Where the model is wrong they never get that near, so after this many the exact one is tried.
_SAFE_STEPS = 8
# A step is cut by this factor until it gains this share of what it promised (Armijo), at most this
# many times under the exact Hessian, which may mislead, and under the safe one.
_CUT, _SUFFICIENT, _EXACT_CUTS, _SAFE_CUTS = 0.35, 1e-4, 4, 25
# The factor on the curvature of an increment that is pressed against zero. It stays there, so the
# model need not be convex in it.
_PRESSED = 100
#: The tolerance and the most steps for a refit that only serves to measure an error.
REFIT = (1e-2, 100)
_HANKEL = np.add.outer(np.arange(4), np.arange(4))
_NO_DIRECTION = np.empty(0)


class Curvature(IntEnum):
    GAUSS_NEWTON = 0
    NEWTON = 1
    SQUARED_SCORES = 2


class Curve(NamedTuple):
    basis: Basis
    coef: Floats
    #: The weight of the roughness penalty.
    smoothing: float
    direction: Floats = _NO_DIRECTION
    #: The coefficients of the whitened columns outside the link, and any absorbed effects.
    outside: Floats = _NO_DIRECTION
    effects: Floats = _NO_DIRECTION

    def __call__(self, index: Floats, *, slope: bool = False) -> Floats:
        return self.basis.curve(self.coef, index, slope=slope)

    @property
    def link(self) -> Curve:
        """The curve alone, to be fitted to a given index."""
        return self._replace(direction=_NO_DIRECTION)


class Quadratic(NamedTuple):
    """The unpenalised loss, its score (minus its gradient), and a curvature matrix."""

    loss: float
    score: Floats
    hessian: Floats
    #: The variance of the scores over their curvature: the noise variance, for squared loss.
    dispersion: float


class Descent(NamedTuple):
    curve: Curve
    loss: float
    #: How far the loss fell.
    gain: float
    dispersion: float
    iterations: int
    converged: bool


class Linearised(NamedTuple):
    """For some rows: the index, the curve's Jacobian, and the loss's score and curvature."""

    t: Floats
    jacobian: Floats
    score: Floats
    curvature: Floats


def sums(data: Data, curve: Curve, curvature: Curvature) -> Quadratic:
    """One pass over the rows. The direction is a parameter too, unless ``data`` holds an index."""
    table, family, whitening = curve.basis.table, data.family, data.maybe_whitening
    pieces, coef = table @ curve.coef, whitening and whitening.whitener @ curve.direction

    def in_chunk(chunk: Chunk) -> Sums:
        source: tuple[Any, Any, Any, Any] = (
            (chunk.X, whitening.centre, coef, None) if whitening else (None, None, None, chunk.X)
        )
        given = None
        if family.kernel is None:
            index = whitening.project(chunk.X, curve.direction) if whitening else chunk.X
            given = family.loss(chunk.y, curve(index)).T.ravel()
        rows, loss = (
            (chunk.y, chunk.weights, chunk.counts),
            (family.kernel or 0, family.cutoff, given),
        )
        totals, *others = passes.accumulate(
            *source, *rows, curve.basis.breaks, pieces, *loss, curvature
        )
        return *totals, *others

    loss, squares, information, by_piece, cross, outer = data.rows.total(in_chunk)
    flat = table.reshape(-1, table.shape[2])
    score = by_piece[:, 8:].ravel() @ flat
    hessian = flat.T @ (by_piece[:, _HANKEL] @ table).reshape(flat.shape)
    if whitening:
        whitener, d = whitening.whitener, len(curve.direction)
        joint = np.empty((d + len(score),) * 2)
        joint[:d, :d] = whitener.T @ outer[:, :-1] @ whitener
        joint[d:, :d] = flat.T @ cross @ whitener
        joint[:d, d:] = joint[d:, :d].T
        joint[d:, d:] = hessian
        score, hessian = np.concatenate([outer[:, -1] @ whitener, score]), joint
    return Quadratic(loss, score, hessian, max(squares / max(information, 1e-300), MIN_DISPERSION))


def linearise(data: Data, curve: Curve, X: Floats, y: Floats) -> Linearised:
    Z = data.whitening.apply(X)
    t = Z @ curve.direction
    functions = curve.basis.matrix(t)
    Z *= curve(t, slope=True)[:, None]
    _, score, curvature = data.family.loss(y, functions @ curve.coef)
    return Linearised(t, np.hstack([Z, functions]), score, curvature)


def penalised(curve: Curve, local: Quadratic, curvature: Curvature) -> tuple[Floats, Floats]:
    """The score and Hessian with the penalty, for moves that keep the direction's length."""
    d, w = len(curve.direction), curve.direction
    penalty = curve.smoothing * curve.basis.penalty
    score, hessian = local.score.copy(), local.hessian.copy()
    score[d:] -= penalty @ curve.coef
    hessian[d:, d:] += penalty
    if d:
        radial = w @ score[:d]
        score[:d] -= radial * w
        stiffness = max(abs(hessian[:d, :d].trace()) / d, local.dispersion)
        if curvature is Curvature.NEWTON:
            # Staying on the sphere bends the path, which adds to the curvature along it.
            hessian[range(d), range(d)] += radial
        hessian[:d] -= np.outer(w, w @ hessian[:d])
        hessian[:, :d] -= np.outer(hessian[:, :d] @ w, w)
        # Nothing pushes along the direction itself; any stiffness there keeps it invertible.
        hessian[:d, :d] += stiffness * np.outer(w, w)
    return score, hessian


def inverse_root(matrix: Floats) -> Floats:
    """R such that RR' inverts a positive semidefinite matrix where it can, whatever its scales."""
    root = np.sqrt(np.abs(matrix.diagonal())) + 1e-150
    values, vectors = np.linalg.eigh(matrix / np.outer(root, root))
    keep = values > 1e-13 * values[-1]
    return vectors[:, keep] / np.sqrt(values[keep]) / root[:, None]


def inverse(matrix: Floats) -> Floats:
    root = inverse_root(matrix)
    return root @ root.T


def tangent_root(curve: Curve, local: Quadratic) -> Floats:
    """The inverse root of Gauss-Newton's Hessian, among moves that keep the direction's length."""
    d = len(curve.direction)
    tangents = np.eye(d + len(curve.coef))[:, 1:]
    tangents[:d, : d - 1] = np.linalg.qr(curve.direction[:, None], "complete")[0][:, 1:]
    hessian = penalised(curve, local, Curvature.GAUSS_NEWTON)[1]
    return tangents @ inverse_root(tangents.T @ hessian @ tangents)


def curvature_ratios(data: Data, curve: Curve) -> tuple[Floats, Floats, Quadratic]:
    """The exact Hessian's ratios to Gauss-Newton's, which are near one if the model is true.

    Returns a :func:`tangent_root` whose columns have those ratios, the ratios from the lowest up,
    and the Gauss-Newton sums.
    """
    local = sums(data, curve, Curvature.GAUSS_NEWTON)
    exact = penalised(curve, sums(data, curve, Curvature.NEWTON), Curvature.NEWTON)[1]
    root = tangent_root(curve, local)
    ratios, vectors = np.linalg.eigh(root.T @ exact @ root)
    return root @ vectors, ratios, local


def newton_step(curve: Curve, score: Floats, hessian: Floats) -> Floats:
    """Minimise the quadratic model, keeping the increments nonnegative. Alters ``hessian``."""
    d = len(curve.direction)
    free = d + 1
    increments = curve.coef[1:]
    diagonal = hessian.reshape(-1)[:: len(hessian) + 1]
    if curve.basis.monotone:
        diagonal[free:][(increments == 0) & (score[free:] < 0)] *= _PRESSED
    # The loss is convex in the curve, so it is the index's block that may need real damping.
    damping = 1e-9 * np.abs(diagonal) + 1e-20
    damping[:d] = 1e6 * damping[:d].sum() / max(d, 1)
    diagonal += 1e-7 * damping
    factor, failed = lapack.dpotrf(hessian)
    while failed:
        if not np.isfinite(hessian).all():
            raise FloatingPointError("the criterion's curvature overflowed")
        diagonal += damping
        damping *= 3
        factor, failed = lapack.dpotrf(hessian)
    step = lapack.dpotrs(factor, score)[0]
    if curve.basis.monotone and (wanted := increments + step[free:]).min() < 0:
        corner = factor[free:, free:]
        norms = np.sqrt((corner * corner).sum(axis=0))
        allowed = nnls(corner / norms, corner @ wanted, maxiter=30 * len(wanted))[0] / norms
        step[:free] -= lapack.dtrtrs(
            factor[:free, :free], factor[:free, free:] @ (allowed - wanted)
        )[0]
        step[free:] = allowed - increments
    return step


def moved(curve: Curve, step: Floats) -> Curve:
    d = len(curve.direction)
    direction = curve.direction + step[:d]
    if d:
        direction /= np.sqrt(direction @ direction)
    return Curve(curve.basis, curve.coef + step[d:], curve.smoothing, direction)


def descend(
    data: Data,
    curve: Curve,
    tolerance: float,
    max_iterations: int,
    curvature: Curvature = Curvature.GAUSS_NEWTON,
) -> Descent:
    """Take damped Newton steps until one is under ``tolerance`` squared standard errors long."""

    def objective(at: Curve, there: Quadratic) -> float:
        return there.loss + 0.5 * at.smoothing * float(at.coef @ at.basis.penalty @ at.coef)

    local = sums(data, curve, curvature)
    first = local.loss
    for iteration in range(1, max_iterations + 1):
        score, hessian = penalised(curve, local, curvature)
        step = newton_step(curve, score, hessian)
        promised = score @ step
        current = objective(curve, local)
        # Nothing can be seen below the rounding in a sum over rows, or in a stiff penalty.
        sizes = np.abs(curve.coef)
        penalty_size = curve.smoothing * sizes @ np.abs(curve.basis.penalty) @ sizes
        if promised <= tolerance * local.dispersion + 1e-13 * abs(current) + 1e-15 * penalty_size:
            loss = local.loss - 0.5 * float(local.score @ step)
            return Descent(
                moved(curve, step), loss, first - loss, local.dispersion, iteration, True
            )
        exact = curvature is Curvature.NEWTON
        near = promised < _NEWTON_RANGE * len(step) * local.dispersion or iteration > _SAFE_STEPS
        curvature = Curvature.NEWTON if near else Curvature.GAUSS_NEWTON
        for _ in range(_EXACT_CUTS if exact else _SAFE_CUTS):
            trial = moved(curve, step)
            there = sums(data, trial, curvature)
            if objective(trial, there) <= current - _SUFFICIENT * (score @ step):
                curve, local = trial, there
                break
            step *= _CUT
        else:
            if not exact:
                break
            # The exact model misled here, so the next step is a safe one.
            curvature = Curvature.GAUSS_NEWTON
            local = sums(data, curve, curvature)
    return Descent(curve, local.loss, first - local.loss, local.dispersion, iteration, False)
