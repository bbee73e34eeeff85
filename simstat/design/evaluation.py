"""The design for terms that need evaluating: factors, expressions, instruments, fixed effects."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from simstat._types import INTERCEPT_NAMES, Floats, Ints
from simstat.design import absorbed, columns, offsets
from simstat.design.atoms import PREDICTORS, Product, name_of
from simstat.design.design import Design, Schema, Term
from simstat.design.formula import Fitted, FormulaEncoder
from simstat.design.identification import check_terms
from simstat.design.parsing import restricted
from simstat.design.response import Response
from simstat.design.rows import CallerRows


class _Way(NamedTuple):
    """An absorbed term, with a code for each of the caller's rows: -1 where it has no level."""

    term: Product
    codes: Ints
    levels: list[object]


def evaluated_design(
    rows: CallerRows,
    response: Response,
    encoder: FormulaEncoder,
    frame: pd.DataFrame,
    formula: str | None,
    sample_of: int | None,
) -> Design:
    ones = [c for c in INTERCEPT_NAMES if c in frame.columns and (frame[c] == 1).all(axis=None)]
    terms = tuple(
        t for t in encoder.products if t[0].kind not in PREDICTORS or name_of(t) not in ones
    )
    check_terms(terms)
    encoder = replace(encoder, products=terms)
    variables, complete = encoder.read(frame)
    if not complete.all():
        rows.require(complete, f"column {variables.isna().sum().idxmax()!r}")
    ways = [_read_way(encoder, term, frame, rows) for term in encoder.terms_of("absorbed")]
    for atom in encoder.offsets:
        if atom.argument:
            exposure = columns.numbers(rows.take(variables[atom.expr]), atom.expr)
            offsets.column(atom, exposure, rows.take(rows.labels))
    evaluated = encoder.evaluate(kept := rows.take(variables))
    replace(encoder, transform_state=evaluated.state).check_row_by_row(kept)
    if not evaluated.valid.all():
        defined = np.ones(len(frame), dtype=bool)
        defined[rows.kept] = evaluated.valid
        rows.require(defined, "a term of the formula")
    if ways:
        coded = response.code(rows)
        response = replace(response, family=coded.family) if coded.levels is None else response
        counts = None if rows.counts is None else rows.take(rows.counts)
        codes = [rows.take(way.codes) for way in ways]
        rows.drop_idle(*absorbed.idle_rows(codes, coded.edges(), counts))
    if np.count_nonzero(rows.kept) < len(kept):
        # Learn again without the dropped rows, which may have held the only use of a level.
        evaluated = encoder.evaluate(kept := rows.take(variables))
    fitted = encoder.fit(evaluated, sample_of)
    instruments, instrument_names = instruments_of(fitted)
    if instruments is not None:
        # New rows need no instruments, so the encoder that is kept knows nothing of them.
        encoder = restricted(encoder, tuple(t for t in terms if t[0].kind != "instrument"))
        fitted = encoder.fit(encoder.evaluate(kept := kept[list(encoder.variables)]), sample_of)
    fitted = _with_absorbed(fitted, ways, rows)
    y, levels, family = response.code(rows)
    described = (fitted.names, fitted.terms, fitted.encoder, formula, family, instrument_names)
    design = rows.design(Schema(response.name, levels, *described), y, fitted.X, kept)
    return replace(design, instruments=instruments)


def _read_way(
    encoder: FormulaEncoder, term: Product, frame: pd.DataFrame, rows: CallerRows
) -> _Way:
    """Every row's level is read, so that the fit knows the levels that it leaves out."""
    variables, complete = replace(encoder, products=(term,)).read(frame)
    operands = encoder.identifiers(term, variables if complete.all() else variables[complete])
    kept = rows.kept[complete]
    for operand in operands:
        absorbed.check_levels(operand if kept.all() else operand.take(kept))
    codes = np.full(len(frame), -1, np.intp)
    codes[complete], levels = absorbed.factorize(operands)
    rows.require(codes >= 0, f"the fixed effect {name_of(term)}")
    return _Way(term, codes, levels)


def _with_absorbed(fitted: Fitted, ways: list[_Way], rows: CallerRows) -> Fitted:
    if not ways:
        return fitted
    names, terms, parts, groups = list(fitted.names), list(fitted.terms), [fitted.X], []
    for way in ways:
        codes, found = absorbed.compact(name_of(way.term), rows.take(way.codes), way.levels)
        terms.append(replace(Term.of(way.term, (len(names),), True), levels=found.levels))
        # A predictor may share the name, as in year + x | year.
        names.append(f"absorbed({found.name})" if found.name in names else found.name)
        parts.append(codes)
        groups.append(found)
    encoder = replace(fitted.encoder, groups=tuple(groups), width=len(names))
    return Fitted(encoder, columns.side_by_side(parts), tuple(names), tuple(terms))


def instruments_of(fitted: Fitted) -> tuple[Floats | None, tuple[str, ...]]:
    """The excluded instruments and their names, if any term is endogenous."""
    endogenous = [term for term in fitted.terms if term.endogenous]
    if not endogenous:
        return None, ()
    for term in endogenous:
        if len(term.columns) != 1:
            what = "a factor" if term.categorical else "a term"
            raise ValueError(
                f"formula: the endogenous {term.name} is {what} with {len(term.columns)} columns, "
                "but a control function needs one continuous column for each first stage"
            )
    at = [j for term in fitted.terms if term.kind == "instrument" for j in term.columns]
    if len(at) < len(endogenous):
        raise ValueError(
            f"formula has too few instruments: {len(at)} for {len(endogenous)} endogenous "
            f"term(s), {', '.join(term.name for term in endogenous)}; each needs at least one"
        )
    names = tuple(fitted.names[j] for j in at)
    columns.check_magnitude(fitted.X[:, at], names)
    return np.ascontiguousarray(fitted.X[:, at]), names
