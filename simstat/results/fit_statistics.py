"""The statistics that compare a fit with other models, on statsmodels' scale."""

from __future__ import annotations

import numpy as np

from simstat.estimation.record import Record
from simstat.inference.likelihood import Likelihood


def fit_statistics(record: Record) -> dict[str, float]:
    """All of them by name, with ``glm``'s conventions too: see ``Likelihood.statistics``.

    Those that need the rows are NaN for a fit that release 0.1 saved without them.
    """
    if not record.has_rows and "likelihood" not in record.derived:
        found = Likelihood(record.estimate.family, record.nobs, record.df_model())
    else:
        found = record.likelihood()
    rsquared, spare = record.rsquared(), record.nobs - found.parameters
    adjusted = 1 - (1 - rsquared) * (record.nobs - 1) / spare if spare >= 1 else np.nan
    statistics = found.statistics() | {"rsquared": rsquared, "rsquared_adj": adjusted}
    if record.estimate.method == "margin":
        # The criteria are for a maximised likelihood, and do not know what a penalty saves.
        statistics |= dict.fromkeys(("aic", "bic", "glm_aic", "glm_bic"), np.nan)
    return statistics


class FitStatistics:
    """Those members of a fit, which its effects share so that a table can show them.

    With ``link="linear"`` they are those of statsmodels' ``OLS``, ``WLS``, ``Logit`` or ``GLM``,
    given sampling weights that average one. Otherwise each curve and the link count for their
    effective degrees of freedom.
    """

    record: Record

    @property
    def llf(self) -> float:
        """The log-likelihood of the family's own distribution at the fitted means.

        As in statsmodels, a Gaussian's variance is the mean squared residual, a gamma's comes from
        ``scale``, and counts have no over-dispersion and need not be whole.

        Returns
        -------
        float

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> round(fit.llf)
        85
        """
        return fit_statistics(self.record)["llf"]

    @property
    def llnull(self) -> float:
        """The log-likelihood of a constant and any offset, at the fit's ``scale`` as in ``GLM``.

        Returns
        -------
        float

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.llnull < fit.llf
        True
        """
        return fit_statistics(self.record)["llnull"]

    @property
    def aic(self) -> float:
        """Akaike's criterion, ``2 * (df_model + 1) - 2 * llf``. The scale is not counted.

        It is NaN for ``method="margin"``, which maximises no likelihood, and so is ``bic``.

        Returns
        -------
        float

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.aic < fit.model.fit(link="linear").aic
        True
        """
        return fit_statistics(self.record)["aic"]

    @property
    def bic(self) -> float:
        """Schwarz's criterion, ``log(nobs) * (df_model + 1) - 2 * llf``: ``GLM``'s ``bic_llf``.

        Returns
        -------
        float

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.bic > fit.aic
        True
        """
        return fit_statistics(self.record)["bic"]

    @property
    def deviance(self) -> float:
        """The family's deviance, not divided by ``scale``. A Gaussian's is the sum of squares.

        Returns
        -------
        float

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> print(f"{fit.deviance:.2f} {(fit.resid**2).sum():.2f}")
        20.83 20.83
        """
        return fit_statistics(self.record)["deviance"]

    @property
    def null_deviance(self) -> float:
        """The deviance of a constant and any offset.

        Returns
        -------
        float

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> round(1 - fit.deviance / fit.null_deviance, 2)
        0.82
        """
        return fit_statistics(self.record)["null_deviance"]

    @property
    def df_model(self) -> float:
        """The mean's effective degrees of freedom, fixed effects included, less the constant's one.

        Returns
        -------
        float

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> round(fit.model.fit(link="linear").df_model, 6)
        2.0
        """
        return fit_statistics(self.record)["df_model"]

    @property
    def df_resid(self) -> float:
        """``nobs - df_model - 1``. The tests do not use it: theirs are in ``dfs``.

        Returns
        -------
        float

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> round(fit.df_resid + fit.df_model)
        499
        """
        return fit_statistics(self.record)["df_resid"]

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo-R², ``1 - llf / llnull``, for the binomial and Poisson families.

        For the others that would depend on the response's units, so it is the share of
        ``null_deviance`` that the fit explains. The two agree for a two-valued response.

        Returns
        -------
        float

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> data = datasets.unit_square(500, noise=0.2)
        >>> round(SIM.from_formula("I(y > 0) ~ x1 + x2", data).fit().prsquared, 2)
        0.61
        """
        return fit_statistics(self.record)["prsquared"]

    @property
    def scale(self) -> float:
        """Pearson's statistic over ``df_resid``; as in ``GLM``, 1 for the binomial and Poisson.

        The standard errors are robust, and never use it.

        Returns
        -------
        float

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> round(fit.scale**0.5, 1)
        0.2
        """
        return fit_statistics(self.record)["scale"]

    @property
    def pearson_chi2(self) -> float:
        """The sum of squared Pearson residuals. Over ``df_resid`` it measures over-dispersion.

        Returns
        -------
        float

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> round(fit.pearson_chi2 / fit.df_resid, 2)
        0.04
        """
        return fit_statistics(self.record)["pearson_chi2"]

    @property
    def rmse(self) -> float:
        """The root of the weighted mean squared residual, in the response's units.

        Returns
        -------
        float

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> round(fit.rmse, 1)
        0.2
        """
        return fit_statistics(self.record)["rmse"]

    @property
    def rsquared(self) -> float:
        """One minus the residual over the total sum of squares, both weighted.

        Returns
        -------
        float

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> round(fit.rsquared, 2)
        0.82
        """
        return self.record.rsquared()

    @property
    def rsquared_adj(self) -> float:
        """``rsquared`` adjusted for the effective degrees of freedom.

        Returns
        -------
        float

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.rsquared_adj < fit.rsquared
        True
        """
        return fit_statistics(self.record)["rsquared_adj"]
