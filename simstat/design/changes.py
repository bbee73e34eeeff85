"""How the design's columns move with each of the data's own variables, for marginal effects."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from simstat._types import Change, Floats, Ints
from simstat.design.design import Design, Term
from simstat.sums import moments

_RELATIVE_STEP = 1e-5
# A smooth column moves by about the relative step. One that moves this much has jumped.
_JUMP = 1e-3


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
        declared = rf"""C\((Q\(['"]|`)?{re.escape(variable)}(['"]\)|`)?[,)]"""
        return variable in self.encoder.categorical or any(
            re.match(declared, factor.expr) for factor in self.encoder.factors
        )

    def label(self, variable: str, level: Any) -> str:
        return f"{variable}[T.{level}]"

    def evaluate(self, variables: pd.DataFrame, columns: Ints) -> Floats:
        # A factor's coding depends on the simpler terms made of the same variables, so they stay.
        given = set(variables.columns)
        needed = [i for i, term in enumerate(self.terms) if given.issuperset(term.variables)]
        part = replace(self.encoder, terms=tuple(self.encoder.terms[i] for i in needed))
        used = {factor.expr for factor in part.factors}
        part = replace(
            part,
            levels={expr: levels for expr, levels in part.levels.items() if expr in used},
            categorical=tuple(name for name in part.categorical if name in given),
        )
        wanted = np.isin([j for i in needed for j in self.terms[i].columns], columns)
        X, valid = part.matrix(variables)
        return X[:, wanted] if valid.all() else np.full((len(variables), len(columns)), np.nan)


def variable_changes(
    design: Design, at_means: bool, dummy: bool
) -> tuple[Floats, Iterator[Change]]:
    """The rows at which effects are taken, and one change per variable or level.

    With ``at_means`` the continuous variables stand at their means in every row. A variable
    whose effect has no derivative gets NaN derivatives.
    """
    X, frame, mass = design.X, design.variables, design.mass
    if frame is None:
        return X, (_plain(name, j, X[:, j], dummy) for j, name in enumerate(design.schema.names))
    encoder, terms = design.schema.encoder, design.schema.terms
    formula = encoder if isinstance(encoder, Evaluator) else _Formulaic(encoder, terms)
    levels = {name: _levels(frame[name], formula.is_factor(name), dummy) for name in frame.columns}
    held = frame
    if at_means:
        means = {
            name: _mean(frame[name].to_numpy(np.float64), mass)
            for name, found in levels.items()
            if found is None
        }
        held = frame.assign(**means)
        X = formula.evaluate(held, np.arange(X.shape[1]))
    return X, (
        change
        for name, found in levels.items()
        for change in _through_terms(design, formula, held, name, found)
    )


def _mean(values: Floats, mass: Floats | None) -> float:
    present = ~np.isnan(values)
    return moments.mean(values[present], None if mass is None else mass[present])


def _plain(name: str, j: int, values: Floats, dummy: bool) -> Change:
    if dummy and (pair := moments.two_values(values)):
        return Change(name, np.array([j]), np.array([pair[1:]]), np.array([pair[:1]]))
    return Change(name, np.array([j]), np.ones((1, 1)))


def _levels(column: pd.Series, is_factor: bool, dummy: bool) -> list[Any] | None:
    """The values between which a discrete variable changes, baseline first; None if continuous."""
    if is_factor:
        return column.astype("category").cat.remove_unused_categories().cat.categories.tolist()
    pair = moments.two_values(column.to_numpy(np.float64)) if dummy else None
    return None if pair is None else list(pair)


def _through_terms(
    design: Design, formula: Evaluator, held: pd.DataFrame, name: str, levels: list[Any] | None
) -> Iterator[Change]:
    involved = [term for term in design.schema.terms if name in term.variables]
    columns = np.array([j for term in involved for j in term.columns], dtype=np.intp)
    if levels is None and [term.name for term in involved] == [name]:
        yield Change(name, columns, np.ones((1, 1)))
        return
    partners = list(dict.fromkeys(variable for term in involved for variable in term.variables))
    held = held[partners]

    def at(values: Any) -> Floats:
        rows = held.iloc[: len(values)] if np.ndim(values) else held
        return formula.evaluate(rows.assign(**{name: values}), columns)

    if levels is not None:
        alone = at(levels)[:, None] if len(partners) == 1 else None
        low = at(levels[0]) if alone is None else alone[0]
        is_factor = (
            any(t.categorical and t.variables == (name,) for t in involved) or len(levels) > 2
        )
        for i, level in enumerate(levels[1:], 1):
            label = formula.label(name, level) if is_factor or formula.is_factor(name) else name
            yield Change(label, columns, at(level) if alone is None else alone[i], low)
        return
    # Differences stay within the data, where every transform is defined.
    seen = design.variables[name].to_numpy(np.float64)  # type: ignore[index]
    values, spread = held[name].to_numpy(np.float64), np.nanstd(seen)
    one_signed = np.nanmin(seen) > 0 or np.nanmax(seen) < 0
    step = _RELATIVE_STEP * (np.minimum(np.abs(values), spread) if one_signed else spread)
    above, below = (
        np.minimum(values + step, np.nanmax(seen)),
        np.maximum(values - step, np.nanmin(seen)),
    )
    rise = at(above) - at(below)
    own = design.X[:, columns]
    jumps = np.abs(rise).max(axis=0) > _JUMP * np.ptp(own, axis=0)
    steps = np.array([moments.two_values(column) is not None for column in own.T]) & ~rise.any(
        axis=0
    )
    if (jumps | steps).any():
        rise *= np.nan
    run = (above - below)[:, None]
    yield Change(name, columns, np.divide(rise, run, out=rise * 0, where=run > 0))
