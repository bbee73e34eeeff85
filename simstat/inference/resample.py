"""Refitting on a bootstrap draw, with the tuning values of the original fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simstat._types import Floats
from simstat.index import scaling, start
from simstat.index.estimate import Estimate
from simstat.index.margin_method import margin_problem
from simstat.index.weighting import Weighting
from simstat.links import newton
from simstat.links.data import Data
from simstat.margin.solve import solve_margin
from simstat.sums import moments
from simstat.sums.bootstrap import bootstrap
from simstat.sums.rows import Chunk
from simstat.terms import expansion

# Draws are left out when their fit fails; past this share the rest would understate the spread.
_MAX_FAILED = 0.1


@dataclass(frozen=True)
class _Refit:
    #: Held in memory, without any variance weights. For a margin fit X is its scaled predictors.
    data: Data
    estimate: Estimate
    scaled: scaling.Scaled | None

    def __call__(self, times: Floats) -> Floats:
        """The joint parameters; NaN if the fit fails."""
        every, estimate = self.data.rows.sample(), self.estimate
        rows = replace(every, counts=times).take(np.flatnonzero(times))
        drawn, failed = self.data.held(rows), np.full(estimate.layout.size, np.nan)
        first_stage: Any = 0
        if not np.ptp(rows.y):
            return failed
        if self.scaled is None or (report := estimate.margin) is None:
            if estimate.first_stage:
                drawn = Weighting(*estimate.first_stage).refit(drawn).apply(drawn)
            if estimate.control:
                rows, first_stage = _first_stage_again(drawn, estimate.terms.residuals)
                drawn = drawn.held(rows)
            found = newton.descend(drawn, estimate.curve, *newton.REFIT)
            coef = expansion.to_terms(drawn) @ found.curve.parameters[found.curve.layout.terms]
            t = found.curve.project(drawn, rows)
        else:
            Z, y, weight, power, _ = margin_problem(drawn, report.power, report.remedy)
            w = solve_margin(Z, y, report.C, power, report.epsilon, weight, report.solver).w
            if scaling.collapsed(w, report.C):
                return failed
            w = w / moments.mean_and_sd(every.X @ w, every.sample_weight)[1]
            coef, t = self.scaled.coef(w), Z @ w
            along = drawn.with_index(lambda _: t)
            found = newton.descend(along, estimate.curve.link, *newton.REFIT)
        mean, sd = moments.mean_and_sd(t, rows.sample_weight)
        drawn_fit = estimate.layout.join(
            terms=coef, link=found.curve.coef, mean=mean, sd=sd, first_stage=first_stage
        )
        return drawn_fit if found.converged else failed


def _first_stage_again(data: Data, residuals: slice) -> tuple[Chunk, Floats]:
    """The rows with their own first stage's residuals, and how far its coefficients moved."""
    rows = data.rows.sample()
    table, count = (
        np.hstack([rows.beyond.instruments, rows.X[:, residuals]]),
        rows.X.shape[1] - residuals.start,
    )
    table[:, 1:] = data.within(table[:, 1:])
    assert rows.sample_weight is not None
    weighted = table * np.sqrt(rows.sample_weight)[:, None]
    change = np.linalg.lstsq(weighted[:, :-count], weighted[:, -count:])[0]
    X = np.hstack([rows.X[:, : residuals.start], table[:, -count:] - table[:, :-count] @ change])
    return replace(rows, X=X), change.T.ravel()


def bootstrap_covariance(data: Data, estimate: Estimate) -> Floats | None:
    """The draws' mean squares about the estimate, or None if too many of them failed."""
    rows, order, scaled = data.rows.sample(), start.row_order(data, estimate.curve.direction), None
    if estimate.method == "margin":
        scaled = scaling.standardise(rows.X, rows.sample_weight, estimate.free)
        rows = replace(rows, X=scaled.Z)
    draws = bootstrap(
        _Refit(data.held(rows), estimate, scaled), order, rows.counts, data.dependence
    )
    centre = estimate.layout.join(
        index=estimate.coef, outside=estimate.outside, link=estimate.curve.coef, sd=1
    )
    errors = draws[~np.isnan(draws[:, 0])] - centre
    if len(errors) < (1 - _MAX_FAILED) * len(draws):
        return None
    return errors.T @ errors / len(errors)
