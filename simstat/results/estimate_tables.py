"""Printing estimates, and the notes that go beneath them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from simstat._types import Floats
from simstat.estimation.coefficients import ABSORBED, ALIASED
from simstat.results.tables import Table, column_format, listed, pvalue
from simstat.sums.estimates import Estimates

#: Each column's cells, under its heading.
Columns = dict[str, Sequence[str]]


def statistics(values: Floats) -> list[str]:
    """A column of test statistics."""
    form = ".1e" if (np.abs(values) >= 1e5).any() else "z.2f"
    return ["" if np.isnan(value) else format(value, form) for value in values]


def limit_headings(alpha: float) -> list[str]:
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]


def estimate_columns(
    found: Estimates, label: str, alpha: float, rows: Any = slice(None)
) -> Columns:
    """The estimate, its error, the statistic, the p-value and the two limits."""
    z = "z" if found.df is None else "t"
    headings = [label, "std err", z, f"P>|{z}|", *limit_headings(alpha)]
    values, errors, ratios, tails, lower, upper = found.table(alpha)[rows].T
    # An estimate without an error must show its own first digits.
    shown = column_format([*values, *lower, *upper], np.where(np.isnan(errors), values, errors))
    cells: list[Iterable[str]] = [
        map(shown, values),
        map(shown, errors),
        statistics(ratios),
        map(pvalue, tails),
    ]
    cells += [map(shown, lower), map(shown, upper)]
    return {heading: list(column) for heading, column in zip(headings, cells, strict=True)}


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
    notes, left_out = [], (ALIASED, ABSORBED)
    for reason in dict.fromkeys(reasons[reasons != ""]):
        names = list(reasons.index[reasons == reason])
        general = len(names) > 1 and (reasons[~reasons.isin(left_out)] == reason).all()
        subject = "s" if general and reason not in left_out else f" for {listed(names)}"
        notes.append(f"No standard error{subject}: {reason}.")
    return notes


def pvalue_note(name: str, test: Any) -> str:
    """For anything with a ``pvalue`` and a ``reason``."""
    if np.isnan(test.pvalue):
        return f"{name}: not tested ({test.reason})."
    shown = "p < 0.001" if test.pvalue < 0.001 else f"p = {test.pvalue:.3f}"
    return f"{name}: {shown}" + (f"; it {test.reason}." if test.reason else ".")


def dominant_row(label: str, finding: str, advice: str = "") -> str:
    return f"Row {label} {finding}: check it{advice}."
