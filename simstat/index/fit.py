"""The one fitting routine, behind the statsmodels-style, scikit-learn and R interfaces."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from simstat.index.estimate import Estimate
from simstat.index.margin_method import fit_margin
from simstat.index.options import FitOptions
from simstat.index.sls import fit_sls
from simstat.links.data import Data
from simstat.sums.rows import Moments
from simstat.terms import expansion
from simstat.terms.control import first_stage
from simstat.terms.model import Terms

#: ``method="auto"`` refines from this many rows per coefficient, and this many rows of the rarer
#: of two outcomes. From there its intervals hold; see docs/benchmarks.md.
ROWS_PER_COEFFICIENT, EVENTS_PER_COEFFICIENT = 3, 2
#: From this many rows per coefficient, refining also predicts as well as the margin method.
ROWS_TO_PREDICT = 10
# The link takes two rows, and the noise two more.
_SPARE_ROWS = 4
# From this many rows for each fixed effect, the bias in a binomial fit's average effects is a small
# part of their error; see docs/benchmarks.md.
_ROWS_PER_EFFECT = 20


def fit_index(data: Data, options: FitOptions, terms: Terms | None = None) -> tuple[Estimate, Data]:
    """Fit the model to rows of the design. Also returns them with any variance weights."""
    X = data.rows.sample().X
    terms = terms or Terms.plain(X.shape[1])
    if not terms.is_plain:
        return _fit_terms(data, options, terms)
    if not options.monotone or options.link.kind == "linear":
        options = options.refined("monotone=False" if not options.monotone else "link='linear'")
    tall = not sparse.issparse(X) and X.shape[1] < data.nobs
    data = data.whitened() if tall else data
    rank = len(data.whitening.kept) if tall else X.shape[1]
    if options.method == "sls" and (not tall or data.nobs < rank + _SPARE_ROWS):
        raise ValueError(
            f"method='sls' needs dense predictors and at least {rank + _SPARE_ROWS} rows for "
            f"{rank} of them; got {data.nobs:.0f}. Use method='margin'"
        )
    may_refine = options.method == "auto" and tall and not options.searches
    if options.method == "sls" or (may_refine and _allows_errors(data, rank)):
        return fit_sls(data, terms, options)
    return fit_margin(data, options), data


def _allows_errors(data: Data, rank: int) -> bool:
    if data.family.two_valued and data.rarer < EVENTS_PER_COEFFICIENT * rank:
        # Neither estimator then has errors, and the classes separate unless the rows are many.
        return data.nobs >= ROWS_TO_PREDICT * rank
    return data.nobs >= max(ROWS_PER_COEFFICIENT * rank, rank + _SPARE_ROWS)


def _fit_terms(design: Data, options: FitOptions, terms: Terms) -> tuple[Estimate, Data]:
    what = "a model with curves, offsets, terms outside the link, fixed effects or instruments"
    options = options.refined(what)
    if options.variance_weighting:
        raise ValueError(f"variance_weighting does not apply to {what}")
    if terms.beyond_link and options.link.kind not in ("spline", "linear"):
        raise ValueError(f"link={options.link.kind!r} does not apply to {what}; use 'spline'")
    if terms.sizes:
        _check_absorbed(design, terms.sizes)
    design = expansion.with_levels(design, terms)

    def checked_view() -> Data:
        linear = expansion.linear_view(design, terms)
        needed = len(linear.whitening.kept) + len(terms.endogenous) + _SPARE_ROWS
        if design.nobs < (needed := needed + design.absorbed_df):
            raise ValueError(f"this model needs at least {needed} rows; got {design.nobs:.0f}")
        return linear

    def expanded() -> tuple[Data, list[Moments]]:
        stage = first_stage(design, terms) if len(terms.endogenous) else None
        data = expansion.expanded(design, terms, stage)
        return data, expansion.side_moments(data, terms)

    linear, (data, sides) = design.rows.together(checked_view, expanded)
    aliased = ~np.isin(np.arange(terms.predictors), linear.whitening.kept)
    data = expansion.whitened(data, *expansion.whitenings(data, terms, aliased, sides))
    # Only clustered errors need it again.
    return fit_sls(
        replace(data, linear_view=linear if data.dependence.groups else None), terms, options
    )


def _check_absorbed(data: Data, sizes: tuple[int, ...]) -> None:
    rows = data.nobs / sum(sizes)
    if data.family.robust:
        raise ValueError("loss='huber' does not apply with fixed effects, which would bias it")
    if data.family.incidental_bias and rows < _ROWS_PER_EFFECT:
        raise ValueError(
            f"with {rows:.1f} rows for each fixed effect a binomial fit has incidental-parameter "
            f"bias; it needs {_ROWS_PER_EFFECT}. Use family='gaussian', a probability model in "
            "which the effects add to the mean and cause no bias"
        )
