"""Averages of the mean and of its changes over rows, with their joint covariance.

An average errs through the parameters, by the delta method, and through its rows: they are a
sample, and any absorbed effects were estimated from them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from simstat._types import Change, Floats, Ints
from simstat.inference.means import FirstStageRows, Level, Means, Quantity
from simstat.sums import moments
from simstat.sums.sandwich import Covariance, Meat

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


def _of_difference(high: Level, low: Level, span: Any, logs: bool) -> Rowwise:
    if not logs:
        return Rowwise((high.values - low.values) / span, [(high, 1 / span), (low, -1 / span)])
    above, below = _positive(high), _positive(low)
    parts: list[tuple[Quantity, Any]] = [(high, 1 / (span * above)), (low, -1 / (span * below))]
    return Rowwise(np.log(above / below) / span, parts)


def row_effects(means: Means, change: Change, logs: bool) -> Rowwise:
    """The effect in each row on the mean or its log. The log of a mean of zero or less is NaN."""
    if change.low is None:
        return _of_slope(means.slope(change.columns, change.high), logs)
    high, low = (means.changed(change.columns, at) for at in (change.high, change.low))
    return _of_difference(high, low, 1.0 if change.span is None else change.span[:, 0], logs)


@dataclass(frozen=True, eq=False)
class Scores:
    """What one observation in each of the fit's rows adds to the error of an average."""

    #: Through being sampled, for the rows at these rising ``positions``.
    positions: Ints
    sampled: Floats
    #: Through the absorbed effects, for all the rows.
    noise: Floats | None


class Average(NamedTuple):
    value: float
    #: In the joint parameters.
    gradient: Floats
    #: The average's own are these times ``factor``.
    scores: Scores
    factor: float = 1.0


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

    @classmethod
    def of(cls, rows: Any, weights: Floats, counts: Floats | None, at: Ints | None) -> Members:
        weights = weights / (weights.sum() if counts is None else weights @ counts)
        return cls(rows, weights, weights if counts is None else weights * counts, at)


def means_within(whole: Means, X: Floats, positions: Ints) -> Means:
    """For those of the fit's rows, which now hold ``X`` but keep their first-stage residuals."""
    stage = whole.first_stage and FirstStageRows(*(part[positions] for part in whole.first_stage))
    return Means(whole.estimate, X, first_stage=stage, profile=whole.profile)


class OverRows:
    """Takes averages over a group's rows, whose mean is ``means``."""

    def __init__(self, means: Means, members: Members) -> None:
        self.means, self.members, self.shares = means, members, members.shares
        self._unit_slopes: dict[bool, Average] = {}

    def own(self, table: Floats) -> Floats:
        """The group's part of a table that has one row, or all."""
        return table if len(table) == 1 else table[self.members.rows]

    def average(self, found: Rowwise) -> Average:
        value = float(self.shares @ found.values)
        weighted = [(quantity, self.shares * by) for quantity, by in found.parts]
        gradient = np.sum([quantity.gradient(by) for quantity, by in weighted], axis=0)
        noises = [noise for q, by in weighted if (noise := q.noise(by)) is not None]
        noise = np.sum(noises, axis=0) if noises else None
        deviations, positions = self._deviations(found, value, gradient), self.members.positions
        if positions is None or deviations is None:
            return Average(value, gradient, Scores(np.empty(0, np.intp), np.empty(0), noise))
        return Average(value, gradient, Scores(positions, self.members.weights * deviations, noise))

    def _deviations(self, found: Rowwise, value: float, gradient: Floats) -> Floats | None:
        return found.values - value

    def effect(self, change: Change, logs: bool) -> Average:
        """The average of a change whose tables are the group's own."""
        straight = self._straight.get(int(change.columns[0])) if len(change.columns) == 1 else None
        if change.low is not None or len(change.high) > 1 or straight is None:
            return self.average(row_effects(self.means, change, logs))
        # Every plain column's effect is a multiple of the link's average slope.
        if logs not in self._unit_slopes:
            self._unit_slopes[logs] = self.average(_of_slope(self.means._unit_slope, logs))
        unit, rate, estimate = self._unit_slopes[logs], change.high.item(), self.means.estimate
        factor = rate * estimate.coef[straight]
        gradient = factor * unit.gradient
        gradient[estimate.layout.index][straight] += rate * unit.value
        return Average(factor * unit.value, gradient, unit.scores, factor)

    @cached_property
    def _straight(self) -> dict[int, int]:
        """The position of the coefficient of each of the index's straight columns."""
        return {int(j): k for k, j in enumerate(self.means.estimate.terms.index.terms[0].columns)}

    def own_change(self, change: Change) -> Change:
        low, span = (None if t is None else self.own(t) for t in (change.low, change.span))
        return replace(change, high=self.own(change.high), low=low, span=span)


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
        if estimate.terms.sizes:
            means.beyond += shares @ (rows.beyond - estimate.beyond(rows.X, effects=False))
            means.level = Level(means, means.t, means.beyond)
        if profile := rows.profile:
            means.profile = lambda _, by_effect: profile(rows.levels, by_effect.sum() * shares)
        super().__init__(means, members)
        self.shares, self._rows, self._pool = np.ones(1), rows, pool
        self._in_parameters = whole and pool is mean_row and estimate.terms.is_plain

    def own(self, table: Floats) -> Floats:
        if len(table) == 1:
            return table
        return self._pool(table[self.members.rows], self.members.shares)

    def _deviations(self, found: Rowwise, value: float, gradient: Floats) -> Floats | None:
        """It takes the part of ``gradient`` that the deviations stand for."""
        if self._in_parameters:
            return None
        mean = self.means.estimate.layout.mean
        by_index, gradient[mean] = gradient[mean].item(), 0
        if self._pool is not mean_row:
            return None
        by_outside = sum(float(np.sum(by * quantity.by_effect)) for quantity, by in found.parts)
        moves = by_index * self._rows.t + by_outside * self._rows.beyond
        return moves - self.members.shares @ moves


class Sampling(NamedTuple):
    """How the fit's rows were drawn."""

    rows: int
    counts: Floats | None
    dependence: Covariance


def joint_covariance(averages: Sequence[Average], cov: Floats, sampling: Sampling | None) -> Floats:
    """``cov`` is that of the joint parameters. Given rows need no ``sampling``."""
    gradients = np.array([average.gradient for average in averages])
    total = gradients @ cov @ gradients.T
    if sampling is None:
        return total
    sources = {scores: k for k, scores in enumerate(dict.fromkeys(a.scores for a in averages))}
    which, factors = [sources[a.scores] for a in averages], np.array([a.factor for a in averages])
    by_rows = _covariance_of_sums(list(sources), sampling)
    return total + by_rows[np.ix_(which, which)] * np.outer(factors, factors)


def _covariance_of_sums(sources: list[Scores], sampling: Sampling) -> Floats:
    rows, counts, dependence = sampling
    if dependence.dependent or any(scores.noise is not None for scores in sources):
        meat = Meat(dependence, counts, len(sources))
        for block in moments.blocks(rows, len(sources)):
            meat.add(np.column_stack([_in_block(scores, block) for scores in sources]), block)
        return _without_negative_variance(meat.total(1), dependence)
    # Groups of independent rows have independent sums.
    groups: dict[int, list[int]] = {}
    for k, scores in enumerate(sources):
        if len(scores.positions):
            groups.setdefault(int(scores.positions[0]), []).append(k)
    total = np.zeros((len(sources),) * 2)
    for group in groups.values():
        positions = sources[group[0]].positions
        meat = Meat(dependence, None if counts is None else counts[positions], len(group))
        for block in moments.blocks(len(positions), len(group)):
            meat.add(np.column_stack([sources[k].sampled[block] for k in group]), block)
        total[np.ix_(group, group)] = meat.total(1)
    return total


def _in_block(scores: Scores, block: slice) -> Floats:
    found = np.zeros(block.stop - block.start)
    inside = slice(*np.searchsorted(scores.positions, [block.start, block.stop]))
    found[scores.positions[inside] - block.start] = scores.sampled[inside]
    return found if scores.noise is None else found + scores.noise[block]


def _without_negative_variance(cov: Floats, dependence: Covariance) -> Floats:
    """Two-way clustering subtracts, so a combination can come out negative. Variances are kept."""
    if len(dependence.groups) < 2:
        return cov
    errors = np.sqrt(np.maximum(cov.diagonal(), 0))
    inverse = np.divide(1, errors, out=np.zeros_like(errors), where=errors > 0)
    sizes, vectors = np.linalg.eigh(cov * np.outer(inverse, inverse))
    root = vectors * np.sqrt(np.maximum(sizes, 0))
    root *= (errors / np.maximum(np.linalg.norm(root, axis=1), 1e-300))[:, None]
    return root @ root.T
