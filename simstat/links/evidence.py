"""Fitting a link that bends only as far as the data give evidence for it.

REML takes every row to be equally noisy, so it bends the link to a few noisy rows. Here each bend
has a noise variance of its own, from the sandwich. The penalty is read as a prior under which the
bends share one variance: the least that the data allow is taken, and then the penalty with the
least expected loss under it.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from simstat._core import dense, passes
from simstat._types import Floats
from simstat.links import basis, criterion, newton, smoothing
from simstat.links.criterion import Curvature, Curve, Quadratic
from simstat.links.data import Data
from simstat.links.smoothing import Smoothed, Spectrum
from simstat.sums.rows import Block, Sums
from simstat.sums.sandwich import Scores

# The link is the stiffest whose deviance is within this much of the least. A straight link is then
# bent in about one sample in twenty-five.
_EVIDENCE = 3.0
#: A penalty this many times the greatest information leaves a straight line.
STRAIGHT = 1e5
# A bend must improve the fit even without this many rows, those that it suits best. A moving index
# can single out an outlier or two, which the link then fits exactly.
_FAVOURITES = 4
# The noise is measured again until the degrees of freedom move by less than this.
_SETTLED_DF, _MAX_ROUNDS = 0.1, 10
#: With more rows than this, the criterion is close to quadratic over many standard errors. The
#: noise has then settled once the degrees of freedom move by less than the second, since each move
#: is a small part of the one before.
MANY_ROWS, _SETTLED_WITH_MANY = 50_000, 0.3
# Knots are placed again, at most this many times, while the link proves much steeper than before.
_MAX_PLACINGS = 4


class Bends(NamedTuple):
    """The loss near a curve, in coordinates where the roughness is the sum of squares."""

    #: Each bend's curvature in the loss, its unpenalised estimate, and that estimate's variance.
    information: Floats
    estimate: Floats
    noise: Floats

    def variance_limits(self, slack: float) -> tuple[float, float]:
        """The range of the bends' variance whose deviance is within ``slack`` of the least."""
        return dense.variance_limits(self.estimate, self.noise, slack)

    def penalty(self, variance: float) -> float:
        """The weight of the penalty with the least expected loss, if bends have this variance."""
        if not variance:
            return STRAIGHT * self.information.max()
        return dense.best_penalty(self.information, self.noise, variance)


def noise_of(information: Floats, variances: Iterable[Floats]) -> Floats:
    """The bends' noise. Few clusters give a rough estimate, so dependence may only add to it."""
    return reduce(np.maximum, variances, criterion.MIN_DISPERSION / information)


def variances_of(combinations: Floats, cov: Floats) -> Floats:
    return np.vecdot(combinations.T @ cov, combinations.T)


class Evidence:
    """What the rows say about a curve's bends. Only their noise depends on the curve."""

    def __init__(
        self,
        data: Data,
        curve: Curve,
        index_df: float,
        earlier: Spectrum | None = None,
        local: Quadratic | None = None,
    ) -> None:
        """``index_df`` is the degrees of freedom that went into the index.

        ``local`` is Gauss-Newton's sums at the curve, if they are known.
        """
        self.data, self.curve, self.index_df = data, curve, index_df
        self.local = local or criterion.sums(data, curve, Curvature.GAUSS_NEWTON)
        gram = smoothing.mean_curvature(self.local, data, curve)
        self.gram, unit, ratios, vectors = Spectrum.of(gram, curve.basis, earlier)
        # A bend that no row feels has no estimate.
        felt = slice(ratios.searchsorted(criterion.SINGULAR, "right"), None)
        self.information = unit * ratios[felt]
        self.to_bends = vectors[:, felt] * (unit**0.5 / self.information)
        self.estimate = (self.local.score + self.gram @ curve.coef) @ self.to_bends

    def bends(self, curve: Curve) -> Bends:
        """With the noise that the residuals from ``curve`` show."""
        noise = noise_of(self.information, self._variances(curve))
        noise *= self.data.nobs / max(self.data.nobs - self.index_df - self.df(curve.smoothing), 1)
        return Bends(self.information, self.estimate, noise)

    def df(self, penalty: float) -> float:
        return 2 + dense.effective_df(self.information, penalty)

    def refit(self, penalty: float, tolerance: float) -> Curve:
        curve = Curve(self.curve.basis, self.curve.coef, penalty, *self.curve[3:])
        if not self.data.family.quadratic:
            limits = (tolerance, smoothing.MAX_STEPS)
            return newton.descend(self.data, curve, *limits, local=self.local).curve
        return newton.moved(curve, newton.newton_step(curve, self.local, Curvature.GAUSS_NEWTON))

    def settle(
        self, curve: Curve, tolerance: float, enough: float = np.inf, settled: float = _SETTLED_DF
    ) -> Curve:
        """Alternate between measuring the noise and choosing the penalty, up to ``enough`` df."""
        for _ in range(_MAX_ROUNDS):
            bends, before = self.bends(curve), self.df(curve.smoothing)
            curve = self.refit(bends.penalty(bends.variance_limits(_EVIDENCE)[0]), tolerance)
            # A two-valued response's noise does not depend on the residuals.
            known = self.data.family.two_valued and not self.data.dependence.dependent
            df = self.df(curve.smoothing)
            if known or abs(df - before) < settled or df > enough:
                break
        return curve

    def _variances(self, curve: Curve) -> list[Floats]:
        """The bends', if the rows are independent and, if they are not, under their dependence."""
        data, plan, found = self.data, self.data.dependence, []
        if data.family.two_valued:
            # The variance is known, which matters where events are too few to show it.
            found = [data.known_dispersion / self.information]
        elif not (data.sizes or plan.dependent):
            meat = criterion.sums(data, curve, Curvature.SQUARED_SCORES).hessian
            found = [variances_of(self.to_bends, meat)]
        if found and not plan.dependent:
            return found
        breaks, table = curve.basis.breaks, curve.basis.table @ self.to_bends

        def scores(block: Block) -> Sums:
            bends = passes.evaluate(breaks, table, block.X, False)
            if data.sizes:
                passes.add_from_levels(block.beyond.levels, -1, self._following, bends)
            score = curve.losses(data, block)[1] * block.weights
            return Scores(bends, score), 0 if found else (score**2 * block.counts) @ bends**2

        width = len(self.information)
        meat, independent = data.sandwich_sums(scores, width, replace(plan, use_correction=True))
        return [*(found or [independent]), *([meat.total(1).diagonal()] if plan.dependent else [])]

    @cached_property
    def _following(self) -> Floats:
        assert self.local.profile is not None
        return self.local.profile.following(self.to_bends)


def fit_curve(
    data: Data,
    kind: str,
    penalty: float | None,
    *,
    start: Curve | None = None,
    index_df: float = 0,
    tolerance: float = smoothing.TOLERANCE,
    on_evidence: bool = False,
) -> Smoothed:
    """Choose the knots and, unless it is given, the penalty, and fit the curve.

    ``on_evidence`` says that the ``start`` was itself chosen so. The other keywords are those of
    :func:`simstat.links.smoothing.smooth`.
    """
    knots = basis.for_index(data, kind)
    adaptive = knots.monotone and kind != "linear"
    chooses = penalty is None and knots.size > 2
    again = chooses and on_evidence and data.nobs > MANY_ROWS and not data.family.robust
    for attempt in range(_MAX_PLACINGS):
        if start is not None and adaptive:
            breaks = basis.follow_curve(knots.breaks, start.__call__, data)
            if len(breaks) > len(knots.breaks):
                knots = basis.from_breaks(breaks, kind)
            elif attempt:
                break
        if start is not None and again:
            begun = Curve(knots, smoothing.starting_coef(knots, data, start), start.smoothing)
            fit = choose_again(data, begun, index_df, tolerance)
        else:
            fit = smoothing.smooth(
                data, knots, penalty, start=start, index_df=index_df, tolerance=tolerance
            )
            fit = _on_evidence(data, fit, index_df, tolerance) if chooses else fit
        start, rises = fit.curve, np.diff(fit.curve(knots.breaks))
        if not adaptive or rises.max() <= 2 * basis.MAX_RISE * rises.sum():
            break
    return fit


def choose_again(data: Data, curve: Curve, index_df: float, tolerance: float) -> Smoothed:
    """For many rows, from a curve whose penalty was chosen on evidence in a sample of them.

    Such a curve neither hides the rows' noise nor counts a real bend as noise.
    """
    evidence = Evidence(data, curve, index_df)
    if len(evidence.information):
        curve = evidence.settle(curve, tolerance, settled=_SETTLED_WITH_MANY)
    return Smoothed(curve, data.family, evidence.df(curve.smoothing))


def _on_evidence(data: Data, fit: Smoothed, index_df: float, tolerance: float) -> Smoothed:
    """Choose the penalty again, with the noise taken from the residuals.

    A rough curve hides the noise of the rows that it bends to, and a straight line counts a real
    bend as noise. So the choice is made from both, and the rougher one must earn its place.
    """
    data = replace(data, family=fit.family)
    evidence = Evidence(data, fit.curve, index_df, fit.spectrum)
    if not len(evidence.information):
        return fit
    curve = evidence.settle(fit.curve, tolerance)
    df = evidence.df(curve.smoothing)
    if df > 2 + _SETTLED_DF and not data.family.two_valued:
        line = evidence.refit(STRAIGHT * evidence.information.max(), tolerance)
        stiff = evidence.settle(line, tolerance, df - _SETTLED_DF)
        extra = df - evidence.df(stiff.smoothing)
        if extra > _SETTLED_DF:

            def gains(block: Block) -> Sums:
                old, new = (c.losses(data, block)[0] for c in (stiff, curve))
                return (Gain.of(old - new, block),)

            if data.total(gains)[0].broad < extra * evidence.local.dispersion:
                curve, df = stiff, df - extra
    return Smoothed(curve, data.family, df)


@dataclass(frozen=True)
class Gain:
    """How much one fit lowers the loss from another, joined by ``+``."""

    total: float
    #: The gains of the few observations that gain most.
    greatest: Floats

    @classmethod
    def of(cls, gains: Floats, block: Block) -> Gain:
        gains = gains * block.weights
        top = np.argpartition(gains, -min(_FAVOURITES, len(gains)))[-_FAVOURITES:]
        copies = np.minimum(block.counts[top], _FAVOURITES).astype(np.intp)
        return cls(float(gains @ block.counts), gains[top].repeat(copies))

    def __add__(self, other: Gain) -> Gain:
        return Gain(self.total + other.total, np.r_[self.greatest, other.greatest])

    @property
    def broad(self) -> float:
        """The gain without those few."""
        return float(self.total - np.sort(self.greatest)[-_FAVOURITES:].sum())
