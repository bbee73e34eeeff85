"""The rows of a fit, with what it takes to read them. Every numerical layer sees only this."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from simstat._core import passes
from simstat._types import Bools, Floats, Ints, Matrix
from simstat.families.base import Family
from simstat.sums import moments
from simstat.sums.absorbed import Absorbed, Factors, within
from simstat.sums.rows import Block, Chunk, FitRows, Moments, Sums, added, in_memory
from simstat.sums.sandwich import Covariance


class Whitening(NamedTuple):
    """``(X - centre) @ whitener`` are uncorrelated with unit variance."""

    centre: Floats
    whitener: Floats

    @classmethod
    def of(cls, joint: Moments, ridge: Any, left_out: Any) -> Whitening:
        """Of the columns not aliased or ``left_out``, as if they had ``ridge`` more variance."""
        cov = joint.cov.copy()
        np.fill_diagonal(cov, np.where(left_out, 0, cov.diagonal() + ridge))
        kept, factor = moments.independent_columns(joint.mean, cov)
        whitener = np.zeros((len(joint.mean), len(kept)))
        whitener[kept] = moments.whitener(factor).T
        return cls(joint.mean, whitener)

    @property
    def kept(self) -> Ints:
        """The columns that are not aliased; the others have zero rows in the whitener."""
        return np.flatnonzero(self.whitener.any(axis=1))

    def apply(self, X: Floats) -> Floats:
        return (X - self.centre) @ self.whitener

    def direction(self, coef: Floats) -> Floats:
        """The whitened coefficients of the index ``X @ coef``, which has no aliased column."""
        return np.linalg.solve(self.whitener[self.kept], coef[self.kept])

    @property
    def spread(self) -> Floats:
        """The kept columns' standard deviations."""
        return np.linalg.norm(np.linalg.inv(self.whitener[self.kept]), axis=0)

    def project(self, X: Floats, direction: Floats) -> Floats:
        return passes.project(X, self.centre, self.whitener @ direction)


class Units(NamedTuple):
    """The response is ``offset + spread * y``, and lies between ``low`` and ``high``."""

    offset: float = 0.0
    spread: float = 1.0
    low: float = -np.inf
    high: float = np.inf
    #: False if terms are added to the link, which then need not lie where the mean does.
    confined: bool = True

    @property
    def support(self) -> tuple[float, float]:
        """Where the mean must lie: not below zero, nor above one, if the response never is."""
        if self.low < 0 or not self.confined:
            return -np.inf, np.inf
        return 0.0, 1.0 if self.high <= 1 else np.inf


@dataclass(frozen=True)
class Data:
    """In its rows ``y`` is in the family's units, and ``X`` is the predictors or else an index."""

    rows: FitRows
    nobs: float
    family: Family
    #: How the rows depend on one another. Its clusters are those of the rows.
    dependence: Covariance = field(default_factory=Covariance)
    units: Units = field(default_factory=Units)
    #: None for an index, and for predictors that are sparse or as many as the rows.
    maybe_whitening: Whitening | None = None
    #: What was applied to the columns outside the link.
    outside_whitening: Whitening | None = None
    #: The number of levels of each absorbed effect. Such rows are in one chunk.
    sizes: tuple[int, ...] = ()
    #: Of expanded rows: the design's predictors, as a linear fit sees them.
    linear_view: Data | None = None
    #: The effects' last normal equations, which all views of these rows share.
    _equations: list[Absorbed] = field(default_factory=list, compare=False)

    @classmethod
    def read(
        cls,
        chunk: Chunk,
        family: Family,
        dependence: Covariance,
        n_jobs: int | None = 1,
        *,
        soften: bool = True,
    ) -> Data:
        """Put the response and any offset in the family's units. A dense X is C-contiguous."""
        y, known, weight = chunk.y, chunk.beyond.offset, chunk.sample_weight
        if known is not None and family.identity:
            offset, spread, _ = family.prepare(y - known, weight)
            prepared, known = (y - offset) / (spread or 1.0), known / (spread or 1.0)
            chunk = replace(chunk, beyond=chunk.beyond._replace(offset=known))
        else:
            offset, spread, prepared = family.prepare(y, weight)
        if soften:
            prepared = family.softened(prepared, weight, chunk.nobs, known)
        units = Units(offset, spread, float(y.min()), float(y.max()))
        chunk = replace(chunk, y=prepared, groups=dependence.groups)
        return cls(in_memory(chunk, n_jobs), chunk.nobs, family, dependence, units)

    @property
    def absorbed_df(self) -> int:
        return sum(size - 1 for size in self.sizes)

    def absorbed(self, weights: Floats) -> Absorbed:
        """The effects' normal equations. Under squared loss the weights never change."""
        levels = self.rows.sample().beyond.levels
        last = next((last for last in self._equations if last.levels is levels), None)
        if last is None or not np.array_equal(last.weights, weights):
            last = Absorbed(last.factors if last else Factors(levels, self.sizes), weights)
            self._equations[:] = [last]
        return last

    def within(self, table: Floats) -> Floats:
        """What any absorbed effects leave of these columns of the rows."""
        if not self.sizes:
            return table
        weights = self.rows.sample().sample_weight
        return within(table, self.absorbed(np.ones(len(table)) if weights is None else weights))

    @property
    def beyond_link(self) -> bool:
        """Whether anything is added to the link."""
        return any(part is not None for part in self.rows.sample().beyond[:3])

    @property
    def whitening(self) -> Whitening:
        assert self.maybe_whitening is not None
        return self.maybe_whitening

    # Other views of the same rows

    def moments_of(self, columns: Callable[[Chunk], Floats]) -> Moments:
        return self.rows.total(lambda chunk: (Moments.of(columns(chunk), chunk.sample_weight),))[0]

    def whitened(
        self, ridge: Any = 0.0, left_out: Any = False, joint: Moments | None = None
    ) -> Data:
        """``joint`` has the moments of ``X``, if they have been taken."""
        whitening = Whitening.of(joint or self.moments_of(lambda chunk: chunk.X), ridge, left_out)
        if not len(whitening.kept):
            cause = "is absorbed by the fixed effects" if self.sizes else "is constant"
            raise ValueError(f"every column of exog {cause} in the rows used")
        return replace(self, maybe_whitening=whitening)

    def changed(self, change: Callable[[Chunk], dict[str, Any]], **attributes: Any) -> Data:
        """With the fields that ``change`` gives for each chunk, and these ``attributes``."""
        rows = self.rows.map(lambda chunk: replace(chunk, **change(chunk)))
        return replace(self, rows=rows, **attributes)

    def with_index(self, index: Callable[[Matrix], Floats]) -> Data:
        """With ``index(X)`` in the place of ``X``."""
        return self.changed(lambda chunk: {"X": index(chunk.X)}, maybe_whitening=None)

    def independent(self) -> Data:
        return self.changed(lambda _: {"groups": ()}, dependence=Covariance())

    def reweighted(self, variance_weights: Callable[[Chunk], Floats]) -> Data:
        def change(chunk: Chunk) -> dict[str, Any]:
            factor = variance_weights(chunk)
            return {
                "weights": moments.sample_weights(factor, chunk.weights),
                "variance_weights": factor,
            }

        return self.changed(change)

    def held(self, chunk: Chunk) -> Data:
        """Other rows in memory, which are read alike but taken to be independent."""
        rows = replace(chunk, groups=())
        return replace(self, rows=rows, nobs=rows.nobs, dependence=Covariance(), linear_view=None)

    def take(self, rows: np.ndarray) -> Data:
        return self.held(self.rows.sample().take(rows))

    def in_clusters(self, chosen: Bools) -> Data:
        """Only the rows of the ``chosen`` clusters, for sums that the others add nothing to."""
        if chosen.all():
            return self
        rows = self.rows.map(lambda chunk: chunk.take(np.flatnonzero(chosen[chunk.groups[0]])))
        return replace(self, rows=rows)

    # Passes

    def total(self, summarize: Callable[[Block], Sums], width: int = 1) -> Sums:
        """Add up ``summarize`` over blocks small enough to hold ``width`` numbers for each row."""
        return self.rows.total(lambda chunk: added(map(summarize, chunk.blocks(width))))

    def by_row(self, values: Callable[[Chunk], Floats]) -> Floats:
        """For rows in memory, whose threads share the work."""
        [parts] = self.rows.total(lambda chunk: ([values(chunk)],))
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def sandwich_sums(
        self,
        summarize: Callable[[Block], Sums],
        width: int,
        plan: Covariance | None = None,
        meat_width: int | None = None,
    ) -> Sums:
        """The same, but the first item is one observation's scores, and becomes their ``Meat``."""

        def in_chunk(chunk: Chunk) -> Sums:
            meat = chunk.meat(plan or self.dependence, meat_width or width)

            def in_block(block: Block) -> Sums:
                scores, *others = summarize(block)
                meat.add(scores, block.rows)
                return tuple(others)

            return meat, *added(map(in_block, chunk.blocks(width)))

        return self.rows.total(in_chunk)

    def mean(self, values: Callable[[Block], Floats]) -> float:
        total, weight = self.total(lambda b: (values(b) @ b.sample_weight, b.sample_weight.sum()))
        return float(total / weight)

    def extremes(self, values: Callable[[Chunk], Floats]) -> tuple[float, float]:
        def ends(chunk: Chunk) -> Sums:
            found = values(chunk)
            return ([found.min(), found.max()] if len(found) else [],)

        [candidates] = self.rows.total(ends)
        return float(min(candidates)), float(max(candidates))

    @cached_property
    def domain(self) -> tuple[float, float]:
        """The lowest and highest value of an index."""
        return self.extremes(lambda chunk: chunk.X)

    @cached_property
    def ordered(self) -> moments.Ordered:
        """The sample's values of an index, by observations."""
        return moments.Ordered.of(self.rows.sample().X, self.rows.sample().counts)

    def quantiles(self, levels: Floats) -> Floats:
        """Of an index, by observations. The levels 0 and 1 give its extremes over all the rows."""
        found = self.ordered.quantiles(levels)
        if not self.rows.held:
            found[levels == 0], found[levels == 1] = self.domain
        return found

    @cached_property
    def known_dispersion(self) -> float:
        """The variance of the scores over their curvature, where the family fixes it."""
        return 1.0 if self.rows.sample().weights is None else self.mean(lambda block: block.weights)

    @cached_property
    def rarer(self) -> float:
        """The number of observations of the rarer of two outcomes."""
        [events] = self.total(lambda block: (self.family.observed(block.y) @ block.counts,))
        return float(min(events, self.nobs - events))
