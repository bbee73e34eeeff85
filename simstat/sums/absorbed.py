"""Regressing columns on the dummies of several factors, which are never formed."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from scipy import sparse

from simstat._core import passes
from simstat._types import Floats, Ints, Matrix
from simstat.sums import moments, ordering
from simstat.sums.moments import ALIAS_TOLERANCE
from simstat.sums.rows import Block

# Conjugate gradients stop once they leave this share of a column's explained sum of squares.
_TOLERANCE = 1e-20
# They need no more steps than levels in exact arithmetic, and a few times that with rounding.
_STEPS_PER_LEVEL = 5
# A constant can pass from one factor to another. This share of each level's weight settles where
# it goes. It is above the rounding in a level's sums, and too little to show in a fitted value.
_RIDGE = 1e-10
# The largest factor's products with the others are held dense if this share of them are not zero.
_DENSE_SHARE = 0.25


class Factors:
    """The rows' levels. There is a column for each factor, which counts on from the last one."""

    def __init__(self, levels: Ints, sizes: tuple[int, ...]) -> None:
        self.levels, self.starts = levels, np.cumsum([0, *sizes])
        self.largest = int(np.argmax(sizes))
        self.first = slice(*self.starts[self.largest : self.largest + 2])
        self.others = np.delete(np.arange(self.starts[-1]), self.first)

    @cached_property
    def other_levels(self) -> Ints:
        """The levels of all but the largest factor, as positions in ``others``."""
        levels = np.delete(self.levels, self.largest, axis=1)
        return levels - (self.first.stop - self.first.start) * (levels > self.first.start)

    @cached_property
    def _pairs(self) -> tuple[Ints, Ints, Ints]:
        """Each row's pairs of the largest factor with another, and their places in CSR form."""
        width, own = len(self.others), self.levels[:, [self.largest]] - self.first.start
        cells, pairs = ordering.compact((own * width + self.other_levels).ravel())
        pointers = cells.searchsorted(width * np.arange(self.first.stop - self.first.start + 1))
        return pairs.reshape(len(own), -1), cells % width, pointers

    def cross(self, weights: Floats) -> Matrix:
        """The weighted products of the largest factor's dummies with the others'."""
        pairs, columns, pointers = self._pairs
        shape, sums = (len(pointers) - 1, len(self.others)), by_level(pairs, weights, len(columns))
        table = sparse.csr_array((sums, columns, pointers), shape)
        return table.toarray() if len(sums) >= _DENSE_SHARE * shape[0] * shape[1] else table


class Absorbed:
    """The weighted normal equations of the factors' dummies.

    The factor with the most levels is eliminated exactly, and conjugate gradients solve for the
    others. They take a step or two in a balanced panel.
    """

    def __init__(self, factors: Factors, weights: Floats) -> None:
        self.factors, self.levels, self.weights = factors, factors.levels, weights
        # A level that a resample has left empty gets no effect.
        self.totals = by_level(self.levels, weights, factors.starts[-1]) + 1e-300

    def products(self, blocks: Iterable[tuple[Block, Floats]]) -> Floats:
        """Of the dummies with columns, which are given for each block of the rows."""
        totals = None
        for block, columns in blocks:
            totals = np.zeros((len(self.totals), columns.shape[1])) if totals is None else totals
            passes.add_by_level(self.levels[block.rows], self.weights[block.rows], columns, totals)
        assert totals is not None
        return totals

    def solve(self, products: Floats) -> Floats:
        """The dummies' coefficients, less the weighted mean within each factor.

        What is left of a column therefore keeps its mean, and a constant stays as it is. They are
        written over ``products``, which for many columns are costly to hold twice.
        """
        (first, others, starts), coef = self._parts, products
        if len(others):
            sizes = np.einsum("i,ij,ij->j", 1 / self.totals, products, products)
            solved = self._other_coefficients(products, sizes)[1]
        coef /= self.totals[:, None]
        if len(others):
            coef[others], own = solved, coef[first]
            for rows in moments.blocks(*own.shape):
                own[rows] -= self._reduced[0][rows] @ solved
        for way in map(slice, starts, starts[1:]):
            coef[way] -= self.totals[way] @ coef[way] / self.totals[way].sum()
        return coef

    def explained(self, products: Floats) -> Floats:
        """``products.T @ solve(products)``, with less work."""
        first, others, _ = self._parts
        own, totals, width = products[first], self.totals[first], products.shape[1]
        gram, total = np.zeros((width, width)), np.zeros(width)
        for rows in moments.blocks(*own.shape):
            root = np.sqrt(totals[rows])
            scaled = own[rows] / root[:, None]
            gram, total = gram + scaled.T @ scaled, total + root @ scaled
        if len(others):
            sizes = np.diagonal(gram) + (1 / self.totals[others]) @ products[others] ** 2
            target, coef = self._other_coefficients(products, sizes)
            gram += (target.T @ coef + coef.T @ target) / 2
        return gram - np.outer(total, total) / totals.sum()

    @property
    def _parts(self) -> tuple[slice, Ints, Ints]:
        return self.factors.first, self.factors.others, self.factors.starts

    def _other_coefficients(self, products: Floats, sizes: Floats) -> tuple[Floats, Floats]:
        """Their products once the largest factor is gone, and their solution.

        ``sizes`` are the columns' explained sums of squares, roughly.
        """
        (first, others, _), (shares, reduced) = self._parts, self._reduced
        target, diagonal = products[others] - shares.T @ products[first], self.totals[others, None]
        return target, _conjugate_gradients(reduced, target, diagonal, _TOLERANCE * sizes)

    @cached_property
    def _reduced(self) -> tuple[Matrix, Callable[[Floats], Floats]]:
        """The other dummies' means within the largest factor, and their equations without it."""
        first, others, _ = self._parts
        levels, totals = self.factors.other_levels, self.totals[others]
        (n, ways), cross = levels.shape, self.factors.cross(self.weights)
        own = sparse.diags_array(totals * (_RIDGE + (ways == 1)))
        if ways > 1:
            layout = (levels.ravel(), np.arange(0, n * ways + 1, ways))
            dummies = sparse.csr_array(
                (np.sqrt(self.weights).repeat(ways), *layout), (n, len(totals))
            )
            own = own + dummies.T @ dummies
        shares = sparse.diags_array(1 / self.totals[first]) @ cross
        if len(totals) ** 2 <= cross.size:
            return shares, np.asarray(own.toarray() - cross.T @ shares).__matmul__
        return shares, lambda coef: own @ coef - cross.T @ (shares @ coef)


def by_level(levels: Ints, values: Floats, size: int) -> Floats:
    totals = np.zeros((size, 1))
    passes.add_by_level(levels, values, None, totals)
    return totals[:, 0]


def fitted(coef: Floats, levels: Ints) -> Floats:
    """The sum of each row's effects, for one vector of them or several columns."""
    values = np.zeros((len(levels), *coef.shape[1:]))
    passes.add_from_levels(levels, 1, coef, values)
    return values


def within(table: Floats, effects: Absorbed) -> Floats:
    """What the factors leave of each column. One that they absorb becomes exactly zero."""
    levels, weights = effects.levels, effects.weights
    # With a value from the data taken out, a constant column is exactly zero.
    table = np.subtract(table, table[0], order="C")
    before = moments.covariance(table, weights)
    table -= before[0]
    products = np.zeros((len(effects.totals), table.shape[1]))
    passes.add_by_level(levels, weights, table, products)
    passes.add_from_levels(levels, -1, effects.solve(products), table)
    after = moments.covariance(table, weights)
    table[:, after[1].diagonal() <= ALIAS_TOLERANCE * before[1].diagonal()] = 0
    return table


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
