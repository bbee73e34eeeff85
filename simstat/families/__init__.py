"""The families: how a response is prepared, its loss, and the scale on which its mean is fitted."""

from simstat._types import Floats
from simstat.families import gamma, gaussian, poisson  # noqa: F401
from simstat.families.base import Family
from simstat.families.binomial import Binomial, Fraction
from simstat.families.huber import Huber
from simstat.sums import moments


def named(name: str) -> Family:
    """The family that a saved fit or a link names."""
    return Family.registry[name]()


def for_response(y: Floats, loss: str, name: str = "auto", *, shares: bool = False) -> Family:
    """The variant of the named family for ``y``, which holds ``shares`` or else two outcomes."""
    if name == "auto":
        name = "binomial" if moments.two_values(y) else "gaussian"
    if name == "binomial" and not shares:
        return Binomial()
    if loss == "huber" and name != "gaussian":
        raise ValueError(f"loss='huber' is for the Gaussian family, not the {name}")
    return Huber() if loss == "huber" else Fraction() if name == "binomial" else named(name)


def links() -> dict[str, str]:
    """Each family's own link."""
    return {name: family.link for name, family in Family.registry.items()}
