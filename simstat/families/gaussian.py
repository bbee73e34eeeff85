"""Squared error."""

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
