"""Semiparametric least squares: moving the index and a monotone spline together."""

from __future__ import annotations

from typing import NamedTuple

from simstat._types import Floats
from simstat.links import basis, criterion
from simstat.links.criterion import Curvature, Curve, Predictors, Target
from simstat.links.evidence import fit_curve
from simstat.links.smoothing import smooth
from simstat.sums.sandwich import Covariance

#: Converged: the last step is under a thousandth of a standard error long.
TOLERANCE = 1e-6
# Knots and smoothing are chosen afresh while moving the index removes this share of the noise's
# variance, since both were chosen for the residuals as they stood.
_SETTLED_GAIN = 0.005
_MAX_ROUNDS = 10
# The tolerance, in squared standard errors, and the steps that show which optimum a start is near.
_EXPLORING = (1.0, 15)


class Refined(NamedTuple):
    curve: Curve
    #: With Huber's cutoff set from the residuals.
    target: Target
    #: The link's effective degrees of freedom.
    df: float
    loss: float
    dispersion: float
    iterations: int
    converged: bool


class Refinement(NamedTuple):
    """The rows to fit, and how."""

    predictors: Predictors
    target: Target
    #: The weight of the link's penalty; None if the data are to choose it.
    smoothing: float | None
    dependence: Covariance
    maxiter: int

    def refine(
        self, direction: Floats, link: Curve | None = None, tolerance: float = TOLERANCE
    ) -> Refined:
        """From this direction, alternate between choosing the link's form and descending."""
        predictors, target, steps = self.predictors, self.target, 0
        curvature = Curvature.GAUSS_NEWTON if link is None else Curvature.NEWTON
        rounds: list[Refined] = []
        for _ in range(_MAX_ROUNDS):
            index, index_df = predictors.index(direction), len(direction) - 1
            choices = (self.smoothing, self.dependence)
            fit = fit_curve(
                index, target, "spline", *choices, start=link, index_df=index_df, tolerance=1
            )
            target, budget = fit.target, max(self.maxiter - steps, 1)
            start = fit.curve._replace(direction=direction)
            found = criterion.descend(predictors, target, start, tolerance, budget, curvature)
            link, direction, steps = found.curve, found.curve.direction, steps + found.iterations
            now = Refined(
                link, target, fit.df, found.loss, found.dispersion, steps, found.converged
            )
            if rounds and _only_worse(now, rounds[-1]):
                break
            rounds.append(now)
            settled = 2 * found.gain < _SETTLED_GAIN * target.nobs * found.dispersion
            if settled or not found.converged:
                break
        return rounds[-1]

    def explore(self, direction: Floats) -> Refined:
        """Go most of the way to an optimum with REML's link, which bends more readily.

        Far from an optimum there is little evidence for a bend, and a straight link would lead
        every start back to the linear fit.
        """
        index = self.predictors.index(direction)
        knots, index_df = basis.for_index(index, self.target.counts), len(direction) - 1
        link, target, df = smooth(
            index, self.target, knots, self.smoothing, index_df=index_df, tolerance=1
        )
        link = link._replace(direction=direction)
        found = criterion.descend(self.predictors, target, link, *_EXPLORING)
        return Refined(found.curve, target, df, found.loss, found.dispersion, 0, found.converged)


def _only_worse(new: Refined, old: Refined) -> bool:
    """Whether new knots gave a link that is no simpler and fits worse, or no optimum at all."""
    comparable = new.target.family == old.target.family and new.df > old.df - 1
    return (comparable and new.loss > old.loss) or not new.converged
