"""The refined estimator: its starts, the search among optima, and the curves among the terms."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from simstat.index import finish, orientation, start
from simstat.index.estimate import Estimate, MarginReport
from simstat.index.linear import linear_fit
from simstat.index.options import FitOptions
from simstat.index.refine import ROUGHLY, TOLERANCE, Refined, Refinement
from simstat.index.search import Rival, best_of, search
from simstat.index.weighting import Weighting
from simstat.links import fitting, newton
from simstat.links.criterion import Curve
from simstat.links.data import Data
from simstat.links.link import Link
from simstat.terms.base import Side
from simstat.terms.control import Control
from simstat.terms.model import Terms
from simstat.terms.straight import Straight

# A straight link is the family's GLM, which other programs give to many more digits than matter.
_GLM_TOLERANCE = 1e-13
# Curves make every pass costly, so they are sought in a pilot sample. Given three times this many
# rows, the fit to this many then leaves little to do on them all.
_SAMPLE_ROWS = 15_000
_Found = tuple[Refined, list[Rival], MarginReport | None]


def fit_sls(data: Data, terms: Terms, options: FitOptions) -> tuple[Estimate, Data]:
    """For expanded, whitened rows. Also returns them with any variance weights that were used.

    Unless the rows are in memory, the link has the sample's domain; see :func:`link_of_all`.
    """
    # A smoothing given for another kind of link is on another scale, so it is not used here.
    own_link = options.link.kind in ("spline", "linear")
    smoothing = options.smoothings[0] if own_link else None
    kind = "spline" if options.monotone else "free_spline"
    # A lone curve can take any shape that a link could give it, so it is left to do so.
    alone = smoothing is None and _is_lone_curve(data, terms)
    straight = options.straight_link(data.nobs) or alone
    refinement = Refinement(data, "linear" if straight else kind, smoothing, options.maxiter)
    best, rivals, margin = _from_sample(refinement, terms, options)
    weighting = None
    if options.variance_weighting and data.family.quadratic and best.converged:
        weighting = Weighting.estimate(data, best.curve)
        data, optima = weighting.apply(data), [best, *(rival.fit for rival in rivals)]
        best, rivals = best_of(data, [*map(refinement._replace(data=data).resume, optima)])
    curve, others = best.curve, [(rival.fit.curve, rival.standing) for rival in rivals]
    if not curve.basis.monotone:
        curve = orientation.oriented(data, curve)
        others = [
            (c if c.direction @ curve.direction > 0 else orientation.mirrored(c), standing)
            for c, standing in others
        ]
    along = curve.along(data if data.rows.held else data.held(data.rows.sample()))
    centre, whitener = data.whitening
    if own_link:
        link = fitting.smoothed_link(along, options.link, curve, best.link_df)
    else:
        link = fitting.fit_standardised(
            along, options.link, options.smoothings[0], on_evidence=True
        )[0]
    estimate = Estimate(
        method="sls",
        loss=options.link.loss,
        coef=whitener @ curve.direction,
        centre=centre,
        whitener=whitener,
        aliased=np.flatnonzero(~whitener.any(axis=1)),
        link=link,
        curve=curve,
        family=best.family.name,
        cutoff=best.family.cutoff,
        converged=best.converged,
        iterations=best.iterations,
        margin=margin,
        weighting="used" if weighting else "none",
        first_stage=weighting and weighting[:],
        chose_smoothing=smoothing is None,
        rivals=tuple(others),
        outside_whitening=data.outside_whitening,
        softened=not options.straight_link(data.nobs),
    )
    return estimate if terms.is_plain else _with_terms(estimate, terms, data), data


def _is_lone_curve(data: Data, terms: Terms) -> bool:
    if not terms.index.bends.any():
        return False
    kept = data.whitening.kept
    slopes = np.isin(kept, [*terms.index.slopes.values()]).sum()
    return bool(slopes + len(terms.endogenous) == 1 and terms.index.bends[kept].any())


def link_of_all(estimate: Estimate, data: Data, options: FitOptions) -> Link:
    """The link with the domain and support of all the rows. Its errors need not wait for that."""
    curve = estimate.curve
    link = fitting.smoothed_link(curve.along(data), options.link, curve, estimate.link.df)
    return _lowered(link, float(estimate.outside @ estimate.outside_centre))


def _optimum(refinement: Refinement, terms: Terms, options: FitOptions) -> _Found:
    if refinement.kind == "linear":
        linear = linear_fit(refinement.data, terms)
        glm = refinement._replace(smoothing=0.0).refine(linear, _GLM_TOLERANCE, warm=True)
        return glm, [], None
    curved = any(term.curved for term in terms.index.terms)
    return (_curved_index if curved else _straight_index)(refinement, terms, options)


def _from_sample(refinement: Refinement, terms: Terms, options: FitOptions) -> _Found:
    """Where passes are costly the search is made on a sample, if that shows enough."""
    data, size = refinement.data, start.pilot_rows(refinement.data)
    many = not data.rows.held or data.nobs > 3 * max(_SAMPLE_ROWS, size)
    if not data.rows.held:
        sample = data.held(data.rows.sample())
    elif terms.index.bends.any() and not data.sizes and size < data.nobs:
        order = start.row_order(data, start.linear_direction(data))
        size = max(_SAMPLE_ROWS, size) if many else size
        sample = data.held(start.subsample(data, order, size, balanced=False))
    else:
        return _optimum(refinement, terms, options)
    piloted = refinement._replace(piloted=data.rows.held)
    best, rivals, margin = _from_sample(piloted._replace(data=sample), terms, options)
    if not finish.found_by(sample, best):
        return _optimum(refinement, terms, options)
    onwards = partial(finish.finish, refinement, sample) if many else piloted.resume
    optima = (best, *(rival.fit for rival in rivals))
    return *best_of(data, data.rows.together(*(partial(onwards, fit) for fit in optima))), margin


def _with_terms(estimate: Estimate, terms: Terms, data: Data) -> Estimate:
    coef, outside, rows, control = estimate.coef, estimate.outside, data.rows.sample(), None
    if len(terms.endogenous):
        control = Control.of(rows.X[:, terms.residuals], coef[terms.residuals], rows)
    terms = replace(terms, index=terms.index.fitted(coef), outside=terms.outside.fitted(outside))
    link = _lowered(estimate.link, float(outside @ estimate.outside_centre))
    return replace(estimate, given_terms=terms, link=link, control=control)


def _lowered(link: Link, amount: float) -> Link:
    """The link to which the columns outside it are added as they are, and not about their means."""
    return replace(link, pieces=link.pieces - amount * np.eye(4)[0])


def _straight_index(refinement: Refinement, terms: Terms, options: FitOptions) -> _Found:
    data = plain = refinement.data
    if data.beyond_link:
        linear = linear_fit(data, terms)
        refinement, plain = refinement._replace(others=linear), linear.partial(data)
        starts = [linear.direction]
    else:
        starts = [start.linear_direction(data)]
    order = start.row_order(plain, starts[0])
    if margin := start.margin_direction(plain, order, options):
        starts.append(margin[0])
    if not options.monotone:
        starts += start.hessian_directions(plain, starts[0])
    if options.start is not None:
        # The design's columns are in the formula's order, and the index's straight ones come first.
        coef, columns = np.zeros(len(data.whitening.centre)), [*terms.index.slopes]
        coef[: len(columns)] = np.array(options.start)[columns]
        starts.append(start.given_direction(data, coef))
    pilot = start.pilot(data, order, refinement.others)
    del order, plain
    return *search(refinement, pilot, starts), margin[1] if margin else None


def _curved_index(refinement: Refinement, terms: Terms, options: FitOptions) -> _Found:
    """Start from the additive model, and from the index in which every curve is straight."""
    data = refinement.data
    additive = linear_fit(data, terms)
    slopes = np.r_[
        [*terms.index.slopes.values()],
        np.arange(*terms.residuals.indices(len(data.whitening.centre))),
    ]
    left_out = ~np.isin(slopes, data.whitening.kept)

    def slopes_only(chunk: Any) -> dict[str, Any]:
        return {"X": np.ascontiguousarray(chunk.X[:, slopes])}

    narrow = data.changed(slopes_only).whitened(left_out=left_out)
    straightened = replace(terms, index=Side((Straight(np.array([*terms.index.slopes])),)))
    best, _, margin = _straight_index(refinement._replace(data=narrow), straightened, options)
    coef = np.zeros(len(data.whitening.centre))
    coef[slopes] = narrow.whitening.whitener @ best.curve.direction
    # A link that bent first could level off, and so hide where a curve turns back.
    with_line = refinement._replace(kind="linear", smoothing=0.0)
    starts = [with_line.refine(additive, newton.rough(data), warm=True).curve]
    if (other := _within_shapes(data, terms, best.curve, coef)) is not None:
        starts.append(other._replace(penalties=additive.penalties))
    tolerance = ROUGHLY if refinement.piloted else TOLERANCE
    fits = [refinement.refine(curve, tolerance, warm=True) for curve in starts]
    return *best_of(data, fits), margin


def _within_shapes(data: Data, terms: Terms, curve: Curve, coef: Any) -> Curve | None:
    """The straight fit among the curved ones, without the slopes that their shapes forbid."""
    for term, at in terms.index:
        if (term.constraints @ coef[at] < 0).any():
            coef[at] = 0
    direction = data.whitening.direction(coef)
    length = np.linalg.norm(direction)
    return curve._replace(direction=direction / length) if length else None
