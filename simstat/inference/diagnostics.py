"""The tests in the summary: any signal, the link's shape, and the model's specification.

They are robust score tests, so each needs only the fit under its null hypothesis.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import fdtrc, stdtr

from simstat.index import start
from simstat.links import basis, criterion
from simstat.links.criterion import Curve, Predictors, Target
from simstat.links.fitting import Response
from simstat.links.score_tests import (
    TestResult,
    added_variables,
    one_way,
    quadratic_form,
    restrictions_allowed,
    second_index,
    untested,
    weakest,
)
from simstat.links.smoothing import smooth
from simstat.sums import moments
from simstat.sums.sandwich import Covariance, Meat

_SHAPE_BINS = 10


def any_signal(predictors: Predictors, response: Response, covariance: Covariance) -> TestResult:
    """Test that the response is uncorrelated with every predictor.

    An increasing link always leaves a correlation, so this has power against every index.
    """
    target, y = response.target, start.bounded(response)
    d = predictors.whitener.shape[1]
    if target.nobs < 2 * d + 2:
        return untested("too few rows per predictor")
    # A few huge responses would swamp the variance and hide the signal in all the others.
    low, high = moments.quantiles(y, target.counts, np.array([0.01, 0.99]))
    y = np.clip(y, low, high) if low < high and not response.binary else y
    centre, spread = moments.mean_and_sd(y, target.sample_weight)
    results = []
    for way in one_way(covariance):
        # Independent two-valued responses cannot be heteroskedastic under the null, and a
        # rare event leaves too few rows to estimate a variance that is already known.
        known = response.binary and way.kind == "HC1"
        meat, total = Meat(way, target.counts, d), np.zeros(d)
        for rows in moments.blocks(len(y), d):
            Z = predictors.whitened(rows)
            weight = np.ones(len(Z)) if target.weights is None else target.weights[rows]
            score = weight * (y[rows] - centre)
            total += (score if target.counts is None else score * target.counts[rows]) @ Z
            Z *= (weight * spread if known else score)[:, None]
            meat.add(Z, rows)
        variance = meat.total(0)
        if way.n_groups is None or way.n_groups > 2 * d:
            results.append(quadratic_form(total, variance, way))
        else:
            # Too few clusters for a joint covariance: take the strongest column, by Bonferroni.
            columns = np.linalg.inv(predictors.whitener[predictors.kept]).T
            singles = zip(
                columns @ total, ((columns @ variance) * columns).sum(axis=1), strict=True
            )
            best = max(quadratic_form(np.array([s]), np.array([[v]]), way) for s, v in singles)
            results.append(best._replace(pvalue=min(d * best.pvalue, 1.0)))
    return weakest(results)


def with_fit(score_test: TestResult, relative_variance: float, df: float) -> TestResult:
    """The stronger of :func:`any_signal` and a Wald test on the fitted model.

    A score test takes its variance under the null, where a strong signal counts as noise. The
    Wald statistic is the index's variance over the part of it that is error. However many
    directions share that error its tail is at most that of one, so few clusters are enough, and
    under the null it hardly ever rejects where the score test does not.
    """
    statistic = 1 / max(relative_variance, 1e-30)
    wald = TestResult(statistic, 1, float(fdtrc(1, df, statistic)))
    return min(score_test, wald, key=lambda test: test.pvalue)


def linear_link(predictors: Predictors, response: Response, covariance: Covariance) -> TestResult:
    """Test a linear (for two values, a logit) model against a spline of its own index."""
    direction = start.linear_direction(predictors, response)
    line = basis.from_breaks(np.array([-1.0, 1.0]), "linear_spline")
    curve, target, _ = smooth(predictors.index(direction), response.target, line)
    null = criterion.descend(predictors, target, curve._replace(direction=direction), 1e-6, 100)
    if null.dispersion < 10 * criterion.MIN_DISPERSION:
        return untested("a linear fit is exact")
    pieces = int(np.clip(restrictions_allowed(target, covariance) - 1, 1, 3))
    index = predictors.index(null.curve.direction)
    breaks = moments.quantiles(index, target.counts, np.linspace(0.02, 0.98, pieces + 1))
    spline = basis.from_breaks(basis.spaced(breaks))
    return added_variables(
        predictors, target, null.curve, lambda _, t: spline.matrix(t), covariance
    )


def specification(
    predictors: Predictors, response: Response, target: Target, curve: Curve, covariance: Covariance
) -> TestResult:
    """Test for a second index and for a fall in the link; the smaller p-value is doubled."""
    parts = {
        "a second index": second_index(predictors, target, curve, covariance),
        "a non-monotone link": _falling_link(predictors, response, curve, covariance),
    }
    run = {name: part for name, part in parts.items() if not part.reason}
    if not run:
        return parts["a second index"]
    name = min(run, key=lambda key: run[key].pvalue)
    pvalue = min(len(run) * run[name].pvalue, 1.0)
    return run[name]._replace(pvalue=pvalue, reason=f"points to {name}" if pvalue < 0.05 else "")


def _falling_link(
    predictors: Predictors, response: Response, curve: Curve, covariance: Covariance
) -> TestResult:
    """The most significant fall between the mean responses of any two stretches of the index."""
    target, y, t = response.target, start.bounded(response), predictors.index(curve.direction)
    count = int(min(_SHAPE_BINS, target.nobs // 30))
    cuts = np.unique(moments.quantiles(t, target.counts, np.arange(1, count) / max(count, 1)))
    bins = np.unique(np.searchsorted(cuts, t - 1e-9), return_inverse=True)[1]
    sizes = np.bincount(bins, target.sample_weight)
    if len(sizes) < 2:
        return untested("too few rows")
    means = (
        np.bincount(bins, y if target.sample_weight is None else y * target.sample_weight) / sizes
    )
    scores = (y - means[bins]) / sizes[bins] * (1 if target.weights is None else target.weights)
    lower, upper = np.triu_indices(len(sizes), 1)
    results = []
    for way in one_way(covariance):
        meat = Meat(replace(way, use_correction=True), target.counts, len(sizes))
        for rows in moments.blocks(len(y), len(sizes)):
            meat.add(np.eye(len(sizes))[bins[rows]] * scores[rows, None], rows)
        cov = meat.total(len(sizes))
        variance = cov[lower, lower] + cov[upper, upper] - 2 * cov[lower, upper]
        fall = float(((means[lower] - means[upper]) / np.sqrt(np.abs(variance) + 1e-20)).max())
        tail = stdtr((way.n_groups or target.nobs / len(sizes)) - 1, -fall)
        results.append(TestResult(fall, 1, min(len(lower) * float(tail), 1.0)))
    return weakest(results)
