"""Preparing the margin problem as the paper does, and noticing when it collapses."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from simstat._types import Floats, Ints, Matrix
from simstat.margin.reduction import row_space
from simstat.sums import moments

# With rows of at most unit length, a real solution has a norm of about min(C, 1) or more, and
# a collapsed one is rounding and the solver's tolerance.
_COLLAPSE = 1e-5
# A variance taken in one pass over the rows may be rounding at this many times the usual limit.
_VARIANCE_ROUNDING = 100


class Scaled(NamedTuple):
    """Standardised predictors whose longest row has unit length."""

    Z: Floats
    centre: Floats
    kept: Ints
    #: ``Z`` holds the kept columns over ``scale``, or their coordinates in ``space`` if wide.
    scale: Floats
    space: Any

    def coef(self, w: Floats) -> Floats:
        """The coefficients on the original columns that give the index ``Z @ w``."""
        coef = np.zeros(len(self.centre))
        coef[self.kept] = (w if self.space is None else self.space.lift(w)) / self.scale
        return coef


def standardise(X: Matrix, sample_weight: Floats | None, kept: Ints | None) -> Scaled:
    """Scale the ``kept`` columns, by default all that vary. A sparse ``X`` stays sparse."""
    n = X.shape[0]
    share = np.full(n, 1 / n) if sample_weight is None else sample_weight / sample_weight.sum()
    if sparse.issparse(X):
        X = sparse.csc_array(X, copy=True)
        X.sum_duplicates()
        centre = share @ X
        column = np.repeat(np.arange(X.shape[1]), np.diff(X.indptr))
        stored = np.bincount(column, share[X.indices], X.shape[1])
        zeros = np.where(np.diff(X.indptr) < n, 1 - stored, 0)
        squares = share[X.indices] * (X.data - centre[column]) ** 2
        variance = np.bincount(column, squares, X.shape[1]) + zeros * centre**2
        # Only differences between rows matter, so centring is needed just where a column's
        # offset could swamp its spread, and that is where the column is full anyway.
        X.data -= np.where(zeros == 0, centre, 0)[column]
    else:
        centre = X[0] + share @ (X - X[0])
        X = X - centre
        variance = np.einsum("i,ij,ij->j", share, X, X)
    if kept is None:
        kept = np.flatnonzero(moments.varies(centre, variance / _VARIANCE_ROUNDING))
    if not len(kept):
        raise ValueError("every column of exog is constant in the rows used")
    scale = np.sqrt(variance[kept])
    Z = X[:, kept] @ sparse.diags_array(1 / scale) if sparse.issparse(X) else X[:, kept] / scale
    space = row_space(Z) if len(kept) > n or sparse.issparse(Z) else None
    if space is not None:
        Z = space.coordinates
    Z = Z - share @ Z
    longest = np.sqrt(np.einsum("ij,ij->i", Z, Z).max())
    return Scaled(np.ascontiguousarray(Z / longest), centre, kept, scale * longest, space)


def collapsed(w: Floats, cost: float) -> bool:
    return bool(np.sqrt(w @ w) < _COLLAPSE * min(cost, 1))


def balance(y: Floats, sample_weight: Floats | None, commonest: float | None = None) -> Floats:
    """Weights, of the same total, under which no value of ``y`` outweighs all the others.

    Giving the ``commonest`` value spares a sort.
    """
    if commonest is None:
        [commonest] = moments.quantiles(y, sample_weight, np.array([0.5]))
    sample_weight = np.ones(len(y)) if sample_weight is None else sample_weight
    common = y == commonest
    share = sample_weight @ common / sample_weight.sum()
    if not 0.5 < share < 1:
        return sample_weight
    return sample_weight * (0.5 / np.array([1 - share, share])).take(common)


def ranks(y: Floats, sample_weight: Floats | None) -> Floats:
    """Mid-ranks, scaled so that without ties their standard deviation is one."""
    levels = np.unique(y, return_inverse=True)[1]
    sizes = np.bincount(levels, sample_weight)
    return (np.cumsum(sizes) - sizes / 2)[levels] * (np.sqrt(12) / sizes.sum())
