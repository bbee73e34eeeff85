"""The summary of a fit: how it was made, then the index, the directions and the link."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from simstat.inference.diagnostics import TestResult
from simstat.results import coefficients
from simstat.results.tables import Report, Table, number, pvalue

if TYPE_CHECKING:
    from simstat.results.index import SIMResults

# A wider fit shows its largest coefficients only; ``params`` has them all.
MAX_ROWS = 1000
_SHOWN_IF_WIDER = 50


def summarise(results: SIMResults, alpha: float) -> Report:
    parts = [_header(results), _index(results, alpha), results.directions.table()]
    return Report([*parts, _link(results, alpha)])


def listed(names: list[str]) -> str:
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")


def grouped_reasons(reasons: pd.Series) -> list[str]:
    """One note for each reason why some rows of a table have no standard error."""
    notes = []
    for reason in dict.fromkeys(reasons[reasons != ""]):
        names = list(reasons.index[reasons == reason])
        general = len(names) > 1 and (reasons[reasons != coefficients.ALIASED] == reason).all()
        subject = "s" if general and reason != coefficients.ALIASED else f" for {listed(names)}"
        notes.append(f"No standard error{subject}: {reason}.")
    return notes


def estimates(
    title: str, frame: pd.DataFrame, label: str, alpha: float, df: Any, notes: list[str]
) -> Table:
    """A table from the columns: estimate, standard error, statistic, p-value and two limits."""
    z = "z" if df is None else "t"
    headers = ["", label, "std err", z, f"P>|{z}|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    rows = [
        [name, number(value), number(se), _statistic(ratio), pvalue(p), number(low), number(high)]
        for name, value, se, ratio, p, low, high in frame.itertuples()
    ]
    if np.ndim(df) and len(shown := df[frame.iloc[:, 1].notna().to_numpy()]):
        limits = dict.fromkeys(f"{value:.1f}" for value in (shown.min(), shown.max()))
        notes = [*notes, f"Degrees of freedom, by the clusters behind each: {' to '.join(limits)}."]
    return _table(title, rows, headers, notes)


def _table(title: str, rows: list[list[str]], headers: list[str], notes: list[str]) -> Table:
    """A table without the columns that have no number in them."""
    shown = [j for j in range(len(headers)) if j < 2 or any(row[j] for row in rows)]
    return Table(
        title, [[row[j] for j in shown] for row in rows], [headers[j] for j in shown], notes
    )


def _statistic(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.2f}" if abs(value) < 1e5 else f"{value:.1e}"


def _header(results: SIMResults) -> Table:
    record, report = results.record, results.margin
    estimate, levels = record.estimate, record.schema.levels
    refined = results.method == "sls"
    steps = f"{estimate.iterations} {'steps' if refined else 'pivots'}"
    left = [
        ("Dep. variable:", record.schema.response),
        ("Method:", results.method),
        ("Loss:", "binomial" if levels else estimate.loss),
        ("Converged:", f"{'yes' if results.converged else 'NO'} ({steps})"),
        ("R-squared:", f"{results.rsquared:.3f}"),
    ]
    right = [
        ("Rows used:", str(record.nobs)),
        ("Rows dropped:", str(record.n_missing + record.n_zero_weight)),
        ("Covariance:", record.inference.description),
        ("Sampling weights:", "yes" if record.weighted else "no"),
        ("Variance weights:", "yes" if estimate.weighting == "used" else "no"),
    ]
    notes = []
    if levels:
        notes.append(f"Modelled level: {record.schema.response} = {record.schema.modelled_level}.")
    if record.n_missing or record.n_zero_weight:
        notes.append(
            f"Dropped: {record.n_missing} incomplete, {record.n_zero_weight} of zero weight."
        )
    if report is not None:
        chosen = {"cv": " by cross-validation", "validation": " on the validation rows"}
        settings = (
            f"C = {report.C:.4g}{chosen.get(report.search or '', '')}, power = {report.power}, "
            f"epsilon = {report.epsilon:g}"
        )
        if refined:
            notes.append(f"Refined from the linear fit and the margin solution ({settings}).")
        else:
            notes.append(f"Margin problem: {settings}; duality gap {report.gap:.0e}.")
            notes.append(
                "The coefficients are shrunk by a penalty, which can even change a sign. A "
                "bootstrap shows their spread but not that bias; method='sls' has no penalty."
            )
        if report.remedy:
            remedy = {"balance": "rows weighted to balance the", "ranks": "the ranks of the"}
            notes.append(f"It gave w = 0, so it was solved with {remedy[report.remedy]} response.")
    if estimate.rivals:
        notes.append("Another index fits about as well, and the intervals allow for it.")
    for label, column in results.dominant_rows[:12]:
        robust = column == record.schema.response and estimate.loss == "squared"
        advice = ", or use loss='huber'" if robust else ""
        notes.append(f"Row {label} dominates the variation in {column}: check it{advice}.")
    rows = [[*a, *b] for a, b in zip(left, right, strict=True)]
    return Table("Single-index regression", rows, notes=notes)


def _test(name: str, test: TestResult) -> str:
    if np.isnan(test.pvalue):
        return f"{name}: not tested ({test.reason})."
    shown = "p < 0.001" if test.pvalue < 0.001 else f"p = {test.pvalue:.3f}"
    return f"{name}: {shown}" + (f"; it {test.reason}." if test.reason else ".")


def _index(results: SIMResults, alpha: float) -> Table:
    found = results.coefficients
    frame = pd.DataFrame(found.estimates.table(alpha), results.params.index)
    frame[6] = results.dfs
    frame.iloc[results.record.estimate.aliased, 0] = np.nan
    rule = results.record.normalize
    scale = {"sd": "unit standard deviation", "norm": "unit length"}.get(rule, f"{rule} at ±1")
    notes = [_test("Test that no predictor matters", results.tests["signal"])]
    notes += grouped_reasons(results.reasons)
    if constant := [term.name for term in results.record.schema.terms if not term.columns]:
        notes.append(f"Aliased, having a single level: {listed(constant)}.")
    if len(frame) > MAX_ROWS:
        frame = frame.loc[frame[0].abs().nlargest(_SHOWN_IF_WIDER).index]
        notes.append(f"The {_SHOWN_IF_WIDER} largest of {len(results.params)} coefficients.")
    if found.null_cov is not None and frame[1].notna().any():
        notes.append("Tests of zero leave out the error of the scaling, which std err includes.")
    dfs = frame.pop(6).to_numpy()
    df = dfs if np.ndim(found.df) else found.df
    return estimates(f"Index (scaled to {scale})", frame, "coef", alpha, df, notes)


def _link(results: SIMResults, alpha: float) -> Table:
    link = results.link
    at = results.index_quantiles
    band = results.link_band(list(at.values()), alpha)
    headers = [
        "quantile",
        "index",
        "mean",
        "std err",
        f"[{alpha / 2:g}",
        f"{1 - alpha / 2:g}]",
        "slope",
    ]
    rows = [
        [label, *map(number, row), number(slope)]
        for label, row, slope in zip(at, band.itertuples(), link.deriv(band.index), strict=True)
    ]
    smoothing = "" if np.isnan(link.smoothing) else f", smoothing {link.smoothing:.3g}"
    clipped = ", clipped to the response's range" if np.isfinite(link.bounds[0]) else ""
    if not (clipped or results.record.schema.levels) and link.support[0] == 0:
        clipped = ", never negative" if link.support[1] > 1 else ", within 0 and 1"
    straight = "logit" if results.record.schema.levels else "linear"
    notes = [
        f"{link.df:.1f} effective df{smoothing}; {link.extrapolate} beyond the data{clipped}.",
        _test(f"Test that the link is {straight}", results.tests["linear_link"]),
        _test("Specification test", results.tests["specification"]),
    ]
    if results.link_reason:
        notes.append(f"No standard errors: {results.link_reason}.")
    return _table(f"Link ({link.kind.replace('_', ' ')})", rows, headers, notes)
