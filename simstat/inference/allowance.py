"""The error that lies in the fit's choices, which neither a sandwich nor a bootstrap sees.

A larger sample might show a bend that this one smoothed away, or prefer another optimum. Either
moves the index as well as the link.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simstat._core import dense
from simstat._types import Floats
from simstat.index.estimate import Estimate
from simstat.inference.delta import Slope
from simstat.inference.influence import Influence
from simstat.inference.rivals import reproducing, step_to
from simstat.links import newton
from simstat.links.criterion import Curvature, Curve, Quadratic
from simstat.links.data import Data
from simstat.links.evidence import MANY_ROWS, Evidence
from simstat.links.newton import REFIT
from simstat.links.penalties import TermEvidence, reweighted

# An alternative at this share of its squared distance lies just inside a 95% interval: one over
# 1.96 squared, with a margin because the rival's own position is uncertain.
_RIVAL_SHARE = 0.4
# A link is plausible if its deviance is within the first of the least, which is what Akaike
# charges for a parameter. The data hint at a bend if a straight line's is not within the second.
_PLAUSIBLE, _HINT = 2.0, 1.0
# A stiff link also holds the index near the linear fit. The penalty that this many times the rows
# would feel shows where the index is heading.
_MORE_ROWS = 4
# The share that counts of the squared distance to a rougher curve among the terms.
_ROUGHER_SHARE = 0.5


class Allowance(NamedTuple):
    """What smoothing and rival optima add to the joint parameters' mean squared error."""

    for_means: Floats
    for_coefficients: Floats


def allowance(
    influence: Influence,
    estimate: Estimate,
    sampled: Data,
    slope: Slope | None,
    evidence: TermEvidence | None,
    rougher: list[tuple[Curve, float]],
) -> Allowance:
    """``sampled`` is the rows without any variance weights, and ``slope`` their average slope."""
    curve, layout = influence.curve, influence.layout

    def joint(change: Floats) -> Floats:
        step = layout.join(link=change[curve.layout.link])
        step[layout.terms] = influence.to_terms @ change[curve.layout.terms]
        if evidence:
            step[layout.sd] = change[curve.layout.index] @ curve.direction
        return step

    def turned(other: Curve) -> bool:
        return evidence is not None and other.direction is not curve.direction

    # The penalties stand for a prior, under which they leave this bias.
    by_scores = influence.to_parameters[:, influence.score_layout.fitted]
    cov = influence.dispersion * by_scores @ dense.penalty_matrix(curve) @ by_scores.T
    for step in map(joint, _rougher_terms(evidence) if evidence else ()):
        cov += _ROUGHER_SHARE * np.outer(step, step)
    # The other fits, each with the share that counts of its step, and whether it may be far off.
    others = [
        (other, share, joint(other.parameters - curve.parameters), turned(other))
        for other, share in rougher
    ] + [
        (rival, _RIVAL_SHARE * standing, step_to(rival, curve, slope, sampled, layout), True)
        for rival, standing in estimate.rivals
    ]
    difference = np.zeros_like(cov)
    for other, share, step, far in others:
        cov += share * np.outer(step, step)
        change = reproducing(influence, estimate, sampled, slope, other, step) if far else None
        if change is not None:
            nearest = joint(change)
            difference += share * (np.outer(nearest, nearest) - np.outer(step, step))
    return Allowance(cov + difference, cov)


def rougher_links(
    data: Data, estimate: Estimate, local: Quadratic, exact: Quadratic
) -> Iterator[tuple[Curve, float]]:
    """Fits with a rougher link, each with the share of its squared distance that counts.

    The prior allows for nothing once a straight line is chosen, so the roughest plausible link is
    taken with the index held and with it free, each for half. A free index follows noise as well
    as real bends, and counts in full only where the data hint at one.
    """
    curve = estimate.curve
    if not estimate.chose_smoothing or curve.basis.size == 2:
        return
    # With many rows one Newton step reaches a rougher fit, which is a standard error or so away.
    quadratic = data.nobs > MANY_ROWS and estimate.method == "sls"
    index_df, of_link = (
        curve.slopes - 1 + data.absorbed_df,
        local.mapped(np.eye(len(local.score))[:, curve.layout.link]),
    )
    evidence = Evidence(curve.along(data), curve.link, index_df, local=of_link)
    if not len(evidence.information):
        return
    bends = evidence.bends(curve.link)
    penalty = min(bends.penalty(bends.variance_limits(_PLAUSIBLE)[1]), curve.smoothing)
    if quadratic:
        rough = curve.with_link(_stepped(curve.link, penalty, evidence.local))
    else:
        rough = curve.with_link(evidence.refit(penalty, REFIT[0]))
    yield rough, 0.5
    if estimate.method == "margin":
        yield rough, 0.5
        return
    hinted = bends.variance_limits(_HINT)[0] > 0
    penalty, share = (penalty / _MORE_ROWS, 1.0) if hinted else (penalty, 0.5)
    if quadratic:
        yield _stepped(curve, penalty, exact), share
    else:
        yield (
            newton.descend(data, curve._replace(smoothing=penalty), *REFIT, local=local).curve,
            share,
        )


def _stepped(curve: Curve, penalty: float, local: Quadratic) -> Curve:
    curve = curve._replace(smoothing=penalty)
    return newton.moved(curve, newton.newton_step(curve, local, Curvature.NEWTON))


def _rougher_terms(evidence: TermEvidence) -> Iterator[Floats]:
    """Likewise for each curve among the terms, the change to its roughest plausible form."""
    curve = evidence.curve
    own = evidence.optimum(curve)
    for j, penalty in enumerate(curve.penalties):
        if bends := evidence.bends(curve, j):
            rough = reweighted(curve, j, bends, _MORE_ROWS * bends.variance_limits(_PLAUSIBLE)[1])
            if rough.penalties[j].weights[0] < penalty.weights[0]:
                yield evidence.optimum(rough) - own
