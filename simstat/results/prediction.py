"""Predictions with their confidence and prediction intervals."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from simstat._types import Floats, Matrix
from simstat.estimation.record import Record
from simstat.inference import bands, observations
from simstat.inference.means import Means
from simstat.inference.residuals import NOISE_LEVELS
from simstat.sums import moments
from simstat.sums.clusters import LONE_CLUSTER
from simstat.sums.estimates import critical_value

ONE_EFFECT = (
    "a single prediction carries the error of its own fixed effects, which the fit does not "
    "estimate; use average=True"
)
# The link is read at this many points, which is several to each of its pieces.
_LINK_POINTS = 200


def dense(X: Matrix) -> Floats:
    return X if isinstance(X, np.ndarray) else X.toarray()


def errors_of(gradients: Floats, cov: Floats) -> Floats:
    return np.sqrt(np.maximum(np.einsum("ij,ij->i", gradients @ cov, gradients), 0))


def mean_frame(mean: Floats, errors: Floats, limits: Floats, index: Any) -> pd.DataFrame:
    names = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
    return pd.DataFrame(np.array([mean, errors, *limits.T]).T, index, names, copy=False)


class Prediction:
    """What :meth:`.SIMResults.get_prediction` returns for single rows.

    Attributes
    ----------
    predicted_mean, se_mean : ndarray
    row_labels : Index or None
    reason : str
        Why the standard errors and intervals are NaN; empty if they are not.

    Examples
    --------
    >>> import simstat
    >>> data = simstat.datasets.unit_square(500, noise=0.1)
    >>> fit = simstat.SIM.from_formula("y ~ x1 + x2", data).fit()
    >>> fit.get_prediction({"x1": 0.2, "x2": 0.8}).predicted_mean.round(1)
    array([0.8])
    """

    def __init__(self, record: Record, X: Matrix, labels: pd.Index | None) -> None:
        link, level = record.estimate.link, record.means(X).level
        self._record, self._link, self._t = record, link, level.t
        self.row_labels = labels
        self.reason = record.link_reason or (ONE_EFFECT if record.estimate.terms.sizes else "")
        self._working = link.supported(level.working)
        self._errors = np.full(len(level.t), np.nan)
        self._df: Any = record.inference.df
        if record.inference.cov is not None and not self.reason:
            self._find_errors(X, record.inference.cov)
        self.predicted_mean = level.values
        self.se_mean = self._errors * link.sensitivity(self._working)

    def _find_errors(self, X: Matrix, cov: Floats) -> None:
        record = self._record
        # Beyond the data the link levels off by a rule, which is no reason to be surer of it.
        undamped = replace(record.estimate, link=replace(self._link, domain=(-np.inf, np.inf)))
        for rows in moments.blocks(X.shape[0], len(cov)):
            self._errors[rows] = errors_of(Means(undamped, X[rows]).level.working_jacobian(), cov)
        self._errors[np.isnan(self._working)] = np.nan
        if record.inference.support is not None:
            self._df, lone = record.row_support(dense(X))
            if lone.any():
                self._errors[lone], self.reason = np.nan, f"where missing, the mean {LONE_CLUSTER}"

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Floats:
        """Lower and upper limits for the mean, or for a new observation.

        Parameters
        ----------
        obs : bool
            Whether the limits are for a new observation. In the Gaussian family those follow the
            residuals' own distribution and their spread along the index. In the others they follow
            the residuals' variance at that mean, so they allow for over-dispersion, and they stay
            within the response's range. A share's are for the average number of trials. They are
            NaN for a two-valued response.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        ndarray
            Two columns.

        Examples
        --------
        >>> import simstat
        >>> data = simstat.datasets.unit_square(500, noise=0.1)
        >>> fit = simstat.SIM.from_formula("y ~ x1 + x2", data).fit()
        >>> fit.get_prediction({"x1": 0.2, "x2": 0.8}).conf_int(obs=True).round(1)
        array([[0.6, 1. ]])
        """
        half = critical_value(alpha, self._df) * self._errors
        if not obs:
            return self._within(half, half)
        noise = None if np.isnan(half).all() else self._record.noise()
        if noise is None:
            return np.full((len(half), 2), np.nan)
        if noise.variance is not None:
            # With few clusters the mean's error has heavier tails, for which this widens it.
            errors = self.se_mean * critical_value(alpha, self._df) / critical_value(alpha, None)
            family = self._record.estimate.family
            return observations.limits(family, self.predicted_mean, errors, noise.variance, alpha)
        assert noise.quantiles is not None
        assert noise.log_scale is not None
        tails = np.interp([alpha / 2, 1 - alpha / 2], NOISE_LEVELS, noise.quantiles)
        scale = np.exp(noise.log_scale(np.clip(self._t, *self._link.domain)))
        return self._within(*(np.sqrt(half**2 + (tail * scale) ** 2) for tail in tails))

    def _within(self, below: Floats, above: Floats) -> Floats:
        """The limits that lie this far from the mean on the working scale."""
        ends = (self._working - below, self._working + above)
        return np.array([self._link.respond(end) for end in ends]).T

    def summary_frame(self, alpha: float = 0.05, *, obs: bool = True) -> pd.DataFrame:
        """The predictions with their errors and limits, under statsmodels' headings.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.
        obs : bool
            Whether to add the limits for a new observation.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> import simstat
        >>> data = simstat.datasets.unit_square(500, noise=0.1)
        >>> fit = simstat.SIM.from_formula("y ~ x1 + x2", data).fit()
        >>> list(fit.get_prediction(data[:3]).summary_frame(obs=False))
        ['mean', 'mean_se', 'mean_ci_lower', 'mean_ci_upper']
        """
        limits = self.conf_int(False, alpha)
        frame = mean_frame(self.predicted_mean, self.se_mean, limits, self.row_labels)
        if obs:
            frame["obs_ci_lower"], frame["obs_ci_upper"] = self.conf_int(True, alpha).T
        return frame


def link_band(record: Record, index: Any, alpha: float, simultaneous: bool = False) -> pd.DataFrame:
    link, support = record.estimate.link, record.inference.support
    df = record.inference.df if support is None else support.df[-1]
    cov = None if record.link_reason else record.inference.cov
    grid = np.linspace(*record.link.domain, _LINK_POINTS)
    bend = record.estimate.layout.join()
    if simultaneous and cov is not None:
        bend = bands.unseen_bend(record.estimate, cov)
        gradients = record.link_gradient(record.link.standardised(grid))
        alpha = bands.pointwise_alpha(
            gradients @ (cov + np.outer(bend, bend)) @ gradients.T, alpha, df
        )
    critical = critical_value(alpha, df)

    def band_at(at: Floats) -> pd.DataFrame:
        t = record.link.standardised(at)
        working = link.supported(link.working(t)[0])
        errors = half = t * np.nan
        if cov is not None:
            errors = errors_of(gradients := record.link_gradient(t), cov)
            half = critical * np.hypot(errors, gradients @ bend)
        limits = bands.limits(link, working, half, simultaneous)
        errors = errors * link.sensitivity(working)
        return mean_frame(link.respond(working), errors, limits, pd.Index(at, name="index"))

    across = band_at(grid)
    band = across if index is None else band_at(np.ravel(index))
    if not link.monotone or record.estimate.curve.basis.size == 2:
        return band
    # The link never falls, so a limit also holds for all the points beyond it. This matters in
    # the tails, where the few rows alone would allow a link that turns back.
    floor = np.maximum.accumulate(across["mean_ci_lower"].to_numpy())
    ceiling = np.minimum.accumulate(across["mean_ci_upper"].to_numpy()[::-1])[::-1]
    passed = np.searchsorted(across.index, band.index)
    band["mean_ci_lower"] = np.maximum(band["mean_ci_lower"], np.r_[-np.inf, floor][passed])
    band["mean_ci_upper"] = np.minimum(band["mean_ci_upper"], np.r_[ceiling, np.inf][passed])
    return band
