"""The sign of an index whose link may fall. The mirror image of such a fit is the same fit."""

from __future__ import annotations

import numpy as np

from simstat.links import basis
from simstat.links.criterion import Curve
from simstat.links.data import Data
from simstat.sums.rows import Chunk, Moments, Sums

CONVENTION = (
    "The link may fall, so the index's sign is a convention: the link rises overall if a straight "
    "line explains half of it, and otherwise the first large coefficient is positive."
)


def mirrored(curve: Curve) -> Curve:
    heights = np.cumsum(curve.coef)[::-1]
    return curve._replace(
        basis=basis.from_breaks(-curve.basis.breaks[::-1], "free_spline"),
        coef=np.diff(heights, prepend=0),
        direction=-curve.direction,
    )


def oriented(data: Data, curve: Curve) -> Curve:
    """By ``CONVENTION``. A large coefficient is at least half the largest, on a common scale."""
    d = len(curve.direction)
    if any((p.constraints @ p.to_term[:, :d]).any() for p in curve.penalties):
        return curve

    def index_and_link(chunk: Chunk) -> Sums:
        t = curve.project(data, chunk)
        return (Moments.of(np.column_stack([t, curve(t)]), chunk.sample_weight),)

    cov = data.rows.total(index_and_link)[0].cov
    sign = cov[0, 1]
    if 2 * sign**2 < cov[0, 0] * cov[1, 1]:
        sizes = (data.whitening.whitener @ curve.direction)[
            data.whitening.kept
        ] * data.whitening.spread
        sign = sizes[np.argmax(np.abs(sizes) >= np.abs(sizes).max() / 2)]
    return curve if sign >= 0 else mirrored(curve)
