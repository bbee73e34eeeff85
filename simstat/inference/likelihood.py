"""A fit's likelihood and deviance, and the criteria that compare it with other models.

Every family is fitted as a quasi-likelihood. The likelihood here is that of the distribution with
the same mean and variance, as statsmodels and R's ``glm`` report it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from simstat import families
from simstat._types import Floats
from simstat.sums.rows import Sums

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
        k, free_scale = self.parameters, families.named(self.family).free_scale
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
    #: Sampling weights, apart from the trials. A likelihood needs them to average one.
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
        return cls(family, y, weights / trials, counts, trials)

    def reweighted(self, factor: float) -> Observed:
        return self._replace(weights=self.weights * factor)

    @property
    def precision(self) -> Floats:
        """What each observation's variance is divided by."""
        return self.weights * self.trials

    def pearson_residuals(self, mean: Floats) -> Floats:
        variance = families.named(self.family).unit_variance(mean)
        # A mean at the edge of the range has no variance, and is either exact or infinitely wrong.
        with np.errstate(divide="ignore", invalid="ignore"):
            scaled = (self.y - mean) * np.sqrt(self.precision / variance)
        return np.where(self.y == mean, 0.0, scaled)

    def unit_deviances(self, mean: Floats) -> Floats:
        return families.named(self.family).unit_deviance(self.y, mean)

    def deviance(self, mean: Floats) -> float:
        return float((self.precision * self.counts) @ self.unit_deviances(mean))

    def log_likelihood(self, mean: Floats, scale: float, *, glm: bool = False) -> float:
        """By statsmodels' conventions or those of ``glm``, whose scale is the mean deviance."""
        family = families.named(self.family)
        density = family.glm_log_density if glm else family.log_density
        if not scale > 0:
            return np.nan
        return float(self.counts @ density(self.y, mean, self.weights, self.trials, scale))


#: Adds up, over all the rows, a function of some rows' response, fitted mean and offset.
Total = Callable[[Callable[[Observed, Floats, Floats], Sums]], Sums]


def likelihood(total: Total, family: str, parameters: float, unit: float = 1.0) -> Likelihood:
    """The sums for a fitted mean. A step of one in the response is ``unit`` in the data."""

    def sizes(rows: Observed, _: Floats, offset: Floats) -> Sums:
        share = rows.precision * rows.counts
        weights = (rows.counts.sum(), rows.weights @ rows.counts, share.sum())
        return *weights, share @ rows.y, [offset.min(), offset.max()]

    nobs, sampling_weight, weight, response, ends = total(sizes)
    factor = nobs / sampling_weight
    null = _null_mean(total, family, response / weight, weight, (min(ends), max(ends)))

    def misfits(rows: Observed, mean: Floats, offset: Floats) -> Sums:
        squares = (rows.precision * rows.counts) @ (rows.y - mean) ** 2
        rows = rows.reweighted(factor)
        pearson = float(rows.counts @ rows.pearson_residuals(mean) ** 2)
        return rows.deviance(mean), rows.deviance(null(offset)), pearson, squares

    deviance, null_deviance, pearson, squares = total(misfits)
    scale = _per_df(pearson, nobs - parameters)

    def logs(rows: Observed, mean: Floats, offset: Floats) -> Sums:
        rows, constant = rows.reweighted(factor), null(offset)
        return (
            # statsmodels maximises over a Gaussian's variance, and otherwise uses the fit's scale.
            rows.log_likelihood(mean, deviance / nobs if family == "gaussian" else scale),
            rows.log_likelihood(constant, scale),
            rows.log_likelihood(mean, deviance / nobs, glm=True),
            rows.log_likelihood(constant, null_deviance / nobs, glm=True),
        )

    def null_log(rows: Observed, _: Floats, offset: Floats) -> Sums:
        events = rows.y * rows.trials
        fractional = np.count_nonzero(np.abs(events - events.round()) > _WHOLE)
        return rows.reweighted(factor).log_likelihood(null(offset), 1), fractional

    if families.named(family).free_scale:
        found = total(logs)
    else:
        llnull, fractional = total(null_log)
        own = llnull + (null_deviance - deviance) / 2, llnull
        found = own + ((np.nan, np.nan) if fractional else own)
    misfit = (deviance, null_deviance, pearson, float(unit * np.sqrt(squares / weight)))
    return Likelihood(family, round(nobs), parameters, *found + misfit)


def _null_mean(
    total: Total, family: str, response: float, weight: float, ends: tuple[float, float]
) -> Callable[[Floats], Floats]:
    """The mean that a constant and the offset fit, given the mean response and offsets' range."""
    low, high = ends

    def average(values: Callable[[Floats, Floats], Floats]) -> float:
        def weighted(rows: Observed, _: Floats, offset: Floats) -> Sums:
            return ((rows.precision * rows.counts) @ values(rows.y, offset),)

        return total(weighted)[0] / weight

    if low == high:
        return lambda offset: np.full(len(offset), response)
    own = families.named(family)
    if own.identity:
        constant = average(lambda y, offset: y - offset)
        return lambda offset: offset + constant
    if own.link == "logit":
        # The constant is where the means add up to the responses, which the offset brackets.
        bracket = logit(response) - high - 1, logit(response) - low + 1
        constant = brentq(lambda c: average(lambda y, offset: expit(offset + c) - y), *bracket)
        return lambda offset: expit(offset + constant)

    def weight_of(offset: Floats) -> Floats:
        """A row's weight in the rate, for a variance that is a power of the mean."""
        return np.exp(offset - high) / own.unit_variance(np.exp(offset - high))

    rate = average(lambda y, offset: y * weight_of(offset))
    rate /= average(lambda _, offset: np.exp(offset - high) * weight_of(offset))
    return lambda offset: rate * np.exp(offset - high)
