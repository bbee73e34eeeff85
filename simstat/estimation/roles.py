"""What the formula says about directions: which columns can have one, and whose it is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from simstat._types import Ints
from simstat.design.design import Design, Term


class ByPosition(tuple[int, ...]):
    """Constraints in the columns' order: a tuple, as XGBoost requires, that equals a list too."""

    def __eq__(self, other: object) -> bool:
        return tuple(self) == (tuple(other) if isinstance(other, list | tuple) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


class ByName(dict[str, int]):
    """Constraints by column name, as scikit-learn and XGBoost take them."""

    def for_columns(self, columns: Iterable[Any]) -> ByPosition:
        """The constraints in the order of ``columns``, as LightGBM takes them; 0 for the others."""
        names = list(map(str, columns))
        if absent := [name for name, sign in self.items() if sign and name not in names]:
            raise ValueError(f"{absent[0]!r} has a constraint, but is not among the columns")
        return ByPosition(self.get(name, 0) for name in names)


Constraints = dict[str, int] | ByPosition


@dataclass(frozen=True)
class ColumnRoles:
    """The part that each of the design's columns can play in the directions."""

    response: str
    #: A two-valued response's modelled level, and the distance between its values as fitted.
    level: str | None
    gap: float | None
    names: list[str]
    #: For each column, why its term allows no verdict, or "".
    barred: list[str]
    #: The columns of each term that has several, which are tested together.
    joint: dict[str, list[int]]
    #: The data's own columns. Each has the design column that carries its direction, and +1 or
    #: -1 as that column rises or falls with it; 0 if there is no such column.
    inputs: list[str]
    carriers: list[int]
    orientations: list[int]
    #: Whether the data's columns had names.
    named: bool

    def constraints(self, verdicts: Ints) -> Constraints:
        """The verdicts on the design's columns, in terms of the data's own."""
        signs = (verdicts[self.carriers] * self.orientations).tolist()
        return ByName(zip(self.inputs, signs, strict=True)) if self.named else ByPosition(signs)


def read_roles(design: Design) -> ColumnRoles:
    schema = design.schema
    uses = Counter(name for term in schema.terms for name in term.variables)
    barred = [""] * len(schema.names)
    carried: dict[str, tuple[int, int]] = {}
    for term in schema.terms:
        reason = _barred(term, uses)
        for j in term.columns:
            barred[j] = reason
        if not reason and len(term.variables) == len(term.columns) == 1:
            carried[term.variables[0]] = term.columns[0], _orientation(design, term)
    inputs = list(schema.encoder.inputs)
    # A frame's default column labels are positions, and gradient-boosting libraries read them so.
    invented = inputs == [f"x{j + 1}" for j in range(len(inputs))]
    named = schema.formula is not None or design.data is not None or not invented
    named = getattr(schema.encoder, "named", named) and inputs != list(map(str, range(len(inputs))))
    return ColumnRoles(
        schema.response,
        None if schema.levels is None else schema.modelled_level,
        None if schema.levels is None else float(np.ptp(design.y)),
        list(schema.names),
        barred,
        {term.name: list(map(int, term.columns)) for term in schema.terms if len(term.columns) > 1},
        inputs,
        [int(carried.get(name, (0, 0))[0]) for name in inputs],
        [carried.get(name, (0, 0))[1] for name in inputs],
        bool(named),
    )


def _barred(term: Term, uses: Counter[str]) -> str:
    if term.categorical and len(term.columns) > 1:
        return "a level of a factor, whose sign depends on the baseline"
    if len(term.columns) > 1:
        return "one of several columns of a term"
    shared = [name for name in term.variables if uses[name] > 1]
    return f"{shared[0]} enters more than one term" if shared else ""


def _orientation(design: Design, term: Term) -> int:
    """+1 or -1 if the term's column rises or falls with its variable in these rows, else 0."""
    if design.variables is None:
        return 1
    variable = design.variables[term.variables[0]]
    if variable.dtype.kind not in "biuf":
        return 0
    values, column = variable.to_numpy(np.float64, na_value=np.nan), design.X[:, term.columns[0]]
    if np.array_equal(values, column):
        return 1
    present = np.flatnonzero(~np.isnan(values))
    steps = np.diff(column[present[np.argsort(values[present])]])
    return int((steps > 0).any()) - int((steps < 0).any())
