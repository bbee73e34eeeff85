"""The summary's table of average effects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from simstat.design.atoms import PREDICTORS
from simstat.estimation.record import Record
from simstat.results.effects import MarginalEffects
from simstat.results.estimate_tables import estimate_table, grouped_reasons
from simstat.results.selection import Selection
from simstat.results.tables import Table, listed

#: A fit's ``get_margeff``.
Effects = Callable[..., Any]
# The effects come with their joint covariance, whose cost grows as the square of their number.
_MAX_VARIABLES = 1000


def effects_table(record: Record, effects: Effects, alpha: float, chosen: Selection) -> Table:
    title = f"Average effects on {record.schema.response}"
    terms = [term for term in record.schema.terms if term.kind in PREDICTORS]
    large = [t.variables[0] for t in chosen.collapsed if len(t.variables) == 1]
    asked = (t for t in terms if any(chosen.asked_for(record.schema.names[j]) for j in t.columns))
    variables = list(dict.fromkeys(x for t in asked for x in t.variables if x not in large))
    notes = []
    if large := list(filter(chosen.asked_for, dict.fromkeys(large))):
        notes.append(f"Not shown, for their many levels: {listed(large)}; see get_margeff().")

    def absent(reason: str) -> Table:
        return Table(title, [["not shown", ""]], ("", "dy/dx"), [*notes, f"Why: {reason}."])

    if record.design is None:
        return absent("they are averages over the training data, which was removed from the fit")
    if not variables:
        return absent("no other variable is left" if large else "no variable is selected")
    if len(variables) > _MAX_VARIABLES:
        return absent(f"there are over {_MAX_VARIABLES} variables; choose some with keep")
    try:
        found: MarginalEffects = effects(variables=variables)
    except ValueError as error:
        return absent(str(error))
    joint, labels = found._joint, found.variables.items()
    wanted = np.array([chosen.asked_for(str(label), name) for label, name in labels], dtype=bool)
    rows = chosen.fewer(joint.estimates, wanted, "effects", notes)
    if not len(rows):
        return absent("no variable is selected")
    steps = found.baselines.iloc[rows].groupby(found.variables, sort=False).unique()
    if changes := [
        f"{name} from {base}" for name, bases in steps.items() for base in bases if base
    ]:
        notes.insert(0, f"Discrete changes: {listed(changes)}.")
    notes += grouped_reasons(found.reasons[wanted])
    return estimate_table(title, joint.names, joint.estimates, "dy/dx", alpha, notes, rows)
