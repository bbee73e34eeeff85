"""The values that cross between R and Python. ``r-package/R/wire.R`` is the other end.

Only what reticulate and rpy2 both carry intact may cross: None, scalars, arrays of doubles,
bytes, functions, and lists and dicts of these. NaN stands for every kind of NA, and users' text
is always a value, never a key.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from simstat.design import columns

Message = dict[str, Any]


def plain(value: Any) -> Any:
    """``value`` in the forms that can cross. A data frame becomes a dict of its columns."""
    match value:
        case None | bool() | str():
            return value
        case bytes():
            return bytearray(value)
        case np.bool_():
            return bool(value)
        case int() | float() | np.number():
            return float(value)
        case Mapping() | pd.DataFrame():
            return {str(key): plain(part) for key, part in value.items()}
        case list() | tuple():
            return [plain(part) for part in value]
    array = np.asarray(value)
    if array.dtype.kind in "biuf":
        return array.astype(np.float64, copy=False)
    return [str(part) for part in array]


def read_column(column: Message) -> Any:
    """An array of numbers or booleans, or a categorical."""
    values = column["values"]
    if column["kind"] == "factor":
        codes = np.where(np.isnan(values), 0, values).astype(np.intp) - 1
        return pd.Categorical.from_codes(codes, column["levels"])
    return values != 0 if column["kind"] == "logical" and not np.isnan(values).any() else values


def read_frame(frame: Message) -> pd.DataFrame:
    parts = dict(zip(frame["names"], map(read_column, frame["columns"]), strict=True))
    return pd.DataFrame(parts, copy=False)


def write_column(column: pd.Series) -> Message:
    """A column of any pandas type, as one of R's: numeric, logical, factor, text or time."""
    kind = pd.api.types.infer_dtype(column)
    if kind in ("datetime64", "datetime", "date"):
        elapsed = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
        return {"kind": "time", "values": elapsed.dt.total_seconds().to_numpy()}
    if kind == "boolean":
        return {"kind": "logical", "values": column.to_numpy(np.float64, na_value=np.nan)}
    cleaned = columns.clean(column, str(column.name), declared_factor=True)
    if not isinstance(cleaned.dtype, pd.CategoricalDtype):
        return {"kind": "number", "values": cleaned.to_numpy(np.float64, na_value=np.nan)}
    codes = cleaned.cat.codes.to_numpy()
    factor = "ordered" if cleaned.cat.ordered else "factor"
    return {
        "kind": factor if kind == "categorical" else "text",
        "values": np.where(codes < 0, np.nan, codes + 1.0),
        "levels": [level_text(level) for level in cleaned.cat.categories],
    }


def write_frame(frame: pd.DataFrame) -> Message:
    return {"names": list(frame.columns), "columns": [write_column(c) for _, c in frame.items()]}


def level_text(level: Any) -> str:
    """A level as R would name it."""
    if isinstance(level, bool | np.bool_):
        return str(level).upper()
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def call_r(function: Callable[[Message], Message], request: Message) -> Any:
    """Call an R function that was wrapped by ``callback()``, which catches R's errors."""
    reply = function(plain(request))
    if "error" in reply:
        raise ValueError(reply["error"])
    return reply["value"]
