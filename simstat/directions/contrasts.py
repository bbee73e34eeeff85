"""The quantities that the check estimates, from the covariances of its columns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from simstat._types import Bools, Floats, Ints
from simstat.directions.selection import Partialled
from simstat.sums import moments

#: Residual variance, as a share of the response's, below which a fit is exact.
EXACT = 1e-10
# A rise or a fall counts only if it is this share of the spline's whole range. Smaller ones
# arise from interactions, even where the effect is monotone.
_MIN_TURN = 0.03
# A turn gets a robust test, which costs work on every row, only above this classical z-statistic.
_SCREENING_Z = 1
# A pilot sample whose slope has this z-statistic is large enough to screen for turns by itself.
_CLEAR_Z = 10


@dataclass(frozen=True)
class OwnSpline:
    """A predictor's own linear spline."""

    terms: Ints
    #: For each knot, the means of the predictor and of ``terms`` under that knot's hat function.
    local_means: Floats


@dataclass(frozen=True)
class Contrast:
    """A linear combination of the coefficients in a regression on all predictors and ``terms``."""

    predictor: int
    #: "slope", "rise" or "fall".
    kind: str
    terms: Ints
    #: The inverse Cholesky factor of the terms' residual covariance.
    whitener: Floats
    #: The response's coefficients on the whitened terms.
    coef: Floats
    #: A row's influence is ``own`` times its influence on the predictor's linear coefficient,
    #: plus ``loading`` times its whitened terms.
    own: float
    loading: Floats
    estimate: float
    #: About how many independent contrasts this one was picked from, for Bonferroni's correction.
    comparisons: int = 1


def estimate(
    partialled: Partialled, j: int, others: Ints, spline: OwnSpline | None, nobs: float
) -> list[Contrast]:
    """Predictor j's slope adjusted for the terms ``others``, and any turn in its ``spline``."""
    terms = others if spline is None else np.concatenate([others, spline.terms])
    kept, whitener = _whiten(partialled.cov[terms[:, None], terms], partialled.floor[terms])
    terms, k = terms[kept], kept[: len(others)].sum()
    coef, loading = whitener @ partialled.cov[terms, -1], -whitener @ partialled.slopes[j, terms]
    # The whitener is triangular, so its leading block serves the regression without the spline.
    value = partialled.slopes[j, -1] + loading[:k] @ coef[:k]
    slope = Contrast(j, "slope", terms[:k], whitener[:k, :k], coef[:k], 1.0, loading[:k], value)
    if spline is None:
        return [slope]

    # A fitted spline can overshoot a sharp monotone effect, but least squares preserves the local
    # means under its hat functions, and those of a monotone effect are in order.
    own = spline.local_means[:, 0]
    loadings = (
        np.outer(own, loading)
        + spline.local_means[:, 1:][:, kept[len(others) :]] @ whitener[:, k:].T
    )
    level = own * partialled.slopes[j, -1] + loadings @ coef
    # Entry (a, b) of these compares local mean b with local mean a.
    change, step, gaps = level - level[:, None], own - own[:, None], loadings - loadings[:, None]
    variance = step**2 * partialled.precision[j, j] + (gaps**2).sum(axis=2)
    noise = max(partialled.cov[-1, -1] - coef @ coef, EXACT) / nobs
    large = (step > 0) & (np.abs(change) > _MIN_TURN * np.ptp(level))
    z = np.divide(change, np.sqrt(variance * noise), out=np.zeros_like(change), where=large)
    found = [slope]
    if (-np.sign(value) * z).max() > _SCREENING_Z:
        for kind, signed in (("rise", z), ("fall", -z)):
            at = np.unravel_index(signed.argmax(), z.shape)
            if signed[at] > 0:
                turn = float(step[at]), gaps[at], change[at]
                found.append(Contrast(j, kind, terms, whitener, coef, *turn, len(own) - 1))
    return found


def _whiten(cov: Floats, floor: Floats) -> tuple[Bools, Floats]:
    """The terms that earlier ones do not make redundant, and their inverse Cholesky factor."""
    kept = np.ones(len(cov), dtype=bool)
    factor, failed = lapack.dpotrf(cov, lower=True)
    if failed or not (factor.diagonal() ** 2 > floor).all():
        independent, factor = moments.ordered_cholesky(cov, floor)
        kept = np.isin(np.arange(len(cov)), independent)
    return kept, moments.whitener(factor)


def clearly_monotone(
    partialled: Partialled, j: int, others: Ints, spline: OwnSpline, nobs: float
) -> bool:
    """Whether the pilot sample rules out a turn, so that the other rows need not be searched."""
    slope, *turns = estimate(partialled, j, others, spline, nobs)
    noise = max(partialled.cov[-1, -1] - slope.coef @ slope.coef, EXACT) / nobs
    variance = (partialled.precision[j, j] + slope.loading @ slope.loading) * noise
    return not turns and slope.estimate**2 > _CLEAR_Z**2 * variance
