"""The damped Newton descent on the penalised criterion, within its constraints."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from simstat._core import dense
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
# A sum over rows is good to this share of itself, and one row's loss in an exact fit to the second.
_ROUNDING, _EXACT = 1e-13, 1e-19
# Shares of the noise's variance that a step removes. Below the first the exact Hessian goes on
# being trusted, below the second a fit is near enough to start another, and below the third the
# step leaves the Hessian all but unchanged.
_TRUSTED, _ROUGH, _UNCHANGED = 0.02, 1e-3, 3e-4
# An old Hessian serves for as long as each step gains less than this share of what the last did.
_CONTRACTION = 0.01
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


def tangent_root(curve: Curve, local: Quadratic) -> Floats:
    """The inverse root of Gauss-Newton's Hessian, among moves that keep the direction's length."""
    d, w = len(curve.direction), curve.direction
    # The reflection that takes the direction to the first axis takes the others to its tangents.
    normal = w + np.copysign(np.eye(1, d)[0], w[0])
    tangents = np.eye(len(local.score))[:, 1:]
    tangents[:d, : d - 1] -= normal[:, None] * (normal[1:] / abs(normal[0]))
    hessian = dense.penalised(curve, local, False)[1]
    return tangents @ inverse_root(tangents.T @ hessian @ tangents)


def both_sums(data: Data, curve: Curve) -> tuple[Quadratic, Quadratic]:
    """With Gauss-Newton's Hessian, and with the exact one."""
    if data.sizes:
        local = sums(data, curve, Curvature.GAUSS_NEWTON)
        return local, sums(data, curve, Curvature.NEWTON, local.profile)
    kinds = (Curvature.GAUSS_NEWTON, Curvature.NEWTON)
    local, exact = data.rows.together(*(partial(sums, data, curve, kind) for kind in kinds))
    return local, exact


def curvature_ratios(curve: Curve, local: Quadratic, exact: Quadratic) -> tuple[Floats, Floats]:
    """The exact Hessian's ratios to Gauss-Newton's, which are near one if the model is true.

    Returns a :func:`tangent_root` whose columns have those ratios, and them from the lowest up.
    """
    root = tangent_root(curve, local)
    ratios, vectors = np.linalg.eigh(root.T @ dense.penalised(curve, exact, True)[1] @ root)
    return root @ vectors, ratios


def newton_step(curve: Curve, local: Quadratic, curvature: Curvature) -> Step:
    return minimise(curve, local, *dense.penalised(curve, local, curvature is Curvature.NEWTON))


def minimise(curve: Curve, local: Quadratic, score: Floats, hessian: Floats) -> Step:
    """The step to this quadratic model's least value within the constraints."""
    step, promised = dense.minimise(curve, local, score, hessian)
    if (profile := local.profile) is None:
        return Step(step, None, promised)
    return Step(step, profile.step(step), promised + profile.gain)


def moved(curve: Curve, step: Step) -> Curve:
    (direction, outside, coef), effects = dense.moved(curve, step.parameters), curve.effects
    if step.effects is not None:
        effects = step.effects + (effects if len(effects) else 0)
    return Curve(curve.basis, coef, curve.smoothing, direction, outside, effects, curve.penalties)


def rough(data: Data) -> float:
    """The tolerance for a fit that only leads to another."""
    return max(1.0, _ROUGH * data.nobs)


def approach(data: Data, curve: Curve, max_iterations: int) -> Curve:
    """From a sample's optimum to near that of all the rows, which seldom takes more than a pass."""
    return descend(data, curve, _TRUSTED * data.nobs, max_iterations, Curvature.NEWTON).curve


def descend(
    data: Data,
    curve: Curve,
    tolerance: float,
    max_iterations: int,
    curvature: Curvature = Curvature.GAUSS_NEWTON,
    local: Quadratic | None = None,
) -> Descent:
    """Take damped Newton steps until one is under ``tolerance`` squared standard errors long.

    ``local`` is the sums at the start, if they are known.
    """
    local = local or sums(data, curve, curvature)
    first, limit = local.loss, np.inf
    for iteration in range(1, max_iterations + 1):
        step, (penalty, penalty_size) = newton_step(curve, local, curvature), dense.penalty(curve)
        current = local.loss + penalty
        # Nothing can be seen below the rounding in a sum over rows, or in a stiff penalty.
        rounding = _ROUNDING * abs(current) + _ROUNDING / 100 * penalty_size + _EXACT * data.nobs
        # Rounding in a singular Hessian can promise more than an exact fit has left to gain.
        possible = min(step.promised, 2 * current) if data.family.quadratic else step.promised
        if possible <= tolerance * local.dispersion + rounding:
            fall = local.score @ step.parameters + (local.profile.gain if local.profile else 0)
            loss = local.loss - 0.5 * float(fall)
            return Descent(
                moved(curve, step), loss, first - loss, local.dispersion, iteration, True
            )
        exact = curvature is Curvature.NEWTON
        size = step.promised / local.dispersion
        # A pass that does not hold its rows costs the same with or without the Hessian.
        kept = data.rows.held and (exact or not len(curve.direction))
        kept = kept and size < min(_UNCHANGED * data.nobs, limit)
        limit = _CONTRACTION * size if kept else np.inf
        if not kept:
            reach = max(_NEWTON_RANGE * len(step.parameters), exact * _TRUSTED * data.nobs)
            near = size < reach or iteration > _SAFE_STEPS
            curvature = Curvature.NEWTON if near else Curvature.GAUSS_NEWTON
        for _ in range(_EXACT_CUTS if exact else _SAFE_CUTS):
            trial = moved(curve, step)
            there = sums(data, trial, local if kept else curvature)
            if there.loss + dense.penalty(trial)[0] <= current - _SUFFICIENT * step.promised:
                curve, local = trial, there
                break
            step = step.cut(_CUT)
        else:
            if not (exact or kept):
                break
            # The model misled here, so the next step is a safe one.
            curvature, limit = Curvature.GAUSS_NEWTON, 0
            local = sums(data, curve, curvature)
    return Descent(curve, local.loss, first - local.loss, local.dispersion, iteration, False)
