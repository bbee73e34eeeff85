"""Turning data into the design's columns, the same way at fitting and at prediction."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from simstat._types import Matrix
from simstat.design import columns, containers, offsets, threads
from simstat.design.atoms import Atom


class Encoder(Protocol):
    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns of the caller's data, in order."""

    def encode(self, data: Any) -> tuple[Matrix, pd.Index | None]:
        """The design's columns for every row of ``data``, and the row labels if it has any.

        A row with a missing value holds NaN.
        """


def named_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """``frame`` with its column labels as strings."""
    if all(isinstance(label, str) for label in frame.columns.tolist()):
        return frame
    return frame.set_axis([str(label) for label in frame.columns], axis=1)


def positions(frame: pd.DataFrame, names: tuple[str, ...]) -> list[int]:
    """Where the named columns are. Each must be there exactly once."""
    labels = frame.columns.tolist()
    places = dict(zip(labels, range(len(labels)), strict=True))
    if absent := [name for name in names if name not in places]:
        raise ValueError(f"the data has no column {', '.join(map(repr, absent))}")
    if len(places) < len(labels):
        repeated = set(frame.columns[frame.columns.duplicated()]).intersection(names)
        if repeated:
            raise ValueError(f"the data has more than one column named {min(repeated)!r}")
    return [places[name] for name in names]


def select(frame: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    """The named columns, each of which must be there exactly once."""
    at = positions(frame, names)
    return frame if at == list(range(frame.shape[1])) else frame.take(at, axis=1)


def each_of(frame: pd.DataFrame, names: tuple[str, ...]) -> list[pd.Series]:
    """The same columns one by one, which copies none of them."""
    positions(frame, names)
    return [frame[name] for name in names]


def numeric_matrix(data: Any) -> Matrix:
    """A float64 array, or CSR array, with NaN for missing values."""
    if sparse.issparse(data):
        return sparse.csr_array(data, dtype=np.float64)
    if isinstance(data, pd.DataFrame):
        dtypes = set(data.dtypes.tolist())
        if all(map(columns.is_plain_number, dtypes)):
            plain = all(isinstance(dtype, np.dtype) for dtype in dtypes)
            return data.to_numpy(np.float64, **({} if plain else {"na_value": np.nan}))
        parts = [columns.numbers(part, f"{name}") for name, part in data.items()]
        return np.column_stack(parts)
    if data.dtype.kind == "c":
        raise ValueError("Complex data not supported: exog must be real")
    if data.dtype.kind in "biuf":
        return data.astype(np.float64, copy=False)
    return numeric_matrix(pd.DataFrame(data).rename(columns=lambda j: f"x{j + 1}"))


@dataclass(frozen=True)
class ColumnEncoder:
    """Numeric columns taken as they are, apart from an intercept."""

    inputs: tuple[str, ...]
    #: The position among the inputs of a column of ones, which the link absorbs.
    intercept: int | None = None
    #: Whether the inputs had names of their own, by which new data is matched.
    named: bool = True
    #: The ``offset`` and ``exposure`` arguments, whose columns follow the predictors'.
    offsets: tuple[Atom, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for j, name in enumerate(self.inputs) if j != self.intercept)

    def without_intercept(self, X: Matrix) -> Matrix:
        if self.intercept is None or X.shape[1] == len(self.names):
            return X
        if self.intercept == 0:
            return X[:, 1:]
        return X[:, np.delete(np.arange(X.shape[1]), self.intercept)]

    @threads.one_at_a_time
    def encode(
        self, data: Any, arguments: Mapping[str, Any] | None = None
    ) -> tuple[Matrix, pd.Index | None]:
        added = [offsets.redirected(atom, arguments or {}) for atom in self.offsets]
        named = offsets.named_columns(added)
        frame = new_frame(data, self.names + named, by_name=self.named)
        if named and (frame is None or not self.named):
            raise ValueError(
                f"exog must be a data frame with the predictors' names and the column {named[0]!r};"
                " or pass offset= or exposure= as values"
            )
        X, labels = self._predictors(data, frame)
        if not added:
            return X, labels
        values = offsets.values_by_variable(arguments or {}, data, X.shape[0])
        for name in named:
            values[name] = columns.numbers(each_of(frame, (name,))[0], name)
        extra = [offsets.column(atom, values[atom.expr], labels) for atom in added]
        return np.column_stack([X.toarray() if sparse.issparse(X) else X, *extra]), labels

    def _predictors(self, data: Any, frame: pd.DataFrame | None) -> tuple[Matrix, pd.Index | None]:
        if frame is not None and self.named:
            return numeric_matrix(select(frame, self.names)), frame.index
        table = frame if frame is not None else new_array(data, len(self.names))
        if table.ndim != 2 or table.shape[1] not in (len(self.names), len(self.inputs)):
            raise ValueError(
                f"exog has shape {table.shape}, but the fit has {len(self.names)} predictors"
            )
        return self.without_intercept(numeric_matrix(table)), getattr(frame, "index", None)


def new_frame(data: Any, names: tuple[str, ...], *, by_name: bool = True) -> pd.DataFrame | None:
    """New data as a frame. A mapping of scalars, or a series labelled by column, is one row.

    With ``by_name``, only the columns in ``names`` are read.
    """
    if containers.held_by_dask(data):
        if by_name and hasattr(data, "columns") and data.ndim == 2:
            data = data[[label for label in data.columns if str(label) in names]]
        [data] = threads.compute(data)
    if isinstance(data, dict) and by_name:
        data = {key: value for key, value in data.items() if str(key) in names}
    if isinstance(data, dict) and all(np.ndim(value) == 0 for value in data.values()):
        data = pd.DataFrame([data])
    elif isinstance(data, pd.Series) and set(names) <= set(data.index[: 100 * len(names)]):
        data = pd.DataFrame([data.to_dict()], index=[0 if data.name is None else data.name])
    frame = columns.as_frame(data, names if by_name else None)
    return None if frame is None else named_frame(frame)


def new_array(data: Any, width: int) -> Matrix:
    """New data as a table. A vector is one row, or one column if the fit has only one."""
    if sparse.issparse(data):
        return data
    array = columns.unmasked(data)
    return array.reshape((-1, 1) if width == 1 else (1, -1)) if array.ndim < 2 else array
