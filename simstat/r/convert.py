"""R's fits in Python, and Python's fits in R, through rpy2."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from rpy2 import rinterface as ri

from simstat.bridge import embedded, wire
from simstat.bridge.design import RFormula
from simstat.bridge.formula import read_rows
from simstat.design import encoders
from simstat.design.design import Design
from simstat.design.formula import FormulaEncoder
from simstat.model import SIMResults
from simstat.r import engine, replies


def register() -> None:
    """Let R code that runs under rpy2, in a script or a ``%%R`` cell, use this Python's simstat.

    Examples
    --------
    >>> import simstat.r
    >>> from rpy2 import robjects
    >>> simstat.r.register()
    >>> robjects.r("nobs(simstat::simfit(Ozone ~ Wind + Temp, airquality))")[0]
    116.0
    """
    server = _server()
    ri.baseenv["options"](**{"simstat.engine": server})


@cache
def _server() -> Any:
    return embedded.server(engine.OPERATIONS)


def from_r(fit: Any) -> SIMResults:
    """The :class:`simstat.SIMResults` for a fit made by R's ``simfit``.

    R goes on evaluating the formula when new data is given, so a fit with factors or
    transformations needs rpy2 for as long as it is used, and is kept by ``pickle``, not ``save``.

    Examples
    --------
    >>> from rpy2 import robjects
    >>> register()
    >>> from_r(robjects.r("simstat::simfit(Ozone ~ Wind + Temp, airquality)")).nobs
    116
    """
    register()
    message = embedded.ask("fit_for_python", fit)
    record = engine.restore({"state": message["state"]})
    design, schema = record.design, record.schema
    if "rows" in message:
        design = read_rows(message["rows"]).copy()
        schema = design.schema
    elif "model_matrix" in message:
        inputs, others = tuple(message["inputs"]), tuple(message["others"])
        formula = RFormula(inputs, (), message["model_matrix"], others)
        schema = replace(schema, encoder=formula)
    rule, names = record.normalize, record.schema.names
    rule = schema.names[names.index(rule)] if rule in names else rule
    return SIMResults(replace(record, schema=schema, normalize=rule, design=design))


def to_r(results: SIMResults) -> Any:
    """The R object of class ``simfit`` for a Python fit. It is plain R data.

    Examples
    --------
    >>> from rpy2 import robjects
    >>> from simstat import SIM
    >>> fit = to_r(SIM.from_formula("Ozone ~ Wind + Temp", robjects.r("airquality")).fit())
    >>> list(robjects.r["coef"](fit).names)
    ['Wind', 'Temp']
    """
    from rpy2.robjects.vectors import ListVector

    record = results.record
    schema, design = record.schema, record.design
    encoder, callback = schema.encoder, ri.NULL
    python_formula = isinstance(encoder, FormulaEncoder)
    if isinstance(encoder, RFormula):
        # R itself evaluates this formula, so the saved fit needs only its columns.
        callback = encoder.model_matrix.function  # type: ignore[attr-defined]
        plain = replace(schema, encoder=encoders.ColumnEncoder(schema.names))
        record = replace(record, schema=plain)
    message = {
        "fit": replies.fit(record, keep_rows=python_formula),
        "python_formula": python_formula,
        "response": schema.response,
        "inputs": encoder.variables if isinstance(encoder, FormulaEncoder) else schema.names,
        "rows": design and _rows(design),
    }
    register()
    fit = embedded.package_function("fit_from_python")(
        embedded.write(wire.plain(message)), callback
    )
    return ListVector(fit)


def _rows(design: Design) -> wire.Message:
    variables, levels, y = design.variables, design.schema.levels, pd.Series(design.y)
    if not isinstance(design.X, np.ndarray):
        raise ValueError("R's model frames are dense; call remove_data() on a sparse fit first")
    if variables is None:
        variables = pd.DataFrame(design.X, columns=design.schema.names, copy=False)
    if levels is not None and isinstance(levels[0], str):
        y = pd.Series(pd.Categorical.from_codes(design.y.astype(np.intp), levels))
    return {
        "y": wire.write_column(y),
        "frame": wire.write_frame(variables),
        "labels": [str(label) for label in design.input_labels],
        "kept": design.rows,
        "n_missing": design.n_missing,
        "weights": design.weights,
        "freq_weights": design.counts,
    }
