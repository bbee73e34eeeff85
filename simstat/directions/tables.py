"""The values of an expansion's terms, a block of rows at a time, and the sums of their products."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from simstat._core import hinges
from simstat._types import Floats, Ints
from simstat.directions.expansion import Expansion

# A block's table stays in a core's second-level cache with this many cells, but matrix products
# slow down with fewer than this many rows.
_BLOCK_CELLS, _MIN_BLOCK_ROWS = 1 << 17, 2048
# The kernels take this many rows at once. A block has an odd number of strips, so that the
# table's rows do not compete for the same sets of the cache.
_STRIP = 32
# An index is the common one, less a predictor, if it differs from that by this share: rounding.
_SAME_INDEX = 1e-14


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Split the rows for a table of ``width`` variables."""
    step = (max(_BLOCK_CELLS // width, _MIN_BLOCK_ROWS) // _STRIP | 1) * _STRIP
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def transpose(X: Floats, columns: Ints, centre: Floats, scale: Floats, table: Floats) -> None:
    """Put these columns of X, standardised, in the table's first rows."""
    unbounded = np.full(len(columns), np.inf)
    hinges.standardise(X, columns, centre, scale, -unbounded, unbounded, table)


class Terms:
    """An expansion made ready for many blocks. Term t goes to row ``places[t]`` of a table."""

    def __init__(self, expansion: Expansion, places: Ints, dtype: type[Any] = np.float64) -> None:
        indexes, common = expansion.indexes, expansion.common
        d = len(common)
        # Most indexes are multiples of the common one less a predictor, and need no product with Z.
        missing = (indexes == 0) & (common != 0)
        part = np.where(missing, 0, common)
        size = np.einsum("ij,ij->i", part, part)
        gain = np.divide(indexes @ common, size, out=np.zeros(len(size)), where=size > 0)
        same = np.abs(indexes - gain[:, None] * part) <= _SAME_INDEX * np.abs(indexes)
        derived = same.all(axis=1) & (missing.sum(axis=1) == 1)
        self.without, self.gain = missing[derived].argmax(axis=1), gain[derived].astype(dtype)
        self.common, self.others = common.astype(dtype), indexes[~derived].astype(dtype)
        self.coef = self.common[self.without]
        # The inputs are the predictors, then the derived indexes, then the others.
        order = np.argsort(np.argsort(~derived, kind="stable"))
        sources = np.concatenate([np.arange(d), d + order, [-1]])[expansion.sources]
        self.hinges = sources, expansion.knots.astype(dtype), expansion.steps.view(np.uint8), places
        self.inputs = d + len(indexes)

    def fill(self, inputs: Floats, table: Floats) -> None:
        """``inputs`` has ``self.inputs`` rows, of which the first hold the predictors."""
        Z, indexes = inputs[: len(self.common)], inputs[len(self.common) :]
        if len(self.without):
            hinges.leave_out(self.common @ Z, Z, self.without, self.coef, self.gain, indexes)
        np.matmul(self.others, Z, out=indexes[len(self.without) :])
        hinges.fill_terms(inputs, *self.hinges, table)


def evaluate(expansion: Expansion, Z: Floats) -> Floats:
    """The predictors, and then the terms."""
    terms = Terms(expansion, len(Z) + np.arange(len(expansion)))
    inputs, table = (np.empty((k, Z.shape[1])) for k in (terms.inputs, len(Z) + len(expansion)))
    inputs[: len(Z)] = table[: len(Z)] = Z
    terms.fill(inputs, table)
    return table


class Products:
    """Weighted sums of the products of the predictors, the terms, the response and a constant.

    ``owner`` gives, for each term, the one predictor that uses it, or -1. No regression holds two
    terms of different owners, so their product is not summed.
    """

    def __init__(self, expansion: Expansion, owner: Ints, dtype: type[Any] = np.float64) -> None:
        d, count = len(expansion.common), len(owner)
        # The table holds the shared terms, the response, the constant, the predictors, and then
        # the owned terms. The indexes stand apart, so the predictors are copied from among them.
        order = np.argsort(owner, kind="stable")
        self.d, self.response = d, int((owner < 0).sum())
        self.shared, self.width = self.response + 2 + d, count + 2 + d
        places = np.argsort(order) + np.where(owner < 0, 0, 2 + d)
        self.terms = Terms(expansion, places, dtype)
        self.places = np.r_[self.shared - d : self.shared, places, self.response, self.response + 1]
        owners = owner[order[self.response :]]
        first, second = np.nonzero(np.triu(owners[:, None] == owners))
        self.pairs = first + self.shared, second + self.shared
        self.among_shared = np.zeros((self.shared, self.shared))
        self.across = np.zeros((self.width - self.shared, self.shared))
        self.among_owned = np.zeros(len(first))

    def add(self, inputs: Floats, y: Floats, weights: Floats) -> None:
        """Add a block, whose predictors are in the first rows of ``inputs``."""
        table = np.empty((self.width, len(y)), inputs.dtype)
        shared, owned = table[: self.shared], table[self.shared :]
        table[self.response], table[self.response + 1] = y, 1
        shared[self.response + 2 :] = inputs[: self.d]
        self.terms.fill(inputs, table)
        if weights.min() != 1 or weights.max() != 1:
            table *= np.sqrt(weights).astype(table.dtype)
        self.among_shared += shared @ shared.T
        self.across += owned @ shared.T
        hinges.add_products(table, *self.pairs, self.among_owned)

    def total(self) -> Floats:
        """The sums, in the order of the class's description; NaN for those that were not taken."""
        sums, k = np.full((self.width, self.width), np.nan), self.shared
        sums[:k, :k], sums[k:, :k], sums[:k, k:] = self.among_shared, self.across, self.across.T
        sums[self.pairs] = sums[self.pairs[::-1]] = self.among_owned
        return sums.take(self.places, 0).take(self.places, 1)


def mean_and_cov(sums: Floats) -> tuple[Floats, Floats]:
    """From the summed products of some variables and, last, a constant."""
    mean = sums[-1, :-1] / sums[-1, -1]
    return mean, sums[:-1, :-1] / sums[-1, -1] - np.outer(mean, mean)
