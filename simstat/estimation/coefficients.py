"""The index coefficients under a normalisation, and which of them can have standard errors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from simstat._types import Floats
from simstat.index.estimate import Estimate
from simstat.inference import delta
from simstat.inference.assess import Inference
from simstat.sums.clusters import LONE_CLUSTER
from simstat.sums.estimates import Estimates

ALIASED = "aliased (constant, or a combination of earlier columns)"
PINNED = "pinned by the normalisation"
UNSUPPORTED = "rests on a single row or on a perfectly predicted group"
# A ratio is near enough to Gaussian only if its divisor is this many standard errors from zero.
_DIVISOR_Z = 3.0


def read_normalize(normalize: object, names: tuple[str, ...]) -> str | int:
    if isinstance(normalize, str) and normalize in ("sd", "norm", *names):
        return normalize if normalize in ("sd", "norm") else names.index(normalize)
    raise ValueError(f"normalize must be 'sd', 'norm' or a column's name; got {normalize!r}")


@dataclass(frozen=True)
class Coefficients:
    values: Floats
    #: ``values`` is the estimate's ``coef`` times this.
    unit: float
    #: None if no coefficient has a standard error; else NaN for those that have none.
    cov: Floats | None
    #: For each coefficient, why it has no standard error, or an empty string.
    reasons: list[str]
    #: The covariance of the coefficients times the link's average slope, in these units. Those
    #: products are zero just when the coefficients are, and owe nothing to the normalisation.
    null_cov: Floats | None = None
    #: The degrees of freedom, for all the coefficients or for each; None for the Gaussian.
    df: Any = None

    @property
    def errors(self) -> Floats:
        return self.values * np.nan if self.cov is None else np.sqrt(self.cov.diagonal())

    @property
    def estimates(self) -> Estimates:
        null = None if self.null_cov is None else np.sqrt(self.null_cov.diagonal())
        return Estimates(self.values, self.errors, self.df, null)


def unsupported(estimate: Estimate, inference: Inference) -> np.ndarray:
    """For each column, why nothing that depends on its coefficient has an error, or ""."""
    reasons = np.full(len(estimate.coef), "", dtype=object)
    if inference.unsupported is not None:
        reasons[inference.unsupported] = UNSUPPORTED
    if inference.support is not None and estimate.whitener is not None:
        reasons[inference.support.lone_columns(estimate.whitener)] = LONE_CLUSTER
    return reasons


def unscaled_covariance(estimate: Estimate, inference: Inference) -> Floats | None:
    """``Coefficients.null_cov``, in the units of the standardised index."""
    if inference.cov is None or inference.slope is None:
        return None
    coef, (gradient, sampling_variance) = estimate.coef, inference.slope
    jacobian = delta.rescaling(coef, gradient)
    return jacobian @ inference.cov @ jacobian.T + sampling_variance * np.outer(coef, coef)


def normalise(estimate: Estimate, inference: Inference, rule: str | int, nobs: int) -> Coefficients:
    coef = estimate.coef
    if isinstance(rule, int) and coef[rule] == 0:
        raise ValueError("normalize names a column whose coefficient is zero or aliased")
    unit = np.sqrt(1 - 1 / nobs) if rule == "sd" else 1 / delta.divisor(coef, rule)
    values = coef * unit
    if isinstance(rule, int):
        values[rule] = np.sign(coef[rule])
    reasons = np.full(len(coef), inference.reason or inference.index_reason, dtype=object)
    cov = null_cov = None
    if inference.cov is not None and not inference.index_reason:
        divisor = delta.divisor_gradient(coef, rule, estimate.layout)
        jacobian = unit * delta.rescaling(coef, -divisor)
        cov = jacobian @ inference.cov @ jacobian.T
        # Like any test of zero, whether the divisor is clear of zero is judged without the scaling.
        relative_error, by_coef = 0.0, divisor[: len(coef)]
        if (unscaled := unscaled_covariance(estimate, inference)) is not None:
            null_cov, relative_error = (
                unscaled * unit**2,
                np.sqrt(abs(by_coef @ unscaled @ by_coef)),
            )
        reasons = unsupported(estimate, inference)
        if relative_error > 1 / _DIVISOR_Z or (isinstance(rule, int) and reasons[rule]):
            reasons[:] = "the normalisation divides by an imprecise coefficient; use normalize='sd'"
        if rule == "norm":
            # Near ±1 a coefficient's error is of second order, which the delta method misses.
            reasons[cov.diagonal() < (values * cov.trace()) ** 2] = PINNED
        if isinstance(rule, int) or estimate.rank == 1:
            reasons[rule if isinstance(rule, int) else estimate.free] = PINNED
    reasons[estimate.aliased] = ALIASED
    for matrix in (cov, null_cov):
        if matrix is not None:
            matrix[reasons != ""] = matrix[:, reasons != ""] = np.nan
    df = inference.df if inference.support is None else inference.support.df[:-1]
    return Coefficients(values, float(unit), cov, reasons.tolist(), null_cov, df)
