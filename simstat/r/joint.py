"""The fit as R's marginaleffects, emmeans and sandwich packages need to see it.

These packages take a model to be its coefficients, so they are given more of them. After the
reported ones come parameters that stand for all the error which those do not account for: that of
the link, of any curves and of any first stage. Predictions are linear in the whole set.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simstat._types import Floats
from simstat.estimation.record import Record
from simstat.inference.means import Means
from simstat.inference.sandwich import sandwich
from simstat.sums import moments
from simstat.sums.sandwich import Covariance, Meat

# The added parameters are one at the estimate, and have this standard error. marginaleffects moves
# a parameter by 1.5e-8 of its value, which is then far above rounding error and far below noise.
_ADDED_ERROR = 1e-4
# A combination of standardised coefficients with less deviation than this, such as the one that
# the normalisation fixes, would magnify the errors of finite differences. An added parameter
# stands for it.
_NEARLY_FIXED = 0.1
# An eigenvalue of a correlation matrix below this is rounding error.
_ROUNDING = 1e-13


class Parameters(NamedTuple):
    """The reported coefficients, followed by the added parameters."""

    values: Floats
    #: Their covariance is this times its transpose.
    root: Floats
    #: The derivatives in these of the parameters that the estimate's ``Layout`` lists.
    to_layout: Floats


def _root(cov: Floats) -> Floats:
    """A matrix of full column rank whose product with its transpose is ``cov``."""
    sd = np.sqrt(np.maximum(cov.diagonal(), 0))
    scale = np.where(sd > 0, sd, 1)
    sizes, vectors = np.linalg.eigh(cov / np.outer(scale, scale))
    kept = sizes > _ROUNDING
    return sd[:, None] * vectors[:, kept] * np.sqrt(sizes[kept])


def parameters(record: Record) -> Parameters:
    """If the fit has no covariance, there are only the coefficients and they move nothing."""
    found, cov = record.coefficients, record.inference.cov
    k = len(found.values)
    if cov is None or found.jacobian is None:
        still = np.zeros((record.estimate.layout.size, k))
        return Parameters(found.values, np.full((k, 1), np.nan), still)
    # In the coordinates of the root, the errors are independent and of unit variance.
    root = _root(cov)
    reported = found.jacobian @ root
    scale = np.nan_to_num(1 / found.errors, posinf=0)
    left, sizes, right = np.linalg.svd(reported * scale[:, None])
    rank = int((sizes > _NEARLY_FIXED).sum())
    by_coefficient = right[:rank].T @ (left[:, :rank] / sizes[:rank]).T * scale
    return Parameters(
        np.r_[found.values, np.ones(len(right) - rank)],
        np.vstack([reported, _ADDED_ERROR * right[rank:]]),
        root @ np.hstack([by_coefficient, right[rank:].T / _ADDED_ERROR]),
    )


def linearise(
    record: Record, X: Floats, which: str, *, central: bool = False
) -> tuple[Floats, Floats]:
    """The "mean", its "linear" form or the "index" at design rows, and its gradients there.

    The gradients are in :func:`parameters`. Absorbed effects are held, at their average if
    ``central``.
    """
    to_layout = parameters(record).to_layout
    values, gradients = np.empty(len(X)), np.empty((len(X), to_layout.shape[1]), order="F")
    for rows in moments.blocks(len(X), len(to_layout)):
        values[rows], by_layout = _in_layout(record, X[rows], which, central)
        gradients[rows] = by_layout @ to_layout
    return values, gradients


def _in_layout(record: Record, X: Floats, which: str, central: bool) -> tuple[Floats, Floats]:
    estimate, link, found = record.estimate, record.estimate.link, record.coefficients
    if which == "index":
        values, side = record.index(X), estimate.terms.index
        gradients = estimate.layout.join((len(X),))
        gradients[:, : side.size] = found.unit * side.matrix(X)
        return values, gradients - np.outer(values, 0 if found.divisor is None else found.divisor)
    level = record.means(X, central=central).level
    # As for a single prediction, a link that levels off beyond the data is no surer there.
    undamped = replace(estimate, link=replace(link, domain=(-np.inf, np.inf)))
    gradients = Means(undamped, X, central=central).level.working_jacobian()
    working = link.supported(level.working)
    if which == "linear":
        return link.linear(working), gradients * link.working_unit
    slopes = link.sensitivity(working) * (working == level.working)
    return level.values, gradients * slopes[:, None]


def sandwich_parts(record: Record) -> tuple[Floats, Floats]:
    """Each row's influence on the reported coefficients, and a scale for each coefficient.

    The full covariance also allows for errors that are not sums over rows. The scales put them
    back: with them, the influences give the HC3 standard errors exactly.
    A scale is NaN where the coefficient has no standard error.
    """
    estimate, plan, found = record.estimate, Covariance("HC3"), record.coefficients
    jacobian, k, counts = found.jacobian, len(found.values), record.rows().counts
    if jacobian is None or estimate.method == "margin":
        return np.full((len(record.rows().y), k), np.nan), np.full(k, np.nan)
    fitted = record.fitted(plan)
    by_row = fitted.influence()
    cov = sandwich(by_row).cov + fitted.allowance(by_row).for_coefficients
    to_reported, meat = (jacobian @ by_row.to_parameters).T, Meat(plan, counts, k)
    blocks = fitted.weighted.rows.sample().blocks(len(to_reported))
    moves = np.vstack(
        [by_row.scores(b, plan.leverage_power)[0].matrix() @ to_reported for b in blocks]
    )
    meat.add(moves, slice(0, len(moves)))
    variances = np.einsum("ij,ij->i", jacobian @ cov, jacobian)
    valid = ~np.isnan(found.errors)
    ratios = np.divide(variances, meat.total(0).diagonal(), out=np.full(k, np.nan), where=valid)
    return moves if counts is None else moves * counts[:, None], np.sqrt(ratios)
