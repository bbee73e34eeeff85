"""The tests in the summary: any signal, the link's shape, and the model's specification.

They are robust score tests, so each needs only the fit under its null hypothesis.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import fdtrc, stdtr

from simstat._types import Floats
from simstat.index import linear, start
from simstat.index.estimate import Estimate
from simstat.links import basis, criterion, newton, score_tests
from simstat.links.added import Added, Recipe
from simstat.links.criterion import Curve
from simstat.links.data import Data
from simstat.links.score_tests import TestResult, quadratic_form, under_each_way, untested
from simstat.links.smoothing import smooth
from simstat.sums import moments
from simstat.sums.rows import Block, Sums

TOO_WIDE = untested("too few rows per predictor")
NEEDS_SLS = untested("it needs method='sls'")
# A null fit's error passes straight into its score, so it is taken to this many squared errors.
_NULL_TOLERANCE = 1e-10
# The signal test holds the response within these quantiles. A few huge responses would swamp its
# variance, and hide the signal in all the others.
_WINSOR_LEVELS = np.array([0.01, 0.99])
# No one needs a smaller p-value than this, so a Wald test that gives it spares the score test.
_OVERWHELMING = 1e-100
# A link that may fall finds some index in pure noise. Dividing its Wald statistic by this keeps the
# test's size; see docs/benchmarks.md.
_FREE_LINK_LUCK = 3
# Beyond this many columns, the products cost more time and power than they gain.
_MAX_PRODUCTS = 150
# The link is tested against a cubic spline of up to this many pieces, between these quantiles.
_SPLINE_PIECES, _SPLINE_SPAN = 3, (0.02, 0.98)
# A fall is looked for among up to this many stretches of the index, each long enough for its mean
# to be about Gaussian.
_SHAPE_BINS, _ROWS_PER_BIN = 10, 30
# Rounding must not part rows that are tied at the end of a stretch.
_TIE = 1e-9


def any_signal(data: Data) -> TestResult:
    """Test that the response is uncorrelated with every predictor.

    An increasing link always leaves a correlation, so this has power against every index.
    """
    whitening, sample = data.whitening, data.rows.sample()
    d = whitening.whitener.shape[1]
    limits = moments.quantiles(data.family.bounded(sample.y), sample.counts, _WINSOR_LEVELS)
    limits = limits if limits[0] < limits[1] else np.array([-np.inf, np.inf])

    def response(block: Block) -> Floats:
        return np.clip(data.family.bounded(block.y), *limits)

    centre = data.mean(response)

    def test(way: Data) -> TestResult:
        known, clusters = score_tests.known_variance(way), way.dependence.n_groups

        def scores(block: Block) -> Sums:
            Z, deviation = whitening.apply(block.X), response(block) - centre
            total = (deviation * block.sample_weight) @ Z
            Z *= (block.weights * (np.sqrt(centre * (1 - centre)) if known else deviation))[:, None]
            return Z, total

        meat, total = way.sandwich_sums(scores, d)
        variance = meat.total(0)
        if clusters is None or clusters > 2 * d:
            return quadratic_form(total, variance, clusters)
        # Too few clusters for a joint covariance: take the strongest column, by Bonferroni.
        columns = np.linalg.inv(whitening.whitener[whitening.kept]).T
        singles = zip(columns @ total, ((columns @ variance) * columns).sum(axis=1), strict=True)
        best = max(quadratic_form(np.array([s]), np.array([[v]]), clusters) for s, v in singles)
        return best._replace(pvalue=min(d * best.pvalue, 1.0))

    return under_each_way(data, test)


def signal_among_terms(data: Data, estimate: Estimate) -> TestResult:
    """Test that the index adds nothing to the rest of the model.

    A curve is represented by its slope and its first bend. If the link may fall there need be no
    correlation, so the columns' squares and products are added, as far as the rows allow.
    """
    curve, whitening, free = estimate.curve, data.whitening, estimate.free
    d = len(curve.direction)
    outside = tuple(p for p in curve.penalties if not p.to_term[:, :d].any())
    flat = linear.null_fit(data)._replace(direction=curve.direction, penalties=outside)
    flat = flat._replace(basis=basis.CONSTANT, coef=flat.coef[:1])
    null = newton.descend(data, flat, _NULL_TOLERANCE, 100).curve
    bent = [at.start + 1 for term, at in estimate.terms.index if len(term.roughness)]
    columns, allowed = np.r_[free, bent].astype(np.intp), score_tests.restrictions_allowed(data)
    pairs = (
        [np.triu_indices(len(free)), np.diag_indices(len(free))] if not curve.basis.monotone else []
    )
    pairs = [pair for pair in pairs if len(columns) + len(pair[0]) <= min(allowed, _MAX_PRODUCTS)]
    products = np.transpose(pairs[0]) if pairs else free[:0]
    spread = np.full(len(whitening.centre), np.inf)
    spread[whitening.kept] = whitening.spread
    centre, spread = whitening.centre[columns], spread[columns]
    added = Added(
        [len(columns) + len(products)],
        lambda block, _: (block.X[:, columns] - centre) / spread,
        Recipe.of(columns, centre, spread, products),
    )
    return score_tests.added_sets(data, null, added)[0].test


def with_fit(
    score_test: Callable[[], TestResult], relative_variance: float, df: float, monotone: bool
) -> TestResult:
    """The stronger of :func:`any_signal` and a Wald test on the fitted model.

    A score test takes its variance under the null, where a strong signal counts as noise. The
    Wald statistic is the index's variance over the part of it that is error. However many
    directions share that error its tail is at most that of one, so few clusters are enough, and
    under the null it hardly ever rejects where the score test does not.
    """
    statistic = 1 / max(relative_variance, 1e-30) / (1 if monotone else _FREE_LINK_LUCK)
    wald = TestResult(statistic, 1, float(fdtrc(1, df, statistic)))
    if wald.pvalue < _OVERWHELMING or (score := score_test()).reason:
        return wald
    return min(score, wald, key=lambda test: test.pvalue)


def linear_link(data: Data, fitted: Curve) -> TestResult:
    """Test the family's ordinary linear model of the terms against a spline of its own index."""
    begun = fitted if data.beyond_link or fitted.penalties else None
    if begun is None:
        begun = fitted._replace(direction=start.linear_direction(data))
    curve, family, *_ = smooth(begun.along(data), basis.line())
    data = replace(data, family=family)
    null = newton.descend(data, begun.with_link(curve), _NULL_TOLERANCE, 100)
    if null.dispersion < 10 * criterion.MIN_DISPERSION:
        return untested("a linear fit is exact")
    pieces = int(np.clip(score_tests.restrictions_allowed(data) - 1, 1, _SPLINE_PIECES))
    breaks = null.curve.along(data).quantiles(np.linspace(*_SPLINE_SPAN, pieces + 1))
    spline = basis.from_breaks(basis.spaced(breaks))
    added = Added([spline.size], lambda _, t: spline.matrix(t))
    return score_tests.added_sets(data, null.curve, added)[0].test


def specification(data: Data, fitted: Data, estimate: Estimate) -> TestResult:
    """Test for a second index and for a fall in the link; the smaller p-value is doubled.

    ``fitted`` is ``data`` with any variance weights and cutoff.
    """
    # Products of a curve's bends, or of first-stage residuals, would only spend degrees of freedom.
    curve, predictors = estimate.curve, estimate.terms.index.slopes.values()
    parts = [partial(score_tests.second_index, fitted, curve, among=predictors)]
    if curve.basis.monotone:
        parts.append(partial(falling_link, data, curve))
    return strongest(data.rows.together(*parts))


def strongest(tests: list[TestResult]) -> TestResult:
    """The most significant of those that were run, with Bonferroni's correction."""
    run = [test for test in tests if not test.reason] or tests[:1]
    least = min(run, key=lambda test: test.pvalue)
    return least._replace(pvalue=float(np.minimum(len(run) * least.pvalue, 1)))


def stretches(cuts: Floats, t: Floats) -> Any:
    """How many cuts lie below each value. For a few dozen, comparing with all beats bisection."""
    return (t - _TIE > cuts[:, None]).sum(axis=0, dtype=np.uint8).astype(np.intp)


def falling_link(data: Data, curve: Curve) -> TestResult:
    """The most significant fall between the mean responses of any two stretches of the index."""
    data = curve.link._replace(direction=curve.direction).along(curve.partial(data))
    count = max(int(min(_SHAPE_BINS, data.nobs // _ROWS_PER_BIN)), 1)
    cuts = np.unique(data.quantiles(np.arange(1, count) / count))

    data = data.with_index(partial(stretches, cuts))

    def by_bin(block: Block) -> Sums:
        values = (block.sample_weight, block.sample_weight * data.family.bounded(block.y))
        return tuple(np.bincount(block.X, part, count) for part in values)

    sizes, totals = data.total(by_bin)
    filled = np.flatnonzero(sizes)
    if len(filled) < 2:
        return untested("too few rows")
    means = totals / np.where(sizes > 0, sizes, 1)
    lower, upper = filled[np.array(np.triu_indices(len(filled), 1))]

    def scores(block: Block) -> Sums:
        at, own = block.X, np.zeros((len(block.y), count))
        deviation = (data.family.bounded(block.y) - means[at]) / sizes[at] * block.weights
        own.ravel()[np.arange(0, own.size, count) + at] = deviation
        return (own,)

    def test(way: Data) -> TestResult:
        [meat] = way.sandwich_sums(scores, count, replace(way.dependence, use_correction=True))
        cov = meat.total(len(filled))
        variance = cov[lower, lower] + cov[upper, upper] - 2 * cov[lower, upper]
        fall = float(((means[lower] - means[upper]) / np.sqrt(np.abs(variance) + 1e-20)).max())
        tail = stdtr((way.dependence.n_groups or data.nobs / len(filled)) - 1, -fall)
        return TestResult(fall, 1, min(len(lower) * float(tail), 1.0))

    return under_each_way(data, test)
