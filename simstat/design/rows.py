"""The caller's rows, and the reasons for which some are left out of a design."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from simstat._checks import check_choice
from simstat._types import Bools, Floats, Matrix
from simstat.design import columns, containers, encoders
from simstat.design.design import Design, Schema

MIN_ROWS = 3


class CallerRows:
    """The caller's rows: their labels, their weights, and which are still in the fit."""

    def __init__(self, n: int, sources: dict[str, Any], data: Any, missing: str) -> None:
        check_choice("missing", missing, ("drop", "raise"))
        self.missing, self.data = missing, data
        sources = {name: resolve(values, name, data) for name, values in sources.items()}
        labels = containers.shared_labels(sources)
        self.labelled = labels is not None and len(labels) == n
        self.labels: pd.Index = labels if self.labelled else pd.RangeIndex(n)
        self.complete = np.ones(n, dtype=bool)
        self.weighted = np.ones(n, dtype=bool)
        self.singleton, self.uninformative = np.zeros((2, n), dtype=bool)
        self.trials: Floats | None = None
        self.weights = self._read_weights(sources["weights"], "weights")
        self.counts = self._read_weights(sources["freq_weights"], "freq_weights")

    def _read_weights(self, values: Any, argument: str) -> Floats | None:
        if values is None:
            return None
        weights = columns.read_weights(columns.as_series(values, argument), argument).copy()
        if len(weights) != len(self.labels):
            raise ValueError(f"{argument} has {len(weights)} values for {len(self.labels)} rows")
        if not (weights > 0).any():
            raise ValueError(f"{argument} are all zero")
        self.weighted &= weights != 0
        self.require(~np.isnan(weights), argument)
        return weights

    def count_trials(self, trials: Floats) -> None:
        """Weight each row by its trials, so that a row of none is left out."""
        self.trials = trials
        self.weights = trials if self.weights is None else self.weights * trials
        self.weighted &= trials != 0

    @property
    def kept(self) -> Bools:
        return self.complete & self.weighted & ~self.singleton & ~self.uninformative

    def require(self, present: Bools, what: str) -> None:
        if self.missing == "raise" and not present[self.weighted].all():
            row = self.labels[np.flatnonzero(~present & self.weighted)[0]]
            raise ValueError(f"{what} has a missing value in row {row}, and missing='raise'")
        if len(present) and not present.any():
            raise ValueError(
                f"no row is complete; {what} has the most missing values. If the text 'NA' is a "
                "level, read the file with keep_default_na=False"
            )
        self.complete &= present

    def drop_idle(self, singleton: Bools, uninformative: Bools) -> None:
        """Leave out these of the kept rows, for what their fixed effects make of them."""
        kept = self.kept
        self.singleton[kept], self.uninformative[kept] = singleton, uninformative
        if self.kept.sum() < MIN_ROWS:
            raise ValueError(
                f"the fixed effects leave {self.kept.sum()} rows to fit: {singleton.sum()} are "
                f"alone in their group, and {uninformative.sum()} are in groups whose responses "
                "say nothing, such as all zeros"
            )

    def take(self, values: Any) -> Any:
        keep = self.kept
        if (count := np.count_nonzero(keep)) < MIN_ROWS:
            raise ValueError(
                f"a fit needs at least {MIN_ROWS} complete rows of positive weight; "
                f"got {count} of {len(keep)} sample(s)"
            )
        return values if count == len(keep) else values[keep]

    def design(self, schema: Schema, y: Floats, X: Matrix, variables: Any = None) -> Design:
        if not schema.names:
            raise ValueError("exog has no predictors")
        columns.check_magnitude(X, schema.names)
        counts = None if self.counts is None else self.take(self.counts)
        weights = None if self.weights is None else self.take(self.weights)
        if weights is not None:
            constant = weights.min() == weights.max()
            weights = None if constant else weights / np.average(weights, weights=counts)
        return Design(
            schema,
            y,
            X,
            weights,
            counts,
            input_labels=self.labels,
            rows=np.flatnonzero(self.kept),
            n_missing=int(np.count_nonzero(~self.complete & self.weighted)),
            variables=variables,
            data=self.data,
            labelled=self.labelled,
            trials=None if self.trials is None else self.take(self.trials),
            n_singletons=int(np.count_nonzero(self.singleton)),
            n_uninformative=int(np.count_nonzero(self.uninformative)),
        )


def resolve(values: Any, argument: str, data: Any) -> Any:
    """The column of ``data`` that ``values`` names, or else ``values`` itself."""
    if containers.held_by_dask(values):
        raise ValueError(
            f"{argument} is a Dask collection, whose rows may come in another order than the "
            "data's; put it in the data as a column, and give its name"
        )
    if not isinstance(values, str):
        return values
    if data is None or values not in containers.column_names(data):
        raise ValueError(f"{argument} names {values!r}, which is not a column of the data")
    frame = containers.as_frame(data, (values,))
    assert frame is not None
    [column] = encoders.each_of(encoders.named_frame(frame), (values,))
    return column if has_labels(data, (values,)) else column.array


def has_labels(table: Any, names: Collection[str]) -> bool:
    if isinstance(table, dict):
        return any(isinstance(v, pd.Series) and str(k) in names for k, v in table.items())
    return isinstance(table, pd.DataFrame)


def per_row(values: Any, argument: str, data: Any) -> pd.Series:
    """Values given row by row, or as the name of a column of the data."""
    return columns.as_series(resolve(values, argument, data), argument)
