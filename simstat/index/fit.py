"""The one fitting routine, behind the statsmodels-style, scikit-learn and R interfaces."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from simstat._types import Floats, Matrix
from simstat.index import start
from simstat.index.estimate import Estimate
from simstat.index.margin_method import fit_margin
from simstat.index.options import FitOptions
from simstat.index.refine import Refinement
from simstat.index.search import finish, search
from simstat.index.weighting import Weighting
from simstat.links import fitting
from simstat.links.criterion import Predictors
from simstat.links.fitting import Response
from simstat.sums import moments
from simstat.sums.sandwich import Covariance

#: ``method="auto"`` refines from this many rows per coefficient, and this many rows of the rarer
#: of two outcomes. From there its intervals hold; see docs/benchmarks.md.
ROWS_PER_COEFFICIENT, EVENTS_PER_COEFFICIENT = 3, 2
#: From this many rows per coefficient, refining also predicts as well as the margin method.
ROWS_TO_PREDICT = 10
# The link takes two rows, and the noise two more.
_SPARE_ROWS = 4


def fit_index(
    X: Matrix, response: Response, options: FitOptions, dependence: Covariance
) -> tuple[Estimate, Floats | None]:
    """Fit the model to validated arrays; a dense ``X`` must be C-contiguous.

    Returns the estimate, and the rows' weights in it: sampling times any variance weights.
    """
    nobs = response.target.nobs
    tall = not sparse.issparse(X) and X.shape[1] < nobs
    predictors = whiten(X, response.target.sample_weight) if tall else None
    rank = X.shape[1] if predictors is None else len(predictors.kept)
    if options.method == "sls" and (predictors is None or nobs < rank + _SPARE_ROWS):
        raise ValueError(
            f"method='sls' needs dense predictors and at least {rank + _SPARE_ROWS} rows for "
            f"{rank} of them; got {nobs:.0f}. Use method='margin'"
        )
    enough = not options.searches and _allows_errors(response, rank)
    refined = options.method == "sls" or (options.method == "auto" and enough)
    if refined and predictors is not None:
        return _fit_sls(predictors, response, options, dependence)
    return fit_margin(X, predictors, response, options), response.target.weights


def _allows_errors(response: Response, rank: int) -> bool:
    nobs = response.target.nobs
    if response.binary and response.rarer < EVENTS_PER_COEFFICIENT * rank:
        # Neither estimator then has errors, and the classes separate unless the rows are many.
        return nobs >= ROWS_TO_PREDICT * rank
    return nobs >= max(ROWS_PER_COEFFICIENT * rank, rank + _SPARE_ROWS)


def whiten(X: Floats, sample_weight: Floats | None) -> Predictors:
    """Whiten the columns that are not aliased."""
    centre, cov = moments.covariance(X, sample_weight)
    kept, factor = moments.independent_columns(centre, cov)
    if not len(kept):
        raise ValueError("every column of exog is constant in the rows used")
    whitener = np.zeros((X.shape[1], len(kept)))
    whitener[kept] = moments.whitener(factor).T
    return Predictors(X, centre, whitener)


def _fit_sls(
    predictors: Predictors, response: Response, options: FitOptions, dependence: Covariance
) -> tuple[Estimate, Floats | None]:
    # A smoothing given for another kind of link is on another scale, so it is not used here.
    own_link = options.link.kind == "spline"
    smoothing = options.smoothings[0] if own_link else None
    refinement = Refinement(predictors, response.target, smoothing, dependence, options.maxiter)
    starts = [start.linear_direction(predictors, response)]
    order = start.row_order(predictors, response, starts[0])
    if margin := start.margin_direction(predictors, response, order, options):
        starts.append(margin[0])
    if options.start is not None:
        given = np.array(options.start)
        starts.append(start.given_direction(predictors, given, response.target.sample_weight))
    pilot = start.pilot(refinement, response, order)
    del order
    best, rivals = search(refinement, pilot, starts)
    weighting = None
    if options.variance_weighting and best.target.family.quadratic and best.converged:
        weighting = Weighting.estimate(predictors, best.target, best.curve)
        refinement = refinement._replace(target=weighting.apply(predictors, best.target))
        best, rivals = finish(refinement, [best, *(rival.fit for rival in rivals)])

    t = predictors.index(best.curve.direction)
    if own_link:
        link = fitting.smoothed_link(t, response, options.link, best.curve, best.df)
    else:
        weighted = response._replace(target=best.target)
        link = fitting.fit_standardised(
            t, weighted, options.link, options.smoothings[0], dependence
        )[0]
    estimate = Estimate(
        method="sls",
        loss=options.link.loss,
        coef=predictors.whitener @ best.curve.direction,
        centre=predictors.centre,
        whitener=predictors.whitener,
        aliased=np.setdiff1d(
            np.arange(len(predictors.centre)), predictors.kept, assume_unique=True
        ),
        link=link,
        curve=best.curve,
        family=best.target.family.name,
        cutoff=best.target.family.cutoff,
        converged=best.converged,
        iterations=best.iterations,
        margin=margin[1] if margin else None,
        weighting="used" if weighting else "none",
        first_stage=(weighting.plain, weighting.log_scale) if weighting else None,
        chose_smoothing=smoothing is None,
        rivals=tuple((rival.fit.curve, rival.standing) for rival in rivals),
    )
    return estimate, best.target.weights
