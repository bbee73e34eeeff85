"""Sums over rows that come out the same whether the rows are in one piece or in many."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from simstat._types import Floats, Ints
from simstat.sums import moments
from simstat.sums.sandwich import Covariance, Meat

#: What a pass over a chunk returns. Those of consecutive chunks are joined by ``+``, item by item.
Sums = tuple[Any, ...]


class Rows(Protocol):
    def total(self, summarize: Callable[[Chunk], Sums]) -> Sums:
        """Apply ``summarize`` to every chunk, and add up the results in row order."""


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows held in memory."""

    y: Floats
    X: Floats
    #: Sampling weights on any scale, and how many observations each row stands for.
    weights: Floats | None = None
    counts: Floats | None = None
    groups: tuple[Ints, ...] = ()

    def total(self, summarize: Callable[[Chunk], Sums]) -> Sums:
        return summarize(self)

    def blocks(self, width: int) -> Iterator[Block]:
        """The rows, in pieces small enough to hold ``width`` numbers for each."""
        for rows in moments.blocks(len(self.y), width):
            ones = np.ones(rows.stop - rows.start)
            weights = ones if self.weights is None else self.weights[rows]
            counts = ones if self.counts is None else self.counts[rows]
            yield Block(rows, self.y[rows], self.X[rows], weights, counts)

    def meat(self, covariance: Covariance, width: int) -> Meat:
        return Meat(replace(covariance, groups=self.groups), self.counts, width)


@dataclass(frozen=True)
class Block:
    rows: slice
    y: Floats
    X: Floats
    weights: Floats
    counts: Floats

    @property
    def sample_weight(self) -> Floats:
        return self.weights * self.counts


@dataclass(frozen=True)
class Moments:
    """The weighted means and covariances of some columns, joined by ``+``."""

    total_weight: float = 0.0
    mean: Any = 0.0
    cov: Any = 0.0

    def __add__(self, other: Moments) -> Moments:
        if not (self.total_weight and other.total_weight):
            return self if self.total_weight else other
        total_weight = self.total_weight + other.total_weight
        share, step = other.total_weight / total_weight, other.mean - self.mean
        cov = (1 - share) * self.cov + share * other.cov
        cov += np.outer(share * (1 - share) * step, step)
        return Moments(total_weight, self.mean + share * step, cov)
