"""Describing the rows about a fit: the noise, and any row that dominates."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from simstat._core.columns import column_moments
from simstat._types import Floats
from simstat.index.estimate import Estimate
from simstat.index.weighting import noise_scale
from simstat.inference.means import Level
from simstat.links.criterion import Curve
from simstat.links.data import Data
from simstat.sums import moments
from simstat.sums.rows import Chunk, Moments

#: Noise quantiles are kept at these probabilities.
NOISE_LEVELS = np.linspace(0, 1, 401)
# However many parameters a fit has, its residuals are taken to keep this share of the noise.
_MIN_RESIDUAL_SHARE = 0.1
# A row dominates if it holds this share of a column's variation, among this many rows or more.
_DOMINANT_SHARE, _DOMINANT_ROWS = 0.5, 20


@dataclass(frozen=True)
class Noise:
    """The noise around the mean: a scale along the index, and the quantiles of what is left.

    That describes a Gaussian family, on the working scale. The others have only ``variance``.
    """

    log_scale: Curve | None
    quantiles: Floats | None
    #: (a, b) such that a response of mean m has the variance a m + b m², in its own units. For a
    #: share b is -a, and the variance is that of a row with the average number of trials.
    variance: tuple[float, float] | None = None


def describe_noise(data: Data, estimate: Estimate, level: Level, df: float) -> Noise:
    """``level`` is the mean at the rows of ``data``, and ``df`` what the fit spent on it."""
    link, units, rows = estimate.link, data.units, data.rows.sample()
    # Residuals are smaller than the noise by what the fit took out of them.
    kept = max(1 - df / data.nobs, _MIN_RESIDUAL_SHARE)
    residuals = (units.offset + units.spread * rows.y - level.values) / np.sqrt(kept)
    if not data.family.identity:
        return Noise(None, None, data.family.variance(level.values, residuals, rows.sample_weight))
    y = (units.offset - link.offset + units.spread * rows.y) / link.spread
    fitted = level.working if estimate.terms.beyond_link else estimate.curve(level.t)
    rows = Chunk((y - link.supported(fitted)) / np.sqrt(kept), level.t, rows.weights, rows.counts)
    log_scale = noise_scale(replace(data.held(rows), maybe_whitening=None, sizes=()))
    scaled = rows.y * np.exp(-log_scale(rows.X))
    return Noise(log_scale, moments.quantiles(scaled, rows.sample_weight, NOISE_LEVELS))


def dominant_rows(
    data: Data, predictors: int, joint: Moments | None = None
) -> list[tuple[int, int | None]]:
    """Rows that hold most of the variation in a column (its position) or in the response (None).

    If the rows are only a sample with the extremes, ``joint`` has the moments of y and X in all.
    """
    sample, found = data.rows.sample(), []
    if data.nobs < _DOMINANT_ROWS or not isinstance(sample.X, np.ndarray):
        return []
    weight = np.ones(len(sample.y)) if sample.sample_weight is None else sample.sample_weight
    for position, table in ((None, sample.y[:, None]), (0, sample.X[:, :predictors])):
        centre, variances, largest = column_moments(table, weight)
        total = weight.sum() * variances
        if joint is not None:
            variances = joint.cov.diagonal()[0 if position is None else 1 :][: len(total)]
            total = joint.total_weight * variances
        for j in np.flatnonzero(largest > _DOMINANT_SHARE * total):
            # A rare level of a dummy is not an outlier.
            if len(np.unique(table[:, j])) > 2:
                row = int(np.argmax(weight * (table[:, j] - centre[j]) ** 2))
                found.append((row, None if position is None else int(j)))
    return found
