"""The nonlinear check: each predictor's effect with the others adjusted for flexibly.

If the mean of y increases in x_j, then E[Cov(y, x_j | other predictors)] is positive however
the predictors are distributed. Divided by E[Var(x_j | others)], it is the coefficient of x_j in
a regression that is flexible in the others. One pass over the rows fits these regressions, and
a second gives their standard errors.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import stdtr

from simstat._types import Floats, Ints
from simstat.directions.adjustment import BLOCK_FACTOR, Adjustment, plan_adjustment
from simstat.directions.contrasts import EXACT, Contrast, estimate
from simstat.directions.pilot import draw_pilot
from simstat.directions.selection import Partialled
from simstat.sums import moments
from simstat.sums.clusters import PINNED_SHARE
from simstat.sums.rows import Chunk, Moments, Rows, Sums
from simstat.sums.sandwich import LEVERAGE_LIMIT, Covariance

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
    sum_weights, first, second, nobs, trimmed = rows.total(partial(_gram, plan))
    check = replace(Check.empty(len(joint.mean) - 1), limit=plan.limit, trimmed=round(trimmed))
    check.tied[columns[list(plan.tied)]] = columns[list(plan.tied.values())]
    d, mean = len(columns), first / sum_weights
    cov = second / sum_weights - np.outer(mean, mean)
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
        for contrast in estimate(partialled, j, plan.terms[j], plan.splines.get(j), nobs)
    ]
    if not contrasts:
        return check

    lags = Covariance("HC0", maxlags=covariance.maxlags)
    scores = _Scores(plan, sum_weights, mean, whitener, partialled, contrasts, lags)
    meat, by_cluster, (unit_variance, fourth, squares, pinned) = rows.total(scores)
    if by_cluster.totals:
        # With two ways of clustering, the one with fewer effective clusters counts.
        fourth = np.max([(totals**2).sum(axis=0) for totals in by_cluster.totals[:2]], axis=0)
    df_resid = nobs - len(independent) - 1 - np.array([len(c.terms) for c in contrasts])
    divisor = np.maximum(df_resid, 1)
    robust = np.diag(meat.total(1)) * ((nobs - 1) / divisor if meat.totals else 1)
    classical = unit_variance * (squares / sum_weights * nobs / divisor + EXACT)
    selected = np.array([len(plan.terms[c.predictor]) for c in contrasts])
    inflation = 1 + _SEARCH_COST * selected / divisor
    bse = np.sqrt(np.maximum(robust, _VARIANCE_FLOOR * classical) * inflation) / sum_weights
    # Satterthwaite's approximation: m rows or clusters of equal influence give m - 1.
    df = np.minimum(unit_variance**2 / fourth - 1, df_resid)
    if covariance.maxlags:
        df = np.minimum(df, _BARTLETT_DF * nobs / (covariance.maxlags + 1))
    df[pinned > PINNED_SHARE * unit_variance] = 0
    for contrast, se, own_df in zip(contrasts, bse, df, strict=True):
        j = contrast.predictor
        column, unit = columns[j], plan.scale[-1] / plan.scale[j]
        if contrast.kind == "slope":
            check.slope[column], check.bse[column] = contrast.estimate * unit, se * unit
            check.df[column], check.terms[column] = own_df, len(contrast.terms)
        else:
            tail = stdtr(max(own_df, 1), -abs(contrast.estimate) / se)
            turns = check.rise if contrast.kind == "rise" else check.fall
            turns[column] = min(contrast.comparisons * tail, 1)
    return check


def _gram(plan: Adjustment, chunk: Chunk) -> Sums:
    width = len(plan.columns) + len(plan.expansion) + 1
    first, second = np.zeros(width), np.zeros((width, width))
    sum_weights = nobs = trimmed = 0.0
    for block in chunk.blocks(width // BLOCK_FACTOR):
        values, inside = plan.evaluate(block, plan.expansion)
        root = np.sqrt(block.sample_weight * inside)
        values *= root
        first += values @ root
        second += values @ values.T
        sum_weights += root @ root
        nobs += block.counts.sum(where=inside)
        trimmed += block.counts.sum(where=~inside)
    return sum_weights, first, second, nobs, trimmed


class _Scores:
    """The pass that gives each contrast's sandwich: clustered if there are groups, else HC2."""

    def __init__(
        self,
        plan: Adjustment,
        sum_weights: float,
        mean: Floats,
        whitener: Floats,
        partialled: Partialled,
        contrasts: list[Contrast],
        covariance: Covariance,
    ) -> None:
        d = len(whitener)
        used = np.unique(np.concatenate([contrast.terms for contrast in contrasts]))
        with_response = np.append(used, len(partialled.cov) - 1)
        self.plan, self.expansion = plan, plan.expansion.take(used)
        self.sum_weights, self.whitener, self.covariance = sum_weights, whitener, covariance
        self.mean = np.concatenate([mean[:d], mean[d + with_response]])[:, None]
        self.slopes = partialled.slopes[:, with_response].T
        self.own = np.array([c.own * whitener[:, c.predictor] for c in contrasts])
        self.positions = [np.searchsorted(used, c.terms) for c in contrasts]
        # From a contrast's terms to their whitened values, their fitted value and their influence.
        self.maps = [
            np.vstack([c.whitener, c.coef @ c.whitener, c.loading @ c.whitener]) for c in contrasts
        ]

    def __call__(self, chunk: Chunk) -> Sums:
        """The meat, each cluster's squared influence, and four sums for each contrast.

        They are of the squared influence, which is the variance under unit noise; its square; the
        squared residual; and the squared influence of the rows whose leverage is one.
        """
        d, width = len(self.whitener), len(self.maps)
        meat, by_cluster = chunk.meat(self.covariance, width), chunk.meat(Covariance(), width)
        sums = np.zeros((4, width))
        for block in chunk.blocks(len(self.mean) // BLOCK_FACTOR):
            values, inside = self.plan.evaluate(block, self.expansion)
            values -= self.mean
            whitened, rest = self.whitener @ values[:d], values[d:]
            rest -= self.slopes @ values[:d]
            influence = self.own @ whitened
            resid, leverage = np.empty_like(influence), np.empty_like(influence)
            for i, (position, matrix) in enumerate(zip(self.positions, self.maps, strict=True)):
                mapped = matrix @ rest[position]
                np.einsum("ij,ij->j", mapped[:-2], mapped[:-2], out=leverage[i])
                np.subtract(rest[-1], mapped[-2], out=resid[i])
                influence[i] += mapped[-1]
            weights = block.weights * inside
            influence *= weights
            squares = influence**2
            sums[0] += squares @ block.counts
            sums[1] += squares**2 @ block.counts
            sums[2] += resid**2 @ (weights * block.counts)
            leverage += 1 + np.einsum("ij,ij->j", whitened, whitened)
            leverage *= weights / self.sum_weights
            sums[3] += squares.sum(axis=1, where=leverage > LEVERAGE_LIMIT)
            if chunk.groups:
                by_cluster.add(squares.T, block.rows)
            else:
                resid /= np.sqrt(1 - np.minimum(leverage, LEVERAGE_LIMIT))
            meat.add((influence * resid).T, block.rows)
        return meat, by_cluster, sums
