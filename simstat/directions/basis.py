"""The nonlinear terms from which the check may choose: a bounded number, whatever d is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simstat import moments
from simstat._types import Floats, Ints

#: The quantiles at which a predictor's or an index's linear spline bends.
KNOT_LEVELS = np.array([0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95])
_MAX_CURVED = 24
_MAX_PRODUCTS = 100
_MAX_INDEXED = 100
_INDEX_STEPS = 4
# A predictor whose curvature has this chi-squared statistic may well turn back.
_PLAIN_CURVATURE = 12.0


@dataclass(frozen=True)
class Basis:
    """Terms in some *sources*: the standardised predictors, then linear indexes of them.

    A term is ``max(first source, knot)`` times its other sources. Arrays hold a term or a
    source in each row, and an observation in each column.
    """

    #: Each index's coefficients on the predictors.
    indexes: Floats
    #: Each term's three sources, padded with -1; terms with fewer sources come first.
    sources: Ints
    knots: Floats

    def evaluate(self, Z: Floats, out: Floats) -> None:
        values = np.vstack([Z, self.indexes @ Z]) if len(self.indexes) else Z
        np.take(values, self.sources[:, 0], axis=0, out=out, mode="clip")
        hinges, pairs = (self.sources[:, 1:] < 0).sum(axis=0)
        np.maximum(out[:hinges], self.knots[:hinges, None], out=out[:hinges])
        out[hinges:] *= values[self.sources[hinges:, 1]]
        out[pairs:] *= values[self.sources[pairs:, 2]]

    def take(self, terms: Ints) -> Basis:
        """The basis of ``terms``, which are in ascending order."""
        d, sources = self.indexes.shape[1], self.sources[terms]
        used = np.unique(sources[sources >= d])
        renumbered = np.where(sources >= d, d + np.searchsorted(used, sources), sources)
        return Basis(self.indexes[used - d], renumbered, self.knots[terms])


@dataclass(frozen=True)
class Candidates:
    basis: Basis
    #: For each term, the one predictor whose adjustment may use it, or -1 if any may.
    owner: Ints
    #: The knots of each predictor whose own effect is to be examined for a turn.
    curved: dict[int, Floats]


def propose(Z: Floats, y: Floats, share: Floats, nobs: float, targets: Ints) -> Candidates:
    """Splines of single predictors, pairwise products, and splines of two indexes per target.

    ``share`` is each row's weight and adds up to one; under it ``Z`` and ``y`` are standardised.
    """
    d = len(Z)
    weighted = Z * share
    precision = np.linalg.inv(weighted @ Z.T)
    coef = precision @ (weighted @ y)
    resid = y - coef @ Z
    mass = None if np.ptp(share) == 0 else share
    knots = _knots(Z, mass)
    bends = np.flatnonzero(
        ((Z > Z.min(axis=1)[:, None]) & (Z < Z.max(axis=1)[:, None])).any(axis=1)
    )
    # A term moves a linear coefficient only if it is correlated with the linear residual.
    curvature = (
        nobs * np.array([_curvature(Z[j], knots[j], resid, share) for j in bends])
        if len(bends) > _MAX_CURVED
        else np.zeros(len(bends))
    )
    rank = np.argsort(np.argsort(-curvature, kind="stable"))
    splined = bends[rank < _MAX_CURVED]
    curved = np.intersect1d(bends[(rank < _MAX_CURVED) | (curvature > _PLAIN_CURVATURE)], targets)

    strength = np.abs(coef[targets]) / np.sqrt(np.diag(precision)[targets])
    indexed = targets[np.argsort(-strength, kind="stable")[: _MAX_INDEXED if d > 2 else 0]]
    indexes = np.zeros((0, d))
    if len(indexed):
        indexes = np.vstack(
            [np.tile(_single_index(Z, y, share, mass, coef), (len(indexed), 1)), precision[indexed]]
        )
        indexed = np.tile(indexed, 2)
        indexes[np.arange(len(indexed)), indexed] = 0
        indexes /= np.sqrt(((indexes @ Z) ** 2) @ share + 1e-20)[:, None]
        knots = np.vstack([knots, _knots(indexes @ Z, mass)])

    smooth = np.concatenate([splined, d + np.arange(len(indexes))])
    hinged = np.union1d(smooth, curved)
    fresh = np.diff(knots[hinged], prepend=-np.inf) > 0
    pairs = np.vstack([np.column_stack([smooth, smooth]), _products(Z, resid, share)])
    sources = np.full((fresh.sum() + len(pairs) + len(smooth), 3), -1)
    sources[: fresh.sum(), 0] = np.repeat(hinged, fresh.sum(axis=1))
    sources[fresh.sum() : fresh.sum() + len(pairs), :2] = pairs
    sources[len(sources) - len(smooth) :] = smooth[:, None]
    at = np.full(len(sources), -np.inf)
    at[: fresh.sum()] = knots[hinged][fresh]
    owner = np.concatenate([np.full(d, -1), indexed])[sources[:, 0]]
    # Hinges that are there only for their predictor's own curve adjust no other.
    private = np.isin(sources[:, 0], np.setdiff1d(curved, splined)) & (sources[:, 1] < 0)
    owner[private] = sources[private, 0]
    return Candidates(
        Basis(indexes, sources, at), owner, {int(j): np.unique(knots[j]) for j in curved}
    )


def _knots(values: Floats, mass: Floats | None) -> Floats:
    return np.array([moments.quantiles(row, mass, KNOT_LEVELS) for row in values])


def _spline(values: Floats, knots: Floats, y: Floats, share: Floats) -> tuple[Floats, Floats]:
    """The fitted values of a linear spline, and its slope on each segment."""
    terms = np.maximum(values, np.append(-np.inf, knots)[:, None])
    terms -= (terms @ share)[:, None]
    weighted = terms * share
    # The ridge settles repeated knots.
    coef = np.linalg.solve(weighted @ terms.T + 1e-8 * np.eye(len(terms)), weighted @ y)
    return coef @ terms, np.cumsum(coef)


def _curvature(values: Floats, knots: Floats, resid: Floats, share: Floats) -> float:
    fitted, _ = _spline(values, knots[1::2], resid, share)
    return float(fitted**2 @ share / (resid**2 @ share + 1e-20))


def _products(Z: Floats, resid: Floats, share: Floats) -> Ints:
    """The pairs of predictors whose products go most with the linear residual."""
    pairs = np.column_stack(np.triu_indices(len(Z), 1))
    if len(pairs) <= _MAX_PRODUCTS:
        return pairs
    squares = Z**2
    variance = (squares * (share * (resid**2 + resid**2 @ share))) @ squares.T
    score = ((Z * (share * resid)) @ Z.T) ** 2 / (variance + 1e-20)
    return pairs[np.argsort(-score[*pairs.T], kind="stable")[:_MAX_PRODUCTS]]


def _single_index(Z: Floats, y: Floats, share: Floats, mass: Floats | None, coef: Floats) -> Floats:
    """Improve the linear fit's index by Gauss-Newton steps, since skewed predictors bias it."""
    best, least = coef, np.inf
    for step in range(_INDEX_STEPS + 1):
        coef = coef / np.sqrt((coef @ Z) ** 2 @ share + 1e-20)
        index = coef @ Z
        knots = moments.quantiles(index, mass, KNOT_LEVELS)
        fitted, slopes = _spline(index, knots, y, share)
        loss = (y - fitted) ** 2 @ share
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
