"""From rows of the design to those that the criterion reads, with a column per parameter."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from simstat._types import Bools, Floats
from simstat.links.criterion import Penalty
from simstat.links.data import Data, Whitening
from simstat.sums.rows import Chunk, Moments
from simstat.terms.control import FirstStageFit
from simstat.terms.model import Terms

# A bend's variance counts as this much more than it is. Bends that other columns determine then
# keep a parameter, which the penalty settles, and the index's variance is still one to six digits.
_RIDGE = 1e-7


def with_levels(design: Data, terms: Terms) -> Data:
    """The design's rows with any absorbed effects' levels, as the functions below take them."""
    if not (terms.sizes or len(terms.endogenous)):
        return design
    # Absorbed effects and a first stage are solved for on all the rows at once.
    rows = design.rows.sample()
    beyond = rows.beyond._replace(levels=terms.levels(rows.X) if terms.sizes else None)
    return replace(design, rows=replace(rows, beyond=beyond), sizes=terms.sizes)


def linear_view(design: Data, terms: Terms) -> Data:
    """The design's predictors as a linear fit sees them: within any absorbed effects, whitened."""

    def predictors(chunk: Chunk) -> dict[str, Any]:
        return {"X": np.ascontiguousarray(design.within(chunk.X[:, : terms.predictors]))}

    return design.changed(predictors).whitened()


def expanded(design: Data, terms: Terms, stage: FirstStageFit | None) -> Data:
    """The rows with the columns of both sides, which are not yet whitened."""

    def columns(chunk: Chunk) -> dict[str, Any]:
        X = terms.index.matrix(chunk.X)
        outside = terms.outside.matrix(chunk.X) if terms.outside.terms else None
        beyond = chunk.beyond._replace(outside=outside, instruments=stage and stage.regressors)
        return {"X": X if stage is None else np.hstack([X, stage.residuals]), "beyond": beyond}

    return design.changed(columns, units=design.units._replace(confined=not terms.beyond_link))


def side_moments(data: Data, terms: Terms) -> list[Moments]:
    """Of the index's columns and, if there are any, of those outside the link."""
    calls = [lambda: data.moments_of(lambda chunk: chunk.X)]
    if terms.outside.terms:
        calls.append(lambda: data.moments_of(lambda chunk: chunk.beyond.outside))
    return data.rows.together(*calls)


def whitenings(
    data: Data, terms: Terms, aliased: Bools, sides: list[Moments]
) -> tuple[Whitening, Whitening | None]:
    """Of the index's columns and those outside the link, given the design's aliased columns."""
    index, outside, residuals = terms.index, terms.outside, (0, len(terms.endogenous))
    left_out = np.pad(index.marked(aliased), residuals)
    own = data.whitened(np.pad(_RIDGE * index.bends, residuals), left_out, sides[0]).whitening
    if not outside.terms:
        return own, None
    ridge, left_out = _RIDGE * outside.bends, outside.marked(aliased)
    return own, Whitening.of(sides[1], ridge, left_out)


def whitened(data: Data, index: Whitening, outside: Whitening | None) -> Data:
    def change(chunk: Chunk) -> dict[str, Any]:
        columns = outside.apply(chunk.beyond.outside) if outside and len(outside.kept) else None
        return {"beyond": chunk.beyond._replace(outside=columns)}

    return data.changed(change, maybe_whitening=index, outside_whitening=outside)


def to_terms(data: Data) -> Floats:
    """Gives the coefficients of both sides' columns from the whitened ones."""
    outside = data.outside_whitening
    own = data.whitening.whitener
    return block_diag(own, outside.whitener) if outside else own


def penalties(data: Data, terms: Terms, strength: float) -> tuple[Penalty, ...]:
    """For each curve that is not aliased, with this multiple of its roughness for weights."""
    matrix, found = to_terms(data), []
    for side, start in ((terms.index, 0), (terms.outside, len(data.whitening.centre))):
        for term, at in side:
            rows = matrix[start:][at]
            if term.curved and rows.any():
                weights = strength * term.roughness
                found.append(Penalty(rows, term.roughness, term.constraints, weights))
    return tuple(found)
