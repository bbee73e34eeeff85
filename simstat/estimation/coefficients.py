"""The index coefficients under a normalisation, and which of them can have standard errors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from simstat._types import Bools, Floats, Ints
from simstat.design.design import Schema
from simstat.index.estimate import Estimate
from simstat.inference import delta
from simstat.inference.assess import Inference
from simstat.sums.clusters import LONE_CLUSTER
from simstat.sums.estimates import Estimates

ALIASED = "aliased (constant, or a combination of earlier columns)"
ABSORBED = "absorbed by the fixed effects, or a combination of them and earlier columns"
PINNED = "pinned by the normalisation"
UNSUPPORTED = "rests on a single row or on a perfectly predicted group"
# A ratio is near enough to Gaussian only if its divisor is this many standard errors from zero.
_DIVISOR_Z = 3.0


def read_normalize(normalize: object, schema: Schema) -> str | int:
    """The rule's name, or a position among the index's straight columns."""
    if isinstance(normalize, str) and normalize == "sd":
        return normalize
    names = [schema.names[j] for j in schema.columns_of("index", curved=False)]
    if not (isinstance(normalize, str) and normalize in ("norm", *names)):
        raise ValueError(
            "normalize must be 'sd', 'norm' or a column's name, which must be a straight one in "
            f"the index; got {normalize!r}"
        )
    if normalize == "norm" and not names:
        raise ValueError("normalize='norm' needs a straight term in the index; use 'sd'")
    return normalize if normalize == "norm" else names.index(normalize)


@dataclass(frozen=True)
class Coefficients:
    """Of the index's straight columns, and then of the straight columns outside the link."""

    names: tuple[str, ...]
    #: Their positions in the design.
    columns: Ints
    outside: Bools
    aliased: Bools
    values: Floats
    #: The index's coefficients are the estimate's ``coef`` times this.
    unit: float
    #: The gradients in the joint parameters of ``values``, and of the log of the index's divisor.
    #: Both are None if the fit has no covariance.
    jacobian: Floats | None
    divisor: Floats | None
    #: Whether the normalisation takes a degree of freedom from the index's coefficients here.
    tied: bool
    #: None if no coefficient has a standard error; else NaN for those that have none.
    cov: Floats | None
    #: For each coefficient, why it has no standard error, or an empty string.
    reasons: list[str]
    #: The covariance with the index's coefficients times the link's average slope, in these units.
    #: Those products are zero just when the coefficients are, and owe nothing to the normalisation.
    null_cov: Floats | None = None
    #: The degrees of freedom, for all the coefficients or for each; None for the Gaussian.
    df: Any = None

    @property
    def errors(self) -> Floats:
        return self.values * np.nan if self.cov is None else _errors(self.cov)

    @property
    def estimates(self) -> Estimates:
        null = None if self.null_cov is None else _errors(self.null_cov)
        return Estimates(self.values, self.errors, self.df, null)


def _errors(cov: Floats) -> Floats:
    # In an exact fit a variance is rounding, of either sign.
    return np.sqrt(np.abs(cov.diagonal()))


def aliased(estimate: Estimate) -> Bools:
    """For each of the design's columns that has parameters, whether it was left out."""
    terms = estimate.terms
    found = np.zeros(terms.predictors, dtype=bool)
    if len(estimate.aliased):
        slopes = terms.index.slopes
        found[list(slopes)] = np.isin(list(slopes.values()), estimate.aliased)
    if whitening := estimate.outside_whitening:
        slopes = terms.outside.slopes
        found[list(slopes)] = ~np.isin(list(slopes.values()), whitening.kept)
    return found


def unsupported(estimate: Estimate, inference: Inference) -> np.ndarray:
    """For each of those columns, why nothing that depends on it has an error, or ""."""
    reasons = np.full(estimate.terms.predictors, "", dtype=object)
    if inference.unsupported is not None:
        reasons[inference.unsupported] = UNSUPPORTED
    if inference.support is not None and (whitening := inference.supported_columns(estimate)):
        reasons[inference.support.lone_columns(whitening.whitener)] = LONE_CLUSTER
    return reasons


def normalise(
    schema: Schema, estimate: Estimate, inference: Inference, normalize: str, nobs: int
) -> Coefficients:
    rule, layout = read_normalize(normalize, schema), estimate.layout
    inside, beyond = (schema.columns_of(kind, curved=False) for kind in ("index", "outside"))
    columns, d = np.concatenate([inside, beyond]), len(inside)
    outside, left_out = np.arange(len(columns)) >= d, aliased(estimate)[columns]
    coef = estimate.coef[:d]
    if rule != "sd" and not delta.divisor(coef, rule):
        raise ValueError("normalize names a column whose coefficient is zero or aliased")
    unit = np.sqrt(1 - 1 / nobs) if rule == "sd" else 1 / delta.divisor(coef, rule)
    added = estimate.outside[: len(beyond)] * estimate.link.working_unit
    values = np.concatenate([coef * unit, added])
    if isinstance(rule, int):
        values[rule] = np.sign(coef[rule])
    tied = rule != "sd" or d == len(estimate.coef)
    reasons = np.full(len(columns), inference.reason, dtype=object)
    cov = null_cov = jacobian = divisor = None
    if inference.cov is not None:
        others = np.eye(len(beyond), layout.size, layout.outside.start) * estimate.link.working_unit
        divisor = delta.divisor_gradient(coef, rule, layout)
        jacobian = np.vstack([unit * delta.rescaling(coef, -divisor), others])
        cov = jacobian @ inference.coefficient_cov @ jacobian.T
        reasons = unsupported(estimate, inference)[columns]
        # Like any test of zero, whether the divisor is clear of zero is judged without the scaling.
        relative_error = 0.0
        if inference.slope is not None:
            null_cov = inference.unscaled(coef, unit, others)
            relative_error = np.sqrt(abs(divisor[:d] @ null_cov[:d, :d] @ divisor[:d])) / unit
        own = reasons[:d]
        if relative_error > 1 / _DIVISOR_Z or (isinstance(rule, int) and own[rule]):
            own[:] = "the normalisation divides by an imprecise coefficient; use normalize='sd'"
        if rule == "norm":
            # Near ±1 a coefficient's error is of second order, which the delta method misses.
            own[cov.diagonal()[:d] < (values[:d] * cov[:d, :d].trace()) ** 2] = PINNED
        if isinstance(rule, int):
            own[rule] = PINNED
        elif tied and (~left_out[:d]).sum() == 1:
            own[:] = PINNED
        if inference.index_reason:
            own[:] = inference.index_reason
            cov, null_cov = (cov, null_cov) if len(beyond) else (None, None)
    reasons[left_out] = ABSORBED if estimate.terms.sizes else ALIASED
    if (withheld := reasons != "").any():
        for matrix in (cov, null_cov):
            if matrix is not None:
                matrix[withheld] = matrix[:, withheld] = np.nan
    return Coefficients(
        names=tuple(schema.names[j] for j in columns),
        columns=columns,
        outside=outside,
        aliased=left_out,
        values=values,
        unit=float(unit),
        jacobian=jacobian,
        divisor=divisor,
        tied=tied,
        cov=cov,
        reasons=reasons.tolist(),
        null_cov=null_cov,
        df=inference.df if inference.support is None else inference.support.df[columns],
    )


def df_of_changes(estimate: Estimate, inference: Inference, moves: Floats) -> Any:
    """The degrees of freedom of effects that move the design's columns this far, on average."""
    whitening = inference.supported_columns(estimate)
    if inference.support is None or whitening is None:
        return inference.df
    variances = (whitening.whitener**2).sum(axis=1)
    if inference.slope is not None:
        straight = estimate.terms.index.terms[0].columns
        variances[straight] = inference.unscaled(estimate.coef[: len(straight)]).diagonal()
    return inference.df_of(np.pad(moves[:, : len(variances)] ** 2 * variances, ((0, 0), (0, 1))))
