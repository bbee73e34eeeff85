"""The rows over which effects and predictions are averaged, with any variables set by hand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from simstat._types import Floats, Ints
from simstat.design import columns, encoders, threads
from simstat.design.atoms import PREDICTORS
from simstat.design.design import Design, Term
from simstat.design.evaluators import Evaluator, Plain, evaluator, read_variables


def shown(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


@dataclass(frozen=True, eq=False)
class Scenario:
    """Complete design rows, with the variables behind them."""

    design: Design
    X: Floats
    #: None for plain numeric columns.
    frame: pd.DataFrame | None

    @classmethod
    def of(cls, design: Design) -> Scenario:
        """The fit's own rows."""
        if not isinstance(design.X, np.ndarray):
            raise ValueError("marginal effects need dense predictors")
        return cls(design, design.X, design.variables)

    @threads.one_at_a_time
    def with_rows(self, data: Any, X: Floats, kept: Ints) -> Scenario:
        """For the ``kept`` rows of new ``data``, which has been encoded as ``X``."""
        if self.frame is None:
            return replace(self, X=X[kept])
        names, one_row = list(self.frame.columns), isinstance(data, pd.Series)
        table = encoders.new_frame(data, self.predictors if one_row else tuple(names))
        if table is None:
            inputs = self.design.schema.encoder.inputs
            table = pd.DataFrame(encoders.new_array(data, len(inputs)), columns=inputs)
        encoders.select(table, self.predictors)
        return replace(self, X=X[kept], frame=read_variables(self.formula, table.iloc[kept], names))

    @cached_property
    def formula(self) -> Evaluator:
        return evaluator(self.design)

    @cached_property
    def variables(self) -> pd.DataFrame:
        if isinstance(self.formula, Plain):
            return self.formula.variables(self.X)
        return self.frame

    @cached_property
    def _terms(self) -> dict[str, list[Term]]:
        found = defaultdict(list)
        for term in self.design.schema.terms:
            for name in term.variables:
                found[name].append(term)
        return dict(found)

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        """The variables that enter the index or a term outside the link."""
        names = self._terms if self.frame is None else self.frame.columns
        return tuple(
            name for name in names if any(t.kind in PREDICTORS for t in self._terms.get(name, ()))
        )

    @cached_property
    def plain_columns(self) -> dict[str, int]:
        """Where there is no formula, each predictor's column."""
        names = self.predictors if self.frame is None else ()
        return {n: self._terms[n][0].columns[0] for n in names}

    def sets_effect(self, name: str) -> bool:
        return any(term.kind == "absorbed" for term in self._terms[name])

    def entered_by(self, names: Collection[str]) -> tuple[list[Term], Ints, list[str]]:
        """The terms that read any of these variables, their columns, and all that they read."""
        found = {t.columns: t for name in names for t in self._terms[name] if t.kind != "absorbed"}
        terms = [found[key] for key in sorted(found)]
        positions = np.array([j for term in terms for j in term.columns], dtype=np.intp)
        return terms, positions, list(dict.fromkeys(v for term in terms for v in term.variables))

    def assigned(self, values: Mapping[str, Any]) -> Scenario:
        """With these variables replaced by columns of the right type."""
        if not values:
            return self
        frame, X = self.variables.assign(**values), self.X.copy()
        _, positions, partners = self.entered_by(values)
        if len(positions):
            X[:, positions] = self.formula.evaluate(frame[partners], positions)
        return replace(self, X=X, frame=None if self.frame is None else frame)

    @threads.one_at_a_time
    def setting(self, values: Mapping[str, Any]) -> Scenario:
        """With each of these variables at one value, or at a series with one for each row."""
        typed = {}
        for name, value in values.items():
            if name not in self._terms or name not in self.variables:
                known = ", ".join(self.predictors)
                raise ValueError(f"atexog has {name!r}, but the model's variables are {known}")
            if self.sets_effect(name):
                raise ValueError(f"atexog cannot set {name!r}, which sets a fixed effect")
            column = value if isinstance(value, pd.Series) else pd.Series([value])
            rows = np.arange(len(self.X)) % len(column)
            typed[name] = self.conformed(name, column).array.take(rows)
        found = self.assigned(typed)
        columns.check_magnitude(found.X, self.design.schema.names)
        if np.isnan(found.X).any():
            raise ValueError("the formula is undefined at the values in atexog")
        return found

    def conformed(self, name: str, values: pd.Series) -> pd.Series:
        """Values that a user chose for a variable, in the type that the fit saw."""
        if values.isna().any():
            raise ValueError(f"a value chosen for {name!r} is missing")
        seen = Scenario.of(self.design).variables[name]
        if isinstance(seen.dtype, pd.CategoricalDtype):
            levels = seen.cat.categories
            codes = levels.get_indexer(values.astype(object))
            if (codes < 0).any():
                unseen = values.tolist()[codes.argmin()]
                raise ValueError(f"column {name!r} has no level {unseen!r} in the fit")
            return pd.Series(pd.Categorical.from_codes(codes, dtype=seen.dtype))
        if isinstance(self.formula, Plain):
            return pd.Series(columns.numbers(values, name))
        # The variable is read as new data would be, beside any values of its partners.
        partners = self.entered_by([name])[2]
        frame = self.variables[partners].iloc[np.zeros(len(values), np.intp)]
        return read_variables(self.formula, frame.assign(**{name: values.array}), partners)[name]

    @threads.one_at_a_time
    def _columns_with(self, name: str, rows: Ints, values: Any) -> Floats:
        _, positions, partners = self.entered_by([name])
        frame = self.variables[partners].iloc[rows].assign(**{name: values})
        return self.formula.evaluate(frame, positions)

    def columns_along(self, name: str, grid: pd.Series) -> Iterator[Floats]:
        """The columns that a variable enters, at each of these values: one row of them, or all."""
        if len(self.entered_by([name])[2]) == 1:
            yield from self._columns_with(name, np.zeros(len(grid), np.intp), grid.array)[:, None]
            return
        rows = np.arange(len(self.X))
        for k in range(len(grid)):
            yield self._columns_with(name, rows, grid.array.take(np.full(len(rows), k)))


def among_fitted(design: Design, X: Floats, labels: pd.Index | None) -> Ints | None:
    """The rows' positions in the design, if by their labels and values all are rows of it."""
    if labels is None or not (labels.is_unique and design.labels.is_unique):
        return None
    if labels.nlevels != design.labels.nlevels:
        return None
    positions = design.labels.get_indexer(labels)
    same = (positions >= 0).all() and np.allclose(design.X[positions], X, rtol=1e-12, atol=0)
    return positions if same else None
