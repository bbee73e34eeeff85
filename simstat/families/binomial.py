"""The likelihood of a two-valued response and the quasi-likelihood of a share, on the log odds."""

from typing import Any

import numpy as np
from scipy.special import betaln, logit

from simstat._types import Floats
from simstat.families.base import Family, Prepared
from simstat.sums import moments


def _log_chance(hits: Floats, misses: Floats, mean: Floats) -> Floats:
    """The log probability of one sequence of trials. An outcome that never occurs adds nothing."""
    with np.errstate(divide="ignore"):
        return hits * np.log(mean + (hits == 0)) + misses * np.log1p(-mean * (misses != 0))


class Binomial(Family):
    name = "binomial"
    kernel = 2
    two_valued = separable = incidental_bias = True
    link = straight = "logit"
    free_scale = False

    def unit_variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return 2 * (_log_chance(y, 1 - y, y) - _log_chance(y, 1 - y, mean))

    def log_density(
        self, y: Floats, mean: Floats, weights: Floats, trials: Floats, scale: float
    ) -> Floats:
        hits, misses = trials * y, trials * (1 - y)
        ways, mixed = np.zeros(len(y)), np.flatnonzero(hits * misses)
        ways[mixed] = -np.log1p(trials[mixed]) - betaln(hits[mixed] + 1, misses[mixed] + 1)
        return weights * (ways + _log_chance(hits, misses, mean))

    def prepare(self, y: Floats, sample_weight: Floats | None) -> Prepared:
        low, high = float(y.min()), float(y.max())
        return Prepared(low, high - low, (y == high).astype(np.float64))

    def observed(self, y: Floats) -> Floats:
        return np.round(y)

    def working(self, mean: Any) -> Any:
        return logit(mean)

    def mean(self, working: Floats) -> Floats:
        # NumPy's exponential is vectorised, and this is several times faster than SciPy's expit.
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-working))

    def mean_slope(self, working: Floats) -> Floats:
        odds = np.exp(-np.abs(working))
        return odds / (1 + odds) ** 2

    def mean_bend(self, working: Floats) -> Floats:
        return -self.mean_slope(working) * np.tanh(working / 2)


class Fraction(Binomial):
    two_valued = False

    def prepare(self, y: Floats, sample_weight: Floats | None) -> Prepared:
        return Prepared(0.0, 1.0, y)

    def observed(self, y: Floats) -> Floats:
        return y

    def variance(
        self, mean: Floats, residuals: Floats, sample_weight: Floats | None
    ) -> tuple[float, float]:
        spread = moments.mean(mean * (1 - mean), sample_weight)
        dispersion = min(moments.mean(residuals**2, sample_weight) / spread, 1.0)
        return dispersion, -dispersion
