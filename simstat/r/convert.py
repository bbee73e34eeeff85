"""R's formulas and fits in Python, and Python's fits in R, through rpy2."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from rpy2 import rinterface as ri

from simstat._checks import check_choice
from simstat.design import build, columns, containers, encoders
from simstat.design.design import Design
from simstat.design.formula import FormulaEncoder
from simstat.model import SIM
from simstat.r import embedded, engine, replies, wire
from simstat.r.data import to_pandas
from simstat.r.design import RFormula, read_design
from simstat.results.index import SIMResults

__all__ = ["formula_design", "from_r", "to_pandas", "to_r"]


def _package(function: str) -> Any:
    """A function of the R package, which will find the engine registered."""
    embedded.register()
    if not ri.baseenv["requireNamespace"]("simstat", quietly=True)[0]:
        raise ImportError("this needs simstat's R package: run R CMD INSTALL r-package")
    return ri.baseenv["asNamespace"]("simstat")[function]


def _ask(function: str, *arguments: Any) -> Any:
    reply = embedded.read(_package(function)(*arguments))
    if "error" in reply:
        raise ValueError(reply["error"])
    return reply["value"]


def _read_rows(rows: wire.Message) -> Design:
    """Let go of R where the formula names only plain numbers, so that the fit can be saved."""
    design = read_design(rows)
    schema = design.schema
    assert isinstance(schema.encoder, RFormula)
    bare = all((term.name,) == term.variables for term in schema.terms)
    if schema.encoder.factors or not (bare and rows["plain"]):
        return design
    names = tuple(term.name for term in schema.terms)
    plain = replace(schema, names=names, encoder=encoders.ColumnEncoder(names))
    return replace(design, schema=plain, variables=None)


def formula_design(
    formula: Any, data: Any, weights: Any, freq_weights: Any, missing: str
) -> Design:
    """The design for an R formula, as ``simfit`` would build it from R's or pandas' data."""
    check_choice("missing", missing, ("drop", "raise"))
    used = list(ri.baseenv["all.vars"](formula))
    table = containers.as_table(data)
    frame = columns.as_frame(table, None if "." in used else used)
    if frame is None:
        raise TypeError(f"data must be a data frame; got {type(data).__name__}")
    frame = encoders.named_frame(frame)
    request: dict[str, Any] = {"missing": missing}
    for name, values in (("weights", weights), ("freq_weights", freq_weights)):
        if values is not None:
            containers.shared_labels({"data": frame, name: values})
            request[name] = columns.numbers(build.per_row(values, name, table), name)
    if not columns.held_by_r(data):
        names = tuple(name for name in frame.columns if name in used or "." in used)
        request["frame"], data = wire.write_frame(encoders.select(frame, names)), ri.NULL
    rows = _ask("design_for_python", formula, data, embedded.write(wire.plain(request)))
    return replace(_read_rows(rows), input_labels=frame.index, data=table)


def from_r(fit: Any) -> SIMResults:
    """The :class:`simstat.SIMResults` for a fit made by R's ``simfit``.

    R goes on evaluating the formula when new data is given, so a fit with factors or
    transformations needs rpy2 for as long as it is used, and is kept by ``pickle``, not ``save``.

    Examples
    --------
    >>> from rpy2 import robjects
    >>> embedded.register()
    >>> from_r(robjects.r("simstat::simfit(Ozone ~ Wind + Temp, airquality)")).nobs
    116
    """
    message = _ask("fit_for_python", fit)
    results = engine.restore({"state": message["state"]})
    design, schema = results.model.design, results.record.schema
    if "rows" in message:
        design = SIM.from_design(_read_rows(message["rows"])).rows()
        schema = design.schema
    elif "model_matrix" in message:
        inputs, others = tuple(message["inputs"]), tuple(message["others"])
        formula = RFormula(inputs, (), message["model_matrix"], others)
        schema = replace(schema, encoder=formula)
    rule, names = results.record.normalize, results.record.schema.names
    rule = schema.names[names.index(rule)] if rule in names else rule
    record = replace(results.record, schema=schema, normalize=rule)
    return SIMResults(SIM.restored(schema, design), record, results.row_state, results.derived)


def to_r(results: SIMResults) -> Any:
    """The R object of class ``simfit`` for a Python fit. It is plain R data.

    Examples
    --------
    >>> from rpy2 import robjects
    >>> fit = to_r(SIM.from_formula("Ozone ~ Wind + Temp", robjects.r("airquality")).fit())
    >>> list(robjects.r["coef"](fit).names)
    ['Wind', 'Temp']
    """
    from rpy2.robjects.vectors import ListVector

    schema, design = results.record.schema, results.model.design
    encoder, callback = schema.encoder, ri.NULL
    python_formula = isinstance(encoder, FormulaEncoder)
    if isinstance(encoder, RFormula):
        # R itself evaluates this formula, so the saved fit needs only its columns.
        callback = encoder.model_matrix.function  # type: ignore[attr-defined]
        plain = replace(schema, encoder=encoders.ColumnEncoder(schema.names))
        record = replace(results.record, schema=plain)
        results = SIMResults(results.model, record, results.row_state, results.derived)
    message = {
        "fit": replies.fit(results, keep_rows=python_formula),
        "python_formula": python_formula,
        "response": schema.response,
        "inputs": encoder.variables if isinstance(encoder, FormulaEncoder) else schema.names,
        "rows": design and _rows(design),
    }
    fit = _package("fit_from_python")(embedded.write(wire.plain(message)), callback)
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
