"""The nonlinear terms from which the check may choose: a bounded number, whatever d is."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from simstat._types import Bools, Floats, Ints
from simstat.directions.basis import Basis, Factor
from simstat.sums import moments

# The quantiles at which a predictor's or an index's linear spline bends.
_KNOT_LEVELS = np.array([0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95])
_MAX_CURVED = 24
_MAX_PRODUCTS = 100
_MAX_INDEXED = 100
_INDEX_STEPS = 4
# A predictor whose curvature has this chi-squared statistic may well turn back.
_PLAIN_CURVATURE = 12.0


@dataclass(frozen=True)
class Candidates:
    basis: Basis
    #: For each term, the one predictor whose adjustment may use it, or -1 if any may.
    owner: Ints
    #: For each term, how many there were to screen for every one that is offered.
    rivals: Floats
    #: The knots of each predictor whose own effect is to be examined for a turn.
    curved: dict[int, Floats]

    def offers(self, predictors: Ints) -> Ints:
        """For each predictor, the terms that it may use, padded with -1."""
        free = (self.owner < 0) | (self.owner == predictors[:, None])
        allowed = free & ~self.basis.involves()[:, predictors].T
        order = np.argsort(~allowed, axis=1, kind="stable")[:, : allowed.sum(axis=1).max()]
        return np.where(np.take_along_axis(allowed, order, axis=1), order, -1)

    def extend(self, kept: Ints, further: Basis) -> Candidates:
        """The terms ``kept``, and ``further`` ones that any predictor may use."""
        basis, order = self.basis.take(kept).join(further)
        owner = np.append(self.owner[kept], [-1] * len(further))
        rivals = np.append(self.rivals[kept], np.ones(len(further)))
        return Candidates(basis, owner[order], rivals[order], self.curved)

    def own_hinges(self, j: int) -> Ints:
        """The terms of predictor j's own curve, in the order of its knots."""
        first, second, _ = self.basis.sources.T
        hinges = np.flatnonzero((first == j) & (second < 0) & ~self.basis.steps[:, 0])
        return hinges[: len(self.curved[j])]


def propose(Z: Floats, y: Floats, share: Floats, nobs: float, targets: Ints) -> Candidates:
    """Splines of single predictors, pairwise products, and splines of two indexes per target.

    ``share`` is each row's weight and adds up to one; under it ``Z`` and ``y`` are standardised.
    """
    d = len(Z)
    mass = None if np.ptp(share) == 0 else share
    weighted = Z * share
    precision: Any = np.linalg.inv(weighted @ Z.T)
    coef = precision @ (weighted @ y)
    # A term moves a linear coefficient only if it is correlated with the linear residual.
    resid = y - coef @ Z
    bends = many_valued(Z)
    splined = curved = np.flatnonzero(bends)
    knots = {j: moments.quantiles(Z[j], mass, _KNOT_LEVELS) for j in splined.tolist()}
    if len(splined) > _MAX_CURVED:
        curvature = np.array([_curvature(Z[j], knots[j], resid, share) for j in splined.tolist()])
        mirrored = _mirrored(Z, splined, precision, share)
        leading = np.argsort(np.argsort(-curvature - mirrored, kind="stable")) < _MAX_CURVED
        splined, curved = splined[leading], splined[leading | (nobs * curvature > _PLAIN_CURVATURE)]
    curved = np.intersect1d(curved, targets)

    # Each target gets the response's index and its own linear prediction, both without itself.
    strength = np.abs(coef[targets]) / np.sqrt(np.diag(precision)[targets])
    indexed = targets[np.argsort(-strength, kind="stable")[: _MAX_INDEXED if d > 2 else 0]]
    response = _single_index(Z, y, share, mass, coef) if len(indexed) else coef
    indexes = np.vstack([np.tile(response, (len(indexed), 1)), precision[indexed]])
    indexed = np.tile(indexed, 2)
    indexes[np.arange(len(indexed)), indexed] = 0
    levels = _KNOT_LEVELS if len(indexed) <= 2 * _MAX_CURVED else _KNOT_LEVELS[1::2]
    for i, index in enumerate(indexes):
        values = index @ Z
        sd = np.sqrt(values**2 @ share + 1e-12)
        index /= sd
        knots[d + i] = moments.quantiles(values / sd, mass, levels)

    smooth = [*splined, *range(d, d + len(indexes))]
    hinges = [
        (j, knot) for j in sorted({*smooth, *curved}) for knot in sorted({*knots[j].tolist()})
    ]
    basis = Basis.of(
        indexes,
        [[Factor(j, knot)] for j, knot in hinges]
        + [[Factor(j)] * 2 for j in smooth]
        + [[Factor(j), Factor(k)] for j, k in _products(Z, bends, resid, share).tolist()]
        + [[Factor(j)] * 3 for j in smooth],
    )
    first, second, _ = basis.sources.T
    owner = np.concatenate([np.full(d, -1), indexed])[first]
    # Hinges that are there only for their predictor's own curve adjust no other.
    private = np.isin(first, np.setdiff1d(curved, splined)) & (second < 0)
    owner[private] = first[private]
    rivals = np.where(first < d, max(bends.sum() / _MAX_CURVED, 1), 1)
    rivals[(second >= 0) & (second != first)] = max(d * (d - 1) / 2 / _MAX_PRODUCTS, 1)
    return Candidates(basis, owner, rivals, {j: np.unique(knots[j]) for j in curved.tolist()})


def many_valued(Z: Floats) -> Bools:
    """Which rows of ``Z`` take more than two values."""
    return ((Z.min(axis=1)[:, None] < Z) & (Z.max(axis=1)[:, None] > Z)).any(axis=1)


def _spline(values: Floats, knots: Floats, y: Floats, share: Floats) -> tuple[Floats, Floats]:
    """The fitted values of a linear spline, and its slope on each segment."""
    terms = np.maximum(values, np.append(-np.inf, knots)[:, None])
    terms -= (terms @ share)[:, None]
    weighted = terms * share
    # The ridge settles repeated knots.
    coef = np.linalg.solve(weighted @ terms.T + 1e-8 * np.eye(len(terms)), weighted @ y)
    return coef @ terms, np.cumsum(coef)


def _curvature(values: Floats, knots: Floats, resid: Floats, share: Floats) -> float:
    """The share of the residual variance that a coarse spline explains."""
    fitted, _ = _spline(values, knots[1::2], resid, share)
    return float(fitted**2 @ share / (resid**2 @ share + 1e-20))


def _mirrored(Z: Floats, columns: Ints, precision: Floats, share: Floats) -> Bools:
    """Whether another column follows each one's square, and so hides its curvature."""
    squares = Z[columns] ** 2 - 1
    cross = (squares * share) @ Z.T
    slopes = cross @ precision
    left = squares**2 @ share - (slopes * cross).sum(axis=1)
    parts = slopes**2 / np.diag(precision)
    parts[np.arange(len(columns)), columns] = 0
    return parts.max(axis=1) > left / 3


def _products(Z: Floats, bends: Bools, resid: Floats, share: Floats) -> Ints:
    """The pairs of predictors whose products go most with the linear residual."""
    pairs = np.column_stack(np.triu_indices(len(Z), 1))
    if len(pairs) <= _MAX_PRODUCTS:
        return pairs
    squares = Z**2
    variance = (squares * (share * (resid**2 + resid**2 @ share))) @ squares.T
    score = (((Z * (share * resid)) @ Z.T) ** 2 / (variance + 1e-20))[*pairs.T]
    # A product that is already a column is exactly uncorrelated with the residual. It is offered
    # so that the column is recognised. Exclusive dummies have that property too.
    score[(score < 1e-14) & bends[pairs].any(axis=1)] = np.inf
    return pairs[np.argsort(-score, kind="stable")[:_MAX_PRODUCTS]]


def _single_index(Z: Floats, y: Floats, share: Floats, mass: Floats | None, coef: Floats) -> Floats:
    """Improve the linear fit's index by Gauss-Newton steps, since skewed predictors bias it."""
    best, least = coef, np.inf
    for step in range(_INDEX_STEPS + 1):
        coef = coef / np.sqrt((coef @ Z) ** 2 @ share + 1e-20)
        index = coef @ Z
        knots = moments.quantiles(index, mass, _KNOT_LEVELS)
        fitted, slopes = _spline(index, knots, y, share)
        loss = float((y - fitted) ** 2 @ share)
        if loss >= least:
            coef = (coef + best) / 2
            continue
        settled = loss > 0.995 * least
        best, least = coef, loss
        if settled or step == _INDEX_STEPS:
            break
        # Knots are values of the index, so ties with them must not be left to rounding.
        slope = slopes[np.searchsorted(knots + 1e-5, index)]
        jacobian = Z * slope
        link = np.vstack([np.ones(len(y)), index, np.maximum(index, knots[:, None])])
        design = np.vstack([jacobian, link])
        weighted = design * share
        gram = weighted @ design.T + 1e-6 * np.eye(len(design))
        coef = coef + np.linalg.solve(gram, weighted @ (y - fitted))[: len(Z)]
    return best
