"""Users' arguments with R's objects converted, before any other layer reads them.

rpy2 is imported only once one of its objects has arrived.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from simstat.design import build
from simstat.design.containers import held_by_r
from simstat.design.design import Design


def table(data: Any) -> Any:
    """A table of predictors or a formula's data."""
    if isinstance(data, dict) and any(map(held_by_r, data.values())):
        return {name: per_row(column) for name, column in data.items()}
    if not held_by_r(data):
        return data
    from simstat.bridge.data import to_pandas

    return to_pandas(data)


def per_row(values: Any) -> Any:
    """Values that are paired with the rows by position, so R's get no row labels."""
    converted = table(values)
    if not held_by_r(values):
        return converted
    if isinstance(converted, pd.Series):
        return converted.array
    return {name: column.array for name, column in converted.items()}


def cov_keywords(cov_kwds: Mapping[str, Any] | None) -> dict[str, Any]:
    keywords = dict(cov_kwds or {})
    if (groups := keywords.get("groups")) is not None:
        ways = isinstance(groups, list | tuple) and len(groups) <= 2
        keywords["groups"] = list(map(per_row, groups)) if ways else per_row(groups)
    return keywords


def from_arrays(endog: Any, exog: Any, weights: Any, freq_weights: Any, missing: str) -> Design:
    return build.from_arrays(
        per_row(endog),
        table(exog),
        weights=per_row(weights),
        freq_weights=per_row(freq_weights),
        missing=missing,
    )


def from_formula(
    formula: Any,
    data: Any,
    context: Mapping[str, Any] | None,
    weights: Any,
    freq_weights: Any,
    missing: str,
) -> Design:
    """The design for a formula given as text, or as an R formula."""
    weights, counts = per_row(weights), per_row(freq_weights)
    if held_by_r(formula):
        from simstat.bridge.formula import formula_design

        return formula_design(formula, data, table(data), weights, counts, missing)
    return build.from_formula(
        formula, table(data), context=context, weights=weights, freq_weights=counts, missing=missing
    )
