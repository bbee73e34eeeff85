"""From the design's description of its terms to the terms that are fitted."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from simstat.design.design import Design
from simstat.estimation.directions import DirectionFit
from simstat.terms.base import Side, Term
from simstat.terms.model import Terms
from simstat.terms.spline import SIGNS, Spline
from simstat.terms.straight import Straight

# With fewer values than this, what an instrument leaves of a regressor cannot be independent of
# the instrument, as a control function requires.
_CONTINUOUS_VALUES = 6


def read_terms(design: Design, nobs: int, find_directions: Callable[[], DirectionFit]) -> Terms:
    """The ``design`` may hold only a sample of the ``nobs`` observations, with their extremes."""
    schema, X = design.schema, design.X
    if all(t.kind == "index" and not (t.shape or t.endogenous) for t in schema.terms):
        return Terms.plain(X.shape[1])
    wanted = any(term.shape == "verdict" for term in schema.terms)
    directions = find_directions() if wanted else None
    shapes = {sign: shape for shape, sign in SIGNS.items()}

    def side(kind: str) -> Side:
        columns = schema.columns_of(kind, curved=False)
        terms: list[Term] = [Straight(columns)] if len(columns) or kind == "index" else []
        for term in schema.terms:
            if term.kind == kind and (shape := term.shape):
                [j] = term.columns
                if shape == "verdict" and directions:
                    shape = shapes[directions.sign_of(j)]
                values = np.ascontiguousarray(X[:, j])
                terms.append(Spline.learn(j, shape, values, design.sample_weight, nobs))
        return Side(tuple(terms))

    endogenous = [term for term in schema.terms if term.endogenous]
    tainted = {name for term in endogenous for name in term.variables}
    clean = [term for term in schema.terms if not (term.endogenous or tainted & {*term.variables})]
    return Terms(
        side("index"),
        side("outside"),
        offsets=schema.columns_of("offset"),
        absorbed=schema.columns_of("absorbed"),
        endogenous=np.array([j for term in endogenous for j in term.columns], np.intp),
        exogenous=np.array([j for term in clean for j in term.columns], np.intp),
        sizes=tuple(len(term.levels) for term in schema.terms if term.kind == "absorbed"),
    )


def check_continuous(design: Design, terms: Terms, least_squares: bool) -> None:
    """A straight term of a ``least_squares`` fit may be discrete, since that is two-stage OLS."""
    curved = design.schema.columns_of("index", curved=True)
    for j in np.intersect1d(terms.endogenous, curved) if least_squares else terms.endogenous:
        if (count := len(np.unique(design.X[:, j]))) < _CONTINUOUS_VALUES:
            raise ValueError(
                f"the endogenous regressor {design.schema.names[j]!r} is discrete, with {count} "
                "values, and a control function needs a continuous one. Two-stage least squares "
                "does not: use family='gaussian' with link='linear', and a straight term"
            )
