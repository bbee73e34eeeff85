"""Starting directions for the refinement, and the pilot rows on which they compete."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from simstat._types import Floats, Ints
from simstat.index import scaling
from simstat.index.estimate import MarginReport
from simstat.index.options import FitOptions
from simstat.index.refine import Refinement
from simstat.links.criterion import Predictors
from simstat.links.fitting import Response
from simstat.margin.solve import solve_margin
from simstat.sums import moments, ordering
from simstat.sums.sandwich import Covariance

_START_COST = 10.0
_START_ROWS = (100, 300)
# A pilot of this size fixes the direction well enough for Newton's method on all the rows.
_PILOT_ROWS, _PILOT_ROWS_PER_COLUMN = 3000, 60
# A start that needs more Newton steps than this is compared where it then stands.
_PILOT_STEPS = 50


def bounded(response: Response) -> Floats:
    """The standardised response, with its outliers pulled in under Huber's loss."""
    robust = response.target.family.robust
    return np.clip(response.standardised, -3, 3) if robust else response.standardised


def linear_direction(predictors: Predictors, response: Response) -> Floats:
    """The least-squares direction, or an arbitrary one if the slope is nothing but rounding."""
    y, sample_weight = bounded(response), response.target.sample_weight
    scores = (
        y - moments.mean(y, sample_weight)
        if sample_weight is None
        else sample_weight * (y - moments.mean(y, sample_weight))
    )
    slope = (scores @ predictors.X - scores.sum() * predictors.centre) @ predictors.whitener
    if np.sqrt(slope @ slope) < 1e-12 * np.abs(scores).sum():
        slope = ordering.mixture(len(slope))
    return slope / np.sqrt(slope @ slope)


def given_direction(predictors: Predictors, coef: Floats, sample_weight: Floats | None) -> Floats:
    """The direction whose index is ``X @ coef``, whose aliased columns may have coefficients."""
    index = predictors.X @ coef
    if np.ptp(index) <= 1e-12 * np.abs(index).max():
        raise ValueError("start gives an index that is the same in every row")
    index -= moments.mean(index, sample_weight)
    index *= 1 if sample_weight is None else sample_weight
    slope = (index @ predictors.X) @ predictors.whitener
    return slope / np.sqrt(slope @ slope)


def row_order(predictors: Predictors, response: Response, linear: Floats) -> Ints:
    """Rows by response and then by linear fit, which no recoding of the columns changes."""
    mix = linear / 64 + 1e-4 * ordering.mixture(len(linear))
    return np.argsort(response.standardised + predictors.index(mix))


def _drawing_weight(response: Response) -> Floats | None:
    """Sampling a rare event in proportion could leave it out, so the two classes weigh alike."""
    sample_weight = response.target.sample_weight
    return (
        scaling.balance(response.standardised, sample_weight) if response.binary else sample_weight
    )


def margin_direction(
    predictors: Predictors, response: Response, order: Ints, options: FitOptions
) -> tuple[Floats, MarginReport] | None:
    """The margin estimator on a bounded subsample, or None if it collapses there.

    It runs on the ranks of the response, and on predictors whose far-out values are pulled in, so
    that no outlier can turn it.
    """
    size = int(np.clip(2 * predictors.whitener.shape[1], *_START_ROWS))
    rows, times = ordering.systematic_sample(order, _drawing_weight(response), size)
    ranks = scaling.ranks(response.standardised[rows], times)
    if not np.ptp(ranks):
        return None
    kept = predictors.kept
    X = _winsorised(predictors.X[rows][:, kept], times)
    centre, cov = moments.covariance(X, times)
    felt, factor = moments.independent_columns(centre, cov)
    if not len(felt):
        return None
    whitener = moments.whitener(factor).T
    Z = (X - centre)[:, felt] @ whitener
    Z /= np.sqrt((Z * Z).sum(axis=1).max())
    cost = options.costs[0] if options.costs else _START_COST
    settings = (cost, options.power, options.epsilon)
    solution = solve_margin(Z, ranks, *settings, weights=times, solver=options.solver)
    if scaling.collapsed(solution.w, cost):
        return None
    report = MarginReport(*settings, options.solver, solution.pivots, solution.gap, size)
    coef = np.zeros(len(kept))
    coef[felt] = whitener @ solution.w
    direction = np.linalg.solve(predictors.whitener[kept], coef)
    return direction / np.sqrt(direction @ direction), report


def _winsorised(X: Floats, counts: Floats) -> Floats:
    """Each column held within its 5% and 95% points, widened by the distance between them."""
    low, high = np.quantile(X.repeat(counts.astype(np.intp), axis=0), [0.05, 0.95], axis=0)
    # A rare dummy has no such distance, and no far-out values either.
    fence = np.where(high > low, high - low, np.inf)
    return np.clip(X, low - fence, high + fence)


def pilot(refinement: Refinement, response: Response, order: Ints) -> Refinement:
    """All the rows if they are few, else an evenly spread sample of them."""
    size = max(_PILOT_ROWS, _PILOT_ROWS_PER_COLUMN * refinement.predictors.whitener.shape[1])
    if response.target.nobs <= 2 * size:
        return refinement._replace(maxiter=_PILOT_STEPS)
    rows, times = ordering.systematic_sample(order, _drawing_weight(response), size)
    target = replace(response.target, y=response.target.y[rows], weights=None, counts=times)
    predictors = refinement.predictors.take(rows)
    return Refinement(predictors, target, refinement.smoothing, Covariance(), _PILOT_STEPS)
