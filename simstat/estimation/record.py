"""What a fit found, and what can be worked out from it and its rows on demand."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np

from simstat._types import Floats
from simstat.design.design import Design, Schema, required
from simstat.estimation.coefficients import Coefficients, normalise, read_normalize
from simstat.estimation.directions import DirectionFit, fit_directions
from simstat.index.estimate import Estimate
from simstat.inference import assess
from simstat.inference.assess import Fitted, Inference
from simstat.inference.residuals import Noise, describe_noise, dominant_rows
from simstat.links import fitting
from simstat.links.data import Data
from simstat.links.link import Link
from simstat.links.score_tests import TestResult
from simstat.sums import moments
from simstat.sums.sandwich import Covariance

_Value = TypeVar("_Value")
# The summary shows the link at these percentiles of the index.
_PERCENTS = (5, 25, 50, 75, 95)


def _kept(compute: Callable[[Record], _Value]) -> Callable[[Record], _Value]:
    """Compute from the rows once, and keep the value for when they have been removed."""

    @wraps(compute)
    def read(record: Record) -> _Value:
        if compute.__name__ not in record.derived:
            record.derived[compute.__name__] = compute(record)
        return record.derived[compute.__name__]

    return read


@dataclass(frozen=True)
class RowState:
    """What a fit knows about its rows besides the design."""

    covariance: Covariance
    #: The sampling weights times any variance weights.
    weights: Floats | None


@dataclass(frozen=True, eq=False)
class Record:
    """All that a fit found. Results objects, saved files and R's fits are views of one."""

    schema: Schema
    estimate: Estimate
    inference: Inference
    normalize: str
    nobs: int
    n_missing: int
    n_zero_weight: int
    weighted: bool
    #: Both are None once the rows have been removed. R keeps its fits' designs itself.
    design: Design | None
    row_state: RowState | None
    #: The observations behind the index's standard deviation, if more than the rows.
    n_counted: int | None = None
    #: The values of the ``_kept`` methods so far. A record with another estimate starts afresh.
    derived: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def coefficients(self) -> Coefficients:
        rule = read_normalize(self.normalize, self.schema.names)
        return normalise(self.estimate, self.inference, rule, self.n_counted or self.nobs)

    @cached_property
    def link(self) -> Link:
        """The link as a function of the normalised index."""
        origin = float(self.estimate.centre @ self.coefficients.values)
        return fitting.on_index(self.estimate.link, origin, self.coefficients.unit)

    @property
    def link_reason(self) -> str:
        kind = self.estimate.link.kind
        other = "" if kind == "spline" else f"link={kind!r} has no bands; use link='spline'"
        return self.inference.reason or other

    def rows(self) -> Design:
        return required(self.design)

    def fitted(self, covariance: Covariance | None = None) -> Fitted:
        """The estimate with its rows as the numerical layers see them, under this dependence."""
        design, state = self.rows(), self.row_state
        assert state is not None
        data = read_data(design, self.estimate.loss, covariance or state.covariance)
        return Fitted.of(self.estimate, data, state.weights)

    def fitted_index(self) -> Floats:
        return self.rows().X @ self.coefficients.values

    def residuals(self) -> Floats:
        return self.rows().outcome - self.link(self.fitted_index())

    @_kept
    def rsquared(self) -> float:
        design = self.rows()
        unexplained = moments.mean(self.residuals() ** 2, design.sample_weight)
        return 1 - unexplained / moments.mean_and_sd(design.outcome, design.sample_weight)[1] ** 2

    @_kept
    def index_quantiles(self) -> dict[str, float]:
        levels = np.array(_PERCENTS) / 100
        values = moments.quantiles(self.fitted_index(), self.rows().sample_weight, levels)
        return {f"{p}%": float(value) for p, value in zip(_PERCENTS, values, strict=True)}

    @_kept
    def link_tests(self) -> tuple[TestResult, TestResult]:
        return assess.link_tests(self.fitted())

    def tests(self) -> dict[str, TestResult]:
        linear, specification = self.link_tests()
        signal = self.inference.signal
        return {"signal": signal, "linear_link": linear, "specification": specification}

    @_kept
    def dominant_rows(self) -> list[tuple[str, str]]:
        labels = self.rows().labels
        return [
            (str(labels[row]), self.schema.response if j is None else self.schema.names[j])
            for row, j in dominant_rows(self.fitted().sampled)
        ]

    @_kept
    def noise(self) -> Noise | None:
        """The spread of the response around the link, where prediction intervals need it."""
        if self.link_reason or self.schema.levels is not None:
            return None
        return describe_noise(self.fitted().sampled, self.estimate)

    @_kept
    def directions(self) -> DirectionFit:
        design, state = self.rows(), self.row_state
        assert state is not None
        return fit_directions(design, state.covariance)

    def derive_all(self) -> None:
        """Work out everything that must outlast the rows."""
        summarised = (self.rsquared, self.index_quantiles, self.link_tests, self.dominant_rows)
        for compute in (*summarised, self.noise, self.directions):
            compute()


def read_data(design: Design, loss: str, covariance: Covariance, n_jobs: int = 1) -> Data:
    rows = (design.X, design.outcome, design.weights, design.counts)
    return Data.read(*rows, loss, covariance, n_jobs)
