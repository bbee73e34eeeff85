"""Regressing columns on the dummies of several factors, which are never formed."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from scipy import sparse

from simstat._core import passes
from simstat._types import Floats, Ints
from simstat.sums.moments import ALIAS_TOLERANCE
from simstat.sums.rows import Block

# Conjugate gradients stop once they leave this share of a column's explained sum of squares.
_TOLERANCE = 1e-20
# They need no more steps than levels in exact arithmetic, and a few times that with rounding.
_STEPS_PER_LEVEL = 5
# A constant can pass from one factor to another. This share of each level's weight settles where
# it goes. It is above the rounding in a level's sums, and too little to show in a fitted value.
_RIDGE = 1e-10


class Absorbed:
    """The weighted normal equations of the factors' dummies.

    The factor with the most levels is eliminated exactly, and conjugate gradients solve for the
    others. They take a step or two in a balanced panel.
    """

    def __init__(self, levels: Ints, sizes: tuple[int, ...], weights: Floats) -> None:
        """``levels`` has a column for each factor, and counts on from one factor to the next."""
        self.levels, self.weights, self.starts = levels, weights, np.cumsum([0, *sizes])
        # A level that a resample has left empty gets no effect.
        self.totals = self.by_level(weights) + 1e-300
        self.largest = int(np.argmax(sizes))
        self.first = slice(*self.starts[self.largest : self.largest + 2])
        self.others = np.delete(np.arange(len(self.totals)), self.first)

    def by_level(self, values: Floats) -> Floats:
        ways = self.levels.shape[1]
        return np.bincount(self.levels.ravel(), values.repeat(ways), self.starts[-1])

    def products(self, blocks: Iterable[tuple[Block, Floats]]) -> Floats:
        """Of the dummies with columns, which are given for each block of the rows."""
        totals = None
        for block, columns in blocks:
            totals = np.zeros((len(self.totals), columns.shape[1])) if totals is None else totals
            weights, values = self.weights[block.rows], np.ascontiguousarray(columns)
            passes.add_by_level(self.levels[block.rows], weights, values, totals)
        assert totals is not None
        return totals

    def solve(self, products: Floats) -> Floats:
        """The dummies' coefficients, less the weighted mean within each factor.

        What is left of a column therefore keeps its mean, and a constant stays as it is.
        """
        first, others, totals = self.first, self.others, self.totals[:, None]
        coef = products / totals
        if len(others):
            cross, reduced = self._reduced
            limit = _TOLERANCE * np.einsum("ij,ij->j", products, coef)
            target = products[others] - cross.T @ coef[first]
            coef[others] = _conjugate_gradients(reduced, target, totals[others], limit)
            coef[first] -= cross @ coef[others] / totals[first]
        for way in map(slice, self.starts, self.starts[1:]):
            coef[way] -= self.totals[way] @ coef[way] / self.totals[way].sum()
        return coef

    @cached_property
    def _reduced(self) -> tuple[sparse.csr_array, Callable[[Floats], Floats]]:
        """The largest factor's products with the others, and their equations once it is gone."""
        start, size = self.starts[self.largest], len(self.totals) - len(self.others)
        others = np.delete(self.levels, self.largest, axis=1)
        others -= size * (others > start)
        totals, (n, ways) = self.totals[self.others], others.shape
        weights, largest = self.weights.repeat(ways), self.levels[:, self.largest] - start
        cross = sparse.csr_array(
            (weights, (largest.repeat(ways), others.ravel())), (size, len(totals))
        )
        own = sparse.diags_array(totals * (_RIDGE + (ways == 1)))
        if ways > 1:
            layout = (others.ravel(), np.arange(0, n * ways + 1, ways))
            dummies = sparse.csr_array((np.sqrt(weights), *layout), (n, len(totals)))
            own = own + dummies.T @ dummies
        shares = sparse.diags_array(1 / self.totals[self.first]) @ cross
        if len(totals) ** 2 <= cross.nnz:
            return cross, (own - cross.T @ shares).toarray().__matmul__
        return cross, lambda coef: own @ coef - cross.T @ (shares @ coef)


def fitted(coef: Floats, levels: Ints) -> Floats:
    """The sum of each row's effects, for one vector of them or several columns."""
    return sum((coef.take(way, axis=0) for way in levels.T[1:]), coef.take(levels[:, 0], axis=0))


def within(
    table: Floats, levels: Ints, sizes: tuple[int, ...], sample_weight: Floats | None
) -> Floats:
    """What the factors, if any, leave of each column. One that they absorb becomes exactly zero."""
    if not sizes:
        return table
    weights = np.ones(len(table)) if sample_weight is None else sample_weight
    table, products = table - table[0], np.zeros((sum(sizes), table.shape[1]))
    table = np.ascontiguousarray(table - weights @ table / weights.sum())
    passes.add_by_level(levels, weights, table, products)
    left = table - fitted(Absorbed(levels, sizes, weights).solve(products), levels)
    return left * (weights @ left**2 > ALIAS_TOLERANCE * (weights @ table**2))


def _conjugate_gradients(
    product: Callable[[Floats], Floats], target: Floats, diagonal: Floats, limit: Floats
) -> Floats:
    """For all the columns of ``target`` at once, which SciPy's cannot do."""
    solution, residual = np.zeros_like(target), target
    direction, previous = np.zeros_like(target), np.ones(len(limit))
    for _ in range(_STEPS_PER_LEVEL * len(target) + 1):
        scaled = residual / diagonal
        size = np.einsum("ij,ij->j", residual, scaled)
        if not (active := size > limit).any():
            break
        direction = (scaled + direction * size / previous) * active
        moved = product(direction)
        curvature = np.einsum("ij,ij->j", direction, moved)
        # Without curvature only rounding is left.
        limit = np.where(curvature > 0, limit, np.inf)
        length = np.divide(size, curvature, out=np.zeros_like(size), where=curvature > 0)
        solution += length * direction
        residual, previous = residual - length * moved, np.where(active, size, 1)
    return solution
