"""Reading ``cov_type`` and ``cov_kwds``, and matching clusters to the rows that were kept."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from simstat._checks import check_choice, check_count
from simstat._types import Ints
from simstat.design import columns, containers, text
from simstat.design.design import Design
from simstat.design.rows import resolve
from simstat.sums.sandwich import COV_TYPES, Covariance

_KEYWORDS = {
    "cluster": ("groups", "use_correction"),
    "HAC": ("maxlags", "use_correction"),
    "bootstrap": ("groups", "reps", "seed", "n_jobs", "progress"),
}
# With fewer clusters than this, clustered errors are too noisy to be the default.
_CLUSTERS_BY_DEFAULT = 20
_TIME_KINDS = ("date", "datetime", "period", "timedelta")
# Text that starts with a year and a month sorts in time order.
_ISO_DATE = r"\d{4}-\d\d(-\d\d|$)"


def read_covariance(
    design: Design, cov_type: str | None, cov_kwds: Mapping[str, Any] | None
) -> Covariance:
    """The covariance that was asked for.

    None stands for HC3. With absorbed effects it stands for clusters by the first of them, or for
    HC1 if that has few levels.
    """
    if cov_type is None:
        cov_type, cov_kwds = _default(design, cov_kwds)
    kind = {name.lower(): name for name in COV_TYPES}.get(str(cov_type).lower(), cov_type)
    check_choice("cov_type", kind, COV_TYPES)
    options = dict(cov_kwds or {})
    allowed = _KEYWORDS.get(kind, ())
    if unknown := options.keys() - set(allowed):
        raise ValueError(
            f"cov_kwds has {min(unknown)!r}, but cov_type={kind!r} takes "
            f"{', '.join(allowed) or 'no keywords'}"
        )
    if kind in ("cluster", "HAC") and options.get(allowed[0]) is None:
        raise ValueError(f"cov_type={kind!r} needs cov_kwds={{{allowed[0]!r}: ...}}")
    for name, minimum in (("maxlags", 0), ("reps", 20), ("seed", 0)):
        if name in options:
            check_count(name, options[name], minimum)
    if kind == "HAC":
        if design.counts is not None:
            raise ValueError("cov_type='HAC' needs one row per period, so no freq_weights")
        if options["maxlags"] >= design.nobs:
            raise ValueError(f"maxlags must be less than the {design.nobs} rows used")
        check_time_order(design.labels)
        options.setdefault("use_correction", False)
    groups = options.pop("groups", None)
    ways = _ways(groups)
    check_labels({}, groups)
    return Covariance(kind, tuple(_codes(way, design) for way in ways), **options)


def _default(design: Design, cov_kwds: Mapping[str, Any] | None) -> tuple[str, dict[str, Any]]:
    first = next((term for term in design.schema.terms if term.kind == "absorbed"), None)
    keywords = dict(cov_kwds or {})
    if first is None:
        return "HC3", keywords
    if len(first.levels) < _CLUSTERS_BY_DEFAULT:
        return "HC1", keywords
    return "cluster", {"groups": first.name} | keywords


def check_time_order(labels: pd.Index) -> None:
    """Refuse lags between rows whose labels are times, and say that they are not neighbours.

    In a panel, each unit's rows must be in order. Backwards will do: the weights are symmetric.
    """
    levels = [labels.get_level_values(i) for i in range(labels.nlevels)]
    clocks = [(i, times) for i, level in enumerate(levels) if (times := _times(level)) is not None]
    if len(clocks) != 1 or _is_sorted(labels):
        return
    [(position, times)] = clocks
    units = [level for i, level in enumerate(levels) if i != position]
    parts = pd.Series(times).groupby(units, observed=True) if units else []
    if not (_is_sorted(times) or (units and all(_is_sorted(part) for _, part in parts))):
        raise ValueError(
            "cov_type='HAC' takes the rows as consecutive periods, but their labels are not in "
            "time order; sort the data with sort_index()"
        )


def _times(labels: pd.Index) -> pd.Index | None:
    if isinstance(labels, pd.CategoricalIndex):
        labels = labels.astype(labels.categories.dtype)
    kind = pd.api.types.infer_dtype(labels)
    if kind == "string" and labels.str.match(_ISO_DATE, na=False).all():
        return labels
    return labels if labels.dtype.kind in "mM" or kind in _TIME_KINDS else None


def _is_sorted(values: Any) -> bool:
    return bool(values.is_monotonic_increasing or values.is_monotonic_decreasing)


def _ways(groups: Any) -> list[Any]:
    """Split two-way clusters, given as two names or two columns, into their ways."""
    if groups is None:
        return []
    if isinstance(groups, list | tuple) and len(groups) <= 2:
        return list(groups)
    if isinstance(groups, str) or containers.held_by_dask(groups):
        return [groups]
    frame = columns.as_frame(groups)
    if frame is None:
        table = columns.unmasked(groups)
        ways = list(table.T) if table.ndim == 2 else [groups]
    else:
        labelled = isinstance(groups, pd.Series | pd.DataFrame)
        ways = [way if labelled else way.array for _, way in frame.items()]
    if len(ways) > 2:
        raise ValueError("groups can have at most two columns")
    return ways


def check_labels(inputs: dict[str, Any], groups: Any) -> None:
    """Refuse clusters and other ``inputs`` whose row labels differ from one another's."""
    ways = zip(("groups", "the second way of groups"), _ways(groups), strict=False)
    containers.shared_labels(inputs | dict(ways))


def kept_rows(values: Any, argument: str, design: Design) -> pd.Series:
    """Per-row ``values``, given for all the caller's rows or for the kept ones only."""
    values = resolve(values, argument, design.data)
    series = columns.as_series(values, argument)
    labels = design.labels if len(series) == len(design.y) else design.input_labels
    if len(series) != len(labels):
        raise ValueError(f"{argument} has {len(series)} values for {len(labels)} rows")
    if design.labelled or design.data is not None:
        containers.shared_labels({argument: values, "the data": pd.DataFrame(index=labels)})
    return series if len(series) == len(design.y) else series.iloc[design.rows]


def check_clusters(names: pd.Index) -> None:
    """Refuse clusters' names that may have been merged, or split by stray spaces."""
    columns.check_identifiers(np.asarray(names), "groups")
    if names.inferred_type == "string":
        text.check_spelling(names.tolist(), "groups", identifiers=True)


def _absorbed(way: Any, design: Design) -> Ints | None:
    """The codes of the absorbed term that ``way`` names, if it names one."""
    if isinstance(way, str):
        for term in design.schema.terms:
            if term.kind == "absorbed" and term.name in (way, re.sub(r"\s*[:^]\s*", ":", way)):
                return design.X[:, term.columns[0]].astype(np.intp)
    return None


def _codes(way: Any, design: Design) -> Ints:
    if (codes := _absorbed(way, design)) is None:
        codes, names = pd.factorize(kept_rows(way, "groups", design), sort=True)
    else:
        names = pd.RangeIndex(codes.max() + 1)
    if (codes < 0).any():
        raise ValueError(f"groups is missing in row {design.labels[codes.argmin()]}")
    if len(names) < 2:
        raise ValueError("groups must have at least two clusters")
    check_clusters(names)
    return codes
