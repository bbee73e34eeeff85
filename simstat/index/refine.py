"""Semiparametric least squares: moving the index and a monotone spline together."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from simstat._types import Floats
from simstat.families.base import Family
from simstat.links import basis, criterion
from simstat.links.criterion import Curvature, Curve
from simstat.links.data import Data
from simstat.links.evidence import fit_curve
from simstat.links.smoothing import Smoothed, smooth

#: Converged: the last step is under a thousandth of a standard error long.
TOLERANCE = 1e-6
# Knots and smoothing are chosen afresh while moving the index removes this share of the noise's
# variance, since both were chosen for the residuals as they stood.
_SETTLED_GAIN = 0.005
# The tolerance, in squared standard errors, and the steps that show which optimum a start is near.
_EXPLORING = (1.0, 15)


class Refined(NamedTuple):
    curve: Curve
    #: With any cutoff set from the residuals.
    family: Family
    #: The link's effective degrees of freedom.
    df: float
    loss: float
    dispersion: float
    iterations: int
    converged: bool


class Refinement(NamedTuple):
    """The rows to fit, and how."""

    data: Data
    #: The weight of the link's penalty; None if the data are to choose it.
    smoothing: float | None
    maxiter: int

    def refine(
        self, direction: Floats, link: Curve | None = None, tolerance: float = TOLERANCE
    ) -> Refined:
        """From this direction, alternate between choosing the link's form and descending."""
        curvature = Curvature.GAUSS_NEWTON if link is None else Curvature.NEWTON
        rounds: list[Refined] = []
        for _ in range(self.maxiter):
            along, index_df = self.data.along(direction), len(direction) - 1
            fit = fit_curve(
                along, "spline", self.smoothing, start=link, index_df=index_df, tolerance=1
            )
            steps = rounds[-1].iterations if rounds else 0
            limits = (tolerance, max(self.maxiter - steps, 1), curvature)
            now, gain = self._descend(fit, direction, limits, steps)
            if rounds and _only_worse(now, rounds[-1]):
                break
            rounds.append(now)
            link, direction = now.curve, now.curve.direction
            if 2 * gain < _SETTLED_GAIN * self.data.nobs * now.dispersion or not now.converged:
                break
        return rounds[-1]

    def resume(self, fit: Refined) -> Refined:
        """Take a fit to other rows or weights on to its optimum for these."""
        return self.refine(fit.curve.direction, fit.curve)

    def explore(self, direction: Floats) -> Refined:
        """Go most of the way to an optimum with REML's link, which bends more readily.

        Far from an optimum there is little evidence for a bend, and a straight link would lead
        every start back to the linear fit.
        """
        along, index_df = self.data.along(direction), len(direction) - 1
        fit = smooth(along, basis.for_index(along), self.smoothing, index_df=index_df, tolerance=1)
        return self._descend(fit, direction, _EXPLORING, 0)[0]

    def _descend(
        self, fit: Smoothed, direction: Floats, limits: tuple[Any, ...], earlier_steps: int
    ) -> tuple[Refined, float]:
        data, start = replace(self.data, family=fit.family), fit.curve._replace(direction=direction)
        found = criterion.descend(data, start, *limits)
        ending = (found.loss, found.dispersion, earlier_steps + found.iterations, found.converged)
        return Refined(found.curve, fit.family, fit.df, *ending), found.gain


def _only_worse(new: Refined, old: Refined) -> bool:
    """Whether new knots gave a link that is no simpler and fits worse, or no optimum at all."""
    comparable = new.family == old.family and new.df > old.df - 1
    return (comparable and new.loss > old.loss) or not new.converged
