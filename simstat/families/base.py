"""What the solver and the inference need to know about a family."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from simstat._core import passes
from simstat._types import Bools, Floats
from simstat.sums import moments


class Prepared(NamedTuple):
    """A response in the family's units: it is ``offset + spread * y``."""

    offset: float
    spread: float
    y: Floats


@dataclass(frozen=True)
class Family:
    """A subclass gives its loss and overrides the rest as needed; see docs/architecture.md.

    The fitted curve is on the family's working scale, which by default is that of the mean.
    """

    #: Each family by name. A subclass that keeps its parent's name is a variant of it.
    registry: ClassVar[dict[str, type[Family]]] = {}
    name: ClassVar[str]
    #: Its own link, by statsmodels' name, and how a summary calls a straight learned link.
    link: ClassVar[str] = "identity"
    straight: ClassVar[str] = "linear"
    #: Whether its distribution's variance has a free factor, as a count's has not.
    free_scale: ClassVar[bool] = True
    #: The loss's number in ``losses.pxi``, if it has a compiled one.
    kernel: ClassVar[int | None] = None
    #: Whether one Newton step fits a curve exactly.
    quadratic: ClassVar[bool] = False
    #: Whether the response has two values, so that its variance is known and its classes may part.
    two_valued: ClassVar[bool] = False
    #: Whether responses at the edge of the range can draw the working value to infinity.
    separable: ClassVar[bool] = False
    #: Whether absorbed effects that rest on a few rows each bias the other estimates.
    incidental_bias: ClassVar[bool] = False
    #: For a robust loss, its mean curvature under Gaussian noise; else None.
    mean_curvature: ClassVar[float | None] = None

    #: Where a robust loss stops being quadratic.
    cutoff: float = 1.0

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            cls.registry[cls.name] = cls

    @property
    def identity(self) -> bool:
        """Whether the working scale is the mean's, which can then leave the response's range."""
        return self.link == "identity"

    @property
    def robust(self) -> bool:
        return self.mean_curvature is not None

    def prepare(self, y: Floats, sample_weight: Floats | None) -> Prepared:
        raise NotImplementedError

    def softened(
        self, y: Floats, sample_weight: Floats | None, nobs: float, offset: Floats | None
    ) -> Floats:
        """The prepared ``y`` with one more observation, at the overall rate, spread over the rows.

        That keeps the working value finite where a predictor separates the responses.
        """
        return (nobs * y + moments.mean(y, sample_weight)) / (nobs + 1) if self.separable else y

    def observed(self, y: Floats) -> Floats:
        """The prepared ``y`` without whatever was added to keep the loss bounded."""
        return y

    def bounded(self, y: Floats) -> Floats:
        """The observed ``y`` for a linear fit, which for a robust family has no outliers."""
        return self.observed(y)

    def loss(self, y: Floats, working: Floats) -> Floats:
        """Three rows: each observation's loss, minus its first derivative, and its second."""
        if self.kernel is None:
            raise NotImplementedError
        return passes.row_losses(self.kernel, self.cutoff, y, working)

    def tuned(self, residuals: Floats, sample_weight: Floats | None, inflation: float) -> Self:
        """A robust family with its cutoff set from residuals, whose variance is to be inflated."""
        return self

    def unit_variance(self, mean: Floats) -> Floats:
        raise NotImplementedError

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        raise NotImplementedError

    def log_density(
        self, y: Floats, mean: Floats, weights: Floats, trials: Floats, scale: float
    ) -> Floats:
        """By statsmodels' rule: weights multiply a count's, and divide a continuous variance."""
        raise NotImplementedError

    def glm_log_density(
        self, y: Floats, mean: Floats, weights: Floats, trials: Floats, scale: float
    ) -> Floats:
        """By the rule of R's ``glm``, where that differs."""
        return self.log_density(y, mean, weights, trials, scale)

    def variance(
        self, mean: Floats, residuals: Floats, sample_weight: Floats | None
    ) -> tuple[float, float]:
        """Estimate a and b in the response's variance a m + b m², where m is its mean."""
        raise NotImplementedError

    def working(self, mean: Any) -> Any:
        return mean

    def linear(self, working: Floats, offset: float, spread: float) -> Floats:
        """The family's link function of the mean, for a response prepared in these units."""
        return offset + spread * working if self.identity else working

    def mean(self, working: Floats) -> Floats:
        return working

    def mean_slope(self, working: Floats) -> Floats:
        return np.ones(len(working))

    def mean_bend(self, working: Floats) -> Floats:
        """The mean's second derivative in the working value."""
        return np.zeros(len(working))


class LogLinked(Family):
    """A response that is never negative, fitted on the log of its mean."""

    link = "log"

    def in_range(self, y: Floats) -> tuple[Bools, str]:
        """Which values the family allows, and those in words. Zeros can separate the rows."""
        return (
            (y >= 0, "values that are not negative")
            if self.separable
            else (y > 0, "positive values")
        )

    def variance(
        self, mean: Floats, residuals: Floats, sample_weight: Floats | None
    ) -> tuple[float, float]:
        return 0.0, moments.mean((residuals / mean) ** 2, sample_weight)

    def prepare(self, y: Floats, sample_weight: Floats | None) -> Prepared:
        mean = moments.mean(y, sample_weight)
        return Prepared(0.0, mean, y / mean)

    def working(self, mean: Any) -> Any:
        return np.log(mean)

    def linear(self, working: Floats, offset: float, spread: float) -> Floats:
        return working + np.log(spread)

    def mean(self, working: Floats) -> Floats:
        # The bound is near the largest double, and lets a wild row be huge without overflowing.
        return np.exp(np.minimum(working, 600))

    mean_slope = mean_bend = mean
