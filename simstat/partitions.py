"""Dask DataFrames, read one partition at a time.

A first pass collects a few *witness* rows from each partition: its extremes, and a row for each
level. The ordinary design of those rows fixes the columns, which every later pass reproduces.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from simstat._checks import check_choice
from simstat._types import Bools, Floats, Ints
from simstat.design import build, column_types, columns, encoders, joining, limits, text, threads
from simstat.design.column_types import ColumnType
from simstat.design.dependence import check_clusters, check_time_order, read_covariance
from simstat.design.design import Design
from simstat.design.formula import FormulaEncoder, from_columns
from simstat.design.operands import Operand
from simstat.design.parsing import read_formula
from simstat.design.rowwise import ROWS_TRIED
from simstat.estimation.direction_columns import Predictors, read_predictors
from simstat.estimation.directions import DirectionRows
from simstat.sums.rows import Chunk, Sums
from simstat.sums.sandwich import Covariance

_FAN_IN = 8
_ORDINARY_WITNESSES = 16


@dataclass(frozen=True)
class _Reader:
    """How to read a partition. Weights and groups are columns of it, named here."""

    left: FormulaEncoder
    right: FormulaEncoder
    weights: str | None
    freq_weights: str | None
    groups: tuple[str, ...]
    missing: str
    #: Whether the rows must be in time order.
    lagged: bool
    #: A two-valued response's modelled level, and the numbers that stand for its two levels.
    coding: tuple[Any, float, float] | None = None
    #: What the directions read from the design's rows, once its columns are known.
    predictors: Predictors | None = None

    def usable(self, part: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series, Any, Any]:
        """The complete rows of positive weight, their response, weights and counts."""
        response = build.read_response(self.left, part) if len(part) else pd.Series()
        weights = _read_weights(part, self.weights, "weights")
        counts = _read_weights(part, self.freq_weights, "freq_weights")
        complete = self.right.read(part)[1] & response.notna().to_numpy()
        wanted = np.ones(len(part), dtype=bool)
        for values in (weights, counts):
            if values is not None:
                complete &= ~np.isnan(values)
                wanted &= values != 0
        if self.missing == "raise" and (gaps := wanted & ~complete).any():
            raise ValueError(f"row {part.index[gaps][0]} has a missing value, and missing='raise'")
        keep = complete & wanted
        weights, counts = (None if v is None else v[keep] for v in (weights, counts))
        return part[keep], response[keep], weights, counts

    def witnesses(self, whole: pd.DataFrame, tried: int) -> tuple[pd.DataFrame, int]:
        """A few rows that show every level and extreme in the partition, and its size.

        Terms that may read other rows are tried on ``tried`` of the rows alone.
        """
        types = self._text_types(whole)
        reader = replace(self, right=replace(self.right, types=types))
        part, response, _, _ = reader.usable(whole)
        if not len(part):
            return part, 0
        if self.lagged:
            check_time_order(part.index)
        self.check_response(part, tried)
        variables, operands, valid = _operands(reader.right, part, tried)
        if self.missing == "raise" and not valid.all():
            raise ValueError("a term of the formula has a missing value, and missing='raise'")
        part, response, variables = (v[valid] for v in (part, response, variables))
        if not len(part):
            return part, 0
        numbers = [column for _, column in variables.select_dtypes("number").items()]
        labels = [part[name] for name in types if self.right.uses(name) != {"inside", "text"}]
        for operand in operands.values():
            (labels if operand.coding else numbers).extend(operand.parts.values())
        picks: list[Any] = [np.arange(min(len(part), _ORDINARY_WITNESSES)), [len(part) - 1]]
        for column in numbers:
            values = np.nan_to_num(np.asarray(column, np.float64), posinf=np.inf, neginf=-np.inf)
            picks.append([values.argmin(), values.argmax()])
        picks.append(np.flatnonzero(~response.duplicated())[:_ORDINARY_WITNESSES])
        # More levels than this are refused, unless they turn out to be numbers held as text.
        picks += [np.flatnonzero(~v.duplicated())[: limits.MAX_COLUMNS + 2] for v in labels]
        return part.iloc[np.unique(np.concatenate(picks))], len(part)

    def check_response(self, part: pd.DataFrame, tried: int) -> None:
        if len(part) and not self.left.atoms[0].is_column:
            _operands(self.left, part, tried)

    def _text_types(self, part: pd.DataFrame) -> dict[str, ColumnType]:
        """Types to be going on with: whether text is numbers is for all the rows to say."""
        types = {}
        for name in self.right.variables:
            column, uses = column_types.standard(part[name], name), self.right.uses(name)
            if column_types.kind_of(column) == "text":
                computed = "inside" in uses and "text" not in uses
                numeric = computed and text.parse_numbers(column) is not None
                types[name] = ColumnType("float" if numeric else "text")
        return types

    def summarize(self, part: pd.DataFrame, summarize: Callable[[Chunk], Sums]) -> Sums | None:
        part, response, weights, counts = self.usable(part)
        if not len(part):
            return None
        variables = self.right.read(part)[0]
        X, defined = self.right.matrix(variables)
        if not len(X):
            return None
        if self.coding is None:
            y = response.to_numpy(np.float64)[defined]
        else:
            level, low, high = self.coding
            y = np.where(response == level, high, low)[defined]
        columns.check_magnitude(y, self.left.variables[:1])
        weights, counts = (None if v is None else v[defined] for v in (weights, counts))
        groups = tuple(_cluster_keys(part[name][defined]) for name in self.groups)
        assert self.predictors is not None
        chunk = Chunk(y, X, weights, counts, groups)
        return summarize(self.predictors.read(chunk, variables[defined]))


@dataclass(frozen=True)
class Partitions:
    """Rows that are summed over by a Dask graph."""

    parts: list[Any]
    reader: _Reader

    def total(self, summarize: Callable[[Chunk], Sums]) -> Sums:
        # Wrapped once, the arguments are sent once and are not searched for Dask collections.
        shared = [dask.delayed(v, traverse=False) for v in (self.reader, summarize)]
        sums = [dask.delayed(_Reader.summarize)(shared[0], part, shared[1]) for part in self.parts]
        while len(sums) > 1:
            sums = [
                dask.delayed(_join)(*sums[i : i + _FAN_IN]) for i in range(0, len(sums), _FAN_IN)
            ]
        return threads.compute(sums[0])[0]


def read_partitions(
    endog: Any,
    exog: Any,
    formula: str | None,
    context: Mapping[str, Any],
    options: Mapping[str, Any],
    cov_type: str,
    cov_kwds: Mapping[str, Any] | None,
) -> tuple[Design, DirectionRows, Covariance]:
    """The witnesses' design, all the rows, and the covariance without its clusters.

    ``exog`` is the formula's data if there is a formula. ``options`` holds the weights and
    the rule for missing values.
    """
    check_choice("missing", options["missing"], ("drop", "raise"))
    if str(cov_type).lower() == "bootstrap":
        raise ValueError("cov_type='bootstrap' needs the data in memory; use 'HC3' or 'cluster'")
    exog = joining.as_dask_frame(exog)
    meta = encoders.named_frame(exog._meta)
    attached: dict[str, Any] = {}

    def column(values: Any, argument: str) -> str:
        if isinstance(values, str):
            return encoders.select(meta, (values,)).columns[0]
        name = joining.unused_name(argument, {*meta.columns, *attached})
        attached[name] = joining.check_series(values, argument)
        return name

    if formula is None:
        left, right = from_columns((column(endog, "endog"),)), from_columns(tuple(meta.columns))
    else:
        left, right, _, _ = read_formula(formula, meta, context)
        left = left.classified()
        encoders.select(meta, (*left.variables, *right.variables))
    keywords = dict(cov_kwds or {})
    groups = tuple(column(way, "groups") for way in _ways(keywords.get("groups")))
    weights, counts = (
        None if options[k] is None else column(options[k], k) for k in ("weights", "freq_weights")
    )
    lagged = str(cov_type).lower() == "hac"
    reader = _Reader(left, right, weights, counts, groups, options["missing"], lagged)
    read = [name for name in meta.columns if name in (*left.variables, *right.variables)]
    used = {*read, *groups, weights, counts}
    exog = exog[[label for label in exog.columns if str(label) in used]]
    parts = joining.join(exog, attached).to_delayed()

    shared, tried = dask.delayed(reader, traverse=False), ROWS_TRIED // len(parts) + 1
    found = threads.compute(
        *(dask.delayed(_Reader.witnesses)(shared, part, tried) for part in parts)
    )
    nobs = sum(size for _, size in found)
    frames = [rows for rows, size in found if size] or [found[0][0]]
    if lagged:
        check_time_order(frames[0].index.append([rows.index for rows in frames[1:]]))
    sample = _stack(frames)
    if formula is None:
        name = endog if isinstance(endog, str) else attached[left.variables[0]].name
        response = sample[left.variables[0]].rename(name)
        design = build.from_arrays(response, sample[read], sample_of=nobs)
    else:
        reader.check_response(sample, ROWS_TRIED)
        design = build.from_formula(formula, sample[read], context=context, sample_of=nobs)
    encoder = design.schema.encoder
    right = encoder if isinstance(encoder, FormulaEncoder) else from_columns(design.schema.names)

    levels = design.schema.levels
    coding = None if levels is None else (levels[1], design.y.min(), design.y.max())
    predictors = read_predictors(design, by_variable=True)
    reader = replace(reader, right=right, coding=coding, predictors=predictors)
    rows = DirectionRows(Partitions(parts, reader), predictors.layout())
    return design, rows, _covariance(design, nobs, reader, cov_type, keywords)


def _ways(groups: Any) -> list[Any]:
    if isinstance(groups, dd.DataFrame):
        groups = [groups[name] for name in groups.columns]
    ways = [] if groups is None else list(groups) if isinstance(groups, list | tuple) else [groups]
    if len(ways) > 2:
        raise ValueError("with Dask, groups must be one or two columns")
    return ways


def _covariance(
    design: Design, nobs: int, reader: _Reader, cov_type: str, keywords: dict[str, Any]
) -> Covariance:
    """Check the options as for data in memory, on a stand-in that holds no rows."""
    if reader.groups:
        nobs, keywords = 2, keywords | {"groups": [np.arange(2)] * len(reader.groups)}
    ones = np.broadcast_to(1.0, nobs)
    counts = None if reader.freq_weights is None else ones
    stand_in = replace(design, y=ones, counts=counts, input_labels=pd.RangeIndex(nobs), data=None)
    return replace(read_covariance(stand_in, cov_type, keywords), groups=())


def _stack(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate, keeping categoricals whose levels differ between partitions categorical."""
    sample = pd.concat(frames, ignore_index=True)
    lost = [
        name for name in frames[0].select_dtypes("category") if sample[name].dtype != "category"
    ]
    return sample.astype(dict.fromkeys(lost, "category"))


def _operands(
    side: FormulaEncoder, part: pd.DataFrame, tried: int
) -> tuple[pd.DataFrame, dict[str, Operand], Bools]:
    """A side's variables, its operands and where they are defined, if partitions agree on them."""
    variables, state = side.read(part)[0], dict[str, Any]()
    operands, valid = side.operands(variables, state)
    for transform, learned in state.items():
        if learned:
            raise ValueError(
                f"formula: {transform} learns from other rows, which a Dask partition cannot "
                "see; add it to the data as a column"
            )
    side.check_row_by_row(variables, tried)
    return variables, operands, valid


def _read_weights(part: pd.DataFrame, name: str | None, argument: str) -> Floats | None:
    return None if name is None else columns.read_weights(part[name], argument)


def _cluster_keys(labels: pd.Series) -> Ints:
    """A 64-bit hash of each label, on which partitions agree without conferring."""
    if labels.isna().any():
        raise ValueError(f"groups is missing in row {labels.index[labels.isna()][0]}")
    codes, distinct = pd.factorize(labels)
    check_clusters(distinct)
    # As text, 7 and 7.0 must be one label: a partition with a gap holds integers as floats.
    names = [
        str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in distinct.tolist()
    ]
    return pd.util.hash_array(np.array(names, object), categorize=False).view(np.intp)[codes]


def _join(*sums: Sums | None) -> Sums | None:
    present = [part for part in sums if part is not None]
    return (
        tuple(reduce(operator.add, items) for items in zip(*present, strict=True))
        if present
        else None
    )
