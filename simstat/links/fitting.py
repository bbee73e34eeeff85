"""Fitting a link of any kind to a given index."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from simstat import families
from simstat._checks import check_choice
from simstat._types import Floats
from simstat.families.base import Family
from simstat.families.gaussian import Gaussian
from simstat.links import basis
from simstat.links.criterion import Curve, Target
from simstat.links.evidence import fit_curve
from simstat.links.link import EXTRAPOLATIONS, KINDS, Link
from simstat.links.smoothing import Smoothed, smooth
from simstat.sums import moments, ordering
from simstat.sums.sandwich import Covariance

# Newton's method on a piecewise quadratic in two numbers ends within a few steps, if at all.
_SUPPORT_STEPS = 30


@dataclass(frozen=True)
class LinkOptions:
    kind: str = "spline"
    loss: str = "squared"
    extrapolate: str = "damped"
    clip: bool = False

    def __post_init__(self) -> None:
        check_choice("link", self.kind, KINDS)
        check_choice("loss", self.loss, ("squared", "huber"))
        check_choice("extrapolate", self.extrapolate, EXTRAPOLATIONS)
        check_choice("clip", self.clip, (False, True))


class Response(NamedTuple):
    """A response, and its image ``target`` on the working scale."""

    target: Target
    #: The response is ``offset + spread * standardised``.
    offset: float
    spread: float
    standardised: Floats
    range: tuple[float, float]

    @property
    def binary(self) -> bool:
        return self.target.family.two_valued

    @property
    def rarer(self) -> float:
        """The number of observations of the rarer of two outcomes."""
        return float(np.bincount(self.standardised == 1, self.target.counts, 2).min())

    @property
    def support(self) -> tuple[float, float]:
        """Where the mean must lie: not below zero, nor above one, if the response never is."""
        low, high = self.range
        return (0.0, 1.0 if high <= 1 else np.inf) if low >= 0 else (-np.inf, np.inf)

    def take(self, rows: np.ndarray) -> Response:
        return self._replace(target=self.target.take(rows), standardised=self.standardised[rows])


def read_response(y: Floats, weights: Floats | None, counts: Floats | None, loss: str) -> Response:
    """Choose the family for ``y``, and put ``y`` in its units."""
    plain = Target(y, weights, counts, families.for_response(y, loss))
    offset, spread, standardised, fitted = plain.family.prepare(y, plain.sample_weight, plain.nobs)
    extremes = (float(y.min()), float(y.max()))
    return Response(replace(plain, y=fitted), offset, spread, standardised, extremes)


def smoothed_link(
    t: Floats, response: Response, options: LinkOptions, curve: Curve, df: float
) -> Link:
    """The link of a curve fitted to the standardised index ``t``."""
    breaks, pieces = curve.basis.breaks, curve.basis.table @ curve.coef
    return _link(t, response, options, breaks, pieces, response.target.family, df, curve.smoothing)


def _link(
    t: Floats,
    response: Response,
    options: LinkOptions,
    breaks: Floats,
    pieces: Floats,
    family: Family,
    df: float,
    smoothing: float,
) -> Link:
    link = Link(
        options.kind,
        breaks,
        pieces,
        domain=(float(t.min()), float(t.max())),
        origin=0.0,
        unit=1.0,
        offset=response.offset,
        spread=response.spread,
        family=family.name,
        df=df,
        smoothing=float(smoothing),
        extrapolate="constant" if options.kind == "isotonic" else options.extrapolate,
        bounds=response.range if options.clip else (-np.inf, np.inf),
        support=response.support,
    )
    bounded = family.identity and np.isfinite(link.support[0])
    return _supported(link, t, response) if bounded else link


def _supported(link: Link, t: Floats, response: Response) -> Link:
    """Shift and stretch a curve that leaves the support, to make up for what is cut off there.

    The fitted values then keep their mean and their covariance with the curve. Cutting alone
    would raise the mean and shrink every average effect.
    """
    curve, sample_weight = link.working(t)[0], response.target.sample_weight
    if np.array_equal(link.supported(curve), curve):
        return link
    line = np.array([np.ones(len(t)), curve])
    weighted, coef = line if sample_weight is None else line * sample_weight, np.array([0.0, 1.0])
    for _ in range(_SUPPORT_STEPS):
        cut = link.supported(moved := coef @ line)
        free = cut == moved
        if not free.any() or not np.ptp(curve[free]):
            break
        step = np.linalg.lstsq(weighted[:, free] @ line[:, free].T, weighted @ (curve - cut))[0]
        coef += step
        if np.abs(step).max() < 1e-9:
            offset = link.offset + link.spread * coef[0]
            return replace(link, offset=offset, spread=link.spread * coef[1])
    # No such line exists if, as under Huber's loss, the curve lies mostly outside.
    return link


def fit_standardised(
    t: Floats,
    response: Response,
    options: LinkOptions,
    smoothing: float | None,
    dependence: Covariance | None,
) -> tuple[Link, Smoothed | None]:
    """Fit a link to a standardised index. Also returns its curve, unless it is isotonic.

    Given the rows' ``dependence`` the link bends only on evidence. Without, REML chooses its
    smoothing, which predicts better from the few rows that the margin method has.
    """
    target = response.target
    if options.kind == "isotonic":
        return _isotonic(t, response, options), None
    if dependence is None:
        fit = smooth(t, target, basis.for_index(t, target.counts, options.kind), smoothing)
    else:
        fit = fit_curve(t, target, options.kind, smoothing, dependence)
    return smoothed_link(t, response, options, fit.curve, fit.df), fit


def _isotonic(t: Floats, response: Response, options: LinkOptions) -> Link:
    """Isotonic regression on the pooled ties, joined by straight lines."""
    y, sample_weight = response.standardised, response.target.sample_weight
    ranks = ordering.distinct_ranks(t)
    weights = plain = np.ones(len(y)) if sample_weight is None else sample_weight
    fitted = np.zeros(len(y))
    huber = response.target.family.robust
    if huber:
        # Isotonic residuals are too small to set the cutoff by, so a spline's are used.
        start = smooth(t, response.target, basis.for_index(t, response.target.counts))
        fitted, cutoff = start.curve(t), start.target.family.cutoff
    for _ in range(200 if huber else 1):
        if huber:
            weights = plain * cutoff / np.maximum(np.abs(y - fitted), cutoff)
        pooled = np.bincount(ranks, weights)
        fit = isotonic_regression(np.bincount(ranks, weights * y) / pooled, weights=pooled)
        fitted, previous = fit.x[ranks], fitted
        if np.abs(fitted - previous).max() < 1e-9:
            break
    # Each level runs from the lowest to the highest index value in its block.
    ordered = np.sort(t)
    starts = np.concatenate([[0], np.cumsum(np.bincount(ranks))])[fit.blocks]
    corners = np.column_stack([ordered[starts[:-1]], ordered[starts[1:] - 1]]).ravel()
    breaks, first = np.unique(corners, return_index=True)
    heights = fit.x[fit.blocks[:-1]].repeat(2)[first]
    pieces = np.zeros((len(breaks) + 1, 4))
    pieces[0, 0], pieces[1:, 0] = heights[0], heights
    pieces[1:-1, 1] = np.diff(heights) / np.diff(breaks)
    return _link(t, response, options, breaks, pieces, Gaussian(), len(fit.blocks) - 1.0, np.nan)


def on_index(link: Link, origin: float, unit: float) -> Link:
    """Carry a link of the index ``t`` over to the index ``origin + unit * t``."""
    low, high = link.domain
    domain = (origin + unit * low, origin + unit * high)
    return replace(link, origin=origin + unit * link.origin, unit=unit * link.unit, domain=domain)


def fit_raw(
    index: Floats,
    response: Response,
    options: LinkOptions,
    smoothing: float | None,
    dependence: Covariance | None = None,
) -> tuple[Link, Smoothed | None]:
    """:func:`fit_standardised` for an index in any units."""
    origin, unit = moments.mean_and_sd(index, response.target.sample_weight)
    unit = unit or 1.0
    link, fit = fit_standardised((index - origin) / unit, response, options, smoothing, dependence)
    return on_index(link, origin, unit), fit


def check_smoothing(value: object) -> None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise ValueError(f"smoothing must be positive and finite, or None; got {value!r}")
