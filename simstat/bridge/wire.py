"""The values that cross between R and Python. ``r-package/R/wire.R`` is the other end.

Only what reticulate and rpy2 both carry intact may cross: None, scalars, arrays of doubles,
bytes, functions, and lists and dicts of these. NaN stands for every kind of NA, and users' text
is always a value, never a key.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from dateutil import tz

from simstat.design.containers import MAX_EXACT_INTEGER

Message = dict[str, Any]

#: R's times all have a zone. This spelling of UTC marks those that had none in pandas.
NO_ZONE = "UTC0"
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_HOUR = timedelta(hours=1)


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
    """An array of numbers, booleans or times, or a categorical."""
    kind, values = column["kind"], column["values"]
    if kind == "time":
        return times(values, column["zone"])
    if kind == "duration":
        return pd.to_timedelta(values, unit="s")
    if "levels" in column:
        codes = np.where(np.isnan(values), 0, values).astype(np.intp) - 1
        if kind == "long":
            return pd.array(list(map(int, column["levels"])), "Int64").take(codes, allow_fill=True)
        return pd.Categorical.from_codes(codes, column["levels"], ordered=kind == "ordered")
    return values != 0 if kind == "logical" and not np.isnan(values).any() else values


def times(seconds: Any, zone: str) -> pd.DatetimeIndex:
    """R's times, on the clock of their zone. R names the machine's own zone by empty text."""
    # Microseconds are as fine as R's doubles go, and reach far beyond the year 2262.
    moments = pd.DatetimeIndex(np.round(seconds * 1e6).astype("datetime64[us]"))
    if zone == NO_ZONE:
        return moments
    return moments.tz_localize("UTC").tz_convert(zone or tz.tzlocal())


def read_frame(frame: Message) -> pd.DataFrame:
    parts = dict(zip(frame["names"], map(read_column, frame["columns"]), strict=True))
    return pd.DataFrame(parts, copy=False)


def write_column(column: pd.Series) -> Message:
    """A column of any pandas type, as one of R's."""
    kind = pd.api.types.infer_dtype(column)
    if kind in ("datetime64", "datetime", "date"):
        elapsed = pd.to_datetime(column, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
        seconds = elapsed.dt.total_seconds().to_numpy()
        return {"kind": "time", "values": seconds, "zone": _zone(column.dropna())}
    if kind in ("timedelta64", "timedelta"):
        return {"kind": "duration", "values": pd.to_timedelta(column).dt.total_seconds().to_numpy()}
    long = kind == "integer" and bool((column.dropna().abs() >= MAX_EXACT_INTEGER).any())
    if not long and (kind in (*_NUMBERS, "boolean") or column.isna().all()):
        values = column.to_numpy(np.float64, na_value=np.nan)
        return {"kind": "logical" if kind == "boolean" else "number", "values": values}
    if kind == "categorical":
        codes, levels = column.cat.codes.to_numpy(), column.cat.categories
        sent = "ordered" if column.cat.ordered else "factor"
    else:
        codes, levels = pd.factorize(column)
        if kind == "complex" or not all(map(pd.api.types.is_scalar, levels)):
            raise TypeError(f"column {column.name!r} must hold real numbers, text or times")
        sent = "long" if long and max(levels) <= np.iinfo(np.int64).max else "text"
    return {
        "kind": sent,
        "values": np.where(codes < 0, np.nan, codes + 1.0),
        "levels": [level_text(level) for level in levels],
    }


def _zone(moments: pd.Series) -> str:
    """R's name for the zone of the first of ``moments``; UTC if it has none for it."""
    zone = getattr(moments.iloc[0], "tzinfo", None) if len(moments) else None
    if zone is None:
        return NO_ZONE
    if isinstance(zone, tz.tzlocal):
        return ""
    offset = zone.utcoffset(None)
    # The Etc zones count their hours westwards.
    fixed = f"Etc/GMT{-offset // _HOUR:+d}" if offset and not offset % _HOUR else "UTC"
    return getattr(zone, "key", fixed)


def write_frame(frame: pd.DataFrame) -> Message:
    return {"names": list(frame.columns), "columns": [write_column(c) for _, c in frame.items()]}


def level_text(level: Any) -> str:
    """A level as R would name it."""
    if isinstance(level, bool | np.bool_):
        return str(level).upper()
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def call_r(function: Callable[[Message], Message], request: Message) -> Any:
    """Call an R function that was wrapped by ``callback()``, which catches R's errors."""
    return value_of(function(plain(request)))


def value_of(reply: Message) -> Any:
    if "error" in reply:
        raise ValueError(reply["error"])
    return reply["value"]
