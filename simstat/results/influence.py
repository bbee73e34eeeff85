"""Each row's leverage and Cook's distance, under statsmodels' names."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from simstat.estimation.goodness import observe
from simstat.estimation.record import Record
from simstat.results.fit_statistics import fit_statistics

# A row whose leverage is this near to one is fitted exactly, and its residual is rounding error.
_EXACT = 1e-10


class RowInfluence:
    """What :meth:`.SIMResults.get_influence` returns: an array entry for each row of the fit.

    With ``freq_weights`` each is for one of the observations that the row stands for.

    Attributes
    ----------
    hat_matrix_diag : ndarray
        How far each fitted value follows its own response, in the model linearised at the fit.
    resid_pearson : ndarray
        The residuals over the root of the family's variance function.
    resid_studentized : ndarray
        Those, divided by ``sqrt(scale * (1 - hat_matrix_diag))``; NaN if a row is fitted exactly.
    cooks_distance : (ndarray, ndarray)
        The distances, for ``df_model + 1`` parameters, and as in statsmodels their F tail areas.

    Examples
    --------
    >>> from simstat import SIM, datasets
    >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
    >>> round(fit.model.fit(link="linear").get_influence().hat_matrix_diag.sum())
    3
    """

    def __init__(self, record: Record) -> None:
        design, found = record.rows(), fit_statistics(record)
        observed, mean, _ = observe(design, record.estimate.family, record.means().level.values)
        parameters, self._labels = found["df_model"] + 1, design.labels
        self.hat_matrix_diag = leverage = record.leverage()
        self.resid_pearson = observed.pearson_residuals(mean)
        rest = np.where(1 - leverage > _EXACT, 1 - leverage, np.nan)
        self.resid_studentized = self.resid_pearson / np.sqrt((found["scale"] or np.nan) * rest)
        distances = self.resid_studentized**2 * leverage / (rest * parameters)
        self.cooks_distance = distances, fdtrc(parameters, found["df_resid"], distances)

    def summary_frame(self) -> pd.DataFrame:
        """The measures side by side, with the rows' labels.

        Returns
        -------
        DataFrame
            With the columns ``cooks_d``, ``standard_resid`` and ``hat_diag``.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.get_influence().summary_frame().shape
        (500, 3)
        """
        columns = {
            "cooks_d": self.cooks_distance[0],
            "standard_resid": self.resid_studentized,
            "hat_diag": self.hat_matrix_diag,
        }
        return pd.DataFrame(columns, index=self._labels)
