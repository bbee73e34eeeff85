"""Running the directions' linear fit and, once a verdict is wanted, their check."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from simstat._types import Floats
from simstat.design.design import Design
from simstat.directions import verdicts
from simstat.directions.check import Check
from simstat.directions.contrasts import EXACT
from simstat.directions.linear import LinearFit, bootstrap_linear, fit_linear
from simstat.directions.variables import Layout, check_predictors, linear_rows
from simstat.estimation.direction_columns import read_predictors
from simstat.estimation.roles import ColumnRoles, read_roles
from simstat.families.gaussian import Gaussian
from simstat.inference.residuals import dominant_rows
from simstat.links.data import Data
from simstat.sums.estimates import Estimates
from simstat.sums.rows import Chunk, Rows, Threaded, in_memory
from simstat.sums.sandwich import Covariance

# With fewer rows than this for each slope, one residual can dominate by chance.
_ROWS_PER_SLOPE = 10


@dataclass(eq=False)
class DirectionFit:
    roles: ColumnRoles
    linear: LinearFit
    cov_type: str
    cov_label: str
    alpha: float
    #: The check or, until it is first read, the call that runs it. Only that call holds rows.
    deferred_check: Check | Callable[[], Check]
    #: The label of a row that dominates the linear fit.
    dominant: str | None = None

    @property
    def check(self) -> Check:
        if callable(self.deferred_check):
            self.deferred_check = self.deferred_check()
        return self.deferred_check

    @cached_property
    def verdicts(self) -> verdicts.Verdicts:
        unit = "cluster" if len(self.linear.clusters) else "row"
        ruled_out = _ruled_out(self.roles, self.linear)
        return verdicts.decide(self.check, self.roles.names, ruled_out, unit, self.alpha)

    def sign_of(self, column: int) -> int:
        """+1 or -1 if the response rises or falls with this column of the design, else 0."""
        rows = self.roles.rows
        row = column if rows is None else rows[column]
        return 0 if row < 0 else int(self.verdicts.direction[row])

    @property
    def estimates(self) -> Estimates:
        """The linear slopes of all the columns."""
        linear = self.linear
        df = None if linear.df is None else self.by_column(linear.df)
        errors = np.sqrt(np.diag(linear.cov))
        return Estimates(self.by_column(linear.coef), self.by_column(errors), df)

    def by_column(self, values: Floats) -> Floats:
        """A vector or matrix of the linear fit's, with NaN for the columns that it left out."""
        full = np.full((len(self.roles.names),) * values.ndim, np.nan)
        full[np.ix_(*[self.linear.kept] * values.ndim)] = values
        return full

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, deferred_check=self.check))


class DirectionRows(NamedTuple):
    """Rows whose columns are those of a layout."""

    rows: Rows
    layout: Layout


def fit_directions(
    design: Design,
    covariance: Covariance,
    alpha: float = 0.05,
    *,
    by_variable: bool = True,
    n_jobs: int = 1,
) -> DirectionFit:
    """The directions for a design held in memory."""
    predictors = read_predictors(design, by_variable)
    roles, layout = read_roles(design, predictors), predictors.layout()
    if roles.withheld or layout.linear >= design.nobs or sparse.issparse(design.X):
        return without_directions(roles, design.nobs, covariance, alpha)
    chunk = Chunk(design.y, design.X, design.weights, design.counts, covariance.groups)
    chunk = predictors.read(chunk, design.variables)
    fit = fit_directions_to_rows(
        roles, DirectionRows(in_memory(chunk, n_jobs), layout), covariance, alpha
    )
    if (row := _dominant_row(chunk, fit.linear, layout.shown)) is None:
        return fit
    return replace(fit, linear=replace(fit.linear, dominant=row), dominant=str(design.labels[row]))


def _dominant_row(rows: Chunk, linear: LinearFit, shown: int) -> int | None:
    """A row that holds most of the variation in the residuals or in a predictor."""
    if linear.nobs <= _ROWS_PER_SLOPE * (len(linear.kept) + 1):
        return None
    slopes = np.zeros(rows.X.shape[1])
    slopes[linear.kept] = linear.coef
    residuals = rows.y - rows.X @ slopes
    if residuals.var() > EXACT * rows.y.var():
        rows = replace(rows, y=residuals)
    found = dominant_rows(Data(rows, linear.nobs, Gaussian()), shown)
    return found[0][0] if found else None


def without_directions(
    roles: ColumnRoles, nobs: int, covariance: Covariance, alpha: float
) -> DirectionFit:
    linear, check = LinearFit.empty(nobs), Check.empty(len(roles.names))
    return DirectionFit(roles, linear, covariance.kind, covariance.describe(), alpha, check)


def fit_directions_to_rows(
    roles: ColumnRoles, data: DirectionRows, covariance: Covariance, alpha: float
) -> DirectionFit:
    """The directions for rows held anywhere. Only those in memory can be bootstrapped."""
    rows, shown = linear_rows(*data), data.layout.shown
    whole, joint = fit_linear(rows, covariance)
    if covariance.kind == "bootstrap" and len(whole.kept):
        assert isinstance(rows, Chunk | Threaded)
        whole = bootstrap_linear(whole, joint, rows.sample(), covariance)
    # The columns past those shown are the absorbed effects' dummies.
    absorbed = set(whole.kept[whole.alias >= shown].tolist())
    barred = [verdicts.ABSORBED if j in absorbed else why for j, why in enumerate(roles.barred)]
    roles = replace(roles, barred=barred)
    linear = whole.take(np.flatnonzero((whole.kept < shown) & (whole.alias < shown)))
    # Describing the clusters takes only the largest code of each way.
    groups = tuple(np.array([size - 1]) for size in linear.clusters) or covariance.groups
    label = replace(covariance, groups=groups).describe()
    targets = np.flatnonzero([not reason for reason in _ruled_out(roles, linear)])
    check = partial(check_predictors, *data, joint, whole.kept, targets, covariance)
    return DirectionFit(
        roles, linear, covariance.kind, label, alpha, check if len(targets) else Check.empty(shown)
    )


def _ruled_out(roles: ColumnRoles, linear: LinearFit) -> list[str]:
    if roles.withheld:
        return [roles.withheld] * len(roles.names)
    return verdicts.linear_reasons(linear, roles.names, roles.barred)
