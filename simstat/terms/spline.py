"""A penalised cubic spline of one column: the term ``s(x)``.

Its parameters are a slope and a series of bends, from the gentlest up. In the data these are
uncorrelated with unit variance, and the roughness is a weighted sum of the bends' squares.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from simstat._core import passes
from simstat._types import Floats
from simstat.families.gaussian import Gaussian
from simstat.links import basis, criterion
from simstat.links.criterion import Curvature, Curve
from simstat.links.data import Data
from simstat.sums.rows import Chunk
from simstat.terms.base import Term

SIGNS = {"free": 0, "increasing": 1, "decreasing": -1}
# Pieces grow with the fifth root of the rows, within these limits, and each spans this many values.
# A finer curve follows the lumps in a real variable, where its average slope means little.
_INTERVALS, _VALUES_PER_INTERVAL = (4, 7), 3
# A bend this much rougher than the gentlest is one that next to no rows can see.
_MAX_ROUGHNESS = 1e7
# Beyond the data a curve changes its slope over this share of their range, and so has no corner.
_EASING = 0.05


@dataclass(frozen=True)
class Spline(Term):
    curved = True
    shape: str
    #: The functions that the parameters multiply, as in ``Basis``. Each has mean zero.
    breaks: Floats
    table: Floats
    #: The slopes of the control polygon for each parameter. The curve's own lie among them.
    polygon: Floats
    bend_roughness: Floats

    @classmethod
    def learn(
        cls, column: int, shape: str, values: Floats, sample_weight: Floats | None, nobs: float
    ) -> Spline:
        distinct = np.unique(values)
        intervals = min(max(round(2 * nobs**0.2), _INTERVALS[0]), _INTERVALS[1])
        intervals = max(min(len(distinct) // _VALUES_PER_INTERVAL, intervals), 1)
        # Quantiles of the distinct values keep the knots apart where many rows are tied.
        breaks = basis.spaced(np.quantile(distinct, np.linspace(0, 1, intervals + 1)))
        low, span = breaks[0], breaks[-1] - breaks[0]
        knots = basis.from_breaks((breaks - low) / span)
        table = knots.table / span ** np.arange(4)[:, None]
        mean, cov = _moments(replace(knots, breaks=breaks, table=table), values, sample_weight)
        table = table[:, :, 1:]
        table[:, 0] -= mean
        runs = basis.control_runs(knots.breaks)
        # The increments of a straight line, and of a unit of roughness at each change of slope.
        kinks = np.tri(len(runs), k=-1)[:, :-1] * runs[:, None]
        line = runs / np.sqrt(runs @ cov @ runs or 1)
        kinks -= np.outer(line, line @ cov @ kinks)
        variances, rotation = np.linalg.eigh(kinks.T @ cov @ kinks)
        seen = np.flatnonzero(variances * _MAX_ROUGHNESS > variances[-1])[::-1]
        seen = seen[: max(len(distinct) - 2, 0)]
        bends = kinks @ rotation[:, seen] / np.sqrt(variances[seen])
        # An eigenvector's sign is arbitrary, and rounding must not decide it.
        increments = np.column_stack([line, bends * np.where(bends[0] < 0, -1, 1)])
        polygon = increments / runs[:, None] * runs[0] / line[0]
        roughness = variances[-1] / variances[seen]
        return cls(
            np.array([column]), shape, *_widened(breaks, table @ increments), polygon, roughness
        )

    @property
    def domain(self) -> tuple[float, float]:
        return float(self.breaks[1]), float(self.breaks[-2])

    @property
    def roughness(self) -> Floats:
        return self.bend_roughness

    @property
    def constraints(self) -> Floats:
        return SIGNS[self.shape] * self.polygon if SIGNS[self.shape] else super().constraints

    def _evaluate(self, table: Floats, values: Floats, slope: bool = False) -> Floats:
        return passes.evaluate(self.breaks, table, np.ascontiguousarray(values[:, 0]), slope)

    def matrix(self, values: Floats) -> Floats:
        return self._evaluate(self.table, values)

    def rates(self, values: Floats, rates: Floats) -> Floats:
        return self._evaluate(self.table, values, slope=True) * rates

    def value(self, values: Floats, coef: Floats) -> Floats:
        return self._evaluate((self.table @ coef)[:, :, None], values)[:, 0]

    def fitted(self, coef: Floats) -> Spline:
        """Beyond the data the curve eases into the gentler of its end slope and its overall slope.

        It levels off if they differ in sign. So a line stays a line, and no last bend is magnified.
        """
        table, run = self.table.copy(), self.breaks[1] - self.breaks[0]
        for end, sign in ((0, -1), (-1, 1)):
            tangent = self.table[end, 1]
            far = tangent * np.eye(len(coef))[0]
            if (tangent @ coef) * (far @ coef) <= 0:
                far = 0 * far
            elif abs(tangent @ coef) <= abs(far @ coef):
                far = tangent
            easing = table[end - sign]
            table[end, 0] += sign * run * (far - tangent) / 2
            table[end, 1], easing[2] = far, sign * (far - tangent) / (2 * run)
            if sign < 0:
                easing[:2] = table[end, :2]
        return replace(self, table=table)


def _moments(
    functions: basis.Basis, values: Floats, sample_weight: Floats | None
) -> tuple[Floats, Floats]:
    """The means and covariances of all but the constant, from the Hessian of least squares."""
    values = np.ascontiguousarray(values)
    data = Data(Chunk(values, values, sample_weight), len(values), Gaussian())
    flat = Curve(functions, np.zeros(functions.size), 0)
    gram = criterion.sums(data, flat, Curvature.GAUSS_NEWTON).hessian
    mean = gram[0, 1:] / gram[0, 0]
    return mean, gram[1:, 1:] / gram[0, 0] - mean * mean[:, None]


def _widened(breaks: Floats, table: Floats) -> tuple[Floats, Floats]:
    """The same functions with one more piece at each end, along their tangents."""
    run, table = _EASING * (breaks[-1] - breaks[0]), np.concatenate([table[:1], table, table[-1:]])
    table[:2, 0] -= run * table[0, 1]
    table[-1, 0] += run * table[-1, 1]
    return np.concatenate([breaks[:1] - run, breaks, breaks[-1:] + run]), table
