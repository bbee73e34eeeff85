"""The likelihood of a two-valued response, on the log odds."""

from typing import Any

import numpy as np
from scipy.special import expit, logit

from simstat._types import Floats
from simstat.families.base import Family, Prepared
from simstat.sums import moments


class Binomial(Family):
    name = "binomial"
    kernel = 2
    two_valued = True
    identity = False

    def prepare(self, y: Floats, sample_weight: Floats | None, nobs: float) -> Prepared:
        low, high = float(y.min()), float(y.max())
        events = (y == high).astype(np.float64)
        # One pseudo-observation at the overall rate, spread over all the rows, keeps the log
        # odds finite when a predictor separates the classes.
        softened = (nobs * events + moments.mean(events, sample_weight)) / (nobs + 1)
        return Prepared(low, high - low, softened)

    def observed(self, y: Floats) -> Floats:
        return np.round(y)

    def working(self, mean: Any) -> Any:
        return logit(mean)

    def mean(self, working: Floats) -> Floats:
        return expit(working)

    def mean_slope(self, working: Floats) -> Floats:
        return expit(working) * expit(-working)

    def mean_bend(self, working: Floats) -> Floats:
        return -self.mean_slope(working) * np.tanh(working / 2)
