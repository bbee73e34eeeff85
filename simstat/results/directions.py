"""The monotonicity directions of a response in its predictors, labelled."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from simstat._checks import check_probability
from simstat._types import Floats
from simstat.directions import planning, verdicts
from simstat.estimation.directions import DirectionFit
from simstat.estimation.roles import Constraints
from simstat.sums.estimates import wald_reference

if TYPE_CHECKING:
    from simstat.results.tables import Report, Table


class CovarianceSplit(NamedTuple):
    """The two parts of Lemma 3.10's covariance, which add up to ``cov_params()``.

    Attributes
    ----------
    noise, nonlinearity : DataFrame

    Examples
    --------
    >>> import numpy as np
    >>> from simstat import datasets, monotonicity_directions
    >>> found = monotonicity_directions("y ~ x1 + x2", datasets.unit_square(500, noise=0.2))
    >>> noise, nonlinearity = found.cov_split(sigma2=0.04)
    >>> np.allclose(noise + nonlinearity, found.cov_params())
    True
    """

    noise: pd.DataFrame
    nonlinearity: pd.DataFrame


class DirectionResults:
    """Whether the response rises or falls with each predictor, the others being held fixed.

    Get one from :func:`simstat.monotonicity_directions` or as ``results.directions``. Act on
    :attr:`verdict`: the linear fit's :attr:`signs` are guaranteed only for independent or
    elliptical predictors. The check behind the verdicts runs when one is first read.

    Attributes
    ----------
    alpha : float
        The probability that the verdicts include a false one.
    cov_type : str
        The kind of covariance behind :attr:`bse`.

    Examples
    --------
    >>> from simstat import datasets, monotonicity_directions
    >>> found = monotonicity_directions("y ~ x1 + x2", datasets.gaussian_mixture(2000))
    >>> found.signs.tolist(), found.verdict.tolist()
    ([1, 1], [1, -1])
    """

    def __init__(self, fit: DirectionFit) -> None:
        self._fit, self._estimates = fit, fit.estimates
        self.cov_type, self.alpha = fit.cov_type, fit.alpha

    def __repr__(self) -> str:
        return f"<DirectionResults: {len(self._names)} predictors, {self.nobs} observations>"

    # The linear fit

    @property
    def nobs(self) -> int:
        """The number of observations used.

        Returns
        -------
        int

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.unit_square(500, noise=0.2))
        >>> found.nobs
        500
        """
        return self._fit.linear.nobs

    @property
    def params(self) -> pd.Series:
        """The least-squares slopes; NaN for an aliased column.

        Returns
        -------
        Series

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.unit_square(500, noise=0.2))
        >>> found.params.round().to_dict()
        {'x1': -1.0, 'x2': 1.0}
        """
        return self._series(self._estimates.values)

    @property
    def bse(self) -> pd.Series:
        """Their robust standard errors; NaN where the data cannot show one.

        Returns
        -------
        Series

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.unit_square(500, noise=0.2))
        >>> found.bse.round(2).to_dict()
        {'x1': 0.04, 'x2': 0.04}
        """
        return self._series(self._estimates.errors)

    @property
    def tvalues(self) -> pd.Series:
        """Their z-statistics.

        Returns
        -------
        Series

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.unit_square(500, noise=0.2))
        >>> (found.tvalues.abs() > 10).tolist()
        [True, True]
        """
        return self._series(self._estimates.statistics)

    @property
    def pvalues(self) -> pd.Series:
        """Their two-sided p-values, uncorrected: Gaussian or, with clusters, from Student's t.

        Returns
        -------
        Series

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.unit_square(500, noise=0.2))
        >>> (found.pvalues < 0.001).tolist()
        [True, True]
        """
        return self._series(self._estimates.pvalues)

    @property
    def signs(self) -> pd.Series:
        """Their signs, whether significant or not; 0 for an aliased column.

        Returns
        -------
        Series

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.unit_square(500, noise=0.2))
        >>> found.signs.to_dict()
        {'x1': -1, 'x2': 1}
        """
        return self._series(self._signs)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for the slopes, in the columns 0 and 1.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.unit_square(500, noise=0.2))
        >>> found.conf_int().loc["x2"].round(1).tolist()
        [0.9, 1.1]
        """
        return pd.DataFrame(self._estimates.limits(alpha), self._names)

    def cov_params(self) -> pd.DataFrame:
        """The slopes' covariance (Lemma 3.10).

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.unit_square(500, noise=0.2))
        >>> found.cov_params().shape
        (2, 2)
        """
        return self._square(self._fit.linear.cov)

    def cov_split(
        self, *, sigma2: float | None = None, flip: float | None = None
    ) -> CovarianceSplit:
        """Split the covariance into the parts due to noise and to nonlinearity.

        The second part is a remainder. It takes in any dependence between rows, and where it is
        near zero its estimate can be negative.

        Parameters
        ----------
        sigma2 : float, optional
            The known variance of additive noise.
        flip : float, optional
            For a two-valued response, the known probability that a label was flipped.

        Returns
        -------
        CovarianceSplit

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.unit_square(500, noise=0.2))
        >>> noise, nonlinearity = found.cov_split(sigma2=0.04)
        >>> print(noise.loc["x1", "x1"] > nonlinearity.loc["x1", "x1"])
        True
        """
        if flip is None and sigma2 is not None:
            if not 0 <= sigma2 < np.inf:
                raise ValueError(f"sigma2 must be a variance, at least 0; got {sigma2!r}")
        elif flip is not None and sigma2 is None:
            if self._fit.roles.gap is None:
                raise ValueError("flip needs a two-valued response; give sigma2 instead")
            if not 0 <= flip < 0.5:
                raise ValueError(f"flip must be at least 0 and below 0.5; got {flip!r}")
            sigma2 = self._fit.roles.gap**2 * flip * (1 - flip)
        else:
            raise ValueError("give exactly one of sigma2 and flip")
        noise = self._square(sigma2 * self._fit.linear.unit_cov)
        return CovarianceSplit(noise, self.cov_params() - noise)

    def joint_tests(self) -> pd.DataFrame:
        """Wald tests that a term with several columns, such as a factor, has no linear effect.

        Columns without a standard error are left out of their term's test.

        Returns
        -------
        DataFrame
            The ``statistic``, ``df`` and ``pvalue`` of each such term.

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> data = datasets.unit_square(500, noise=0.2)
        >>> data["group"] = data.index % 3
        >>> found = monotonicity_directions("y ~ x1 + C(group)", data)
        >>> found.joint_tests()["df"].to_dict()
        {'C(group)': 2}
        """
        rows = self._joint_tests()
        return pd.DataFrame(list(rows.values()), list(rows), ["statistic", "df", "pvalue"])

    def _joint_tests(self) -> dict[str, tuple[float, int, float]]:
        linear, rows = self._fit.linear, {}
        statistics = self._estimates.statistics[linear.kept]
        for name, columns in self._fit.roles.joint.items():
            at = np.flatnonzero(np.isin(linear.kept, columns) & ~np.isnan(statistics))
            z, q, statistic = statistics[at], len(at), np.nan
            sd = np.sqrt(np.diag(linear.cov)[at])
            values, vectors = np.linalg.eigh(linear.cov[np.ix_(at, at)] / np.outer(sd, sd))
            groups = linear.clusters.min(initial=linear.nobs)
            if 0 < q < groups and values[0] > 1e-10:
                statistic = (z @ vectors) ** 2 @ (1 / values)
            clusters = int(groups) if len(linear.clusters) else None
            df = None if linear.df is None or not q else 1 / np.mean(1 / linear.df[at])
            rows[name] = statistic, q, wald_reference(statistic, max(q, 1), clusters, df).pvalue
        return rows

    @property
    def kappa(self) -> pd.Series:
        """Each slope's z-statistic per square root of an observation, in absolute value.

        Returns
        -------
        Series

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.unit_square(100, flip=0.3))
        >>> found.kappa.round(1).to_dict()
        {'x1': 0.4, 'x2': 0.3}
        """
        return self._series(np.abs(self._estimates.statistics) / np.sqrt(self.nobs))

    @property
    def sign_stability(self) -> float:
        """An estimated lower bound on the chance that every sign is the population linear fit's.

        This is Theorem 3.11, over the slopes that have a standard error.

        Returns
        -------
        float

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.unit_square(500, noise=0.2))
        >>> round(found.sign_stability, 3)
        1.0
        """
        return self.stability_at(self.nobs)

    def stability_at(self, nobs: float, *, bound: str = "gaussian") -> float:
        """:attr:`sign_stability` at another sample size, or with ``bound="chebyshev"``.

        Parameters
        ----------
        nobs : float
            The number of observations.
        bound : {"gaussian", "chebyshev"}
            The Gaussian tail, or Chebyshev's inequality, which does not need normality.

        Returns
        -------
        float

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.unit_square(100, flip=0.3))
        >>> found.stability_at(400) > found.sign_stability
        True
        """
        kappa = self.kappa.dropna()
        return (
            planning.sign_stability(kappa, len(kappa), nobs, bound=bound) if len(kappa) else np.nan
        )

    def required_nobs(self, eta: float = 0.05, *, bound: str = "gaussian") -> float:
        """The observations at which :attr:`sign_stability` reaches ``1 - eta`` (Corollary 3.12).

        Parameters
        ----------
        eta : float
            The chance of a wrong sign that is allowed.
        bound : {"gaussian", "chebyshev"}
            The Gaussian tail, or Chebyshev's inequality, which does not need normality.

        Returns
        -------
        int or float
            Infinite if a slope is zero, and NaN if none has a standard error.

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.unit_square(100, flip=0.3))
        >>> found.stability_at(found.required_nobs(eta=0.01)) >= 0.99
        True
        """
        check_probability("eta", eta)
        kappa = self.kappa.dropna()
        return planning.required_nobs(kappa, len(kappa), eta, bound=bound) if len(kappa) else np.nan

    # The verdicts

    @property
    def verdict(self) -> pd.Series:
        """+1 for increasing, -1 for decreasing, and 0 where :attr:`reason` says why neither.

        Returns
        -------
        Series

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.gaussian_mixture(2000))
        >>> found.verdict.to_dict()
        {'x1': 1, 'x2': -1}
        """
        return pd.Series(self._fit.verdicts.direction, self._names)

    @property
    def reason(self) -> pd.Series:
        """Why a verdict is 0; empty where it is not.

        Returns
        -------
        Series

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> data = datasets.unit_square(500, noise=0.2)
        >>> data["z"] = data.index % 7
        >>> monotonicity_directions("y ~ x1 + z", data).reason.to_dict()
        {'x1': '', 'z': 'not significant'}
        """
        return pd.Series(self._fit.verdicts.reason, self._names)

    def monotone_constraints(self) -> Constraints:
        """The verdicts in terms of the data's own columns, for a gradient-boosting library.

        A decreasing transform such as ``I(1 / x)`` reverses its column's verdict. A factor gets 0,
        and so does a variable whose only term is not monotone in it. The result goes by name, or
        by position if the predictors were an array.

        Returns
        -------
        dict or tuple
            The dict's ``for_columns`` gives the same by position.

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.gaussian_mixture(2000))
        >>> found.monotone_constraints()
        {'x1': 1, 'x2': -1}
        """
        return self._fit.roles.constraints(self._fit.verdicts.direction)

    def summary_frame(self) -> pd.DataFrame:
        """One row for each predictor: the linear fit, the check, and the verdict.

        ``check_pvalue_adj`` is corrected for multiplicity. ``disagree`` marks a linear sign that
        is opposite to the verdict, or that has no verdict although it is significant after the
        same correction.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.gaussian_mixture(2000))
        >>> found.summary_frame()["disagree"].to_dict()
        {'x1': False, 'x2': True}
        """
        return pd.DataFrame(self._columns(), self._names)

    def _columns(self) -> dict[str, Any]:
        check, decided, found = self._fit.check, self._fit.verdicts, self._estimates
        signs, pvalues = self._signs, found.pvalues
        tested = ~np.isnan(decided.pvalues)
        confident = verdicts.holm(np.where(tested, pvalues, np.nan)) < self.alpha
        linear = self._fit.linear
        df = np.full(len(linear.kept), np.inf) if linear.df is None else linear.df
        return {
            "coef": found.values,
            "std_err": found.errors,
            "z": found.statistics,
            "pvalue": pvalues,
            "df": self._fit.by_column(df),
            "sign": signs,
            "check_coef": check.slope,
            "check_std_err": np.where(tested, check.bse, np.nan),
            "check_df": check.df,
            "check_terms": check.terms,
            "check_pvalue": decided.pvalues,
            "check_pvalue_adj": decided.adjusted,
            "verdict": decided.direction,
            "disagree": (decided.direction != signs) & (confident | (decided.direction != 0)),
            "reason": decided.reason,
        }

    def table(self, names: Iterable[str] | None = None) -> Table:
        """The table of :meth:`summary`, to be placed in a larger report.

        A factor with many levels takes one row, and of very many predictors only the clearest
        are shown. :meth:`summary_frame` has them all.

        Parameters
        ----------
        names : list of str, optional
            The predictors to show, from the index of :attr:`params`. Their p-values stay
            adjusted for all the predictors.

        Returns
        -------
        Table

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.gaussian_mixture(2000))
        >>> [(row[0], row[-1]) for row in found.table(["x2"]).cells]
        [('x2', 'decreasing (!)')]
        """
        from simstat.results.direction_table import direction_table

        wanted = self._names if names is None else [names] if isinstance(names, str) else [*names]
        if unknown := [name for name in wanted if name not in self._names]:
            raise ValueError(
                f"names has {unknown[0]!r}, which is not a predictor of the directions"
            )
        shown = self._names.isin(wanted)
        return direction_table(self._fit, self._columns(), self._joint_tests(), shown)

    def summary(self) -> Report:
        """The linear signs beside the verdicts, as a statsmodels ``Summary``.

        Returns
        -------
        statsmodels.iolib.summary.Summary

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.gaussian_mixture(2000))
        >>> "decreasing (!)" in found.summary().as_text()
        True
        """
        from simstat.results.direction_table import overview_table
        from simstat.results.tables import Report

        return Report([overview_table(self._fit, self.sign_stability), self.table()])

    def plot(self, ax: Any = None) -> Any:
        """Draw both estimates with their intervals, and the verdicts.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> from matplotlib.figure import Figure
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.gaussian_mixture(2000))
        >>> ax = found.plot(Figure().subplots())
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['x1', 'x2']
        """
        from simstat.results.direction_plot import plot_directions

        return plot_directions(self._fit, self.summary_frame(), ax)

    @cached_property
    def _names(self) -> pd.Index:
        return pd.Index(self._fit.roles.names)

    @property
    def _signs(self) -> Any:
        return np.sign(np.nan_to_num(self._estimates.values)).astype(int)

    def _series(self, values: Any) -> pd.Series:
        return pd.Series(values, self._names, copy=True)

    def _square(self, values: Floats) -> pd.DataFrame:
        return pd.DataFrame(self._fit.by_column(values), self._names, self._names)
