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
from simstat._types import Floats, Ints
from simstat.design import build, columns, encoders
from simstat.design.dependence import read_covariance
from simstat.design.design import Design
from simstat.design.formula import FormulaEncoder, from_columns, parse
from simstat.directions.rows import Chunk, Sums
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
    #: A two-valued response's modelled level, and the numbers that stand for its two levels.
    coding: tuple[Any, float, float] | None = None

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

    def witnesses(self, part: pd.DataFrame) -> tuple[pd.DataFrame, int]:
        """A few rows that show every level and extreme in the partition, and its size."""
        part, response, _, _ = self.usable(part)
        if not len(part):
            return part, 0
        variables = self.right.read(part)[0]
        fitted = self.right.fit(variables)
        if fitted.encoder.transform_state:
            raise _partition_dependent(repr(next(iter(fitted.encoder.transform_state))))
        if self.missing == "raise" and not fitted.valid.all():
            raise ValueError("a term of the formula has a missing value, and missing='raise'")
        part, response, variables = (v[fitted.valid] for v in (part, response, variables))
        if not len(part):
            return part, 0
        numbers = variables.select_dtypes("number").fillna(0).to_numpy(np.float64)
        picks = [np.arange(min(len(part), _ORDINARY_WITNESSES))]
        picks += [
            find(table, axis=0) for table in (fitted.X, numbers) for find in (np.argmin, np.argmax)
        ]
        picks.append(np.flatnonzero(~response.duplicated())[:_ORDINARY_WITNESSES])
        for factor in self.right.factors:
            if factor.expr in fitted.encoder.levels:
                dummies = replace(self.right, terms=((factor,),)).fit(variables).X
                codes = dummies @ np.sqrt(np.arange(dummies.shape[1]) + np.pi)
                picks.append(np.unique(codes, return_index=True)[1])
        return part.iloc[np.unique(np.concatenate(picks))], len(part)

    def summarize(self, part: pd.DataFrame, summarize: Callable[[Chunk], Sums]) -> Sums | None:
        part, response, weights, counts = self.usable(part)
        if not len(part):
            return None
        X, defined = self.right.matrix(self.right.read(part)[0])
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
        return summarize(Chunk(y, X, weights, counts, groups))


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
        return sums[0].compute()


def read_partitions(
    endog: Any,
    exog: Any,
    formula: str | None,
    context: Mapping[str, Any],
    options: Mapping[str, Any],
    cov_type: str,
    cov_kwds: Mapping[str, Any] | None,
) -> tuple[Design, Partitions, Covariance]:
    """The witnesses' design, all the rows, and the covariance without its clusters.

    ``exog`` is the formula's data if there is a formula. ``options`` holds the weights and
    the rule for missing values.
    """
    check_choice("missing", options["missing"], ("drop", "raise"))
    if str(cov_type).lower() == "bootstrap":
        raise ValueError("cov_type='bootstrap' needs the data in memory; use 'HC3' or 'cluster'")
    exog = exog.to_frame() if isinstance(exog, dd.Series) else exog
    if not isinstance(exog, dd.DataFrame):
        raise TypeError("with Dask, exog or data must be a Dask DataFrame")
    meta = encoders.named_frame(exog._meta)
    attached: dict[str, Any] = {}

    def column(values: Any, argument: str) -> str:
        if isinstance(values, str):
            return encoders.select(meta, (values,)).columns[0]
        if not isinstance(values, dd.Series) or values.npartitions != exog.npartitions:
            raise ValueError(
                f"with Dask, {argument} must be a column's name or a Dask Series partitioned "
                "like the predictors"
            )
        name = argument
        while name in meta.columns or name in attached:
            name += "_"
        attached[name] = values
        return name

    if formula is None:
        left, right = from_columns((column(endog, "endog"),)), from_columns(tuple(meta.columns))
    else:
        left, right, _ = parse(formula, meta, context)
    keywords = dict(cov_kwds or {})
    groups = tuple(column(way, "groups") for way in _ways(keywords.get("groups")))
    weights, counts = (
        None if options[k] is None else column(options[k], k) for k in ("weights", "freq_weights")
    )
    # Whether text is a factor is for all the rows to say, not for one partition.
    text = tuple(
        name for name in right.variables if isinstance(meta.dtypes.get(name), pd.StringDtype)
    )
    reader = _Reader(
        left, replace(right, categorical=text), weights, counts, groups, options["missing"]
    )
    pieces = [source.to_delayed() for source in (exog, *attached.values())]
    parts = [
        dask.delayed(_assemble)(tuple(attached), *piece) for piece in zip(*pieces, strict=True)
    ]

    found = dask.compute(*(dask.delayed(reader.witnesses)(part) for part in parts))
    nobs = sum(size for _, size in found)
    sample = _stack([rows for rows, size in found if size] or [found[0][0]])
    for name in text:
        if not any(f.expr.startswith("C(") and name in f.variables for f in right.factors):
            columns.check_text_levels(sample[name].dropna().unique().tolist(), nobs, name)
        sample[name] = sample[name].astype("category")
    if formula is None:
        response = sample[left.variables[0]].rename(getattr(endog, "name", endog))
        design = build.from_arrays(response, sample[list(meta.columns)])
    else:
        design = build.from_formula(formula, sample, context=context)
    encoder = design.schema.encoder
    right = encoder if isinstance(encoder, FormulaEncoder) else from_columns(design.schema.names)
    _require_row_by_row(left, right, sample)

    levels = design.schema.levels
    coding = None if levels is None else (levels[1], design.y.min(), design.y.max())
    reader = replace(reader, right=right, coding=coding)
    return design, Partitions(parts, reader), _covariance(design, nobs, reader, cov_type, keywords)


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
    stand_in = replace(design, y=ones, counts=counts, input_labels=pd.RangeIndex(nobs))
    return replace(read_covariance(stand_in, cov_type, keywords), groups=())


def _assemble(names: tuple[str, ...], part: pd.DataFrame, *others: pd.Series) -> pd.DataFrame:
    for name, other in zip(names, others, strict=True):
        if not other.index.equals(part.index):
            raise ValueError(f"{name} and the predictors have different row labels (index)")
    return encoders.named_frame(part).assign(
        **{n: v.array for n, v in zip(names, others, strict=True)}
    )


def _stack(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate, keeping categoricals whose levels differ between partitions categorical."""
    sample = pd.concat(frames, ignore_index=True)
    lost = [
        name for name in frames[0].select_dtypes("category") if sample[name].dtype != "category"
    ]
    return sample.astype(dict.fromkeys(lost, "category"))


def _require_row_by_row(left: FormulaEncoder, right: FormulaEncoder, sample: pd.DataFrame) -> None:
    """Refuse an expression such as ``x - x.mean()``, which each partition would see differently."""
    sides: list[Callable[[pd.DataFrame], Any]] = [lambda frame: right.encode(frame)[0]]
    if not left.factors[0].is_column:
        sides.append(lambda frame: build.read_response(left, frame).to_numpy())
    half = len(sample) // 2
    for side in sides:
        apart = np.concatenate([side(sample.iloc[:half]), side(sample.iloc[half:])])
        if not np.allclose(apart, side(sample), rtol=1e-12, atol=0, equal_nan=True):
            raise _partition_dependent("a term")


def _partition_dependent(what: str) -> ValueError:
    return ValueError(
        f"formula: {what} depends on other rows, which a Dask partition cannot see; "
        "add it to the data as a column"
    )


def _read_weights(part: pd.DataFrame, name: str | None, argument: str) -> Floats | None:
    if name is None:
        return None
    values = columns.numbers(part[name], argument)
    columns.check_magnitude(values, (argument,))
    if (values < 0).any():
        raise ValueError(f"{argument} must not be negative")
    if argument == "freq_weights" and (np.nan_to_num(values) % 1).any():
        raise ValueError("freq_weights must be whole numbers; use weights for sampling weights")
    return values


def _cluster_keys(labels: pd.Series) -> Ints:
    """A 64-bit hash of each label, on which partitions agree without conferring."""
    if labels.isna().any():
        raise ValueError(f"groups is missing in row {labels.index[labels.isna()][0]}")
    codes, distinct = pd.factorize(labels)
    # As text, 7 and 7.0 must be one label: a partition with a gap holds integers as floats.
    text = pd.Index(np.asarray(distinct)).astype(str).str.removesuffix(".0")
    return pd.util.hash_array(text.to_numpy(object), categorize=False).view(np.intp)[codes]


def _join(*sums: Sums | None) -> Sums | None:
    present = [part for part in sums if part is not None]
    return (
        tuple(reduce(operator.add, items) for items in zip(*present, strict=True))
        if present
        else None
    )
