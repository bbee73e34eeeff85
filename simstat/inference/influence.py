"""Each row's influence on the parameters that ``Layout`` lists."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from simstat._types import Floats
from simstat.links import newton
from simstat.links.criterion import Curve, Quadratic
from simstat.links.data import Data
from simstat.links.layout import Layout
from simstat.links.linearisation import UNFORMED_WIDTH, Linearisation
from simstat.sums.rows import Block, Sums
from simstat.sums.sandwich import Covariance, Scores
from simstat.terms import expansion

#: A row with this much leverage fits itself, so its residual says nothing about the noise.
SELF_FITTED = 0.99
# The exact Hessian is held to this share of Gauss-Newton's in every direction. Less is mostly
# noise, or a direction that the link's monotonicity blocks.
_MIN_CURVATURE = 0.3


class Influence:
    """Each row's influence on the joint parameters, as its score times ``to_parameters.T``.

    The bread is the full Hessian, which keeps the sandwich valid if the model is wrong.
    """

    def __init__(
        self,
        data: Data,
        curve: Curve,
        sums: tuple[Quadratic, Quadratic],
        earlier_stages: Callable[[Block], Floats] | None = None,
        endogenous: int = 0,
    ) -> None:
        """``sums`` are those of ``newton.both_sums``.

        ``earlier_stages`` gives what estimating the weights adds to the rows' scores.
        The index's last ``endogenous`` columns are the residuals of a first stage.
        """
        self.data, self.curve, self.earlier_stages = data, curve, earlier_stages
        self.linearised = Linearisation(data, curve, sums[1].profile)
        (self.root, ratios), local = newton.curvature_ratios(curve, *sums), sums[0]
        self.hat = self.root @ self.root.T
        self.bread = self.root / np.maximum(ratios, _MIN_CURVATURE) @ self.root.T
        self.dispersion, self.df = local.dispersion, float(np.sum(self.hat * local.hessian))
        self.to_terms, self.endogenous = expansion.to_terms(data), endogenous
        regressors = data.rows.sample().beyond.instruments
        d, sizes = (
            len(data.whitening.centre),
            (curve.basis.size, endogenous and endogenous * regressors.shape[1]),
        )
        #: Of the parameters, and of the scores, in which the terms' columns are whitened.
        self.layout = Layout.of(d, len(self.to_terms) - d, *sizes)
        self.score_layout = scored = Layout.of(len(curve.direction), len(curve.outside), *sizes)
        #: Gives the whitened parameters' errors from the scores.
        self.to_whitened = moves = np.eye(scored.size)
        moves[scored.fitted, scored.fitted] = self.bread
        if endogenous:
            self._carry_first_stage()
        self.to_parameters = np.vstack(
            [self.to_terms @ moves[scored.terms], moves[scored.link.start :]]
        )

    def _carry_first_stage(self) -> None:
        """Other first-stage coefficients give other residuals, and so move the index."""
        data, scored = self.data, self.score_layout

        def derivatives(block: Block) -> Sums:
            at, regressors = self.linearised(block), block.beyond.instruments
            by_index = at.jacobian.T * (at.curvature * self.curve(at.t, slope=True))
            moments_by_index = -np.array([np.ones(len(at.t)), at.t]) / data.nobs
            return (np.vstack([by_index, moments_by_index]) * block.sample_weight @ regressors,)

        coef = (data.whitening.whitener @ self.curve.direction)[-self.endogenous :]
        carried, rows = (
            np.kron(coef, data.total(derivatives, scored.size)[0]),
            slice(scored.sd.stop),
        )
        self.to_whitened[rows, scored.first_stage] = self.to_whitened[rows, rows] @ carried

    def leverage(self) -> Floats:
        def in_block(block: Block) -> Sums:
            at, variance = self.linearised.with_variances(block, self.hat, formed=False)
            effects = self.linearised.effects
            if effects is not None:
                # This is exact for one factor, or for several that are balanced.
                levels, whole = block.beyond.levels, effects.weights.sum()
                variance += (1 / effects.totals[levels] - 1 / whole).sum(axis=1)
            return ([block.weights * at.curvature * variance],)

        return np.concatenate(self.data.total(in_block, len(self.root))[0])

    def scores(
        self, block: Block, power: float, shifts: Floats | None = None, *, formed: bool = True
    ) -> tuple[Scores, Any]:
        """One observation's score for each row, and what self-fitted rows add to each variance.

        The fit shrinks the residuals. They are restored by dividing by one minus the leverage
        to this ``power`` or, given the clusters' ``shifts``, by leaving the row's cluster out.
        """
        at, variance = self.linearised.with_variances(block, self.hat, formed=formed)
        (t, jacobian, score, curvature), self_fitted = at, 0
        leverage = block.weights * curvature * variance
        if shifts is not None:
            score += curvature * np.vecdot(jacobian, shifts.take(block.groups[0], axis=0))
        score *= block.weights / np.maximum(1 - leverage, 1 - SELF_FITTED) ** power
        if len(alone := np.flatnonzero(leverage > SELF_FITTED)):
            # One of two outcomes is always predicted perfectly; see ``_allow_for_separation``.
            noise = 0 if self.data.family.two_valued else self.dispersion
            score[alone] = np.sqrt(noise * block.weights[alone] * curvature[alone])
            moves = self.linearised(block).jacobian[alone] @ self.hat[:, self.score_layout.terms]
            self_fitted = score[alone] ** 2 @ (moves @ self.to_terms.T) ** 2
        scores = Scores(jacobian, score, self.moment_scores(block, t).T)
        if self.earlier_stages is not None:
            scores = Scores(
                jacobian * score[:, None] + self.earlier_stages(block), None, scores.others
            )
        return scores, self_fitted

    def meat(self, rows: Data, plan: Covariance, shifts: Floats | None = None) -> Sums:
        """The sums of :meth:`scores` over these ``rows``."""
        scored = self.score_layout
        formed = plan.dependent or self.earlier_stages is not None or not self.linearised.piecewise
        width = scored.size if formed else UNFORMED_WIDTH + scored.size - scored.sd.stop
        scores = partial(self.scores, power=plan.leverage_power, shifts=shifts, formed=formed)
        return rows.sandwich_sums(scores, width, plan, scored.size)

    def moment_scores(self, block: Block, t: Floats) -> Floats:
        """A row of scores for the index's mean, its deviation, and each first-stage coefficient."""
        moments = [t, (t * t - 1) / 2]
        for residuals in block.X.T[block.X.shape[1] - self.endogenous :]:
            moments.extend(residuals * block.beyond.instruments.T)
        return np.array(moments) * (block.weights / block.variance_weights / self.data.nobs)
