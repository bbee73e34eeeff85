"""The one fitting routine, behind the statsmodels-style, scikit-learn and R interfaces."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from simstat.index import start
from simstat.index.estimate import Estimate
from simstat.index.margin_method import fit_margin
from simstat.index.options import FitOptions
from simstat.index.refine import Refinement
from simstat.index.search import best_of, search
from simstat.index.weighting import Weighting
from simstat.links import fitting
from simstat.links.data import Data

#: ``method="auto"`` refines from this many rows per coefficient, and this many rows of the rarer
#: of two outcomes. From there its intervals hold; see docs/benchmarks.md.
ROWS_PER_COEFFICIENT, EVENTS_PER_COEFFICIENT = 3, 2
#: From this many rows per coefficient, refining also predicts as well as the margin method.
ROWS_TO_PREDICT = 10
# The link takes two rows, and the noise two more.
_SPARE_ROWS = 4


def fit_index(data: Data, options: FitOptions) -> tuple[Estimate, Data]:
    """Fit the model. Also returns ``data`` with any variance weights that were used."""
    X = data.rows.sample().X
    tall = not sparse.issparse(X) and X.shape[1] < data.nobs
    data = data.whitened() if tall else data
    rank = len(data.whitening.kept) if tall else X.shape[1]
    if options.method == "sls" and (not tall or data.nobs < rank + _SPARE_ROWS):
        raise ValueError(
            f"method='sls' needs dense predictors and at least {rank + _SPARE_ROWS} rows for "
            f"{rank} of them; got {data.nobs:.0f}. Use method='margin'"
        )
    enough = tall and not options.searches and _allows_errors(data, rank)
    if options.method == "sls" or (options.method == "auto" and enough):
        return _fit_sls(data, options)
    return fit_margin(data, options), data


def _allows_errors(data: Data, rank: int) -> bool:
    if data.family.two_valued and data.rarer < EVENTS_PER_COEFFICIENT * rank:
        # Neither estimator then has errors, and the classes separate unless the rows are many.
        return data.nobs >= ROWS_TO_PREDICT * rank
    return data.nobs >= max(ROWS_PER_COEFFICIENT * rank, rank + _SPARE_ROWS)


def _fit_sls(data: Data, options: FitOptions) -> tuple[Estimate, Data]:
    # A smoothing given for another kind of link is on another scale, so it is not used here.
    own_link = options.link.kind == "spline"
    smoothing = options.smoothings[0] if own_link else None
    starts = [start.linear_direction(data)]
    order = start.row_order(data, starts[0])
    if margin := start.margin_direction(data, order, options):
        starts.append(margin[0])
    if options.start is not None:
        starts.append(start.given_direction(data, np.array(options.start)))
    pilot = start.pilot(data, order)
    del order
    best, rivals = search(Refinement(data, smoothing, options.maxiter), pilot, starts)
    weighting = None
    if options.variance_weighting and data.family.quadratic and best.converged:
        weighting = Weighting.estimate(data, best.curve)
        data, optima = weighting.apply(data), [best, *(rival.fit for rival in rivals)]
        best, rivals = best_of(
            data, [*map(Refinement(data, smoothing, options.maxiter).resume, optima)]
        )

    along, (centre, whitener) = data.along(best.curve.direction), data.whitening
    if own_link:
        link = fitting.smoothed_link(along, options.link, best.curve, best.df)
    else:
        link = fitting.fit_standardised(
            along, options.link, options.smoothings[0], on_evidence=True
        )[0]
    estimate = Estimate(
        method="sls",
        loss=options.link.loss,
        coef=whitener @ best.curve.direction,
        centre=centre,
        whitener=whitener,
        aliased=np.flatnonzero(~whitener.any(axis=1)),
        link=link,
        curve=best.curve,
        family=best.family.name,
        cutoff=best.family.cutoff,
        converged=best.converged,
        iterations=best.iterations,
        margin=margin[1] if margin else None,
        weighting="used" if weighting else "none",
        first_stage=weighting and weighting[:],
        chose_smoothing=smoothing is None,
        rivals=tuple((rival.fit.curve, rival.standing) for rival in rivals),
    )
    return estimate, data
