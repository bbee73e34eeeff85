"""How the design's columns move with each of the data's own variables, for marginal effects."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from simstat import moments
from simstat._types import Floats
from simstat.design.design import Design
from simstat.inference.delta import Change

_RELATIVE_STEP = 1e-5
# A smooth column moves by about the relative step. One that moves this much has jumped.
_JUMP = 1e-3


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
    encoder: Any = design.schema.encoder
    levels = {name: _levels(encoder, frame[name], name, dummy) for name in encoder.variables}
    held = frame
    if at_means:
        means = {
            name: _mean(frame[name].to_numpy(np.float64), mass)
            for name, found in levels.items()
            if found is None
        }
        held = frame.assign(**means)
        X = encoder.matrix(held)[0]
    return X, (c for name in levels for c in _through_terms(design, held, name, levels[name]))


def _mean(values: Floats, mass: Floats | None) -> float:
    present = ~np.isnan(values)
    return moments.mean(values[present], None if mass is None else mass[present])


def _two_values(values: Floats) -> list[float] | None:
    if len(np.unique(values[:20])) > 2:
        return None
    low, high = values.min(), values.max()
    return [low, high] if low < high and ((values == low) | (values == high)).all() else None


def _plain(name: str, j: int, values: Floats, dummy: bool) -> Change:
    if dummy and (pair := _two_values(values)):
        return Change(name, np.array([j]), np.array([pair[1:]]), np.array([pair[:1]]))
    return Change(name, np.array([j]), np.ones((1, 1)))


def _levels(encoder: Any, column: pd.Series, name: str, dummy: bool) -> list[Any] | None:
    """The values between which a discrete variable changes, baseline first; None if continuous."""
    declared = any(f.expr.startswith("C(") and f.variables == (name,) for f in encoder.factors)
    if name in encoder.categorical or declared:
        return column.astype("category").cat.remove_unused_categories().cat.categories.tolist()
    return _two_values(column.to_numpy(np.float64)) if dummy else None


def _through_terms(
    design: Design, held: pd.DataFrame, name: str, levels: list[Any] | None
) -> Iterator[Change]:
    encoder: Any = design.schema.encoder
    terms = design.schema.terms
    involved = [term for term in terms if name in term.variables]
    columns = np.array([j for term in involved for j in term.columns], dtype=np.intp)
    if levels is None and [term.name for term in involved] == [name]:
        yield Change(name, columns, np.ones((1, 1)))
        return
    # A factor's coding depends on the simpler terms made of the same variables, so they stay.
    partners = {variable for term in involved for variable in term.variables}
    needed = [i for i, term in enumerate(terms) if partners.issuperset(term.variables)]
    part = replace(encoder, terms=tuple(encoder.terms[i] for i in needed))
    wanted = np.isin([j for i in needed for j in terms[i].columns], columns)
    held = held[list(part.variables)]

    def at(values: Any) -> Floats:
        rows = held.iloc[: len(values)] if np.ndim(values) else held
        X, valid = part.matrix(rows.assign(**{name: values}))
        return X[:, wanted] if valid.all() else np.full((len(rows), len(columns)), np.nan)

    if levels is not None:
        alone = at(levels)[:, None] if len(partners) == 1 else None
        low = at(levels[0]) if alone is None else alone[0]
        is_factor = (
            any(t.categorical and t.variables == (name,) for t in involved) or len(levels) > 2
        )
        for i, level in enumerate(levels[1:], 1):
            label = f"{name}[T.{level}]" if is_factor or name in encoder.categorical else name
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
    steps = [_two_values(column) is not None for column in own.T] & ~rise.any(axis=0)
    if (jumps | steps).any():
        rise *= np.nan
    run = (above - below)[:, None]
    yield Change(name, columns, np.divide(rise, run, out=rise * 0, where=run > 0))
