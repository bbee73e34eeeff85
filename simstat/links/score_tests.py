"""Robust score tests of whether added columns explain what a fit leaves over."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simstat._types import Floats
from simstat.links import criterion
from simstat.links.criterion import Curve, Predictors, Target, jacobian_blocks
from simstat.sums.estimates import wald_reference
from simstat.sums.sandwich import Covariance, Meat

# The second-index test uses the products of up to this many columns, as the rows allow.
_MAX_PRODUCT_COLUMNS = 10
_ROWS_PER_RESTRICTION, _CLUSTERS_PER_RESTRICTION = 10, 4


class TestResult(NamedTuple):
    """A test's outcome. If it could not be run the numbers are NaN and ``reason`` says why."""

    statistic: float
    df: float
    pvalue: float
    reason: str = ""


def untested(reason: str) -> TestResult:
    return TestResult(np.nan, np.nan, np.nan, reason)


def one_way(covariance: Covariance) -> list[Covariance]:
    """The dependence structures to test under. Two-way clusters must reject in both ways."""
    if covariance.groups:
        return [Covariance("cluster", (way,), use_correction=False) for way in covariance.groups]
    return [covariance if covariance.kind == "HAC" else Covariance("HC1")]


def quadratic_form(total: Floats, meat: Floats, covariance: Covariance) -> TestResult:
    q, clusters = len(total), covariance.n_groups
    statistic = wald = float(total @ criterion.inverse(meat) @ total)
    if clusters is not None:
        # The same, with the covariance of the clusters' totals taken about their mean.
        wald *= (clusters - 1) / max(clusters - statistic, 1e-12)
    return TestResult(statistic, q, wald_reference(wald, q, clusters).pvalue)


def weakest(results: list[TestResult]) -> TestResult:
    return max(results, key=lambda result: result.pvalue)


def added_variables(
    predictors: Predictors,
    target: Target,
    curve: Curve,
    added: Callable[[slice, Floats], Floats],
    covariance: Covariance,
) -> TestResult:
    """Test that the columns ``added(rows, index)`` explain nothing that the fit leaves over."""
    size, sample_weight = len(curve.direction) + curve.basis.size, target.sample_weight
    if target.family.two_valued:
        # The pseudo-observation that steadies the fit is no evidence.
        target = replace(target, y=np.round(target.y))
    gram = np.zeros(())
    for rows, t, jacobian, _, curvature in jacobian_blocks(predictors, target, curve):
        both = np.hstack([jacobian, added(rows, t)])
        both *= np.sqrt(curvature if sample_weight is None else curvature * sample_weight[rows])[
            :, None
        ]
        gram = gram + both.T @ both
    explained = criterion.inverse(gram[:size, :size]) @ gram[:size, size:]
    scale = np.sqrt(gram.diagonal()[size:]) + 1e-150
    left = (gram[size:, size:] - gram[size:, :size] @ explained) / np.outer(scale, scale)
    values, vectors = np.linalg.eigh(left)
    novel = vectors[:, values > 1e-6] / scale[:, None]
    q = novel.shape[1]
    if q == 0:
        return untested("the predictors take too few values")
    if q > restrictions_allowed(target, covariance) or target.nobs < size + 2 * q:
        return untested("too few clusters" if covariance.groups else "too few rows")
    explained = explained @ novel
    meats, total = [(Meat(way, target.counts, q), way) for way in one_way(covariance)], np.zeros(q)
    # The variance of an independent two-valued response is known, and a rare event leaves too few
    # rows to estimate it.
    known = target.family.two_valued and meats[0][1].kind == "HC1"
    for rows, t, jacobian, score, curvature in jacobian_blocks(predictors, target, curve):
        rest = added(rows, t) @ novel - jacobian @ explained
        total += (score if sample_weight is None else score * sample_weight[rows]) @ rest
        score = np.sqrt(curvature) if known else score
        rest *= (score if target.weights is None else score * target.weights[rows])[:, None]
        for meat, _ in meats:
            meat.add(rest, rows)
    return weakest([quadratic_form(total, m.total(size), way) for m, way in meats])


def restrictions_allowed(target: Target, covariance: Covariance) -> float:
    clusters = covariance.n_groups or np.inf
    return min(target.nobs / _ROWS_PER_RESTRICTION, clusters / _CLUSTERS_PER_RESTRICTION)


def second_index(
    predictors: Predictors,
    target: Target,
    curve: Curve,
    covariance: Covariance,
    max_columns: int = _MAX_PRODUCT_COLUMNS,
) -> TestResult:
    """Add the squares and products of the index and the predictors that weigh most in it."""
    X, centre, whitener = predictors.X, predictors.centre, predictors.whitener
    kept = predictors.kept
    if len(kept) == 1:
        return untested("there is one predictor")
    spread = np.linalg.norm(np.linalg.inv(whitener[kept]), axis=0)
    allowed = restrictions_allowed(target, covariance)
    width = int(np.clip((np.sqrt(8 * allowed + 1) - 3) / 2, 1, max_columns))
    chosen = np.argsort(-np.abs(whitener[kept] @ curve.direction) * spread)[:width]
    columns, (first, second) = kept[chosen], np.triu_indices(len(chosen) + 1)

    def products(rows: slice, t: Floats) -> Floats:
        # Squashing keeps a few extreme rows from deciding the test.
        z = np.column_stack([t, (X[rows, columns] - centre[columns]) / spread[chosen]])
        z /= np.sqrt(1 + z * z / 9)
        return z[:, first[1:]] * z[:, second[1:]]

    return added_variables(predictors, target, curve, products, covariance)
