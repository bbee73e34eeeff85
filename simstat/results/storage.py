"""Saved fits. The format is described in docs/saved-fits.md.

The field names of the types in ``_RECORDS`` are part of the format: changing one needs a new
``VERSION`` and a migration in ``load``.
"""

from __future__ import annotations

import contextlib
import json
import os
import uuid
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

import simstat
from simstat.design.design import Design, Schema, Term
from simstat.design.encoders import ColumnEncoder
from simstat.design.formula import Factor, FormulaEncoder
from simstat.index.estimate import Estimate, MarginReport
from simstat.inference.assess import Inference, Noise
from simstat.inference.diagnostics import TestResult
from simstat.links.basis import Basis
from simstat.links.criterion import Curve
from simstat.links.link import Link
from simstat.model import SIM
from simstat.results import codec
from simstat.results.directions import DirectionResults
from simstat.results.index import Record, RowState, SIMResults
from simstat.sums.sandwich import Covariance

FORMAT, VERSION = "simstat fit", 1
_RECORDS = {
    kind.__name__: kind
    for kind in (
        *(
            Record,
            Schema,
            Term,
            ColumnEncoder,
            FormulaEncoder,
            Factor,
            Design,
            RowState,
            Covariance,
        ),
        *(Estimate, MarginReport, Link, Curve, Basis, Inference, TestResult, Noise),
    )
}
File = str | os.PathLike[str] | IO[bytes]


def save(results: SIMResults, file: File, remove_data: bool) -> None:
    if not isinstance(results.record.schema.encoder, ColumnEncoder | FormulaEncoder):
        raise codec.UnsavableError(
            "R evaluates this fit's formula; keep it with pickle, or simstat.r.to_r and saveRDS"
        )
    if remove_data:
        results = SIMResults(results.model, results.record, results.row_state, {**results.derived})
        results.remove_data()
    design, derived = results.model.design, {**results.derived}
    if directions := derived.pop("directions", None):
        # With the rows at hand they are worked out again on demand, like anything not yet read.
        derived |= {} if design else {"directions": directions.state()}
    schema = _with_context(results.record.schema, _savable)
    contents = {
        "record": replace(results.record, schema=schema),
        "design": design and replace(design, schema=None, data=None),  # type: ignore[arg-type]
        "rows": results.row_state,
        "derived": derived,
    }
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": VERSION, "written_by": simstat.__version__}
    header |= {name: codec.encode(part, arrays, _RECORDS) for name, part in contents.items()}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
    if not isinstance(file, str | os.PathLike):
        np.savez(file, **arrays)
        return
    path = Path(file).resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as stream:
            with contextlib.suppress(FileNotFoundError):
                draft.chmod(path.stat().st_mode)
            np.savez(stream, **arrays)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load(file: File, context: Mapping[str, Any] | None) -> SIMResults:
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:  # type: ignore[arg-type]
            header = json.loads(arrays["header"].tobytes())
            version = header["version"] if header["format"] == FORMAT else None
            if version == VERSION:
                record, design, rows, derived = (
                    codec.decode(header[name], arrays, _RECORDS)
                    for name in ("record", "design", "rows", "derived")
                )
    except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{file} is not a saved simstat fit, or is truncated or damaged"
        ) from error
    if version != VERSION:
        raise ValueError(
            f"{file} has format version {version}, from a newer simstat; this one reads {VERSION}"
        )
    scope = context or {}
    schema = _with_context(
        record.schema,
        lambda stored: {k: scope.get(k, _Absent(k)) if v is None else v for k, v in stored.items()},
    )
    if "directions" in derived:
        derived["directions"] = DirectionResults.from_state(derived["directions"])
    model = SIM.restored(schema, design and replace(design, schema=schema))
    return SIMResults(model, replace(record, schema=schema), rows, derived)


def _with_context(schema: Schema, change: Any) -> Schema:
    encoder = schema.encoder
    if not isinstance(encoder, FormulaEncoder):
        return schema
    return replace(schema, encoder=replace(encoder, context=change(encoder.context)))


def _savable(context: dict[str, Any]) -> dict[str, Any]:
    """A formula's constants are saved. Of its functions and modules, only the names are."""
    kept = dict.fromkeys(context)
    for name, value in context.items():
        with contextlib.suppress(codec.UnsavableError):
            codec.encode(value, {}, {})
            kept[name] = value
    return kept


class _Absent:
    """Stands in for a formula's function that was not there when the fit was loaded."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        raise NameError(f"the saved formula uses {self._name!r}: pass it to load() in context=")

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        self()
