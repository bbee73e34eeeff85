"""How the design's columns move with each of the data's own variables, for marginal effects.

Baselines, steps and slopes are all read from evaluated columns, so Python's formulas and R's
get the same treatment.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from simstat._types import Change, Floats, Ints
from simstat.design import differences, threads
from simstat.design.atoms import PREDICTORS
from simstat.design.scenario import Scenario, shown
from simstat.sums import moments

# A variable with more steps than this would fill the table, and is better read from predictions.
_MAX_STEPS = 50
# Steps are looked for at so many of a variable's values, in so many rows of its partners.
_GRID_POINTS, _PARTNER_ROWS = 64, 8
# A trend in dates moves by less than this share of its range in two days; a calendar part jumps.
_DAILY_SHARE = 0.25
NAMES_EFFECTS = "it also sets a fixed effect, which cannot be moved with it"
_NO_PROPORTION = "it changes by steps or by days, and not in proportion; use 'dydx' or 'eydx'"

#: A group's rows, their weights, and what takes a table and such weights to its central row.
Pooled = tuple[Any, Floats, Callable[[Floats, Floats], Floats]]


@dataclass(frozen=True)
class Steps:
    """How numbers are moved."""

    #: Whether those with two values go from one to the other, and counts by whole units.
    dummy: bool = True
    count: bool = False
    #: Whether derivatives are in the log of the variable.
    proportional: bool = False


def variable_changes(
    fitted: Scenario, rows: Scenario, names: Sequence[str], steps: Steps
) -> Iterator[tuple[str, Change]]:
    """Each variable with each of its changes in ``rows``: one per slope, level or step.

    The ``fitted`` rows say which levels and steps there are. A variable that has neither a
    derivative nor a few steps gets NaN derivatives.
    """
    for name in names:
        if (j := fitted.plain_columns.get(name)) is None:
            found = Variable(fitted, name, steps).changes(rows.variables)
        else:
            found = iter([_plain(name, j, fitted.X[:, j], rows.X[:, j], steps)])
        for change in found:
            if steps.proportional and change.low is not None:
                change = replace(change, reason=change.reason or _NO_PROPORTION)
            yield name, change


def at_centres(
    fitted: Scenario, rows: Scenario, groups: Sequence[Pooled], steps: Steps
) -> Scenario:
    """``rows`` with each continuous variable at its centre in each group.

    Plain columns stay as they are, since pooling the rows has the same result.
    """
    names = [name for name in fitted.predictors if name not in fitted.plain_columns]
    centres = {
        name: Variable(fitted, name, steps).centres(rows.variables, groups) for name in names
    }
    return rows.assigned({name: values for name, values in centres.items() if values is not None})


def _plain(name: str, j: int, seen: Floats, values: Floats, steps: Steps) -> Change:
    """The change in a number that is the design's column ``j``, and enters no other."""
    columns, values = np.array([j]), values[:, None]
    if steps.dummy and (pair := moments.two_values(seen)):
        low, high = np.array(pair).reshape(2, 1, 1)
        return Change(name, columns, high, low, shown(pair[0]))
    if steps.count and _is_count(seen):
        return Change(name, columns, values + 1, values - 1, span=np.full((1, 1), 2.0))
    return Change(name, columns, values if steps.proportional else np.ones((1, 1)))


def _is_count(values: Floats) -> bool:
    """As in statsmodels: whole numbers from zero up, that vary and are not just 0 and 1."""
    values = values[~np.isnan(values)]
    return bool(0 <= values.min() < values.max() > 1 and not (values % 1).any())


def _spread_out(positions: Ints, count: int) -> Ints:
    """At most ``count`` of the positions, evenly spaced, with the first and the last."""
    return positions[np.unique(np.linspace(0, len(positions) - 1, count).astype(np.intp))]


class Variable:
    """One of the data's variables, and the columns that it enters.

    A value is referred to by a row that holds it, so that it keeps its column's type.
    """

    def __init__(self, fitted: Scenario, name: str, steps: Steps) -> None:
        self.design, self.formula, self.name = fitted.design, fitted.formula, name
        self.steps, self.seen = steps, fitted.variables[name]
        self.terms, self.columns, self.partners = fitted.entered_by([name])
        self.frame = fitted.variables[self.partners]
        self.sets_effect = fitted.sets_effect(name)
        self.is_factor = self.formula.is_factor(name)
        self.is_number = self.seen.dtype.kind in "biuf" and not self.is_factor
        self.is_bare = [term.name for term in self.terms] in ([name], [f"s({name})"])
        self.is_pair = steps.dummy and self.is_number and bool(moments.two_values(self._numbers()))

    def centres(self, held: pd.DataFrame, groups: Sequence[Pooled]) -> Floats | None:
        """For each row, its group's centre of a continuous variable, if the formula allows it."""
        if not self.is_number or self.is_pair:
            return None
        values, found = self._numbers(held), []
        centred = values.copy()
        for rows, sample_weight, pool in groups:
            if (present := ~np.isnan(values[rows])).any():
                found.append(pool(values[rows][present, None], sample_weight[present]).item())
                centred[rows] = found[-1]
        if self.is_bare or not np.isnan(self._at(np.zeros(len(found), np.intp), found)).any():
            return centred
        return None

    def grid(self, size: int) -> pd.Series:
        """Values along the variable's range: all its levels, or else about ``size`` values."""
        distinct = self._distinct(missing=False)
        if self.is_number and len(distinct) > size:
            even = np.linspace(np.nanmin(self._numbers()), np.nanmax(self._numbers()), size)
            if not np.isnan(self._at(np.zeros(size, np.intp), even)).any():
                return pd.Series(even)
        ordered = self.seen.dtype.kind in "biufmM" and not self.is_factor
        return self.seen.iloc[_spread_out(distinct, size) if ordered else distinct]

    def changes(self, held: pd.DataFrame) -> Iterator[Change]:
        if self.sets_effect:
            nothing = np.zeros((1, len(self.columns)))
            yield Change(self.name, self.columns, nothing, reason=NAMES_EFFECTS)
            return
        counted = self.steps.count and self.is_number and _is_count(self._numbers())
        if self.is_bare and self.is_number and not (self.is_pair or counted):
            yield self._slope(held, np.ones((1, 1)))
            return
        # A formula that cannot be evaluated at all is an error, and not an undefined effect.
        self.formula.evaluate(self.frame.iloc[:1], self.columns)
        held = held[self.partners]
        if self.is_factor or self.is_pair:
            levels = self._distinct(missing=False)
            # Many values may share a few columns, as identifiers do when only a prefix is used.
            if len(levels) <= max(_MAX_STEPS, len(self.columns) + 1):
                yield from self._between_levels(held, levels)
                return
        if counted:
            yield self._of_count(held)
        elif self.is_number:
            yield from self._of_number(held)
        else:
            yield from self._between_steps(held) or [self._per_day(held)]

    def _slope(self, held: pd.DataFrame, slopes: Floats) -> Change:
        if self.steps.proportional:
            slopes = slopes * np.nan_to_num(self._numbers(held))[:, None]
        return Change(self.name, self.columns, slopes)

    def _of_count(self, held: pd.DataFrame) -> Change:
        """From one less to one more, or within the data's range if the formula ends there."""
        values, seen, rows = self._numbers(held), self._numbers(), np.arange(len(held))
        ends = []
        for moved, edge in (
            (values - 1, np.minimum(values, np.nanmin(seen))),
            (values + 1, np.maximum(values, np.nanmax(seen))),
        ):
            columns = self._at(rows, moved, held)
            if np.isnan(columns).any():
                moved = np.clip(moved, np.minimum(values, edge), np.maximum(values, edge))
                columns = self._at(rows, moved, held)
            ends.append((moved, columns))
        (below, low), (above, high) = ends
        span = np.nan_to_num(above - below, nan=1)[:, None]
        return Change(self.name, self.columns, high, low, span=span)

    def _numbers(self, frame: pd.DataFrame | None = None) -> Floats:
        column = self.seen if frame is None else frame[self.name]
        return column.to_numpy(np.float64, na_value=np.nan)

    def _distinct(self, missing: bool) -> Ints:
        """The first row of each value, in the values' order. ``missing`` counts NaN as one."""
        codes, first = np.unique(pd.factorize(self.seen, sort=True)[0], return_index=True)
        return np.concatenate([first[codes >= 0], first[(codes < 0) & missing]])

    @threads.one_at_a_time
    def _at(self, rows: Ints, values: Any, held: pd.DataFrame | None = None) -> Floats:
        """The columns in ``rows`` with the variable set to ``values``; NaN if that is refused."""
        frame = (self.frame if held is None else held).iloc[rows].reset_index(drop=True)
        frame[self.name] = values
        try:
            found = self.formula.evaluate(frame, self.columns)
        except (ValueError, RuntimeError):
            return np.full((len(rows), len(self.columns)), np.nan)
        return np.where(np.isinf(found), np.nan, found)

    def _as_in(self, row: int, held: pd.DataFrame) -> Floats:
        """The columns in every row, had the variable the value that it has in ``row``."""
        rows = np.arange(len(held) if len(self.partners) > 1 else 1)
        return self._at(rows, self.seen.array.take(np.full(len(rows), row)), held)

    def _partner_rows(self) -> Ints:
        """A few rows, among them those in which the interactions are furthest from zero."""
        if len(self.partners) == 1:
            return np.zeros(1, np.intp)
        furthest = np.unique(np.abs(self.design.X[:, self.columns]).argmax(axis=0))
        everywhere = np.arange(len(self.frame))
        return np.union1d(*(_spread_out(rows, _PARTNER_ROWS) for rows in (furthest, everywhere)))

    def _patterns(self, values: Ints) -> Floats:
        """The columns for each value in each partner row: an array with those three axes."""
        rows = self._partner_rows()
        repeated = self.seen.array.take(np.repeat(values, len(rows)))
        table = self._at(np.tile(rows, len(values)), repeated)
        return table.reshape(len(values), len(rows), len(self.columns))

    def _baseline(self, patterns: Floats) -> int:
        """The one value at which a factor's coded columns are all zero, or else the first."""
        for term in sorted(self.terms, key=lambda term: len(term.variables)):
            if term.categorical:
                coded = patterns[:, :, np.isin(self.columns, term.columns)]
                if len(zero := np.flatnonzero(~coded.any(axis=(1, 2)))) == 1:
                    return int(zero[0])
        return 0

    def _between_levels(self, held: pd.DataFrame, levels: Ints) -> Iterator[Change]:
        patterns, values = self._patterns(levels), self.seen.iloc[levels].tolist()
        base, alone = self._baseline(patterns), len(self.partners) == 1
        low = patterns[base] if alone else self._as_in(levels[base], held)
        coded = any(term.categorical and term.variables == (self.name,) for term in self.terms)
        for i, value in enumerate(values):
            if i != base:
                name = self.name
                if self.is_factor or coded:
                    name = self._coefficient(patterns, i, base) or self.formula.label(name, value)
                high = patterns[i] if alone else self._as_in(levels[i], held)
                yield Change(name, self.columns, high, low, shown(values[base]))

    def _of_number(self, held: pd.DataFrame) -> Iterator[Change]:
        """A slope and any jumps, or else the contrasts of a variable that only makes steps."""
        seen, own = self._numbers(), self.design.X[:, self.columns]

        def slopes_in(frame: pd.DataFrame) -> Floats:
            at = partial(self._at, held=frame)
            return differences.slopes(at, self._numbers(frame), seen, np.abs(own).max(axis=0))

        slopes = slopes_in(held)
        undefined = Change(self.name, self.columns, np.full((1, len(self.columns)), np.nan))
        ranges, distinct = np.ptp(own, axis=0), self._distinct(missing=False)
        grid = seen[_spread_out(distinct, _GRID_POINTS)]
        ends = differences.jumps(self._at, grid, self._partner_rows(), ranges)
        # A column of two values, such as k % 2, is a step whatever it does between the data.
        paired = len(ends) and all(moments.two_values(column) for column in own.T)
        # Chosen rows may all lie where a variable that has a slope elsewhere is flat.
        flat = not np.nan_to_num(slopes).any()
        if paired or (flat and not np.nan_to_num(slopes_in(self.frame)).any()):
            steps = self._between_steps(held)
            if steps or len(ends) or np.isnan(slopes).any():
                yield from steps or [undefined]
                return
        rows = np.arange(len(held) if len(self.partners) > 1 else 1)
        jumps = []
        for below, above in ends[: _MAX_STEPS + 1]:
            low, high = (self._at(rows, np.full(len(rows), end), held) for end in (below, above))
            point = 0.0 if below <= 0 <= above else float(f"{above:.12g}")
            there = self._at(rows, np.full(len(rows), point), held)
            relation = ">" if np.abs(there - low).sum() < np.abs(there - high).sum() else ">="
            name = f"{self.name}[{relation} {point:g}]"
            jumps.append(Change(name, self.columns, high, low, "just below"))
        if len(jumps) > _MAX_STEPS or any(self._moves_one_row(*pair) for pair in ends):
            yield undefined
            return
        yield self._slope(held, slopes)
        yield from jumps

    def _moves_one_row(self, below: float, above: float) -> bool:
        """Whether a jump's place is another variable's value, and so differs from row to row."""
        if len(self.partners) == 1:
            return False
        rows = np.arange(len(self.frame))
        low, high = (self._at(rows, np.full(len(rows), end)) for end in (below, above))
        return int((~np.isclose(low, high)).any(axis=1).sum()) <= 1

    def _between_steps(self, held: pd.DataFrame) -> list[Change]:
        """The contrasts between a few groups of values, within which the columns stay the same."""
        values = self._distinct(missing=True)
        if len(self.partners) > 1 and len(values) > _GRID_POINTS**2:
            values = _spread_out(values, _GRID_POINTS**2)
        patterns = self._patterns(values)
        if not patterns.size or np.isnan(patterns).any():
            return []
        flat = pd.DataFrame(patterns.reshape(len(values), -1) + 0.0)
        step = pd.factorize(pd.util.hash_pandas_object(flat, index=False))[0]
        count = int(step.max()) + 1
        if not 2 <= count <= max(_MAX_STEPS, len(self.columns) + 1):
            return []
        patterns = patterns[np.unique(step, return_index=True)[1]]
        members = [values[step == i] for i in range(count)]
        columns = [self._as_in(rows[0], held) for rows in members]
        for rows, found in zip(members, columns, strict=True):
            if not np.array_equal(self._as_in(rows[-1], held), found):
                return []
        spans = [
            " to ".join(dict.fromkeys(map(shown, self.seen.iloc[rows[[0, -1]]].tolist())))
            for rows in members
        ]
        base = self._baseline(patterns)
        names = [
            self._coefficient(patterns, i, base) or self._coded_name(pattern)
            for i, pattern in enumerate(patterns)
        ]
        del names[base]
        if count == 2:
            names = [self.name]
        elif "" in names or len(set(names)) < len(names):
            names = [self.formula.label(self.name, s) for i, s in enumerate(spans) if i != base]
        others = [found for i, found in enumerate(columns) if i != base]
        return [
            Change(name, self.columns, high, columns[base], spans[base])
            for name, high in zip(names, others, strict=True)
        ]

    def _coefficient(self, patterns: Floats, i: int, base: int) -> str:
        """The name of the coefficient that contrasts the same two values, or "" if none does."""
        alone = [t for t in self.terms if t.variables == (self.name,) and t.kind in PREDICTORS]
        if len(alone) != 1 or not alone[0].categorical:
            return ""
        coded = patterns[:, 0, np.isin(self.columns, alone[0].columns)]
        moved = np.flatnonzero(coded[i])
        if coded[base].any() or coded[i, moved].tolist() != [1] or coded[:, moved].sum() != 1:
            return ""
        return self.design.schema.names[alone[0].columns[moved[0]]]

    def _coded_name(self, pattern: Floats) -> str:
        """The variable with the level that its columns show, or "" if there is none."""
        for term in self.terms:
            if term.categorical and term.variables == (self.name,):
                coded = pattern[0, np.isin(self.columns, term.columns)]
                if np.count_nonzero(coded) == 1:
                    column = self.design.schema.names[term.columns[np.flatnonzero(coded)[0]]]
                    return self.name + column.removeprefix(term.name)
        # A part of a date, such as its year, is a better name than a range of dates.
        is_part = pattern.size == 1 and not self.is_number
        return self.formula.label(self.name, shown(pattern.item())) if is_part else ""

    def _per_day(self, held: pd.DataFrame) -> Change:
        """The slope of a trend in dates or durations; NaN for anything else."""
        slopes = np.full((1, len(self.columns)), np.nan)
        if self.seen.dtype.kind in "mM":
            day, rows = pd.Timedelta(days=1), np.arange(len(held))
            times = self.seen.reset_index(drop=True)
            below, above = ((times + k * day).clip(times.min(), times.max()) for k in (-1, 1))
            rise = self._at(rows, above, held) - self._at(rows, below, held)
            ranges = np.ptp(self.design.X[:, self.columns], axis=0)
            moving = rise.any(axis=1).mean() > 1 / 2
            if moving and (np.abs(rise) <= _DAILY_SHARE * ranges).all():
                slopes = rise / ((above - below) / day).to_numpy(np.float64)[:, None]
        reason = _NO_PROPORTION if self.steps.proportional else ""
        return Change(self.name, self.columns, slopes, reason=reason)
