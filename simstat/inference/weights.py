"""What estimating the variance weights adds to each row's score.

If the model is true that is nothing, to first order. If it is not, other weights lead to another
index, so the errors of the unweighted fit and of the noise's scale both carry over.
"""

from __future__ import annotations

import numpy as np

from simstat._core import dense
from simstat._types import Floats
from simstat.index.weighting import Weighting, residual_sizes, size_floor
from simstat.inference.influence import Influence
from simstat.links import criterion, newton
from simstat.links.criterion import Curvature, Curve
from simstat.links.data import Data
from simstat.links.linearisation import Linearisation, Linearised
from simstat.sums.rows import Block, Sums


class WeightScores:
    """The three stages' estimating equations, stacked and solved for the last."""

    def __init__(self, plain: Data, weighted: Data, curve: Curve, stages: Weighting) -> None:
        self.data, self.curve, self.stages = weighted, curve, stages
        residuals, scale = stages.residuals(plain), stages.log_scale
        self.floor = size_floor(residuals)
        local = criterion.sums(residual_sizes(residuals), scale, Curvature.NEWTON)
        scale_bread = criterion.inverse(dense.penalised(scale, local, True)[1])
        last_by_scale, last_by_plain, scale_by_plain = weighted.total(
            self._derivatives, len(curve.direction) + curve.basis.size
        )
        self.from_scale = last_by_scale @ scale_bread
        plain_bread = Influence(plain, stages.plain, newton.both_sums(plain, stages.plain)).bread
        self.from_plain = (last_by_plain + self.from_scale @ scale_by_plain) @ plain_bread

    def _first_stages(self, block: Block) -> tuple[Linearised, Floats, Floats]:
        """The unweighted fit at these rows, one over their scale, and their sizes times that."""
        plain = Linearisation(self.data, self.stages.plain)(block)
        inverse_scale = np.exp(-self.stages.log_scale(plain.t))
        return plain, inverse_scale, (np.abs(plain.score) + self.floor) * inverse_scale

    def _derivatives(self, block: Block) -> Sums:
        """Of each stage's summed score in the earlier stages' parameters."""
        scale, last = self.stages.log_scale, Linearisation(self.data, self.curve)(block)
        plain, inverse_scale, relative = self._first_stages(block)
        functions, slope = scale.basis.matrix(plain.t), scale(plain.t, slope=True)
        # The unweighted fit's index moves with its direction, and not with its link.
        moves_index = np.pad(
            self.data.whitening.apply(block.X), ((0, 0), (0, self.stages.plain.basis.size))
        )
        # Each weight is exp(-2 * scale).
        by_log_scale = last.jacobian.T * (-2 * last.score * block.sample_weight)
        by_index = scale.basis.matrix(plain.t, slope=True).T * (relative - 1)
        by_index -= functions.T * (relative * slope)
        by_residual = functions.T * (inverse_scale * np.sign(plain.score))
        weight = block.sample_weight / block.variance_weights
        scale_by_plain = by_index * weight @ moves_index - by_residual * weight @ plain.jacobian
        return by_log_scale @ functions, by_log_scale * slope @ moves_index, scale_by_plain

    def __call__(self, block: Block) -> Floats:
        plain, _, relative = self._first_stages(block)
        functions = self.stages.log_scale.basis.matrix(plain.t)
        scores = (functions * (relative - 1)[:, None]) @ self.from_scale.T
        scores += (plain.jacobian * plain.score[:, None]) @ self.from_plain.T
        return scores * (block.weights / block.variance_weights)[:, None]
