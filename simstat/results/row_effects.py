"""Each row's own marginal effects."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from simstat.inference.effects import row_effects
from simstat.results.effect_request import NO_LOG, UNDEFINED, Request, Screen

_NO_ERRORS = "at='all' gives no standard errors; for one row's, pass that row as exog"


class RowEffects:
    """What :meth:`.SIMResults.get_margeff` returns for ``at="all"``.

    As in statsmodels, these effects have no standard errors.

    Attributes
    ----------
    margeff : DataFrame
        A row for each row of the data, and a column for each effect. It is NaN in a row that has a
        missing value.
    reasons : Series
        Why an effect is NaN in other rows; empty where it is not.
    discrete, baselines, variables : Series
        As in :class:`.MarginalEffects`.
    at, method : str

    Examples
    --------
    >>> import simstat
    >>> data = simstat.datasets.unit_square(500, noise=0.1)
    >>> simstat.SIM.from_formula("y ~ x1 + x2", data).fit().get_margeff("all").margeff.shape
    (500, 2)
    """

    def __init__(self, request: Request) -> None:
        rows = request.rows
        if rows.groups.keys.shape[1]:
            raise ValueError("at='all' gives each row's effects, so it takes no by")
        self.record, self.at, self.method = rows.record, request.at, request.method
        screen, [group] = Screen(rows.record), request.groups()
        places, columns, described = rows.kept[group.members.rows], {}, []
        for variable, whole in request.changes():
            change = group.own_change(whole)
            undefined = np.isnan(change.moves).any(axis=1)
            low = None if change.low is None else np.nan_to_num(change.low)
            change = replace(change, high=np.nan_to_num(change.high), low=low)
            columns[change.name] = values = np.full(rows.X.shape[0], np.nan)
            if not (reason := screen(change)[0]):
                found = row_effects(group.means, change, request.logs)
                values[places] = np.where(undefined, np.nan, found)
                reason = UNDEFINED if undefined.any() else NO_LOG if np.isnan(found).any() else ""
            described.append((variable, change.low is not None, change.baseline, reason))
        self.margeff = pd.DataFrame(columns, rows.labels)
        table = pd.DataFrame(described, self.margeff.columns, range(4))
        self.variables, self.discrete, self.baselines, self.reasons = (
            column.rename(None) for _, column in table.items()
        )

    def __getattr__(self, name: str) -> Any:
        if name in ("margeff_se", "bse", "tvalues", "pvalues", "conf_int", "cov_params"):
            raise AttributeError(_NO_ERRORS)
        if name in ("summary", "summary_frame", "t_test", "wald_test"):
            raise AttributeError(f"{_NO_ERRORS}; the effects are in margeff")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __repr__(self) -> str:
        return repr(self.margeff)
