"""The noise's scale along the index, and inverse-variance weights from it."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simstat._types import Floats
from simstat.families.gamma import Gamma
from simstat.links import basis, newton
from simstat.links.criterion import Curve
from simstat.links.data import Data
from simstat.links.newton import REFIT
from simstat.links.smoothing import smooth
from simstat.sums.rows import Block, Chunk

# This share of the mean absolute residual is added to each, which bounds the weights where the
# fit is all but exact.
_FLOOR = 0.03
# The noise's scale has its knots at these quantiles of the index.
_KNOT_LEVELS = np.array([0.0, 0.05, 0.25, 0.5, 0.75, 0.95, 1.0])


def size_floor(residuals: Data) -> float:
    return _FLOOR * residuals.mean(lambda block: np.abs(block.y)) + 1e-9


def residual_sizes(residuals: Data) -> Data:
    floor = size_floor(residuals)
    return residuals.changed(lambda chunk: {"y": np.abs(chunk.y) + floor}, family=Gamma())


def noise_scale(residuals: Data) -> Curve:
    """The log of the mean absolute residual, as a curve of the index."""
    breaks = basis.spaced(residuals.quantiles(_KNOT_LEVELS))
    knots = replace(basis.from_breaks(breaks), monotone=False)
    return smooth(residual_sizes(residuals), knots, tolerance=1).curve


def _residuals(data: Data, curve: Curve) -> Data:
    return curve.along(data).changed(lambda chunk: {"y": chunk.y - curve(chunk.X)})


class Weighting(NamedTuple):
    """The unweighted fit, and the log of its residuals' scale along its index."""

    plain: Curve
    log_scale: Curve

    @classmethod
    def estimate(cls, data: Data, plain: Curve) -> Weighting:
        return cls(plain, noise_scale(_residuals(data, plain)))

    def residuals(self, data: Data) -> Data:
        return _residuals(data, self.plain)

    def refit(self, data: Data) -> Weighting:
        """Both stages on other rows, with the same knots and smoothing."""
        plain = newton.descend(data, self.plain, *REFIT).curve
        sizes = residual_sizes(_residuals(data, plain))
        return Weighting(plain, newton.descend(sizes, self.log_scale, *REFIT).curve)

    def apply(self, data: Data) -> Data:
        """``data`` with these weights too, scaled to average one."""

        def precision(rows: Block | Chunk) -> Floats:
            return np.exp(-2 * self.log_scale(data.whitening.project(rows.X, self.plain.direction)))

        average = data.mean(precision)
        return data.reweighted(lambda chunk: precision(chunk) / average)
