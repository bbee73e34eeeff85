"""Plain values and simstat's records to JSON and arrays, and back, without pickle."""

from __future__ import annotations

import dataclasses
import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


class UnsavableError(TypeError):
    """A value that the file format cannot hold."""


def encode(value: Any, arrays: dict[str, np.ndarray], records: Mapping[str, type]) -> Any:
    """JSON for ``value``, whose arrays are added to ``arrays``.

    Anything but a JSON scalar or list becomes a one-key object naming its type.
    """

    def tagged(tag: str, *parts: Any) -> dict[str, Any]:
        return {tag: [encode(part, arrays, records) for part in parts]}

    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if records.get(name := type(value).__name__) is type(value):
        fields = getattr(value, "_fields", None) or [
            f.name for f in dataclasses.fields(records[name])
        ]
        return {name: {field: encode(getattr(value, field), arrays, records) for field in fields}}
    match value:
        case list():
            return [encode(item, arrays, records) for item in value]
        case tuple():
            return tagged("tuple", *value)
        case dict():
            return tagged("dict", *(list(item) for item in value.items()))
        case np.ndarray() if value.dtype != object:
            arrays[key := f"array{len(arrays)}"] = value
            return {"array": [key]}
        case sparse.csr_array():
            return tagged("csr", value.data, value.indices, value.indptr, value.shape)
        case pd.DataFrame():
            return tagged("frame", {name: pd.Index(column) for name, column in value.items()})
        case pd.RangeIndex():
            return tagged("range", value.start, value.stop, value.step, value.name)
        case pd.MultiIndex():
            return tagged("multi", [value.get_level_values(i) for i in range(value.nlevels)])
        case pd.CategoricalIndex():
            return tagged("factor", value.codes, value.categories, value.ordered, value.name)
        case pd.Index():
            plain = isinstance(value.dtype, np.dtype) and value.dtype != object
            values = value.to_numpy() if plain else [None if pd.isna(v) else v for v in value]
            return tagged("index", values, str(value.dtype), value.name)
        case datetime.datetime():
            return tagged("timestamp", value.isoformat())
        case datetime.date():
            return tagged("date", value.isoformat())
        case pd.Period():
            return tagged("period", str(value), value.freqstr)
        case pd.Interval():
            return tagged("interval", value.left, value.right, value.closed)
    raise UnsavableError(
        f"a {type(value).__name__} cannot be saved; convert it to text or a number"
    )


_BUILDERS: dict[str, Any] = {
    "tuple": lambda *items: items,
    "dict": lambda *items: dict(items),
    "csr": lambda data, indices, indptr, shape: sparse.csr_array((data, indices, indptr), shape),
    "frame": lambda columns: pd.DataFrame({name: c.array for name, c in columns.items()}),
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


def decode(value: Any, arrays: Mapping[str, np.ndarray], records: Mapping[str, type]) -> Any:
    if isinstance(value, list):
        return [decode(item, arrays, records) for item in value]
    if not isinstance(value, dict):
        return value
    [(tag, parts)] = value.items()
    if tag in records:
        return records[tag](**{k: decode(v, arrays, records) for k, v in parts.items()})
    return arrays[parts[0]] if tag == "array" else _BUILDERS[tag](*decode(parts, arrays, records))
