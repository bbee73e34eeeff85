"""Marginal effects, labelled and with their joint covariance."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simstat._checks import check_choice, check_flag
from simstat._types import Floats
from simstat.design.changes import Steps
from simstat.design.scenario import shown
from simstat.estimation import coefficients
from simstat.estimation.record import Record
from simstat.inference.averages import Average
from simstat.results.averaging import Averaging, within_clusters
from simstat.results.effect_request import NO_LOG, UNDEFINED, Request, Screen
from simstat.results.estimate_tables import estimate_table, grouped_reasons
from simstat.results.hypotheses import Joint
from simstat.results.reported import Reported
from simstat.results.row_effects import RowEffects
from simstat.results.tables import Report, listed
from simstat.sums.clusters import LONE_CLUSTER
from simstat.sums.estimates import Estimates

#: Each method's heading, as in statsmodels.
METHODS = {"dydx": "dy/dx", "eyex": "d(lny)/d(lnx)", "dyex": "dy/d(lnx)", "eydx": "d(lny)/dx"}
_PLACES = {"overall": "averaged over the rows", "mean": "at the means", "median": "at the medians"}


def marginal_effects(
    rows: Averaging,
    at: str,
    method: str,
    dummy: bool,
    count: bool,
    atexog: Any,
    variables: Any,
    kind: type[Request] = Request,
) -> MarginalEffects | RowEffects:
    check_choice("at", at, (*_PLACES, "all"))
    check_choice("method", method, METHODS)
    check_flag("dummy", dummy)
    check_flag("count", count)
    steps = Steps(bool(dummy), bool(count), method.endswith("ex"))
    atexog = {} if atexog is None else rows.per_row(atexog)
    request = kind(rows, at, method, steps, atexog, variables)
    return RowEffects(request) if at == "all" else MarginalEffects(request)


class _Effect(NamedTuple):
    variable: str
    term: str
    discrete: bool
    baseline: str
    reason: str
    #: None if there is no effect.
    average: Average | None
    #: How far it moves each column on average, if the degrees of freedom need that.
    moves: Floats | None


def _effects(request: Request) -> Iterator[_Effect]:
    """Each change in each group. The groups vary fastest."""
    record, rows = request.rows.record, request.rows
    rows.check_size(len(request.names()))
    screen, groups = Screen(record), request.groups()
    for count, (variable, whole) in enumerate(request.changes(), 1):
        rows.check_size(count)
        for group in groups:
            change = group.own_change(whole)
            absent, reason = screen(change)
            average = None if absent else group.effect(change, request.logs)
            if average and np.isnan(average.value):
                average, reason = None, NO_LOG if request.logs else UNDEFINED
            if average and average.clusters == 1:
                reason = reason or LONE_CLUSTER
            moves = None
            if record.inference.support is not None:
                moves, sizes = np.zeros(len(record.schema.names)), np.abs(whole.moves)
                sizes = sizes if len(sizes) == 1 else sizes[group.members.rows]
                moves[change.columns] = sizes.mean(axis=0)
            described = (change.name, change.low is not None, change.baseline)
            yield _Effect(variable, *described, reason, average, moves)


class MarginalEffects(Reported):
    """What :meth:`.SIMResults.get_margeff` returns.

    It has a fit's ``params``, ``bse``, ``tvalues``, ``pvalues``, ``conf_int``, ``cov_params``,
    ``t_test``, ``wald_test`` and ``ratio``, and table makers take it as they take a fit. With
    ``by``, an effect's label is its term's and then its group's: ``educ | region=north``.

    Attributes
    ----------
    margeff, margeff_se : Series
        statsmodels' names for ``params`` and ``bse``.
    reasons : Series
        Why an effect or its standard error is NaN; empty where neither is.
    at, method : str
    record
        The fit.

    Examples
    --------
    >>> import simstat
    >>> data = simstat.datasets.unit_square(500, noise=0.1)
    >>> fit = simstat.SIM.from_formula("y ~ x1 + x2", data.assign(high=data.x1 > 0.5)).fit()
    >>> effects = fit.get_margeff(variables="x2", by="high")
    >>> effects.margeff.round(1).to_dict()
    {'x2 | high=False': 1.4, 'x2 | high=True': 0.8}
    >>> print(effects.t_test("x2 | high=False = x2 | high=True").pvalue < 0.001)
    True
    """

    def __init__(self, request: Request) -> None:
        rows, record = request.rows, request.rows.record
        self.record, self.at, self.method = record, request.at, request.method
        found, labels = list(_effects(request)), rows.groups.labels()
        places = np.arange(len(found)) % len(labels)
        names = pd.Index(
            [
                f"{effect.term} | {labels[k]}" if labels[k] else effect.term
                for effect, k in zip(found, places, strict=True)
            ]
        )
        known = np.flatnonzero([effect.average is not None for effect in found])
        averages = [effect.average for effect in found if effect.average is not None]
        values, cov = np.full(len(found), np.nan), np.full((len(found),) * 2, np.nan)
        values[known] = [average.value for average in averages]
        if averages and (among_known := rows.covariance(averages)) is not None:
            cov[np.ix_(known, known)] = among_known
        if _counts_silent_rows(request):
            values, cov = _with_silent_rows(record, values, cov)
        reasons, df = [effect.reason for effect in found], record.inference.df
        errors = np.sqrt(np.maximum(cov.diagonal(), 0))
        errors[[bool(reason) for reason in reasons]] = np.nan
        if record.inference.support is not None and found:
            moves = np.array([effect.moves for effect in found])
            df = coefficients.df_of_changes(record.estimate, record.inference, moves)
        df = within_clusters(df, [effect.average for effect in found])
        self._joint = Joint(names, Estimates(values, errors, df), cov, reasons, record.inference.df)
        self.margeff, self.margeff_se = self.params, self.bse
        self._described = [effect[:4] for effect in found]
        self._keys, self._places = rows.groups.keys, places
        self._nobs, self._notes = rows.nobs, _notes(request)

    def _column(self, position: int) -> pd.Series:
        return self._labelled([described[position] for described in self._described])

    @property
    def variables(self) -> pd.Series:
        """The data's variable behind each effect.

        Returns
        -------
        Series

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> data = datasets.unit_square(500, noise=0.2)
        >>> data["side"] = data["x1"].gt(0.5).map({False: "left", True: "right"})
        >>> fit = SIM.from_formula("y ~ x2 + side", data).fit()
        >>> fit.get_margeff().variables.to_dict()
        {'x2': 'x2', 'side[T.right]': 'side'}
        """
        return self._column(0)

    @property
    def terms(self) -> pd.Series:
        """Each effect's label, without its group.

        Returns
        -------
        Series

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> data = datasets.unit_square(500, noise=0.2)
        >>> data["side"] = data["x1"].gt(0.5).map({False: "left", True: "right"})
        >>> fit = SIM.from_formula("y ~ x2 + side", data).fit()
        >>> fit.get_margeff(variables="x2", by="side").terms.to_dict()
        {'x2 | side=left': 'x2', 'x2 | side=right': 'x2'}
        """
        return self._column(1)

    @property
    def discrete(self) -> pd.Series:
        """Whether each effect is a change between two values rather than a derivative.

        Returns
        -------
        Series

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> data = datasets.unit_square(500, noise=0.2)
        >>> data["side"] = data["x1"].gt(0.5).map({False: "left", True: "right"})
        >>> fit = SIM.from_formula("y ~ x2 + side", data).fit()
        >>> fit.get_margeff().discrete.to_dict()
        {'x2': False, 'side[T.right]': True}
        """
        return self._column(2).astype(bool)

    @property
    def baselines(self) -> pd.Series:
        """The level or range from which each discrete change is taken.

        Returns
        -------
        Series
            Empty for a derivative, and for a step in a count.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> data = datasets.unit_square(500, noise=0.2)
        >>> data["side"] = data["x1"].gt(0.5).map({False: "left", True: "right"})
        >>> fit = SIM.from_formula("y ~ x2 + side", data).fit()
        >>> fit.get_margeff().baselines["side[T.right]"]
        'left'
        """
        return self._column(3)

    @property
    def groups(self) -> pd.DataFrame:
        """Each effect's values of the columns of ``by``.

        Returns
        -------
        DataFrame
            It has no columns without ``by``.

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> data = datasets.unit_square(500, noise=0.2)
        >>> data["side"] = data["x1"].gt(0.5).map({False: "left", True: "right"})
        >>> fit = SIM.from_formula("y ~ x2 + side", data).fit()
        >>> fit.get_margeff(variables="x2", by="side").groups["side"].tolist()
        ['left', 'right']
        """
        return self._keys.iloc[self._places].set_axis(self._joint.names)

    @property
    def nobs(self) -> int:
        """The number of observations over which the effects are taken.

        Returns
        -------
        int

        Examples
        --------
        >>> from simstat import SIM, datasets
        >>> data = datasets.unit_square(500, noise=0.2)
        >>> data["side"] = data["x1"].gt(0.5).map({False: "left", True: "right"})
        >>> fit = SIM.from_formula("y ~ x2 + side", data).fit()
        >>> fit.get_margeff(exog=data.head(100)).nobs
        100
        """
        return self._nobs

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The effects with their errors, tests and limits, under statsmodels' headings.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> import simstat
        >>> data = simstat.datasets.unit_square(500, noise=0.1)
        >>> fit = simstat.SIM.from_formula("y ~ x1 + x2", data).fit()
        >>> fit.get_margeff().summary_frame()["dy/dx"].round(1).to_dict()
        {'x1': -1.0, 'x2': 1.0}
        """
        names = ["Std. Err.", "z", "Pr(>|z|)", "Conf. Int. Low", "Conf. Int. Hi."]
        table = self._joint.estimates.table(alpha)
        return pd.DataFrame(table, self._joint.names, [METHODS[self.method], *names])

    def summary(self, alpha: float = 0.05) -> Report:
        """The table of effects, with notes on how they were taken.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.

        Returns
        -------
        statsmodels.iolib.summary.Summary

        Examples
        --------
        >>> import simstat
        >>> data = simstat.datasets.unit_square(500, noise=0.1)
        >>> fit = simstat.SIM.from_formula("y ~ x1 + x2", data).fit()
        >>> fit.get_margeff().summary().tables[0].title
        'Marginal effects on y, averaged over the rows'
        """
        steps = {term: base for _, term, discrete, base in self._described if discrete}
        notes = []
        if changes := [f"{term} from {base}" for term, base in steps.items() if base]:
            notes.append(f"Discrete changes: {listed(changes)}.")
        if counts := [term for term, base in steps.items() if not base]:
            notes.append(f"Per unit, from one less to one more: {listed(counts)}.")
        notes += self._notes + grouped_reasons(self.reasons)
        title = f"Marginal effects on {self.record.schema.response}, {_PLACES[self.at]}"
        names, found = self._joint.names, self._joint.estimates
        return Report([estimate_table(title, names, found, METHODS[self.method], alpha, notes)])

    def __repr__(self) -> str:
        return str(self.summary())


def _counts_silent_rows(request: Request) -> bool:
    """Whether the average is over the whole sample, of which some groups had no information."""
    rows = request.rows
    whole = request.at == "overall" and rows.exog is None and rows.is_whole_fit
    return bool(rows.record.n_uninformative) and whole and not request.logs


def _with_silent_rows(record: Record, values: Floats, cov: Floats) -> tuple[Floats, Floats]:
    """Count those groups with an effect of zero, as their infinite fixed effects imply.

    To leave them out would select on the response, and overstate the population's effect.
    """
    kept = len(record.rows().y) / (len(record.rows().y) + record.n_uninformative)
    groups = max(record.estimate.terms.sizes) / kept
    return kept * values, kept**2 * cov + np.outer(values, values) * kept * (1 - kept) / groups


def _notes(request: Request) -> list[str]:
    rows, notes = request.rows, []
    if request.atexog:
        settings = [
            f"{name} as given" if isinstance(value, pd.Series) else f"{name} = {shown(value)}"
            for name, value in request.atexog.items()
        ]
        notes.append(f"With {listed(settings)}.")
    if rows.positions is None:
        notes.append(f"For {rows.nobs} given rows, which count equally and are taken as fixed.")
    elif rows.exog is not None:
        notes.append(f"For {rows.nobs} of the fit's observations, as they were sampled.")
    if (silent := rows.record.n_uninformative) and not request.logs:
        how = "count with no effect" if _counts_silent_rows(request) else "are not among these"
        notes.append(f"The {silent} rows in fixed effects with no information {how}.")
    if rows.left_out:
        notes.append(f"Rows left out for a missing value: {rows.left_out}.")
    return notes
