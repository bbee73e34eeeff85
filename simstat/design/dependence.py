"""Reading ``cov_type`` and ``cov_kwds``, and matching clusters to the rows that were kept."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from simstat._checks import check_choice, check_count
from simstat._types import Ints
from simstat.design import columns
from simstat.design.build import per_row
from simstat.design.design import Design
from simstat.sums.sandwich import COV_TYPES, Covariance

_KEYWORDS = {
    "cluster": ("groups", "use_correction"),
    "HAC": ("maxlags", "use_correction"),
    "bootstrap": ("groups", "reps", "seed", "n_jobs", "progress"),
}


def read_covariance(
    design: Design, cov_type: str, cov_kwds: Mapping[str, Any] | None
) -> Covariance:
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
        options.setdefault("use_correction", False)
    groups = options.pop("groups", None)
    ways = [] if groups is None else _ways(groups)
    return Covariance(kind, tuple(_codes(way, design) for way in ways), **options)


def _ways(groups: Any) -> list[Any]:
    """Split two-way clusters, given as two names or two columns, into their ways."""
    if isinstance(groups, list | tuple) and len(groups) <= 2:
        return list(groups)
    if isinstance(groups, str) or np.ndim(groups) != 2:
        return [groups]
    frame = columns.as_frame(groups)
    ways = list(np.asarray(groups).T) if frame is None else [way for _, way in frame.items()]
    if len(ways) > 2:
        raise ValueError("groups can have at most two columns")
    return ways


def kept_rows(values: Any, argument: str, design: Design) -> pd.Series:
    """Per-row ``values``, given for all the caller's rows or for the kept ones only."""
    series = per_row(values, argument, design.data)
    labels = design.labels if len(series) == len(design.y) else design.input_labels
    if len(series) != len(labels):
        raise ValueError(f"{argument} has {len(series)} values for {len(labels)} rows")
    if (
        isinstance(values, pd.Series)
        and design.data is not None
        and not series.index.equals(labels)
    ):
        raise ValueError(f"{argument} and the data have different row labels (index)")
    return series if len(series) == len(design.y) else series.iloc[design.rows]


def _codes(way: Any, design: Design) -> Ints:
    codes, names = pd.factorize(kept_rows(way, "groups", design), sort=True)
    if (codes < 0).any():
        raise ValueError(f"groups is missing in row {design.labels[codes.argmin()]}")
    if len(names) < 2:
        raise ValueError("groups must have at least two clusters")
    return codes
