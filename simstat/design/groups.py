"""Reading ``by``: the groups of rows for which effects and predictions are given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from simstat._types import Ints
from simstat.design import absorbed, build, columns, containers, encoders, threads
from simstat.design.dependence import kept_rows
from simstat.design.design import Design
from simstat.design.scenario import shown


@dataclass(frozen=True)
class Groups:
    #: Each group's rows. A row whose group is missing is in none.
    members: list[Ints]
    #: Each group's value of each column of ``by``, in sorted order. No columns without ``by``.
    keys: pd.DataFrame

    @classmethod
    def whole(cls, rows: int) -> Groups:
        return cls([np.arange(rows)], pd.DataFrame(index=range(1)))

    def labels(self) -> list[str]:
        """Distinct text for each group, such as ``region=north, union=True``."""
        found: list[str] = []
        for text in (shown, repr):
            parts = [[f"{k}={text(v)}" for v in column.tolist()] for k, column in self.keys.items()]
            found = [", ".join(part) for part in zip(*parts, strict=True)] or [""]
            if len(set(found)) == len(found):
                break
        return found

    def index(self) -> pd.Index | None:
        if not self.keys.shape[1]:
            return None
        several = self.keys.shape[1] > 1
        return pd.MultiIndex.from_frame(self.keys) if several else pd.Index(self.keys.iloc[:, 0])


@threads.one_at_a_time
def of_fit(design: Design, by: Any) -> Groups:
    """Among the fit's rows. Values may be given for those, or for all the rows of the data."""

    def read(way: Any) -> pd.Series:
        named = isinstance(way, str) and not _has(design.data, way)
        return _from_design(design, way) if named else kept_rows(way, "by", design)

    return _grouped(by, read, len(design.y), (len(design.y), len(design.input_labels)))


@threads.one_at_a_time
def of_new(data: Any, count: int, kept: Ints, by: Any) -> Groups:
    """Among the ``kept`` ones of the ``count`` rows of new ``data``."""
    return _grouped(by, lambda way: per_row(way, "by", data, count).iloc[kept], len(kept), (count,))


def per_row(values: Any, argument: str, data: Any, count: int) -> pd.Series:
    """A value for each of the ``count`` rows of new ``data``, or the column of it that is named."""
    if isinstance(values, str):
        frame = encoders.new_frame(data, (values,))
        return build.per_row(values, argument, frame)
    containers.shared_labels({argument: values, "exog": data})
    series = columns.as_series(values, argument)
    if len(series) != count:
        raise ValueError(f"{argument} has {len(series)} values for {count} rows")
    return series


def _has(table: Any, name: str) -> bool:
    return table is not None and name in containers.column_names(table)


def _from_design(design: Design, name: str) -> pd.Series:
    """A saved fit has lost the caller's table, but not the variables of the model."""
    if _has(design.variables, name):
        return design.variables[name]  # type: ignore[index]
    for term in design.schema.terms:
        if term.variables == (name,) and term.kind != "offset" and design.variables is None:
            column = design.X[:, list(term.columns[:1])]
            return pd.Series((column if isinstance(column, np.ndarray) else column.toarray())[:, 0])
    lost = "; a fit keeps only the model's variables once saved, so give its values"
    advice = lost if design.data is None and design.schema.formula else ""
    raise ValueError(f"by names {name!r}, which is not a column of the data{advice}")


def _ways(by: Any, lengths: tuple[int, ...]) -> list[tuple[Any, Any]]:
    """Each column of ``by``, after its name if it has one."""
    if isinstance(by, list | tuple):
        scalars = all(pd.api.types.is_scalar(way) for way in by)
        distinct_text = scalars and len({way for way in by if isinstance(way, str)}) == len(by)
        if not scalars or (distinct_text and len(by) not in lengths):
            return [pair for way in by for pair in _ways(way, lengths)]
    if isinstance(by, dict):
        return list(by.items())
    if isinstance(by, str):
        return [(by, by)]
    if np.ndim(by) == 2 and (frame := columns.as_frame(by)) is not None:
        labelled = isinstance(by, pd.DataFrame)
        return [(name, way if labelled else way.array) for name, way in frame.items()]
    if np.ndim(by) == 2:
        return [(None, way) for way in columns.unmasked(by).T]
    return [(getattr(by, "name", None), by)]


def _grouped(
    by: Any, read: Callable[[Any], pd.Series], rows: int, lengths: tuple[int, ...]
) -> Groups:
    if by is None:
        return Groups.whole(rows)
    ways = _ways(by, lengths)
    if not ways:
        raise ValueError("by must name at least one column")
    table = {}
    for k, (name, way) in enumerate(ways):
        unnamed = "group" if len(ways) == 1 else f"group{k + 1}"
        name = unnamed if name in (None, "") else str(name)
        if name in table:
            raise ValueError(f"by has {name!r} twice")
        table[name] = read(way).reset_index(drop=True)
    codes, levels = absorbed.joint_levels(list(table.values()))
    if not levels:
        raise ValueError("by is missing in every row")
    # NumPy sorts short integers in linear time. The rows that are in no group come first.
    order = np.argsort(codes.astype(np.min_scalar_type(-len(levels))), kind="stable")
    members = np.split(order, np.cumsum(np.bincount(codes + 1))[:-1])[1:]
    keys = pd.DataFrame(table).iloc[[group[0] for group in members]].reset_index(drop=True)
    return Groups(members, keys)
