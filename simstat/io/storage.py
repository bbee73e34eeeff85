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
from numpy.lib import format as npy

from simstat._version import __version__
from simstat.estimation import retention
from simstat.estimation.record import Record
from simstat.io import codec, document, version1

FORMAT, VERSION = "simstat fit", 2
File = str | os.PathLike[str] | IO[bytes]
# A piece of this many bytes is still in a core's cache when its checksum has been taken.
_PIECE_BYTES = 1 << 18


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
        _write(file, arrays)
        return
    path = Path(file).resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as stream:
            with contextlib.suppress(FileNotFoundError):
                draft.chmod(path.stat().st_mode)
            _write(stream, arrays)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write(stream: IO[bytes], arrays: Mapping[str, np.ndarray]) -> None:
    """What ``np.savez`` writes, without its copies of each array in pieces too large to cache."""
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                if array.nbytes <= _PIECE_BYTES or not array.flags.forc or array.dtype.names:
                    npy.write_array(member, array, allow_pickle=False)
                    continue
                npy.write_array_header_1_0(member, npy.header_data_from_array_1_0(array))
                content = np.asarray(array).ravel("A").view(np.uint8).data
                for start in range(0, len(content), _PIECE_BYTES):
                    member.write(content[start : start + _PIECE_BYTES])


def _read(stream: IO[bytes]) -> dict[str, np.ndarray]:
    """Every array, read once and checked against its checksum."""
    arrays = {}
    with zipfile.ZipFile(stream) as archive:
        for entry in archive.infolist():
            with archive.open(entry) as member:
                try:
                    array = npy.read_array(member, allow_pickle=False)
                except MemoryError:
                    # A damaged shape can ask for any amount.
                    if archive.testzip() is None:
                        raise
                    raise zipfile.BadZipFile(f"{entry.filename} fails its checksum") from None
                # The checksum is tested at the end, and NumPy stops where the array's header says.
                member.read()
            arrays[entry.filename.removesuffix(".npy")] = array
    return arrays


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
    arrays = _read(stream)
    header = json.loads(arrays["header"].tobytes())
    if header["format"] != FORMAT or header["version"] < 1:
        raise ValueError("the header is not simstat's")
    if header["version"] > VERSION:
        raise document.NewerError(f"format version {header['version']}")
    if header["version"] == 1:
        return version1.migrate(header, arrays)
    return codec.decode(header, arrays)
