"""Deciding, on the pilot sample, which rows and terms the check uses for each predictor."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from simstat import moments
from simstat._types import Bools, Floats, Ints
from simstat.directions.basis import Basis, Candidates, many_valued, propose
from simstat.directions.linear import whitener
from simstat.directions.pilot import Pilot
from simstat.directions.rows import Block, Moments
from simstat.directions.selection import Choice, Partialled, select

MAX_TERMS = 40
_ROWS_PER_TERM = 5
# A value is far out when it lies this many central ranges beyond the central range. The figure
# is irrational so that no whole number falls on the fence.
_FENCE = np.sqrt(2)
_MAX_TRIMMED = 0.05
# Nonlinear terms determine a predictor when they leave this share of its linear residual.
_DETERMINED = 2e-3
# One of which they explain this much is compared with each likely cause, row by row.
_SUSPECT = 0.3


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
        inside = _inside(Z, self.low, self.high)
        Z[:, ~inside] = 0
        basis.evaluate(Z, values[d:-1])
        values[-1] = (block.y - self.centre[-1]) / self.scale[-1]
        return values, inside


def plan_adjustment(pilot: Pilot, joint: Moments, columns: Ints, targets: Ints) -> Adjustment:
    """Choose how to adjust each of the design's columns ``targets`` for the other ``columns``."""
    table = np.ascontiguousarray(pilot.table.T)
    low, high = _fences(table[:-1], pilot.sums[:, 0])
    inside = _inside(table[:-1], low, high)
    table, (mass, squares) = table.compress(inside, axis=1), pilot.sums[inside].T
    share, nobs = mass / mass.sum(), mass.sum() ** 2 / squares.sum()
    mean, cov = moments.covariance(table.T, share)
    # A column that the sample misses, such as a rare level, still gets its linear adjustment.
    seen, _ = moments.independent_columns(mean[:-1], cov[:-1, :-1])
    sd = np.sqrt(np.where(np.ptp(table, axis=1) > 0, np.diag(cov), 1))
    table -= mean[:, None]
    table /= sd[:, None]
    positions = np.searchsorted(columns, targets)
    limit = int(np.clip((nobs - len(seen) - 1 + 1e-6) / _ROWS_PER_TERM, 0, MAX_TERMS))
    both = np.append(columns, -1)
    unit = np.sqrt(np.diag(joint.cov)[both])
    linear = Adjustment(
        columns,
        joint.mean[both] + unit * mean,
        unit * sd,
        (low - mean[:-1]) / sd[:-1],
        (high - mean[:-1]) / sd[:-1],
        Basis(np.zeros((0, len(columns))), np.zeros((0, 3), dtype=np.intp), np.zeros(0)),
        {int(j): positions[:0] for j in positions},
        {},
        {},
        limit,
    )
    local = np.flatnonzero(np.isin(seen, positions))
    if not len(local):
        return linear
    return _add_terms(linear, seen, local, table[seen], table[-1], share, nobs)


def _add_terms(
    plan: Adjustment, seen: Ints, targets: Ints, Z: Floats, y: Floats, share: Floats, nobs: float
) -> Adjustment:
    """Add nonlinear terms. ``Z`` holds the plan's columns ``seen``; ``targets`` index ``Z``."""
    candidates = propose(Z, y, share, nobs, targets)
    given = _partial_out(candidates.basis, Z, y, share)
    # A column that gets no verdict itself may still be a function of one that would.
    searched = np.union1d(targets, np.flatnonzero(many_valued(Z)))
    choices = select(given, searched, _offers(candidates, searched), nobs - len(Z) - 1, plan.limit)
    chosen = dict(zip(searched.tolist(), choices, strict=True))
    terms = {j: chosen[j].terms for j in targets.tolist()}
    curves = {j: _curve(candidates, j, Z[j], share) for j in candidates.curved}
    used = np.unique(np.concatenate([*terms.values(), *(c.terms for c in curves.values())]))
    place = seen.tolist()
    return replace(
        plan,
        basis=_widen(candidates.basis.take(used), seen, len(plan.columns)),
        terms=plan.terms | {place[j]: np.searchsorted(used, own) for j, own in terms.items()},
        curves={
            place[j]: replace(c, terms=np.searchsorted(used, c.terms)) for j, c in curves.items()
        },
        tied={place[j]: place[k] for j, k in _ties(Z, candidates.basis, chosen).items()},
    )


def _inside(Z: Floats, low: Floats, high: Floats) -> Bools:
    return np.all((low[:, None] <= Z) & (high[:, None] >= Z), axis=0)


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


def _offers(candidates: Candidates, predictors: Ints) -> Ints:
    """For each predictor, the terms that do not involve it, padded with -1."""
    j = predictors[:, None]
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


def _ties(Z: Floats, basis: Basis, chosen: dict[int, Choice]) -> dict[int, int]:
    """Find predictors that are functions of others, such as a square, a logarithm or a product."""
    tied: dict[int, int] = {}
    for j, choice in chosen.items():
        if choice.explained.sum() < _SUSPECT:
            continue
        leading = basis.sources[choice.terms[np.argsort(-choice.explained)[:3]]].tolist()
        suspects = dict.fromkeys(k for sources in leading for k in sources if 0 <= k < len(Z))
        parents = [k for k in suspects if _is_function(Z[j], Z[k])][:1]
        if not parents and choice.explained.sum() > 1 - _DETERMINED:
            by_one_term = choice.explained.max() > 1 - _DETERMINED
            parents = [k for k in leading[0] if by_one_term and 0 <= k < len(Z)] or [j]
        if parents:
            tied[j] = parents[0]
            # A predictor still moves freely on either side of a threshold dummy made from it.
            if many_valued(Z[[j]])[0]:
                tied = dict.fromkeys(parents, j) | tied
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
