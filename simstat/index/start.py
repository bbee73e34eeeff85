"""Starting directions for the refinement, and the pilot rows on which they compete."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from simstat._types import Floats, Ints
from simstat.index import scaling
from simstat.index.estimate import MarginReport
from simstat.index.options import FitOptions
from simstat.links.criterion import Family, Predictors, Target
from simstat.links.fitting import Response
from simstat.margin.solve import solve_margin
from simstat.sums import moments, ordering

_START_COST = 10.0
_START_ROWS = (100, 300)
# A pilot of this size fixes the direction well enough for Newton's method on all the rows.
_PILOT_ROWS, _PILOT_ROWS_PER_COLUMN = 3000, 60


def bounded(response: Response) -> Floats:
    """The standardised response, with its outliers pulled in under Huber's loss."""
    robust = response.target.family is Family.HUBER
    return np.clip(response.standardised, -3, 3) if robust else response.standardised


def linear_direction(predictors: Predictors, response: Response) -> Floats:
    """The least-squares direction, or an arbitrary one if the slope is nothing but rounding."""
    y, mass = bounded(response), response.target.mass
    scores = y - moments.mean(y, mass) if mass is None else mass * (y - moments.mean(y, mass))
    slope = (scores @ predictors.X - scores.sum() * predictors.centre) @ predictors.whitener
    if np.sqrt(slope @ slope) < 1e-12 * np.abs(scores).sum():
        slope = ordering.mixture(len(slope))
    return slope / np.sqrt(slope @ slope)


def given_direction(predictors: Predictors, coef: Floats) -> Floats:
    """The direction whose index is ``X @ coef``, whose aliased columns may have coefficients."""
    index = predictors.X @ coef
    index -= index.mean()
    slope = (index @ predictors.X) @ predictors.whitener
    return slope / np.sqrt(slope @ slope)


def row_order(predictors: Predictors, response: Response, linear: Floats) -> Ints:
    """Rows by response and then by linear fit, which no recoding of the columns changes."""
    mix = linear / 64 + 1e-4 * ordering.mixture(len(linear))
    return np.argsort(response.standardised + predictors.index(mix))


def _sampling_mass(response: Response) -> Floats | None:
    """Sampling a rare event in proportion could leave it out, so the two classes weigh alike."""
    mass = response.target.mass
    return scaling.balance(response.standardised, mass) if response.binary else mass


def margin_direction(
    predictors: Predictors, response: Response, order: Ints, options: FitOptions
) -> tuple[Floats, MarginReport] | None:
    """The margin estimator on a bounded subsample, or None if it collapses there.

    It runs on the ranks of the response, so that an outlier cannot turn it.
    """
    size = int(np.clip(2 * predictors.whitener.shape[1], *_START_ROWS))
    rows, times = ordering.systematic_sample(order, _sampling_mass(response), size)
    ranks = scaling.ranks(response.standardised[rows], times)
    if not np.ptp(ranks):
        return None
    Z = predictors.whitened(rows)
    Z /= np.sqrt((Z * Z).sum(axis=1).max())
    cost = options.costs[0] if options.costs else _START_COST
    settings = (cost, options.power, options.epsilon)
    solution = solve_margin(Z, ranks, *settings, weights=times, solver=options.solver)
    if scaling.collapsed(solution.w, cost):
        return None
    report = MarginReport(*settings, options.solver, solution.pivots, solution.gap, size)
    return solution.w / np.sqrt(solution.w @ solution.w), report


def pilot(predictors: Predictors, response: Response, order: Ints) -> tuple[Predictors, Target]:
    """All the rows if they are few, else an evenly spread sample of them."""
    size = max(_PILOT_ROWS, _PILOT_ROWS_PER_COLUMN * predictors.whitener.shape[1])
    if response.target.nobs <= 2 * size:
        return predictors, response.target
    rows, times = ordering.systematic_sample(order, _sampling_mass(response), size)
    target = replace(response.target, y=response.target.y[rows], weights=None, counts=times)
    return predictors.take(rows), target
