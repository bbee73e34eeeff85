"""The index coefficients under a normalisation, and which of them can have standard errors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simstat._types import Floats
from simstat.index.estimate import Estimate
from simstat.inference import delta
from simstat.inference.assess import Inference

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

    @property
    def errors(self) -> Floats:
        return self.values * np.nan if self.cov is None else np.sqrt(self.cov.diagonal())


def normalise(estimate: Estimate, inference: Inference, rule: str | int, nobs: int) -> Coefficients:
    coef = estimate.coef
    if isinstance(rule, int) and coef[rule] == 0:
        raise ValueError("normalize names a column whose coefficient is zero or aliased")
    unit = np.sqrt(1 - 1 / nobs) if rule == "sd" else 1 / delta.divisor(coef, rule)
    values = coef * unit
    if isinstance(rule, int):
        values[rule] = np.sign(coef[rule])
    reasons = np.full(len(coef), inference.reason, dtype=object)
    cov = None
    if inference.cov is not None:
        cov, doubt = delta.normalised(coef, inference.cov, rule)
        cov *= unit**2 if rule == "sd" else 1
        reasons[inference.unsupported] = UNSUPPORTED
        if doubt > 1 / _DIVISOR_Z or (isinstance(rule, int) and reasons[rule]):
            reasons[:] = "the normalisation divides by an imprecise coefficient; use normalize='sd'"
        if rule == "norm":
            # Near ±1 a coefficient's error is of second order, which the delta method misses.
            reasons[cov.diagonal() < (values * cov.trace()) ** 2] = PINNED
        if isinstance(rule, int) or estimate.rank == 1:
            reasons[rule if isinstance(rule, int) else estimate.free] = PINNED
    reasons[estimate.aliased] = ALIASED
    if cov is not None:
        cov[reasons != ""] = cov[:, reasons != ""] = np.nan
    return Coefficients(values, float(unit), cov, reasons.tolist())
