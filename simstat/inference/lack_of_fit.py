"""Testing and sizing what a fit may have missed: curves, products, and a fall in the link."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from simstat._types import Floats, Ints
from simstat.inference import diagnostics
from simstat.inference.fitted import Fitted
from simstat.links import score_tests
from simstat.links.criterion import Curve
from simstat.links.data import Data
from simstat.links.score_tests import Gain
from simstat.sums import moments
from simstat.sums.rows import Block
from simstat.terms.spline import Spline

# A curve is tested by this many of its gentlest bends. They hold nearly all of a smooth departure,
# and each further one costs power.
_BENDS = 4
# A fall is measured on up to this many stretches of the index, which keep 95% of a parabola.
_STRETCHES, _ROWS_PER_STRETCH = 40, 15
# Rounding must not part rows that are tied at the end of a stretch.
_TIE = 1e-9


class Addition(NamedTuple):
    """A curve in one column of some values, or the products of two sets of their columns."""

    first: Ints
    second: Ints | None
    #: Whether it would be added after the link, and not to the index.
    outside: bool


def additions(fitted: Fitted, values: Floats, candidates: Sequence[Addition]) -> list[Gain]:
    """Test each candidate alone. The curves must come first.

    ``values`` has a row for each of the fit's rows, which are in memory.
    """
    rows, curve = fitted.sampled.rows.sample(), fitted.estimate.curve
    # In one chunk, a block's rows are positions in ``values``.
    data = replace(fitted.weighted, rows=fitted.weighted.rows.sample())
    weight = rows.sample_weight
    centre, cov = moments.covariance(values, weight)
    values = (values - centre) / np.sqrt(cov.diagonal())
    bends = int(np.clip(score_tests.restrictions_allowed(data), 1, _BENDS))
    splines, widths = [], []
    for first, second, _ in candidates:
        if second is None:
            spline = Spline.learn(first[0], "free", values[:, first[0]].copy(), weight, data.nobs)
            splines.append(replace(spline, table=spline.table[..., 1 : bends + 1].copy()))
        widths.append(splines[-1].table.shape[2] if second is None else len(first) * len(second))
    pairs = [
        pair for c in candidates if c.second is not None for pair in product(c.first, c.second)
    ]
    firsts, seconds = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
    inside = ~np.repeat([candidate.outside for candidate in candidates], widths)

    def added(block: Block, t: Floats) -> Floats:
        z, slope = values[block.rows], curve(t, slope=True)[:, None]
        curves = [spline.matrix(z[:, spline.columns]) for spline in splines]
        columns = np.hstack([*curves, score_tests.products(z, firsts, seconds)])
        np.multiply(columns, slope, out=columns, where=inside)
        # A shift of the index is no departure, and nor is what an error in a first stage leaves.
        regressors = [] if block.beyond.instruments is None else [block.beyond.instruments * slope]
        return np.hstack([slope, *regressors, columns])

    nuisance = 1 + (0 if rows.beyond.instruments is None else rows.beyond.instruments.shape[1])
    return score_tests.added_sets(data, curve, added, widths, nuisance)


def fall(fitted: Fitted) -> Gain:
    """What letting the link fall would gain."""
    curve = fitted.estimate.curve
    test = diagnostics.falling_link(fitted.sampled, curve)
    return Gain(test, np.nan if test.reason else _falling_share(fitted.weighted, curve))


def _falling_share(data: Data, curve: Curve) -> float:
    """Compare the working response's means along the index with their isotonic regression."""
    rows = data.rows.sample()
    t, (_, score, curvature) = curve.project(data, rows), curve.losses(data, rows)
    weight, own_weight = (
        np.ones(len(t)) if w is None else w for w in (rows.sample_weight, rows.weights)
    )
    count = int(np.clip(data.nobs // _ROWS_PER_STRETCH, 2, _STRETCHES))
    stretch = np.searchsorted(
        moments.quantiles(t, rows.counts, np.arange(1, count) / count), t - _TIE
    )
    parts = (curvature, curvature * curve(t) + score, own_weight * score**2)
    sums = np.array([np.bincount(stretch, weight * part) for part in parts])
    information, totals, variances = sums[:, sums[0] > 0]
    means = totals / information
    rising = isotonic_regression(means, weights=information)
    # Noise alone gains a stretch's variance for each one that is pooled with its neighbours.
    lengths = np.diff(rising.blocks)
    chance = np.repeat(1 - 1 / lengths, lengths) @ (variances / information)
    gain = information @ (means - rising.x) ** 2 - chance
    return score_tests.net_share(gain, weight @ score**2, information.sum(), weight.sum())
