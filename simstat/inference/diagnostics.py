"""The tests in the summary: any signal, the link's shape, and the model's specification.

All are robust score tests, so each needs only the fit under its null hypothesis.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc, stdtr

from simstat._types import Floats
from simstat.index import start
from simstat.inference.influence import jacobian_blocks
from simstat.links import basis, criterion
from simstat.links.criterion import Curve, Family, Predictors, Target
from simstat.links.fitting import Response
from simstat.links.smoothing import smooth
from simstat.sums import moments
from simstat.sums.sandwich import Covariance, Meat

# The second-index test uses the products of up to this many columns, as the rows allow.
_MAX_PRODUCT_COLUMNS = 10
_ROWS_PER_RESTRICTION, _CLUSTERS_PER_RESTRICTION = 10, 4
_SHAPE_BINS = 10


class TestResult(NamedTuple):
    """A test's outcome. If it could not be run the numbers are NaN and ``reason`` says why."""

    statistic: float
    df: float
    pvalue: float
    reason: str = ""


def untested(reason: str) -> TestResult:
    return TestResult(np.nan, np.nan, np.nan, reason)


def _one_way(covariance: Covariance) -> list[Covariance]:
    """The dependence structures to test under. Two-way clusters must reject in both ways."""
    if covariance.groups:
        return [Covariance("cluster", (way,), use_correction=False) for way in covariance.groups]
    return [covariance if covariance.kind == "HAC" else Covariance("HC1")]


def _quadratic_form(total: Floats, meat: Floats, covariance: Covariance) -> TestResult:
    q, clusters = len(total), covariance.n_groups
    statistic = float(total @ criterion.inverse(meat) @ total)
    if clusters is None:
        return TestResult(statistic, q, float(chdtrc(q, statistic)))
    # This is Hotelling's test that the clusters' totals have mean zero.
    ratio = (clusters - q) / q * statistic / max(clusters - statistic, 1e-12)
    return TestResult(statistic, q, float(fdtrc(q, clusters - q, ratio)))


def _weakest(results: list[TestResult]) -> TestResult:
    return max(results, key=lambda result: result.pvalue)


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
    centre, spread = moments.mean_and_sd(y, target.mass)
    results = []
    for way in _one_way(covariance):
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
            results.append(_quadratic_form(total, variance, way))
        else:
            # Too few clusters for a joint covariance: take the strongest column, by Bonferroni.
            columns = np.linalg.inv(predictors.whitener[predictors.kept]).T
            singles = zip(
                columns @ total, ((columns @ variance) * columns).sum(axis=1), strict=True
            )
            best = max(_quadratic_form(np.array([s]), np.array([[v]]), way) for s, v in singles)
            results.append(best._replace(pvalue=min(d * best.pvalue, 1.0)))
    return _weakest(results)


def _added_variables(
    predictors: Predictors,
    target: Target,
    curve: Curve,
    added: Callable[[slice, Floats], Floats],
    covariance: Covariance,
) -> TestResult:
    """Test that the columns ``added(rows, index)`` explain nothing that the fit leaves over."""
    size, mass = len(curve.direction) + curve.basis.size, target.mass
    if target.family is Family.BINOMIAL:
        # The pseudo-observation that steadies the fit is no evidence.
        target = replace(target, y=np.round(target.y))
    gram = np.zeros(())
    for rows, t, jacobian, _, curvature in jacobian_blocks(predictors, target, curve):
        both = np.hstack([jacobian, added(rows, t)])
        both *= np.sqrt(curvature if mass is None else curvature * mass[rows])[:, None]
        gram = gram + both.T @ both
    explained = criterion.inverse(gram[:size, :size]) @ gram[:size, size:]
    scale = np.sqrt(gram.diagonal()[size:]) + 1e-150
    left = (gram[size:, size:] - gram[size:, :size] @ explained) / np.outer(scale, scale)
    values, vectors = np.linalg.eigh(left)
    novel = vectors[:, values > 1e-6] / scale[:, None]
    q = novel.shape[1]
    if q == 0:
        return untested("the predictors take too few values")
    if q > _restrictions_allowed(target, covariance) or target.nobs < size + 2 * q:
        return untested("too few clusters" if covariance.groups else "too few rows")
    explained = explained @ novel
    meats, total = [(Meat(way, target.counts, q), way) for way in _one_way(covariance)], np.zeros(q)
    # The variance of an independent two-valued response is known; see ``any_signal``.
    known = target.family is Family.BINOMIAL and meats[0][1].kind == "HC1"
    for rows, t, jacobian, score, curvature in jacobian_blocks(predictors, target, curve):
        rest = added(rows, t) @ novel - jacobian @ explained
        total += (score if mass is None else score * mass[rows]) @ rest
        score = np.sqrt(curvature) if known else score
        rest *= (score if target.weights is None else score * target.weights[rows])[:, None]
        for meat, _ in meats:
            meat.add(rest, rows)
    return _weakest([_quadratic_form(total, m.total(size), way) for m, way in meats])


def _restrictions_allowed(target: Target, covariance: Covariance) -> float:
    clusters = covariance.n_groups or np.inf
    return min(target.nobs / _ROWS_PER_RESTRICTION, clusters / _CLUSTERS_PER_RESTRICTION)


def linear_link(predictors: Predictors, response: Response, covariance: Covariance) -> TestResult:
    """Test a linear (for two values, a logit) model against a spline of its own index."""
    direction = start.linear_direction(predictors, response)
    line = basis.from_breaks(np.array([-1.0, 1.0]), "linear_spline")
    curve, target, _ = smooth(predictors.index(direction), response.target, line)
    null = criterion.descend(predictors, target, curve._replace(direction=direction), 1e-6, 100)
    if null.dispersion < 10 * criterion.MIN_DISPERSION:
        return untested("a linear fit is exact")
    pieces = int(np.clip(_restrictions_allowed(target, covariance) - 1, 1, 3))
    index = predictors.index(null.curve.direction)
    breaks = moments.quantiles(index, target.counts, np.linspace(0.02, 0.98, pieces + 1))
    spline = basis.from_breaks(basis.spaced(breaks))
    return _added_variables(
        predictors, target, null.curve, lambda _, t: spline.matrix(t), covariance
    )


def specification(
    predictors: Predictors, response: Response, target: Target, curve: Curve, covariance: Covariance
) -> TestResult:
    """Test for a second index and for a fall in the link; the smaller p-value is doubled."""
    parts = {
        "a second index": _second_index(predictors, target, curve, covariance),
        "a non-monotone link": _falling_link(predictors, response, curve, covariance),
    }
    run = {name: part for name, part in parts.items() if not part.reason}
    if not run:
        return parts["a second index"]
    name = min(run, key=lambda key: run[key].pvalue)
    pvalue = min(len(run) * run[name].pvalue, 1.0)
    return run[name]._replace(pvalue=pvalue, reason=f"points to {name}" if pvalue < 0.05 else "")


def _second_index(
    predictors: Predictors, target: Target, curve: Curve, covariance: Covariance
) -> TestResult:
    """Add the squares and products of the index and the predictors that weigh most in it."""
    X, centre, whitener = predictors.X, predictors.centre, predictors.whitener
    kept = predictors.kept
    if len(kept) == 1:
        return untested("there is one predictor")
    spread = np.linalg.norm(np.linalg.inv(whitener[kept]), axis=0)
    allowed = _restrictions_allowed(target, covariance)
    width = int(np.clip((np.sqrt(8 * allowed + 1) - 3) / 2, 1, _MAX_PRODUCT_COLUMNS))
    chosen = np.argsort(-np.abs(whitener[kept] @ curve.direction) * spread)[:width]
    columns, (first, second) = kept[chosen], np.triu_indices(len(chosen) + 1)

    def products(rows: slice, t: Floats) -> Floats:
        # Squashing keeps a few extreme rows from deciding the test.
        z = np.column_stack([t, (X[rows, columns] - centre[columns]) / spread[chosen]])
        z /= np.sqrt(1 + z * z / 9)
        return z[:, first[1:]] * z[:, second[1:]]

    return _added_variables(predictors, target, curve, products, covariance)


def _falling_link(
    predictors: Predictors, response: Response, curve: Curve, covariance: Covariance
) -> TestResult:
    """The most significant fall between the mean responses of any two stretches of the index."""
    target, y, t = response.target, start.bounded(response), predictors.index(curve.direction)
    count = int(min(_SHAPE_BINS, target.nobs // 30))
    cuts = np.unique(moments.quantiles(t, target.counts, np.arange(1, count) / max(count, 1)))
    bins = np.unique(np.searchsorted(cuts, t - 1e-9), return_inverse=True)[1]
    sizes = np.bincount(bins, target.mass)
    if len(sizes) < 2:
        return untested("too few rows")
    means = np.bincount(bins, y if target.mass is None else y * target.mass) / sizes
    scores = (y - means[bins]) / sizes[bins] * (1 if target.weights is None else target.weights)
    lower, upper = np.triu_indices(len(sizes), 1)
    results = []
    for way in _one_way(covariance):
        meat = Meat(replace(way, use_correction=True), target.counts, len(sizes))
        for rows in moments.blocks(len(y), len(sizes)):
            meat.add(np.eye(len(sizes))[bins[rows]] * scores[rows, None], rows)
        cov = meat.total(len(sizes))
        variance = cov[lower, lower] + cov[upper, upper] - 2 * cov[lower, upper]
        fall = float(((means[lower] - means[upper]) / np.sqrt(np.abs(variance) + 1e-20)).max())
        tail = stdtr((way.n_groups or target.nobs / len(sizes)) - 1, -fall)
        results.append(TestResult(fall, 1, min(len(lower) * float(tail), 1.0)))
    return _weakest(results)
