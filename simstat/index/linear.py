"""The family's ordinary linear model of all the terms, from which the other fits start."""

from __future__ import annotations

import numpy as np

from simstat._core import dense
from simstat.index import start
from simstat.links import basis, criterion, newton
from simstat.links.criterion import Curvature, Curve
from simstat.links.data import Data
from simstat.links.penalties import CAP
from simstat.sums import absorbed
from simstat.terms import expansion
from simstat.terms.model import Terms

# A curve's gentlest bend starts with a penalty worth this many rows. A thousand rows then leave it
# three bends, and fifty hardly one.
_PRIOR_ROWS = 30
# The constant and the absorbed effects are matched to the response's means this many times.
_SWEEPS = 2


def null_fit(data: Data) -> Curve:
    """A flat link and effects that match the mean response, overall and at each level."""
    rows, family = data.rows.sample(), data.family
    weight = np.ones(len(rows.y)) if rows.sample_weight is None else rows.sample_weight
    levels = rows.beyond.levels if data.sizes else np.zeros((len(weight), 1), np.intp)
    effects, offset = np.zeros(sum(data.sizes) or 1), rows.beyond.offset
    starts = np.cumsum([0, *(data.sizes or [1])])
    ways, size = list(map(slice, starts, starts[1:])), len(effects)
    totals, observed = (absorbed.by_level(levels, v, size) for v in (weight, weight * rows.y))
    for way in ways * _SWEEPS:
        working = absorbed.fitted(effects, levels) + (0 if offset is None else offset)
        fitted = absorbed.by_level(levels, weight * family.mean(working), size)
        seen = way.start + np.flatnonzero(totals[way])
        effects[seen] += np.subtract(
            *(family.working(v[seen] / totals[seen]) for v in (observed, fitted))
        )
    constant = 0.0
    for way in ways:
        constant += (average := totals[way] @ effects[way] / totals[way].sum())
        effects[way] -= average
    outside = np.zeros(len(data.outside_whitening.kept) if data.outside_whitening else 0)
    direction = np.zeros(len(data.whitening.kept))
    return Curve(
        basis.line(), np.array([constant, 1.0]), 0.0, direction, outside, effects[: sum(data.sizes)]
    )


def linear_fit(data: Data, terms: Terms) -> Curve:
    """A start with a straight link, and curves that are allowed a few bends."""
    null = null_fit(data)
    local = criterion.sums(data, null, Curvature.GAUSS_NEWTON)
    information = local.hessian[(link := null.layout.link.start), link]
    penalties = [
        penalty._replace(weights=np.minimum(penalty.weights, CAP * information))
        for penalty in expansion.penalties(data, terms, _PRIOR_ROWS * information / data.nobs)
    ]
    null = null._replace(penalties=tuple(penalties))
    # In the first step the link's slope is held at one, and the direction takes any length.
    hessian = local.hessian + dense.penalty_matrix(null)
    hessian[-1, -1] = information
    step = newton.minimise(null, local, local.score, hessian)
    direction = step.parameters[null.layout.index]
    if (length := float(np.linalg.norm(direction))) < start.ROUNDING:
        direction, length = _any_direction(null), 0.0
    d = len(direction)
    scaled = (
        p._replace(weights=p.weights * (length or 1) ** 2) if p.to_term[:, :d].any() else p
        for p in penalties
    )
    first = null._replace(
        coef=null.coef * [1, 0],
        direction=direction / np.linalg.norm(direction),
        penalties=tuple(scaled),
    )
    # That is the null fit still, and its link's slope is the one move that the index can make.
    moves = np.eye(len(hessian))
    moves[:d, :d], moves[:, -1] = 0, np.pad(first.direction, (0, len(hessian) - d))
    return newton.descend(data, first, newton.rough(data), 100, local=local.mapped(moves)).curve


def _any_direction(null: Curve) -> np.ndarray:
    """One that has no bends and obeys every shape, for data that suggest none."""
    d, direction = len(null.direction), np.ones(len(null.direction))
    if own := [p for p in null.penalties if p.to_term[:, :d].any()]:
        rows = np.vstack([p.to_term[:, :d] for p in own])
        slopes = [
            np.eye(len(p.to_term))[0] * (np.sign(p.constraints[:, 0].sum()) or 1) for p in own
        ]
        direction = np.linalg.lstsq(rows, np.concatenate(slopes))[0]
    return direction
