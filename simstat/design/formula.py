"""A formula's terms, with all that they learned from the training rows."""

from __future__ import annotations

import contextlib
import copy
import math
import pickle
import pkgutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from importlib import import_module
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from simstat._types import Bools, Floats
from simstat.design import (
    column_types,
    columns,
    context,
    encoders,
    limits,
    offsets,
    rowwise,
    text,
    threads,
    usage,
)
from simstat.design.absorbed import Groups
from simstat.design.atoms import Atom, Product, name_of, variables_of
from simstat.design.column_types import ColumnType
from simstat.design.design import Term
from simstat.design.expressions import BUILT_IN, Declared, Expression
from simstat.design.operands import Operand, model_matrix

_parsed = lru_cache(maxsize=1024)(Expression)
# The kinds of term whose columns formulaic makes. Coded together, they share one constant.
_CODED = ("index", "outside", "instrument")


@dataclass(frozen=True)
class FormulaEncoder:
    """One side of a formula. It refers to none of the caller's objects."""

    #: For each term, the atoms that it multiplies. Offsets and then absorbed terms come last.
    products: tuple[Product, ...]
    #: The data's columns, where they were given as ``exog``; else those that the predictors read.
    inputs: tuple[str, ...]
    #: Copies of the user's functions and constants, under the source text that gave them.
    context: dict[str, Any] = field(default_factory=dict)
    #: The levels of each categorical operand, and the state of transforms such as ``bs``.
    levels: dict[str, list[Any]] = field(default_factory=dict)
    transform_state: dict[str, Any] = field(default_factory=dict)
    #: The variables that held categories or text.
    categorical: tuple[str, ...] = ()
    #: The types of the variables, as far as they are known. None in a fit saved by release 0.1,
    #: whose formula goes on being evaluated by that release's rules.
    types: dict[str, ColumnType] | None = None
    #: The names taken from the user's namespace, each with its module's name if it is a module.
    borrowed: dict[str, str] = field(default_factory=dict)
    #: The expressions that only a trial can show to go row by row.
    unproven: tuple[str, ...] = ()
    #: The keys of ``context`` and ``transform_state`` that hold training rows, once the data has
    #: been removed. They serve predictions in this process, and are never written.
    private: tuple[str, ...] = ()
    #: The number of columns, once fitted.
    width: int | None = None
    #: The levels of each absorbed term.
    groups: tuple[Groups, ...] = ()

    @property
    def atoms(self) -> list[Atom]:
        return list(dict.fromkeys(atom for term in self.products for atom in term))

    @property
    def variables(self) -> tuple[str, ...]:
        return variables_of(self.atoms)

    @property
    def offsets(self) -> list[Atom]:
        return [atom for (atom, *_) in self.terms_of("offset")]

    def terms_of(self, *kinds: str) -> tuple[Product, ...]:
        return tuple(term for term in self.products if term[0].kind in kinds)

    def uses(self, variable: str) -> set[str]:
        """What ``usage.uses`` finds in any term, with "bare" or "absorbed" for the column."""
        users = [atom for atom in self.atoms if variable in atom.variables]
        return {use for atom in users for use in self._uses(atom, variable)}

    def _uses(self, atom: Atom, variable: str) -> frozenset[str]:
        if atom.is_column:
            return frozenset(["absorbed" if atom.kind == "absorbed" else "bare"])
        texts = frozenset(key for key, value in self.context.items() if usage.is_text(value))
        return usage.uses(atom.expr, variable, texts)

    def read(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, Bools]:
        """The variables in their own types, and which rows have all that the terms need."""
        names = self.variables
        uses: dict[str, set[str]] = {name: set() for name in names}
        needed = set()
        for atom in self.atoms:
            for name in atom.variables:
                uses[name] |= (found := self._uses(atom, name))
                needed |= set() if "missing" in found else {name}
        read = {
            name: self._read(column, name, uses[name]).array
            for name, column in zip(names, encoders.each_of(frame, names), strict=True)
        }
        variables = pd.DataFrame(read, index=pd.RangeIndex(len(frame)), copy=False)
        complete = np.ones(len(frame), dtype=bool)
        for name in needed:
            # Text that came as objects is now in a type that knows its gaps without a search.
            complete &= ~(
                variables[name].array if read[name].dtype.kind == "O" else read[name]
            ).isna()
        return variables, complete

    def _read(self, column: pd.Series, name: str, uses: set[str]) -> pd.Series:
        if self.types is None:
            coded = all(a.expr.startswith("C(") for a in self.atoms if name in a.variables)
            declared = coded or name in self.categorical
            column = columns.clean(column, name, declared_factor=declared)
            return column.astype("category") if name in self.categorical else column
        column = column_types.standard(column, name)
        if name in self.types:
            return column_types.restore(column, self.types[name], name)
        kind = column_types.kind_of(column)
        if kind == "text" and "text" not in uses and uses & {"bare", "inside"}:
            return text.read_decimals(column, name)
        return pd.to_datetime(column) if kind == "date" and "dates" in uses else column

    def evaluate(self, variables: pd.DataFrame) -> Evaluated:
        """The operands in rows that ``read`` found complete, from which the transforms learn."""
        if "Intercept" in variables:
            raise ValueError("a column named 'Intercept' must be all ones; rename it")
        state: dict[str, Any] = {}
        return Evaluated(variables, *self.operands(variables, state), state)

    def fit(self, evaluated: Evaluated, rows: int | None = None) -> Fitted:
        """Learn the types and levels, and make the columns.

        ``rows`` is the size of the data, if these rows are only a sample with every level.
        Absorbed terms get no columns here, since they decide which rows are kept.
        """
        variables, operands, valid, state = evaluated
        levels = {e: operand.levels() for e, operand in operands.items() if operand.coding}
        for expr, operand in operands.items():
            if operand.is_text:
                text.check_text_levels(levels[expr], rows or len(variables), expr)
        sizes = {e: len(levels.get(e, o.parts)) for e, o in operands.items()}
        products = self.terms_of(*_CODED, "offset")
        for atom, *_ in products:
            if atom.shape or atom.kind == "offset":
                _check_one_number(atom, operands[atom.expr])
        limits.check_expansion(
            len(variables), sum(math.prod(sizes[a.expr] for a in term) for term in products)
        )
        X, names, positions = self._columns(operands, levels, valid)
        types = {str(name): self._learn(column, str(name)) for name, column in variables.items()}
        fitted = replace(
            self,
            levels=levels,
            transform_state=state,
            categorical=tuple(
                n for n, found in types.items() if found.kind in ("category", "text")
            ),
            types=types,
            width=len(names),
        )
        terms = tuple(
            Term.of(term, found, any(atom.expr in levels for atom in term))
            for term, found in zip(products, positions, strict=True)
        )
        return Fitted(fitted, X, names, terms)

    def _learn(self, column: pd.Series, name: str) -> ColumnType:
        """Categories are kept only where a term may read them, since they may be identifiers."""
        if not isinstance(column.dtype, pd.CategoricalDtype):
            return column_types.learn(column, False)
        uses = self.uses(name)
        opaque = any(a.expr in self.unproven and name in a.variables for a in self.atoms)
        ordered = column.cat.ordered and "inside" in uses
        return column_types.learn(column, "codes" in uses or opaque or ordered)

    @threads.one_at_a_time
    def encode(
        self, data: Any, arguments: Mapping[str, Any] | None = None
    ) -> tuple[Floats, pd.Index | None]:
        products = tuple(
            (offsets.redirected(term[0], arguments or {}),) if term[0].argument else term
            for term in self.products
        )
        return replace(self, products=products)._encode(data, arguments or {})

    def _encode(self, data: Any, arguments: Mapping[str, Any]) -> tuple[Floats, pd.Index | None]:
        given = [
            offsets.atom(*item).expr for item in arguments.items() if not isinstance(item[1], str)
        ]
        needed = tuple(name for name in self.variables if name not in given)
        frame = encoders.new_frame(data, needed)
        labels = None if frame is None else frame.index
        if frame is None:
            array = encoders.new_array(data, len(self.inputs))
            if self.inputs != tuple(f"x{j + 1}" for j in range(array.shape[-1])):
                raise ValueError(f"exog must be a data frame with the columns {needed}")
            frame = pd.DataFrame(array, columns=self.inputs)
        if given:
            frame = frame.assign(**offsets.values_by_variable(arguments, data, len(frame)))
        variables, complete = self.read(frame)
        if self.width is not None and not complete.any():
            return np.full((len(frame), self.width), np.nan), labels
        variables = variables if complete.all() else variables[complete]
        X, valid = self.matrix(variables)
        self.check_row_by_row(variables, 0)
        if len(X) == len(frame):
            return X, labels
        padded = np.full((len(frame), X.shape[1]), np.nan)
        padded[np.flatnonzero(complete)[valid]] = X
        return padded, labels

    def matrix(self, variables: pd.DataFrame) -> tuple[Floats, Bools]:
        """The columns for variables from ``read``, without the rows where a term is undefined."""
        if not (absorbed := self.terms_of("absorbed")):
            operands, valid = self.operands(variables, self._state())
            return self._columns(operands, self.levels, valid)[0], valid
        groups = {found.name: found for found in self.groups}
        codes = np.column_stack(
            [groups[name_of(term)].encode(self.identifiers(term, variables)) for term in absorbed]
        )
        # The rows of a dropped group go first: they may hold levels that the fit never learned.
        valid = ~np.isnan(codes).any(axis=1)
        if not valid.any():
            return np.empty((0, self.width or 0)), valid
        others = replace(self, products=self.products[: -len(absorbed)])
        X, defined = others.matrix(variables if valid.all() else variables[valid])
        valid[valid] = defined
        return columns.side_by_side([X, codes[valid]]), valid

    def identifiers(self, term: Product, variables: pd.DataFrame) -> list[Operand]:
        """The columns whose combined values are an absorbed term's levels."""
        state: dict[str, Any] = {}
        operands = [self._operand(atom, variables, state) for atom in term]
        if any(state.values()) or any(list(operand.parts) != [None] for operand in operands):
            raise ValueError(
                f"formula: {name_of(term)} cannot be absorbed; add its levels to the data as "
                "a column"
            )
        return operands

    def _columns(
        self, operands: dict[str, Operand], levels: dict[str, list[Any]], valid: Bools
    ) -> tuple[Floats, tuple[str, ...], list[tuple[int, ...]]]:
        coded = self.terms_of(*_CODED)
        terms = [[atom.expr for atom in term] for term in coded]
        used = {expr: operands[expr] for term in terms for expr in term}
        X, found, positions = model_matrix(terms, used, levels, int(np.count_nonzero(valid)))
        names, added = list(found), []
        for (atom, *_), at in zip(coded, positions, strict=True):
            if atom.shape:
                names[at[0]] = atom.name
        for atom in self.offsets:
            _check_one_number(atom, operands[atom.expr])
            added += [offsets.column(atom, part) for part in operands[atom.expr].parts.values()]
            positions.append((len(names),))
            names.append(atom.name)
        return columns.side_by_side([X, *added]) if added else X, tuple(names), positions

    def operands(
        self, variables: pd.DataFrame, state: dict[str, Any]
    ) -> tuple[dict[str, Operand], Bools]:
        """Each operand's values in the rows where all are defined, and which rows those are."""
        atoms = [atom for atom in self.atoms if atom.kind != "absorbed"]
        operands = {atom.expr: self._operand(atom, variables, state) for atom in atoms}
        valid = np.ones(len(variables), dtype=bool)
        for operand in operands.values():
            valid &= operand.defined()
        return operands if valid.all() else {e: o.take(valid) for e, o in operands.items()}, valid

    def _state(self) -> dict[str, Any]:
        for key, learned in self.transform_state.items():
            if learned is None:
                raise ValueError(f"formula: what {key} learned was not saved with the fit")
        return copy.deepcopy(self.transform_state)

    def _operand(self, atom: Atom, variables: pd.DataFrame, state: dict[str, Any]) -> Operand:
        value = self._value(atom, variables, state)
        if atom.kind != "absorbed" or isinstance(value, Declared):
            return Operand.of(atom.expr, value, len(variables))
        operand = Operand.of(atom.expr, Declared(value), len(variables))
        kinds = [column_types.kind_of(part) for part in operand.parts.values()]
        return replace(operand, is_text=kinds == ["text"])

    def _value(self, atom: Atom, variables: pd.DataFrame, state: dict[str, Any]) -> Any:
        if atom.is_column:
            return variables[atom.expr]
        # The copies keep a function that works in place away from the data.
        own = {
            name: column_types.without_gaps(variables[name]).reset_index(drop=True).copy()
            for name in atom.variables
        }
        try:
            return _parsed(atom.expr).evaluate(
                self.namespace(), state, variables=own, widen=self.types is not None
            )
        except Exception as error:
            missing = getattr(error, "name", None) if isinstance(error, NameError) else None
            if missing in self.borrowed:
                raise ValueError(
                    f"the saved formula uses {missing!r}: pass it to load() in context="
                ) from error
            raise ValueError(
                f"formula: cannot evaluate {atom.expr} ({type(error).__name__}: {error})"
            ) from error

    def namespace(self) -> dict[str, Any]:
        """What the expressions can use, besides the data."""
        values = BUILT_IN | ({"exp10": TRANSFORMS["exp10"]} if self.types is None else {})
        for name, module in self.borrowed.items():
            values.pop(name, None)
            if module:
                with contextlib.suppress(ImportError):
                    values[name] = import_module(module)
        return values | self.context

    def classified(self) -> FormulaEncoder:
        """Refuse the terms that plainly read other rows, and note those that need a trial."""
        values = self.namespace()
        unproven = tuple(
            atom.expr
            for atom in self.atoms
            if not (atom.is_column or rowwise.is_cleared(atom.expr, atom.variables, values))
        )
        return replace(self, unproven=unproven)

    def check_row_by_row(self, variables: pd.DataFrame, count: int = rowwise.ROWS_TRIED) -> None:
        """Try the unproven terms on ``count`` of the rows alone, and on the extreme ones."""

        def table(atom: Atom, state: dict[str, Any], rows: pd.DataFrame) -> pd.DataFrame:
            return self._operand(atom, rows, state).table()

        for atom in self.atoms:
            if atom.expr in self.unproven and len(variables):
                evaluate = partial(table, atom, self._state())
                rowwise.try_rows(atom.expr, evaluate, variables[list(atom.variables)], count)

    def without_rows(self, rows: int) -> FormulaEncoder:
        """The same encoder, with whatever holds rows of data marked as private."""
        held = self.context | self.transform_state
        private = [k for k in held if k in self.private or context.holds_rows(k, held[k], rows)]
        return replace(self, private=tuple(private))

    def without(self, keys: Collection[str]) -> FormulaEncoder:
        """The same encoder without these constants, which must then be supplied, and states."""
        return replace(
            self,
            context={key: value for key, value in self.context.items() if key not in keys},
            transform_state={k: None if k in keys else v for k, v in self.transform_state.items()},
            private=(),
        )

    def __getstate__(self) -> dict[str, Any]:
        # The user's functions travel by value, unless they hold rows: then only their names do.
        public = self.without(self.private)
        frozen = {key: context.freeze(value) for key, value in public.context.items()}
        places = {
            key: f"{value.__module__}:{value.__qualname__}"
            for key, value in self.context.items()
            if not frozen.get(key) and isinstance(value, FunctionType)
        }
        return {**public.__dict__, "context": (frozen, places)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        frozen, places = state["context"]
        values = {key: pickle.loads(value) for key, value in frozen.items() if value}
        for key, place in places.items():
            with contextlib.suppress(ImportError, AttributeError, ValueError):
                values[key] = context.own(pkgutil.resolve_name(place))
        self.__dict__.update(state, context=values, private=tuple(places))


class Evaluated(NamedTuple):
    variables: pd.DataFrame
    #: Their values in the ``valid`` rows: those for which every term is defined.
    operands: dict[str, Operand]
    valid: Bools
    #: What the transforms learned.
    state: dict[str, Any]


class Fitted(NamedTuple):
    encoder: FormulaEncoder
    X: Floats
    names: tuple[str, ...]
    terms: tuple[Term, ...]


def _check_one_number(atom: Atom, operand: Operand) -> None:
    if operand.coding or len(operand.parts) != 1:
        found = "is a factor" if operand.coding else f"has {len(operand.parts)} columns"
        raise ValueError(f"{atom.name} needs one numeric column, but {atom.expr} {found}")


def from_columns(names: tuple[str, ...]) -> FormulaEncoder:
    """One term per column, whatever characters its name holds."""
    return FormulaEncoder(tuple((Atom(name, True, (name,)),) for name in names), names, types={})
