"""The values of an expansion's terms in the rows, and the sums of their products."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from simstat._core import hinges
from simstat._types import Floats, Ints
from simstat.directions.expansion import Expansion
from simstat.sums.rows import Chunk

# The kernels get this many rows at a time: a whole number of their strips, and enough to make
# nothing of the cost of a call.
_BLOCK_ROWS = 8960
# An index is the common one, less a predictor, if it differs from that by this share: rounding.
_SAME_INDEX = 1e-14


class Standardised(NamedTuple):
    """Some of a chunk's columns. The centres and scales are theirs, and then the response's."""

    columns: Ints
    centre: Floats
    scale: Floats
    #: Only the rows count whose standardised predictors lie within these.
    low: Floats | None = None
    high: Floats | None = None

    @classmethod
    def already(cls, d: int) -> Standardised:
        return cls(np.arange(d), np.zeros(d + 1), np.ones(d + 1))

    def strips(self, chunk: Chunk, terms: Terms) -> Iterator[tuple[slice, hinges.Strips]]:
        for start in range(0, len(chunk.y), _BLOCK_ROWS):
            rows = slice(start, min(start + _BLOCK_ROWS, len(chunk.y)))
            weights, counts = (v if v is None else v[rows] for v in (chunk.weights, chunk.counts))
            yield rows, hinges.Strips(chunk.X[rows], chunk.y[rows], weights, counts, self, terms)


class Terms:
    """An expansion made ready for many blocks. Term t is the table's term ``places[t]``."""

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
        self.without, self.gain = missing[derived].argmax(axis=1), gain[derived]
        self.matrix = np.vstack([common, indexes[~derived]], dtype=dtype)
        # The kernels' inputs are the derived indexes, then the others, then the predictors.
        order = np.argsort(np.argsort(~derived, kind="stable"))
        inputs = np.concatenate([len(order) + np.arange(d), order, [-1]])
        self.sources, self.knots, self.steps = (
            np.ascontiguousarray(part)
            for part in (inputs[expansion.sources], expansion.knots, expansion.steps.view(np.uint8))
        )
        self.places = places


def evaluate(expansion: Expansion, Z: Floats) -> Floats:
    """The predictors, and then the terms."""
    terms, rows = Terms(expansion, np.arange(len(expansion))), Chunk(Z[0], Z.T)
    parts = [strips.terms() for _, strips in Standardised.already(len(Z)).strips(rows, terms)]
    return np.vstack([Z, np.hstack(parts)])


def products(
    chunk: Chunk,
    standardised: Standardised,
    expansion: Expansion,
    owner: Ints,
    dtype: type[Any] = np.float64,
) -> tuple[Floats, float]:
    """Weighted sums of the products of the predictors, the terms, the response and a constant.

    ``owner`` gives, for each term, the one predictor that uses it, or -1. No regression holds two
    terms of different owners, so their product is NaN. Also gives the observations that count.
    """
    d, order = len(standardised.columns), np.argsort(owner, kind="stable")
    # The kernel's table holds the predictors, the constant, the response, and the terms by owner.
    places, owners = np.argsort(order), np.concatenate([np.full(d + 2, -1), owner[order]])
    shared, starts = int(np.searchsorted(owners, 0)), np.searchsorted(owners, owners)
    sums, terms = np.zeros((len(owners),) * 2), Terms(expansion, places, dtype)
    parts = standardised.strips(chunk, terms)
    nobs = sum(strips.add_products(shared, starts, sums) for _, strips in parts)
    np.copyto(sums[shared:, shared:], np.nan, where=owners[shared:, None] != owners[shared:])
    sums = np.where(np.tri(len(sums), dtype=bool), sums, sums.T)
    places = np.concatenate([np.arange(d), d + 2 + places, [d + 1, d]])
    return sums.take(places, 0).take(places, 1), nobs


def mean_and_cov(sums: Floats) -> tuple[Floats, Floats]:
    """From the summed products of some variables and, last, a constant."""
    mean = sums[-1, :-1] / sums[-1, -1]
    return mean, sums[:-1, :-1] / sums[-1, -1] - np.outer(mean, mean)
