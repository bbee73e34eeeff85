"""The printed summary of the monotonicity directions."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

import pandas as pd

from simstat.directions.adjustment import MAX_TERMS
from simstat.directions.verdicts import NOT_SIGNIFICANT
from simstat.results.tables import Table, number, pvalue

if TYPE_CHECKING:
    from simstat.results.directions import DirectionResults

TITLE = "Monotonicity directions"
WORDS = {1: "increasing", -1: "decreasing", 0: "none"}
_MAX_LISTED = 8


def overview_table(results: DirectionResults) -> Table:
    layout = results._layout
    response = layout.response + ("" if layout.level is None else f" = {layout.level}")
    rows = [
        ["Dep. Variable:", response, "No. Observations:", str(results.nobs)],
        ["Covariance Type:", results._cov_label, "Sign stability:", pvalue(results.sign_stability)],
    ]
    return Table("Linear fit with a nonlinear check", rows)


def direction_table(results: DirectionResults) -> Table:
    frame = results.summary_frame()
    if frame["coef"].isna().all():
        note = f"No directions: {frame['reason'].mode()[0]}."
        return Table(TITLE, [["all predictors", WORDS[0]]], ("", "verdict"), [note])
    rows = [
        [
            row.Index,
            number(row.coef),
            number(row.std_err),
            pvalue(row.pvalue),
            number(row.check_coef),
            pvalue(row.check_pvalue_adj),
            WORDS[row.verdict] + " (!)" * row.disagree,
        ]
        for row in frame.itertuples()
    ]
    tail = "P>|z|" if results._linear.df is None else "P>|t|"
    headers = ("", "linear", "std err", tail, "checked", "adj. P", "verdict")
    return Table(TITLE, rows, headers, _notes(results, frame))


def _notes(results: DirectionResults, frame: pd.DataFrame) -> list[str]:
    check, layout = results._check, results._layout
    notes = [
        "Verdicts rest on the checked slope, which adjusts for the other predictors nonlinearly; "
        f"adj. P holds the chance of any false verdict to {100 * results.alpha:g}%."
    ]
    opposite: list[str] = []
    unsupported: list[str] = []
    grouped = {layout.names[j]: name for name, columns in layout.joint.items() for j in columns}
    by_reason = defaultdict(list)
    for row in frame.itertuples():
        if row.disagree:
            (opposite if row.verdict else unsupported).append(row.Index)
        aliased = pd.isna(row.coef)
        if row.reason and (aliased or row.Index not in grouped):
            by_reason[row.reason].append(row.Index)
    if opposite:
        notes.append(f"(!) The linear sign is opposite to the verdict for {_listed(opposite)}.")
    if unsupported:
        notes.append(f"(!) The check does not support the linear sign of {_listed(unsupported)}.")
    for reason in sorted(by_reason, key=lambda reason: reason != NOT_SIGNIFICANT):
        notes.append(f"No verdict for {_listed(by_reason[reason])}: {reason}.")
    if layout.joint:
        tests = [
            f"{test.Index} (df {test.df}, P {pvalue(test.pvalue) or 'not available'})"
            for test in results.joint_tests().itertuples()
        ]
        notes.append(
            "A factor's levels, and the columns of a spline, have no direction of their own. "
            f"Joint linear tests: {', '.join(tests)}."
        )
    if len(blank := frame.index[frame["coef"].notna() & frame["std_err"].isna()]):
        pinned = set(frame.index[results._linear.kept[results._linear.pinned]])
        unit = "row" if results._linear.df is None else "cluster"
        for names, cause in (
            ([name for name in blank if name in pinned], f"one {unit} determines the linear slope"),
            ([name for name in blank if name not in pinned], "its estimate is not positive"),
        ):
            if names:
                notes.append(f"No standard error for {_listed(names)}: {cause}.")
    if layout.dominant is not None:
        notes.append(f"Row {layout.dominant} is an outlier that dominates the linear fit.")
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


def _listed(names: list[str]) -> str:
    more = len(names) - _MAX_LISTED
    return ", ".join(names) if more < 2 else f"{', '.join(names[:_MAX_LISTED])} and {more} more"
