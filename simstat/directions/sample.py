"""The standardised pilot rows, and the small regressions that are run on them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstat._types import Bools, Floats
from simstat.sums import moments

# Keeps a regression solvable when its columns repeat, as hinges at tied knots do.
_RIDGE = 1e-8
#: Added to a variance that may be exactly zero before dividing by it.
TINY = 1e-20


@dataclass(frozen=True)
class PilotSample:
    """Under ``weights``, which add up to one, ``y`` and each row of ``Z`` are standardised."""

    #: A predictor in each row, and an observation in each column.
    Z: Floats
    y: Floats
    weights: Floats
    #: Kish's effective number of observations.
    nobs: float

    @cached_property
    def nonbinary(self) -> Bools:
        """Which predictors take more than two values."""
        Z = self.Z
        return ((Z.min(axis=1)[:, None] < Z) & (Z.max(axis=1)[:, None] > Z)).any(axis=1)

    @cached_property
    def uneven_weights(self) -> Floats | None:
        """The weights, or None if they are all the same."""
        return self.weights if np.ptp(self.weights) else None

    def mean_square(self, values: Floats) -> Floats:
        return values**2 @ self.weights

    def quantiles(self, values: Floats, levels: Floats) -> Floats:
        return moments.quantiles(values, self.uneven_weights, levels)

    def knots(self, values: Floats, levels: Floats) -> list[float]:
        """The quantiles at these rising levels, without repeats."""
        return list(dict.fromkeys(self.quantiles(values, levels).tolist()))

    def products(self, design: Floats) -> Floats:
        """The weighted means of the products of its rows."""
        if self.uneven_weights is None:
            return design @ design.T * self.weights[0]
        return (design * self.weights) @ design.T

    def regress(self, y: Floats, design: Floats, ridge: float = _RIDGE) -> Floats:
        """The weighted least-squares coefficients of ``y`` on the rows of ``design``."""
        gram = self.products(design) + ridge * np.eye(len(design))
        return np.linalg.solve(gram, design @ (self.weights * y))
