"""Robust score tests of whether added columns explain what a fit leaves over."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate, combinations_with_replacement, pairwise, starmap
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from simstat._types import Floats
from simstat.links import criterion
from simstat.links.added import Added, AddedSums, Recipe, pivoted_factor, symmetric
from simstat.links.criterion import Curve
from simstat.links.data import Data
from simstat.sums.estimates import wald_reference
from simstat.sums.sandwich import Covariance

NOTHING_NEW = "the predictors take too few values"
# A robust covariance is too noisy to invert with fewer rows or clusters per restriction than this.
_ROWS_PER_RESTRICTION, _CLUSTERS_PER_RESTRICTION = 10, 4
# An added column is redundant if the fit leaves less than this share of its sum of squares.
_REDUNDANT = 1e-6
# The second-index test uses the products of up to this many columns, as the rows allow.
_MAX_PRODUCT_COLUMNS = 10


class TestResult(NamedTuple):
    """A test's outcome. If it could not be run the numbers are NaN and ``reason`` says why.

    Attributes
    ----------
    statistic, df, pvalue : float
    reason : str

    Examples
    --------
    >>> from simstat import SIM, datasets
    >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
    >>> print(fit.tests["signal"].pvalue < 0.001)
    True
    """

    statistic: float
    df: float
    pvalue: float
    reason: str = ""


class Gain(NamedTuple):
    """The test of an addition to a fit, and its size.

    That is the share of the residual variance that it would explain, net of what chance would.
    """

    test: TestResult
    share: float


def untested(reason: str) -> TestResult:
    return TestResult(np.nan, np.nan, np.nan, reason)


def under_each_way(data: Data, test: Callable[[Data], TestResult]) -> TestResult:
    """Run a score test under the rows' dependence. Two-way clusters must reject in both ways."""
    return max(map(test, _ways(data)), key=lambda result: result.pvalue)


def _ways(data: Data) -> list[Data]:
    def clustered(way: int) -> Data:
        plan = Covariance("cluster", (data.dependence.groups[way],), use_correction=False)
        return data.changed(lambda chunk: {"groups": (chunk.groups[way],)}, dependence=plan)

    plain = data.dependence if data.dependence.kind == "HAC" else Covariance("HC1")
    ways = [clustered(way) for way in range(len(data.dependence.groups))]
    return ways or [replace(data, dependence=plain)]


def known_variance(way: Data) -> bool:
    """Independent two-valued responses have one, which a rare event is too few rows to estimate."""
    return way.family.two_valued and way.dependence.kind == "HC1"


def quadratic_form(total: Floats, meat: Floats, clusters: int | None) -> TestResult:
    kept, factor = pivoted_factor(meat, criterion.SINGULAR)
    whitened = lapack.dtrtrs(factor, total[kept], trans=1)[0] if len(kept) else total[kept]
    statistic = wald = float(whitened @ whitened)
    if clusters is not None:
        # The same, with the covariance of the clusters' totals taken about their mean.
        wald *= (clusters - 1) / max(clusters - statistic, 1e-12)
    return TestResult(statistic, len(total), wald_reference(wald, len(total), clusters).pvalue)


def added_sets(data: Data, curve: Curve, added: Added) -> list[Gain]:
    """Test that each set of columns, alone, explains nothing that the fit leaves over."""
    sums, spent = AddedSums(data, curve, added), curve.layout.fitted.stop + data.absorbed_df
    size, (gram, squares, total, residuals) = sums.shared, data.rows.total(sums.products)
    gram = symmetric(gram)
    root = sums.whitener(gram[:size, :size])
    loadings = gram[size:, :size] @ root
    explained = loadings @ root.T
    left, total = (
        gram[size:, size:] - loadings @ loadings.T,
        total[size:] - explained @ total[:size],
    )
    scale = np.sqrt(gram.diagonal()[size:]) + 1e-150
    left /= scale * scale[:, None]
    spread = residuals.tolist()
    sets = list(starmap(slice, pairwise([0, *accumulate(added.widths)])))
    novel = [_novel(left[at, at]) / scale[at, None] for at in sets]
    allowed = min(restrictions_allowed(data), (data.nobs - spent) / 2)
    shortage = "too few clusters" if data.dependence.groups else "too few rows"

    def meat(way: Data) -> Floats:
        if not sums.independent:
            [found] = way.rows.total(partial(sums.dependent_meat, explained, way.dependence))
            return found.total(spent)
        whole = symmetric(squares)
        inner = root.T @ whole[:size, :size] @ root
        cross = (whole[size:, :size] @ root - loadings @ inner / 2) @ loadings.T
        return (whole[size:, size:] - cross - cross.T) * (data.nobs / max(data.nobs - spent, 1))

    ways = _ways(data) if any(0 < own.shape[1] <= allowed for own in novel) else []
    meats = [(meat(way), way.dependence.n_groups) for way in ways]

    def gains(at: slice, own: Floats) -> Iterator[Gain]:
        # Here a score's square is what it explains, and its variance is what chance would.
        score = total[at] @ own
        for middle, clusters in meats:
            variance = own.T @ middle[at, at] @ own
            share = net_share(score @ score - variance.trace(), *spread)
            yield Gain(quadratic_form(score, variance, clusters), share)

    return [
        max(gains(at, own), key=lambda gain: gain.test.pvalue)
        if 0 < own.shape[1] <= allowed
        else Gain(untested(shortage if own.shape[1] else NOTHING_NEW), np.nan)
        for at, own in zip(sets, novel, strict=True)
    ]


def _novel(left: Floats) -> Floats:
    """Orthonormal combinations of what the fit leaves of some columns, without redundant ones."""
    values, vectors, _ = lapack.dsyevd(left)
    redundant = values.searchsorted(_REDUNDANT, "right")
    return vectors[:, redundant:] / np.sqrt(values[redundant:])


def net_share(gain: float, squares: float, information: float, weight: float) -> float:
    """A gain in twice the loss, as a share of the residual variance.

    The others are the rows' weighted sums of their squared scores, of their curvatures and of one.
    """
    dispersion = max(squares / max(information, 1e-300), criterion.MIN_DISPERSION)
    return float(min(max(gain / (dispersion * weight), 0), 1))


def restrictions_allowed(data: Data) -> float:
    clusters = data.dependence.n_groups or np.inf
    return min(data.nobs / _ROWS_PER_RESTRICTION, clusters / _CLUSTERS_PER_RESTRICTION)


def second_index(
    data: Data,
    curve: Curve,
    max_columns: int = _MAX_PRODUCT_COLUMNS,
    among: Collection[int] | None = None,
) -> TestResult:
    """Add the squares and products of the index and the columns that weigh most in it.

    They are chosen ``among`` these, or among all.
    """
    (centre, whitener), kept = data.whitening, data.whitening.kept
    offered = slice(None) if among is None else np.isin(kept, list(among))
    kept, spread = kept[offered], data.whitening.spread[offered]
    if len(kept) <= 1:
        return untested("there is one predictor")
    # With the index, k columns have (k + 1)(k + 2) / 2 products.
    width = int(min(max((math.sqrt(8 * restrictions_allowed(data) + 1) - 3) / 2, 1), max_columns))
    chosen = np.argsort(-np.abs(whitener[kept] @ curve.direction) * spread)[:width]
    # The last is the index's square, which the link already holds.
    pairs = list(combinations_with_replacement(range(len(chosen) + 1), 2))[:-1]
    recipe = Recipe.of(kept[chosen], centre[kept[chosen]], spread[chosen], pairs)
    return added_sets(data, curve, Added([len(pairs)], recipe=recipe))[0].test
