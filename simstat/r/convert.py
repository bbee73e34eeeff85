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
from simstat.design import encoders, offsets
from simstat.design.atoms import Atom
from simstat.design.design import Design
from simstat.design.formula import FormulaEncoder
from simstat.estimation.record import Record
from simstat.model import SIMResults
from simstat.r import engine, replies

# Weights that were only the trials differ by no more than this once those are divided out.
_ROUNDING = 1e-12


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

    Parameters
    ----------
    fit : rpy2 object
        Of class ``simfit``.

    Returns
    -------
    SIMResults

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

    Parameters
    ----------
    results : SIMResults

    Returns
    -------
    rpy2.robjects.ListVector

    Examples
    --------
    >>> from rpy2 import robjects
    >>> from simstat import SIM
    >>> fit = to_r(SIM.from_formula("Ozone ~ Wind + Temp", robjects.r("airquality")).fit())
    >>> list(robjects.r["coef"](fit).names)
    ['Wind', 'Temp']
    """
    from rpy2.robjects.vectors import ListVector

    record = _with_named_offsets(_with_formula(results.record))
    schema, design = record.schema, record.design
    encoder, callback = schema.encoder, ri.NULL
    python_formula = isinstance(encoder, FormulaEncoder)
    if isinstance(encoder, RFormula):
        # R itself evaluates this formula, so the saved fit needs only its columns.
        callback = encoder.model_matrix.function  # type: ignore[attr-defined]
        plain = replace(schema, encoder=encoders.ColumnEncoder(schema.names))
        record = replace(record, schema=plain)
    message = {
        "fit": replies.fit(record, keep_rows=python_formula) | {"design": _marks(record)},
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


def _with_formula(record: Record) -> Record:
    """R can make plain columns itself, but curves and offsets given as arrays need a formula."""
    schema, design = record.schema, record.design
    encoder = schema.encoder
    if not isinstance(encoder, encoders.ColumnEncoder) or not (
        encoder.offsets or any(term.shape for term in schema.terms)
    ):
        return record
    shapes = zip(encoder.names, schema.terms, strict=False)
    atoms = [Atom(name, True, (name,), shape=term.shape) for name, term in shapes]
    atoms += encoder.offsets
    products = tuple((atom,) for atom in atoms)
    formula = FormulaEncoder(products, encoder.names, types={}, width=len(atoms))
    schema = replace(schema, encoder=formula)
    if design is not None:
        variables = {
            atom.expr: np.exp(column) if atom.argument == "exposure" else column
            for atom, column in zip(atoms, design.X.T, strict=True)
        }
        design = replace(design, schema=schema, variables=pd.DataFrame(variables))
    return replace(record, schema=schema, design=design)


def _with_named_offsets(record: Record) -> Record:
    """R's ``predict`` has only new data, so an offset given as values becomes a column of it."""
    schema, design = record.schema, record.design
    encoder = schema.encoder
    if not isinstance(encoder, FormulaEncoder):
        return record
    unnamed = [a for a in encoder.offsets if a.argument and not offsets.named_columns([a])]
    if not unnamed:
        return record
    taken = set(encoder.variables)
    names = {a.expr: f"({a.argument})" if a.argument in taken else a.argument for a in unnamed}
    atoms = {atom: offsets.atom(atom.argument, names[atom.expr]) for atom in unnamed}
    encoder = replace(
        encoder,
        products=tuple(tuple(atoms.get(a, a) for a in term) for term in encoder.products),
        types={names.get(name, name): kind for name, kind in (encoder.types or {}).items()},
    )
    terms = tuple(
        replace(term, variables=tuple(names.get(name, name) for name in term.variables))
        for term in schema.terms
    )
    schema = replace(schema, encoder=encoder, terms=terms)
    if design is not None and design.variables is not None:
        design = replace(design, schema=schema, variables=design.variables.rename(columns=names))
    return replace(record, schema=schema, design=design)


def _marks(record: Record) -> wire.Message:
    """What R's own ``read_rows()`` keeps beside the model frame, to send the rows back with."""
    schema, design = record.schema, record.design
    curves = {"index": "curve", "outside": "outside curve"}
    kinds = [curves[t.kind] if t.shape else t.kind for t in schema.terms for _ in t.columns]
    marks: wire.Message = {
        "column_names": schema.names,
        "column_kinds": kinds,
        "response_family": schema.family,
    }
    if design is not None:
        marks |= {"n_singletons": design.n_singletons, "n_uninformative": design.n_uninformative}
        if design.instruments is not None:
            marks["instruments"] = {"x": design.instruments, "names": schema.instruments}
    return marks


def _rows(design: Design) -> wire.Message:
    variables, levels, y = design.variables, design.schema.levels, pd.Series(design.y)
    if not isinstance(design.X, np.ndarray):
        raise ValueError("R's model frames are dense; call remove_data() on a sparse fit first")
    if variables is None:
        variables = pd.DataFrame(design.X, columns=design.schema.names, copy=False)
    if levels is not None and isinstance(levels[0], str):
        y = pd.Series(pd.Categorical.from_codes(design.y.astype(np.intp), levels))
    response, weights = wire.write_column(y), design.weights
    if (trials := design.trials) is not None:
        response["values"] = np.column_stack([design.y, 1 - design.y]) * trials[:, None]
        weights = (1.0 if weights is None else weights) / trials
        weights = None if np.allclose(weights, weights[0], rtol=_ROUNDING, atol=0) else weights
    return {
        "y": response,
        "frame": wire.write_frame(variables),
        "labels": [str(label) for label in design.input_labels],
        "kept": design.rows,
        "n_missing": design.n_missing,
        "weights": weights,
        "freq_weights": design.counts,
    }
