"""Printing estimates, and the notes that go beneath them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from simstat.estimation.coefficients import ALIASED
from simstat.results.tables import Table, listed, number, pvalue
from simstat.sums.estimates import Estimates

#: Each column's cells, under its heading.
Columns = dict[str, Sequence[str]]


def _statistic(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.2f}" if abs(value) < 1e5 else f"{value:.1e}"


def limit_headings(alpha: float) -> list[str]:
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]


def estimate_columns(
    found: Estimates, label: str, alpha: float, rows: Any = slice(None)
) -> Columns:
    """The estimate, its error, the statistic, the p-value and the two limits."""
    z = "z" if found.df is None else "t"
    headings = [label, "std err", z, f"P>|{z}|", *limit_headings(alpha)]
    formats = (number, number, _statistic, pvalue, number, number)
    parts = zip(headings, formats, found.table(alpha)[rows].T, strict=True)
    return {heading: list(map(shown, values)) for heading, shown, values in parts}


def column_table(title: str, columns: Columns, notes: list[str], always: int = 2) -> Table:
    """A table of the first ``always`` columns, and of the others that have anything in them."""
    shown = {k: cells for j, (k, cells) in enumerate(columns.items()) if j < always or any(cells)}
    return Table(title, list(zip(*shown.values(), strict=True)), list(shown), notes)


def estimate_table(
    title: str,
    names: pd.Index,
    found: Estimates,
    label: str,
    alpha: float,
    notes: list[str],
    rows: Any = slice(None),
) -> Table:
    if np.ndim(found.df) and len(df := found.df[rows][~np.isnan(found.errors[rows])]):
        limits = dict.fromkeys(f"{value:.1f}" for value in (df.min(), df.max()))
        notes = [*notes, f"Degrees of freedom, by the clusters behind each: {' to '.join(limits)}."]
    columns = {"": list(names[rows]), **estimate_columns(found, label, alpha, rows)}
    return column_table(title, columns, notes)


def grouped_reasons(reasons: pd.Series) -> list[str]:
    """One note for each reason why some rows of a table have no standard error."""
    notes = []
    for reason in dict.fromkeys(reasons[reasons != ""]):
        names = list(reasons.index[reasons == reason])
        general = len(names) > 1 and (reasons[reasons != ALIASED] == reason).all()
        subject = "s" if general and reason != ALIASED else f" for {listed(names)}"
        notes.append(f"No standard error{subject}: {reason}.")
    return notes


def dominant_row(label: str, finding: str, advice: str = "") -> str:
    return f"Row {label} {finding}: check it{advice}."
