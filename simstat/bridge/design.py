"""The design, from a model matrix that R has built."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from simstat._types import Floats, Ints
from simstat.bridge import wire
from simstat.bridge.wire import Message
from simstat.design import build, encoders, limits, text
from simstat.design.design import Design, Term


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

    def encode(self, data: Any) -> tuple[Floats, pd.Index | None]:
        frame = encoders.new_frame(data, self.inputs + self.others)
        if frame is None:
            raise ValueError(f"exog must be a data frame with the columns {self.inputs}")
        # R knows which of these it needs, and names any that is absent.
        names = tuple(name for name in self.inputs + self.others if name in frame.columns)
        return self.evaluate(encoders.select(frame, names), None), frame.index


def read_design(rows: Message) -> Design:
    """The design that ``design_message()`` describes. R has already dropped the unusable rows."""
    # The first column is R's intercept, which is recognised by its name and left out.
    exog = pd.DataFrame(rows["x"], columns=["(Intercept)", *rows["names"]], copy=False)
    design = build.from_arrays(
        pd.Series(wire.read_column(rows["y"]), name=rows["response"], copy=False),
        exog,
        weights=rows.get("weights"),
        freq_weights=rows.get("freq_weights"),
        missing="raise",
    )
    terms = tuple(
        Term(t["name"], tuple(map(int, t["columns"])), tuple(t["variables"]), t["categorical"])
        for t in rows["terms"]
    )
    encoder: encoders.Encoder = encoders.ColumnEncoder(design.schema.names)
    variables = None
    if "variables" in rows:
        variables = wire.read_frame(rows["variables"])
        factors, others = tuple(rows["factors"]), tuple(rows["others"])
        callback = rows["model_matrix"]
        encoder = RFormula(tuple(variables), factors, callback, others, rows["needs_rows"])
    dropped = rows["dropped"].astype(np.intp)
    total = len(design.y) + len(dropped)
    return replace(
        design,
        schema=replace(design.schema, terms=terms, encoder=encoder, formula=rows["formula"]),
        input_labels=_labels(rows.get("labels"), total),
        rows=np.delete(np.arange(total), dropped),
        n_missing=int(rows["n_missing"]),
        variables=variables,
        data=None,
    )


def _labels(row_names: Floats | list[str] | None, total: int) -> pd.Index:
    if row_names is None:
        return pd.RangeIndex(1, total + 1)
    return pd.Index(row_names if isinstance(row_names, list) else row_names.astype(np.int64))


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
        # R's C() sets contrasts, and does not take text.
        raise ValueError(str(error).replace("wrap it in C()", "wrap it in factor()")) from error


#: What R asks of Python while it builds a design.
CHECKS: dict[str, Callable[..., None]] = {"screen": screen, "spelling": check_spelling}
