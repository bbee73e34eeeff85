"""The joint covariance of the index and the link, by the sandwich or by the bootstrap.

Everything reported later is a function of one parameter vector: the index coefficients, the
link's spline coefficients, and the mean and standard deviation of the index. The last two are
sample moments that fix the normalisation, and they too vary from sample to sample.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from simstat._core import passes
from simstat._types import Bools, Floats, Ints
from simstat.links import criterion
from simstat.links.criterion import Curvature, Curve, Family, Predictors, Target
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


@dataclass(frozen=True)
class Uncertainty:
    #: Of (coefficients, spline coefficients, index mean, index deviation), all on the
    #: standardised index. The spline's block is empty if the link has no such form.
    cov: Floats
    #: The coefficients that rest on a single row, or on a perfectly predicted group.
    unsupported: Bools


def jacobian_blocks(
    predictors: Predictors, target: Target, curve: Curve
) -> Iterator[tuple[slice, Floats, Floats, Floats, Floats]]:
    """Per block of rows: the index, the curve's Jacobian, and the loss's score and curvature."""
    d = len(curve.direction)
    for rows in moments.blocks(len(target.y), d + curve.basis.size):
        Z = predictors.whitened(rows)
        t = Z @ curve.direction
        functions = curve.basis.matrix(t)
        Z *= curve(t, slope=True)[:, None]
        _, score, curvature = passes.row_losses(
            target.family, target.cutoff, target.y[rows], functions @ curve.coef
        )
        yield rows, t, np.hstack([Z, functions]), score, curvature


class Influence:
    """Each row's influence on the joint parameters, as its score times ``to_parameters.T``.

    The bread is the full Hessian, which keeps the sandwich valid if the model is wrong.
    """

    def __init__(
        self, predictors: Predictors, target: Target, curve: Curve, sampling_weights: Floats | None
    ) -> None:
        self.rows, self.sampling_weights = (predictors, target, curve), sampling_weights
        d = len(curve.direction)
        local = criterion.sums(*self.rows, Curvature.GAUSS_NEWTON)
        exact = criterion.sums(*self.rows, Curvature.NEWTON)
        root = criterion.tangent_root(curve, local)
        full = criterion.penalised(curve, exact, Curvature.NEWTON)[1]
        ratios, vectors = np.linalg.eigh(root.T @ full @ root)
        self.hat, root = root @ root.T, root @ vectors
        self.bread = root / np.maximum(ratios, _MIN_CURVATURE) @ root.T
        self.dispersion, self.df = local.dispersion, float(np.sum(self.hat * local.hessian))
        in_columns = np.vstack([predictors.whitener @ self.bread[:d], self.bread[d:]])
        self.to_parameters = np.zeros(np.add(in_columns.shape, 2))
        self.to_parameters[:-2, :-2], self.to_parameters[-2:, -2:] = in_columns, np.eye(2)
        #: The coefficients' variance that rows fitting themselves account for; ``scores`` sets it.
        self.blind = np.zeros(len(predictors.centre))

    def scores(
        self, power: float = 0, clusters: Ints | None = None
    ) -> Iterator[tuple[slice, Floats]]:
        """One observation's score for each row, by blocks.

        The fit shrinks the residuals. They are restored by dividing by one minus the leverage
        to this ``power`` or, given ``clusters``, by undoing the pull of the row's whole cluster.
        """
        predictors, target, curve = self.rows
        d, self.blind = len(curve.direction), np.zeros_like(self.blind)
        totals = None if clusters is None else self._cluster_totals(clusters)
        for rows, t, jacobian, score, curvature in jacobian_blocks(*self.rows):
            weight = 1.0 if target.weights is None else target.weights[rows]
            pull = jacobian @ self.hat
            leverage = weight * curvature * np.einsum("ij,ij->i", pull, jacobian)
            if clusters is not None and totals is not None:
                score += curvature * np.einsum("ij,ij->i", pull, totals[clusters[rows]])
            score *= weight / np.maximum(1 - leverage, 1 - _SELF_FITTED) ** power
            alone = leverage > _SELF_FITTED
            if target.family is Family.BINOMIAL:
                # One outcome is always predicted perfectly; see ``_allow_for_separation``.
                score[alone] = 0
            elif alone.any():
                score[alone] = np.sqrt(self.dispersion * weight * curvature)[alone]
                moved = score[alone, None] * pull[alone, :d] @ predictors.whitener.T
                self.blind += (moved**2).sum(axis=0)
            scores = np.empty((len(t), jacobian.shape[1] + 2))
            np.multiply(jacobian, score[:, None], out=scores[:, :-2])
            share = 1.0 if self.sampling_weights is None else self.sampling_weights[rows]
            scores[:, -2] = share / target.nobs * t
            scores[:, -1] = share / target.nobs * (t * t - 1) / 2
            yield rows, scores

    def _cluster_totals(self, clusters: Ints) -> Floats:
        meat = Meat(Covariance("cluster", (clusters,)), self.rows[1].counts, len(self.hat))
        for rows, scores in self.scores():
            meat.add(scores[:, :-2], rows)
        return meat.totals[0]


def sandwich(influence: Influence, covariance: Covariance) -> Uncertainty:
    predictors, target, curve = influence.rows
    d, groups = len(curve.direction), covariance.groups
    # Undoing each cluster's pull is the cluster jackknife to first order. It takes the place of
    # the usual factor, which is too small when predictors vary mostly between clusters.
    jackknife = len(groups) == 1 and covariance.use_correction
    plan = replace(covariance, use_correction=False) if jackknife else covariance
    meat = Meat(plan, target.counts, len(influence.hat) + 2)
    for rows, scores in influence.scores(plan.leverage_power, groups[0] if jackknife else None):
        meat.add(scores, rows)
    middle = meat.total(influence.df)
    cov = _nonnegative(
        influence.to_parameters @ middle @ influence.to_parameters.T, len(groups) > 1
    )
    # Errors in the direction also shorten its projection on the truth. That is of second order,
    # but it is most of the error in a coefficient that dominates the index.
    errors = influence.bread[:d] @ middle[:-2, :-2] @ influence.bread[:d].T
    cov[-1, -1] += errors.trace() ** 2 / 4 + np.sum(errors * errors) / 2

    if target.family is Family.BINOMIAL:
        return Uncertainty(cov, _allow_for_separation(influence, cov))
    unsupported = influence.blind > _UNSUPPORTED_SHARE * cov.diagonal()[: len(influence.blind)]
    # A loose dummy loosens the index's scale too, but it is the dummy that rests on the row.
    dummies = _dummies(predictors.X, unsupported)
    return Uncertainty(cov, dummies if dummies.any() else unsupported)


def _dummies(X: Floats, among: Bools) -> Bools:
    found = among.copy()
    found[among] = [bool(moments.two_values(X[:, j])) for j in np.flatnonzero(among)]
    return found


def _allow_for_separation(influence: Influence, cov: Floats) -> Bools:
    """Find the dummies that predict perfectly, and add to ``cov`` the variance that they hide.

    Where the classes separate the residuals vanish, and take the sandwich with them.
    """
    predictors, _, curve = influence.rows
    whitener, d = predictors.whitener, len(curve.direction)
    coef, variance = whitener @ curve.direction, cov.diagonal()[: len(whitener)].copy()
    pulls = whitener @ influence.hat[:d] * influence.dispersion
    expected = np.einsum("ij,ij->i", pulls[:, :d], whitener)
    separated = _dummies(predictors.X, variance < _UNSUPPORTED_SHARE * expected)
    others = np.divide(coef, variance, out=np.zeros_like(coef), where=~separated & (variance > 0))
    for j in np.flatnonzero(separated):
        # Such a coefficient could be anything large. Moving it shifts and rescales the index of
        # all the other rows, which is no doubt about them, so the normalisation moves along.
        move = whitener @ pulls[j, :d]
        stretch = move @ others / (coef @ others or 1)
        shift = (np.median(predictors.X[:, j]) - predictors.centre[j]) * (move - stretch * coef)[j]
        joint = np.r_[move, pulls[j, d:], shift, stretch]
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
