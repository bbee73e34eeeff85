"""Deciding whether inference on a fit is valid and, if so, computing its covariance."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from simstat._types import Bools, Floats
from simstat.index.estimate import Estimate
from simstat.index.fit import EVENTS_PER_COEFFICIENT
from simstat.index.weighting import Weighting
from simstat.inference import delta, diagnostics
from simstat.inference.allowance import allowance
from simstat.inference.influence import Influence, sandwich
from simstat.inference.resample import bootstrap_covariance
from simstat.inference.weights import WeightScores
from simstat.links.data import Data, Whitening
from simstat.links.score_tests import TestResult, untested
from simstat.sums.clusters import ClusterSupport, cluster_support
from simstat.sums.estimates import pooled_df

#: The index is identified only if some predictor matters; the evidence must reach this level.
SIGNAL_LEVEL = 0.01
# With no column of more than this many values, and fewer distinct rows than this, the data
# only bound the index.
_DISCRETE_VALUES, _DISCRETE_CELLS = 10, 100
#: With fewer clusters than this, a link can absorb the very shocks that the errors are to show.
MIN_CLUSTERS = 5


class Fitted(NamedTuple):
    """An estimate with its rows: as they were sampled, and with any variance weights."""

    estimate: Estimate
    sampled: Data
    weighted: Data

    @classmethod
    def of(cls, estimate: Estimate, data: Data, weights: Floats | None) -> Fitted:
        """For rows in memory, whose ``weights`` in the fit are sampling times variance weights."""
        whitening = (
            None if estimate.whitener is None else Whitening(estimate.centre, estimate.whitener)
        )
        family = replace(data.family, cutoff=estimate.cutoff)
        sampled = weighted = replace(data, family=family, maybe_whitening=whitening)
        if estimate.weighting == "used" and weights is not None:
            weighted = sampled.reweighted(
                lambda c: weights if c.weights is None else weights / c.weights
            )
        return cls(estimate, sampled, weighted)

    def influence(self) -> Influence:
        curve, stages = self.estimate.curve, self.estimate.first_stage
        earlier = stages and WeightScores(self.sampled, self.weighted, curve, Weighting(*stages))
        return Influence(self.weighted, curve, earlier)


class CurveTests(NamedTuple):
    #: Effective degrees of freedom: one for a straight line.
    df: float
    #: The tests that the curve is flat, and that it is straight.
    flat: TestResult
    straight: TestResult
    #: Why it has no band although the fit has errors, or "".
    reason: str = ""


class FirstStage(NamedTuple):
    #: The endogenous column's name.
    name: str
    #: The excluded instruments' robust F, given the other endogenous columns, and its numerator's
    #: degrees of freedom.
    F: float
    df: int


@dataclass(frozen=True)
class Inference:
    cov_type: str
    description: str
    #: One less than the number of clusters; None without clusters, when the reference is Gaussian.
    df: int | None
    signal: TestResult
    #: See ``simstat.inference.influence``. It is None, with the ``reason``, if invalid.
    cov: Floats | None = None
    unsupported: Bools | None = None
    reason: str = ""
    #: Why the normalised index has no errors, although effects and predictions have.
    index_reason: str = ""
    #: The gradient and the sampling variance of a ``Slope``.
    slope: tuple[Floats, float] | None = None
    #: The parts of a ``ClusterSupport``.
    clusters: tuple[Floats, Floats] | None = None
    #: The linear fit's columns that it describes, unless they are the index's own.
    cluster_whitening: Whitening | None = None
    #: For each curve, those in the index first.
    curves: tuple[CurveTests, ...] = ()
    #: For each endogenous column, and the test that all are exogenous.
    first_stages: tuple[FirstStage, ...] = ()
    exogeneity: TestResult | None = None

    @property
    def support(self) -> ClusterSupport | None:
        return None if self.clusters is None else ClusterSupport(*self.clusters)

    def supported_columns(self, estimate: Estimate) -> Whitening | None:
        """The coordinates of ``support``."""
        if self.cluster_whitening or estimate.whitener is None:
            return self.cluster_whitening
        return Whitening(estimate.centre, estimate.whitener)

    def unscaled(self, values: Floats, unit: float, others: Floats) -> Floats:
        """The covariance of the first of the index's coefficients times the average slope.

        They are ``values`` in these units, and are followed by those with the gradients ``others``.
        """
        assert self.cov is not None
        assert self.slope is not None
        gradient, sampling_variance = self.slope
        jacobian = np.vstack([unit * delta.rescaling(values / unit, gradient), others])
        values = np.pad(values, (0, len(others)))
        return jacobian @ self.cov @ jacobian.T + sampling_variance * np.outer(values, values)

    def df_of(self, variances: Floats) -> Any:
        """The degrees of freedom of sums with these parts: one for each column, then the mean's."""
        return self.df if self.support is None else pooled_df(variances, self.support.df)


def assess(fitted: Fitted) -> Inference:
    estimate, data, _ = fitted
    plan = data.dependence
    df = None if plan.n_groups is None else plan.n_groups - 1
    signal = diagnostics.any_signal(data) if data.maybe_whitening else diagnostics.TOO_WIDE
    known = Inference(plan.kind, plan.describe(), df, signal)
    if reason := _objection(data, estimate, signal):
        return replace(known, reason=reason)
    influence = fitted.influence()
    found = sandwich(influence)
    cov = bootstrap_covariance(data, estimate) if plan.kind == "bootstrap" else found.cov
    if cov is None:
        return replace(known, reason="the fit failed in more than a tenth of the bootstrap draws")
    if slope := delta.average_slope(data, estimate.curve):
        variance = float(slope.gradient @ found.cov @ slope.gradient) + found.squared_angle
        signal = diagnostics.with_fit(signal, variance, df or max(data.nobs - influence.df, 1))
    return replace(
        known,
        signal=signal,
        cov=cov + allowance(influence, estimate, data),
        unsupported=found.unsupported,
        index_reason=_unidentified(data, estimate, signal),
        slope=slope and slope[1:],
        clusters=cluster_support(data.rows, *data.whitening)[:] if plan.groups else None,
    )


def _objection(data: Data, estimate: Estimate, signal: TestResult) -> str:
    """Why no standard error would be valid, or an empty string."""
    plan, binary = data.dependence, data.family.two_valued
    if signal.reason:
        return f"there are {signal.reason}"
    if binary and data.rarer < EVENTS_PER_COEFFICIENT * estimate.rank:
        return (
            f"the rarer outcome has {data.rarer:.0f} rows, too few for {estimate.rank} coefficients"
        )
    if estimate.method == "margin" and plan.kind != "bootstrap":
        return "the margin estimator needs cov_type='bootstrap'; or use method='sls'"
    if (plan.n_groups or MIN_CLUSTERS) < MIN_CLUSTERS:
        return f"there are fewer than {MIN_CLUSTERS} clusters"
    if binary:
        along = data.with_index(estimate.index)
        lowest_event = along.extremes(lambda chunk: chunk.X[chunk.y > 0.5])[0]
        if lowest_event > along.extremes(lambda chunk: chunk.X[chunk.y < 0.5])[1]:
            return "the index separates the two classes perfectly, and so would others near it"
    return "" if estimate.converged else "the fit did not converge"


def _unidentified(data: Data, estimate: Estimate, signal: TestResult) -> str:
    """Why the data do not fix the index, though they do fix the mean; or an empty string."""
    if signal.pvalue > SIGNAL_LEVEL:
        return (
            f"the evidence that any predictor matters (p = {signal.pvalue:.3f}) is too weak to "
            f"identify an index, which takes p < {SIGNAL_LEVEL}; read the marginal effects"
        )
    if _few_discrete(data.rows.sample().X, estimate):
        return "a few discrete predictors only bound the index; read the marginal effects"
    return ""


def _few_discrete(X: Floats, estimate: Estimate) -> bool:
    # The first rows nearly always settle it, which spares a pass over all of them.
    for rows in (X[: 5 * _DISCRETE_VALUES, estimate.free], X):
        if any(len(np.unique(column)) > _DISCRETE_VALUES for column in rows.T):
            return False
    return len(np.unique(np.round(estimate.index(X), 9))) < _DISCRETE_CELLS


def link_tests(fitted: Fitted) -> tuple[TestResult, TestResult]:
    """The test of a linear or logit link, and the specification test."""
    estimate, data, weighted = fitted
    if not data.maybe_whitening:
        return diagnostics.TOO_WIDE, diagnostics.TOO_WIDE
    linear = diagnostics.linear_link(data)
    if estimate.method == "margin":
        return linear, untested("it needs method='sls'")
    return linear, diagnostics.specification(data, weighted, estimate.curve)
