"""What statsmodels' ``summary_col`` and the maketables package read from a column of a table."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from simstat import families
from simstat.estimation.coefficients import ABSORBED, ALIASED
from simstat.results.fit_statistics import FitStatistics, fit_statistics
from simstat.results.hypotheses import Joint

# maketables' names for the fit statistics, where they are not statsmodels'.
_STATISTICS = {"r2": "rsquared", "adj_r2": "rsquared_adj", "pseudo_r2": "prsquared", "ll": "llf"}


class Tabulated(FitStatistics):
    """That part of :class:`simstat.results.reported.Reported`."""

    _joint: Joint

    @property
    def nobs(self) -> int:
        """The number of observations, with each row counted as often as ``freq_weights`` says.

        Returns
        -------
        int

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.nobs
        500
        """
        return self.record.nobs

    @property
    def cov_type(self) -> str:
        """The kind of covariance behind the standard errors.

        Returns
        -------
        str

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.cov_type
        'HC3'
        """
        return self.record.inference.cov_type

    # statsmodels' summary_col

    @cached_property
    def model(self) -> Any:
        """Where ``summary_col`` looks for labels. A fit has its :class:`simstat.SIM` here.

        Returns
        -------
        object
            With ``endog_names`` and ``exog_names``.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.get_margeff().model.exog_names
        ['x1', 'x2']
        """
        names = list(self._joint.names)
        return SimpleNamespace(endog_names=self.record.schema.response, exog_names=names)

    @property
    def default_model_infos(self) -> dict[str, Callable[[Any], str]]:
        """The rows that ``summary_col`` adds beneath this column if it is given no ``info_dict``.

        Returns
        -------
        dict
            A function of the results for each row's label.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> from statsmodels.iolib.summary2 import summary_col
        >>> summary_col([fit]).tables[0].loc["N"].tolist()
        ['500']
        """
        return {"N": lambda results: f"{results.nobs:.0f}"}

    # The plug-in interface of maketables

    def to_list(self) -> list[Any]:
        """The column that maketables shows for these results.

        maketables reads whatever has ``params``, ``bse`` and ``pvalues`` as a statsmodels fit, and
        would lose the fixed effects. But it first unpacks whatever has this method.

        Returns
        -------
        list
            One object, which has the plug-in attributes and no others.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.to_list()[0].__maketables_stat__("N")
        500
        """
        names = [name for name in dir(Tabulated) if name.startswith("__maketables_")]
        return [SimpleNamespace(**{name: getattr(self, name) for name in names})]

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        found = self._joint.estimates
        parts = np.column_stack([found.table(0.05), found.limits(0.1)])
        headings = ["b", "se", "t", "p", "ci95l", "ci95u", "ci90l", "ci90u"]
        table = pd.DataFrame(parts, self._joint.names.rename("Coefficient"), headings)
        # An aliased column's zero is a convention, and no estimate.
        table.loc[[reason in (ALIASED, ABSORBED) for reason in self._joint.reasons], "b"] = np.nan
        return table

    def __maketables_stat__(self, key: str) -> Any:
        inference = self.record.inference
        own = {
            "N": self.nobs,
            "se_type": self.cov_type,
            "n_clusters": None if inference.df is None else int(inference.df + 1),
            "fstat_1st": min((stage.F for stage in inference.first_stages), default=None),
        }
        return (fit_statistics(self.record) | own).get(_STATISTICS.get(key, key))

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        discrete = not families.named(self.record.estimate.family).free_scale
        keys = ["N", "pseudo_r2", "ll"] if discrete else ["N", "r2"]
        return [*keys, "fstat_1st"] if self.record.inference.first_stages else keys

    @property
    def __maketables_depvar__(self) -> str:
        return self.record.schema.response

    @property
    def __maketables_fixef_string__(self) -> str | None:
        return "+".join(t.name for t in self.record.schema.terms if t.kind == "absorbed") or None

    @property
    def __maketables_vcov_info__(self) -> dict[str, Any]:
        return {"vcov_type": self.cov_type, "clustervar": None}
