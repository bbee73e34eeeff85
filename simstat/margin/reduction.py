"""Coordinates for wide or sparse rows. The margin problem sees X only through inner products."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from simstat._types import Floats, Matrix
from simstat.margin.problem import real_array

# The most entries that the coordinates, or the Gram matrix behind them, may have: 200 MB.
MAX_ENTRIES = 25_000_000
# A Gram matrix keeps half the digits of its columns, so only those whose norms are within this
# factor of each other share one.
BAND = 1e3
EPS = np.finfo(float).eps
# Rounding in a Gram matrix is about EPS for each row, and counts as at least this many rows'.
GRAM_ROUNDING = 100
# A pivot of a QR factorisation below this share of the first is rounding.
QR_ROUNDING = 16 * EPS


@dataclass(frozen=True)
class RowSpace:
    """The rows of X in an orthonormal basis of their span.

    Attributes
    ----------
    coordinates : ndarray of shape (n, rank)
        Rows with the same inner products as those of X. One column of zeros if X is zero.
    lift : callable
        Maps v to the shortest w with ``X @ w == coordinates @ v``, which has the norm of v.
    """

    coordinates: Floats
    lift: Callable[[Floats], Floats]


def row_space(X: Matrix) -> RowSpace:
    """Reduce an n by d matrix, dense or SciPy sparse, to as many columns as its rank.

    Examples
    --------
    >>> row_space([[3.0, 0.0, 4.0], [6.0, 0.0, 8.0]]).coordinates.shape
    (2, 1)
    """
    X = real_array(X, "X", 2)
    n, d = X.shape
    if n * min(n, d) > MAX_ENTRIES:
        raise ValueError(
            f"a wide or sparse X must have rows * min(rows, columns) at most {MAX_ENTRIES:,}, "
            f"but has shape {X.shape}; use a subsample or fewer columns"
        )
    if sparse.issparse(X):
        X = sparse.csc_array(X)
        norms = np.sqrt(X.multiply(X).sum(axis=0))
    else:
        norms = np.sqrt(np.einsum("ij,ij->j", X, X))
    if not np.isfinite(norms).all():
        raise ValueError("X is too large to square; rescale it")
    used = np.flatnonzero(norms)
    if not len(used):
        return RowSpace(np.zeros((n, 1)), lambda v: np.zeros(d))
    level = (np.log(norms.max()) - np.log(norms[used])) // np.log(BAND)
    bands = [used[level == k] for k in np.unique(level)]
    parts = [_by_gram(X if len(band) == d else X[:, band]) for band in bands]
    ends = np.cumsum([part.coordinates.shape[1] for part in parts])
    whole = _by_qr(np.hstack([part.coordinates for part in parts]))

    def lift(v: Floats) -> Floats:
        w = np.zeros(d)
        for band, part, piece in zip(bands, parts, np.split(whole.lift(v), ends[:-1]), strict=True):
            w[band] = part.lift(piece)
        return w

    return RowSpace(whole.coordinates, lift)


def _by_gram(X: Matrix) -> RowSpace:
    """A pivoted Cholesky factor of X X', unless X is the smaller matrix."""
    n, d = X.shape
    if d <= n:
        return RowSpace(X.toarray() if sparse.issparse(X) else X, lambda v: v)
    gram = (X @ X.T).toarray() if sparse.issparse(X) else X @ X.T
    # With a unit diagonal, each row's dependence on the others is judged on its own scale.
    length = np.sqrt(gram.diagonal())
    length[length == 0] = 1
    gram /= length
    gram /= length[:, None]
    factor, pivots, rank, _ = linalg.lapack.dpstrf(gram, lower=True, tol=(n + GRAM_ROUNDING) * EPS)
    pivots -= 1
    factor = np.tril(factor[:, :rank]) * length[pivots, None]

    def lift(v: Floats) -> Floats:
        combination = np.zeros(n)
        combination[pivots[:rank]] = linalg.solve_triangular(factor[:rank], v, "T", lower=True)
        return combination @ X

    return RowSpace(factor[pivots.argsort()], lift)


def _by_qr(X: Floats) -> RowSpace:
    """A pivoted QR factorisation of X', which keeps small columns beside large ones."""
    Q, R, _ = linalg.qr(X.T, mode="economic", pivoting=True)
    diagonal = np.abs(R.diagonal())
    Q = Q[:, diagonal > QR_ROUNDING * diagonal[0]]
    return RowSpace(X @ Q, lambda v: Q @ v)
