"""Marginal effects, labelled and with their standard errors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from simstat._checks import check_choice
from simstat._types import Change, Floats
from simstat.design.changes import variable_changes
from simstat.estimation import coefficients
from simstat.estimation.record import Record
from simstat.inference import delta
from simstat.results.estimate_tables import estimate_table, grouped_reasons
from simstat.results.tables import Report, listed
from simstat.sums.estimates import Estimates


class MarginalEffects:
    """What :meth:`SIMResults.get_margeff` returns.

    Attributes
    ----------
    margeff, margeff_se, tvalues, pvalues : Series
    reasons : Series
        Why an effect or its standard error is NaN; empty where neither is.
    discrete : Series
        Whether each effect is a change between two levels rather than a derivative.
    baselines : Series
        The level or range from which each such change is taken.
    """

    def __init__(self, record: Record, at: str, dummy: bool) -> None:
        check_choice("at", at, ("overall", "mean"))
        design, estimate, inference = record.rows(), record.estimate, record.inference
        if not isinstance(design.X, np.ndarray):
            raise ValueError("marginal effects need dense predictors")
        # X holds a design row for each training row; at "mean" they are averaged first.
        X, changes = variable_changes(design, at == "mean", dummy)
        assert record.row_state is not None
        self.at, self._response = at, record.schema.response
        rows: list[tuple[str, bool, str, str, str]] = []
        unsupported = coefficients.unsupported(estimate, inference)
        # How far each effect moves each column, on average.
        moves: list[Floats] = []

        def pooled(values: Floats) -> Floats:
            if at == "overall" or len(values) == 1:
                return values
            return np.average(values, axis=0, weights=design.sample_weight, keepdims=True)

        def screened() -> Iterator[Change]:
            for change in changes:
                columns, high, low = change.columns, change.high, change.low
                moved = columns[(high if low is None else high - low).any(axis=0)]
                absent, doubtful = "", record.link_reason
                if np.isnan(high).any() or (low is not None and np.isnan(low).any()):
                    absent = "it enters the formula through a step, or where a term is undefined"
                elif len(moved) and np.isin(moved, estimate.aliased).all():
                    absent = coefficients.ALIASED
                elif low is None and estimate.link.kind == "isotonic":
                    absent = "an isotonic link has no useful slope"
                else:
                    doubtful = doubtful or max(unsupported[moved], default="")
                moves.append(np.zeros(len(estimate.coef) + 1))
                moves[-1][columns] = np.abs(high if low is None else high - low).mean(axis=0)
                rows.append(
                    (change.name, low is not None, change.baseline, absent, absent or doubtful)
                )
                high = np.nan_to_num(pooled(high))
                low = None if low is None else np.nan_to_num(pooled(low))
                yield replace(change, high=high, low=low)

        weights = (design.weights, design.counts) if at == "overall" else (None, None)
        values, gradients, sampling = delta.effects(
            estimate, pooled(X), screened(), *weights, record.row_state.covariance
        )
        table = pd.DataFrame(rows, columns=["name", "discrete", "baseline", "absent", "reason"])
        table = table.set_index("name").rename_axis(None)
        errors = np.full(len(values), np.nan)
        if inference.cov is not None:
            errors = np.sqrt(((gradients @ inference.cov) * gradients).sum(axis=1) + sampling)
        df, unscaled = inference.df, coefficients.unscaled_covariance(estimate, inference)
        if unscaled is not None:
            df = inference.df_of(np.square(moves) * np.r_[unscaled.diagonal(), 0])
        self.reasons, self.discrete = table["reason"], table["discrete"]
        self.baselines = table["baseline"]
        self.margeff = pd.Series(values, table.index).where(table["absent"] == "")
        self.margeff_se = pd.Series(errors, table.index).where(self.reasons == "")
        self._estimates = Estimates(self.margeff.to_numpy(), self.margeff_se.to_numpy(), df)
        self.tvalues = pd.Series(self._estimates.statistics, table.index)
        self.pvalues = pd.Series(self._estimates.pvalues, table.index)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        return pd.DataFrame(self._estimates.limits(alpha), self.margeff.index)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        names = ["dy/dx", "Std. Err.", "z", "Pr(>|z|)", "Conf. Int. Low", "Conf. Int. Hi."]
        return pd.DataFrame(self._estimates.table(alpha), self.margeff.index, names)

    def summary(self, alpha: float = 0.05) -> Report:
        where = "averaged over the rows" if self.at == "overall" else "at the means"
        notes = grouped_reasons(self.reasons)
        if self.discrete.any():
            levels = self.baselines[self.discrete].items()
            changes = [f"{name} from {baseline}" for name, baseline in levels]
            notes.insert(0, f"Discrete changes: {listed(changes)}.")
        title = f"Marginal effects on {self._response}, {where}"
        names = self.margeff.index
        return Report([estimate_table(title, names, self._estimates, "dy/dx", alpha, notes)])

    def __repr__(self) -> str:
        return str(self.summary())
