"""Labelled estimates with a covariance, under statsmodels' names."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from simstat.results import hypotheses, ratios
from simstat.results.hypotheses import Joint
from simstat.results.ratios import Ratio
from simstat.results.table_makers import Tabulated


class Reported(Tabulated):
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

    _joint: Joint

    def _labelled(self, values: Any) -> pd.Series:
        return pd.Series(values, index=self._joint.names, copy=True)

    @property
    def params(self) -> pd.Series:
        """The estimates.

        A fit's are the index's straight terms, normalised, and then the straight terms outside the
        link, in the family's own units. An aliased column's is zero.

        Returns
        -------
        Series

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.params.round(1).to_dict()
        {'x1': -2.4, 'x2': 2.4}
        """
        return self._labelled(self._joint.estimates.values)

    @property
    def bse(self) -> pd.Series:
        """The standard errors.

        Returns
        -------
        Series
            NaN where ``reasons`` says why there is none.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.bse.round(2).to_dict()
        {'x1': 0.08, 'x2': 0.08}
        """
        return self._labelled(self._joint.estimates.errors)

    @property
    def tvalues(self) -> pd.Series:
        """The statistics of the tests that each estimate is zero.

        An index coefficient's does not depend on the normalisation, and so is not quite
        ``params / bse``.

        Returns
        -------
        Series

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> (fit.tvalues > 0).to_dict()
        {'x1': False, 'x2': True}
        """
        return self._labelled(self._joint.estimates.statistics)

    @property
    def pvalues(self) -> pd.Series:
        """The two-sided p-values of the tests that each estimate is zero.

        Returns
        -------
        Series

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.pvalues.round(3).to_dict()
        {'x1': 0.0, 'x2': 0.0}
        """
        return self._labelled(self._joint.estimates.pvalues)

    @property
    def dfs(self) -> pd.Series:
        """Each estimate's degrees of freedom.

        Returns
        -------
        Series
            Infinite, unless there are clusters.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.dfs.tolist()
        [inf, inf]
        """
        df = self._joint.estimates.df
        return self._labelled(np.inf if df is None else df)

    @property
    def reasons(self) -> pd.Series:
        """Why each estimate has no standard error.

        Returns
        -------
        Series
            Empty text where it has one.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.model.fit(normalize="x2").reasons.to_dict()
        {'x1': '', 'x2': 'pinned by the normalisation'}
        """
        return self._labelled(self._joint.reasons)

    @property
    def use_t(self) -> bool:
        """Whether p-values refer to Student's t, as they do with clusters.

        Returns
        -------
        bool

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.use_t
        False
        """
        return self._joint.estimates.df is not None

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence limits, which enclose zero just if the p-value exceeds ``alpha``.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            The lower limits in column 0, and the upper in column 1.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.conf_int().loc["x2"].round(1).tolist()
        [2.2, 2.5]
        """
        return pd.DataFrame(self._joint.estimates.limits(alpha), index=self._joint.names)

    def cov_params(self) -> pd.DataFrame:
        """The estimates' joint covariance.

        Returns
        -------
        DataFrame
            NaN in the rows and columns of those that have no standard error.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.cov_params().shape
        (2, 2)
        """
        names, cov = self._joint.names, self._joint.cov
        if cov is None:
            missing = np.broadcast_to(np.nan, (len(names),) * 2)
            return pd.DataFrame(missing, names, names, copy=False)
        valid = np.array([not reason for reason in self._joint.reasons], dtype=bool)
        return pd.DataFrame(np.where(np.outer(valid, valid), cov, np.nan), names, names)

    def t_test(self, r_matrix: Any) -> Any:
        """Test linear restrictions one by one.

        Parameters
        ----------
        r_matrix : str, array_like or tuple
            Text such as ``"educ = 2 * exper, age = 0"``, in which any name may stand in backticks;
            a matrix ``R``, for ``R @ params = 0``; or ``(R, q)``, for ``R @ params = q``.
            A frame's columns are matched by name. A dict maps text to its value.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults

        Raises
        ------
        simstat.UntestableError
            If an estimate involved has no standard error, or the model fixes the combination.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> print(fit.t_test("x1 + x2 = 0").pvalue > 0.05)
        True
        """
        return hypotheses.t_test(self._joint, r_matrix)

    def wald_test(self, r_matrix: Any, scalar: bool = True) -> Any:
        """Test linear restrictions jointly, by chi-squared or, with clusters, by F.

        Parameters
        ----------
        r_matrix : str, array_like or tuple
            As for :meth:`t_test`.
        scalar : bool
            For programs written for statsmodels. The statistic is always a scalar.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults

        Raises
        ------
        simstat.UntestableError
            As for :meth:`t_test`; also if the restrictions fix the whole index, whose scale the
            normalisation has fixed already, or if they outnumber the clusters.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> print(fit.wald_test("x1 = 0").pvalue < 0.001)
        True
        """
        return hypotheses.wald_test(self._joint, r_matrix)

    def ratio(self, numerator: str, denominator: str, alpha: float = 0.05) -> Ratio:
        """The ratio of two estimates, with Fieller's confidence set.

        The set holds each ``r`` for which the test of ``numerator = r * denominator`` does not
        reject. For two index coefficients it does not depend on the normalisation.

        Parameters
        ----------
        numerator, denominator : str
            An estimate's name, or a sum of multiples of them such as ``"-2 * tenure"``.
        alpha : float
            One minus the confidence level.

        Returns
        -------
        Ratio
            With ``estimate``, ``lower`` and ``upper``. If the denominator may be zero the limits
            are infinite, ``reason`` says so, and ``excluded`` is any range that is ruled out.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> found = fit.ratio("x1", "x2")
        >>> found.lower < -1 < found.upper
        True
        """
        matrix = ratios.combinations(self._joint, numerator, denominator)
        return ratios.fieller(self._for_ratio(np.flatnonzero(matrix.any(axis=0))), matrix, alpha)

    def _for_ratio(self, used: np.ndarray) -> Joint:
        """The estimates on the scale that serves a ratio of the ``used`` ones."""
        return self._joint
