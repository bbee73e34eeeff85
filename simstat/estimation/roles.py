"""What the formula says about directions: which columns can have one, and whose it is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from simstat._types import Ints
from simstat.design.design import Design, Term
from simstat.estimation.direction_columns import Predictors, operand_name, read_predictors, why_none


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
        """The constraints in the order of ``columns``, as LightGBM takes them; 0 for the others.

        Parameters
        ----------
        columns : iterable of str
            The columns of the frame that the library will be given.

        Returns
        -------
        tuple of int

        Examples
        --------
        >>> from simstat import datasets, monotonicity_directions
        >>> found = monotonicity_directions("y ~ x1 + x2", datasets.gaussian_mixture(2000))
        >>> found.monotone_constraints().for_columns(["x2", "other", "x1"])
        (-1, 0, 1)
        """
        names = list(map(str, columns))
        if absent := [name for name, sign in self.items() if sign and name not in names]:
            raise ValueError(f"{absent[0]!r} has a constraint, but is not among the columns")
        return ByPosition(self.get(name, 0) for name in names)


Constraints = dict[str, int] | ByPosition


@dataclass(frozen=True)
class ColumnRoles:
    """The part that each predictor can play in the directions."""

    response: str
    #: A two-valued response's modelled level, and the distance between its values as fitted.
    level: str | None
    gap: float | None
    names: list[str]
    #: For each column, why its term allows no verdict, or "".
    barred: list[str]
    #: The columns of each term that has several, which are tested together.
    joint: dict[str, list[int]]
    #: The data's own columns. Each has the predictor that carries its direction, and +1 or
    #: -1 as that one rises or falls with it; 0 if there is none.
    inputs: list[str]
    carriers: list[int]
    orientations: list[int]
    #: Whether the data's columns had names.
    named: bool
    #: For each column of the design, the predictor whose direction it shares, or -1. None if the
    #: predictors are the design's columns.
    rows: list[int] | None = None
    #: Why there are no directions at all, or "".
    withheld: str = ""
    #: The absorbed effects within which the directions hold, or "".
    within: str = ""

    def constraints(self, verdicts: Ints) -> Constraints:
        """The verdicts on the predictors, in terms of the data's own."""
        signs = (verdicts[self.carriers] * self.orientations).tolist()
        return ByName(zip(self.inputs, signs, strict=True)) if self.named else ByPosition(signs)


def read_roles(design: Design, predictors: Predictors | None = None) -> ColumnRoles:
    schema, predictors = design.schema, predictors or read_predictors(design, by_variable=True)
    position = predictors.position
    names = [s if isinstance(s, str) else schema.names[s] for s in predictors.sources]
    uses = Counter(name for term in predictors.kept for name in term.variables)
    barred = [""] * len(names)
    carried = {name: (row, 1) for name, row in position.items() if isinstance(name, str)}
    rows = [position.get(j, -1) for j in range(len(schema.names))]
    for term in (term for term in predictors.kept if term.columns):
        reason, first = _barred(term, uses), position[term.columns[0]]
        for row in predictors.rows_of(term):
            barred[row] = reason
        if term.shape is not None and not reason and operand_name(term) not in names:
            names[first] = operand_name(term)
        if not reason and len(term.variables) == len(term.columns) == 1:
            carried[term.variables[0]] = first, _orientation(design, term)
    for term in predictors.replaced:
        alone = len(term.variables) == len(term.columns) == 1
        if alone and term.shape is not None and _orientation(design, term) == 1:
            rows[term.columns[0]] = position[term.variables[0]]
    # Offsets and absorbed effects are not among the predictors that a constraint could name.
    others = {v for t in schema.terms if t.kind in ("offset", "absorbed") for v in t.variables}
    others -= {v for term in predictors.kept + predictors.replaced for v in term.variables}
    inputs = [name for name in schema.encoder.inputs if name not in others]
    # A frame's default column labels are positions, and gradient-boosting libraries read them so.
    invented = inputs == [f"x{j + 1}" for j in range(len(inputs))]
    named = schema.formula is not None or design.data is not None or not invented
    named = getattr(schema.encoder, "named", named) and inputs != list(map(str, range(len(inputs))))
    two_valued = schema.levels is not None and not len(predictors.offsets)
    return ColumnRoles(
        predictors.describe_response(schema.response),
        schema.modelled_level if two_valued else None,
        float(np.ptp(design.y)) if two_valued else None,
        names,
        barred,
        {term.name: predictors.rows_of(term) for term in predictors.kept if len(term.columns) > 1},
        inputs,
        [int(carried.get(name, (0, 0))[0]) for name in inputs],
        [carried.get(name, (0, 0))[1] for name in inputs],
        bool(named),
        None if rows == list(range(len(names))) else rows,
        why_none(design, predictors),
        ", ".join(term.name for term in schema.terms if term.kind == "absorbed"),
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
