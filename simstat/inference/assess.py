"""Deciding whether inference on a fit is valid and, if so, computing its covariance."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from simstat._types import Bools, Floats, Matrix
from simstat.index.estimate import Estimate
from simstat.index.fit import EVENTS_PER_COEFFICIENT
from simstat.index.weighting import Weighting, noise_scale
from simstat.inference import delta, diagnostics
from simstat.inference.allowance import allowance
from simstat.inference.influence import Influence, sandwich
from simstat.inference.weights import WeightScores
from simstat.links.criterion import Curve, Predictors, Target
from simstat.links.fitting import Response
from simstat.links.score_tests import TestResult
from simstat.sums import moments
from simstat.sums.clusters import ClusterSupport, cluster_support
from simstat.sums.estimates import pooled_df
from simstat.sums.rows import Chunk
from simstat.sums.sandwich import Covariance

#: The index is identified only if some predictor matters; the evidence must reach this level.
SIGNAL_LEVEL = 0.01
# With no column of more than this many values, and fewer distinct rows than this, the data
# only bound the index.
_DISCRETE_VALUES, _DISCRETE_CELLS = 10, 100
MIN_CLUSTERS = 5
#: Noise quantiles are kept at these probabilities.
NOISE_LEVELS = np.linspace(0, 1, 401)


class Sample(NamedTuple):
    """The rows of a fit, as the numerical layers see them."""

    X: Matrix
    response: Response
    #: The response's target as it was fitted: with Huber's cutoff and any variance weights.
    target: Target
    covariance: Covariance

    @classmethod
    def of(
        cls,
        X: Matrix,
        response: Response,
        estimate: Estimate,
        weights: Floats | None,
        covariance: Covariance,
    ) -> Sample:
        family = replace(response.target.family, cutoff=estimate.cutoff)
        target = replace(response.target, weights=weights, family=family)
        return cls(X, response, target, covariance)

    def predictors(self, estimate: Estimate) -> Predictors | None:
        whitener = estimate.whitener
        return None if whitener is None else Predictors(self.X, estimate.centre, whitener)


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

    @property
    def support(self) -> ClusterSupport | None:
        return None if self.clusters is None else ClusterSupport(*self.clusters)

    def df_of(self, variances: Floats) -> Any:
        """The degrees of freedom of sums with these parts: one for each column, then the mean's."""
        return self.df if self.support is None else pooled_df(variances, self.support.df)


@dataclass(frozen=True)
class Noise:
    """The noise around the link: a scale along the index, and the quantiles of what is left."""

    log_scale: Curve
    quantiles: Floats


_TOO_WIDE = diagnostics.untested("too few rows per predictor")


def assess(sample: Sample, estimate: Estimate) -> Inference:
    plan, predictors = sample.covariance, sample.predictors(estimate)
    df = None if plan.n_groups is None else plan.n_groups - 1
    signal = diagnostics.any_signal(predictors, sample.response, plan) if predictors else _TOO_WIDE
    known = Inference(plan.kind, plan.describe(), df, signal)
    if (reason := _objection(sample, estimate, signal)) or predictors is None:
        return replace(known, reason=reason)
    influence = influence_of(sample, estimate)
    found = sandwich(influence, plan)
    cov: Floats | None = found.cov
    if plan.kind == "bootstrap":
        from simstat.inference.resample import bootstrap_covariance

        cov = bootstrap_covariance(predictors, sample.response, sample.target, estimate, plan)
    if cov is None:
        return replace(known, reason="the fit failed in more than a tenth of the bootstrap draws")
    target = sample.response.target
    if slope := delta.average_slope(predictors, target, estimate.curve, plan):
        variance = float(slope.gradient @ found.cov @ slope.gradient) + found.squared_angle
        signal = diagnostics.with_fit(signal, variance, df or max(target.nobs - influence.df, 1))
    support = None
    if plan.groups:
        rows = Chunk(target.y, predictors.X, target.weights, target.counts, plan.groups)
        support = cluster_support(rows, predictors.centre, predictors.whitener)[:]
    return replace(
        known,
        signal=signal,
        cov=cov + allowance(influence, estimate, plan),
        unsupported=found.unsupported,
        index_reason=_unidentified(sample, estimate, signal),
        slope=slope and slope[1:],
        clusters=support,
    )


def influence_of(sample: Sample, estimate: Estimate) -> Influence:
    predictors, plain = sample.predictors(estimate), sample.response.target
    assert predictors is not None
    rows, stages = (predictors, sample.target, estimate.curve), estimate.first_stage
    earlier = stages and WeightScores(*rows, plain, Weighting(*stages))
    return Influence(*rows, plain.weights, earlier)


def _objection(sample: Sample, estimate: Estimate, signal: TestResult) -> str:
    """Why no standard error would be valid, or an empty string."""
    plan, response = sample.covariance, sample.response
    if signal.reason:
        return f"there are {signal.reason}"
    if response.binary and response.rarer < EVENTS_PER_COEFFICIENT * estimate.rank:
        return (
            f"the rarer outcome has {response.rarer:.0f} rows, too few for {estimate.rank} "
            "coefficients"
        )
    if estimate.method == "margin" and plan.kind != "bootstrap":
        return "the margin estimator needs cov_type='bootstrap'; or use method='sls'"
    if (plan.n_groups or MIN_CLUSTERS) < MIN_CLUSTERS:
        return f"there are fewer than {MIN_CLUSTERS} clusters"
    if response.binary:
        t, events = estimate.index(sample.X), response.standardised == 1
        if t[events].min() > t[~events].max():
            return "the index separates the two classes perfectly, and so would others near it"
    return "" if estimate.converged else "the fit did not converge"


def _unidentified(sample: Sample, estimate: Estimate, signal: TestResult) -> str:
    """Why the data do not fix the index, though they do fix the mean; or an empty string."""
    if signal.pvalue > SIGNAL_LEVEL:
        return (
            f"the evidence that any predictor matters (p = {signal.pvalue:.3f}) is too weak to "
            f"identify an index, which takes p < {SIGNAL_LEVEL}; read the marginal effects"
        )
    if _few_discrete(sample.X, estimate):
        return "a few discrete predictors only bound the index; read the marginal effects"
    return ""


def _few_discrete(X: Floats, estimate: Estimate) -> bool:
    # The first rows nearly always settle it, which spares a pass over all of them.
    for rows in (X[:50, estimate.free], X):
        if any(len(np.unique(column)) > _DISCRETE_VALUES for column in rows.T):
            return False
    return len(np.unique(np.round(estimate.index(X), 9))) < _DISCRETE_CELLS


def link_tests(sample: Sample, estimate: Estimate) -> tuple[TestResult, TestResult]:
    """The test of a linear or logit link, and the specification test."""
    predictors, plan = sample.predictors(estimate), sample.covariance
    if predictors is None:
        return _TOO_WIDE, _TOO_WIDE
    linear = diagnostics.linear_link(predictors, sample.response, plan)
    if estimate.method == "margin":
        return linear, diagnostics.untested("it needs method='sls'")
    return linear, diagnostics.specification(
        predictors, sample.response, sample.target, estimate.curve, plan
    )


def describe_noise(sample: Sample, estimate: Estimate) -> Noise:
    target, t = sample.response.target, estimate.index(sample.X)
    model_df = estimate.rank - 1 + estimate.link.df
    # Residuals are smaller than the noise by what the fit took out of them.
    link, response = estimate.link, sample.response
    y = (response.offset - link.offset + response.spread * target.y) / link.spread
    residuals = (y - link.supported(estimate.curve(t))) / np.sqrt(
        max(1 - model_df / target.nobs, 0.1)
    )
    log_scale = noise_scale(t, residuals, target)
    quantiles = moments.quantiles(
        residuals * np.exp(-log_scale(t)), target.sample_weight, NOISE_LEVELS
    )
    return Noise(log_scale, quantiles)


def dominant_rows(X: Matrix, response: Response) -> list[tuple[int, int | None]]:
    """Rows that hold most of the variation in a column (its position) or in the response (None)."""
    target, found = response.target, []
    if target.nobs < 20 or not isinstance(X, np.ndarray):
        return []
    sample_weight = np.ones(len(X)) if target.sample_weight is None else target.sample_weight
    for position, table in ((None, response.standardised[:, None]), (0, X)):
        centre = sample_weight @ table / sample_weight.sum()
        total, largest = np.zeros((2, len(centre)))
        for rows in moments.blocks(*table.shape):
            squares = (table[rows] - centre) ** 2
            total += sample_weight[rows] @ squares
            np.maximum(largest, (squares * sample_weight[rows, None]).max(axis=0), out=largest)
        for j in np.flatnonzero(largest > 0.5 * total):
            # A rare level of a dummy is not an outlier.
            if len(np.unique(table[:, j])) > 2:
                row = int(np.argmax(sample_weight * (table[:, j] - centre[j]) ** 2))
                found.append((row, None if position is None else int(j)))
    return found
