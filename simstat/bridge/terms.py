"""The terms of an R formula, as ``describe_terms()`` marks them, under Python's own checks."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from simstat._checks import check_choice
from simstat._types import Floats
from simstat.bridge.wire import Message
from simstat.design import build
from simstat.design.atoms import SHAPES, Atom, Product
from simstat.design.design import Term
from simstat.design.identification import check_terms


def read_terms(terms: list[Message], instruments: Message | None, family: str) -> tuple[Term, ...]:
    """The design's terms, if they can be told apart and suit the family."""
    read = tuple(map(_term, terms))
    for term, sent in zip(read, terms, strict=True):
        if term.shape is not None:
            check_choice(f"the shape of {term.name}", term.shape, SHAPES)
        if sent.get("argument") == "exposure":
            build.read_offsets(None, term.name, family)
    # R's own terms() has made sure that ordinary terms are distinct.
    if instruments or any(term.kind != "index" or term.shape for term in read):
        excluded = instruments.get("terms", []) if instruments else []
        check_terms([_product(term) for term in terms + excluded])
    return read


def read_instruments(
    instruments: Message | None, terms: tuple[Term, ...]
) -> tuple[Floats | None, tuple[str, ...]]:
    """The excluded instruments and their names, if there are enough for the endogenous terms."""
    if instruments is None:
        return None, ()
    from simstat.design import evaluation, formula

    X, names = np.array(instruments["x"]), tuple(instruments["names"])
    if (gaps := np.isnan(X).any(axis=0)).any():
        raise ValueError(f"the instrument {names[gaps.argmax()]!r} has a missing value")
    both = (*terms, Term("instruments", tuple(range(len(names))), (), kind="instrument"))
    return evaluation.instruments_of(formula.Fitted(formula.from_columns(names), X, names, both))


def offset_atom(term: Message) -> Atom:
    """The atom for the term that the argument ``offset`` or ``exposure`` gave."""
    variables = tuple(term["variables"])
    return Atom(variables[0], True, variables, "offset", argument=term["argument"])


def _term(term: Message) -> Term:
    columns, variables = tuple(map(int, term["columns"])), tuple(term["variables"])
    role = term["kind"], term.get("shape"), term.get("endogenous", False)
    read = Term(term["name"], columns, variables, term["categorical"], *role)
    if "levels" not in term:
        return read
    ways = list(map(_levels, term["levels"]))
    return replace(read, levels=tuple(ways[0] if len(ways) == 1 else zip(*ways, strict=True)))


def _levels(values: Floats | list[str]) -> list[Any]:
    """R's integers arrive as doubles."""
    if isinstance(values, list):
        return values
    whole = np.isfinite(values).all() and not (values % 1).any()
    return list((values.astype(np.int64) if whole else values).tolist())


def _product(term: Message) -> Product:
    role = tuple(term["variables"]), term["kind"], term.get("shape"), term.get("endogenous", False)
    return tuple(Atom(operand, False, *role) for operand in term["operands"])
