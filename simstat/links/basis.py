"""Spline bases in which a curve is nondecreasing when its coefficients are nonnegative.

Each basis function is a sum of the B-splines from some position onwards (an I-spline). The
first is the constant; every other coefficient is an increment of the curve.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from simstat._core import dense, passes
from simstat._types import Floats
from simstat.links.data import Data

MAX_INTERVALS = 24
# The classical smoothing spline has a knot at every distinct index value, up to this many.
MAX_SMOOTHING_KNOTS = 100
# Knots closer than this share of the typical spacing are merged: they are ties in all but name.
_MIN_SPACING = 1e-2
# A gap below this share of the range is a tie, and does not count towards that spacing.
_TIED = 1e-7
#: Cubics follow a sigmoid closely once no piece holds more than this share of its rise.
MAX_RISE = 0.15
# Nor may a piece be so long that its neighbour's slope would rise by this many such shares in it,
# if it has this many rows. With fewer, the bias is lost in the noise and more knots predict worse.
_MAX_REACH, _ROWS_FOR_REACH = 3, 300
# On the working scale, a smaller rise than this is rounding.
_NO_RISE = 1e-9
# A piece is halved only if each half keeps enough rows to show a slope.
_ROWS_TO_HALVE = 20
# Takes a row of powers of the offset to their derivatives.
_DERIVATIVE = np.diag([1.0, 2, 3], 1)


@dataclass(frozen=True)
class Basis:
    breaks: Floats
    #: ``table[piece, power, function]``, as ``simstat._core.passes`` reads it. Beyond the outer
    #: breaks each function continues along its tangent.
    table: Floats
    #: The roughness of a curve is ``coef @ penalty @ coef``, and is zero for a straight line.
    penalty: Floats
    monotone: bool = True

    @property
    def size(self) -> int:
        return self.table.shape[2]

    def matrix(self, index: Floats, *, slope: bool = False) -> Floats:
        return passes.evaluate(self.breaks, self.table, index, slope)

    def curve(self, coef: Floats, index: Floats, *, slope: bool = False) -> Floats:
        return passes.evaluate(self.breaks, (self.table @ coef)[:, :, None], index, slope)[:, 0]

    def weighted_sums(self, index: Floats, weights: Floats, *, slope: bool = False) -> Floats:
        """``weights @ matrix(index, slope=slope)``, without the matrix."""
        powers = passes.offset_moments(self.breaks, index, weights)
        if slope:
            powers = powers @ _DERIVATIVE
        return powers.ravel() @ self.table.reshape(-1, self.size)


#: The basis of a link that is one constant.
CONSTANT = Basis(np.zeros(1), np.eye(4, 1)[None].repeat(2, axis=0), np.zeros((1, 1)), False)


def for_index(data: Data, kind: str = "spline") -> Basis:
    """The basis of a link of this ``kind``, with knots that follow the index's distribution.

    Besides the kinds of ``Link`` there is "free_spline", a cubic spline that may fall.
    """
    if kind == "linear":
        return line()
    if kind == "smoothing_spline":
        distinct = np.unique(data.rows.sample().X)
        picks = np.linspace(0, len(distinct) - 1, min(len(distinct), MAX_SMOOTHING_KNOTS))
        return from_breaks(spaced(distinct[np.round(picks).astype(np.intp)]), kind)
    return from_breaks(spaced(data.quantiles(_knot_levels(data.nobs))), kind)


@lru_cache
def _knot_levels(nobs: float) -> Floats:
    # A curve with two derivatives needs pieces in proportion to the fifth root of the rows.
    intervals = min(round(3 * nobs**0.2), MAX_INTERVALS)
    # Equal steps in normal scores: even knots for a Gaussian index, and knots that stretch
    # with the tail for a skewed one, where equal shares of the rows would leave a single piece.
    outermost = -ndtri(min(1.5 / nobs, 0.1))
    levels = ndtr(np.linspace(-outermost, outermost, intervals + 1))
    levels[0], levels[-1] = 0, 1
    return levels


@cache
def line() -> Basis:
    """A constant, and the index itself."""
    return from_breaks(np.array([0.0, 1.0]), "linear_spline")


def follow_curve(breaks: Floats, curve: Callable[[Floats], Floats], data: Data) -> Floats:
    """``breaks``, with pieces halved at their median rows until the curve does little in each.

    Knots that follow the index alone miss a link that acts in a narrow range of a skewed index.
    A long piece beside a steep one is halved too, since the curve must level off within it.
    """
    ordered, given, heights = data.ordered, len(breaks), curve(breaks)
    limit = max(MAX_RISE * (heights[-1] - heights[0]), _NO_RISE)
    while True:
        widths, rises = breaks[1:] - breaks[:-1], heights[1:] - heights[:-1]
        slopes = np.concatenate([[0], rises / widths, [0]])
        reach = np.maximum(slopes[:-2], slopes[2:]) * widths / _MAX_REACH
        steep = np.flatnonzero(np.maximum(rises, reach) > limit)
        if not len(steep):
            break
        rows, middles = ordered.between(breaks[steep], breaks[steep + 1])
        needed = np.where(rises[steep] > limit, _ROWS_TO_HALVE, _ROWS_FOR_REACH)
        if not len(middles := middles[rows >= needed]):
            break
        breaks = np.sort(np.concatenate([breaks, middles]))
        heights = curve(breaks)
    return breaks if len(breaks) == given else spaced(breaks)


def spaced(breaks: Floats) -> Floats:
    """Sorted ``breaks`` without their ties and near-ties."""
    gaps = breaks[1:] - breaks[:-1]
    real = np.sort(gaps[gaps > _TIED * (breaks[-1] - breaks[0])])
    if not len(real):
        return breaks[0] + np.array([0.0, 1.0])
    kept = breaks[np.concatenate([[True], gaps > _MIN_SPACING * real[len(real) // 2]])]
    kept[-1] = breaks[-1]
    return kept


def from_breaks(breaks: Floats, kind: str = "spline") -> Basis:
    degree = 1 if kind == "linear_spline" else 3
    table = dense.spline_table(breaks, degree)
    if kind == "smoothing_spline":
        return Basis(breaks, table, _squared_curvature(table[1:-1], np.diff(breaks)), False)
    penalty = dense.slope_changes(control_runs(breaks, degree))
    return Basis(breaks, table, penalty, kind != "free_spline")


def control_runs(breaks: Floats, degree: int = 3) -> Floats:
    """The distances between the control points, and so the increments of a line of slope one."""
    knots = breaks.take(np.arange(1 - degree, len(breaks) + degree - 1), mode="clip")
    return (knots[degree:] - knots[:-degree]) / degree


def _squared_curvature(pieces: Floats, widths: Floats) -> Floats:
    """The integral of the squared second derivative, which is linear on each interval."""
    middle = (2 * pieces[:, 2] + 3 * widths[:, None] * pieces[:, 3]) * np.sqrt(widths)[:, None]
    tilt = pieces[:, 3] * np.sqrt(3 * widths**3)[:, None]
    return middle.T @ middle + tilt.T @ tilt
