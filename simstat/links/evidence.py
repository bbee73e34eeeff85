"""Fitting a link that bends only as far as the data give evidence for it.

REML takes every row to be equally noisy, so it bends the link to a few noisy rows. Here each bend
has a noise variance of its own, from the sandwich. The penalty is read as a prior under which the
bends share one variance: the least that the data allow is taken, and then the penalty with the
least expected loss under it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simstat._types import Floats
from simstat.links import basis, criterion, smoothing
from simstat.links.criterion import Curvature, Curve, Target
from simstat.links.smoothing import Smoothed
from simstat.sums import moments
from simstat.sums.sandwich import Covariance, Meat

# The link is the stiffest whose deviance is within this much of the least. A straight link is then
# bent in about one sample in twenty-five.
_EVIDENCE = 3.0
# Steps along a logarithmic scale.
_GRID = np.linspace(0, 1, 100)
# A penalty this many times the greatest information leaves a straight line.
_STRAIGHT = 1e5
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
        low = 1e-4 * self.noise.min()
        grid = low * (100 * (self.noise + self.estimate**2).max() / low) ** _GRID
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
            return _STRAIGHT * self.information.max()
        # The best single weight lies among those that are best for one bend.
        own = self.noise * self.information / variance
        grid = own.min() * (own.max() / own.min()) ** _GRID
        kept = self.information / (self.information + grid[:, None])
        loss = ((1 - kept) ** 2 * variance + kept**2 * self.noise) @ self.information
        return float(grid[loss.argmin()])


class Evidence:
    """What the rows say about a curve's bends. Only their noise depends on the curve."""

    def __init__(
        self, index: Floats, target: Target, curve: Curve, dependence: Covariance, index_df: int
    ) -> None:
        """``index_df`` is the degrees of freedom that went into the index."""
        self.index, self.target, self.curve, self.dependence = index, target, curve, dependence
        self.index_df = index_df
        self.local = criterion.sums(index, target, curve, Curvature.GAUSS_NEWTON)
        self.gram = smoothing.with_mean_curvature(self.local, index, target, curve).hessian
        unit, share, vectors = smoothing.diagonalise(self.gram, curve.basis.penalty)
        # A bend that no row feels has no estimate.
        felt = share > 1e-13
        self.information = (unit * share / (1 - share))[felt]
        self.to_bends = (vectors * np.sqrt(unit / (1 - share)))[:, felt] / self.information
        self.estimate = (self.local.score + self.gram @ curve.coef) @ self.to_bends

    def bends(self, curve: Curve) -> Bends:
        """With the noise that the residuals from ``curve`` show."""
        meats = [self._row_meat(curve)]
        if self.dependence.dependent:
            # Few clusters give a rough estimate, so dependence may only add to the noise.
            meats.append(self._dependent_meat(curve))
        noise = np.max([((m @ self.to_bends) * self.to_bends).sum(axis=0) for m in meats], axis=0)
        spare = max(self.target.nobs - self.index_df - self.df(curve.smoothing), 1)
        noise = np.maximum(noise, criterion.MIN_DISPERSION / self.information)
        return Bends(self.information, self.estimate, noise * self.target.nobs / spare)

    def df(self, penalty: float) -> float:
        return 2 + float((self.information / (self.information + penalty)).sum())

    def refit(self, penalty: float, tolerance: float) -> Curve:
        curve = self.curve._replace(smoothing=penalty)
        if not self.target.family.quadratic:
            return criterion.descend(self.index, self.target, curve, tolerance, 50).curve
        model = criterion.penalised(curve, self.local, Curvature.GAUSS_NEWTON)
        return criterion.moved(curve, criterion.newton_step(curve, *model))

    def settle(self, curve: Curve, tolerance: float) -> Curve:
        """From ``curve``, alternate between measuring the noise and choosing the penalty."""
        for _ in range(_MAX_ROUNDS):
            bends, before = self.bends(curve), self.df(curve.smoothing)
            curve = self.refit(bends.penalty(bends.variance_limits(_EVIDENCE)[0]), tolerance)
            # A two-valued response's noise does not depend on the residuals.
            known = self.target.family.two_valued and not self.dependence.dependent
            if known or abs(self.df(curve.smoothing) - before) < _SETTLED_DF:
                break
        return curve

    def _row_meat(self, curve: Curve) -> Floats:
        target = self.target
        if target.family.two_valued:
            # The variance is known, which matters where events are too few to show it.
            return self.gram * target.known_dispersion
        return criterion.sums(self.index, target, curve, Curvature.SQUARED_SCORES).hessian

    def _dependent_meat(self, curve: Curve) -> Floats:
        target, size = self.target, curve.basis.size
        meat = Meat(replace(self.dependence, use_correction=True), target.counts, size)
        for rows in moments.blocks(len(target.y), size):
            functions = curve.basis.matrix(self.index[rows])
            fitted = functions @ curve.coef
            score = target.family.loss(target.y[rows], fitted)[1]
            if target.weights is not None:
                score *= target.weights[rows]
            meat.add(functions * score[:, None], rows)
        return meat.total(1)


def fit_curve(
    index: Floats,
    target: Target,
    kind: str,
    penalty: float | None,
    dependence: Covariance,
    *,
    start: Curve | None = None,
    index_df: int = 0,
    tolerance: float = 1e-8,
) -> Smoothed:
    """Choose the knots and, unless it is given, the penalty, and fit the curve.

    The keywords are those of :func:`simstat.links.smoothing.smooth`.
    """
    knots = basis.for_index(index, target.counts, kind)
    for attempt in range(_MAX_PLACINGS):
        if start is not None and knots.monotone:
            breaks = basis.follow_curve(knots.breaks, start.__call__, index, target.counts)
            if len(breaks) > len(knots.breaks):
                knots = basis.from_breaks(breaks, kind)
            elif attempt:
                break
        fit = smoothing.smooth(
            index, target, knots, penalty, start=start, index_df=index_df, tolerance=tolerance
        )
        if penalty is None and knots.size > 2:
            fit = _on_evidence(index, fit, dependence, index_df, tolerance)
        start, rises = fit.curve, np.diff(fit.curve(knots.breaks))
        if not knots.monotone or rises.max() <= 2 * basis.MAX_RISE * rises.sum():
            break
    return fit


def _on_evidence(
    index: Floats, fit: Smoothed, dependence: Covariance, index_df: int, tolerance: float
) -> Smoothed:
    """Choose the penalty again, with the noise taken from the residuals.

    A rough curve hides the noise of the rows that it bends to, and a straight line counts a real
    bend as noise. So the choice is made from both, and the rougher one must earn its place.
    """
    target = fit.target
    evidence = Evidence(index, target, fit.curve, dependence, index_df)
    if not len(evidence.information):
        return fit
    curve = evidence.settle(fit.curve, tolerance)
    df = evidence.df(curve.smoothing)
    if df > 2 + _SETTLED_DF and not target.family.two_valued:
        line = evidence.refit(_STRAIGHT * evidence.information.max(), tolerance)
        stiff = evidence.settle(line, tolerance)
        extra = df - evidence.df(stiff.smoothing)
        if extra > _SETTLED_DF:
            gain = broad_gain(target, target.losses(stiff(index)) - target.losses(curve(index)))
            if gain < extra * evidence.local.dispersion:
                curve, df = stiff, df - extra
    return Smoothed(curve, target, df)


def broad_gain(target: Target, gains: Floats) -> float:
    """The rows' gains added up, without the few observations that gain most."""
    gains = gains if target.weights is None else gains * target.weights
    counts = np.ones(len(gains)) if target.counts is None else target.counts
    top = np.argpartition(gains, -min(_FAVOURITES, len(gains)))[-_FAVOURITES:]
    copies = np.minimum(counts[top], _FAVOURITES).astype(np.intp)
    return float(gains @ counts - np.sort(gains[top].repeat(copies))[-_FAVOURITES:].sum())
