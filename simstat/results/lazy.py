"""Predictions and residuals as Dask Series, which are not computed until they are asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from simstat._types import Floats
from simstat.design import encoders, joining, offsets
from simstat.design.columns import check_magnitude
from simstat.design.design import Design
from simstat.estimation.record import Record

#: Takes a fit and design rows.
Values = Callable[[Record, Floats], Floats]


def predictions(record: Record, values: Values, exog: Any, offset: Any, exposure: Any) -> Any:
    """For every row of a Dask DataFrame or, without one, for the rows that were fitted."""
    arguments = offsets.given(offset, exposure)
    if exog is None:
        if arguments:
            raise ValueError("offset and exposure are for new rows; pass those as exog")
        return _by_row(record, lambda fit, design: values(fit, design.X))
    for argument, given in arguments.items():
        if not pd.api.types.is_scalar(given):
            raise ValueError(f"with Dask, {argument} must be a column's name or one number")
    frame = joining.as_dask_frame(exog)
    predict = _Predict(record.for_workers(), values, arguments)
    needed = {name for term in record.schema.terms for name in term.variables}
    if getattr(record.schema.encoder, "named", True):
        terms = (term for term in record.schema.terms if term.kind != "offset")
        predictors = dict.fromkeys(name for term in terms for name in term.variables)
        encoders.select(encoders.named_frame(frame._meta), tuple(predictors))
        # Columns that nothing names are then never read.
        frame = frame[[c for c in frame.columns if str(c) in {*needed, *arguments.values()}]]
    return frame.map_partitions(predict, meta=predict(frame._meta), token="predict")


def residuals(record: Record) -> Any:
    return _by_row(record, lambda fit, design: design.outcome - fit.means(design.X).level.values)


def _by_row(record: Any, values: Callable[[Record, Design], Floats]) -> Any:
    return record.source.by_row(partial(values, record.for_workers()))


@dataclass(frozen=True)
class _Predict:
    record: Record
    values: Values
    arguments: dict[str, Any]

    def __call__(self, part: pd.DataFrame) -> pd.Series:
        if not len(part):
            return pd.Series(index=part.index, dtype=np.float64)
        X = self.record.schema.encode(part, **self.arguments)[0]
        check_magnitude(X, self.record.schema.names)
        return pd.Series(self.values(self.record, X), part.index)
