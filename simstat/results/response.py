"""What a fit says about the response: predictions, effects and their plots."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from simstat import families
from simstat._checks import check_choice, check_flag
from simstat._types import Floats, Matrix
from simstat.design.columns import check_magnitude
from simstat.design.containers import held_by_dask
from simstat.estimation.record import Record
from simstat.inference.means import Level
from simstat.links.link import Link
from simstat.results.averages import AveragePrediction
from simstat.results.averaging import design_rows
from simstat.results.figures import Figures
from simstat.results.prediction import Prediction

if TYPE_CHECKING:
    from simstat.results.effects import MarginalEffects
    from simstat.results.row_effects import RowEffects

# Predictions are made in blocks that are read from memory once, yet outweigh their overhead.
_BLOCK_CELLS, _MIN_BLOCK_ROWS = 1 << 17, 2048


class ResponseResults(Figures):
    """That part of :class:`simstat.SIMResults`."""

    record: Record

    @property
    def link_reason(self) -> str:
        """Why the link, predictions and marginal effects have no standard errors.

        Returns
        -------
        str
            Empty if they have.

        Examples
        --------
        >>> import simstat
        >>> data = simstat.datasets.unit_square(500, noise=0.1)
        >>> fit = simstat.SIM.from_formula("y ~ x1 + x2", data).fit()
        >>> fit.link_reason
        ''
        """
        return self.record.link_reason

    def predict(
        self, exog: Any = None, which: str = "mean", *, offset: Any = None, exposure: Any = None
    ) -> Any:
        """The mean response, or the index, for new data or else the training rows.

        With an endogenous regressor the mean is structural: it is averaged over the first stage's
        residuals, so new rows need no instruments.

        Parameters
        ----------
        exog : table, optional
            Columns are matched by name. Every row is kept, and one with a missing value gets NaN.
        which : {"mean", "index", "link", "linear"}
            The last two are the same: the mean on the family's scale, that is its log, its log odds
            or itself.
        offset, exposure : array_like, float or str, optional
            For the rows of ``exog``, in place of the model's arguments of these names. They are
            needed if the model's were values, and not columns' names.

        Returns
        -------
        Series or ndarray
            A data frame gives a series with its labels, and an array gives an array. A Dask
            DataFrame, or the rows of a fit to one, give a lazy Dask Series.

        Examples
        --------
        >>> import simstat
        >>> data = simstat.datasets.unit_square(500, noise=0.1)
        >>> fit = simstat.SIM.from_formula("y ~ x1 + x2", data).fit()
        >>> fit.predict({"x1": [0.2, 0.8], "x2": [0.8, 0.2]}).round(1).tolist()
        [0.8, -0.4]
        """
        check_choice("which", which, ("mean", "index", "link", "linear"))
        is_dask_frame = held_by_dask(exog) and hasattr(exog, "divisions")
        if is_dask_frame or (exog is None and self.record.by_partition):
            from simstat.results import lazy

            return lazy.predictions(self.record, partial(_predicted, which), exog, offset, exposure)
        X, labels = design_rows(self.record, exog, offset, exposure, checked=False)
        values, step = np.empty(X.shape[0]), max(_BLOCK_CELLS // X.shape[1], _MIN_BLOCK_ROWS)
        for start in range(0, len(values), step):
            check_magnitude(block := X[start : start + step], self.record.schema.names)
            values[start : start + step] = _predicted(which, self.record, block)
        return values if labels is None else pd.Series(values, index=labels, copy=False)

    def get_prediction(
        self,
        exog: Any = None,
        *,
        average: bool = False,
        by: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Prediction | AveragePrediction:
        """Predictions with their intervals, allowing for the error in the index and the link.

        Parameters
        ----------
        exog, offset, exposure
            As for :meth:`predict`.
        average : bool
            Whether to give the mean of the predictions over the complete rows. The fit's own rows
            have its weights, and the error allows for their being a sample. The rows of ``exog``
            count equally, and are taken as fixed; only the levels of absorbed effects that are
            nested in the clusters are a sample there too.
        by : str, list of str, or array_like, optional
            Gives that average for each group, as in :meth:`get_margeff`.

        Returns
        -------
        Prediction or AveragePrediction
            With ``predicted_mean``, ``se_mean``, ``conf_int`` and ``summary_frame``. Under absorbed
            effects only averages have standard errors.

        Examples
        --------
        >>> import simstat
        >>> data = simstat.datasets.unit_square(500, noise=0.1)
        >>> fit = simstat.SIM.from_formula("y ~ x1 + x2", data).fit()
        >>> fit.get_prediction(data.assign(x1=0), average=True).predicted_mean.round(1)
        array([0.7])
        """
        check_flag("average", average)
        if average or by is not None:
            return AveragePrediction(self._averaging(exog, by, offset, exposure))
        return Prediction(self.record, *design_rows(self.record, exog, offset, exposure))

    def get_margeff(
        self,
        at: str = "overall",
        dummy: bool = True,
        *,
        method: str = "dydx",
        atexog: Mapping[str, Any] | None = None,
        count: bool = False,
        variables: Any = None,
        by: Any = None,
        exog: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> MarginalEffects | RowEffects:
        """The effect of each of the data's variables on the mean, through every term it enters.

        Variables that are only offsets, absorbed effects or instruments have none. The errors allow
        for the fit's rows being a sample, under its weights and dependence.

        Parameters
        ----------
        at : {"overall", "mean", "median", "all"}
            Average the rows' effects; or hold the variables at their means, with factors at their
            shares; or at their medians; or give each row's effects, without standard errors.
        dummy : bool
            Whether a number with two values gets the change between them, as factors always do.
        method : {"dydx", "eyex", "eydx", "dyex"}
            An "e" stands for the log of the mean y, or of the variable x. As in statsmodels, a
            discrete change has no "ex", and its "ey" is a difference of logs. Such effects, and
            logs of a mean that is not positive, are NaN with a reason.
        atexog : dict, optional
            By variable's name, a value at which to hold it, or one for each row.
        count : bool
            Whether a variable of whole numbers from zero up gets the change per unit from one less
            to one more, as in statsmodels, in place of a derivative.
        variables : str or list of str, optional
            The variables whose effects are wanted.
        by : str, list of str, or array_like, optional
            The name of a column of the data, which need not be in the model; several names; or a
            value for each row. Each effect is then given for each group, in sorted order. Rows
            whose group is missing are left out.
        exog : table, optional
            Other rows over which to take the effects. If by their labels and values they are some
            of the fit's own, as in ``data[data.treated]``, they keep their weights and are a
            sample. Otherwise they count equally and are taken as fixed.
        offset, exposure
            As for :meth:`predict`.

        Returns
        -------
        MarginalEffects
            Or ``RowEffects``, for ``at="all"``.

        Examples
        --------
        >>> import simstat
        >>> data = simstat.datasets.unit_square(500, noise=0.1)
        >>> fit = simstat.SIM.from_formula("y ~ x1 + x2", data).fit()
        >>> fit.get_margeff().margeff.round(1).to_dict()
        {'x1': -1.0, 'x2': 1.0}
        >>> fit.get_margeff(variables="x2", atexog={"x1": 1}).margeff.round(1).to_dict()
        {'x2': 0.6}
        """
        from simstat.results.effects import marginal_effects

        rows = self._averaging(exog, by, offset, exposure, recognise=True)
        asked = (rows, at, method, dummy, count, atexog, variables)
        if exog is not None or not self.record.by_partition:
            return marginal_effects(*asked)
        from simstat.results.pooled import PooledRequest

        return marginal_effects(*asked, PooledRequest)


def _predicted(which: str, record: Record, X: Matrix) -> Floats:
    if which == "index":
        return record.index(X)
    if which == "mean" and not record.estimate.terms.beyond_link:
        # This is link(index) to the last digit, and needs no slopes.
        return record.link(record.index(X))
    level = record.means(X).level
    return level.values if which == "mean" else _linear(record.link, level)


def _linear(link: Link, level: Level) -> Floats:
    """Far out a probability rounds to 0 or 1, so its log odds are not taken from it."""
    if families.named(link.family).identity:
        return level.values
    working, clipped = level.working.copy(), np.isin(level.values, link.bounds)
    with np.errstate(divide="ignore"):
        at_bounds = link.to_working(level.values[clipped])
    working[clipped] = np.where(np.isfinite(at_bounds), at_bounds, working[clipped])
    return link.linear(working)
