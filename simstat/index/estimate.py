"""What either estimator finds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simstat._core import passes
from simstat._types import Floats, Ints, Matrix
from simstat.index.layout import Layout
from simstat.links.criterion import Curve
from simstat.links.link import Link


@dataclass(frozen=True)
class MarginReport:
    """The margin problem that was solved, and the search that led to it."""

    C: float
    power: int
    epsilon: float
    solver: str
    pivots: int
    gap: float
    rows: int
    #: What it took, besides a higher power, to keep w from collapsing to zero: nothing, weights
    #: that "balance" the response, or its "ranks".
    remedy: str = ""
    #: "cv" or "validation" if there was a search; ``errors[i, j]`` is the normalised root mean
    #: squared error at ``costs[i]`` and ``smoothings[j]`` (NaN: chosen by REML).
    search: str | None = None
    costs: Floats | None = None
    smoothings: Floats | None = None
    errors: Floats | None = None


@dataclass(frozen=True)
class Estimate:
    """The fit on the standardised index ``t = (x - centre) @ coef``, which has unit variance."""

    method: str
    #: The name of the response's family.
    family: str
    loss: str
    coef: Floats
    centre: Floats
    #: See ``Predictors``; None when there are as many columns as rows, or they are sparse.
    whitener: Floats | None
    aliased: Ints
    link: Link
    #: The monotone cubic spline of the index, which is the link if that is of the default kind.
    curve: Curve
    cutoff: float
    converged: bool
    iterations: int
    #: None only if the refinement's margin start collapsed.
    margin: MarginReport | None
    #: "used" if the rows have variance weights.
    weighting: str = "none"
    #: What those weights came from; see ``Weighting``.
    first_stage: tuple[Curve, Curve] | None = None
    #: Whether the data chose the smoothing of ``curve``.
    chose_smoothing: bool = True
    #: Other optima, each with its standing; see ``Rival``.
    rivals: tuple[tuple[Curve, float], ...] = ()

    def index(self, X: Matrix) -> Floats:
        if isinstance(X, np.ndarray):
            return passes.project(np.ascontiguousarray(X), self.centre, self.coef)
        return X @ self.coef - self.centre @ self.coef

    @property
    def layout(self) -> Layout:
        return Layout.of(len(self.coef), self.curve.basis.size)

    @property
    def rank(self) -> int:
        return len(self.coef) - len(self.aliased)

    @property
    def free(self) -> Ints:
        return np.delete(np.arange(len(self.coef)), self.aliased)
