"""The values of a formula's operands, and the columns that formulaic makes of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues, ModelSpec, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.materializers import PandasMaterializer
from formulaic.parser import types as syntax
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts
from formulaic.utils.cast import as_columns

from simstat._types import Bools, Floats
from simstat.design import column_types, columns, containers
from simstat.design.expressions import Declared


@dataclass(frozen=True)
class Operand:
    """A column of levels, or one or more columns of numbers."""

    expr: str
    #: Each column under its name within the operand. A lone column's name is None.
    parts: dict[Any, Any]
    #: How the levels are coded; None for numbers.
    coding: Declared | None = None
    #: Whether the levels are text that the user has not declared to be levels.
    is_text: bool = False
    #: What a transform of formulaic's says about its columns.
    metadata: Any = None

    @classmethod
    def of(cls, expr: str, value: Any, rows: int) -> Operand:
        metadata = getattr(value, "__formulaic_metadata__", None)
        coding = value if isinstance(value, Declared) else None
        value = value if coding is None else coding.data
        if isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim != 2):
            value = containers.as_series(np.ravel(value) if np.ndim(value) == 0 else value, expr)
        value = as_columns(value)
        value = getattr(value, "__wrapped__", value)
        named = value if isinstance(value, dict) else {None: value}
        parts = {key: _column(part, expr, rows) for key, part in named.items()}
        kind = column_types.kind_of(parts[None]) if None in parts else "float"
        if coding is not None or kind in ("category", "text"):
            return cls(expr, parts, coding or Declared(None), coding is None and kind == "text")
        if kind not in ("bool", "integer", "float"):
            raise columns.not_numbers(expr, kind)
        numbers = {key: part.to_numpy(np.float64, na_value=np.nan) for key, part in parts.items()}
        return cls(expr, numbers, metadata=metadata)

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.parts, copy=False)

    def defined(self) -> Bools:
        return ~reduce(np.logical_or, (np.asarray(pd.isna(part)) for part in self.parts.values()))

    def take(self, rows: Bools) -> Operand:
        return replace(self, parts={key: part[rows] for key, part in self.parts.items()})

    def levels(self) -> list[Any]:
        """The levels that were named, or else those that occur, in their own order."""
        if self.coding is not None and self.coding.levels is not None:
            return list(self.coding.levels)
        levels = pd.factorize(self.parts[None], sort=True)[1]
        columns.check_identifiers(np.asarray(levels), f"column {self.expr!r}")
        return levels.tolist()

    def for_formulaic(self, levels: list[Any] | None) -> Any:
        if self.coding is None and levels is None:
            values = self.parts.get(None, self.parts)
            return values if self.metadata is None else FactorValues(values, self.metadata)
        if levels is None:
            raise ValueError(f"{self.expr} was numeric in the fit, but now holds labels")
        coding = self.coding or Declared(None)
        codes = column_types.level_codes(pd.Series(self.parts[None]), levels, self.expr)
        named = pd.CategoricalDtype(pd.Index(levels, tupleize_cols=False)).categories.tolist()

        def encoder(_: Any, reduced_rank: bool, **__: Any) -> Any:
            # formulaic's own takes the dummies through several frames, at a millisecond a factor.
            dummies = pd.DataFrame((np.arange(len(named))[:, None] == codes).T, copy=False)
            return _contrasts(coding.contrasts).apply(dummies, named, reduced_rank, "numpy")

        return FactorValues(
            codes, kind="categorical", spans_intercept=coding.spans_intercept, encoder=encoder
        )


def _contrasts(given: Any) -> Contrasts:
    """``C()`` takes contrasts, their class, a table of them, or nothing."""
    if given is None:
        return TreatmentContrasts()
    given = given() if isinstance(given, type) else given
    return given if isinstance(given, Contrasts) else CustomContrasts(given)


class _Materializer(PandasMaterializer):
    INTERFACE_EXPLICIT_OVERRIDES = False

    def _combine_columns(self, cols: Any, spec: ModelSpec, drop_rows: Any) -> Any:
        """One C-ordered array of all the columns but the intercept."""
        return columns.side_by_side([np.empty((self.nrows, 0)), *(part for _, part in cols[1:])])


def _column(values: Any, expr: str, rows: int) -> pd.Series:
    if pd.api.types.is_scalar(values):
        values = [values]
    column = containers.as_series(values, expr)
    if len(column) != rows:
        raise ValueError(
            f"formula: {expr} gives {len(column)} values for {rows} rows, so it reads other rows "
            "than the data's; add it to the data as a column"
        )
    if not column.index.equals(pd.RangeIndex(rows)):
        column = column.reset_index(drop=True)
    return column_types.standard(column, expr)


def model_matrix(
    terms: Sequence[Sequence[str]],
    operands: Mapping[str, Operand],
    levels: Mapping[str, list[Any]],
    rows: int,
) -> tuple[Floats, tuple[str, ...], list[tuple[int, ...]]]:
    """The terms' columns, their names, and each term's positions among them."""
    # The intercept is always there while factors are coded, so each keeps a baseline.
    # formulaic tells operands apart by their text, and a column may well be named "1".
    parsed = [syntax.Term([syntax.Factor("1.000", eval_method="literal")])]
    parsed += [syntax.Term([syntax.Factor(e, eval_method="lookup") for e in t]) for t in terms]
    values = {expr: operand.for_formulaic(levels.get(expr)) for expr, operand in operands.items()}
    materializer = _Materializer(pd.DataFrame(index=pd.RangeIndex(rows)), context=values)
    spec = ModelSpec(
        formula=SimpleFormula(parsed, _ordering="none"), na_action="ignore", output="numpy"
    )
    try:
        matrix: Any = materializer.get_model_matrix(spec)
    except FormulaicError as error:
        raise ValueError(f"formula: {error}") from error
    spec = matrix.model_spec
    positions = [tuple(j - 1 for j in found) for found in spec.term_indices.values()]
    return matrix.__wrapped__, tuple(spec.column_names[1:]), positions[1:]
