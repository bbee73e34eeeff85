"""The results of a single-index fit, under statsmodels' names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from simstat.estimation.record import Record
from simstat.results.description import Description
from simstat.results.directions import DirectionResults
from simstat.results.hypotheses import Joint, joint_coefficients
from simstat.results.reported import Reported
from simstat.results.response import ResponseResults

if TYPE_CHECKING:
    from simstat.results.influence import RowInfluence
    from simstat.results.tables import Report

# The one-line description of a fit names this many coefficients.
_IN_REPR = 6


class IndexResults(Reported, Description, ResponseResults):
    """Everything that :class:`simstat.SIMResults` reports, read from the record of a fit."""

    #: The :class:`simstat.SIM` that was fitted.
    model: Any

    def __init__(self, record: Record) -> None:
        self.record, self.coefficients = record, record.coefficients

    @cached_property
    def _joint(self) -> Joint:  # type: ignore[override]
        return joint_coefficients(self.record)

    def _for_ratio(self, used: np.ndarray) -> Joint:
        """A ratio within the index owes nothing to the normalisation, and "sd" pins no part."""
        if self.record.normalize == "sd" or self.coefficients.outside[used].any():
            return self._joint
        return joint_coefficients(replace(self.record, normalize="sd"))

    # Tests and diagnostics

    def wald_test_terms(self, scalar: bool = True) -> Any:
        """Test each term: all the levels of a factor together, and that a curve is flat.

        Parameters
        ----------
        scalar : bool
            For programs written for statsmodels. The statistics are always scalars.

        Returns
        -------
        statsmodels.stats.contrast.WaldTestResults
            Its ``table`` has a row for each term, with the ``reason`` if there is no test.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.wald_test_terms().table["pvalue"].round(3).to_dict()
        {'x1': 0.0, 'x2': 0.0}
        """
        from simstat.results import term_tests

        return term_tests.wald_test_terms(self.record, self._joint)

    def lack_of_fit(self) -> pd.DataFrame:
        """What the model misses: a curve, a product of two predictors, or a link that falls.

        The departures that are significant at 5% come first, by their size.

        Returns
        -------
        DataFrame
            A row for each departure: the ``term`` to add; its robust score test's ``statistic``,
            ``df`` and ``pvalue``, adjusted for all the rows by Holm's method; the ``share`` of the
            residual variance that it would explain; and the ``reason`` if there is no test.

        Examples
        --------
        >>> import numpy as np, pandas as pd
        >>> from simstat import SIM
        >>> data = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 4)), columns=[*"abce"])
        >>> data["y"] = data.eval("exp(0.3 * (a + b - b**2 / 2 + c)) + 0.2 * e")
        >>> SIM.from_formula("y ~ a + b + c", data).fit().lack_of_fit()["term"].iloc[0]
        's(b)'
        """
        from simstat.results import lack_of_fit

        return lack_of_fit.table(self.record)

    def get_influence(self) -> RowInfluence:
        """Each row's leverage and Cook's distance. It needs the rows, and ``method="sls"``.

        Returns
        -------
        RowInfluence
            With statsmodels' ``hat_matrix_diag``, ``cooks_distance`` and ``summary_frame()``.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> data = datasets.unit_square(500, noise=0.2)
        >>> data.loc[7, "y"] = 5
        >>> influence = SIM.from_formula("y ~ x1 + x2", data).fit().get_influence()
        >>> int(influence.cooks_distance[0].argmax())
        7
        """
        from simstat.results.influence import RowInfluence

        return RowInfluence(self.record)

    # The rows

    @property
    def fitted_index(self) -> pd.Series:
        """The normalised index in the rows that were fitted.

        Returns
        -------
        Series

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> print(round(fit.fitted_index.std(), 6))
        1.0
        """
        return self.predict(which="index")

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted mean in those rows.

        Returns
        -------
        Series

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.fittedvalues.equals(fit.predict())
        True
        """
        return self.predict()

    @property
    def resid(self) -> pd.Series:
        """The response less ``fittedvalues``.

        Returns
        -------
        Series

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> print(round(fit.resid.std(), 1))
        0.2
        """
        if self.record.by_partition:
            from simstat.results import lazy

            return lazy.residuals(self.record)
        return self.record.rows().outcome - self.fittedvalues

    @cached_property
    def directions(self) -> DirectionResults:
        """Each predictor's monotonicity direction, for the same rows, weights and clusters.

        Returns
        -------
        DirectionResults

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.directions.monotone_constraints()
        {'x1': -1, 'x2': 1}
        """
        return DirectionResults(self.record.directions())

    # Display

    def summary(
        self,
        alpha: float = 0.05,
        *,
        keep: str | Sequence[str] | None = None,
        drop: str | Sequence[str] | None = None,
        sections: str | Sequence[str] | None = None,
    ) -> Report:
        """The fit, the index, the directions, the link and the average effects.

        A factor with more than twelve columns is shown by its joint test, and of very many other
        columns only the clearest are shown, unless ``keep`` is given.

        Parameters
        ----------
        alpha : float
            One minus the intervals' confidence level.
        keep, drop : str or list of str, optional
            The rows to show, and those to leave out. Each is the name of a column, a term or a
            variable, or else a regular expression, so that ``keep=".*"`` shows every row.
        sections : str or list of str, optional
            The tables to show, in order. By default they are ``"fit"``, ``"index"``,
            ``"outside"``, ``"curves"``, ``"absorbed"``, ``"first_stage"``, ``"directions"``,
            ``"link"`` and ``"effects"``, less any for terms that the model does not have.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            Indexing it with a section's name gives that table.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.summary().keys()
        ['fit', 'index', 'directions', 'link', 'effects']
        >>> [row[0] for row in fit.summary(drop="x1", sections="index")["index"].cells]
        ['x2']
        """
        from simstat.results.summary import summarise

        return summarise(self.record, self.get_margeff, alpha, keep, drop, sections)

    def _keep_summary(self) -> None:
        """Work out what the summary needs of the rows and the record does not keep by itself."""
        from simstat.results.summary_effects import keep_effects

        keep_effects(self.record, self.get_margeff)

    def plot_directions(self, ax: Any = None) -> Any:
        """Draw each predictor's estimates, intervals and verdict.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> from matplotlib.figure import Figure
        >>> ax = fit.plot_directions(Figure().subplots())
        """
        return self.directions.plot(ax)

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT converged"
        inside = self.params[~self.coefficients.outside]
        parts = [f"{name}={value:.4g}" for name, value in inside.iloc[: _IN_REPR + 1].items()]
        parts += [curve.name for curve in self.record.curves() if not curve.outside]
        shown = ", ".join(parts[:_IN_REPR] + ["..."] * (len(parts) > _IN_REPR))
        return (
            f"<SIMResults {self.record.schema.response!r}: {self.method}, {self.nobs} rows, "
            f"{state}; index {shown}>"
        )
