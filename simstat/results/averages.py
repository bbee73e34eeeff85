"""Predictions averaged over rows."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from simstat._types import Floats
from simstat.estimation.record import Record
from simstat.inference import bands
from simstat.inference.averages import Average
from simstat.results import hypotheses
from simstat.results.averaging import Averaging, within_clusters
from simstat.results.hypotheses import Joint
from simstat.results.prediction import mean_frame
from simstat.sums.clusters import LONE_CLUSTER
from simstat.sums.estimates import Estimates, critical_value

_NEEDS_ROWS = "the fixed effects' error needs the training data, which was removed from the fit"


def joint_means(
    rows: Averaging, names: pd.Index, averages: list[Average], centres: Floats
) -> Joint:
    """Averaged means with their covariance. ``centres`` holds the mean design row of each."""
    record = rows.record
    values, cov = np.array([average.value for average in averages]), rows.covariance(averages)
    reason = record.link_reason
    if record.estimate.terms.sizes and record.design is None:
        reason = reason or _NEEDS_ROWS
    df, lone = record.row_support(centres)
    df, lone = within_clusters(df, averages), lone | [a.clusters == 1 for a in averages]
    reasons = [reason or (f"the mean {LONE_CLUSTER}" if alone else "") for alone in lone]
    errors = values * np.nan if cov is None else np.sqrt(np.maximum(cov.diagonal(), 0))
    errors[[bool(reason) for reason in reasons]] = np.nan
    return Joint(names, Estimates(values, errors, df), cov, reasons, record.inference.df)


def mean_limits(
    record: Record, found: Estimates, alpha: float, simultaneous: bool = False
) -> Floats:
    """They are symmetric on the family's scale, and so stay within the response's range."""
    link, half = record.estimate.link, critical_value(alpha, found.df) * found.errors
    with np.errstate(divide="ignore"):
        working = link.to_working(found.values)
    slope = link.sensitivity(working)
    half = np.divide(half, slope, out=half * 0, where=slope > 0)
    return bands.limits(link, working, half, simultaneous)


class AveragePrediction:
    """What :meth:`.SIMResults.get_prediction` returns with ``average=True`` or ``by``.

    Attributes
    ----------
    predicted_mean, se_mean : ndarray
        One value, or one for each group.
    row_labels : Index or None
        The groups, in sorted order.
    nobs : int
        The number of observations that were averaged. Rows with a missing value are left out.
    reason : str
        Why a standard error is NaN; empty if none is.

    Examples
    --------
    >>> import simstat
    >>> data = simstat.datasets.unit_square(500, noise=0.1)
    >>> fit = simstat.SIM.from_formula("y ~ x1 + x2", data).fit()
    >>> fit.get_prediction(by=data.x1 > 0.5).summary_frame()["mean"].round(1).to_dict()
    {False: 0.4, True: -0.2}
    """

    def __init__(self, rows: Averaging) -> None:
        rows.check_size(1)
        names = pd.Index([label or "mean" for label in rows.groups.labels()])
        self._record, self._joint = rows.record, joint_means(rows, names, *rows.levels())
        self.predicted_mean, self.se_mean = (
            self._joint.estimates.values,
            self._joint.estimates.errors,
        )
        self.row_labels, self.nobs = rows.groups.index(), rows.nobs
        self.reason = max(self._joint.reasons)

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Floats:
        """Lower and upper limits for each average.

        Parameters
        ----------
        obs : bool
            It must be false, since an average is not an observation.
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
        >>> fit.get_prediction(average=True).conf_int().shape
        (1, 2)
        """
        if obs:
            raise ValueError("an average has no interval for a new observation; use obs=False")
        return mean_limits(self._record, self._joint.estimates, alpha)

    def summary_frame(self, alpha: float = 0.05, *, obs: bool = False) -> pd.DataFrame:
        """The averages with their errors and limits.

        Parameters
        ----------
        alpha, obs
            As for :meth:`conf_int`.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> import simstat
        >>> data = simstat.datasets.unit_square(500, noise=0.1)
        >>> fit = simstat.SIM.from_formula("y ~ x1 + x2", data).fit()
        >>> list(fit.get_prediction(average=True).summary_frame())
        ['mean', 'mean_se', 'mean_ci_lower', 'mean_ci_upper']
        """
        limits = self.conf_int(obs, alpha)
        return mean_frame(self.predicted_mean, self.se_mean, limits, self.row_labels)

    def cov_params(self) -> pd.DataFrame:
        """The averages' joint covariance.

        Returns
        -------
        DataFrame
            Under the labels that :meth:`t_test` reads.

        Examples
        --------
        >>> import simstat
        >>> data = simstat.datasets.unit_square(500, noise=0.1)
        >>> fit = simstat.SIM.from_formula("y ~ x1 + x2", data).fit()
        >>> list(fit.get_prediction(by=data.x1 > 0.5).cov_params())
        ['x1=False', 'x1=True']
        """
        names, cov = self._joint.names, self._joint.cov
        missing = np.isnan(np.outer(self.se_mean, self.se_mean))
        return pd.DataFrame(np.where(missing, np.nan, 0 if cov is None else cov), names, names)

    def t_test(self, r_matrix: Any) -> Any:
        """Test linear restrictions on the averages, such as that two groups' are equal.

        Parameters
        ----------
        r_matrix : str, array_like or tuple
            As for :meth:`.SIMResults.t_test`.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults

        Examples
        --------
        >>> import simstat
        >>> data = simstat.datasets.unit_square(500, noise=0.1)
        >>> fit = simstat.SIM.from_formula("y ~ x1 + x2", data).fit()
        >>> print(fit.get_prediction(by=data.x1 > 0.5).t_test([1, -1]).pvalue < 0.001)
        True
        """
        return hypotheses.t_test(self._joint, r_matrix)
