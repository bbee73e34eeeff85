"""Single-index regression, ``y = u(w'x) + noise``, with a learned increasing link ``u``."""

from importlib import import_module

__version__ = "0.1.0"

# Each public name loads its module on first use, so that importing simstat costs nothing.
_HOMES = {
    "SIM": "simstat.model",
    "SIMResults": "simstat.results.index",
    "DirectionResults": "simstat.results.directions",
    "monotonicity_directions": "simstat.monotonicity",
    "sign_stability": "simstat.directions.planning",
    "required_nobs": "simstat.directions.planning",
    "solve_margin": "simstat.margin.solve",
    "assignment_risk": "simstat.margin.risk",
    "Link": "simstat.links.link",
    "UntestableError": "simstat.results.hypotheses",
    "fit_link": "simstat.links.fitting",
    "SIMRegressor": "simstat.sklearn",
    "SIMClassifier": "simstat.sklearn",
}


def __getattr__(name: str) -> object:
    if name in ("datasets", "r"):
        return import_module(f"simstat.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'simstat' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
