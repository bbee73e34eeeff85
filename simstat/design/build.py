"""Building the design: aligning the inputs, dropping rows and refusing bad ones."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from simstat._checks import check_choice
from simstat._types import INTERCEPT_NAMES, Bools, Floats, Matrix
from simstat.design import columns, containers, encoders, limits, text, threads
from simstat.design.design import Design, Schema, Term

if TYPE_CHECKING:
    from simstat.design.formula import FormulaEncoder

MIN_ROWS = 3


class _Rows:
    """The caller's rows: their labels, their weights, and which are still in the fit."""

    def __init__(self, n: int, sources: dict[str, Any], data: Any, missing: str) -> None:
        check_choice("missing", missing, ("drop", "raise"))
        self.missing, self.data = missing, data
        sources = {name: resolve(values, name, data) for name, values in sources.items()}
        labels = containers.shared_labels(sources)
        self.labelled = labels is not None and len(labels) == n
        self.labels: pd.Index = labels if self.labelled else pd.RangeIndex(n)
        self.complete = np.ones(n, dtype=bool)
        self.weighted = np.ones(n, dtype=bool)
        self.weights = self._read_weights(sources["weights"], "weights")
        self.counts = self._read_weights(sources["freq_weights"], "freq_weights")

    def _read_weights(self, values: Any, argument: str) -> Floats | None:
        if values is None:
            return None
        weights = columns.read_weights(columns.as_series(values, argument), argument).copy()
        if len(weights) != len(self.labels):
            raise ValueError(f"{argument} has {len(weights)} values for {len(self.labels)} rows")
        if not (weights > 0).any():
            raise ValueError(f"{argument} are all zero")
        self.weighted &= weights != 0
        self.require(~np.isnan(weights), argument)
        return weights

    def require(self, present: Bools, what: str) -> None:
        if self.missing == "raise" and not present[self.weighted].all():
            row = self.labels[np.flatnonzero(~present & self.weighted)[0]]
            raise ValueError(f"{what} has a missing value in row {row}, and missing='raise'")
        if len(present) and not present.any():
            raise ValueError(
                f"no row is complete; {what} has the most missing values. If the text 'NA' is a "
                "level, read the file with keep_default_na=False"
            )
        self.complete &= present

    def take(self, values: Any) -> Any:
        keep = self.complete & self.weighted
        if keep.sum() < MIN_ROWS:
            raise ValueError(
                f"a fit needs at least {MIN_ROWS} complete rows of positive weight; "
                f"got {keep.sum()} of {len(keep)} sample(s)"
            )
        return values if keep.all() else values[keep]

    def design(self, schema: Schema, y: Floats, X: Matrix, variables: Any = None) -> Design:
        if not schema.names:
            raise ValueError("exog has no predictors")
        columns.check_magnitude(X, schema.names)
        counts = None if self.counts is None else self.take(self.counts)
        weights = None if self.weights is None else self.take(self.weights)
        if weights is not None:
            constant = weights.min() == weights.max()
            weights = None if constant else weights / np.average(weights, weights=counts)
        rows = np.flatnonzero(self.complete & self.weighted)
        n_missing = int((~self.complete & self.weighted).sum())
        kept = (self.labels, rows, n_missing)
        return Design(schema, y, X, weights, counts, *kept, variables, self.data, self.labelled)


def resolve(values: Any, argument: str, data: Any) -> Any:
    """The column of ``data`` that ``values`` names, or else ``values`` itself."""
    if containers.held_by_dask(values):
        raise ValueError(
            f"{argument} is a Dask collection, whose rows may come in another order than the "
            "data's; put it in the data as a column, and give its name"
        )
    if not isinstance(values, str):
        return values
    if data is None or values not in containers.column_names(data):
        raise ValueError(f"{argument} names {values!r}, which is not a column of the data")
    frame = containers.as_frame(data, (values,))
    assert frame is not None
    column = encoders.select(encoders.named_frame(frame), (values,))[values]
    return column if _has_labels(data, (values,)) else column.array


def _has_labels(table: Any, names: Collection[str]) -> bool:
    if isinstance(table, dict):
        return any(isinstance(v, pd.Series) and str(k) in names for k, v in table.items())
    return isinstance(table, pd.DataFrame)


def per_row(values: Any, argument: str, data: Any) -> pd.Series:
    """Values given row by row, or as the name of a column of the data."""
    return columns.as_series(resolve(values, argument, data), argument)


@threads.one_at_a_time
def from_arrays(
    endog: Any,
    exog: Any,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    sample_of: int | None = None,
) -> Design:
    """The design for a response and a table of predictors, whose text columns are factors.

    ``sample_of`` is the size of the data, if these rows are only a sample with every level.
    """
    if containers.held_by_dask(exog):
        from simstat.design.joining import computed

        exog, (endog, weights, freq_weights) = computed(
            exog, {"endog": endog, "weights": weights, "freq_weights": freq_weights}
        )
    response = columns.as_series(endog, "endog")
    name = "y" if response.name in (None, "") else str(response.name)
    frame = columns.as_frame(exog)
    if frame is None:
        table = exog if sparse.issparse(exog) else columns.unmasked(exog)
        table = table.reshape(-1, 1) if table.ndim == 1 else table
        if table.ndim != 2:
            raise ValueError(f"exog must be a table of rows and columns; got shape {table.shape}")
        inputs = tuple(f"x{j + 1}" for j in range(table.shape[1]))
        if table.dtype == object:
            table = pd.DataFrame(table, columns=inputs)
    else:
        frame = encoders.named_frame(frame)
        inputs = tuple(frame.columns)
        table = encoders.select(frame, inputs)
    n, d = table.shape
    if n != len(response):
        raise ValueError(f"endog has {len(response)} rows but exog has {n}")
    if not sparse.issparse(table):
        limits.check_dense(n, d)
    elif d < n:
        limits.check_expansion(n, d)
    labelled = frame if isinstance(exog, dict) and _has_labels(exog, inputs) else exog
    sources = {"endog": endog, "exog": labelled, "weights": weights, "freq_weights": freq_weights}
    rows = _Rows(n, sources, frame, missing)
    response = _clean_response(response, name)
    rows.require(response.notna().to_numpy(), f"the response {name!r}")

    if isinstance(table, pd.DataFrame) and not all(map(columns.is_plain_number, table.dtypes)):
        from simstat.design import formula

        encoder = formula.from_columns(inputs)
        return _encoded_design(rows, response, name, encoder, table, None, sample_of)

    return _numeric_design(rows, response, name, table, inputs, frame is not None)


def _numeric_design(
    rows: _Rows, response: pd.Series, name: str, table: Any, inputs: tuple[str, ...], named: bool
) -> Design:
    X = encoders.numeric_matrix(table)
    if sparse.issparse(X) and X.shape[1] < X.shape[0]:
        # The refinement and the directions then apply, and any fit's work arrays are as large.
        X = X.toarray()
    _require_numbers(rows, X, inputs)
    X = rows.take(X)
    plain = encoders.ColumnEncoder(inputs, _find_intercept(X, inputs, named), named)
    y, levels = columns.code_response(rows.take(response), name)
    terms = tuple(Term(column, (j,), (column,)) for j, column in enumerate(plain.names))
    schema = Schema(name, levels, plain.names, terms, plain)
    return rows.design(schema, y, plain.without_intercept(X))


@threads.one_at_a_time
def from_formula(
    formula: str,
    data: Any,
    *,
    context: Mapping[str, Any] | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    sample_of: int | None = None,
) -> Design:
    """The design for a formula; ``context`` holds the functions and constants it may use."""
    from simstat.design.parsing import read_formula

    whole = containers.as_table(data)
    if whole is None:
        raise TypeError(
            f"data must be a data frame or a dict of columns; got {type(data).__name__}"
        )
    left, right, frame, vectors = read_formula(formula, whole, context or {})
    frame = encoders.named_frame(frame)
    labelled = frame if _has_labels(whole, frame.columns) else None
    sources = {f"the vector {name!r}": vector for name, vector in vectors.items()}
    sources = {"data": labelled, **sources, "weights": weights, "freq_weights": freq_weights}
    rows = _Rows(len(frame), sources, whole, missing)
    if vectors:
        frame = frame.assign(**{k: columns.as_series(v, k).array for k, v in vectors.items()})
    name = left.atoms[0].expr
    response = _clean_response(read_response(left, frame), name)
    rows.require(response.notna().to_numpy(), f"the response {name!r}")
    table = encoders.select(frame, right.variables)
    bare = all(len(term) == 1 and term[0].is_column for term in right.products)
    if not (bare and right.products and all(map(columns.is_plain_number, table.dtypes))):
        return _encoded_design(rows, response, name, right, frame, formula, sample_of)
    # A sum of numeric columns needs no formula to evaluate, now or when predicting.
    limits.check_dense(*table.shape)
    design = _numeric_design(rows, response, name, table, right.variables, True)
    return replace(design, schema=replace(design.schema, formula=formula))


def read_response(left: FormulaEncoder, frame: pd.DataFrame) -> pd.Series:
    """Evaluate a formula's left-hand side, with NaN where it is missing or undefined."""
    if left.atoms[0].is_column:
        return encoders.select(frame, left.variables).iloc[:, 0]
    variables, complete = left.read(frame)
    fitted = left.fit(variables[complete])
    if fitted.X.shape[1] != 1:
        raise ValueError(f"the response {left.atoms[0].expr!r} must be one numeric column")
    response = np.full(len(frame), np.nan)
    response[np.flatnonzero(complete)[fitted.valid]] = fitted.X[:, 0]
    return pd.Series(response)


def _clean_response(response: pd.Series, name: str) -> pd.Series:
    if pd.api.types.is_bool_dtype(response.dtype):
        return response.astype("category")
    two_labels = not columns.is_plain_number(response.dtype) and response.nunique() <= 2
    if two_labels and pd.api.types.infer_dtype(response) == "string":
        text.check_spelling(response.dropna().unique().tolist(), name)
    return columns.clean(response, name, declared_factor=two_labels)


def _encoded_design(
    rows: _Rows,
    response: pd.Series,
    name: str,
    encoder: FormulaEncoder,
    frame: pd.DataFrame,
    formula: str | None,
    sample_of: int | None,
) -> Design:
    ones = [(c,) for c in INTERCEPT_NAMES if c in frame.columns and (frame[c] == 1).all(axis=None)]
    terms = tuple(term for term in encoder.products if tuple(f.expr for f in term) not in ones)
    encoder = replace(encoder, products=terms)
    variables, complete = encoder.read(frame)
    if not complete.all():
        rows.require(complete, f"column {variables.isna().sum().idxmax()!r}")
    fitted = encoder.fit(kept := rows.take(variables), sample_of)
    fitted.encoder.check_row_by_row(kept)
    if not fitted.valid.all():
        # Learn again without the undefined rows, which may have held the only use of a level.
        defined = np.ones(len(frame), dtype=bool)
        defined[rows.take(np.arange(len(frame)))] = fitted.valid
        rows.require(defined, "a term of the formula")
        fitted = encoder.fit(kept := rows.take(variables), sample_of)
    y, levels = columns.code_response(rows.take(response), name)
    schema = Schema(name, levels, fitted.names, fitted.terms, fitted.encoder, formula)
    return rows.design(schema, y, fitted.X, kept)


def _require_numbers(rows: _Rows, X: Matrix, names: tuple[str, ...]) -> None:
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
