"""The summary's table of average effects, and what a fit without its rows keeps for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simstat.design.atoms import PREDICTORS
from simstat.estimation.record import Record
from simstat.estimation.retention import NO_LABEL
from simstat.results.estimate_tables import estimate_table, grouped_reasons
from simstat.results.selection import Selection
from simstat.results.tables import Table, listed
from simstat.sums.estimates import Estimates

#: A fit's ``get_margeff``.
Effects = Callable[..., Any]
# The effects come with their joint covariance, whose cost grows as the square of their number.
_MAX_VARIABLES = 1000
_NO_ROWS = "they are averages over the training data, which was removed from the fit"


class _Averages(NamedTuple):
    """Plain values that a file can hold, with an entry for each effect."""

    #: Why there are none, or "".
    absent: str
    names: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    baselines: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    values: Any = None
    errors: Any = None
    df: Any = None


def keep_effects(record: Record, effects: Effects) -> None:
    """Work out the default summary's effects, before the rows are removed."""
    if not record.has_rows:
        return
    schema = record.schema
    found = _averages(effects, _variables(record, Selection.of(schema, None, None)))
    # A change within an expression is described by rows' own values, which may identify someone.
    terms, columns = {term.name for term in schema.terms}, set(schema.names)
    names = tuple(
        name if name in columns or name == x else f"{x} {NO_LABEL}"
        for name, x in zip(found.names, found.variables, strict=True)
    )
    baselines = tuple(
        base if not base or terms & {x, f"C({x})"} else NO_LABEL
        for base, x in zip(found.baselines, found.variables, strict=True)
    )
    record.derived["effects"] = tuple(found._replace(names=names, baselines=baselines))


def _large(chosen: Selection) -> list[str]:
    return list(dict.fromkeys(t.variables[0] for t in chosen.collapsed if len(t.variables) == 1))


def _variables(record: Record, chosen: Selection) -> list[str]:
    schema, large = record.schema, _large(chosen)
    terms = (term for term in schema.terms if term.kind in PREDICTORS)
    asked = (t for t in terms if any(chosen.asked_for(schema.names[j]) for j in t.columns))
    return list(dict.fromkeys(x for term in asked for x in term.variables if x not in large))


def _averages(effects: Effects, variables: list[str]) -> _Averages:
    if not variables:
        return _Averages("no variable is left to show")
    if len(variables) > _MAX_VARIABLES:
        return _Averages(f"there are over {_MAX_VARIABLES} variables; choose some with keep")
    try:
        found = effects(variables=variables)
    except ValueError as error:
        return _Averages(str(error))
    texts = (found.params.index, found.variables, found.baselines, found.reasons)
    names, read, baselines, reasons = map(tuple, texts)
    own = found._joint.estimates
    return _Averages("", names, read, baselines, reasons, own.values, own.errors, own.df)


def effects_table(record: Record, effects: Effects, alpha: float, chosen: Selection) -> Table:
    title, notes = f"Average effects on {record.schema.response}", []
    if large := list(filter(chosen.asked_for, _large(chosen))):
        notes.append(f"Not shown, for their many levels: {listed(large)}; see get_margeff().")
    variables = _variables(record, chosen)
    if record.has_rows:
        found = _averages(effects, variables)
    else:
        found = _Averages(*record.derived.get("effects", (_NO_ROWS,)))
        if not found.absent and (lost := [x for x in variables if x not in found.variables]):
            notes.append(f"Not shown for {listed(lost)}: {_NO_ROWS}.")
    pairs = zip(found.names, found.variables, strict=True)
    wanted = np.array([x in variables and chosen.asked_for(name, x) for name, x in pairs], bool)
    if not wanted.any():
        notes.append(f"Why: {found.absent or 'no variable is left to show'}.")
        return Table(title, [["not shown", ""]], ("", "dy/dx"), notes)
    names, estimates = pd.Index(found.names), Estimates(found.values, found.errors, found.df)
    rows = chosen.fewer(estimates, wanted, "effects", notes)
    steps = (f"{found.variables[j]} from {found.baselines[j]}" for j in rows if found.baselines[j])
    if changes := list(dict.fromkeys(steps)):
        notes.insert(0, f"Discrete changes: {listed(changes)}.")
    if any(found.reasons):
        notes += grouped_reasons(pd.Series(found.reasons, names)[wanted])
    return estimate_table(title, names, estimates, "dy/dx", alpha, notes, rows)
