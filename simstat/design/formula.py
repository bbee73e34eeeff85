"""Formula terms and factors, through formulaic, made strict about new data."""

from __future__ import annotations

import copy
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.materializers import PandasMaterializer
from formulaic.parser import types as syntax
from formulaic.transforms import TRANSFORMS
from formulaic.utils.variables import get_required_variables

from simstat._types import Bools, Floats
from simstat.design import columns, encoders, limits
from simstat.design.design import Term

# Expressions that deal with missing values themselves are allowed to see them.
_HANDLES_MISSING = re.compile(r"\b(fillna|isna|isnull|notna|notnull|isnan|nan_to_num)\(")


class Factor(NamedTuple):
    """One operand of a term: a column of the data, or a Python expression."""

    expr: str
    is_column: bool
    variables: tuple[str, ...]

    def parsed(self) -> syntax.Factor:
        return syntax.Factor(self.expr, eval_method="lookup" if self.is_column else "python")


@dataclass(frozen=True)
class FormulaEncoder:
    """A formula's right-hand side, with all that it learned from the training rows."""

    terms: tuple[tuple[Factor, ...], ...]
    #: The data's columns, where they were given as ``exog``; else those that the terms read.
    inputs: tuple[str, ...]
    #: The user's functions and constants that the terms refer to.
    context: dict[str, Any] = field(default_factory=dict)
    #: The levels of each categorical operand, and the state of transforms such as ``bs``.
    levels: dict[str, list[Any]] = field(default_factory=dict)
    transform_state: dict[str, Any] = field(default_factory=dict)
    #: The variables that held categories rather than numbers.
    categorical: tuple[str, ...] = ()

    @property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @property
    def variables(self) -> tuple[str, ...]:
        return _variables(self.factors)

    def read(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, Bools]:
        """The cleaned variables, and which rows have all that the terms need."""
        frame = encoders.select(frame, self.variables)
        bare = _variables(f for f in self.factors if not f.expr.startswith("C("))
        cleaned = {
            name: columns.clean(
                column, name, declared_factor=name not in bare or name in self.categorical
            ).array
            for name, column in zip(self.variables, (c for _, c in frame.items()), strict=True)
        }
        complete = np.ones(len(frame), dtype=bool)
        for name in _variables(f for f in self.factors if not _HANDLES_MISSING.search(f.expr)):
            complete &= ~cleaned[name].isna()
        return pd.DataFrame(cleaned, index=pd.RangeIndex(len(frame)), copy=False), complete

    def fit(self, variables: pd.DataFrame) -> Fitted:
        """Learn the levels and transforms from rows that ``read`` found complete."""
        categorical = tuple(str(n) for n, dtype in variables.dtypes.items() if dtype == "category")
        variables = variables.assign(
            **{name: variables[name].cat.remove_unused_categories() for name in categorical}
        )
        declared = _variables(f for f in self.factors if f.expr.startswith("C("))
        width = {name: variables[name].nunique() for name in {*categorical, *declared}}
        limits.check_dense(
            len(variables),
            sum(
                int(np.prod([width.get(name, 1) for name in _variables(term)], dtype=float))
                for term in self.terms
            ),
        )
        if "Intercept" in variables:
            raise ValueError("a column named 'Intercept' must be all ones; rename it")
        matrix, valid, evaluated = self._materialize(variables)
        spec = matrix.model_spec
        fitted = replace(
            self,
            levels={
                expr: pd.Index(state["categories"]).tolist()
                for expr, (_, state) in spec.encoder_state.items()
                if "categories" in state
            },
            transform_state=spec.transform_state,
            categorical=categorical,
        )
        fitted._check_levels(evaluated, valid)
        terms = tuple(
            Term(
                ":".join(factor.expr for factor in term),
                tuple(j - 1 for j in positions),
                _variables(term),
                any(factor.expr in fitted.levels for factor in term),
            )
            for term, positions in zip(
                self.terms, list(spec.term_indices.values())[1:], strict=True
            )
        )
        return Fitted(fitted, _numbers(matrix), valid, tuple(spec.column_names[1:]), terms)

    def encode(self, data: Any) -> tuple[Floats, pd.Index | None]:
        frame = encoders.new_frame(data, self.variables)
        labels = None if frame is None else frame.index
        if frame is None:
            array = encoders.new_array(data, len(self.inputs))
            if self.inputs != tuple(f"x{j + 1}" for j in range(array.shape[-1])):
                raise ValueError(f"exog must be a data frame with the columns {self.variables}")
            frame = pd.DataFrame(array, columns=self.inputs)
        variables, complete = self.read(frame)
        for name in _variables(f for f in self.factors if f.expr not in self.levels):
            if variables[name].dtype == "category" and name not in self.categorical:
                raise ValueError(f"column {name!r} was numeric in the fit, but now holds labels")
        X, valid = self.matrix(variables if complete.all() else variables[complete])
        if len(X) == len(frame):
            return X, labels
        padded = np.full((len(frame), X.shape[1]), np.nan)
        padded[np.flatnonzero(complete)[valid]] = X
        return padded, labels

    def matrix(self, variables: pd.DataFrame) -> tuple[Floats, Bools]:
        """The columns for cleaned variables, without the rows where a term is undefined."""
        matrix, valid, evaluated = self._materialize(variables)
        self._check_levels(evaluated, valid)
        return _numbers(matrix), valid

    def _check_levels(self, evaluated: dict[str, Any], valid: Bools) -> None:
        """formulaic would code a level that it does not know as the baseline."""
        for expr, levels in self.levels.items():
            seen = pd.Series(evaluated[expr].values.__wrapped__)[valid]
            unseen = seen[~seen.isin(levels)]
            if len(unseen):
                raise ValueError(
                    f"column {expr!r} has the level {unseen.tolist()[0]!r}, unknown to the fit"
                )

    def check_row_by_row(self, variables: pd.DataFrame, X: Floats) -> None:
        """Refuse terms such as ``x - x.mean()``, which new data would give another meaning.

        ``X`` holds the columns for ``variables``; a few of the rows must give the same alone.
        """
        if all(factor.is_column for factor in self.factors) or len(X) < 3:
            return
        rows = [len(X) * 2 // 3, len(X) // 3]
        try:
            alone = self.matrix(variables.iloc[rows])[0]
        except ValueError:
            alone = X[:0]
        if len(alone) < 2 or not np.allclose(alone, X[rows], rtol=1e-7, atol=1e-12):
            raise ValueError(
                "formula: a term reads other rows, so it would change with the data it is given; "
                "use center() or scale(), or add it to the data as a column"
            )

    def _materialize(self, variables: pd.DataFrame) -> tuple[Any, Bools, dict[str, Any]]:
        # The intercept is always there while factors are coded, so each keeps a baseline.
        # formulaic tells operands apart by their text, and a column may well be named "1".
        terms = [syntax.Term([syntax.Factor("1.000", eval_method="literal")])]
        terms += [syntax.Term([factor.parsed() for factor in term]) for term in self.terms]
        kind = syntax.Factor.Kind.CATEGORICAL
        spec = ModelSpec(
            formula=SimpleFormula(terms, _ordering="none"),
            transform_state=copy.deepcopy(self.transform_state),
            encoder_state={e: (kind, {"categories": v}) for e, v in self.levels.items()},
        )
        # A factor may arrive as its numeric codes; formulaic must still see categories.
        recoded = {n: variables[n].astype("category") for n in self.categorical}
        materializer = PandasMaterializer(
            variables.assign(**recoded).reset_index(drop=True), context=self.context
        )
        undefined: set[int] = set()
        try:
            # Its warnings are about unseen levels and NaN, both of which are handled here.
            with warnings.catch_warnings(action="ignore"):
                matrix = materializer.get_model_matrix(spec, drop_rows=undefined)
        except FormulaicError as error:
            raise ValueError(f"formula: {error}") from error
        valid = np.ones(len(variables), dtype=bool)
        valid[list(undefined)] = False
        return matrix, valid, materializer.factor_cache

    def __getstate__(self) -> dict[str, Any]:
        # Modules do not pickle, but their names do.
        modules = {k: v.__name__ for k, v in self.context.items() if isinstance(v, ModuleType)}
        others = {k: v for k, v in self.context.items() if k not in modules}
        return {**self.__dict__, "context": (others, modules)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        others, modules = state["context"]
        context = others | {alias: import_module(name) for alias, name in modules.items()}
        self.__dict__.update(state, context=context)


class Fitted(NamedTuple):
    encoder: FormulaEncoder
    X: Floats
    #: The rows that ``X`` holds: those for which every term is defined.
    valid: Bools
    names: tuple[str, ...]
    terms: tuple[Term, ...]


def _numbers(matrix: Any) -> Floats:
    return encoders.numeric_matrix(matrix.__wrapped__.iloc[:, 1:])


def _variables(factors: Iterable[Factor]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for factor in factors for name in factor.variables))


def from_columns(names: tuple[str, ...]) -> FormulaEncoder:
    """One term per column, whatever characters its name holds."""
    return FormulaEncoder(tuple((Factor(name, True, (name,)),) for name in names), names)


def parse(
    formula: str, frame: pd.DataFrame, scope: Mapping[str, Any]
) -> tuple[FormulaEncoder, FormulaEncoder, pd.DataFrame]:
    """Encoders for the two sides, and ``frame`` joined by any vectors taken from ``scope``."""
    if not isinstance(formula, str) or "~" not in formula:
        raise ValueError(f"formula must be text like 'y ~ x1 + x2'; got {formula!r}")
    if "1" in frame.columns and re.search(r"(?<![\w.])\.(?![\w.])|`1`", formula):
        raise ValueError("formula: a column named '1' would be read as the intercept; rename it")
    try:
        parsed: Any = Formula(
            formula, _context={"__formulaic_variables_available__": list(frame.columns)}
        )
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"formula: {error}\nPut unusual column names in `backticks`.") from error
    if not all(isinstance(getattr(parsed, side, None), SimpleFormula) for side in ("lhs", "rhs")):
        raise ValueError("formula must have one response and one set of predictors")
    vectors: dict[str, Any] = {}
    left, right = (_side(side, frame, scope, vectors) for side in (parsed.lhs, parsed.rhs))
    if len(left.factors) != 1:
        raise ValueError("formula must have exactly one response")
    if tuple(left.factors) in right.terms:
        raise ValueError("formula has the response among its predictors")
    for name, vector in vectors.items():
        if isinstance(vector, pd.Series) and not vector.index.equals(frame.index):
            raise ValueError(f"{name} and data have different row labels")
    return left, right, frame.assign(**vectors) if vectors else frame


def _side(
    side: SimpleFormula, frame: pd.DataFrame, scope: Mapping[str, Any], vectors: dict[str, Any]
) -> FormulaEncoder:
    context: dict[str, Any] = {}

    def resolve(factor: syntax.Factor) -> Factor:
        is_column = factor.eval_method is syntax.Factor.EvalMethod.LOOKUP
        used = [factor.expr] if is_column else sorted(_names_in(factor.expr))
        variables = []
        for path in used:
            name = path if is_column or path in frame.columns else path.split(".")[0]
            if name not in frame.columns and name in scope:
                value = scope[name]
                if name in TRANSFORMS and not callable(value) and f"{name}(" in factor.expr:
                    # The user's C = 10 must not hide the formula's C().
                    continue
                if getattr(value, "ndim", 0) == 1 and len(value) == len(frame):
                    vectors[name] = value
                elif value is not TRANSFORMS.get(name):
                    context[name] = value
            if is_column or name in frame.columns or name in vectors:
                variables.append(name)
        return Factor(factor.expr, is_column, tuple(dict.fromkeys(variables)))

    literal = syntax.Factor.EvalMethod.LITERAL
    if any(t != "1" and f.eval_method is literal for t in side for f in t.factors):
        raise ValueError("formula: write a multiple of a column as I(2 * x)")
    terms = tuple(tuple(resolve(f) for f in term.factors) for term in side if term != "1")
    return FormulaEncoder(terms, _variables(f for term in terms for f in term), context)


def _names_in(expr: str) -> set[str]:
    """The names that an expression uses, including those quoted as ``Q("name")``."""
    quoted = {match[2] for match in re.finditer(r"\bQ\((['\"])(.*?)\1\)", expr)}
    return quoted | {str(name) for name in get_required_variables(expr)}
