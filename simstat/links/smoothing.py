"""Fitting a penalised curve to a given index, with its smoothing chosen by REML."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simstat._core import dense
from simstat._types import Floats
from simstat.families.base import Family
from simstat.families.gaussian import Gaussian
from simstat.links import criterion, newton
from simstat.links.basis import Basis
from simstat.links.criterion import Curvature, Curve, Quadratic
from simstat.links.data import Data

#: A curve of a given index is fitted to this many squared standard errors. Its loss is convex, so
#: this many steps are far more than it takes.
TOLERANCE, MAX_STEPS = 1e-8, 50
# The choices settle in three or four rounds, or else go to and fro.
_MAX_ROUNDS = 12
# The smoothing is final once a step removes less than this share of the noise's variance. Until
# then a curve is fitted only to within the second share.
_SETTLED_GAIN, _INTERIM_GAIN = 0.05, 0.01


class Spectrum(NamedTuple):
    """Bends, in which ``unit`` times the penalty is the identity and ``gram`` is diagonal."""

    gram: Floats
    unit: float
    #: That diagonal from the least up, and the bends' coefficients as columns.
    ratios: Floats
    vectors: Floats

    @classmethod
    def of(cls, gram: Floats, basis: Basis, earlier: Spectrum | None = None) -> Spectrum:
        """Under squared loss an ``earlier`` one on this basis still holds."""
        if earlier and earlier.gram.tobytes() == gram.tobytes():
            return earlier
        return cls(gram, *dense.diagonalise(gram, basis.penalty))


class Smoothed(NamedTuple):
    curve: Curve
    #: With any cutoff set from the residuals.
    family: Family
    #: The curve's effective degrees of freedom.
    df: float
    #: That from which the smoothing was chosen, unless the curve is a line.
    spectrum: Spectrum | None = None


def smooth(
    data: Data,
    basis: Basis,
    smoothing: float | None = None,
    *,
    start: Curve | None = None,
    index_df: float = 0,
    tolerance: float = TOLERANCE,
) -> Smoothed:
    """Fit a curve, alternating with the choice of smoothing and of Huber's cutoff.

    ``start`` is an earlier curve to begin from, and ``index_df`` the degrees of freedom that went
    into the index, by which its residuals are too small.
    """
    curve = Curve(basis, starting_coef(basis, data, start), 0.0)
    df, spectrum = 1.0, None
    for round_ in range(_MAX_ROUNDS):
        inflation = data.nobs / max(data.nobs - df - index_df, 1)
        if data.family.robust:
            sample = data.rows.sample()
            residuals = sample.y - curve.working(sample.X, sample.beyond)
            tuned = data.family.tuned(residuals, sample.sample_weight, inflation)
            data = replace(data, family=tuned)
        local = criterion.sums(data, curve, Curvature.GAUSS_NEWTON)
        known = data.family.two_valued
        dispersion = data.known_dispersion if known else local.dispersion * inflation
        chosen, df = 0.0, 2.0
        if basis.size > 2:
            spectrum = Spectrum.of(mean_curvature(local, data, curve), basis, spectrum)
            chosen = _reml(curve, local, spectrum, dispersion) if smoothing is None else smoothing
            df += dense.effective_df(spectrum.ratios, chosen / spectrum.unit)
        curve = curve._replace(smoothing=chosen)
        step = newton.newton_step(curve, local, Curvature.GAUSS_NEWTON)
        # Choices made from residuals that this step barely changes are final.
        settled = step.promised < _SETTLED_GAIN * data.nobs * dispersion
        if data.family.quadratic:
            curve = newton.moved(curve, step)
        else:
            settled = settled and (round_ > 1 or start is not None)
            precision = (
                tolerance if settled or round_ == _MAX_ROUNDS - 1 else _INTERIM_GAIN * data.nobs
            )
            curve = newton.descend(data, curve, precision, MAX_STEPS, local=local).curve
        if settled:
            break
    return Smoothed(curve, data.family, df, spectrum)


def starting_coef(basis: Basis, data: Data, start: Curve | None) -> Floats:
    coef = np.zeros(basis.size)
    if start is not None and basis.size == 2:
        low, high = start(basis.breaks)
        coef[:] = low, max(high - low, 0)
    elif start is not None:
        # A spline stays close to its control points, which sit near the breaks.
        at = np.linspace(-1, len(basis.breaks), basis.size)
        at[1], at[-2] = 1 / 3, len(basis.breaks) - 4 / 3
        control = start(np.interp(at, np.arange(len(basis.breaks)), basis.breaks))
        coef[0], coef[1:] = control[0], np.diff(control)
        if basis.monotone:
            coef[1:] = np.maximum(coef[1:], 0)
    elif not data.family.identity:
        coef[0] = data.family.working(data.mean(lambda block: block.y))
        if data.beyond_link:
            coef[0] -= data.family.working(data.mean(lambda b: data.family.mean(b.beyond.offset)))
    return coef


def mean_curvature(local: Quadratic, data: Data, curve: Curve) -> Floats:
    """The Hessian, in which under a robust loss every row has the average curvature.

    An outlier has next to none, so fitting it would otherwise seem to be worth any roughness.
    """
    if (share := data.family.mean_curvature) is None:
        return local.hessian
    return share * criterion.sums(replace(data, family=Gaussian()), curve, Curvature.NEWTON).hessian


def _reml(curve: Curve, local: Quadratic, spectrum: Spectrum, dispersion: float) -> float:
    """The smoothing that maximises the restricted likelihood of the local quadratic model."""
    scores = (local.score + spectrum.gram @ curve.coef) @ spectrum.vectors
    return spectrum.unit * dense.restricted_optimum(spectrum.ratios, scores, dispersion)
