"""Which predictors the directions are about, and the columns and response that they read."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from simstat import families
from simstat._types import Floats, Ints
from simstat.design import limits
from simstat.design.design import Design, Term
from simstat.directions import verdicts
from simstat.directions.variables import Interaction, Layout
from simstat.sums.rows import Chunk

# Absorbed effects enter the directions as dummies, whose work grows with the square of their
# number. These bounds hold it to a few seconds, and the dummies to 400 MB.
_MAX_LEVELS, _MAX_DUMMY_CELLS = 300, 50_000_000
# An interaction is followed through a factor's levels one fit at a time, for at most this many.
_MAX_PARTNER_LEVELS = 25


@dataclass(frozen=True)
class Predictors:
    """The rows of the directions' table, and where in a design their values are."""

    #: A column of the design, or the name of a variable that stands in for the terms it enters.
    sources: list[int | str]
    #: The terms that keep their columns, and those that a variable stands in for.
    kept: list[Term]
    replaced: list[Term]
    offsets: Ints
    #: The column and the number of levels of each absorbed effect.
    effects: list[tuple[int, int]]
    family: str

    def rows_of(self, term: Term) -> list[int]:
        return [self.position[j] for j in term.columns]

    @cached_property
    def position(self) -> dict[int | str, int]:
        return {source: row for row, source in enumerate(self.sources)}

    @property
    def n_dummies(self) -> int:
        return sum(levels - 1 for _, levels in self.effects)

    def layout(self) -> Layout:
        position, shown = self.position, len(self.sources)
        own: dict[str, list[int]] = {v: [row] for v, row in position.items() if isinstance(v, str)}
        own |= {t.variables[0]: self.rows_of(t) for t in self.kept if len(t.variables) == 1}
        reads: list[tuple[int, ...]] = []
        partners: dict[str, set[int]] = defaultdict(set)
        for term in self.replaced:
            reads += [tuple(row for v in term.variables for row in own[v])] * len(term.columns)
            for name in term.variables:
                others = (own[v] for v in term.variables if v != name)
                partners[name] |= {rows[0] for rows in others if len(rows) == 1}
        interactions = [
            Interaction(own[name], sorted(rows)) for name, rows in partners.items() if rows
        ]
        return Layout(shown, shown + self.n_dummies, reads, interactions)

    def read(self, rows: Chunk, variables: pd.DataFrame | None) -> Chunk:
        """From rows of the design to those of :meth:`layout`, with any offset taken out of y."""
        X = rows.X
        if self.sources != list(range(X.shape[1])):
            dummies = [X[:, [j]] == np.arange(1, levels) for j, levels in self.effects]
            further = X[:, [j for term in self.replaced for j in term.columns]]
            shown = [X[:, s] if isinstance(s, int) else _values(variables, s) for s in self.sources]
            rows = replace(rows, X=np.column_stack([*shown, *dummies, further]))
        if not len(self.offsets):
            return rows
        offset = X[:, self.offsets].sum(axis=1)
        if families.links().get(self.family) != "log":
            return replace(rows, y=rows.y - offset)
        exposure, weights = np.exp(offset), rows.weights
        # A count's rate has a variance of one over the exposure. A gamma rate's is free of it.
        if not families.named(self.family).free_scale:
            weights = exposure if weights is None else weights * exposure
        return replace(rows, y=rows.y / exposure, weights=weights)

    def describe_response(self, name: str) -> str:
        if not len(self.offsets):
            return name
        logged = families.links().get(self.family) == "log"
        return f"{name} / exposure" if logged else f"{name} - offset"


def operand_name(term: Term) -> str:
    """A term's name or, for a curve, that of what it is a curve of: x, for s(x)."""
    name = term.name if term.shape is None else term.name.removeprefix("s(").removesuffix(")")
    return term.variables[0] if (name.strip("`"),) == term.variables else name


def variable_numbers(design: Design, name: str) -> Floats | None:
    """One of the formula's variables, if it is numeric and has no gaps."""
    variables = design.variables
    if variables is None or name not in variables or variables[name].dtype.kind not in "biuf":
        return None
    values = _values(variables, name)
    return values if np.isfinite(values).all() else None


def _values(variables: pd.DataFrame | None, name: str) -> Floats:
    assert variables is not None
    return variables[name].to_numpy(np.float64, na_value=np.nan)


def read_predictors(design: Design, by_variable: bool) -> Predictors:
    """With ``by_variable``, a number that enters several columns stands in for them."""
    schema = design.schema
    terms = [term for term in schema.terms if term.kind in ("index", "outside")]
    stand_ins = _stand_ins(design, terms) if by_variable else {}
    sources: dict[int | str, None] = {}
    kept, replaced = [], []
    for term in terms:
        entangled = bool(term.variables) and term.variables[0] in stand_ins
        if entangled and (len(term.variables) > 1 or stand_ins[term.variables[0]]):
            replaced.append(term)
            sources |= dict.fromkeys(name for name in term.variables if stand_ins[name])
        else:
            kept.append(term)
            sources |= dict.fromkeys(map(int, term.columns))
    effects = [(int(t.columns[0]), len(t.levels)) for t in schema.terms if t.kind == "absorbed"]
    offsets = schema.columns_of("offset")
    return Predictors(list(sources), kept, replaced, offsets, effects, schema.family)


def _stand_ins(design: Design, terms: list[Term]) -> dict[str, bool]:
    """The variables that cannot move one column alone. True marks a number, and False a factor.

    Variables that share a term are taken together or not at all.
    """
    uses = Counter(name for term in terms for name in term.variables)
    groups: dict[str, frozenset[str]] = {}
    for term in terms:
        several = len(term.columns) > 1 and not (term.categorical and len(term.variables) == 1)
        if several or any(uses[name] > 1 for name in term.variables):
            group = frozenset(term.variables).union(*(groups.get(v, ()) for v in term.variables))
            groups |= dict.fromkeys(group, group)
    found: dict[str, bool] = {}
    for group in set(groups.values()):
        factors = {name for name in group if _has_own_levels(name, terms)}
        if all(_is_number(design, name, terms) for name in group - factors):
            found |= {name: name not in factors for name in group}
    return found


def _has_own_levels(name: str, terms: list[Term]) -> bool:
    """Whether the variable enters only as a factor, with one term of its own and few levels."""
    entered = [term for term in terms if name in term.variables]
    own = [term for term in entered if len(term.variables) == 1]
    few = len(own) == 1 and len(own[0].columns) < _MAX_PARTNER_LEVELS
    return few and all(term.categorical for term in entered)


def _is_number(design: Design, name: str, terms: list[Term]) -> bool:
    own = [term for term in terms if term.variables == (name,)]
    if variable_numbers(design, name) is None or (own and all(term.categorical for term in own)):
        return False
    # These rows may be a sample, so the formula says whether others could have gaps.
    return "missing" not in getattr(design.schema.encoder, "uses", lambda _: ())(name)


def why_none(design: Design, predictors: Predictors) -> str:
    """Why the design has no directions at all, or ""."""
    schema, dummies = design.schema, predictors.n_dummies
    if endogenous := [term.name for term in schema.terms if term.endogenous]:
        return (
            f"{endogenous[0]} is endogenous, so associations given the other predictors are not "
            "the model's effects"
        )
    if len(predictors.offsets) and schema.family == "binomial":
        return "an offset to the log-odds cannot be taken out of the response"
    if dummies > _MAX_LEVELS or dummies * len(design.y) > _MAX_DUMMY_CELLS:
        return f"{dummies:,} absorbed effects are too many for the check to adjust for"
    d = len(predictors.sources)
    if d < design.nobs and (d > limits.MAX_COLUMNS or not isinstance(design.X, np.ndarray)):
        return verdicts.TOO_WIDE
    return ""
