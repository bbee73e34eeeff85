"""The distribution of one value over all the rows, finely enough to read quantiles from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simstat._types import Floats
from simstat.sums import moments

# Bins are a thousandth of the spread wide near the centre, and further out a thousandth of their
# distance from it, up to about e to this power times the spread.
_BINS_PER_UNIT, _REACH = 1000, 15


class Bins(NamedTuple):
    centre: float
    spread: float

    @classmethod
    def around(cls, sample: Floats) -> Bins:
        low, centre, high = np.quantile(sample, [0.1, 0.5, 0.9])
        return cls(centre, (high - low) / 2 or np.ptp(sample) or 1.0)

    def histogram(self, values: Floats, weights: Floats | None) -> Histogram:
        place = np.clip(np.arcsinh((values - self.centre) / self.spread), -_REACH, _REACH) + _REACH
        at, size = (place * _BINS_PER_UNIT).astype(np.intp), 2 * _REACH * _BINS_PER_UNIT + 1
        sums = np.bincount(at, values if weights is None else values * weights, size)
        return Histogram(1.0 * np.bincount(at, weights, size), sums, values.min(), values.max())


@dataclass(frozen=True)
class Histogram:
    """Each bin's weight and weighted sum, and the extremes; joined by ``+``."""

    weights: Floats
    sums: Floats
    low: float
    high: float

    def __add__(self, other: Histogram) -> Histogram:
        ends = min(self.low, other.low), max(self.high, other.high)
        return Histogram(self.weights + other.weights, self.sums + other.sums, *ends)

    def values(self) -> tuple[Floats, Floats]:
        """A value for each bin that is not empty, with the extremes at the ends, and its weight."""
        weights = self.weights[filled := self.weights > 0]
        values = self.sums[filled] / weights
        values[0], values[-1] = self.low, self.high
        return values, weights

    def quantiles(self, levels: Floats) -> Floats:
        return moments.quantiles(*self.values(), levels)
