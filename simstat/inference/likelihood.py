"""A fit's likelihood and deviance, and the criteria that compare it with other models.

Every family is fitted as a quasi-likelihood. The likelihood here is that of the distribution with
the same mean and variance, as statsmodels and R's ``glm`` report it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, gammaln, logit, xlog1py, xlogy

from simstat._types import Floats

#: The families whose variance has a free factor, which ``glm`` counts as a parameter.
_FREE_SCALE = ("gaussian", "gamma")
# A count rebuilt from a share and its trials is whole only to about this much, as in R's dbinom.
_WHOLE = 1e-7


@dataclass(frozen=True)
class Likelihood:
    """The sums over rows from which the fit statistics follow. They are NaN if unknown."""

    family: str
    nobs: int
    #: The effective number of parameters in the mean, the constant included.
    parameters: float = np.nan
    #: By statsmodels' conventions: of the fit, and of a constant with the same offset.
    llf: float = np.nan
    llnull: float = np.nan
    #: By those of ``glm``, which has none for fractional counts, and takes a gamma's scale from the
    #: deviance and not from Pearson's statistic.
    glm_llf: float = np.nan
    glm_llnull: float = np.nan
    deviance: float = np.nan
    null_deviance: float = np.nan
    pearson_chi2: float = np.nan
    rmse: float = np.nan

    def statistics(self) -> dict[str, float]:
        """Every fit statistic, under statsmodels' names and, after ``glm_``, as R would give it."""
        k, free_scale = self.parameters, self.family in _FREE_SCALE
        dispersion, penalty = _per_df(self.pearson_chi2, self.nobs - k), np.log(self.nobs)
        explained = 1 - self.deviance / self.null_deviance if self.null_deviance else np.nan
        # McFadden's ratio of log densities would change with a continuous response's units.
        mcfadden = explained if free_scale else 1 - self.llf / self.llnull
        found = {
            "nobs": self.nobs,
            "df_model": k - 1,
            "df_resid": self.nobs - k if self.nobs >= k else np.nan,
            "llf": self.llf,
            "llnull": self.llnull,
            "aic": 2 * k - 2 * self.llf,
            "bic": penalty * k - 2 * self.llf,
            "deviance": self.deviance,
            "null_deviance": self.null_deviance,
            "deviance_explained": explained,
            "prsquared": mcfadden,
            "pearson_chi2": self.pearson_chi2,
            "dispersion": dispersion,
            "scale": dispersion if free_scale else 1.0,
            "rmse": self.rmse,
            "glm_llf": self.glm_llf,
            "glm_llnull": self.glm_llnull,
            "glm_df": k + free_scale,
            "glm_aic": 2 * (k + free_scale) - 2 * self.glm_llf,
            "glm_bic": penalty * (k + free_scale) - 2 * self.glm_llf,
        }
        return {name: float(value) for name, value in found.items()}


def _per_df(total: float, df: float) -> float:
    return total / df if df > 0 else np.nan


class Observed(NamedTuple):
    """A response as its family's distribution sees it. Each array has a value for every row."""

    family: str
    #: For the binomial family, the share of the trials.
    y: Floats
    #: Sampling weights that average one per observation, apart from the trials.
    weights: Floats
    counts: Floats
    trials: Floats

    @classmethod
    def of(
        cls,
        family: str,
        y: Floats,
        weights: Floats | None,
        counts: Floats | None,
        trials: Floats | None,
    ) -> Observed:
        """From a design's arrays, whose ``weights`` include the trials."""
        weights, counts, trials = (
            np.ones(len(y)) if part is None else part for part in (weights, counts, trials)
        )
        weights = weights / trials
        return cls(family, y, weights * (counts.sum() / (weights @ counts)), counts, trials)

    @property
    def precision(self) -> Floats:
        """What each observation's variance is divided by."""
        return self.weights * self.trials

    def pearson_residuals(self, mean: Floats) -> Floats:
        power = {"gaussian": 0, "poisson": 1, "gamma": 2}.get(self.family)
        variance = mean * (1 - mean) if power is None else mean**power
        # A mean at the edge of the range has no variance, and is either exact or infinitely wrong.
        with np.errstate(divide="ignore", invalid="ignore"):
            scaled = (self.y - mean) * np.sqrt(self.precision / variance)
        return np.where(self.y == mean, 0.0, scaled)

    def unit_deviances(self, mean: Floats) -> Floats:
        y = self.y
        if self.family == "gaussian":
            return (y - mean) ** 2
        if self.family == "gamma":
            return 2 * (y / mean - 1 - np.log(y / mean))
        divergence = xlogy(y, y) - xlogy(y, mean)
        if self.family == "poisson":
            return 2 * (divergence - y + mean)
        return 2 * (divergence + xlog1py(1 - y, -y) - xlog1py(1 - y, -mean))

    def deviance(self, mean: Floats) -> float:
        return float((self.precision * self.counts) @ self.unit_deviances(mean))

    def log_likelihood(self, mean: Floats, scale: float) -> float:
        """Weights multiply a count's log probability, and divide a continuous variance."""
        y, weights = self.y, self.weights
        if self.family in _FREE_SCALE and not scale > 0:
            return np.nan
        if self.family == "gaussian":
            rows = -(weights * (y - mean) ** 2 / scale + np.log(2 * np.pi * scale / weights)) / 2
        elif self.family == "gamma":
            rows = _log_gamma_density(y, mean, weights / scale)
        elif self.family == "poisson":
            rows = weights * (xlogy(y, mean) - mean - gammaln(y + 1))
        else:
            hits, misses = self.trials * y, self.trials * (1 - y)
            ways = gammaln(self.trials + 1) - gammaln(hits + 1) - gammaln(misses + 1)
            rows = weights * (ways + xlogy(hits, mean) + xlog1py(misses, -mean))
        return float(self.counts @ rows)

    def glm_log_likelihood(self, mean: Floats) -> float:
        scale = self.deviance(mean) / self.counts.sum()
        if self.family == "gamma" and scale > 0:
            return float((self.weights * self.counts) @ _log_gamma_density(self.y, mean, 1 / scale))
        events = self.y * self.trials
        if self.family not in _FREE_SCALE and np.abs(events - events.round()).max() > _WHOLE:
            return np.nan
        return self.log_likelihood(mean, scale)

    def null_mean(self, offset: Floats) -> Floats:
        """The mean fitted by a constant and the offset."""
        y, share = self.y, self.precision * self.counts
        share = share / share.sum()
        if self.family == "gaussian":
            return offset + share @ (y - offset)
        if self.family == "binomial":
            # The constant is where the means add up to the responses, which the offset brackets.
            centre = logit(share @ y)
            ends = centre - offset.max() - 1, centre - offset.min() + 1
            return expit(offset + brentq(lambda c: share @ (expit(offset + c) - y), *ends))
        rate = np.exp(offset - offset.max())
        return rate * (share @ (y / rate) if self.family == "gamma" else share @ y / (share @ rate))


def _log_gamma_density(y: Floats, mean: Floats, shape: Floats | float) -> Floats:
    scaled = shape * y / mean
    return shape * np.log(scaled) - scaled - gammaln(shape) - np.log(y)


def likelihood(
    observed: Observed, mean: Floats, offset: Floats, parameters: float, unit: float = 1.0
) -> Likelihood:
    """The sums for a fitted ``mean``. A step of one in ``observed.y`` is ``unit`` in the data."""
    nobs, null = round(observed.counts.sum()), observed.null_mean(offset)
    deviance = observed.deviance(mean)
    pearson = float(observed.counts @ observed.pearson_residuals(mean) ** 2)
    scale = _per_df(pearson, nobs - parameters)
    squares = np.average((observed.y - mean) ** 2, weights=observed.precision * observed.counts)
    return Likelihood(
        observed.family,
        nobs,
        parameters,
        # statsmodels maximises over a Gaussian's variance, and otherwise uses the fit's scale.
        llf=observed.log_likelihood(
            mean, deviance / nobs if observed.family == "gaussian" else scale
        ),
        llnull=observed.log_likelihood(null, scale),
        glm_llf=observed.glm_log_likelihood(mean),
        glm_llnull=observed.glm_log_likelihood(null),
        deviance=deviance,
        null_deviance=observed.deviance(null),
        pearson_chi2=pearson,
        rmse=float(unit * np.sqrt(squares)),
    )
