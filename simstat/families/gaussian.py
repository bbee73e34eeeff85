"""Squared error."""

import numpy as np

from simstat._types import Floats
from simstat.families.base import Family, Prepared
from simstat.sums import moments


class Gaussian(Family):
    name = "gaussian"
    kernel = 0
    quadratic = True

    def prepare(self, y: Floats, sample_weight: Floats | None) -> Prepared:
        offset, spread = moments.mean_and_sd(y, sample_weight)
        return Prepared(offset, spread, (y - offset) / (spread or 1.0))

    def unit_variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return (y - mean) ** 2

    def log_density(
        self, y: Floats, mean: Floats, weights: Floats, trials: Floats, scale: float
    ) -> Floats:
        return -(weights * (y - mean) ** 2 / scale + np.log(2 * np.pi * scale / weights)) / 2
