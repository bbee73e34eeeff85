"""simstat and R. See docs/r.md.

The R package calls ``simstat.r.engine``, which does not need rpy2. The functions here do.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from simstat.bridge.data import to_pandas as to_pandas
    from simstat.r.convert import from_r as from_r
    from simstat.r.convert import register as register
    from simstat.r.convert import to_r as to_r

_HOMES = {
    "to_pandas": "simstat.bridge.data",
    **dict.fromkeys(("register", "to_r", "from_r"), "simstat.r.convert"),
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'simstat.r' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
