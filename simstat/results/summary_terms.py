"""The summary's tables of the model's terms. Each is None if the model has no such terms."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from simstat.estimation.record import Record
from simstat.results.estimate_tables import (
    Columns,
    column_table,
    estimate_table,
    grouped_reasons,
    pvalue_note,
    statistics,
)
from simstat.results.hypotheses import joint_coefficients
from simstat.results.selection import Selection
from simstat.results.tables import Table, figures, listed, pvalue
from simstat.results.term_tests import straight_term_test

# The scale on which each family adds what stands outside the link.
_UNITS = {"gaussian": "the mean", "binomial": "the log odds"}


def index_table(record: Record, alpha: float, chosen: Selection) -> Table:
    rule, found = record.normalize, record.coefficients
    scale = {"sd": "unit standard deviation", "norm": "unit length"}.get(rule, f"{rule} at ±1")
    notes = [pvalue_note("Test that no predictor matters", record.inference.signal)]
    table = _coefficients(record, alpha, chosen, "index", f"Index (scaled to {scale})", notes)
    if found.null_cov is not None and "std err" in (table.heads or ()):
        table.notes.append(
            "Tests of zero leave out the error of the scaling, which std err includes."
        )
    return table


def outside_table(record: Record, alpha: float, chosen: Selection) -> Table | None:
    if not any(t.kind == "outside" and t.shape is None for t in record.schema.terms):
        return None
    title = f"Outside the link (added to {_UNITS.get(record.estimate.family, 'the log mean')})"
    return _coefficients(record, alpha, chosen, "outside", title, [])


def _coefficients(
    record: Record, alpha: float, chosen: Selection, kind: str, title: str, notes: list[str]
) -> Table:
    found, joint = record.coefficients, joint_coefficients(record)
    terms = [t for t in record.schema.terms if t.kind == kind and chosen.asked_for(t.name)]
    shown = replace(found.estimates, values=np.where(found.aliased, np.nan, found.values))
    wanted = (found.outside == (kind == "outside")) & chosen.shown(found.names)
    if any(found.reasons):
        notes += grouped_reasons(pd.Series(found.reasons, joint.names, dtype=object)[wanted])
    if constant := [term.name for term in terms if not term.columns]:
        notes.append(f"Aliased, having a single level: {listed(constant)}.")
    for term in (term for term in terms if term in chosen.collapsed):
        test = straight_term_test(record, joint, term)
        notes.append(pvalue_note(f"Joint test of {term.name} ({len(term.columns)} columns)", test))
    rows = chosen.fewer(shown, wanted, "coefficients", notes)
    if not len(rows):
        curved = any(term.shape is not None for term in terms)
        absent = "see the curves" if curved and not wanted.any() else "no single coefficient shown"
        return Table(title, [[absent, ""]], ("", "coef"), notes)
    return estimate_table(title, joint.names, shown, "coef", alpha, notes, rows)


def curve_frame(record: Record) -> pd.DataFrame:
    headings = ["outside", "shape", "df", "pvalue_flat", "pvalue_straight", "reason"]
    rows = {
        c.name: (
            c.outside,
            c.shape,
            c.df,
            c.flat.pvalue,
            c.straight.pvalue,
            c.reason or c.flat.reason or c.straight.reason,
        )
        for c in record.curves()
    }
    return pd.DataFrame.from_dict(rows, orient="index", columns=headings)


def curve_table(record: Record, chosen: Selection) -> Table | None:
    if not record.inference.curves:
        return None
    frame = curve_frame(record)
    frame = frame[chosen.shown(frame.index)]
    if frame.empty:
        return None
    columns: Columns = {
        "": list(frame.index),
        "acts": ["outside the link" if outside else "in the index" for outside in frame["outside"]],
        "shape": list(frame["shape"]),
        "effective df": ["" if np.isnan(df) else f"{df:.1f}" for df in frame["df"]],
        "P flat": list(map(pvalue, frame["pvalue_flat"])),
        "P straight": list(map(pvalue, frame["pvalue_straight"])),
    }
    notes = ["A straight line has one df. The tests are that the curve is flat, or straight."]
    for reason, names in frame[frame["reason"] != ""].groupby("reason", sort=False):
        notes.append(f"For {listed(list(names.index))}: {reason}.")
    return column_table("Curves", columns, notes)


def absorbed_table(record: Record) -> Table | None:
    effects, found = record.fixed_effects(), record.coefficients
    if not effects:
        return None
    columns: Columns = {
        "": list(effects),
        "levels": [str(len(values)) for values in effects.values()],
        "sd of effects": figures(values.std() for values in effects.values()),
    }
    notes = []
    if record.n_singletons or record.n_uninformative:
        notes.append(
            f"Rows dropped: {record.n_singletons} singletons, and {record.n_uninformative} in "
            "groups with no information."
        )
    if lost := [name for name, aliased in zip(found.names, found.aliased, strict=True) if aliased]:
        notes.append(f"Predictors absorbed or aliased: {listed(lost)}.")
    return column_table("Absorbed fixed effects", columns, notes)


def first_stage_frame(record: Record) -> pd.DataFrame:
    rows = {stage.name: (stage.F, stage.df) for stage in record.inference.first_stages}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["F", "df"])


def first_stage_table(record: Record) -> Table | None:
    if not record.inference.first_stages:
        return None
    frame = first_stage_frame(record)
    columns: Columns = {
        "": list(frame.index),
        "robust F": statistics(frame["F"].to_numpy()),
        "df": list(map(str, frame["df"])),
    }
    notes = [f"Excluded instruments: {listed(record.schema.instruments)}."]
    if (test := record.inference.exogeneity) is not None:
        notes.append(pvalue_note("Test of exogeneity", test))
    return column_table("First stage (control function)", columns, notes)
