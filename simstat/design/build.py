"""Building the design: aligning the inputs, dropping rows and refusing bad ones."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from simstat import families
from simstat._checks import check_choice
from simstat._types import INTERCEPT_NAMES, Matrix
from simstat.design import columns, containers, encoders, limits, offsets, threads
from simstat.design.atoms import SHAPES, Atom
from simstat.design.design import Design, Schema, Term
from simstat.design.response import Response, read_family, split_endog
from simstat.design.rows import MIN_ROWS as MIN_ROWS
from simstat.design.rows import CallerRows, has_labels
from simstat.design.rows import per_row as per_row

if TYPE_CHECKING:
    from simstat.design.formula import FormulaEncoder


@threads.one_at_a_time
def from_arrays(
    endog: Any,
    exog: Any,
    *,
    family: Any = "auto",
    offset: Any = None,
    exposure: Any = None,
    curves: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    sample_of: int | None = None,
) -> Design:
    """The design for a response and a table of predictors, whose text columns are factors.

    ``curves`` lists the columns that enter as curves, by name or position, or maps them to their
    shapes. A column that ``offset`` or ``exposure`` names is not a predictor. ``sample_of`` is the
    size of the data, if these rows are only a sample with every level.
    """
    family = read_family(family)
    sources = {"endog": endog, "weights": weights, "freq_weights": freq_weights}
    arguments = read_offsets(offset, exposure, family)
    if containers.held_by_dask(exog):
        from simstat.design.joining import computed

        exog, found = computed(exog, sources | arguments)
        in_memory = dict(zip(sources | arguments, found, strict=True))
        sources, arguments = ({k: in_memory[k] for k in keys} for keys in (sources, arguments))
    parts, names = split_endog(sources["endog"])
    frame = columns.as_frame(exog)
    table, inputs = _read_table(exog, frame)
    n, d = table.shape
    if n != len(parts[0]):
        raise ValueError(f"endog has {len(parts[0])} rows but exog has {n}")
    shapes = _read_curves(curves, inputs)
    if not sparse.issparse(table):
        limits.check_dense(n, d)
    elif shapes or (arguments and d >= n):
        what = "curves need" if shapes else f"with more columns than rows, {min(arguments)} needs"
        raise ValueError(f"{what} dense predictors, but exog is sparse; pass exog.toarray()")
    elif d < n:
        limits.check_expansion(n, d)
    labelled = frame if isinstance(exog, dict) and has_labels(exog, inputs) else exog
    sources = {"endog": None, "exog": labelled} | sources | arguments
    rows = CallerRows(n, sources, None if frame is None else table, missing)
    response = Response.read(parts, names, family, rows)

    added = tuple(offsets.atom(*argument) for argument in arguments.items())
    values = offsets.values_by_variable(arguments, None, n)
    if named := offsets.named_columns(added):
        values |= {name: columns.numbers(table[name], name) for name in named}
        inputs = tuple(name for name in inputs if name not in named)
        table = table[list(inputs)]
    if not shapes.keys() <= set(inputs):
        raise ValueError("curves names the column of the offset or exposure")
    atoms = tuple(Atom(name, True, (name,), shape=shapes.get(name)) for name in inputs)
    if isinstance(table, pd.DataFrame) and not all(map(columns.is_plain_number, table.dtypes)):
        from simstat.design.evaluation import evaluated_design
        from simstat.design.formula import FormulaEncoder

        encoder = FormulaEncoder(tuple((atom,) for atom in atoms + added), inputs, types={})
        return evaluated_design(rows, response, encoder, _beside(table, values), None, sample_of)
    return _numeric_design(rows, response, table, atoms, frame is not None, added, values)


def _read_table(exog: Any, frame: pd.DataFrame | None) -> tuple[Any, tuple[str, ...]]:
    """The predictors as a frame or a matrix, and their names."""
    if frame is not None:
        frame = encoders.named_frame(frame)
        inputs = tuple(frame.columns.tolist())
        return encoders.select(frame, inputs), inputs
    table = exog if sparse.issparse(exog) else columns.unmasked(exog)
    table = table.reshape(-1, 1) if table.ndim == 1 else table
    if table.ndim != 2:
        raise ValueError(f"exog must be a table of rows and columns; got shape {table.shape}")
    inputs = tuple(f"x{j + 1}" for j in range(table.shape[1]))
    return pd.DataFrame(table, columns=inputs) if table.dtype == object else table, inputs


def read_offsets(offset: Any, exposure: Any, family: str) -> dict[str, Any]:
    if exposure is not None and families.links().get(family) != "log":
        raise ValueError(
            "exposure multiplies the mean, so it needs family='poisson' or 'gamma'; got "
            f"family={family!r}"
        )
    return offsets.given(offset, exposure)


def _read_curves(curves: Any, inputs: tuple[str, ...]) -> dict[str, str]:
    """The shape of each column that is a curve."""
    if curves is None:
        return {}
    if not isinstance(curves, Mapping):
        listed = isinstance(curves, Iterable) and not isinstance(curves, str)
        curves = dict.fromkeys(curves if listed else [curves], "free")
    shapes: dict[str, str] = {}
    for key, shape in curves.items():
        is_position = isinstance(key, Integral) and not isinstance(key, bool)
        name = inputs[key] if is_position and 0 <= key < len(inputs) else key
        if name not in inputs:
            raise ValueError(
                f"curves has {key!r}, which is not the name or position of one of the "
                f"{len(inputs)} columns"
            )
        check_choice(f"the shape of {name!r} in curves", shape, SHAPES)
        if shapes.setdefault(name, shape) != shape:
            raise ValueError(f"curves gives {name!r} two shapes")
    return shapes


def _beside(frame: pd.DataFrame, values: Mapping[str, Any]) -> pd.DataFrame:
    return frame.assign(**values) if values else frame


def _numeric_design(
    rows: CallerRows,
    response: Response,
    table: Any,
    atoms: tuple[Atom, ...],
    named: bool,
    added: tuple[Atom, ...],
    values: Mapping[str, Any],
) -> Design:
    """The design for plain numbers. ``values`` holds the variables of the ``added`` offsets."""
    X, inputs = encoders.numeric_matrix(table), tuple(atom.expr for atom in atoms)
    if sparse.issparse(X) and X.shape[1] < X.shape[0]:
        # The refinement and the directions then apply, and any fit's work arrays are as large.
        X = X.toarray()
    _require_numbers(rows, X, inputs)
    for atom in added:
        rows.require(~np.isnan(values[atom.expr]), atom.argument)
    X = rows.take(X)
    plain = encoders.ColumnEncoder(inputs, _find_intercept(X, inputs, named), named, added)
    X = plain.without_intercept(X)
    if added and plain.names:
        labels = rows.take(rows.labels)
        extra = [offsets.column(atom, rows.take(values[atom.expr]), labels) for atom in added]
        X = np.column_stack([X, *extra])
    atoms = tuple(atom for j, atom in enumerate(atoms) if j != plain.intercept)
    terms = tuple(Term.of((atom,), (j,)) for j, atom in enumerate(atoms and atoms + added))
    y, levels, family = response.code(rows)
    schema = Schema(response.name, levels, tuple(t.name for t in terms), terms, plain, None, family)
    return rows.design(schema, y, X)


@threads.one_at_a_time
def from_formula(
    formula: str,
    data: Any,
    *,
    context: Mapping[str, Any] | None = None,
    family: Any = "auto",
    offset: Any = None,
    exposure: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    sample_of: int | None = None,
) -> Design:
    """The design for a formula; ``context`` holds the functions and constants it may use."""
    from simstat.design.evaluation import evaluated_design
    from simstat.design.parsing import read_model

    family = read_family(family)
    arguments = read_offsets(offset, exposure, family)
    whole = containers.as_table(data)
    if whole is None:
        raise TypeError(
            f"data must be a data frame or a dict of columns; got {type(data).__name__}"
        )
    added = tuple(offsets.atom(*argument) for argument in arguments.items())
    left, right, frame, vectors, counts_trials = read_model(formula, whole, context or {}, added)
    frame = encoders.named_frame(frame)
    labelled = frame if has_labels(whole, frame.columns) else None
    sources = {f"the vector {name!r}": vector for name, vector in vectors.items()}
    sources = {"data": labelled, **sources, "weights": weights, "freq_weights": freq_weights}
    rows = CallerRows(len(frame), sources | arguments, whole, missing)
    values = {name: columns.as_series(vector, name).array for name, vector in vectors.items()}
    frame = _beside(frame, values | offsets.values_by_variable(arguments, None, len(frame)))
    encoders.positions(frame, left.variables + right.variables)
    parts = [read_response(replace(left, products=(term,)), frame) for term in left.products]
    family = "binomial" if counts_trials and family == "auto" else family
    response = Response.read(parts, [term[0].expr for term in left.products], family, rows)
    atoms = tuple(Atom(name, True, (name,)) for name in right.variables)
    bare = bool(atoms) and right.products == tuple((atom,) for atom in atoms)
    table: Any = encoders.select(frame, right.variables) if bare else None
    if not (bare and all(map(columns.is_plain_number, table.dtypes))):
        return evaluated_design(rows, response, right, frame, formula, sample_of)
    # A sum of numeric columns needs no formula to evaluate, now or when predicting.
    limits.check_dense(*table.shape)
    design = _numeric_design(rows, response, table, atoms, True, (), {})
    return replace(design, schema=replace(design.schema, formula=formula))


def read_response(left: FormulaEncoder, frame: pd.DataFrame) -> pd.Series:
    """Evaluate a formula's left-hand side, with NaN where it is missing or undefined."""
    if left.atoms[0].is_column:
        return encoders.each_of(frame, left.variables)[0]
    variables, complete = left.read(frame)
    fitted = left.fit(evaluated := left.evaluate(variables[complete]))
    if fitted.X.shape[1] != 1:
        raise ValueError(f"the response {left.atoms[0].expr!r} must be one numeric column")
    response = np.full(len(frame), np.nan)
    response[np.flatnonzero(complete)[evaluated.valid]] = fitted.X[:, 0]
    return pd.Series(response)


def _require_numbers(rows: CallerRows, X: Matrix, names: tuple[str, ...]) -> None:
    values = X.data if sparse.issparse(X) else X
    if values.size and np.isnan(values.min()):
        if sparse.issparse(X):
            gaps = sparse.csr_array((np.isnan(values), X.indices, X.indptr), shape=X.shape)
        else:
            gaps = np.isnan(X)
        rows.require(gaps.sum(axis=1) == 0, f"column {names[gaps.sum(axis=0).argmax()]!r}")


def _find_intercept(X: Matrix, names: tuple[str, ...], named: bool) -> int | None:
    """The first column of ones. If it has a name of its own it is a constant predictor."""
    if sparse.issparse(X):
        return None
    for j in np.flatnonzero((X[:8] == 1).all(axis=0)):
        if (not named or names[j] in INTERCEPT_NAMES) and (X[:, j] == 1).all():
            return int(j)
    return None
