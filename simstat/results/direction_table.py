"""The printed summary of the monotonicity directions."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import pandas as pd

from simstat.directions.adjustment import MAX_TERMS
from simstat.directions.verdicts import NOT_SIGNIFICANT
from simstat.estimation.directions import DirectionFit
from simstat.results.estimate_tables import column_table, dominant_row, estimate_columns
from simstat.results.tables import Table, listed, number, pvalue

TITLE = "Monotonicity directions"
WORDS = {1: "increasing", -1: "decreasing", 0: "none"}


def overview_table(fit: DirectionFit, stability: float) -> Table:
    roles = fit.roles
    response = roles.response + ("" if roles.level is None else f" = {roles.level}")
    rows = [
        ["Dep. Variable:", response, "No. Observations:", str(fit.linear.nobs)],
        ["Covariance Type:", fit.cov_label, "Sign stability:", pvalue(stability)],
    ]
    return Table("Linear fit with a nonlinear check", rows)


def direction_table(fit: DirectionFit, frame: pd.DataFrame, joint_tests: pd.DataFrame) -> Table:
    if frame["coef"].isna().all():
        note = f"No directions: {frame['reason'].mode()[0]}."
        return Table(TITLE, [["all predictors", WORDS[0]]], ("", "verdict"), [note])
    coef, error, _, tail = list(estimate_columns(fit.estimates, "linear", fit.alpha).items())[:4]
    columns = dict([("", list(frame.index)), coef, error, tail]) | {
        "checked": list(map(number, frame["check_coef"])),
        "adj. P": list(map(pvalue, frame["check_pvalue_adj"])),
        "verdict": list(map(verdict_text, frame.itertuples())),
    }
    return column_table(TITLE, columns, _notes(fit, frame, joint_tests), always=len(columns))


def verdict_text(row: Any) -> str:
    """For a row of the directions' summary frame."""
    return WORDS[row.verdict] + " (!)" * row.disagree


def _notes(fit: DirectionFit, frame: pd.DataFrame, joint_tests: pd.DataFrame) -> list[str]:
    check, roles = fit.check, fit.roles
    notes = [
        "Verdicts rest on the checked slope, which adjusts for the other predictors nonlinearly; "
        f"adj. P holds the chance of any false verdict to {100 * fit.alpha:g}%."
    ]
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
    if roles.joint:
        tests = [
            f"{test.Index} (df {test.df}, P {pvalue(test.pvalue) or 'not available'})"
            for test in joint_tests.itertuples()
        ]
        notes.append(
            "A factor's levels, and the columns of a spline, have no direction of their own. "
            f"Joint linear tests: {', '.join(tests)}."
        )
    if len(blank := frame.index[frame["coef"].notna() & frame["std_err"].isna()]):
        pinned = set(frame.index[fit.linear.kept[fit.linear.pinned]])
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
    if frame["check_pvalue"].notna().any() and len(frame) > 1 and check.limit < MAX_TERMS // 2:
        notes.append(
            f"There are too few rows for a full check (at most {check.limit} nonlinear terms), so "
            "the verdicts also assume that each predictor's mean is nearly linear in the others, "
            "as it is for independent or Gaussian predictors."
        )
    return notes
