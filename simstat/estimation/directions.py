"""Running the directions' linear fit and, once a verdict is wanted, their check."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from simstat._types import Floats
from simstat.design import limits
from simstat.design.design import Design
from simstat.directions import verdicts
from simstat.directions.check import Check, run_check
from simstat.directions.linear import LinearFit, bootstrap_linear, fit_linear
from simstat.estimation.roles import ColumnRoles, read_roles
from simstat.sums.estimates import Estimates
from simstat.sums.rows import Chunk, Moments, Rows
from simstat.sums.sandwich import Covariance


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


def fit_directions(design: Design, covariance: Covariance, alpha: float = 0.05) -> DirectionFit:
    """The directions for a design held in memory."""
    roles, d = read_roles(design), design.X.shape[1]
    if sparse.issparse(design.X) or d >= design.nobs or d > limits.MAX_COLUMNS:
        if d < design.nobs:
            roles = replace(roles, barred=[verdicts.TOO_WIDE] * d)
        linear = LinearFit.empty(design.nobs)
        return DirectionFit(
            roles, linear, covariance.kind, covariance.describe(), alpha, Check.empty(d)
        )
    chunk = Chunk(design.y, design.X, design.weights, design.counts, covariance.groups)
    fit = fit_directions_to_rows(roles, chunk, covariance, alpha)
    row = fit.linear.dominant
    return fit if row < 0 else replace(fit, dominant=str(design.labels[row]))


def fit_directions_to_rows(
    roles: ColumnRoles, rows: Rows, covariance: Covariance, alpha: float
) -> DirectionFit:
    """The directions for rows held anywhere. Only those in memory can be bootstrapped."""
    linear, joint = fit_linear(rows, covariance)
    if covariance.kind == "bootstrap" and len(linear.kept):
        assert isinstance(rows, Chunk)
        linear = bootstrap_linear(linear, joint, rows, covariance)
    # Describing the clusters takes only the largest code of each way.
    groups = tuple(np.array([size - 1]) for size in linear.clusters) or covariance.groups
    label = replace(covariance, groups=groups).describe()
    check = partial(_check, roles, linear, rows, joint, covariance)
    return DirectionFit(roles, linear, covariance.kind, label, alpha, check)


def _ruled_out(roles: ColumnRoles, linear: LinearFit) -> list[str]:
    return verdicts.linear_reasons(linear, roles.names, roles.barred)


def _check(
    roles: ColumnRoles, linear: LinearFit, rows: Rows, joint: Moments, covariance: Covariance
) -> Check:
    targets = np.flatnonzero([not reason for reason in _ruled_out(roles, linear)])
    if not (len(linear.kept) and len(targets)):
        return Check.empty(len(roles.names))
    return run_check(rows, joint, linear.kept, targets, covariance)
