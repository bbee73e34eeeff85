"""The joint test of each term of a formula."""

from __future__ import annotations

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import WaldTestResults

from simstat.estimation.record import Record
from simstat.results.hypotheses import Joint, UntestableError, wald_test


def wald_test_terms(record: Record, joint: Joint) -> WaldTestResults:
    schema, rows = record.schema, {}
    for term in schema.terms:
        columns = np.setdiff1d(term.columns, record.estimate.aliased)
        columns = columns if len(columns) else np.array(term.columns, dtype=np.intp)
        if not len(columns):
            continue
        matrix = (columns[:, None] == np.arange(len(schema.names))).astype(np.float64)
        try:
            test = wald_test(joint, matrix)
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
