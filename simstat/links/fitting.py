"""Fitting a link of any kind to a given index."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
from scipy.optimize import isotonic_regression

from simstat._checks import check_choice
from simstat._types import Floats
from simstat.families.gaussian import Gaussian
from simstat.links import basis
from simstat.links.criterion import Curve
from simstat.links.data import Data
from simstat.links.evidence import fit_curve
from simstat.links.link import EXTRAPOLATIONS, KINDS, Link
from simstat.links.smoothing import Smoothed, smooth
from simstat.sums import moments, ordering
from simstat.sums.rows import Block, Sums

# Newton's method on a piecewise quadratic in two numbers ends within a few steps, if at all.
_SUPPORT_STEPS = 30
# Huber's isotonic fit is found by reweighting, which converges slowly but surely.
_REWEIGHTINGS = 200
# Both are done once the standardised fit moves by less than this.
_SETTLED = 1e-9
_OWN_EXTRAPOLATION = {"isotonic": "constant", "linear": "linear"}


@dataclass(frozen=True)
class LinkOptions:
    kind: str = "spline"
    loss: str = "squared"
    extrapolate: str = "damped"
    clip: bool = False

    def __post_init__(self) -> None:
        if self.kind in ("identity", "logit", "log"):
            raise ValueError(
                f"link={self.kind!r} is a family's own link, which family= selects; with "
                "link='linear' the fit is that family's GLM"
            )
        check_choice("link", self.kind, KINDS)
        check_choice("loss", self.loss, ("squared", "huber"))
        check_choice("extrapolate", self.extrapolate, EXTRAPOLATIONS)
        check_choice("clip", self.clip, (False, True))


def smoothed_link(data: Data, options: LinkOptions, curve: Curve, df: float) -> Link:
    """The link of a curve fitted to a standardised index."""
    breaks, pieces = curve.basis.breaks, curve.basis.table @ curve.coef
    link = _link(data, options, breaks, pieces, df, curve.smoothing)
    return replace(link, monotone=curve.basis.monotone or options.kind != "spline")


def _link(
    data: Data, options: LinkOptions, breaks: Floats, pieces: Floats, df: float, smoothing: float
) -> Link:
    # A straight link is to be least squares itself, and so is never cut.
    units, cut = data.units, data.family.identity and options.kind != "linear"
    link = Link(
        options.kind,
        breaks,
        pieces,
        domain=data.domain,
        origin=0.0,
        unit=1.0,
        offset=units.offset,
        spread=units.spread,
        family=data.family.name,
        df=df,
        smoothing=float(smoothing),
        extrapolate=_OWN_EXTRAPOLATION.get(options.kind, options.extrapolate),
        bounds=(units.low, units.high) if options.clip else (-np.inf, np.inf),
        support=units.support if cut or data.family.two_valued else (-np.inf, np.inf),
    )
    return _supported(link, data) if cut and link.support[0] == 0 else link


def _supported(link: Link, data: Data) -> Link:
    """Shift and stretch a curve that leaves the support, to make up for what is cut off there.

    The fitted values then keep their mean and their covariance with the curve. Cutting alone
    would raise the mean and shrink every average effect.
    """
    data, coef = data.with_index(lambda t: link.working(t)[0]), np.array([0.0, 1.0])
    if np.array_equal(link.supported(np.array(data.domain)), data.domain):
        return link

    def newton_sums(block: Block) -> Sums:
        line = np.array([np.ones(len(block.X)), block.X])
        cut, weighted = link.supported(moved := coef @ line), line * block.sample_weight
        return (weighted * (cut == moved)) @ line.T, weighted @ (block.X - cut)

    for _ in range(_SUPPORT_STEPS):
        step, _, rank, _ = np.linalg.lstsq(*data.total(newton_sums))
        if rank < 2:
            break
        coef += step
        if np.abs(step).max() < _SETTLED:
            offset = link.offset + link.spread * coef[0]
            return replace(link, offset=offset, spread=link.spread * coef[1])
    # No such line exists if, as under Huber's loss, the curve lies mostly outside.
    return link


def fit_standardised(
    data: Data, options: LinkOptions, smoothing: float | None, *, on_evidence: bool
) -> tuple[Link, Smoothed | None]:
    """Fit a link to a standardised index. Also returns its curve, unless it is isotonic.

    Unless it is to bend only ``on_evidence``, REML chooses its smoothing, as the margin method's
    search needs.
    """
    if options.kind == "isotonic":
        return _isotonic(data, options), None
    if on_evidence:
        fit = fit_curve(data, options.kind, smoothing)
    else:
        fit = smooth(data, basis.for_index(data, options.kind), smoothing)
    return smoothed_link(data, options, fit.curve, fit.df), fit


def _isotonic(data: Data, options: LinkOptions) -> Link:
    """Isotonic regression on the pooled ties, joined by straight lines."""
    sample, robust = data.rows.sample(), data.family.robust
    t, y = sample.X, data.family.observed(sample.y)
    ranks = ordering.distinct_ranks(t)
    weights = plain = np.ones(len(y)) if sample.sample_weight is None else sample.sample_weight
    fitted = np.zeros(len(y))
    if robust:
        # Isotonic residuals are too small to set the cutoff by, so a spline's are used.
        start = smooth(data, basis.for_index(data))
        fitted, cutoff = start.curve(t), start.family.cutoff
    for _ in range(_REWEIGHTINGS if robust else 1):
        if robust:
            weights = plain * cutoff / np.maximum(np.abs(y - fitted), cutoff)
        pooled = np.bincount(ranks, weights)
        fit = isotonic_regression(np.bincount(ranks, weights * y) / pooled, weights=pooled)
        fitted, previous = fit.x[ranks], fitted
        if np.abs(fitted - previous).max() < _SETTLED:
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
    # The levels are means, whatever the family's working scale.
    of_means = replace(data, family=Gaussian())
    return _link(of_means, options, breaks, pieces, len(fit.blocks) - 1.0, np.nan)


def on_index(link: Link, origin: float, unit: float) -> Link:
    """Carry a link of the index ``t`` over to the index ``origin + unit * t``."""
    low, high = link.domain
    domain = (origin + unit * low, origin + unit * high)
    return replace(link, origin=origin + unit * link.origin, unit=unit * link.unit, domain=domain)


def fit_raw(
    data: Data, options: LinkOptions, smoothing: float | None, *, on_evidence: bool = False
) -> tuple[Link, Smoothed | None]:
    """:func:`fit_standardised` for an index in any units."""
    sample = data.rows.sample()
    origin, unit = moments.mean_and_sd(sample.X, sample.sample_weight)
    unit = unit or 1.0
    standardised = data.with_index(lambda index: (index - origin) / unit)
    link, fit = fit_standardised(standardised, options, smoothing, on_evidence=on_evidence)
    return on_index(link, origin, unit), fit


def check_smoothing(value: object) -> None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise ValueError(f"smoothing must be positive and finite, or None; got {value!r}")
