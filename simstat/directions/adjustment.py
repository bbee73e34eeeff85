"""Deciding, on the pilot sample, which rows and terms the check uses for each predictor."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from simstat._core import passes
from simstat._types import Bools, Floats, Ints
from simstat.directions import tables
from simstat.directions.candidates import Candidates, propose
from simstat.directions.contrasts import OwnSpline, clearly_monotone
from simstat.directions.enrichment import enrich
from simstat.directions.expansion import Expansion
from simstat.directions.indexes import spline_basis
from simstat.directions.pilot import Pilot
from simstat.directions.sample import PilotSample
from simstat.directions.selection import Partialled, Selection, select
from simstat.directions.ties import find_ties
from simstat.sums import moments
from simstat.sums.rows import Chunk, Moments

#: The most terms for one predictor, which bounds the work for each row.
MAX_TERMS = 40
# Terms may take no more than a fifth of the linear fit's residual degrees of freedom.
_ROWS_PER_TERM = 5
# Rounding must not take an effective number of rows below the whole number that it equals.
_NOBS_ROUNDING = 1e-6
# A predictor's central range leaves out one in this many of its distinct values at each end.
_TAIL = 20
# With fewer distinct values, such as the codes of a scale, none is an outlier.
_MIN_DISTINCT = 10
# A value is far out when it lies this many central ranges beyond the central range. The figure
# is irrational so that no whole number falls on the fence.
_FENCE = np.pi
# The fence moves out until it trims at most this share, and then just past the row that is on it.
_MAX_TRIMMED = 0.05
_CLEARANCE = 1.0001


@dataclass(frozen=True)
class Adjustment:
    #: The design's columns that take part, which the positions below refer to.
    standardised: tables.Standardised
    expansion: Expansion
    #: For each predictor that is checked, the terms in the others that it is adjusted for.
    terms: dict[int, Ints]
    #: The spline of each predictor that is tested for a turn.
    splines: dict[int, OwnSpline]
    #: For a predictor that cannot move while the others stay fixed, one that it is tied to.
    tied: dict[int, int]
    #: The most terms that the rows allowed for one predictor.
    limit: int

    def owners(self) -> Ints:
        """For each term, the one predictor that uses it, or -1 if several do."""
        owner, users = np.zeros((2, len(self.expansion)), dtype=np.intp)
        for j, terms in [*self.terms.items(), *((j, s.terms) for j, s in self.splines.items())]:
            owner[terms] = j
            users[terms] += 1
        return np.where(users == 1, owner, -1)


def plan_adjustment(pilot: Pilot, joint: Moments, columns: Ints, targets: Ints) -> Adjustment:
    """Choose how to adjust each of the design's columns ``targets`` for the other ``columns``."""
    table = np.ascontiguousarray(pilot.table.T)
    low, high = _fences(table[:-1], pilot.sums[:, 0])
    inside = _inside(table[:-1], low, high)
    table, (weights, squares) = (
        table.compress(inside, axis=1),
        pilot.sums.T.compress(inside, axis=1),
    )
    weights, nobs = weights / weights.sum(), weights.sum() ** 2 / squares.sum()
    mean, cov = moments.covariance(table.T, weights)
    # A column that the sample misses, such as a rare level, still gets its linear adjustment.
    seen, _ = moments.independent_columns(mean[:-1], cov[:-1, :-1])
    sd = np.sqrt(np.where(np.ptp(table, axis=1) > 0, np.diag(cov), 1))
    table -= mean[:, None]
    table /= sd[:, None]
    positions = np.searchsorted(columns, targets)
    limit = int(np.clip((nobs - len(seen) - 1 + _NOBS_ROUNDING) / _ROWS_PER_TERM, 0, MAX_TERMS))
    both = np.append(columns, -1)
    unit = np.sqrt(np.diag(joint.cov)[both])
    linear = Adjustment(
        tables.Standardised(
            columns,
            joint.mean[both] + unit * mean,
            unit * sd,
            (low - mean[:-1]) / sd[:-1],
            (high - mean[:-1]) / sd[:-1],
        ),
        Expansion.of(np.zeros((0, len(columns))), []),
        {int(j): positions[:0] for j in positions},
        {},
        {},
        limit,
    )
    local = np.flatnonzero(np.isin(seen, positions))
    if not len(local):
        return linear
    return _add_terms(linear, PilotSample(table[seen], table[-1], weights, nobs), seen, local)


def _add_terms(plan: Adjustment, sample: PilotSample, seen: Ints, targets: Ints) -> Adjustment:
    """Add nonlinear terms. The sample holds the plan's columns ``seen``; ``targets`` index it."""
    # A column that gets no verdict itself may still be a function of one that would.
    searched = np.union1d(targets, np.flatnonzero(sample.nonbinary))
    df_resid = sample.nobs - len(seen) - 1

    def choose(candidates: Candidates) -> tuple[Partialled, dict[int, Selection]]:
        partialled = _partial_out(sample, candidates)
        offered = candidates.offers(searched)
        found = select(partialled, searched, offered, candidates.screened, df_resid, plan.limit)
        return partialled, dict(zip(searched.tolist(), found, strict=True))

    candidates = propose(sample, targets)
    partialled, chosen = choose(candidates)
    tied = find_ties(sample, candidates.expansion, chosen)
    untied = {j: chosen[j] for j in targets.tolist() if j not in tied}
    if further := enrich(sample, candidates.expansion, untied):
        candidates = candidates.extend([selection.terms for selection in chosen.values()], further)
        partialled, chosen = choose(candidates)
        tied = find_ties(sample, candidates.expansion, chosen) | tied
    terms = {j: chosen[j].terms for j in targets.tolist() if j not in tied}
    splines = {}
    for j in terms.keys() & candidates.own_knots.keys():
        spline = _own_spline(sample, candidates, j)
        if not clearly_monotone(partialled, j, terms[j], spline, sample.nobs):
            splines[j] = spline
    used = np.unique(
        np.concatenate([targets[:0], *terms.values(), *(s.terms for s in splines.values())])
    )
    place = seen.tolist()
    return replace(
        plan,
        expansion=candidates.expansion.take(used).widen(seen, len(plan.standardised.columns)),
        terms=plan.terms | {place[j]: np.searchsorted(used, own) for j, own in terms.items()},
        splines={
            place[j]: replace(s, terms=np.searchsorted(used, s.terms)) for j, s in splines.items()
        },
        tied={place[j]: place[k] for j, k in tied.items()},
    )


def _inside(Z: Floats, low: Floats, high: Floats) -> Bools:
    return np.all((low[:, None] <= Z) & (high[:, None] >= Z), axis=0)


def _fences(Z: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Bounds that shut out the few rows with far-out predictors.

    A monotone effect is monotone in any region, so choosing rows by their predictors cannot
    change a direction, and it keeps a handful of rows from deciding one.
    """
    low, high = np.full(len(Z), -np.inf), np.full(len(Z), np.inf)
    excess = np.zeros(len(weights))
    for j, values in enumerate(Z):
        # Counting distinct values gives a column that is mostly zero the range of the rest.
        distinct = np.unique(values)
        if len(distinct) >= _MIN_DISTINCT:
            tail = math.ceil(len(distinct) / _TAIL)
            low[j], high[j] = distinct[tail], distinct[-1 - tail]
            beyond = np.maximum(low[j] - values, values - high[j])
            np.maximum(excess, beyond / (high[j] - low[j]), out=excess)
    uneven = weights if np.ptp(weights) else None
    [last_kept] = moments.quantiles(excess, uneven, np.array([1 - _MAX_TRIMMED]))
    margin = max(_FENCE, _CLEARANCE * last_kept) * (high - low)
    return low - margin, high + margin


def _partial_out(sample: PilotSample, candidates: Candidates) -> Partialled:
    d, rows = len(sample.Z), Chunk(sample.y, sample.Z.T, sample.weights)
    given = tables.Standardised.already(d), candidates.expansion, candidates.owner
    _, cov = tables.mean_and_cov(tables.products(rows, *given)[0])
    return Partialled.of(cov, moments.whitener(np.linalg.cholesky(cov[:d, :d])))


def _own_spline(sample: PilotSample, candidates: Candidates, j: int) -> OwnSpline:
    knots = candidates.own_knots[j]
    powers = passes.offset_moments(knots, sample.Z[j], sample.weights)
    # A knot's hat rises in the piece before it and falls in the next, and is one beyond the ends.
    # These are its sums there with one and with the offset within the piece.
    rising = np.vstack([powers[0, :2], powers[1:-1, 1:3] / np.diff(knots)[:, None]])
    falling = powers[1:, :2].copy()
    falling[:-1] -= rising[1:]
    # In each piece the predictor and its hinges start from these levels, with these slopes.
    levels, slopes = spline_basis(np.append(knots[0], knots), knots).T, np.tri(len(powers))
    sums = rising[:, :1] * levels[:-1] + rising[:, 1:] * slopes[:-1]
    sums += falling[:, :1] * levels[1:] + falling[:, 1:] * slopes[1:]
    return OwnSpline(candidates.own_hinges(j), sums / (rising + falling)[:, :1])
