"""What either estimator finds."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from simstat._core import passes
from simstat._types import Floats, Ints, Matrix
from simstat.links.criterion import Curve
from simstat.links.data import Whitening
from simstat.links.layout import Layout
from simstat.links.link import Link
from simstat.terms.control import Control
from simstat.terms.model import Terms


@dataclass(frozen=True)
class MarginReport:
    """The margin problem that was solved, and the search that led to it.

    Attributes
    ----------
    C, power, epsilon, solver
        As for :meth:`simstat.SIM.fit`.
    pivots, gap
        As in :class:`~simstat.margin.solve.MarginSolution`.
    rows : int
        The number of rows in the problem.

    Examples
    --------
    >>> from simstat import SIM, datasets
    >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
    >>> print(fit.model.fit("margin", C=10).margin.gap < 1e-7)
    True
    """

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
    #: None stands for a straight index of all the design's columns; read ``terms``.
    given_terms: Terms | None = None
    #: For the columns of the terms outside the link, as ``centre`` and ``whitener`` are.
    outside_whitening: Whitening | None = None
    control: Control | None = None
    #: Whether the response was fitted as ``Family.softened`` gives it.
    softened: bool = True

    @cached_property
    def terms(self) -> Terms:
        return self.given_terms or Terms.plain(len(self.coef))

    @property
    def outside(self) -> Floats:
        """The coefficients outside the link, on its working scale."""
        whitening = self.outside_whitening
        return np.empty(0) if whitening is None else whitening.whitener @ self.curve.outside

    @property
    def outside_centre(self) -> Floats:
        return np.empty(0) if self.outside_whitening is None else self.outside_whitening.centre

    def index(self, X: Matrix) -> Floats:
        """At design rows, without any first-stage residuals."""
        if not self.terms.is_plain:
            side = self.terms.index
            return side.value(X, self.coef) - self.centre[: side.size] @ self.coef[: side.size]
        if isinstance(X, np.ndarray):
            return passes.project(np.ascontiguousarray(X), self.centre, self.coef)
        return X @ self.coef - self.centre @ self.coef

    def beyond(self, X: Matrix, *, effects: bool = True) -> Any:
        """What is added after ``link`` at design rows, on its working scale."""
        terms = self.terms
        if not terms.beyond_link:
            return 0.0
        added = terms.outside.value(X, self.outside) + terms.offset(X) / self.link.working_unit
        if effects and terms.sizes:
            added += self.curve.effects[terms.levels(X)].sum(axis=1)
            added[np.isnan(X[:, terms.absorbed]).any(axis=1)] = np.nan
        return added

    @property
    def layout(self) -> Layout:
        first_stage = self.control.size if self.control else 0
        return Layout.of(len(self.coef), len(self.outside), self.curve.basis.size, first_stage)

    @property
    def rank(self) -> int:
        """The number of the index's slopes that are not aliased."""
        return len(self.free)

    @cached_property
    def free(self) -> Ints:
        free = ~self.terms.index.bends if self.given_terms else np.empty(0, bool)
        free = np.concatenate([free, np.ones(len(self.coef) - len(free), bool)])
        free[self.aliased] = False
        return np.flatnonzero(free)
