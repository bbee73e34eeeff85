"""The printed summary of the monotonicity directions."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

import numpy as np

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
#: For each factor or spline, the statistic, its degrees of freedom and its p-value.
JointTests = dict[str, tuple[float, int, float]]


def overview_table(fit: DirectionFit, stability: float) -> Table:
    roles = fit.roles
    response = roles.response + ("" if roles.level is None else f" = {roles.level}")
    rows = [
        ["Dep. Variable:", response, "No. Observations:", str(fit.linear.nobs)],
        ["Covariance Type:", fit.cov_label, "Sign stability:", pvalue(stability)],
    ]
    return Table("Linear fit with a nonlinear check", rows)


def direction_table(
    fit: DirectionFit, frame: dict[str, Any], joint_tests: JointTests, wanted: Bools
) -> Table:
    """The table for the ``wanted`` rows, from the columns of the directions' summary frame."""
    if np.isnan(frame["coef"]).all():
        [(commonest, _)] = Counter(sorted(frame["reason"])).most_common(1)
        note = f"No directions: {commonest}."
        return Table(TITLE, [["all predictors", NOT_APPLICABLE]], ("", "verdict"), [note])
    if not wanted.any():
        return Table(TITLE, [["no predictor selected", ""]], ("", "verdict"))
    terms = {name: [j for j in rows if wanted[j]] for name, rows in fit.roles.joint.items()}
    folded = {name: rows for name, rows in terms.items() if len(rows) > _MAX_LEVELS}
    single = np.setdiff1d(np.flatnonzero(wanted), [j for rows in folded.values() for j in rows])
    # NaN sorts last.
    ranked = single[np.argsort(frame["check_pvalue"][single], kind="stable")]
    rows, hidden = np.sort(ranked[:_MAX_ROWS]), ranked[_MAX_ROWS:]
    linear = estimate_columns(fit.estimates, "linear", fit.alpha, rows)
    coef, error, _, tail = list(linear.items())[:4]
    verdicts = list(map(verdict_text, frame["reason"], frame["verdict"], frame["disagree"]))
    columns = dict([("", [fit.roles.names[j] for j in rows]), coef, error, tail]) | {
        "checked": figures(frame["check_coef"][rows], frame["check_std_err"][rows]),
        "adj. P": list(map(pvalue, frame["check_pvalue_adj"][rows])),
        "verdict": [verdicts[j] for j in rows],
    }
    labels = [f"{name} ({len(own)} columns)" for name, own in folded.items()]
    cells = {"": labels, "verdict": [NOT_APPLICABLE] * len(labels)}
    columns = {k: [*own, *cells.get(k, [""] * len(labels))] for k, own in columns.items()}
    notes = _notes(fit, frame, wanted, {name: joint_tests[name] for name in terms if terms[name]})
    if len(hidden):
        notes.append(
            f"Not shown: {len(hidden)} more predictors, {(frame['verdict'][hidden] != 0).sum()} "
            "of them with a verdict. The directions' own results have them all."
        )
    return column_table(TITLE, columns, notes, always=len(columns))


def verdict_text(reason: str, verdict: int, disagree: bool) -> str:
    tested = reason in ("", NOT_SIGNIFICANT, NOT_MONOTONE)
    return (_WORDS[verdict] if tested else NOT_APPLICABLE) + (" (!)" if disagree else "")


def _notes(
    fit: DirectionFit, frame: dict[str, Any], wanted: Bools, joint_tests: JointTests
) -> list[str]:
    check, roles, aliased = fit.check, fit.roles, np.isnan(frame["coef"])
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
    for j in np.flatnonzero(wanted):
        name, reason = roles.names[j], frame["reason"][j]
        if frame["disagree"][j]:
            (opposite if frame["verdict"][j] else unsupported).append(name)
        if reason and (aliased[j] or name not in grouped):
            by_reason[reason].append(name)
    if opposite:
        notes.append(f"(!) The linear sign is opposite to the verdict for {listed(opposite)}.")
    if unsupported:
        notes.append(f"(!) The check does not support the linear sign of {listed(unsupported)}.")
    for reason in sorted(by_reason, key=lambda reason: reason != NOT_SIGNIFICANT):
        notes.append(f"No verdict for {listed(by_reason[reason])}: {reason}.")
    if joint_tests:
        tests = [
            f"{name} (df {df}, P {pvalue(tail) or 'not available'})"
            for name, (_, df, tail) in joint_tests.items()
        ]
        notes.append(
            "A factor's levels, and the columns of a spline, have no direction of their own. "
            f"Joint linear tests: {listed(tests)}."
        )
    if len(blank := np.flatnonzero(wanted & ~aliased & np.isnan(frame["std_err"]))):
        pinned = np.isin(blank, fit.linear.kept[fit.linear.pinned])
        unit = "row" if fit.linear.df is None else "cluster"
        for rows, cause in (
            (blank[pinned], f"one {unit} determines the linear slope"),
            (blank[~pinned], "its estimate is not positive"),
        ):
            if names := [roles.names[j] for j in rows]:
                notes.append(f"No standard error for {listed(names)}: {cause}.")
    if fit.dominant is not None:
        notes.append(dominant_row(fit.dominant, "is an outlier that dominates the linear fit"))
    if check.trimmed:
        count = "1 row" if check.trimmed == 1 else f"{check.trimmed} rows"
        notes.append(f"The check leaves out {count} with far-out predictors.")
    checked = not np.isnan(frame["check_pvalue"][wanted]).all()
    if checked and len(wanted) > 1 and check.limit < MAX_TERMS // 2:
        notes.append(
            f"There are too few rows for a full check (at most {check.limit} nonlinear terms), so "
            "the verdicts also assume that each predictor's mean is nearly linear in the others, "
            "as it is for independent or Gaussian predictors."
        )
    return notes
