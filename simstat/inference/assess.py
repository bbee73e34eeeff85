"""Deciding whether inference on a fit is valid and, if so, computing its covariance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from simstat._core import passes
from simstat._types import Bools, Floats
from simstat.index.estimate import Estimate
from simstat.index.fit import EVENTS_PER_COEFFICIENT
from simstat.inference import delta, diagnostics, instruments
from simstat.inference.curves import CurveTests, curve_tests, told_apart
from simstat.inference.fitted import Fitted
from simstat.inference.instruments import FirstStage
from simstat.inference.resample import bootstrap_covariance
from simstat.links.data import Data, Whitening
from simstat.links.score_tests import TestResult, untested
from simstat.sums.clusters import ClusterSupport
from simstat.sums.estimates import pooled_df

#: The index is identified only if some predictor matters; the evidence must reach this level.
SIGNAL_LEVEL = 0.01
# With no column of more than this many values, and fewer distinct rows than this, the data
# only bound the index.
_DISCRETE_VALUES, _DISCRETE_CELLS = 10, 100
#: With fewer clusters than this, a link can absorb the very shocks that the errors are to show.
MIN_CLUSTERS = 5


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

    #: Read ``coefficient_cov``.
    other_cov: Floats | None = None

    @property
    def coefficient_cov(self) -> Any:
        """``cov``, unless a rival differs far more in its parameters than in its means."""
        return self.cov if self.other_cov is None else self.other_cov

    @property
    def support(self) -> ClusterSupport | None:
        return None if self.clusters is None else ClusterSupport(*self.clusters)

    def supported_columns(self, estimate: Estimate) -> Whitening | None:
        """The coordinates of ``support``."""
        if self.cluster_whitening or estimate.whitener is None:
            return self.cluster_whitening
        return Whitening(estimate.centre, estimate.whitener)

    def unscaled(self, coef: Floats, unit: float = 1.0, others: Floats | None = None) -> Floats:
        """The covariance of the first of the index's coefficients times the average slope.

        ``coef`` is taken times ``unit``, and is followed by what has the gradients ``others``.
        """
        assert self.slope is not None
        gradient, sampling_variance = self.slope
        jacobian, values = unit * delta.rescaling(coef, gradient), unit * coef
        if others is not None:
            jacobian = np.concatenate([jacobian, others])
            values = np.concatenate([values, np.zeros(len(others))])
        sampling = sampling_variance * np.outer(values, values)
        return jacobian @ self.coefficient_cov @ jacobian.T + sampling

    def df_of(self, variances: Floats) -> Any:
        """The degrees of freedom of sums with these parts: one for each column, then the mean's."""
        return self.df if self.support is None else pooled_df(variances, self.support.df)


def assess(fitted: Fitted, names: Sequence[str] = ()) -> Inference:
    """``names`` are those of the design's columns."""
    estimate, data, terms = fitted.estimate, fitted.sampled, fitted.estimate.terms
    plan, stage = data.dependence, fitted.stage
    df = None if plan.n_groups is None else plan.n_groups - 1
    if (
        not data.rows.held
        and estimate.converged
        and (plan.n_groups or MIN_CLUSTERS) >= MIN_CLUSTERS
    ):
        fitted.share_passes()
    stages = tuple(
        instruments.strength(data, stage, k, names[j])
        for k, j in enumerate(terms.endogenous)
        if stage
    )
    reason = instruments.objection(stages) or _objection(fitted)
    known = partial(
        Inference,
        plan.kind,
        plan.describe(),
        df,
        curves=curve_tests(estimate, fitted.evidence, reason),
        first_stages=stages,
        exogeneity=untested(reason) if stages else None,
    )
    if reason:
        return known(fitted.signal, reason=reason)
    influence, found = fitted.sandwich
    cov = bootstrap_covariance(data, estimate) if plan.kind == "bootstrap" else found.cov
    if cov is None:
        reason = "the fit failed in more than a tenth of the bootstrap draws"
        return known(fitted.signal, reason=reason)
    if slope := fitted.slope:
        variance = float(slope.gradient @ found.cov @ slope.gradient) + found.squared_angle
        spare = df or max(data.nobs - influence.df - data.absorbed_df, 1)
        monotone = estimate.curve.basis.monotone
        signal = diagnostics.with_fit(lambda: fitted.signal, variance, spare, monotone)
    else:
        signal = fitted.signal
    view, added = fitted.linear_view if plan.groups else None, fitted.allowance(influence)
    inference = known(
        signal,
        cov=cov + added.for_means,
        other_cov=None if np.array_equal(*added) else cov + added.for_coefficients,
        unsupported=_by_column(found.unsupported, estimate),
        index_reason=_unidentified(data, estimate, signal),
        slope=slope and slope[1:],
        clusters=fitted.support[:] if view else None,
        cluster_whitening=None if terms.is_plain or view is None else view.whitening,
    )
    if slope and not terms.is_plain:
        unscaled = inference.unscaled(estimate.coef)
        inference = replace(inference, curves=told_apart(inference.curves, estimate, unscaled))
        if stages:
            at = terms.residuals
            test = instruments.exogeneity(estimate.coef[at], unscaled[at, at], plan.n_groups)
            inference = replace(inference, exogeneity=test)
    return inference


def _by_column(marked: Bools, estimate: Estimate) -> Bools:
    """For each of the design's predictors, the mark on its slope among the terms' parameters."""
    terms, found = estimate.terms, np.zeros(estimate.terms.predictors, dtype=bool)
    for side, own in ((terms.index, marked), (terms.outside, marked[len(estimate.coef) :])):
        found[[*side.slopes]] = own[[*side.slopes.values()]]
    return found


def _objection(fitted: Fitted) -> str:
    """Why no standard error would be valid, or an empty string."""
    data, estimate = fitted.sampled, fitted.estimate
    plan, binary = data.dependence, data.family.two_valued
    if fitted.too_wide:
        return f"there are {diagnostics.TOO_WIDE.reason}"
    if binary and data.rarer < EVENTS_PER_COEFFICIENT * estimate.rank:
        return (
            f"the rarer outcome has {data.rarer:.0f} rows, too few for {estimate.rank} coefficients"
        )
    if estimate.method == "margin" and plan.kind != "bootstrap":
        return "the margin estimator needs cov_type='bootstrap'; or use method='sls'"
    if (plan.n_groups or MIN_CLUSTERS) < MIN_CLUSTERS:
        return f"there are fewer than {MIN_CLUSTERS} clusters"
    if fitted.separated:
        return "the index separates the two classes perfectly, and so would others near it"
    return "" if estimate.converged else "the fit did not converge"


def _unidentified(data: Data, estimate: Estimate, signal: TestResult) -> str:
    """Why the data do not fix the index, though they do fix the mean; or an empty string."""
    if signal.reason:
        return "the link is flat, so the predictors do not identify an index"
    if signal.pvalue > SIGNAL_LEVEL:
        return (
            f"the evidence that any predictor matters (p = {signal.pvalue:.3f}) is too weak to "
            f"identify an index, which takes p < {SIGNAL_LEVEL}; read the marginal effects"
        )
    if estimate.curve.basis.size > 2 and _few_discrete(data.rows.sample().X, estimate):
        return "a few discrete predictors only bound the index; read the marginal effects"
    return ""


def _few_discrete(X: Floats, estimate: Estimate) -> bool:
    # The first rows nearly always settle it, which spares a pass over all of them.
    for rows in (X[: 5 * _DISCRETE_VALUES, estimate.free], X):
        if any(len(np.unique(column)) > _DISCRETE_VALUES for column in rows.T):
            return False
    return (
        len(np.unique(np.round(passes.project(X, estimate.centre, estimate.coef), 9)))
        < _DISCRETE_CELLS
    )


def link_tests(fitted: Fitted) -> tuple[TestResult, TestResult]:
    """The test of a linear or logit link, and the specification test."""
    estimate, data, weighted = fitted.estimate, fitted.sampled, fitted.weighted
    if not data.maybe_whitening:
        return diagnostics.TOO_WIDE, diagnostics.TOO_WIDE
    linear = partial(diagnostics.linear_link, data, estimate.curve)
    if estimate.method == "margin":
        return linear(), diagnostics.NEEDS_SLS
    specification = partial(diagnostics.specification, data, weighted, estimate)
    first, second = data.rows.together(linear, specification)
    return first, second
