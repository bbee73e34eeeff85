"""The control function: a linear first stage, whose residuals join the index."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from simstat._types import Floats
from simstat.links.data import Data
from simstat.sums import moments
from simstat.sums.rows import Chunk
from simstat.terms.model import Terms

# An exogenous curve brings its slope and this many bends to the first stage, which has no penalty.
_BENDS = 3
# The residuals' distribution is kept as the means of stretches between these normal scores. Their
# spacing loses under a two-hundredth of the variance, which is then put back.
_CUTS = ndtr(np.linspace(-3.6, 3.6, 31))


class Control(NamedTuple):
    """What a fit keeps of its first stage."""

    #: The residuals' distribution, as a few rows of them with their shares.
    residuals: Floats
    shares: Floats
    #: The number of the first stage's coefficients, over all the endogenous columns.
    size: int

    @classmethod
    def of(cls, residuals: Floats, coef: Floats, rows: Chunk) -> Control:
        """``coef`` is what the residuals are multiplied by in the index."""
        weight = np.ones(len(residuals)) if rows.sample_weight is None else rows.sample_weight
        part = residuals @ coef
        cuts = np.unique(moments.quantiles(part, rows.sample_weight, _CUTS))
        stretch = np.unique(np.searchsorted(cuts, part - 1e-12), return_inverse=True)[1]
        shares = np.bincount(stretch, weight)
        means = np.column_stack([np.bincount(stretch, weight * v) / shares for v in residuals.T])
        means *= np.sqrt(weight @ part**2 / (shares @ (means @ coef) ** 2 or 1))
        return cls(means, shares / shares.sum(), len(coef) * rows.beyond.instruments.shape[1])


class FirstStageFit(NamedTuple):
    residuals: Floats
    #: Uncorrelated columns of unit variance: the constant, the exogenous terms, the instruments.
    regressors: Floats
    #: The coefficients of the excluded instruments, which are the last regressors.
    excluded: Floats


def first_stage(design: Data, terms: Terms) -> FirstStageFit:
    """For rows of the design, within any absorbed effects."""
    rows = design.rows.sample()
    X, weight, controls = rows.X, rows.sample_weight, [rows.X[:, terms.offsets]]
    for term in (*terms.index.terms, *terms.outside.terms):
        wanted = np.resize(np.isin(term.columns, terms.exogenous), term.size)
        wanted[len(term.columns) + _BENDS :] = False
        controls.append(term.matrix(X[:, term.columns])[:, wanted])
    count, columns = len(terms.endogenous), np.hstack([*controls, rows.beyond.instruments])
    table = np.hstack([columns, X[:, terms.endogenous]])
    table = design.within(table)
    centre, cov = moments.covariance(table, weight)
    table = table - centre
    kept, factor = moments.independent_columns(centre[:-count], cov[:-count, :-count])
    excluded = int((kept >= columns.shape[1] - rows.beyond.instruments.shape[1]).sum())
    if excluded < count:
        raise ValueError(
            f"too few instruments: {count} are needed, and {excluded} vary beyond what the "
            "other predictors and any fixed effects explain"
        )
    whitener = moments.whitener(factor)
    regressors, coef = table[:, kept] @ whitener.T, whitener @ cov[kept, -count:]
    residuals = table[:, -count:] - regressors @ coef
    return FirstStageFit(
        residuals, np.column_stack([np.ones(len(X)), regressors]), coef[-excluded:]
    )
