"""Describing the rows about a fit: the noise, and any row that dominates."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from simstat._types import Floats
from simstat.index.estimate import Estimate
from simstat.index.weighting import noise_scale
from simstat.links.criterion import Curve
from simstat.links.data import Data
from simstat.sums import moments
from simstat.sums.rows import Chunk

#: Noise quantiles are kept at these probabilities.
NOISE_LEVELS = np.linspace(0, 1, 401)
# However many parameters a fit has, its residuals are taken to keep this share of the noise.
_MIN_RESIDUAL_SHARE = 0.1
# A row dominates if it holds this share of a column's variation, among this many rows or more.
_DOMINANT_SHARE, _DOMINANT_ROWS = 0.5, 20


@dataclass(frozen=True)
class Noise:
    """The noise around the link: a scale along the index, and the quantiles of what is left."""

    log_scale: Curve
    quantiles: Floats


def describe_noise(data: Data, estimate: Estimate) -> Noise:
    link, units = estimate.link, data.units
    # Residuals are smaller than the noise by what the fit took out of them.
    kept = max(1 - (estimate.rank - 1 + link.df) / data.nobs, _MIN_RESIDUAL_SHARE)

    def as_residuals(chunk: Chunk) -> dict[str, Any]:
        y = (units.offset - link.offset + units.spread * chunk.y) / link.spread
        return {"y": (y - link.supported(estimate.curve(chunk.X))) / np.sqrt(kept)}

    residuals = data.with_index(estimate.index).changed(as_residuals)
    log_scale, sample = noise_scale(residuals), residuals.rows.sample()
    scaled = sample.y * np.exp(-log_scale(sample.X))
    return Noise(log_scale, moments.quantiles(scaled, sample.sample_weight, NOISE_LEVELS))


def dominant_rows(data: Data) -> list[tuple[int, int | None]]:
    """Rows that hold most of the variation in a column (its position) or in the response (None)."""
    sample, found = data.rows.sample(), []
    if data.nobs < _DOMINANT_ROWS or not isinstance(sample.X, np.ndarray):
        return []
    weight = np.ones(len(sample.y)) if sample.sample_weight is None else sample.sample_weight
    for position, table in ((None, sample.y[:, None]), (0, sample.X)):
        centre = weight @ table / weight.sum()
        total, largest = np.zeros((2, len(centre)))
        for rows in moments.blocks(*table.shape):
            squares = (table[rows] - centre) ** 2
            total += weight[rows] @ squares
            np.maximum(largest, (squares * weight[rows, None]).max(axis=0), out=largest)
        for j in np.flatnonzero(largest > _DOMINANT_SHARE * total):
            # A rare level of a dummy is not an outlier.
            if len(np.unique(table[:, j])) > 2:
                row = int(np.argmax(weight * (table[:, j] - centre[j]) ** 2))
                found.append((row, None if position is None else int(j)))
    return found
