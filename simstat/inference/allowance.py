"""The error that lies in the fit's choices, which neither a sandwich nor a bootstrap sees.

A larger sample might show a bend that this one smoothed away, or prefer another optimum. Either
moves the index as well as the link.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from simstat._types import Floats
from simstat.index.estimate import Estimate
from simstat.inference.delta import Slope, average_slope
from simstat.inference.influence import Influence
from simstat.links import criterion
from simstat.links.criterion import REFIT, Curve
from simstat.links.data import Data
from simstat.links.evidence import Evidence
from simstat.links.layout import Layout
from simstat.sums.rows import Block

# An alternative at this share of its squared distance lies just inside a 95% interval: one over
# 1.96 squared, with a margin because the rival's own position is uncertain.
_RIVAL_SHARE = 0.4
# A link is plausible if its deviance is within the first of the least, which is what Akaike
# charges for a parameter. The data hint at a bend if a straight line's is not within the second.
_PLAUSIBLE, _HINT = 2.0, 1.0
# A stiff link also holds the index near the linear fit. The penalty that this many times the rows
# would feel shows where the index is heading.
_MORE_ROWS = 4


def allowance(influence: Influence, estimate: Estimate, sampled: Data) -> Floats:
    """What smoothing and rival optima add to the joint parameters' mean squared error.

    ``sampled`` is the rows without any variance weights.
    """
    whitener, curve = influence.data.whitening.whitener, influence.curve
    # The penalty stands for a prior, under which it leaves this bias.
    by_bends = influence.to_parameters[:, influence.score_layout.link]
    cov = influence.dispersion * curve.smoothing * by_bends @ curve.basis.penalty @ by_bends.T
    for other, share in _rougher(influence, estimate):
        turn = whitener @ (other.direction - curve.direction)
        step = influence.layout.join(index=turn, link=other.coef - curve.coef)
        cov += share * np.outer(step, step)
    slope = average_slope(sampled, curve) if estimate.rivals else None
    for rival, standing in estimate.rivals:
        step = _step_to(rival, curve, slope, sampled, influence.layout)
        cov += _RIVAL_SHARE * standing * np.outer(step, step)
    return cov


def _step_to(rival: Curve, curve: Curve, own: Slope | None, data: Data, layout: Layout) -> Floats:
    """The step in the joint parameters that, to first order, gives the rival's average effects.

    A rival has knots and a scale of its own, so its parameters cannot simply be subtracted.
    """
    other = average_slope(data, rival)
    if own is None or other is None:
        return layout.join()
    turn = rival.direction * other.value / own.value - curve.direction
    # Turning the index also moves the link's level and average slope, and those are put back.
    step = layout.join(index=data.whitening.whitener @ turn, sd=turn @ curve.direction)
    stretch = layout.join(link=curve.coef)
    change = -(own.gradient @ step) / (own.gradient @ stretch)

    def moved(block: Block) -> Floats:
        t, shift = (data.whitening.project(block.X, v) for v in (curve.direction, turn))
        return curve(t, slope=True) * shift + change * curve(t)

    step[layout.link.start] = -data.mean(moved)
    return step + change * stretch


def _rougher(influence: Influence, estimate: Estimate) -> Iterator[tuple[Curve, float]]:
    """Fits with a rougher link, each with the share of its squared distance that counts.

    The prior allows for nothing once a straight line is chosen, so the roughest plausible link is
    taken with the index held and with it free, each for half. A free index follows noise as well
    as real bends, and counts in full only where the data hint at one.
    """
    data, curve = influence.data, influence.curve
    if not estimate.chose_smoothing or curve.basis.size == 2:
        return
    evidence = Evidence(data.along(curve.direction), curve.link, len(curve.direction) - 1)
    if not len(evidence.information):
        return
    bends = evidence.bends(curve.link)
    penalty = min(bends.penalty(bends.variance_limits(_PLAUSIBLE)[1]), curve.smoothing)
    rough = evidence.refit(penalty, REFIT[0])._replace(direction=curve.direction)
    yield rough, 0.5
    if estimate.method == "margin":
        yield rough, 0.5
        return
    hinted = bends.variance_limits(_HINT)[0] > 0
    rough = rough._replace(smoothing=penalty / _MORE_ROWS if hinted else penalty)
    yield criterion.descend(data, rough, *REFIT).curve, 1.0 if hinted else 0.5
