"""The summary of a fit: how it was made, then the index, the directions, the link and effects."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from simstat import families
from simstat._checks import check_choice, check_probability
from simstat.estimation.record import Record
from simstat.results import summary_terms
from simstat.results.directions import DirectionResults
from simstat.results.estimate_tables import (
    Columns,
    column_table,
    dominant_row,
    limit_headings,
    pvalue_note,
)
from simstat.results.fit_statistics import fit_statistics
from simstat.results.prediction import link_band
from simstat.results.selection import Patterns, Selection
from simstat.results.summary_effects import Effects, effects_table
from simstat.results.tables import MAX_LISTED, Report, Table, column_format, figures


def summarise(
    record: Record,
    effects: Effects,
    alpha: float,
    keep: Patterns = None,
    drop: Patterns = None,
    sections: str | Sequence[str] | None = None,
) -> Report:
    """Each table's ``key`` is its section's name. Sections that are not shown cost nothing."""
    check_probability("alpha", alpha)
    chosen = Selection.of(record.schema, keep, drop)
    makers: dict[str, Callable[[], Table | None]] = {
        "fit": lambda: _header(record),
        "index": lambda: summary_terms.index_table(record, alpha, chosen),
        "outside": lambda: summary_terms.outside_table(record, alpha, chosen),
        "curves": lambda: summary_terms.curve_table(record, chosen),
        "absorbed": lambda: summary_terms.absorbed_table(record),
        "first_stage": lambda: summary_terms.first_stage_table(record),
        "directions": lambda: _directions(record, chosen),
        "link": lambda: _link(record, alpha),
        "effects": lambda: effects_table(record, effects, alpha, chosen),
    }
    keys = makers if sections is None else [sections] if isinstance(sections, str) else sections
    for key in keys:
        check_choice("sections", key, tuple(makers))
    tables, keys = [], list(dict.fromkeys(keys))
    for key, table in zip(keys, record.together(*(makers[key] for key in keys)), strict=True):
        if table is not None:
            table.key = key
            tables.append(table)
    if not tables:
        raise ValueError(f"this fit has nothing to show in sections={sections!r}")
    return Report(tables)


def _header(record: Record) -> Table:
    estimate = record.estimate
    found, dominant = record.together(lambda: fit_statistics(record), record.dominant_rows)
    step = "step" if estimate.method == "sls" else "pivot"
    steps = f"{estimate.iterations} {step}{'' if estimate.iterations == 1 else 's'}"
    dropped = {
        "incomplete": record.n_missing,
        "of zero weight": record.n_zero_weight,
        "alone in a fixed effect": record.n_singletons,
        "in fixed effects with no information": record.n_uninformative,
    }
    left = [
        ("Dep. variable:", record.schema.response),
        ("Method:", estimate.method),
        ("Family:", estimate.family + (", Huber loss" if estimate.loss == "huber" else "")),
        ("Converged:", f"{'yes' if estimate.converged else 'NO'} ({steps})"),
        ("R-squared:", f"{record.rsquared():.3f}"),
    ]
    right = [
        ("Rows used:", str(record.nobs)),
        ("Rows dropped:", str(sum(dropped.values()))),
        ("Covariance:", record.inference.description),
        ("Sampling weights:", "yes" if record.weighted else "no"),
        ("Variance weights:", "yes" if estimate.weighting == "used" else "no"),
    ]
    if np.isfinite(found["aic"]):
        left.append(("Log-likelihood:", f"{found['llf']:.1f}"))
        right.append((f"AIC ({found['df_model'] + 1:.1f} df):", f"{found['aic']:.1f}"))
    notes = []
    if record.schema.levels:
        notes.append(f"Modelled level: {record.schema.response} = {record.schema.modelled_level}.")
    if counts := [f"{count} {cause}" for cause, count in dropped.items() if count]:
        notes.append(f"Dropped: {', '.join(counts)}.")
    if offsets := [term.name for term in record.schema.terms if term.kind == "offset"]:
        notes.append(f"Offset: {' + '.join(offsets)}.")
    notes += [*_method_notes(record), *record.notes()]
    for label, column in dominant[:MAX_LISTED]:
        robust = column == record.schema.response and estimate.loss == "squared"
        advice = ", or use loss='huber'" if robust and estimate.family == "gaussian" else ""
        notes.append(dominant_row(label, f"dominates the variation in {column}", advice))
    rows = [[*a, *b] for a, b in zip(left, right, strict=True)]
    return Table("Single-index regression", rows, notes=notes)


def _method_notes(record: Record) -> list[str]:
    estimate, report, notes = record.estimate, record.estimate.margin, []
    if report is not None:
        chosen = {"cv": " by cross-validation", "validation": " on the validation rows"}
        settings = (
            f"C = {report.C:.4g}{chosen.get(report.search or '', '')}, power = {report.power}, "
            f"epsilon = {report.epsilon:g}"
        )
        if estimate.method == "sls":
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
    return notes


def _directions(record: Record, chosen: Selection) -> Table:
    found = DirectionResults(record.directions())
    if chosen.keep is None and not chosen.drop:
        return found.table()
    return found.table(filter(chosen.asked_for, found.params.index))


def _link(record: Record, alpha: float) -> Table:
    link, (tests, at) = record.link, record.together(record.tests, record.index_quantiles)
    band = link_band(record, list(at.values()), alpha)
    headings = ["mean", "std err", *limit_headings(alpha)]
    shown = column_format(band.to_numpy().ravel(), band["mean_se"])
    columns: Columns = {"quantile": list(at), "index": figures(band.index, [np.ptp(band.index)])}
    for heading, values in zip(headings, band.to_numpy().T, strict=True):
        columns[heading] = list(map(shown, values))
    slopes = link.deriv(band.index)
    columns["slope"] = figures(slopes, [np.abs(slopes).max()])
    smoothing = f", smoothing {link.smoothing:.3g}" if np.isfinite(link.smoothing) else ""
    clipped = ", clipped to the response's range" if np.isfinite(link.bounds[0]) else ""
    if not clipped and record.estimate.family == "gaussian" and link.support[0] == 0:
        clipped = ", never negative" if link.support[1] > 1 else ", within 0 and 1"
    notes = [
        f"{link.df:.1f} effective df{smoothing}; {link.extrapolate} beyond the data{clipped}.",
        pvalue_note(
            f"Test that the link is {families.named(record.estimate.family).straight}",
            tests["linear_link"],
        ),
        pvalue_note("Specification test", tests["specification"]),
    ]
    if any(term.kind != "index" for term in record.schema.terms):
        notes.append(
            "The means have any offset and straight terms outside the link at zero, and what else "
            "is added to it at its average."
        )
    if record.link_reason:
        notes.append(f"No standard errors: {record.link_reason}.")
    return column_table(f"Link ({link.kind.replace('_', ' ')})", columns, notes)
