"""Labelled estimates with a covariance, under statsmodels' names."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from simstat.estimation.record import Record
from simstat.results import hypotheses, ratios
from simstat.results.hypotheses import Joint
from simstat.results.ratios import Ratio


class Reported:
    """What a fit and its effects have in common: estimates, tests, and a place in tables.

    A subclass supplies two attributes, or cached properties:

    ``record``
        The fit behind the estimates. Tables take the response's name and the fit statistics from
        it. Override ``nobs`` if the estimates are about other rows.
    ``_joint``
        A :class:`~simstat.results.hypotheses.Joint`: usually
        ``Joint(names, Estimates(values, errors, df), cov, reasons, record.inference.df)``. The
        names are distinct strings, by which restrictions and table makers know the estimates.
    """

    record: Record
    _joint: Joint

    def _labelled(self, values: Any) -> pd.Series:
        return pd.Series(values, index=self._joint.names, copy=True)

    @property
    def params(self) -> pd.Series:
        """The estimates."""
        return self._labelled(self._joint.estimates.values)

    @property
    def bse(self) -> pd.Series:
        """The standard errors; NaN where ``reasons`` says why there is none."""
        return self._labelled(self._joint.estimates.errors)

    @property
    def tvalues(self) -> pd.Series:
        """The statistics of the tests that each estimate is zero.

        An index coefficient's does not depend on the normalisation, and so is not quite
        ``params / bse``.
        """
        return self._labelled(self._joint.estimates.statistics)

    @property
    def pvalues(self) -> pd.Series:
        """The two-sided p-values of those tests."""
        return self._labelled(self._joint.estimates.pvalues)

    @property
    def dfs(self) -> pd.Series:
        """Each estimate's degrees of freedom: infinite, unless there are clusters."""
        df = self._joint.estimates.df
        return self._labelled(np.inf if df is None else df)

    @property
    def reasons(self) -> pd.Series:
        """Why each estimate has no standard error; empty where it has one."""
        return self._labelled(self._joint.reasons)

    @property
    def nobs(self) -> int:
        """The number of observations, with each row counted as often as ``freq_weights`` says."""
        return self.record.nobs

    @property
    def use_t(self) -> bool:
        """Whether p-values refer to Student's t, as they do with clusters."""
        return self._joint.estimates.df is not None

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Lower and upper confidence limits."""
        return pd.DataFrame(self._joint.estimates.limits(alpha), index=self._joint.names)

    def cov_params(self) -> pd.DataFrame:
        """The estimates' joint covariance; NaN for those that have no standard error."""
        names, cov = self._joint.names, self._joint.cov
        if cov is None:
            missing = np.broadcast_to(np.nan, (len(names),) * 2)
            return pd.DataFrame(missing, names, names, copy=False)
        valid = np.array([not reason for reason in self._joint.reasons], dtype=bool)
        return pd.DataFrame(np.where(np.outer(valid, valid), cov, np.nan), names, names)

    def t_test(self, r_matrix: Any) -> Any:
        """Test linear restrictions one by one: ``"educ = 2 * exper"``, ``R`` or ``(R, q)``."""
        return hypotheses.t_test(self._joint, r_matrix)

    def wald_test(self, r_matrix: Any, scalar: bool = True) -> Any:
        """Test linear restrictions jointly. The statistic is always a scalar."""
        return hypotheses.wald_test(self._joint, r_matrix)

    def ratio(self, numerator: str, denominator: str, alpha: float = 0.05) -> Ratio:
        """The ratio of two estimates, with Fieller's confidence set."""
        matrix = ratios.combinations(self._joint, numerator, denominator)
        return ratios.fieller(self._joint, matrix, alpha)
