"""Tests of linear restrictions on the index, returned as statsmodels' result objects."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from simstat._types import Floats
from simstat.results.restrictions import read_restrictions

if TYPE_CHECKING:
    from simstat.results.index import SIMResults


class UntestableError(ValueError):
    """The fit cannot support a test of this hypothesis."""


def _contrast(results: SIMResults, matrix: Floats) -> tuple[Floats, Floats]:
    """The contrasts' values and covariance, if every coefficient in them has a standard error."""
    found = results.coefficients
    used = np.flatnonzero(matrix.any(axis=0))
    for j in used:
        if found.reasons[j]:
            raise UntestableError(
                f"no test on {results.record.schema.names[j]}: {found.reasons[j]}"
            )
    if found.cov is None or not matrix.any(axis=1).all():
        raise ValueError("r_matrix has a restriction that involves no coefficient")
    return matrix @ found.values, matrix[:, used] @ found.cov[np.ix_(used, used)] @ matrix[
        :, used
    ].T


def t_test(results: SIMResults, spec: Any) -> ContrastResults:
    matrix, target = read_restrictions(spec, results.record.schema.names)
    effect, cov = _contrast(results, matrix)
    sd, df = np.sqrt(cov.diagonal()), results.record.inference.df
    if df is None:
        return ContrastResults(
            effect=effect, statistic=(effect - target) / sd, sd=sd, distribution="norm"
        )
    return ContrastResults(effect=effect, t=(effect - target) / sd, sd=sd, df_denom=df)


def wald_test(results: SIMResults, spec: Any) -> ContrastResults:
    matrix, target = read_restrictions(spec, results.record.schema.names)
    effect, cov = _contrast(results, matrix)
    sd, df = np.sqrt(cov.diagonal()), results.record.inference.df
    scaled = matrix * np.nan_to_num(results.coefficients.errors) / sd[:, None]
    q = int(np.linalg.matrix_rank(scaled))
    if q >= results.record.estimate.rank:
        raise UntestableError(
            "the normalisation fixes the index's scale, so not every coefficient can be "
            "restricted at once; results.tests['signal'] tests whether any predictor matters"
        )
    if df is not None and q > df:
        raise UntestableError(f"{df + 1} clusters cannot test {q} restrictions jointly")
    z = (effect - target) / sd
    statistic = float(z @ np.linalg.pinv(cov / np.outer(sd, sd), 1e-12, hermitian=True) @ z)
    if df is None:
        return ContrastResults(
            chi2=statistic, df_denom=q, statistic=statistic, distribution="chi2", dist_args=(q,)
        )
    # Hotelling's scaling: the covariance was estimated from only so many clusters.
    return ContrastResults(F=statistic * (df - q + 1) / (df * q), df_denom=df - q + 1, df_num=q)


def wald_test_terms(results: SIMResults) -> WaldTestResults:
    schema, rows = results.record.schema, {}
    for term in schema.terms:
        columns = np.setdiff1d(term.columns, results.record.estimate.aliased)
        columns = columns if len(columns) else np.array(term.columns, dtype=np.intp)
        if not len(columns):
            continue
        matrix = (columns[:, None] == np.arange(len(schema.names))).astype(np.float64)
        try:
            test = wald_test(results, matrix)
            rows[term.name] = (float(test.statistic), float(test.pvalue), len(columns), "")
        except UntestableError as error:
            rows[term.name] = (np.nan, np.nan, len(columns), str(error))
    names = ["statistic", "pvalue", "df_constraint", "reason"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=names)
    if (df := results.record.inference.df) is not None:
        table.insert(3, "df_denom", df + 1 - table["df_constraint"])
    return _TermTests(None, "F" if results.use_t else "chi2", None, table=table)


class _TermTests(WaldTestResults):
    def summary_frame(self) -> pd.DataFrame:
        names = {"statistic": self.distribution, "pvalue": f"P>{self.distribution}"}
        names |= {"df_constraint": "df constraint", "df_denom": "df denom"}
        frame = self.table.rename(columns=names)
        return frame if frame["reason"].any() else frame.drop(columns="reason")
