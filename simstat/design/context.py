"""What a formula takes from the caller's namespace: copied, so that a fit owns all it uses."""

from __future__ import annotations

import contextlib
import io
import pickle
import sysconfig
from collections.abc import Sized
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from simstat.design.text import MANY_LEVELS

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
# What an object raises if it cannot be pickled, such as a lock or an open file.
_UNPICKLABLE = (pickle.PickleError, TypeError, AttributeError, ValueError, NotImplementedError)


class _Copier(cloudpickle.Pickler):
    """Pickles the user's functions with the variables they read."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and _is_users(value):
            # cloudpickle copies a function only if it cannot be found under its name.
            twin = FunctionType(
                value.__code__, value.__globals__, None, value.__defaults__, value.__closure__
            )
            twin.__kwdefaults__, twin.__dict__ = value.__kwdefaults__, value.__dict__
            twin.__module__, twin.__qualname__ = value.__module__, value.__qualname__
            value = twin
        return super().reducer_override(value)


class _Measurer(_Copier):
    """Notes the longest container and array within what it pickles, and any data frame."""

    longest = longest_array = 0
    has_frame = False

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, np.random.RandomState | np.random.Generator):
            # SciPy's distributions each hold one, and its long state is not data.
            return "generator"
        if isinstance(value, list | tuple | set | frozenset | dict):
            self.longest = max(self.longest, len(value))
        elif isinstance(value, Sized) and isinstance(shape := getattr(value, "shape", 0), tuple):
            self.longest_array = max((self.longest_array, *shape))
            self.has_frame |= hasattr(value, "columns")
        return None


def _is_users(function: FunctionType) -> bool:
    file = function.__code__.co_filename
    return not file.startswith("<frozen") and not any(map(Path(file).is_relative_to, _LIBRARIES))


def freeze(value: Any) -> bytes | None:
    """``value`` with all that it refers to, or None if it cannot be pickled."""
    with contextlib.suppress(*_UNPICKLABLE):
        _Copier(stream := io.BytesIO()).dump(value)
        return stream.getvalue()
    return None


def own(value: Any) -> Any:
    """A copy of ``value`` that edits to the caller's objects do not reach, if one can be made."""
    if isinstance(value, ModuleType | int | float | str | np.generic):
        return value
    frozen = freeze(value)
    return value if frozen is None else pickle.loads(frozen)


def holds_rows(source: str, value: Any, rows: int) -> bool:
    """Whether the value of ``source`` holds rows of data, as opposed to a few constants.

    A data frame does, and so does anything about as long as the data. A long array may be some of
    the rows, unless the formula names it outright, as it would a lookup table.
    """
    measurer = _Measurer(io.BytesIO())
    with contextlib.suppress(*_UNPICKLABLE):
        measurer.dump(value)
    as_long = max(measurer.longest, measurer.longest_array) >= max(rows / 2, min(rows, MANY_LEVELS))
    named = source.isidentifier() and not callable(value)
    return measurer.has_frame or as_long or (measurer.longest_array > MANY_LEVELS and not named)
