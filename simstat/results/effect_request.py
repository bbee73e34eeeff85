"""What ``get_margeff`` is asked for: the rows, the changes in them, and which can be given."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from simstat._types import Bools, Change
from simstat.design.changes import Steps, at_centres, variable_changes
from simstat.design.scenario import Scenario
from simstat.estimation import coefficients
from simstat.estimation.record import Record
from simstat.inference import effects
from simstat.inference.effects import AtCentre, OverRows
from simstat.results.averaging import Averaging
from simstat.results.tables import listed

_POOLS = {"mean": effects.mean_row, "median": effects.median_row}
NO_LOG = "the mean is not positive in every row, so it has no log; use 'dydx' or 'dyex'"
UNDEFINED = "it enters the formula through a step, or where a term is undefined"


class Screen:
    """Says why a move of some columns has no effect, or no standard error."""

    def __init__(self, record: Record) -> None:
        self.record, estimate = record, record.estimate
        offsets = (0, len(record.schema.names) - estimate.terms.predictors)
        self._aliased = np.pad(coefficients.aliased(estimate), offsets)
        unsupported = coefficients.unsupported(estimate, record.inference)
        self._unsupported = np.pad(unsupported, offsets, constant_values="")

    def unidentified(self, moved: Any) -> str:
        aliased: Bools = self._aliased[moved]
        # Fixed effects hide a part of the move, whereas other columns take over an aliased one's.
        if self.record.estimate.terms.sizes:
            return coefficients.ABSORBED if aliased.any() else ""
        return coefficients.ALIASED if len(aliased) and aliased.all() else ""

    def __call__(self, change: Change) -> tuple[str, str]:
        """Why there is no effect, and why there is no standard error."""
        moves = change.moves
        moved = change.columns[moves.any(axis=0)]
        absent = change.reason or (UNDEFINED if np.isnan(moves).any() else "")
        absent = absent or self.unidentified(moved)
        if not absent and change.low is None and self.record.link.kind == "isotonic":
            in_index = np.isin(change.columns, self.record.schema.columns_of("index")).any()
            absent = "an isotonic link has no useful slope" if in_index else ""
        doubt = self.record.link_reason or max(self._unsupported[moved], default="")
        return absent, absent or doubt


@dataclass(frozen=True)
class Request:
    """The arguments of ``get_margeff``, checked."""

    rows: Averaging
    at: str
    method: str
    steps: Steps
    atexog: Mapping[str, Any]
    variables: Any

    @property
    def logs(self) -> bool:
        return self.method.startswith("ey")

    @cached_property
    def _fitted(self) -> Scenario:
        return Scenario.of(self.rows.record.examples())

    @cached_property
    def scenario(self) -> Scenario:
        rows, found = self.rows, self._fitted
        if rows.exog is not None:
            found = found.with_rows(rows.exog, rows.X, rows.kept)
        return found.setting(self.atexog) if self.atexog else found

    @cached_property
    def held(self) -> Scenario:
        if self.at not in _POOLS:
            return self.scenario
        groups = [(group.rows, group.shares, _POOLS[self.at]) for group in self.rows.members]
        return at_centres(self._fitted, self.scenario, groups, self.steps)

    def names(self) -> list[str]:
        known = self._fitted.predictors
        if self.variables is None:
            return list(known)
        wanted = [self.variables] if isinstance(self.variables, str) else list(self.variables)
        if not wanted:
            raise ValueError("variables must name at least one variable")
        return list(dict.fromkeys(predictor_named(self._fitted, n, "variables") for n in wanted))

    def changes(self) -> Iterator[tuple[str, Change]]:
        return variable_changes(self._fitted, self.held, self.names(), self.steps)

    def groups(self) -> list[OverRows]:
        rows, X = self.rows, self.scenario.X
        found: list[OverRows] = []
        for group in rows.members:
            means = rows.means(X, group, own=True)
            if self.at in _POOLS:
                whole, held = rows.is_whole_fit and not self.atexog, self.held.X[group.rows]
                found.append(AtCentre(means, held, group, _POOLS[self.at], whole))
            else:
                found.append(OverRows(means, group))
        return found


def predictor_named(fitted: Scenario, name: Any, argument: str) -> str:
    """The variable of this name, or the one that a term of this name reads."""
    if isinstance(name, str) and name in fitted.predictors:
        return name
    for term in fitted.design.schema.terms:
        if (
            term.name == name
            and len(term.variables) == 1
            and term.variables[0] in fitted.predictors
        ):
            return term.variables[0]
    raise ValueError(
        f"{argument} has {name!r}, which is not among the variables that have effects: "
        f"{listed(fitted.predictors)}"
    )
