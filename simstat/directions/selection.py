"""Double selection: for each predictor, the terms in the others that explain it or the response.

A term that is left out biases the predictor's estimate by the product of what it explains of
the two, so leaving out those that explain neither costs little, and saves degrees of freedom.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simstat._core.selection import forward
from simstat._types import Floats, Ints

# The chi-squared statistic that admits a term. One useless term in about 100 reaches it.
_ADMISSION = 6.6
# A term is redundant when others leave less than this share of its variance.
_REDUNDANT = 1e-8
# A term that is constant has only rounding for a variance, so it is judged as if it had this.
_MIN_VARIANCE = 1e-4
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
    offered: list[Ints],
    screened: Floats,
    df_resid: float,
    limit: int,
) -> list[Selection]:
    """Forward selection for each of ``targets``, among the terms that it is ``offered``.

    ``df_resid`` is the linear fit's, and a target gets at most ``limit`` terms.
    """
    # The best of m useless terms has a chi-squared statistic about 2 log m above the usual.
    rules = partialled.floor, _ADMISSION + 2 * np.log(screened), _REDUNDANT, df_resid, limit
    found = [
        forward(partialled.cov, partialled.slopes[j], 1 / partialled.precision[j, j], own, *rules)
        for j, own in zip(targets, offered, strict=True)
    ]
    # If there are too many terms in all, those with the largest gain for any target are kept.
    best, kept = np.zeros(len(screened)), np.zeros(len(screened), dtype=bool)
    for terms, gains, _ in found:
        best[terms] = np.maximum(best[terms], gains)
    kept[np.argsort(-best, kind="stable")[:_MAX_IN_ALL]] = True
    return [Selection(terms[kept[terms]], shares[kept[terms]]) for terms, _, shares in found]
