"""Frames, series, arrays and lists of any library, as pandas objects with the same values."""

from collections.abc import Collection
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

#: Doubles hold every whole number up to this one, and only some beyond it.
MAX_EXACT_INTEGER = 2**53
# From pandas 3 a shallow copy is a snapshot: a column is copied when either frame is edited.
_COPY_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


def held_by_r(value: Any) -> bool:
    """Whether ``value`` is an rpy2 object, whose NAs and factors NumPy would read as integers."""
    return hasattr(type(value), "__sexp__")


def held_by_dask(value: Any) -> bool:
    return hasattr(type(value), "npartitions")


def in_memory_only(what: str) -> ValueError:
    return ValueError(f"{what} needs the data in memory; compute() the Dask DataFrame")


def _check_readable(value: Any) -> None:
    if held_by_dask(value):
        raise TypeError(
            "this takes data in memory: compute() one Dask DataFrame, and take every input from "
            "it, since inputs that are computed apart can come in different row orders"
        )
    if held_by_r(value):
        raise TypeError("an R object cannot be read here; convert it with simstat.r.to_pandas()")


def as_table(data: Any) -> Any:
    """``data`` as a pandas or Narwhals frame or a dict of columns, none of them read yet.

    None if it has no named columns.
    """
    _check_readable(data)
    if isinstance(data, pd.DataFrame | dict):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame("x1" if data.name is None else data.name)
    if isinstance(data, np.ndarray):
        return {name: data[name] for name in data.dtype.names} if data.dtype.names else None
    data = nw.from_native(data, pass_through=True, eager_only=True, allow_series=True)
    if isinstance(data, nw.Series):
        return data.to_frame()
    return data if isinstance(data, nw.DataFrame) else None


def column_names(table: Any) -> list[str]:
    return [str(name) for name in (table if isinstance(table, dict) else _labels(table))]


def _labels(frame: Any) -> Any:
    # Iterating over an index of text costs many times what its list does.
    return frame.columns.tolist() if isinstance(frame, pd.DataFrame) else frame.columns


def snapshot(table: Any) -> Any:
    """A table that later edits to the caller's do not reach."""
    if isinstance(table, pd.DataFrame):
        return table.copy(deep=not _COPY_ON_WRITE)
    if isinstance(table, dict):
        return {name: _copied(column) for name, column in table.items()}
    return None if table is None else table.clone()


def copied(frame: pd.DataFrame) -> pd.DataFrame:
    """A deep copy. pandas' own copies each column twice, to merge those of one type."""
    parts = {name: column.array.copy() for name, column in frame.items()}
    return pd.DataFrame(parts, frame.index, copy=False)


def _copied(column: Any) -> Any:
    copy = getattr(column, "copy", None) or getattr(column, "clone", None)
    return copy() if callable(copy) else column


def as_frame(data: Any, names: Collection[str] | None = None) -> pd.DataFrame | None:
    """A pandas view of a frame or series of any library, or None if ``data`` is neither.

    Given ``names``, no other column is read, and others may be left out.
    """
    table = as_table(data)
    if table is None or isinstance(table, pd.DataFrame):
        return table
    keys = table if isinstance(table, dict) else table.columns
    wanted = [key for key in keys if names is None or str(key) in names]
    if isinstance(table, dict):
        return _from_columns({key: table[key] for key in wanted})
    parts = {name: _values(table[name]) for name in wanted}
    return pd.DataFrame(parts, pd.RangeIndex(len(table)), copy=False)


def _from_columns(table: dict[Any, Any]) -> pd.DataFrame:
    """A frame from columns that are paired by position, and from scalars that fill a column."""
    labels = shared_labels({f"column {key!r}": value for key, value in table.items()})
    parts = {
        key: value if pd.api.types.is_scalar(value) else as_series(value, f"column {key!r}").array
        for key, value in table.items()
    }
    return pd.DataFrame(parts, labels, copy=False)


def shared_labels(inputs: dict[str, Any]) -> pd.Index | None:
    """The row labels of the pandas inputs, if any. They must agree: rows are never realigned."""
    labelled = [(k, v.index) for k, v in inputs.items() if isinstance(v, pd.Series | pd.DataFrame)]
    for name, labels in labelled[1:]:
        if len(labels) == len(labelled[0][1]) and not labels.equals(labelled[0][1]):
            raise ValueError(f"{labelled[0][0]} and {name} have different row labels (index)")
    return labelled[0][1] if labelled else None


def _values(column: nw.Series) -> Any:
    """A column by way of NumPy, since ``to_pandas`` would need PyArrow."""
    dtype = column.dtype
    if dtype in (nw.Enum, nw.Categorical):
        levels = dtype.categories if isinstance(dtype, nw.Enum) else None
        return pd.Categorical(column.cast(nw.String).to_numpy(), levels, levels is not None)
    if dtype.is_nested() or dtype in (nw.Int128, nw.UInt128):
        return pd.Series(column.to_list(), dtype=object).array
    if dtype.is_integer() and column.null_count():
        return pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        instants = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.DatetimeIndex(instants, tz="UTC").tz_convert(dtype.time_zone).array
    return column.to_numpy()


def as_series(values: Any, argument: str) -> pd.Series:
    """One value per row, from a series, a one-column frame, an array or a list."""
    _check_readable(values)
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values.to_flat_index() if isinstance(values, pd.MultiIndex) else values)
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
    """An array in which masked cells are missing, and no number has become text or been rounded."""
    if np.ma.isMaskedArray(values):
        if values.dtype.kind in "biuf" and not _too_long(values.filled(0)):
            return np.ma.filled(values.astype(np.float64), np.nan)
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data.astype(object))
    array = np.asarray(values)
    rounded = isinstance(values, list | tuple) and array.dtype.kind == "f" and _too_long(array)
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" or rounded else array


def _too_long(numbers: np.ndarray) -> bool:
    return bool((np.abs(numbers) > MAX_EXACT_INTEGER).any())
