"""Robust score tests of whether added columns explain what a fit leaves over."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from simstat._types import Floats, Ints
from simstat.links import criterion
from simstat.links.criterion import Curve, Linearisation
from simstat.links.data import Data
from simstat.sums.estimates import wald_reference
from simstat.sums.rows import Block, Sums
from simstat.sums.sandwich import Covariance

# A robust covariance is too noisy to invert with fewer rows or clusters per restriction than this.
_ROWS_PER_RESTRICTION, _CLUSTERS_PER_RESTRICTION = 10, 4
# An added column is redundant if the fit leaves less than this share of its sum of squares.
_REDUNDANT = 1e-6
# The second-index test uses the products of up to this many columns, as the rows allow.
_MAX_PRODUCT_COLUMNS = 10
# Their factors are squashed to within this many deviations, or a few extreme rows would decide.
_SQUASH = 3.0


class TestResult(NamedTuple):
    """A test's outcome. If it could not be run the numbers are NaN and ``reason`` says why."""

    statistic: float
    df: float
    pvalue: float
    reason: str = ""


def untested(reason: str) -> TestResult:
    return TestResult(np.nan, np.nan, np.nan, reason)


def under_each_way(data: Data, test: Callable[[Data], TestResult]) -> TestResult:
    """Run a score test under the rows' dependence. Two-way clusters must reject in both ways."""

    def clustered(way: int) -> Data:
        plan = Covariance("cluster", (data.dependence.groups[way],), use_correction=False)
        return data.changed(lambda chunk: {"groups": (chunk.groups[way],)}, dependence=plan)

    plain = data.dependence if data.dependence.kind == "HAC" else Covariance("HC1")
    ways = [clustered(way) for way in range(len(data.dependence.groups))]
    results = map(test, ways or [data.changed(lambda _: {}, dependence=plain)])
    return max(results, key=lambda result: result.pvalue)


def known_variance(way: Data) -> bool:
    """Independent two-valued responses have one, which a rare event is too few rows to estimate."""
    return way.family.two_valued and way.dependence.kind == "HC1"


def quadratic_form(total: Floats, meat: Floats, clusters: int | None) -> TestResult:
    statistic = wald = float(total @ criterion.inverse(meat) @ total)
    if clusters is not None:
        # The same, with the covariance of the clusters' totals taken about their mean.
        wald *= (clusters - 1) / max(clusters - statistic, 1e-12)
    return TestResult(statistic, len(total), wald_reference(wald, len(total), clusters).pvalue)


def added_variables(
    data: Data, curve: Curve, added: Callable[[Floats, Floats], Floats], width: int
) -> TestResult:
    """Test that the ``width`` columns ``added(X, index)`` explain nothing the fit leaves over."""
    size = curve.layout.fitted.stop
    linearised = Linearisation(data, curve, lambda block, t: added(block.X, t))

    def columns(block: Block) -> tuple[Floats, Floats, Floats]:
        # The pseudo-observation that steadies a two-valued fit is no evidence.
        return linearised(block._replace(y=data.family.observed(block.y)))[1:]

    def gram_and_scores(block: Block) -> Sums:
        both, score, curvature = columns(block)
        total = (score * block.sample_weight) @ both
        both *= np.sqrt(curvature * block.sample_weight)[:, None]
        return both.T @ both, total

    gram, total = data.total(gram_and_scores, size + width)
    explained = criterion.inverse(gram[:size, :size]) @ gram[:size, size:]
    scale = np.sqrt(gram.diagonal()[size:]) + 1e-150
    left = (gram[size:, size:] - gram[size:, :size] @ explained) / np.outer(scale, scale)
    values, vectors = np.linalg.eigh(left)
    novel = vectors[:, values > _REDUNDANT] / scale[:, None]
    to_novel, q = np.vstack([-explained @ novel, novel]), novel.shape[1]
    if q == 0:
        return untested("the predictors take too few values")
    if q > restrictions_allowed(data) or data.nobs < size + data.absorbed_df + 2 * q:
        return untested("too few clusters" if data.dependence.groups else "too few rows")

    def test(way: Data) -> TestResult:
        def scores(block: Block) -> Sums:
            both, score, curvature = columns(block)
            size_of_score = np.sqrt(curvature) if known_variance(way) else score
            return (both @ to_novel * (size_of_score * block.weights)[:, None],)

        [meat] = way.sandwich_sums(scores, size + width, meat_width=q)
        return quadratic_form(
            total @ to_novel, meat.total(size + data.absorbed_df), way.dependence.n_groups
        )

    return under_each_way(data, test)


def restrictions_allowed(data: Data) -> float:
    clusters = data.dependence.n_groups or np.inf
    return min(data.nobs / _ROWS_PER_RESTRICTION, clusters / _CLUSTERS_PER_RESTRICTION)


def second_index(data: Data, curve: Curve, max_columns: int = _MAX_PRODUCT_COLUMNS) -> TestResult:
    """Add the squares and products of the index and the predictors that weigh most in it."""
    (centre, whitener), kept = data.whitening, data.whitening.kept
    if len(kept) == 1:
        return untested("there is one predictor")
    spread = data.whitening.spread
    # With the index, k columns have (k + 1)(k + 2) / 2 products.
    width = int(np.clip((np.sqrt(8 * restrictions_allowed(data) + 1) - 3) / 2, 1, max_columns))
    chosen = np.argsort(-np.abs(whitener[kept] @ curve.direction) * spread)[:width]
    columns, (first, second) = kept[chosen], np.triu_indices(len(chosen) + 1)

    def added(X: Floats, t: Floats) -> Floats:
        z = np.column_stack([t, (X[:, columns] - centre[columns]) / spread[chosen]])
        return products(z, first[1:], second[1:])

    return added_variables(data, curve, added, len(first) - 1)


def products(z: Floats, first: Ints, second: Ints) -> Floats:
    """Of these pairs of standardised columns, which are squashed first."""
    z = z / np.sqrt(1 + z * z / _SQUASH**2)
    return z[:, first] * z[:, second]
