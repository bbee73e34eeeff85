"""What estimating the variance weights adds to each row's score.

If the model is true that is nothing, to first order. If it is not, other weights lead to another
index, so the errors of the unweighted fit and of the noise's scale both carry over.
"""

from __future__ import annotations

import numpy as np

from simstat._types import Floats
from simstat.index.weighting import Weighting, residual_sizes
from simstat.inference.influence import Influence
from simstat.links import criterion
from simstat.links.criterion import Curvature, Curve, Predictors, Target, linearise
from simstat.sums import moments


class WeightScores:
    """The three stages' estimating equations, stacked and solved for the last."""

    def __init__(
        self,
        predictors: Predictors,
        weighted: Target,
        curve: Curve,
        plain: Target,
        stages: Weighting,
    ) -> None:
        self.predictors, self.plain, self.stages = predictors, plain, stages
        scale, d = stages.log_scale, len(curve.direction)
        t = predictors.index(stages.plain.direction)
        self.sizes = residual_sizes(plain.y - stages.plain(t), plain)
        first = Influence(predictors, plain, stages.plain, plain.weights)
        local = criterion.sums(t, self.sizes, scale, Curvature.NEWTON)
        second_bread = criterion.inverse(criterion.penalised(scale, local, Curvature.NEWTON)[1])

        # The derivatives of each stage's summed score in the earlier stages' parameters.
        size = d + curve.basis.size
        last_by_scale = np.zeros((size, scale.basis.size))
        last_by_plain = np.zeros((size, len(first.bread)))
        scale_by_plain = np.zeros((scale.basis.size, len(first.bread)))
        plain_weight = np.ones(len(t)) if plain.sample_weight is None else plain.sample_weight
        for rows in moments.blocks(len(t), size):
            _, jacobian, score, _ = linearise(predictors, weighted, curve, rows)
            _, plain_jacobian, residual, _ = linearise(predictors, plain, stages.plain, rows)
            Z, functions = predictors.whitened(rows), scale.basis.matrix(t[rows])
            precision, slope = np.exp(-scale(t[rows])), scale(t[rows], slope=True)
            relative, sample_weight = self.sizes.y[rows] * precision, plain_weight[rows]
            # Each weight is exp(-2 * scale).
            by_log_scale = jacobian.T * (-2 * score * weighted.sample_weight[rows])  # type: ignore[index]
            last_by_scale += by_log_scale @ functions
            last_by_plain[:, :d] += (by_log_scale * slope) @ Z
            scale_by_plain -= (
                functions.T * (sample_weight * precision * np.sign(residual))
            ) @ plain_jacobian
            by_index = scale.basis.matrix(t[rows], slope=True).T * (relative - 1)
            scale_by_plain[:, :d] += (
                (by_index - functions.T * (relative * slope)) * sample_weight @ Z
            )
        self.from_scale = last_by_scale @ second_bread
        self.from_plain = (last_by_plain + self.from_scale @ scale_by_plain) @ first.bread

    def __call__(self, rows: slice) -> Floats:
        t, jacobian, residual, _ = linearise(self.predictors, self.plain, self.stages.plain, rows)
        scale = self.stages.log_scale
        excess = self.sizes.y[rows] * np.exp(-scale(t)) - 1
        scores = (scale.basis.matrix(t) * excess[:, None]) @ self.from_scale.T
        scores += (jacobian * residual[:, None]) @ self.from_plain.T
        return scores if self.plain.weights is None else scores * self.plain.weights[rows, None]
