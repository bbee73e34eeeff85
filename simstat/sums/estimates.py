"""Estimates with their errors and reference distribution, and hence tests and intervals."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtr, ndtri, stdtr, stdtrit

from simstat._checks import check_probability
from simstat._types import Floats


@dataclass(frozen=True)
class Estimates:
    values: Floats
    #: NaN where there is none.
    errors: Floats
    #: Of Student's t, for all the estimates or for each; None for the Gaussian.
    df: Any = None
    #: The errors that the estimates would have if the truth were zero, where those differ. A ratio
    #: is zero just if its numerator is, so noise in its divisor has no part in that test (Fieller).
    null_errors: Floats | None = None

    @property
    def statistics(self) -> Floats:
        # A contrast that the model holds at exactly zero has no statistic.
        with np.errstate(invalid="ignore"):
            return self.values / (self.errors if self.null_errors is None else self.null_errors)

    @property
    def pvalues(self) -> Floats:
        size = np.abs(self.statistics)
        return 2 * (ndtr(-size) if self.df is None else stdtr(self.df, -size))

    def limits(self, alpha: float) -> Floats:
        """Lower and upper limits, as columns. They enclose zero just if p exceeds ``alpha``."""
        critical = critical_value(alpha, self.df)
        inward = outward = critical * self.errors
        if self.null_errors is not None:
            # Towards zero the variance moves, as a square, from the estimate's to the null's.
            inward = critical * self.null_errors
            size = np.maximum(np.abs(self.values), inward)
            shortened = size * outward / np.sqrt(size**2 - inward**2 + outward**2)
            inward = np.where(size > inward, shortened, inward)
        below, above = np.where(self.values < 0, [outward, inward], [inward, outward])
        return np.column_stack([self.values - below, self.values + above])

    def table(self, alpha: float) -> Floats:
        """Columns: the estimate, its error, the statistic, the p-value and the two limits."""
        parts = [self.values, self.errors, self.statistics, self.pvalues, self.limits(alpha)]
        return np.column_stack(parts)


def critical_value(alpha: float, df: Any) -> Any:
    check_probability("alpha", alpha)
    return -(ndtri(alpha / 2) if df is None else stdtrit(df, alpha / 2))


def pooled_df(variances: Floats, df: Floats) -> Floats:
    """The degrees of freedom of sums whose parts, along the last axis, have these variances.

    The parts come from the same clusters, so adding them up gains no degrees of freedom.
    """
    variances = np.maximum(np.nan_to_num(variances), 1e-300)
    return variances.sum(axis=-1) / (variances @ (1 / df))


class WaldTest(NamedTuple):
    #: Chi-squared or, with ``df_denom``, F.
    statistic: float
    df_denom: float | None
    pvalue: float


def wald_reference(
    statistic: float, restrictions: int, clusters: int | None, df: float | None = None
) -> WaldTest:
    """Refer a Wald statistic to chi-squared or, with clusters, to Hotelling's distribution.

    ``df`` is what a single restriction would have, if fewer than equal clusters give.
    """
    if clusters is None:
        return WaldTest(statistic, None, float(chdtrc(restrictions, statistic)))
    kept = (clusters - restrictions) / (clusters - 1)
    ratio, df_denom = statistic * kept / restrictions, kept * (df or clusters - 1)
    return WaldTest(ratio, df_denom, float(fdtrc(restrictions, df_denom, ratio)))
