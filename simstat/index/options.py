"""The options of a fit, checked once."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from simstat._checks import check_choice, check_count
from simstat._types import INTERCEPT_NAMES, Split
from simstat.links.evidence import STRAIGHT
from simstat.links.fitting import LinkOptions, check_smoothing

#: Cherkassky's rule gives C = 3 for a standardised response; the paper scales it by 1/4 to 4.
CHERKASSKY_GRID = (0.75, 1.5, 3.0, 6.0, 12.0)


@dataclass(frozen=True)
class FitOptions:
    """See :meth:`simstat.SIM.fit`. An empty ``costs`` stands for the default path."""

    method: str = "auto"
    costs: tuple[float, ...] = ()
    power: int = 1
    epsilon: float = 0.0
    solver: str = "simplex"
    link: LinkOptions = field(default_factory=LinkOptions)
    smoothings: tuple[float | None, ...] = (None,)
    cv: int | tuple[Split, ...] | None = None
    #: Whether the one split in ``cv`` is a validation set.
    validation: bool = False
    refit: str = "all"
    variance_weighting: bool = False
    monotone: bool = True
    #: One more starting direction, as coefficients on the design's columns.
    start: tuple[float, ...] | None = None
    maxiter: int = 500
    n_jobs: int = -1
    progress: bool = True

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("auto", "sls", "margin"))
        check_choice("power", self.power, (1, 2))
        check_choice("solver", self.solver, ("simplex", "interior-point"))
        check_choice("refit", self.refit, ("all", "link", "none"))
        check_choice("variance_weighting", self.variance_weighting, (False, True))
        check_choice("monotone", self.monotone, (False, True))
        check_count("maxiter", self.maxiter, 1)
        if not (isinstance(self.epsilon, Real) and 0 <= self.epsilon < np.inf):
            raise ValueError(f"epsilon must be a finite number, at least 0; got {self.epsilon!r}")
        if self.refit != "all" and not self.validation:
            raise ValueError(f"refit={self.refit!r} needs a validation set")
        if self.link.kind == "isotonic" and self.smoothings != (None,):
            raise ValueError("smoothing does not apply to link='isotonic'")
        if not self.monotone and self.link.kind not in ("spline", "linear"):
            raise ValueError("monotone=False needs link='spline'")
        if self.link.kind == "linear" and self.smoothings != (None,):
            raise ValueError("smoothing does not apply to link='linear'")
        if self.method == "margin" and self.start is not None:
            raise ValueError("start does not apply to method='margin', whose problem is convex")
        if self.method == "sls" and self.searches:
            raise ValueError(
                "a validation set, or several values of C or smoothing, needs method='margin'"
            )

    def straight_link(self, nobs: float) -> bool:
        """Whether the link is to be straight, by its kind or by a penalty that leaves no bend."""
        stiff = self.link.kind == "spline" and (self.smoothings[0] or 0) >= STRAIGHT * nobs
        return self.link.kind == "linear" or (stiff and not self.searches)

    def refined(self, what: str) -> FitOptions:
        """The same options for something that only the refinement can fit."""
        if self.method == "margin" or self.searches:
            raise ValueError(f"the margin method and its search do not apply to {what}")
        return replace(self, method="sls")

    @property
    def searches(self) -> bool:
        """Whether the user has asked for the margin method's search."""
        return len(self.costs) > 1 or len(self.smoothings) > 1 or self.validation


def read_costs(C: Any) -> tuple[float, ...]:
    if C is None or (isinstance(C, str) and C == "cherkassky"):
        return () if C is None else CHERKASSKY_GRID
    costs = np.ravel(C).tolist()
    if not costs or not all(isinstance(c, Real) and 0 < float(c) < np.inf for c in costs):
        raise ValueError(
            f"C must be one or more positive, finite numbers, 'cherkassky' or None; got {C!r}"
        )
    return tuple(sorted(set(map(float, costs))))


def read_smoothings(smoothing: Any) -> tuple[float | None, ...]:
    values = tuple(np.ravel(smoothing).tolist())
    for value in values or [smoothing]:
        check_smoothing(value)
    return values


def read_start(start: Any, names: tuple[str, ...]) -> tuple[float, ...]:
    """Coefficients in the order of ``names``. Given by name, those left out are zero.

    An intercept is ignored, so that the coefficients of OLS or logit can be given as they are.
    """
    if hasattr(start, "keys"):
        given = {str(name): value for name, value in start.items()}
        if unknown := given.keys() - {*names, *INTERCEPT_NAMES}:
            raise ValueError(f"start names {min(unknown)!r}, which is not a coefficient")
        start = [given.get(name, 0.0) for name in names]
    values = np.ravel(start).tolist()
    finite = all(isinstance(value, Real) and np.isfinite(float(value)) for value in values)
    if len(values) != len(names) or not finite or not any(values):
        raise ValueError(f"start must be {len(names)} finite numbers, not all zero")
    return tuple(map(float, values))
