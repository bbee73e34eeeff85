"""The nonlinear check: each predictor's effect with the others adjusted for flexibly.

If the mean of y increases in x_j, then E[Cov(y, x_j | other predictors)] is positive however
the predictors are distributed. Divided by E[Var(x_j | others)], it is the coefficient of x_j in
a regression that is flexible in the others. One pass over the rows fits these regressions, and
a second gives their standard errors.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import stdtr

from simstat._types import Floats, Ints
from simstat.directions import precision, tables
from simstat.directions.adjustment import Adjustment, plan_adjustment
from simstat.directions.contrasts import EXACT, Contrast, estimate
from simstat.directions.pilot import draw_pilot
from simstat.directions.scores import Scores
from simstat.directions.selection import Partialled
from simstat.sums import moments
from simstat.sums.clusters import PINNED_SHARE
from simstat.sums.rows import Chunk, Moments, Rows, Sums
from simstat.sums.sandwich import Covariance

# A robust variance collapses when the few rows that matter happen to agree, as those of a rare
# level do under a two-valued response. It is held to this share of the classical one.
_VARIANCE_FLOOR = 0.7
# Each term was picked for fitting well, so it takes this many more degrees of freedom than one.
_SEARCH_COST = 3
# Bartlett's kernel with a bandwidth of b rows has this times nobs / b degrees of freedom.
_BARTLETT_DF = 1.5
# A standardised column with less variance than this, once rows are trimmed, is constant.
_CONSTANT = 1e-10


@dataclass(frozen=True)
class Check:
    """One entry for each column of the design; NaN where it was not checked."""

    #: The weighted average slope, in the user's units, and its standard error.
    slope: Floats
    bse: Floats
    #: The degrees of freedom: about how many rows or clusters carry the estimate.
    df: Floats
    #: P-values for a rise, and for a fall, somewhere along the predictor's own spline.
    rise: Floats
    fall: Floats
    #: A column without which this one cannot move (itself, if no single one), or -1.
    tied: Ints
    #: How many nonlinear terms it was adjusted for, and how many the rows allowed.
    terms: Ints
    limit: int = 0
    #: The observations left out for their far-out predictors.
    trimmed: int = 0

    @classmethod
    def empty(cls, d: int) -> Check:
        slope, bse, df, rise, fall = np.full((5, d), np.nan)
        return cls(slope, bse, df, rise, fall, np.full(d, -1), np.zeros(d, dtype=np.intp))


def run_check(
    rows: Rows, joint: Moments, columns: Ints, targets: Ints, covariance: Covariance
) -> Check:
    """Check the columns ``targets``, adjusting for all the linearly independent ``columns``."""
    plan = plan_adjustment(draw_pilot(rows, joint, columns), joint, columns, targets)
    width, variance = len(joint.mean) - 1, np.diag(joint.cov)[np.append(columns, -1)]
    # A variable whose variance the sample missed has values that could overflow.
    single = precision.worthwhile(joint.total_weight, len(columns))
    if single and precision.enough_left(plan.standardised.scale**2 / variance):
        with suppress(_ImpreciseError):
            return _measure(rows, plan, width, covariance, single=True)
    return _measure(rows, plan, width, covariance, single=False)


class _ImpreciseError(ArithmeticError):
    """These rows need double precision."""


def _measure(
    rows: Rows, plan: Adjustment, width: int, covariance: Covariance, single: bool
) -> Check:
    columns, scale = plan.standardised.columns, plan.standardised.scale
    sums, nobs, trimmed = rows.total(partial(_gram, plan, single))
    check = replace(Check.empty(width), limit=plan.limit, trimmed=round(trimmed))
    check.tied[columns[list(plan.tied)]] = columns[list(plan.tied.values())]
    d, sum_weights = len(columns), sums[-1, -1]
    mean, cov = tables.mean_and_cov(sums)
    # Trimming may have taken all the rows of a rare level.
    varying = np.diag(cov)[:d] > _CONSTANT
    independent, factor = moments.independent_columns(np.zeros(d), cov[:d, :d] * varying)
    whitener = np.zeros((d, d))
    whitener[np.ix_(independent, independent)] = moments.whitener(factor)
    partialled = Partialled.of(cov, whitener)
    contrasts = [
        contrast
        for j in independent.tolist()
        if j in plan.terms and j not in plan.tied
        # The slope has the fewest terms, so it comes last.
        for contrast in estimate(partialled, j, plan.terms[j], plan.splines.get(j), nobs)[::-1]
    ]
    if single and not (len(independent) == d and _well_conditioned(cov, partialled, contrasts)):
        raise _ImpreciseError
    if not contrasts:
        return check

    scores = Scores(plan, sum_weights, mean, partialled, contrasts, covariance.maxlags, single)
    unit_variance, fourth, squares, pinned, robust, drift, clustered, leverage = scores.spread(rows)
    estimates = np.array([c.estimate for c in contrasts])
    if single:
        if not leverage < precision.MAX_LEVERAGE:
            raise _ImpreciseError
        # One step of iterative refinement takes the first pass's rounding out of the estimates.
        estimates += drift / sum_weights
    df_resid = nobs - len(independent) - 1 - np.array([len(c.terms) for c in contrasts])
    divisor = np.maximum(df_resid, 1)
    robust = robust * ((nobs - 1) / divisor if clustered else 1)
    classical = unit_variance * (squares / sum_weights * nobs / divisor + EXACT)
    selected = np.array([len(plan.terms[c.predictor]) for c in contrasts])
    inflation = 1 + _SEARCH_COST * selected / divisor
    bse = np.sqrt(np.maximum(robust, _VARIANCE_FLOOR * classical) * inflation) / sum_weights
    # Satterthwaite's approximation: m rows or clusters of equal influence give m - 1.
    df = np.minimum(unit_variance**2 / fourth - 1, df_resid)
    if covariance.maxlags:
        df = np.minimum(df, _BARTLETT_DF * nobs / (covariance.maxlags + 1))
    df[pinned > PINNED_SHARE * unit_variance] = 0
    for contrast, value, se, own_df in zip(contrasts, estimates, bse, df, strict=True):
        j = contrast.predictor
        column, unit = columns[j], scale[-1] / scale[j]
        if contrast.kind == "slope":
            check.slope[column], check.bse[column] = value * unit, se * unit
            check.df[column], check.terms[column] = own_df, len(contrast.terms)
        else:
            tail = stdtr(max(own_df, 1), -abs(value) / se)
            turns = check.rise if contrast.kind == "rise" else check.fall
            turns[column] = min(contrast.comparisons * tail, 1)
    return check


def _well_conditioned(cov: Floats, partialled: Partialled, contrasts: list[Contrast]) -> bool:
    """Whether every regression leaves enough of each predictor, each term and the response."""
    d = len(partialled.precision)
    # Variables were standardised on the sample, so rounding is relative to at least one.
    variance = np.maximum(np.diag(cov), 1)
    shares = [1 / (variance[:d] * np.diag(partialled.precision))]
    for c in contrasts:
        of_terms = 1 / (np.diag(cov)[d + c.terms] * (c.whitener**2).sum(axis=0))
        inflation = (
            c.own**2 * partialled.precision[c.predictor, c.predictor] + c.loading @ c.loading
        )
        of_response = (partialled.cov[-1, -1] - c.coef @ c.coef) / variance[-1]
        shares.append(np.append(of_terms, [1 / (variance[c.predictor] * inflation), of_response]))
    return precision.enough_left(np.concatenate(shares))


def _gram(plan: Adjustment, single: bool, chunk: Chunk) -> Sums:
    dtype = precision.of(chunk, single)
    sums, nobs = tables.products(chunk, plan.standardised, plan.expansion, plan.owners(), dtype)
    return sums, nobs, chunk.nobs - nobs
