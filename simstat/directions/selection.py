"""Double selection: for each predictor, the terms in the others that explain it or the response.

A term that is left out biases the predictor's estimate by the product of what it explains of
the two, so leaving out those that explain neither costs little, and saves degrees of freedom.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simstat._types import Floats, Ints

# The chi-squared statistic that admits a term. One useless term in about 100 reaches it.
_ADMISSION = 6.6
# A term is redundant when others leave less than this share of its variance.
_REDUNDANT = 1e-8
# A term that is constant has only rounding for a variance, so it is judged as if it had this.
_MIN_VARIANCE = 1e-4
# Gains this close are tied, and the earlier term wins, so that rounding cannot decide.
_TIE = 1e-5
# The most terms that all the predictors may use between them, which bounds the work per row.
_MAX_IN_ALL = 300


@dataclass(frozen=True)
class Partialled:
    """The covariances of the terms and the response (last), given all the linear columns."""

    #: The inverse of the linear columns' covariance.
    precision: Floats
    #: The coefficients of each term, and of the response, on the linear columns.
    slopes: Floats
    cov: Floats
    #: The residual variance below which each term is redundant.
    floor: Floats

    @classmethod
    def of(cls, cov: Floats, whitener: Floats) -> Partialled:
        """``whitener`` is the inverse Cholesky factor of the leading, linear block of ``cov``."""
        d = len(whitener)
        loadings = whitener @ cov[:d, d:]
        rest = cov[d:, d:] - loadings.T @ loadings
        floor = _REDUNDANT * (np.diag(cov)[d:] + _MIN_VARIANCE)
        return cls(whitener.T @ whitener, whitener.T @ loadings, rest, floor)


@dataclass(frozen=True)
class Selection:
    """One predictor's terms, in the order chosen."""

    terms: Ints
    #: The share of the predictor's linear residual variance that each went on to explain.
    explained: Floats


def select(
    partialled: Partialled,
    targets: Ints,
    offered: Ints,
    screened: Floats,
    df_resid: float,
    limit: int,
) -> list[Selection]:
    """Forward selection for all ``targets`` at once.

    Row i of ``offered`` lists the terms that target i may use, padded with -1. ``df_resid`` is
    the linear fit's, and a target gets at most ``limit`` terms.
    """
    each = np.arange(len(targets))
    columns = np.column_stack([offered, np.full(len(targets), -1)])
    # Conditional on the *other* linear columns only, the covariance gains a rank-one update.
    linear_var = 1 / np.diag(partialled.precision)[targets]
    cov_x = partialled.slopes[targets[:, None], columns] * linear_var[:, None]
    update = cov_x / np.sqrt(linear_var)[:, None]
    cov_y = partialled.cov[-1, columns] + update[:, -1:] * update
    variance = np.diag(partialled.cov)[columns] + update**2
    floor = np.where(columns < 0, np.inf, partialled.floor[columns])
    # The best of m useless terms has a chi-squared statistic about 2 log m above the usual.
    threshold = _ADMISSION + 2 * np.log(np.append(screened, 1))[columns]
    var_x = linear_var.copy()
    # Each target's Cholesky factor of its chosen terms grows by one row at each step.
    factor = np.zeros((len(targets), limit, columns.shape[1]))
    chosen = np.full((len(targets), limit), -1)
    explained, gains = np.zeros((2, *chosen.shape))
    for step in range(limit):
        gain = np.maximum(
            cov_x**2 / (np.abs(var_x) + _REDUNDANT)[:, None],
            cov_y**2 / (np.abs(variance[:, -1:]) + _REDUNDANT),
        ) / np.where(variance > floor, variance * threshold, np.inf)
        pick = (gain >= gain.max(axis=1)[:, None] * (1 - _TIE)).argmax(axis=1)
        active = gain[each, pick] * (df_resid - step) > 1
        if not active.any():
            break
        term = columns[each, pick]
        chosen[active, step], gains[active, step] = term[active], gain[each, pick][active]
        scale = active / np.sqrt(np.where(active, variance[each, pick], 1))
        row = partialled.cov[term[:, None], columns] + update[each, pick, None] * update
        row -= (factor[each, :step, pick][:, None] @ factor[:, :step])[:, 0]
        row *= scale[:, None]
        factor[:, step] = row
        x_part = cov_x[each, pick] * scale
        var_x -= x_part**2
        explained[:, step] = x_part**2 / linear_var
        cov_x -= x_part[:, None] * row
        cov_y -= row[:, -1:] * row
        variance -= row**2
    # If there are too many terms in all, those with the largest gain for any target are kept.
    best = np.zeros(len(partialled.cov))
    np.maximum.at(best, chosen, gains)
    kept = (chosen >= 0) & np.isin(chosen, np.argsort(-best, kind="stable")[:_MAX_IN_ALL])
    return [Selection(chosen[i, k], explained[i, k]) for i, k in enumerate(kept)]
