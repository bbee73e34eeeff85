"""One column, as users hold it, to plain numbers or a factor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse

from simstat._types import Floats, Matrix
from simstat.design import text
from simstat.design.containers import as_frame as as_frame
from simstat.design.containers import as_series as as_series
from simstat.design.containers import unmasked as unmasked
from simstat.design.text import check_text_levels as check_text_levels
from simstat.sums import moments

#: Fourth powers of the data enter the covariances, and must not overflow.
MAX_MAGNITUDE = 1e60
#: What ``infer_dtype`` calls columns of numbers, and columns of text.
NUMERIC_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
TEXT_KINDS = {"string", "mixed", "mixed-integer"}
# Whole numbers this few representable values apart have probably had neighbours merged.
_CROWDED_SPACINGS = 64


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
    if kind in NUMERIC_KINDS or column.isna().all():
        if column.dtype == np.float64:
            return column
        if declared_factor:
            return column.convert_dtypes() if column.dtype == object else column
        return pd.Series(column.to_numpy(np.float64, na_value=np.nan), index=column.index)
    if kind in TEXT_KINDS:
        column = column if kind == "string" else text.as_text(column, name)
        if not declared_factor:
            column = text.read_decimals(column, name)
            if column.dtype == np.float64:
                return column
            check_text_levels(column.dropna().unique().tolist(), int(column.count()), name)
        return column.astype("category")
    if declared_factor:
        return column
    raise not_numbers(name, kind)


def side_by_side(parts: Sequence[np.ndarray]) -> Floats:
    """``np.column_stack`` as C-ordered floats, filled in blocks of rows that stay in the cache."""
    tables = [part[:, None] if part.ndim == 1 else part for part in parts]
    X = np.empty((len(tables[0]), sum(table.shape[1] for table in tables)))
    for rows in moments.blocks(*X.shape):
        np.concatenate([table[rows] for table in tables], axis=1, out=X[rows])
    return X


def not_numbers(name: str, kind: str) -> ValueError:
    return ValueError(
        f"column {name!r} holds {kind} values; convert it to real numbers or to a categorical"
    )


def check_identifiers(distinct: np.ndarray, name: str) -> None:
    """Refuse labels that are whole numbers too long for the floats that hold them."""
    if distinct.dtype.kind != "f":
        return
    values = np.sort(np.abs(distinct[np.isfinite(distinct)]))
    values = values[np.spacing(values) > 1]
    if (np.diff(values) <= _CROWDED_SPACINGS * np.spacing(values[1:])).any():
        raise ValueError(
            f"{name} holds numbers such as {values[0]:.0f}, too long for {distinct.dtype}, so "
            "different labels may have been merged; read the column as text or as Int64"
        )


def numbers(column: pd.Series, name: str) -> Floats:
    """The values of a column that must be numeric."""
    cleaned = clean(column, name)
    if cleaned.dtype != np.float64:
        raise ValueError(f"{name!r} must be numeric; it holds text or categories")
    return cleaned.to_numpy()


def read_weights(column: pd.Series, argument: str) -> Floats:
    """The values of ``weights`` or ``freq_weights``, with NaN where one is missing."""
    values = numbers(column, argument)
    check_magnitude(values, (argument,))
    if (values < 0).any():
        raise ValueError(f"{argument} must not be negative")
    if argument == "freq_weights" and (np.nan_to_num(values) % 1).any():
        raise ValueError("freq_weights must be whole numbers; use weights for sampling weights")
    return values


def check_magnitude(values: Matrix, names: tuple[str, ...]) -> None:
    """Refuse infinite and overflowing values, naming the first column that has one."""
    if sparse.issparse(values):
        for column in values.indices[np.abs(values.data) > MAX_MAGNITUDE][:1]:
            check_magnitude(values[:, [column]].toarray(), (names[column],))
        return
    table = values.reshape(len(values), len(names))
    # One quick pass clears nearly all tables.
    if np.einsum("ij,ij->", table, table) <= MAX_MAGNITUDE**2:
        return
    if (large := (table > MAX_MAGNITUDE) | (table < -MAX_MAGNITUDE)).any():
        row, column = np.argwhere(large)[0]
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
