"""Averages of the mean and of its changes over rows, with their gradients and scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from simstat._types import Change, Floats, Ints
from simstat.inference.averages import Average, NestedEffects, Scores
from simstat.inference.means import Level, Means, Quantity, Slope
from simstat.sums import moments

# Derivatives cancel if what is left is below this share of them. Differences leave about 1e-10.
_CANCELLED = 1e-7
# So many rows' temporaries stay in a core's cache, and their memory is used again.
_BLOCK_ROWS = 1 << 14
#: Takes a table and its rows' weights to one central row.
Pool = Callable[[Floats, Floats], Floats]


def mean_row(table: Floats, sample_weight: Floats) -> Floats:
    return (sample_weight @ table / sample_weight.sum())[None]


def median_row(table: Floats, sample_weight: Floats) -> Floats:
    """Midway between the two middle values, as if each row were repeated by its weight."""
    half = np.array([0.5])
    sides = [
        moments.quantiles(column, sample_weight, half)
        - moments.quantiles(-column, sample_weight, half)
        for column in table.T
    ]
    return np.hstack(sides)[None] / 2


class Rowwise(NamedTuple):
    """A function of some quantities in each row, with its derivative in each of them."""

    values: Floats
    parts: list[tuple[Quantity, Any]]

    @classmethod
    def of(cls, quantity: Quantity) -> Rowwise:
        return cls(quantity.values, [(quantity, 1.0)])


def _positive(level: Level) -> Floats:
    return np.where(level.values > 0, level.values, np.nan)


def _of_slope(slope: Quantity, logs: bool) -> Rowwise:
    if not logs:
        return Rowwise.of(slope)
    mean = _positive(level := slope.means.level)
    return Rowwise(slope.values / mean, [(slope, 1 / mean), (level, -slope.values / mean**2)])


def _of_level(level: Level, change: Change, logs: bool) -> Rowwise:
    """One end's part in a difference."""
    span = 1.0 if change.span is None else change.span[:, 0]
    if not logs:
        return Rowwise(level.values / span, [(level, 1 / span)])
    mean = _positive(level)
    return Rowwise(np.log(mean) / span, [(level, 1 / (span * mean))])


def _of_high(means: Means, change: Change, logs: bool) -> Rowwise:
    """The slope or, for a difference, its higher end."""
    if change.low is None:
        return _of_slope(means.slope(change.columns, change.high), logs)
    return _of_level(means.changed(change.columns, change.high), change, logs)


def _baseline(change: Change) -> Change:
    assert change.low is not None
    return replace(change, high=change.low)


def row_effects(means: Means, change: Change, logs: bool) -> Floats:
    """The effect in each row on the mean or its log. The log of a mean of zero or less is NaN."""
    values = _of_high(means, change, logs).values
    return values if change.low is None else values - _of_high(means, _baseline(change), logs)[0]


class _Measured(NamedTuple):
    """A value for each row of a group, and the gradient of their average at given fixed effects."""

    values: Floats
    gradient: Floats
    #: The values' derivatives in what is added outside the link, and the size of their parts.
    by_effect: Floats
    size: float

    def less(self, other: _Measured) -> _Measured:
        gradient, by_effect = self.gradient - other.gradient, self.by_effect - other.by_effect
        return _Measured(self.values - other.values, gradient, by_effect, self.size + other.size)


class Members(NamedTuple):
    """A group of rows."""

    #: Where they are among all the rows that are being averaged.
    rows: Any
    #: The sampling weight of one observation in each row, and of the whole row. The second add up
    #: to one.
    weights: Floats
    shares: Floats
    #: Their rising positions among the fit's rows; None for rows that are taken as given.
    positions: Ints | None
    #: None unless the fit has such effects.
    nested: NestedEffects | None


def _part(table: Floats, rows: Any) -> Floats:
    """Of a table that has one row, or all."""
    return table if len(table) == 1 else table[rows]


def _with_tables(change: Change, take: Callable[[Floats], Floats]) -> Change:
    low, span = (None if table is None else take(table) for table in (change.low, change.span))
    return replace(change, high=take(change.high), low=low, span=span)


class OverRows:
    """Takes averages over a group's rows, whose mean is ``means``."""

    def __init__(self, means: Means, members: Members) -> None:
        self.means, self.members, self.shares = means, members, members.shares
        #: The mean at the group's rows.
        self._rows = means
        self._unit_slopes: dict[bool, Average] = {}
        self._last: tuple[tuple[Any, ...], _Measured] | None = None

    def own(self, table: Floats) -> Floats:
        """The group's part of a table that has one row, or all."""
        return _part(table, self.members.rows)

    @cached_property
    def _blocks(self) -> list[tuple[slice, Means]]:
        means, count = self.means, len(self.shares)
        if count <= _BLOCK_ROWS:
            return [(slice(None), means)]
        blocks = (slice(start, start + _BLOCK_ROWS) for start in range(0, count, _BLOCK_ROWS))
        return [(rows, means.within(means.X[rows], rows)) for rows in blocks]

    def _measured(self, measure: Callable[[Means, slice], Rowwise]) -> _Measured:
        """``measure`` takes the mean in a block of the group's rows, and which rows those are."""
        means, count = self.means, len(self.shares)
        values, gradient = np.empty(count), means.estimate.layout.join()
        by_effect, size = np.zeros(count), 0.0
        for rows, block in self._blocks:
            values[rows], parts = measure(block, rows)
            for quantity, by in parts:
                gradient += quantity.gradient(self.shares[rows] * by)
                if means.estimate.terms.beyond_link:
                    by_effect[rows] += (own := by * quantity.by_effect)
                    size += np.abs(own).sum()
        return _Measured(values, gradient, by_effect, size)

    def _average(self, measured: _Measured) -> Average:
        (values, gradient, by_effect, size), means, members = measured, self.means, self.members
        value, noise, clusters = float(self.shares @ values), None, np.inf
        if means.profile is not None:
            following, noise = means.profile(self._rows.levels, self.shares * by_effect)
            gradient += following
        deviations = self._deviations(values, value, gradient, by_effect)
        if (nested := members.nested) and np.abs(by_effect).sum() > _CANCELLED * size:
            clusters = nested.clusters(self._rows.levels)
            if members.positions is None and deviations is not None:
                noise = noise + nested.spread(self._rows.levels, members.shares * deviations)
        scores = Scores(np.empty(0, np.intp), np.empty(0), noise)
        if members.positions is not None and deviations is not None:
            scores = Scores(members.positions, members.weights * deviations, noise)
        return Average(value, gradient, scores, clusters=clusters)

    def _deviations(
        self, values: Floats, value: float, gradient: Floats, by_effect: Floats
    ) -> Floats | None:
        return values - value

    def level(self, columns: Ints | None = None, values: Any = None) -> Average:
        """The average of the mean, with any ``columns`` at the group's own ``values``."""

        def measure(means: Means, rows: slice) -> Rowwise:
            changed = columns is not None and means.changed(columns, _part(values, rows))
            return Rowwise.of(changed or means.level)

        return self._average(self._measured(measure))

    def _high(self, change: Change, logs: bool) -> _Measured:
        def measure(means: Means, rows: slice) -> Rowwise:
            return _of_high(means, _with_tables(change, partial(_part, rows=rows)), logs)

        return self._measured(measure)

    def _low(self, change: Change, logs: bool) -> _Measured:
        """All a factor's levels have one baseline, so the last is kept."""
        key: tuple[Any, ...] = (change.columns, change.low, change.span, logs)
        if self._last is None or not all(map(np.array_equal, key, self._last[0])):
            self._last = key, self._high(_baseline(change), logs)
        return self._last[1]

    @cached_property
    def _levels(self) -> dict[int | None, Level]:
        """The mean in each block as it is, by the block's first row."""
        return {rows.start: block.level for rows, block in self._blocks}

    def _difference(self, change: Change, logs: bool) -> _Measured:
        """If every row is at one end already, as for a dummy, only the other needs working out."""
        assert change.low is not None
        own, low, high = self.means.X[:, change.columns], change.low, change.high
        raised = (own == high).all(axis=1)
        if not (raised | (own == low).all(axis=1)).all():
            return self._high(change, logs).less(self._low(change, logs))

        def measure(means: Means, rows: slice) -> Rowwise:
            ends = _with_tables(change, partial(_part, rows=rows))
            other = np.where(raised[rows, None], _part(low, rows), ends.high)
            sign = 1 - 2.0 * raised[rows]
            after, [(moved, gained)] = _of_level(means.changed(ends.columns, other), ends, logs)
            before, [(level, lost)] = _of_level(self._levels[rows.start], ends, logs)
            return Rowwise(sign * (after - before), [(moved, sign * gained), (level, -sign * lost)])

        return self._measured(measure)

    def effect(self, change: Change, logs: bool) -> Average:
        """The average of a change whose tables are the group's own."""
        straight = self._straight.get(int(change.columns[0])) if len(change.columns) == 1 else None
        if change.low is not None:
            return self._average(self._difference(change, logs))
        if len(change.high) > 1 or straight is None:
            return self._average(self._high(change, logs))
        # Every plain column's effect is a multiple of the link's average slope.
        if logs not in self._unit_slopes:
            slopes = self._measured(lambda means, _: _of_slope(Slope(means), logs))
            self._unit_slopes[logs] = self._average(slopes)
        unit, rate, estimate = self._unit_slopes[logs], change.high.item(), self.means.estimate
        factor = rate * estimate.coef[straight]
        gradient = factor * unit.gradient
        gradient[estimate.layout.index][straight] += rate * unit.value
        return Average(factor * unit.value, gradient, unit.scores, factor, unit.clusters)

    @cached_property
    def _straight(self) -> dict[int, int]:
        """The position of the coefficient of each of the index's straight columns."""
        return {int(j): k for k, j in enumerate(self.means.estimate.terms.index.terms[0].columns)}

    def own_change(self, change: Change) -> Change:
        return _with_tables(change, self.own)


class AtCentre(OverRows):
    """Takes values at a group's central row, with any absorbed effects at the group's average.

    ``rows`` is the mean at the group's rows, and ``held`` holds them with their continuous
    variables at the centre. A mean row has sampling error, which is followed as far as it moves
    the index and what is added to the link. For a plain fit's ``whole`` sample the joint parameters
    include that error. A median row is taken as given.
    """

    def __init__(self, rows: Means, held: Floats, members: Members, pool: Pool, whole: bool):
        estimate, shares = rows.estimate, members.shares
        means = Means(estimate, pool(held, shares), central=True)
        self._absorbed = np.zeros(len(shares))
        if estimate.terms.sizes:
            self._absorbed = rows.beyond - estimate.beyond(rows.X, effects=False)
            means.beyond += shares @ self._absorbed
        if profile := rows.profile:
            means.profile = lambda levels, by_effect: profile(levels, by_effect.sum() * shares)
        super().__init__(means, members)
        self.shares, self._rows, self._pool = np.ones(1), rows, pool
        self._in_parameters = whole and pool is mean_row and estimate.terms.is_plain

    def own(self, table: Floats) -> Floats:
        if len(table) == 1:
            return table
        return self._pool(table[self.members.rows], self.members.shares)

    def _deviations(
        self, values: Floats, value: float, gradient: Floats, by_effect: Floats
    ) -> Floats | None:
        """It takes the part of ``gradient`` that the deviations stand for."""
        if self._in_parameters:
            return None
        mean = self.means.estimate.layout.mean
        by_index, gradient[mean] = gradient[mean].item(), 0
        by_outside = by_effect.item()
        moves = by_outside * self._absorbed
        if self._pool is mean_row:
            moves = by_index * self._rows.t + by_outside * self._rows.beyond
        return moves - self.members.shares @ moves
