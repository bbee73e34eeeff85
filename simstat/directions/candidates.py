"""The nonlinear terms from which the check may choose: a bounded number, whatever d is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simstat._types import Bools, Floats, Ints
from simstat.directions.expansion import Expansion, Hinge
from simstat.directions.indexes import KNOT_LEVELS, fit_spline, refine_index
from simstat.directions.sample import TINY, PilotSample

# The work for each row grows with the square of the number of terms. So only this many
# predictors get splines, pairs get products, and targets get splines of indexes.
_MAX_SPLINES = 24
_MAX_PRODUCTS = 100
_MAX_INDEXED = 100
# Every other knot is enough to screen for curvature, and saves work when indexes are many.
_COARSE_LEVELS = KNOT_LEVELS[1::2]
# Any predictor whose curvature has this chi-squared statistic (p < 0.01) is tested for a turn.
_CURVED = 12.0
# A column stands in for a square if it explains this much of it, relative to what is left.
_SQUARE_PROXY = 1 / 3
# A squared correlation below this is zero but for rounding.
_ORTHOGONAL = 1e-14
# An index with less variance than this is empty, and is not scaled up from its rounding error.
_EMPTY_INDEX = 1e-12


@dataclass(frozen=True)
class Candidates:
    expansion: Expansion
    #: For each term, the one predictor whose adjustment may use it, or -1 if any may.
    owner: Ints
    #: For each term, how many of its kind were screened for every one that is offered.
    screened: Floats
    #: The knots of each predictor whose own effect is to be tested for a turn.
    own_knots: dict[int, Floats]

    def offers(self, predictors: Ints) -> list[Ints]:
        """For each predictor, the terms that it may use."""
        free = (self.owner < 0) | (self.owner == predictors[:, None])
        return list(map(np.flatnonzero, free & ~self.expansion.involves()[:, predictors].T))

    def extend(self, chosen: list[Ints], further: Expansion) -> Candidates:
        """The terms ``chosen``, the predictors' own splines, and ``further`` terms open to all."""
        kept = np.unique(np.concatenate([*chosen, *map(self.own_hinges, self.own_knots)]))
        expansion, order = self.expansion.take(kept).join(further)
        owner = np.append(self.owner[kept], [-1] * len(further))
        screened = np.append(self.screened[kept], np.ones(len(further)))
        return Candidates(expansion, owner[order], screened[order], self.own_knots)

    def own_hinges(self, j: int) -> Ints:
        """The terms of predictor j's own spline, in the order of its knots."""
        first, second, _ = self.expansion.sources.T
        hinges = np.flatnonzero((first == j) & (second < 0) & ~self.expansion.steps[:, 0])
        return hinges[: len(self.own_knots[j])]


def propose(sample: PilotSample, targets: Ints) -> Candidates:
    """Splines of single predictors, pairwise products, and splines of two indexes per target."""
    Z, d = sample.Z, len(sample.Z)
    precision = np.linalg.inv(sample.products(Z)).astype(np.float64)
    coef = precision @ (Z @ (sample.weights * sample.y))
    # A term moves a linear coefficient only if it is correlated with the linear residual.
    resid = sample.y - coef @ Z
    splined = tested = nonbinary = np.flatnonzero(sample.nonbinary)
    knots = {j: sample.knots(Z[j], KNOT_LEVELS) for j in nonbinary.tolist()}
    if len(nonbinary) > _MAX_SPLINES:
        curvature = np.array([_curvature(sample, Z[j], resid) for j in nonbinary])
        priority = curvature + _has_square(sample, nonbinary, precision)
        leading = np.argsort(np.argsort(-priority, kind="stable")) < _MAX_SPLINES
        splined = nonbinary[leading]
        tested = nonbinary[leading | (sample.nobs * curvature > _CURVED)]
    tested = np.intersect1d(tested, targets)

    owners, indexes, common = _indexes(sample, targets, coef, precision)
    levels = KNOT_LEVELS if len(targets) <= _MAX_SPLINES else _COARSE_LEVELS
    for i, (index, values) in enumerate(zip(indexes, indexes @ Z, strict=True)):
        sd = np.sqrt(sample.mean_square(values) + _EMPTY_INDEX)
        index /= sd
        knots[d + i] = sample.knots(values / sd, levels)

    # Squares and cubes follow the tails, where a linear spline has no knots.
    smooth = [*splined.tolist(), *range(d, d + len(indexes))]
    expansion = Expansion.of(
        indexes,
        [[Hinge(j, knot)] for j in sorted({*smooth, *tested}) for knot in knots[j]]
        + [[Hinge(j)] * 2 for j in smooth]
        + [[Hinge(j), Hinge(k)] for j, k in _products(sample, resid).tolist()]
        + [[Hinge(j)] * 3 for j in smooth],
        common,
    )
    first, second, _ = expansion.sources.T
    owner = np.concatenate([np.full(d, -1), owners])[first]
    # Hinges that are there only to test their own predictor for a turn adjust no other.
    private = np.isin(first, np.setdiff1d(tested, splined)) & (second < 0)
    owner[private] = first[private]
    screened = np.where(first < d, max(len(nonbinary) / _MAX_SPLINES, 1), 1)
    screened[(second >= 0) & (second != first)] = max(d * (d - 1) / 2 / _MAX_PRODUCTS, 1)
    return Candidates(expansion, owner, screened, {j: np.array(knots[j]) for j in tested.tolist()})


def _indexes(
    sample: PilotSample, targets: Ints, coef: Floats, precision: Floats
) -> tuple[Ints, Floats, Floats]:
    """Indexes of a target's other predictors, one for y and one for the target.

    They come after their owners, and before the index of all the predictors for y. With two
    predictors such an index is just the other predictor, so there are none.
    """
    if len(coef) <= 2:
        return targets[:0], precision[:0], np.zeros(len(coef))
    strength = np.abs(coef[targets]) / np.sqrt(np.diag(precision)[targets])
    strongest = targets[np.argsort(-strength, kind="stable")[:_MAX_INDEXED]]
    common = refine_index(sample, coef)
    for_response = np.tile(common, (len(strongest), 1))
    owners, indexes = np.tile(strongest, 2), np.vstack([for_response, precision[strongest]])
    indexes[np.arange(len(owners)), owners] = 0
    return owners, indexes, common


def _curvature(sample: PilotSample, values: Floats, resid: Floats) -> Floats:
    """The share of the residual variance that a coarse spline explains."""
    fitted, _ = fit_spline(sample, resid, values, sample.quantiles(values, _COARSE_LEVELS))
    return sample.mean_square(fitted) / (sample.mean_square(resid) + TINY)


def _has_square(sample: PilotSample, columns: Ints, precision: Floats) -> Bools:
    """Whether each column's square is close to another column, which would hide its curvature."""
    squares = sample.Z[columns] ** 2 - 1
    cross = (squares * sample.weights) @ sample.Z.T
    slopes = cross @ precision
    unexplained = sample.mean_square(squares) - (slopes * cross).sum(axis=1)
    explained = slopes**2 / np.diag(precision)
    explained[np.arange(len(columns)), columns] = 0
    return explained.max(axis=1) > _SQUARE_PROXY * unexplained


def _products(sample: PilotSample, resid: Floats) -> Ints:
    """The pairs of predictors whose products have the largest robust score statistics."""
    Z, weights = sample.Z, sample.weights
    pairs = np.column_stack(np.triu_indices(len(Z), 1))
    if len(pairs) <= _MAX_PRODUCTS:
        return pairs
    squares = Z**2
    squares *= np.sqrt(weights * (resid**2 + sample.mean_square(resid)))
    variance = squares @ squares.T
    score = (((Z * (weights * resid)) @ Z.T) ** 2 / (variance + TINY))[*pairs.T]
    # A product that is already a column is orthogonal to the residual, and is offered so that the
    # column is recognised. So are products of a factor's dummies, which would crowd out the rest.
    score[(score < _ORTHOGONAL) & sample.nonbinary[pairs].any(axis=1)] = np.inf
    return pairs[np.argsort(-score, kind="stable")[:_MAX_PRODUCTS]]
