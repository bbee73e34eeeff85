"""Using pandas from several threads without disturbing the process's warnings filters.

To look up a type, pandas swaps the filters and then swaps them back. When two threads overlap, one
puts back what the other swapped in, and that stays for the life of the process.
"""

import functools
import threading
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from simstat.design.containers import held_by_dask

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_TURN = threading.RLock()


def one_at_a_time(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Make threads take turns in ``function``, unless it has to wait for Dask's own threads."""

    @functools.wraps(function)
    def in_turn(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        if any(map(held_by_dask, args)):
            return function(*args, **kwargs)
        with _TURN:
            return function(*args, **kwargs)

    return in_turn


def compute(*collections: Any) -> tuple[Any, ...]:
    """``dask.compute``, after which the filters are as they were before its threads ran."""
    import dask

    with warnings.catch_warnings():
        return dask.compute(*collections)
