"""Semiparametric least squares: moving the index, the other terms and the link together."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from simstat._types import Floats
from simstat.families.base import Family
from simstat.links import basis, criterion, newton
from simstat.links.criterion import Curvature, Curve, Quadratic
from simstat.links.data import Data
from simstat.links.evidence import fit_curve
from simstat.links.penalties import TermEvidence
from simstat.links.smoothing import Smoothed, smooth

#: Converged: the last step is under a thousandth of a standard error long.
TOLERANCE = 1e-6
#: Optima are told apart once a step is under this many squared standard errors long.
ROUGHLY = 0.5
# Knots and smoothing are chosen afresh while moving the index removes this share of the noise's
# variance, since both were chosen for the residuals as they stood.
_SETTLED_GAIN = 0.005
# So they are while a curve's degrees of freedom move by this much, at most this many times: a
# curve on the verge of bending can go to and fro. With a pilot, its choice counts as one of them.
_SETTLED_DF, _CURVE_ROUNDS = 0.3, 6
# The tolerance, in squared standard errors, and the steps that show which optimum a start is near.
_EXPLORING = (1.0, 15)
_NO_TERMS = Curve(basis.CONSTANT, np.zeros(1), 0.0)


class Refined(NamedTuple):
    curve: Curve
    #: With any cutoff set from the residuals.
    family: Family
    #: The effective degrees of freedom of the link, and of each penalised term's bends.
    link_df: float
    bends_df: Floats
    loss: float
    dispersion: float
    iterations: int
    converged: bool

    @property
    def df(self) -> float:
        return self.link_df + float(self.bends_df.sum())

    def squared_angle(self, data: Data) -> float:
        """Roughly the mean square of the angle by which its direction errs, if fitted to these."""
        local = criterion.sums(
            replace(data, family=self.family), self.curve, Curvature.GAUSS_NEWTON
        )
        d = len(self.curve.direction)
        information = local.hessian[:d, :d].trace() / d
        return self.curve.slopes * local.dispersion / information if information > 0 else np.inf


class Refinement(NamedTuple):
    """The rows to fit, and how."""

    data: Data
    #: The kind of the link's basis, and the weight of its penalty; None if the data are to choose.
    kind: str
    smoothing: float | None
    maxiter: int
    #: Where all but the direction and the link start.
    others: Curve = _NO_TERMS
    #: Whether the rows are a pilot sample, or resume the fits of one.
    piloted: bool = False

    def start(self, direction: Floats) -> Curve:
        return self.others._replace(direction=direction)

    def refine(self, curve: Curve, tolerance: float = TOLERANCE, *, warm: bool = False) -> Refined:
        """Alternate between choosing the curves' forms and descending.

        The link starts afresh unless the start is ``warm``.
        """
        curvature = Curvature.NEWTON if warm else Curvature.GAUSS_NEWTON
        rounds: list[Refined] = []
        known: tuple[Curvature, Quadratic | None]
        bends_df = np.zeros(len(curve.penalties))
        for _ in range(self.maxiter):
            fit = fit_curve(
                curve.along(self.data),
                self.kind,
                self.smoothing,
                start=curve.link if warm or rounds else None,
                index_df=self._other_df(curve) + bends_df.sum(),
                tolerance=newton.rough(self.data),
                on_evidence=self.piloted or bool(rounds),
            )
            curve, before, known = curve.with_link(fit.curve), bends_df, (curvature, None)
            if curve.penalties and len(rounds) < _CURVE_ROUNDS:
                evidence = TermEvidence(replace(self.data, family=fit.family), curve)
                curve, bends_df = evidence.chosen()
                known = (Curvature.GAUSS_NEWTON, evidence.local)
            steps = rounds[-1].iterations if rounds else 0
            limits = (tolerance, max(self.maxiter - steps, 1), *known)
            now, gain = self._descend(fit._replace(curve=curve), bends_df, limits, steps)
            if rounds and _only_worse(now, rounds[-1]):
                break
            rounds.append(now)
            curve, share = now.curve, 2 * gain / (self.data.nobs * now.dispersion)
            bending = not self.piloted and (np.abs(bends_df - before) > _SETTLED_DF).any()
            if not ((share >= _SETTLED_GAIN or bending) and now.converged):
                break
        return rounds[-1]

    def resume(self, fit: Refined) -> Refined:
        """Take a fit to other rows or weights on to its optimum for these."""
        effects = fit.curve.effects if len(fit.curve.effects) else self.others.effects
        curve = fit.curve._replace(effects=effects)
        if self.piloted:
            # Knots are to be placed, and noise measured, on the index that all the rows give.
            curve = newton.approach(replace(self.data, family=fit.family), curve, self.maxiter)
        return self.refine(curve, warm=True)

    def explore(self, direction: Floats) -> Refined:
        """Go most of the way to an optimum with REML's link, which bends more readily.

        Far from an optimum there is little evidence for a bend, and a straight link would lead
        every start back to the linear fit.
        """
        along = (curve := self.start(direction)).along(self.data)
        knots, index_df = basis.for_index(along, self.kind), self._other_df(curve)
        fit = smooth(
            along, knots, self.smoothing, index_df=index_df, tolerance=newton.rough(self.data)
        )
        fit = fit._replace(curve=curve.with_link(fit.curve))
        return self._descend(fit, np.zeros(len(curve.penalties)), _EXPLORING, 0)[0]

    def _other_df(self, curve: Curve) -> float:
        """The degrees of freedom that go into all but the link and the bends."""
        return curve.slopes - 1 + self.data.absorbed_df

    def _descend(
        self, fit: Smoothed, bends_df: Floats, limits: tuple[Any, ...], earlier_steps: int
    ) -> tuple[Refined, float]:
        found = newton.descend(replace(self.data, family=fit.family), fit.curve, *limits)
        ending = (found.loss, found.dispersion, earlier_steps + found.iterations, found.converged)
        return Refined(found.curve, fit.family, fit.df, bends_df, *ending), found.gain


def _only_worse(new: Refined, old: Refined) -> bool:
    """Whether new knots gave a fit that is no simpler and fits worse, or no optimum at all."""
    same_terms = (np.abs(new.bends_df - old.bends_df) <= _SETTLED_DF).all()
    comparable = new.family == old.family and new.df > old.df - 1 and same_terms
    return (comparable and new.loss > old.loss) or not new.converged
