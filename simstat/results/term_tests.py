"""The joint test of each term of a formula."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import WaldTestResults

from simstat.design.design import Term
from simstat.estimation.record import Record
from simstat.links.score_tests import TestResult
from simstat.results.hypotheses import Joint, UntestableError, wald_test
from simstat.sums.estimates import wald_reference


class TermTest(NamedTuple):
    statistic: float
    pvalue: float
    df_constraint: float
    df_denom: float
    reason: str


def straight_term_test(record: Record, joint: Joint, term: Term) -> TermTest:
    """That all of the term's columns have zero coefficients, aliased ones apart."""
    own = np.isin(record.coefficients.columns, term.columns)
    kept = own & ~record.coefficients.aliased
    rows = np.flatnonzero(kept if kept.any() else own)
    # One column without an error settles it, and saves a matrix that may be very large.
    if reason := next(
        (f"{joint.names[j]}: {joint.reasons[j]}" for j in rows if joint.reasons[j]), ""
    ):
        return TermTest(np.nan, np.nan, len(rows), np.nan, f"no test on {reason}")
    try:
        test = wald_test(joint, (rows[:, None] == np.arange(len(own))).astype(np.float64))
    except UntestableError as error:
        return TermTest(np.nan, np.nan, len(rows), np.nan, str(error))
    return TermTest(float(test.statistic), float(test.pvalue), len(rows), test.df_denom, "")


def _curve_test(flat: TestResult, cluster_df: int | None) -> TermTest:
    """With clusters the table's statistics are F, where a curve's own is a quadratic form."""
    statistic, df_denom = flat.statistic, None
    if cluster_df is not None and not np.isnan(flat.pvalue):
        statistic, df_denom, _ = wald_reference(statistic, int(flat.df), cluster_df + 1)
    return TermTest(statistic, flat.pvalue, flat.df, df_denom or np.nan, flat.reason)


def wald_test_terms(record: Record, joint: Joint) -> WaldTestResults:
    curves, rows = {curve.name: curve.flat for curve in record.curves()}, {}
    for term in record.schema.terms:
        if term.name in curves:
            rows[term.name] = _curve_test(curves[term.name], record.inference.df)
        elif term.kind in ("index", "outside") and term.columns:
            rows[term.name] = straight_term_test(record, joint, term)
    table = pd.DataFrame.from_dict(rows, orient="index", columns=list(TermTest._fields))
    clustered = record.inference.df is not None
    table = table if clustered else table.drop(columns="df_denom")
    return _TermTests(None, "F" if clustered else "chi2", None, table=table)


class _TermTests(WaldTestResults):
    def summary_frame(self) -> pd.DataFrame:
        names = {"statistic": self.distribution, "pvalue": f"P>{self.distribution}"}
        names |= {"df_constraint": "df constraint", "df_denom": "df denom"}
        frame = self.table.rename(columns=names)
        return frame if frame["reason"].any() else frame.drop(columns="reason")
