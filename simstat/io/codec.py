"""Plain values to JSON and arrays, and back, without pickle."""

from __future__ import annotations

import datetime
import decimal
import fractions
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


class UnsavableError(TypeError):
    """A value that the file format cannot hold."""


class Section(dict[str, Any]):
    """A JSON object, whose keys the format chose. Users' dicts can have keys of any type."""


#: What sets the name of a type apart from a section's key.
TAG = "$"
#: Types that JSON holds as they are. Row labels can be millions of them, so they take no call.
_PLAIN = frozenset({str, int, float, bool, type(None)})
#: Types that are rebuilt from their own text.
_SPELLED = {"decimal": decimal.Decimal, "fraction": fractions.Fraction, "uuid": uuid.UUID}


def can_encode(value: Any) -> bool:
    try:
        encode(value, {})
    except UnsavableError:
        return False
    return True


def labels(values: Iterable[Any]) -> list[Any]:
    """Row labels or levels, with text in place of any that the format cannot hold."""
    return [v if type(v) in _PLAIN or can_encode(v) else str(v) for v in values]


def encode(value: Any, arrays: dict[str, np.ndarray], path: str = "") -> Any:
    """JSON for ``value``. Its arrays are added to ``arrays``, named by their paths within it.

    Anything but a JSON scalar, a list or a section becomes a one-key object naming its type.
    """

    def each(parts: Iterable[Any]) -> list[Any]:
        return [
            part if type(part) in _PLAIN else encode(part, arrays, f"{path}.{i}")
            for i, part in enumerate(parts)
        ]

    def tagged(tag: str, *parts: Any) -> dict[str, Any]:
        return {TAG + tag: each(parts)}

    if isinstance(value, np.generic) and value.dtype.kind in "biufSU":
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    match value:
        case Section():
            prefix = path and f"{path}."
            return {key: encode(part, arrays, prefix + key) for key, part in value.items()}
        case list():
            return each(value)
        case tuple():
            return tagged("tuple", *value)
        case set() | frozenset():
            return tagged("set", *value)
        case bytes():
            return tagged("bytes", value.hex())
        case dict() if not hasattr(value, "__missing__"):
            return tagged("dict", *(list(item) for item in value.items()))
        case np.ndarray() if not value.dtype.hasobject:
            arrays[path] = value
            return tagged("array", path)
        case np.ndarray() if value.dtype == object:
            return tagged("objects", list(value.flat), value.shape)
        case np.datetime64() | np.timedelta64():
            return tagged("scalar", np.asarray(value))
        case sparse.csr_array():
            return tagged("csr", value.data, value.indices, value.indptr, value.shape)
        case pd.DataFrame() if value.columns.is_unique:
            parts = {name: _index(column) for name, column in value.items()}
            return tagged("frame", parts, value.index)
        case pd.Series():
            return tagged("series", _index(value), value.index)
        case pd.RangeIndex():
            return tagged("range", value.start, value.stop, value.step, value.name)
        case pd.MultiIndex():
            return tagged("multi", [value.get_level_values(i) for i in range(value.nlevels)])
        case pd.CategoricalIndex():
            return tagged("factor", value.codes, value.categories, value.ordered, value.name)
        case pd.DatetimeIndex() if value.tz is not None:
            return tagged("zoned", value.tz_convert(None), _zone(value))
        case pd.Index() if isinstance(value.dtype, np.dtype) and value.dtype != object:
            return tagged("index", value.to_numpy(), str(value.dtype), *labels([value.name]))
        case pd.Index() if value.inferred_type == "string" and (repeats := _repeats(value)):
            codes, distinct = repeats
            return tagged("repeats", distinct.rename(value.name), codes)
        case pd.Index():
            values = labels(None if v is pd.NA or v is pd.NaT else v for v in value.tolist())
            return tagged("index", values, _dtype_name(value.dtype), *labels([value.name]))
        case pd.api.typing.NaTType() | pd.api.typing.NAType():
            return None
        case datetime.timedelta():
            return tagged("timedelta", pd.Timedelta(value).to_timedelta64())
        case datetime.time():
            return tagged("time", value.isoformat())
        case datetime.datetime():
            return tagged("timestamp", value.isoformat())
        case datetime.date():
            return tagged("date", value.isoformat())
        case pd.Period():
            return tagged("period", str(value), value.freqstr)
        case pd.Interval():
            return tagged("interval", value.left, value.right, value.closed)
    for tag, kind in _SPELLED.items():
        if type(value) is kind:
            return tagged(tag, str(value))
    raise UnsavableError(
        f"a {type(value).__name__} cannot be saved; convert it to text or a number"
    )


def _repeats(texts: pd.Index) -> tuple[np.ndarray, pd.Index] | None:
    """The codes and the distinct values, if any value is repeated."""
    codes, distinct = texts.factorize(use_na_sentinel=False)
    return (codes, distinct) if len(distinct) < len(texts) else None


def _index(column: pd.Series) -> pd.Index:
    return pd.Index(column, dtype=column.dtype, tupleize_cols=False)


def _dtype_name(dtype: Any) -> str:
    """The name from which pandas rebuilds a type, or "object" if it cannot."""
    try:
        return str(dtype) if pd.api.types.pandas_dtype(str(dtype)) == dtype else "object"
    except (TypeError, ValueError, NotImplementedError):
        return "object"


def _zone(times: pd.DatetimeIndex) -> str | float:
    """A time zone of any library, as its name in the tz database or its offset in seconds."""
    zone = times.tz
    for attribute in ("key", "zone", "_filename"):
        if isinstance(name := getattr(zone, attribute, None), str):
            return name.rpartition("zoneinfo/")[2]
    if (offset := zone.utcoffset(None)) is not None:
        return offset.total_seconds()
    return "tzlocal()" if type(zone).__name__ == "tzlocal" else "UTC"


def _zoned(instants: pd.DatetimeIndex, zone: str | float) -> pd.DatetimeIndex:
    tz = zone if isinstance(zone, str) else datetime.timezone(datetime.timedelta(seconds=zone))
    return instants.tz_localize("UTC").tz_convert(tz)


def _frame(columns: dict[Any, pd.Index], index: pd.Index | None = None) -> pd.DataFrame:
    frame = pd.DataFrame({name: pd.Series(column) for name, column in columns.items()})
    return frame if index is None else frame.reindex(range(len(index))).set_axis(index)


_BUILDERS: dict[str, Any] = {
    "tuple": lambda *items: items,
    "dict": lambda *items: dict(items),
    "csr": lambda data, indices, indptr, shape: sparse.csr_array((data, indices, indptr), shape),
    "set": lambda *items: set(items),
    "bytes": bytes.fromhex,
    "objects": lambda items, shape: np.fromiter(items, object).reshape(shape),
    "scalar": lambda array: array[()],
    "frame": _frame,
    "series": pd.Series,
    "zoned": _zoned,
    "repeats": pd.Index.take,
    "timedelta": pd.Timedelta,
    "time": datetime.time.fromisoformat,
    **_SPELLED,
    "range": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "multi": pd.MultiIndex.from_arrays,
    "factor": lambda codes, levels, ordered, name: pd.CategoricalIndex(
        pd.Categorical.from_codes(codes, levels, ordered), name=name
    ),
    "index": lambda values, dtype, name: pd.Index(values, dtype, name=name, tupleize_cols=False),
    "timestamp": pd.Timestamp,
    "date": datetime.date.fromisoformat,
    "period": pd.Period,
    "interval": pd.Interval,
}


def decode(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [item if type(item) in _PLAIN else decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if not (key := next(iter(value), "")).startswith(TAG):
        return Section({key: decode(part, arrays) for key, part in value.items()})
    tag, parts = key.removeprefix(TAG), decode(value[key], arrays)
    return arrays[parts[0]] if tag == "array" else _BUILDERS[tag](*parts)
