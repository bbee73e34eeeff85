"""The damped Newton descent on the penalised criterion, within its constraints."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, lapack
from scipy.optimize import nnls

from simstat._types import Floats
from simstat.links.criterion import Curvature, Curve, Quadratic, inverse_root, sums
from simstat.links.data import Data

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
# A sum over rows is good to this share of itself, and one row's loss in an exact fit to the second.
_ROUNDING, _EXACT = 1e-13, 1e-19
# A Hessian that is not definite gains these shares of its diagonal, tripled until it is. Any
# gains this part of them, so that a parameter which nothing determines stays put.
_CONVEX_DAMPING, _INDEX_DAMPING, _ALWAYS = 1e-9, 1e-3, 1e-7
#: The tolerance and the most steps for a refit that only serves to measure an error.
REFIT = (1e-2, 100)


class Descent(NamedTuple):
    curve: Curve
    loss: float
    #: How far the loss fell.
    gain: float
    dispersion: float
    iterations: int
    converged: bool


class Step(NamedTuple):
    parameters: Floats
    effects: Floats | None
    #: Twice the fall in the penalised loss that the quadratic model promises.
    promised: float

    def cut(self, factor: float) -> Step:
        effects = None if self.effects is None else factor * self.effects
        return Step(factor * self.parameters, effects, factor * self.promised)


def penalty_matrix(curve: Curve) -> Floats:
    at = curve.layout
    matrix = np.zeros((at.fitted.stop,) * 2)
    matrix[at.link, at.link] = curve.smoothing * curve.basis.penalty
    if curve.penalties:
        root = np.vstack([penalty.root for penalty in curve.penalties])
        matrix[at.terms, at.terms] = root.T @ root
    return matrix


def _penalty(curve: Curve) -> float:
    total = curve.smoothing * float(curve.coef @ curve.basis.penalty @ curve.coef)
    for penalty in curve.penalties:
        total += np.sum((penalty.root @ curve.parameters[curve.layout.terms]) ** 2)
    return total / 2


def _stiffness(curve: Curve, local: Quadratic) -> float:
    """The loss's typical curvature in the direction."""
    d = len(curve.direction)
    return max(abs(local.hessian[:d, :d].trace()) / max(d, 1), local.dispersion)


def penalised(curve: Curve, local: Quadratic, curvature: Curvature) -> tuple[Floats, Floats]:
    """The score and Hessian with the penalties, for moves that keep the direction's length."""
    d, w, penalty = len(curve.direction), curve.direction, penalty_matrix(curve)
    score, hessian = local.score - penalty @ curve.parameters, local.hessian + penalty
    if d:
        radial = w @ score[:d]
        score[:d] -= radial * w
        if curvature is Curvature.NEWTON:
            # Staying on the sphere bends the path, which adds to the curvature along it.
            hessian[range(d), range(d)] += radial
        hessian[:d] -= np.outer(w, w @ hessian[:d])
        hessian[:, :d] -= np.outer(hessian[:, :d] @ w, w)
        # Nothing pushes along the direction itself; any stiffness there keeps it invertible.
        hessian[:d, :d] += _stiffness(curve, local) * np.outer(w, w)
    return score, hessian


def tangent_root(curve: Curve, local: Quadratic) -> Floats:
    """The inverse root of Gauss-Newton's Hessian, among moves that keep the direction's length."""
    d = len(curve.direction)
    tangents = np.eye(len(local.score))[:, 1:]
    tangents[:d, : d - 1] = np.linalg.qr(curve.direction[:, None], "complete")[0][:, 1:]
    hessian = penalised(curve, local, Curvature.GAUSS_NEWTON)[1]
    return tangents @ inverse_root(tangents.T @ hessian @ tangents)


def curvature_ratios(data: Data, curve: Curve) -> tuple[Floats, Floats, Quadratic]:
    """The exact Hessian's ratios to Gauss-Newton's, which are near one if the model is true.

    Returns a :func:`tangent_root` whose columns have those ratios, the ratios from the lowest up,
    and the Gauss-Newton sums.
    """
    local, full = data.rows.together(
        lambda: sums(data, curve, Curvature.GAUSS_NEWTON),
        lambda: sums(data, curve, Curvature.NEWTON),
    )
    exact = penalised(curve, full, Curvature.NEWTON)[1]
    root = tangent_root(curve, local)
    ratios, vectors = np.linalg.eigh(root.T @ exact @ root)
    return root @ vectors, ratios, local


def newton_step(curve: Curve, local: Quadratic, curvature: Curvature) -> Step:
    return minimise(curve, local, *penalised(curve, local, curvature))


def minimise(curve: Curve, local: Quadratic, score: Floats, hessian: Floats) -> Step:
    """The step to this quadratic model's least value within the constraints. Alters ``hessian``."""
    d, free, increments = len(curve.direction), curve.layout.link.start + 1, curve.coef[1:]
    monotone, diagonal = curve.basis.monotone, hessian.reshape(-1)[:: len(hessian) + 1]
    if monotone:
        diagonal[free:][(increments == 0) & (score[free:] < 0)] *= _PRESSED
    # The loss is convex in all else, so it is the index's block that may need real damping.
    damping = _CONVEX_DAMPING * np.abs(diagonal) + _EXACT / 10
    damping[:d] = _INDEX_DAMPING * _stiffness(curve, local)
    diagonal += _ALWAYS * damping
    factor, failed = lapack.dpotrf(hessian)
    while failed:
        if not np.isfinite(hessian).all():
            raise FloatingPointError("the criterion's curvature overflowed")
        diagonal += damping
        damping *= 3
        factor, failed = lapack.dpotrf(hessian)
    step = lapack.dpotrs(factor, score)[0]
    if any(len(penalty.constraints) for penalty in curve.penalties):
        step = _within_shapes(curve, factor, step)
    elif monotone and (wanted := increments + step[free:]).min() < 0:
        corner = factor[free:, free:]
        allowed = _nonnegative_least_squares(corner, corner @ wanted)
        step[:free] -= lapack.dtrtrs(
            factor[:free, :free], factor[:free, free:] @ (allowed - wanted)
        )[0]
        step[free:] = allowed - increments
    if (profile := local.profile) is None:
        return Step(step, None, float(score @ step))
    return Step(step, profile.step - profile.following @ step, float(score @ step) + profile.gain)


def _nonnegative_least_squares(matrix: Floats, target: Floats) -> Floats:
    norms = np.sqrt((matrix * matrix).sum(axis=0)) + 1e-300
    return nnls(matrix / norms, target, maxiter=30 * len(norms))[0] / norms


def _within_shapes(curve: Curve, factor: Floats, step: Floats) -> Floats:
    """Project the step's end on the cone of all the constraints, by way of their multipliers."""
    rises = np.eye(len(curve.coef))[1 : None if curve.basis.monotone else 1]
    cone = block_diag(np.vstack([p.constraints @ p.to_term for p in curve.penalties]), rises)
    wanted = curve.parameters + step
    if (cone @ wanted).min() >= 0:
        return step
    normals = lapack.dtrtrs(factor, cone.T, trans=1)[0]
    multipliers = _nonnegative_least_squares(normals, -factor @ wanted)
    step = step + lapack.dtrtrs(factor, normals @ multipliers)[0]
    if len(rises):
        # Rounding must not leave an increment that is held at zero just beside it.
        rising, increments = step[-len(rises) :], curve.coef[1:]
        held = (multipliers[-len(rises) :] > 0) | (rising < -increments)
        rising[held] = -increments[held]
    return step


def moved(curve: Curve, step: Step) -> Curve:
    at, change = curve.layout, step.parameters
    direction = curve.direction + change[at.index]
    if len(direction):
        direction /= np.sqrt(direction @ direction)
    effects = curve.effects
    if step.effects is not None:
        effects = step.effects + (effects if len(effects) else 0)
    coef, outside = curve.coef + change[at.link], curve.outside + change[at.outside]
    return Curve(curve.basis, coef, curve.smoothing, direction, outside, effects, curve.penalties)


def descend(
    data: Data,
    curve: Curve,
    tolerance: float,
    max_iterations: int,
    curvature: Curvature = Curvature.GAUSS_NEWTON,
) -> Descent:
    """Take damped Newton steps until one is under ``tolerance`` squared standard errors long."""
    local = sums(data, curve, curvature)
    first = local.loss
    for iteration in range(1, max_iterations + 1):
        step, current = newton_step(curve, local, curvature), local.loss + _penalty(curve)
        # Nothing can be seen below the rounding in a sum over rows, or in a stiff penalty.
        sizes = np.abs(curve.coef)
        penalty_size = curve.smoothing * sizes @ np.abs(curve.basis.penalty) @ sizes
        rounding = _ROUNDING * abs(current) + _ROUNDING / 100 * penalty_size + _EXACT * data.nobs
        if step.promised <= tolerance * local.dispersion + rounding:
            fall = local.score @ step.parameters + (local.profile.gain if local.profile else 0)
            loss = local.loss - 0.5 * float(fall)
            return Descent(
                moved(curve, step), loss, first - loss, local.dispersion, iteration, True
            )
        exact = curvature is Curvature.NEWTON
        reach = _NEWTON_RANGE * len(step.parameters) * local.dispersion
        near = step.promised < reach or iteration > _SAFE_STEPS
        curvature = Curvature.NEWTON if near else Curvature.GAUSS_NEWTON
        for _ in range(_EXACT_CUTS if exact else _SAFE_CUTS):
            trial = moved(curve, step)
            there = sums(data, trial, curvature)
            if there.loss + _penalty(trial) <= current - _SUFFICIENT * step.promised:
                curve, local = trial, there
                break
            step = step.cut(_CUT)
        else:
            if not exact:
                break
            # The exact model misled here, so the next step is a safe one.
            curvature = Curvature.GAUSS_NEWTON
            local = sums(data, curve, curvature)
    return Descent(curve, local.loss, first - local.loss, local.dispersion, iteration, False)
