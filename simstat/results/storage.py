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
from simstat.design.column_types import ColumnType
from simstat.design.design import Design, Schema, Term
from simstat.design.encoders import ColumnEncoder
from simstat.design.formula import Factor, FormulaEncoder
from simstat.design.parsing import with_supplied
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

FORMAT, VERSION = "simstat fit", 2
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
            ColumnType,
            Design,
            RowState,
            Covariance,
        ),
        *(Estimate, MarginReport, Link, Curve, Basis, Inference, TestResult, Noise),
    )
}


def _link(logistic: bool = False, **fields: Any) -> Link:
    fields.setdefault("family", "binomial" if logistic else "gaussian")
    return Link(**fields)


def _estimate(**fields: Any) -> Estimate:
    return Estimate(**{"family": fields["link"].family} | fields)


# Version 1 did not name the family.
_READERS: dict[str, Any] = _RECORDS | {"Link": _link, "Estimate": _estimate}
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
    schema = _savable(results.record.schema)
    contents = {
        "record": replace(results.record, schema=schema),
        "design": design and replace(design, schema=None, data=None),  # type: ignore[arg-type]
        "rows": results.row_state,
        "derived": derived,
    }
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": VERSION, "written_by": simstat.__version__}
    header |= {name: codec.encode(part, arrays, _RECORDS) for name, part in contents.items()}
    # What could not be read back must not replace an earlier file.
    for name in contents:
        codec.decode(header[name], arrays, _RECORDS)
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
    with (
        open(file, "rb")
        if isinstance(file, str | os.PathLike)
        else contextlib.nullcontext(file) as stream
    ):
        try:
            version, results = _read(stream, context or {})
        except MemoryError:
            raise
        except Exception as error:
            # Damaged bytes reach zipfile, NumPy and JSON, which raise errors of many kinds.
            raise ValueError(
                f"{file} is not a saved simstat fit, or is truncated or damaged"
            ) from error
    if results is None:
        raise ValueError(
            f"{file} has format version {version}, from a newer simstat; this one reads {VERSION}"
        )
    return results


def _read(stream: IO[bytes], scope: Mapping[str, Any]) -> tuple[int, SIMResults | None]:
    """The file's version, and its fit unless the version is a later one."""
    with np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
        # NumPy stops where an array's header says that it ends, which can be short of the checksum.
        if damaged := arrays.zip.testzip():  # type: ignore[union-attr]
            raise zipfile.BadZipFile(f"{damaged} fails its checksum")
        header = json.loads(arrays["header"].tobytes())
        if header["format"] != FORMAT or header["version"] < 1:
            raise ValueError("the header is not simstat's")
        if header["version"] > VERSION:
            return header["version"], None
        record, design, rows, derived = (
            codec.decode(header[name], arrays, _READERS)
            for name in ("record", "design", "rows", "derived")
        )
    if header["version"] == 1 and rows is not None:
        rows = replace(rows, covariance=replace(rows.covariance, counts_clusters=False))
    schema = _supplied(record.schema, scope)
    if "directions" in derived:
        derived["directions"] = DirectionResults.from_state(derived["directions"])
    model = SIM.restored(schema, design and replace(design, schema=schema))
    return header["version"], SIMResults(model, replace(record, schema=schema), rows, derived)


def _savable(schema: Schema) -> Schema:
    """A formula's constants are saved. Of its functions and modules, only the names are."""
    encoder = schema.encoder
    if isinstance(encoder, FormulaEncoder):
        others = [key for key, value in encoder.context.items() if not codec.can_encode(value)]
        encoder = replace(
            encoder.without({*others, *encoder.private}),
            levels={expr: codec.labels(levels) for expr, levels in encoder.levels.items()},
        )
    levels: Any = schema.levels and tuple(codec.labels(schema.levels))
    return replace(schema, encoder=encoder, levels=levels)


def _supplied(schema: Schema, scope: Mapping[str, Any]) -> Schema:
    encoder = schema.encoder
    if not isinstance(encoder, FormulaEncoder):
        return schema
    if encoder.types is None and not encoder.borrowed:
        # Release 0.1 wrote None for each name whose value it could not save.
        saved = {name: value for name, value in encoder.context.items() if value is not None}
        encoder = replace(encoder, context=saved, borrowed=dict.fromkeys(encoder.context, ""))
    return replace(schema, encoder=with_supplied(encoder, scope))
