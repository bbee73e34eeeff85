"""The first pass, which counts the rows and keeps a few of them.

It keeps a sample, and *witnesses*: the rows with each column's extremes, and one for each level.
The ordinary design of all these fixes the columns, which every later pass reproduces. A row is
chosen by a hash of its values, so the choice is the same for any order or partition of the rows,
and for counts as for repeated rows.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from simstat._types import Bools, Floats, Ints
from simstat.design import column_types, columns, limits, text
from simstat.design.column_types import ColumnType
from simstat.design.dependence import check_time_order
from simstat.design.formula import FormulaEncoder
from simstat.design.operands import Operand
from simstat.directions.pilot import Pilot
from simstat.partitions.reading import Reader, Usable, cluster_keys
from simstat.sums.rows import Sums

# So many rows are witnesses whatever they hold. They show most columns to have over two values.
_ORDINARY_WITNESSES = 32


@dataclass(frozen=True)
class Drawn:
    """The ``size`` distinct rows with the smallest keys, and their counts; joined by ``+``."""

    size: int
    rows: pd.DataFrame
    keys: np.ndarray
    counts: Floats

    def at_most(self, size: int) -> Drawn:
        every = Pilot(size, self.keys, np.arange(len(self.keys))[:, None], self.counts[:, None])
        kept = every + Pilot(size, self.keys[:0], every.table[:0], every.sums[:0])
        return Drawn(size, self.rows.iloc[kept.table[:, 0]], kept.keys, kept.sums[:, 0])

    def take(self, rows: np.ndarray) -> Drawn:
        return Drawn(self.size, self.rows.iloc[rows], self.keys[rows], self.counts[rows])

    def beside(self, other: Drawn) -> Drawn:
        keys, counts = np.r_[self.keys, other.keys], np.r_[self.counts, other.counts]
        return Drawn(self.size, stack([self.rows, other.rows]), keys, counts)

    def __add__(self, other: Drawn) -> Drawn:
        return self.beside(other).at_most(self.size)


@dataclass(frozen=True)
class Found:
    """What some usable rows hold, joined by ``+``."""

    rows: int
    nobs: float
    total_weight: float
    weight_range: tuple[float, float]
    #: For each way of clustering, the clusters' keys in order.
    clusters: tuple[Ints, ...]
    #: The labels of each partition's first and last rows.
    ends: pd.Index
    witnesses: Drawn
    sample: Drawn

    def __add__(self, other: Found) -> Found:
        extremes = (*self.weight_range, *other.weight_range)
        return Found(
            self.rows + other.rows,
            self.nobs + other.nobs,
            self.total_weight + other.total_weight,
            (min(extremes), max(extremes)),
            tuple(map(np.union1d, self.clusters, other.clusters)),
            self.ends.append(other.ends),
            self.witnesses.beside(other.witnesses),
            self.sample + other.sample,
        )


def survey(reader: Reader, size: int, tried: int, lagged: bool, part: pd.DataFrame) -> Sums:
    """What a partition holds, and how many of its rows are incomplete, and of no weight.

    Terms that may read other rows are tried on ``tried`` of the rows alone.
    """
    usable = reader.usable(part)
    keep, numbers, labels = _columns(reader, part, usable, tried)
    if reader.missing == "raise" and (gaps := usable.wanted & ~keep).any():
        raise ValueError(f"row {part.index[gaps][0]} has a missing value, and missing='raise'")
    dropped = int((usable.wanted & ~keep).sum()), int((~usable.wanted).sum())
    if not keep.any():
        return None, *dropped
    weights, counts = (
        np.ones(keep.sum()) if v is None else v[keep] for v in (usable.weights, usable.counts)
    )
    part = part if keep.all() else part[keep]
    if lagged:
        check_time_order(part.index)
    hashed = [name for name in part.columns if name in (*reader.variables, reader.weights)]
    keys = pd.util.hash_pandas_object(part[hashed], index=False).to_numpy()
    every = Drawn(size, part, keys, counts)
    found = Found(
        len(part),
        counts.sum(),
        float(weights @ counts),
        (weights.min(), weights.max()),
        tuple(np.unique(cluster_keys(part[name])) for name in reader.groups),
        part.index[[0, -1]],
        every.take(_witnesses(keys, numbers, labels)),
        every.at_most(size),
    )
    return found, *dropped


def witnesses_among(reader: Reader, candidates: Drawn, tried: int) -> Drawn:
    """Of the partitions' witnesses, those that all the rows would have given in one piece."""
    keep, *shown = _columns(reader, candidates.rows, reader.usable(candidates.rows), tried)
    usable = candidates.take(np.flatnonzero(keep))
    return usable.take(_witnesses(usable.keys, *shown))


def _columns(
    reader: Reader, part: pd.DataFrame, usable: Usable, tried: int
) -> tuple[Bools, list[Any], list[Any]]:
    """Which rows can be used, and in those the numbers and the labels that need witnesses."""
    types = _text_types(reader.right, part)
    right = replace(reader.right, types=types)
    variables, complete = right.read(part)
    if not (keep := usable.complete & complete).any():
        return keep, [], []
    if not all(atom.is_column for atom in reader.left.atoms):
        _operands(reader.left, reader.left.read(part[keep])[0], tried)
    variables = variables if keep.all() else variables[keep].reset_index(drop=True)
    operands, valid = _operands(right, variables, tried)
    keep[keep] = valid
    rows = slice(None) if keep.all() else keep
    responses = [response[rows] for response in usable.responses]
    numbers = [column[valid] for _, column in variables.select_dtypes("number").items()]
    numbers += [y for y in responses if columns.is_plain_number(y.dtype)]
    if usable.trials is not None:
        numbers.append(columns.numbers(responses[0], "endog") / usable.trials[rows])
    labels = [part[name][rows] for name in types if right.uses(name) != {"inside", "text"}]
    labels += [y for y in responses if not columns.is_plain_number(y.dtype)]
    for name, operand in operands.items():
        if operand.coding or name not in variables:
            (labels if operand.coding else numbers).extend(operand.parts.values())
    return keep, numbers, labels


def _witnesses(keys: np.ndarray, numbers: list[Any], labels: list[Any]) -> Ints:
    """Wherever several rows would do, the one with the smallest key is taken."""
    if not len(order := np.argsort(keys)):
        return order
    picks: list[Any] = [first := order[:_ORDINARY_WITNESSES]]

    def distinct(values: Any, most: int) -> Ints:
        return order[~pd.Series(values).iloc[order].duplicated().to_numpy()][:most]

    for column in numbers:
        values = pd.Series(column, copy=False).to_numpy(np.float64, na_value=np.nan)
        for end in (np.fmin.reduce(values), np.fmax.reduce(values)):
            ties = np.flatnonzero(values == end)
            picks.append(ties[np.argsort(keys[ties])[:1]])
        if len(np.unique(values[first])) <= 2:
            picks.append(distinct(values, 3))
    # More levels than this are refused, unless they turn out to be numbers held as text.
    picks += [distinct(column, limits.MAX_COLUMNS + 2) for column in labels]
    return np.unique(np.concatenate(picks))


def _text_types(right: FormulaEncoder, part: pd.DataFrame) -> dict[str, ColumnType]:
    """Types to be going on with: whether text is numbers is for all the rows to say."""
    types = {}
    for name in right.variables:
        column, uses = column_types.standard(part[name], name), right.uses(name)
        if column_types.kind_of(column) == "text":
            computed = "inside" in uses and "text" not in uses
            numeric = computed and text.parse_numbers(column) is not None
            types[name] = ColumnType("float" if numeric else "text")
    return types


def _operands(
    side: FormulaEncoder, variables: pd.DataFrame, tried: int
) -> tuple[dict[str, Operand], Bools]:
    """A side's operands and where they are defined, if partitions can agree on them."""
    state = dict[str, Any]()
    operands, valid = side.operands(variables, state)
    for transform, learned in state.items():
        if learned:
            raise ValueError(
                f"formula: {transform} learns from other rows, which a Dask partition cannot "
                "see; add it to the data as a column"
            )
    side.check_row_by_row(variables, tried)
    return operands, valid


def stack(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate, keeping categoricals whose levels differ between partitions categorical."""
    rows = pd.concat(frames)
    lost = [name for name in frames[0].select_dtypes("category") if rows[name].dtype != "category"]
    return rows.astype(dict.fromkeys(lost, "category")) if lost else rows
