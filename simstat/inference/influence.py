"""The joint covariance of the parameters that ``Layout`` lists, by the sandwich."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from simstat._types import Bools, Floats
from simstat.links import newton
from simstat.links.criterion import Curve, Quadratic
from simstat.links.data import Data
from simstat.links.layout import Layout
from simstat.links.linearisation import Linearisation
from simstat.sums import moments
from simstat.sums.rows import Block, Chunk, Sums
from simstat.sums.sandwich import Covariance, Meat, Scores
from simstat.terms import expansion

# A row with this much leverage fits itself, so its residual says nothing about the noise.
_SELF_FITTED = 0.99
# A coefficient is unsupported when this share of its variance comes from rows that carry no
# information about the noise.
_UNSUPPORTED_SHARE = 0.1
# Where the variance is not known, groups may really differ tenfold in theirs, but hardly this much.
_VANISHED_SHARE = 0.01
# Softening leaves a response within this many rows' share of where it was, whatever its exposure.
_SOFTENED_ROWS = 10
# The exact Hessian is held to this share of Gauss-Newton's in every direction. Less is mostly
# noise, or a direction that the link's monotonicity blocks.
_MIN_CURVATURE = 0.3
# Leaving out a cluster with less leverage than this is done to first order, which is then within
# about a hundredth.
_LIGHT_CLUSTER = 0.1
# Without its Jacobian a block holds about this many numbers for each row at once.
_UNFORMED_WIDTH = 6


@dataclass(frozen=True)
class Uncertainty:
    #: Of the joint parameters, on the standardised index.
    cov: Floats
    #: The terms' parameters that rest on a single row, or on a perfectly predicted group.
    unsupported: Bools
    #: The mean square of the angle by which the direction errs.
    squared_angle: float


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

    def meat(self, plan: Covariance, shifts: Floats | None, *, light: bool) -> tuple[Meat, Floats]:
        """Of the rows' scores, and what self-fitted rows add to each of the terms' variances.

        The fit shrinks the residuals. They are restored by dividing by a power of one minus the
        leverage or, given the clusters' ``shifts``, by leaving the row's cluster out. If all the
        clusters are ``light``, no row can fit itself.
        """
        data, scored, linearised = self.data, self.score_layout, self.linearised
        formed = plan.dependent or self.earlier_stages is not None or not linearised.piecewise
        # One of two outcomes is always predicted perfectly; see ``_allow_for_separation``.
        noise = 0 if data.family.two_valued else self.dispersion

        def scores(block: Block) -> Sums:
            (t, jacobian, score, curvature), variance = (
                (linearised(block), 0.0)
                if light
                else linearised.with_variances(block, self.hat, formed=formed)
            )
            leverage, self_fitted = block.weights * curvature * variance, 0
            if shifts is not None:
                score += curvature * np.vecdot(jacobian, shifts.take(block.groups[0], axis=0))
            score *= (
                block.weights / np.maximum(1 - leverage, 1 - _SELF_FITTED) ** plan.leverage_power
            )
            if len(alone := np.flatnonzero(leverage > _SELF_FITTED)):
                score[alone] = np.sqrt(noise * block.weights[alone] * curvature[alone])
                moves = linearised(block).jacobian[alone] @ self.hat[:, scored.terms]
                self_fitted = score[alone] ** 2 @ (moves @ self.to_terms.T) ** 2
            if self.earlier_stages is not None:
                jacobian = jacobian * score[:, None] + self.earlier_stages(block)
                score = np.ones(len(t))
            return Scores(jacobian, score, self._moments(block, t)), self_fitted

        width = scored.size if formed else _UNFORMED_WIDTH + scored.size - scored.sd.stop
        meat, self_fitted = data.sandwich_sums(scores, width, plan, scored.size)
        return meat, self_fitted

    def _moments(self, block: Block, t: Floats) -> Floats:
        """The rows' scores for the index's mean and standard deviation, and for a first stage."""
        moments = [t, (t * t - 1) / 2]
        for residuals in block.X.T[block.X.shape[1] - self.endogenous :]:
            moments.extend(residuals * block.beyond.instruments.T)
        return (np.array(moments) * (block.weights / block.variance_weights / self.data.nobs)).T

    def cluster_shifts(self) -> tuple[Floats, bool]:
        """How far each cluster's rows move the parameters, in the loss's quadratic model.

        Also whether all the clusters are light.
        """
        data, size = self.data, len(self.root)

        def scores_and_leverage(block: Block) -> Sums:
            at, variance = self.linearised.with_variances(block, self.hat)
            leverage = block.weights * at.curvature * variance
            return (Scores(at.jacobian, at.score * block.weights, leverage[:, None]),)

        [totals] = data.sandwich_sums(scores_and_leverage, size + 1)[0].totals
        shifts, heavy = totals[:, :size] @ self.root, totals[:, size] > _LIGHT_CLUSTER

        def heavy_rows(block: Block) -> Sums:
            """For each heavy cluster, rows whose Gram matrix is its share of the information."""
            rows = np.flatnonzero(heavy[block.groups[0]])
            at, codes = self.linearised(block), block.groups[0][rows]
            weights = np.sqrt(block.sample_weight * at.curvature)[rows]
            rotated = at.jacobian[rows] @ self.root * weights[:, None]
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
        return shifts @ self.root.T, not heavy.any()


def sandwich(influence: Influence) -> Uncertainty:
    data, layout, scored = influence.data, influence.layout, influence.score_layout
    plan, shifts, light = data.dependence, None, False
    if len(plan.groups) == 1 and plan.use_correction:
        # The cluster jackknife takes the place of the usual factor, which is too small when
        # clusters are unequal or predictors vary mostly between them.
        plan, (shifts, light) = replace(plan, use_correction=False), influence.cluster_shifts()
    meat, self_fitted = influence.meat(plan, shifts, light=light)
    middle = meat.total(influence.df)
    if data.sizes and plan.kind != "HC0" and data.dependence.use_correction:
        spare = max(data.nobs - influence.df, 1)
        middle *= spare / max(spare - _unnested_df(data), 1)
    cov = influence.to_parameters @ middle @ influence.to_parameters.T
    cov = _nonnegative(cov) if len(plan.groups) > 1 else (cov + cov.T) / 2
    # Errors in the direction also shorten its projection on the truth. That is of second order,
    # but it is most of the error in a coefficient that dominates the index.
    to_direction = influence.to_whitened[scored.index]
    errors = to_direction @ middle @ to_direction.T
    cov[layout.sd, layout.sd] += errors.trace() ** 2 / 4 + np.sum(errors * errors) / 2

    separated = _allow_for_separation(influence, cov) if data.family.separable else False
    unsupported = self_fitted > _UNSUPPORTED_SHARE * cov.diagonal()[layout.terms]
    # A loose dummy loosens the index's scale too, but it is the dummy that rests on the row.
    dummies = _dummies(data, unsupported)
    return Uncertainty(cov, separated | (dummies if dummies.any() else unsupported), errors.trace())


def _unnested_df(data: Data) -> int:
    """Effects that lie within clusters take nothing from the clusters' summed scores."""
    rows, df = data.rows.sample(), 0
    for levels, size in zip(rows.beyond.levels.T, data.sizes, strict=True):
        clusters = np.empty((len(rows.groups), sum(data.sizes)), np.intp)
        clusters[:, levels] = np.reshape(rows.groups, (len(clusters), len(levels)))
        pairs = zip(clusters, rows.groups, strict=True)
        df += 0 if any(np.array_equal(own[levels], codes) for own, codes in pairs) else size - 1
    return df


def _column(data: Data, j: int | np.intp, rows: Block | Chunk | None = None) -> Floats:
    """One of the columns of both sides, by default in the sample."""
    rows, d = rows or data.rows.sample(), len(data.whitening.centre)
    if j < d or (outside := data.outside_whitening) is None:
        return rows.X[:, j]
    unit = np.eye(len(outside.centre))[j - d]
    return np.round(rows.beyond.outside @ outside.direction(unit) + outside.centre[j - d], 8)


def _dummies(data: Data, among: Bools) -> Bools:
    found = among.copy()
    found[among] = [bool(moments.two_values(_column(data, j))) for j in np.flatnonzero(among)]
    return found


def _at_edge(data: Data, j: np.intp) -> bool:
    """Whether the responses at one of a dummy's values are all as low, or as high, as can be."""
    low, high = data.family.mean(np.array([-np.inf, np.inf]))
    near, middle = _SOFTENED_ROWS / data.nobs, np.mean(moments.two_values(_column(data, j)) or 0)

    def exceptions(chunk: Chunk) -> Sums:
        upper = _column(data, j, chunk) > middle
        inside = (chunk.y >= low + near, chunk.y <= high - near)
        return (np.array([np.bincount(upper, rows, 2) for rows in inside]),)

    # Nearly always the sample settles it.
    return not (exceptions(data.rows.sample())[0].all() or data.rows.total(exceptions)[0].all())


def _allow_for_separation(influence: Influence, cov: Floats) -> Bools:
    """Find the dummies that predict perfectly, and add to ``cov`` the variance that they hide.

    Where the responses separate the residuals vanish, and take the sandwich with them.
    """
    data, layout, scored = influence.data, influence.layout, influence.score_layout
    to_terms, (centre, whitener) = influence.to_terms, data.whitening
    variance = cov.diagonal()[layout.terms].copy()
    model_cov = to_terms @ influence.hat[scored.terms] * influence.dispersion
    expected = np.einsum("ij,ij->i", model_cov[:, scored.terms], to_terms)
    share = _UNSUPPORTED_SHARE if data.family.two_valued else _VANISHED_SHARE
    separated = _dummies(data, variance < share * expected)
    if not data.family.two_valued:
        for j in np.flatnonzero(_dummies(data, ~separated & (expected > 0))):
            separated[j] = _at_edge(data, j)
    coef, known = whitener @ influence.curve.direction, (~separated & (variance > 0))[layout.index]
    others = np.divide(coef, variance[layout.index], out=np.zeros_like(coef), where=known)
    for j in np.flatnonzero(separated):
        joint = layout.join(link=model_cov[j, scored.link])
        joint[layout.terms] = to_terms @ model_cov[j, scored.terms]
        if j < len(coef):
            # Such a coefficient could be anything large. Moving it shifts and rescales the index
            # of all the other rows, which is no doubt about them, so the normalisation moves along.
            move = joint[layout.index]
            joint[layout.sd] = stretch = move @ others / (coef @ others or 1)
            joint[layout.mean] = (np.median(_column(data, j)) - centre[j]) * (
                move - stretch * coef
            )[j]
        cov += np.outer(joint, joint) / expected[j]
    return separated


def _nonnegative(cov: Floats) -> Floats:
    """Two-way clustering subtracts, so it can leave negative eigenvalues; they become zero."""
    root = np.sqrt(np.abs(cov.diagonal())) + 1e-150
    values, vectors = np.linalg.eigh(cov / np.outer(root, root))
    vectors *= root[:, None]
    return (vectors * np.maximum(values, 0)) @ vectors.T
