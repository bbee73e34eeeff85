"""Steps in the joint parameters that stand for another fit, which has knots of its own."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from simstat._types import Floats
from simstat.index.estimate import Estimate
from simstat.inference.delta import Slope, average_slope, rescaling
from simstat.inference.influence import Influence
from simstat.links import criterion
from simstat.links.criterion import Curve
from simstat.links.data import Data
from simstat.links.layout import Layout
from simstat.sums import moments
from simstat.sums.rows import Block, Sums

# A step stands for another fit's means unless it misses them by this multiple of their squared
# distance from the fit's own.
_LINEAR_ERROR = 4.0


def step_to(rival: Curve, curve: Curve, own: Slope | None, data: Data, layout: Layout) -> Floats:
    """The step in the joint parameters that, to first order, gives the rival's average slopes.

    A rival has knots and a scale of its own, so its parameters cannot simply be subtracted.
    """
    other = average_slope(data, rival, Layout.of(len(data.whitening.centre), 0, rival.basis.size))
    if own is None or other is None:
        return layout.join()
    turn = rival.direction * other.value / own.value - curve.direction
    # Turning the index also moves the link's level and average slope, and those are put back.
    step = layout.join(index=data.whitening.whitener @ turn, sd=turn @ curve.direction)
    if data.outside_whitening:
        step[layout.outside] = data.outside_whitening.whitener @ (rival.outside - curve.outside)
    stretch = layout.join(link=curve.coef)
    change = -(own.gradient @ step) / (own.gradient @ stretch)

    def moved(block: Block) -> Floats:
        t, shift = (data.whitening.project(block.X, v) for v in (curve.direction, turn))
        return curve(t, slope=True) * shift + change * curve(t)

    step[layout.link.start] = -data.mean(moved)
    return step + change * stretch


def reproducing(
    influence: Influence,
    estimate: Estimate,
    sampled: Data,
    slope: Slope | None,
    other: Curve,
    step: Floats,
) -> Floats | None:
    """The whitened change that best gives the other fit's means, unless ``step`` comes near them.

    Two fits can be far apart in their parameters and close in their means, as when a dummy moves
    its rows to where the link is level. The step between them then vastly overstates how the means
    differ. This one gives the other fit's average effects exactly, and its means as well as it can.
    """
    data, curve, layout = influence.data, influence.curve, influence.layout
    change = np.r_[np.linalg.lstsq(influence.to_terms, step[layout.terms], 0)[0], step[layout.link]]

    moves, family = influence.linearised.moves(change), data.family

    def compare(block: Block) -> tuple[Floats, Floats, Floats]:
        """The mean's slope, the gap to the other fit's mean, and the working value's move."""
        t, own, rise, _ = criterion.spline(data, curve, block).values()
        if (added := curve.added(block.beyond)) is not None:
            own += added
        theirs = other.working(other.project(data, block), block.beyond)
        return family.mean_slope(own), family.mean(theirs) - family.mean(own), moves(block, t, rise)

    def squares(block: Block) -> Sums:
        rate, gap, move = compare(block)
        return block.sample_weight @ gap**2, block.sample_weight @ (move * rate - gap) ** 2

    def scores(block: Block) -> Sums:
        (rate, gap, _), at = compare(block), influence.linearised(block)
        return (
            (block.sample_weight * at.curvature / np.maximum(rate, 1e-300) * gap) @ at.jacobian,
        )

    distance, error = data.total(squares, len(data.whitening.centre))
    if error <= _LINEAR_ERROR * distance:
        return None
    root, nearest = influence.root, data.total(scores, len(change))[0] @ influence.root
    if slope and (effects := list(_effects(estimate, sampled, slope, other, step))):
        gradients, targets = map(np.array, zip(*effects, strict=True))
        parts = [gradients[:, layout.terms] @ influence.to_terms, gradients[:, layout.link]]
        rates = np.hstack(parts) @ root
        sizes = np.linalg.norm(rates, axis=1) + 1e-300
        nearest += np.linalg.lstsq(rates / sizes[:, None], (targets - rates @ nearest) / sizes)[0]
    return root @ nearest


def _effects(
    estimate: Estimate, data: Data, slope: Slope, other: Curve, step: Floats
) -> Iterator[tuple[Floats, float]]:
    """For each straight column of the index, its effect's gradient and the other fit's excess."""
    rows, (centre, whitener), own = data.rows.sample(), data.whitening, estimate.curve
    weight = np.ones(len(rows.y)) if rows.sample_weight is None else rows.sample_weight
    continuous = rescaling(estimate.coef, slope.gradient)
    for j in estimate.free[estimate.free < len(estimate.terms.index.terms[0].columns)]:
        if not (values := moments.two_values(rows.X[:, j])):
            yield continuous[j], continuous[j] @ step
            continue
        gradient, excess = estimate.layout.join(), 0.0
        for sign, value in zip((-1, 1), values, strict=True):
            move = value - rows.X[:, j]
            theirs, t = (
                c.project(data, rows) + move * (whitener[j] @ c.direction) for c in (other, own)
            )
            working, mean = own.working(t, rows.beyond), data.family.mean
            excess += sign * weight @ (mean(other.working(theirs, rows.beyond)) - mean(working))
            by_working = sign * weight * data.family.mean_slope(working)
            by_index = by_working * own(t, slope=True)
            index = by_index @ rows.X - by_index.sum() * centre
            index[j] += by_index @ move
            gradient += estimate.layout.join(
                index=index, link=own.basis.weighted_sums(t, by_working)
            )
        yield gradient, excess
