"""Whether an expression's value in one row depends on the other rows.

Such a term would mean something else in new data or in a Dask partition. An expression built from
known elementwise operations is cleared by its syntax, and one that summarises or shifts a column
is refused by its syntax, whatever the data. The user's own function is cleared if it only does
arithmetic on a stand-in for the column. Anything else is tried on rows one at a time.
"""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from simstat._types import Ints
from simstat.design.expressions import BUILT_IN, Expression

#: Rows that are tried alone at fitting, besides the extremes: all of them in a small data set.
ROWS_TRIED = 500
# An invented row lies this many of a column's ranges beyond it, to set off any rule on outliers.
_FAR = 1000

_ELEMENTWISE_METHODS = {
    *("abs", "add", "between", "clip", "div", "eq", "fillna", "floordiv", "ge", "gt", "isna"),
    *("isnull", "le", "lt", "mask", "mod", "mul", "ne", "notna", "notnull", "pow", "round"),
    *("sub", "to_numpy", "truediv", "where"),
}
# The arguments of these are tables or functions to look each value up in.
_LOOKUP_METHODS = {"apply", "isin", "map", "replace"}
_ELEMENTWISE_FUNCTIONS = (np.clip, np.nan_to_num, np.round, pd.isna, pd.notna, pd.to_numeric)
# These take one column first, and then constants of any shape.
_TRANSFORMS = (
    *(BUILT_IN[name] for name in ("C", "bs", "cc", "cr", "center", "hashed", "poly")),
    *(np.digitize, np.interp, np.isin),
)
_ACROSS_ROWS = {
    *("all", "amax", "amin", "any", "argmax", "argmin", "argsort", "average", "bfill", "corr"),
    *("count", "cov", "cummax", "cummin", "cumprod", "cumsum", "diff", "duplicated", "ewm"),
    *("expanding", "factorize", "ffill", "gradient", "groupby", "iloc", "interpolate", "lag"),
    *("max", "mean", "median", "min", "mode", "nanmax", "nanmean", "nanmedian", "nanmin"),
    *("nanpercentile", "nanquantile", "nanstd", "nansum", "nunique", "pct_change", "percentile"),
    *("prod", "ptp", "qcut", "quantile", "rank", "rankdata", "roll", "rolling", "sem", "shift"),
    *("sort", "sort_values", "std", "sum", "unique", "value_counts", "var", "winsorize", "zscore"),
}
_LIBRARIES = ("builtins", "formulaic", "numpy", "pandas", "scipy")


class ReadsOtherRowsError(ValueError):
    def __init__(self, expr: str) -> None:
        super().__init__(
            f"formula: {expr} reads other rows, so it would change with the data it is given; "
            "use center() or scale(), or add it to the data as a column"
        )


def is_cleared(expr: str, variables: Collection[str], values: Mapping[str, Any]) -> bool:
    """Whether syntax shows that ``expr`` goes row by row. Raises if it shows the opposite."""
    return _Syntax(expr, variables, values).is_column()


class _Syntax:
    def __init__(self, expr: str, variables: Collection[str], values: Mapping[str, Any]) -> None:
        self.expr, self.expression, self.variables = expr, Expression(expr), set(variables)
        self.constants = {
            part: self.expression.evaluate(values, {}, part)
            for part in self.expression.constant_parts(variables)
        }

    def is_column(self, node: Any = None) -> bool:
        """Whether ``node`` is known to give each row a value from that row alone."""
        node = node or self.expression.root
        if node in self.constants:
            return False
        if self.expression.name_at(node) in self.variables:
            return True
        match node:
            case ast.BinOp(op=op) if not isinstance(op, ast.MatMult):
                return self._elementwise([node.left, node.right])
            case ast.UnaryOp(op=op) if not isinstance(op, ast.Not):
                return self._elementwise([node.operand])
            case ast.Compare(ops=[op]) if not isinstance(op, ast.In | ast.NotIn):
                return self._elementwise([node.left, *node.comparators])
            case ast.Subscript(value=ast.Attribute(value=column, attr="str")):
                return self.is_column(column) and self._is_fixed(node.slice)
            case ast.Attribute(value=ast.Attribute(value=column, attr="cat"), attr="codes"):
                return self.expression.name_at(column) in self.variables
            case ast.Attribute(value=ast.Attribute(value=column, attr="dt"), attr=part):
                return self.is_column(column) and part != "freq"
            case ast.Attribute(value=column, attr=name):
                return self._reads(column, name) and name == "values"
            case ast.Call(func=function) if function in self.constants:
                return self._function(self.constants[function], node)
            case ast.Call(func=ast.Attribute(value=receiver, attr=name)):
                return self._method(receiver, name, node)
        self._elementwise([n for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr)])
        return False

    def _is_fixed(self, node: ast.AST) -> bool:
        return not self.expression.names(node) & self.variables

    def _elementwise(self, nodes: list[ast.expr]) -> bool:
        # Every node is visited, so that one which reads other rows is found wherever it is.
        found = [
            pd.api.types.is_scalar(self.constants[n]) if n in self.constants else self.is_column(n)
            for n in nodes
        ]
        return all(found)

    def _reads(self, column: ast.expr, name: str) -> bool:
        cleared = self.is_column(column)
        if cleared and name in _ACROSS_ROWS:
            raise ReadsOtherRowsError(self.expr)
        return cleared

    def _method(self, receiver: ast.expr, name: str, call: ast.Call) -> bool:
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        keywords = {keyword.arg for keyword in call.keywords}
        plain, fixed = self._elementwise(arguments), all(map(self._is_fixed, arguments))
        if isinstance(receiver, ast.Attribute) and receiver.attr in ("dt", "str"):
            return self.is_column(receiver.value) and fixed and name not in ("cat", "get_dummies")
        if "axis" in keywords or not self._reads(receiver, name) or keywords & {"method", "limit"}:
            return False
        if name == "astype":
            return fixed and "categor" not in ast.unparse(call).lower().rpartition("astype")[2]
        functions = any(callable(self.constants.get(n)) for n in arguments)
        return (name in _LOOKUP_METHODS and fixed) or (
            name in _ELEMENTWISE_METHODS and plain and not functions
        )

    def _function(self, function: Any, call: ast.Call) -> bool:
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        plain, keywords = self._elementwise(arguments), {k.arg: k.value for k in call.keywords}
        first = bool(call.args) and self.is_column(call.args[0])
        fixed = all(map(self._is_fixed, arguments[1:]))
        if isinstance(function, np.ufunc):
            return plain and function.signature is None
        if function is np.where:
            return plain and len(arguments) == 3
        if function is pd.cut:
            bins = call.args[1] if len(call.args) > 1 else keywords.get("bins")
            if first and bins in self.constants and pd.api.types.is_integer(self.constants[bins]):
                raise ReadsOtherRowsError(self.expr)
            return first and fixed
        if function is pd.to_datetime:
            # Without a format, the first row decides how the others are read.
            return plain and "format" in keywords
        if function in (BUILT_IN["scale"], BUILT_IN["standardize"]):
            return plain and fixed
        if any(function is known for known in _TRANSFORMS):
            return first and fixed
        library = str(getattr(function, "__module__", "")).startswith(_LIBRARIES)
        if first and fixed and library and "axis" not in keywords:
            self._reads(call.args[0], getattr(function, "__name__", ""))
        known = any(function is other for other in _ELEMENTWISE_FUNCTIONS)
        return plain and (known or self._does_arithmetic(function, call))

    def _does_arithmetic(self, function: Any, call: ast.Call) -> bool:
        if getattr(function, "__is_stateful_transform__", False):
            return False
        args = [self.constants.get(node, _StandIn()) for node in call.args]
        keywords = {str(k.arg): self.constants.get(k.value, _StandIn()) for k in call.keywords}
        with contextlib.suppress(_NotArithmetic, Exception):
            return isinstance(function(*args, **keywords), _StandIn)
        return False


class _NotArithmetic(BaseException):
    """Not an ``Exception``, so that the function under test does not catch it."""


class _StandIn(np.lib.mixins.NDArrayOperatorsMixin):
    """A column without values, on which only elementwise operations with scalars succeed."""

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise _NotArithmetic

    __getattr__ = __array__ = __bool__ = __len__ = __getitem__ = _refuse

    def _combine(self, elementwise: bool, operands: Iterable[Any]) -> Any:
        plain = all(isinstance(v, _StandIn) or pd.api.types.is_scalar(v) for v in operands)
        return self if elementwise and plain else self._refuse()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return self._combine(method == "__call__" and ufunc.signature is None, inputs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        known = function in _ELEMENTWISE_FUNCTIONS or (function is np.where and len(args) == 3)
        return self._combine(known, [*args, *kwargs.values()])


def try_rows(
    expr: str, evaluate: Callable[[pd.DataFrame], pd.DataFrame], frame: pd.DataFrame, count: int
) -> None:
    """Refuse ``expr`` unless rows get the same values alone, in other company and all together.

    ``evaluate`` gives a table of values for a table of variables. ``count`` rows are tried
    alone, and so are those in which a variable or a value is at an extreme or is missing.
    """
    frame = frame.reset_index(drop=True)
    whole, n = evaluate(frame), len(frame)
    distinct = np.flatnonzero(~frame.duplicated()) if count else np.zeros(1, np.intp)
    spread = distinct[np.linspace(0, len(distinct) - 1, count).astype(np.intp)]
    alone = np.unique(np.concatenate([spread, _extremes(frame), _extremes(whole)]))
    groups = [*alone[:, None], np.arange(n)[::-2], np.tile(alone, 2)]
    for rows in groups:
        try:
            part = evaluate(frame.iloc[rows])
        except ValueError as error:
            raise ReadsOtherRowsError(expr) from error
        if not _same(part, whole.iloc[rows]):
            raise ReadsOtherRowsError(expr)
    for stranger in _strangers(frame) if count else ():
        company = pd.concat([frame, stranger], ignore_index=True)
        together = apart = whole
        # A function may well refuse values that the data does not hold.
        with contextlib.suppress(ValueError):
            together, apart = evaluate(company), pd.concat([whole, evaluate(stranger)])
        if not _same(together, apart):
            raise ReadsOtherRowsError(expr)


def _extremes(table: pd.DataFrame) -> Ints:
    rows = []
    for _, column in table.items():
        values = column.to_numpy() if column.dtype.kind in "biuf" else pd.factorize(column)[0]
        absent = pd.isna(values)
        values = np.where(absent, 0, values)
        rows += [values.argmin(), values.argmax(), absent.argmax()]
    return np.array(rows, dtype=np.intp)


def _strangers(frame: pd.DataFrame) -> list[pd.DataFrame]:
    """Invented rows whose numbers lie far above, and far below, those of the data."""
    numbers = frame.select_dtypes(["integer", "floating"])
    reach = _FAR * (numbers.max() - numbers.min())
    return [
        frame.iloc[:1].assign(**{name: far[name] for name in numbers})
        for far in (numbers.max() + reach, numbers.min() - reach)
    ]


def _same(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    if first.shape != second.shape:
        return False
    a, b = first.to_numpy(), second.to_numpy()
    if a.dtype.kind == b.dtype.kind == "f":
        # Vectorised and scalar arithmetic may round differently.
        return np.allclose(a, b, rtol=1e-9, atol=1e-14, equal_nan=True)
    absent = pd.isna(a)
    return bool((absent == pd.isna(b)).all() and (a[~absent] == b[~absent]).all())
