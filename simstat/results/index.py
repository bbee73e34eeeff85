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
from simstat.results.hypotheses import Joint, joint_coefficients
from simstat.results.reported import Reported
from simstat.results.response import ResponseResults

if TYPE_CHECKING:
    from simstat.results.tables import Report


class IndexResults(Reported, ResponseResults):
    """Everything that :class:`simstat.SIMResults` reports, read from the record of a fit."""

    def __init__(self, record: Record) -> None:
        self.record, self.coefficients = record, record.coefficients

    @cached_property
    def _joint(self) -> Joint:  # type: ignore[override]
        return joint_coefficients(self.record)

    # The index

    @property
    def aliased(self) -> list[str]:
        """The columns left out because they are constant or combine earlier ones."""
        schema = self.record.schema
        single_level = [term.name for term in schema.terms if not term.columns]
        return [schema.names[j] for j in self.record.estimate.aliased] + single_level

    def wald_test_terms(self, scalar: bool = True) -> Any:
        """Test each term, and so all the levels of a factor together."""
        from simstat.results import term_tests

        return term_tests.wald_test_terms(self.record, self._joint)

    # The fit

    @property
    def method(self) -> str:
        """The estimator that ran: ``"sls"`` or ``"margin"``."""
        return self.record.estimate.method

    @property
    def converged(self) -> bool:
        return self.record.estimate.converged

    @property
    def cov_type(self) -> str:
        return self.record.inference.cov_type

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
        more = ", ..." if len(self.params) > 6 else ""
        return (
            f"<SIMResults {self.record.schema.response!r}: {self.method}, {self.nobs} rows, "
            f"{state}; index {shown}{more}>"
        )
