"""The gamma quasi-likelihood of a positive response."""

import numpy as np
from scipy.special import gammaln

from simstat._types import Floats
from simstat.families.base import LogLinked


class Gamma(LogLinked):
    name = "gamma"
    straight = "log (gamma regression)"
    kernel = 3

    def unit_variance(self, mean: Floats) -> Floats:
        return mean**2

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return 2 * (y / mean - 1 - np.log(y / mean))

    def log_density(
        self, y: Floats, mean: Floats, weights: Floats, trials: Floats, scale: float
    ) -> Floats:
        shape = weights / scale
        return shape * (np.log(shape * y / mean) - y / mean) - gammaln(shape) - np.log(y)

    def glm_log_density(
        self, y: Floats, mean: Floats, weights: Floats, trials: Floats, scale: float
    ) -> Floats:
        return weights * self.log_density(y, mean, np.ones(1), trials, scale)
