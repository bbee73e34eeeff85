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

from simstat import moments
from simstat._types import Bools, Floats, Ints
from simstat.directions.adjustment import Adjustment, Curve, plan_adjustment
from simstat.directions.basis import Basis
from simstat.directions.linear import whitener
from simstat.directions.pilot import draw_pilot
from simstat.directions.rows import Chunk, Moments, Rows, Sums
from simstat.directions.selection import REDUNDANT, Partialled
from simstat.inference.sandwich import LEVERAGE_LIMIT, Covariance

# A robust variance collapses when the few rows that matter happen to agree, as those of a rare
# level do under a two-valued response. It is held to this share of the classical one.
_VARIANCE_FLOOR = 0.7
# Residual variance, as a share of the response's, below which a fit is exact.
_EXACT = 1e-10
# A rise or a fall counts only if it is this share of the curve's whole range. Smaller ones
# arise from interactions, even where the effect is monotone.
_VISIBLE = 0.03
# Each term was picked for fitting well, so it takes this many more degrees of freedom than one.
_SEARCH_COST = 3


@dataclass(frozen=True)
class Check:
    """One entry for each column of the design; NaN where it was not checked."""

    #: The weighted average slope, in the user's units, and its standard error.
    slope: Floats
    bse: Floats
    #: The degrees of freedom: about how many rows or clusters carry the estimate.
    df: Floats
    #: P-values for a rise, and for a fall, somewhere along the predictor's own curve.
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


@dataclass(frozen=True)
class _Contrast:
    """A linear combination of the coefficients in a regression on all predictors and ``terms``."""

    predictor: int
    #: "slope", "rise" or "fall".
    kind: str
    terms: Ints
    #: The inverse Cholesky factor of the terms' covariance given the predictors.
    white: Floats
    #: The response's coefficients on the whitened terms.
    fit: Floats
    #: A row's influence is ``own`` times its influence on the predictor's linear coefficient,
    #: plus ``loading`` times its whitened terms.
    own: float
    loading: Floats
    estimate: float
    #: The number of contrasts from which this one was picked.
    choices: int = 1


def run_check(
    rows: Rows, joint: Moments, columns: Ints, targets: Ints, covariance: Covariance
) -> Check:
    """Check the columns ``targets``, adjusting for all the linearly independent ``columns``."""
    check = Check.empty(len(joint.mean) - 1)
    plan = plan_adjustment(draw_pilot(rows, joint, columns), joint, columns, targets)
    for j, k in plan.tied.items():
        check.tied[columns[j]] = columns[k]
    mass, first, second, nobs, trimmed = rows.total(partial(_gram, plan))
    mean = first / mass
    cov = second / mass - np.outer(mean, mean)
    d = len(columns)
    # Trimming may have taken all the rows of a rare level.
    live, factor = moments.independent_columns(np.full(d, 1e10), cov[:d, :d])
    white = np.zeros((d, d))
    white[np.ix_(live, live)] = whitener(factor)
    given = Partialled.of(cov, white)
    contrasts = []
    for j in np.intersect1d(live, [j for j in plan.terms if j not in plan.tied]).astype(int):
        contrasts.append(_slope(given, j, plan.terms[j]))
        if j in plan.curves:
            contrasts += _turns(given, j, plan.terms[j], plan.curves[j], nobs)
    check = replace(check, limit=plan.limit, trimmed=round(trimmed))
    if not contrasts:
        return check

    used = np.unique(np.concatenate([contrast.terms for contrast in contrasts]))
    kind = "HAC" if covariance.kind == "HAC" else "HC0"
    errors = Covariance(kind, maxlags=covariance.maxlags)
    model = _Model(plan, plan.basis.take(used), used, mass, mean, white, given, contrasts, errors)
    meat, spread, sums = rows.total(model.scores)
    information, concentration, squares = sums
    if spread.totals:
        concentration = np.max([(totals**2).sum(axis=0) for totals in spread.totals[:2]], axis=0)
    n_params = len(live) + 1 + np.array([len(contrast.terms) for contrast in contrasts])
    spare = np.maximum(nobs - n_params, 1)
    robust = np.diag(meat.total(1)) * ((nobs - 1) / spare if meat.totals else 1)
    classical = information * (squares / mass * nobs / spare + _EXACT)
    search = 1 + _SEARCH_COST * np.array([len(plan.terms[c.predictor]) for c in contrasts]) / spare
    bse = np.sqrt(np.maximum(robust, _VARIANCE_FLOOR * classical) * search) / mass
    df = np.minimum(information**2 / concentration - 1, nobs - n_params)
    for contrast, se, freedom in zip(contrasts, bse, df, strict=True):
        j = contrast.predictor
        column, unit = columns[j], plan.scale[-1] / plan.scale[j]
        if contrast.kind == "slope":
            check.slope[column], check.bse[column] = contrast.estimate * unit, se * unit
            check.df[column], check.terms[column] = freedom, len(contrast.terms)
        else:
            tail = stdtr(max(freedom, 1), -abs(contrast.estimate) / se)
            getattr(check, contrast.kind)[column] = min(contrast.choices * tail, 1)
    return check


def _gram(plan: Adjustment, chunk: Chunk) -> Sums:
    width = len(plan.columns) + len(plan.basis.knots) + 1
    first, second = np.zeros(width), np.zeros((width, width))
    mass = nobs = trimmed = 0.0
    for block in chunk.blocks(width // 4):
        values, inside = plan.evaluate(block, plan.basis)
        root = np.sqrt(block.mass * inside)
        values *= root
        first += values @ root
        second += values @ values.T
        mass += root @ root
        nobs += block.counts @ inside
        trimmed += block.counts @ ~inside
    return mass, first, second, nobs, trimmed


def _whiten(given: Partialled, terms: Ints) -> tuple[Bools, Floats]:
    """Which of ``terms`` add something to the predictors and earlier terms, and their whitener."""
    cov = given.cov[terms[:, None], terms]
    floor = 0.1 * REDUNDANT * (given.variance[terms] + 1e-4)
    factor, kept = np.zeros_like(cov), np.zeros(len(terms), dtype=bool)
    for i in range(len(terms)):
        rest = cov[i:, i] - factor[i:, :i] @ factor[i, :i]
        if rest[0] > floor[i]:
            kept[i], factor[i:, i] = True, rest / rest[0] ** 0.5
    return kept, whitener(factor[kept][:, kept])


def _slope(given: Partialled, j: int, terms: Ints) -> _Contrast:
    kept, white = _whiten(given, terms)
    terms = terms[kept]
    fit, loading = white @ given.cov[terms, -1], -white @ given.slopes[j, terms]
    return _Contrast(
        j, "slope", terms, white, fit, 1.0, loading, given.slopes[j, -1] + loading @ fit
    )


def _turns(given: Partialled, j: int, others: Ints, curve: Curve, nobs: float) -> list[_Contrast]:
    """The clearest rise and the clearest fall between two stretches of a predictor's curve.

    Least squares keeps the curve's means under its hat functions. Those of a monotone effect
    are in order, even where the fitted spline overshoots.
    """
    terms = np.concatenate([others, curve.terms])
    kept, white = _whiten(given, terms)
    terms = terms[kept]
    own = curve.local_means[:, 0]
    weights = np.hstack([np.zeros((len(own), len(others))), curve.local_means[:, 1:]])[:, kept]
    loading = (weights - np.outer(own, given.slopes[j, terms])) @ white.T
    fit = white @ given.cov[terms, -1]
    level = own * given.slopes[j, -1] + loading @ fit
    change, step = level - level[:, None], own - own[:, None]
    variance = step**2 * given.precision[j, j] + ((loading - loading[:, None]) ** 2).sum(axis=2)
    noise = max(given.cov[-1, -1] - fit @ fit, _EXACT) / nobs
    visible = (step > 0) & (np.abs(change) > _VISIBLE * np.ptp(level))
    z = np.where(visible, change, 0) / np.sqrt(variance * noise + 1e-300)
    found = []
    # A curve that moves one way only cannot contradict a verdict in that direction.
    overall = np.sign(_slope_of(given, j, terms[: kept[: len(others)].sum()], white, fit))
    if (-overall * z).max() < 1:
        return []
    for kind, sign in (("rise", 1), ("fall", -1)):
        a, b = np.unravel_index((sign * z).argmax(), z.shape)
        if sign * z[a, b] > 0:
            difference = loading[b] - loading[a]
            found.append(
                _Contrast(
                    j, kind, terms, white, fit, step[a, b], difference, change[a, b], len(own) - 1
                )
            )
    return found


def _slope_of(given: Partialled, j: int, terms: Ints, white: Floats, fit: Floats) -> float:
    k = len(terms)
    return given.slopes[j, -1] - (white[:k, :k] @ given.slopes[j, terms]) @ fit[:k]


@dataclass(frozen=True)
class _Model:
    """The fitted regressions, as the pass for their standard errors needs them."""

    plan: Adjustment
    basis: Basis
    used: Ints
    mass: float
    mean: Floats
    white: Floats
    given: Partialled
    contrasts: list[_Contrast]
    errors: Covariance

    def scores(self, chunk: Chunk) -> Sums:
        d, width = len(self.white), len(self.contrasts)
        meat = chunk.meat(self.errors, width)
        spread = chunk.meat(Covariance(), width)
        sums = np.zeros((3, width))
        tail = np.append(self.used, len(self.given.cov) - 1)
        mean = np.concatenate([self.mean[:d], self.mean[d + tail]])[:, None]
        slopes = self.given.slopes[:, tail].T
        positions = [np.searchsorted(self.used, contrast.terms) for contrast in self.contrasts]
        maps = [np.vstack([c.white, c.fit @ c.white, c.loading @ c.white]) for c in self.contrasts]
        predictors = [contrast.predictor for contrast in self.contrasts]
        own = self.white.T[predictors] * np.array([[c.own] for c in self.contrasts])
        for block in chunk.blocks(len(mean) // 8):
            values, inside = self.plan.evaluate(block, self.basis)
            values -= mean
            whitened, rest = self.white @ values[:d], values[d:]
            rest -= slopes @ values[:d]
            influence = own @ whitened
            resid, leverage = np.empty_like(influence), np.empty_like(influence)
            for i, (position, matrix) in enumerate(zip(positions, maps, strict=True)):
                mapped = matrix @ rest[position]
                np.einsum("ij,ij->j", mapped[:-2], mapped[:-2], out=leverage[i])
                np.subtract(rest[-1], mapped[-2], out=resid[i])
                influence[i] += mapped[-1]
            weights = block.weights * inside
            influence *= weights
            squares = influence**2
            sums += (
                squares @ block.counts,
                squares**2 @ block.counts,
                resid**2 @ (block.mass * inside),
            )
            if chunk.groups:
                spread.add(squares.T, block.rows)
            else:
                leverage += 1 + np.einsum("ij,ij->j", whitened, whitened)
                resid /= (1 - np.minimum(leverage * (weights / self.mass), LEVERAGE_LIMIT)) ** 0.5
            meat.add((influence * resid).T, block.rows)
        return meat, spread, sums
