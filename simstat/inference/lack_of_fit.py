"""Testing and sizing what a fit may have missed: curves, products, and a fall in the link."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from simstat._core.columns import column_moments
from simstat._types import Floats, Ints
from simstat.inference import diagnostics
from simstat.inference.fitted import Fitted
from simstat.links import score_tests
from simstat.links.added import Added, Recipe
from simstat.links.criterion import Curve
from simstat.links.data import Data
from simstat.links.score_tests import Gain
from simstat.sums import moments
from simstat.sums.rows import Block, Sums
from simstat.terms.spline import Spline

# A curve is tested by this many of its gentlest bends. They hold nearly all of a smooth departure,
# and each further one costs power.
_BENDS = 4
# A fall is measured on up to this many stretches of the index, which keep 95% of a parabola.
_STRETCHES, _ROWS_PER_STRETCH = 40, 15


class Addition(NamedTuple):
    """A curve in one column of some values, or the products of two sets of their columns."""

    first: Ints
    second: Ints | None
    #: Whether it would be added after the link, and not to the index.
    outside: bool


def additions(
    fitted: Fitted, read: Callable[[Any], Floats], positions: Ints, candidates: Sequence[Addition]
) -> list[Gain]:
    """Test each candidate alone. The curves must come first.

    ``read`` gives a matrix for a chunk's ``origin``. The values are its columns ``positions``.
    """
    curve = fitted.estimate.curve
    data = fitted.weighted.changed(lambda chunk: {"carried": read(chunk.origin)})
    rows, weight = data.rows.sample(), fitted.sampled.rows.sample().sample_weight
    assert rows.carried is not None
    centre, variance, _ = (part[positions] for part in column_moments(rows.carried, weight))
    spread = np.sqrt(variance)
    bends = int(np.clip(score_tests.restrictions_allowed(data), 1, _BENDS))
    curves, widths = [], []
    for first, second, _ in candidates:
        if second is None:
            values = (rows.carried[:, positions[j := first[0]]] - centre[j]) / spread[j]
            spline = Spline.learn(j, "free", values, weight, data.nobs)
            curves.append((j, spline.breaks, spline.table[..., 1 : bends + 1]))
        widths.append(curves[-1][2].shape[2] if second is None else len(first) * len(second))
    pairs = [
        pair for c in candidates if c.second is not None for pair in product(c.first, c.second)
    ]
    inside = ~np.repeat([candidate.outside for candidate in candidates], widths)

    def allowed_for(block: Block, t: Floats) -> Floats:
        """A shift of the index is no departure, nor is what an error in a first stage leaves."""
        slope, regressors = curve(t, slope=True)[:, None], block.beyond.instruments
        return slope if regressors is None else np.hstack([slope, regressors * slope])

    nuisance = 1 + (0 if rows.beyond.instruments is None else rows.beyond.instruments.shape[1])
    recipe = Recipe.of(positions, centre, spread, pairs, curves, inside)
    return score_tests.added_sets(data, curve, Added(widths, allowed_for, recipe, nuisance))


def fall(fitted: Fitted) -> Gain:
    """What letting the link fall would gain."""
    curve = fitted.estimate.curve
    test = diagnostics.falling_link(fitted.sampled, curve)
    return Gain(test, np.nan if test.reason else _falling_share(fitted.weighted, curve))


def _falling_share(data: Data, curve: Curve) -> float:
    """Compare the working response's means along the index with their isotonic regression."""
    rows = data.rows.sample()
    count = int(np.clip(data.nobs // _ROWS_PER_STRETCH, 2, _STRETCHES))
    cuts = moments.quantiles(curve.project(data, rows), rows.counts, np.arange(1, count) / count)

    def by_stretch(block: Block) -> Sums:
        t, weight = curve.project(data, block), block.sample_weight
        _, score, curvature = data.family.loss(block.y, curve.working(t, block.beyond))
        stretch = diagnostics.stretches(cuts, t)
        parts = (curvature, curvature * curve(t) + score, block.weights * score**2)
        sums = np.array([np.bincount(stretch, weight * part, count) for part in parts])
        return sums, weight @ score**2, weight.sum()

    sums, squares, weight = data.total(by_stretch)
    information, totals, variances = sums[:, sums[0] > 0]
    means = totals / information
    rising = isotonic_regression(means, weights=information)
    # Noise alone gains a stretch's variance for each one that is pooled with its neighbours.
    lengths = np.diff(rising.blocks)
    chance = np.repeat(1 - 1 / lengths, lengths) @ (variances / information)
    gain = information @ (means - rising.x) ** 2 - chance
    return score_tests.net_share(gain, squares, information.sum(), weight)
