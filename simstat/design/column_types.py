"""Each variable's own type: learned from the training data, and restored in new data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from simstat.design import columns, text
from simstat.design.containers import MAX_EXACT_INTEGER

_NUMBERS = ("bool", "integer", "float")


@dataclass(frozen=True)
class ColumnType:
    """What a formula saw of a column, besides its values."""

    #: "bool", "integer", "float", "text", "category", "datetime", "date", "timedelta" or "other".
    kind: str
    #: An empty column with the levels and their order, or the unit and time zone. None where the
    #: formula cannot depend on them.
    template: pd.Index | None = None


def standard(column: pd.Series, name: str) -> pd.Series:
    """``column`` in the one storage type that stands for its kind, with no value changed."""
    dtype = column.dtype
    if dtype in (np.float64, np.int64, np.bool_) or isinstance(dtype, pd.CategoricalDtype):
        return column
    if isinstance(dtype, pd.SparseDtype):
        return standard(column.sparse.to_dense(), name)
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "biufU":
        arrow = column.array.__arrow_array__()
        return standard(arrow.to_pandas().set_axis(column.index), name)
    if dtype.kind in "mM":
        return column
    kind = {"b": "boolean", "i": "integer", "u": "integer", "f": "floating"}.get(dtype.kind)
    kind = kind or types.infer_dtype(column)
    if kind == "boolean":
        return column.astype("boolean" if column.hasnans else bool)
    if kind in ("integer", "integer-na", "decimal", "mixed-integer-float"):
        return _whole_numbers(column, kind == "integer")
    if kind == "string" and column.dtype == object:
        return column
    if kind in columns.NUMERIC_KINDS or column.isna().all():
        return _floats(column)
    if kind in columns.TEXT_KINDS:
        return column if kind == "string" else text.as_text(column, name)
    if kind == "datetime":
        zones = {value.tzinfo for value in column.dropna()}
        return pd.to_datetime(column, utc=len(zones) > 1)
    return pd.to_timedelta(column) if kind == "timedelta" else column


def _floats(column: pd.Series) -> pd.Series:
    return pd.Series(column.to_numpy(np.float64, na_value=np.nan), column.index)


def _whole_numbers(column: pd.Series, declared: bool) -> pd.Series:
    """Integers as int64, as Int64 if some are missing, and as objects if they are longer still."""
    present = column.dropna()
    size = max(abs(present.min()), abs(present.max())) if column.dtype == object else 0
    if column.dtype.kind == "u" and len(present):
        size = present.max()
    if not declared:
        if not MAX_EXACT_INTEGER < size < np.inf or any(value % 1 for value in present):
            return _floats(column)
        whole = [None if pd.isna(value) else int(value) for value in column]
        column = pd.Series(whole, column.index, dtype=object)
    if size > np.iinfo(np.int64).max:
        return column.astype(object)
    if not column.hasnans:
        return column.astype(np.int64)
    values = column.to_numpy(object, na_value=0).astype(np.int64)
    return pd.Series(pd.arrays.IntegerArray(values, column.isna().to_numpy()), column.index)


def kind_of(column: pd.Series) -> str:
    """The kind of a column in its standard type."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    kinds = {"b": "bool", "i": "integer", "f": "float", "M": "datetime", "m": "timedelta"}
    inferred = {"string": "text", "date": "date", "integer": "integer"}
    return kinds.get(column.dtype.kind) or inferred.get(types.infer_dtype(column), "other")


def learn(column: pd.Series, keep_levels: bool) -> ColumnType:
    kind = kind_of(column)
    if kind in ("datetime", "timedelta") or (kind == "category" and keep_levels):
        return ColumnType(kind, pd.Index([], dtype=column.dtype))
    return ColumnType(kind)


def restore(column: pd.Series, fitted: ColumnType, name: str) -> pd.Series:
    """A standard column of new data in the type that the fit saw, or an error."""
    wanted, template = fitted.kind, fitted.template
    if wanted == "category":
        if template is None:
            return column.astype("category")
        codes = level_codes(column, template.categories.tolist(), name)
        return pd.Series(pd.Categorical.from_codes(codes, dtype=template.dtype), column.index)
    if kind_of(column) == "category":
        column = standard(column.astype(object), name)
    kind = kind_of(column)
    if wanted in _NUMBERS:
        return _as_numbers(column, kind, wanted, name)
    if wanted == "other" or (wanted == kind and template is None) or column.isna().all():
        return column
    if wanted == kind == "timedelta" and template is not None:
        return column.dt.as_unit(template.unit)
    if wanted in ("datetime", "date") and kind in ("datetime", "date", "text"):
        return _as_times(column, template, name)
    raise ValueError(f"column {name!r} held {wanted} values in the fit, but now holds {kind} ones")


def _as_numbers(column: pd.Series, kind: str, wanted: str, name: str) -> pd.Series:
    if kind == wanted:
        return column
    numbers = text.parse_numbers(column) if kind == "text" else None
    if numbers is None and kind not in _NUMBERS:
        held = "labels" if kind == "text" else f"{kind} values"
        raise ValueError(f"column {name!r} was numeric in the fit, but now holds {held}")
    column = _floats(column) if numbers is None else pd.Series(numbers, column.index)
    present = column.dropna()
    if wanted == "bool" and present.isin([0, 1]).all():
        return column.astype("boolean")
    if wanted == "integer" and (present.abs() <= MAX_EXACT_INTEGER).all():
        return column if (present % 1).any() else column.astype("Int64")
    return column


def _as_times(column: pd.Series, template: pd.Index | None, name: str) -> pd.Series:
    try:
        times = pd.to_datetime(column, format="ISO8601")
    except ValueError as error:
        raise ValueError(f"column {name!r} held dates in the fit, but now does not") from error
    if template is None:
        return times.dt.date
    if (times.dt.tz is None) != (template.tz is None):
        raise ValueError(
            f"column {name!r} has the time zone {times.dt.tz}, but had {template.tz} in the fit; "
            "set it with .dt.tz_localize()"
        )
    return (times if template.tz is None else times.dt.tz_convert(template.tz)).dt.as_unit(
        template.unit
    )


def without_gaps(column: pd.Series) -> pd.Series:
    """A nullable column as a plain one, where that loses nothing."""
    if isinstance(column.dtype, pd.Int64Dtype | pd.BooleanDtype):
        if not column.hasnans:
            return column.astype(column.dtype.numpy_dtype)
        if column.dtype.kind == "i" and not (column.abs() > MAX_EXACT_INTEGER).any():
            return _floats(column)
    return column


def level_codes(column: pd.Series, levels: list[Any], name: str) -> np.ndarray:
    """Each value's position among ``levels``, and -1 where it is missing."""
    codes, distinct = pd.factorize(column)
    rounded = distinct.dtype.kind == "f" and (abs(distinct) >= MAX_EXACT_INTEGER).any()
    if rounded and all(isinstance(level, int) for level in levels):
        raise ValueError(f"column {name!r} held long integers in the fit, but now holds floats")
    positions = {level: i for i, level in enumerate(levels)}
    # A level of the user's own class is saved as its text.
    values = [v if v in positions or types.is_scalar(v) else str(v) for v in distinct.tolist()]
    for value in values:
        if value not in positions:
            raise ValueError(f"column {name!r} has the level {value!r}, unknown to the fit")
    return np.array([*(positions[value] for value in values), -1])[codes]
