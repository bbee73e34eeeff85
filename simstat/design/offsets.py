"""The ``offset`` and ``exposure`` arguments, at fitting and in new data."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from simstat._types import Floats
from simstat.design import columns, containers
from simstat.design.atoms import Atom


def given(offset: Any, exposure: Any) -> dict[str, Any]:
    """Those of the two arguments that were given."""
    return {k: v for k, v in (("offset", offset), ("exposure", exposure)) if v is not None}


def atom(argument: str, values: Any) -> Atom:
    name = values if isinstance(values, str) else _stand_in(argument)
    return Atom(name, True, (name,), "offset", argument=argument)


def _stand_in(argument: str) -> str:
    """The variable under which an argument's values join the data."""
    return f"given {argument}"


def named_columns(atoms: Collection[Atom]) -> tuple[str, ...]:
    """The columns of the data that these arguments name."""
    return tuple(dict.fromkeys(a.expr for a in atoms if a.expr != _stand_in(a.argument)))


def redirected(fitted: Atom, arguments: Mapping[str, Any]) -> Atom:
    """The atom that reads new data, for which ``arguments`` may give other values or columns."""
    argument = fitted.argument
    if argument in arguments:
        return atom(argument, arguments[argument])
    if fitted.expr == _stand_in(argument):
        raise ValueError(
            f"the fit's {argument} was given as values, so new data needs its own: pass "
            f"{argument}= with a value for each row, or fit with {argument}= a column's name"
        )
    return fitted


def values_by_variable(arguments: Mapping[str, Any], data: Any, rows: int) -> dict[str, Floats]:
    """The arguments that hold values, for the ``rows`` rows of ``data``. One number fills all."""
    found = {}
    for argument, values in arguments.items():
        if isinstance(values, str):
            continue
        if pd.api.types.is_scalar(values):
            values = np.full(rows, values)
        elif containers.held_by_dask(data):
            raise ValueError(f"with Dask, {argument} must be a column's name or one number")
        containers.shared_labels({"the data": data, argument: values})
        numbers = columns.numbers(columns.as_series(values, argument), argument)
        if len(numbers) != rows:
            raise ValueError(f"{argument} has {len(numbers)} values for {rows} rows")
        found[_stand_in(argument)] = numbers
    return found


def column(offset: Atom, values: Floats, labels: pd.Index | None = None) -> Floats:
    """What is added to the model: an offset as it is, or the log of an exposure."""
    if offset.argument != "exposure":
        return values
    if len(wrong := np.flatnonzero(values <= 0)):
        where = "" if labels is None else f" in row {labels[wrong[0]]}"
        raise ValueError(f"exposure must be positive, but is {values[wrong[0]]:g}{where}")
    return np.log(values)
