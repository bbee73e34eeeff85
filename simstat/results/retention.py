"""What a fit keeps when it forgets its rows, and when it is pickled."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from simstat.design.design import Schema
    from simstat.model import SIM
    from simstat.results.index import Record, RowState, SIMResults

    #: The arguments of ``SIMResults``.
    Parts = tuple[SIM, Record, RowState | None, dict[str, Any]]

#: What a summary says in place of a row's label, which may identify someone.
NO_LABEL = "(label removed)"


def without_rows(results: SIMResults) -> Parts:
    from simstat.results.directions import DirectionResults

    for name in ("rsquared", "index_quantiles", "tests", "dominant_rows", "noise"):
        getattr(results, name)
    record, design, state = results.record, results.model.design, results.directions.state()
    labels = None if design is None else design.input_labels

    def anonymous(label: str) -> str:
        """A label stays only if it is no more than the row's position."""
        if labels is not None:
            counted = any(labels.equals(pd.RangeIndex(k, k + len(labels))) for k in (0, 1))
        else:
            rows = record.nobs + record.n_missing + record.n_zero_weight
            counted = label.isdecimal() and int(label) <= rows
        return label if counted else NO_LABEL

    if state["layout"]["dominant"] is not None:
        state["layout"]["dominant"] = anonymous(state["layout"]["dominant"])
    derived = results.derived | {
        "directions": DirectionResults.from_state(state),
        "dominant_rows": [(anonymous(label), column) for label, column in results.dominant_rows],
    }
    schema = _without_rows(record.schema, record.nobs if design is None else len(design.y))
    return results.model.restored(schema, None), replace(record, schema=schema), None, derived


def _without_rows(schema: Schema, rows: int) -> Schema:
    from simstat.design.formula import FormulaEncoder
    from simstat.design.parsing import with_constants

    encoder = schema.encoder
    if not isinstance(encoder, FormulaEncoder):
        forget = getattr(encoder, "without_rows", None)
        return replace(schema, encoder=forget(rows)) if forget else schema
    if encoder.types is None:
        # Release 0.1 kept all of df for df.x.mean(). That cannot be reduced if a name is absent.
        with contextlib.suppress(ValueError):
            encoder = with_constants(encoder, encoder.context)
    return replace(schema, encoder=encoder.without_rows(rows))


def pickled(results: SIMResults) -> Parts:
    # The caller's whole frame, unused columns included, has no place in a pickle.
    design = results.model.design and replace(results.model.design, data=None)
    model = results.model.restored(results.record.schema, design)
    kept = {k: v for k, v in results.derived.items() if k != "directions" or design is None}
    return model, results.record, results.row_state, kept
