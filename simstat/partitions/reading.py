"""From a Dask DataFrame and a model's arguments to the design of any one partition."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd

from simstat._checks import check_choice
from simstat._types import Bools, Floats, Ints
from simstat.design import build, columns, encoders, joining, offsets
from simstat.design.containers import in_memory_only
from simstat.design.dependence import check_clusters
from simstat.design.design import Design, Schema
from simstat.design.formula import FormulaEncoder, from_columns
from simstat.design.parsing import read_model
from simstat.design.response import read_family


class Usable(NamedTuple):
    """What a partition holds for the model besides its predictors, with a value for every row."""

    #: The response, or the successes and the failures.
    responses: list[pd.Series]
    #: The weights include any trials.
    weights: Floats | None
    counts: Floats | None
    trials: Floats | None
    #: The rows that have a weight other than zero, and those of them that have all these values.
    wanted: Bools
    complete: Bools


@dataclass(frozen=True)
class Reader:
    """How to read a partition. Weights and groups are columns of it, named here."""

    left: FormulaEncoder
    right: FormulaEncoder
    weights: str | None
    freq_weights: str | None
    missing: str
    groups: tuple[str, ...] = ()
    #: Known once all the rows have been seen: the design's columns, the mean weight unless all are
    #: equal, the numbers that stand for a response's two levels, and each way's clusters.
    schema: Schema | None = None
    mean_weight: float | None = None
    coding: tuple[float, float] = (0.0, 1.0)
    clusters: tuple[Ints, ...] = ()

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys((*self.left.variables, *self.right.variables)))

    def usable(self, part: pd.DataFrame) -> Usable:
        sides = (replace(self.left, products=(term,)) for term in self.left.products)
        responses = [build.read_response(side, part) for side in sides]
        weights, counts = (
            None if name is None else columns.read_weights(part[name], argument)
            for name, argument in ((self.weights, "weights"), (self.freq_weights, "freq_weights"))
        )
        trials = None
        if len(responses) > 1:
            trials = np.abs([columns.numbers(one, "endog") for one in responses]).sum(axis=0)
            weights = trials if weights is None else weights * trials
        wanted, complete = np.ones(len(part), dtype=bool), responses[0].notna().to_numpy()
        for values in (weights, counts):
            if values is not None:
                wanted, complete = wanted & (values != 0), complete & ~np.isnan(values)
        return Usable(responses, weights, counts, trials, wanted, wanted & complete)

    def design(self, part: pd.DataFrame) -> tuple[Design, tuple[Ints, ...]] | None:
        """The partition's rows, if any are usable, and their clusters' codes among all."""
        assert self.schema is not None
        usable, variables = self.usable(part), None
        if isinstance(encoder := self.schema.encoder, FormulaEncoder):
            variables, complete = encoder.read(part)
            if not (keep := usable.complete & complete).any():
                return None
            X, defined = encoder.matrix(variables := _taken(variables, keep))
            variables, keep[keep] = _taken(variables, defined), defined
        else:
            X = columns.side_by_side([columns.numbers(part[n], n) for n in self.schema.names])
            keep = usable.complete & ~np.isnan(X @ np.ones(X.shape[1]))
            X = _taken(X, keep)
        if not keep.any():
            return None
        response, trials = _taken(usable.responses[0], keep), _taken(usable.trials, keep)
        if trials is not None:
            y = columns.numbers(response, "endog") / trials
        elif self.schema.levels is None:
            y = response.to_numpy(np.float64)
        else:
            y = np.where(response == self.schema.levels[1], *self.coding[::-1])
        groups = tuple(
            np.searchsorted(known, cluster_keys(_taken(part[name], keep)))
            for name, known in zip(self.groups, self.clusters, strict=True)
        )
        design = Design(
            self.schema,
            np.ascontiguousarray(y),
            np.ascontiguousarray(X),
            None if self.mean_weight is None else _taken(usable.weights, keep) / self.mean_weight,
            _taken(usable.counts, keep),
            input_labels=part.index,
            rows=np.flatnonzero(keep),
            n_missing=int((usable.wanted & ~keep).sum()),
            variables=variables,
            data=part,
            labelled=True,
            trials=trials,
        )
        return design, groups


def _taken(values: Any, keep: Bools) -> Any:
    return values if values is None or keep.all() else values[keep]


def cluster_keys(labels: pd.Series) -> Ints:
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


@dataclass(frozen=True)
class LazyModel:
    """A model's arguments, checked as far as they can be without reading a row."""

    frame: Any
    #: Dask Series that go with the frame, under the names that they get beside it.
    attached: dict[str, Any]
    reader: Reader
    formula: str | None
    #: The response's name if there is no formula, and otherwise the rest of what builds a design.
    options: dict[str, Any]

    @classmethod
    def read(
        cls,
        endog: Any,
        exog: Any,
        formula: str | None,
        context: Mapping[str, Any],
        *,
        family: Any = "auto",
        offset: Any = None,
        exposure: Any = None,
        weights: Any = None,
        freq_weights: Any = None,
        missing: str = "drop",
    ) -> LazyModel:
        """``exog`` is the formula's data if there is a formula."""
        check_choice("missing", missing, ("drop", "raise"))
        frame, attached = joining.as_dask_frame(exog), dict[str, Any]()
        meta = encoders.named_frame(frame._meta)
        if formula is None:
            response = _column(frame, attached, endog, "endog")
            left, right = from_columns((response,)), from_columns(tuple(meta.columns))
            options = {"name": attached[response].name if attached else response}
        else:
            if not isinstance(formula, str):
                raise in_memory_only("a formula that is not text")
            family = read_family(family)
            arguments = build.read_offsets(offset, exposure, family)
            for argument, values in arguments.items():
                if not isinstance(values, str):
                    raise ValueError(f"with Dask, {argument} must be a column's name")
            # The rows are read later, by when the caller's names may stand for other things.
            scope = {n: context[n] for n in re.findall(r"\w+", formula) if n in context}
            added = tuple(offsets.atom(*argument) for argument in arguments.items())
            left, right, *_ = read_model(formula, meta, scope, added)
            if right.terms_of("absorbed"):
                raise in_memory_only("a model with fixed effects")
            if right.terms_of("instrument"):
                raise in_memory_only("a model with instruments")
            left, options = left.classified(), {"context": scope, "family": family, **arguments}
            encoders.select(meta, (*left.variables, *right.variables))
        weights, freq_weights = (
            None if values is None else _column(frame, attached, values, argument)
            for values, argument in ((weights, "weights"), (freq_weights, "freq_weights"))
        )
        reader = Reader(left, right, weights, freq_weights, missing)
        return cls(frame, attached, reader, formula, options)

    def clustered(self, groups: Any) -> LazyModel:
        if isinstance(groups, dd.DataFrame):
            groups = [groups[name] for name in groups.columns]
        ways = [] if groups is None else groups if isinstance(groups, list | tuple) else [groups]
        if len(ways) > 2:
            raise ValueError("with Dask, groups must be one or two columns' names or Dask Series")
        attached = dict(self.attached)
        names = tuple(_column(self.frame, attached, way, "groups") for way in ways)
        return replace(self, attached=attached, reader=replace(self.reader, groups=names))

    def table(self, further: Sequence[str] = ()) -> Any:
        """One Dask DataFrame of the columns that are read, with these ``further`` ones."""
        reader = self.reader
        used = {*reader.variables, *reader.groups, reader.weights, reader.freq_weights, *further}
        labels = [label for label in self.frame.columns if str(label) in used]
        return joining.join(self.frame[labels], self.attached)

    def design(self, rows: pd.DataFrame, counts: Floats | None, sample_of: int) -> Design:
        """For rows of :meth:`table` that show every level in ``sample_of`` rows."""
        reader = self.reader
        read = [name for name in map(str, self.frame.columns) if name in reader.variables]
        given: dict[str, Any] = {"freq_weights": counts, "sample_of": sample_of}
        given["weights"] = None if reader.weights is None else rows[reader.weights].array
        if self.formula is not None:
            return build.from_formula(self.formula, rows[read], **given, **self.options)
        response = rows[reader.left.variables[0]].rename(self.options["name"])
        return build.from_arrays(response, rows[read], **given)


def _column(frame: Any, attached: dict[str, Any], values: Any, argument: str) -> str:
    """The name of the frame's column, or that under which a Dask Series is now ``attached``."""
    meta = encoders.named_frame(frame._meta)
    if isinstance(values, str):
        return encoders.select(meta, (values,)).columns[0]
    name = joining.unused_name(argument, {*meta.columns, *attached})
    attached[name] = joining.check_series(values, argument)
    return name
