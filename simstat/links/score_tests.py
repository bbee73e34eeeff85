"""Robust score tests of whether added columns explain what a fit leaves over."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from simstat._types import Floats, Ints
from simstat.links import criterion
from simstat.links.criterion import Curve, Linearisation
from simstat.links.data import Data
from simstat.sums.estimates import wald_reference
from simstat.sums.rows import Block, Sums
from simstat.sums.sandwich import Covariance

NOTHING_NEW = "the predictors take too few values"
# A robust covariance is too noisy to invert with fewer rows or clusters per restriction than this.
_ROWS_PER_RESTRICTION, _CLUSTERS_PER_RESTRICTION = 10, 4
# An added column is redundant if the fit leaves less than this share of its sum of squares.
_REDUNDANT = 1e-6
# The second-index test uses the products of up to this many columns, as the rows allow.
_MAX_PRODUCT_COLUMNS = 10
# Their factors are squashed to within this many deviations, or a few extreme rows would decide.
_SQUASH = 3.0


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
    return ways or [data.changed(lambda _: {}, dependence=plain)]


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
    return added_sets(data, curve, lambda block, t: added(block.X, t), [width])[0].test


def added_sets(
    data: Data,
    curve: Curve,
    added: Callable[[Block, Floats], Floats],
    widths: Sequence[int],
    nuisance: int = 0,
) -> list[Gain]:
    """The same for several sets of columns, each tested alone but in the same passes.

    ``added(block, index)`` gives ``nuisance`` columns that every test allows for, then the sets.
    """
    size, width = curve.layout.fitted.stop + nuisance, sum(widths)
    spent = curve.layout.fitted.stop + data.absorbed_df
    linearised = Linearisation(data, curve, added)

    def columns(block: Block) -> tuple[Floats, Floats, Floats]:
        # The pseudo-observation that steadies a two-valued fit is no evidence.
        return linearised(block._replace(y=data.family.observed(block.y)))[1:]

    def gram_and_scores(block: Block) -> Sums:
        both, score, curvature = columns(block)
        weight = block.sample_weight
        total = (score * weight) @ both
        both *= np.sqrt(curvature * weight)[:, None]
        return both.T @ both, total, np.array([weight @ score**2, weight @ curvature, weight.sum()])

    gram, total, residuals = data.total(gram_and_scores, size + width)
    explained = criterion.inverse(gram[:size, :size]) @ gram[:size, size:]
    left, total = (
        gram[size:, size:] - gram[size:, :size] @ explained,
        total[size:] - total[:size] @ explained,
    )
    scale = np.sqrt(gram.diagonal()[size:]) + 1e-150
    sets = list(map(slice, np.cumsum(widths) - widths, np.cumsum(widths)))
    novel = [_novel(left[at, at], scale[at]) for at in sets]
    reasons = [_objection(data, spent, own.shape[1]) for own in novel]

    def meat(way: Data) -> Floats:
        def scores(block: Block) -> Sums:
            both, score, curvature = columns(block)
            size_of_score = np.sqrt(curvature) if known_variance(way) else score
            rest = both[:, size:] - both[:, :size] @ explained
            return (rest * (size_of_score * block.weights)[:, None],)

        return way.sandwich_sums(scores, size + width, meat_width=width)[0].total(spent)

    meats = [(meat(way), way.dependence.n_groups) for way in _ways(data) if not all(reasons)]

    def gains(at: slice, own: Floats) -> Iterator[Gain]:
        # Here a score's square is what it explains, and its variance is what chance would.
        score = total[at] @ own
        for middle, clusters in meats:
            variance = own.T @ middle[at, at] @ own
            share = net_share(score @ score - variance.trace(), *residuals)
            yield Gain(quadratic_form(score, variance, clusters), share)

    return [
        Gain(untested(reason), np.nan)
        if reason
        else max(gains(at, own), key=lambda gain: gain.test.pvalue)
        for at, own, reason in zip(sets, novel, reasons, strict=True)
    ]


def _novel(left: Floats, scale: Floats) -> Floats:
    """Orthonormal combinations of what the fit leaves of some columns, without redundant ones."""
    values, vectors = np.linalg.eigh(left / np.outer(scale, scale))
    kept = values > _REDUNDANT
    return vectors[:, kept] / np.sqrt(values[kept]) / scale[:, None]


def _objection(data: Data, spent: int, restrictions: int) -> str:
    if restrictions == 0:
        return NOTHING_NEW
    if restrictions > restrictions_allowed(data) or data.nobs < spent + 2 * restrictions:
        return "too few clusters" if data.dependence.groups else "too few rows"
    return ""


def net_share(gain: float, squares: float, information: float, weight: float) -> float:
    """A gain in twice the loss, as a share of the residual variance.

    The others are the rows' weighted sums of their squared scores, of their curvatures and of one.
    """
    dispersion = max(squares / max(information, 1e-300), criterion.MIN_DISPERSION)
    return float(np.clip(gain / (dispersion * weight), 0, 1))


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
