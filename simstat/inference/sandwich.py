"""The joint covariance of the parameters that ``Layout`` lists, by the sandwich."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simstat._types import Bools, Floats
from simstat.inference.influence import Influence
from simstat.inference.jackknife import jackknife_meat
from simstat.links.data import Data
from simstat.sums import moments
from simstat.sums.rows import Block, Chunk, Sums

# A coefficient is unsupported when this share of its variance comes from rows that carry no
# information about the noise.
_UNSUPPORTED_SHARE = 0.1
# Where the variance is not known, groups may really differ tenfold in theirs, but hardly this much.
_VANISHED_SHARE = 0.01
# Softening leaves a response within this many rows' share of where it was, whatever its exposure.
_SOFTENED_ROWS = 10


@dataclass(frozen=True)
class Uncertainty:
    #: Of the joint parameters, on the standardised index.
    cov: Floats
    #: The terms' parameters that rest on a single row, or on a perfectly predicted group.
    unsupported: Bools
    #: The mean square of the angle by which the direction errs.
    squared_angle: float


def sandwich(influence: Influence) -> Uncertainty:
    data, layout, scored = influence.data, influence.layout, influence.score_layout
    plan = data.dependence
    if len(plan.groups) == 1 and plan.use_correction:
        middle, self_fitted = jackknife_meat(influence)
    else:
        meat, self_fitted = influence.meat(data, plan)
        middle = meat.total(influence.df)
    if data.sizes and plan.kind != "HC0" and plan.use_correction:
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
