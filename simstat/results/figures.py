"""A fit's curves with their bands, as tables and as plots."""

from __future__ import annotations

from typing import Any

import pandas as pd

from simstat._checks import check_flag
from simstat.estimation.record import Record
from simstat.results import plots
from simstat.results.averaging import Averaging
from simstat.results.prediction import link_band


class Figures:
    """That part of :class:`simstat.SIMResults`."""

    record: Record

    def _averaging(
        self, exog: Any, by: Any, offset: Any = None, exposure: Any = None, recognise: bool = False
    ) -> Averaging:
        given = any(value is not None for value in (exog, offset, exposure))
        if given or not self.record.by_partition:
            return Averaging(self.record, exog, by, offset, exposure, recognise=recognise)
        from simstat.results.pooled import PooledAveraging

        return PooledAveraging(self.record, by)

    def link_band(
        self, index: Any = None, alpha: float = 0.05, *, simultaneous: bool = False
    ) -> pd.DataFrame:
        """The link with a confidence band.

        The band is for the true link at the same number of standard deviations from the mean
        index, so it allows for the error in the index and does not depend on the predictors'
        origins. A simultaneous band is for the whole range of the fitted index.

        Parameters
        ----------
        index : array_like, optional
            By default, 200 points across the fitted index.
        alpha : float
            One minus the confidence level.
        simultaneous : bool
            Whether the band holds the whole curve at once, rather than each point of it.

        Returns
        -------
        DataFrame
            ``mean``, ``mean_se``, ``mean_ci_lower`` and ``mean_ci_upper``, by index value.

        Examples
        --------
        >>> import simstat
        >>> data = simstat.datasets.unit_square(500, noise=0.1)
        >>> fit = simstat.SIM.from_formula("y ~ x1 + x2", data).fit()
        >>> each, whole = fit.link_band(), fit.link_band(simultaneous=True)
        >>> print((whole["mean_ci_upper"] > each["mean_ci_upper"]).all())
        True
        """
        check_flag("simultaneous", simultaneous)
        return link_band(self.record, index, alpha, simultaneous)

    def effect_curve(
        self,
        variable: str,
        by: Any = None,
        *,
        values: Any = None,
        alpha: float = 0.05,
        simultaneous: bool = False,
    ) -> pd.DataFrame:
        """The mean response averaged over the rows, had they all each value of one variable.

        The band allows for the rows being a sample. A simultaneous band is for one group's curve.

        Parameters
        ----------
        variable : str
            One of the data's variables. It moves every term that it enters.
        by : str, list of str, or array_like, optional
            Gives a curve for each group, as in :meth:`get_margeff`.
        values : array_like, optional
            By default the variable's levels, or up to 50 values across its range.
        alpha : float
            One minus the confidence level.
        simultaneous : bool
            Whether the band holds the whole curve at once, rather than each point of it.

        Returns
        -------
        DataFrame
            ``mean``, ``mean_se``, ``mean_ci_lower``, ``mean_ci_upper``, and the ``reason`` for any
            NaN. It is indexed by the columns of ``by`` and then by the variable.

        Examples
        --------
        >>> import simstat
        >>> data = simstat.datasets.unit_square(500, noise=0.1)
        >>> fit = simstat.SIM.from_formula("y ~ x1 + x2", data).fit()
        >>> fit.effect_curve("x1", values=[0.0, 0.5])["mean"].round(1).to_dict()
        {0.0: 0.7, 0.5: 0.0}
        """
        from simstat.results.curves import effect_curve

        check_flag("simultaneous", simultaneous)
        return effect_curve(self._averaging(None, by), variable, values, alpha, simultaneous)

    def term_curves(self, *, alpha: float = 0.05, simultaneous: bool = False) -> pd.DataFrame:
        """Each ``s()`` term at 100 points across its variable's range, with a band.

        A curve averages zero over the rows. It is in the units of the normalised index or, outside
        the link, in the family's own. A simultaneous band is for one term's curve.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.
        simultaneous : bool
            Whether the band holds the whole curve at once, rather than each point of it.

        Returns
        -------
        DataFrame
            ``term``, ``outside``, ``x``, ``curve``, ``curve_se``, ``curve_ci_lower``,
            ``curve_ci_upper``, and the ``reason`` for any NaN.

        Examples
        --------
        >>> import simstat
        >>> data = simstat.datasets.unit_square(500, noise=0.1)
        >>> fit = simstat.SIM.from_formula("y ~ s(x1) + x2", data).fit()
        >>> fit.term_curves()["term"].unique().tolist()
        ['s(x1)']
        """
        from simstat.results.curves import term_curves

        check_flag("simultaneous", simultaneous)
        return term_curves(self.record, alpha, simultaneous)

    def plot_effect(
        self,
        variable: str,
        by: Any = None,
        *,
        ax: Any = None,
        values: Any = None,
        alpha: float = 0.05,
        simultaneous: bool = False,
    ) -> Any:
        """Draw :meth:`.effect_curve`: lines with bands, or points with intervals for levels.

        Parameters
        ----------
        variable, by, values, alpha, simultaneous
            As for :meth:`effect_curve`.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> import simstat
        >>> data = simstat.datasets.unit_square(500, noise=0.1)
        >>> fit = simstat.SIM.from_formula("y ~ x1 + x2", data).fit()
        >>> len(fit.plot_effect("x1", by=data.x2 > 0.5).lines)
        2
        """
        from simstat.results import curve_plots

        table = self.effect_curve(
            variable, by, values=values, alpha=alpha, simultaneous=simultaneous
        )
        return curve_plots.effect(self.record, table, ax, alpha, simultaneous)

    def plot_terms(
        self, fig: Any = None, *, alpha: float = 0.05, simultaneous: bool = False
    ) -> Any:
        """Draw :meth:`.term_curves`, one panel for each curve.

        Parameters
        ----------
        fig : matplotlib.figure.Figure, optional
        alpha, simultaneous
            As for :meth:`term_curves`.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import simstat
        >>> data = simstat.datasets.unit_square(500, noise=0.1)
        >>> fit = simstat.SIM.from_formula("y ~ s(x1) + x2", data).fit()
        >>> fit.plot_terms().axes[0].get_xlabel()
        'x1'
        """
        from simstat.results import curve_plots

        table = self.term_curves(alpha=alpha, simultaneous=simultaneous)
        return curve_plots.terms(self.record, table, fig, alpha, simultaneous)

    def plot_link(self, ax: Any = None, alpha: float = 0.05, *, simultaneous: bool = False) -> Any:
        """Draw the link across the whole fitted index, with its band and the data.

        The data are binned if many or two-valued. Where terms outside the link, offsets or absorbed
        effects are added to it, they are partial residuals, from which those have been taken out.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
        alpha : float
            One minus the confidence level.
        simultaneous : bool
            Whether the band holds the whole curve at once, rather than each point of it.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> import simstat
        >>> data = simstat.datasets.unit_square(500, noise=0.1)
        >>> fit = simstat.SIM.from_formula("y ~ x1 + x2", data).fit()
        >>> fit.plot_link().get_xlabel()
        'index'
        """
        check_flag("simultaneous", simultaneous)
        return plots.link(self.record, ax, alpha, simultaneous)

    def plot_diagnostics(self, fig: Any = None, *, alpha: float = 0.05) -> Any:
        """Draw the residuals' mean and size along the index, each in bins with intervals.

        A third panel shows their distribution in the Gaussian family, and else the calibration.

        Parameters
        ----------
        fig : matplotlib.figure.Figure, optional
        alpha : float
            One minus the confidence level.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import simstat
        >>> data = simstat.datasets.unit_square(500, noise=0.1)
        >>> fit = simstat.SIM.from_formula("y ~ x1 + x2", data).fit()
        >>> [ax.get_title() for ax in fit.plot_diagnostics().axes]
        ['Residuals', 'Their size', 'Their distribution']
        """
        return plots.diagnostics(self.record, fig, alpha)

    def plot_tuning(self, ax: Any = None) -> Any:
        """Draw the margin method's validation curve.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> import simstat
        >>> data = simstat.datasets.unit_square(60, noise=0.1)
        >>> simstat.SIM.from_formula("y ~ x1 + x2", data).fit("margin").plot_tuning().get_xlabel()
        'C'
        """
        return plots.tuning(self.record, ax)
