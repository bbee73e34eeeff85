"""Marginal effects, labelled and with their standard errors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from simstat._types import Change, Floats
from simstat.inference import delta
from simstat.results import coefficients
from simstat.sums import tails

if TYPE_CHECKING:
    from simstat.results.index import SIMResults
    from simstat.results.tables import Report


class MarginalEffects:
    """What :meth:`SIMResults.get_margeff` returns.

    Attributes
    ----------
    margeff, margeff_se, tvalues, pvalues : Series
    reasons : Series
        Why an effect or its standard error is NaN; empty where neither is.
    discrete : Series
        Whether each effect is a change between two levels rather than a derivative.
    """

    def __init__(self, results: SIMResults, X: Floats, changes: Iterable[Change], at: str) -> None:
        """``X`` holds a design row for each training row; at ``"mean"`` they are averaged first."""
        design, estimate = results.model.rows(), results.record.estimate
        inference = results.record.inference
        assert results.row_state is not None
        self.at, self._df, self._response = at, inference.df, results.record.schema.response
        rows: list[tuple[str, bool, str, str]] = []

        def pooled(values: Floats) -> Floats:
            if at == "overall" or len(values) == 1:
                return values
            return np.average(values, axis=0, weights=design.mass, keepdims=True)

        def screened() -> Iterator[Change]:
            for name, columns, high, low in changes:
                moved = columns[(high if low is None else high - low).any(axis=0)]
                absent, doubtful = "", results.link_reason
                if np.isnan(high).any() or (low is not None and np.isnan(low).any()):
                    absent = "it enters the formula through a step, or where a term is undefined"
                elif np.isin(moved, estimate.aliased).all():
                    absent = coefficients.ALIASED
                elif low is None and estimate.link.kind == "isotonic":
                    absent = "an isotonic link has no useful slope"
                elif inference.unsupported is not None and inference.unsupported[moved].any():
                    doubtful = coefficients.UNSUPPORTED
                rows.append((name, low is not None, absent, absent or doubtful))
                high = np.nan_to_num(pooled(high))
                yield Change(
                    name, columns, high, None if low is None else np.nan_to_num(pooled(low))
                )

        weights = (design.weights, design.counts) if at == "overall" else (None, None)
        values, gradients, sampling = delta.effects(
            estimate, pooled(X), screened(), *weights, results.row_state.covariance
        )
        table = pd.DataFrame(rows, columns=["name", "discrete", "absent", "reason"])
        table = table.set_index("name").rename_axis(None)
        errors = np.full(len(values), np.nan)
        if inference.cov is not None:
            errors = np.sqrt(((gradients @ inference.cov) * gradients).sum(axis=1) + sampling)
        self.reasons, self.discrete = table["reason"], table["discrete"]
        self.margeff = pd.Series(values, table.index).where(table["absent"] == "")
        self.margeff_se = pd.Series(errors, table.index).where(self.reasons == "")
        self.tvalues = self.margeff / self.margeff_se
        self.pvalues = tails.two_sided_pvalues(self.tvalues, self._df)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        half = tails.critical_value(alpha, self._df) * self.margeff_se
        return pd.DataFrame({0: self.margeff - half, 1: self.margeff + half})

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        limits = self.conf_int(alpha)
        return pd.DataFrame(
            {
                "dy/dx": self.margeff,
                "Std. Err.": self.margeff_se,
                "z": self.tvalues,
                "Pr(>|z|)": self.pvalues,
                "Conf. Int. Low": limits[0],
                "Conf. Int. Hi.": limits[1],
            }
        )

    def summary(self, alpha: float = 0.05) -> Report:
        from simstat.results import summary, tables

        where = "averaged over the rows" if self.at == "overall" else "at the means"
        notes = summary.grouped_reasons(self.reasons)
        if self.discrete.any():
            names = summary.listed(list(self.discrete.index[self.discrete]))
            notes.insert(0, f"Discrete change from the first level: {names}.")
        title = f"Marginal effects on {self._response}, {where}"
        frame = self.summary_frame(alpha)
        return tables.Report([summary.estimates(title, frame, "dy/dx", alpha, self._df, notes)])

    def __repr__(self) -> str:
        return str(self.summary())
