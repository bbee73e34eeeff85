"""The summary of a fit: how it was made, then the index, the directions and the link."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from simstat.estimation.record import Record
from simstat.links.score_tests import TestResult
from simstat.results.directions import DirectionResults
from simstat.results.estimate_tables import (
    Columns,
    column_table,
    dominant_row,
    estimate_table,
    grouped_reasons,
    limit_headings,
)
from simstat.results.prediction import link_band
from simstat.results.tables import MAX_LISTED, Report, Table, listed, number

# A wider fit shows its largest coefficients only; ``params`` has them all.
MAX_ROWS = 1000
_SHOWN_IF_WIDER = 50


def summarise(record: Record, alpha: float) -> Report:
    parts = [_header(record), _index(record, alpha), DirectionResults(record.directions()).table()]
    parts.append(_link(record, alpha))
    for table, key in zip(parts, ("fit", "index", "directions", "link"), strict=True):
        table.key = key
    return Report(parts)


def _header(record: Record) -> Table:
    estimate, report, levels = record.estimate, record.estimate.margin, record.schema.levels
    refined = estimate.method == "sls"
    steps = f"{estimate.iterations} {'steps' if refined else 'pivots'}"
    left = [
        ("Dep. variable:", record.schema.response),
        ("Method:", estimate.method),
        ("Loss:", "binomial" if levels else estimate.loss),
        ("Converged:", f"{'yes' if estimate.converged else 'NO'} ({steps})"),
        ("R-squared:", f"{record.rsquared():.3f}"),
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
    for label, column in record.dominant_rows()[:MAX_LISTED]:
        robust = column == record.schema.response and estimate.loss == "squared"
        advice = ", or use loss='huber'" if robust else ""
        notes.append(dominant_row(label, f"dominates the variation in {column}", advice))
    rows = [[*a, *b] for a, b in zip(left, right, strict=True)]
    return Table("Single-index regression", rows, notes=notes)


def _test(name: str, test: TestResult) -> str:
    if np.isnan(test.pvalue):
        return f"{name}: not tested ({test.reason})."
    shown = "p < 0.001" if test.pvalue < 0.001 else f"p = {test.pvalue:.3f}"
    return f"{name}: {shown}" + (f"; it {test.reason}." if test.reason else ".")


def _index(record: Record, alpha: float) -> Table:
    found = record.coefficients
    names, values = pd.Index(record.schema.names), found.values.copy()
    values[record.estimate.aliased] = np.nan
    rule = record.normalize
    scale = {"sd": "unit standard deviation", "norm": "unit length"}.get(rule, f"{rule} at ±1")
    notes = [_test("Test that no predictor matters", record.tests()["signal"])]
    notes += grouped_reasons(pd.Series(found.reasons, names))
    if constant := [term.name for term in record.schema.terms if not term.columns]:
        notes.append(f"Aliased, having a single level: {listed(constant)}.")
    rows: Any = slice(None)
    if len(names) > MAX_ROWS:
        rows = pd.Series(np.abs(values)).nlargest(_SHOWN_IF_WIDER).index.to_numpy()
        notes.append(f"The {_SHOWN_IF_WIDER} largest of {len(names)} coefficients.")
    if found.null_cov is not None and not np.isnan(found.errors[rows]).all():
        notes.append("Tests of zero leave out the error of the scaling, which std err includes.")
    shown = replace(found.estimates, values=values)
    return estimate_table(f"Index (scaled to {scale})", names, shown, "coef", alpha, notes, rows)


def _link(record: Record, alpha: float) -> Table:
    link = record.link
    at = record.index_quantiles()
    band = link_band(record, list(at.values()), alpha)
    headings = ["index", "mean", "std err", *limit_headings(alpha), "slope"]
    figures = [band.index, *band.to_numpy().T, link.deriv(band.index)]
    columns: Columns = {"quantile": list(at)}
    columns |= {k: list(map(number, values)) for k, values in zip(headings, figures, strict=True)}
    smoothing = "" if np.isnan(link.smoothing) else f", smoothing {link.smoothing:.3g}"
    clipped = ", clipped to the response's range" if np.isfinite(link.bounds[0]) else ""
    if not (clipped or record.schema.levels) and link.support[0] == 0:
        clipped = ", never negative" if link.support[1] > 1 else ", within 0 and 1"
    straight = "logit" if record.schema.levels else "linear"
    notes = [
        f"{link.df:.1f} effective df{smoothing}; {link.extrapolate} beyond the data{clipped}.",
        _test(f"Test that the link is {straight}", record.tests()["linear_link"]),
        _test("Specification test", record.tests()["specification"]),
    ]
    if record.link_reason:
        notes.append(f"No standard errors: {record.link_reason}.")
    return column_table(f"Link ({link.kind.replace('_', ' ')})", columns, notes)
