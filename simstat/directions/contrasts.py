"""The quantities that the check estimates, from the covariances of its columns."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from simstat._types import Bools, Floats, Ints
from simstat.directions.selection import REDUNDANT, Partialled
from simstat.sums import moments

#: Residual variance, as a share of the response's, below which a fit is exact.
EXACT = 1e-10
# A rise or a fall counts only if it is this share of the curve's whole range. Smaller ones
# arise from interactions, even where the effect is monotone.
_VISIBLE = 0.03
# A slope with this z-statistic is measured well enough for a turn of any size to leave a hint.
_PLAIN = 10


@dataclass(frozen=True)
class Curve:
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
    #: The inverse Cholesky factor of the terms' covariance given the predictors.
    white: Floats
    #: The response's coefficients on the whitened terms.
    fit: Floats
    #: A row's influence is ``own`` times its influence on the predictor's linear coefficient,
    #: plus ``loading`` times its whitened terms.
    own: float
    loading: Floats
    estimate: float
    #: About how many independent contrasts this one was picked from.
    choices: int = 1


def estimate(
    given: Partialled, j: int, others: Ints, curve: Curve | None, nobs: float
) -> list[Contrast]:
    """Predictor j's slope adjusted for the terms ``others``, and any turn in its ``curve``."""
    terms = others if curve is None else np.concatenate([others, curve.terms])
    kept, white = _whiten(given, terms)
    terms, k = terms[kept], kept[: len(others)].sum()
    fit, loading = white @ given.cov[terms, -1], -white @ given.slopes[j, terms]
    # The whitener is triangular, so its leading block serves the regression without the curve.
    value = given.slopes[j, -1] + loading[:k] @ fit[:k]
    slope = Contrast(j, "slope", terms[:k], white[:k, :k], fit[:k], 1.0, loading[:k], value)
    if curve is None:
        return [slope]

    # Least squares keeps the curve's means under its hat functions. Those of a monotone effect
    # are in order, even where the fitted spline overshoots.
    own = curve.local_means[:, 0]
    loadings = (
        np.outer(own, loading) + curve.local_means[:, 1:][:, kept[len(others) :]] @ white[:, k:].T
    )
    level = own * given.slopes[j, -1] + loadings @ fit
    # Entry (a, b) of these compares stretch b of the curve with stretch a.
    change, step, gaps = level - level[:, None], own - own[:, None], loadings - loadings[:, None]
    variance = step**2 * given.precision[j, j] + (gaps**2).sum(axis=2)
    noise = max(given.cov[-1, -1] - fit @ fit, EXACT) / nobs
    visible = (step > 0) & (np.abs(change) > _VISIBLE * np.ptp(level))
    z = np.where(visible, change, 0) / np.sqrt(variance * noise + 1e-300)
    found = [slope]
    # With hardly a hint of a move against the slope, a robust test is not worth its pass.
    if (-np.sign(value) * z).max() > 1:
        whole = replace(slope, terms=terms, white=white, fit=fit, choices=len(own) - 1)
        for kind, signed in (("rise", z), ("fall", -z)):
            at = np.unravel_index(signed.argmax(), z.shape)
            if signed[at] > 0:
                found.append(
                    replace(
                        whole, kind=kind, own=float(step[at]), loading=gaps[at], estimate=change[at]
                    )
                )
    return found


def plainly_monotone(given: Partialled, j: int, others: Ints, curve: Curve, nobs: float) -> bool:
    """Whether a sample shows so clear a slope, with no hint of a turn, that more rows need not."""
    slope, *turns = estimate(given, j, others, curve, nobs)
    noise = max(given.cov[-1, -1] - slope.fit @ slope.fit, EXACT) / nobs
    variance = (given.precision[j, j] + slope.loading @ slope.loading) * noise
    return not turns and slope.estimate**2 > _PLAIN**2 * variance


def _whiten(given: Partialled, terms: Ints) -> tuple[Bools, Floats]:
    """Which of ``terms`` add something to the predictors and earlier terms, and their whitener."""
    cov = given.cov[terms[:, None], terms]
    floor = 0.1 * REDUNDANT * (given.variance[terms] + 1e-4)
    kept, factor = moments.ordered_cholesky(cov, floor)
    return np.isin(np.arange(len(terms)), kept), moments.whitener(factor)
