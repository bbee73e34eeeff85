"""Starting directions for the refinement, and the pilot rows on which they compete."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from simstat._types import Floats, Ints
from simstat.index import scaling
from simstat.index.estimate import MarginReport
from simstat.index.options import FitOptions
from simstat.links.criterion import Curve
from simstat.links.data import Data
from simstat.margin.solve import solve_margin
from simstat.sums import moments, ordering
from simstat.sums.rows import Block, Chunk, Sums, argsort

# The margin start has to point into the right basin and no more: a moderate cost, and twice as
# many rows as columns within these limits, which the simplex solves in a millisecond or two.
_START_COST, _START_ROWS = 10.0, (100, 300)
# Its columns are held within these quantiles, widened by the distance between them.
_FENCE_LEVELS = (0.05, 0.95)
# A pilot of this size fixes the direction well enough for Newton's method on all the rows.
_PILOT_ROWS, _PILOT_ROWS_PER_COLUMN = 3000, 60
# In ordering rows, the index is too small to reach across a two-valued response's gap, and the
# mixture is smaller again, though far above rounding.
_BY_INDEX, _BY_MIXTURE = 1 / 64, 1e-4
# A link that may fall is also started from this many principal Hessian directions. In finding them
# a row counts for half at this many times the usual squared length.
_HESSIAN_STARTS, _FAR_OUT = 2, 4
#: A slope this much smaller than the values that it was summed from is rounding.
ROUNDING = 1e-12


def _least_squares(data: Data, values: Callable[[Block], Floats]) -> Floats | None:
    """The unit direction whose index best fits ``values``, unless no index does at all."""
    (centre, whitener), mean = data.whitening, data.mean(values)

    def products(block: Block) -> Sums:
        target = values(block)
        scores = block.sample_weight * (target - mean)
        # Unlike @, dot lets other threads run.
        return scores.dot(block.X) - scores.sum() * centre, block.sample_weight @ np.abs(target)

    total, size = data.total(products)
    length = np.linalg.norm(slope := total @ whitener)
    return slope / length if length > ROUNDING * size else None


def linear_direction(data: Data) -> Floats:
    """The least-squares direction, or an arbitrary one if there is none."""
    if (direction := _least_squares(data, lambda block: data.family.bounded(block.y))) is None:
        direction = ordering.mixture(data.whitening.whitener.shape[1])
        direction /= np.linalg.norm(direction)
    return direction


def given_direction(data: Data, coef: Floats) -> Floats:
    """The direction whose index is ``X @ coef``, whose aliased columns may have coefficients."""
    direction = _least_squares(data, lambda block: (block.X - data.whitening.centre) @ coef)
    if direction is None:
        raise ValueError("start gives an index that is the same in every row")
    return direction


def row_order(data: Data, direction: Floats) -> Ints:
    """The sample's rows by response and then by an index, which no recoding of columns changes."""
    # The response comes first, the index breaks its ties, and a mixture breaks those of both.
    mix = _BY_INDEX * direction + _BY_MIXTURE * ordering.mixture(len(direction))
    rows = data if data.rows.held else data.held(data.rows.sample())
    keys = rows.by_row(lambda c: data.family.observed(c.y) + data.whitening.project(c.X, mix))
    return argsort(rows.rows, keys)


def subsample(data: Data, order: Ints, size: float, *, balanced: bool = True) -> Chunk:
    """Rows spread evenly along ``order``, with how often each was drawn as its count."""
    sample = data.rows.sample()
    weight = sample.sample_weight
    if balanced and data.family.two_valued:
        # Sampling a rare event in proportion could leave it out, so the two classes weigh alike.
        events = data.family.observed(sample.y)
        weight = scaling.balance(events, weight, commonest=moments.mean(events, weight) > 0.5)
    rows, times = ordering.systematic_sample(order, weight, int(size))
    counts = None if len(rows) == size else times
    return Chunk(sample.y[rows], sample.X[rows], counts=counts, beyond=sample.beyond.take(rows))


def margin_direction(
    data: Data, order: Ints, options: FitOptions
) -> tuple[Floats, MarginReport] | None:
    """The margin estimator on a bounded subsample, or None if it collapses there.

    It runs on the ranks of the response, and on predictors whose far-out values are pulled in, so
    that no outlier can turn it.
    """
    kept = data.whitening.kept
    size = int(np.clip(2 * len(kept), *_START_ROWS))
    drawn = subsample(data, order, size)
    ranks, X = scaling.ranks(drawn.y, drawn.counts), _winsorised(drawn.X[:, kept], drawn.counts)
    centre, cov = moments.covariance(X, drawn.counts)
    varying, factor = moments.independent_columns(centre, cov)
    if not np.ptp(ranks) or not len(varying):
        return None
    whitener = moments.whitener(factor).T
    Z = (X - centre)[:, varying] @ whitener
    Z /= np.sqrt((Z * Z).sum(axis=1).max())
    cost = options.costs[0] if options.costs else _START_COST
    settings = (cost, options.power, options.epsilon)
    solution = solve_margin(Z, ranks, *settings, weights=drawn.counts, solver=options.solver)
    if scaling.collapsed(solution.w, cost):
        return None
    report = MarginReport(*settings, options.solver, solution.pivots, solution.gap, size)
    coef = np.zeros(len(data.whitening.centre))
    coef[kept[varying]] = whitener @ solution.w
    direction = data.whitening.direction(coef)
    return direction / np.sqrt(direction @ direction), report


def _winsorised(X: Floats, counts: Floats | None) -> Floats:
    repeated = X if counts is None else X.repeat(counts.astype(np.intp), axis=0)
    low, high = np.quantile(repeated, _FENCE_LEVELS, axis=0)
    # A rare dummy has no such distance, and no far-out values either.
    fence = np.where(high > low, high - low, np.inf)
    return np.clip(X, low - fence, high + fence)


def pilot_rows(data: Data) -> float:
    """How many rows the starts compete on: all of them, unless a pilot has fewer than half."""
    size = max(_PILOT_ROWS, _PILOT_ROWS_PER_COLUMN * len(data.whitening.kept))
    return data.nobs if data.nobs <= 2 * size else size


def pilot(data: Data, order: Ints, linear: Curve) -> Data:
    """All the rows if they are few, else an evenly spread sample of them.

    A sample cannot estimate absorbed effects, so it takes the ``linear`` fit's as known.
    """
    if (size := pilot_rows(data)) == data.nobs:
        return data
    rows = subsample(data, order, size)
    if data.sizes:
        offset = linear._replace(outside=linear.outside[:0]).added(rows.beyond)
        rows = replace(rows, beyond=rows.beyond._replace(offset=offset, levels=None))
    return replace(data.held(rows), sizes=())


def hessian_directions(data: Data, linear: Floats) -> list[Floats]:
    """Li's principal Hessian directions: those along which the linear fit's residuals curve most.

    They find a link that rises and falls, and so leaves no correlation to go by.
    """
    mean, whitening = data.mean(lambda block: data.family.bounded(block.y)), data.whitening
    slope = data.mean(lambda b: data.family.bounded(b.y) * whitening.project(b.X, linear))

    def products(block: Block) -> Sums:
        Z = whitening.apply(block.X)
        residuals = data.family.bounded(block.y) - mean - slope * (Z @ linear)
        # Far-out rows are drawn in, or a few of them would decide.
        shrunk = 1 + np.einsum("ij,ij->i", Z, Z) / (_FAR_OUT * Z.shape[1])
        Z /= np.sqrt(shrunk)[:, None]
        weighted = residuals * block.sample_weight
        return (Z.T * weighted) @ Z, (Z.T * block.sample_weight) @ Z, weighted.sum()

    curving, second, total = data.total(products, len(linear))
    values, vectors = np.linalg.eigh(curving - second * total / data.nobs)
    return list(vectors.T[np.argsort(-np.abs(values))[:_HESSIAN_STARTS]])
