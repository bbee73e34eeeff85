"""Tests of linear restrictions on labelled estimates, returned as statsmodels' result objects."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from simstat._types import Floats
from simstat.estimation.record import Record
from simstat.results.restrictions import read_restrictions
from simstat.sums.estimates import Estimates, pooled_df, wald_reference

if TYPE_CHECKING:
    from statsmodels.stats.contrast import ContrastResults

# A combination whose variance is below this share of its parts' has only rounding error left.
_SINGULAR = 1e-12


class UntestableError(ValueError):
    """The fit cannot support a test of this hypothesis.

    Examples
    --------
    >>> from simstat import SIM, datasets
    >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.unit_square(500, noise=0.2)).fit()
    >>> fit.wald_test("x1 = x2 = 0")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    simstat.results.hypotheses.UntestableError: the normalisation fixes the index's scale, ...
    """


@dataclass(frozen=True)
class Joint:
    """Labelled estimates with their joint covariance."""

    names: pd.Index
    estimates: Estimates
    #: None if no estimate has a standard error. Entries of those that have a reason are not read.
    cov: Floats | None
    #: For each estimate, why it has no standard error, or an empty string.
    reasons: list[str]
    #: The number of clusters less one, or None without clusters.
    cluster_df: int | None = None
    #: Which estimates share a normalisation, and the covariance without that scaling's error.
    normalised: np.ndarray | None = None
    null_cov: Floats | None = None
    #: How many restrictions the normalised estimates can bear at once, if it is not all of them.
    max_restrictions: int | None = None


def joint_coefficients(record: Record) -> Joint:
    found, names = record.coefficients, pd.Index(record.coefficients.names)
    return Joint(
        names,
        found.estimates,
        found.cov,
        found.reasons,
        record.inference.df,
        normalised=~found.outside,
        null_cov=found.null_cov,
        max_restrictions=int((~found.outside & ~found.aliased).sum()) - 1 if found.tied else None,
    )


class Contrasts(NamedTuple):
    """Linear combinations of the estimates, less their values under a hypothesis."""

    departures: Estimates
    #: Their covariance under the hypothesis.
    cov: Floats
    #: Which of them the model holds fixed, so that they have no variance.
    fixed: np.ndarray


def contrasts(joint: Joint, matrix: Floats, target: Floats) -> Contrasts:
    used = np.flatnonzero(matrix.any(axis=0))
    for j in used:
        if joint.reasons[j]:
            raise UntestableError(f"no test on {joint.names[j]}: {joint.reasons[j]}")
    if joint.cov is None or not matrix.any(axis=1).all():
        raise ValueError("r_matrix has a restriction that involves no coefficient")
    weights, block = matrix[:, used], np.ix_(used, used)
    null = joint.cov if joint.null_cov is None else joint.null_cov
    cov, null_cov = (weights @ c[block] @ weights.T for c in (joint.cov, null))
    # A restriction holds under every normalisation alike if it has nothing but zero on its right,
    # and does not set a normalised estimate against one in its own units.
    invariant = target == 0
    if joint.normalised is not None:
        inside, outside = matrix[:, joint.normalised], matrix[:, ~joint.normalised]
        invariant &= ~(inside.any(axis=1) & outside.any(axis=1))
    parts, df = weights**2 * null.diagonal()[used], joint.estimates.df
    if df is not None and np.ndim(df):
        df = pooled_df(parts, df[used])
    fixed = cov.diagonal() <= _SINGULAR * parts.sum(axis=1)
    variances = [cov.diagonal(), np.where(invariant, null_cov.diagonal(), cov.diagonal())]
    errors, null_errors = np.sqrt(np.where(fixed, np.nan, variances))
    departures = Estimates(weights @ joint.estimates.values[used] - target, errors, df, null_errors)
    return Contrasts(departures, null_cov if invariant.all() else cov, fixed)


def _testable(joint: Joint, spec: Any) -> tuple[Floats, Floats, Contrasts]:
    matrix, target = read_restrictions(spec, tuple(map(str, joint.names)))
    found = contrasts(joint, matrix, target)
    if found.fixed.any():
        raise UntestableError("the model itself fixes this combination, so the data cannot test it")
    return matrix, target, found


def t_test(joint: Joint, spec: Any) -> ContrastResults:
    from statsmodels.stats.contrast import ContrastResults

    _, target, (found, _, _) = _testable(joint, spec)
    parts = {"effect": found.values + target, "sd": found.errors}
    if found.df is None:
        return ContrastResults(**parts, statistic=found.statistics, distribution="norm")
    return ContrastResults(**parts, t=found.statistics, df_denom=found.df)


def wald_test(joint: Joint, spec: Any) -> ContrastResults:
    from statsmodels.stats.contrast import ContrastResults

    matrix, _, (found, cov, _) = _testable(joint, spec)
    sd, df = np.sqrt(cov.diagonal()), joint.cluster_df
    scaled = matrix * np.nan_to_num(joint.estimates.errors) / sd[:, None]
    q = int(np.linalg.matrix_rank(scaled))
    if joint.max_restrictions is not None and joint.normalised is not None:
        # The restrictions that remain on the normalised estimates once the others are solved for.
        others = scaled[:, ~joint.normalised]
        if q - (np.linalg.matrix_rank(others) if others.size else 0) > joint.max_restrictions:
            raise UntestableError(
                "the normalisation fixes the index's scale, so not every coefficient can be "
                "restricted at once; results.tests['signal'] tests whether any predictor matters"
            )
    if df is not None and q > df:
        raise UntestableError(f"{df + 1} clusters cannot test {q} restrictions jointly")
    variances, axes = np.linalg.eigh(cov / np.outer(sd, sd))
    varies, z = variances > _SINGULAR * variances[-1], axes.T @ (found.values / sd)
    if (z[~varies] ** 2).sum() > np.sqrt(_SINGULAR) * max(z @ z, 1):
        raise UntestableError("these restrictions contradict each other, or what the model fixes")
    statistic, q = float((z[varies] ** 2 / variances[varies]).sum()), min(q, int(varies.sum()))
    if df is None:
        return ContrastResults(
            chi2=statistic, df_denom=q, statistic=statistic, distribution="chi2", dist_args=(q,)
        )
    test = wald_reference(statistic, q, df + 1, float(1 / np.mean(1 / found.df)))
    return ContrastResults(F=test.statistic, df_denom=test.df_denom, df_num=q)
