"""From a formula's text to its two encoders, which own what they take from the caller."""

from __future__ import annotations

import ast
import re
from collections import ChainMap
from collections.abc import Collection, Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any

import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import types as syntax
from formulaic.transforms import TRANSFORMS

from simstat.design import containers, context
from simstat.design.expressions import BUILT_IN, Expression
from simstat.design.formula import Atom, FormulaEncoder


def parse(formula: str, names: list[str]) -> tuple[SimpleFormula, SimpleFormula]:
    """The two sides of a formula on data with these column names."""
    if not isinstance(formula, str) or "~" not in formula:
        raise ValueError(f"formula must be text like 'y ~ x1 + x2'; got {formula!r}")
    if "1" in names and re.search(r"(?<![\w.])\.(?![\w.])|`1`", formula):
        raise ValueError("formula: a column named '1' would be read as the intercept; rename it")
    try:
        parsed: Any = Formula(formula, _context={"__formulaic_variables_available__": names})
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"formula: {error}\nPut unusual column names in `backticks`.") from error
    if not all(isinstance(getattr(parsed, side, None), SimpleFormula) for side in ("lhs", "rhs")):
        raise ValueError("formula must have one response and one set of predictors")
    literal = syntax.Factor.EvalMethod.LITERAL
    for term in (*parsed.lhs, *parsed.rhs):
        if term != "1" and any(factor.eval_method is literal for factor in term.factors):
            raise ValueError("formula: write a multiple of a column as I(2 * x)")
    return parsed.lhs, parsed.rhs


def read_formula(
    formula: str, table: Any, scope: Mapping[str, Any]
) -> tuple[FormulaEncoder, FormulaEncoder, pd.DataFrame, dict[str, Any]]:
    """Encoders for the two sides, the columns that they read, and any vectors from ``scope``."""
    names = containers.column_names(table)
    sides = parse(formula, names)
    factors = [factor for side in sides for term in side if term != "1" for factor in term.factors]
    read = {
        name for f in factors for name in ([f.expr] if _is_name(f) else Expression(f.expr).names())
    }
    frame = containers.as_frame(table, read)
    assert frame is not None
    reader = _Scope(scope, set(names), len(frame))
    left, right = map(reader.encoder, sides)
    if len(left.atoms) != 1:
        raise ValueError("formula must have exactly one response")
    if tuple(left.atoms) in right.products:
        raise ValueError("formula has the response among its predictors")
    return left, right.classified(), frame, reader.vectors


def _is_name(factor: syntax.Factor) -> bool:
    return factor.eval_method is syntax.Factor.EvalMethod.LOOKUP


class _Scope:
    """The caller's namespace, in which a name that is not a column is looked up."""

    def __init__(self, scope: Mapping[str, Any], columns: set[str], rows: int) -> None:
        self.scope, self.columns, self.rows = scope, columns, rows
        #: The names that hold a value for each row, and so join the data.
        self.vectors: dict[str, Any] = {}

    def encoder(self, side: SimpleFormula) -> FormulaEncoder:
        terms = tuple(tuple(map(self._atom, term.factors)) for term in side if term != "1")
        encoder = FormulaEncoder(terms, (), types={})
        return with_constants(replace(encoder, inputs=encoder.variables), self.scope)

    def _is_vector(self, value: Any) -> bool:
        return _shape(value) == (self.rows,)

    def _atom(self, factor: syntax.Factor) -> Atom:
        if _is_name(factor):
            if factor.expr not in self.columns and self._is_vector(self.scope.get(factor.expr)):
                self.vectors[factor.expr] = self.scope[factor.expr]
            return Atom(factor.expr, True, (factor.expr,))
        expression = Expression(factor.expr)
        # A name that is called is a function, even if a column shares it.
        values = {n for n, path in expression.mentions() if not _is_called(path)}
        variables = values & self.columns
        for part in expression.constant_parts(variables):
            used = expression.names(part) & values
            vectors = {name for name in used if self._is_vector(self.scope.get(name))}
            if vectors and not _is_summary(expression, part, self.scope, self.rows):
                self.vectors |= {name: self.scope[name] for name in vectors}
                variables |= vectors
        return Atom(factor.expr, False, tuple(sorted(variables)))


def _shape(value: Any) -> tuple[int, ...]:
    shape = None if containers.held_by_dask(value) else getattr(value, "shape", None)
    return shape if isinstance(shape, tuple) else ()


def _is_called(path: list[ast.AST]) -> bool:
    return len(path) > 1 and getattr(path[1], "func", None) is path[0]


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
        and not (name in BUILT_IN and _is_called(path) and not callable(scope[name]))
    }


def _evaluate(expression: Expression, part: ast.expr, borrowed: dict[str, Any]) -> Any:
    try:
        return expression.evaluate(ChainMap(borrowed, BUILT_IN), {}, part)
    except NameError as error:
        raise ValueError(
            f"formula: the data has no column {error.name!r}, and the context has no such name"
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
