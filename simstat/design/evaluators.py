"""Evaluating some of the design's columns at other values of the data's variables."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from simstat._types import Floats, Ints
from simstat.design import encoders, offsets
from simstat.design.design import Design, Term


@runtime_checkable
class Evaluator(Protocol):
    """A formula that can be evaluated at other values of its variables, by formulaic or by R."""

    def is_factor(self, variable: str) -> bool:
        """Whether the formula takes the variable's values as levels."""

    def label(self, variable: str, level: Any) -> str:
        """The name of the change to a level."""

    def evaluate(self, variables: pd.DataFrame, columns: Ints) -> Floats:
        """The design's ``columns``, which make up whole terms; NaN where one is undefined."""


def evaluator(design: Design) -> Evaluator:
    encoder, terms = design.schema.encoder, design.schema.terms
    if design.variables is None:
        return Plain(encoder, terms)
    return encoder if isinstance(encoder, Evaluator) else Formulaic(encoder, terms)


def read_variables(formula: Evaluator, frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Those of the variables ``names`` that ``frame`` has, in the types that the fit saw."""
    present = tuple(name for name in names if name in frame.columns)
    table = encoders.select(frame, present).reset_index(drop=True)
    return formula.typed(table) if isinstance(formula, Formulaic) else table


@dataclass(frozen=True)
class Formulaic:
    encoder: Any
    terms: tuple[Term, ...]

    def is_factor(self, variable: str) -> bool:
        # C(x) declares a factor, whereas C(x > 0) is a step in a number.
        return variable in self.encoder.categorical or "levels" in self.encoder.uses(variable)

    def label(self, variable: str, level: Any) -> str:
        return f"{variable}[T.{level}]"

    def _within(self, variables: pd.DataFrame) -> tuple[Any, list[int]]:
        """The encoder of the terms that read only these variables, and their columns."""
        given = set(variables.columns)
        pairs = [
            (product, term)
            for product, term in zip(self.encoder.products, self.terms, strict=True)
            if term.kind != "absorbed" and given.issuperset(term.variables)
        ]
        part = replace(self.encoder, products=tuple(product for product, _ in pairs))
        return part, [j for _, term in pairs for j in term.columns]

    def typed(self, variables: pd.DataFrame) -> pd.DataFrame:
        return self._within(variables)[0].read(variables)[0]

    def evaluate(self, variables: pd.DataFrame, columns: Ints) -> Floats:
        # A factor's coding depends on the simpler terms made of the same variables, so they stay.
        part, made = self._within(variables)
        X, valid = part.matrix(variables)
        padded = np.full((len(variables), len(columns)), np.nan)
        padded[valid] = X[:, np.isin(made, columns)]
        return padded


@dataclass(frozen=True)
class Plain:
    """Numeric columns as they are, each a term of its own, and the log of any exposure."""

    encoder: Any
    terms: tuple[Term, ...]

    def is_factor(self, variable: str) -> bool:
        return False

    def label(self, variable: str, level: Any) -> str:
        return f"{variable}[T.{level}]"

    def _offsets(self) -> dict[int, Any]:
        added = self.encoder.offsets
        return dict(enumerate(added, len(self.terms) - len(added)))

    def variables(self, X: Floats) -> pd.DataFrame:
        """The variables from which design rows were made."""
        logged = [j for j, atom in self._offsets().items() if atom.argument == "exposure"]
        found = {
            term.variables[0]: np.exp(X[:, j]) if j in logged else X[:, j]
            for j, term in enumerate(self.terms)
        }
        return pd.DataFrame(found, copy=False)

    def evaluate(self, variables: pd.DataFrame, columns: Ints) -> Floats:
        added, made = self._offsets(), []
        for j in columns:
            values = variables[self.terms[j].variables[0]].to_numpy(np.float64)
            made.append(offsets.column(added[j], values) if j in added else values)
        return np.column_stack(made)
