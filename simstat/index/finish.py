"""Taking the optimum of a large sample to that of all the rows, in few passes.

The sample leaves the criterion so nearly quadratic that the link's smoothing can be chosen while
Newton's method moves the index, in the same passes.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from simstat._types import Floats
from simstat.index.refine import Refined, Refinement
from simstat.links import basis, newton
from simstat.links.criterion import Curvature, Curve
from simstat.links.data import Data
from simstat.links.evidence import Evidence, choose_again
from simstat.links.penalties import TermEvidence
from simstat.links.smoothing import smooth
from simstat.sums.histogram import Bins
from simstat.sums.rows import Chunk

# A last Newton step of this many squared standard errors is taken without a pass to check it. The
# error that it leaves is about that over the root of the rows.
_TOLERANCE = 0.1
# A sample has found the index if the mean square of the angle by which it errs is below the first.
# Beyond the second, the link's form is chosen again for the index that all the rows give.
_FOUND, _NEAR = 0.5, 0.02
# The curves' smoothing is chosen again, at most this many times, while their df move by this much.
_CURVE_ROUNDS, _SETTLED_DF = 4, 0.3
# So many steps take no more passes than choosing the link's smoothing does.
_STEPS_MEANWHILE = 2


def found_by(sample: Data, fit: Refined) -> bool:
    """Whether a sample's fit is near enough to an optimum for all the rows."""
    return fit.converged and fit.squared_angle(sample) < _FOUND


def finish(refinement: Refinement, sample: Data, fit: Refined) -> Refined:
    data, sample = (replace(rows, family=fit.family) for rows in (refinement.data, sample))
    curve, straight = fit.curve, fit.curve.basis.size == 2
    along, other_df = curve.along(data), curve.slopes - 1 + fit.bends_df.sum()
    if not straight:
        knots = _knots(along, curve.link, refinement.kind)
        begun = smooth(curve.along(sample), knots, refinement.smoothing, start=curve.link)
        curve = curve.with_link(begun.curve)

    def link_smoothing() -> tuple[float, float]:
        if straight:
            return curve.smoothing, 2.0
        if refinement.smoothing is not None:
            return curve.smoothing, Evidence(along, curve.link, other_df).df(curve.smoothing)
        chosen = choose_again(along, curve.link, other_df, np.inf)
        return chosen.curve.smoothing, chosen.df

    def term_smoothing() -> tuple[Curve, Floats]:
        if curve.penalties:
            return _with_curves_smoothed(data, curve, refinement.maxiter)
        return curve if straight else _descend(data, curve, _STEPS_MEANWHILE).curve, np.zeros(0)

    (weight, link_df), (nearer, bends_df) = data.rows.together(link_smoothing, term_smoothing)
    last = _descend(data, nearer._replace(smoothing=weight), refinement.maxiter)
    ending = (last.loss, last.dispersion, fit.iterations + last.iterations, last.converged)
    found = Refined(last.curve, fit.family, link_df, bends_df, *ending)
    turn = found.curve.direction - fit.curve.direction
    near = last.converged and turn @ turn < _NEAR
    return found if near or straight else refinement.resume(found)


def _knots(along: Data, link: Curve, kind: str) -> basis.Basis:
    """The outer ones lie where the sample has no rows, so they are placed on a histogram of all."""
    bins = Bins.around(along.rows.sample().X)
    [histogram] = along.rows.total(lambda chunk: (bins.histogram(chunk.X, chunk.counts),))
    values, counts = histogram.values()
    knots = basis.for_index(rows := along.held(Chunk(0 * values, values, counts=counts)), kind)
    if not knots.monotone:
        return knots
    return basis.from_breaks(basis.follow_curve(knots.breaks, link.__call__, rows), kind)


def _descend(data: Data, curve: Curve, maxiter: int) -> newton.Descent:
    return newton.descend(data, curve, _TOLERANCE, maxiter, Curvature.NEWTON)


def _with_curves_smoothed(data: Data, curve: Curve, maxiter: int) -> tuple[Curve, Floats]:
    """With the penalties that all the rows call for, and the df that these leave the bends."""
    # The noise is measured near the optimum. Further off, the misfit of the outermost rows would
    # pass for it.
    curve = newton.approach(data, curve, maxiter)
    for _ in range(_CURVE_ROUNDS):
        evidence = TermEvidence(data, curve)
        chosen, df = evidence.chosen()
        step = newton.newton_step(chosen, evidence.local, Curvature.GAUSS_NEWTON)
        curve = newton.moved(chosen, step)
        if all(abs(own - evidence.df(j)) <= _SETTLED_DF for j, own in enumerate(df)):
            break
    return curve, df
