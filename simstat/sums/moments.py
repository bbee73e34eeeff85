"""Weighted sums over rows, taken in blocks so that no temporary is as large as the data."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from simstat._core import passes
from simstat._types import Floats, Ints

# A block of this many cells stays in a core's second-level cache.
_BLOCK_CELLS = 1 << 16
# A column is aliased when earlier ones leave less than this share of its variance. Rounding
# in a covariance matrix reaches 1e-14, and a cubic in calendar years leaves about 1e-10.
ALIAS_TOLERANCE = 1e-11
# A column is constant when it varies by no more than rounding at its own magnitude.
_CONSTANT_TOLERANCE = 1e-15


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Split ``rows`` rows of ``width`` columns into one or more consecutive slices."""
    step = max(512, _BLOCK_CELLS // max(width, 1))
    return (slice(start, min(start + step, rows)) for start in range(0, rows or 1, step))


def sample_weights(weights: Floats | None, counts: Floats | None) -> Floats | None:
    """Each row's weight in a sum over rows; None if they all weigh one."""
    if weights is None or counts is None:
        return counts if weights is None else weights
    return weights * counts


def two_values(values: Floats) -> tuple[float, float] | None:
    """The lower and the higher value, if there are exactly two."""
    if len(np.unique(values[:20])) > 2:
        return None
    values = np.ascontiguousarray(values)
    low, high = float(values.min()), float(values.max())
    return (low, high) if low < high and ((values == low) | (values == high)).all() else None


def mean(values: Floats, sample_weight: Floats | None) -> float:
    return float(
        values.mean() if sample_weight is None else values @ sample_weight / sample_weight.sum()
    )


def mean_and_sd(values: Floats, sample_weight: Floats | None) -> tuple[float, float]:
    """The weighted mean, and the standard deviation with the total weight as divisor."""
    centre = mean(values, sample_weight)
    return centre, mean((values - centre) ** 2, sample_weight) ** 0.5


class Ordered(NamedTuple):
    """Values from the lowest up and, unless each weighs one, their running weight."""

    values: Floats
    running: Floats | None

    @classmethod
    def of(cls, values: Floats, sample_weight: Floats | None) -> Ordered:
        if sample_weight is None:
            return cls(np.sort(values), None)
        order = np.argsort(values)
        return cls(values[order], np.cumsum(sample_weight[order]))

    def _weight(self, rows: Any) -> Any:
        """Of this many of the lowest values."""
        return rows if self.running is None else np.where(rows, self.running[rows - 1], 0)

    def _past(self, before: Any, weight: Any) -> Floats:
        # The nudge settles a weight that ends exactly between two rows, whatever the rounding.
        weight = before + weight * (1 - 1e-11)
        if self.running is None:
            return self.values.take(weight.astype(np.intp), mode="clip")
        return self.values.take(self.running.searchsorted(weight, "right"), mode="clip")

    def quantiles(self, levels: Floats) -> Floats:
        return self._past(0, levels * self._weight(len(self.values)))

    def between(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """For whole weights: that strictly inside each of these intervals, and its lower median."""
        before = self._weight(self.values.searchsorted(low, "right"))
        inside = self._weight(self.values.searchsorted(high)) - before
        return inside, self._past(before, (inside - 0.5) / 2)


def quantiles(values: Floats, sample_weight: Floats | None, levels: Floats) -> Floats:
    """Order statistics at ``levels``; a row of weight k counts as k rows."""
    return Ordered.of(values, sample_weight).quantiles(levels)


def covariance(X: Floats, sample_weight: Floats | None) -> tuple[Floats, Floats]:
    """The weighted column means and covariance matrix (divisor: the total weight)."""
    n = len(X)
    # Summing about a value from the data keeps a column's digits when it sits far from zero.
    some = np.sort(X[:: max(1, n // 15)], axis=0)
    origin = some[len(some) // 2]
    first, second = passes.second_moments(X, origin, sample_weight)
    total = n if sample_weight is None else sample_weight.sum()
    first /= total
    return origin + first, second / total - first * first[:, None]


def varies(centre: Floats, variance: Floats) -> np.ndarray:
    """Which columns are not constant."""
    return variance > (_CONSTANT_TOLERANCE * centre) ** 2


def independent_columns(centre: Floats, cov: Floats) -> tuple[Ints, Floats]:
    """Keep each column that a constant and the columns before it do not determine.

    This is the rule of R's ``lm``. Returns the kept positions and the lower Cholesky factor
    of their covariance.
    """
    variance = np.diag(cov)
    return ordered_cholesky(
        cov, np.where(varies(centre, variance), ALIAS_TOLERANCE * variance, np.inf)
    )


def ordered_cholesky(cov: Floats, floor: Floats) -> tuple[Ints, Floats]:
    """The columns whose variance, given the earlier ones kept, exceeds ``floor``; their factor."""
    factor, failed = lapack.dpotrf(cov, lower=True)
    if not failed and (factor.diagonal() ** 2 > floor).all():
        return np.arange(len(cov)), factor
    factor = np.zeros_like(cov)
    kept: list[int] = []
    for j in range(len(cov)):
        k = len(kept)
        rest = cov[j:, j] - factor[j:, :k] @ factor[j, :k]
        if rest[0] > floor[j]:
            factor[j:, k] = rest / np.sqrt(rest[0])
            kept.append(j)
    return np.array(kept, dtype=np.intp), factor[kept, : len(kept)]


def whitener(factor: Floats) -> Floats:
    """The inverse of a lower Cholesky factor."""
    return lapack.dtrtri(factor, lower=True)[0] if len(factor) else factor
