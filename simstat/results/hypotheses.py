"""Tests of linear restrictions on the index, returned as statsmodels' result objects."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from simstat._types import Floats
from simstat.estimation.record import Record
from simstat.results.restrictions import read_restrictions
from simstat.sums.estimates import Estimates, wald_reference


class UntestableError(ValueError):
    """The fit cannot support a test of this hypothesis."""


def _contrast(record: Record, spec: Any) -> tuple[Floats, Estimates, Floats]:
    """The restrictions, their departures from the hypothesis, and the covariance under it."""
    matrix, target = read_restrictions(spec, record.schema.names)
    found = record.coefficients
    used = np.flatnonzero(matrix.any(axis=0))
    for j in used:
        if found.reasons[j]:
            raise UntestableError(f"no test on {record.schema.names[j]}: {found.reasons[j]}")
    if found.cov is None or not matrix.any(axis=1).all():
        raise ValueError("r_matrix has a restriction that involves no coefficient")
    # A restriction with nothing but zero on its right holds under every normalisation alike.
    null = found.cov if found.null_cov is None else found.null_cov
    cov, null_cov = (
        matrix[:, used] @ c[np.ix_(used, used)] @ matrix[:, used].T for c in (found.cov, null)
    )
    df = record.inference.df_of(np.pad(matrix**2 * null.diagonal(), ((0, 0), (0, 1))))
    null_errors = np.sqrt(np.where(target == 0, null_cov.diagonal(), cov.diagonal()))
    departures = Estimates(matrix @ found.values - target, np.sqrt(cov.diagonal()), df, null_errors)
    return matrix, departures, cov if target.any() else null_cov


def t_test(record: Record, spec: Any) -> ContrastResults:
    matrix, found, _ = _contrast(record, spec)
    parts = {"effect": matrix @ record.coefficients.values, "sd": found.errors}
    if found.df is None:
        return ContrastResults(**parts, statistic=found.statistics, distribution="norm")
    return ContrastResults(**parts, t=found.statistics, df_denom=found.df)


def wald_test(record: Record, spec: Any) -> ContrastResults:
    matrix, found, cov = _contrast(record, spec)
    sd, df = np.sqrt(cov.diagonal()), record.inference.df
    scaled = matrix * np.nan_to_num(record.coefficients.errors) / sd[:, None]
    q = int(np.linalg.matrix_rank(scaled))
    if q >= record.estimate.rank:
        raise UntestableError(
            "the normalisation fixes the index's scale, so not every coefficient can be "
            "restricted at once; results.tests['signal'] tests whether any predictor matters"
        )
    if df is not None and q > df:
        raise UntestableError(f"{df + 1} clusters cannot test {q} restrictions jointly")
    z = found.values / sd
    statistic = float(z @ np.linalg.pinv(cov / np.outer(sd, sd), 1e-12, hermitian=True) @ z)
    if df is None:
        return ContrastResults(
            chi2=statistic, df_denom=q, statistic=statistic, distribution="chi2", dist_args=(q,)
        )
    test = wald_reference(statistic, q, df + 1, float(1 / np.mean(1 / found.df)))
    return ContrastResults(F=test.statistic, df_denom=test.df_denom, df_num=q)


def wald_test_terms(record: Record) -> WaldTestResults:
    schema, rows = record.schema, {}
    for term in schema.terms:
        columns = np.setdiff1d(term.columns, record.estimate.aliased)
        columns = columns if len(columns) else np.array(term.columns, dtype=np.intp)
        if not len(columns):
            continue
        matrix = (columns[:, None] == np.arange(len(schema.names))).astype(np.float64)
        try:
            test = wald_test(record, matrix)
            found = (float(test.statistic), float(test.pvalue), len(columns), test.df_denom, "")
        except UntestableError as error:
            found = (np.nan, np.nan, len(columns), np.nan, str(error))
        rows[term.name] = found
    names = ["statistic", "pvalue", "df_constraint", "df_denom", "reason"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=names)
    clustered = record.inference.df is not None
    table = table if clustered else table.drop(columns="df_denom")
    return _TermTests(None, "F" if clustered else "chi2", None, table=table)


class _TermTests(WaldTestResults):
    def summary_frame(self) -> pd.DataFrame:
        names = {"statistic": self.distribution, "pvalue": f"P>{self.distribution}"}
        names |= {"df_constraint": "df constraint", "df_denom": "df denom"}
        frame = self.table.rename(columns=names)
        return frame if frame["reason"].any() else frame.drop(columns="reason")
