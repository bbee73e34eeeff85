"""Deciding, on the pilot sample, which rows and terms the check uses for each predictor."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from simstat._types import Bools, Floats, Ints
from simstat.directions.basis import Basis
from simstat.directions.candidates import Candidates, many_valued, propose
from simstat.directions.contrasts import Curve, plainly_monotone
from simstat.directions.enrichment import enrich
from simstat.directions.pilot import Pilot
from simstat.directions.rows import Block, Moments
from simstat.directions.selection import Choice, Partialled, select
from simstat.sums import moments
from simstat.sums.moments import whitener

MAX_TERMS = 40
_ROWS_PER_TERM = 5
# A value is far out when it lies this many central ranges beyond the central range. The figure
# is irrational so that no whole number falls on the fence.
_FENCE = np.pi
_MAX_TRIMMED = 0.05
# Nonlinear terms determine a predictor when they leave this share of its linear residual.
_DETERMINED = 2e-3
# One of which they explain this much is compared with each likely cause, row by row.
_SUSPECT = 0.3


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
        values = np.empty((d + len(basis) + 1, len(block.y)))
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
        Basis.of(np.zeros((0, len(columns))), []),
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
    # A column that gets no verdict itself may still be a function of one that would.
    searched = np.union1d(targets, np.flatnonzero(many_valued(Z)))

    def choose(candidates: Candidates) -> tuple[Partialled, dict[int, Choice]]:
        given = _partial_out(candidates.basis, Z, y, share)
        choices = select(
            given,
            searched,
            candidates.offers(searched),
            candidates.rivals,
            nobs - len(Z) - 1,
            plan.limit,
        )
        return given, dict(zip(searched.tolist(), choices, strict=True))

    candidates = propose(Z, y, share, nobs, targets)
    given, chosen = choose(candidates)
    tied = _ties(Z, share, nobs, candidates.basis, chosen)
    untied = {j: chosen[j] for j in targets.tolist() if j not in tied}
    if further := enrich(candidates, untied, Z, share, nobs):
        earlier = [c.terms for c in chosen.values()] + list(
            map(candidates.own_hinges, candidates.curved)
        )
        candidates = candidates.extend(np.unique(np.concatenate(earlier)), further)
        given, chosen = choose(candidates)
        tied = _ties(Z, share, nobs, candidates.basis, chosen) | tied
    terms = {j: chosen[j].terms for j in targets.tolist() if j not in tied}
    curves = {j: _curve(candidates, j, Z[j], share) for j in candidates.curved if j in terms}
    curves = {j: c for j, c in curves.items() if not plainly_monotone(given, j, terms[j], c, nobs)}
    used = np.unique(
        np.concatenate([targets[:0], *terms.values(), *(c.terms for c in curves.values())])
    )
    place = seen.tolist()
    return replace(
        plan,
        basis=candidates.basis.take(used).widen(seen, len(plan.columns)),
        terms=plan.terms | {place[j]: np.searchsorted(used, own) for j, own in terms.items()},
        curves={
            place[j]: replace(c, terms=np.searchsorted(used, c.terms)) for j, c in curves.items()
        },
        tied={place[j]: place[k] for j, k in tied.items()},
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
    width = d + len(basis) + 1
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


def _curve(candidates: Candidates, j: int, values: Floats, share: Floats) -> Curve:
    knots = candidates.curved[j]
    columns = np.maximum(values, np.append(-np.inf, knots)[:, None])
    ramps = (columns[1:-1] - columns[2:]) / np.diff(knots)[:, None] + 1
    hats = -np.diff(ramps, axis=0, prepend=1, append=0) * share
    return Curve(candidates.own_hinges(j), hats @ columns.T / hats.sum(axis=1)[:, None])


def _ties(
    Z: Floats, share: Floats, nobs: float, basis: Basis, chosen: dict[int, Choice]
) -> dict[int, int]:
    """Find predictors that are functions of others, such as a square, a logarithm or a product."""
    tied: dict[int, int] = {}
    for j, choice in chosen.items():
        # A dummy for one row or two, which this kurtosis marks, is a function of anything.
        if choice.explained.sum() < _SUSPECT or (Z[j] ** 2) ** 2 @ share > nobs / 2.5:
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
