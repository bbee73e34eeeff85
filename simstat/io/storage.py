"""The archive that holds a saved fit: written atomically, and read with its version's rules."""

import contextlib
import json
import os
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from simstat._version import __version__
from simstat.estimation import retention
from simstat.estimation.record import Record
from simstat.io import codec, document, version1

FORMAT, VERSION = "simstat fit", 2
File = str | os.PathLike[str] | IO[bytes]


def save(record: Record, file: File, remove_data: bool) -> None:
    # A fit that cannot be saved says so before any work is done on it.
    document.encoder_kind(record.schema.encoder)
    record = retention.without_rows(record) if remove_data else retention.portable(record)
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    header |= codec.encode(document.write(record), arrays)
    # What could not be read back must not replace an earlier file.
    codec.decode(header, arrays)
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


def load(file: File, scope: Mapping[str, Any]) -> Record:
    with (
        open(file, "rb")
        if isinstance(file, str | os.PathLike)
        else contextlib.nullcontext(file) as stream
    ):
        try:
            return document.read(_sections(stream), scope)
        except document.NewerError as error:
            raise ValueError(
                f"{file} has {error}, from a newer simstat than this one, {__version__}"
            ) from None
        except MemoryError:
            raise
        except Exception as error:
            # Damaged bytes reach zipfile, NumPy and JSON, which raise errors of many kinds.
            raise ValueError(
                f"{file} is not a saved simstat fit, or is truncated or damaged"
            ) from error


def _sections(stream: IO[bytes]) -> Mapping[str, Any]:
    """The file's contents, in the current version's terms."""
    with np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
        # NumPy stops where an array's header says that it ends, which can be short of the checksum.
        if damaged := arrays.zip.testzip():  # type: ignore[union-attr]
            raise zipfile.BadZipFile(f"{damaged} fails its checksum")
        header = json.loads(arrays["header"].tobytes())
        if header["format"] != FORMAT or header["version"] < 1:
            raise ValueError("the header is not simstat's")
        if header["version"] > VERSION:
            raise document.NewerError(f"format version {header['version']}")
        if header["version"] == 1:
            return version1.migrate(header, arrays)
        return codec.decode(header, arrays)
