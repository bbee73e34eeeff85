"""Average effects and predictions over the rows in a Dask DataFrame."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from simstat._types import Change, Floats, Ints
from simstat.design import encoders, groups
from simstat.design.containers import in_memory_only
from simstat.design.design import Design
from simstat.design.scenario import Scenario
from simstat.estimation.partitioned import PartitionedRecord
from simstat.estimation.record import Record
from simstat.inference.averages import Average, without_negative_variance
from simstat.inference.effects import OverRows
from simstat.partitions.survey import stack
from simstat.results.averaging import Averaging
from simstat.results.effect_request import Request
from simstat.sums import moments
from simstat.sums.rows import Sums
from simstat.sums.sandwich import Covariance, Meat


class PooledAveraging(Averaging):
    """All the rows of a fit by partition. Its arrays are those of the source's examples."""

    def __init__(self, record: Any, by: Any) -> None:
        self.source, self.by = record.source, _names(record, by)
        super().__init__(replace(record.for_workers(), design=self.source.examples), None, None)
        self.local, self.record = self.record, record
        self._nobs, self._left_out = record.nobs, 0
        if self.by:
            keys, self._nobs, self._left_out = self.source.total(partial(_keys, self.by), self.by)
            if not keys:
                raise ValueError("by is missing in every row")
            table = stack(keys)
            self.groups = groups.of_new(table, len(table), np.arange(len(table)), table)

    @property
    def nobs(self) -> int:
        return round(self._nobs)

    @property
    def is_whole_fit(self) -> bool:
        return len(self.groups.members) == 1 and not self._left_out

    @property
    def left_out(self) -> int:
        return self._left_out

    def per_row(self, values: Mapping[str, Any]) -> dict[str, Any]:
        if isinstance(values, Mapping) and not all(map(pd.api.types.is_scalar, values.values())):
            raise in_memory_only("atexog with a value for each row")
        return super().per_row(values)

    def pooled(self, measure: Measure, count: int) -> tuple[list[list[Average]], Floats]:
        """In one pass, each group's ``count`` averages and rows. The ``scores`` are positions."""
        covariance = self.source.covariance
        task = _Pool(self.local, measure, count, self.by, self.groups.keys, covariance)
        weights, sums, gradients, centres, meat = self.source.total(task, self.by)
        values = sums / weights[:, None]
        # An average's score is that of its sum, less the average times that of the total weight.
        pairs = zip(weights, np.nan_to_num(values), strict=True)
        to_scores = block_diag(*(np.column_stack([np.eye(count), -own]) / w for w, own in pairs))
        cov = without_negative_variance(to_scores @ meat.total(1) @ to_scores.T, covariance)
        self._by_rows, positions = cov, np.arange(values.size).reshape(values.shape)
        averages = [
            list(map(Average, *parts))
            for parts in zip(values, gradients / weights[:, None, None], positions, strict=True)
        ]
        return averages, centres / weights[:, None, None]

    def covariance(self, averages: list[Average]) -> Floats | None:
        if (cov := self.record.inference.cov) is None or self.record.link_reason:
            return None
        gradients, at = np.array([a.gradient for a in averages]), [a.scores for a in averages]
        return gradients @ cov @ gradients.T + self._by_rows[np.ix_(at, at)]  # type: ignore[arg-type]

    def levels(self) -> tuple[list[Average], Floats]:
        averages, centres = self.pooled(_levels, 1)
        return [average for [average] in averages], centres[:, 0]

    def along(self, name: str, grid: pd.Series) -> tuple[list[list[Average]], Floats]:
        return self.pooled(lambda rows: rows.along(name, grid), len(grid))


#: For some rows, gives each group's averages, or None where there is none, and their design rows.
Measure = Callable[[Averaging], tuple[Any, Floats]]


def _names(record: PartitionedRecord, by: Any) -> list[str]:
    names = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    if not all(isinstance(name, str) for name in names) or (by is not None and not names):
        raise ValueError("with Dask, by must be the name of a column, or several")
    if len(set(names)) < len(names):
        raise ValueError("by has a name twice")
    encoders.select(encoders.named_frame(record.source.model.frame._meta), tuple(names))
    return names


def _keys(by: list[str], design: Design, _: Any) -> Sums:
    table = design.data[by].iloc[design.rows]
    present = table.notna().all(axis=1).to_numpy()
    nobs = present.sum() if design.counts is None else design.counts @ present
    keys = [table[present].drop_duplicates()] if present.any() else []
    return keys, nobs, int((~present).sum())


def _places(by: list[str], keys: pd.DataFrame, design: Design) -> Ints:
    """Each row's position among the groups, or -1."""
    if not by:
        return np.zeros(len(design.y), np.intp)
    own = pd.MultiIndex.from_frame(design.data[by].iloc[design.rows])
    return pd.MultiIndex.from_frame(keys).get_indexer(own)


@dataclass(frozen=True)
class _Pool:
    """Turns a piece's own averages into sums, with the variance that they owe to the rows."""

    record: Record
    measure: Measure
    count: int
    by: list[str]
    keys: pd.DataFrame
    covariance: Covariance

    def __call__(self, design: Design, clusters: tuple[Ints, ...]) -> Sums:
        shape, n = (len(self.keys), self.count), len(design.y)
        weights: Floats = np.zeros(shape[0])
        sums, centres = np.zeros(shape), np.zeros((*shape, design.X.shape[1]))
        gradients = np.zeros((*shape, self.record.estimate.layout.size))
        places, scores = _places(self.by, self.keys, design), np.zeros((n, self.count + 1))
        if (places >= 0).any():
            scores[:, -1] = (places >= 0) * (1 if design.weights is None else design.weights)
            whole = scores[:, -1] * (1 if design.counts is None else design.counts)
            weights = np.bincount(places + 1, whole, shape[0] + 1)[1:]
            by = np.where(places < 0, np.nan, places) if self.by else None
            rows = Averaging(replace(self.record, design=design), None, by)
            for own, averages, centre in zip(rows.groups.members, *self.measure(rows), strict=True):
                k = places[own[0]]
                centres[k] = weights[k] * centre
                for j, average in enumerate(averages):
                    sums[k, j] = np.nan if average is None else weights[k] * average.value
                    if average is not None and np.isfinite(average.value):
                        gradients[k, j] = weights[k] * average.gradient
                        deviations = weights[k] * average.factor * average.scores.sampled
                        scores[own, j] = deviations + average.value * scores[own, -1]
        width = shape[0] * (self.count + 1)
        meat = Meat(replace(self.covariance, groups=clusters), design.counts, width)
        for block in moments.blocks(n, width):
            member = places[block, None] == np.arange(shape[0])
            meat.add((member[:, :, None] * scores[block, None]).reshape(-1, width), block)
        return weights, sums, gradients, centres, meat


def _levels(rows: Averaging) -> tuple[list[list[Average]], Floats]:
    averages, centres = rows.levels()
    return [[average] for average in averages], centres[:, None]


class _PieceRequest(Request):
    """For a piece of the rows, with the levels and steps that the ``examples`` show."""

    def __init__(self, examples: Design, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.examples = examples

    @cached_property
    def _fitted(self) -> Scenario:
        return Scenario.of(self.examples)

    @cached_property
    def scenario(self) -> Scenario:
        own = self.rows.record.rows()
        found = replace(self._fitted, X=own.X, frame=own.variables)
        return found.setting(self.atexog) if self.atexog else found


def _effects(
    examples: Design, arguments: tuple[Any, ...], names: list[str], rows: Averaging
) -> tuple[list[list[Average | None]], Floats]:
    request = _PieceRequest(examples, rows, *arguments)
    over = request.groups()
    found: list[dict[str, Average]] = [{} for _ in over]
    for _, change in request.changes():
        for group, own in zip(over, found, strict=True) if not change.reason else ():
            own[change.name] = group.effect(group.own_change(change), request.logs)
    return [[own.get(name) for name in names] for own in found], np.zeros(len(over))


class PooledRequest(Request):
    """The examples say which changes there are, and a pass gives their averages."""

    rows: PooledAveraging

    def __init__(self, rows: Averaging, at: str, *others: Any) -> None:
        if at != "overall":
            raise in_memory_only(f"at={at!r} over the fit's rows")
        super().__init__(rows, at, *others)

    @cached_property
    def _fitted(self) -> Scenario:
        return Scenario.of(self.rows.source.examples)

    def groups(self) -> list[OverRows]:
        names = [change.name for _, change in self.changes()]
        self.rows.check_size(len(names))
        arguments = (self.at, self.method, self.steps, self.atexog, self.variables)
        measure = partial(_effects, self.rows.source.examples, arguments, names)
        [members] = Averaging(self.rows.local, None, None).members
        pooled = self.rows.pooled(measure, len(names))[0]
        return [_Pooled(members, dict(zip(names, found, strict=True))) for found in pooled]


class _Pooled(OverRows):
    def __init__(self, members: Any, averages: dict[str, Average]) -> None:
        self.members, self._averages = members, averages

    def effect(self, change: Change, logs: bool) -> Average:
        return self._averages[change.name]
