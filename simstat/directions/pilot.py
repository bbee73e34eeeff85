"""A bounded sample of the rows, on which the check chooses its terms.

Whether a row is drawn depends on its standardised values alone. So the sample is the same
for any order, partition or units of the rows, and for counts as for repeated rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from simstat._core import hinges
from simstat._types import Floats, Ints
from simstat.sums.rows import Chunk, Moments, Rows, Sums, Threaded

# These bound the memory and the time that choosing terms takes, whatever the data's size.
_MAX_CELLS = 2_000_000
_MAX_ROWS = 50_000
# Very wide data get more, since the sample has to support a regression on every column.
_MIN_ROWS_PER_COLUMN = 10
# A key is the fractional part of a projection with this standard deviation: large enough to be
# unrelated to the row's values, and small enough that rounding seldom moves it.
_WRAPS = 200.0
# The data have changed if the projection's variance is off by this share, far beyond rounding.
_CHANGED = 1e-4


@dataclass(frozen=True)
class Pilot:
    """The ``size`` distinct rows with the smallest keys, or all the rows if there are no more."""

    size: int
    keys: Floats
    #: Standardised predictors, and then the response.
    table: Floats
    #: For each row, its observations' summed weights and summed squared weights.
    sums: Floats

    def __add__(self, other: Pilot) -> Pilot:
        keys = np.concatenate([self.keys, other.keys])
        table, sums = np.vstack([self.table, other.table]), np.vstack([self.sums, other.sums])
        if len(keys) > self.size:
            keys, first, sums = _distinct(keys, sums, self.size)
            table = table[first]
        return Pilot(self.size, keys, table, sums)


def draw_pilot(rows: Rows, joint: Moments, columns: Ints) -> Pilot:
    """Sample the predictors ``columns`` and the response, whose moments are in ``joint``."""
    size = max(min(_MAX_CELLS // len(columns), _MAX_ROWS), _MIN_ROWS_PER_COLUMN * len(columns))
    both = np.append(columns, -1)
    cov = joint.cov[np.ix_(both, both)]
    sd = np.sqrt(np.diag(cov))
    # Irrational coefficients, and the offset in `_draw`, keep whole-number rows' keys apart.
    direction = np.sqrt(np.arange(len(both)) + np.pi)
    direction *= _WRAPS / np.sqrt((direction / sd) @ cov @ (direction / sd))
    # Merging the samples of threads would cost more than they save.
    rows = rows.chunk if isinstance(rows, Threaded) else rows
    pilot, square = rows.total(partial(_draw, size, columns, joint.mean[both], sd, direction))
    if not abs(square / joint.total_weight / _WRAPS**2 - 1) < _CHANGED:
        raise RuntimeError(
            "the data were changed in place after the linear fit and before its verdicts were "
            "first read; fit again, or pass a copy of the data"
        )
    return pilot


def _draw(
    size: int, columns: Ints, mean: Floats, sd: Floats, direction: Floats, chunk: Chunk
) -> Sums:
    projection = hinges.projections(chunk.X, columns, mean, direction / sd)
    projection += (chunk.y - mean[-1]) * (direction[-1] / sd[-1])
    keys = projection + np.euler_gamma
    keys -= np.floor(keys)
    weights = np.ones(len(keys)) if chunk.weights is None else chunk.weights
    sample_weight = weights if chunk.counts is None else weights * chunk.counts
    drawn = np.arange(len(keys))
    if len(keys) > size:
        drawn = np.flatnonzero(keys <= np.unique(keys)[:size][-1])
    keys, sums = (
        keys[drawn],
        np.column_stack([sample_weight[drawn], (sample_weight * weights)[drawn]]),
    )
    if len(chunk.y) > size:
        keys, first, sums = _distinct(keys, sums, size)
        drawn = drawn[first]
    table = np.empty((len(mean), len(drawn)))
    hinges.standardise(chunk.X[drawn], columns, mean, sd, table)
    table[-1] = (chunk.y[drawn] - mean[-1]) / sd[-1]
    return Pilot(size, keys, table.T, sums), sample_weight @ projection**2


def _distinct(keys: Floats, sums: Floats, size: int) -> tuple[Floats, Ints, Floats]:
    """The ``size`` smallest distinct keys, a row that has each, and the sums of those that do."""
    order = np.argsort(keys)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    first = np.minimum.reduceat(order, starts)[:size]
    return keys[first], first, np.add.reduceat(sums.take(order, axis=0), starts)[:size]
