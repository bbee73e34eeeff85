"""The points that the link and residual plots show."""

from __future__ import annotations

import numpy as np

from simstat import families
from simstat._types import Floats, Ints
from simstat.estimation.record import Record
from simstat.sums import moments
from simstat.sums.estimates import critical_value
from simstat.sums.sandwich import Meat


def response_label(record: Record) -> str:
    schema, link = record.schema, record.link
    if schema.levels and (link.offset, link.spread) == (0, 1):
        return f"P({schema.response} = {schema.modelled_level})"
    return schema.response


def link_points(record: Record) -> tuple[Floats, Floats, Floats | None]:
    """Each row's index, its response as the link alone would give it, and its weight in a bin.

    The index includes any first-stage residuals. Where something is added to the link, the response
    is a partial residual: the link plus the row's residual, carried over on the family's scale.
    """
    design = record.rows()
    if not record.estimate.terms.beyond_link:
        return record.fitted_index(), design.outcome, design.sample_weight
    means, link, family = record.means(own=True), record.link, families.named(record.link.family)
    index = link.origin + link.unit * (means.t + means.nodes[0][2])
    ratios = family.mean_slope(means.level.working) / family.mean_slope(link.working(index)[0])
    partial = link(index) + (design.outcome - means.level.values) / ratios
    # A row whose mean hardly responds says little about the link.
    return index, partial, ratios if design.sample_weight is None else ratios * design.sample_weight


def _bins(x: Floats, sample_weight: Floats | None) -> Ints:
    """Each row's bin, counted from zero. The bins have about equal weights, and none is empty."""
    count = int(np.clip(np.sqrt(len(x)) / 1.5, 3, 60))
    bins = np.searchsorted(moments.quantiles(x, sample_weight, np.arange(1, count) / count), x)
    return (np.cumsum(np.bincount(bins) > 0) - 1)[bins]


def bin_means(x: Floats, y: Floats, sample_weight: Floats | None) -> tuple[Floats, Floats]:
    bins = _bins(x, sample_weight)
    sample_weight = np.ones(len(x)) if sample_weight is None else sample_weight
    size, x_sum, y_sum = (np.bincount(bins, sample_weight * values) for values in (1, x, y))
    return x_sum / size, y_sum / size


def binned_errors(
    record: Record, x: Floats, y: Floats, alpha: float, *, of_residuals: bool
) -> tuple[Floats, Floats, Floats]:
    """For values in the fit's rows: :func:`bin_means`, and the half widths of their intervals.

    These follow the fit's weights and dependence, and take the fit itself as given.
    """
    design, state = record.rows(), record.row_state
    assert state is not None
    bins, (centres, means) = _bins(x, design.sample_weight), bin_means(x, y, design.sample_weight)
    counts = np.ones(len(x)) if design.counts is None else design.counts
    weights = np.ones(len(x)) if design.weights is None else design.weights
    weights = weights / np.bincount(bins, weights * counts)[bins]
    scores, meat = weights * (y - means[bins]), Meat(state.covariance, design.counts, len(means))
    for rows in moments.blocks(len(x), len(means)):
        meat.add(scores[rows, None] * (bins[rows, None] == np.arange(len(means))), rows)
    spare = np.maximum(np.bincount(bins, counts) - 1, 1)
    variances = np.maximum(meat.total(1).diagonal(), 0) * (spare + 1) / spare
    if of_residuals:
        # A bin without events would otherwise seem to have no noise.
        expected = _family_variance(record, design.outcome - y)
        variances = np.maximum(variances, np.bincount(bins, counts * weights**2 * expected))
    df = np.minimum(spare, record.inference.df or np.inf)
    return centres, means, critical_value(alpha, df) * np.sqrt(variances)


def _family_variance(record: Record, mean: Floats) -> Floats:
    """Of a response at each mean, as far as the family says; else zero."""
    link = record.link
    if families.named(link.family).identity:
        return np.zeros(len(mean))
    if record.schema.levels is not None:
        return (mean - link.offset) * (link.offset + link.spread - mean)
    noise = record.noise()
    linear, square = (noise and noise.variance) or (0, 0)
    return linear * mean + square * mean**2
