"""Nonlinear terms in the predictors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from simstat._types import Bools, Floats, Ints

# A term is a product of at most this many hinges.
_DEGREE = 3


class Hinge(NamedTuple):
    """``max(source - knot, 0)``; without a knot the source; as a step, ``source > knot``."""

    source: int
    knot: float = -np.inf
    step: bool = False


_ABSENT = [Hinge(-1)] * _DEGREE


@dataclass(frozen=True)
class Expansion:
    """A basis expansion whose terms are products of hinges, in order of degree.

    The *sources* of the hinges are the standardised predictors, and then linear indexes of them.
    Arrays of values hold a term or a source in each row, and an observation in each column.
    """

    #: Each index's coefficients on the predictors.
    indexes: Floats
    #: The fields of each term's three hinges. An absent hinge has the source -1.
    sources: Ints
    knots: Floats
    steps: Bools
    #: An index of which many of the others are multiples, but for one predictor; or zeros.
    common: Floats

    @classmethod
    def of(
        cls, indexes: Floats, terms: Sequence[list[Hinge]], common: Floats | None = None
    ) -> Expansion:
        padded = (term + _ABSENT[len(term) :] for term in sorted(terms, key=len))
        fields = np.fromiter(chain.from_iterable(chain.from_iterable(padded)), float)
        sources, knots, steps = fields.reshape(-1, _DEGREE, len(Hinge._fields)).transpose(2, 0, 1)
        common = np.zeros(indexes.shape[1]) if common is None else common
        return cls(indexes, sources.astype(np.intp), knots, steps > 0, common)

    def __len__(self) -> int:
        return len(self.sources)

    def involves(self) -> Bools:
        """For each term and predictor, whether the one depends on the other."""
        d = self.indexes.shape[1]
        found = np.zeros((len(self), d), dtype=bool)
        for sources in self.sources.T:
            plain, indexed = np.flatnonzero((sources >= 0) & (sources < d)), sources >= d
            found[plain, sources[plain]] = True
            found[indexed] |= self.indexes[sources[indexed] - d] != 0
        return found

    def take(self, terms: Ints) -> Expansion:
        """The expansion of ``terms``, which must stay in order of degree."""
        d, sources = self.indexes.shape[1], self.sources[terms]
        used = np.unique(sources[sources >= d])
        renumbered = np.where(sources >= d, d + np.searchsorted(used, sources), sources)
        hinges = renumbered, self.knots[terms], self.steps[terms]
        return Expansion(self.indexes[used - d], *hinges, self.common)

    def join(self, other: Expansion) -> tuple[Expansion, Ints]:
        """Both expansions as one, and each term's position in this one followed by the other."""
        d = self.indexes.shape[1]
        later = np.where(other.sources >= d, other.sources + len(self.indexes), other.sources)
        both = Expansion(
            np.vstack([self.indexes, other.indexes]),
            np.vstack([self.sources, later]),
            np.vstack([self.knots, other.knots]),
            np.vstack([self.steps, other.steps]),
            self.common,
        )
        order = np.argsort((both.sources >= 0).sum(axis=1), kind="stable")
        return both.take(order), order

    def widen(self, columns: Ints, d: int) -> Expansion:
        """The same terms, when these predictors are the ``columns`` among ``d``."""
        indexes, common = np.zeros((len(self.indexes), d)), np.zeros(d)
        indexes[:, columns], common[columns] = self.indexes, self.common
        numbers = np.concatenate([columns, d + np.arange(len(indexes)), [-1]])
        return replace(self, indexes=indexes, sources=numbers[self.sources], common=common)
