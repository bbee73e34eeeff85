"""The results of a single-index fit, under statsmodels' names."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from simstat.estimation.record import Record
from simstat.index.estimate import MarginReport
from simstat.links.link import Link
from simstat.links.score_tests import TestResult
from simstat.results.directions import DirectionResults
from simstat.results.response import ResponseResults

if TYPE_CHECKING:
    from simstat.results.tables import Report


class IndexResults(ResponseResults):
    """Everything that :class:`simstat.SIMResults` reports, read from the record of a fit."""

    def __init__(self, record: Record) -> None:
        self.record, self.coefficients = record, record.coefficients

    def _labelled(self, values: Any) -> pd.Series:
        return pd.Series(values, index=self._names, copy=True)

    @cached_property
    def _names(self) -> pd.Index:
        return pd.Index(self.record.schema.names)

    # The index

    @property
    def params(self) -> pd.Series:
        """The index coefficients in the user's units. An aliased column's is zero."""
        return self._labelled(self.coefficients.values)

    @property
    def bse(self) -> pd.Series:
        return self._labelled(self.coefficients.errors)

    @property
    def tvalues(self) -> pd.Series:
        """The statistics of the tests that each coefficient is zero.

        They do not depend on the normalisation, and so are not quite ``params / bse``.
        """
        return self._labelled(self.coefficients.estimates.statistics)

    @property
    def pvalues(self) -> pd.Series:
        return self._labelled(self.coefficients.estimates.pvalues)

    @property
    def dfs(self) -> pd.Series:
        """Each coefficient's degrees of freedom: infinite, unless there are clusters."""
        return self._labelled(np.inf if self.coefficients.df is None else self.coefficients.df)

    @property
    def reasons(self) -> pd.Series:
        """Why each coefficient has no standard error; empty where it has one."""
        return self._labelled(self.coefficients.reasons)

    @property
    def aliased(self) -> list[str]:
        """The columns left out because they are constant or combine earlier ones."""
        schema = self.record.schema
        single_level = [term.name for term in schema.terms if not term.columns]
        return [schema.names[j] for j in self.record.estimate.aliased] + single_level

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        return pd.DataFrame(self.coefficients.estimates.limits(alpha), index=self._names)

    def cov_params(self) -> pd.DataFrame:
        cov = self.coefficients.cov
        if cov is None:
            cov = np.broadcast_to(np.nan, (len(self._names),) * 2)
        return pd.DataFrame(cov, self._names, self._names, copy=self.coefficients.cov is not None)

    def t_test(self, r_matrix: Any) -> Any:
        """Test linear restrictions one by one: ``"educ = 2 * exper"``, ``R`` or ``(R, q)``."""
        from simstat.results import hypotheses

        return hypotheses.t_test(self.record, r_matrix)

    def wald_test(self, r_matrix: Any, scalar: bool = True) -> Any:
        """Test linear restrictions jointly. The statistic is always a scalar."""
        from simstat.results import hypotheses

        return hypotheses.wald_test(self.record, r_matrix)

    def wald_test_terms(self, scalar: bool = True) -> Any:
        """Test each term, and so all the levels of a factor together."""
        from simstat.results import hypotheses

        return hypotheses.wald_test_terms(self.record)

    # The fit

    @property
    def method(self) -> str:
        """The estimator that ran: ``"sls"`` or ``"margin"``."""
        return self.record.estimate.method

    @property
    def converged(self) -> bool:
        return self.record.estimate.converged

    @property
    def nobs(self) -> int:
        return self.record.nobs

    @property
    def cov_type(self) -> str:
        return self.record.inference.cov_type

    @property
    def use_t(self) -> bool:
        """Whether p-values refer to Student's t, as they do with clusters."""
        return self.record.inference.df is not None

    @property
    def margin(self) -> MarginReport | None:
        """The margin problem that was solved: ``C``, ``power``, ``pivots``, ``gap`` and more."""
        return self.record.estimate.margin

    @property
    def validation_curve(self) -> pd.DataFrame | None:
        """The search's held-out error for each ``C`` (rows) and smoothing (columns)."""
        report = self.margin
        if report is None or report.smoothings is None:
            return None
        columns = ["REML" if np.isnan(value) else value for value in report.smoothings]
        return pd.DataFrame(
            report.errors, pd.Index(report.costs, name="C"), pd.Index(columns, name="smoothing")
        )

    @property
    def link(self) -> Link:
        return self.record.link

    @property
    def fitted_index(self) -> pd.Series:
        return self.predict(which="index")

    @property
    def fittedvalues(self) -> pd.Series:
        return self.predict()

    @property
    def resid(self) -> pd.Series:
        return self.record.rows().outcome - self.fittedvalues

    @property
    def rsquared(self) -> float:
        """One minus the residual over the total sum of squares, both weighted."""
        return self.record.rsquared()

    @property
    def rsquared_adj(self) -> float:
        """Adjusted for the free coefficients and the link's degrees of freedom."""
        spare = self.nobs - (self.record.estimate.rank - 1) - self.link.df
        return 1 - (1 - self.rsquared) * (self.nobs - 1) / spare if spare >= 1 else np.nan

    @property
    def index_quantiles(self) -> dict[str, float]:
        """The fitted index at the quantiles where the summary shows the link."""
        return self.record.index_quantiles()

    @property
    def tests(self) -> dict[str, TestResult]:
        """The summary's tests: ``"signal"``, ``"linear_link"`` and ``"specification"``."""
        return self.record.tests()

    @property
    def dominant_rows(self) -> list[tuple[str, str]]:
        """The label of each row that holds most of a column's variation, and that column."""
        return self.record.dominant_rows()

    @cached_property
    def directions(self) -> DirectionResults:
        """Each predictor's monotonicity direction, for the same rows, weights and clusters."""
        return DirectionResults(self.record.directions())

    # Display

    def summary(self, alpha: float = 0.05) -> Report:
        """The fit, the index, the directions and the link, as a statsmodels ``Summary``."""
        from simstat.results.summary import summarise

        return summarise(self.record, alpha)

    def plot_directions(self, ax: Any = None) -> Any:
        """Draw each predictor's estimates, intervals and verdict. Returns the axes."""
        return self.directions.plot(ax)

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT converged"
        shown = ", ".join(f"{name}={value:.4g}" for name, value in self.params.iloc[:6].items())
        more = ", ..." if len(self._names) > 6 else ""
        return (
            f"<SIMResults {self.record.schema.response!r}: {self.method}, {self.nobs} rows, "
            f"{state}; index {shown}{more}>"
        )
