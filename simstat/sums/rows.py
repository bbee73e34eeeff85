"""Sums over rows that come out the same whether the rows are in one piece or in many."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from simstat._types import Floats, Ints, Matrix
from simstat.sums import moments
from simstat.sums.sandwich import Covariance, Meat

#: What a pass over a chunk returns. Those of consecutive chunks are joined by ``+``, item by item.
Sums = tuple[Any, ...]
# A thread's task is at least this many rows, a millisecond's work, and there are at most this
# many tasks. Neither depends on the number of threads, and so neither does any result.
_TASK_ROWS, _MAX_TASKS = 1 << 15, 16
# A sort is shared likewise among this many ranges, whose ends so many keys place well enough.
_RANGES, _KEYS_FOR_CUTS = 4, 1000


class Rows(Protocol):
    def total(self, summarize: Callable[[Chunk], Sums]) -> Sums:
        """Apply ``summarize`` to every chunk, and add up the results in row order."""


class FitRows(Rows, Protocol):
    """Rows that an index can be fitted to."""

    #: Whether they are in memory, so that passes are cheap and the sample is all of them.
    held: ClassVar[bool]

    def map(self, change: Callable[[Chunk], Chunk]) -> FitRows:
        """The same rows, with other values in them."""

    def sample(self) -> Chunk:
        """Rows in memory to take quantiles and starts from: all of them, if they are there."""

    def together(self, *calls: Callable[[], Any]) -> list[Any]:
        """The results of calls that do not depend on one another, and so may share their passes."""


class _Held:
    held: ClassVar[bool] = True

    def together(self, *calls: Callable[[], Any]) -> list[Any]:
        return [call() for call in calls]


def added(parts: Iterable[Sums]) -> Sums:
    return reduce(lambda earlier, later: tuple(map(operator.add, earlier, later)), parts)


def _in_pairs(parts: Iterator[Sums], count: int) -> Sums:
    """Add up the next ``count`` by halves, so that sums which grow are copied only a few times."""
    if count == 1:
        return next(parts)
    return added([_in_pairs(parts, count // 2), _in_pairs(parts, count - count // 2)])


class Beyond(NamedTuple):
    """What rows hold for a model that is more than the link of an index. Each may be None."""

    #: A known part of the working value.
    offset: Any = None
    #: The whitened columns outside the link.
    outside: Any = None
    #: Each row's positions among the absorbed effects, with a column for each way.
    levels: Any = None
    #: The excluded instruments or, once the first stage is fitted, all its whitened regressors.
    instruments: Any = None

    def take(self, rows: slice | np.ndarray) -> Beyond:
        return self if self is NOTHING else Beyond(*(v if v is None else v[rows] for v in self))


NOTHING = Beyond()


@dataclass(frozen=True)
class Chunk(_Held):
    """Consecutive rows held in memory."""

    y: Floats
    X: Matrix
    #: The rows' weights on any scale, and how many observations each row stands for.
    weights: Floats | None = None
    counts: Floats | None = None
    groups: tuple[Ints, ...] = ()
    #: The factor in ``weights`` that is not a sampling weight, if there is one.
    variance_weights: Floats | None = None
    beyond: Beyond = NOTHING
    #: What these very rows were read from, and further columns that a ``map`` has made of it.
    origin: Any = None
    carried: Floats | None = None

    @property
    def nobs(self) -> float:
        return len(self.y) if self.counts is None else float(self.counts.sum())

    @property
    def sample_weight(self) -> Floats | None:
        return moments.sample_weights(self.weights, self.counts)

    def total(self, summarize: Callable[[Chunk], Sums]) -> Sums:
        return summarize(self)

    def map(self, change: Callable[[Chunk], Chunk]) -> Chunk:
        return change(self)

    def sample(self) -> Chunk:
        return self

    def take(self, rows: slice | np.ndarray) -> Chunk:
        optional = (self.weights, self.counts, self.variance_weights, self.carried)
        weights, counts, variance_weights, carried = (v if v is None else v[rows] for v in optional)
        groups = tuple(codes[rows] for codes in self.groups)
        others = (groups, variance_weights, self.beyond.take(rows), None, carried)
        return Chunk(self.y[rows], self.X[rows], weights, counts, *others)

    def blocks(self, width: int) -> Iterator[Block]:
        """The rows, in pieces small enough to hold ``width`` numbers for each."""
        optional = (self.weights, self.counts, self.variance_weights)
        for rows in moments.blocks(len(self.y), width):
            ones = np.ones(rows.stop - rows.start)
            weights = (ones if values is None else values[rows] for values in optional)
            groups = tuple(codes[rows] for codes in self.groups)
            carried = None if self.carried is None else self.carried[rows]
            others = (groups, self.beyond.take(rows), carried)
            yield Block(rows, self.y[rows], self.X[rows], *others, *weights)

    def meat(self, covariance: Covariance, width: int) -> Meat:
        return Meat(replace(covariance, groups=self.groups), self.counts, width)


class Block(NamedTuple):
    """A piece of a chunk, in which every kind of weight is present."""

    rows: slice
    y: Floats
    X: Floats
    groups: tuple[Ints, ...]
    beyond: Beyond
    carried: Any
    weights: Floats
    counts: Floats
    variance_weights: Floats

    @property
    def sample_weight(self) -> Floats:
        return self.weights * self.counts


def _in_threads(work: Callable[[Any], Any], tasks: Sequence[Any], threads: int) -> Iterator[Any]:
    if threads == 1:
        return map(work, tasks)
    pool = ThreadPoolExecutor(threads - 1)
    try:
        futures = [pool.submit(work, task) for task in tasks]
        # This thread takes tasks from the far end. If it only waited, a short pass would be over
        # before the system had spread the others across the cores.
        own = {k: work(tasks[k]) for k in reversed(range(len(tasks))) if futures[k].cancel()}
        return iter([own[k] if k in own else future.result() for k, future in enumerate(futures)])
    finally:
        pool.shutdown(cancel_futures=True)


def argsort(rows: FitRows, keys: Floats) -> Ints:
    """Of a key for each row. Where the rows have threads, these sort ranges of the keys."""
    if not isinstance(rows, Threaded):
        return np.argsort(keys)
    levels = np.arange(1, _RANGES) / _RANGES
    cuts = [-np.inf, *np.quantile(keys[:: len(keys) // _KEYS_FOR_CUTS + 1], levels), np.inf]

    def in_range(ends: tuple[float, float]) -> Ints:
        inside = np.flatnonzero((keys >= ends[0]) & (keys < ends[1]))
        return inside.take(np.argsort(keys.take(inside)))

    return np.concatenate([*_in_threads(in_range, [*pairwise(cuts)], rows.threads)])


@dataclass(frozen=True)
class Threaded(_Held):
    """Rows in memory, summed on several threads."""

    chunk: Chunk
    threads: int

    def total(self, summarize: Callable[[Chunk], Sums]) -> Sums:
        n = len(self.chunk.y)
        size = max(_TASK_ROWS, -(-n // _MAX_TASKS))
        tasks = [self.chunk.take(slice(start, start + size)) for start in range(0, n, size)]
        return _in_pairs(_in_threads(summarize, tasks, self.threads), len(tasks))

    def map(self, change: Callable[[Chunk], Chunk]) -> Threaded:
        return Threaded(change(self.chunk), self.threads)

    def sample(self) -> Chunk:
        return self.chunk


def in_memory(chunk: Chunk, n_jobs: int | None) -> FitRows:
    """The back end for these rows, with ``n_jobs`` as in joblib."""
    if len(chunk.y) < 2 * _TASK_ROWS:
        return chunk
    from joblib import effective_n_jobs

    # joblib's and Dask's worker processes state their share of the cores in this variable.
    share = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or _MAX_TASKS)
    return Threaded(chunk, max(min(effective_n_jobs(n_jobs), share), 1))


@dataclass(frozen=True)
class Moments:
    """The weighted means and covariances of some columns, joined by ``+``."""

    total_weight: float = 0.0
    mean: Any = 0.0
    cov: Any = 0.0

    @classmethod
    def of(cls, table: Floats, sample_weight: Floats | None) -> Moments:
        total = len(table) if sample_weight is None else sample_weight.sum()
        return cls(total, *moments.covariance(table, sample_weight))

    def __add__(self, other: Moments) -> Moments:
        if not (self.total_weight and other.total_weight):
            return self if self.total_weight else other
        total_weight = self.total_weight + other.total_weight
        share, step = other.total_weight / total_weight, other.mean - self.mean
        cov = (1 - share) * self.cov + share * other.cov
        cov += np.outer(share * (1 - share) * step, step)
        return Moments(total_weight, self.mean + share * step, cov)
