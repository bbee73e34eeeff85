"""The check for variables that enter a formula through several columns.

Such a variable stands in for those columns, since they cannot move one at a time. They remain
as adjustments for every other predictor: a user's harmonics or knots may follow what the check's
own terms cannot.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from simstat._types import Bools, Floats, Ints
from simstat.directions.check import Check, run_check
from simstat.directions.linear import joint_moments
from simstat.directions.pilot import draw_pilot
from simstat.sums import moments
from simstat.sums.rows import Chunk, Moments, Rows, Sums, Threaded
from simstat.sums.sandwich import Covariance

# A slope is looked at again among this share of the rows at each end of a partner's range.
_END_SHARE = 0.2
# Quantiles come back from standardised values with less rounding than this, in deviations.
_ROUNDING = 1e-9
# A part of the rows is checked only if it has this many more than there are columns.
_MIN_SPARE_ROWS = 10


class Interaction(NamedTuple):
    #: The column of a number, or the columns of a factor.
    partner: list[int]
    #: The predictors whose slopes the formula lets vary with it.
    slopes: list[int]


@dataclass(frozen=True)
class Layout:
    """The columns: the predictors, any dummies of absorbed effects, and the formula's own."""

    shown: int
    #: How many take part in the linear fit: the predictors and the dummies.
    linear: int
    #: For each of the formula's own columns, the predictors that it is a function of.
    reads: list[tuple[int, ...]] = field(default_factory=list)
    interactions: list[Interaction] = field(default_factory=list)


@dataclass(frozen=True)
class _Changed:
    rows: Rows
    change: Callable[[Chunk], Chunk]

    def total(self, summarize: Callable[[Chunk], Sums]) -> Sums:
        return self.rows.total(partial(_after, self.change, summarize))


def _after(
    change: Callable[[Chunk], Chunk], summarize: Callable[[Chunk], Sums], chunk: Chunk
) -> Sums:
    return summarize(change(chunk))


def linear_rows(rows: Rows, layout: Layout) -> Rows:
    """The same rows with only the linear fit's columns."""
    if not layout.reads:
        return rows
    narrow = partial(_first_columns, layout.linear)
    return rows.map(narrow) if isinstance(rows, Chunk | Threaded) else _Changed(rows, narrow)


def _first_columns(count: int, chunk: Chunk) -> Chunk:
    return replace(chunk, X=chunk.X[:, :count])


def check_predictors(
    rows: Rows, layout: Layout, joint: Moments, kept: Ints, targets: Ints, covariance: Covariance
) -> Check:
    """Check ``targets``. ``joint`` and ``kept`` are the linear fit's moments and columns."""
    wide = rows.total(joint_moments)[0] if layout.reads else joint
    by_columns = defaultdict(list)
    for j in targets.tolist():
        free = (layout.linear + k for k, read in enumerate(layout.reads) if j not in read)
        by_columns[tuple(free)].append(j)
    check, shown = Check.empty(layout.shown), layout.shown
    for further, own in by_columns.items():
        columns = _independent(wide, np.append(kept, further).astype(np.intp)) if further else kept
        part = run_check(rows, wide, columns, np.array(own), covariance)
        part.tied[own] = np.where(part.tied[own] < shown, part.tied[own], own)
        for name in ("slope", "bse", "df", "rise", "fall", "tied", "terms"):
            getattr(check, name)[own] = getattr(part, name)[own]
        check = replace(check, limit=part.limit, trimmed=max(check.trimmed, part.trimmed))
    if layout.interactions:
        _add_reversals(check, linear_rows(rows, layout), layout, joint, kept, covariance)
    return check


def _independent(joint: Moments, columns: Ints) -> Ints:
    cov = joint.cov[np.ix_(columns, columns)]
    return columns[moments.independent_columns(joint.mean[columns], cov)[0]]


def _add_reversals(
    check: Check, rows: Rows, layout: Layout, joint: Moments, kept: Ints, covariance: Covariance
) -> None:
    """Count a slope's sign in any region of a partner's values as a rise or a fall.

    A monotone effect has the same direction wherever the other predictors stand.
    """
    pilot = draw_pilot(rows, joint, kept)
    tails: dict[int, list[tuple[float, float]]] = defaultdict(list)
    for partner, slopes in layout.interactions:
        slopes = [j for j in slopes if check.df[j] > 0]
        columns = np.intersect1d(partner, kept)
        if not (slopes and len(columns)):
            continue
        values = pilot.table[:, np.searchsorted(kept, columns)]
        if len(partner) > 1:
            regions = _levels(columns, values)
        else:
            regions = _ends(columns, values[:, 0], pilot.sums[:, 0])
        for region in regions:
            inside = _Changed(rows, partial(_within, joint, region))
            part = _check_region(inside, kept, slopes, covariance)
            for j in (j for j in slopes if part.df[j] >= 1):
                z = part.slope[j] / part.bse[j]
                tails[j].append((stdtr(part.df[j], -z), stdtr(part.df[j], z)))
    for j, found in tails.items():
        rise, fall = np.minimum(len(found) * np.min(found, axis=0), 1)
        check.rise[j], check.fall[j] = np.fmin(check.rise[j], rise), np.fmin(check.fall[j], fall)


class _Region(NamedTuple):
    """The rows whose standardised ``columns`` lie between these."""

    columns: Ints
    low: Floats | float
    high: Floats | float


def _levels(columns: Ints, values: Floats) -> Iterator[_Region]:
    for level in np.unique(values, axis=0):
        yield _Region(columns, level - _ROUNDING, level + _ROUNDING)


def _ends(columns: Ints, values: Floats, weights: Floats) -> Iterator[_Region]:
    low, high = moments.quantiles(values, weights, np.array([_END_SHARE, 1 - _END_SHARE]))
    # Where most rows share one value, an end is what lies beyond it.
    gap = _ROUNDING if low < high else -_ROUNDING
    yield _Region(columns, -np.inf, low + (gap if low > values.min() else _ROUNDING))
    yield _Region(columns, high - (gap if high < values.max() else _ROUNDING), np.inf)


def _within(joint: Moments, region: _Region, chunk: Chunk) -> Chunk:
    columns = region.columns
    values = (chunk.X[:, columns] - joint.mean[columns]) / np.sqrt(np.diag(joint.cov)[columns])
    inside: Bools = ((region.low <= values) & (values <= region.high)).all(axis=1)
    return chunk.take(inside)


def _check_region(rows: Rows, kept: Ints, slopes: list[int], covariance: Covariance) -> Check:
    joint, nobs, clusters = rows.total(_region_sums)
    nothing = Check.empty(max(slopes) + 1)
    if nobs < len(kept) + _MIN_SPARE_ROWS or any(len(way) < 2 for way in clusters.keys):
        return nothing
    columns = _independent(joint, kept)
    targets = np.intersect1d(slopes, columns)
    if not (len(targets) and moments.varies(joint.mean[-1], joint.cov[-1, -1])):
        return nothing
    return run_check(rows, joint, columns, targets, covariance)


def _region_sums(chunk: Chunk) -> Sums:
    return *joint_moments(chunk), chunk.meat(Covariance(), 0)
