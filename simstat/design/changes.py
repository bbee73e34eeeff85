"""How the design's columns move with each of the data's own variables, for marginal effects.

Baselines, steps and slopes are all read from evaluated columns, so Python's formulas and R's
get the same treatment.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from simstat._types import Change, Floats, Ints
from simstat.design import differences, threads
from simstat.design.design import Design, Term
from simstat.sums import moments

# A variable with more steps than this would fill the table, and is better read from predictions.
_MAX_STEPS = 50
# Steps are looked for at so many of a variable's values, in so many rows of its partners.
_GRID_POINTS, _PARTNER_ROWS = 64, 8
# A trend in dates moves by less than this share of its range in two days; a calendar part jumps.
_DAILY_SHARE = 0.25


@runtime_checkable
class Evaluator(Protocol):
    """A formula that can be evaluated at other values of its variables, by formulaic or by R."""

    def is_factor(self, variable: str) -> bool:
        """Whether the formula takes the variable's values as levels."""

    def label(self, variable: str, level: Any) -> str:
        """The name of the change to a level."""

    def evaluate(self, variables: pd.DataFrame, columns: Ints) -> Floats:
        """The design's ``columns``, which make up whole terms; NaN where one is undefined."""


@dataclass(frozen=True)
class _Formulaic:
    encoder: Any
    terms: tuple[Term, ...]

    def is_factor(self, variable: str) -> bool:
        # C(x) declares a factor, whereas C(x > 0) is a step in a number.
        return variable in self.encoder.categorical or "levels" in self.encoder.uses(variable)

    def label(self, variable: str, level: Any) -> str:
        return f"{variable}[T.{level}]"

    def evaluate(self, variables: pd.DataFrame, columns: Ints) -> Floats:
        # A factor's coding depends on the simpler terms made of the same variables, so they stay.
        given = set(variables.columns)
        needed = [i for i, term in enumerate(self.terms) if given.issuperset(term.variables)]
        part = replace(self.encoder, products=tuple(self.encoder.products[i] for i in needed))
        wanted = np.isin([j for i in needed for j in self.terms[i].columns], columns)
        X, valid = part.matrix(variables)
        padded = np.full((len(variables), len(columns)), np.nan)
        padded[valid] = X[:, wanted]
        return padded


def variable_changes(
    design: Design, at_means: bool, dummy: bool
) -> tuple[Floats, Iterator[Change]]:
    """The rows at which effects are taken, and one change per variable, level or step.

    With ``at_means`` the continuous variables stand at their means in every row. A variable
    that has neither a derivative nor a few steps gets NaN derivatives.
    """
    X, frame = design.X, design.variables
    if frame is None:
        return X, (_plain(name, j, X[:, j], dummy) for j, name in enumerate(design.schema.names))
    encoder, terms = design.schema.encoder, design.schema.terms
    formula = encoder if isinstance(encoder, Evaluator) else _Formulaic(encoder, terms)
    variables = [_Variable(design, formula, frame, name, dummy) for name in frame.columns]
    held = frame
    if at_means:
        means = {v.name: mean for v in variables if (mean := v.mean()) is not None}
        held = frame.assign(**means)
        X = formula.evaluate(held, np.arange(X.shape[1]))
    return X, (change for variable in variables for change in variable.changes(held))


def _plain(name: str, j: int, values: Floats, dummy: bool) -> Change:
    if dummy and (pair := moments.two_values(values)):
        low, high = np.array(pair).reshape(2, 1, 1)
        return Change(name, np.array([j]), high, low, _shown(pair[0]))
    return Change(name, np.array([j]), np.ones((1, 1)))


def _shown(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


def _spread_out(positions: Ints, count: int) -> Ints:
    """At most ``count`` of the positions, evenly spaced, with the first and the last."""
    return positions[np.unique(np.linspace(0, len(positions) - 1, count).astype(np.intp))]


class _Variable:
    """One of the data's variables, and the columns that it enters.

    A value is referred to by a row that holds it, so that it keeps its column's type.
    """

    def __init__(
        self, design: Design, formula: Evaluator, frame: pd.DataFrame, name: str, dummy: bool
    ) -> None:
        self.design, self.formula, self.name, self.seen = design, formula, name, frame[name]
        self.terms = [term for term in design.schema.terms if name in term.variables]
        self.columns = np.array([j for term in self.terms for j in term.columns], dtype=np.intp)
        self.partners = list(dict.fromkeys(v for term in self.terms for v in term.variables))
        self.frame = frame[self.partners]
        self.is_factor = formula.is_factor(name)
        self.is_number = self.seen.dtype.kind in "biuf" and not self.is_factor
        self.is_bare = [term.name for term in self.terms] == [name]
        self.is_pair = dummy and self.is_number and bool(moments.two_values(self._numbers()))

    def mean(self) -> float | None:
        """The mean of a continuous variable, if the formula is defined there."""
        if not self.is_number or self.is_pair:
            return None
        values, sample_weight = self._numbers(), self.design.sample_weight
        present = ~np.isnan(values)
        mean = moments.mean(
            values[present], None if sample_weight is None else sample_weight[present]
        )
        undefined = not self.is_bare and np.isnan(self._at(np.zeros(1, np.intp), [mean])).any()
        return None if undefined else mean

    def changes(self, held: pd.DataFrame) -> Iterator[Change]:
        if self.is_bare and self.is_number and not self.is_pair:
            yield Change(self.name, self.columns, np.ones((1, 1)))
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
        if self.is_number:
            yield from self._of_number(held)
        else:
            yield from self._between_steps(held) or [self._per_day(held)]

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
            return self.formula.evaluate(frame, self.columns)
        except (ValueError, RuntimeError):
            return np.full((len(rows), len(self.columns)), np.nan)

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
                name = (
                    self.formula.label(self.name, value) if self.is_factor or coded else self.name
                )
                high = patterns[i] if alone else self._as_in(levels[i], held)
                yield Change(name, self.columns, high, low, _shown(values[base]))

    def _of_number(self, held: pd.DataFrame) -> Iterator[Change]:
        """A slope and any jumps, or else the contrasts of a variable that only makes steps."""
        seen, own = self._numbers(), self.design.X[:, self.columns]
        slopes = differences.slopes(
            lambda rows, values: self._at(rows, values, held),
            self._numbers(held),
            seen,
            np.abs(own).max(axis=0),
        )
        undefined = Change(self.name, self.columns, np.full((1, len(self.columns)), np.nan))
        ranges, distinct = np.ptp(own, axis=0), self._distinct(missing=False)
        grid = seen[_spread_out(distinct, _GRID_POINTS)]
        ends = differences.jumps(self._at, grid, self._partner_rows(), ranges)
        # A column of two values, such as k % 2, is a step whatever it does between the data.
        paired = len(ends) and all(moments.two_values(column) for column in own.T)
        if paired or not np.nan_to_num(slopes).any():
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
        yield Change(self.name, self.columns, slopes)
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
            " to ".join(dict.fromkeys(map(_shown, self.seen.iloc[rows[[0, -1]]].tolist())))
            for rows in members
        ]
        base = self._baseline(patterns)
        names = [self._coded_name(pattern) for pattern in patterns]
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
        return self.formula.label(self.name, _shown(pattern.item())) if is_part else ""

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
        return Change(self.name, self.columns, slopes)
