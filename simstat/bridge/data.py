"""R's data frames, matrices and vectors as pandas', through rpy2."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from rpy2 import rinterface as ri

from simstat._types import Floats
from simstat.bridge import wire
from simstat.bridge.embedded import attribute

_NUMBERS: dict[Any, Any] = {
    ri.RTYPES.REALSXP: ri.FloatSexpVector,
    ri.RTYPES.INTSXP: ri.IntSexpVector,
    ri.RTYPES.LGLSXP: ri.BoolSexpVector,
}
# The units of R's difftime.
_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86400, "weeks": 604800}


def to_pandas(value: Any) -> pd.DataFrame | pd.Series:
    """Copy an R data frame, matrix or vector, with every kind of NA missing in pandas too.

    :class:`simstat.SIM`, ``predict`` and :func:`simstat.monotonicity_directions` do this for any
    R object that they are given.

    Parameters
    ----------
    value : rpy2 object

    Returns
    -------
    DataFrame or Series
        A Series for a vector.

    Examples
    --------
    >>> from rpy2 import robjects
    >>> int(to_pandas(robjects.r("airquality"))["Ozone"].isna().sum())
    37
    """
    shape = attribute(value, "dim")
    if "POSIXlt" in _classes(value):
        return to_pandas(ri.baseenv["as.POSIXct"](value))
    if value.typeof == ri.RTYPES.VECSXP and (names := attribute(value, "names")) is not None:
        # Iterating at the low level keeps any active rpy2 converter away from the columns.
        parts = [_column(part) for part in ri.ListSexpVector(value)]
        named = [
            part.rename(name) if part.ndim == 1 else part.add_prefix(f"{name}.")
            for name, part in zip(names, parts, strict=True)
        ]
        frame = pd.concat([part.reset_index(drop=True) for part in named], axis=1)
        return _with_labels(frame, ri.baseenv["attr"](value, "row.names"))
    values = _values(value)
    if shape is None or len(shape) == 1:
        return pd.Series(values)
    if len(shape) > 2:
        raise ValueError(f"an R array of {len(shape)} dimensions is not a table")
    n, d = shape
    dimnames: Any = attribute(value, "dimnames") or (ri.NULL, ri.NULL)
    labels, names = dimnames
    frame = pd.DataFrame({j: values[j * n : (j + 1) * n] for j in range(d)})
    names = [f"x{j + 1}" for j in range(d)] if _is_null(names) else list(names)
    return _with_labels(frame.set_axis(names, axis=1), labels)


def _column(value: Any) -> pd.DataFrame | pd.Series:
    """A column with no pandas type holds its R type in a list, and is refused only if used."""
    shape = attribute(value, "dim")
    atomic = value.typeof in (*_NUMBERS, ri.RTYPES.STRSXP) and (shape is None or len(shape) <= 2)
    if atomic or _classes(value) & {"data.frame", "POSIXlt"}:
        return to_pandas(value)
    cells = np.empty(ri.baseenv["NROW"](value)[0], dtype=object)
    cells.fill([value.typeof.name])
    return pd.Series(cells)


def _classes(value: Any) -> set[str]:
    return set(attribute(value, "class") or ())


def _is_null(value: Any) -> bool:
    return bool(value.typeof == ri.RTYPES.NILSXP)


def _with_labels(frame: pd.DataFrame, labels: Any) -> pd.DataFrame:
    if _is_null(labels):
        return frame
    index = pd.Index(np.asarray(_values(labels)))
    # R's automatic row names are positions, which pandas counts from zero.
    return frame if index.equals(pd.RangeIndex(1, len(frame) + 1)) else frame.set_axis(index)


def _values(value: Any) -> Any:
    classes = _classes(value)
    if value.typeof == ri.RTYPES.STRSXP:
        texts = [None if text is ri.NA_Character else text for text in ri.StrSexpVector(value)]
        declared = set(attribute(value, "na_values") or ())
        return np.array([None if text in declared else text for text in texts], dtype=object)
    if value.typeof not in _NUMBERS:
        raise TypeError(f"an R object of type {value.typeof.name} cannot be a column of data")
    numbers: Any = (
        np.array(_NUMBERS[value.typeof](value)).ravel(order="F") if len(value) else np.empty(0)
    )
    if "integer64" in classes:
        numbers = numbers.view(np.int64)
    # The NA of an integer type is its lowest value.
    real = numbers.dtype == np.float64
    absent = np.isnan(numbers) if real else numbers == np.iinfo(numbers.dtype).min
    # haven keeps SPSS's declared missing values in these attributes.
    if (declared := attribute(value, "na_values")) is not None:
        absent |= np.isin(numbers, list(declared))
    if (span := attribute(value, "na_range")) is not None:
        absent |= (numbers >= span[0]) & (numbers <= span[1])
    if "factor" in classes:
        # addNA() makes NA a level, which pandas does not allow.
        levels = ["<NA>" if v is None else v for v in _values(attribute(value, "levels"))]
        codes = np.where(absent, 0, numbers).astype(np.intp) - 1
        return pd.Categorical.from_codes(codes, levels, ordered="ordered" in classes)
    if classes & {"Date", "POSIXct", "difftime"}:
        return _times(value, np.where(absent | np.isinf(numbers), np.nan, numbers))
    if real:
        return np.where(absent, np.nan, numbers)
    if value.typeof == ri.RTYPES.LGLSXP:
        return pd.arrays.BooleanArray(numbers != 0, absent)
    return pd.arrays.IntegerArray(numbers.astype(np.int64), absent)


def _times(value: Any, numbers: Floats) -> pd.Index:
    if "difftime" in _classes(value):
        return pd.to_timedelta(numbers * _SECONDS[attribute(value, "units")[0]], unit="s")
    if "Date" in _classes(value):
        return wire.times(numbers * _SECONDS["days"], wire.NO_ZONE)
    return wire.times(numbers, (attribute(value, "tzone") or [""])[0])
