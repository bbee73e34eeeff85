"""Linear splines of one variable, and the single index on which one best fits the response."""

from __future__ import annotations

import numpy as np

from simstat._types import Floats
from simstat.directions.sample import TINY, PilotSample

#: The quantiles at which a predictor's or an index's linear spline has knots.
KNOT_LEVELS = np.array([0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95])
# The index only supplies candidate terms, so it gets few steps and stops at a gain of 0.5%.
_MAX_STEPS = 4
_CONVERGED = 0.995
# The spline absorbs the index's scale, so the Gauss-Newton system is singular without a ridge.
_DAMPING = 1e-6
# Knots are values of the index. Rows this close to one take the slope below it, however rounded.
_AT_KNOT = 1e-5


def spline_basis(values: Floats, knots: Floats) -> Floats:
    """The values, and then a hinge at each knot. With a constant they span the linear splines."""
    return np.maximum(values, np.append(-np.inf, knots)[:, None])


def fit_spline(
    sample: PilotSample, y: Floats, values: Floats, knots: Floats
) -> tuple[Floats, Floats]:
    """The fitted values of a linear spline for a centred ``y``, and its slope on each segment."""
    basis = spline_basis(values, knots)
    basis -= (basis @ sample.weights)[:, None]
    coef = sample.regress(y, basis)
    return coef @ basis, np.cumsum(coef)


def refine_index(sample: PilotSample, coef: Floats) -> Floats:
    """Improve the linear fit's index by Gauss-Newton steps, since skewed predictors bias it."""
    Z, y = sample.Z, sample.y
    best, least = coef, np.inf
    # The derivatives in the coefficients, then a constant and the spline's basis.
    jacobian = np.empty((len(Z) + 2 + len(KNOT_LEVELS), len(y)))
    jacobian[len(Z)] = 1
    for step in range(_MAX_STEPS + 1):
        coef = coef / np.sqrt(sample.mean_square(coef @ Z) + TINY)
        index = coef @ Z
        knots = sample.quantiles(index, KNOT_LEVELS)
        fitted, slopes = fit_spline(sample, y, index, knots)
        loss = float(sample.mean_square(y - fitted))
        if loss >= least:
            coef = (coef + best) / 2
            continue
        converged = loss > _CONVERGED * least
        best, least = coef, loss
        if converged or step == _MAX_STEPS:
            break
        slope = slopes[np.searchsorted(knots + _AT_KNOT, index)]
        np.multiply(Z, slope, out=jacobian[: len(Z)])
        jacobian[len(Z) + 1 :] = spline_basis(index, knots)
        coef = coef + sample.regress(y - fitted, jacobian, _DAMPING)[: len(Z)]
    return best
