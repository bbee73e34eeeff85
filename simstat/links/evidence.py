"""Fitting a link that bends only as far as the data give evidence for it.

REML takes every row to be equally noisy, so it bends the link to a few noisy rows. Here each bend
has a noise variance of its own, from the sandwich. The penalty is read as a prior under which the
bends share one variance: the least that the data allow is taken, and then the penalty with the
least expected loss under it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simstat._types import Floats
from simstat.links import basis, criterion, newton, smoothing
from simstat.links.criterion import Curvature, Curve, Linearisation
from simstat.links.data import Data
from simstat.links.smoothing import Smoothed
from simstat.sums.rows import Block, Sums

# The link is the stiffest whose deviance is within this much of the least. A straight link is then
# bent in about one sample in twenty-five.
_EVIDENCE = 3.0
# Steps along a logarithmic scale.
_GRID = np.linspace(0, 1, 100)
# The bends' variance is sought from this share of the least noise, which is as good as none, to
# this multiple of the largest square.
_NEGLIGIBLE, _AMPLE = 1e-4, 100
#: A penalty this many times the greatest information leaves a straight line.
STRAIGHT = 1e5
# A bend must improve the fit even without this many rows, those that it suits best. A moving index
# can single out an outlier or two, which the link then fits exactly.
_FAVOURITES = 4
# The noise is measured again until the degrees of freedom move by less than this.
_SETTLED_DF, _MAX_ROUNDS = 0.1, 10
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
        low = _NEGLIGIBLE * self.noise.min()
        grid = low * (_AMPLE * (self.noise + self.estimate**2).max() / low) ** _GRID
        total = self.noise + grid[:, None]
        deviance = (np.log(total) + self.estimate**2 / total).sum(axis=1)
        excess = deviance - deviance.min() - slack
        first, last = np.flatnonzero(excess <= 0)[[0, -1]]

        def crossing(inside: int, outside: int) -> float:
            share = excess[inside] / (excess[inside] - excess[outside])
            return float(grid[inside] * (grid[outside] / grid[inside]) ** share)

        least = crossing(first, first - 1) if first else 0.0
        greatest = crossing(last, last + 1) if last + 1 < len(grid) else grid[-1]
        return least, greatest

    def penalty(self, variance: float) -> float:
        """The weight of the penalty with the least expected loss, if bends have this variance."""
        if not variance:
            return STRAIGHT * self.information.max()
        # The best single weight lies among those that are best for one bend.
        own = self.noise * self.information / variance
        grid = own.min() * (own.max() / own.min()) ** _GRID
        kept = self.information / (self.information + grid[:, None])
        loss = ((1 - kept) ** 2 * variance + kept**2 * self.noise) @ self.information
        return float(grid[loss.argmin()])


class Evidence:
    """What the rows say about a curve's bends. Only their noise depends on the curve."""

    def __init__(self, data: Data, curve: Curve, index_df: float) -> None:
        """``index_df`` is the degrees of freedom that went into the index."""
        self.data, self.curve, self.index_df = data, curve, index_df
        self.local = criterion.sums(data, curve, Curvature.GAUSS_NEWTON)
        self.gram = smoothing.with_mean_curvature(self.local, data, curve).hessian
        unit, share, vectors = smoothing.diagonalise(self.gram, curve.basis.penalty)
        # A bend that no row feels has no estimate.
        felt = share > criterion.SINGULAR
        self.information = (unit * share / (1 - share))[felt]
        self.to_bends = (vectors * np.sqrt(unit / (1 - share)))[:, felt] / self.information
        self.estimate = (self.local.score + self.gram @ curve.coef) @ self.to_bends

    def bends(self, curve: Curve) -> Bends:
        """With the noise that the residuals from ``curve`` show."""
        # Few clusters give a rough estimate, so dependence may only add to the noise.
        meats = self._meats(curve)
        noise = np.max([((m @ self.to_bends) * self.to_bends).sum(axis=0) for m in meats], axis=0)
        spare = max(self.data.nobs - self.index_df - self.df(curve.smoothing), 1)
        noise = np.maximum(noise, criterion.MIN_DISPERSION / self.information)
        return Bends(self.information, self.estimate, noise * self.data.nobs / spare)

    def df(self, penalty: float) -> float:
        return 2 + float((self.information / (self.information + penalty)).sum())

    def refit(self, penalty: float, tolerance: float) -> Curve:
        curve = self.curve._replace(smoothing=penalty)
        if not self.data.family.quadratic:
            return newton.descend(self.data, curve, tolerance, smoothing.MAX_STEPS).curve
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

    def _meats(self, curve: Curve) -> list[Floats]:
        """If the rows are independent and, if they are not, under their dependence."""
        data, plan, meats = self.data, replace(self.data.dependence, use_correction=True), []
        if data.family.two_valued:
            # The variance is known, which matters where events are too few to show it.
            meats = [self.gram * data.known_dispersion]
        elif not data.sizes:
            meats = [criterion.sums(data, curve, Curvature.SQUARED_SCORES).hessian]
        if meats and not plan.dependent:
            return meats

        def scores(block: Block) -> Sums:
            scores = self._linearised(block).jacobian
            scores *= (curve.losses(data, block)[1] * block.weights)[:, None]
            return scores, 0 if meats else (scores.T * block.counts) @ scores

        meat, independent = data.sandwich_sums(scores, curve.basis.size, plan)
        return [*(meats or [independent]), *([meat.total(1)] if plan.dependent else [])]

    @cached_property
    def _linearised(self) -> Linearisation:
        return Linearisation(self.data, self.curve)


def fit_curve(
    data: Data,
    kind: str,
    penalty: float | None,
    *,
    start: Curve | None = None,
    index_df: float = 0,
    tolerance: float = smoothing.TOLERANCE,
) -> Smoothed:
    """Choose the knots and, unless it is given, the penalty, and fit the curve.

    The keywords are those of :func:`simstat.links.smoothing.smooth`.
    """
    knots = basis.for_index(data, kind)
    adaptive = knots.monotone and kind != "linear"
    for attempt in range(_MAX_PLACINGS):
        if start is not None and adaptive:
            breaks = basis.follow_curve(knots.breaks, start.__call__, data.rows.sample())
            if len(breaks) > len(knots.breaks):
                knots = basis.from_breaks(breaks, kind)
            elif attempt:
                break
        fit = smoothing.smooth(
            data, knots, penalty, start=start, index_df=index_df, tolerance=tolerance
        )
        if penalty is None and knots.size > 2:
            fit = _on_evidence(data, fit, index_df, tolerance)
        start, rises = fit.curve, np.diff(fit.curve(knots.breaks))
        if not adaptive or rises.max() <= 2 * basis.MAX_RISE * rises.sum():
            break
    return fit


def _on_evidence(data: Data, fit: Smoothed, index_df: float, tolerance: float) -> Smoothed:
    """Choose the penalty again, with the noise taken from the residuals.

    A rough curve hides the noise of the rows that it bends to, and a straight line counts a real
    bend as noise. So the choice is made from both, and the rougher one must earn its place.
    """
    data = replace(data, family=fit.family)
    evidence = Evidence(data, fit.curve, index_df)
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
