"""The monotonicity directions of a response in its predictors, labelled."""

from __future__ import annotations

from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from simstat._checks import check_probability
from simstat._types import Floats
from simstat.design import limits
from simstat.design.design import Design
from simstat.directions import planning, verdicts
from simstat.directions.check import Check, run_check
from simstat.directions.linear import LinearFit, bootstrap_linear, fit_linear
from simstat.results.direction_terms import Constraints, Layout, read_layout
from simstat.sums.estimates import Estimates, wald_reference
from simstat.sums.rows import Chunk, Moments, Rows
from simstat.sums.sandwich import Covariance

if TYPE_CHECKING:
    from simstat.results.tables import Report, Table


class CovarianceSplit(NamedTuple):
    """The two parts of Lemma 3.10's covariance, which add up to ``cov_params()``."""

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
    """

    def __init__(
        self, layout: Layout, linear: LinearFit, cov_type: str, cov_label: str, alpha: float
    ) -> None:
        self._layout, self._linear = layout, linear
        self.cov_type, self._cov_label, self.alpha = cov_type, cov_label, alpha
        # What the check needs. It is let go once the check has run.
        self._pending: tuple[Rows, Moments, Covariance] | None = None
        self._checked = Check.empty(len(layout.names))

    @classmethod
    def from_design(
        cls, design: Design, covariance: Covariance | None = None, alpha: float = 0.05
    ) -> DirectionResults:
        """The directions for a design held in memory."""
        covariance, layout = covariance or Covariance(), read_layout(design)
        d = design.X.shape[1]
        if sparse.issparse(design.X) or d >= design.nobs or d > limits.MAX_COLUMNS:
            if d < design.nobs:
                layout = replace(layout, barred=[verdicts.TOO_WIDE] * d)
            empty = LinearFit.empty(design.nobs)
            return cls(layout, empty, covariance.kind, covariance.describe(), alpha)
        chunk = Chunk(design.y, design.X, design.weights, design.counts, covariance.groups)
        results = cls.from_rows(layout, chunk, covariance, alpha)
        if (row := results._linear.dominant) >= 0:
            results._layout = replace(layout, dominant=str(design.labels[row]))
        if covariance.kind == "bootstrap" and results._pending:
            results._linear = bootstrap_linear(
                results._linear, results._pending[1], chunk, covariance
            )
        return results

    @classmethod
    def from_rows(
        cls, layout: Layout, rows: Rows, covariance: Covariance, alpha: float
    ) -> DirectionResults:
        """The directions for rows that can be summed over, wherever they are held."""
        linear, joint = fit_linear(rows, covariance)
        # Describing the clusters takes only the largest code of each way.
        groups = tuple(np.array([size - 1]) for size in linear.clusters) or covariance.groups
        results = cls(
            layout, linear, covariance.kind, replace(covariance, groups=groups).describe(), alpha
        )
        if len(linear.kept):
            results._pending = rows, joint, covariance
        return results

    def state(self) -> dict[str, Any]:
        """Everything, as plain arrays, numbers, text, lists and dicts; no rows of data."""
        return {
            "layout": asdict(self._layout),
            "linear": asdict(self._linear),
            "check": asdict(self._check),
            "cov_type": self.cov_type,
            "cov_label": self._cov_label,
            "alpha": self.alpha,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> DirectionResults:
        """Rebuild the results from :meth:`state`."""
        layout, linear = Layout(**state["layout"]), LinearFit(**state["linear"])
        results = cls(layout, linear, state["cov_type"], state["cov_label"], state["alpha"])
        results._checked = Check(**state["check"])
        return results

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, (self.state(),)

    def __repr__(self) -> str:
        return f"<DirectionResults: {len(self._names)} predictors, {self.nobs} observations>"

    # The linear fit

    @property
    def nobs(self) -> int:
        """The number of observations used."""
        return self._linear.nobs

    @property
    def params(self) -> pd.Series:
        """The least-squares slopes; NaN for an aliased column."""
        return self._series(self._linear.coef)

    @property
    def bse(self) -> pd.Series:
        """Their robust standard errors; NaN where the data cannot show one."""
        return self._series(np.sqrt(np.diag(self._linear.cov)))

    @property
    def tvalues(self) -> pd.Series:
        """Their z-statistics."""
        return self._series(self._z)

    @property
    def pvalues(self) -> pd.Series:
        """Their two-sided p-values, uncorrected: Gaussian or, with clusters, from Student's t."""
        return self._series(self._estimates.pvalues)

    @property
    def signs(self) -> pd.Series:
        """Their signs, whether significant or not; 0 for an aliased column."""
        return np.sign(self.params).fillna(0).astype(int)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for the slopes, in the columns 0 and 1."""
        return pd.DataFrame(dict(enumerate(map(self._series, self._estimates.limits(alpha).T))))

    def cov_params(self) -> pd.DataFrame:
        """The slopes' covariance (Lemma 3.10)."""
        return self._square(self._linear.cov)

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
        """
        if flip is None and sigma2 is not None:
            if not 0 <= sigma2 < np.inf:
                raise ValueError(f"sigma2 must be a variance, at least 0; got {sigma2!r}")
        elif flip is not None and sigma2 is None:
            if self._layout.gap is None:
                raise ValueError("flip needs a two-valued response; give sigma2 instead")
            if not 0 <= flip < 0.5:
                raise ValueError(f"flip must be at least 0 and below 0.5; got {flip!r}")
            sigma2 = self._layout.gap**2 * flip * (1 - flip)
        else:
            raise ValueError("give exactly one of sigma2 and flip")
        noise = self._square(sigma2 * self._linear.unit_cov)
        return CovarianceSplit(noise, self.cov_params() - noise)

    def joint_tests(self) -> pd.DataFrame:
        """Wald tests that a term with several columns, such as a factor, has no linear effect.

        Columns without a standard error are left out of their term's test.
        """
        linear, rows = self._linear, {}
        for name, columns in self._layout.joint.items():
            at = np.flatnonzero(np.isin(linear.kept, columns) & ~np.isnan(self._z))
            z, q, statistic = self._z[at], len(at), np.nan
            sd = np.sqrt(np.diag(linear.cov)[at])
            values, vectors = np.linalg.eigh(linear.cov[np.ix_(at, at)] / np.outer(sd, sd))
            groups = linear.clusters.min(initial=linear.nobs)
            if 0 < q < groups and values[0] > 1e-10:
                statistic = (z @ vectors) ** 2 @ (1 / values)
            clusters = int(groups) if len(linear.clusters) else None
            df = None if linear.df is None or not q else 1 / np.mean(1 / linear.df[at])
            rows[name] = statistic, q, wald_reference(statistic, max(q, 1), clusters, df).pvalue
        return pd.DataFrame(list(rows.values()), list(rows), ["statistic", "df", "pvalue"])

    @property
    def kappa(self) -> pd.Series:
        """Each slope's z-statistic per square root of an observation, in absolute value."""
        return self._series(np.abs(self._z) / np.sqrt(self.nobs))

    @property
    def sign_stability(self) -> float:
        """An estimated lower bound on the chance that every sign is the population linear fit's.

        This is Theorem 3.11, over the slopes that have a standard error.
        """
        return self.stability_at(self.nobs)

    def stability_at(self, nobs: float, *, bound: str = "gaussian") -> float:
        """:attr:`sign_stability` at another sample size, or with ``bound="chebyshev"``."""
        kappa = self.kappa.dropna()
        return (
            planning.sign_stability(kappa, len(kappa), nobs, bound=bound) if len(kappa) else np.nan
        )

    def required_nobs(self, eta: float = 0.05, *, bound: str = "gaussian") -> float:
        """The observations at which :attr:`sign_stability` reaches ``1 - eta`` (Corollary 3.12)."""
        check_probability("eta", eta)
        kappa = self.kappa.dropna()
        return planning.required_nobs(kappa, len(kappa), eta, bound=bound) if len(kappa) else np.nan

    # The verdicts

    @property
    def verdict(self) -> pd.Series:
        """+1 for increasing, -1 for decreasing, and 0 where :attr:`reason` says why neither."""
        return pd.Series(self._verdicts.direction, self._names)

    @property
    def reason(self) -> pd.Series:
        """Why a verdict is 0; empty where it is not."""
        return pd.Series(self._verdicts.reason, self._names)

    def monotone_constraints(self) -> Constraints:
        """The verdicts in terms of the data's own columns, for a gradient-boosting library.

        A decreasing transform such as ``I(1 / x)`` reverses its column's verdict. A factor, and a
        variable that no single monotone term carries, get 0. The result goes by name, or by
        position if the predictors were an array.
        """
        return self._layout.constraints(self._verdicts.direction)

    def summary_frame(self) -> pd.DataFrame:
        """One row for each predictor: the linear fit, the check, and the verdict.

        ``check_pvalue_adj`` is corrected for multiplicity. ``disagree`` marks a linear sign that
        is opposite to the verdict, or that has no verdict although it is significant after the
        same correction.
        """
        check, decided = self._check, self._verdicts
        signs, pvalues = self.signs.to_numpy(), self.pvalues.to_numpy()
        tested = ~np.isnan(decided.pvalues)
        confident = verdicts.holm(np.where(tested, pvalues, np.nan)) < self.alpha
        columns = {
            "coef": self.params.to_numpy(),
            "std_err": self.bse.to_numpy(),
            "z": self.tvalues.to_numpy(),
            "pvalue": pvalues,
            "df": self._series(np.inf if self._linear.df is None else self._linear.df).to_numpy(),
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
        return pd.DataFrame(columns, self._names)

    def table(self) -> Table:
        """The table of :meth:`summary`, to be placed in a larger report."""
        from simstat.results.direction_table import direction_table

        return direction_table(self)

    def summary(self) -> Report:
        """The linear signs beside the verdicts, as a statsmodels ``Summary``."""
        from simstat.results.direction_table import overview_table
        from simstat.results.tables import Report

        return Report([overview_table(self), self.table()])

    def plot(self, ax: Any = None) -> Any:
        """Draw both estimates with their intervals, and the verdicts. Returns the axes."""
        from simstat.results.direction_plot import plot_directions

        return plot_directions(self, ax)

    @property
    def _check(self) -> Check:
        if pending := self._pending:
            rows, joint, covariance = pending
            targets = np.flatnonzero([not reason for reason in self._ruled_out])
            if len(targets):
                self._checked = run_check(rows, joint, self._linear.kept, targets, covariance)
            self._pending = None
        return self._checked

    @property
    def _ruled_out(self) -> list[str]:
        return verdicts.linear_reasons(self._linear, self._layout.names, self._layout.barred)

    @cached_property
    def _verdicts(self) -> verdicts.Verdicts:
        unit = "cluster" if len(self._linear.clusters) else "row"
        return verdicts.decide(self._check, self._layout.names, self._ruled_out, unit, self.alpha)

    @cached_property
    def _names(self) -> pd.Index:
        return pd.Index(self._layout.names)

    @property
    def _estimates(self) -> Estimates:
        return Estimates(self._linear.coef, np.sqrt(np.diag(self._linear.cov)), self._linear.df)

    @property
    def _z(self) -> Floats:
        return self._estimates.statistics

    def _series(self, values: Floats | float) -> pd.Series:
        full = np.full(len(self._names), np.nan)
        full[self._linear.kept] = values
        return pd.Series(full, self._names)

    def _square(self, values: Floats) -> pd.DataFrame:
        full = np.full((len(self._names),) * 2, np.nan)
        full[np.ix_(self._linear.kept, self._linear.kept)] = values
        return pd.DataFrame(full, self._names, self._names)
