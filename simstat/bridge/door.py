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


def _row_arguments(options: Mapping[str, Any]) -> dict[str, Any]:
    names = ("weights", "freq_weights", "offset", "exposure")
    return {name: per_row(value) if name in names else value for name, value in options.items()}


def from_arrays(
    endog: Any,
    exog: Any,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    **options: Any,
) -> Design:
    """The design for a table of predictors. The options are those of ``build.from_arrays``."""
    options |= {"weights": weights, "freq_weights": freq_weights, "missing": missing}
    return build.from_arrays(per_row(endog), table(exog), **_row_arguments(options))


def from_formula(
    formula: Any, data: Any, context: Mapping[str, Any] | None, **options: Any
) -> Design:
    """The design for a formula given as text, or as an R formula."""
    options = _row_arguments(options)
    if not held_by_r(formula):
        return build.from_formula(formula, table(data), context=context, **options)
    from simstat.bridge.formula import formula_design

    return formula_design(formula, data, table(data), **options)
