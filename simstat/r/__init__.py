"""simstat and R. See docs/r.md.

The R package calls ``simstat.r.engine``, which does not need rpy2. The functions here do.
"""

from importlib import import_module

_HOMES = {"register": "embedded", "to_pandas": "data", "to_r": "convert", "from_r": "convert"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'simstat.r' has no attribute {name!r}")
    return getattr(import_module(f"simstat.r.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
