"""Dask inputs that go row by row, brought into one frame before anything is computed.

Computed apart, each would run its own shuffle, and their rows would come in different orders.
"""

from typing import Any

import dask.dataframe as dd
import pandas as pd
from dask.dataframe.dask_expr._expr import are_co_aligned

from simstat.design import containers, encoders, threads


def as_dask_frame(exog: Any) -> Any:
    if isinstance(exog, dd.Series):
        return exog.to_frame("x1" if exog.name is None else exog.name)
    if not isinstance(exog, dd.DataFrame):
        raise TypeError("with Dask, exog or data must be a Dask DataFrame; else compute() it")
    return exog


def unused_name(name: str, taken: Any) -> str:
    return unused_name(name + "_", taken) if name in taken else name


def check_series(values: Any, argument: str) -> Any:
    if isinstance(values, dd.DataFrame) and len(values.columns) == 1:
        return values[values.columns[0]]
    if not isinstance(values, dd.Series):
        raise ValueError(f"with Dask, {argument} must be a column's name or a Dask Series")
    return values


def join(frame: Any, others: dict[str, Any]) -> Any:
    """``frame`` with its column labels as strings, and with the series in ``others`` beside it."""
    for name, other in others.items():
        if not are_co_aligned(frame.expr, other.expr) and other.npartitions != frame.npartitions:
            raise _unpaired(name, "are partitioned differently")
    apart = tuple(name for name, v in others.items() if not are_co_aligned(frame.expr, v.expr))
    meta = _beside(frame._meta, *(v._meta for v in others.values()), names=tuple(others), apart=())
    return dd.map_partitions(
        _beside,
        frame,
        *others.values(),
        names=tuple(others),
        apart=apart if frame.npartitions > 1 and not frame.known_divisions else (),
        meta=meta,
        align_dataframes=False,
        enforce_metadata=False,
    )


def _beside(
    part: pd.DataFrame,
    *others: pd.Series,
    names: tuple[str, ...],
    apart: tuple[str, ...],
    partition_info: dict[str, Any] | None = None,
) -> pd.DataFrame:
    """``apart`` names the series from another source, which only their labels can pair."""
    for name, other in zip(names, others, strict=True):
        if not other.index.equals(part.index):
            raise _unpaired(name, "have different row labels (index)")
    if apart and len(part) > 1 and partition_info and partition_info["number"]:
        counted = part.index.equals(pd.RangeIndex(len(part)))
        if counted or not part.index.is_unique:
            raise _unpaired(apart[0], "come from different frames, with labels that repeat")
    return encoders.named_frame(part).assign(
        **{name: other.array for name, other in zip(names, others, strict=True)}
    )


def _unpaired(name: str, why: str) -> ValueError:
    return ValueError(
        f"{name} and the predictors {why}, so their rows cannot be paired; take both from one "
        "Dask DataFrame"
    )


def computed(exog: Any, inputs: dict[str, Any]) -> tuple[pd.DataFrame, list[Any]]:
    """``exog`` in memory, and the other inputs, of which the Dask ones are in the same order."""
    exog = as_dask_frame(exog)
    names = {
        k: unused_name(k, exog.columns) for k, v in inputs.items() if containers.held_by_dask(v)
    }
    lazy = {name: check_series(inputs[k], k) for k, name in names.items()}
    [frame] = threads.compute(join(exog, lazy))
    found = {k: frame.pop(name).rename(lazy[name].name) for k, name in names.items()}
    return frame, list((inputs | found).values())
