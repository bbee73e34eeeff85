"""New rows, groups and chosen values, as R sends them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from simstat._types import Floats
from simstat.bridge import wire
from simstat.bridge.wire import Message
from simstat.estimation.record import Record
from simstat.results.averaging import design_rows


def exog(record: Record, new: Message) -> Any:
    """R's model matrix, or the variables of a fit that was made in Python."""
    if "x" in new:
        return new["x"][:, 1:]
    frame = wire.read_frame(new["frame"])
    return frame.assign(**{name: in_own_levels(record, name, frame[name]) for name in frame})


def in_own_levels(record: Record, name: str, values: Any) -> Any:
    """R's levels are all text, whatever they were in a fit that was made in Python."""
    encoder: Any = record.schema.encoder
    if values.dtype == "category":
        for atom in getattr(encoder, "atoms", ()):
            if atom.variables == (name,) and atom.expr in encoder.levels:
                original = {wire.level_text(level): level for level in encoder.levels[atom.expr]}
                return pd.Categorical(values).rename_categories(original)
    return values


def matrix(record: Record, new: Message | None = None) -> Floats:
    """The design's columns, for new rows or for the fit's own."""
    X = design_rows(record, None if new is None else exog(record, new))[0]
    return X if isinstance(X, np.ndarray) else X.toarray()


@dataclass(frozen=True)
class _Encoded:
    """An encoder for one table, whose columns R has made already."""

    X: Floats

    def encode(self, data: pd.DataFrame) -> tuple[Floats, pd.Index]:
        return self.X, data.index


def with_variables(record: Record, new: Message | None) -> tuple[Record, pd.DataFrame | None]:
    """New rows whose variables can be changed, and a record that reads them."""
    if new is None:
        return record, None
    labels = new["labels"]
    index = pd.Index(labels if isinstance(labels, list) else labels.astype(np.int64))
    if "x" not in new:
        return record, exog(record, new).set_axis(index)
    encoder: Any = _Encoded(exog(record, new))
    schema = replace(record.schema, encoder=encoder)
    return replace(record, schema=schema), wire.read_frame(new["frame"]).set_axis(index)


def named_columns(frame: Message | None) -> dict[str, Any] | None:
    """Columns that may differ in length, by name."""
    if frame is None:
        return None
    return dict(zip(frame["names"], map(wire.read_column, frame["columns"]), strict=True))


def group_codes(keys: pd.DataFrame) -> list[Floats]:
    """R sends groups as factors, and finds their own values again by these codes."""
    return [column.cat.codes.to_numpy() + 1 for _, column in keys.items()]
