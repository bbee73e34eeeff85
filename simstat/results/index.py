"""The results of a single-index fit, under statsmodels' names."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from simstat._checks import check_choice
from simstat._types import Floats, Matrix
from simstat.bridge import door
from simstat.design.columns import check_magnitude
from simstat.design.design import Schema
from simstat.index.estimate import Estimate, MarginReport
from simstat.index.fit import fit_index
from simstat.index.options import FitOptions
from simstat.inference import assess
from simstat.inference.assess import Inference, Sample
from simstat.inference.diagnostics import TestResult
from simstat.links import fitting
from simstat.links.link import Link
from simstat.results import coefficients, retention
from simstat.results.prediction import Prediction, link_band
from simstat.sums import moments
from simstat.sums.sandwich import Covariance

if TYPE_CHECKING:
    from simstat.model import SIM
    from simstat.results.directions import DirectionResults
    from simstat.results.effects import MarginalEffects
    from simstat.results.tables import Report


@dataclass(frozen=True)
class Record:
    """All that a fit found. It holds no rows."""

    schema: Schema
    estimate: Estimate
    inference: Inference
    normalize: str
    nobs: int
    n_missing: int
    n_zero_weight: int
    weighted: bool
    #: The observations behind the index's standard deviation, if more than the rows.
    n_counted: int | None = None


@dataclass(frozen=True)
class RowState:
    """What a fit knows about its rows besides the design."""

    covariance: Covariance
    #: The sampling weights times any variance weights.
    weights: Floats | None


class SIMResults:
    """A fitted single-index model; :meth:`simstat.SIM.fit` returns one.

    Where a standard error would be invalid it is NaN, and ``reasons`` and the summary say why.
    """

    def __init__(
        self, model: SIM, record: Record, rows: RowState | None, derived: dict[str, Any]
    ) -> None:
        self.model, self.record, self.row_state = model, record, rows
        #: What has been worked out from the rows on demand, and is kept when they are removed.
        self.derived = derived
        rule = coefficients.read_normalize(record.normalize, record.schema.names)
        self.coefficients = coefficients.normalise(
            record.estimate, record.inference, rule, record.n_counted or record.nobs
        )

    @classmethod
    def fit(
        cls, model: SIM, options: FitOptions, covariance: Covariance, normalize: str
    ) -> SIMResults:
        design = model.rows()
        coefficients.read_normalize(normalize, design.schema.names)
        response = fitting.read_response(
            design.outcome, design.weights, design.counts, options.link.loss
        )
        estimate, weights = fit_index(design.X, response, options, covariance)
        if not estimate.converged:
            from statsmodels.tools.sm_exceptions import ConvergenceWarning

            warnings.warn("the fit did not converge; see the summary", ConvergenceWarning, 3)
        sample = Sample.of(design.X, response, estimate, weights, covariance)
        inference = assess.assess(sample, estimate)
        dropped = (design.n_missing, design.n_dropped - design.n_missing)
        weighted = design.weights is not None
        record = Record(
            design.schema, estimate, inference, normalize, design.nobs, *dropped, weighted
        )
        return cls(model, record, RowState(covariance, weights), {})

    def with_estimates_of(self, counted: SIMResults) -> SIMResults:
        """These errors, about the index and link of a fit that took the weights for counts."""
        other = counted.record.estimate
        estimate = replace(self.record.estimate, coef=other.coef, link=other.link)
        record = replace(self.record, estimate=estimate, n_counted=counted.nobs)
        return SIMResults(self.model, record, self.row_state, {})

    def sample(self) -> Sample:
        """The training rows as the numerical layers see them."""
        design, estimate = self.model.rows(), self.record.estimate
        assert self.row_state is not None
        response = fitting.read_response(
            design.outcome, design.weights, design.counts, estimate.loss
        )
        return Sample.of(
            design.X, response, estimate, self.row_state.weights, self.row_state.covariance
        )

    def _derive(self, name: str, compute: Callable[[Sample], Any]) -> Any:
        if name not in self.derived:
            self.derived[name] = compute(self.sample())
        return self.derived[name]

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

        return hypotheses.t_test(self, r_matrix)

    def wald_test(self, r_matrix: Any, scalar: bool = True) -> Any:
        """Test linear restrictions jointly. The statistic is always a scalar."""
        from simstat.results import hypotheses

        return hypotheses.wald_test(self, r_matrix)

    def wald_test_terms(self, scalar: bool = True) -> Any:
        """Test each term, and so all the levels of a factor together."""
        from simstat.results import hypotheses

        return hypotheses.wald_test_terms(self)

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

    @cached_property
    def link(self) -> Link:
        estimate = self.record.estimate
        origin = float(estimate.centre @ self.coefficients.values)
        return fitting.on_index(estimate.link, origin, self.coefficients.unit)

    @property
    def fitted_index(self) -> pd.Series:
        return self.predict(which="index")

    @property
    def fittedvalues(self) -> pd.Series:
        return self.predict()

    @property
    def resid(self) -> pd.Series:
        return self.model.endog - self.fittedvalues

    @property
    def rsquared(self) -> float:
        """One minus the residual over the total sum of squares, both weighted."""

        def compute(sample: Sample) -> float:
            sample_weight, spread = sample.response.target.sample_weight, moments.mean_and_sd
            unexplained = moments.mean(self.resid.to_numpy() ** 2, sample_weight)
            return 1 - unexplained / spread(self.model.endog, sample_weight)[1] ** 2

        return self._derive("rsquared", compute)

    @property
    def rsquared_adj(self) -> float:
        """Adjusted for the free coefficients and the link's degrees of freedom."""
        spare = self.nobs - (self.record.estimate.rank - 1) - self.link.df
        return 1 - (1 - self.rsquared) * (self.nobs - 1) / spare if spare >= 1 else np.nan

    @property
    def index_quantiles(self) -> dict[str, float]:
        """The fitted index at the quantiles where the summary shows the link."""

        def compute(sample: Sample) -> dict[str, float]:
            percents = np.array([5, 25, 50, 75, 95])
            index, sample_weight = (
                self.fitted_index.to_numpy(),
                sample.response.target.sample_weight,
            )
            values = moments.quantiles(index, sample_weight, percents / 100)
            return {f"{p}%": float(value) for p, value in zip(percents, values, strict=True)}

        return self._derive("index_quantiles", compute)

    @property
    def tests(self) -> dict[str, TestResult]:
        """The summary's tests: ``"signal"``, ``"linear_link"`` and ``"specification"``."""
        linear, specification = self._derive(
            "tests", lambda sample: assess.link_tests(sample, self.record.estimate)
        )
        signal = self.record.inference.signal
        return {"signal": signal, "linear_link": linear, "specification": specification}

    @property
    def dominant_rows(self) -> list[tuple[str, str]]:
        """The label of each row that holds most of a column's variation, and that column."""

        def compute(sample: Sample) -> list[tuple[str, str]]:
            schema, labels = self.record.schema, self.model.rows().labels
            return [
                (str(labels[row]), schema.response if j is None else schema.names[j])
                for row, j in assess.dominant_rows(sample.X, sample.response)
            ]

        return self._derive("dominant_rows", compute)

    @property
    def noise(self) -> assess.Noise | None:
        """The spread of the response around the link, where prediction intervals need it."""
        if self.link_reason or self.record.schema.levels is not None:
            return None
        return self._derive("noise", lambda s: assess.describe_noise(s, self.record.estimate))

    @property
    def directions(self) -> DirectionResults:
        """Each predictor's monotonicity direction, for the same rows, weights and clusters."""
        from simstat.results.directions import DirectionResults

        return self._derive(
            "directions", lambda s: DirectionResults.from_design(self.model.rows(), s.covariance)
        )

    # Predictions and effects

    @property
    def link_reason(self) -> str:
        """Why the link, predictions and marginal effects have no standard errors, if so."""
        kind = self.record.estimate.link.kind
        other = "" if kind == "spline" else f"link={kind!r} has no bands; use link='spline'"
        return self.record.inference.reason or other

    def _rows_for(self, exog: Any) -> tuple[Matrix, pd.Index | None]:
        if exog is None:
            return self.model.exog, self.model.rows().labels
        X, labels = self.record.schema.encoder.encode(door.table(exog))
        check_magnitude(X, self.record.schema.names)
        return X, labels

    def predict(self, exog: Any = None, which: str = "mean") -> Any:
        """The mean response, or the index, for new data or else the training rows.

        Columns are matched by name. Every row is kept, and one with a missing value gets NaN.
        A data frame gives a series with its labels, and an array gives an array.
        """
        check_choice("which", which, ("mean", "index"))
        X, labels = self._rows_for(exog)
        values = X @ self.coefficients.values
        values = self.link(values) if which == "mean" else values
        return values if labels is None else pd.Series(values, index=labels, copy=False)

    def get_prediction(self, exog: Any = None) -> Prediction:
        """Predictions with confidence and prediction intervals, allowing for the error in w."""
        X, labels = self._rows_for(exog)
        return Prediction(self, self.record.estimate.index(X), X, labels)

    def link_band(self, index: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """The link with a pointwise confidence band, by default across the fitted index.

        The band is for the true link at the same number of standard deviations from the mean
        index, so it allows for the error in w and does not depend on the predictors' origins.
        """
        return link_band(self, index, alpha)

    def get_margeff(self, at: str = "overall", dummy: bool = True) -> MarginalEffects:
        """The effect of each of the data's variables on the mean, through every term it enters.

        ``at="overall"`` averages over the rows, and ``at="mean"`` holds the variables at their
        means. Factors and, if ``dummy``, two-valued columns get discrete changes.
        """
        from simstat.design.changes import variable_changes
        from simstat.results.effects import MarginalEffects

        check_choice("at", at, ("overall", "mean"))
        if not isinstance(self.model.exog, np.ndarray):
            raise ValueError("marginal effects need dense predictors")
        return MarginalEffects(self, *variable_changes(self.model.rows(), at == "mean", dummy), at)

    # Display

    def summary(self, alpha: float = 0.05) -> Report:
        """The fit, the index, the directions and the link, as a statsmodels ``Summary``."""
        from simstat.results.summary import summarise

        return summarise(self, alpha)

    def plot_link(self, ax: Any = None, alpha: float = 0.05) -> Any:
        """Draw the link, its band and the data, binned if many or two-valued. Returns the axes."""
        from simstat.results import plots

        return plots.link(self, ax, alpha)

    def plot_directions(self, ax: Any = None) -> Any:
        """Draw each predictor's estimates, intervals and verdict. Returns the axes."""
        return self.directions.plot(ax)

    def plot_diagnostics(self, fig: Any = None) -> Any:
        """Draw the residuals' mean, spread and distribution. Returns the figure."""
        from simstat.results import plots

        return plots.diagnostics(self, fig)

    def plot_tuning(self, ax: Any = None) -> Any:
        """Draw the margin method's validation curve. Returns the axes."""
        from simstat.results import plots

        return plots.tuning(self, ax)

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT converged"
        shown = ", ".join(f"{name}={value:.4g}" for name, value in self.params.iloc[:6].items())
        more = ", ..." if len(self._names) > 6 else ""
        return (
            f"<SIMResults {self.record.schema.response!r}: {self.method}, {self.nobs} rows, "
            f"{state}; index {shown}{more}>"
        )

    # Persistence

    def remove_data(self) -> None:
        """Forget the training rows. The summary and predictions, with intervals, still work."""
        self.model, self.record, self.row_state, self.derived = retention.without_rows(self)

    def save(self, fname: str | os.PathLike[str] | IO[bytes], remove_data: bool = False) -> None:
        """Write the fit to a file, atomically; with ``remove_data``, without its training rows."""
        from simstat.results import storage

        storage.save(self, fname, remove_data)

    @classmethod
    def load(
        cls, fname: str | os.PathLike[str] | IO[bytes], context: Mapping[str, Any] | None = None
    ) -> SIMResults:
        """Read a saved fit.

        Loading runs no code, but predicting evaluates the stored formula, so trust the file as
        you would its formula. The formula's own functions are taken from ``context``, by default
        the caller's namespace.
        """
        from formulaic.utils.context import capture_context

        from simstat.results import storage

        return storage.load(fname, capture_context(1) if context is None else context)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), retention.pickled(self)
