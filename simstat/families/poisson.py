"""The Poisson quasi-likelihood of a count, a rate or any response that is never negative."""

import numpy as np
from scipy.optimize import nnls
from scipy.special import gammaln, xlogy

from simstat._types import Floats
from simstat.families.base import LogLinked
from simstat.sums import moments


class Poisson(LogLinked):
    name = "poisson"
    kernel = 4
    straight = "log (Poisson regression)"
    separable, free_scale = True, False

    def unit_variance(self, mean: Floats) -> Floats:
        return mean

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return 2 * (xlogy(y, y) - xlogy(y, mean) - y + mean)

    def log_density(
        self, y: Floats, mean: Floats, weights: Floats, trials: Floats, scale: float
    ) -> Floats:
        return weights * (xlogy(y, mean) - mean - gammaln(y + 1))

    def softened(
        self, y: Floats, sample_weight: Floats | None, nobs: float, offset: Floats | None
    ) -> Floats:
        exposure = np.ones(1) if offset is None else np.exp(offset - offset.max())
        return (nobs * y + exposure / moments.mean(exposure + 0 * y, sample_weight)) / (nobs + 1)

    def variance(
        self, mean: Floats, residuals: Floats, sample_weight: Floats | None
    ) -> tuple[float, float]:
        # Rows are scaled by a variance midway between the two kinds, so that none dominates.
        typical = moments.mean(mean, sample_weight)
        scale = np.sqrt(1 if sample_weight is None else sample_weight) / (mean + typical) ** 2
        kinds = np.column_stack([mean * typical, mean**2]) * scale[:, None]
        a, b = nnls(kinds, residuals**2 * scale)[0]
        return float(a * typical), float(b)
