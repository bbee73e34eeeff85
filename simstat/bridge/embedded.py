"""The engine's transport inside rpy2. It converts the wire's values just as reticulate does."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from rpy2 import rinterface as ri

from simstat.bridge import requests, wire
from simstat.bridge.wire import Message

_VECTORS: dict[type, Any] = {
    bool: ri.BoolSexpVector,
    float: ri.FloatSexpVector,
    str: ri.StrSexpVector,
}


def server(operations: requests.Operations) -> Any:
    """An R function that answers requests for these operations."""
    ri.initr()
    # R keeps a request alive until the reply, so its arrays need no copy.
    borrow = partial(read, copy=False)
    return ri.rternalize(lambda request: write(requests.answer(operations, request, borrow)))


def package_function(name: str) -> Any:
    if not ri.baseenv["requireNamespace"]("simstat", quietly=True)[0]:
        raise ImportError("this needs simstat's R package: run R CMD INSTALL r-package")
    return ri.baseenv["asNamespace"]("simstat")[name]


def ask(function: str, *arguments: Any) -> Any:
    """Call a function of the R package that replies through ``answer()``."""
    return wire.value_of(read(package_function(function)(*arguments)))


def attribute(value: Any, name: str) -> Any:
    return value.do_slot(name) if name in value.list_attrs() else None


def read(value: Any, copy: bool = True) -> Any:
    """A wire value, from R."""
    match value.typeof:
        case ri.RTYPES.NILSXP:
            return None
        case ri.RTYPES.CLOSXP:
            return _Callback(value)
        case ri.RTYPES.RAWSXP:
            # rpy2 shares the memory of numbers, but reads bytes one at a time.
            return np.array(ri.baseenv["as.integer"](value), dtype=np.uint8).tobytes()
        case ri.RTYPES.VECSXP:
            parts, names = [read(part, copy) for part in value], attribute(value, "names")
            return parts if names is None else dict(zip(names, parts, strict=True))
    if (shape := attribute(value, "dim")) is None:
        return value[0] if len(value) == 1 else list(value)
    array = np.array(value, copy=copy) if len(value) else np.empty(tuple(shape))
    # Writing would change the caller's R variables.
    array.flags.writeable = False
    return array


def write(value: Any) -> Any:
    """A wire value, for R."""
    match value:
        case None:
            return ri.NULL
        case bool() | float() | str():
            return _VECTORS[type(value)]([value])
        case bytearray():
            return ri.ByteSexpVector.from_memoryview(memoryview(value))
        case np.ndarray():
            flat = memoryview(value.ravel(order="F"))  # type: ignore[arg-type]
            vector = ri.FloatSexpVector.from_memoryview(flat) if value.size else _VECTORS[float]([])
            vector.do_slot_assign("dim", ri.IntSexpVector(value.shape))
            return vector
        case dict():
            parts = ri.ListSexpVector([write(part) for part in value.values()])
            parts.do_slot_assign("names", ri.StrSexpVector(list(value)))
            return parts
    if len(kinds := set(map(type, value))) == 1 and (kind := kinds.pop()) in _VECTORS:
        return _VECTORS[kind](value)
    return ri.ListSexpVector([write(part) for part in value])


@dataclass(frozen=True)
class _Callback:
    function: Any

    def __call__(self, request: Message) -> Message:
        return read(self.function(write(request)))
