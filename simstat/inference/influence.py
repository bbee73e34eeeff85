"""The joint covariance of the index and the link, by the sandwich.

Everything reported later is a function of the parameters that ``Layout`` lists.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from simstat._types import Bools, Floats, Ints
from simstat.index.layout import Layout
from simstat.links import criterion
from simstat.links.criterion import Curve, Predictors, Target, jacobian_blocks, linearise
from simstat.sums import moments
from simstat.sums.sandwich import Covariance, Meat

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
    #: Of (coefficients, spline coefficients, index mean, index deviation), all on the
    #: standardised index. The spline's block is empty if the link has no such form.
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
        self,
        predictors: Predictors,
        target: Target,
        curve: Curve,
        sampling_weights: Floats | None,
        earlier_stages: Callable[[slice], Floats] | None = None,
    ) -> None:
        """``earlier_stages`` gives what estimating the weights adds to some rows' scores."""
        self.rows, self.sampling_weights = (predictors, target, curve), sampling_weights
        self.earlier_stages, d = earlier_stages, len(curve.direction)
        self.root, ratios, local = criterion.curvature_ratios(*self.rows)
        self.hat = self.root @ self.root.T
        self.bread = self.root / np.maximum(ratios, _MIN_CURVATURE) @ self.root.T
        self.dispersion, self.df = local.dispersion, float(np.sum(self.hat * local.hessian))
        #: Of the parameters, and of the scores, in which the index is whitened.
        self.layout = Layout.of(len(predictors.centre), curve.basis.size)
        self.score_layout = scored = Layout.of(d, curve.basis.size)
        self.to_parameters = np.zeros((self.layout.size, scored.size))
        self.to_parameters[self.layout.fitted, scored.fitted] = np.vstack(
            [predictors.whitener @ self.bread[scored.index], self.bread[scored.link]]
        )
        self.to_parameters[self.layout.mean, scored.mean] = 1
        self.to_parameters[self.layout.sd, scored.sd] = 1
        #: The coefficients' variance that rows fitting themselves account for; ``scores`` sets it.
        self.self_fitted_variance = np.zeros(len(predictors.centre))

    def scores(
        self, power: float = 0, clusters: Ints | None = None
    ) -> Iterator[tuple[slice, Floats]]:
        """One observation's score for each row, by blocks.

        The fit shrinks the residuals. They are restored by dividing by one minus the leverage
        to this ``power`` or, given ``clusters``, by leaving the row's whole cluster out.
        """
        predictors, target, _ = self.rows
        scored, self.self_fitted_variance[:] = self.score_layout, 0
        shifts = None if clusters is None else self._cluster_shifts(clusters)
        for rows, t, jacobian, score, curvature in jacobian_blocks(*self.rows):
            weight = 1.0 if target.weights is None else target.weights[rows]
            per_residual = jacobian @ self.hat
            leverage = weight * curvature * np.einsum("ij,ij->i", per_residual, jacobian)
            if clusters is not None and shifts is not None:
                score += curvature * np.einsum("ij,ij->i", jacobian, shifts[clusters[rows]])
            score *= weight / np.maximum(1 - leverage, 1 - _SELF_FITTED) ** power
            alone = leverage > _SELF_FITTED
            if target.family.two_valued:
                # One outcome is always predicted perfectly; see ``_allow_for_separation``.
                score[alone] = 0
            elif alone.any():
                score[alone] = np.sqrt(self.dispersion * weight * curvature)[alone]
                moved = (
                    score[alone, None] * per_residual[alone, scored.index] @ predictors.whitener.T
                )
                self.self_fitted_variance += (moved**2).sum(axis=0)
            scores = np.empty((len(t), scored.size))
            np.multiply(jacobian, score[:, None], out=scores[:, scored.fitted])
            if self.earlier_stages is not None:
                scores[:, scored.fitted] += self.earlier_stages(rows)
            share = 1.0 if self.sampling_weights is None else self.sampling_weights[rows]
            scores[:, scored.mean] = (share / target.nobs * t)[:, None]
            scores[:, scored.sd] = (share / target.nobs * (t * t - 1) / 2)[:, None]
            yield rows, scores

    def _cluster_shifts(self, clusters: Ints) -> Floats:
        """How far each cluster's rows move the parameters, in the loss's quadratic model."""
        target, size = self.rows[1], self.root.shape[1]
        meat = Meat(Covariance("cluster", (clusters,)), target.counts, size + 1)
        for rows, _, jacobian, score, curvature in jacobian_blocks(*self.rows):
            weight = np.ones(len(score)) if target.weights is None else target.weights[rows]
            rotated = jacobian @ self.root
            leverage = curvature * np.einsum("ij,ij->i", rotated, rotated)
            meat.add(np.column_stack([rotated * score[:, None], leverage]) * weight[:, None], rows)
        shifts, leverages = meat.totals[0][:, :-1], meat.totals[0][:, -1]
        heavy = np.flatnonzero(leverages[clusters] > _LIGHT_CLUSTER)
        heavy = heavy[np.argsort(clusters[heavy], kind="stable")]
        names, starts = np.unique(clusters[heavy], return_index=True)
        for cluster, members in zip(names, np.split(heavy, starts[1:]), strict=False):
            _, jacobian, _, curvature = linearise(*self.rows, members)
            sample_weight = 1.0 if target.sample_weight is None else target.sample_weight[members]
            rotated = jacobian @ self.root * np.sqrt(sample_weight * curvature)[:, None]
            # The cluster's share of the information in each of these directions is lost with it.
            _, roots, directions = np.linalg.svd(rotated, full_matrices=False)
            # Where it has all of it, the other clusters say nothing and the estimate stays put.
            lost = np.where(roots**2 < _SELF_FITTED, roots**2, 0)
            shifts[cluster] += (directions @ shifts[cluster] * lost / (1 - lost)) @ directions
        return shifts @ self.root.T


def sandwich(influence: Influence, covariance: Covariance) -> Uncertainty:
    predictors, target, _ = influence.rows
    layout, scored, groups = influence.layout, influence.score_layout, covariance.groups
    # The cluster jackknife takes the place of the usual factor, which is too small when clusters
    # are unequal or predictors vary mostly between them.
    jackknife = len(groups) == 1 and covariance.use_correction
    plan = replace(covariance, use_correction=False) if jackknife else covariance
    meat = Meat(plan, target.counts, scored.size)
    for rows, scores in influence.scores(plan.leverage_power, groups[0] if jackknife else None):
        meat.add(scores, rows)
    middle = meat.total(influence.df)
    cov = _nonnegative(
        influence.to_parameters @ middle @ influence.to_parameters.T, len(groups) > 1
    )
    # Errors in the direction also shorten its projection on the truth. That is of second order,
    # but it is most of the error in a coefficient that dominates the index.
    to_direction = influence.bread[scored.index]
    errors = to_direction @ middle[scored.fitted, scored.fitted] @ to_direction.T
    cov[layout.sd, layout.sd] += errors.trace() ** 2 / 4 + np.sum(errors * errors) / 2

    if target.family.two_valued:
        return Uncertainty(cov, _allow_for_separation(influence, cov), errors.trace())
    unsupported = influence.self_fitted_variance > _UNSUPPORTED_SHARE * cov.diagonal()[layout.index]
    # A loose dummy loosens the index's scale too, but it is the dummy that rests on the row.
    dummies = _dummies(predictors.X, unsupported)
    return Uncertainty(cov, dummies if dummies.any() else unsupported, errors.trace())


def _dummies(X: Floats, among: Bools) -> Bools:
    found = among.copy()
    found[among] = [bool(moments.two_values(X[:, j])) for j in np.flatnonzero(among)]
    return found


def _allow_for_separation(influence: Influence, cov: Floats) -> Bools:
    """Find the dummies that predict perfectly, and add to ``cov`` the variance that they hide.

    Where the classes separate the residuals vanish, and take the sandwich with them.
    """
    predictors, _, curve = influence.rows
    whitener, layout, scored = predictors.whitener, influence.layout, influence.score_layout
    coef, variance = whitener @ curve.direction, cov.diagonal()[layout.index].copy()
    model_cov = whitener @ influence.hat[scored.index] * influence.dispersion
    expected = np.einsum("ij,ij->i", model_cov[:, scored.index], whitener)
    separated = _dummies(predictors.X, variance < _UNSUPPORTED_SHARE * expected)
    others = np.divide(coef, variance, out=np.zeros_like(coef), where=~separated & (variance > 0))
    for j in np.flatnonzero(separated):
        # Such a coefficient could be anything large. Moving it shifts and rescales the index of
        # all the other rows, which is no doubt about them, so the normalisation moves along.
        move = whitener @ model_cov[j, scored.index]
        stretch = move @ others / (coef @ others or 1)
        shift = (np.median(predictors.X[:, j]) - predictors.centre[j]) * (move - stretch * coef)[j]
        joint = layout.join(index=move, link=model_cov[j, scored.link], mean=shift, sd=stretch)
        cov += np.outer(joint, joint) / expected[j]
    return separated


def _nonnegative(cov: Floats, two_way: bool) -> Floats:
    """Two-way clustering subtracts, so it can leave negative eigenvalues; they become zero."""
    if not two_way:
        return (cov + cov.T) / 2
    root = np.sqrt(np.abs(cov.diagonal())) + 1e-150
    values, vectors = np.linalg.eigh(cov / np.outer(root, root))
    vectors *= root[:, None]
    return (vectors * np.maximum(values, 0)) @ vectors.T
