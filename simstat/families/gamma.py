"""The gamma quasi-likelihood of a positive response, on the log of its mean."""

from typing import Any

import numpy as np

from simstat._types import Floats
from simstat.families.base import Family, Prepared
from simstat.sums import moments


class Gamma(Family):
    name = "gamma"
    kernel = 3
    identity = False

    def prepare(self, y: Floats, sample_weight: Floats | None, nobs: float) -> Prepared:
        mean = moments.mean(y, sample_weight)
        return Prepared(0.0, mean, y / mean)

    def working(self, mean: Any) -> Any:
        return np.log(mean)

    def mean(self, working: Floats) -> Floats:
        return np.exp(working)

    mean_slope = mean_bend = mean
