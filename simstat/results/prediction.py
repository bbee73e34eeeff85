"""Predictions with their confidence and prediction intervals."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from simstat._types import Floats, Matrix
from simstat.estimation.record import Record
from simstat.inference import delta
from simstat.inference.residuals import NOISE_LEVELS
from simstat.sums.clusters import LONE_CLUSTER, ClusterSupport
from simstat.sums.estimates import critical_value, pooled_df


class Prediction:
    """What :meth:`SIMResults.get_prediction` returns.

    Attributes
    ----------
    predicted_mean, se_mean : ndarray
    reason : str
        Why the standard errors and intervals are NaN; empty if they are not.
    """

    def __init__(
        self, record: Record, t: Floats, X: Matrix | None, labels: pd.Index | None
    ) -> None:
        estimate, inference = record.estimate, record.inference
        self._record, self._t, self._link = record, t, estimate.link
        self.row_labels, self.reason = labels, record.link_reason
        self._working = self._link.supported(self._link.working(t)[0])
        self._errors = np.full(len(t), np.nan)
        self._df: Any = inference.df
        if inference.cov is not None and not self.reason:
            X = X if X is None else _dense(X)
            self._errors = delta.curve_errors(estimate, inference.cov, t, X)
            if inference.support is not None:
                self._allow_for_clusters(inference.support, X)
        self.predicted_mean = self._link.respond(self._working)
        self.se_mean = self._errors * self._link.sensitivity(self._working)

    def _allow_for_clusters(self, support: ClusterSupport, X: Floats | None) -> None:
        estimate = self._record.estimate
        self._df = support.df[-1]
        if X is None or estimate.whitener is None:
            return
        # Under equal noise, the mean and each column would add these parts to the variance.
        centred, ones = X - estimate.centre, np.ones(len(X))
        parts = centred**2 * (estimate.whitener**2).sum(axis=1)
        self._df = pooled_df(np.column_stack([parts, ones]), support.df)
        lone = support.rests_on_one(np.column_stack([centred @ estimate.whitener, ones]))
        if lone.any():
            self._errors[lone], self.reason = np.nan, f"where missing, the mean {LONE_CLUSTER}"

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Floats:
        """Lower and upper limits for the mean or, if ``obs``, for a new observation.

        The second follow the residuals' own distribution and spread along the index. They are
        NaN for a two-valued response.
        """
        half = critical_value(alpha, self._df) * self._errors
        margins = np.column_stack([-half, half])
        if not obs:
            return self._link.respond(self._working[:, None] + margins)
        noise = self._record.noise()
        if noise is None or noise.log_scale is None or noise.quantiles is None:
            return margins * np.nan
        tails = np.interp([alpha / 2, 1 - alpha / 2], NOISE_LEVELS, noise.quantiles)
        scale = np.exp(noise.log_scale(np.clip(self._t, *self._link.domain)))
        margins = np.hypot(margins, np.outer(scale, tails)) * [-1, 1]
        return self._link.respond(self._working[:, None] + margins)

    def summary_frame(self, alpha: float = 0.05, *, obs: bool = True) -> pd.DataFrame:
        columns = {"mean": self.predicted_mean, "mean_se": self.se_mean}
        for name in ("mean", "obs") if obs else ("mean",):
            limits = self.conf_int(name == "obs", alpha)
            columns |= {f"{name}_ci_lower": limits[:, 0], f"{name}_ci_upper": limits[:, 1]}
        return pd.DataFrame(columns, index=self.row_labels)


def link_band(record: Record, index: Any, alpha: float) -> pd.DataFrame:
    def pointwise(at: Floats) -> pd.DataFrame:
        band = Prediction(record, record.link.standardised(at), None, pd.Index(at, name="index"))
        return band.summary_frame(alpha, obs=False)

    across = pointwise(np.linspace(*record.link.domain, 200))
    band = across if index is None else pointwise(np.ravel(index))
    # The link never falls, so a limit also holds for all the points beyond it. This matters in
    # the tails, where the few rows alone would allow a link that turns back.
    floor = np.maximum.accumulate(across["mean_ci_lower"].to_numpy())
    ceiling = np.minimum.accumulate(across["mean_ci_upper"].to_numpy()[::-1])[::-1]
    passed = np.searchsorted(across.index, band.index)
    band["mean_ci_lower"] = np.maximum(band["mean_ci_lower"], np.r_[-np.inf, floor][passed])
    band["mean_ci_upper"] = np.minimum(band["mean_ci_upper"], np.r_[ceiling, np.inf][passed])
    return band


def _dense(X: Matrix) -> Floats:
    return X if isinstance(X, np.ndarray) else X.toarray()
