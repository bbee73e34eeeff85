"""What a fit keeps when it forgets its rows, and when it leaves the process."""

from __future__ import annotations

import contextlib
from dataclasses import replace

import pandas as pd

from simstat.design.design import Schema
from simstat.estimation.record import Record

#: What a summary says in place of a row's label, which may identify someone.
NO_LABEL = "(label removed)"


def without_rows(record: Record) -> Record:
    record.derive_all()
    design, directions = record.design, record.directions()
    labels = None if design is None else design.input_labels

    def anonymous(label: str) -> str:
        """A label stays only if it is no more than the row's position."""
        if labels is not None:
            counted = any(labels.equals(pd.RangeIndex(k, k + len(labels))) for k in (0, 1))
        else:
            rows = record.nobs + record.n_missing + record.n_zero_weight
            counted = label.isdecimal() and int(label) <= rows
        return label if counted else NO_LABEL

    dominant = None if directions.dominant is None else anonymous(directions.dominant)
    derived = record.derived | {
        "directions": replace(directions, deferred_check=directions.check, dominant=dominant),
        "dominant_rows": [(anonymous(label), column) for label, column in record.dominant_rows()],
    }
    schema = _without_rows(record.schema, record.nobs if design is None else len(design.y))
    return replace(record.detached(), schema=schema, design=None, row_state=None, derived=derived)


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


def portable(record: Record) -> Record:
    """What goes into a file or a pickle: not the caller's whole frame, with its unused columns.

    With the rows at hand the directions are worked out again on demand, so their check can wait.
    """
    if record.design is None:
        return without_rows(record) if record.by_partition else replace(record)
    derived = {name: value for name, value in record.derived.items() if name != "directions"}
    return replace(record, design=replace(record.design, data=None), derived=derived)
