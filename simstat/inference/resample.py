"""Refitting on a bootstrap draw, with the tuning values of the original fit."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from simstat._types import Floats
from simstat.index import scaling, start
from simstat.index.estimate import Estimate, MarginReport
from simstat.index.layout import Layout
from simstat.index.margin_method import margin_problem
from simstat.index.weighting import Weighting
from simstat.links import criterion
from simstat.links.criterion import Curve, Predictors, Target
from simstat.links.fitting import Response
from simstat.margin.solve import solve_margin
from simstat.sums import moments
from simstat.sums.bootstrap import bootstrap
from simstat.sums.sandwich import Covariance

# Draws are left out when their fit fails; past this share the rest would understate the spread.
_MAX_FAILED = 0.1


@dataclass(frozen=True)
class _Refit:
    predictors: Predictors
    response: Response
    #: The response's target with any variance weights.
    target: Target
    curve: Curve
    #: For a margin fit: its settings, and its scaled predictors.
    margin: tuple[MarginReport, scaling.Scaled] | None
    weighting: Weighting | None

    def __call__(self, times: Floats) -> Floats:
        """The joint parameters of ``simstat.inference.influence``; NaN if the fit fails."""
        rows = np.flatnonzero(times)
        target = replace(self.target.take(rows), counts=times[rows])
        response = self.response.take(rows)
        response = response._replace(target=replace(response.target, counts=times[rows]))
        layout = Layout.of(len(self.predictors.centre), len(self.curve.coef))
        failed = np.full(layout.size, np.nan)
        if not np.ptp(target.y):
            return failed
        if self.margin is None:
            drawn = self.predictors.take(rows)
            if self.weighting is not None:
                target = self.weighting.refit(drawn, response.target).apply(drawn, response.target)
            found = criterion.descend(drawn, target, self.curve, *criterion.REFIT)
            coef, t = drawn.whitener @ found.curve.direction, drawn.index(found.curve.direction)
        else:
            report, scaled = self.margin
            Z, y, sample_weight, power, _ = margin_problem(
                scaled.Z[rows], response, report.power, report.remedy
            )
            w = solve_margin(Z, y, report.C, power, report.epsilon, sample_weight, report.solver).w
            if scaling.collapsed(w, report.C):
                return failed
            w = w / moments.mean_and_sd(scaled.Z @ w, self.response.target.sample_weight)[1]
            coef, t = scaled.coef(w), Z @ w
            found = criterion.descend(t, target, Curve(*self.curve[:3]), *criterion.REFIT)
        mean, sd = moments.mean_and_sd(t, response.target.sample_weight)
        drawn_fit = layout.join(index=coef, link=found.curve.coef, mean=mean, sd=sd)
        return drawn_fit if found.converged else failed


def bootstrap_covariance(
    predictors: Predictors, response: Response, target: Target, estimate: Estimate, plan: Covariance
) -> Floats | None:
    """The draws' mean squares about the estimate, or None if too many of them failed."""
    curve, margin = estimate.curve, None
    if estimate.method == "margin" and estimate.margin is not None:
        scaled = scaling.standardise(predictors.X, response.target.sample_weight, estimate.free)
        margin = (estimate.margin, scaled)
    order = start.row_order(predictors, response, curve.direction)
    weighting = estimate.first_stage and Weighting(*estimate.first_stage)
    refit = _Refit(predictors, response, target, curve, margin, weighting)
    draws = bootstrap(refit, order, target.counts, plan)
    errors = draws[~np.isnan(draws[:, 0])] - estimate.layout.join(
        index=estimate.coef, link=curve.coef, sd=1
    )
    if len(errors) < (1 - _MAX_FAILED) * len(draws):
        return None
    return errors.T @ errors / len(errors)
