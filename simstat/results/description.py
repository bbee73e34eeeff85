"""What a fit says about its own estimator, terms and link."""

from __future__ import annotations

import numpy as np
import pandas as pd

from simstat.estimation import coefficients
from simstat.estimation.record import Record
from simstat.index.estimate import MarginReport
from simstat.links.link import Link
from simstat.links.score_tests import TestResult


class Description:
    """That part of :class:`simstat.SIMResults`."""

    record: Record

    # The estimator

    @property
    def family(self) -> str:
        """The response's family, with ``"auto"`` resolved.

        Returns
        -------
        {"gaussian", "binomial", "poisson", "gamma"}

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.family
        'gaussian'
        """
        return self.record.estimate.family

    @property
    def method(self) -> str:
        """The estimator that ran.

        Returns
        -------
        {"sls", "margin"}

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.method
        'sls'
        """
        return self.record.estimate.method

    @property
    def converged(self) -> bool:
        """Whether the estimator met its stopping rule.

        Returns
        -------
        bool

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.converged
        True
        """
        return self.record.estimate.converged

    @property
    def margin(self) -> MarginReport | None:
        """The margin problem that was solved, if any was.

        Returns
        -------
        MarginReport or None
            With ``C``, ``power``, ``pivots``, ``gap`` and more.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> print(fit.model.fit("margin", C=10).margin.C)
        10.0
        """
        return self.record.estimate.margin

    @property
    def validation_curve(self) -> pd.DataFrame | None:
        """The held-out errors of the margin method's search, if there was one.

        Returns
        -------
        DataFrame or None
            A row for each ``C``, and a column for each smoothing.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> fit.model.fit("margin", C=[1, 10]).validation_curve.index.tolist()
        [1.0, 10.0]
        """
        report = self.margin
        if report is None or report.smoothings is None:
            return None
        columns = ["REML" if np.isnan(value) else value for value in report.smoothings]
        return pd.DataFrame(
            report.errors, pd.Index(report.costs, name="C"), pd.Index(columns, name="smoothing")
        )

    # The terms

    @property
    def aliased(self) -> list[str]:
        """The columns left out as constant, as combinations of earlier ones, or as absorbed.

        Returns
        -------
        list of str

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> data = datasets.unit_square(500, noise=0.2)
        >>> SIM.from_formula("y ~ x1 + x2 + I(x1 - x2)", data).fit().aliased
        ['I(x1 - x2)']
        """
        schema = self.record.schema
        left_out = np.flatnonzero(coefficients.aliased(self.record.estimate))
        single_level = [term.name for term in schema.terms if not term.columns]
        return [schema.names[j] for j in left_out] + single_level

    @property
    def curves(self) -> pd.DataFrame:
        """A row for each ``s()`` term.

        Returns
        -------
        DataFrame
            Whether it is ``outside`` the link; its ``shape``; its effective ``df``, which is one
            for a straight line; the tests that it is flat and that it is straight, in
            ``pvalue_flat`` and ``pvalue_straight``; and the ``reason`` for any that is missing.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> data = datasets.unit_square(500, noise=0.2)
        >>> fit = SIM.from_formula("y ~ s(x1, shape='decreasing') + x2", data).fit()
        >>> fit.curves["shape"].to_dict()
        {'s(x1)': 'decreasing'}
        """
        from simstat.results.summary_terms import curve_frame

        return curve_frame(self.record)

    @property
    def fixed_effects(self) -> dict[str, pd.Series]:
        """The absorbed effects, on the family's scale: the mean, the log odds or the log mean.

        Each term's average is about zero, since the link holds the constant.

        Returns
        -------
        dict of Series
            For each term, the effect of each level.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> data = datasets.unit_square(500, noise=0.2)
        >>> data["site"] = ["a", "b"] * 250
        >>> data["y"] += data["site"] == "b"
        >>> fit = SIM.from_formula("y ~ x1 + x2 | site", data).fit()
        >>> fit.fixed_effects["site"].round(1).to_dict()
        {'a': -0.5, 'b': 0.5}
        """
        levels = {t.name: t.levels for t in self.record.schema.terms if t.kind == "absorbed"}
        return {
            name: pd.Series(values, pd.Index(list(levels[name])), name=name, copy=True)
            for name, values in self.record.fixed_effects().items()
        }

    @property
    def first_stage(self) -> pd.DataFrame:
        """A row for each endogenous regressor.

        Returns
        -------
        DataFrame
            The robust ``F`` statistic of the excluded instruments, and its numerator's ``df``.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> data = datasets.unit_square(500, noise=0.2)
        >>> data["z"] = data["x2"] ** 2
        >>> fit = SIM.from_formula("y ~ x1 + [x2 ~ z]", data).fit()
        >>> (fit.first_stage["F"] > 100).to_dict()
        {'x2': True}
        """
        from simstat.results.summary_terms import first_stage_frame

        return first_stage_frame(self.record)

    # The link

    @property
    def link(self) -> Link:
        """The fitted link, as a function from the normalised index to the mean.

        Returns
        -------
        Link

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> print(fit.link(-1.0) < fit.link(1.0))
        True
        """
        return self.record.link

    @property
    def index_quantiles(self) -> dict[str, float]:
        """The fitted index at the quantiles where the summary shows the link.

        Returns
        -------
        dict

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> list(fit.index_quantiles)
        ['5%', '25%', '50%', '75%', '95%']
        """
        return self.record.index_quantiles()

    # Checks

    @property
    def tests(self) -> dict[str, TestResult]:
        """The summary's tests.

        Returns
        -------
        dict of TestResult
            ``"signal"``, that no predictor matters; ``"linear_link"``, that the family's GLM is
            enough; ``"specification"``, that the model is; and with instruments ``"exogeneity"``.
            Each has a ``statistic``, ``df``, ``pvalue`` and ``reason``.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
        >>> print(fit.tests["linear_link"].pvalue < 0.05)
        True
        """
        found, exogeneity = self.record.tests(), self.record.inference.exogeneity
        return found if exogeneity is None else found | {"exogeneity": exogeneity}

    @property
    def dominant_rows(self) -> list[tuple[str, str]]:
        """The rows that hold most of a column's variation.

        Returns
        -------
        list of (str, str)
            Each row's label, and that column.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> data = datasets.unit_square(500, noise=0.2)
        >>> data.loc[7, "x1"] = 1000
        >>> SIM.from_formula("y ~ x1 + x2", data).fit().dominant_rows
        [('7', 'x1')]
        """
        return self.record.dominant_rows()
