"""The one fitting routine, behind the statsmodels-style, scikit-learn and R interfaces."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from simstat._types import Floats, Matrix
from simstat.index import refine, start
from simstat.index.estimate import Estimate
from simstat.index.margin_method import fit_margin
from simstat.index.options import FitOptions
from simstat.index.weighting import reweight
from simstat.links import fitting
from simstat.links.criterion import Predictors
from simstat.links.fitting import Response
from simstat.sums import moments

#: ``method="auto"`` refines from this many rows per coefficient; see docs/guide.md.
ROWS_PER_COEFFICIENT = 10
#: And from this many rows in all, since the link needs some of its own.
MIN_REFINED_ROWS = 30


def fit_index(X: Matrix, response: Response, options: FitOptions) -> tuple[Estimate, Floats | None]:
    """Fit the model to validated arrays; a dense ``X`` must be C-contiguous.

    Returns the estimate, and the rows' weights in it: sampling times any variance weights.
    """
    nobs = response.target.nobs
    tall = not sparse.issparse(X) and X.shape[1] < nobs
    predictors = whiten(X, response.target.mass) if tall else None
    rank = X.shape[1] if predictors is None else len(predictors.kept)
    if options.method == "sls" and (predictors is None or nobs < rank + 4):
        raise ValueError(
            f"method='sls' needs dense predictors and at least {rank + 4} rows for {rank} of them; "
            f"got {nobs:.0f}. Use method='margin'"
        )
    enough = nobs >= max(ROWS_PER_COEFFICIENT * rank, MIN_REFINED_ROWS) and not options.searches
    refined = options.method == "sls" or (options.method == "auto" and enough)
    if refined and predictors is not None:
        return _fit_sls(predictors, response, options)
    return fit_margin(X, predictors, response, options), response.target.weights


def whiten(X: Floats, mass: Floats | None) -> Predictors:
    """Whiten the columns that are not aliased."""
    centre, cov = moments.covariance(X, mass)
    kept, factor = moments.independent_columns(centre, cov)
    if not len(kept):
        raise ValueError("every column of exog is constant in the rows used")
    whitener = np.zeros((X.shape[1], len(kept)))
    whitener[kept] = moments.whitener(factor).T
    return Predictors(X, centre, whitener)


def _fit_sls(
    predictors: Predictors, response: Response, options: FitOptions
) -> tuple[Estimate, Floats | None]:
    # A smoothing given for another kind of link is on another scale, so it is not used here.
    own_link = options.link.kind == "spline"
    smoothing = options.smoothings[0] if own_link else None
    linear = start.linear_direction(predictors, response)
    order = start.row_order(predictors, response, linear)
    margin = start.margin_direction(predictors, response, order, options)
    starts = [linear] if margin is None else [margin[0], linear]
    if options.start is not None:
        starts.append(start.given_direction(predictors, np.array(options.start)))
    pilot = start.pilot(predictors, response, order)
    del order
    state = refine.best_start(*pilot, starts, smoothing)
    state = refine.refine(predictors, response.target, state, smoothing, options.maxiter)
    weighting = "none"
    if options.variance_weighting:
        state, weighting = reweight(predictors, pilot, state, smoothing, options.maxiter)

    curve, target = state.fit.curve, state.fit.target
    t = predictors.index(curve.direction)
    if own_link:
        link = fitting.smoothed_link(t, response, options.link, state.fit)
    else:
        weighted = response._replace(target=target)
        link = fitting.fit_standardised(t, weighted, options.link, options.smoothings[0])[0]
    estimate = Estimate(
        method="sls",
        loss=options.link.loss,
        coef=predictors.whitener @ curve.direction,
        centre=predictors.centre,
        whitener=predictors.whitener,
        aliased=np.setdiff1d(
            np.arange(len(predictors.centre)), predictors.kept, assume_unique=True
        ),
        link=link,
        curve=curve,
        cutoff=target.cutoff,
        converged=state.converged,
        iterations=state.iterations,
        margin=None if margin is None else margin[1],
        weighting=weighting,
    )
    return estimate, target.weights
