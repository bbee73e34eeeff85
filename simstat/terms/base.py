"""What a fit needs to know about a kind of term, and the terms of one side of the link."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from simstat._types import Bools, Floats, Ints
from simstat.sums import moments


@dataclass(frozen=True)
class Term:
    """A block of parameters, in which the term's value is linear; see docs/architecture.md.

    Its first parameters are the slopes of its design columns, one each. Any others are penalised.
    """

    #: Whether it has a penalty, a shape and tests of its own.
    curved: ClassVar[bool] = False
    #: The design's columns that it reads.
    columns: Ints

    @property
    def size(self) -> int:
        return len(self.columns) + len(self.roughness)

    @property
    def roughness(self) -> Floats:
        """The penalty on the square of each parameter after the slopes, up to a common factor."""
        return np.empty(0)

    @property
    def constraints(self) -> Floats:
        """Rows whose products with the parameters must not be negative."""
        return np.empty((0, self.size))

    def matrix(self, values: Floats) -> Floats:
        """The Jacobian in the parameters, for these ``values`` of the term's columns."""
        raise NotImplementedError

    def rates(self, values: Floats, rates: Floats) -> Floats:
        """The derivative of :meth:`matrix` as the values move at these ``rates``."""
        raise NotImplementedError

    def value(self, values: Floats, coef: Floats) -> Floats:
        return self.matrix(values) @ coef

    def fitted(self, coef: Floats) -> Self:
        """The term as it is to predict, once its parameters are known."""
        return self


class Move(NamedTuple):
    """A change in a side's matrix: which of its columns, and by how much in one row or in all."""

    positions: Ints
    amounts: Floats


@dataclass(frozen=True)
class Side:
    """The terms in the index, or those outside the link."""

    terms: tuple[Term, ...] = ()

    def __iter__(self) -> Iterator[tuple[Term, slice]]:
        """Each term, with the place of its parameters."""
        start = 0
        for term in self.terms:
            yield term, slice(start, start := start + term.size)

    @property
    def size(self) -> int:
        return sum(term.size for term in self.terms)

    @property
    def slopes(self) -> dict[int, int]:
        """For each of the design's columns on this side, the position of its slope."""
        return {int(j): at.start + k for term, at in self for k, j in enumerate(term.columns)}

    @property
    def bends(self) -> Bools:
        """Which of the parameters are penalised."""
        bends = np.ones(self.size, bool)
        bends[[*self.slopes.values()]] = False
        return bends

    def marked(self, columns: Bools) -> Bools:
        """Which of the parameters belong to the marked columns of the design."""
        parts = [np.resize(columns[term.columns], term.size) for term in self.terms]
        return np.concatenate([np.empty(0, bool), *parts])

    def matrix(self, X: Floats) -> Floats:
        matrix = np.empty((len(X), self.size))
        for rows in moments.blocks(*matrix.shape):
            for term, at in self:
                matrix[rows, at] = term.matrix(X[rows].take(term.columns, axis=1))
        return matrix

    def value(self, X: Floats, coef: Floats) -> Floats:
        return sum(
            (term.value(X[:, term.columns], coef[at]) for term, at in self), np.zeros(len(X))
        )

    def fitted(self, coef: Floats) -> Side:
        return Side(tuple(term.fitted(coef[at]) for term, at in self))

    def move(self, X: Floats, columns: Ints, values: Floats, *, rates: bool) -> Move:
        """How the matrix changes as ``columns`` take these values, or move at these rates."""
        positions, amounts = [np.empty(0, np.intp)], [np.empty((1, 0))]
        for term, at in self:
            _, own, given = np.intersect1d(term.columns, columns, True, return_indices=True)
            if not len(own):
                continue
            old, new = X[:, columns[given]], values[:, given]
            if term.curved:
                own = np.arange(term.size)
            positions.append(at.start + own)
            amounts.append(term.rates(old, new) if rates else term.matrix(new) - term.matrix(old))
        rows = max(map(len, amounts))
        return Move(
            np.concatenate(positions),
            np.hstack([np.broadcast_to(part, (rows, part.shape[1])) for part in amounts]),
        )
