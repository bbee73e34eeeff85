"""Nonlinear terms in the predictors, and their values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simstat._types import Bools, Floats, Ints


class Factor(NamedTuple):
    """A source; or its excess over a knot; or, as a step, whether it exceeds the knot."""

    source: int
    knot: float = -np.inf
    step: bool = False


@dataclass(frozen=True)
class Basis:
    """Products of up to three factors, those with fewer factors first.

    The *sources* of the factors are the standardised predictors, and then linear indexes of them.
    Arrays of values hold a term or a source in each row, and an observation in each column.
    """

    #: Each index's coefficients on the predictors.
    indexes: Floats
    #: The fields of each term's three factors. An absent factor has the source -1.
    sources: Ints
    knots: Floats
    steps: Bools

    @classmethod
    def of(cls, indexes: Floats, terms: Sequence[list[Factor]]) -> Basis:
        padded = [term + [Factor(-1)] * (3 - len(term)) for term in sorted(terms, key=len)]
        fields = np.array([x for term in padded for factor in term for x in factor], dtype=float)
        sources, knots, steps = fields.reshape(-1, 3, 3).transpose(2, 0, 1)
        return cls(indexes, sources.astype(np.intp), knots, steps > 0)

    def __len__(self) -> int:
        return len(self.sources)

    def evaluate(self, Z: Floats, out: Floats) -> None:
        values = np.vstack([Z, self.indexes @ Z]) if len(self.indexes) else Z
        for slot, (start, cut, knots, floors, steps) in enumerate(self._slots):
            sources = self.sources[start:, slot]
            factor = np.take(values, sources, axis=0, out=None if slot else out, mode="clip")
            factor[:cut] -= knots
            np.maximum(factor[:cut], floors, out=factor[:cut])
            factor[steps] = factor[steps] > 0
            if slot:
                out[start:] *= factor

    @cached_property
    def _slots(self) -> list[tuple[int, int, Floats, Floats, Ints]]:
        """For each factor: the first term to have it, and how to cut it as far as any is cut."""
        slots = []
        for slot, start in enumerate((self.sources < 0).sum(axis=0)):
            knots = self.knots[start:, slot]
            cut = np.flatnonzero(np.isfinite(knots)).max(initial=-1) + 1
            knots, steps = knots[:cut, None], np.flatnonzero(self.steps[start:, slot])
            hinged = np.isfinite(knots)
            slots.append(
                (start, cut, np.where(hinged, knots, 0), np.where(hinged, 0, knots), steps)
            )
        return slots

    def involves(self) -> Bools:
        """For each term and predictor, whether the one depends on the other."""
        d = self.indexes.shape[1]
        found = np.zeros((len(self), d), dtype=bool)
        for sources in self.sources.T:
            plain, indexed = np.flatnonzero((sources >= 0) & (sources < d)), sources >= d
            found[plain, sources[plain]] = True
            found[indexed] |= self.indexes[sources[indexed] - d] != 0
        return found

    def take(self, terms: Ints) -> Basis:
        """The basis of ``terms``, which must keep those with fewer factors first."""
        d, sources = self.indexes.shape[1], self.sources[terms]
        used = np.unique(sources[sources >= d])
        renumbered = np.where(sources >= d, d + np.searchsorted(used, sources), sources)
        return Basis(self.indexes[used - d], renumbered, self.knots[terms], self.steps[terms])

    def join(self, other: Basis) -> tuple[Basis, Ints]:
        """Both bases as one, and where its terms stood in this one followed by the other."""
        d = self.indexes.shape[1]
        later = np.where(other.sources >= d, other.sources + len(self.indexes), other.sources)
        both = Basis(
            np.vstack([self.indexes, other.indexes]),
            np.vstack([self.sources, later]),
            np.vstack([self.knots, other.knots]),
            np.vstack([self.steps, other.steps]),
        )
        order = np.argsort((both.sources >= 0).sum(axis=1), kind="stable")
        return both.take(order), order

    def widen(self, columns: Ints, d: int) -> Basis:
        """The same terms, when this basis's predictors are the ``columns`` among ``d``."""
        indexes = np.zeros((len(self.indexes), d))
        indexes[:, columns] = self.indexes
        numbers = np.concatenate([columns, d + np.arange(len(indexes)), [-1]])
        return replace(self, indexes=indexes, sources=numbers[self.sources])
