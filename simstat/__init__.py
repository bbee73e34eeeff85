"""Single-index regression, ``y = u(w'x) + noise``, with a learned increasing link ``u``."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from simstat._version import __version__ as __version__

if TYPE_CHECKING:
    from simstat.directions.planning import required_nobs as required_nobs
    from simstat.directions.planning import sign_stability as sign_stability
    from simstat.link_fitting import fit_link as fit_link
    from simstat.links.link import Link as Link
    from simstat.margin.risk import assignment_risk as assignment_risk
    from simstat.margin.solve import solve_margin as solve_margin
    from simstat.model import SIM as SIM
    from simstat.model import SIMResults as SIMResults
    from simstat.monotonicity import monotonicity_directions as monotonicity_directions
    from simstat.results.directions import DirectionResults as DirectionResults
    from simstat.results.hypotheses import UntestableError as UntestableError
    from simstat.sklearn import SIMClassifier as SIMClassifier
    from simstat.sklearn import SIMRegressor as SIMRegressor

# Each public name loads its module on first use, so that importing simstat costs nothing.
_HOMES = {
    "SIM": "simstat.model",
    "SIMResults": "simstat.model",
    "DirectionResults": "simstat.results.directions",
    "monotonicity_directions": "simstat.monotonicity",
    "sign_stability": "simstat.directions.planning",
    "required_nobs": "simstat.directions.planning",
    "solve_margin": "simstat.margin.solve",
    "assignment_risk": "simstat.margin.risk",
    "Link": "simstat.links.link",
    "UntestableError": "simstat.results.hypotheses",
    "fit_link": "simstat.link_fitting",
    "SIMRegressor": "simstat.sklearn",
    "SIMClassifier": "simstat.sklearn",
}


def __getattr__(name: str) -> Any:
    if name in ("datasets", "r"):
        return import_module(f"simstat.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'simstat' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    # help() reads every name listed, which must not fail for want of an optional extra.
    absent = None if find_spec("sklearn") else "simstat.sklearn"
    return sorted(name for name, home in _HOMES.items() if home != absent)
