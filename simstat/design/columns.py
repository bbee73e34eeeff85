"""One column, as users hold it, to plain numbers or a factor."""

import re
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse

from simstat._types import Floats, Matrix
from simstat.sums import moments

#: Fourth powers of the data enter the covariances, and must not overflow.
MAX_MAGNITUDE = 1e60
# Digits with the separators, signs and units that spreadsheets leave in them.
_LOOKS_NUMERIC = re.compile(
    r"\s*[-+−(]?\s*[$€£¥]?\s*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s*[%$€£)]?\s*"
)
_NUMERIC_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
# Text with more levels than this, most of them seen once, is an identifier.
_MANY_LEVELS = 50


def _outside_r(value: Any) -> Any:
    if not held_by_r(value):
        return value
    from simstat.r.convert import to_pandas

    return to_pandas(value)


def held_by_r(value: Any) -> bool:
    """Whether ``value`` is an rpy2 object, whose NAs and factors NumPy would read as integers."""
    return hasattr(type(value), "__sexp__")


def as_frame(data: Any) -> pd.DataFrame | None:
    """A pandas view of a frame or series of any library, or None if ``data`` is neither."""
    data = _outside_r(data)
    if not isinstance(data, pd.DataFrame | pd.Series):
        if isinstance(data, dict) or getattr(getattr(data, "dtype", None), "names", None):
            return pd.DataFrame(data)
        data = nw.from_native(data, pass_through=True, eager_only=True, allow_series=True)
        if not isinstance(data, nw.DataFrame | nw.Series):
            return None
        frame = data.to_frame() if isinstance(data, nw.Series) else data
        return pd.DataFrame({part.name: _values(part) for part in frame.iter_columns()}, copy=False)
    if isinstance(data, pd.Series):
        return data.to_frame("x1" if data.name is None else data.name)
    return data


def _values(column: nw.Series) -> Any:
    """A column by way of NumPy, since ``to_pandas`` would need PyArrow."""
    if column.dtype in (nw.Enum, nw.Categorical):
        levels = column.dtype.categories if isinstance(column.dtype, nw.Enum) else None
        return pd.Categorical(column.cast(nw.String).to_numpy(), levels)
    return column.to_numpy()


def as_series(values: Any, argument: str) -> pd.Series:
    """One value per row, from a series, a one-column frame, an array or a list."""
    values = _outside_r(values)
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, pd.Categorical):
        return pd.Series(values)
    frame = as_frame(values)
    if frame is None:
        array = unmasked(values)
        if array.ndim == 2 and array.shape[1] == 1:
            array = array[:, 0]
        if array.ndim == 1:
            return pd.Series(array, copy=False)
    elif frame.shape[1] == 1:
        return frame.iloc[:, 0]
    raise ValueError(f"{argument} must hold one value per row; got shape {np.shape(values)}")


def unmasked(values: Any) -> np.ndarray:
    """An array in which masked cells are missing, and a list's numbers have not become text."""
    if np.ma.isMaskedArray(values):
        return np.ma.filled(values.astype(np.float64), np.nan)
    array = np.asarray(values)
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def is_plain_number(dtype: Any) -> bool:
    return types.is_numeric_dtype(dtype) and not types.is_complex_dtype(dtype)


def clean(column: pd.Series, name: str, *, declared_factor: bool = False) -> pd.Series:
    """Return ``column`` as float64 with NaN for missing values, or as a categorical.

    Text that might be numbers is an error unless the user has declared it a factor.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    kind = "floating" if is_plain_number(column.dtype) else types.infer_dtype(column)
    if kind == "boolean" and declared_factor:
        return column.astype("category")
    if kind in _NUMERIC_KINDS or column.isna().all():
        if column.dtype == np.float64:
            return column
        if declared_factor:
            return column.convert_dtypes() if column.dtype == object else column
        return pd.Series(column.to_numpy(np.float64, na_value=np.nan), index=column.index)
    if kind in ("string", "mixed", "mixed-integer"):
        text = column if kind == "string" else _mixed_as_text(column, name)
        factor = text.astype("category")
        return factor if declared_factor else _read_text(factor, name)
    if declared_factor:
        return column
    raise ValueError(
        f"column {name!r} holds {kind} values; convert it to real numbers or to a categorical"
    )


def _mixed_as_text(column: pd.Series, name: str) -> pd.Series:
    for value in column.dropna():
        if not types.is_scalar(value):
            raise TypeError(
                f"column {name!r} holds a {type(value).__name__}, but each value in the "
                "argument must be a string or a number"
            )
    return column.map(str, na_action="ignore")


def _read_text(factor: pd.Series, name: str) -> pd.Series:
    """Decimal numbers held as text become numbers; other text is a factor, if plainly one."""
    levels = factor.cat.categories
    numbers = pd.to_numeric(levels, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if not np.isnan(numbers).any() and (numbers != np.round(numbers)).any():
        codes = factor.cat.codes.to_numpy()
        return pd.Series(np.where(codes < 0, np.nan, numbers[codes]), index=factor.index)
    check_text_levels(list(levels), int(factor.count()), name)
    return factor


def check_text_levels(levels: list[str], rows: int, name: str) -> None:
    """Refuse text that would silently turn numbers or identifiers into dummies."""
    numeric = [level for level in levels if _LOOKS_NUMERIC.fullmatch(level)]
    remedy = "convert it to numbers, or make it a categorical (factor) if its values are levels"
    if 2 * len(numeric) > len(levels):
        raise ValueError(f"column {name!r} is text that looks numeric ({numeric[0]!r}): {remedy}")
    if len(levels) > max(_MANY_LEVELS, rows / 2):
        raise ValueError(
            f"column {name!r} is text with {len(levels)} distinct values in {rows} rows: "
            f"leave it out, {remedy}"
        )


def numbers(column: pd.Series, name: str) -> Floats:
    """The values of a column that must be numeric."""
    cleaned = clean(column, name)
    if cleaned.dtype != np.float64:
        raise ValueError(f"{name!r} must be numeric; it holds text or categories")
    return cleaned.to_numpy()


def check_magnitude(values: Matrix, names: tuple[str, ...]) -> None:
    """Refuse infinite and overflowing values, naming the first column that has one."""
    if sparse.issparse(values):
        for column in values.indices[np.abs(values.data) > MAX_MAGNITUDE][:1]:
            check_magnitude(values[:, [column]].toarray(), (names[column],))
        return
    table = values.reshape(len(values), len(names))
    if (
        table.size
        and max(np.fmax.reduce(table, None), -np.fmin.reduce(table, None)) > MAX_MAGNITUDE
    ):
        row, column = np.argwhere(np.abs(table) > MAX_MAGNITUDE)[0]
        raise ValueError(
            f"column {names[column]!r} holds {table[row, column]:g}; values must be finite "
            f"(not inf) and below {MAX_MAGNITUDE:g} in size"
        )


def code_response(column: pd.Series, name: str) -> tuple[Floats, tuple[Any, Any] | None]:
    """Return the response as numbers, and its two levels if it has just two."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        factor = column.cat.remove_unused_categories()
        levels = factor.cat.categories.tolist()
        if len(levels) > 2 and is_plain_number(factor.cat.categories.dtype):
            return code_response(factor.astype(np.float64), name)
        if len(levels) > 2:
            raise ValueError(
                f"the response {name!r} has {len(levels)} levels; it must be numeric or two-valued"
            )
        if levels == [True, False]:
            return factor.to_numpy(np.float64), (False, True)
        if len(levels) == 2 and (levels[1] is True or set(levels) not in ({0, 1}, {-1, 1})):
            return factor.cat.codes.to_numpy(np.float64), (levels[0], levels[1])
        y = factor.to_numpy(np.float64) if len(levels) == 2 else np.zeros(len(factor))
    else:
        y = np.ascontiguousarray(column.to_numpy(np.float64))
    check_magnitude(y, (name,))
    low, high = float(y.min()), float(y.max())
    if high - low <= 4e-16 * abs(high):
        raise ValueError(f"the response {name!r} is constant (one class) in the rows used")
    if high - low < 1 / MAX_MAGNITUDE:
        raise ValueError(f"the response {name!r} varies by only {high - low:g}; rescale it")
    return y, moments.two_values(y)
