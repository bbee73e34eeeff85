"""What a fit says about the response: predictions, effects and their plots."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from simstat._checks import check_choice
from simstat._types import Matrix
from simstat.bridge import door
from simstat.design.columns import check_magnitude
from simstat.estimation.record import Record
from simstat.results import plots
from simstat.results.prediction import Prediction, link_band

if TYPE_CHECKING:
    from simstat.results.effects import MarginalEffects


class ResponseResults:
    """That part of :class:`simstat.SIMResults`."""

    record: Record

    @property
    def link_reason(self) -> str:
        """Why the link, predictions and marginal effects have no standard errors, if so."""
        return self.record.link_reason

    def _rows_for(self, exog: Any) -> tuple[Matrix, pd.Index | None]:
        if exog is None:
            return self.record.rows().X, self.record.rows().labels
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
        values = X @ self.record.coefficients.values
        values = self.record.link(values) if which == "mean" else values
        return values if labels is None else pd.Series(values, index=labels, copy=False)

    def get_prediction(self, exog: Any = None) -> Prediction:
        """Predictions with confidence and prediction intervals, allowing for the error in w."""
        X, labels = self._rows_for(exog)
        return Prediction(self.record, self.record.estimate.index(X), X, labels)

    def link_band(self, index: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """The link with a pointwise confidence band, by default across the fitted index.

        The band is for the true link at the same number of standard deviations from the mean
        index, so it allows for the error in w and does not depend on the predictors' origins.
        """
        return link_band(self.record, index, alpha)

    def get_margeff(self, at: str = "overall", dummy: bool = True) -> MarginalEffects:
        """The effect of each of the data's variables on the mean, through every term it enters.

        ``at="overall"`` averages over the rows, and ``at="mean"`` holds the variables at their
        means. Factors and, if ``dummy``, two-valued columns get discrete changes.
        """
        from simstat.results.effects import MarginalEffects

        return MarginalEffects(self.record, at, dummy)

    def plot_link(self, ax: Any = None, alpha: float = 0.05) -> Any:
        """Draw the link, its band and the data, binned if many or two-valued. Returns the axes."""
        return plots.link(self.record, ax, alpha)

    def plot_diagnostics(self, fig: Any = None) -> Any:
        """Draw the residuals' mean, spread and distribution. Returns the figure."""
        return plots.diagnostics(self.record, fig)

    def plot_tuning(self, ax: Any = None) -> Any:
        """Draw the margin method's validation curve. Returns the axes."""
        return plots.tuning(self.record, ax)
