"""The printed summary of the monotonicity directions."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from simstat._types import Bools
from simstat.directions.adjustment import MAX_TERMS
from simstat.directions.verdicts import NOT_MONOTONE, NOT_SIGNIFICANT
from simstat.estimation.directions import DirectionFit
from simstat.results.estimate_tables import column_table, dominant_row, estimate_columns
from simstat.results.tables import Table, figures, listed, pvalue

TITLE = "Monotonicity directions"
#: For a predictor that was not tested, as opposed to one whose test showed nothing.
NOT_APPLICABLE = "n/a"
_WORDS = {1: "increasing", -1: "decreasing", 0: "none"}
# So that the table fits a screen, a term with more columns than this takes one row, and at most
# this many other rows are shown.
_MAX_LEVELS, _MAX_ROWS = 6, 20


def overview_table(fit: DirectionFit, stability: float) -> Table:
    roles = fit.roles
    response = roles.response + ("" if roles.level is None else f" = {roles.level}")
    rows = [
        ["Dep. Variable:", response, "No. Observations:", str(fit.linear.nobs)],
        ["Covariance Type:", fit.cov_label, "Sign stability:", pvalue(stability)],
    ]
    return Table("Linear fit with a nonlinear check", rows)


def direction_table(
    fit: DirectionFit, frame: pd.DataFrame, joint_tests: pd.DataFrame, wanted: Bools
) -> Table:
    """The table for the ``wanted`` rows of the directions' summary frame."""
    if frame["coef"].isna().all():
        note = f"No directions: {frame['reason'].mode()[0]}."
        return Table(TITLE, [["all predictors", NOT_APPLICABLE]], ("", "verdict"), [note])
    if not wanted.any():
        return Table(TITLE, [["no predictor selected", ""]], ("", "verdict"))
    terms = {name: [j for j in rows if wanted[j]] for name, rows in fit.roles.joint.items()}
    folded = {name: rows for name, rows in terms.items() if len(rows) > _MAX_LEVELS}
    single = wanted & ~np.isin(np.arange(len(frame)), [j for rows in folded.values() for j in rows])
    clearest = frame["check_pvalue"].fillna(2).where(single).rank(method="first") <= _MAX_ROWS
    rows = np.flatnonzero(clearest)
    shown = frame.iloc[rows]
    linear = estimate_columns(fit.estimates, "linear", fit.alpha, rows)
    coef, error, _, tail = list(linear.items())[:4]
    columns = dict([("", list(shown.index)), coef, error, tail]) | {
        "checked": figures(shown["check_coef"], shown["check_std_err"].dropna()),
        "adj. P": list(map(pvalue, shown["check_pvalue_adj"])),
        "verdict": list(map(verdict_text, shown.itertuples())),
    }
    labels = [f"{name} ({len(own)} columns)" for name, own in folded.items()]
    cells = {"": labels, "verdict": [NOT_APPLICABLE] * len(labels)}
    columns = {k: [*own, *cells.get(k, [""] * len(labels))] for k, own in columns.items()}
    notes = _notes(fit, frame, wanted, joint_tests.loc[[name for name in terms if terms[name]]])
    if len(hidden := frame[single & ~clearest]):
        notes.append(
            f"Not shown: {len(hidden)} more predictors, {(hidden['verdict'] != 0).sum()} of them "
            "with a verdict. The directions' own results have them all."
        )
    return column_table(TITLE, columns, notes, always=len(columns))


def verdict_text(row: Any) -> str:
    """For a row of the directions' summary frame."""
    tested = row.reason in ("", NOT_SIGNIFICANT, NOT_MONOTONE)
    return (_WORDS[row.verdict] if tested else NOT_APPLICABLE) + " (!)" * row.disagree


def _notes(
    fit: DirectionFit, whole: pd.DataFrame, wanted: Bools, joint_tests: pd.DataFrame
) -> list[str]:
    check, roles, frame = fit.check, fit.roles, whole[wanted]
    notes = [
        "Verdicts rest on the checked slope, which adjusts for the other predictors nonlinearly; "
        f"adj. P holds the chance of any false verdict to {100 * fit.alpha:g}%."
    ]
    if roles.within:
        notes.append(f"Both slopes are within the absorbed effects of {roles.within}.")
    opposite: list[str] = []
    unsupported: list[str] = []
    grouped = {roles.names[j]: name for name, columns in roles.joint.items() for j in columns}
    by_reason = defaultdict(list)
    for row in frame.itertuples():
        if row.disagree:
            (opposite if row.verdict else unsupported).append(row.Index)
        aliased = pd.isna(row.coef)
        if row.reason and (aliased or row.Index not in grouped):
            by_reason[row.reason].append(row.Index)
    if opposite:
        notes.append(f"(!) The linear sign is opposite to the verdict for {listed(opposite)}.")
    if unsupported:
        notes.append(f"(!) The check does not support the linear sign of {listed(unsupported)}.")
    for reason in sorted(by_reason, key=lambda reason: reason != NOT_SIGNIFICANT):
        notes.append(f"No verdict for {listed(by_reason[reason])}: {reason}.")
    if len(joint_tests):
        tests = [
            f"{test.Index} (df {test.df}, P {pvalue(test.pvalue) or 'not available'})"
            for test in joint_tests.itertuples()
        ]
        notes.append(
            "A factor's levels, and the columns of a spline, have no direction of their own. "
            f"Joint linear tests: {listed(tests)}."
        )
    if len(blank := frame.index[frame["coef"].notna() & frame["std_err"].isna()]):
        pinned = set(whole.index[fit.linear.kept[fit.linear.pinned]])
        unit = "row" if fit.linear.df is None else "cluster"
        for names, cause in (
            ([name for name in blank if name in pinned], f"one {unit} determines the linear slope"),
            ([name for name in blank if name not in pinned], "its estimate is not positive"),
        ):
            if names:
                notes.append(f"No standard error for {listed(names)}: {cause}.")
    if fit.dominant is not None:
        notes.append(dominant_row(fit.dominant, "is an outlier that dominates the linear fit"))
    if check.trimmed:
        rows = "1 row" if check.trimmed == 1 else f"{check.trimmed} rows"
        notes.append(f"The check leaves out {rows} with far-out predictors.")
    if frame["check_pvalue"].notna().any() and len(whole) > 1 and check.limit < MAX_TERMS // 2:
        notes.append(
            f"There are too few rows for a full check (at most {check.limit} nonlinear terms), so "
            "the verdicts also assume that each predictor's mean is nearly linear in the others, "
            "as it is for independent or Gaussian predictors."
        )
    return notes
