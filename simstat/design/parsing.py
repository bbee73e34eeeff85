"""From a formula's text to its two encoders, which own what they take from the caller."""

from __future__ import annotations

import ast
from collections import ChainMap
from collections.abc import Collection, Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any, NamedTuple

import pandas as pd
from formulaic.transforms import TRANSFORMS

from simstat.design import containers, context, grammar, identification
from simstat.design.atoms import PREDICTORS, Atom, Product, variables_of
from simstat.design.expressions import BUILT_IN, Expression
from simstat.design.formula import FormulaEncoder
from simstat.design.grammar import is_called


class Model(NamedTuple):
    left: FormulaEncoder
    right: FormulaEncoder
    #: The columns that the two sides read, and the vectors that they take from the caller.
    frame: pd.DataFrame
    vectors: dict[str, Any]
    counts_trials: bool


def read_model(
    formula: str, table: Any, scope: Mapping[str, Any], offsets: tuple[Atom, ...] = ()
) -> Model:
    """Encoders for the two sides. ``offsets`` holds those that were given as arguments."""
    names, named = containers.column_names(table), variables_of(offsets)
    parsed = grammar.parse(formula, names, named)
    frame = containers.as_frame(table, {*named, *grammar.names_in(parsed.left + parsed.right)})
    assert frame is not None
    reader = _Scope(scope, set(names), len(frame))
    left, right = reader.terms(parsed.left), reader.terms(parsed.right)
    end = sum(term[0].kind != "absorbed" for term in right)
    right = (*right[:end], *((atom,) for atom in offsets), *right[end:])
    alone = {term[0].expr for term in right if len(term) == 1 and term[0].kind != "offset"}
    if len(left) == 1 and left[0][0].expr in alone:
        raise ValueError("formula has the response among its predictors")
    identification.check_terms(right)
    sides = reader.encoder(left), reader.encoder(right).classified()
    return Model(*sides, frame, reader.vectors, parsed.counts_trials)


def restricted(encoder: FormulaEncoder, products: tuple[Product, ...]) -> FormulaEncoder:
    """An unfitted encoder with only these terms, and only the constants that they use."""
    keys = set()
    for atom in (atom for term in products for atom in term if not atom.is_column):
        expression = Expression(atom.expr)
        parts = expression.constant_parts(atom.variables)
        keys |= {expression.name_at(part) or ast.unparse(part) for part in parts}
    constants = {key: value for key, value in encoder.context.items() if key in keys}
    return replace(encoder, products=products, context=constants)


class _Scope:
    """The caller's namespace, in which a name that is not a column is looked up."""

    def __init__(self, scope: Mapping[str, Any], columns: set[str], rows: int) -> None:
        self.scope, self.columns, self.rows = scope, columns, rows
        #: The names that hold a value for each row, and so join the data.
        self.vectors: dict[str, Any] = {}

    def terms(self, parsed: tuple[Product, ...]) -> tuple[Product, ...]:
        return tuple(tuple(replace(a, variables=self._variables(a)) for a in t) for t in parsed)

    def encoder(self, terms: tuple[Product, ...]) -> FormulaEncoder:
        inputs = variables_of(atom for term in terms for atom in term if atom.kind in PREDICTORS)
        return with_constants(FormulaEncoder(terms, inputs, types={}), self.scope)

    def _is_vector(self, value: Any) -> bool:
        return _shape(value) == (self.rows,)

    def _variables(self, atom: Atom) -> tuple[str, ...]:
        if atom.is_column:
            if atom.expr not in self.columns and self._is_vector(self.scope.get(atom.expr)):
                self.vectors[atom.expr] = self.scope[atom.expr]
            return (atom.expr,)
        expression = Expression(atom.expr)
        # A name that is called is a function, even if a column shares it.
        values = {n for n, path in expression.mentions() if not is_called(path)}
        variables = values & self.columns
        for part in expression.constant_parts(variables):
            used = expression.names(part) & values
            vectors = {name for name in used if self._is_vector(self.scope.get(name))}
            if vectors and not _is_summary(expression, part, self.scope, self.rows):
                self.vectors |= {name: self.scope[name] for name in vectors}
                variables |= vectors
        return tuple(sorted(variables))


def _shape(value: Any) -> tuple[int, ...]:
    shape = None if containers.held_by_dask(value) else getattr(value, "shape", None)
    return shape if isinstance(shape, tuple) else ()


def _is_summary(
    expression: Expression, part: ast.expr, scope: Mapping[str, Any], rows: int
) -> bool:
    """Whether a part that reads a vector gives something other than a value for each row."""
    if part is expression.root:
        return False
    value = _evaluate(expression, part, _borrowed(expression, (), scope))
    return not callable(value) and _shape(value)[:1] != (rows,)


def _borrowed(
    expression: Expression, variables: Collection[str], scope: Mapping[str, Any]
) -> dict[str, Any]:
    """The caller's objects that the expression names."""
    return {
        name: scope[name]
        for name, path in expression.mentions()
        if name in scope
        and name not in variables
        and not (name in TRANSFORMS and scope[name] is TRANSFORMS[name])
        # The user's C = 10 must not hide the formula's C().
        and not (name in BUILT_IN and is_called(path) and not callable(scope[name]))
    }


def _evaluate(expression: Expression, part: ast.expr, borrowed: dict[str, Any]) -> Any:
    try:
        return expression.evaluate(ChainMap(borrowed, BUILT_IN), {}, part)
    except NameError as error:
        raise ValueError(
            f"formula: the data has no column {error.name!r}, and the context has no such name"
            + (". A factor is written C(x)" if error.name in ("factor", "i") else "")
        ) from error
    except Exception as error:
        raise ValueError(
            f"formula: cannot evaluate {ast.unparse(part)} ({type(error).__name__}: {error})"
        ) from error


def with_constants(encoder: FormulaEncoder, scope: Mapping[str, Any]) -> FormulaEncoder:
    """Work out the parts that come from ``scope``: of ``df.x.mean()``, one number is kept."""
    constants: dict[str, Any] = {}
    names: dict[str, str] = {}
    for atom in encoder.atoms:
        if atom.is_column:
            continue
        expression = Expression(atom.expr)
        borrowed = _borrowed(expression, atom.variables, scope)
        names |= {k: v.__name__ if isinstance(v, ModuleType) else "" for k, v in borrowed.items()}
        for part in expression.constant_parts(atom.variables):
            value = _evaluate(expression, part, borrowed)
            if expression.names(part) & borrowed.keys():
                constants[expression.name_at(part) or ast.unparse(part)] = context.own(value)
    return replace(encoder, context=constants, borrowed=names)


def with_supplied(encoder: FormulaEncoder, scope: Mapping[str, Any]) -> FormulaEncoder:
    """Take from ``scope`` the names behind the constants that were not saved. Runs no formula."""
    supplied: dict[str, Any] = {}
    # A module is imported when it is needed, whatever else the caller now calls by its name.
    names = {k for k, module in encoder.borrowed.items() if not module} - encoder.context.keys()
    for atom in encoder.atoms:
        if atom.is_column:
            continue
        expression = Expression(atom.expr)
        for part in expression.constant_parts(atom.variables):
            if (expression.name_at(part) or ast.unparse(part)) not in encoder.context:
                wanted = expression.names(part) & names
                supplied |= {name: context.own(scope[name]) for name in wanted if name in scope}
    # What was left out of a file stays out of any file written from it.
    return replace(encoder, context=encoder.context | supplied, private=tuple(supplied))
