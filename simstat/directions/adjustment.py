"""Deciding, on the pilot sample, which rows and terms the check uses for each predictor."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simstat import moments
from simstat._types import Bools, Floats, Ints
from simstat.directions.basis import Basis, Candidates, propose
from simstat.directions.linear import whitener
from simstat.directions.pilot import Pilot
from simstat.directions.rows import Block, Moments
from simstat.directions.selection import Partialled, select

MAX_TERMS = 40
_ROWS_PER_TERM = 5
# A value is far out when it lies this many central ranges beyond the central range. The figure
# is irrational so that no whole number falls on the fence.
_FENCE = np.sqrt(2)
_MAX_TRIMMED = 0.05
# Nonlinear terms determine a predictor when they leave this share of its linear residual.
_DETERMINED = 2e-3


@dataclass(frozen=True)
class Curve:
    """A predictor's own linear spline."""

    terms: Ints
    #: For each knot, the means of the predictor and of ``terms`` under that knot's hat function.
    local_means: Floats


@dataclass(frozen=True)
class Adjustment:
    #: The design's columns that take part, which the positions below refer to.
    columns: Ints
    #: Those columns' and the response's centres and scales.
    centre: Floats
    scale: Floats
    #: The check keeps the rows whose standardised predictors lie within these.
    low: Floats
    high: Floats
    basis: Basis
    #: For each predictor that is checked, the terms in the others that it is adjusted for.
    terms: dict[int, Ints]
    curves: dict[int, Curve]
    #: For a predictor that cannot move while the others stay fixed, one that it is tied to.
    tied: dict[int, int]
    #: The most terms that the rows allowed for one predictor.
    limit: int

    def evaluate(self, block: Block, basis: Basis) -> tuple[Floats, Bools]:
        """The predictors, the terms and the response, one to a row, and the rows that count."""
        d = len(self.columns)
        values = np.empty((d + len(basis.knots) + 1, len(block.y)))
        Z = values[:d]
        X = block.X if d == block.X.shape[1] else block.X[:, self.columns]
        np.subtract(X.T, self.centre[:d, None], out=Z)
        Z /= self.scale[:d, None]
        inside = ((Z >= self.low[:, None]) & (Z <= self.high[:, None])).all(axis=0)
        Z[:, ~inside] = 0
        basis.evaluate(Z, values[d:-1])
        values[-1] = (block.y - self.centre[-1]) / self.scale[-1]
        return values, inside


def plan_adjustment(pilot: Pilot, joint: Moments, columns: Ints, targets: Ints) -> Adjustment:
    """Choose the adjustment of each of the design's columns ``targets``."""
    table = np.ascontiguousarray(pilot.table.T)
    low, high = _fences(table[:-1], pilot.sums[:, 0])
    inside = ((table[:-1] >= low[:, None]) & (table[:-1] <= high[:, None])).all(axis=0)
    table, (mass, squares) = table[:, inside], pilot.sums[inside].T
    share, nobs = mass / mass.sum(), mass.sum() ** 2 / squares.sum()
    mean, cov = moments.covariance(table.T, share)
    sd = np.sqrt(np.maximum(np.diag(cov), 0))
    # A column that the sample misses, such as a rare level, still gets its linear adjustment.
    seen, _ = moments.independent_columns(mean[:-1], cov[:-1, :-1])
    sd[~moments.varies(mean, sd**2)] = 1
    table = (table - mean[:, None]) / sd[:, None]
    Z, y = table[seen], table[-1]
    both = np.append(columns, -1)
    unit = np.sqrt(np.diag(joint.cov)[both])
    positions = np.searchsorted(columns, targets)
    terms = {int(j): np.zeros(0, dtype=np.intp) for j in positions}
    basis = Basis(np.zeros((0, len(columns))), np.zeros((0, 3), dtype=np.intp), np.zeros(0))
    curves: dict[int, Curve] = {}
    tied: dict[int, int] = {}
    spare = nobs - len(seen) - 1
    limit = int(np.clip((spare + 1e-6) / _ROWS_PER_TERM, 0, MAX_TERMS))
    if len(seen) and limit:
        local = np.flatnonzero(np.isin(seen, positions))
        candidates = propose(Z, y, share, nobs, local)
        given = _partial_out(candidates.basis, Z, y, share)
        # Every predictor is searched, since one without a verdict can tie down one with.
        everyone = np.arange(len(seen))
        chosen, explained = select(given, everyone, _offers(candidates, len(seen)), spare, limit)
        tied = {
            int(seen[j]): int(seen[k])
            for j, k in _ties(Z, candidates.basis, chosen, explained).items()
        }
        own = {j: _curve(candidates, j, Z[j], share) for j in candidates.curved}
        used = np.unique(
            np.concatenate(
                [chosen[j] for j in local] + [c.terms for c in own.values()] + [everyone[:0]]
            )
        )
        terms |= {int(seen[j]): np.searchsorted(used, chosen[j]) for j in local}
        curves = {
            int(seen[j]): Curve(np.searchsorted(used, c.terms), c.local_means)
            for j, c in own.items()
        }
        basis = _widen(candidates.basis.take(used), seen, len(columns))
    return Adjustment(
        columns,
        joint.mean[both] + unit * mean,
        unit * sd,
        (low - mean[:-1]) / sd[:-1],
        (high - mean[:-1]) / sd[:-1],
        basis,
        terms,
        curves,
        tied,
        limit,
    )


def _fences(Z: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """Bounds that shut out the few rows with far-out predictors.

    A monotone effect is monotone in any region, so choosing rows by their predictors cannot
    change a direction, and it keeps a handful of rows from deciding one.
    """
    low, high = np.full(len(Z), -np.inf), np.full(len(Z), np.inf)
    excess = np.zeros(len(mass))
    for j, values in enumerate(Z):
        # Among distinct values, a column that is mostly zero has the range of the rest.
        distinct = np.unique(values)
        if len(distinct) >= 10:
            tail = -(-len(distinct) // 20)
            low[j], high[j] = distinct[tail], distinct[-1 - tail]
            beyond = np.maximum(low[j] - values, values - high[j])
            np.maximum(excess, beyond / (high[j] - low[j]), out=excess)
    reach = max(_FENCE, 1.0001 * moments.quantiles(excess, mass, np.array([1 - _MAX_TRIMMED]))[0])
    return low - reach * (high - low), high + reach * (high - low)


def _partial_out(basis: Basis, Z: Floats, y: Floats, share: Floats) -> Partialled:
    d = len(Z)
    width = d + len(basis.knots) + 1
    first, second = np.zeros(width), np.zeros((width, width))
    for rows in moments.blocks(len(y), width // 8):
        values = np.empty((width, rows.stop - rows.start))
        values[:d], values[-1] = Z[:, rows], y[rows]
        basis.evaluate(values[:d], values[d:-1])
        root = np.sqrt(share[rows])
        values *= root
        first += values @ root
        second += values @ values.T
    cov = second - np.outer(first, first)
    return Partialled.of(cov, whitener(np.linalg.cholesky(cov[:d, :d])))


def _offers(candidates: Candidates, d: int) -> Ints:
    """For each predictor, the terms that do not involve it, padded with -1."""
    j = np.arange(d)[:, None]
    first, second, _ = candidates.basis.sources.T
    allowed = ((candidates.owner < 0) | (candidates.owner == j)) & (first != j) & (second != j)
    order = np.argsort(~allowed, axis=1, kind="stable")[:, : allowed.sum(axis=1).max()]
    return np.where(np.take_along_axis(allowed, order, axis=1), order, -1)


def _curve(candidates: Candidates, j: int, values: Floats, share: Floats) -> Curve:
    basis, knots = candidates.basis, candidates.curved[j]
    terms = np.flatnonzero((basis.sources[:, 0] == j) & (basis.sources[:, 1] < 0))
    columns = np.maximum(values, np.append(-np.inf, knots)[:, None])
    ramps = (columns[1:-1] - columns[2:]) / np.diff(knots)[:, None] + 1
    hats = -np.diff(ramps, axis=0, prepend=1, append=0) * share
    return Curve(terms, hats @ columns.T / hats.sum(axis=1)[:, None])


def _ties(Z: Floats, basis: Basis, chosen: list[Ints], explained: Floats) -> dict[int, int]:
    """Find predictors that are functions of others, such as a square, a logarithm or a product."""
    tied: dict[int, int] = {}
    left = 1 - explained.sum(axis=1)
    for j in np.flatnonzero(left < 0.7):
        leading = basis.sources[chosen[j][np.argsort(-explained[j, : len(chosen[j])])[:3]]]
        suspects = [int(k) for k in dict.fromkeys(leading.ravel()) if 0 <= k < len(Z)]
        parents = [k for k in suspects if _is_function(Z[j], Z[k])][:1]
        if not parents and left[j] < _DETERMINED:
            alone = explained[j].max() > 1 - _DETERMINED
            parents = [int(k) for k in leading[0] if alone and 0 <= k < len(Z)] or [int(j)]
        if parents:
            tied[int(j)] = parents[0]
            # A predictor still moves freely on either side of a threshold dummy made from it.
            if len(np.unique(Z[j])) > 2:
                tied = dict.fromkeys(parents, int(j)) | tied
    return tied


def _is_function(values: Floats, argument: Floats) -> bool:
    """Whether ``values`` trace one curve in ``argument``, with far fewer turns than noise has."""
    order = np.argsort(argument)
    steps, moves = np.diff(values[order]), np.diff(argument[order]) > 0
    if steps[~moves].any():
        return False
    turns = np.count_nonzero(np.diff(np.sign(steps[steps != 0])))
    return bool(turns <= 2 + moves.sum() // 50)


def _widen(basis: Basis, seen: Ints, d: int) -> Basis:
    """Rewrite a basis in the columns ``seen`` as one in all ``d`` columns."""
    indexes = np.zeros((len(basis.indexes), d))
    indexes[:, seen] = basis.indexes
    numbers = np.concatenate([seen, d + np.arange(len(indexes)), [-1]])
    return Basis(indexes, numbers[basis.sources], basis.knots)
