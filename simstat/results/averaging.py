"""Which rows are averaged, in which groups, and under which weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from simstat._types import Floats, Ints, Matrix
from simstat.bridge import door
from simstat.design import containers, groups, scenario, threads
from simstat.design.columns import check_magnitude
from simstat.design.dependence import kept_rows
from simstat.estimation.record import Record
from simstat.inference.averages import Average, NestedEffects, Sampling, joint_covariance
from simstat.inference.effects import Members, OverRows
from simstat.inference.means import Means

# The joint covariance of this many estimates takes 200 MB.
MAX_ESTIMATES = 5000


def design_rows(
    record: Record, exog: Any, offset: Any = None, exposure: Any = None, *, checked: bool = True
) -> tuple[Matrix, pd.Index | None]:
    """The design's columns and the row labels, for new data or else for the fit's rows.

    Unless they are ``checked``, it is for the caller to refuse values that are too large.
    """
    if exog is None:
        if offset is not None or exposure is not None:
            raise ValueError("offset and exposure are for new rows; pass those as exog")
        return record.rows().X, record.rows().labels
    X, labels = record.schema.encode(
        door.table(exog), offset=door.per_row(offset), exposure=door.per_row(exposure)
    )
    if checked:
        check_magnitude(X, record.schema.names)
    return X, labels


class Averaging:
    """The complete rows of ``exog``, or the fit's own, in the groups of ``by``.

    The fit's rows are a sample, with its weights and dependence. Others are taken as given, and
    count equally. With ``recognise``, an ``exog`` made of the fit's own rows is a sample too.
    """

    def __init__(
        self,
        record: Record,
        exog: Any,
        by: Any,
        offset: Any = None,
        exposure: Any = None,
        *,
        recognise: bool = False,
    ) -> None:
        self.record, self.exog = record, door.table(exog)
        if containers.held_by_dask(self.exog):
            # Parts that were computed apart could come in different row orders.
            [self.exog] = threads.compute(self.exog)
        self.X, self.labels = design_rows(record, self.exog, offset, exposure)
        by = list(map(door.per_row, by)) if isinstance(by, list | tuple) else door.per_row(by)
        count = self.X.shape[0]
        #: The complete rows of ``X``, and their positions among the fit's if they are its own.
        self.kept: Ints = np.arange(count)
        self.positions: Ints | None = self.kept
        if exog is None:
            self.groups = groups.of_fit(record.rows(), by)
            return
        self.kept, self.positions = np.flatnonzero(~np.isnan(self.X.sum(axis=1))), None
        if not len(self.kept):
            raise ValueError("exog has no complete row")
        self.groups = groups.of_new(self.exog, count, self.kept, by)
        if recognise and self.labels is not None and not record.by_partition:
            own = (self.X[self.kept], self.labels[self.kept])
            self.positions = scenario.among_fitted(record.rows(), *own)

    @property
    def complete(self) -> Matrix:
        return self.X if len(self.kept) == self.X.shape[0] else self.X[self.kept]

    @property
    def is_whole_fit(self) -> bool:
        """Whether one group holds all the fit's rows."""
        first = self.groups.members[0]
        return self.positions is not None and len(first) == len(self.record.rows().y)

    @property
    def left_out(self) -> int:
        """How many rows have a missing value, in a variable or in ``by``."""
        return self.X.shape[0] - sum(map(len, self.groups.members))

    @property
    def nobs(self) -> int:
        if self.positions is None or (counts := self.record.rows().counts) is None:
            return sum(map(len, self.groups.members))
        return round(counts[self.positions[np.concatenate(self.groups.members)]].sum())

    def check_size(self, each: int) -> None:
        count = len(self.groups.members)
        if count > 1 and count * each > MAX_ESTIMATES:
            raise ValueError(
                f"by has {count} groups, which makes more than {MAX_ESTIMATES} estimates; "
                "merge groups, or cut a continuous column into ranges"
            )

    def per_row(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """``atexog``, with a series for the complete rows wherever it has more than one value."""
        if not isinstance(values, Mapping):
            raise TypeError("atexog must be a dict from variables' names to their values")
        found = {}
        for name, value in values.items():
            value, argument = door.per_row(value), f"atexog[{name!r}]"
            if pd.api.types.is_scalar(value):
                found[name] = value
            elif len(value) == 1:
                found[name] = next(iter(value))
            elif self.exog is None:
                found[name] = kept_rows(value, argument, self.record.rows())
            else:
                found[name] = groups.per_row(value, argument, self.exog, self.X.shape[0])
                found[name] = found[name].iloc[self.kept]
        return found

    @cached_property
    def members(self) -> list[Members]:
        return [self._members(rows) for rows in self.groups.members]

    def _members(self, rows: Ints) -> Members:
        if self.positions is None:
            equal = np.full(len(rows), 1 / len(rows))
            return Members(rows, equal, equal, None, self._nested)
        design, index = self.record.rows(), rows
        if self.exog is not None:
            index = rows[np.argsort(self.positions[rows])]
        # All the fit's rows need no copy.
        everything = self.exog is None and self.is_whole_fit
        positions = self.positions if everything else self.positions[index]
        if design.sample_weight is None:
            weights = shares = np.full(len(rows), 1 / len(rows))
        else:
            shares = design.sample_weight[positions] / design.sample_weight[positions].sum()
            weights = shares if design.counts is None else shares / design.counts[positions]
        return Members(
            slice(None) if everything else index, weights, shares, positions, self._nested
        )

    @cached_property
    def _sampling(self) -> Sampling | None:
        design, state = self.record.design, self.record.row_state
        if design is None or state is None:
            return None
        return Sampling(len(design.y), design.counts, state.covariance)

    @cached_property
    def _nested(self) -> NestedEffects | None:
        terms = self.record.estimate.terms
        if not terms.sizes or self._sampling is None:
            return None
        return NestedEffects(terms.levels(self.record.rows().X), self._sampling) or None

    def means(self, X: Matrix, members: Members, *, own: bool) -> Means:
        """For a group, given all the complete rows. See ``Record.means`` for ``own``."""
        if self.record.design is None:
            return Means(self.record.estimate, X[members.rows])
        if not own or members.positions is None:
            return self.record.means(X[members.rows])
        if isinstance(members.rows, slice):
            return self.record.means(X, own=True)
        return self._whole.within(X.take(members.rows, axis=0), members.positions)

    @cached_property
    def _whole(self) -> Means:
        return self.record.means(own=True)

    def levels(self) -> tuple[list[Average], Floats]:
        """Each group's average of the mean, and its mean design row."""
        X, averages, centres = self.complete, [], []
        for group in self.members:
            means = self.means(X, group, own=False)
            averages.append(OverRows(means, group).level())
            centres.append(group.shares @ means.X)
        return averages, np.array(centres)

    def along(self, name: str, grid: pd.Series) -> tuple[list[list[Average]], Floats]:
        """The same for the fit's own rows, with a variable at each of these values in turn."""
        fitted, names = scenario.Scenario.of(self.record.rows()), self.record.schema.names
        entered = fitted.entered_by([name])[1]
        over = [OverRows(self.means(fitted.X, group, own=True), group) for group in self.members]
        averages: list[list[Average]] = [[] for _ in over]
        centres = np.array([[group.shares @ group.means.X] * len(grid) for group in over])
        for k, table in enumerate(fitted.columns_along(name, grid)):
            check_magnitude(table, tuple(names[j] for j in entered))
            if np.isnan(table).any():
                raise ValueError(f"the formula is undefined at {name} = {grid.iloc[k]}")
            for group, found, centre in zip(over, averages, centres, strict=True):
                own = group.own(table)
                found.append(group.level(entered, own))
                centre[k, entered] = own[0] if len(own) == 1 else group.shares @ own
        return averages, centres

    def covariance(self, averages: list[Average]) -> Floats | None:
        """None if the fit has no standard errors."""
        record = self.record
        if record.inference.cov is None or record.link_reason:
            return None
        return joint_covariance(averages, record.inference.cov, self._sampling)


def within_clusters(df: Any, averages: Sequence[Average | None]) -> Any:
    """``df``, lowered for averages of fixed effects that lie in few clusters."""
    limits = np.array([average.clusters - 1 if average else np.inf for average in averages])
    return df if df is None or (limits >= df).all() else np.minimum(df, np.maximum(limits, 1))
