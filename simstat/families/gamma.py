"""The gamma quasi-likelihood of a positive response."""

from simstat._types import Floats
from simstat.families.base import LogLinked
from simstat.sums import moments


class Gamma(LogLinked):
    name = "gamma"
    kernel = 3

    def variance(
        self, mean: Floats, residuals: Floats, sample_weight: Floats | None
    ) -> tuple[float, float]:
        return 0.0, moments.mean((residuals / mean) ** 2, sample_weight)
