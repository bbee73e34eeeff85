"""The joint covariance of the parameters that ``Layout`` lists, by the sandwich."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from simstat._types import Bools, Floats
from simstat.links import criterion
from simstat.links.criterion import Curve, linearise
from simstat.links.data import Data
from simstat.links.layout import Layout
from simstat.sums import moments
from simstat.sums.rows import Block, Sums

# A row with this much leverage fits itself, so its residual says nothing about the noise.
_SELF_FITTED = 0.99
# A coefficient is unsupported when this share of its variance comes from rows that carry no
# information about the noise.
_UNSUPPORTED_SHARE = 0.1
# The exact Hessian is held to this share of Gauss-Newton's in every direction. Less is mostly
# noise, or a direction that the link's monotonicity blocks.
_MIN_CURVATURE = 0.3
# Leaving out a cluster with less leverage than this is done to first order, which is then within
# about a hundredth.
_LIGHT_CLUSTER = 0.1


@dataclass(frozen=True)
class Uncertainty:
    #: Of the joint parameters, on the standardised index.
    cov: Floats
    #: The coefficients that rest on a single row, or on a perfectly predicted group.
    unsupported: Bools
    #: The mean square of the angle by which the direction errs.
    squared_angle: float


class Influence:
    """Each row's influence on the joint parameters, as its score times ``to_parameters.T``.

    The bread is the full Hessian, which keeps the sandwich valid if the model is wrong.
    """

    def __init__(
        self, data: Data, curve: Curve, earlier_stages: Callable[[Block], Floats] | None = None
    ) -> None:
        """``earlier_stages`` gives what estimating the weights adds to the rows' scores."""
        self.data, self.curve, self.earlier_stages = data, curve, earlier_stages
        self.root, ratios, local = criterion.curvature_ratios(data, curve)
        self.hat = self.root @ self.root.T
        self.bread = self.root / np.maximum(ratios, _MIN_CURVATURE) @ self.root.T
        self.dispersion, self.df = local.dispersion, float(np.sum(self.hat * local.hessian))
        #: Of the parameters, and of the scores, in which the index is whitened.
        self.layout = Layout.of(len(data.whitening.centre), 0, curve.basis.size)
        self.score_layout = scored = Layout.of(len(curve.direction), 0, curve.basis.size)
        self.to_parameters = np.zeros((self.layout.size, scored.size))
        self.to_parameters[self.layout.fitted, scored.fitted] = np.vstack(
            [data.whitening.whitener @ self.bread[scored.index], self.bread[scored.link]]
        )
        self.to_parameters[self.layout.mean, scored.mean] = 1
        self.to_parameters[self.layout.sd, scored.sd] = 1

    def leverage(self) -> Floats:
        def in_block(block: Block) -> Sums:
            at = linearise(self.data, self.curve, block.X, block.y)
            rotated = at.jacobian @ self.root
            return ([block.weights * at.curvature * np.einsum("ij,ij->i", rotated, rotated)],)

        return np.concatenate(self.data.total(in_block, len(self.root))[0])

    def scores(self, block: Block, power: float, shifts: Floats | None = None) -> Sums:
        """One observation's score for each row, and what self-fitted rows add to each variance.

        The fit shrinks the residuals. They are restored by dividing by one minus the leverage
        to this ``power`` or, given the clusters' ``shifts``, by leaving the row's cluster out.
        """
        data, scored = self.data, self.score_layout
        t, jacobian, score, curvature = linearise(data, self.curve, block.X, block.y)
        per_residual = jacobian @ self.hat
        leverage = block.weights * curvature * np.einsum("ij,ij->i", per_residual, jacobian)
        if shifts is not None:
            score += curvature * np.einsum("ij,ij->i", jacobian, shifts[block.groups[0]])
        score *= block.weights / np.maximum(1 - leverage, 1 - _SELF_FITTED) ** power
        alone = np.flatnonzero(leverage > _SELF_FITTED)
        # One of two outcomes is always predicted perfectly; see ``_allow_for_separation``.
        noise = 0 if data.family.two_valued else self.dispersion
        score[alone] = np.sqrt(noise * block.weights[alone] * curvature[alone])
        moved = score[alone, None] * per_residual[alone, scored.index] @ data.whitening.whitener.T
        scores = np.empty((len(t), scored.size))
        np.multiply(jacobian, score[:, None], out=scores[:, scored.fitted])
        if self.earlier_stages is not None:
            scores[:, scored.fitted] += self.earlier_stages(block)
        share = block.weights / block.variance_weights / data.nobs
        scores[:, scored.mean] = (share * t)[:, None]
        scores[:, scored.sd] = (share * (t * t - 1) / 2)[:, None]
        return scores, (moved**2).sum(axis=0)

    def cluster_shifts(self) -> Floats:
        """How far each cluster's rows move the parameters, in the loss's quadratic model."""
        data, size = self.data, self.root.shape[1]

        def scores_and_leverage(block: Block) -> Sums:
            at = linearise(data, self.curve, block.X, block.y)
            rotated = at.jacobian @ self.root
            leverage = at.curvature * np.einsum("ij,ij->i", rotated, rotated)
            both = np.column_stack([rotated * at.score[:, None], leverage])
            return (both * block.weights[:, None],)

        [totals] = data.sandwich_sums(scores_and_leverage, size + 1)[0].totals
        shifts, heavy = totals[:, :size], totals[:, size] > _LIGHT_CLUSTER

        def heavy_rows(block: Block) -> Sums:
            """For each heavy cluster, rows whose Gram matrix is its share of the information."""
            rows = np.flatnonzero(heavy[block.groups[0]])
            at, codes = (
                linearise(data, self.curve, block.X[rows], block.y[rows]),
                block.groups[0][rows],
            )
            rotated = (
                at.jacobian @ self.root * np.sqrt(block.sample_weight[rows] * at.curvature)[:, None]
            )
            parts = ((code, rotated[codes == code]) for code in np.unique(codes))
            return ([(code, np.linalg.qr(p, "r") if len(p) > size else p) for code, p in parts],)

        by_cluster = defaultdict(list)
        for code, part in data.total(heavy_rows, size)[0] if heavy.any() else ():
            by_cluster[code].append(part)
        for code, parts in by_cluster.items():
            # The cluster's share of the information in each of these directions is lost with it.
            _, roots, directions = np.linalg.svd(np.vstack(parts), full_matrices=False)
            # Where it has all of it, the other clusters say nothing and the estimate stays put.
            lost = np.where(roots**2 < _SELF_FITTED, roots**2, 0)
            shifts[code] += (directions @ shifts[code] * lost / (1 - lost)) @ directions
        return shifts @ self.root.T


def sandwich(influence: Influence) -> Uncertainty:
    data, layout, scored = influence.data, influence.layout, influence.score_layout
    plan, shifts = data.dependence, None
    if len(plan.groups) == 1 and plan.use_correction:
        # The cluster jackknife takes the place of the usual factor, which is too small when
        # clusters are unequal or predictors vary mostly between them.
        plan, shifts = replace(plan, use_correction=False), influence.cluster_shifts()
    meat, self_fitted = data.sandwich_sums(
        lambda block: influence.scores(block, plan.leverage_power, shifts), scored.size, plan
    )
    middle = meat.total(influence.df)
    cov = influence.to_parameters @ middle @ influence.to_parameters.T
    cov = _nonnegative(cov) if len(plan.groups) > 1 else (cov + cov.T) / 2
    # Errors in the direction also shorten its projection on the truth. That is of second order,
    # but it is most of the error in a coefficient that dominates the index.
    to_direction = influence.bread[scored.index]
    errors = to_direction @ middle[scored.fitted, scored.fitted] @ to_direction.T
    cov[layout.sd, layout.sd] += errors.trace() ** 2 / 4 + np.sum(errors * errors) / 2

    if data.family.two_valued:
        return Uncertainty(cov, _allow_for_separation(influence, cov), errors.trace())
    unsupported = self_fitted > _UNSUPPORTED_SHARE * cov.diagonal()[layout.index]
    # A loose dummy loosens the index's scale too, but it is the dummy that rests on the row.
    dummies = _dummies(data, unsupported)
    return Uncertainty(cov, dummies if dummies.any() else unsupported, errors.trace())


def _dummies(data: Data, among: Bools) -> Bools:
    found, X = among.copy(), data.rows.sample().X
    found[among] = [bool(moments.two_values(X[:, j])) for j in np.flatnonzero(among)]
    return found


def _allow_for_separation(influence: Influence, cov: Floats) -> Bools:
    """Find the dummies that predict perfectly, and add to ``cov`` the variance that they hide.

    Where the classes separate the residuals vanish, and take the sandwich with them.
    """
    data, layout, scored = influence.data, influence.layout, influence.score_layout
    centre, whitener = data.whitening
    coef, variance = whitener @ influence.curve.direction, cov.diagonal()[layout.index].copy()
    model_cov = whitener @ influence.hat[scored.index] * influence.dispersion
    expected = np.einsum("ij,ij->i", model_cov[:, scored.index], whitener)
    separated = _dummies(data, variance < _UNSUPPORTED_SHARE * expected)
    others = np.divide(coef, variance, out=np.zeros_like(coef), where=~separated & (variance > 0))
    for j in np.flatnonzero(separated):
        # Such a coefficient could be anything large. Moving it shifts and rescales the index of
        # all the other rows, which is no doubt about them, so the normalisation moves along.
        move = whitener @ model_cov[j, scored.index]
        stretch = move @ others / (coef @ others or 1)
        shift = (np.median(data.rows.sample().X[:, j]) - centre[j]) * (move - stretch * coef)[j]
        joint = layout.join(index=move, link=model_cov[j, scored.link], mean=shift, sd=stretch)
        cov += np.outer(joint, joint) / expected[j]
    return separated


def _nonnegative(cov: Floats) -> Floats:
    """Two-way clustering subtracts, so it can leave negative eigenvalues; they become zero."""
    root = np.sqrt(np.abs(cov.diagonal())) + 1e-150
    values, vectors = np.linalg.eigh(cov / np.outer(root, root))
    vectors *= root[:, None]
    return (vectors * np.maximum(values, 0)) @ vectors.T
