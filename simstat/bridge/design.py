"""The design, from a model matrix that R has built."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from simstat._types import Floats, Ints
from simstat.bridge import terms as r_terms
from simstat.bridge import wire
from simstat.bridge.wire import Message
from simstat.design import absorbed, build, encoders, limits, offsets, text
from simstat.design.atoms import Atom
from simstat.design.design import Design
from simstat.design.response import Response, split_endog
from simstat.design.rows import CallerRows

# The advice in Python's errors, and the same in R. R's C() sets contrasts, and does not take text.
_R_WORDS = {
    "wrap it in C()": "wrap it in factor()",
    "before the tilde in the brackets": "among the endogenous regressors",
}


@dataclass(frozen=True)
class RFormula:
    """An R formula's right-hand side, which R evaluates on request."""

    inputs: tuple[str, ...]
    #: The variables whose values are levels.
    factors: tuple[str, ...]
    #: Takes variables and column numbers, and returns those columns of the model matrix.
    model_matrix: Callable[[Message], Message]
    #: Other columns of new data, from which R can make some of the inputs.
    others: tuple[str, ...] = ()
    #: Why the formula cannot do without the training rows, if it cannot.
    needs_rows: str = ""
    #: The ``offset`` and ``exposure`` arguments, and their columns in the design.
    offsets: tuple[Atom, ...] = ()
    offset_columns: tuple[int, ...] = ()
    #: The variables that any other term reads.
    predictors: tuple[str, ...] = ()

    def is_factor(self, variable: str) -> bool:
        return variable in self.factors

    def label(self, variable: str, level: Any) -> str:
        return variable + wire.level_text(level)

    def without_rows(self, rows: int) -> RFormula:
        if self.needs_rows:
            raise ValueError(self.needs_rows)
        return self

    def evaluate(self, variables: pd.DataFrame, columns: Ints | None) -> Floats:
        request = {"frame": wire.write_frame(variables), "columns": columns}
        return np.array(wire.call_r(self.model_matrix, request))

    def encode(
        self, data: Any, arguments: Mapping[str, Any] | None = None
    ) -> tuple[Floats, pd.Index | None]:
        arguments = arguments or {}
        given = {
            column: (fitted, offsets.redirected(fitted, arguments))
            for column, fitted in zip(self.offset_columns, self.offsets, strict=True)
        }
        given = {column: pair for column, pair in given.items() if pair[0].argument in arguments}
        named = offsets.named_columns([new for _, new in given.values()])
        frame = encoders.new_frame(data, self.inputs + self.others + named)
        if frame is None:
            raise ValueError(f"exog must be a data frame with the columns {self.inputs}")
        # R knows which of these it needs, and names any that is absent.
        names = tuple(name for name in self.inputs + self.others if name in frame.columns)
        variables = encoders.select(frame, names)
        # R still evaluates an offset that the arguments replace, so it must have some value.
        replaced = {name for fitted, _ in given.values() for name in fitted.variables}
        unread = dict.fromkeys(replaced - {*names, *self.predictors}, 1.0)
        X = self.evaluate(variables.assign(**unread), None)
        values = offsets.values_by_variable(arguments, data, len(frame))
        values |= {n: encoders.numeric_matrix(encoders.select(frame, (n,)))[:, 0] for n in named}
        for column, (_, new) in given.items():
            X[:, column] = offsets.column(new, values[new.expr], frame.index)
        return X, frame.index


def read_design(rows: Message) -> Design:
    """The design that ``design_message()`` describes. R has already dropped the unusable rows."""
    endog, family = _read_response(rows["response"])
    # The first column is R's intercept, which is recognised by its name and left out.
    names = ["(Intercept)", *rows["names"]]
    with _in_r_terms():
        terms = r_terms.read_terms(rows["terms"], rows.get("instruments"), family)
        instruments, instrument_names = r_terms.read_instruments(rows.get("instruments"), terms)
        design = build.from_arrays(
            endog,
            pd.DataFrame(rows["x"], index=endog.index, columns=names, copy=False),
            family=family,
            weights=rows.get("weights"),
            freq_weights=rows.get("freq_weights"),
            missing="raise",
        )
    variables = wire.read_frame(rows["variables"]) if "variables" in rows else None
    schema = replace(
        design.schema,
        response=rows["response"]["name"],
        terms=terms,
        encoder=(
            encoders.ColumnEncoder(design.schema.names)
            if variables is None
            else _read_formula(rows, tuple(variables))
        ),
        formula=rows["formula"],
        instruments=instrument_names,
    )
    dropped = rows["dropped"].astype(np.intp)
    total = len(design.y) + len(dropped)
    return replace(
        design,
        schema=schema,
        input_labels=_labels(rows.get("labels"), total),
        rows=np.delete(np.arange(total), dropped),
        n_missing=int(rows["n_missing"]),
        variables=variables,
        data=None,
        instruments=instruments,
        n_singletons=int(rows["n_singletons"]),
        n_uninformative=int(rows["n_uninformative"]),
    )


def _read_formula(rows: Message, inputs: tuple[str, ...]) -> RFormula:
    given = [term for term in rows["terms"] if term.get("argument")]
    return RFormula(
        inputs,
        tuple(rows["factors"]),
        rows["model_matrix"],
        tuple(rows["others"]),
        rows["needs_rows"],
        tuple(map(r_terms.offset_atom, given)),
        tuple(int(term["columns"][0]) for term in given),
        tuple(v for term in rows["terms"] if not term.get("argument") for v in term["variables"]),
    )


def _read_response(response: Message) -> tuple[pd.Series | pd.DataFrame, str]:
    """The response, or the successes and the failures, under R's row names; and its family."""
    parts, family = list(map(wire.read_column, response["columns"])), response["family"]
    labels = _labels(response.get("labels"), len(parts[0]))
    if len(parts) == 1:
        return pd.Series(parts[0], labels, name=response["name"], copy=False), family
    return pd.DataFrame(np.column_stack(parts), labels, ["successes", "failures"]), family


def _labels(row_names: Floats | list[str] | None, total: int) -> pd.Index:
    if row_names is None:
        return pd.RangeIndex(1, total + 1)
    return pd.Index(row_names if isinstance(row_names, list) else row_names.astype(np.int64))


def idle_rows(
    response: Message, ways: list[Floats], names: list[str], freq_weights: Floats | None = None
) -> Message:
    """Which rows the fixed effects leave in the fit. Each of the ``ways`` numbers its levels."""
    endog, family = _read_response(response)
    sources = {"endog": endog, "weights": None, "freq_weights": freq_weights}
    rows = CallerRows(len(endog), sources, None, "raise")
    for way, name in zip(ways, names, strict=True):
        rows.require(~np.isnan(way), f"the fixed effect {name}")
    coded = Response.read(*split_endog(endog), family, rows).code(rows)
    codes = [way.astype(np.intp) for way in ways]
    rows.drop_idle(*absorbed.idle_rows(codes, coded.edges(), rows.counts))
    return {
        "kept": rows.kept,
        # The rows that are left may have only two values, and must not be taken for labels.
        "family": coded.family if coded.levels is None else family,
        "n_singletons": rows.singleton.sum(),
        "n_uninformative": rows.uninformative.sum(),
    }


def screen(rows: float, width: float, texts: list[Message]) -> None:
    """Refuse, before R allocates it, a model matrix that is a mistake or is too large."""
    if rows < build.MIN_ROWS:
        raise ValueError(
            f"a fit needs at least {build.MIN_ROWS} complete rows of positive weight; "
            f"got {rows:.0f}"
        )
    with _in_r_terms():
        for column in texts:
            text.check_text_levels(column["levels"], int(rows), column["name"])
    limits.check_dense(int(rows), int(width))


def check_spelling(levels: list[str], name: str, identifiers: bool) -> None:
    """Refuse blank and near-duplicate values in a response or in clusters that are text."""
    with _in_r_terms():
        text.check_spelling(levels, name, identifiers=identifiers)


@contextmanager
def _in_r_terms() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        message = str(error)
        for python, r in _R_WORDS.items():
            message = message.replace(python, r)
        raise ValueError(message) from error


#: What R asks of Python while it builds a design.
CHECKS: dict[str, Callable[..., Any]] = {
    "screen": screen,
    "spelling": check_spelling,
    "idle_rows": idle_rows,
}
