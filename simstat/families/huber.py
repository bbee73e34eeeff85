"""Huber's loss: the Gaussian family, with a response's outliers counted linearly."""

from dataclasses import replace
from typing import Self

import numpy as np

from simstat._types import Floats
from simstat.families.base import Prepared
from simstat.families.gaussian import Gaussian
from simstat.sums import moments

# The loss is 95% efficient under Gaussian noise when it turns at this many deviations.
_DEVIATIONS = 1.345
# The Gaussian's median absolute value, and ten times its 90% point.
_MEDIAN_SIZE, _TENFOLD_UPPER_SIZE = 0.6745, 16.45
# On a standardised response, a smaller cutoff would leave no curvature in an exact fit.
_MIN_SCALE = 1e-6
# Gaussian noise is beyond this many deviations in three rows of a thousand.
_OUTLIER = 3.0


def robust_scale(residuals: Floats, sample_weight: Floats | None) -> float:
    """The median absolute residual as a Gaussian deviation, unless most residuals vanish."""
    half, most = moments.quantiles(np.abs(residuals), sample_weight, np.array([0.5, 0.9]))
    return max(half / _MEDIAN_SIZE, most / _TENFOLD_UPPER_SIZE)


class Huber(Gaussian):
    kernel = 1
    quadratic = False
    # The share of Gaussian residuals within the cutoff.
    mean_curvature = 0.82

    def prepare(self, y: Floats, sample_weight: Floats | None) -> Prepared:
        offset = float(moments.quantiles(y, sample_weight, np.array([0.5]))[0])
        spread = robust_scale(y - offset, sample_weight) or moments.mean_and_sd(y, sample_weight)[1]
        return Prepared(offset, spread, (y - offset) / (spread or 1.0))

    def bounded(self, y: Floats) -> Floats:
        return np.clip(y, -_OUTLIER, _OUTLIER)

    def tuned(self, residuals: Floats, sample_weight: Floats | None, inflation: float) -> Self:
        scale = robust_scale(residuals, sample_weight) * np.sqrt(inflation)
        return replace(self, cutoff=_DEVIATIONS * max(scale, _MIN_SCALE))
